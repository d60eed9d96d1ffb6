"""One generator for the starts and another for the goals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot, evenly_spread
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.labels import Labelled
from goal_curriculum.core.rollouts.trajectories import Trajectories
from goal_curriculum.core.tasks import Episodes, Part, Running, Tasks

SHOWN_GOALS = 500


class PairedGenerator(StateGenerator):
    """Each hears of every episode as one on its own task, whatever the other one chose."""

    def __init__(self, starts: StateGenerator, goals: StateGenerator) -> None:
        super().__init__(seed=0)
        self.starts, self.goals = starts, goals
        self.diagnostics = (*starts.diagnostics, *(f"goals_{name}" for name in goals.diagnostics))
        self.watches = starts.watches or goals.watches
        self._drawn = 0
        self._running_ids = np.empty(0, dtype=np.int64)
        self._running = [Tasks.none(), Tasks.none()]
        """The tasks that the two generators gave to the episodes of `_running_ids`."""

    def planned_steps(self) -> int:
        return self.starts.planned_steps() + self.goals.planned_steps()

    def prepare(self) -> None:
        self.starts.prepare()
        self.goals.prepare()

    def is_preparing(self) -> bool:
        return self.starts.is_preparing() or self.goals.is_preparing()

    def start_within(self, steps: int) -> None:
        self.starts.start_within(steps // 2)
        self.goals.start_within(steps // 2)

    def propose(self, count: int) -> Tasks:
        halves = self.starts.propose(count), self.goals.propose(count)
        ids = self._drawn + np.arange(count)
        self._drawn += count
        self._running_ids = np.concatenate([self._running_ids, ids])
        self._running = [Tasks.join(pair) for pair in zip(self._running, halves, strict=True)]
        return Tasks(ids, *self._combined(*halves))

    def _combined(self, of_starts: Tasks, of_goals: Tasks) -> tuple[Floats, Floats]:
        return of_starts.starts, of_goals.goals

    def update(self, episodes: Episodes) -> None:
        rows = np.searchsorted(self._running_ids, episodes.ids)
        outcome = episodes.success, episodes.lengths, episodes.returns, episodes.ends
        for generator, tasks in zip((self.starts, self.goals), self._running, strict=True):
            generator.update(Episodes.on(tasks[rows], *outcome))
        self._forget(episodes.ids)

    def withdraw(self, ids: Ints) -> None:
        rows = np.searchsorted(self._running_ids, ids)
        for generator, tasks in zip((self.starts, self.goals), self._running, strict=True):
            generator.withdraw(tasks.ids[rows])
        self._forget(ids)

    def _forget(self, ids: Ints) -> None:
        going = ~np.isin(self._running_ids, ids)
        self._running_ids = self._running_ids[going]
        self._running = [tasks[going] for tasks in self._running]

    def watch(self, episodes: Episodes, trajectories: Trajectories) -> None:
        self.starts.watch(episodes, trajectories)
        self.goals.watch(episodes, trajectories)

    def labelled(self) -> Labelled:
        """The start generator's tasks. The goals are among the `details`."""
        return self.starts.labelled()

    def figures(self) -> dict[str, float]:
        of_goals = {f"goals_{name}": value for name, value in self.goals.figures().items()}
        return self.starts.figures() | of_goals

    def details(self) -> Snapshot:
        labelled = self.goals.labelled()
        shown = labelled[evenly_spread(len(labelled), SHOWN_GOALS)]
        goals = {"paired_goals": {"places": shown.goals, "labels": shown.labels}}
        return self.goals.details() | self.starts.details() | goals

    def snapshot(self) -> Snapshot:
        return {
            "start_generator": self.starts.snapshot(),
            "goal_generator": self.goals.snapshot(),
            "drawn": self._drawn,
            "running_ids": self._running_ids,
            "running_starts": self._running[0].columns(),
            "running_goals": self._running[1].columns(),
        }

    def restore(self, snapshot: Snapshot) -> None:
        self.starts.restore(snapshot["start_generator"])
        self.goals.restore(snapshot["goal_generator"])
        self._drawn, self._running_ids = snapshot["drawn"], snapshot["running_ids"]
        self._running = [Tasks(**snapshot[name]) for name in ("running_starts", "running_goals")]


class FromOwnStarts(PairedGenerator):
    """A goal generator in a task that draws its own starts. Only the goals are of interest."""

    def __init__(self, starts: StateGenerator, goals: StateGenerator) -> None:
        super().__init__(starts, goals)
        self.diagnostics, self.reviews = goals.diagnostics, goals.reviews

    def review(self, running: Running) -> Bools:
        own_ids = self._running[1].ids[np.searchsorted(self._running_ids, running.ids)]
        return self.goals.review(replace(running, ids=own_ids))

    def labelled(self) -> Labelled:
        return self.goals.labelled()

    def details(self) -> Snapshot:
        return self.goals.details()

    def figures(self) -> dict[str, float]:
        return self.goals.figures()


class FilledIn(FromOwnStarts):
    """`chooser` may give the `parts`. All else comes from the task's own draws."""

    def __init__(self, own: StateGenerator, chooser: StateGenerator, parts: Sequence[Part]) -> None:
        super().__init__(own, chooser)
        self._parts = parts

    def _combined(self, own: Tasks, chosen: Tasks) -> tuple[Floats, Floats]:
        return (
            chosen.starts if chosen.starts.size and "starts" in self._parts else own.starts,
            chosen.goals if chosen.goals.size and "goals" in self._parts else own.goals,
        )
