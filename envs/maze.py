"""A body in a maze, with one goal to reach from anywhere."""

from abc import ABC, abstractmethod
from pathlib import Path

import mujoco
import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, evenly_spread
from goal_curriculum.core.protocols import Simulators, Sizes
from goal_curriculum.core.scene import Scene
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.grid import Grid
from goal_curriculum.envs.maze_file import load_maze

WALL_HEIGHT = 1.0


def model_with_walls(body: str, grid: Grid) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_file(str(Path(__file__).parent / "models" / f"{body}.xml"))
    for left, top, right, bottom in grid.wall_boxes():
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=[(left + right) / 2, (top + bottom) / 2, WALL_HEIGHT / 2],
            size=[(right - left) / 2, (bottom - top) / 2, WALL_HEIGHT / 2],
            contype=0,
            conaffinity=1,
        )
    return spec.compile()


class Maze(ABC):
    """What the point and ant mazes share. States begin with the body's (x, y)."""

    body: str
    step_seconds: float
    goal_radius: float
    sizes: Sizes
    steps_per_move: int
    """The horizon is this times (the moves on the longest way to the goal + ⅔), which gives the
    published episode lengths in the U and the spiral."""
    max_test_tasks: int
    reach: float
    """How far the standing body extends from its centre, along x and y."""
    start_columns: tuple[str, ...] = ("x", "y")
    goal_columns: tuple[str, ...] = ("x", "y")

    def __init__(self, maze: str | Path, threads: int = 1) -> None:
        self.grid = load_maze(str(maze))
        self.model = model_with_walls(self.body, self.grid)
        self.threads = threads
        self.substeps = round(self.step_seconds / self.model.opt.timestep)
        self.goal = self.grid.centres(self.grid.goal)
        self.horizon = self.steps_per_move * (3 * int(self.grid.moves_to_goal.max()) + 2) // 3

    @abstractmethod
    def simulators(self, count: int) -> Simulators: ...

    @abstractmethod
    def _sample_places(self, count: int, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def _test_places(self) -> tuple[Floats, float]:
        """The test set's (x, y), and the distance between neighbours."""

    def starts_from_columns(self, values: Floats) -> Floats:
        """The body at rest in its standing pose at each (x, y)."""
        states = np.zeros((len(values), self.model.nq + self.model.nv))
        states[:, : self.model.nq] = self.model.key("standing").qpos
        states[:, :2] = values
        return states

    def has_room(self, values: Floats) -> Bools:
        return self.grid.is_clear(values, self.reach - 1e-9)

    def _tasks_from(self, places: Floats) -> Tasks:
        return Tasks.of(self.starts_from_columns(places), self.goal)

    def solved_task(self) -> Tasks:
        return self._tasks_from(self.goal[None])

    def nominal_task(self) -> Tasks:
        return self._tasks_from(np.zeros((1, 2)))

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        places = np.empty((0, 2))
        while len(places) < count:
            drawn = self._sample_places(2 * count, rng)
            unsolved = np.linalg.norm(drawn - self.goal, axis=1) >= self.goal_radius
            places = np.vstack([places, drawn[unsolved]])
        return self._tasks_from(places[:count])

    def test_tasks(self) -> Tasks:
        places, _ = self._test_places()
        places = places[np.linalg.norm(places - self.goal, axis=1) >= self.goal_radius]
        return self._tasks_from(places[evenly_spread(len(places), self.max_test_tasks)])

    def at_rest(self, states: Floats) -> Floats:
        return np.where(np.arange(states.shape[1]) < self.model.nq, states, 0.0)

    def feasible_goals(self, goals: Floats) -> Bools:
        """Strictly inside the free space, whatever the body's size."""
        return self.grid.is_clear(goals, 1e-9)

    def scene(self) -> Scene:
        return Scene(
            bounds=self.grid.bounds(),
            walls=self.grid.wall_boxes(),
            goal=(float(self.goal[0]), float(self.goal[1])),
            goal_radius=self.goal_radius,
            test_spacing=self._test_places()[1],
            planar_actions=self.sizes.action == 2,
        )
