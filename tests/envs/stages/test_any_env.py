"""A reward machine over each kind of environment."""

from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import goal_curriculum as gc
from goal_curriculum.core.learning import policy_inputs
from goal_curriculum.core.rollouts.rollout import trace
from goal_curriculum.experiments.building.assembly import world_for
from goal_curriculum.experiments.building.compatibility import require_fit
from goal_curriculum.experiments.settings.resolution import load_settings, read_settings

EXAMPLES = Path(__file__).parents[3] / "examples"
KEY_THEN_DOOR = "0\n[2]\n(0,0,'!key',0)\n(0,1,'key',0)\n(1,1,'!door',0)\n(1,2,'door',1)"
CORRIDOR = {"env": f"{EXAMPLES}/grid_env.py:make_env", "test_episodes": 3}
CAR = {"env": "MountainCarContinuous-v0", "horizon": 30, "test_episodes": 3, "place": "0"}
CASES = {
    "ant": {"task": "ant-maze", "regions": "key(4, 0, 1) door(0, 4, 1)", "horizon": 20},
    "one start": {"task": "point-nd", "dimensions": 3, "regions": "key(0, 2) door(0, -2, 0, .5)"},
    "fetch": {"task": "fetch-push", "regions": "key(1.3, .75, .04) door(1.3, .9, .04)"},
    "mjcf": {
        "mjcf": f"{EXAMPLES}/reacher.xml",
        "site": "tip",
        "regions": "key(.3, -.3, .1) door(0, .5, .1)",
        "horizon": 30,
    },
    "env": CORRIDOR | {"regions": "key(5, 0, .5) door(11, 4, .5)"},
    "no goals": CAR | {"regions": "key(-.3, .05) door(-.7, .05)"},
}
TINY = {"simulations": 4, "batch_steps": 64, "threads": 1, "evaluate_every": 1000}
QUICK = {"warmup_steps": 0, "updates_per_step": 0.02, "minibatch": 16}


@pytest.fixture(autouse=True)
def machine():
    Path("machine.txt").write_text(KEY_THEN_DOOR)


def flags_of(case, **more):
    return CASES[case] | {"machine": "machine.txt", "threads": 1} | more


def opened(case, **more):
    settings, world = read_settings(None, flags_of(case, **more)).open()
    return settings, world_for(settings, world)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "generator"),
    [(case, "search" if case in ("fetch", "no goals") else "frontier") for case in CASES],
)
def test_it_gets_a_generator_that_fits_and_states_that_restore(case, generator):
    settings, world = opened(case)
    assert settings.run.generator == generator
    tasks, rng = world.test_tasks()[-1:], np.random.default_rng(0)
    assert world.valid_starts(world.sample_tasks(3, rng).starts).all()
    actions, (played, copy) = (
        rng.uniform(-1, 1, (6, 1, world.sizes.action)),
        map(world.simulators, (1, 1)),
    )
    tasks.starts[:, -2] = 1
    played.reset(tasks.starts, tasks.goals)
    for action in actions[:3]:
        played.step(action)
    copy.reset(played.get_state(), tasks.goals)
    for action in actions[3:]:
        played.step(action)
        copy.step(action)
    observations, achieved = played.observe()
    np.testing.assert_allclose(copy.observe()[0], observations, atol=1e-4)
    np.testing.assert_allclose(world.achieved_goals(played.get_state()), achieved, atol=1e-9)
    assert observations[0, -2:].tolist() == [0, 1]
    left, _, right, _ = world.visuals.scene().bounds
    assert (left + right) / 2 < achieved[0, 0] < right
    if world.capabilities.has("solved_state"):
        assert world.rules.judge(
            world.achieved_goals(world.solved_task().starts), world.goal
        ).reached

    # Replaying in the first stage gives what the policy would have seen there.
    states, inputs = played.get_state(), policy_inputs(observations, achieved, tasks.goals)
    states[:, -2] = 0
    copy.reset(states, tasks.goals)
    replayed = world.stages.restaged(inputs, np.zeros(1, int), np.zeros(1, bool), world.sizes)
    np.testing.assert_allclose(replayed, policy_inputs(*copy.observe(), tasks.goals), atol=1e-4)


def along_the_corridor(time, rows, inputs):
    x, y = inputs[0, :2]
    move = {0: 0 if x < 11 else 2, 2: 1 if x > 0 else 2, 4: 0}.get(int(y), 2)
    return np.eye(4)[[move]]


@pytest.mark.parametrize(("key", "solved"), [("key(5, 0, .5)", True), ("key(5, 1, .5)", False)])
def test_an_env_that_ends_at_its_own_goal_fails_unless_the_machine_is_done(key, solved):
    _, world = opened("env", regions=f"{key} door(11, 4, .5)")
    episode = trace(world, along_the_corridor, world.test_tasks()[:1])
    assert episode.solved == solved
    assert 35 <= len(episode.actions) <= 37


def test_the_ant_that_falls_fails_and_its_gymnasium_env_takes_a_machine():
    regions = CASES["ant"]["regions"]
    env = gym.make("goal_curriculum/AntMaze-v0", machine="machine.txt", regions=regions).unwrapped
    assert env.reset(seed=0)[0]["observation"][-2:].tolist() == [1, 0]
    env.set_state(env.get_state() + 2 * np.eye(31)[2])
    _, reward, terminated, _, info = env.step(np.zeros(8))
    assert (reward, terminated, info["failed"]) == (0, True, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "more"),
    [
        ("ant", QUICK | {"learner": "hrm", "generator": "archive", "walks": 4, "walk_steps": 10}),
        ("mjcf", QUICK | {"learner": "ddpg"}),
        ("no goals", {"learner": "trpo", "generator": "uniform"}),
    ],
)
def test_a_run_resumes_exactly_and_evaluates(case, more):
    flags = flags_of(case, **TINY | more)
    whole = gc.train(None, "whole", steps=900, **flags)
    halves = gc.train(None, "halves", steps=500, **flags).resume(900)
    with np.load(whole.folder.policy) as first, np.load(halves.folder.policy) as second:
        for name in first:
            np.testing.assert_array_equal(first[name], second[name])
    Path("machine.txt").unlink()
    assert halves.evaluate()["success"] == whole.success
    assert halves.folder.report.exists()


@pytest.mark.slow
def test_the_saved_policy_of_a_users_env_runs_the_machine_itself():
    from grid_env import make_env

    flags = flags_of("env", **TINY, generator="uniform", output_gain=3)
    run, (_, world) = gc.train(None, "run", steps=64, **flags), opened("env")
    task, policy, env = world.test_tasks()[:1], run.policy, make_env()
    episode = trace(world, along_the_corridor, task)
    inputs = policy_inputs(
        episode.observations,
        episode.achieved_goals,
        world.goal[None].repeat(len(episode.actions), 0),
    )
    expected = policy.network.act(inputs).argmax(axis=1)
    assert len(set(expected)) > 1
    for _ in range(2):
        policy.reset()
        env.reset(seed=0)
        env.unwrapped.set_state(task.starts[0, :2])
        observation, actions = env.unwrapped.observe(), []
        for action in episode.actions:
            actions.append(policy(observation))
            assert not policy.done[0]
            observation = env.step(action.argmax())[0]
        policy(observation)
        assert (actions, policy.done[0]) == (expected.tolist(), True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"task": "ant-maze", "regions": "a(0, 0)"}, "regions needs --machine"),
        ({"task": "ant-maze", "horizon": 9}, "horizon needs --machine"),
        (flags_of("no goals", place=None), "as in --place 0,1"),
        (flags_of("no goals", place="2"), "it can name numbers from 0 to 1"),
        (flags_of("no goals", regions="key(0) door(1)"), r"key needs \(x, radius\)"),
        (flags_of("ant", regions="key(2, 2) door(0, 4)"), "key lies in a wall"),
    ],
)
def test_what_cannot_work_is_refused(flags, message):
    with pytest.raises(gc.InputError, match=message):
        load_settings(None, flags)


def test_a_camera_is_refused_where_the_saved_policy_must_run_the_machine():
    settings, world = opened("env")
    with pytest.raises(gc.InputError, match="a camera would hide"):
        require_fit(replace(settings, senses=gc.SenseSettings(camera="scene")), world)


def test_another_trainer_is_refused_a_machine():
    with pytest.raises(gc.InputError, match="only under our learners"):
        gc.Curriculum(CORRIDOR["env"], settings={"machine": "machine.txt"})
