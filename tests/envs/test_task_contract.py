"""What holds for every registered task."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from goal_curriculum import BatchedGoalStartExploration, Sandbox, UniformGenerator
from goal_curriculum.algos.buffers.replay import HindsightReplay
from goal_curriculum.core.protocols import rules_for
from goal_curriculum.envs import TASKS, make_world

pytestmark = pytest.mark.parametrize("name", sorted(TASKS))
SOLVED_IN_PUBLISHED_GRID = {"ant-maze-goals": 12}


def play(simulators, actions):
    for action in actions:
        simulators.step(action)
    return simulators.observe()[0]


def random_actions(world, steps, count):
    return np.random.default_rng(0).uniform(-1, 1, (steps, count, world.sizes.action))


@pytest.mark.filterwarnings("ignore:.*Box observation space m")  # Velocities have no bounds.
def test_gymnasiums_checker_passes(name):
    check_env(gym.make(TASKS[name].gym_id).unwrapped)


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


def test_no_test_task_is_solved_at_its_start(name):
    """But for the published grids of goals, which keep the points around their one start."""
    world = make_world(name)
    tasks = world.test_tasks()
    solved = world.rules.judge(world.achieved_goals(tasks.starts), tasks.goals).reached
    assert solved.sum() == SOLVED_IN_PUBLISHED_GRID.get(name, 0)
    if world.varies == "starts":
        drawn = world.sample_tasks(100, np.random.default_rng(0))
        assert not world.rules.judge(world.achieved_goals(drawn.starts), drawn.goals).reached.any()


def test_achieved_goals_count_as_reached_in_float32_and_pay_in_hindsight(name):
    world, rng = make_world(name), np.random.default_rng(0)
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


def test_test_and_sampled_tasks_are_valid_and_not_doomed(name):
    world = make_world(name)
    goals = world.test_tasks().goals
    for rounded in goals, goals.astype(np.float32):
        assert (world.feasible_goals(rounded) & world.settable_goals(rounded)).all()
    for tasks in world.test_tasks(), world.sample_tasks(100, np.random.default_rng(0)):
        varied = tasks.starts if world.observation_spec.grid else getattr(tasks, world.varies)
        assert len(np.unique(varied, axis=0)) > 0.8 * len(tasks)
        assert world.valid_starts(tasks.starts).all()
        assert Sandbox(world).survives(tasks, 40).all()


def test_a_state_decides_what_follows_whatever_came_before_and_at_any_thread_count(name):
    world = make_world(name)
    actions, used = random_actions(world, 30, 4), world.simulators(4)
    used.set_state(world.sample_tasks(4, np.random.default_rng(0)).starts)
    play(used, actions)
    states, fresh = used.get_state(), make_world(name, threads=2).simulators(4)
    np.testing.assert_array_equal(world.achieved_goals(states), used.observe()[1])
    used.set_state(states)
    fresh.set_state(states)
    np.testing.assert_array_equal(play(used, actions), play(fresh, actions))


def test_actions_are_clipped_and_observations_share_no_memory(name):
    world = make_world(name)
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
