"""The Fetch arm of gymnasium-robotics, batched. A mocap body drags its gripper about."""

from abc import abstractmethod
from typing import Any

import mujoco
import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows
from goal_curriculum.core.files.scene import Scene, SideView
from goal_curriculum.core.protocols import ALL, Obstacles, Sizes, StepEffects
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.physics.simulators import MujocoSimulators
from goal_curriculum.envs.robotics.base import DrawnWorld, reference_env, rotations, step_back

REACH_PER_STEP = 0.05
POINTING_DOWN = np.array([1.0, 0.0, 1.0, 0.0])
FINGERS = slice(13, 15)
"""Among the positions, and among the velocities. The object's follow."""

Wall = tuple[tuple[float, float, float], tuple[float, float, float]]
"""A box's centre and half sizes."""


class FetchSimulators(MujocoSimulators["Fetch"]):
    """A batch of Fetch arms. An action moves the gripper's mocap target and the fingers."""

    def __init__(self, fetch: "Fetch", count: int) -> None:
        super().__init__(fetch, count)
        self._driven = fetch.model.jnt_qposadr[fetch.model.actuator_trnid[:, 0]]
        self._mocap_pos, self._mocap_quat = map(self.batch.bind, ("mocap_pos", "mocap_quat"))
        self._observations = np.zeros((count, fetch.sizes.observation))
        self._wrists = np.zeros((count, 7))

    def _look(self, rows: Rows) -> None:
        self._observations[rows], self._wrists[rows] = self.world.sense(self.get_state(rows))

    def set_state(self, states: Floats, rows: Rows = ALL) -> None:
        super().set_state(states, rows)
        self._look(rows)

    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        observations = self._observations[rows].copy()
        return observations, observations[:, self.world.achieved_columns].copy()

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        actions, wrists = np.clip(actions, -1, 1), self._wrists[rows]
        self._mocap_pos[rows, 0] = wrists[:, :3] + REACH_PER_STEP * actions[:, :3]
        self._mocap_quat[rows, 0] = wrists[:, 3:] + POINTING_DOWN
        # Locked fingers have no motors.
        diverged = self.advance(self.qpos[rows][:, self._driven] + actions[:, 3:], rows)
        if self.world.locked_fingers:
            self.qpos[rows, FINGERS] = 0.0
        self._look(rows)
        return StepEffects.uneventful(diverged)


class Fetch(DrawnWorld):
    """The observation, the action and the physics are those of the env `gym_id`."""

    gym_id: str
    walls: tuple[Wall, ...] = ()
    horizon = 50
    step_seconds = 0.04
    goal_radius = 0.05
    goal_noise = (1.0, 1.0, 0.0)
    start_columns: tuple[str, ...] = ("x", "y")
    goal_columns: tuple[str, ...] = ("x", "y", "z")
    no_room = "puts the object off the table or in a wall"
    no_goal = "it is in a wall, or not over the table"

    def __init__(self, threads: int = 1) -> None:
        env = reference_env(self.gym_id)
        super().__init__(self._model_like(env), threads)
        self.locked_fingers, self.has_object = env.block_gripper, env.has_object
        self.rest_state = np.concatenate([env.initial_qpos, env.initial_qvel])
        self.rest_gripper = env.initial_gripper_xpos
        self.rest_height = env.height_offset if self.has_object else self.rest_gripper[2]
        self.sizes = Sizes(25 if self.has_object else 10, goal=3, action=4)
        self.achieved_columns = slice(3, 6) if self.has_object else slice(0, 3)
        table = self.model.body("table0")
        self.table = table.pos + np.outer([-1, 1], self.model.geom_size[table.geomadr[0]])
        self.goal_bounds = (*self.table[0, :2], 0.4), (*self.table[1, :2], 0.9)
        self._data = mujoco.MjData(self.model)

    def _model_like(self, env: Any) -> mujoco.MjModel:
        spec = mujoco.MjSpec.from_file(env.fullpath)
        for centre, half in self.walls:
            box = mujoco.mjtGeom.mjGEOM_BOX
            spec.worldbody.add_geom(type=box, pos=centre, size=half, rgba=[0.5, 0.6, 0.8, 0.7])
        for marker in *spec.body("robot0:mocap").geoms, spec.site("target0"):
            marker.rgba = [0, 0, 0, 0]
        model = spec.compile()
        model.eq_data[:] = env.model.eq_data
        return model

    @abstractmethod
    def _sample_places(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Rows of `start_columns`, and goals."""

    def simulators(self, count: int) -> FetchSimulators:
        return FetchSimulators(self, count)

    def sense(self, states: Floats) -> tuple[Floats, Floats]:
        """The observations, and the poses of the wrist that the mocap body is welded to."""
        model, data, count = self.model, self._data, len(states)
        grip, wrist = model.site("robot0:grip").id, model.body("robot0:gripper_link").id
        wrists, grips, jacobians = (
            np.zeros((count, 7)),
            np.zeros((count, 3)),
            np.zeros((count, 3, model.nv)),
        )
        objects, turns = np.zeros((count, 3)), np.zeros((count, 3, 3))
        for row, state in enumerate(states):
            # With locked fingers the reference env brings the positions up to date.
            step_back(model, data, state, 0 if self.locked_fingers else 1)
            mujoco.mj_comPos(model, data)
            mujoco.mj_jacSite(model, data, jacobians[row], None, grip)
            wrists[row, :3], wrists[row, 3:], grips[row] = (
                data.xpos[wrist],
                data.xquat[wrist],
                data.site_xpos[grip],
            )
            objects[row], turns[row] = data.xpos[-1], data.xmat[-1].reshape(3, 3)
        fingers, moves = states[:, FINGERS], self.step_seconds * states[:, model.nq :]
        grip_moves = (jacobians * moves[:, None]).sum(axis=2)
        if not self.has_object:
            return np.hstack([grips, fingers, grip_moves, moves[:, FINGERS]]), wrists
        parts = [grips, objects, objects - grips, fingers, rotations.mat2euler(turns)]
        parts += [moves[:, -6:-3] - grip_moves, (turns * moves[:, None, -3:]).sum(axis=2)]
        return np.hstack([*parts, grip_moves, moves[:, FINGERS]]), wrists

    def achieved_goals(self, states: Floats) -> Floats:
        return self.sense(states)[0][:, self.achieved_columns]

    def starts_from_columns(self, values: Floats) -> Floats:
        states = np.tile(self.rest_state, (len(values), 1))
        states[:, FINGERS.stop : FINGERS.stop + len(self.start_columns)] = values
        return states

    def has_room(self, values: Floats) -> Bools:
        places = np.column_stack([values, np.full(len(values), self.rest_height)])
        obstacles = self.obstacles
        blocked = obstacles.contain(places) if obstacles else False
        return self.feasible_goals(places) & np.logical_not(blocked)

    def feasible_goals(self, goals: Floats) -> Bools:
        walls = Obstacles(self.table, self._wall_corners(), spacing=0.0)
        return super().feasible_goals(goals) & ~walls.contain(goals)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        places, goals = self._sample_places(count, rng)
        return Tasks.of(self.starts_from_columns(places), goals)

    def _wall_corners(self) -> Floats:
        centres, halves = np.reshape(self.walls, (-1, 2, 3)).swapaxes(0, 1)
        return np.stack([centres - halves, centres + halves], axis=1)

    @property
    def obstacles(self) -> Obstacles | None:
        """The walls as seen from above, grown by a little less than the object's half width."""
        boxes = self._wall_corners()[..., :2] + [[-0.02], [0.02]]
        return Obstacles(self.table[:, :2], boxes, spacing=0.015) if self.walls else None

    def scene(self) -> Scene:
        solids = np.concatenate([self.table[None], self._wall_corners()]).round(4)
        (left, near, _), (right, far, _) = solids[0].tolist()
        start = self.achieved_goals(self.nominal_task().starts)[0]
        return Scene(
            varies=self.varies,
            bounds=(left - 0.1, near - 0.05, right + 0.1, far + 0.05),
            walls=[tuple(box) for box in solids[..., :2].reshape(-1, 4).tolist()],
            side=SideView(
                bounds=(near - 0.05, 0.3, far + 0.05, 0.95),
                walls=[tuple(box) for box in solids[..., 1:].reshape(-1, 4).tolist()],
            ),
            goal=tuple(start.round(4).tolist()),
            goal_radius=self.goal_radius,
            axes=self.goal_columns,
            subject="the object" if self.has_object else "the gripper",
        )
