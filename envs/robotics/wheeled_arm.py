"""An arm on two driven wheels, which must carry a cube from one table to another."""

import numpy as np
from scipy.spatial.transform import Rotation

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows
from goal_curriculum.core.files.scene import Scene, SideView
from goal_curriculum.core.protocols import ALL, Sizes, StepEffects
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.physics.bodies import model_spec
from goal_curriculum.envs.physics.simulators import MujocoSimulators
from goal_curriculum.envs.robotics.base import DrawnWorld

LINK = 0.4
SHOULDER_HEIGHT, HAND_LENGTH = 0.6, 0.15
WHEEL_SPEED, REACH_PER_STEP, YAW_PER_STEP, FINGER_TRAVEL = 6.0, 0.05, 0.2, 0.04
GRIP_RANGE = np.array([[0.25, -0.4, 0.25], [0.65, 0.4, 0.65]])
"""Where the grip may be, in the base's frame. The arm is never straight or folded in there."""
FIRST_TABLE, SECOND_TABLE = np.array([0.0, -0.2]), np.array([0.0, 2.0])
SPREAD, TABLE_HALF, CUBE_HEIGHT = 0.15, 0.2, 0.42
ARM, WRIST_YAW, CUBE = slice(9, 12), 13, slice(16, 19)


def grip_of(angles: Floats) -> Floats:
    """The point between the fingers, in the base's frame, from the pan, shoulder and elbow."""
    pan, shoulder, elbow = angles.T
    reach = LINK * (np.cos(shoulder) + np.cos(shoulder + elbow))
    height = SHOULDER_HEIGHT - HAND_LENGTH - LINK * (np.sin(shoulder) + np.sin(shoulder + elbow))
    return np.column_stack([reach * np.cos(pan), reach * np.sin(pan), height])


def angles_for(grips: Floats) -> Floats:
    """The inverse, with the elbow up, and then the wrist pitch at which the hand hangs straight."""
    x, y, z = grips.T
    reach, drop = np.hypot(x, y), SHOULDER_HEIGHT - HAND_LENGTH - z
    bend = np.arccos(np.minimum(np.hypot(reach, drop) / (2 * LINK), 1))
    slope = np.arctan2(drop, reach)
    return np.column_stack([np.arctan2(y, x), slope - bend, 2 * bend, -slope - bend])


class WheeledArmSimulators(MujocoSimulators["WheeledArm"]):
    """A batch of wheeled arms. An action sets the wheels' speeds, a move of the grip, a turn of the
    wrist and the fingers' opening."""

    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        states = self.get_state(rows)
        turns = Rotation.from_quat(states[:, 3:7], scalar_first=True).as_matrix()
        grips, cubes = grip_of(states[:, ARM]), states[:, CUBE]
        to_cubes = ((cubes - states[:, :3])[:, :, None] * turns).sum(axis=1) - grips
        parts = states[:, :2], turns[:, :2, 0], grips, to_cubes, states[:, 9:]
        return np.hstack(parts), cubes.copy()

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        actions, positions = np.clip(actions, -1, 1), self.qpos[rows]
        grips = grip_of(positions[:, ARM]) + REACH_PER_STEP * actions[:, 2:5]
        yaws = np.clip(positions[:, WRIST_YAW] + YAW_PER_STEP * actions[:, 5], -np.pi, np.pi)
        fingers = FINGER_TRAVEL * (actions[:, 6] + 1) / 2
        controls = WHEEL_SPEED * actions[:, :2], angles_for(grips.clip(*GRIP_RANGE)), yaws
        return super().step(np.column_stack([*controls, fingers, fingers]), rows)


class WheeledArm(DrawnWorld):
    """Actions: the two wheels' speeds, the grip's move in the base's frame, the wrist's turn, and
    the fingers' opening.

    It observes the base's place and heading; the grip, and the way from it to the cube, in the
    base's frame; the arm's joints and the cube's pose; and all velocities.
    """

    horizon = 200
    step_seconds = 0.1
    goal_radius = 0.05
    goal_noise = (1.0, 1.0, 0.0)
    goal_bounds = (-1.5, -1.0, 0.0), (1.0, 2.5, 0.8)
    holds_goal = False
    sizes = Sizes(observation=45, goal=3, action=7)
    start_columns: tuple[str, ...] = ("x", "y")
    goal_columns: tuple[str, ...] = ("x", "y", "z")
    no_room = "puts the cube off the first table"

    def __init__(self, threads: int = 1) -> None:
        super().__init__(model_spec("robotics/wheeled_arm").compile(), threads)

    def simulators(self, count: int) -> WheeledArmSimulators:
        return WheeledArmSimulators(self, count)

    def achieved_goals(self, states: Floats) -> Floats:
        return states[:, CUBE].copy()

    def has_room(self, values: Floats) -> Bools:
        return np.abs(values - FIRST_TABLE).max(axis=1) < TABLE_HALF

    def starts_from_columns(self, values: Floats) -> Floats:
        states = np.tile(np.append(self.model.qpos0, np.zeros(self.model.nv)), (len(values), 1))
        states[:, ARM.start : WRIST_YAW] = angles_for(np.array([[0.45, 0.0, 0.45]]))
        states[:, CUBE.start : CUBE.start + 2] = values
        return states

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        cubes, goals = rng.uniform(-SPREAD, SPREAD, (2, count, 2))
        goals = np.column_stack([SECOND_TABLE + goals, np.full(count, CUBE_HEIGHT)])
        return Tasks.of(self.starts_from_columns(FIRST_TABLE + cubes), goals)

    def scene(self) -> Scene:
        tables = [
            (x - TABLE_HALF, y - TABLE_HALF, x + TABLE_HALF, y + TABLE_HALF)
            for x, y in (FIRST_TABLE.tolist(), SECOND_TABLE.tolist())
        ]
        return Scene(
            varies=self.varies,
            bounds=(-2.0, -1.0, 1.2, 2.5),
            walls=tables,
            side=SideView(
                bounds=(-1.0, -0.1, 2.5, 1.4), walls=[(box[1], 0.0, box[3], 0.4) for box in tables]
            ),
            goal=(*FIRST_TABLE.tolist(), CUBE_HEIGHT),
            goal_radius=self.goal_radius,
            axes=self.goal_columns,
            subject="the cube",
        )
