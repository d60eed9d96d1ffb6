"""Ending episodes early, so that the steps go where there is something to learn."""

from dataclasses import astuple, dataclass

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot, Table
from goal_curriculum.core.tasks import Episodes


@dataclass(frozen=True, eq=False)
class Visits(Table):
    """Where running episodes have been seen, and when."""

    ids: Ints
    steps: Ints
    places: Floats


@dataclass
class _Progress:
    first: float = np.inf
    """The steps to go at the first place where they were known."""
    best: float = np.inf
    best_at: float = 0


class EarlyTruncation:
    """An episode makes progress when it reaches a place with fewer steps to go than any before.

    It has stalled after `patience` steps without. It is proven once it has come much nearer,
    since the rest of its way is known to be solved.

    Args:
        patience: In steps.
        proof: An episode is proven by coming this many times `patience` steps nearer to the goal.
        whole_every: One episode in this many still runs to the goal, which keeps all estimates
            tied to it.
    """

    def __init__(self, patience: int, proof: float, whole_every: int) -> None:
        self.patience, self._gain, self._whole_every = patience, proof * patience, whole_every
        self._progress: dict[int, _Progress] = {}
        nothing = np.empty(0, dtype=np.int64)
        self._seen = [Visits(nothing, nothing, np.empty((0, 0)))]

    def should_end(self, seen: Visits, steps_to_go: Floats) -> Bools:
        self._seen.append(seen)
        ends = []
        for task, now, left in zip(
            seen.ids.tolist(), seen.steps.tolist(), steps_to_go.tolist(), strict=True
        ):
            progress = self._progress.get(task) or self._progress.setdefault(task, _Progress())
            if left < progress.best:
                progress.first = left if progress.first == np.inf else progress.first
                progress.best, progress.best_at = left, now
            ends.append(now - progress.best_at > self.patience or self._is_proven(task, progress))
        return np.array(ends, dtype=bool)

    def _is_proven(self, task: int, progress: _Progress) -> bool:
        return task % self._whole_every != 0 and progress.best + self._gain < progress.first

    def are_proven(self, ids: Ints) -> Bools:
        """For episodes that `should_end` has seen."""
        return np.array([self._is_proven(task, self._progress[task]) for task in ids.tolist()])

    def steps_to_goal(self, episodes: Episodes) -> Floats:
        """The steps from each start to the goal. Infinite unless it was solved or proven."""
        totals: Floats = np.where(episodes.success, episodes.lengths, np.inf)
        for row, task in enumerate(episodes.ids.tolist()):
            progress = self._progress.get(task)
            if progress and not episodes.success[row] and self._is_proven(task, progress):
                totals[row] = progress.best_at + progress.best
        return totals

    def close(self, episodes: Episodes) -> tuple[Bools, Floats, Floats, Floats]:
        """Forget these episodes. Returns which were solved or proven; where those were seen; the
        steps that they had to go from there; and where the others ended."""
        totals = self.steps_to_goal(episodes)
        seen, order = self.forget(episodes.ids), np.argsort(episodes.ids)
        rows = order[np.searchsorted(episodes.ids[order], seen.ids)]
        left, is_solved = totals[rows] - seen.steps, np.isfinite(totals[rows])
        is_stall = ~is_solved & (seen.steps == episodes.lengths[rows])
        return np.isfinite(totals), seen.places[is_solved], left[is_solved], seen.places[is_stall]

    def forget(self, ids: Ints) -> Visits:
        """Returns what had been seen of them."""
        for task in ids.tolist():
            self._progress.pop(task, None)
        seen = Visits.join(self._seen)
        is_over = np.isin(seen.ids, ids)
        self._seen = [seen[~is_over]]
        return seen[is_over]

    def snapshot(self) -> Snapshot:
        seen = Visits.join(self._seen)
        return {
            "watched": list(self._progress),
            "progress": np.array([astuple(each) for each in self._progress.values()], dtype=float),
            "seen": {"ids": seen.ids, "clock": seen.steps, "places": seen.places},
        }

    def restore(self, snapshot: Snapshot) -> None:
        self._seen = [Visits(*(snapshot["seen"][key] for key in ("ids", "clock", "places")))]
        rows = zip(snapshot["watched"], snapshot["progress"].tolist(), strict=True)
        self._progress = {task: _Progress(*row) for task, row in rows}
