from pathlib import Path

import mujoco
import numpy as np
import pytest

from goal_curriculum import Sandbox
from goal_curriculum.core.rollouts.sandbox import random_actor
from goal_curriculum.envs import MazeSettings, make_world
from goal_curriculum.envs.mazes.maze_file import MAX_SIDE, parse_maze
from goal_curriculum.envs.mazes.point_maze import blocked_axes


def world_in(task, *rows):
    Path("maze.txt").write_text("\n".join(rows))
    return make_world(task, MazeSettings(maze="maze.txt"))


@pytest.mark.parametrize(
    ("task", "maze", "seconds", "goal", "tests"),
    [
        ("point-maze", "spiral", 10, [4, 4], 272),
        ("point-maze", "u", 4, [0, 4], 112),
        ("ant-maze", "u", 40, [0, 4], 45),
    ],
)
def test_published_durations_goals_and_test_sets(task, maze, seconds, goal, tests):
    world = make_world(task, MazeSettings(maze=maze))
    assert world.horizon * world.step_seconds == pytest.approx(seconds)
    assert world.substeps * world.model.opt.timestep == pytest.approx(world.step_seconds)
    assert world.goal.tolist() == goal
    assert len(world.test_tasks()) == tests


def test_the_ants_twelve_fixed_starts():
    places = make_world("ant-maze").test_tasks().starts[:12, :2].astype(int)
    assert " ".join(f"{x}{y}" for x, y in places) == "14 24 34 44 43 42 41 40 30 20 10 00"


def test_the_point_accelerates_as_published(u_maze):
    simulators = u_maze.simulators(1)
    for _ in range(10):
        simulators.step(np.array([[1.0, 0.0]]))
    assert simulators.get_state()[0, 2] == pytest.approx(4.77 * 0.2, rel=1e-2)


def test_the_ants_mass_centre_and_rotation_match_mujocos():
    world = make_world("ant-maze")
    assert world.model.body_mass.sum() == pytest.approx(0.911, abs=1e-3)
    data, rng = mujoco.MjData(world.model), np.random.default_rng(0)
    states, simulators = rng.normal(size=(20, 29)), world.simulators(20)
    simulators.set_state(states)
    for state, observation in zip(states, simulators.observe()[0], strict=True):
        data.qpos = state[:15]
        mujoco.mj_forward(world.model, data)
        torso = data.body("torso")
        np.testing.assert_allclose(observation[29:], [*torso.xmat, *torso.subtree_com], atol=1e-12)


@pytest.mark.parametrize(
    ("before", "after", "blocked"),
    [
        ((2.5, 0.9), (2.6, 1.1), [False, True]),  # Into the middle wall from above.
        ((2.9, 0.9), (3.3, 1.1), [False, False]),  # Round its corner.
        ((2.7, 0.9), (3.1, 1.3), [False, True]),  # Through its corner, from free to free.
        ((4.9, 0.9), (5.05, 1.3), [True, False]),  # Into the next cell, then the outer wall.
        ((0.0, 0.0), (0.0, 0.0), [False, False]),
    ],
)
def test_blocked_moves_by_hand(u_maze, before, after, blocked):
    assert blocked_axes(u_maze.grid, np.array([before]), np.array([after]))[0].tolist() == blocked


def test_the_point_never_crosses_a_wall_even_at_the_speed_of_the_longest_corridor():
    world = make_world("point-maze")
    rng, simulators = np.random.default_rng(0), world.simulators(500)
    starts = world.sample_tasks(500, rng).starts
    starts[:, 2:] = rng.uniform(-35, 35, (500, 2))
    simulators.set_state(starts)
    actor = random_actor((500, 2), rng, hold_steps=40, scale=3)
    for step in range(120):
        before = simulators.observe()[1]
        assert not simulators.step(actor(step, slice(None), None)).diverged.any()
        along = np.linspace(before, simulators.observe()[1], 12)
        assert not world.grid.is_wall(along).any()


def test_a_thrown_ant_stays_out_of_the_walls():
    world, rng = make_world("ant-maze"), np.random.default_rng(0)
    tasks = world.sample_tasks(60, rng)
    tasks.starts[:, 15:18] = rng.uniform([-6, -6, 0], [6, 6, 5], (60, 3))
    states = Sandbox(world).walk(tasks, 60, random_actor((60, 8), rng, hold_steps=4, scale=3))
    assert len(states) > 1000
    assert not world.grid.is_clear(states[:, :2], 0.4).all()  # They do get to the walls.
    assert not world.grid.is_wall(states[:, :2]).any()


def test_the_ant_handles_an_empty_batch_of_states():
    assert make_world("ant-maze").locate(np.empty((0, 29))).shape == (0, 4)


def test_wall_boxes_cover_exactly_the_wall_cells():
    grid = parse_maze("#######\n#O..#.#\n#.#...#\n#.##.G#\n#######")
    places = np.random.default_rng(0).uniform(grid.bounds()[:2], grid.bounds()[2:], (2000, 2))
    boxes = np.array(grid.wall_boxes())[:, None]
    covering = ((places > boxes[..., :2]) & (places < boxes[..., 2:])).all(axis=2).sum(axis=0)
    np.testing.assert_array_equal(covering, grid.is_wall(places))


def test_the_horizon_follows_the_longest_way_to_the_goal():
    rows = "########", "#OG....#", "########"
    assert world_in("point-maze", *rows).horizon == 20 + 30 * 4
    assert world_in("ant-maze", *rows).horizon == 80 + 120 * 4


@pytest.mark.parametrize(("task", "tests"), [("point-maze", 1024), ("ant-maze", 128)])
def test_the_largest_maze_has_a_bounded_test_set(task, tests):
    inner = MAX_SIDE - 2
    rows = ["OG".ljust(inner, ".")] + ["." * inner] * (inner - 1)
    world = world_in(task, "#" * MAX_SIDE, *(f"#{row}#" for row in rows), "#" * MAX_SIDE)
    assert len(np.unique(world.test_tasks().starts, axis=0)) == tests
