"""Bregman gradient policy optimisation, and its variance-reduced form (Huang et al. 2022)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from goal_curriculum.algos.networks.distributions import Distribution
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.on_policy.base import FittedLearner, exploration_figure
from goal_curriculum.algos.on_policy.natural_gradient import assign, flatten
from goal_curriculum.algos.on_policy.settings import BgpoSettings
from goal_curriculum.core.learning import TrainingSetup
from goal_curriculum.core.state import Stateful

SQUARES_KEPT = 0.999
LEAST_FRESH_SHARE = 0.3
RATIO_LIMITS = (0.2, 1.2)


def link_function(weights: Tensor, p: float) -> Tensor:
    """∇ ½ ‖x‖ₚ² = sign(x) |x|^(p − 1) / ‖x‖ₚ^(p − 2), which is 0 at 0."""
    norm = weights.norm(p).clamp(min=1e-30)
    return weights.sign() * norm * (weights.abs() / norm) ** (p - 1)


def lp_step(weights: Tensor, move: Tensor, p: float) -> Tensor:
    """link_q(link_p(θ) − λu), with 1/p + 1/q = 1. `move` is λu."""
    return link_function(link_function(weights, p) - move, p / (p - 1))


def kl_step(weights: Tensor, move: Tensor) -> Tensor:
    """sign(θ) ‖θ‖₁ x / Σx, where x = |θ| exp(−sign(θ) λu)"""
    scaled = weights.abs() * torch.exp(-weights.sign() * move)
    return weights.sign() * weights.abs().sum() * scaled / scaled.sum()


def diag_step(weights: Tensor, move: Tensor, squares: Tensor, steps: int) -> Tensor:
    """θ − λu / √(v / (1 − 0.999ᵏ)), for a running mean v of u² that began at 0."""
    return weights - move / ((squares / (1 - SQUARES_KEPT**steps)).sqrt() + 1e-8)


def next_estimate(
    estimate: Tensor, gradient: Tensor, drift: Tensor | float, fresh: float
) -> Tensor:
    """u ← −β g + (1 − β) (u − drift). The drift is g(θₖ) − g(θₖ₋₁) in VR-BGPO, and 0 in BGPO."""
    return -fresh * gradient + (1 - fresh) * (estimate - drift)


@dataclass
class Vectors(Stateful):
    """What a step leaves for the next, with an entry for each of the policy's weights."""

    state_fields = "estimate squares previous"
    estimate: Tensor
    squares: Tensor
    previous: Tensor


class Bgpo(FittedLearner):
    """Bregman gradient policy optimisation, and its variance-reduced form (Huang et al. 2022).

    u estimates minus the policy gradient, and θ ← θ + η (argmin ⟨u, θ̃⟩ + D(θ̃, θ) / λ − θ).
    """

    state_fields = "_vectors _steps _fresh"
    settings: BgpoSettings
    extra_diagnostics = ("kl", "fresh_share")

    def __init__(self, policy: PolicyNetwork, settings: BgpoSettings, setup: TrainingSetup) -> None:
        super().__init__(policy, settings, setup)
        zeros = torch.zeros_like(flatten(self.weights).detach())
        self._vectors = Vectors(zeros, zeros, zeros)
        self._steps, self._fresh = 0, 1.0

    def improve_policy(
        self, inputs: Tensor, actions: Tensor, advantages: Tensor
    ) -> dict[str, float]:
        with torch.no_grad():
            old = self.policy.distribution(inputs).detach()
        columns = inputs, actions, advantages, old.log_prob(actions)
        for _ in range(self.settings.epochs):
            order = torch.from_numpy(self.rng.permutation(len(inputs)))
            for rows in order.chunk(self.settings.minibatches):
                self._step(*(column[rows] for column in columns))
        with torch.no_grad():
            kl = old.kl_to(self.policy.distribution(inputs)).mean().item()
        return {"kl": kl, "fresh_share": self._fresh} | exploration_figure(old)

    def _gradient(self, distribution: Distribution, log_prob: Tensor, weights: Tensor) -> Tensor:
        objective = (log_prob * weights).mean() - self.mean_penalty(distribution)
        return flatten(torch.autograd.grad(objective, self.weights))

    def _step(self, inputs: Tensor, actions: Tensor, advantages: Tensor, old_log_p: Tensor) -> None:
        """g = ∇ mean(w A log π), for the importance ratio w = π / π_old, capped. Without w, later
        passes would push on bad actions that have long become unlikely."""
        settings, last, weights = self.settings, self._vectors, flatten(self.weights).detach()
        current = self.policy.distribution(inputs)
        log_prob = current.log_prob(actions)
        advantages = advantages * (log_prob.detach() - old_log_p).exp().clamp(max=RATIO_LIMITS[1])
        gradient = self._gradient(current, log_prob, advantages)
        drift: Tensor | float = 0.0
        if settings.variance_reduced and self._fresh < 1:
            assign(self.weights, last.previous)
            previous = self.policy.distribution(inputs)
            earlier = previous.log_prob(actions)
            ratios = (earlier - log_prob).detach().exp().clamp(*RATIO_LIMITS)
            drift = gradient - self._gradient(previous, earlier, ratios * advantages)
        limit = min(gradient.norm().item(), settings.max_gradient)
        estimate = next_estimate(last.estimate, gradient, drift, self._fresh)
        estimate = estimate.clamp(-limit, limit)
        squares = last.squares.lerp(estimate.square(), 1 - SQUARES_KEPT)
        self._vectors = Vectors(estimate, squares, weights)
        self._steps += 1

        move = self.pace * settings.learning_rate * estimate
        if settings.mirror == "diag":
            target = diag_step(weights, move, squares, self._steps)
        elif settings.mirror == "lp":
            target = lp_step(weights, move, settings.norm)
        else:
            target = kl_step(weights, move)
        power = 1 / 3 if settings.variance_reduced else 1 / 2
        share = settings.step_share / (1 + settings.step_decay * self._steps) ** power
        assign(self.weights, weights.lerp(target, share))
        self._fresh = min(max(settings.freshness * share**2, LEAST_FRESH_SHARE), 1.0)
