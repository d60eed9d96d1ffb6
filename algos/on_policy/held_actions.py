"""Exploring with actions that are each held for several steps (Metelli et al. 2020).

Independent noise mostly cancels in a body that responds slowly. Held, it carries further, and the
learner has fewer decisions to go through.
"""

from typing import Self

import numpy as np

from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.core.arrays import Floats, Rows
from goal_curriculum.core.learning import Actor, StatefulPolicy
from goal_curriculum.core.protocols import ALL
from goal_curriculum.core.state import Stateful


class HoldingPolicy(StatefulPolicy, Stateful):
    """Draws an action on every `hold`-th step of an episode, beginning with the first."""

    state_fields = "network"

    def __init__(self, network: PolicyNetwork, hold: int) -> None:
        self.network, self.hold = network, hold

    def act(self, inputs: Floats, rng: np.random.Generator | None = None) -> Floats:
        return self.network.act(inputs, rng)

    def actor(self, count: int) -> "HoldingActor":
        return HoldingActor(self, count)

    def cpu(self) -> Self:
        self.network = self.network.cpu()
        return self


class HoldingActor(Actor, Stateful):
    """Keeps each simulation's action, and the steps of its episode."""

    policy: HoldingPolicy
    state_fields = "_actions _steps"

    def __init__(self, policy: HoldingPolicy, count: int) -> None:
        super().__init__(policy, count)
        self._actions = np.zeros((count, policy.network.sizes.action), dtype=np.float32)
        self._steps = np.zeros(count, dtype=np.int64)

    def begin(self, rows: Rows) -> None:
        self._steps[rows] = 0

    def act(
        self, inputs: Floats, rng: np.random.Generator | None = None, rows: Rows = ALL
    ) -> Floats:
        actions, is_due = self._actions[rows].copy(), self._steps[rows] % self.policy.hold == 0
        if is_due.any():
            actions[is_due] = self.policy.act(inputs[is_due], rng)
        self._actions[rows] = actions
        self._steps[rows] += 1
        return actions
