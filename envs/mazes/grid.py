"""Maze geometry: which places are free, where the walls stand, how long the paths are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints
from goal_curriculum.core.files.scene import Box

CELL = 2.0
"""The side of a cell in metres."""

Cell = tuple[int, int]

_CORNERS = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])


@dataclass(frozen=True, eq=False)
class Grid:
    """Columns run along +x and rows along +y. The centre of the origin cell is (0, 0)."""

    walls: Bools
    origin: Cell
    goal: Cell

    @classmethod
    def starting_furthest_from(cls, goal: Cell, walls: Bools) -> Self:
        origin = divmod(int(cls(walls, goal, goal).moves_to_goal.argmax()), walls.shape[1])
        return cls(walls, origin, goal)

    def centres(self, cells: Ints | Floats | Cell) -> Floats:
        """(x, y) of each (row, column)."""
        return CELL * (np.asarray(cells) - self.origin)[..., ::-1]

    def free_centres(self) -> Floats:
        return self.centres(np.argwhere(~self.walls))

    def sample_free(self, count: int, rng: np.random.Generator) -> Floats:
        """Places drawn uniformly from the free space."""
        return rng.choice(self.free_centres(), count) + rng.uniform(-CELL / 2, CELL / 2, (count, 2))

    def lattice(self, most: int) -> tuple[Floats, float]:
        """4 × 4 places in each free cell, or fewer if that makes over `most`; and their spacing."""
        centres = self.free_centres()
        side = next((n for n in (4, 2) if n * n * len(centres) <= most), 1)
        ticks = CELL * ((np.arange(side) + 0.5) / side - 0.5)
        offsets = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
        return (centres[:, None] + offsets).reshape(-1, 2), CELL / side

    def is_wall(self, places: Floats) -> Bools:
        """Whether each (x, y) is in a wall. All that lies outside the grid is, and so is NaN."""
        return self.walls[self._indices(places[..., 1], 0), self._indices(places[..., 0], 1)]

    def _indices(self, coordinates: Floats, axis: int) -> Ints:
        # The border is all wall, so clamping to it answers for the outside. fmax drops NaN.
        cells = np.fmax(coordinates / CELL + (self.origin[axis] + 0.5), 0)
        return np.minimum(cells, self.walls.shape[axis] - 1).astype(np.intp)

    def is_clear(self, places: Floats, margin: float) -> Bools:
        """Whether a square that reaches `margin` (under half a cell) from each place is free."""
        corners = np.asarray(places)[..., None, :] + margin * _CORNERS
        return np.logical_not(self.is_wall(corners).any(axis=-1))

    @cached_property
    def moves_to_goal(self) -> Ints:
        return self.moves_to(self.goal)

    def moves_to(self, target: Cell) -> Ints:
        """Cell-to-cell moves on the shortest way there; −1 for walls and cut-off cells."""
        moves = np.full(self.walls.shape, -1)
        moves[target] = 0
        queue = [target]
        for row, column in queue:
            for near in (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1):
                if not self.walls[near] and moves[near] < 0:
                    moves[near] = moves[row, column] + 1
                    queue.append(near)
        return moves

    def passages(self) -> Floats:
        """[passage, end, xy]: the centres of each pair of neighbouring free cells."""
        free = ~self.walls
        across = np.argwhere(free[:, :-1] & free[:, 1:])
        down = np.argwhere(free[:-1] & free[1:])
        ends = np.vstack([np.add(across, (0, 1)), np.add(down, (1, 0))])
        return self.centres(np.stack([np.vstack([across, down]), ends], axis=1))

    def box(self, first: Cell, last: Cell) -> Box:
        """The rectangle that covers the cells from `first` to `last`."""
        low, high = self.centres(first) - CELL / 2, self.centres(last) + CELL / 2
        return float(low[0]), float(low[1]), float(high[0]), float(high[1])

    def bounds(self) -> Box:
        return self.box((0, 0), (self.walls.shape[0] - 1, self.walls.shape[1] - 1))

    def wall_boxes(self) -> list[Box]:
        """The walls as few rectangles, since collision checks cost time for each."""
        left = np.pad(self.walls, ((0, 1), (0, 1)))
        boxes = []
        for row, column in np.argwhere(self.walls).tolist():
            if left[row, column]:
                end_column = column + int(left[row, column:].argmin())
                end_row = row + int(left[row:, column:end_column].all(axis=1).argmin())
                left[row:end_row, column:end_column] = False
                boxes.append(self.box((row, column), (end_row - 1, end_column - 1)))
        return boxes
