"""Our batched Fetch and Hand tasks against gymnasium-robotics' own envs."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import ks_2samp

from goal_curriculum import InputError
from goal_curriculum.core.files.task_lists import read_tasks
from goal_curriculum.envs import TASKS, VariantSettings, make_world
from goal_curriculum.envs.robotics.base import mend_gymnasium_robotics
from goal_curriculum.envs.robotics.hand import angle_between, angle_but_for_spin, turns

NAMES = ["fetch-reach", "fetch-push", "fetch-slide", "fetch-pick"]
NAMES += ["hand-reach", "hand-block", "hand-egg", "hand-pen"]


def vanilla(name):
    varied = TASKS[name].settings is VariantSettings
    world = make_world(name, VariantSettings(variant="vanilla") if varied else None)
    mend_gymnasium_robotics()
    return world, gym.make(world.gym_id).unwrapped


def snapshot_of(env, world):
    data, nq, nv = env.data, world.model.nq, world.model.nv
    state = np.append(data.qpos[:nq], data.qvel[:nv])
    return {"state": state[None], "warmstart": data.qacc_warmstart[:nv]}


@pytest.mark.parametrize("name", NAMES)
def test_it_follows_the_reference_env_step_for_step(name):
    """The gripper is steered into the object, so that contacts are part of it. They magnify the
    solver's rounding, so each step begins in the reference's state."""
    (world, env), rng = vanilla(name), np.random.default_rng(0)
    env.reset(seed=1)
    seen = env.step(np.zeros(world.sizes.action))[0]  # From here on its positions lag a step.
    simulators, first = world.simulators(1), seen["achieved_goal"]
    rewards, far = set(), env.goal
    for step in range(25):
        env.goal = far if step else first  # So that both rewards come up.
        simulators.restore(snapshot_of(env, world))
        action = rng.uniform(-1, 1, world.sizes.action) * (step > 0)
        if world.sizes.observation == 25:
            action[:3] = 0.3 * action[:3] + 10 * seen["observation"][6:9]
        seen, reward, *_ = env.step(action)
        rewards.add(reward)
        simulators.step(action[None])
        observation, achieved = simulators.observe()
        np.testing.assert_allclose(observation[0], seen["observation"], atol=1e-4)
        np.testing.assert_allclose(
            achieved[0], seen["achieved_goal"][-world.sizes.goal :], atol=1e-4
        )
        assert (
            world.rules.judge(achieved[0], seen["desired_goal"][-world.sizes.goal :]).reward
            == reward
        )
    assert np.linalg.norm(seen["achieved_goal"] - first) > 0.01
    assert rewards == {0, -1} or name.startswith("hand")


@pytest.mark.parametrize("name", [*NAMES[:5], "hand-egg"])
@pytest.mark.slow
def test_vanilla_tasks_are_drawn_as_the_reference_env_draws_them(name):
    world, env = vanilla(name)
    resets = [env.reset(seed=seed)[0] for seed in range(150)]
    tasks = world.sample_tasks(150, np.random.default_rng(0))
    for key, ours in (
        ("achieved_goal", world.achieved_goals(tasks.starts)),
        ("desired_goal", tasks.goals),
    ):
        theirs = np.array([seen[key][-world.sizes.goal :] for seen in resets])
        for column, other in zip(ours.T, theirs.T, strict=True):
            assert (
                np.allclose(column, other, atol=1e-5)
                or ks_2samp(column.round(6), other.round(6)).pvalue > 1e-3
            )


def test_interval_tasks_have_the_published_span():
    for name, span in ("fetch-push", 0.42), ("fetch-pick", 0.61):
        world = make_world(name)
        tasks = world.sample_tasks(1000, np.random.default_rng(0))
        distances = np.linalg.norm(world.achieved_goals(tasks.starts) - tasks.goals, axis=1)
        assert distances.max() == pytest.approx(span, abs=0.015)
        assert distances.min() >= 0.3 - 1e-6


def test_listed_goals_get_drawn_starts_and_impossible_ones_are_refused():
    Path("goals.csv").write_text("x,y,z\n1.2,0.56,0.425\n1.3,0.5,0.425")
    world = make_world("fetch-labyrinth")
    assert len(np.unique(read_tasks(world, goals="goals.csv")[0].starts, axis=0)) == 2
    Path("goals.csv").write_text("x,y,z\n1.2,0.75,0.425")
    with pytest.raises(InputError, match="in a wall"):
        read_tasks(world, goals="goals.csv")


def test_the_way_round_counts_and_a_pen_may_spin():
    up, sideways = np.array([0.0, 0, 1]), np.array([1.0, 0, 0])
    quarter, half = turns(np.array([np.pi / 2, np.pi]), up)
    assert angle_between(quarter, half) == pytest.approx(np.pi / 2)
    assert angle_between(half, -half) == pytest.approx(2 * np.pi, abs=1e-5)
    assert angle_but_for_spin(quarter, np.array([1.0, 0, 0, 0])) == pytest.approx(0, abs=1e-5)
    assert angle_but_for_spin(turns(np.array([0.3]), sideways), np.eye(4)[0]) == pytest.approx(0.3)


@pytest.mark.parametrize("count", [2, 5])
def test_the_pens_distance_in_a_batch_is_the_reference_envs_for_each(count):
    world, env = vanilla("hand-pen")
    first, second = (world.sample_tasks(count, np.random.default_rng(n)).goals for n in (0, 1))
    expected = [
        env._goal_distance(np.append(np.zeros(3), a), np.append(np.zeros(3), b))[1]
        for a, b in zip(first, second, strict=True)
    ]
    np.testing.assert_allclose(world.rules.judge(first, second).distance, expected, atol=1e-6)
