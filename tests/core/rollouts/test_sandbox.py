import numpy as np
import pytest

from goal_curriculum import Sandbox, Tasks, make_world
from goal_curriculum.core.rollouts.rollout import rollout
from goal_curriculum.core.rollouts.sandbox import random_actor


def walk_from_goal(world, count, steps, kill_radius=np.inf, **noise):
    sandbox = Sandbox(world)
    actor = random_actor((count, world.sizes.action), np.random.default_rng(0), **noise)
    origins = world.solved_task()[np.zeros(count, dtype=int)]
    return sandbox, sandbox.walk(origins, steps, actor, kill_radius)


def spread(world, **noise):
    sandbox, states = walk_from_goal(world, 400, 20, **noise)
    assert sandbox.steps["walks"] == len(states) == 400 * 20
    return states[-400:, 2:].std()


def test_scale_noise_and_holding_set_how_fast_walks_get(u_maze):
    kick = 2 / 0.419 * 0.02  # Force over mass, for one step.
    assert spread(u_maze) == pytest.approx(kick * np.sqrt(20 / 3), rel=0.1)
    assert spread(u_maze, scale=0.5) == pytest.approx(spread(u_maze) / 2)
    assert spread(u_maze, noise="gaussian", scale=0.2) == pytest.approx(kick * 0.894, rel=0.1)
    assert spread(u_maze, hold_steps=10) == pytest.approx(spread(u_maze) * np.sqrt(10), rel=0.1)


def test_the_kill_radius_ends_walks_and_drops_their_last_state(u_maze):
    sandbox, states = walk_from_goal(u_maze, 50, 100, kill_radius=0.5, hold_steps=100)
    assert 0.45 < np.linalg.norm(states[:, :2] - (0, 4), axis=1).max() <= 0.5
    assert len(states) < sandbox.steps["walks"] < 50 * 100


def test_the_filter_drops_a_flipped_ant_and_keeps_a_solved_one():
    world = make_world("ant-maze")
    starts = world.solved_task().starts.repeat(2, axis=0)
    starts[1, 3:7] = 0, 1, 0, 0
    sandbox = Sandbox(world)
    assert sandbox.survives(Tasks.of(starts, world.goal), 40).tolist() == [True, False]
    assert 40 < sandbox.steps["filters"] < 80
    assert world.valid_starts(starts).tolist() == [True, False]


def test_fresh_rollouts_carry_their_ids_and_are_counted(u_maze, homing):
    sandbox, tasks = Sandbox(u_maze, homing), Tasks.of([[2, 4, 0, 0], [0, 0, 0, 0]], [0, 4], 7)
    episodes = sandbox.rollout(tasks, 2, np.random.default_rng(0))
    assert episodes.ids.tolist() == [7, 7, 8, 8]
    assert episodes.success.tolist() == [True, True, False, False]
    assert sandbox.steps["labelling"] == 2 * episodes.lengths[0] + 2 * 200


def test_paths_run_from_the_start_to_where_the_episode_ended(u_maze, homing):
    (path,) = rollout(u_maze, homing, Tasks.of([2, 4, 0, 0], [0, 4])).paths
    assert path[0].tolist() == [2, 4]
    assert (np.diff(path[:, 0]) <= 0).all()
    assert 0.25 < path[-1, 0] < 0.3
