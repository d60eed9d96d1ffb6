"""One generator for the starts and another for the goals."""

from collections.abc import Sequence

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints, Snapshot, evenly_spread
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.tasks import Part, Tasks
from goal_curriculum.generators.composite.base import CompositeGenerator, Route

SHOWN_GOALS = 500


class _Pair(CompositeGenerator):
    """Every task is made of one proposal from each of two generators.

    Only the second reviews running episodes. The first would measure their progress towards its own
    goal, which the second has replaced, and so would end the wrong ones.
    """

    state_fields = (
        "-rng -_recent start_generator=starts goal_generator=goals _drawn _running_ids "
        "_running_starts _running_goals"
    )

    def __init__(
        self, starts: StateGenerator, goals: StateGenerator, shown: StateGenerator
    ) -> None:
        super().__init__([starts, goals], seed=0, shown=[shown], reviewers=[goals])
        self.starts, self.goals = starts, goals
        self._drawn = 0
        self._running_ids = np.empty(0, dtype=np.int64)
        self._running_starts = self._running_goals = Tasks.none()
        """What each generator proposed for the episodes of `_running_ids`."""

    def propose(self, count: int) -> Tasks:
        of_starts, of_goals = self.starts.propose(count), self.goals.propose(count)
        ids = self._drawn + np.arange(count)
        self._drawn += count
        self._running_ids = np.concatenate([self._running_ids, ids])
        self._running_starts = Tasks.join([self._running_starts, of_starts])
        self._running_goals = Tasks.join([self._running_goals, of_goals])
        return Tasks(ids, *self._combined(of_starts, of_goals))

    def _combined(self, of_starts: Tasks, of_goals: Tasks) -> tuple[Floats, Floats]:
        return of_starts.starts, of_goals.goals

    def _routes(self, ids: Ints) -> list[Route]:
        rows = np.searchsorted(self._running_ids, ids)
        proposed = self._running_starts[rows], self._running_goals[rows]
        return [
            Route(member, slice(None), tasks.ids, tasks)
            for member, tasks in zip(self.members, proposed, strict=True)
        ]

    def _forget(self, ids: Ints) -> None:
        going = ~np.isin(self._running_ids, ids)
        self._running_ids = self._running_ids[going]
        self._running_starts = self._running_starts[going]
        self._running_goals = self._running_goals[going]


class PairedGenerator(_Pair):
    """Takes each task's start from one generator and its goal from another.

    Both receive every episode's result. The start generator credits it to the start that it
    proposed, and the goal generator to its goal. `labelled` gives the start generator's tasks; the
    goal generator's are among the `details`, and the names of its figures begin with `goals_`.

    Args:
        starts: Chooses the starts. It is not shown running episodes.
        goals: Chooses the goals.
    """

    def __init__(self, starts: StateGenerator, goals: StateGenerator) -> None:
        super().__init__(starts, goals, shown=starts)
        self.diagnostics += tuple(f"goals_{name}" for name in goals.diagnostics)

    def figures(self) -> dict[str, float]:
        of_goals = {f"goals_{name}": value for name, value in self.goals.figures().items()}
        return super().figures() | of_goals

    def details(self) -> Snapshot:
        labelled = self.goals.labelled()
        shown = labelled[evenly_spread(len(labelled), SHOWN_GOALS)]
        goals = {"paired_goals": {"places": shown.goals, "labels": shown.labels}}
        return self.goals.details() | super().details() | goals


class FilledIn(_Pair):
    """Completes a generator's tasks from the environment's own distribution.

    Args:
        fallback: Draws whole tasks as the environment does.
        chooser: The generator that counts, and that the report shows.
        parts: What `chooser` may give. All else, and what it leaves empty, is `fallback`'s.
    """

    def __init__(
        self, fallback: StateGenerator, chooser: StateGenerator, parts: Sequence[Part] = ("goals",)
    ) -> None:
        super().__init__(fallback, chooser, shown=chooser)
        self._parts = parts

    def _combined(self, drawn: Tasks, chosen: Tasks) -> tuple[Floats, Floats]:
        return (
            chosen.starts if chosen.starts.size and "starts" in self._parts else drawn.starts,
            chosen.goals if chosen.goals.size and "goals" in self._parts else drawn.goals,
        )
