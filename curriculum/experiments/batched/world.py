"""A trainer's batch of envs as a `World`, whose simulators are rows borrowed from that batch."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows, Table
from goal_curriculum.core.errors import InputError, require, require_within
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.protocols import ALL, Capabilities, Capability, Sizes, StepEffects
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.state import Stateful
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.base import ArraySimulators, BaseWorld
from goal_curriculum.envs.external.identity import described
from goal_curriculum.envs.scenes import box_around, scene_of
from goal_curriculum.experiments.batched.arrays import Array, numbers


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchedEnvSpec:
    """What `BatchedCurriculum` must know of your env.

    A state is one row of numbers, from which you can put an env back where it was. Give `solved` or
    `goals`, with `goal_columns` and `goal_radius`, unless the generator needs none, as `search`.

    Args:
        starts: [task, value]. States from your own resets, or the only one. The first are the test
            set. The curriculum answers with arrays of their library, device and precision.
        action_size: The values in an action, each from −1 to 1.
        horizon: The most steps in an episode.
        goal_columns: The columns of a state that make up its achieved goal.
        goal_radius: About how near counts as reached. Your flag decides success; this sets the
            curriculum's scale, and keeps solved starts out of the test set.
        solved: A state in which the task is done. The curriculum then chooses starts.
        goals: [task, coordinate]. A goal for each start. The curriculum then chooses goals.
        goal_bounds: The (low, high) corners of the box in which goals are sought, and which maps
            show. By default it just holds the starts and goals, so give it if the way leaves that.
        velocity_columns: These are set to zero in the starts that walks find.
        holds_goal: Success ends no episode, and counts only at the last step.
        name: The env's, for reports.
    """

    starts: Array
    action_size: int
    horizon: int
    goal_columns: Sequence[int] | None = None
    goal_radius: float | None = None
    solved: Array | None = None
    goals: Array | None = None
    goal_bounds: Array | None = None
    velocity_columns: Sequence[int] | None = None
    holds_goal: bool = False
    name: str = "batched env"


@dataclass(frozen=True, eq=False)
class Request(Table):
    """One step of some rows. An action of NaN leaves the choice to the trainer's policy."""

    rows: Ints
    reset: Bools
    """The row is not yet in its state."""
    states: Floats
    goals: Floats
    actions: Floats


@dataclass(frozen=True, eq=False)
class Outcome(Table):
    """What a step led to. A row that diverged has the state from before it."""

    states: Floats
    success: Bools
    failed: Bools
    diverged: Bools


StepRows = Callable[[Request], Outcome]


def require_count(name: str, value: int, least: int, most: int) -> None:
    require(isinstance(value, int | np.integer), f"{name} must be a whole number, got {value!r}")
    require_within(least, most, name, value)


def _matrix(name: str, array: Array, width: int | None = None) -> Floats:
    found = np.atleast_2d(numbers(name, array))
    fits = found.ndim == 2 and found.size and width in (None, found.shape[1])
    require(fits, f"{name} must be rows of {width or 'some'} values, got the shape {found.shape}")
    require(np.isfinite(found).all(), f"{name} must be finite")
    return found


def _columns(name: str, given: Sequence[int] | None, width: int) -> Ints:
    try:
        return np.arange(width)[[] if given is None else list(given)]
    except (IndexError, TypeError):
        raise InputError(f"{name} must list columns from 0 to {width - 1}, got {given}") from None


class BatchWorld(BaseWorld, Stateful):
    """Its observation is the state itself, since only the trainer knows its own.

    Args:
        spec: The env.
        test_episodes: The size of the test set, which takes at most half of the given tasks.
        step_rows: Has the trainer take a step, and returns once it has.
        rows: How many rows `step_rows` can lend.
    """

    # Unseeded resets would give a resumed run another test set.
    state_fields = "_tests _own"
    step_seconds = 1.0

    def __init__(
        self, spec: BatchedEnvSpec, test_episodes: int, step_rows: StepRows, rows: int
    ) -> None:
        require_count("action_size", spec.action_size, 1, 10_000)
        require_count("horizon", spec.horizon, 1, 10**6)
        has_goal = spec.solved is not None or spec.goals is not None
        require(spec.solved is None or spec.goals is None, "give `solved` or `goals`, not both")
        starts = _matrix("starts", spec.starts)
        width = starts.shape[1]
        self._achieved = _columns("goal_columns", spec.goal_columns, width)
        self._velocities = _columns("velocity_columns", spec.velocity_columns, width)
        require(
            has_goal == bool(len(self._achieved)) == (0 < (spec.goal_radius or 0) <= 1e6),
            "`solved` or `goals`, `goal_columns` and a `goal_radius` above 0 need each other",
        )
        self.sizes = Sizes(width, len(self._achieved), int(spec.action_size))
        self.horizon, self.goal_radius = int(spec.horizon), float(spec.goal_radius or 1)
        self._holds_goal = spec.holds_goal
        self.step_rows, self.side_by_side = step_rows, rows
        self.last_stepped: BorrowedSimulators | None = None

        self.varies, self._solved, goals = "starts", starts[:0], starts[:1, :0]
        if spec.goals is not None:
            self.varies, goals = "goals", _matrix("goals", spec.goals, self.sizes.goal)
        elif spec.solved is not None:
            self._solved = _matrix("solved", spec.solved, width)
            require(len(self._solved) == 1, f"solved must be one state, got {len(self._solved)}")
            goals = self.achieved_goals(self._solved)
        self._split(Tasks.of(starts, goals), test_episodes)

        self._box = box_around(np.vstack([self.achieved_goals(starts), goals]), self.goal_radius)
        if spec.goal_bounds is not None:
            self._box = _matrix("goal_bounds", spec.goal_bounds, self.sizes.goal)
            is_box = len(self._box) == 2 and (self._box[0] < self._box[1]).all()
            require(is_box, "goal_bounds must be two corners (low, high), with low < high")
        self.start_columns = tuple(f"s{column}" for column in range(width))
        self._axes = tuple(self.start_columns[column] for column in self._achieved)
        if self.varies == "goals":
            self.goal_bounds, self.goal_columns = (self._box[0], self._box[1]), self._axes
            self.own_starts_vary = bool(np.ptp(starts, axis=0).any())

    def _split(self, tasks: Tasks, test_episodes: int) -> None:
        """Into the test set and the rest. A single task is both."""
        gaps = np.linalg.norm(self.achieved_goals(tasks.starts) - tasks.goals, axis=1)
        tasks = tasks[gaps >= self.goal_radius] if self.sizes.goal else tasks
        require(len(tasks), "every start is within goal_radius of its goal, so nothing is to learn")
        count = min(test_episodes, len(tasks) // 2)
        self._tests, self._own = tasks[: count or 1], tasks[count:]

    def stepped_by(self, step_rows: StepRows, rows: int) -> Self:
        other = copy.copy(self)
        other.step_rows, other.side_by_side = step_rows, rows
        return other

    def simulators(self, count: int) -> "BorrowedSimulators":
        return BorrowedSimulators(self, count)

    @property
    def rules(self) -> GoalRules:
        return GoalRules(self.goal_radius, hold=self._holds_goal, pays_while_held=True)

    @property
    def capabilities(self) -> Capabilities:
        plain = super().capabilities
        missing: dict[Capability, str] = {
            **plain.missing,
            "visible_goal": "it needs your critic, which a batched curriculum cannot ask",
        }
        if not self.sizes.goal:
            no_goal = "give the spec `solved` or `goals`, with `goal_columns` and `goal_radius`"
            missing["solved_state"] = missing["set_goals"] = missing["goal_vector"] = no_goal
        return replace(
            plain,
            missing=missing,
            is_borrowed=True,
            # As under any other trainer, nothing is there to end episodes early for `frontier`.
            defaults={
                "generator": "archive" if self.sizes.goal else "search",
                "archive.walks": min(self.side_by_side or 1, 64),
            },
            identity=lambda: described([self._tests.starts, self._tests.goals, self.horizon]),
        )

    def solved_task(self) -> Tasks:
        require(len(self._solved), "this generator needs a spec with `solved`")
        return Tasks.of(self._solved, self.achieved_goals(self._solved))

    def nominal_task(self) -> Tasks:
        """The one whose start is the most central."""
        places = self.achieved_goals(self._own.starts)
        row = np.linalg.norm(places - places.mean(axis=0), axis=1).argmin()
        return Tasks.of(self._own.starts[row], self._own.goals[row])

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        return self._own[rng.integers(len(self._own), size=count)]

    def test_tasks(self) -> Tasks:
        return self._tests.copy()

    def achieved_goals(self, states: Floats) -> Floats:
        return states[:, self._achieved]

    def at_rest(self, states: Floats) -> Floats:
        states = states.copy()
        states[:, self._velocities] = 0
        return states

    def valid_starts(self, states: Floats) -> Bools:
        return np.asarray(np.isfinite(states).all(axis=1))

    def scene(self) -> Scene:
        if not self.sizes.goal:
            return Scene(bounds=(0, 0, 1, 1), goal=(), goal_radius=self.goal_radius, axes=())
        task = self.nominal_task()
        shared = task.goals if self.varies == "starts" else self.achieved_goals(task.starts)
        return scene_of(self._box, self._axes, self.varies, shared[0], self.goal_radius)


class BorrowedSimulators(ArraySimulators):
    """Simulation i is the trainer's row i. It is borrowed only for the steps that it takes."""

    def __init__(self, world: BatchWorld, count: int) -> None:
        super().__init__(count, world.sizes.observation)
        self._world, self._goals = world, np.zeros((count, world.sizes.goal))
        self._is_in_place = np.zeros(count, dtype=bool)

    def set_state(self, states: Floats, rows: Rows = ALL) -> None:
        super().set_state(states, rows)
        self._is_in_place[rows] = False

    def set_goals(self, goals: Floats, rows: Rows = ALL) -> None:
        self._goals[rows], self._is_in_place[rows] = goals, False

    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        states = self.get_state(rows)
        return states, self._world.achieved_goals(states)

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        world, count = self._world, len(self.states)
        require(
            count <= (world.side_by_side or 0),
            f"the generator steps {count} simulations at once; raise `borrow` to that",
        )
        rows = np.arange(count)[rows]
        reset = ~(self._is_in_place[rows] & (world.last_stepped is self))
        outcome = world.step_rows(
            Request(rows, reset, self.states[rows], self._goals[rows], np.clip(actions, -1, 1))
        )
        world.last_stepped, self.states[rows] = self, outcome.states
        self._is_in_place[:] = False
        self._is_in_place[rows] = ~outcome.diverged
        return StepEffects(np.zeros(len(rows)), outcome.failed, outcome.diverged, outcome.success)


class TrainersPolicy:
    """Stands in for the trainer's policy, which acts in the borrowed rows as it does in all."""

    def __init__(self, action_size: int) -> None:
        self._action_size = action_size

    def act(self, inputs: Floats, rng: np.random.Generator | None = None) -> Floats:
        return np.full((len(inputs), self._action_size), np.nan)
