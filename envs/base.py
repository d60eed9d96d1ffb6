"""What a task has unless it says otherwise."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.observation_spec import ObservationSpec
from goal_curriculum.core.protocols import Bounds, Obstacles, Simulators, Sizes
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.tasks import Part
from goal_curriculum.envs.physics.energy import energy_gained


class BaseWorld(ABC):
    varies: Part
    own_starts_vary = False
    step_seconds: float
    goal_radius: float
    goal_bounds: Bounds | None = None
    sizes: Sizes
    observation_spec = ObservationSpec()
    velocity_columns: slice | None = None
    """Where the observation has the velocities, if the task can hide them."""
    enlarged: tuple[tuple[str, float], ...] = ()
    """Balls too small for a camera to see, and the radius that it draws them with."""
    goal_noise: float | tuple[float, ...] = 1.0
    """For `jitter_goals`: the deviation along each coordinate, in success radii."""
    view: tuple[tuple[float, float, float], float] | None = None
    """The centre and the width of what a video shows, where the scene is not in metres."""
    goal_is_shown = True

    @abstractmethod
    def simulators(self, count: int) -> Simulators: ...

    def feasible_goals(self, goals: Floats) -> Bools:
        return np.asarray(np.isfinite(goals).all(axis=-1))

    def settable_goals(self, goals: Floats) -> Bools:
        return self.feasible_goals(goals)

    def varying(self, part: Part) -> Self | None:
        return self if part == self.varies else None

    def for_discount(self, discount: float) -> Self:
        return self

    @property
    def rules(self) -> GoalRules:
        return GoalRules(self.goal_radius, feasible=self.feasible_goals)

    @property
    def obstacles(self) -> Obstacles | None:
        return None

    def jitter_goals(self, goals: Floats, scale: float, rng: np.random.Generator) -> Floats:
        noisy = rng.normal(goals, scale * self.goal_radius * np.array(self.goal_noise))
        if self.goal_bounds is not None:
            noisy = noisy.clip(*np.array(self.goal_bounds))
        obstacles = self.obstacles
        return np.where(obstacles.contain(noisy)[:, None], goals, noisy) if obstacles else noisy

    def work_done(self, observations: Floats, achieved: Floats) -> float:
        return energy_gained(achieved, self.step_seconds, max_gain=0.5)
