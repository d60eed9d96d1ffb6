"""Random walks that find out for themselves how to move a body, and how much walking pays."""

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints, Snapshot
from goal_curriculum.core.rollouts.sandbox import Actor
from goal_curriculum.generators.simple import weighted_rows

WALKS = 16
MOST_STEPS = 100
HOLDS = np.array([1, 3, 9, 27, 81])
"""For how many steps a walk may hold each action. A ball goes furthest under one long push, and a
legged body under quick ones."""
LEAST_USE = 0.05


class RandomWalks:
    """Walks earn their steps: `share` of the training steps while all of them find new places,
    and a twentieth of that when none does."""

    def __init__(self, horizon: int, share: float) -> None:
        self.steps, self._share = int(np.clip(horizon // 2, 1, MOST_STEPS)), share
        self._cost = WALKS * self.steps
        self._credit, self._use = float(self._cost), 1.0
        self._finds = np.ones(len(HOLDS))
        """New states per walk, for each hold."""

    def earn(self, training_steps: int) -> None:
        self._credit += self._share * max(self._use, LEAST_USE) * training_steps

    def planned_steps(self) -> int:
        return self._cost if self._credit >= self._cost else 0

    def set_out(self, actions: int, rng: np.random.Generator) -> tuple[Actor, Ints]:
        """Pay for one round of walks. Returns their actor, and which hold each walk has."""
        self._credit = min(self._credit - self._cost, self._cost)
        probabilities = (self._finds / self._finds.max()) ** 2 + LEAST_USE
        kinds, held = (
            weighted_rows(np.cumsum(probabilities), WALKS, rng),
            np.zeros((WALKS, actions)),
        )

        def actor(step: int, rows: Ints, inputs: Floats) -> Floats:
            due = rows[step % HOLDS[kinds[rows]] == 0]
            held[due] = rng.uniform(-1, 1, (len(due), actions))
            return held[rows]

        return actor, kinds

    def report(self, kinds: Ints, found: Ints) -> None:
        for kind, count in zip(kinds, found, strict=True):
            self._finds[kind] += 0.1 * (max(count, 1e-3) - self._finds[kind])
        self._use += 0.3 * (float(np.mean(found > 0)) - self._use)

    def snapshot(self) -> Snapshot:
        return {"credit": self._credit, "use": self._use, "finds": self._finds.copy()}

    def restore(self, snapshot: Snapshot) -> None:
        self._credit, self._use = snapshot["credit"], snapshot["use"]
        self._finds = snapshot["finds"].copy()
