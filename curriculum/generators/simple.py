"""Generators that do not adapt: one task, fresh draws, or a list."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from goal_curriculum.core.arrays import Ints
from goal_curriculum.core.errors import require
from goal_curriculum.core.files.task_lists import MAX_LIST_LENGTH
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.protocols import Bounds
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.generators.parts.sampling import corners_of, uniform_in, weighted_rows

Sampler = Callable[[int, np.random.Generator], Tasks]


class FixedGenerator(StateGenerator):
    """The same task for every episode: no curriculum at all.

    Args:
        task: One row of `Tasks`.
    """

    def __init__(self, task: Tasks) -> None:
        super().__init__(seed=0)
        require(len(task) == 1, f"a fixed generator takes one task, got {len(task)}")
        self.task = task

    def propose(self, count: int) -> Tasks:
        return self.task[np.zeros(count, dtype=int)]


def box(starts: Bounds | None = None, goals: Bounds | None = None) -> Sampler:
    """A sampler for `UniformGenerator` that is uniform in a box.

    Args:
        starts: The (low, high) corners for starts. Leave it out to let the environment choose.
        goals: The same for goals.
    """
    corners = {
        part: corners_of(bounds)
        for part, bounds in (("starts", starts), ("goals", goals))
        if bounds is not None
    }
    require(corners, "a box needs bounds for starts, for goals or for both")

    def sample(count: int, rng: np.random.Generator) -> Tasks:
        drawn = {part: uniform_in(box, count, rng) for part, box in corners.items()}
        return Tasks.of(drawn.get("starts"), drawn.get("goals"))

    return sample


class FreshGenerator(StateGenerator):
    """A base for generators that play each task once. It numbers what `_draw` gives."""

    state_fields = "_drawn"

    def __init__(self, seed: Seed = None) -> None:
        super().__init__(seed)
        self._drawn = 0

    @abstractmethod
    def _draw(self, count: int) -> Tasks: ...

    def propose(self, count: int) -> Tasks:
        tasks = self._draw(count)
        self._drawn += count
        return Tasks(np.arange(self._drawn - count, self._drawn), tasks.starts, tasks.goals)


class UniformGenerator(FreshGenerator):
    """A fresh draw for every episode: the baseline that a curriculum must beat.

    Args:
        sample: Gives tasks from `(count, rng)`, as `box(...)` and a world's `sample_tasks` do.
        seed: Of its random stream.
    """

    def __init__(self, sample: Sampler, seed: Seed = None) -> None:
        super().__init__(seed)
        self.sample = sample

    def _draw(self, count: int) -> Tasks:
        return self.sample(count, self.rng)


class ListGenerator(StateGenerator):
    """Draws from a fixed list of tasks.

    Args:
        tasks: The list.
        weights: Tasks are drawn in proportion to these. By default evenly.
        replace: Draw with replacement. Without, each task of positive weight comes once per pass,
            the heavier ones tending to come first; then a new pass begins.
        seed: Of its random stream.
    """

    state_fields = "_queue"

    def __init__(
        self,
        tasks: Tasks,
        weights: ArrayLike | None = None,
        replace: bool = True,
        seed: Seed = None,
    ) -> None:
        super().__init__(seed)
        require(
            1 <= len(tasks) <= MAX_LIST_LENGTH,
            f"a list holds 1 to {MAX_LIST_LENGTH:,} tasks, got {len(tasks):,}",
        )
        given = np.ones(len(tasks)) if weights is None else np.asarray(weights, dtype=float)
        require(given.shape == (len(tasks),), f"got {given.size} weights for {len(tasks)} tasks")
        require(
            np.isfinite(given).all() and given.min() >= 0 and given.max() > 0,
            "weights must be finite, none negative and at least one positive",
        )
        self.tasks, self.replace = tasks[given > 0], replace
        self._weights = given[given > 0] / given.max()
        self._cumulative = np.cumsum(self._weights)
        self._queue: Ints = np.empty(0, dtype=np.int64)

    def propose(self, count: int) -> Tasks:
        if self.replace:
            return self.tasks[weighted_rows(self._cumulative, count, self.rng)]
        while len(self._queue) < count:
            # Sorting by exponential arrival times is a weighted draw without replacement.
            arrivals = self.rng.exponential(size=len(self.tasks)) / self._weights
            self._queue = np.concatenate([self._queue, np.argsort(arrivals)])
        rows, self._queue = self._queue[:count], self._queue[count:]
        return self.tasks[rows]
