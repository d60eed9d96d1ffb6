"""Collecting a batch on Ray actors, for one learner and one curriculum in this process."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from goal_curriculum.algos.networks.layers import cpu_copy
from goal_curriculum.core.arrays import Ints, Snapshot
from goal_curriculum.core.errors import TrainingError, require
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.learning import Actor, Policy, Transitions
from goal_curriculum.core.rollouts.collector import ON_WORKERS, Collected, outstanding_ids, reviewed
from goal_curriculum.core.rollouts.task_server import TaskQueue, TaskServer
from goal_curriculum.core.state import saved
from goal_curriculum.core.tasks import Episodes
from goal_curriculum.experiments.distributed.rollout_worker import (
    RolloutRequest,
    RolloutResult,
    RolloutWorker,
)
from goal_curriculum.experiments.distributed.sent_code import code_of, names_in
from goal_curriculum.experiments.settings.run_inputs import packed
from goal_curriculum.experiments.settings.schema import Settings

MAX_DEATHS_IN_A_ROW = 3
SPARE_TASKS = 4
START_SECONDS = 300
REVIEWED_STEPS = 64
"""The longest request if the generator reviews episodes, since its answer waits for the next."""


def _no_ids() -> Ints:
    return np.empty(0, dtype=np.int64)


@dataclass
class _WorkerSlot:
    """Some of the simulations, and all that is needed to give them to another worker."""

    simulations: int
    actor: Any = None
    opening: Any = None
    queue: TaskQueue = field(default_factory=TaskQueue)
    running_ids: Ints = field(default_factory=_no_ids)
    stops: dict[int, float] = field(default_factory=dict)
    tasks_per_step: float = 0.0
    pieces: list[Transitions] = field(default_factory=list)
    deaths: int = 0

    @property
    def steps_taken(self) -> int:
        return sum(len(piece.rewards) for piece in self.pieces)


class RemoteExploration:
    """The learner gets the same batch as from `BatchedGoalStartExploration`: every simulation for
    the same number of steps, all under the present policy. Ray must be connected."""

    def __init__(self, settings: Settings, generator: StateGenerator) -> None:
        import ray

        self._ray, self.generator, run = ray, generator, settings.run
        self._server = TaskServer(generator)
        self._files, self._cpus = packed(settings), run.threads or 1
        self._code = code_of(names_in(settings))
        nodes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
        room = int(sum(cpus // self._cpus for cpus in nodes))
        require(
            run.workers <= room,
            f"the cluster has room for {room} workers of {self._cpus} CPU, not {run.workers}",
        )
        shares = np.array_split(np.arange(run.simulations), run.workers)
        self.slots = [_WorkerSlot(len(share)) for share in shares]

    def collect(
        self, explorer: Actor, rng: np.random.Generator, length: int
    ) -> tuple[Transitions, Episodes]:
        parameters, finished = saved(explorer.policy), []
        while busy := [slot for slot in self.slots if slot.steps_taken < length]:
            calls = []
            for slot in busy:
                if slot.actor is None:
                    self._spawn(slot, explorer.policy)
                calls.append(self._request(slot, parameters, length - slot.steps_taken, rng))
            results = list(filter(None, map(self._receive, busy, calls)))
            episodes = [each for result in results for each in result.finished]
            trajectories = [each for result in results for each in result.trajectories]
            finished.append(self._server.credit(episodes, trajectories))
        shares = [_joined(slot.pieces, axis=0) for slot in self.slots]
        for slot in self.slots:
            slot.pieces = []
        return _joined(shares, axis=1), Episodes.join(finished)

    def _spawn(self, slot: _WorkerSlot, policy: Policy) -> None:
        """A replacement reserves no CPU: its predecessor's may be gone with the machine."""
        kind = self._ray.remote(RolloutWorker)
        cpus = 0 if slot.opening else self._cpus
        slot.actor = kind.options(num_cpus=cpus, scheduling_strategy="SPREAD").remote()
        replica, watches = cpu_copy(policy), self.generator.watches
        slot.opening = slot.actor.open.remote(
            self._files, self._code, replica, slot.simulations, watches
        )

    def _request(
        self, slot: _WorkerSlot, parameters: Snapshot, steps: int, rng: np.random.Generator
    ) -> Any:
        """A short queue keeps the tasks fresh, and one that runs out only costs another call."""
        reviews = self.generator.reviews
        steps = min(steps, REVIEWED_STEPS) if reviews else steps
        waiting = slot.simulations - len(slot.running_ids)
        missing = waiting + int(1.5 * slot.tasks_per_step * steps) + SPARE_TASKS - len(slot.queue)
        if missing > 0:
            slot.queue.add(self._server.issue(missing))
        seed = int(rng.integers(2**63))
        request = RolloutRequest(parameters, slot.queue, reviews, slot.stops, steps, seed)
        return slot.actor.play.remote(request)

    def _receive(self, slot: _WorkerSlot, call: Any) -> Collected | None:
        """None if the worker has died."""
        errors = self._ray.exceptions
        if not self._ray.wait([slot.opening], timeout=START_SECONDS)[0]:
            raise TrainingError(f"no worker started in {START_SECONDS} s; is the cluster busy?")
        try:
            result: RolloutResult = self._ray.get([slot.opening, call])[1]
        except errors.RayTaskError as error:
            raise TrainingError(f"a worker failed: {error.cause!r}") from error
        except errors.RayError:
            self._drop_worker(slot)
            return None
        batch, finished, _ = result.collected
        slot.pieces.append(batch)
        slot.queue, slot.running_ids, slot.deaths = result.queue, result.running_ids, 0
        slot.tasks_per_step = sum(map(len, finished)) / len(batch.rewards)
        for running in result.to_review:
            ends, steps = reviewed(self.generator, running)
            slot.stops = dict(zip(running.ids[ends].tolist(), steps[ends].tolist(), strict=True))
        return result.collected

    def _drop_worker(self, slot: _WorkerSlot) -> None:
        """Its running episodes are lost. For the learner they end as at a time limit."""
        slot.deaths += 1
        if slot.deaths >= MAX_DEATHS_IN_A_ROW:
            raise TrainingError(f"{slot.deaths} workers in a row died before they delivered")
        self._ray.kill(slot.actor)  # It may be only its result that was lost.
        self._server.withdraw(slot.running_ids)
        slot.actor, slot.running_ids, slot.stops = None, _no_ids(), {}
        if slot.pieces:
            last = slot.pieces[-1]
            truncated = np.vstack([last.truncated[:-1], ~last.terminated[-1:]])
            slot.pieces[-1] = last._replace(truncated=truncated)

    def snapshot(self) -> Snapshot:
        return {ON_WORKERS: self._server.outstanding}

    def restore(self, snapshot: Snapshot) -> None:
        """Episodes begin anew, so the generator, once restored, takes their tasks back."""
        self.generator.withdraw(outstanding_ids(snapshot))


def _joined(parts: list[Transitions], axis: int) -> Transitions:
    return Transitions(*(np.concatenate(column, axis) for column in zip(*parts, strict=True)))
