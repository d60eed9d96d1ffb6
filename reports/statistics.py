"""Summaries of a few noisy runs, as Agarwal et al. (2021) advise. Runs lie along the first axis."""

from collections.abc import Callable

import numpy as np
from scipy.stats import trim_mean

from goal_curriculum.core.arrays import Floats

RESAMPLES = 1000
CONFIDENCE = 0.95


def interquartile_mean(scores: Floats) -> Floats:
    """The mean without the lowest and the highest ⌊n / 4⌋ of n scores."""
    return np.asarray(trim_mean(scores, 0.25, axis=0))


def probability_of_improvement(ours: Floats, theirs: Floats) -> Floats:
    """P(X > Y) + ½ P(X = Y), over all pairs of one run from each side."""
    return np.asarray(0.5 + 0.5 * np.sign(ours[:, None] - theirs[None]).mean(axis=(0, 1)))


def bootstrap_interval(statistic: Callable[..., Floats], *samples: Floats) -> Floats | None:
    """The middle 95% of the statistic, when each sample's runs are drawn again with replacement.

    None if a sample is a single run, which says nothing of its spread.
    """
    if min(map(len, samples)) < 2:
        return None
    rng = np.random.default_rng(0)
    redrawn = [each[rng.integers(len(each), size=(len(each), RESAMPLES))] for each in samples]
    # A few at a time: comparing all pairs of runs takes much memory.
    parts = zip(*(np.array_split(each, 20, axis=1) for each in redrawn), strict=True)
    values = np.concatenate([statistic(*part) for part in parts])
    return np.asarray(np.quantile(values, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0))


def first_at(threshold: float, positions: Floats, scores: Floats) -> float:
    """The position of the first test that reaches the threshold. Infinite if none does."""
    return float(np.min(positions[scores >= threshold], initial=np.inf))
