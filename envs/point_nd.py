"""A point that can move only within a thin slab of a large goal box (Florensa et al. 2018).

The slab is 0.2 × 0.06^(N − 2) of the box: 2.6 goals in a million for N = 6.
"""

from typing import Any

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows, is_inside
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.protocols import ALL, Sizes, StepEffects
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.base import ArraySimulators, BaseWorld

STEP_SECONDS = 0.02
MAX_ACCELERATION = 2.0
MAX_SPEED = 5.0
RANGE = 5.0
SLAB = (1.0, 5.0, 0.3, 0.3, 0.3, 0.3)
TEST_GOALS = 50


def moved(states: Floats, actions: Floats, slab: Floats) -> Floats:
    """v ← clip(v + a Δt, ±5), then x ← clip(x + v Δt, ±slab). The slab's faces do not stop v."""
    places, velocities = states[:, : len(slab)], states[:, len(slab) :]
    push = MAX_ACCELERATION * STEP_SECONDS * np.clip(actions, -1, 1, dtype=np.float64)
    velocities = np.clip(velocities + push, -MAX_SPEED, MAX_SPEED)
    return np.hstack([np.clip(places + STEP_SECONDS * velocities, -slab, slab), velocities])


class PointNdSimulators(ArraySimulators):
    """A batch of points that move within a thin slab in N dimensions (Florensa et al. 2018)."""

    def __init__(self, slab: Floats, count: int) -> None:
        super().__init__(count, 2 * len(slab))
        self._slab = slab

    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        states = self.get_state(rows)
        return states, states[:, : len(self._slab)].copy()

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        states = moved(self.states[rows], actions, self._slab)
        diverged = np.logical_not(np.isfinite(states).all(axis=1))
        states[diverged] = 0.0
        self.states[rows] = states
        return StepEffects.uneventful(diverged)


class PointNd(BaseWorld):
    """State and observation: N coordinates, then their velocities."""

    varies = "goals"
    horizon = 200
    goal_noise = 0.0  # Any would take most goals out of the slab.
    step_seconds = STEP_SECONDS
    no_room = "is outside the slab: x1 within ±1, x2 within ±5, the others within ±0.3"
    no_goal = f"it {no_room}"

    def __init__(self, dimensions: int, threads: int = 1) -> None:
        self.slab = np.array(SLAB[:dimensions])
        self.goal_radius = 0.3 * (dimensions / 2) ** 0.5
        self.goal_bounds = np.full(dimensions, -RANGE), np.full(dimensions, RANGE)
        self.sizes = Sizes(observation=2 * dimensions, goal=dimensions, action=dimensions)
        self.start_columns = self.goal_columns = tuple(f"x{n + 1}" for n in range(dimensions))

    @property
    def model(self) -> Any:
        """For videos only: the first two or three coordinates, as a ball in the slab."""
        import mujoco

        spec = mujoco.MjSpec()
        half = np.append(self.slab, 0.01)[:3]
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, size=half, rgba=[0.7, 0.8, 0.9, 0.3]
        )
        ball = spec.worldbody.add_body()
        ball.add_geom(size=[0.12, 0, 0], rgba=[0.85, 0.55, 0.1, 1])
        for axis in np.eye(3)[: len(self.slab)]:
            ball.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
        return spec.compile()

    def simulators(self, count: int) -> PointNdSimulators:
        return PointNdSimulators(self.slab, count)

    def _tasks_to(self, goals: Floats) -> Tasks:
        return Tasks.of(np.zeros(self.sizes.observation), goals)

    def solved_task(self) -> Tasks:
        return self._tasks_to(np.zeros_like(self.slab))

    def nominal_task(self) -> Tasks:
        return self._tasks_to(0.9 * self.slab)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        """From the whole box: finding the slab is the challenge."""
        return self._tasks_to(rng.uniform(-RANGE, RANGE, (count, len(self.slab))))

    def test_tasks(self) -> Tasks:
        """Uniform in the slab, and not within reach of the origin."""
        drawn = self.slab * np.random.default_rng(0).uniform(
            -1, 1, (4 * TEST_GOALS, len(self.slab))
        )
        return self._tasks_to(drawn[np.linalg.norm(drawn, axis=1) >= self.goal_radius][:TEST_GOALS])

    def achieved_goals(self, states: Floats) -> Floats:
        return states[:, : len(self.slab)]

    def at_rest(self, states: Floats) -> Floats:
        return self.starts_from_columns(self.achieved_goals(states))

    def starts_from_columns(self, values: Floats) -> Floats:
        return np.hstack([values, np.zeros_like(values)])

    def feasible_goals(self, goals: Floats) -> Bools:
        return is_inside(goals, [-self.slab, self.slab])

    def has_room(self, values: Floats) -> Bools:
        return self.feasible_goals(values)

    def valid_starts(self, states: Floats) -> Bools:
        return np.isfinite(states).all(axis=1) & self.has_room(self.achieved_goals(states))

    def scene(self) -> Scene:
        edge, side = RANGE + 0.5, SLAB[0]
        return Scene(
            varies=self.varies,
            bounds=(-edge, -edge, edge, edge),
            walls=[(-RANGE, -RANGE, -side, RANGE), (side, -RANGE, RANGE, RANGE)],
            goal=(0.0, 0.0),
            goal_radius=self.goal_radius,
            axes=self.goal_columns,
        )
