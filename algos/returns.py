"""How much better an action was than expected."""

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats


def gae(
    rewards: Floats,
    values: Floats,
    next_values: Floats,
    terminated: Bools,
    truncated: Bools,
    diverged: Bools,
    *,
    discount: float,
    gae_lambda: float,
) -> Floats:
    """Generalised advantage estimates (Schulman et al. 2016). Every array is [time, simulation].

        δₜ = rₜ + γ (1 − terminatedₜ) V(sₜ₊₁) − V(sₜ)
        Aₜ = δₜ + γ λ (1 − endedₜ) Aₜ₊₁

    A time limit cuts the sum but keeps the bootstrap, as does the end of the batch. A diverged
    step has A = 0, so the step before it is treated as if time had run out there.
    """
    errors = rewards + discount * np.where(terminated, 0.0, next_values) - values
    advantages = np.where(diverged, 0.0, errors)
    carry = discount * gae_lambda * ~(terminated | truncated | diverged)
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += carry[t] * advantages[t + 1]
    return advantages


def chained_returns(rewards: Floats, goes_on: Bools, afterwards: Floats, discount: float) -> Floats:
    """Gₜ = rₜ + γ Gₜ₊₁, for [time, simulation].

    Where the chain does not go on, and after the last step, `afterwards` stands in for Gₜ₊₁.
    """
    returns, later = np.empty_like(rewards), afterwards[-1]
    for t in reversed(range(len(rewards))):
        returns[t] = later = rewards[t] + discount * np.where(goes_on[t], later, afterwards[t])
    return returns


def relative_advantages(advantages: Floats, values: Floats, floor: float) -> Floats:
    """A / (max(V, 0) + floor)

    Under a sparse reward both shrink as γᵏ at k steps from the goal, so without this the states
    near the goal would set the whole update. A positive weight for each state leaves the best
    action there as it is.
    """
    return advantages / (np.maximum(values, 0) + floor)


def explained_variance(predicted: Floats, targets: Floats) -> float:
    """1 − Var(target − predicted) / Var(target): 1 is perfect, 0 no better than a constant."""
    spread = targets.var()
    return float(1 - (targets - predicted).var() / spread) if spread > 0 else 0.0
