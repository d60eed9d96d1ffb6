"""The ant on open ground, with goals all around it."""

import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.ant.body import Ant
from goal_curriculum.envs.physics.bodies import ORIGIN, model_spec

RANGE = 5.0


class FreeAnt(Ant):
    """The ant on open ground, with goals in a square around its start (Florensa et al. 2018)."""

    varies = "goals"
    horizon = 200
    goal_radius = 0.5
    goal_bounds = (-RANGE, -RANGE), (RANGE, RANGE)

    def __init__(self, threads: int = 1) -> None:
        super().__init__(model_spec(self.body).compile(), threads)

    def _tasks_to(self, goals: Floats) -> Tasks:
        return Tasks.of(self.starts_from_columns(ORIGIN[None]), goals)

    def solved_task(self) -> Tasks:
        return self._tasks_to(ORIGIN)

    def nominal_task(self) -> Tasks:
        return self._tasks_to(np.full(2, RANGE - 0.5))

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        return self._tasks_to(rng.uniform(-RANGE, RANGE, (count, 2)))

    def test_tasks(self) -> Tasks:
        ticks = np.arange(0.5 - RANGE, RANGE)
        return self._tasks_to(np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2))

    def scene(self) -> Scene:
        edge = RANGE + 1
        return Scene(
            varies=self.varies,
            bounds=(-edge, -edge, edge, edge),
            goal=(0.0, 0.0),
            goal_radius=self.goal_radius,
            test_spacing=1.0,
        )
