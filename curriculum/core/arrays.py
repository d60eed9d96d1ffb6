"""Array type names, and a base for records whose fields are arrays of equal length."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Rows = Ints | Bools | slice

Snapshot = dict[str, Any]
"""Nested dictionaries of arrays and JSON values: all that an object needs to carry on."""


def is_inside(points: Floats, box: ArrayLike) -> Bools:
    """For a box [least or greatest, coordinate]; False for NaN.

    It compares in float32, in which replay and trajectories store goals. Otherwise a point on the
    face at 0.3 would come back as 0.30000001, outside.
    """
    (low, high), points = np.asarray(box, np.float32), np.asarray(points, np.float32)
    return np.asarray(((points >= low) & (points <= high)).all(axis=-1))


def evenly_spread(count: int, most: int) -> Ints:
    """Up to `most` of the rows 0 to count − 1, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns that are indexed and joined together. Row i of each field describes one thing."""

    def columns(self) -> dict[str, NDArray[Any]]:
        """Each field's array, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def copy(self) -> Self:
        """A table with the same rows, which shares no memory with this one."""
        return self[np.arange(len(self))]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts, in order. Empty parts may have columns of any width."""
        filled = [part for part in parts if len(part)] or parts[:1]
        return cls(*(np.concatenate([getattr(p, f.name) for p in filled]) for f in fields(cls)))


def cell_numbers(cells: Ints) -> Ints:
    """For rows of grid coordinates, a number from 0 that equal rows share."""
    # Sorting one number per cell is many times faster than sorting rows.
    keys = cells @ np.cumprod(np.full(cells.shape[1], 1_000_003))
    return np.unique(keys, return_inverse=True)[1]


def runs_of(size: int, width: int) -> Ints:
    """[run, column]: every `size` columns in a row."""
    return np.arange(width - size + 1)[:, None] + np.arange(size)
