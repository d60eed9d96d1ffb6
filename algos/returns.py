"""Returns and advantages: every recursion over the rewards of an episode."""

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints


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


def discounted_returns(
    rewards: Floats, goes_on: Bools, bootstrap: Floats, discount: float
) -> Floats:
    """Discounted returns Gₜ = rₜ + γ Gₜ₊₁, for [time, simulation].

    Where a segment does not go on, and after the last step, `bootstrap` stands in for Gₜ₊₁.
    """
    returns, later = np.empty_like(rewards), bootstrap[-1]
    for t in reversed(range(len(rewards))):
        returns[t] = later = rewards[t] + discount * np.where(goes_on[t], later, bootstrap[t])
    return returns


def episode_returns(rewards: Floats, ended: Bools, discount: float) -> Floats:
    """Self-imitation's returns (Oh et al. 2018), for [time, simulation].

    Rₜ = rₜ + γ Rₜ₊₁ up to the episode's end, and NaN for an episode that has not ended.
    """
    return discounted_returns(rewards, ~ended, np.where(ended, 0.0, np.nan), discount)


def retrace_returns(
    rewards: Floats,
    bootstrap: Floats,
    goes_on: Bools,
    q: Floats,
    v: Floats,
    traces: Floats,
    discount: float,
) -> Floats:
    """Off-policy returns (Munos et al. 2016), for [time, simulation].

        Gₜ = rₜ + γ (cₜ₊₁ (Gₜ₊₁ − Qₜ₊₁) + Vₜ₊₁)

    Where a segment does not go on, `bootstrap` stands in for the bracket. ACER's Retrace has the
    traces c = min(1, ρ^(1/d)), for the importance ratio ρ of d actions, and its Q^opc has c = 1.
    """
    returns, later = np.empty_like(q), bootstrap[-1]
    for t in reversed(range(len(rewards))):
        returns[t] = rewards[t] + discount * np.where(goes_on[t], later, bootstrap[t])
        later = traces[t] * (returns[t] - q[t]) + v[t]
    return returns


def n_step_returns(
    rewards: Floats, terminated: Bools, available: Ints, discount: float
) -> tuple[Floats, Floats, Ints]:
    """The parts of the n-step target Σᵢ γⁱ rᵢ + γᵏ Q: the sum; γᵏ, or 0 after a termination; and k.

    `rewards` and `terminated` are [step, row]. k stops at the first termination, and at the
    `available` steps that the episode has left.
    """
    steps = np.arange(len(rewards))[:, None]
    counted = (steps < available) & (np.cumsum(terminated, axis=0) == terminated)
    taken, ended = counted.sum(axis=0), (terminated & counted).any(axis=0)
    return (counted * rewards * discount**steps).sum(axis=0), ~ended * discount**taken, taken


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
