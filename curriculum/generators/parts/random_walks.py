"""How often a generator walks, and random walks that adapt to the body that they move."""

import numpy as np

from goal_curriculum.core.arrays import Ints
from goal_curriculum.core.rollouts.rollout import Controller
from goal_curriculum.core.rollouts.sandbox import random_actor
from goal_curriculum.core.state import Stateful
from goal_curriculum.generators.parts.sampling import weighted_rows

WALKS = 16
MOST_STEPS = 100
HOLDS = np.array([1, 3, 9, 27, 81])
"""For how many steps a walk may hold each action. A ball goes furthest under one long push, and a
legged body under quick ones."""
LEAST_SHARE = 0.05


class WalkBudget:
    """Training earns `credit` in steps, and each round of walks spends `cost` of it.

    At most `carry` is left after a round: episodes that time out together would otherwise cause a
    burst of walks. The first round is free.
    """

    def __init__(self, cost: int, carry: float) -> None:
        self.cost, self._carry, self.credit = cost, carry, float(cost)

    def planned_steps(self) -> int:
        return self.cost if self.credit >= self.cost else 0

    def spend(self) -> None:
        self.credit = min(self.credit - self.cost, self._carry)


class RandomWalks(Stateful):
    """Rounds of walks that favour the action repeats which find the most new states.

    Args:
        horizon: Of an episode. A walk is half as long, up to `MOST_STEPS`.
        share: Walking steps per training step while every walk finds something new. When none
            does, they get a twentieth of it.
    """

    state_fields = "credit=budget.credit use=_hit_rate _finds"

    def __init__(self, horizon: int, share: float) -> None:
        self.steps, self._share = int(np.clip(horizon // 2, 1, MOST_STEPS)), share
        self.budget = WalkBudget(WALKS * self.steps, carry=WALKS * self.steps)
        self._hit_rate = 1.0
        """The share of recent walks that found a new state."""
        self._finds = np.ones(len(HOLDS))
        """New states per walk, for each hold."""

    def earn(self, training_steps: int) -> None:
        self.budget.credit += self._share * max(self._hit_rate, LEAST_SHARE) * training_steps

    def begin(self, actions: int, rng: np.random.Generator) -> tuple[Controller, Ints]:
        """Pay for one round of walks. Returns their actor, and each walk's row of `HOLDS`."""
        self.budget.spend()
        probabilities = (self._finds / self._finds.max()) ** 2 + LEAST_SHARE
        kinds = weighted_rows(np.cumsum(probabilities), WALKS, rng)
        return random_actor((WALKS, actions), rng, HOLDS[kinds]), kinds

    def report(self, kinds: Ints, found: Ints) -> None:
        """Learn from the number of new states that each walk of the round `found`."""
        for kind, count in zip(kinds, found, strict=True):
            self._finds[kind] += 0.1 * (max(count, 1e-3) - self._finds[kind])
        self._hit_rate += 0.3 * (float(np.mean(found > 0)) - self._hit_rate)
