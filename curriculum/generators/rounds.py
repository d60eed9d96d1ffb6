"""The loop that the published curricula share: train on a list, label it, make the next list."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints
from goal_curriculum.core.collection import ProgressCollection, StateCollection
from goal_curriculum.core.errors import require
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.labels import SUCCESS_BAND, Labelled, label_episodes, label_rates
from goal_curriculum.core.protocols import TaskSpace
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Part, Tasks


@dataclass(frozen=True, kw_only=True)
class RoundSettings(Section):
    """How tasks are labelled and replayed, in the curricula that work in rounds."""

    round_steps: int = bounded(100_000, 1, 10**9)
    """Training steps on one list of tasks, before it is labelled and the next one is made."""
    replace: bool = True
    """Draw from the list with replacement. Without, every task comes once per pass."""
    labels: Literal["training", "fresh"] = "training"
    """Label tasks by the training episodes, or by further rollouts, whose steps count."""
    label_episodes: int = bounded(2, 1, 100)
    """Training episodes that a label needs, or fresh rollouts per task."""
    success_band: tuple[float, float] = SUCCESS_BAND
    """A task is good while its success rate lies strictly inside this range."""
    replay: Literal["uniform", "progress"] = "uniform"
    """Replay at random, or half at random and half by the change in success."""
    replay_spacing: float = bounded(0.3, 0, 10_000)
    """Least distance between stored tasks, in goal space."""

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.success_band
        require(0 <= low < high <= 1, f"success_band needs 0 ≤ low < high ≤ 1, got {low}, {high}")


def place_of(space: TaskSpace, part: Part) -> Callable[[Tasks], Floats]:
    """A function that gives the point in goal space of each task's start, or its goal."""
    return lambda tasks: space.achieved_goals(tasks.starts) if part == "starts" else tasks.goals


class RoundGenerator(StateGenerator):
    """A base for curricula that work in rounds, as those of Florensa et al. (2017, 2018) do.

    Training draws from one list of tasks for `round_steps`. The tasks are then labelled, the good
    ones are stored, and the next list is the subclass's `_new_tasks` with some stored ones.

    Args:
        settings: A `RoundSettings`.
        replayed: The number of stored tasks in each list.
        first: Serves until the first round, and whenever a list would be empty.
        place: Gives the points between which `replay_spacing` is measured.
        sandbox: Needed for fresh labels.
        seed: Of its random stream.
    """

    state_fields = (
        "replay _tasks _next_id _round _round_steps _served _pieces _figures _running _episodes "
        "_labelled"
    )

    def __init__(
        self,
        settings: RoundSettings,
        replayed: int,
        first: Tasks,
        place: Callable[[Tasks], Floats],
        sandbox: Sandbox[TaskSpace] | None,
        seed: Seed,
    ) -> None:
        super().__init__(seed)
        require(sandbox or settings.labels == "training", "fresh labels need a sandbox")
        self.settings, self._replayed, self._first = settings, replayed, first
        self._labeller = sandbox if settings.labels == "fresh" else None
        collection = ProgressCollection if settings.replay == "progress" else StateCollection
        self.replay = collection(settings.replay_spacing, place)
        self._tasks = first
        self._next_id = len(first)
        self._round, self._round_steps, self._served = 0, 0, 0
        self._pieces = 0
        """Calls of `_new_tasks` so far for the coming round."""
        self._running: Counter[int] = Counter()
        self._episodes = Episodes.none()
        self._labelled = _untried(first)
        self._figures: dict[str, float] = {}

    @abstractmethod
    def _new_tasks(self, labelled: Labelled | None) -> Tasks:
        """The next round's new tasks, given the last round's labels if there was one."""

    @abstractmethod
    def _most_steps_for_new_tasks(self) -> int: ...

    def _wants_more(self) -> bool:
        """Whether `_new_tasks` should be called again, and replace what it last gave."""
        return False

    def _numbered(self, starts: Floats | None, goals: Floats | None) -> Tasks:
        tasks = Tasks.of(starts, goals, first_id=self._next_id)
        self._next_id += len(tasks)
        return tasks

    def propose(self, count: int) -> Tasks:
        if self.settings.replace:
            rows = self.rng.integers(len(self._tasks), size=count)
        else:
            rows = (self._served + np.arange(count)) % len(self._tasks)
        self._served += count
        tasks = self._tasks[rows]
        self._running.update(tasks.ids.tolist())
        return tasks

    def update(self, episodes: Episodes) -> None:
        self._running -= Counter(episodes.ids.tolist())
        self._episodes = Episodes.join([self._episodes, episodes])
        self._round_steps += int(episodes.lengths.sum())

    def withdraw(self, ids: Ints) -> None:
        self._running -= Counter(ids.tolist())

    def labelled(self) -> Labelled:
        return self._labelled

    def figures(self) -> dict[str, float]:
        return self._figures

    def _round_is_over(self) -> bool:
        return self._round == 0 or self._round_steps >= self.settings.round_steps

    def planned_steps(self) -> int:
        if not self._round_is_over():
            return 0
        steps = self._most_steps_for_new_tasks()
        if self._labeller and self._round and not self._pieces:
            steps += len(self._tasks) * self.settings.label_episodes * self._labeller.space.horizon
        return steps

    def is_preparing(self) -> bool:
        return self._pieces > 0

    def prepare(self) -> None:
        """Between rounds: label, store the good tasks, make new ones, mix in old ones."""
        if not self._round_is_over():
            return
        if self._round and not self._pieces:
            self._labelled = self._label()
            self.replay.update(self._labelled)
        self._serve(self._new_tasks(self._labelled if self._round else None))
        self._pieces += 1
        if not self._wants_more():
            self._round, self._round_steps, self._pieces = self._round + 1, 0, 0

    def _serve(self, new: Tasks) -> None:
        tasks = Tasks.join([new, self.replay.sample(self._replayed, self.rng)]) or self._first
        self._tasks = tasks if self.settings.replace else tasks[self.rng.permutation(len(tasks))]
        self._served = 0
        if self._round == 0:
            self._labelled = _untried(self._tasks)

    def _label(self) -> Labelled:
        settings = self.settings
        if self._labeller:
            episodes = self._labeller.rollout(self._tasks, settings.label_episodes, self.rng)
            self._episodes = Episodes.none()
        else:
            # Failures end later than successes. Labelling a task while one of its episodes is
            # still running would flatter it, so it waits for the next round.
            waits = np.isin(self._episodes.ids, list(self._running))
            episodes, self._episodes = self._episodes[~waits], self._episodes[waits]
        labelled = label_episodes(episodes, settings.success_band, settings.label_episodes)
        return self._as_proposed(labelled)

    def _as_proposed(self, labelled: Labelled) -> Labelled:
        """Without the starts that the env filled in, so that old and new tasks join."""
        starts = labelled.starts[:, : self._first.starts.shape[1]]
        return Labelled(labelled.ids, starts, labelled.goals, labelled.rates, labelled.labels)


def _untried(tasks: Tasks) -> Labelled:
    return label_rates(tasks, np.full(len(tasks), np.nan))
