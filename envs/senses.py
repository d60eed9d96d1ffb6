"""What the policy gets to see of any task: less than its state, a camera's image, or a history."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows, Snapshot
from goal_curriculum.core.errors import require
from goal_curriculum.core.observation_spec import History, goal_cue, packed_pixels
from goal_curriculum.core.protocols import (
    ALL,
    JudgingSimulators,
    Simulators,
    StepEffects,
    World,
    walkers,
)
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Part
from goal_curriculum.envs.physics.energy import energy_gained

if TYPE_CHECKING:
    from goal_curriculum.envs.rendering.camera import Camera

CAMERA_FRAMES = 3


@dataclass(frozen=True, kw_only=True)
class SenseSettings(Section):
    """What the policy sees. Rewards and curricula still go by the true state."""

    hide: Literal["nothing", "velocity", "goal"] = "nothing"
    """Keep the velocities from the policy, or the goal after goal_steps."""
    goal_steps: int = bounded(1, 1, 10**6)
    """For how many steps a hidden goal is shown."""
    camera: str = field(default="", metadata={"as_typed": True})
    """See an image in place of the observation and the achieved goal: from scene, which overlooks
    the task, or from a camera that the model names."""
    image_size: int = bounded(84, 20, 256)
    """The image's side in pixels."""
    history: int = bounded(0, 0, 64)
    """See this many frames, the oldest first. 0 is one, or three of a camera."""
    past_actions: bool = False
    """With each frame, see the action that led to it."""
    camera_version: int = bounded(2, 1, 2, metadata={"if_absent": 1})
    """1 draws as release 0.5 did, for the run folders that it wrote."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.camera or self.image_size == 84, "image_size has no effect without a camera")
        require(self.hide == "goal" or self.goal_steps == 1, "goal_steps needs hide = goal")


class Sensors:
    """Simulators whose observations are what the senses give. A frame is made when it is first
    needed, since a start and its goal are set apart."""

    def __init__(self, simulators: Simulators, count: int, world: "SensedWorld") -> None:
        self._inner, self._settings, self._camera = simulators, world.settings, world.camera
        self._judge = simulators if isinstance(simulators, JudgingSimulators) else None
        self._velocities = world.velocity_columns
        self._history, self._all = History(world.observation_spec, count), np.arange(count)
        self._own: dict[str, Any] = {
            "goals": np.zeros((count, world.sizes.goal)),
            "achieved": np.zeros((count, world.sizes.goal)),
            "actions": np.zeros((count, world.sizes.action)),
            "clock": np.zeros(count, dtype=np.int64),
            "is_seen": np.zeros(count, dtype=bool),
        }

    def get_state(self, rows: Rows = ALL) -> Floats:
        return self._inner.get_state(rows)

    def set_state(self, states: Floats, rows: Rows = ALL) -> None:
        self._inner.set_state(states, rows)
        self._history.clear(rows)
        for name in "actions", "clock", "is_seen":
            self._own[name][rows] = 0

    def set_goals(self, goals: Floats, rows: Rows = ALL) -> None:
        self._own["goals"][rows], self._own["is_seen"][rows] = goals, False
        self._history.clear(rows)
        if self._judge:
            self._judge.set_goals(goals, rows)

    def reached(self, rows: Rows = ALL) -> Bools | None:
        return self._judge.reached(rows) if self._judge else None

    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        self._look(rows)
        return self._history.stacked(rows), self._own["achieved"][rows].copy()

    def _look(self, wanted: Rows) -> None:
        own, settings = self._own, self._settings
        if len(rows := self._all[wanted][~own["is_seen"][wanted]]) == 0:
            return
        seen, achieved = self._inner.observe(rows)
        if self._camera:
            images = self._camera.images(self._inner.get_state(rows))
            seen = packed_pixels(images).reshape(len(rows), -1)
        elif settings.hide == "velocity":
            seen[:, self._velocities] = 0.0
        if settings.hide == "goal":
            cue = goal_cue(own["goals"][rows], own["clock"][rows], settings.goal_steps)
            seen = np.hstack([seen, cue])
        self._history.push(rows, seen, achieved, own["actions"][rows])
        own["achieved"][rows], own["is_seen"][rows] = achieved, True

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        self._look(rows)
        self._own["actions"][rows], self._own["is_seen"][rows] = actions, False
        self._own["clock"][rows] += 1
        return self._inner.step(actions, rows)

    def snapshot(self) -> Snapshot:
        own = {name: column.copy() for name, column in self._own.items()}
        return own | {"frames": self._history.frames.copy(), "inner": self._inner.snapshot()}

    def restore(self, snapshot: Snapshot) -> None:
        self._inner.restore(snapshot["inner"])
        self._history.frames = snapshot["frames"].copy()
        self._own = {name: snapshot[name].copy() for name in self._own}


class SensedWorld:
    """The `bare` world in all but what its simulators observe."""

    def __init__(self, bare: Any, settings: SenseSettings, camera: "Camera | None") -> None:
        self.bare, self.settings, self.camera = bare, settings, camera
        self.observation_spec = observation_spec = replace(
            bare.observation_spec,
            history=settings.history or (CAMERA_FRAMES if camera else 1),
            past_actions=settings.past_actions,
            image=settings.image_size if camera else 0,
            sees_achieved=bare.observation_spec.sees_achieved and not camera,
            goal_steps=settings.goal_steps * (settings.hide == "goal"),
            grid=0,
            options=(),
        )
        observation, goal, action = bare.sizes
        frame = (observation_spec.image**2 or observation) + action * settings.past_actions
        frame += (goal + 1) * (settings.hide == "goal")
        frame += goal * (observation_spec.history > 1 and observation_spec.sees_achieved)
        self.sizes = bare.sizes._replace(observation=observation_spec.history * frame)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.bare, name)

    def simulators(self, count: int) -> Sensors:
        return Sensors(self.bare.simulators(count), count, self)

    def walkers(self, count: int) -> Simulators:
        """Random walks need no senses, and self-play's Alice sees the true state."""
        return walkers(self.bare, count)

    def varying(self, part: Part) -> "SensedWorld | None":
        other = self.bare.varying(part)
        return other and SensedWorld(other, self.settings, self.camera)

    def with_goal_number(self, number: int) -> "SensedWorld":
        return SensedWorld(self.bare.with_goal_number(number), self.settings, self.camera)

    def work_done(self, observations: Floats, achieved: Floats) -> float:
        """From the achieved goals alone, since the observations are no longer the task's."""
        return energy_gained(achieved, self.step_seconds, max_gain=0.5)


def with_senses(world: World, settings: SenseSettings) -> World:
    if settings == SenseSettings(camera_version=settings.camera_version):
        return world
    can_hide = getattr(world, "velocity_columns", None) and not settings.camera
    require(
        can_hide or settings.hide != "velocity",
        "hide = velocity needs the point in a maze, or the ant, and no camera",
    )
    camera = None
    if settings.camera:
        from goal_curriculum.envs.rendering.camera import Camera  # It loads MuJoCo.

        camera = Camera(world, settings.camera, settings.image_size, settings.camera_version)
    return cast(World, SensedWorld(world, settings, camera))
