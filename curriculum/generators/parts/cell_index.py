"""Finding a grid's cells and their neighbours, in time that barely grows with their number."""

from itertools import combinations

import numpy as np

from goal_curriculum.core.arrays import Ints

LOOKUPS_AT_ONCE = 1_000_000


class CellIndex:
    """Cells are numbered as they are added. Neighbours differ by 1 in one or two coordinates.

    A key's hash is linear in it, so a neighbour's hash is the cell's own plus a constant.
    """

    def __init__(self, dimensions: int) -> None:
        self._factors = np.random.default_rng(0).integers(2**63, size=dimensions) | 1
        pairs = np.array(list(combinations(self._factors, 2)), dtype=np.int64).reshape(-1, 2)
        offsets = np.concatenate([self._factors, pairs @ [1, 1], pairs @ [1, -1]])
        self._offsets = np.concatenate([offsets, -offsets])
        self._hashes, self._rows = np.empty((2, 0), dtype=np.int64)
        self.neighbours: Ints = np.empty((0, 2), dtype=np.int64)
        """A row for each pair, in an order that does not depend on how the cells were batched."""

    def hashes(self, keys: Ints) -> Ints:
        return keys @ self._factors

    def find(self, hashes: Ints) -> Ints:
        """Each cell's number, or −1. The index must hold a cell."""
        places = np.minimum(np.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        return np.where(self._hashes[places] == hashes, self._rows[places], -1)

    def add(self, hashes: Ints) -> None:
        """Cells that are all new, and all different."""
        rows, order = len(self._rows) + np.arange(len(hashes)), np.argsort(hashes)
        places = np.searchsorted(self._hashes, hashes[order])
        self._hashes = np.insert(self._hashes, places, hashes[order])
        self._rows = np.insert(self._rows, places, rows[order])
        pairs, most = [self.neighbours], max(1, LOOKUPS_AT_ONCE // len(self._offsets))
        for first in range(0, len(rows), most):
            new = rows[first : first + most]
            others = self.find(np.add.outer(hashes[first : first + most], self._offsets))
            cell, side = np.nonzero((others >= 0) & (others < new[:, None]))
            pairs.append(np.column_stack([others[cell, side], new[cell]]))
        self.neighbours = np.concatenate(pairs)
