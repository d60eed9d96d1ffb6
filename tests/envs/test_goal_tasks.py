from pathlib import Path

import numpy as np
import pytest

from goal_curriculum.core.protocols import rules_for
from goal_curriculum.envs import MazeSettings, PointNdSettings, make_world
from goal_curriculum.envs.point_nd import moved


@pytest.mark.parametrize(
    ("name", "goals", "within_reach", "seconds", "box"),
    [
        ("ant-goals", 100, 0, 10, [[-5, -5], [5, 5]]),
        ("ant-maze-goals", 112, 12, 10, [[-3, -3], [7, 7]]),
        ("point-maze-goals", 272, 0, 10, [[-7, -7], [7, 7]]),
        ("point-nd", 50, 0, 4, [[-5] * 6, [5] * 6]),
    ],
)
def test_the_published_test_goals_boxes_and_durations(name, goals, within_reach, seconds, box):
    world = make_world(name)
    tasks = world.test_tasks()
    assert len(np.unique(tasks.goals, axis=0)) == goals
    assert (np.linalg.norm(tasks.goals, axis=1) < world.goal_radius).sum() == within_reach
    np.testing.assert_allclose(world.achieved_goals(tasks.starts), 0, atol=1e-9)
    assert world.horizon * world.step_seconds == pytest.approx(seconds)
    np.testing.assert_array_equal(world.goal_bounds, box)


def test_a_maze_can_vary_its_other_part_without_changing():
    starts = make_world("point-maze", MazeSettings(maze="u"))
    tasks = starts.varying("goals").sample_tasks(200, np.random.default_rng(0))
    assert starts.varies == "starts"
    assert not tasks.starts.any()
    assert starts.feasible_goals(tasks.goals).all()
    assert np.ptp(tasks.goals, axis=0).min() > 5.5


def test_the_time_for_a_goal_task_does_not_depend_on_where_g_is():
    for row in "#O.G..#", "#O...G#":
        Path("maze.txt").write_text(f"#######\n{row}\n#######")
        assert make_world("point-maze-goals", MazeSettings(maze="maze.txt")).horizon == 140


def test_the_point_moves_as_worked_by_hand():
    states = np.array([[0.0, 0.0, 1.0, 0.0], [0.99, 0.0, 4.99, -5.0]])
    after = moved(states, np.array([[1.0, -0.5], [7.0, -1.0]]), np.array([1.0, 5.0]))
    np.testing.assert_allclose(after, [[0.0208, -0.0004, 1.04, -0.02], [1.0, -0.1, 5.0, -5.0]])


@pytest.mark.parametrize(("dimensions", "share"), [(2, 0.2), (3, 0.012), (6, 0.0)])
def test_uniform_is_not_told_the_slab(dimensions, share):
    world = make_world("point-nd", PointNdSettings(dimensions=dimensions))
    goals = world.sample_tasks(20_000, np.random.default_rng(0)).goals
    assert world.feasible_goals(goals).mean() == pytest.approx(share, rel=0.2, abs=1e-4)
    assert world.goal_radius == pytest.approx(0.3 * np.sqrt(dimensions / 2))
    assert len(world.test_tasks()) == 50


def test_a_goal_just_outside_the_slab_never_pays():
    rules = rules_for(make_world("point-nd", PointNdSettings(dimensions=2)))
    goals = np.array([[1.0, 0.0], [1.01, 0.0]])
    assert rules.judge(np.array([1.0, 0.0]), goals).reached.tolist() == [True, False]
