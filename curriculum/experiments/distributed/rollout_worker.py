"""One machine's share of a run's simulations. It has a copy of the policy, and no generator."""

import copy
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from goal_curriculum.algos.networks.layers import keep_torch_on_one_thread
from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot
from goal_curriculum.core.learning import Policy, actor_for
from goal_curriculum.core.rollouts.collector import Collected, Collector
from goal_curriculum.core.rollouts.task_server import TaskQueue
from goal_curriculum.core.rollouts.trajectories import Detail
from goal_curriculum.core.state import restored
from goal_curriculum.core.tasks import Running
from goal_curriculum.experiments.building.assembly import world_for
from goal_curriculum.experiments.distributed.sent_code import Code
from goal_curriculum.experiments.settings.run_inputs import Files, unpacked


class RolloutRequest(NamedTuple):
    """What a rollout worker needs for one batch: the policy's weights, tasks and a seed."""

    parameters: Snapshot
    queue: TaskQueue
    """Tasks for the episodes that begin. The worker comes back early if they run out."""
    reviews: bool
    stops: dict[int, float]
    """The running episodes that the generator, if it `reviews`, wants ended: their steps to go."""
    length: int
    seed: int


class RolloutResult(NamedTuple):
    """A rollout worker's reply: its batch, its running episodes and the tasks that it did not
    use."""

    collected: Collected
    to_review: list[Running]
    queue: TaskQueue
    """What is left of it."""
    running_ids: Ints


class RolloutWorker:
    """Plays a share of a run's simulations in another process, with a copy of the policy."""

    def open(
        self,
        files: Files,
        code: Code,
        policy: Policy,
        count: int,
        watches: Detail | None,
    ) -> None:
        """Not the constructor, whose errors Ray would report as the worker's death."""
        keep_torch_on_one_thread()
        code.install()
        self._place = tempfile.TemporaryDirectory()
        settings = unpacked(files, Path(self._place.name))
        # Arrays that come through Ray are read-only, hence the copy.
        self._actor = actor_for(copy.deepcopy(policy), count)
        self._collector = Collector(world_for(settings), count, settings.reward, watches)

    def play(self, request: RolloutRequest) -> RolloutResult:
        queue, to_review = request.queue, []

        def review(running: Running) -> tuple[Bools, Floats]:
            """The generator's answer to these comes with the next request."""
            to_review.append(running)
            steps = [request.stops.get(task, np.nan) for task in running.ids.tolist()]
            return np.isin(running.ids, list(request.stops)), np.array(steps)

        restored(self._actor.policy, request.parameters)
        rng = np.random.default_rng(request.seed)
        collected = self._collector.play(
            self._actor, rng, request.length, queue.take, review if request.reviews else None
        )
        return RolloutResult(collected, to_review, queue, self._collector.running_ids)
