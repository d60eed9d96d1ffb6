"""Gaussian mixtures with full covariances, fitted by expectation-maximisation."""

from dataclasses import dataclass

import numpy as np

from goal_curriculum.core.arrays import Floats, Table

MAX_ITERATIONS = 100
TOLERANCE = 1e-3
MIN_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Mixture(Table):
    weights: Floats
    means: Floats
    covariances: Floats

    def log_joint(self, points: Floats) -> Floats:
        """[component, point]: log wₖ − ½ (x − μₖ)ᵀ Σₖ⁻¹ (x − μₖ) − ½ log |2π Σₖ|"""
        gaps = points - self.means[:, None]
        distances = (gaps @ np.linalg.inv(self.covariances) * gaps).sum(axis=2)
        _, log_volumes = np.linalg.slogdet(2 * np.pi * self.covariances)
        return (np.log(self.weights) - log_volumes / 2)[:, None] - distances / 2

    def aic(self, points: Floats) -> float:
        """Akaike's criterion, 2 · parameters − 2 · log-likelihood. Lower is better."""
        count, size = self.means.shape
        parameters = count * (size + size * (size + 1) // 2) + count - 1
        return float(2 * parameters - 2 * np.logaddexp.reduce(self.log_joint(points)).sum())


def fit_mixture(points: Floats, count: int, rng: np.random.Generator) -> Mixture:
    """Start from the cells of `count` points that are drawn far apart, as k-means++ does."""
    squares = np.square(points - points[rng.integers(len(points))]).sum(axis=1)[None]
    for _ in range(count - 1):
        chances = squares.min(axis=0) + 1e-12
        centre = points[rng.choice(len(points), p=chances / chances.sum())]
        squares = np.vstack([squares, np.square(points - centre).sum(axis=1)])
    shares, before = (np.arange(count)[:, None] == squares.argmin(axis=0)).astype(float), -np.inf
    for _ in range(MAX_ITERATIONS):
        mixture = _best_fit(points, shares)
        log_joint = mixture.log_joint(points)
        log_density = np.logaddexp.reduce(log_joint)
        shares = np.exp(log_joint - log_density)
        if log_density.mean() - before < TOLERANCE:
            break
        before = log_density.mean()
    return mixture


def _best_fit(points: Floats, shares: Floats) -> Mixture:
    """Each component's weighted mean and covariance, given its share of each point."""
    totals = shares.sum(axis=1) + 1e-12
    means = shares @ points / totals[:, None]
    gaps = points - means[:, None]
    covariances = (shares[..., None] * gaps).swapaxes(1, 2) @ gaps / totals[:, None, None]
    floor = MIN_VARIANCE * np.eye(points.shape[1])
    return Mixture(totals / totals.sum(), means, covariances + floor)
