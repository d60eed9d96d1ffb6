"""An even sample of all the rows that a run has seen, in bounded memory."""

import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.state import Stateful


class Reservoir(Stateful):
    """The n-th row takes a random place with probability capacity / n (Vitter 1985)."""

    state_fields = "rows _seen"

    def __init__(self, capacity: int, width: int) -> None:
        self.rows, self._capacity, self._seen = np.empty((0, width), np.float32), capacity, 0

    def add(self, rows: Floats, rng: np.random.Generator) -> None:
        first, later = np.split(rows, [self._capacity - len(self.rows)])
        if len(first):
            self.rows = np.vstack([self.rows, first], dtype=np.float32)
        self._seen += len(rows)
        places = rng.integers(self._seen - np.arange(len(later))[::-1])
        self.rows[places[places < self._capacity]] = later[places < self._capacity]

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.rows[rng.integers(len(self.rows), size=count)]
