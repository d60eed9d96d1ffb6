"""What holds for every registered environment."""

from functools import cache
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from goal_curriculum import BatchedGoalStartExploration, Sandbox, Tasks, UniformGenerator
from goal_curriculum.algos.buffers.replay import HindsightReplay
from goal_curriculum.core.protocols import rules_for
from goal_curriculum.envs import TASKS, make_world

every_environment = pytest.mark.parametrize("name", sorted(TASKS))
opened = cache(make_world)


def play(simulators, actions):
    for action in actions:
        simulators.step(action)
    return simulators.observe()[0]


def random_actions(world, steps, count):
    return np.random.default_rng(0).uniform(-1, 1, (steps, count, world.sizes.action))


@pytest.mark.filterwarnings("ignore:.*Box observation space m")  # Velocities have no bounds.
@every_environment
def test_gymnasiums_checker_passes(name):
    check_env(gym.make(TASKS[name].gym_id).unwrapped)


@every_environment
def test_the_env_ends_at_the_horizon_and_its_batched_reward_agrees(name):
    env = gym.make(TASKS[name].gym_id).unwrapped
    env.reset(seed=0)
    env.set_state(env.world.nominal_task().starts[0])
    env.set_goal(env.world.nominal_task().goals[0])
    idle = np.zeros(env.action_space.shape, env.action_space.dtype)
    ends = [env.step(idle)[2:4] for _ in range(env.world.horizon)]
    assert ends == [(False, False)] * (env.world.horizon - 1) + [(False, True)]
    holds, solved = env.rules.hold, env.world.solved_task().starts[0]
    env.set_state(solved)
    assert env.rules.judge(env.observe()["achieved_goal"], env.world.solved_task().goals[0]).reached
    env.set_goal(env.step(idle)[0]["achieved_goal"])  # Zero actions open a hand.
    env.set_state(solved)
    seen, reward, terminated, _, info = env.step(idle)
    assert (reward, terminated, info["is_success"]) == (
        (0, False, True) if holds else (1, True, True)
    )
    achieved = np.stack(
        [
            seen["achieved_goal"],
            seen["achieved_goal"] + 9 * np.arange(1, 1 + len(seen["achieved_goal"])),
        ]
    )
    assert env.compute_reward(achieved, seen["desired_goal"], [info, info]).tolist() == [
        1 - holds,
        -holds,
    ]


def solved_at_the_start(world, tasks):
    return world.rules.judge(world.achieved_goals(tasks.starts), tasks.goals).reached.sum()


@pytest.mark.parametrize("name", sorted(set(TASKS) - {"ant-maze-goals"}))
def test_no_test_task_is_solved_at_its_start(name):
    assert solved_at_the_start(opened(name), opened(name).test_tasks()) == 0


def test_the_ants_published_grid_of_goals_keeps_the_points_around_its_start():
    world = opened("ant-maze-goals")
    assert solved_at_the_start(world, world.test_tasks()) == 12


@every_environment
def test_drawn_tasks_are_as_the_capabilities_declare(name):
    world = opened(name)
    tasks, declared = world.sample_tasks(100, np.random.default_rng(0)), world.capabilities
    starts, goals = (len(np.unique(part, axis=0)) for part in (tasks.starts, tasks.goals))
    assert (starts == 1, goals == 1) == (declared.one_start, declared.one_goal)
    assert (starts > 1 and goals > 1) == declared.draws_starts
    assert {"starts": starts, "goals": goals}[world.varies] > 40
    assert len(np.unique(np.hstack([tasks.starts, tasks.goals]), axis=0)) > 80
    assert world.valid_starts(tasks.starts).all()
    # Goals that are drawn anywhere may fall near the start.
    assert solved_at_the_start(world, tasks) <= 20 * (not declared.one_goal)
    assert declared.has("reward_machine") == (declared.reward_machine is not None)
    assert all(declared.missing.values())


@every_environment
def test_achieved_goals_count_as_reached_in_float32_and_pay_in_hindsight(name):
    world, rng = opened(name), np.random.default_rng(0)
    generator = UniformGenerator(lambda count, _: world.test_tasks()[:count], seed=0)
    exploration = BatchedGoalStartExploration(world, generator, 2)
    pushes = np.sign(random_actions(world, 1, 2)[0])  # Held, so that they run into the limits.
    batch, _ = exploration.collect(SimpleNamespace(act=lambda *_: pushes), rng, 35)
    batch.truncated[-1] = True
    buffer = HindsightReplay(world.sizes, 200, 2, world.horizon)
    buffer.add(batch)
    rows, rules = buffer.draw(200, rng), rules_for(world)
    goals = buffer.achieved(rows, 1)
    assert goals.dtype == np.float32
    assert rules.judge(goals, goals).reached.all()
    assert (buffer.replay(rows, goals, rules, 1, 0.9).returns == 1 - rules.hold).all()


@pytest.mark.slow
@every_environment
def test_test_and_sampled_tasks_are_valid_and_not_doomed(name):
    world = opened(name)
    goals = world.test_tasks().goals
    for rounded in goals, goals.astype(np.float32):
        assert (world.feasible_goals(rounded) & world.columns.is_settable(rounded)).all()
    tests, drawn = world.test_tasks(), world.sample_tasks(25, np.random.default_rng(0))
    assert len(np.unique(np.hstack([tests.starts, tests.goals]), axis=0)) > 0.8 * len(tests)
    assert world.valid_starts(tests.starts).all()
    assert Sandbox(world).survives(Tasks.join([tests, drawn]), 40).all()


@every_environment
def test_a_state_decides_what_follows_whatever_came_before_and_at_any_thread_count(name):
    world = opened(name)
    actions, used = random_actions(world, 30, 4), world.simulators(4)
    used.set_state(world.sample_tasks(4, np.random.default_rng(0)).starts)
    play(used, actions)
    states, fresh = used.get_state(), make_world(name, threads=2).simulators(4)
    np.testing.assert_array_equal(world.achieved_goals(states), used.observe()[1])
    used.set_state(states)
    fresh.set_state(states)
    np.testing.assert_array_equal(play(used, actions), play(fresh, actions))


@every_environment
def test_actions_are_clipped_and_observations_share_no_memory(name):
    world = opened(name)
    simulators, signs = world.simulators(2), np.sign(random_actions(world, 10, 1))
    simulators.set_state(world.nominal_task().starts)
    first = simulators.observe()[0]
    kept = first.copy()
    seen = [play(simulators, [action]) for action in signs * [[1], [50]]]
    last = seen[-1]
    np.testing.assert_array_equal(last[0], last[1])
    np.testing.assert_array_equal(first, kept)
    assert last.shape == (2, world.sizes.observation)
    assert not np.array_equal([first] * len(seen), seen)
