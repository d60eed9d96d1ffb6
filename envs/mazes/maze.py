"""A body in a maze: one goal to reach from anywhere, or any goal to reach from the origin."""

import copy
from abc import abstractmethod
from pathlib import Path
from typing import Self

import mujoco
import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, evenly_spread
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.protocols import Obstacles
from goal_curriculum.core.tasks import Part, Tasks
from goal_curriculum.envs.mazes.grid import CELL, Grid
from goal_curriculum.envs.mazes.maze_file import GENERATED, load_maze
from goal_curriculum.envs.mazes.maze_maker import generated_maze
from goal_curriculum.envs.physics.bodies import ORIGIN, Walker, model_spec

WALL_HEIGHT = 1.0
MAX_TEST_GOALS = 1024


def model_with_walls(body: str, grid: Grid) -> mujoco.MjModel:
    spec = model_spec(body)
    for left, top, right, bottom in grid.wall_boxes():
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=[(left + right) / 2, (top + bottom) / 2, WALL_HEIGHT / 2],
            size=[(right - left) / 2, (bottom - top) / 2, WALL_HEIGHT / 2],
            contype=0,
            conaffinity=1,
            rgba=[0.35, 0.39, 0.45, 1],
        )
    return spec.compile()


class Maze(Walker):
    """What the point and ant mazes share."""

    varies: Part = "starts"
    steps_per_move: int
    """The horizon is this times (the moves of the longest test task + ⅔), which gives the
    published episode lengths in the U and the spiral."""
    max_test_tasks: int
    reach: float
    """How far the standing body extends from its centre, along x and y."""

    def __init__(
        self,
        maze: str | Path,
        threads: int = 1,
        maze_size: int = 15,
        maze_seed: int = 0,
        task_version: int = 2,
    ) -> None:
        self.task_version = task_version
        is_generated = str(maze).lower() == GENERATED
        self.grid = generated_maze(maze_size, maze_seed) if is_generated else load_maze(str(maze))
        super().__init__(model_with_walls(self.body, self.grid), threads)
        self.goal = self.grid.centres(self.grid.goal)
        self.goal_bounds = self.grid.bounds()[:2], self.grid.bounds()[2:]
        moves = self.grid.moves_to(self.grid.goal if self.varies == "starts" else self.grid.origin)
        self.horizon = self.steps_per_move * (3 * int(moves.max()) + 2) // 3

    def varying(self, part: Part) -> Self:
        other = copy.copy(self)
        other.varies = part
        return other

    @abstractmethod
    def _sample_starts(self, count: int, rng: np.random.Generator) -> Floats:
        """Up to `count` places (x, y)."""

    @abstractmethod
    def _test_starts(self) -> tuple[Floats, float]:
        """The test starts' (x, y), and the distance between neighbours."""

    @property
    def obstacles(self) -> Obstacles:
        boxes = np.reshape(self.grid.wall_boxes(), (-1, 2, 2))
        return Obstacles(np.array(self.goal_bounds), boxes, spacing=CELL / 4)

    def has_room(self, values: Floats) -> Bools:
        return self.grid.is_clear(values, self.reach - 1e-9)

    def _tasks(self, starts: Floats, goals: Floats) -> Tasks:
        return Tasks.of(self.starts_from_columns(np.atleast_2d(starts)), goals)

    def solved_task(self) -> Tasks:
        return self._tasks(self.goal, self.goal)

    def nominal_task(self) -> Tasks:
        return self._tasks(ORIGIN, self.goal)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        starts_vary = self.varies == "starts"
        sample = self._sample_starts if starts_vary else self.grid.sample_free
        places = np.empty((0, 2))
        while len(places) < count:
            drawn = sample(2 * count, rng)
            gaps = np.linalg.norm(drawn - (self.goal if starts_vary else ORIGIN), axis=1)
            places = np.vstack([places, drawn[gaps >= self.goal_radius]])
        places = places[:count]
        return self._tasks(places, self.goal) if starts_vary else self._tasks(ORIGIN, places)

    def test_tasks(self) -> Tasks:
        if self.varies == "goals":
            # The published grid, with the few goals that are within reach of the standing body.
            goals, _ = self.grid.lattice(MAX_TEST_GOALS)
            return self._tasks(ORIGIN, goals[evenly_spread(len(goals), MAX_TEST_GOALS)])
        places, _ = self._test_starts()
        places = places[np.linalg.norm(places - self.goal, axis=1) >= self.goal_radius]
        return self._tasks(places[evenly_spread(len(places), self.max_test_tasks)], self.goal)

    def feasible_goals(self, goals: Floats) -> Bools:
        """Strictly inside the free space, whatever the body's size."""
        return self.grid.is_clear(goals, 1e-9)

    def scene(self) -> Scene:
        starts_vary = self.varies == "starts"
        _, spacing = self._test_starts() if starts_vary else self.grid.lattice(MAX_TEST_GOALS)
        return Scene(
            varies=self.varies,
            bounds=self.grid.bounds(),
            walls=self.grid.wall_boxes(),
            goal=tuple((self.goal if starts_vary else ORIGIN).tolist()),
            goal_radius=self.goal_radius,
            test_spacing=spacing,
            planar_actions=self.sizes.action == 2,
        )
