"""The generator's side of a curriculum in someone else's training loop.

The generator stays in the trainer's process. Workers hold a few tasks in reserve, so they can reset
at any moment, and are visited only when one may run out. The order of the visits depends on the
episodes alone, so a seed repeats a run even with workers in other processes.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from goal_curriculum.core.arrays import Snapshot
from goal_curriculum.core.errors import require
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.rollouts.trajectories import Trajectories
from goal_curriculum.core.tasks import Episodes
from goal_curriculum.core.wrappers.trainer_wrappers import TrainerWrappers
from goal_curriculum.core.wrappers.worker import Outcome, Report, Task

RESERVE_STEPS = 512
"""A worker's reserve lasts about this long. More makes visits rarer, and tasks staler."""
RESERVE_TASKS = 2, 32


class TaskServer:
    def __init__(self, generator: StateGenerator) -> None:
        self.generator = generator
        self.training_steps, self.generator_seconds = 0, 0.0
        self.links: list[Connection] = []
        self._last_wrappers = TrainerWrappers()
        self.on_episodes: Callable[[Episodes], None] = lambda episodes: None
        self._open: Counter[int] = Counter()

    def deal(self, count: int) -> list[Task]:
        began = time.perf_counter()
        self.generator.prepare()
        while self.generator.is_preparing():
            self.generator.prepare()
        tasks = self.generator.propose(count)
        require(
            len(tasks) == count, f"the generator gave {len(tasks)} tasks when asked for {count}"
        )
        self._open.update(ids := tasks.ids.tolist())
        self.generator_seconds += time.perf_counter() - began
        return list(map(Task, ids, tasks.starts, tasks.goals))

    def credit(self, outcomes: Sequence[Outcome]) -> None:
        began = time.perf_counter()
        self._open -= Counter(outcome.task.id for outcome in outcomes)
        if unplayed := [outcome.task.id for outcome in outcomes if not outcome.length]:
            self.generator.withdraw(np.array(unplayed))
        if played := [outcome for outcome in outcomes if outcome.length]:
            tasks, *columns, paths = zip(*played, strict=True)
            episodes = Episodes(*map(np.array, (*zip(*tasks, strict=True), *columns)))
            self.generator.update(episodes)
            if self.generator.watches:
                self.generator.watch(episodes, Trajectories.join(paths))
            self.on_episodes(episodes)
        self.generator_seconds += time.perf_counter() - began

    def sync(self) -> None:
        """Hear of every episode that has ended so far."""
        for link in self.links:
            link.collect()

    def wrappers(self) -> TrainerWrappers:
        """The trainer's: those of the env that has taken most steps, or else was closed last."""
        busiest = max(reversed(self.links), key=lambda link: link.steps, default=None)
        return busiest.wrappers() if busiest else self._last_wrappers

    def drop(self, link: "Connection") -> None:
        if self.links == [link]:
            self._last_wrappers = link.wrappers()
        self.links.remove(link)

    def snapshot(self) -> Snapshot:
        self.sync()
        return {
            "generator": self.generator.snapshot(),
            "open": list(self._open.elements()),
            "training_steps": self.training_steps,
            "generator_seconds": self.generator_seconds,
        }

    def restore(self, snapshot: Snapshot) -> None:
        """Episodes that were running, then or now, are not credited."""
        for link in self.links:
            link.collect(recall=True)
        self.generator.restore(snapshot["generator"])
        self.generator.withdraw(np.array(snapshot["open"], dtype=np.int64))
        self._open.clear()
        self.training_steps = snapshot["training_steps"]
        self.generator_seconds = snapshot["generator_seconds"]

    def refill(self) -> None:
        """After `restore`, for the envs that are already running."""
        for link in self.links:
            if link.has_dealt:
                link.visit()


class Connection:
    """A dealer's line to the `WorkerWrapper`s of one vector env."""

    def __init__(
        self,
        task_server: TaskServer,
        hand_in: Callable[[bool], Sequence[Report]],
        give: Callable[[list[list[Task]]], None],
        workers: int,
        copy_wrappers: Callable[[bool], TrainerWrappers] = lambda is_settled: TrainerWrappers(),
    ) -> None:
        self.copy_wrappers, self.steps = copy_wrappers, 0
        self._task_server, self._hand_in, self._give = task_server, hand_in, give
        self._resets_left = np.zeros(workers, dtype=np.int64)
        """How often each worker can surely reset before the next visit."""
        self._episode_steps, self.has_dealt = float(RESERVE_STEPS), False
        task_server.links.append(self)

    def wrappers(self) -> TrainerWrappers:
        return self.copy_wrappers(self.steps > 0)

    def collect(self, recall: bool = False) -> Sequence[Report]:
        reports = self._hand_in(recall)
        outcomes = [outcome for report in reports for outcome in report.outcomes]
        self.steps += (steps := sum(report.steps for report in reports))
        self._task_server.training_steps += steps
        self._task_server.credit(outcomes)
        for outcome in outcomes:
            if outcome.length:
                self._episode_steps += 0.05 * (outcome.length - self._episode_steps)
        return reports

    def visit(self) -> None:
        reserve = np.clip(round(RESERVE_STEPS / self._episode_steps), *RESERVE_TASKS)
        left = np.array([report.tasks_left for report in self.collect()])
        wanted = np.maximum(reserve - left, 0)
        if wanted.any():
            tasks = iter(self._task_server.deal(int(wanted.sum())))
            self._give([[next(tasks) for _ in range(count)] for count in wanted])
        self._resets_left, self.has_dealt = left + wanted, True

    def before_reset(self) -> None:
        # Where workers reset a step after their episode's end, the count can be one too high.
        if self._resets_left.min() < 2:
            self.visit()

    def after(self, ended: np.ndarray | bool) -> None:
        """These workers were reset, or their episodes ended: each has used a task or soon will."""
        self._resets_left -= ended
        if self._resets_left.min() < 1:
            self.visit()

    def close(self) -> None:
        if self in self._task_server.links:
            self._task_server.drop(self)
            self.collect(recall=True)
