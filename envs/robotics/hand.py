"""The Shadow Hand of gymnasium-robotics, batched: reaching, and turning an object in the palm."""

from functools import cached_property

import mujoco
import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.protocols import ALL, Sizes, StepEffects
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.physics.energy import energy_gained
from goal_curriculum.envs.physics.simulators import MujocoSimulators
from goal_curriculum.envs.robotics.base import DrawnWorld, reference_env, rotations, step_back

JOINTS = 24
FINGERS = ("ff", "mf", "rf", "lf", "th")
SETTLING_STEPS = 10
SETTLED_AT_ONCE = 64
PALM_HEIGHT = 0.04


def turns(angles: Floats, axes: Floats) -> Floats:
    """Quaternions (w, x, y, z) of turns by `angles` about `axes` of any length."""
    units = axes / np.linalg.norm(axes, axis=-1, keepdims=True)
    return np.column_stack([np.cos(angles / 2), np.sin(angles / 2)[:, None] * units])


def angle_between(achieved: Floats, desired: Floats) -> Floats:
    """2 arccos(q₁ · q₂). As in the reference env, q and −q are 2π apart: the way round counts."""
    lengths = np.linalg.norm(achieved, axis=-1) * np.linalg.norm(desired, axis=-1)
    return 2 * np.arccos(np.clip(np.vecdot(achieved, desired) / (lengths + 1e-12), -1, 1))


def angle_but_for_spin(achieved: Floats, desired: Floats) -> Floats:
    """The same once the third Euler angle is set to the goal's: a pen may spin about its axis."""
    achieved, desired = np.broadcast_arrays(achieved, desired)
    angles = rotations.quat2euler(achieved)
    angles[..., 2] = rotations.quat2euler(desired)[..., 2]
    return angle_between(rotations.euler2quat(angles), desired)


class HandSimulators(MujocoSimulators["Hand"]):
    """A batch of Shadow Hands. Actions in [-1, 1] span each actuator's control range."""

    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        states, positions = self.get_state(rows), self.world.model.nq
        achieved = self.world.achieved_goals(states)
        last = states[:, JOINTS:positions] if positions > JOINTS else achieved
        return np.hstack([states[:, :JOINTS], states[:, positions:], last]), achieved

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        low, high = self.world.model.actuator_ctrlrange.T
        return super().step((high + low) / 2 + (high - low) / 2 * np.clip(actions, -1, 1), rows)


class Hand(DrawnWorld):
    """The observation, the action and the physics are those of the env `gym_id`."""

    gym_id: str
    horizon = 100
    step_seconds = 0.04
    goal_noise = 0.0
    view = (1.0, 0.9, 0.15), 0.28

    def __init__(self, threads: int = 1) -> None:
        env = reference_env(self.gym_id)
        spec = mujoco.MjSpec.from_file(env.fullpath)
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
        if target := spec.body("target"):  # It only shows the goal, yet would fall for ever.
            spec.delete(target.joints[0])
            target.mocap, target.pos = True, np.add(target.pos, [0.15, 0, 0])
        super().__init__(spec.compile(), threads)
        self.rest_state = np.concatenate(
            [env.initial_qpos[: self.model.nq], env.initial_qvel[: self.model.nv]]
        )

    def simulators(self, count: int) -> HandSimulators:
        return HandSimulators(self, count)

    def _scene(self, drawn: tuple[int, int], low: Floats, high: Floats) -> Scene:
        start = self.achieved_goals(self.nominal_task().starts)[0, list(drawn)]
        names = [self.goal_columns[column] for column in drawn]
        return Scene(
            varies=self.varies,
            bounds=(float(low[0]), float(low[1]), float(high[0]), float(high[1])),
            goal=tuple(start.round(4).tolist()),
            goal_radius=self.goal_radius,
            axes=(*names, *(name for name in self.goal_columns if name not in names)),
            drawn=drawn,
        )


class HandReach(Hand):
    """The goal is the five fingertips: the thumb and one finger meet, and the others stay."""

    gym_id = "HandReach-v3"
    own_starts_vary = False
    goal_radius = 0.01
    sizes = Sizes(observation=63, goal=15, action=20)
    goal_columns = tuple(f"{name}_{axis}" for name in FINGERS for axis in "xyz")

    def __init__(self, threads: int = 1) -> None:
        super().__init__(threads)
        self._data = mujoco.MjData(self.model)
        self._tips = [self.model.site(f"robot0:S_{finger}tip").id for finger in FINGERS]
        self._rest_tips = self.achieved_goals(self.rest_state[None])[0]
        self._meeting = self._data.body("robot0:palm").xpos + np.array([0, -0.09, 0.05])
        self.goal_bounds = self._rest_tips - 0.15, self._rest_tips + 0.15

    def achieved_goals(self, states: Floats) -> Floats:
        tips = np.zeros((len(states), self.sizes.goal))
        for state, row in zip(states, tips, strict=True):
            step_back(self.model, self._data, state, 1)
            row[:] = self._data.site_xpos[self._tips].ravel()
        return tips

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        goals = np.tile(self._rest_tips.reshape(5, 3), (count, 1, 1))
        meetings, rows = rng.normal(self._meeting, 0.005, (count, 3)), np.arange(count)
        for fingers in rng.integers(4, size=count), np.full(count, 4):
            ways = meetings - goals[rows, fingers]
            goals[rows, fingers] = meetings - 0.005 * ways / np.linalg.norm(ways, axis=1)[:, None]
        goals = np.where(rng.random((count, 1)) < 0.1, self._rest_tips, goals.reshape(count, -1))
        return Tasks.of(self.rest_state, goals)

    def scene(self) -> Scene:
        return self._scene((12, 13), self._rest_tips[12:14] - 0.1, self._rest_tips[12:14] + 0.1)


class HandTurn(Hand):
    """The goal is the object's orientation, as a quaternion. Its place does not matter."""

    goal_radius = 0.1
    goal_bounds = (-1.0,) * 4, (1.0,) * 4
    sizes = Sizes(observation=61, goal=4, action=20)
    start_columns: tuple[str, ...] = ("qw", "qx", "qy", "qz")
    goal_columns = start_columns
    no_room = "is no quaternion of length 1"
    no_goal = f"it {no_room}"
    interval_turn = np.pi
    turns_at_start = True

    def __init__(self, variant: str, threads: int = 1) -> None:
        super().__init__(threads)
        self.variant = variant

    @property
    def rules(self) -> GoalRules:
        return GoalRules(self.goal_radius, distance=angle_between, hold=True)

    def achieved_goals(self, states: Floats) -> Floats:
        return states[:, JOINTS + 3 : JOINTS + 7].copy()

    def valid_starts(self, states: Floats) -> Bools:
        return np.isfinite(states).all(axis=1) & (states[:, JOINTS + 2] > PALM_HEIGHT)

    def has_room(self, values: Floats) -> Bools:
        return np.abs(np.linalg.norm(values, axis=1) - 1) < 0.02

    def feasible_goals(self, goals: Floats) -> Bools:
        return self.has_room(goals)

    def starts_from_columns(self, values: Floats, shifts: Floats | float = 0.0) -> Floats:
        """The object is let go in these orientations, and settles in the open hand."""
        states = np.tile(self.rest_state, (len(values), 1))
        states[:, JOINTS : JOINTS + 3] += shifts
        states[:, JOINTS + 3 : JOINTS + 7] = values
        for first in range(0, len(states), SETTLED_AT_ONCE):
            part = states[first : first + SETTLED_AT_ONCE]
            rows = np.arange(len(part))
            self._settling.set_state(part, rows)
            for _ in range(SETTLING_STEPS):
                self._settling.step(np.zeros((len(part), self.sizes.action)), rows)
            part[:] = self._settling.get_state(rows)
        return states

    @cached_property
    def _settling(self) -> HandSimulators:
        return self.simulators(SETTLED_AT_ONCE)

    def _sample_starts(self, count: int, rng: np.random.Generator) -> Floats:
        rest = np.tile(self.rest_state[JOINTS + 3 : JOINTS + 7], (count, 1))
        if self.variant != "vanilla":
            spins = turns(rng.uniform(-np.pi / 4, np.pi / 4, count), np.array([0.0, 0.0, 1.0]))
            return self.starts_from_columns(rotations.quat_mul(rest, spins))
        turned = rotations.quat_mul(rest, _any_turns(count, rng)) if self.turns_at_start else rest
        return self.starts_from_columns(turned, rng.normal(0, 0.005, (count, 3)))

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        starts = self._sample_starts(count, rng)
        while (dropped := ~self.valid_starts(starts)).any():
            starts[dropped] = self._sample_starts(int(dropped.sum()), rng)
        if self.variant != "interval":
            return Tasks.of(starts, _any_turns(count, rng))
        angles = self.interval_turn + rng.uniform(-np.pi / 4, np.pi / 4, count)
        return Tasks.of(starts, turns(angles, np.array([0.0, 0.0, 1.0])))

    def work_done(self, observations: Floats, achieved: Floats) -> float:
        angles = angle_between(achieved[1:].astype(float), achieved[:-1].astype(float))
        return energy_gained(observations[:, -7:-4], self.step_seconds, 2.5, angles)

    def scene(self) -> Scene:
        """A turn about the vertical moves a quaternion round the circle of w and z."""
        return self._scene((0, 3), np.full(2, -1.1), np.full(2, 1.1))


def _any_turns(count: int, rng: np.random.Generator) -> Floats:
    return turns(rng.uniform(-np.pi, np.pi, count), rng.uniform(-1, 1, (count, 3)))


class HandBlock(HandTurn):
    """Turn a block in the palm to a goal orientation."""

    gym_id = "HandManipulateBlockRotateXYZ-v1"


class HandEgg(HandTurn):
    """Turn an egg in the palm to a goal orientation."""

    gym_id = "HandManipulateEggRotate-v1"


class HandPen(HandTurn):
    """Turn a pen in the palm to a goal orientation. Its spin about its own axis does not count."""

    gym_id = "HandManipulatePenRotate-v1"
    interval_turn = np.pi / 2
    turns_at_start = False

    @property
    def rules(self) -> GoalRules:
        return GoalRules(self.goal_radius, distance=angle_but_for_spin, hold=True)
