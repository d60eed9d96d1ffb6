"""Mazes made from a seed."""

import random

import numpy as np

from goal_curriculum.envs.mazes.grid import Grid

_WAYS = (-1, 0), (1, 0), (0, -1), (0, 1)


def generated_maze(size: int, seed: int) -> Grid:
    """A square of `size` cells a side (odd, the border included), with one way between any two.

    A depth-first search carves it, which gives long, winding corridors. The goal is in a corner,
    and the origin as far from it as can be.
    """
    draws = random.Random(seed)  # Python promises that `random()` gives the same stream for good.
    walls, goal = np.ones((size, size), dtype=bool), (1, 1)
    walls[goal], trail = False, [goal]
    while trail:
        row, column = trail[-1]
        beyond = [(row + 2 * down, column + 2 * right) for down, right in _WAYS]
        fresh = [cell for cell in beyond if min(cell) > 0 and max(cell) < size and walls[cell]]
        if not fresh:
            trail.pop()
            continue
        cell = fresh[int(len(fresh) * draws.random())]
        walls[cell] = walls[(row + cell[0]) // 2, (column + cell[1]) // 2] = False
        trail.append(cell)
    return Grid.starting_furthest_from(goal, walls)
