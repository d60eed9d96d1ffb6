"""One machine's share of a run's simulations. It has a copy of the policy, and no curriculum."""

import copy
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from goal_curriculum.algos.networks.layers import keep_torch_on_one_thread
from goal_curriculum.core.arrays import Bools, Ints, Snapshot
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.learning import SharedPolicy, Transitions
from goal_curriculum.core.rollouts.collector import BatchedGoalStartExploration
from goal_curriculum.core.rollouts.trajectories import Detail, Trajectories
from goal_curriculum.core.tasks import Episodes, Running, Tasks
from goal_curriculum.experiments.building.assembly import world_for
from goal_curriculum.experiments.distributed.sent_code import Code
from goal_curriculum.experiments.settings.run_inputs import Files, unpacked


class RolloutRequest(NamedTuple):
    parameters: Snapshot
    hand: Tasks
    """Tasks for the episodes that begin. The worker comes back early if they run out."""
    stops: Ints
    """The ids of running episodes that the curriculum wants ended."""
    length: int
    seed: int


class RolloutResult(NamedTuple):
    batch: Transitions
    episodes: Episodes
    paths: list[Trajectories]
    reviews: list[Running]
    used: int
    """How many tasks it took from the hand."""
    running_ids: Ints


class _Relay(StateGenerator):
    """Stands in for the curriculum: it deals from a hand, and keeps what it is told."""

    def __init__(self, watches: Detail | None, reviews: bool) -> None:
        super().__init__(seed=0)
        self.watches, self.reviews = watches, reviews

    def take(self, order: RolloutRequest) -> None:
        self.hand, self._stops = order.hand, order.stops
        self.paths: list[Trajectories] = []
        self.seen: list[Running] = []

    def propose(self, count: int) -> Tasks:
        tasks, self.hand = self.hand[:count], self.hand[count:]
        return tasks

    def review(self, running: Running) -> Bools:
        self.seen.append(running)
        return np.isin(running.ids, self._stops)

    def update(self, episodes: Episodes) -> None:
        """`collect` returns them."""

    def watch(self, episodes: Episodes, trajectories: Trajectories) -> None:
        self.paths.append(trajectories)


class RolloutWorker:
    def open(
        self,
        files: Files,
        code: Code,
        policy: SharedPolicy,
        count: int,
        watches: Detail | None,
        reviews: bool,
    ) -> None:
        """Not the constructor, whose errors Ray would report as the worker's death."""
        keep_torch_on_one_thread()
        code.install()
        self._place = tempfile.TemporaryDirectory()
        settings = unpacked(files, Path(self._place.name))
        # Arrays that come through Ray are read-only.
        self._policy, self._relay = copy.deepcopy(policy), _Relay(watches, reviews)
        self._exploration = BatchedGoalStartExploration(
            world_for(settings), self._relay, count, settings.reward
        )

    def play(self, order: RolloutRequest) -> RolloutResult:
        relay, rng = self._relay, np.random.default_rng(order.seed)
        relay.take(order)
        self._policy.fetch(order.parameters)
        batch, episodes = self._exploration.collect(
            self._policy, rng, order.length, len(order.hand)
        )
        used, running = len(order.hand) - len(relay.hand), self._exploration.running_ids
        return RolloutResult(batch, episodes, relay.paths, relay.seen, used, running)
