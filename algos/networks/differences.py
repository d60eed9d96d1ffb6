"""Differences between inputs, such as an object's place minus the hand's, found from data.

A small network learns them only slowly by itself, and until then it learns each layout by heart.
"""

import numpy as np
import torch
from torch import Tensor, nn

from goal_curriculum.core.arrays import Floats, Ints

VECTOR = 3
FURTHEST = 0.6
"""Vectors that lie further apart than this share of their length are not of one kind."""
SAME = 0.95
"""A difference that correlates this well with a chosen one adds nothing."""
CANDIDATES = 20
FINE = 8.0


def closeness(rows: Floats) -> Floats:
    """[i, j]: how near the vectors that hold inputs i and j stay to each other, at best.

        c(u, v) = rms ‖u − v‖ / min(rms ‖u‖, rms ‖v‖)

    A vector is three inputs in a row. Two places in one scene have a small c; a place and a
    velocity, or two vectors that are out of step, do not.
    """
    width = rows.shape[1]
    products = rows.T @ rows / len(rows)
    size = min(VECTOR, width // 2)
    starts = width - size + 1
    inner = sum(products[k : k + starts, k : k + starts] for k in range(size)) + np.zeros(1)
    squares = np.diag(inner) if size else np.zeros(starts)
    gaps = (squares[:, None] + squares - 2 * inner).clip(0)
    ratios = np.sqrt((gaps + 1e-12) / (np.minimum.outer(squares, squares) + 1e-24))
    ratios[np.subtract.outer(np.arange(starts), np.arange(starts)) > -size] = np.inf
    best = np.full((width, width), np.inf)
    for k in range(size):
        block = best[k : k + starts, k : k + starts]
        np.minimum(block, ratios, out=block)
    return best


def close_pairs(rows: Floats, most: int) -> Ints:
    """[pair, 2]: the closest inputs, leaving out differences that never vary or repeat another."""
    scores, pairs, directions = closeness(rows), [], np.empty((0, len(rows)))
    order = np.argsort(scores, axis=None, kind="stable")
    order = order[: min((scores < FURTHEST).sum(), CANDIDATES * most)]
    for first, second in zip(*np.unravel_index(order, scores.shape), strict=True):
        gap = rows[:, first] - rows[:, second]
        if gap.std() < 1e-6:
            continue
        direction = (gap - gap.mean()) / gap.std()
        if (np.abs(directions @ direction) < SAME * len(rows)).all():
            pairs.append((first, second))
            directions = np.vstack([directions, direction])
        if len(pairs) == most:
            break
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


class Differences(nn.Module):
    """asinh(FINE · (d − d*) / s) / 2 for each chosen difference d. Zeros until they are chosen.

    d* is its value where episodes succeed, and s its usual distance from that. The feature is
    steepest around d*, since a grasp or an insertion is a matter of millimetres.
    """

    pairs: Tensor
    centres: Tensor
    gains: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("pairs", torch.zeros((2, count), dtype=torch.int64))
        self.register_buffer("centres", torch.zeros(count))
        self.register_buffer("gains", torch.zeros(count))

    def choose(self, rows: Floats, ends: Floats) -> None:
        """From the inputs of some episodes, and their last ones."""
        rows, ends = rows.astype(float), ends.astype(float)
        first, second = close_pairs(rows, len(self.gains)).T
        centres = (ends[:, first] - ends[:, second]).mean(axis=0)
        spreads = np.sqrt(np.square(rows[:, first] - rows[:, second] - centres).mean(axis=0))
        chosen = slice(len(first))
        self.pairs[:, chosen] = torch.tensor(np.array([first, second]))
        self.centres[chosen] = torch.tensor(centres)
        self.gains[chosen] = torch.tensor(FINE / spreads)

    def forward(self, inputs: Tensor) -> Tensor:
        first, second = (inputs.index_select(-1, columns) for columns in self.pairs.unbind())
        gaps = (first - second - self.centres) * self.gains
        sizes = gaps.abs()  # torch's own asinh is not vectorised.
        return gaps.sign() * (sizes + (sizes.square() + 1).sqrt()).log() / 2
