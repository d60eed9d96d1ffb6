"""Where the Fetch tasks put the object and the goal.

`vanilla` is gymnasium-robotics' own task. `fixobj` and `interval` are those of the HGG paper (Ren
et al. 2019): the object starts on a line, and under `interval` the goal lies on another, far away.
"""

from abc import abstractmethod

import mujoco
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.envs.robotics.fetch import Fetch


def within(
    low: tuple[float, ...], high: tuple[float, ...], count: int, rng: np.random.Generator
) -> Floats:
    return rng.uniform(low, high, (count, len(low)))


def around(reach: float, clear: float, count: int, rng: np.random.Generator) -> Floats:
    """Offsets within ±`reach`, drawn again until they are at least `clear` long."""
    offsets = np.zeros((count, 2))
    while (close := np.linalg.norm(offsets, axis=1) < clear).any():
        offsets[close] = rng.uniform(-reach, reach, (close.sum(), 2))
    return offsets


class VariedFetch(Fetch):
    """Offsets are from the resting gripper, and in height from the resting object."""

    object_range = 0.15
    object_line: tuple[tuple[float, ...], tuple[float, ...]] = (-0.15, -0.15), (0.15, -0.15)
    goal_line: tuple[tuple[float, ...], tuple[float, ...]]

    def __init__(self, variant: str, threads: int = 1) -> None:
        super().__init__(threads)
        self.variant = variant

    @abstractmethod
    def _vanilla_goals(self, count: int, rng: np.random.Generator) -> Floats: ...

    def _sample_places(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        if self.variant == "vanilla":
            starts = around(self.object_range, 0.1, count, rng)
        else:
            starts = within(*self.object_line, count, rng)
        if self.variant == "interval":
            goals = within(*self.goal_line, count, rng)
        else:
            goals = self._vanilla_goals(count, rng)
        origin = np.append(self.rest_gripper[:2], self.rest_height)
        return (origin[:2] + starts)[:, : len(self.start_columns)], origin + goals


class FetchReach(VariedFetch):
    """Move the gripper to a point in the air. There is no object."""

    gym_id = "FetchReach-v4"
    own_starts_vary = False
    start_columns = ()
    goal_line = (-0.15, 0.15, 0.15), (0.15, 0.15, 0.15)

    def __init__(self, variant: str, threads: int = 1) -> None:
        super().__init__(variant, threads)
        self.goal_bounds = self.rest_gripper - 0.2, self.rest_gripper + 0.2

    def _vanilla_goals(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(-0.15, 0.15, (count, 3))


class FetchPush(VariedFetch):
    """Push a block to a point on the table, with the fingers locked."""

    gym_id = "FetchPush-v4"
    goal_line = (-0.15, 0.15, 0.0), (0.15, 0.15, 0.0)

    def _vanilla_goals(self, count: int, rng: np.random.Generator) -> Floats:
        return within((-0.15, -0.15, 0), (0.15, 0.15, 0), count, rng)


class FetchPick(FetchPush):
    """Pick up a block and hold it at a point, which may be in the air."""

    gym_id = "FetchPickAndPlace-v4"
    goal_line = (-0.15, 0.15, 0.45), (0.15, 0.15, 0.45)

    def _vanilla_goals(self, count: int, rng: np.random.Generator) -> Floats:
        goals = super()._vanilla_goals(count, rng)
        goals[:, 2] = rng.uniform(0, 0.45, count) * (rng.random(count) < 0.5)
        return goals


class FetchSlide(VariedFetch):
    """Strike a puck so that it slides to a point far along the table."""

    gym_id = "FetchSlide-v4"
    object_range = 0.1
    object_line = (-0.05, -0.1), (-0.05, 0.1)
    goal_line = (0.55, -0.15, 0.0), (0.55, 0.15, 0.0)

    def _vanilla_goals(self, count: int, rng: np.random.Generator) -> Floats:
        return within((0.1, -0.3, 0), (0.7, 0.3, 0), count, rng)


class FetchObstacle(Fetch):
    """A low wall lies between the object and its goal. The fingers work, so it may be lifted."""

    gym_id = "FetchPickAndPlace-v4"
    walls = (((1.2, 0.75, 0.44), (0.15, 0.025, 0.04)),)

    def _sample_places(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        origin = np.append(self.rest_gripper[:2], self.rest_height)
        starts = within((-0.15, -0.15), (-0.045, -0.15), count, rng)
        return origin[:2] + starts, origin + within((-0.15, 0.15, 0), (-0.045, 0.15, 0), count, rng)


class FetchLabyrinth(Fetch):
    """G-HGG's PushLabyrinth (Bing et al. 2020). The way to the goal first leads away from it."""

    gym_id = "FetchPush-v4"
    horizon = 100
    walls = (
        ((1.2, 0.75, 0.5), (0.11, 0.02, 0.1)),
        ((1.07, 0.75, 0.5), (0.02, 0.35, 0.1)),
        ((1.33, 0.75, 0.5), (0.02, 0.2, 0.1)),
    )
    start, goal = (1.2, 0.94), (1.2, 0.56)

    def __init__(self, threads: int = 1) -> None:
        super().__init__(threads)
        self.rest_state = self._with_gripper_at(np.append(self.start, self.rest_gripper[2]))

    def _with_gripper_at(self, place: Floats) -> Floats:
        """Steer there from the reference env's pose, with contacts off to pass the walls."""
        self.model.opt.disableflags ^= mujoco.mjtDisableBit.mjDSBL_CONTACT
        simulators = self.simulators(1)
        self.model.opt.disableflags ^= mujoco.mjtDisableBit.mjDSBL_CONTACT
        simulators.set_state(self.rest_state[None])
        for _ in range(40):
            simulators.step(np.append(10 * (place - simulators.observe()[0][0, :3]), 0)[None])
        arm = slice(0, self.model.nq - 7)
        state = self.at_rest(self.rest_state[None])[0]
        state[arm] = simulators.get_state()[0, arm]
        return state

    def _sample_places(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        goals = within((-0.06, -0.06, 0), (0.06, 0.06, 0), count, rng)
        # Nearer than this, the object would start inside the gripper.
        return self.start + around(0.06, 0.06, count, rng), goals + np.append(
            self.goal, self.rest_height
        )
