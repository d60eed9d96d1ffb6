"""What curricula and the training loop ask of an environment and its simulators.

`TaskSpace` is all that most generators need, and any object with its members will do. `World` adds
what a whole run needs, in separate parts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows, Snapshot
from goal_curriculum.core.files.columns import Columns
from goal_curriculum.core.files.scene import Visuals
from goal_curriculum.core.observation_spec import ObservationSpec
from goal_curriculum.core.rules import GoalRules, RewardSettings
from goal_curriculum.core.state import Stateful
from goal_curriculum.core.tasks import Part, Tasks

if TYPE_CHECKING:
    import gymnasium as gym

    from goal_curriculum.core.reward_machines.rules import Stages
    from goal_curriculum.core.wrappers.space_adapter import SpaceAdapter

ALL = slice(None)
GOAL_KEYS = ("observation", "achieved_goal", "desired_goal")
FEW_TASKS = 8
"""In an env with many goals, a reverse curriculum grows from each of its first this many."""

Bounds = tuple[ArrayLike, ArrayLike]
"""The least and the greatest corner of a box."""


class Resumable(Protocol):
    """An object whose state can be saved in a checkpoint and restored."""

    def snapshot(self) -> Snapshot:
        """A copy of all that changes during training."""

    def restore(self, snapshot: Snapshot) -> None:
        """Carry on from `snapshot` exactly as the object that made it would."""


class Sizes(NamedTuple):
    """How many values an observation, a goal and an action have."""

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


@dataclass(slots=True)
class StepEffects:
    """What one step did to each row. It unpacks as (inner_reward, failed, diverged)."""

    inner_reward: Floats
    failed: Bools
    """The episode is over whatever its goal: the ant fell."""
    diverged: Bools
    """The physics broke down, so the new state means nothing."""
    reached: Bools | None = None
    """The environment's own success test. Without one, the rules compare the two goals."""
    touching: Bools | None = None
    """At the goal before the step that decides success. Training pays for that too."""
    truncated: Bools | None = None
    """The environment's own time limit has cut the episode short."""
    terminated: Bools | None = None
    """The environment itself has ended the episode, whether by failure or by success."""

    @classmethod
    def uneventful(cls, diverged: Bools) -> "StepEffects":
        """For a body that cannot fail and has no reward of its own."""
        return cls(np.zeros(len(diverged)), np.zeros(len(diverged), dtype=bool), diverged)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.inner_reward, self.failed, self.diverged))


class Simulators(Stateful, ABC):
    """Many copies of one environment, a row for each. Rewards and time limits are the caller's.

    The simulators of your own `TaskSpace` need not derive from this class. They need its four
    abstract methods, and `snapshot` and `restore` if they are to be saved.
    """

    def reset(self, starts: Floats, goals: Floats, rows: Rows = ALL) -> None:
        """Begin an episode in each of `rows`."""
        self.set_state(starts, rows)
        self.set_goals(goals, rows)

    @abstractmethod
    def get_state(self, rows: Rows = ALL) -> Floats: ...

    @abstractmethod
    def set_state(self, states: Floats, rows: Rows = ALL) -> None:
        """What follows depends on `states` alone, not on what these simulations did before."""

    def set_goals(self, goals: Floats, rows: Rows = ALL) -> None:
        """For simulators whose observations or success test depend on the goal."""

    @abstractmethod
    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        """Observations and achieved goals."""

    @abstractmethod
    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        """Advance `rows` (ascending) by one action each. Actions are clipped to [-1, 1]."""

    def gymnasium_env(self) -> "gym.Env | None":
        """Of a batch of one: the Gymnasium env that it steps, if any, for watching it."""
        return None


class TaskSpace(Protocol):
    """All that a generator may know about an environment. The test set is not part of it.

    Your own object may also have `rules`, if a goal is not simply reached by coming within
    `goal_radius`; `side_by_side`, if more simulations than that at once would take too much memory;
    and `walkers`, other simulators for walks, if its own can never lead away from the goal.
    """

    horizon: int
    step_seconds: float
    goal_radius: float
    sizes: Sizes

    def simulators(self, count: int) -> Simulators:
        """`count` new copies of the environment, which are stepped as one batch."""

    def solved_task(self) -> Tasks:
        """The goal and a state that achieves it: the root of a reverse curriculum."""

    def nominal_task(self) -> Tasks:
        """The one task that the environment stands for, such as "from the origin to the goal"."""

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        """Draws from the distribution behind the test set, which `uniform` trains on."""

    def achieved_goals(self, states: Floats) -> Floats:
        """The goal that each state achieves."""

    def locate(self, states: Floats) -> Floats:
        """A few coordinates, of one scale, in which like starts lie close together."""

    def at_rest(self, states: Floats) -> Floats:
        """The same poses with no velocity."""

    def valid_starts(self, states: Floats) -> Bools:
        """Which states an episode may start from."""

    def feasible_goals(self, goals: Floats) -> Bools:
        """Which goals the body could achieve. Hindsight goals are judged by this too."""


Capability = Literal[
    "restore_states",
    "set_goals",
    "solved_state",
    "visible_goal",
    "reward_machine",
    "goal_vector",
    "success_test",
    "early_success",
]
"""What a generator or a learner can require. `visible_goal`: the policy and its critic see the
desired goal on every step. `goal_vector`: it has achieved and desired goals; without them
`sizes.goal` is 0. `success_test`: episodes succeed or fail; without it, it pays its own reward.
`early_success`: a state can be judged without waiting for the episode's end."""


class Restoring(NamedTuple):
    """How an environment restores a state. It is the same on every machine."""

    way: Literal["own", "mujoco", "attributes", "copy", "replay"] = "own"
    steps: Callable[[Floats], Ints] | None = None
    """If a restore replays actions: how many for each state."""

    @property
    def replays(self) -> bool:
        return self.steps is not None

    def replayed_steps(self, states: Floats) -> Ints:
        """The steps that restoring each state counts as. Starts of width zero are resets."""
        return self.steps(states) if self.steps and states.size else np.zeros(len(states), np.int64)


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What an environment can do. Code outside `envs/` asks this, and never which class it is."""

    missing: Mapping[Capability, str] = field(default_factory=dict)
    """Each capability that it lacks, with the reason and the remedy."""
    restoring: Restoring = field(default_factory=Restoring)
    """With `restore_states`."""
    one_goal: bool = False
    one_start: bool = False
    """All its tasks share that part."""
    few_tasks: bool = False
    """Among obstacles it has several starts and goals, and its first few tasks stand for all."""
    draws_starts: bool = False
    """It draws a start of its own for each goal that a generator chooses."""
    either_part: bool = False
    """Its own reset draws whole tasks, and a generator may take over the starts or the goals
    without changing the test set."""
    preferred_part: Part | None = None
    """With `either_part`, the one that the user asked for."""
    continues_at_goal: bool = False
    """Its episodes are known to go on after a success, although the test counts any step."""
    max_copies: int | None = None
    """How many simulations at once its rollouts may use, if copies are costly."""
    is_borrowed: bool = False
    """Its simulations are another trainer's, and cannot be stepped before that trainer runs."""
    reward_machine: "Stages | None" = None
    velocity_columns: slice | None = None
    """Where the observation has the velocities, if they can be hidden."""
    achieved_columns: slice | None = None
    """Where the observation repeats the achieved goal, if it is known to."""
    object_columns: tuple[int, ...] = ()
    target_columns: tuple[int, ...] = ()
    """Where the observation has the object that the task is about, and where that must go."""
    tip_columns: tuple[int, ...] = ()
    """Where it has the places of the robot's ends, three columns for each, if that is known."""
    space_adapter: "SpaceAdapter | None" = None
    """Between our flat rows and its own Gymnasium spaces, if it has such."""
    defaults: Mapping[str, Any] | None = None
    """None for a built-in one. For a user's, the rule also chooses the generator and the learner,
    and these settings are added."""
    notice: str = ""
    """What was assumed of it, which the user should hear before training."""
    identity: Callable[[], str] | None = None
    """If its settings do not tell it from other environments: gives a hash of its behaviour."""

    def has(self, capability: Capability) -> bool:
        return capability not in self.missing

    def lacks(self, required: Iterable[Capability]) -> str:
        """What to add or mend for all of `required` to be there; empty if nothing."""
        return "; ".join(dict.fromkeys(filter(None, map(self.missing.get, required))))


class Obstacles(NamedTuple):
    """What lies in the way of a goal, in its first coordinates. A box is [least, greatest]."""

    region: Floats
    boxes: Floats
    spacing: float
    """Of a lattice that is fine enough to find the ways between them."""

    def contain(self, points: Floats) -> Bools:
        places, (low, high) = points[:, None, : self.region.shape[1]], self.boxes.swapaxes(0, 1)
        return np.asarray(((places >= low) & (places <= high)).all(axis=2).any(axis=1))


class GoalSpace(NamedTuple):
    """The geometry that hindsight methods use."""

    obstacles: Obstacles | None
    jitter: Callable[[Floats, float, np.random.Generator], Floats]
    """Given goals and a scale: goals near them, neither out of bounds nor in an obstacle."""
    work_done: Callable[[Floats, Floats], float]
    """Given an episode's observations and achieved goals: the energy that it gave the object."""


class World(TaskSpace, ABC):
    """An environment: a `TaskSpace` with its test set, and four parts for those who need them.

    `capabilities` says which generators and learners fit it, `goal_space` serves hindsight methods,
    `columns` reads lists of tasks, and `visuals` draws it. To write one, start from `BaseWorld`.
    """

    observation_spec: ObservationSpec
    varies: Part
    """The part of its tasks that generators choose."""
    goal_bounds: Bounds | None
    """The box that goal curricula search. None if there is only one goal."""

    @abstractmethod
    def test_tasks(self) -> Tasks:
        """The fixed tasks on which a policy's success is measured."""

    @property
    @abstractmethod
    def rules(self) -> GoalRules:
        """When a goal is reached, and whether it must be held."""

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities:
        """What the environment can do, which decides the generators and learners that fit it."""

    @property
    @abstractmethod
    def goal_space(self) -> GoalSpace:
        """The geometry of its goals, for hindsight methods."""

    @property
    @abstractmethod
    def columns(self) -> Columns:
        """How its starts and goals are written in task lists and flags."""

    @property
    @abstractmethod
    def visuals(self) -> Visuals:
        """What reports and videos need to draw it."""

    @property
    def bare(self) -> "World":
        """The same environment without observation settings: it shows the true state."""
        return self

    def walkers(self, count: int) -> Simulators:
        """Simulators of `bare` for walks, which must be able to lead away from the goal."""
        return self.simulators(count)

    def restoring(self) -> "World":
        """The same environment with whole states as its starts, if a way to restore it is found.
        A user's env otherwise has the seeds of its resets, which cost nothing to save."""
        return self

    def varying(self, part: Part) -> "World | None":
        """The same body and scene with tasks that vary `part`, if there is such an environment."""
        return self if part == self.varies else None

    def with_goal_number(self, number: int) -> "World":
        """If it has many goals with a solved state each: with another as the nominal one."""
        return self

    def close(self) -> None:
        """End the processes that its simulators use, if any. New simulators start them again."""

    def for_discount(self, discount: float) -> "World":
        """The same for a learner with this γ, on which a shaped reward depends."""
        return self


def rules_for(space: TaskSpace, settings: RewardSettings | None = None) -> GoalRules:
    """Its rules under these reward settings. A user's `TaskSpace` may leave them to its radius."""
    plain = GoalRules(space.goal_radius, feasible=space.feasible_goals)
    return replace(getattr(space, "rules", plain), settings=settings or RewardSettings())
