"""The latest steps of every simulation, in the order in which they were taken."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from goal_curriculum.core.arrays import Ints, Snapshot
from goal_curriculum.core.errors import require

MAX_BYTES = 16 * 2**30


def with_room(ring: NDArray[Any], rows: int, most: int) -> NDArray[Any]:
    """`ring`, or a copy with room for `rows`. A buffer doubles as it fills, up to `most` rows, so
    one that is larger than the run costs no memory."""
    if len(ring) >= min(rows, most):
        return ring
    larger = np.zeros((min(2 * rows, most), *ring.shape[1:]), ring.dtype)
    larger[: len(ring)] = ring
    return larger


class StepRing:
    """Named columns, each [slot, simulation, ...]. Time t is in slot t mod `slots`."""

    def __init__(self, steps: int, simulations: int, least_slots: int, row_size: int) -> None:
        self.slots = max(steps // simulations, least_slots)
        size = 4 * self.slots * simulations * row_size
        require(size <= MAX_BYTES, "buffer_steps would take over 16 GB; lower it")
        self.columns: dict[str, NDArray[Any]] = {}
        self.written = 0

    def __len__(self) -> int:
        return min(self.written, self.slots)

    def add(self, **columns: NDArray[Any]) -> None:
        for name, column in columns.items():
            times = self.written + np.arange(len(column))
            ring = self.columns.get(name, column[:0])
            self.columns[name] = with_room(ring, self.written + len(column), self.slots)
            self.columns[name][times % self.slots] = column
        self.written += len(column)

    def slots_in_order(self) -> Ints:
        """Oldest first."""
        return np.arange(self.written - len(self), self.written) % self.slots

    def snapshot(self) -> Snapshot:
        """The ring is not copied, which would double the memory: save this before adding more."""
        filled = {name: column[: len(self)] for name, column in self.columns.items()}
        return {"columns": filled, "written": self.written}

    def restore(self, snapshot: Snapshot) -> None:
        self.columns, self.written = {}, 0
        if snapshot["columns"]:
            self.add(**snapshot["columns"])
        self.written = snapshot["written"]
