"""Running success rates of stored states, and the share of practice that each state gets."""

from dataclasses import dataclass

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints, Table


@dataclass(frozen=True, eq=False)
class SuccessCounts(Table):
    """A base for tables with a success rate in each row. Older episodes weigh less."""

    successes: Floats
    trials: Floats

    def record(self, rows: Ints | int, success: bool, memory: float) -> None:
        """Count one episode for all `rows`, with a memory of m episodes.

        s ← (1 − 1/m) s + success        n ← (1 − 1/m) n + 1
        """
        kept = 1 - 1 / memory
        self.successes[rows] = kept * self.successes[rows] + success
        self.trials[rows] = kept * self.trials[rows] + 1

    def observed_rates(self) -> Floats:
        """s / n, and NaN where untried."""
        return self.successes / np.where(self.trials > 0, self.trials, np.nan)


def smoothed_rates(successes: Floats, trials: Floats, prior: float) -> Floats:
    """p = (s + ε/2) / (n + ε), for a `prior` of ε episodes.

    An untried state has p = ½. With a small ε, one failure takes it near 0.
    """
    return (successes + prior / 2) / (trials + prior)


def pooled(counts: Floats, neighbours: Ints, pooling: float) -> Floats:
    """cᵢ + κ Σⱼ cⱼ, over the neighbours j of i. `neighbours` has a row for each pair."""
    first, second = neighbours.T
    borrowed = np.bincount(first, counts[second], len(counts))
    return counts + pooling * (borrowed + np.bincount(second, counts[first], len(counts)))


def with_rehearsal(weights: Floats, rehearsal: float) -> Floats:
    """The probability of each of N states: (1 − rehearsal) · wᵢ / Σ w + rehearsal / N."""
    return (1 - rehearsal) * weights / weights.sum() + rehearsal / len(weights)
