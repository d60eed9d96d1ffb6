"""Handing a generator's tasks to workers, and their episodes back to it.

The generator stays in one process, behind a `TaskServer`. Each worker, be it a Ray actor or an env
in another trainer's vector env, takes its tasks from a `TaskQueue` that is filled ahead of need.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from goal_curriculum.core.arrays import Ints
from goal_curriculum.core.errors import require
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.rollouts.trajectories import Trajectories
from goal_curriculum.core.tasks import Episodes, Tasks


def credit(
    generator: StateGenerator, finished: Sequence[Episodes], trajectories: Sequence[Trajectories]
) -> Episodes:
    """Tell the generator of finished episodes, in one batch, which is returned."""
    episodes = Episodes.join(finished) if finished else Episodes.none()
    generator.update(episodes)
    if trajectories:
        generator.watch(episodes, Trajectories.join(trajectories))
    return episodes


class TaskQueue:
    """A worker's prefetched tasks, oldest first."""

    def __init__(self) -> None:
        self.tasks = Tasks.none()

    def __len__(self) -> int:
        return len(self.tasks)

    def add(self, tasks: Tasks) -> None:
        self.tasks = Tasks.join([self.tasks, tasks])

    def take(self, count: int) -> Tasks | None:
        """The next `count` tasks, or None if there are fewer."""
        if count > len(self):
            return None
        taken, self.tasks = self.tasks[:count], self.tasks[count:]
        return taken


class TaskServer:
    """Each task that it issues is later either credited or withdrawn, once."""

    def __init__(self, generator: StateGenerator) -> None:
        self.generator = generator
        self._outstanding: Counter[int] = Counter()

    @property
    def outstanding(self) -> Ints:
        """The ids of the tasks that workers have queued or are playing."""
        return np.array(list(self._outstanding.elements()), dtype=np.int64)

    def issue(self, count: int) -> Tasks:
        tasks = self.generator.propose(count)
        require(
            len(tasks) == count, f"the generator gave {len(tasks)} tasks when asked for {count}"
        )
        self._outstanding.update(tasks.ids.tolist())
        return tasks

    def credit(
        self, finished: Sequence[Episodes], trajectories: Sequence[Trajectories]
    ) -> Episodes:
        episodes = credit(self.generator, finished, trajectories)
        self._outstanding -= Counter(episodes.ids.tolist())
        return episodes

    def withdraw(self, ids: Ints) -> None:
        """These tasks will have no episode."""
        self._outstanding -= Counter(ids.tolist())
        self.generator.withdraw(ids)
