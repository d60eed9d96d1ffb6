"""What the PPO family maximises for each sample. r is π(a|s) / π_old(a|s), A the advantage, K is
KL(π_old ‖ π) in that state, and sg stops the gradient."""

import torch
from torch import Tensor


def clipped(ratio: Tensor, advantages: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """min(rA, clip(r, l, u) A)  (Schulman et al. 2017)"""
    return torch.minimum(ratio * advantages, ratio.clamp(min=low).clamp(max=high) * advantages)


def rolled_back(ratio: Tensor, advantages: Tensor, clip: float, slope: float) -> Tensor:
    """rA until r has passed the bound b = 1 ± ε that A pushes it to, then A ((1 + α) b − αr)
    (Wang, He and Tan 2019)"""
    bound = torch.where(advantages >= 0, 1 + clip, 1 - clip)
    has_passed = (ratio - bound) * advantages > 0
    return advantages * torch.where(has_passed, (1 + slope) * bound - slope * ratio, ratio)


def is_triggered(ratio: Tensor, advantages: Tensor, kl: Tensor, max_kl: float) -> Tensor:
    """K ≥ δ and rA > A: out of the trust region, and improved already."""
    return (kl >= max_kl) & (ratio * advantages > advantages)


def in_trust_region(
    ratio: Tensor, advantages: Tensor, kl: Tensor, max_kl: float, slope: float = 0.0
) -> Tensor:
    """A ((1 + α) sg(r) − αr) where triggered, else rA. At α = 0 the sample is only dropped."""
    turned = (1 + slope) * ratio.detach() - slope * ratio
    return advantages * torch.where(is_triggered(ratio, advantages, kl, max_kl), turned, ratio)


def truly(ratio: Tensor, advantages: Tensor, kl: Tensor, max_kl: float, slope: float) -> Tensor:
    """rA − αK where triggered, else rA."""
    return ratio * advantages - slope * kl * is_triggered(ratio, advantages, kl, max_kl)


def surreal_penalty(mean_kl: Tensor, weight: float, target: float) -> Tensor:
    """βK + 250 max(K − 2 target, 0)², for the batch's mean K  (Fan et al. 2018)"""
    return weight * mean_kl + 250 * (mean_kl - 2 * target).clamp(min=0) ** 2


def adapted(
    value: float, kl: float, target: float, band: float, factor: float, limits: tuple[float, float]
) -> float:
    """value · factor above band · target, value / factor below target / band; then limited."""
    direction = (kl > band * target) - (kl < target / band)
    return min(max(value * factor**direction, limits[0]), limits[1])


def clipped_value_loss(values: Tensor, old: Tensor, returns: Tensor, clip: float) -> Tensor:
    """½ mean max((V − R)², (V_old + clip(V − V_old, ±ε) − R)²)"""
    held = old + (values - old).clamp(-clip, clip)
    return 0.5 * torch.maximum((values - returns).square(), (held - returns).square()).mean()
