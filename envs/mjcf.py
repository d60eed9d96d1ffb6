"""A bare MJCF model as a task: from its test starts, get to where its solved keyframe is."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows
from goal_curriculum.core.codec import spread_over
from goal_curriculum.core.errors import InputError, require, unknown_name
from goal_curriculum.core.protocols import ALL, Sizes, StepEffects
from goal_curriculum.core.scene import Scene
from goal_curriculum.core.task_files import read_listing
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.bodies import MujocoWorld
from goal_curriculum.envs.own_settings import MjcfSettings
from goal_curriculum.envs.scenes import box_around, scene_of
from goal_curriculum.envs.simulators import MujocoSimulators

ACTION_SECONDS = 0.02
MAX_TEST_STARTS = 10_000
PARTS = {0: ("_x", "_y", "_z", "_qw", "_qx", "_qy", "_qz"), 1: ("_qw", "_qx", "_qy", "_qz")}
"""The coordinates of a free joint and of a ball, by their types' numbers."""


def pack_model(source: Path, archive: Path) -> None:
    """One file with the model, its includes and its assets."""
    require(source.is_file(), f"{source}: no such file")
    if source.suffix == ".mjz":
        shutil.copyfile(source, archive)
        return
    try:
        name = str(source.with_suffix(".xml"))  # MuJoCo knows a format by this exact ending.
        spec = mujoco.MjSpec.from_file(name, include={name: source.read_bytes()})
        spec.encode(str(archive), spec.compile())
    except (ValueError, mujoco.FatalError) as error:
        raise InputError(f"{source}: {error}") from None


def load_model(path: Path) -> mujoco.MjModel:
    """Packing rounds some numbers. Going through it here too keeps a resumed run the same."""
    with tempfile.TemporaryDirectory() as folder:
        pack_model(path, archive := Path(folder, "model.mjz"))
        try:
            return mujoco.MjSpec.from_file(str(archive)).compile()
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None


def _index(kind: str, name: str, names: list[str]) -> int:
    require(any(names), f"the model has no named {kind}")
    if name not in names:
        raise unknown_name(kind, name, filter(None, names))
    return names.index(name)


class MjcfSimulators(MujocoSimulators):
    """A state ends with the actuators' activations."""

    def __init__(self, world: "MjcfWorld", count: int) -> None:
        super().__init__(world.model, count, world.threads, world.substeps)
        self._world, self._act = world, self.batch.bind("act")

    def get_state(self, rows: Rows = ALL) -> Floats:
        return np.hstack([super().get_state(rows), self._act[rows]])

    def set_state(self, states: Floats, rows: Rows = ALL) -> None:
        size = self._world.model.nq + self._world.model.nv
        super().set_state(states[..., :size], rows)
        self._act[rows] = states[..., size:]

    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        states = self.get_state(rows)
        return states, self._world.achieved_goals(states)

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        diverged = self.advance(spread_over(actions, *self._world.control_range), rows)
        return StepEffects(np.zeros(len(diverged)), np.zeros(len(diverged), bool), diverged)


class MjcfWorld(MujocoWorld):
    varies = "starts"
    no_room = "is outside a joint's range, or has a quaternion that is not of length 1"
    no_goal = "it is not finite"

    def __init__(self, threads: int = 1, **values: Any) -> None:
        settings = MjcfSettings(**values)
        require(settings.mjcf, "name the model: --mjcf FILE")
        model = load_model(Path(settings.mjcf))
        require(model.nu, f"{settings.mjcf}: the model has no actuator")
        repeat = settings.action_repeat or max(1, round(ACTION_SECONDS / model.opt.timestep))
        self.step_seconds, self.horizon = repeat * model.opt.timestep, settings.horizon
        super().__init__(model, threads)
        self._data = mujoco.MjData(model)
        limited = model.actuator_ctrllimited[:, None]
        self.control_range = np.where(limited, model.actuator_ctrlrange, [-1.0, 1.0]).T
        self._joints = [model.joint(i).name or f"joint{i}" for i in range(model.njnt)]
        self.start_columns = tuple(
            name + part
            for name, kind in zip(self._joints, model.jnt_type.tolist(), strict=True)
            for part in PARTS.get(kind, ("",))
        )
        self._choose_goal(settings)
        self._read_keyframes(settings)
        self.sizes = Sizes(self._solved.shape[1], len(self.goal_columns), model.nu)
        self._box = box_around(self.achieved_goals(np.vstack([self._starts, self._solved])), 0.0)
        self._box += np.array([[-2], [2]]) * self.goal_radius
        self.view = tuple(model.stat.center), 0.8 * model.stat.extent

    def _choose_goal(self, settings: MjcfSettings) -> None:
        model = self.model
        require(bool(settings.site) != bool(settings.joints), "name the goal: --site or --joints")
        self.goal_is_shown = bool(settings.site)
        self._positions: list[int] = []
        for name in settings.joints:
            joint = model.joint(_index("joint", name, self._joints))
            require(joint.type[0] != 1, f"{name} is a ball joint; use a site on its body instead")
            self._positions += range(
                joint.qposadr[0], joint.qposadr[0] + 1 + 2 * (joint.type[0] == 0)
            )
        self.goal_columns = tuple(self.start_columns[i] for i in self._positions) or tuple("xyz")
        if settings.site:
            self._site = _index(
                "site", settings.site, [model.site(i).name for i in range(model.nsite)]
            )

    def _read_keyframes(self, settings: MjcfSettings) -> None:
        model = self.model
        names = [model.key(i).name for i in range(model.nkey)]
        solved = _index("keyframe", settings.solved, names)
        # Mocap bodies stay where the solved keyframe has them.
        bodies = np.flatnonzero(model.body_mocapid >= 0)
        model.body_pos[bodies] = self._data.mocap_pos = model.key_mpos[solved].reshape(-1, 3)
        model.body_quat[bodies] = self._data.mocap_quat = model.key_mquat[solved].reshape(-1, 4)
        states = np.hstack([model.key_qpos, model.key_qvel, model.key_act])
        self._solved, self._goal = states[[solved]], self.achieved_goals(states[[solved]])
        others = [i for i in range(model.nkey) if i != solved]
        starts = states[[i for i in others if names[i].lower().startswith("start")] or others]
        if settings.starts:
            listing = read_listing(Path(settings.starts), self.start_columns)
            require(len(listing.values) <= MAX_TEST_STARTS, f"over {MAX_TEST_STARTS:,} test starts")
            listing.require_all(self.has_room(listing.values), self.no_room)
            starts = self.starts_from_columns(listing.values)
        require(len(starts), "the test needs starts: add keyframes to the model, or give --starts")
        distances = np.linalg.norm(self.achieved_goals(starts) - self._goal, axis=1)
        self.goal_radius = settings.goal_radius or float(distances.mean()) / 10
        self._starts = starts[distances > self.goal_radius]
        require(len(self._starts), "every test start is already at the goal")

    def simulators(self, count: int) -> MjcfSimulators:
        return MjcfSimulators(self, count)

    def achieved_goals(self, states: Floats) -> Floats:
        if self._positions:
            return states[:, self._positions]
        places, model, data = np.zeros((len(states), 3)), self.model, self._data
        for state, place in zip(states, places, strict=True):
            data.qpos = state[: model.nq]
            mujoco.mj_kinematics(model, data)
            place[:] = data.site_xpos[self._site]
        return places

    def locate(self, states: Floats) -> Floats:
        return self.achieved_goals(states)

    def solved_task(self) -> Tasks:
        return Tasks.of(self._solved, self._goal)

    def nominal_task(self) -> Tasks:
        return Tasks.of(self._starts[0], self._goal)

    def test_tasks(self) -> Tasks:
        return Tasks.of(self._starts, self._goal)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        """A bare model has no distribution of starts but its test's."""
        return Tasks.of(rng.choice(self._starts, count), self._goal)

    def valid_starts(self, states: Floats) -> Bools:
        return np.isfinite(states.sum(axis=1))

    def feasible_goals(self, goals: Floats) -> Bools:
        return np.isfinite(goals.sum(axis=-1))

    def starts_from_columns(self, values: Floats) -> Floats:
        return np.pad(values, [(0, 0), (0, self.model.nv + self.model.na)])

    def has_room(self, values: Floats) -> Bools:
        model = self.model
        limited = np.flatnonzero(model.jnt_limited & (model.jnt_type > 1))
        (low, high), positions = model.jnt_range[limited].T, values[:, model.jnt_qposadr[limited]]
        fits = ((positions >= low - 1e-3) & (positions <= high + 1e-3)).all(axis=1)
        for first in (model.jnt_qposadr + 3 * (model.jnt_type == 0))[model.jnt_type <= 1]:
            fits &= np.abs(np.linalg.norm(values[:, first : first + 4], axis=1) - 1) < 0.02
        return fits

    def scene(self) -> Scene:
        return scene_of(self._box, self.goal_columns, "starts", self._goal[0], self.goal_radius)
