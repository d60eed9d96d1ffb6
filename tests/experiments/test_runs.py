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
from goal_curriculum.algos.on_policy.trpo import Trpo
from goal_curriculum.core.files.replay import Replay
from goal_curriculum.core.files.snapshots import load_snapshot
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.envs.physics.simulators import MujocoSimulators
from goal_curriculum.experiments import saving
from goal_curriculum.experiments.building.learners import LEARNERS
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.cli.commands import main
from goal_curriculum.experiments.cli.flags import draft_of_run
from goal_curriculum.experiments.cli.parser import parse
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings
from goal_curriculum.experiments.settings.sources import PRESETS

MAZE = "####\n#OG#\n####\n"
SMALL = ("run", "--maze", "maze.txt", "--simulations", 8, "--batch-steps", 512)
BROWNIAN = ("--generator", "brownian", "--round-steps", 900, "--pool-size", 200)
STAGES = "--task", "point-maze-stages", "--regions", "a(2,0) b(0,0,.3) c(1,.5,.3) x(1,-.8,.1)"
SHORT_ROUNDS = {
    "brownian": "--round-steps 900 --pool-size 200",
    "goal-gan": "--round-steps 900 --gan-iterations 2 --new-tasks 8",
    "oracle": "--round-steps 900 --candidates 4 --max-draws 1",
    "self-play": "--round-steps 900 --alice-episodes 4",
    "tscl": "--round-steps 900",
    "alp-gmm": "--fit-episodes 20",
    "sagg-riac": "--region-size 20",
    "hgg": "--cycle-tasks 5",
    "hssgg": "--cycle-tasks 5",
    "mega": "--density-samples 50",
    "backplay": "--demonstrations shown.npz",
    "search": "--demonstrations shown.npz",
}


def with_short_rounds(name):
    task = "point-maze-goals" if GENERATORS[name].only == "goals" else "point-maze"
    return "--generator", name, "--task", task, *SHORT_ROUNDS.get(name, "").split()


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
    copies = "demonstrations.npz", "imitated.npz", "search-demonstrations.npz", "paths.npz"
    snapshots = [file for file in Path(path).rglob("*.npz") if file.name not in copies]
    files = {str(file.relative_to(path)): load_snapshot(file) for file in snapshots}
    rows = dict(enumerate(map(timeless, folder.read_progress())))
    text = {"settings": folder.settings.read_text(), "rows": list(rows.values())}
    return timeless(files | text | {"result": folder.read_result()})


@pytest.mark.slow
@pytest.mark.parametrize(
    "choice",
    [
        *(
            (*with_short_rounds(name), "--learner", each)
            for name in GENERATORS
            for each in ("trpo", "ddpg")
        ),
        *(
            ("--learner", name, *STAGES * (name == "hrm"))
            for name in LEARNERS
            if name not in ("trpo", "ddpg")
        ),
        (
            "--learner",
            "ppo",
            "--objective",
            "surreal-clip",
            "--self-imitation",
            2,
            "--buffer-steps",
            2000,
        ),
        (
            "--learner",
            "ppo",
            "--objective",
            "adaptive_kl",
            "--optimiser",
            "rmsprop",
            "--schedule",
            "cosine",
            "--schedule-steps",
            9000,
        ),
        (
            "--learner",
            "ppo",
            "--recurrence",
            "lstm",
            "--lstm-units",
            4,
            "--hide",
            "goal",
            "--epochs",
            1,
        ),
        ("--learner", "acer", "--warmup-steps", 0, "--buffer-steps", 2000, "--std", "learned"),
        ("--history", 3, "--past-actions", "true", "--hide", "velocity"),
        ("--added-reward", "bgail", "--demonstrations", "shown.npz", "--discriminator-hidden", 4),
        (*STAGES, "--shaping", 0.9),
        (*STAGES, "--learner", "ddpg"),
        (*with_short_rounds("self-play"), "--goal-generator", "self-play"),
        ("--task", "point-maze-goals", "--goal-generator", "alp-gmm", "--fit-episodes", 20),
        (*BROWNIAN, "--labels", "fresh", "--new-starts", 5, "--replay", "progress"),
        (*BROWNIAN, "--baseline", "linear", "--std", "state"),
        ("--body", "ant", "--generator", "frontier"),
        ("--learner", "ddpg", "--her", "mix", "--future-only-steps", 4000, "--priority", "energy"),
        (
            "--learner",
            "ddpg",
            "--parameter-noise",
            0.1,
            "--parameter-noise-target",
            0.1,
            "--layer-norm",
            "true",
            "--double-critic",
            "true",
            "--target-noise",
            0.2,
        ),
    ],
    ids=lambda choice: "-".join(str(word).strip("-") for word in choice),
)
def test_resuming_gives_the_same_run_as_never_stopping(succeed, brief_tests, monkeypatch, choice):
    first, total = (14_000, 18_000) if "goal-gan" in choice else (6_300, 10_500)
    np.savez(
        "shown.npz", states=np.linspace([0, 0, 0, 0], [2, 0, 0, 0], 30), actions=np.ones((30, 2))
    )
    if {"ddpg", "hrm", "sac"} & set(choice):
        choice = *choice, "--updates-per-step", 0.01, "--minibatch", 16, "--buffer-steps", 5000
    flags = *SMALL, "--simulations", 32, "--batch-steps", 1024, *choice
    with monkeypatch.context() as patch:
        patch.setattr(saving, "write_report", lambda folder: None)  # The resumed run writes one.
        succeed(*flags, "--steps", total, "--out", "whole")
        succeed(*flags, "--steps", first, "--out", "parts")
    for name in "maze.txt", "shown.npz":  # The run has its own copies.
        Path(name).unlink()
    shutil.move("parts", "moved")
    succeed("resume", "moved", "--steps", total)
    np.testing.assert_equal(everything_in("moved"), everything_in("whole"))


@pytest.mark.slow
@pytest.mark.parametrize("task", ["arm-key", "point-nd"])
def test_the_other_simulators_resume_exactly_too(succeed, brief_tests, task):
    flags = (
        "run",
        task,
        "--simulations",
        8,
        "--batch-steps",
        256,
        "--generator",
        "frontier",
        "--evaluate-every",
        1000,
    )
    succeed(*flags, "--steps", 2000, "--out", "whole")
    succeed(*flags, "--steps", 1000, "--out", "parts")
    succeed("resume", "parts", "--steps", 2000)
    np.testing.assert_equal(everything_in("parts"), everything_in("whole"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "generator"),
    [
        ("fetch-pick", "hssgg"),
        ("fetch-push", "sagg-riac"),
        ("hand-egg", "hgg"),
        ("wheeled-arm", "mega"),
    ],
)
def test_the_robots_resume_exactly(succeed, brief_tests, monkeypatch, task, generator):
    monkeypatch.setattr("goal_curriculum.envs.robotics.base.TEST_TASKS", 4)
    monkeypatch.setattr("goal_curriculum.generators.hgg.generator.SPAN_TASKS", 4)
    flags = "run", task, "--generator", generator, "--simulations", 2, "--batch-steps", 130
    flags += "--learner", "ddpg", "--warmup-steps", 100, "--updates-per-step", 0.02
    flags += "--evaluate-every", 1000
    succeed(*flags, "--steps", 800, "--out", "whole")
    succeed(*flags, "--steps", 550, "--out", "parts")
    succeed("resume", "parts", "--steps", 800)
    np.testing.assert_equal(everything_in("parts"), everything_in("whole"))


@pytest.mark.slow
def test_a_budget_below_one_iteration_still_trains_and_resumes_exactly(succeed):
    succeed(*SMALL, "--steps", 100, "--out", "parts")
    rows = RunFolder("parts").read_progress()
    assert [(row["iteration"], row["steps"]) for row in rows] == [(0, 0), (1, 96)]
    assert load_snapshot(Path("parts/policy.npz"))["weights"]["normaliser.count"] == 96
    succeed("resume", "parts", "--steps", 5000)
    succeed(*SMALL, "--steps", 5000, "--out", "whole")
    np.testing.assert_equal(everything_in("parts"), everything_in("whole"))


@pytest.mark.slow
def test_the_seed_decides_the_run_and_testing_or_global_random_state_do_not(succeed):
    def policy(name, *flags):
        succeed(*SMALL, "--steps", 8000, *flags, "--out", name)
        return load_snapshot(Path(name, "policy.npz"))["weights"]["mean.0.weight"]

    torch_state, python_state = torch.get_rng_state(), random.getstate()
    first = policy("a", "--threads", 2, "--simulations", 128)
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert random.getstate() == python_state
    assert np.array_equal(
        first, policy("b", "--evaluate-every", 1, "--threads", 1, "--simulations", 128)
    )
    assert not np.array_equal(first, policy("c", "--seed", 1, "--simulations", 128))


@pytest.mark.slow
def test_saved_settings_repeat_the_run(succeed):
    Path("starts.csv").write_text("x,y,weight\n0,0,1\n1,0.5,2\n")
    succeed(*SMALL, "--generator", "list", "--starts", "starts.csv", "--steps", 2000, "--out", "a")
    Path("starts.csv").unlink()
    succeed("run", "a/settings.toml", "--out", "b")
    np.testing.assert_equal(everything_in("a"), everything_in("b"))
    assert RunFolder("b").read_frame(3).places.tolist() == [[0, 0], [1, 0.5]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "uses"),
    [
        (
            (*BROWNIAN, "--labels", "fresh", "--filter-steps", 2, "--new-starts", 10),
            ("walks", "filters", "labelling"),
        ),
        (with_short_rounds("oracle"), ("labelling",)),
        (with_short_rounds("goal-gan"), ("walks",)),
        (("--goal-generator", "self-play", "--alice-episodes", 4), ("walks", "alice", "labelling")),
    ],
    ids=["brownian", "oracle", "goal-gan", "pair"],
)
def test_every_simulated_step_is_counted_and_the_budget_holds(succeed, monkeypatch, flags, uses):
    simulated, advance = [], MujocoSimulators.advance

    def counting(self, actions, rows):
        simulated.append(len(actions))
        return advance(self, actions, rows)

    monkeypatch.setattr(MujocoSimulators, "advance", counting)
    draft_of_run(parse([str(word) for word in (*SMALL, *flags)])).open()
    measuring = sum(simulated)  # Neither the rule's measurements nor tests are part of the budget.
    assert measuring < 500
    succeed(*SMALL, *flags, "--steps", 15_000, "--out", "run")
    result, row = RunFolder("run").read_result(), RunFolder("run").read_progress()[-1]
    replayed = sum(each.steps[-1] for each in Replay.load(RunFolder("run").replay).episodes)
    assert result["steps"] + result["evaluation_steps"] + replayed == sum(simulated) - 2 * measuring
    assert 15_000 - 512 < result["steps"] <= 15_000
    assert all(row[f"steps_{use}"] > 0 for use in ("training", *uses))


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_trains(succeed, brief_tests, monkeypatch, preset):
    monkeypatch.setattr("goal_curriculum.envs.robotics.base.TEST_TASKS", 8)
    monkeypatch.setattr("goal_curriculum.generators.hgg.generator.SPAN_TASKS", 8)
    run = (settings := load_settings(preset)).run
    if run.learner == "trpo":
        steps = min(Experiment(settings).generator.planned_steps() + 2100, 44_000)
        budget = "--steps", steps, "--batch-steps", 1024
    if run.learner == "ddpg":
        budget = "--steps", 240, "--simulations", 2, "--batch-steps", 120, "--warmup-steps", 220
    if run.learner == "sac":
        budget = "--steps", 2400, "--simulations", 2, "--batch-steps", 120
    if run.learner == "ppo":
        budget = "--steps", 2400, "--simulations", 8, "--batch-steps", 128
        monkeypatch.setattr("goal_curriculum.envs.mazes.point_maze.PointMaze.max_test_tasks", 2)
    out = succeed("run", preset, *budget, "--evaluate-every", 1000).out
    (report,) = Path("runs").glob("*/report.html")
    assert out.endswith(f"Report: {report.absolute()}\n")
    result = RunFolder(report.parent).read_result()
    assert result["finished"]
    assert result["iteration"] >= 1
    row = RunFolder(report.parent).read_progress()[-1]
    simulates = run.generator not in ("tscl", "sagg-riac", "hgg", "uniform")
    assert (row["steps"] > row["steps_training"]) == simulates


@pytest.mark.slow
@pytest.mark.parametrize("name", ["oracle", "self-play"])
def test_a_run_too_short_for_a_round_still_uses_its_generator_and_resumes_exactly(succeed, name):
    flags = *SMALL, "--generator", name
    succeed(*flags, "--steps", 2000, "--out", "parts")
    row = RunFolder("parts").read_progress()[-1]
    assert 0 < row["steps_labelling"] <= 1000 < row["steps"] <= 2000
    succeed("resume", "parts", "--steps", 17_000)
    succeed(*flags, "--steps", 17_000, "--out", "whole")
    np.testing.assert_equal(everything_in("parts"), everything_in("whole"))


@pytest.mark.slow
def test_the_last_batches_can_be_interrupted(cli, succeed, monkeypatch):
    flags, update = (*SMALL, "--generator", "oracle", "--steps", 9000), Trpo.update
    with monkeypatch.context() as patch:
        patch.setattr(Trpo, "update", lambda *a: signal.raise_signal(signal.SIGINT) or update(*a))
        assert cli(*flags, "--out", "parts").status == 130
    assert RunFolder("parts").read_result()["iteration"] == 1
    succeed("resume", "parts")
    succeed(*flags, "--out", "whole")
    np.testing.assert_equal(everything_in("parts"), everything_in("whole"))


@pytest.mark.slow
def test_the_arms_two_test_parts_are_reported_apart_and_together(succeed):
    out = succeed("run", "arm-ring", "--steps", 2000, "--out", "run").out
    result, scores = (
        RunFolder("run").read_result(),
        json.loads(succeed("evaluate", "run", "--json").out),
    )
    engaged, free = np.reshape(scores["solved"], (2, 200)).mean(axis=1)
    assert engaged > free
    for figures in result, scores, RunFolder("run").read_progress()[-1]:
        assert (figures["success_engaged"], figures["success_free"]) == (engaged, free)
        assert figures["success"] == pytest.approx((engaged + free) / 2)
    assert f"engaged {engaged:.3f}; free {free:.3f}" in out


@pytest.mark.slow
def test_the_default_learns_the_u(succeed):
    succeed("run", "--maze", "u", "--steps", 450_000, "--out", "run")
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


def test_evaluate_gives_the_same_episodes_on_any_number_of_cores(cli, trained_run):
    one, two, bad = (cli("evaluate", trained_run, "--json", "--threads", n) for n in (1, 2, "x"))
    assert json.loads(one.out) == json.loads(two.out)
    assert bad.status == 2 and "threads" in bad.err


def test_evaluate_agrees_with_a_run_whose_test_varies_an_input_that_training_did_not(succeed):
    flags = "--task", "point-maze-goals", "--generator", "fixed", "--output-gain", 1
    flags += "--compass-scale", 0.6
    succeed(*SMALL, *flags, "--steps", 2000, "--out", "run")
    lengths = json.loads(succeed("evaluate", "run", "--json").out)["lengths"]
    assert lengths == RunFolder("run").read_frame(3).test_lengths.tolist()
    assert min(lengths) < max(lengths)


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


def test_body_overrides_a_file_that_names_no_task(succeed, brief_tests):
    Path("run.toml").write_text("steps = 64\nsimulations = 8")
    succeed("run", "run.toml", "--body", "ant", "--maze", "maze.txt")
    assert Path("runs/ant-maze-frontier-seed0/report.html").exists()
    Path("run.toml").write_text("steps = 64\nsimulations = 8\ntask = 'point-maze-goals'")
    succeed("run", "run.toml", "--body", "ant", "--maze", "maze.txt")
    assert Path("runs/ant-maze-goals-frontier-seed0/report.html").exists()


@pytest.mark.slow
def test_init_from_starts_at_the_saved_policys_score(succeed, cli, trained_run):
    flags = "run", "--maze", "u", "--init-from", trained_run, "--steps", 12_000, "--seed", 5
    succeed(*flags, "--out", "run")
    start, before = RunFolder("run").read_progress()[0], RunFolder(trained_run).read_result()
    assert start["success"] == before["success"]
    assert "does not fit" in cli(*flags, "--hidden", 8).err
    wrong = "--hidden", 8, "--activation", "tanh"
    assert "add --hidden 64,64 --activation relu" in cli(*flags, *wrong).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run", "name a preset"),
        ("run point-mase", "did you mean 'point-maze'"),
        ("run point-maze --stepz 5", "did you mean '--steps'"),
        ("run point-maze --steps 10", "steps must be from 256"),
        ("run point-maze --steps many", "steps must be a whole number"),
        ("run --own-states point-maze", "must be true or false"),
        ("run point-maze --body ant", "contradicts"),
        ("run arm-key --body ant", "contradicts"),
        ("run arm-key --maze u", "it needs --task ant-maze or ant-maze-goals or point"),
        (
            "run arm-key --generator goal-gan",
            "--generator from frontier, archive, brownian, backplay",
        ),
        (
            "run ant-goals --generator brownian",
            "--generator from frontier, archive, goal-gan, sagg-riac",
        ),
        ("run point-maze --generator alp-gmm", "with --goal-generator frontier|archive|goal-gan"),
        ("run arm-ring --goal-generator uniform", "has one goal"),
        ("run point-nd --goal-generator uniform", "has one start"),
        ("run point-maze --goal-generator brownian", "brownian cannot choose goals; pair"),
        ("run ant-maze --generator goal-gan --goal-generator oracle", "cannot choose starts"),
        ("run point-nd --generator tscl", "none of 24 drawn goals is feasible"),
        ("run point-maze --generator fixed --goal 0,0 --goal-generator uniform", "no effect"),
        ("run point-nd --device nowhere", "device 'nowhere' cannot be used"),
        ("run point-nd --device meta", "device 'meta' cannot be used"),
        ("run point-nd --learner ddpg --std learned", "ddpg needs policy.std = fixed"),
        ("run point-nd --generator hgg --distance graph", "needs an env with obstacles"),
        ("run fetch-push --generator brownian", "--generator from frontier, archive, goal-gan"),
        ("run point-maze --recurrence lstm", "recurrence = lstm needs --learner ppo"),
        ("run point-maze --learner hrm", "hrm needs an env with stages"),
        ("run point-maze --learner ppo --recurrence qmdp", "needs grid-maze"),
        ("run point-maze --learner ppo --baseline linear", "needs baseline = mlp or bounded"),
        ("run point-maze --learner copos --std state", "copos needs policy.std"),
        ("run point-maze --learner ddpg --hide goal", "add --her none"),
        ("run point-maze --learner ddpg --counterfactual", "needs an env with stages"),
        ("run point-maze --learner ddpg --added-reward gail", "takes no added reward"),
        ("run point-maze --added-reward gail", "gail needs --gail.demonstrations"),
        ("run point-maze --generator backplay", "backplay needs --backplay.demonstrations"),
        ("run point-maze --discriminators 2", "it needs --added-reward bgail or gail"),
        ("run point-maze --categorical", "needs discrete actions"),
        ("run arm-key --hide velocity", "hide = velocity needs"),
        ("run point-maze-stages --regions a(0,0)", "regions has no b(x, y, radius)"),
        ("run point-maze-stages --maze u", "regions: a lies in a wall"),
        ("run point-maze-stages --machine maze.txt", "maze.txt: a machine needs"),
        ("run point-maze-goals --hide goal --generator mega", "hide = goal keeps from it"),
        ("run point-maze --learner ppo --max-kl 0.1", "no effect under the objective clip"),
        ("play .", "not a run folder"),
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


@pytest.mark.slow
def test_non_finite_weights_stop_the_run_with_its_checkpoint_intact(cli, succeed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            Trpo, "improve_policy", lambda self, *_: {"kl": self.weights[1].data.fill_(np.nan)[0]}
        )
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
            while len(folder.read_progress()) < 3:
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
    total = int(folder.read_progress()[-1]["steps"]) + 1500
    with folder.progress.open("a") as file:
        file.write("99,12")  # A row that the kill cut short.
    succeed("resume", "run", "--steps", total)
    succeed(*SMALL, "--steps", total, "--out", "whole")
    np.testing.assert_equal(everything_in("run"), everything_in("whole"))


def test_list_and_help_show_every_choice(succeed, capsys):
    assert {*PRESETS, *GENERATORS, *LEARNERS} <= set(succeed("list").out.split())
    with pytest.raises(SystemExit):
        main(["run", "--generator", "brownian", "--help"])
    assert "--brownian.origins only_goods|all_previous|on_policy" in capsys.readouterr().out


@pytest.mark.slow
def test_the_average_is_tested_and_saved_while_the_schedule_slows_the_learner(succeed):
    flags = "--averaged-updates", 4, "--schedule", "linear", "--final-pace", 0.001
    flags += "--max-kl", 0.02
    succeed(
        *SMALL,
        *flags,
        "--generator",
        "uniform",
        "--steps",
        10_240,
        "--evaluate-every",
        1,
        "--out",
        "run",
    )
    run, name = RunFolder("run").read_checkpoint()["experiment"], "mean.0.weight"
    saved = load_snapshot(Path("run/policy.npz"))["weights"][name]
    assert np.array_equal(saved, run["average"][name])
    assert not np.array_equal(saved, run["learner"]["policy"][name])
    rows = RunFolder("run").read_progress()[1:]
    assert all(row["learner_kl"] <= 0.02 * (1.001 - n / 20) for n, row in enumerate(rows))
    assert max(row["learner_kl"] for row in rows[:5]) > 0.005
