"""TRGPPO's clip range (Wang et al. 2019): the least and the greatest ratio that each sampled action
can reach within a KL divergence δ of the old policy. An unlikely action gets a wider range."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from goal_curriculum.algos.networks.distributions import Categorical, Distribution
from goal_curriculum.algos.networks.layers import in_float64

HALVINGS = 24
MOST_DEVIATIONS = 5.0


def _edge(kl: Callable[[Tensor], Tensor], bound: float, inside: Tensor, outside: Tensor) -> Tensor:
    """By bisection, where `kl` passes `bound` on the way from `inside` to `outside`."""
    for _ in range(HALVINGS):
        middle = (inside + outside) / 2
        fits = kl(middle) < bound
        inside, outside = torch.where(fits, middle, inside), torch.where(fits, outside, middle)
    return inside


def categorical_range(probabilities: Tensor, max_kl: float) -> Tensor:
    """[2, sample]: the roots x of (1 − p) log((1 − p) / (1 − px)) − p log x = δ."""
    p = in_float64(probabilities).clamp(1e-4, 1 - 1e-9)

    def kl(ratio: Tensor) -> Tensor:
        return (1 - p) * torch.log((1 - p) / (1 - p * ratio)) - p * ratio.log()

    ends = torch.stack([torch.zeros_like(p), 1 / p])
    return _edge(kl, max_kl, torch.ones_like(ends), ends).float()


def gaussian_range(deviations: Tensor, actions: int, max_kl: float) -> Tensor:
    """[2, sample], for actions z deviations from the mean along each of their d coordinates.

    The extremes have the mean m = tz and the variance v = (1 − t) (1 + t (1 − t) z²), at the two t
    with ½ (v + m² − 1 − log v) = δ / d. The ratio there is exp(½ d (z² − log v − (z − m)² / v)).
    """
    z = in_float64(deviations).clamp(1e-6, MOST_DEVIATIONS)

    def moments(t: Tensor) -> tuple[Tensor, Tensor]:
        return t * z, (1 - t) * (1 + t * (1 - t) * z**2)

    def kl(t: Tensor) -> Tensor:
        mean, variance = moments(t)
        return 0.5 * (variance + mean**2 - 1 - variance.log())

    ends = torch.stack([(0.5 - 0.5 * (1 + 4 / z**2).sqrt()).clamp(min=-50), torch.ones_like(z)])
    mean, variance = moments(_edge(kl, max_kl / actions, torch.zeros_like(ends), ends))
    return torch.exp(0.5 * actions * (z**2 - variance.log() - (z - mean) ** 2 / variance)).float()


def kl_for_clip(clip: float, actions: int) -> float:
    """The δ at which no upper bound is below 1 + ε:  ½ d (x − 1 − log x),  x = (1 + ε)^(−2/d)"""
    x = (1 + clip) ** (-2 / actions)
    return 0.5 * actions * (x - 1 - math.log(x))


def clip_range(old: Distribution, actions: Tensor, max_kl: float) -> Tensor:
    if isinstance(old, Categorical):
        return categorical_range(old.log_prob(actions).exp(), max_kl).to(actions.device)
    deviations = ((actions - old.mean) / old.log_std.exp()).square().mean(dim=-1).sqrt()
    return gaussian_range(deviations, actions.shape[-1], max_kl).to(actions.device)
