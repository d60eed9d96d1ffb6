"""The ant in a maze, which it must learn while it learns to walk."""

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.envs.ant.body import Ant
from goal_curriculum.envs.mazes.grid import CELL
from goal_curriculum.envs.mazes.maze import Maze

TORSO_RADIUS = 0.25


class AntMaze(Ant, Maze):
    """The torso would have to rise to 1.25 m to clear a wall; the episode ends above 1 m."""

    goal_radius = 1.0
    steps_per_move = 120
    max_test_tasks = 128
    reach = 0.75

    def valid_starts(self, states: Floats) -> Bools:
        return super().valid_starts(states) & self.grid.is_clear(states[:, :2], TORSO_RADIUS)

    def _sample_starts(self, count: int, rng: np.random.Generator) -> Floats:
        ends = rng.choice(self.grid.passages(), count)
        return ends[:, 0] + rng.random((count, 1)) * (ends[:, 1] - ends[:, 0])

    def _test_starts(self) -> tuple[Floats, float]:
        """Every metre along the corridors' centre lines, nearest to the goal first, as published.
        Then come the quarters between them."""
        grid = self.grid
        moves = grid.moves_to_goal
        ends = grid.passages()
        cells = np.rint(ends[..., ::-1] / CELL).astype(int) + grid.origin
        places = np.vstack([grid.free_centres(), ends.mean(axis=1)])
        way = np.concatenate([moves[~grid.walls], moves[cells[..., 0], cells[..., 1]].mean(axis=1)])
        places = places[np.argsort(way, kind="stable")]
        if self.task_version == 1:
            return places, CELL / 2
        shares = np.array([1, 2, 3, 5, 6, 7])[:, None, None] / 8
        between = ends[:, 0] + shares * (ends[:, 1] - ends[:, 0])
        return np.vstack([places, *between]), CELL / 2


class AntMazeGoals(AntMaze):
    """The ant's maze with one start, where generators choose the goals."""

    varies = "goals"
    steps_per_move = 30
