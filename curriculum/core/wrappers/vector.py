"""One curriculum for all the workers of a vector env.

Workers hold a few tasks in a queue, so they can reset at any moment, and are visited only when one
may run out. When that happens depends on the episodes alone, so a seed repeats a run even with
workers in other processes.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Bools
from goal_curriculum.core.errors import require
from goal_curriculum.core.rollouts.task_server import TaskQueue
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.core.wrappers.reset import Info
from goal_curriculum.core.wrappers.trainer_server import TrainerServer
from goal_curriculum.core.wrappers.trainer_wrappers import (
    Outermost,
    TrainerWrappers,
    Transparent,
    VectorWrappers,
)
from goal_curriculum.core.wrappers.worker import Report

PREFETCHED_STEPS = 512
"""A worker's queue lasts about this long. More makes visits rarer, and tasks staler."""
PREFETCHED_TASKS = 2, 32


class Workers(Protocol):
    """How one library's vector env reaches its `WorkerWrapper`s."""

    @property
    def num_envs(self) -> int: ...

    def call_workers(self, method: str, *arguments: Any) -> Sequence[Any]: ...

    def send_tasks(self, tasks: list[Tasks | None]) -> None:
        """Set each worker's `incoming_tasks`."""

    def trainer_wrappers(self) -> TrainerWrappers: ...


class Connection:
    """Keeps the task queues of one vector env from running empty."""

    def __init__(self, server: TrainerServer, workers: Workers) -> None:
        require(
            all(workers.call_workers("has_wrapper_attr", "incoming_tasks")),
            "the workers must come from curriculum.make_env, or be wrapped in curriculum.follow",
        )
        self._server, self._workers = server, workers
        self._resets_left = np.zeros(workers.num_envs, dtype=np.int64)
        """How often each worker can surely reset before the next visit."""
        self._mean_length, self._has_visited = float(PREFETCHED_STEPS), False
        server.connect(self)

    @property
    def has_trained(self) -> bool:
        return bool(self._server.clients.get(self))

    def trainer_wrappers(self) -> TrainerWrappers:
        return self._workers.trainer_wrappers()

    def reports(self, recall: bool) -> Sequence[Report]:
        reports = self._workers.call_workers("task_report", recall)
        for report in reports:
            for episode in report.episodes:
                self._mean_length += 0.05 * (episode.lengths.item() - self._mean_length)
        return reports

    def visit(self) -> None:
        """Collect the workers' episodes, and top up their queues."""
        size = np.clip(round(PREFETCHED_STEPS / self._mean_length), *PREFETCHED_TASKS)
        queued = np.array([report.queued for report in self._server.collect(self)])
        missing = np.maximum(size - queued, 0)
        if missing.any():
            issued = TaskQueue()
            issued.add(self._server.issue(int(missing.sum())))
            self._workers.send_tasks([issued.take(count) if count else None for count in missing])
        self._resets_left, self._has_visited = queued + missing, True

    def refill(self) -> None:
        if self._has_visited:
            self.visit()

    def before_reset(self) -> None:
        # Where workers reset a step after their episode's end, the count can be one too high.
        if self._resets_left.min() < 2:
            self.visit()

    def after(self, ended: Bools | bool) -> None:
        """These workers were reset, or their episodes ended: each has used a task or soon will."""
        self._resets_left -= ended
        if self._resets_left.min() < 1:
            self.visit()

    def close(self) -> None:
        self._server.disconnect(self)


class ServedVectorEnv(Transparent, gym.vector.VectorWrapper):
    """What `Curriculum.connect` returns. It counts only endings, which every autoreset mode
    reports alike."""

    def __init__(self, envs: gym.vector.VectorEnv, server: TrainerServer) -> None:
        super().__init__(envs)
        workers: Any = envs.unwrapped
        require(hasattr(workers, "call"), "it needs a SyncVectorEnv or an AsyncVectorEnv")
        self._workers = workers
        self._outermost = Outermost(self, gym.vector.VectorWrapper)
        self.connection = Connection(server, self)
        self._workers.set_attr("shows_wrappers", [row == 0 for row in range(envs.num_envs)])

    def call_workers(self, method: str, *arguments: Any) -> Sequence[Any]:
        return self._workers.call(method, *arguments)

    def send_tasks(self, tasks: list[Tasks | None]) -> None:
        self._workers.set_attr("incoming_tasks", tasks)

    def trainer_wrappers(self) -> TrainerWrappers:
        top = self._outermost.find(self.connection.has_trained)
        return TrainerWrappers(self.call_workers("copy_wrappers")[0], VectorWrappers(top))

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self.connection.before_reset()
        reset_rows = (options or {}).get("reset_mask", True)
        result = self.env.reset(seed=seed, options=options)
        self.connection.after(reset_rows)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        step = self.env.step(actions)
        if (ended := step[2] | step[3]).any():
            self.connection.after(ended)
        return step

    def close(self, **options: Any) -> None:
        try:
            self.connection.close()
        finally:
            self.env.close(**options)
