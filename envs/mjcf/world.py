"""A bare MJCF model as an environment: from its starts, get to its solved keyframe and stay."""

import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import mujoco
import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, evenly_spread
from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.files.task_lists import read_listing
from goal_curriculum.core.observation_spec import ObservationSpec
from goal_curriculum.core.protocols import Capabilities, Sizes
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.mjcf import keyframes
from goal_curriculum.envs.mjcf.controls import Controls, joint_speeds
from goal_curriculum.envs.mjcf.generated_starts import GeneratedStarts
from goal_curriculum.envs.mjcf.goals import SUFFIXES, Goal, Part, goal_parts
from goal_curriculum.envs.mjcf.limits import Limits
from goal_curriculum.envs.mjcf.model_file import opened
from goal_curriculum.envs.mjcf.nearby_starts import NearbyStarts
from goal_curriculum.envs.mjcf.observations import Observations
from goal_curriculum.envs.mjcf.settings import MjcfSettings
from goal_curriculum.envs.mjcf.simulators import MjcfSimulators, MocapWalkers
from goal_curriculum.envs.physics.actuators import control_ranges, strengths
from goal_curriculum.envs.physics.anatomy import Anatomy
from goal_curriculum.envs.physics.angles import NEARLY_A_TURN, Periodic, quaternion_columns
from goal_curriculum.envs.physics.bodies import MujocoWorld, whole_view
from goal_curriculum.envs.physics.model_states import MOCAP, MOTION, ModelStates, physics_fields
from goal_curriculum.envs.physics.poses import broken_constraint
from goal_curriculum.envs.scenes import box_around, scene_of

ACTION_SECONDS, HOLD_SECONDS, HORIZON = 0.02, 0.5, 200
MAX_TEST_STARTS = 10_000
GENERATED_TESTS, GENERATED_POOL = 100, 500
TEST_STREAM, TRAINING_STREAM = 0, 1


class MjcfWorld(MujocoWorld):
    """A user's MJCF model as a `World`, whose task is to get to the solved keyframe's goal, and to
    hold it if that is at rest. Its keyword arguments are the fields of `MjcfSettings`."""

    varies = "starts"
    no_room = (
        "is outside a joint's range or a tendon's, breaks an equality, "
        "or has a quaternion that is not of length 1"
    )
    no_goal = "it is not finite"

    def __init__(self, threads: int = 1, **values: Any) -> None:
        self.settings = settings = MjcfSettings(**values)
        self.is_first_version = settings.task_version == 1
        require(settings.mjcf, "name the model: --mjcf FILE")
        settings.require_no_machine()
        with opened(Path(settings.mjcf)) as file:
            require(file.model.nu and file.model.nv, f"{settings.mjcf}: the model has no actuator")
            self.solved_key, self.start_keys = keyframes.choose_keyframes(file.model, settings)
            self._choose_times(file.model)
            self.anatomy = Anatomy(file.model, self.solved_key)
            parts = goal_parts(file, self.anatomy, settings)
            self.limits = Limits(file, self.anatomy, settings)
            super().__init__(file.compiled(counters=bool(self.hold_steps)), threads)
            self.start_columns = tuple(
                joint.name + suffix
                for joint in file.all("joint")
                for suffix in SUFFIXES.get(int(self.model.jnt_type[joint.number]), ("",))
            )
        self._lay_out_states(parts)
        self._solved = self._keyframe(self.solved_key)[None]
        self.goal = Goal(parts, self.states, self._solved[0], self._periodic.pose, settings)
        self._choose_starts()
        self._require_movable_goal()
        self._choose_controls()

        known = np.vstack([self.test_starts, self._solved])
        self.goal_columns = self.goal.columns
        self.goal_is_shown = all(
            part.kind == "place" and not ("@" in part.name or settings.joints) for part in parts
        )
        # Whoever runs the policy has the model's state, but not the user's function.
        self.observation_spec = ObservationSpec(sees_achieved=not settings.success)
        seen = self.observations.of(known).shape[1]
        self.sizes = Sizes(seen, len(self.goal_columns), self.model.nu)
        self._box = box_around(self.achieved_goals(known), 2 * self.goal_radius)
        self.view, self.write_state = whole_view(self.model), self.states.write

    def _choose_times(self, model: mujoco.MjModel) -> None:
        settings, hold = self.settings, self.settings.hold
        repeat = settings.action_repeat or max(1, round(ACTION_SECONDS / model.opt.timestep))
        self.step_seconds = repeat * model.opt.timestep
        if hold < 0:
            rests = keyframes.is_at_rest(model, self.solved_key) and not self.is_first_version
            hold = HOLD_SECONDS * rests
        self.hold_steps = math.ceil(hold / self.step_seconds - 1e-9)
        self.horizon = settings.horizon or max(HORIZON, 2 * self.hold_steps)
        require(
            self.hold_steps < self.horizon,
            f"holding the goal for {hold:g} s takes {self.hold_steps} of an episode's "
            f"{self.horizon} steps; raise --horizon or lower --hold",
        )

    def _lay_out_states(self, parts: list[Part]) -> None:
        """Mocap bodies are part of a state only if the starts have them in different places."""
        model, is_first, solved = self.model, self.is_first_version, self.solved_key
        keys = [solved] if is_first else self.start_keys or [solved]
        bodies = np.flatnonzero(model.body_mocapid >= 0)
        model.body_pos[bodies] = model.key_mpos[keys[0]].reshape(-1, 3)
        model.body_quat[bodies] = model.key_mquat[keys[0]].reshape(-1, 4)
        # A goal that is relative to a mocap body is read where the solved keyframe has that.
        self._goal_has_mocap = any(
            model.body_mocapid[model.body_rootid[body]] >= 0
            for part in parts
            for body in (part.body, part.reference)
        )
        keys = keys + [solved] * self._goal_has_mocap
        varies = bool(np.ptp(np.hstack([model.key_mpos, model.key_mquat])[keys], axis=0).any())
        fields = MOTION if is_first else physics_fields(model) + MOCAP * varies
        self.states = states = ModelStates(model, fields + ("userdata",) * bool(self.hold_steps))
        self._data, self.mocap = mujoco.MjData(model), slice(0)
        if varies:
            self.mocap = slice(states.columns["mocap_pos"].start, states.columns["mocap_quat"].stop)

        # A goal of a whole turn or more, such as a valve's, asks for those turns.
        turns = np.abs(model.key_qpos[solved] - model.qpos0)
        hinges = [int(part.sources[0]) for part in parts if part.kind == "hinge"]
        counted = [hinge for hinge in hinges if turns[hinge] >= NEARLY_A_TURN]
        self._periodic = Periodic.none(model) if is_first else Periodic.of(model, counted)
        moves_object = not is_first and self.anatomy.is_loose[[p.body for p in parts]].any()
        tips = self.anatomy.tips() if moves_object else ()
        self.observations = Observations(
            states, np.flatnonzero(self._periodic.state), is_first, tips
        )

    def _keyframe(self, key: int) -> Floats:
        if self.is_first_version:
            mujoco.mj_resetDataKeyframe(self.model, self._data, key)
            return self.states.read(self._data)
        keyframes.require_possible(self.model, key)
        if key == self.solved_key:
            keyframes.require_controls_in_range(self.model, key)
        state = self.states.of_keyframe(key)
        name = self.model.key(key).name or key
        require(not (cause := self.broken_limit(state)), f"in the keyframe {name}, {cause}")
        return state

    def _choose_starts(self) -> None:
        self._generated: GeneratedStarts | None = None
        if self.settings.starts or self.start_keys:
            starts = self._given_starts()
            self.goal.choose_tolerances(starts, self.anatomy)
            self.test_starts = starts[~self.is_solved(starts)]
            require(len(self.test_starts), f"every test start is already at the goal ({self.goal})")
        else:
            self._generated = generated = self._start_generator()
            anywhere = generated.draw(GENERATED_TESTS // 2, TEST_STREAM, self.valid_starts)
            self.goal.choose_tolerances(anywhere, self.anatomy)
            try:
                starts = generated.draw(GENERATED_TESTS + 1, TEST_STREAM, self._is_fit_start)
            except InputError:
                self._require_tight_goal(anywhere)
                raise
            self._first_start, self.test_starts = np.split(self.observations.unwound(starts), [1])
        self.goal_radius = self.goal.radius
        self._solved = self.observations.unwound(self._solved)
        if not self._goal_has_mocap:
            self._solved[:, self.mocap] = self.test_starts[0, self.mocap]
        if self.hold_steps:
            self._solved[:, -1] = self.hold_steps + 1

    def _require_tight_goal(self, starts: Floats) -> None:
        """Other starts would not mend a tolerance or a test that the user made too wide."""
        given = [n for n in ("goal_radius", "goal_angle", "success") if getattr(self.settings, n)]
        flags = " or ".join(f"--{name.replace('_', '-')}" for name in given)
        require(
            not given or self._is_far(starts).any(),
            f"every start that was found is at or near the goal ({self.goal}); tighten {flags}",
        )

    def _require_movable_goal(self) -> None:
        """With a second loose object, the robot might use that as a tool."""
        trees, goal = self.model.body_treeid[self.anatomy.is_loose], self.goal
        if not self.limits.untouchable or len(set(trees)) != 1:
            return
        errors = goal.errors(self.achieved_goals(self.test_starts), goal.desired)
        for part, is_away in zip(goal.parts, (errors > goal.tolerances).T, strict=True):
            must_move = self.anatomy.is_loose[part.body] and not part.reference and is_away.all()
            for each in self.limits.untouchable if must_move else ():
                require(
                    each.body != part.body,
                    f"the goal is to move {each.name}, which --forbid {each.name} keeps the robot "
                    f"from touching; drop it, or forbid only some part, as {each.name}@PART",
                )

    def _given_starts(self) -> Floats:
        if not self.settings.starts:
            return self.observations.unwound(np.array([self._keyframe(k) for k in self.start_keys]))
        listing = read_listing(Path(self.settings.starts), self.start_columns)
        require(len(listing.values) <= MAX_TEST_STARTS, f"over {MAX_TEST_STARTS:,} test starts")
        listing.require_all(self.has_room(listing.values) | self.is_first_version, self.no_room)
        starts = self.starts_from_columns(listing.values)
        listing.require_all(self._keeps_limits(starts), "has a contact that --forbid names")
        return starts

    def _start_generator(self) -> GeneratedStarts:
        model, anatomy, pose = self.model, self.anatomy, self._solved[0, : self.model.nq]
        named = [body for part in self.goal.parts for body in (part.body, part.reference)]
        in_goal = np.isin(model.body_treeid, model.body_treeid[named]) | bool(self.settings.success)
        servos = self.states.servos
        most = strengths(model, servos, control_ranges(model, servos, pose[None]))
        return GeneratedStarts(self.states, anatomy, pose, anatomy.is_loose & in_goal, most)

    def _choose_controls(self) -> None:
        model, speed = self.model, self.settings.servo_speed
        poses = np.vstack([self._solved, self.test_starts])[:, : model.nq]
        if self.is_first_version:
            limited = model.actuator_ctrllimited[:, None]
            self.controls = Controls(
                model, np.where(limited, model.actuator_ctrlrange, [-1.0, 1]).T
            )
        else:
            self.controls = Controls(model, control_ranges(model, self.states.servos, poses))
        if speed and not self.is_first_version:
            given = model.key_ctrl[self.solved_key]
            self.controls.use_increments(
                self.states,
                self.anatomy,
                poses[evenly_spread(len(poses), GENERATED_TESTS + 1)],
                given if given.any() else None,
                joint_speeds(model, speed, self.limits.joint_speeds),
                self.step_seconds,
            )
        require(
            self.controls.increments.any() or speed in (0, MjcfSettings.servo_speed),
            "servo_speed has no effect here; it needs position servos on hinges or slides",
        )

    @property
    def capabilities(self) -> Capabilities:
        # Its simulations are batched, and nearly free.
        defaults, seen = {"archive.walks": 48}, self.sizes.observation
        tips = tuple(range(seen - 3 * len(self.observations.tips), seen))
        return replace(super().capabilities, defaults=defaults, tip_columns=tips)

    @property
    def rules(self) -> GoalRules:
        """Where the goal must be held, every step there pays, whether or not it has been held long
        enough. The reward then depends on the achieved goal alone, as hindsight needs."""
        holds = self.hold_steps > 0
        return self.goal.rules(feasible=self.feasible_goals, hold=holds, pays_while_held=holds)

    def simulators(self, count: int) -> MjcfSimulators:
        # mypy knows this class by two names: its path's, and the installed one.
        return MjcfSimulators(cast(Any, self), count)

    def walkers(self, count: int) -> MjcfSimulators:
        moves_mocap = self.mocap.start and not self._goal_has_mocap
        return MocapWalkers(cast(Any, self), count) if moves_mocap else self.simulators(count)

    def achieved_goals(self, states: Floats) -> Floats:
        return self.goal.achieved(states)

    def is_solved(self, states: Floats, radii: float = 1.0) -> Bools:
        """Within that many tolerances of the goal, for however short a time."""
        distances = self.goal.distance(self.achieved_goals(states), self.goal.desired)
        return distances <= radii * self.goal.radius

    def broken_limit(self, state: Floats) -> str:
        """The first limit that the state breaks; empty if none."""
        if not self.limits.names:
            return ""
        self.states.write(self._data, state)
        mujoco.mj_forward(self.model, self._data)
        broken = self.limits.broken(self._data.sensordata)
        return self.limits.names[broken.argmax()] if broken.any() else ""

    def _keeps_limits(self, states: Floats) -> Bools:
        return np.array([not self.broken_limit(state) for state in states], dtype=bool)

    def _is_far(self, states: Floats) -> Bools:
        """A start just outside the goal would be solved by a twitch."""
        return ~self.is_solved(states, radii=1.9)

    def _is_fit_start(self, states: Floats) -> Bools:
        return self._is_far(states) & self._keeps_limits(states)

    def locate(self, states: Floats) -> Floats:
        places = [self.goal.evenly_scaled(self.achieved_goals(states)), states[:, self.mocap]]
        if self.settings.success:  # Its answer does not tell unsolved states apart.
            places.append(10 * self.goal_radius * states[:, : self.model.nq])
        return np.hstack(places)

    def at_rest(self, states: Floats) -> Floats:
        return self.observations.unwound(self.states.at_rest(states))

    def solved_task(self) -> Tasks:
        return Tasks.of(self._solved, self.goal.desired)

    def nominal_task(self) -> Tasks:
        return Tasks.of(self._nominal_start, self.goal.desired)

    def test_tasks(self) -> Tasks:
        return Tasks.of(self.test_starts, self.goal.desired)

    @cached_property
    def _nominal_start(self) -> Floats:
        """`fixed` practises on it, so it is no test start."""
        if self._generated:
            return self._first_start
        if self.is_first_version:
            return self.test_starts[:1]
        try:
            return self.observations.unwound(self._nearby.start(0)[None])
        except InputError:  # A reverse curriculum can do without.
            return self._solved

    @cached_property
    def _nearby(self) -> NearbyStarts:
        def is_fit(states: Floats) -> Bools:
            return ~self.is_solved(states) & self._keeps_limits(states)

        wraps = self._periodic.state
        return NearbyStarts(self.states, self.test_starts, self._solved[0], wraps, is_fit)

    @cached_property
    def _pool(self) -> Floats:
        if not self._generated:
            return self.test_starts
        return self._generated.draw(GENERATED_POOL, TRAINING_STREAM, self._is_fit_start)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        if self._generated or self.is_first_version:
            starts = rng.choice(self._pool, count)
        else:
            starts = self._nearby.sample(count, rng)
        return Tasks.of(self.observations.unwound(starts), self.goal.desired)

    def valid_starts(self, states: Floats) -> Bools:
        return np.isfinite(states.sum(axis=1))

    def starts_from_columns(self, values: Floats) -> Floats:
        if self.is_first_version:
            return np.pad(values, [(0, 0), (0, self.states.size - self.model.nq)])
        poses = np.array(values, dtype=np.float64)
        for pose in poses:
            mujoco.mj_normalizeQuat(self.model, pose)
        return self.observations.unwound(np.array([self.states.of_pose(pose) for pose in poses]))

    def has_room(self, values: Floats) -> Bools:
        model, data = self.model, self._data
        lengths = np.linalg.norm(values[:, quaternion_columns(model)], axis=2)
        fits = (np.abs(lengths - 1) < 0.02).all(axis=1) & np.isfinite(values).all(axis=1)
        for row in np.flatnonzero(fits):
            data.qpos = values[row]
            mujoco.mj_fwdPosition(model, data)
            fits[row] = not broken_constraint(model, data)
        return fits

    def scene(self) -> Scene:
        return scene_of(self._box, self.goal_columns, "starts", self.goal.desired, self.goal_radius)
