"""`curriculum run` on a user's env, model or generator."""

import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import goal_curriculum as gc
from goal_curriculum.core.files.snapshots import load_snapshot
from goal_curriculum.core.files.task_lists import read_tasks
from goal_curriculum.envs.external.sources import EnvSource
from goal_curriculum.envs.external.world import EnvWorld

SMALL = "--simulations", 4, "--batch-steps", 200, "--test-episodes", 6


def run_line(cli, *flags, out="run", **kwargs):
    env = "--env", "line_envs:make", "--env-kwargs", json.dumps(kwargs)
    return cli("run", *env, *SMALL, *flags, "--out", out)


def succeeded(result):
    assert result.status == 0, result.err
    return result


@pytest.mark.parametrize(
    ("kwargs", "flags", "generator"),
    [
        ({"kind": "Bare"}, (), "uniform"),
        ({"kind": "Starts"}, (), "frontier"),
        ({"kind": "Goals", "goals": (2, 6)}, (), "hgg"),
        ({"goals": (2, 6)}, ("--generator", "brownian", "--pool-size", 50), "brownian"),
        ({"goals": (2, 6)}, ("--learner", "ddpg", "--warmup-steps", 400), "hgg"),
    ],
)
@pytest.mark.slow
def test_a_noisy_env_trains_and_resumes_exactly(cli, kwargs, flags, generator):
    succeeded(run_line(cli, *flags, "--steps", 2400, out="whole", **kwargs))
    assert f"Generator {generator}" in run_line(cli, *flags, "--steps", 1200, **kwargs).err
    succeeded(cli("resume", "run", "--steps", 2400, "--env", "line_envs:make"))
    np.testing.assert_equal(*(load_snapshot(Path(f, "policy.npz")) for f in ("run", "whole")))
    tested = succeeded(cli("evaluate", "run", "--json", "--env", "line_envs:make"))
    assert json.loads(tested.out)["success"] == gc.RunFolder("run").read_result()["success"]


@pytest.mark.slow
def test_it_learns_and_the_loaded_policy_acts_in_the_envs_own_units(cli, lines):
    assert (
        "success: 1.000"
        in succeeded(run_line(cli, "--steps", 4000, "--generator", "uniform", goals=(3, 3))).out
    )
    policy, env = gc.load_policy("run"), lines.make(goals=(3, 3))
    observation, rewards = env.reset(seed=7)[0], []
    unscaled = policy.network.act(np.hstack([*observation.values()]))[0]
    assert policy(observation)[0] == pytest.approx(2 * min(unscaled, 1))
    while len(rewards) < 20 and 0 not in rewards:
        observation, reward, *_ = env.step(policy(observation))
        rewards.append(reward)
    assert rewards[-1] == 0


@pytest.mark.slow
def test_success_is_the_envs_own_word(cli):
    succeeded(run_line(cli, "--steps", 2000, kind="NeverSucceeds"))
    rows = gc.RunFolder("run").read_progress()
    assert {row["training_success"] for row in rows[1:]} == {0}


def test_the_test_set_is_the_envs_own_unsolved_resets_and_training_has_others(lines):
    world = EnvWorld(EnvSource(lines.make, {"goals": (-1, 1)}), test_episodes=30)
    seen = [lines.make(goals=(-1, 1)).reset(seed=seed)[0] for seed in range(90)]
    tasks = [[each["achieved_goal"][0], each["desired_goal"][0]] for each in seen]
    unsolved = [task for task in tasks if abs(task[0] - task[1]) > 0.4]
    test = world.test_tasks()
    assert np.hstack([test.starts, test.goals]).tolist() == unsolved[:30] != tasks[:30]
    assert not {*world.sample_tasks(500, np.random.default_rng(0)).goals.flat} & {*test.goals.flat}


def test_a_generator_that_the_env_cannot_serve_is_refused_with_the_remedy(cli):
    result = run_line(cli, "--generator", "brownian", kind="Goals")
    assert (result.status, "add get_state(), set_state(state)" in result.err) == (2, True)
    assert "set_goal" in run_line(cli, "--generator", "alp-gmm", kind="Starts").err
    assert not Path("run").exists()
    own = run_line(cli, "--generator", "own_generator:Widening", kind="Starts")
    assert (own.status, "no working set_goal" in own.err) == (2, True)


@pytest.mark.slow
def test_a_run_folder_imports_nothing_until_the_user_repeats_its_name(cli, examples):
    shutil.copy(examples / "own_generator.py", "my_generator.py")
    Path("my_task.py").write_text("from line_envs import make")
    named = "--env", "my_task:make", "--generator", "my_generator.py:Widening"
    succeeded(cli("run", *named, *SMALL, "--steps", 600, "--out", "run"))
    del sys.modules["my_task"], sys.modules["my_generator"]
    for words in (
        ["resume", "run"],
        ["evaluate", "run"],
        ["play", "run"],
        ["run", "run/settings.toml"],
    ):
        result = cli(*words)
        assert (result.status, "repeat it with --env" in result.err) == (2, True)
    assert "--generator" in cli("resume", "run", *named[:2]).err
    succeeded(cli("report", "run"))
    gc.load_policy("run")
    assert not {"my_task", "my_generator"} & set(sys.modules)
    succeeded(cli("resume", "run", "--steps", 1200, *named))
    assert gc.RunFolder("run").read_progress()[-1]["generator_reach"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        ["PointMaze_UMaze-v3", "--reset-options", '{"goal_cell": [1, 1]}'],
        ["FetchPush-v4"],
        ["FetchPush-v4", "--generator", "hgg", "--learner", "ddpg", "--warmup-steps", 400],
        ["Reacher-v5", "--goal-coordinates", "0,1"],
    ],
)
def test_stock_envs_train_and_get_their_report(cli, words):
    small = "--simulations", 2, "--batch-steps", 200, "--test-episodes", 2, "--steps", 800
    succeeded(cli("run", "--env", *words, *small, "--out", "run"))
    succeeded(cli("resume", "run", "--steps", 1200))
    assert words[0] in Path("run/report.html").read_text("utf-8")


@pytest.fixture
def model(examples):
    """In two files, as real models are."""
    Path("robot").mkdir()
    shutil.copy(examples / "reacher.xml", "robot/arm.xml")
    Path("robot/scene.XML").write_text('<mujoco><include file="arm.xml"/></mujoco>')
    return (
        "run",
        "--mjcf",
        "robot/scene.XML",
        "--simulations",
        8,
        "--batch-steps",
        800,
    )


@pytest.mark.slow
def test_a_bare_model_resumes_exactly_from_its_own_copy(cli, model):
    succeeded(cli(*model, "--site", "tip", "--steps", 4000, "--out", "whole"))
    succeeded(cli(*model, "--site", "tip", "--steps", 2000, "--out", "run"))
    shutil.rmtree("robot")
    succeeded(cli("resume", "run", "--steps", 4000))
    np.testing.assert_equal(*(load_snapshot(Path(f, "policy.npz")) for f in ("run", "whole")))
    assert json.loads(cli("evaluate", "run", "--json").out)["tasks"] == 4
    tip = 0.3 * (np.exp(1j) + np.exp(2.2j))
    assert gc.RunFolder("run").read_scene().goal == pytest.approx((tip.real, tip.imag))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["starts.csv", "starts.npy"])
def test_a_models_test_starts_can_come_from_a_file_without_the_solved_ones(cli, model, name):
    Path("starts.csv").write_text("Elbow;Shoulder\r\n0;0\r\n1,2;1\r\n-1;2\r\n")
    np.save("starts.npy", [[0, 0], [1, 1.2], [2, -1]])
    flags = "--joints", "shoulder,elbow", "--starts", name, "--steps", 1000, "--out", "run"
    succeeded(cli(*model, *flags))
    Path(name).unlink()
    assert json.loads(cli("evaluate", "run", "--json").out)["tasks"] == 2
    assert gc.RunFolder("run").read_frame(0).test_places.tolist() == [[0, 0], [2, -1]]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--hold", 9, "--horizon", 100], "raise --horizon"),
        (["--site", "Tip"], "did you mean 'tip'"),
        (["--site", "tip", "--solved", "done"], "unknown keyframe"),
        (["--site", "tip", "--goal-radius", 9], "already at the goal"),
        (["--site", "tip", "--starts", "far.npy"], "row 1: (3, 0) is outside a joint's range"),
        (["--site", "tip", "--starts", "wide.npy"], "rows of shoulder,elbow"),
        (["--site", "tip", "--starts", "nan.npy"], "row 0"),
        (["--site", "tip", "--starts", "objects.npy"], "not an array of numbers"),
        (["--site", "tip", "--mjcf", "broken.xml"], "broken.xml"),
    ],
)
def test_a_model_that_is_no_task_gets_a_message(cli, model, flags, cause):
    arrays = {"far": [[0, 0], [3, 0]], "wide": [[0, 0, 0]], "nan": [np.nan, 0], "objects": [{}]}
    for name, array in arrays.items():
        np.save(name, array)
    Path("broken.xml").write_text("<mujoco><worldbody>")
    result = cli(*model, *flags, "--out", "run")
    assert (result.status, cause in result.err, Path("run").exists()) == (2, True, False), (
        result.err
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "steps"), [("sb3_ppo_reverse", 6000), ("sb3_sac_hgg", 550), ("torch_loop", 3000)]
)
def test_the_example_scripts_run(examples, monkeypatch, script, steps):
    monkeypatch.setattr(sys, "argv", [script, str(steps)])
    runpy.run_path(os.fspath(examples / f"{script}.py"))
    (folder,) = map(gc.RunFolder, Path("runs").iterdir())
    assert (folder.read_result()["finished"], folder.report.exists()) == (True, True)
    assert folder.read_progress()[-1]["steps_training"] > 0


@pytest.mark.slow
def test_a_reverse_curriculum_solves_the_numpy_corridor(cli, examples):
    env = "--env", f"{examples / 'grid_env.py'}:make_env", "--test-episodes", 5
    assert "success: 1.000" in cli("run", *env, "--steps", 100_000, "--out", "run").out
    assert gc.load_policy("run")(
        dict.fromkeys(gc.core.protocols.GOAL_KEYS, np.array([11, 4]))
    ) in range(4)


def test_listed_tasks_must_lie_in_the_envs_bounds(cli, examples):
    env = "--env", f"{examples / 'grid_env.py'}:make_env"
    Path("starts.csv").write_text("s0,s1\n1,0\n40,40\n")
    Path("goals.csv").write_text("x,y\n40,4\n")
    for part, line in ("starts", 3), ("goals", 2):
        result = cli("run", *env, "--generator", "list", f"--{part}", f"{part}.csv")
        assert (result.status, f"line {line}" in result.err) == (2, True)


def test_a_listed_seed_brings_its_own_goal(lines):
    Path("seeds.csv").write_text("seed\n5\n6\n")
    world = EnvWorld(EnvSource(lines.make, {"kind": "Bare", "goals": (2, 6)}))
    own = [lines.make(goals=(2, 6)).reset(seed=seed)[0]["desired_goal"] for seed in (5, 6)]
    np.testing.assert_array_equal(read_tasks(world, "seeds.csv")[0].goals, own)


@pytest.mark.slow
def test_demonstrations_and_senses_on_an_env_with_many_goals(cli, lines):
    line, code = {"goals": (2, 4)}, ("--env", "line_envs:make")
    senses = "--hide", "goal", "--history", 2, "--generator", "uniform"
    succeeded(run_line(cli, *senses, "--learner", "ppo", "--steps", 4000, **line))
    policy, env = gc.load_policy("run"), lines.make(**line)
    observation = env.reset(seed=0)[0]
    policy(observation), policy(observation)
    shown, hidden = policy._history.frames[0, :, -3:-1].tolist()
    assert (shown, hidden) == ([pytest.approx(observation["desired_goal"][0]), 1], [0, 0])
    succeeded(cli("record", "run", *code, "--episodes", 3, "--out", "shown.npz"))
    both = "--backplay.demonstrations", "shown.npz", "--gail.demonstrations", "shown.npz"
    flags = "--generator", "backplay", "--added-reward", "gail", *both, "--steps", 1000
    succeeded(run_line(cli, *flags, out="taught", **line))
    practised = gc.RunFolder("taught").read_frame(5).goals
    assert set(practised.ravel()) == set(np.load("shown.npz")["goals"].astype("f4").ravel())
