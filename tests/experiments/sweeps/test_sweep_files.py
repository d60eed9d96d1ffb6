"""Sweep files, and all of a sweep that needs no Ray."""

import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from goal_curriculum.core.errors import InputError
from goal_curriculum.core.files.imports import MOVED, import_named
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.experiments import saving
from goal_curriculum.experiments.distributed.sent_code import code_of
from goal_curriculum.experiments.settings.run_inputs import packed, write_files
from goal_curriculum.experiments.sweeps.folder_sync import contents_of, train_remotely
from goal_curriculum.experiments.sweeps.sweep_files import read_grid

TINY = 'preset = "point-maze"\nmaze = "u"\nsteps = 6000\nsimulations = 16\nbatch_steps = 1024\n'
OWN_GENERATOR = (Path(__file__).parents[3] / "examples/own_generator.py").read_text("utf-8")


def grid(text):
    Path("g.toml").write_text(text)
    return read_grid(Path("g.toml"))


def test_lists_are_axes_with_the_seed_fastest_and_repeats_dropped():
    entries = grid(
        'Seeds = [0, 1]\npreset = "point-maze"\ngenerator = ["frontier", "uniform"]\n'
        "frontier.patience = [100, 0]\n"
    )
    assert [entry.name for entry in entries] == [
        f"point-maze_{method}_seed{seed}"
        for method in ("frontier_frontier.patience=100", "frontier_frontier.patience=0", "uniform")
        for seed in (0, 1)
    ]
    assert entries[3].settings.generator.patience == 0


def test_an_entry_runs_once_for_an_axis_that_only_others_use():
    entries = grid(TINY + 'learner = "ppo"\nrecurrence = ["none", "lstm"]\nlstm_units = [8, 16]')
    assert [each.settings.policy.recurrence for each in entries] == ["none", "lstm", "lstm"]


def test_a_setting_that_is_a_list_varies_by_a_list_of_lists_and_grids_inherit():
    entries = grid(
        'preset = "point-maze"\nhidden = [8, 8]\nsteps = 1e6\n'
        '[[grid]]\n[[grid]]\npreset = "point-nd"\nhidden = [[4], [4, 4]]\n'
    )
    assert [(each.settings.run.task, each.settings.policy.hidden) for each in entries] == [
        ("point-maze", (8, 8)),
        ("point-nd", (4,)),
        ("point-nd", (4, 4)),
    ]
    assert entries[2].name == "point-nd_frontier_hidden=4,4_steps=1000000_seed0"


def test_files_are_found_beside_the_sweep_file_and_never_share_a_folder():
    for name in "a/m.txt", "a-m.txt":
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_text("####\n#OG#\n####\n")
    Path("in/g.toml").write_text('maze = ["a/m.txt", "a-m.txt"]')
    first, second = read_grid(Path("in/g.toml"))
    assert first.name != second.name
    assert "/" not in first.name
    assert Path(first.settings.task.maze).is_file()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = [0]", "name a preset"),
        ('preset = "point-mase"', "did you mean 'point-maze'"),
        (TINY + "seed = []", "seed is an empty list"),
        (TINY + "seeds = 5", "seeds must be a list"),
        (TINY + "seed = 1\nseeds = [2]", "seed is set twice"),
        (TINY + "max_lk = [0.1]", "did you mean 'max_kl'"),
        (TINY + "max_kl = [0.1, -1]", "max_kl must be from"),
        (TINY + "ppo.epochs = [1, 2]", "ppo.epochs has no effect"),
        (TINY + "lstm_units = [8, 16]", "lstm_units has no effect"),
        (TINY + "generator = 'uniform'\nfrontier.patience = [0, 9]", "patience has no effect"),
        (TINY + "grid = 3", r"\[\[grid\]\]"),
        (TINY + f"seed = {list(range(101))}\nwaves = {list(range(100))}", "over the limit"),
    ],
)
def test_a_faulty_file_is_named_with_the_cause(text, message):
    with pytest.raises(InputError, match=f"^g.toml: .*{message}"):
        grid(text)


@pytest.mark.slow
def test_an_index_trains_one_entry_once_and_refuses_another_runs_folder(cli):
    Path("m.txt").write_text("#####\n#O.G#\n#####\n")
    grid(TINY.replace('"u"', '"m.txt"') + "seed = [0, 1]")
    assert cli("sweep", "g.toml", "--index", 1).status == 0
    listed = [line.split()[:2] for line in cli("sweep", "g.toml", "--list").out.splitlines()]
    assert listed == [["0", "new"], ["1", "finished"]]
    (checkpoint,) = Path("runs/g").glob("*/checkpoint.npz")
    written = checkpoint.stat().st_mtime_ns
    assert cli("sweep", "g.toml", "--index", 1).status == 0
    assert checkpoint.stat().st_mtime_ns == written
    assert "from 0 to 1" in cli("sweep", "g.toml", "--index", 2).err
    Path("m.txt").write_text("#####\n#G.O#\n#####\n")
    assert "another maze.txt" in cli("sweep", "g.toml", "--index", 1).err


@pytest.mark.slow
def test_an_entry_that_cannot_start_is_in_the_comparison_until_it_does(cli):
    (entry,) = grid(TINY.replace('maze"', 'maze-goals"') + "generator = 'late.py:Widening'")
    assert cli("sweep", "g.toml", "--index", 0).status == 2
    assert f"{entry.name}: not started, no test" in cli("report", "runs/g").out
    assert "late.py: no such file" in Path("runs/g/comparison.html").read_text("utf-8")
    Path("late.py").write_text(OWN_GENERATOR)
    assert cli("sweep", "g.toml", "--index", 0).status == 0
    assert "not started" not in cli("report", "runs/g").out


@pytest.mark.parametrize("name", ["{folder}/sent.py:VALUE", "code/a.b-c.py:VALUE", "sent:VALUE"])
def test_named_code_and_what_it_imports_reach_a_machine_that_has_another_version(name, monkeypatch):
    folder = Path("code" if ".py" in name else "").absolute()
    main = "a.b-c.py" if "-c.py" in name else "sent.py"
    sources = {main: "from sent_parts.one import VALUE", "sent_parts/one.py": "VALUE = 7"}
    write_files({key: text.encode() for key, text in sources.items()} | {"other.py": b""}, folder)
    name, path = name.format(folder=folder), sys.path.copy()

    def forget():
        monkeypatch.setattr(sys, "path", path.copy())
        MOVED.clear()
        for module in "sent", "sent_parts", "sent_parts.one":
            sys.modules.pop(module, None)

    forget()
    try:
        code = code_of([name])
        assert set(code.files[str(folder)]) == set(sources)
        forget()
        (folder / main).write_text("VALUE = 'stale'")
        code.install()
        assert import_named(name) == 7
    finally:
        forget()


@pytest.mark.slow
def test_a_copy_that_is_cut_off_goes_on_from_its_last_checkpoint(monkeypatch):
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0)
    monkeypatch.setattr(saving, "SAVE_SHARE", 1e9)
    (entry,) = grid(TINY)
    whole, cut = RunFolder("whole"), RunFolder("cut")
    for number, diff in enumerate(
        train_remotely(packed(entry.settings), code_of([]), resumes=False)
    ):
        diff.apply(whole)
        if number < 3:
            diff.apply(cut)
    assert cut.read_checkpoint()["experiment"]["iteration"] == 2
    first, *rest = train_remotely(contents_of(cut), code_of([]), resumes=True)
    assert "frames/0000000.npz" not in first.written
    for diff in first, *rest:
        diff.apply(cut)
    assert list(contents_of(cut)) == list(contents_of(whole))
    assert cut.policy.read_bytes() == whole.policy.read_bytes()


def test_a_sent_file_stays_in_its_folder():
    with pytest.raises(InputError, match="outside"):
        write_files({"../beside": b""}, Path("run"))


@pytest.mark.slow
def test_tensorboard_shows_each_row_once_across_a_resume(cli):
    words = ["--maze", "u", "--simulations", 16, "--batch-steps", 1024, "--steps", 5000]
    assert cli("run", *words, "--tensorboard", "--out", "r").status == 0
    assert cli("resume", "r", "--steps", 9000).status == 0
    events, rows = EventAccumulator("r/tensorboard").Reload(), RunFolder("r").read_progress()
    assert [(event.step, event.value) for event in events.Scalars("success")] == [
        (row["steps"], pytest.approx(row["success"])) for row in rows
    ]
    assert len(events.Scalars("learner/kl")) == len(rows) - 1
