PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCE := curriculum envs algos reports

.PHONY: demo test quick lint install FORCE

demo: install
	$(BIN)/curriculum run point-maze

test: install
	$(BIN)/pytest -n 2 --dist loadgroup

quick: install
	$(BIN)/pytest -n 2 -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(SOURCE)
	$(BIN)/lint-imports

install: $(VENV)/installed

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# A strict editable install, which mypy and import-linter need, links each file into build/.
# It is therefore repeated whenever the list of files changes, or build/ is gone.
$(VENV)/files: FORCE | $(BIN)/pip
	@find $(SOURCE) -type f ! -name '*.pyc' | sort > $@.new
	@if test -d build && cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

$(VENV)/installed: $(VENV)/files setup.cfg constraints.txt
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]" --config-settings editable_mode=strict
	@touch $@
