"""The results page follows from the saved results, which the benchmarks write."""

import importlib
import json
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


@pytest.fixture
def tables(script, monkeypatch, tmp_path):
    """With no results saved yet."""
    monkeypatch.setattr(script("tables"), "RESULTS", tmp_path)
    return script("tables")


def test_the_results_page_and_the_readme_are_not_stale(script):
    for path, text in script("results_page").pages().items():
        assert path.read_text("utf-8") == text, f"{path.name} is stale: run `make results`"


def test_every_saved_table_is_on_the_page():
    template = (BENCHMARKS / "templates/results.md.jinja").read_text("utf-8")
    saved = [path.stem for path in BENCHMARKS.glob("results/*.csv")]
    assert saved and [name for name in saved if template.count(f'table("{name}")') != 1] == []


def test_a_new_measurement_replaces_all_of_its_cases_old_one(tables):
    tables.save_row("speed", {"Case": "a"}, {"Rate": 1, "Note": "noisy"})
    tables.save_row("speed", {"Case": "b"}, {"Rate": "2,000"})
    tables.save_row("speed", {"Case": "a"}, {"Rate": 3})
    assert tables.read_table("speed") == [
        {"Case": "a", "Rate": "3"},
        {"Case": "b", "Rate": "2,000"},
    ]


def test_held_out_environments_count_once_each_and_apart_from_tuned_ones(script, tables):
    (folder := tables.RESULTS / "manipulation").mkdir()
    for env, seed, success in [
        ("pick-place", 1, 0.5),
        ("window-open", 1, 1.0),
        ("window-open", 2, 0.9),
        ("soccer", 1, 0.05),
    ]:
        figures = {"success": success, "at the end": 0.0, "steps": 1000.0, "minutes": 1.0}
        figures["method"] = "search, sac"
        (folder / f"{env}-v3-search-400000-{seed}.json").write_text(json.dumps(figures))
    rows = script("results_page").meta_world()
    assert [(row["Suite"], row["Envs at 0.9"], row["Mean success"]) for row in rows] == [
        ("Meta-World, held out", "1 of 2", "0.50"),
        ("Meta-World, tuned on", "0 of 1", "0.50"),
    ]


@pytest.mark.slow
def test_a_finished_sweep_gives_a_row_for_each_method(script, cli):
    sweep, runs = Path("grid.toml"), Path("runs/grid")
    sweep.write_text(
        'preset = "point-nd"\ngenerator = "uniform"\nsteps = 256\ndimensions = 2\n'
        "max_kl = [0.01, 0.03]\nseed = [3, 4]"
    )
    with pytest.raises(SystemExit, match="has not finished"):
        script("sweep_results").rows_of(sweep, runs)
    for index in range(4):
        assert cli("sweep", sweep, "--index", index).status == 0

    rows = script("sweep_results").rows_of(sweep, runs)

    assert [(row["Preset"], row["Settings"], row["Seeds"]) for row in rows] == [
        ("point-nd", "--max-kl 0.01", "3, 4"),
        ("point-nd", "--max-kl 0.03", "3, 4"),
    ]
    saved = (json.loads(path.read_text()) for path in sorted(runs.glob("*0.01*/result.json")))
    assert rows[0]["Success"] == ", ".join(f"{each['success']:.2f}" for each in saved)


def test_a_presets_seeds_share_a_row_in_their_order(script, tables):
    (folder := tables.RESULTS / "presets").mkdir()
    for flags, seed, success in [("", 10, 0.5), ("", 2, 1.0), ("--steps 9", 2, 0.25)]:
        run = {"case": "point-nd", "flags": flags, "seed": seed, "success": success, "steps": 9}
        run |= {"method": "frontier, trpo", "minutes": seed, "megabytes": 300 + seed}
        (folder / f"{len(flags)}-{seed}.json").write_text(json.dumps(run))
    names = "Run", "Success", "Median minutes", "Peak MB"
    assert [tuple(map(row.get, names)) for row in script("results_page").presets()] == [
        ("point-nd", "1.00, 0.50", "6.0", "310"),
        ("point-nd --steps 9", "0.25", "2.0", "302"),
    ]
