"""Gaussian mixtures with full covariances, fitted by expectation-maximisation."""

from dataclasses import dataclass

import numpy as np

from goal_curriculum.core.arrays import Floats, Table

MAX_ITERATIONS = 100
TOLERANCE = 1e-3
MIN_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Mixture(Table):
    """A Gaussian mixture with full covariances, with a row for each component."""

    weights: Floats
    means: Floats
    covariances: Floats

    def log_joint(self, points: Floats) -> Floats:
        """[component, point]: log wₖ − ½ (x − μₖ)ᵀ Σₖ⁻¹ (x − μₖ) − ½ log |2π Σₖ|"""
        gaps = _gaps(points, self.means)
        distances = (np.linalg.inv(self.covariances) @ gaps * gaps).sum(axis=1)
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
        probabilities = squares.min(axis=0) + 1e-12
        centre = points[rng.choice(len(points), p=probabilities / probabilities.sum())]
        squares = np.vstack([squares, np.square(points - centre).sum(axis=1)])
    shares, before = (np.arange(count)[:, None] == squares.argmin(axis=0)).astype(float), -np.inf
    for _ in range(MAX_ITERATIONS):
        mixture = _best_fit(points, shares)
        log_joint = mixture.log_joint(points)
        peaks = log_joint.max(axis=0)
        shares = np.exp(log_joint - peaks)
        totals = shares.sum(axis=0)
        shares /= totals
        log_likelihood = (peaks + np.log(totals)).sum() / len(points)
        if log_likelihood - before < TOLERANCE:
            break
        before = log_likelihood
    return mixture


def _gaps(points: Floats, means: Floats) -> Floats:
    """[component, coordinate, point]. NumPy is several times faster with the long axis last."""
    return np.ascontiguousarray(points.T) - means[..., None]


def _best_fit(points: Floats, shares: Floats) -> Mixture:
    """Each component's weighted mean and covariance, given its share of each point."""
    totals = shares.sum(axis=1) + 1e-12
    means = shares @ points / totals[:, None]
    gaps = _gaps(points, means)
    covariances = (shares[:, None] * gaps) @ gaps.swapaxes(1, 2) / totals[:, None, None]
    floor = MIN_VARIANCE * np.eye(points.shape[1])
    return Mixture(totals / totals.sum(), means, covariances + floor)
