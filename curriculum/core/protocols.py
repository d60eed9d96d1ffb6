"""What curricula and the training loop ask of an environment and its simulators."""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows, Snapshot
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.observation_spec import ObservationSpec
from goal_curriculum.core.rules import GoalRules, RewardSettings
from goal_curriculum.core.tasks import Part, Tasks

ALL = slice(None)
GOAL_KEYS = ("observation", "achieved_goal", "desired_goal")

Bounds = tuple[ArrayLike, ArrayLike]
"""The least and the greatest corner of a box."""


class Resumable(Protocol):
    def snapshot(self) -> Snapshot:
        """A copy of all that changes during training."""

    def restore(self, snapshot: Snapshot) -> None:
        """Carry on from `snapshot` exactly as the object that made it would."""


class Sizes(NamedTuple):
    observation: int
    goal: int
    action: int

    @property
    def inputs(self) -> int:
        """The width of `policy_inputs`."""
        return self.observation + 2 * self.goal

    @property
    def achieved(self) -> slice:
        """Where the achieved goal lies in `policy_inputs`."""
        return slice(self.observation, self.observation + self.goal)

    @property
    def desired(self) -> slice:
        return slice(self.observation + self.goal, self.inputs)


class StepEffects(NamedTuple):
    inner_reward: Floats
    failed: Bools
    """The episode is over whatever its goal: the ant fell."""
    diverged: Bools
    """The physics broke down, so the new state means nothing."""


class Simulators(Resumable, Protocol):
    """Many copies of one body in one scene. They know nothing of goals or episodes."""

    def get_state(self, rows: Rows = ALL) -> Floats: ...

    def set_state(self, states: Floats, rows: Rows = ALL) -> None:
        """What follows depends on `states` alone, not on what these simulations did before."""

    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        """Observations and achieved goals."""

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        """Advance `rows` (ascending) by one action each. Actions are clipped to [-1, 1]."""


@runtime_checkable
class JudgingSimulators(Simulators, Protocol):
    """They must be told the goal, and may have their own word on success, as a user's env has."""

    def set_goals(self, goals: Floats, rows: Rows = ALL) -> None: ...

    def reached(self, rows: Rows = ALL) -> Bools | None: ...


class TaskSpace(Protocol):
    """All that a generator may know about an env. The test set is not part of it.

    It may also have `rules`, if a goal is not simply reached by coming within `goal_radius`;
    `side_by_side`, if more simulations than that at once would take too much memory; and
    `walkers`, other simulators for walks, if its own can never lead away from the goal.
    """

    horizon: int
    step_seconds: float
    goal_radius: float
    sizes: Sizes

    def simulators(self, count: int) -> Simulators: ...

    def solved_task(self) -> Tasks:
        """The goal and a state that achieves it: the root of a reverse curriculum."""

    def nominal_task(self) -> Tasks:
        """The one task that the env stands for, such as "from the origin to the goal"."""

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        """What the `uniform` baseline trains on. Curricula do not use it."""

    def achieved_goals(self, states: Floats) -> Floats: ...

    def locate(self, states: Floats) -> Floats:
        """A few coordinates, of one scale, in which like starts lie close together."""

    def at_rest(self, states: Floats) -> Floats:
        """The same poses with no velocity."""

    def valid_starts(self, states: Floats) -> Bools: ...

    def feasible_goals(self, goals: Floats) -> Bools:
        """Which goals the body could achieve. Hindsight goals are judged by this too."""


class Obstacles(NamedTuple):
    """What lies in the way of a goal, in its first coordinates. A box is [least, greatest]."""

    region: Floats
    boxes: Floats
    spacing: float
    """Of a lattice that is fine enough to find the ways between them."""

    def contain(self, points: Floats) -> Bools:
        places, (low, high) = points[:, None, : self.region.shape[1]], self.boxes.swapaxes(0, 1)
        return np.asarray(((places >= low) & (places <= high)).all(axis=2).any(axis=1))


class World(TaskSpace, Protocol):
    """A task space with its test set, its picture, and its columns in task lists."""

    observation_spec: ObservationSpec
    varies: Part
    """What differs between its test tasks."""
    goal_bounds: Bounds | None
    """The box that goal curricula search. None if the task has only one goal."""
    own_starts_vary: bool
    """Its tasks differ in their starts too, although it is the goals that curricula choose."""
    view: tuple[tuple[float, float, float], float] | None
    goal_is_shown: bool
    """A video can mark the goal in the scene."""
    start_columns: tuple[str, ...]
    goal_columns: tuple[str, ...]
    no_room: str
    """What to say of a start that `has_room` refuses."""
    no_goal: str
    """What to say of a goal that `settable_goals` refuses."""

    @property
    def rules(self) -> GoalRules: ...

    @property
    def obstacles(self) -> Obstacles | None: ...

    def settable_goals(self, goals: Floats) -> Bools:
        """Which goals a user may set: the feasible ones, unless the task has only its own."""

    def jitter_goals(self, goals: Floats, scale: float, rng: np.random.Generator) -> Floats:
        """Goals near these, that are neither out of bounds nor in an obstacle."""

    def work_done(self, observations: Floats, achieved: Floats) -> float:
        """The energy that one episode gave to whatever must reach the goal."""

    @property
    def model(self) -> Any:
        """A MuJoCo model to film, whose positions are the first values of a state; or None."""

    def varying(self, part: Part) -> "World | None":
        """The same body and scene as a task that varies `part`, if there is such a task."""

    def for_discount(self, discount: float) -> "World":
        """The same task for a learner with this γ, on which a shaped reward depends."""

    def starts_from_columns(self, values: Floats) -> Floats:
        """Whole states from rows of `start_columns`."""

    def has_room(self, values: Floats) -> Bools:
        """Whether the body fits where each row of `start_columns` would put it."""

    def test_tasks(self) -> Tasks: ...

    def scene(self) -> Scene: ...


def walkers(space: TaskSpace, count: int) -> Simulators:
    return getattr(space, "walkers", space.simulators)(count)


def in_turns(space: TaskSpace, count: int) -> list[slice]:
    """`count` rows, in groups that the space can simulate at once."""
    most = getattr(space, "side_by_side", count) or 1
    return [slice(first, first + most) for first in range(0, max(count, 1), most)]


def rules_for(space: TaskSpace, settings: RewardSettings | None = None) -> GoalRules:
    plain = GoalRules(space.goal_radius, feasible=space.feasible_goals)
    return replace(getattr(space, "rules", plain), settings=settings or RewardSettings())
