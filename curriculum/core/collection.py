"""Stores of tasks that were once worth practising, replayed against forgetting."""

from collections.abc import Callable

import numpy as np
import scipy

from goal_curriculum.core.arrays import Floats, Ints
from goal_curriculum.core.errors import require
from goal_curriculum.core.labels import Label, Labelled
from goal_curriculum.core.state import Stateful
from goal_curriculum.core.tasks import Tasks


def spaced_rows(points: Floats, spacing: float) -> Ints:
    """Greedy thinning: going down the rows, those that have no kept row within `spacing`."""
    keep, tree = np.ones(len(points), dtype=bool), scipy.spatial.KDTree(points)
    gaps = tree.query(points, [2], distance_upper_bound=2 * spacing)[0][:, 0]
    for row in np.flatnonzero(gaps < 1.001 * spacing).tolist():  # The others need no search.
        if keep[row]:
            keep[tree.query_ball_point(points[row], spacing)] = False
            keep[row] = True
    return np.flatnonzero(keep)


def _start_and_goal(tasks: Tasks) -> Floats:
    return np.hstack([tasks.starts, tasks.goals])


class StateCollection(Stateful):
    """A store of good tasks, thinned by distance, for replay (Florensa et al. 2017).

    Args:
        spacing: The least distance between stored tasks. 0 keeps every distinct task.
        locate: Gives the points between which that is measured. By default start and goal together.
        capacity: Past this many tasks, the oldest leave.
    """

    state_fields = "tasks _points"

    def __init__(
        self,
        spacing: float = 0.0,
        locate: Callable[[Tasks], Floats] = _start_and_goal,
        capacity: int = 100_000,
    ) -> None:
        require(spacing >= 0, f"spacing must not be negative, got {spacing}")
        require(capacity >= 1, f"capacity must be at least 1, got {capacity}")
        self.spacing, self.locate, self.capacity = spacing, locate, capacity
        self.tasks = Tasks.none()
        self._points: Floats = np.empty((0, 0))

    def __len__(self) -> int:
        return len(self.tasks)

    def append(self, tasks: Tasks) -> None:
        """Store the tasks that are new, and far enough from the others."""
        firsts = np.unique(tasks.keys(), return_index=True)[1]
        new = tasks[np.setdiff1d(firsts, self._match(tasks)[1])]
        if len(new) == 0:
            return
        points = self.locate(new)
        rows = self._spaced_apart(points) if self.spacing else np.arange(len(new))
        self._store(new[rows], points[rows])

    def _spaced_apart(self, points: Floats) -> Ints:
        rows = np.arange(len(points))
        if len(self):
            # An unbalanced tree is built several times faster, and is asked only a few questions.
            tree = scipy.spatial.KDTree(self._points, 256, compact_nodes=False, balanced_tree=False)
            rows = rows[tree.query(points)[0] > self.spacing]
        return rows[spaced_rows(points[rows], self.spacing)]

    def _store(self, tasks: Tasks, points: Floats) -> None:
        stored_points = self._points.reshape(len(self), points.shape[1])
        self.tasks = Tasks.join([self.tasks, tasks])[-self.capacity :]
        self._points = np.vstack([stored_points, points])[-self.capacity :]

    def _match(self, tasks: Tasks) -> tuple[Ints, Ints]:
        """Rows of the collection, and the first rows of `tasks` that hold the same task."""
        rows = np.flatnonzero(np.isin(self.tasks.ids, tasks.ids))
        if len(rows) == 0:
            return rows, rows
        _, here, other = np.intersect1d(self.tasks[rows].keys(), tasks.keys(), return_indices=True)
        return rows[here], other

    def update(self, labelled: Labelled) -> None:
        """Learn from a round of labels: the good tasks are stored."""
        self.append(labelled.having(Label.GOOD).tasks)

    def sample(self, count: int, rng: np.random.Generator, replace: bool = False) -> Tasks:
        """Uniform draws. There are fewer than `count` if the collection runs out."""
        if not replace or len(self) == 0:
            count = min(count, len(self))
        return self.tasks[rng.choice(len(self), count, replace=replace)]


class ProgressCollection(StateCollection):
    """A `StateCollection` that replays the tasks whose success rate p has lately changed most.

        Q ← α (p − p_before) + (1 − α) Q,    from Q = 0 and p_before = 0

    This is the online teacher of Matiisen et al. (2017). Falling success counts as much as rising.

    Args:
        spacing: The least distance between stored tasks. 0 keeps every distinct task.
        locate: Gives the points between which that is measured. By default start and goal together.
        capacity: Past this many tasks, the oldest leave.
        random_share: The share of a sample that is uniform. The rest are the tasks of greatest |Q|.
        smoothing: α, the weight of the newest change.
    """

    state_fields = "progress _rates"

    def __init__(
        self,
        spacing: float = 0.0,
        locate: Callable[[Tasks], Floats] = _start_and_goal,
        capacity: int = 100_000,
        random_share: float = 0.5,
        smoothing: float = 0.3,
    ) -> None:
        super().__init__(spacing, locate, capacity)
        require(0 <= random_share <= 1, f"random_share must be from 0 to 1, got {random_share}")
        require(0 < smoothing <= 1, f"smoothing must be over 0 and at most 1, got {smoothing}")
        self.random_share, self.smoothing = random_share, smoothing
        self.progress: Floats = np.empty(0)
        self._rates: Floats = np.empty(0)

    def _store(self, tasks: Tasks, points: Floats) -> None:
        super()._store(tasks, points)
        self.progress, self._rates = (
            np.append(each, np.zeros(len(tasks)))[-self.capacity :]
            for each in (self.progress, self._rates)
        )

    def update(self, labelled: Labelled) -> None:
        super().update(labelled)
        tried = labelled.tried
        rows, seen = self._match(tried.tasks)
        change = tried.rates[seen] - self._rates[rows]
        self.progress[rows] += self.smoothing * (change - self.progress[rows])
        self._rates[rows] = tried.rates[seen]

    def sample(self, count: int, rng: np.random.Generator, replace: bool = False) -> Tasks:
        ranked = np.argsort(-np.abs(self.progress), kind="stable")
        best = ranked[: count - int(self.random_share * count)]
        others = ranked if replace else ranked[len(best) :]
        missing = count - len(best)
        if not replace or len(self) == 0:
            missing = min(missing, len(others))
        return self.tasks[np.concatenate([best, rng.choice(others, missing, replace=replace)])]
