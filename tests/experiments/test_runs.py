"""Runs, through the command line."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from goal_curriculum import load_policy
from goal_curriculum.algos.trpo import Trpo
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.snapshots import load_snapshot
from goal_curriculum.envs.simulators import MujocoSimulators
from goal_curriculum.experiments.cli import main
from goal_curriculum.experiments.registry import GENERATORS, LEARNERS
from goal_curriculum.experiments.settings import PRESETS

MAZE = "####\n#OG#\n####\n"
SMALL = ("run", "--maze", "maze.txt", "--simulations", 8, "--batch-steps", 512)
BROWNIAN = ("--generator", "brownian", "--round-steps", 900, "--pool-size", 200)


@pytest.fixture(autouse=True)
def tiny_maze(scratch_folder):
    Path("maze.txt").write_text(MAZE)


@pytest.fixture
def succeed(cli):
    def call(*words):
        result = cli(*words)
        assert result.status == 0, result.err
        return result

    return call


def timeless(node):
    if isinstance(node, dict):
        return {key: timeless(value) for key, value in node.items() if "seconds" not in key}
    return node


def everything_in(path):
    """All that a run folder holds, but for wall times."""
    folder = RunFolder.open(path)
    files = {str(file.relative_to(path)): load_snapshot(file) for file in Path(path).rglob("*.npz")}
    rows = dict(enumerate(map(timeless, folder.read_progress())))
    text = {"settings": folder.settings.read_text(), "rows": list(rows.values())}
    return timeless(files | text | {"result": folder.read_result()})


@pytest.mark.parametrize(
    "choice",
    [
        *(("--generator", name, "--learner", each) for name in GENERATORS for each in LEARNERS),
        (*BROWNIAN, "--labels", "fresh", "--new-starts", 5, "--replay", "progress"),
        (*BROWNIAN, "--baseline", "linear", "--std", "state"),
        ("--body", "ant", "--walks", 2),
    ],
    ids=lambda choice: "-".join(str(word).strip("-") for word in choice),
)
def test_resuming_gives_the_same_run_as_never_stopping(succeed, choice):
    first, total = (22_000, 26_000) if choice[1::2] == ("brownian", "trpo") else (6_300, 12_000)
    succeed(*SMALL, *choice, "--steps", total, "--out", "whole")
    succeed(*SMALL, *choice, "--steps", first, "--out", "parts")
    Path("maze.txt").unlink()  # The run has its own copy.
    shutil.move("parts", "moved")
    succeed("resume", "moved", "--steps", total)
    np.testing.assert_equal(everything_in("moved"), everything_in("whole"))


def test_a_budget_below_one_iteration_still_trains_and_resumes_exactly(succeed):
    succeed(*SMALL, "--steps", 100, "--out", "parts")
    rows = RunFolder("parts").read_progress()
    assert [(row["iteration"], row["steps"]) for row in rows] == [(0, 0), (1, 96)]
    assert load_snapshot(Path("parts/policy.npz"))["weights"]["normaliser.count"] == 96
    succeed("resume", "parts", "--steps", 5000)
    succeed(*SMALL, "--steps", 5000, "--out", "whole")
    np.testing.assert_equal(everything_in("parts"), everything_in("whole"))


def test_the_seed_decides_the_run_and_testing_or_global_random_state_do_not(succeed):
    def policy(name, *flags):
        succeed(*SMALL, "--steps", 8000, *flags, "--out", name)
        return load_snapshot(Path(name, "policy.npz"))["weights"]["mean.0.weight"]

    torch_state, python_state = torch.get_rng_state(), random.getstate()
    first = policy("a")
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert random.getstate() == python_state
    assert np.array_equal(first, policy("b", "--evaluate-every", 1, "--threads", 1))
    assert not np.array_equal(first, policy("c", "--seed", 1))


def test_saved_settings_repeat_the_run(succeed):
    Path("starts.csv").write_text("x,y,weight\n0,0,1\n1,0.5,2\n")
    succeed(*SMALL, "--generator", "list", "--starts", "starts.csv", "--steps", 2000, "--out", "a")
    Path("starts.csv").unlink()
    succeed("run", "a/settings.toml", "--out", "b")
    np.testing.assert_equal(everything_in("a"), everything_in("b"))
    assert RunFolder("b").read_frame(3).places.tolist() == [[0, 0], [1, 0.5]]


def test_every_simulated_step_is_counted_and_the_budget_holds(succeed, monkeypatch):
    simulated, advance = [], MujocoSimulators.advance

    def counting(self, actions, rows):
        simulated.append(len(actions))
        return advance(self, actions, rows)

    monkeypatch.setattr(MujocoSimulators, "advance", counting)
    flags = "--labels", "fresh", "--filter-steps", 2, "--new-starts", 10, "--steps", 15_000
    succeed(*SMALL, *BROWNIAN, *flags, "--out", "run")
    result, row = RunFolder("run").read_result(), RunFolder("run").read_progress()[-1]
    assert result["steps"] + result["evaluation_steps"] == sum(simulated)
    assert 15_000 - 512 < result["steps"] <= 15_000
    assert all(row[f"steps_{use}"] > 0 for use in ("training", "walks", "filters", "labelling"))


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_trains(succeed, preset):
    out = succeed("run", preset, "--steps", 40_000).out
    (report,) = Path("runs").glob("*/report.html")
    assert out.endswith(f"Report: {report.absolute()}\n")
    result = RunFolder(report.parent).read_result()
    assert result["finished"]
    assert result["iteration"] >= 1


@pytest.mark.slow
def test_the_default_learns_the_u(succeed):
    succeed("run", "--maze", "u", "--steps", 1_500_000, "--out", "run")
    rows = RunFolder("run").read_progress()
    assert rows[0]["success"] < 0.1
    assert rows[-1]["success"] > 0.75


def test_evaluate_and_load_policy_agree_with_the_run(succeed, trained_run):
    scores = json.loads(succeed("evaluate", trained_run, "--json").out)
    assert 0 < scores["success"] == RunFolder(trained_run).read_result()["success"] < 1

    policy, env = load_policy(trained_run), gym.make("goal_curriculum/PointMaze-v0", maze="u")
    task = int(np.argmax(np.multiply(scores["solved"], scores["lengths"])))
    env.reset()
    env.unwrapped.set_state(env.unwrapped.world.test_tasks().starts[task])
    seen, steps, done = env.unwrapped.observe(), 0, False
    while not done:
        seen, _, terminated, truncated, _ = env.step(policy(seen))
        steps, done = steps + 1, terminated or truncated
    assert terminated
    assert steps == pytest.approx(scores["lengths"][task], abs=2)


def test_evaluate_on_given_tasks(succeed, trained_run):
    Path("starts.csv").write_text("x,y\n0,4\n0,0\n")
    Path("goals.csv").write_text("x,y\n0,0\n")
    flags = "evaluate", trained_run, "--starts", "starts.csv"
    assert succeed(*flags).out == "success 0.500 (1 of 2)\n"
    assert json.loads(succeed(*flags, "--goals", "goals.csv", "--json").out)["solved"][1]


def test_a_loaded_policy_is_not_scrambled_by_a_goal_that_it_never_saw_vary(trained_run):
    policy, places = load_policy(trained_run), np.array([[2.0, 4.0], [2.0, 4.0]])
    observation = np.hstack([places, np.zeros((2, 2))])
    goals = np.array([[0.0, 4.0], [4.0, 0.0]])
    actions = policy({"observation": observation, "achieved_goal": places, "desired_goal": goals})
    np.testing.assert_allclose(actions[0], actions[1], atol=1e-6)


def test_body_overrides_a_file_that_names_no_task(succeed):
    Path("run.toml").write_text("steps = 64\nsimulations = 8")
    succeed("run", "run.toml", "--body", "ant", "--maze", "maze.txt")
    assert Path("runs/ant-maze-archive-seed0/report.html").exists()


def test_init_from_starts_at_the_saved_policys_score(succeed, cli, trained_run):
    flags = "run", "--maze", "u", "--init-from", trained_run, "--steps", 12_000, "--seed", 5
    succeed(*flags, "--out", "run")
    start, before = RunFolder("run").read_progress()[0], RunFolder(trained_run).read_result()
    assert start["success"] == before["success"]
    assert "does not fit" in cli(*flags, "--hidden", 8).err
    assert "does not fit" in cli(*flags, "--activation", "tanh").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run", "name a preset"),
        ("run point-mase", "did you mean 'point-maze'"),
        ("run point-maze --stepz 5", "did you mean '--steps'"),
        ("run point-maze --steps 10", "steps must be from 256"),
        ("run point-maze --steps many", "steps must be a whole number"),
        ("run --keep-velocity point-maze", "must be true or false"),
        ("run point-maze --body ant", "contradicts"),
        ("run point-maze --starts a.csv", "it needs --generator list"),
        ("run point-maze --generator list --starts a.csv", "a.csv: no such file"),
        ("run point-maze --generator fixed --start -2,-2", "in a wall"),
        ("run point-maze --init-from .", "policy.npz: no such file"),
        ("run point-maze --out .", "is not empty"),
        ("run point-maze --out maze.txt", "is a file"),
        ("run point-maze --out maze.txt/run", "Not a directory"),
        ("run --maze missing.txt", "missing.txt: no such file"),
        ("run missing.toml", "missing.toml: no such file"),
        ("run maze.txt", "maze.txt: the file holds no settings"),
        ("resume nowhere", "no such folder"),
        ("evaluate .", "not a run folder"),
        ("report . --out maze.txt", "must end in .html"),
        ("train", "invalid choice"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, words, message):
    result = cli(*words.split())
    assert result.status != 0
    assert message in result.err
    assert result.err.count("\n") == 1
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("maze.txt", MAZE)]


@pytest.mark.parametrize(
    ("file", "content", "command", "message"),
    [
        ("checkpoint.npz", "junk", "resume run", "checkpoint.npz: the file is damaged"),
        ("policy.npz", "", "evaluate run", "policy.npz: the file is damaged"),
        ("progress.csv", "", "resume run", "rows are missing"),
        ("progress.csv", "a;b\n1;2\n", "report run", "progress.csv: the file is damaged"),
        ("result.json", '{"format": 99}', "report run", "run format 99"),
        ("settings.toml", "task = 'ant-maze'", "resume run", "does not fit"),
        ("settings.toml", "task = 'ant-maze'", "evaluate run", "does not fit"),
        ("notes.txt", "", "resume run --steps 1000", "the new total"),
        ("notes.txt", "", "run point-maze --out run", "holds a run"),
    ],
)
def test_a_folder_that_cannot_be_used_is_left_as_it_is(
    cli, trained_run, file, content, command, message
):
    def contents():
        return {path: path.read_bytes() for path in Path("run").rglob("[!.]*.*")}

    shutil.copytree(trained_run, "run")
    Path("run", file).write_text(content)
    before, result = contents(), cli(*command.split())
    assert result.status == 2
    assert message in result.err
    assert contents() == before


def test_non_finite_weights_stop_the_run_with_its_checkpoint_intact(cli, succeed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Trpo, "update", lambda self, _: self.policy.mean[0].bias.data.fill_(np.nan))
        result = cli(*SMALL, "--steps", 5000, "--out", "run")
    assert result.status == 1
    assert "no longer finite" in result.err
    assert RunFolder("run").read_result()["status"] == "failed"
    succeed("resume", "run")
    assert RunFolder("run").read_result()["finished"]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_has_a_report_and_resumes_exactly(cli, succeed, stop):
    folder = RunFolder("run")
    command = [sys.executable, "-m", "goal_curriculum", *map(str, SMALL), "--out", "run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            deadline = time.monotonic() + 60
            while len(folder.read_progress()) < 4:
                assert time.monotonic() < deadline
                time.sleep(0.02)
            assert "another process" in cli("resume", "run").err
            process.send_signal(getattr(signal, stop))
            out = process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert folder.report.exists()
    assert not folder.read_result()["finished"]
    if stop != "SIGKILL":
        assert (process.returncode, folder.read_result()["status"]) == (130, "interrupted")
        assert "curriculum resume run" in out
    total = int(folder.read_progress()[-1]["steps"]) + 5000
    with folder.progress.open("a") as file:
        file.write("99,12")  # A row that the kill cut short.
    succeed("resume", "run", "--steps", total)
    succeed(*SMALL, "--steps", total, "--out", "whole")
    np.testing.assert_equal(everything_in("run"), everything_in("whole"))


def test_a_run_folder_of_format_1_opens_whole_and_resumes(succeed):
    shutil.copytree(Path(__file__).parent / "format-1", "run")
    before = RunFolder("run").read_result()
    assert json.loads(succeed("evaluate", "run", "--json").out)["success"] == before["success"]
    succeed("report", "run")
    succeed("resume", "run", "--steps", before["steps"] + 1024)
    assert RunFolder("run").read_result()["iteration"] > before["iteration"]


def test_list_and_help_show_every_choice(succeed, capsys):
    assert {*PRESETS, *GENERATORS, *LEARNERS} <= set(succeed("list").out.split())
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    assert "--brownian.origins only_goods|all_previous|on_policy" in capsys.readouterr().out
