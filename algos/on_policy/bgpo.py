"""Bregman gradient policy optimisation, and its variance-reduced form (Huang et al. 2022)."""

from typing import Any

import torch
from torch import Tensor

from goal_curriculum.algos.networks.distributions import Distribution
from goal_curriculum.algos.on_policy.base import FittedLearner, spread_of
from goal_curriculum.algos.on_policy.natural_gradient import assign, flatten
from goal_curriculum.algos.on_policy.settings import BgpoSettings, VrBgpoSettings
from goal_curriculum.core.arrays import Snapshot

SQUARES_KEPT = 0.999
LEAST_FRESH_SHARE = 0.3
RATIO_LIMITS = (0.2, 1.2)


def link(weights: Tensor, p: float) -> Tensor:
    """∇ ½ ‖x‖ₚ² = sign(x) |x|^(p − 1) / ‖x‖ₚ^(p − 2), which is 0 at 0."""
    norm = weights.norm(p).clamp(min=1e-30)
    return weights.sign() * norm * (weights.abs() / norm) ** (p - 1)


def lp_step(weights: Tensor, move: Tensor, p: float) -> Tensor:
    """link_q(link_p(θ) − λu), with 1/p + 1/q = 1. `move` is λu."""
    return link(link(weights, p) - move, p / (p - 1))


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


class Bgpo(FittedLearner):
    """u estimates minus the policy gradient, and θ ← θ + η (argmin ⟨u, θ̃⟩ + D(θ̃, θ) / λ − θ)."""

    settings: BgpoSettings
    own_diagnostics = ("kl", "fresh_share")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._corrects = isinstance(self.settings, VrBgpoSettings)
        zeros = torch.zeros_like(flatten(self.weights).detach())
        self._state = {"estimate": zeros, "squares": zeros, "previous": zeros}
        self._steps, self._fresh = 0, 1.0

    def improve_policy(
        self, inputs: Tensor, actions: Tensor, advantages: Tensor
    ) -> dict[str, float]:
        with torch.no_grad():
            old = self.policy(inputs).detach()
        columns = inputs, actions, advantages, old.log_prob(actions)
        for _ in range(self.settings.epochs):
            order = torch.from_numpy(self.rng.permutation(len(inputs)))
            for rows in order.chunk(self.settings.minibatches):
                self._step(*(column[rows] for column in columns))
        with torch.no_grad():
            kl = old.kl_to(self.policy(inputs)).mean().item()
        return {"kl": kl, "fresh_share": self._fresh} | spread_of(old)

    def _gradient(self, distribution: Distribution, log_prob: Tensor, weights: Tensor) -> Tensor:
        objective = (log_prob * weights).mean() - self.mean_penalty(distribution)
        return flatten(torch.autograd.grad(objective, self.weights))

    def _step(self, inputs: Tensor, actions: Tensor, advantages: Tensor, drawn: Tensor) -> None:
        """g = ∇ mean(w A log π). w is π over the chance that the action was `drawn` with, capped.
        Without it, later passes would push on bad actions that have long become unlikely."""
        settings, state, weights = self.settings, self._state, flatten(self.weights).detach()
        current = self.policy(inputs)
        log_prob = current.log_prob(actions)
        advantages = advantages * (log_prob.detach() - drawn).exp().clamp(max=RATIO_LIMITS[1])
        gradient = self._gradient(current, log_prob, advantages)
        drift: Tensor | float = 0.0
        if self._corrects and self._fresh < 1:
            assign(self.weights, state["previous"])
            previous = self.policy(inputs)
            earlier = previous.log_prob(actions)
            ratios = (earlier - log_prob).detach().exp().clamp(*RATIO_LIMITS)
            drift = gradient - self._gradient(previous, earlier, ratios * advantages)
        limit = min(gradient.norm().item(), settings.max_gradient)
        estimate = next_estimate(state["estimate"], gradient, drift, self._fresh)
        estimate = estimate.clamp(-limit, limit)
        squares = state["squares"].lerp(estimate.square(), 1 - SQUARES_KEPT)
        self._state = {"estimate": estimate, "squares": squares, "previous": weights}
        self._steps += 1

        move = self.pace * settings.learning_rate * estimate
        if settings.mirror == "diag":
            target = diag_step(weights, move, squares, self._steps)
        elif settings.mirror == "lp":
            target = lp_step(weights, move, settings.norm)
        else:
            target = kl_step(weights, move)
        power = 1 / 3 if self._corrects else 1 / 2
        share = settings.step_share / (1 + settings.step_decay * self._steps) ** power
        assign(self.weights, weights.lerp(target, share))
        self._fresh = min(max(settings.freshness * share**2, LEAST_FRESH_SHARE), 1.0)

    def snapshot(self) -> Snapshot:
        vectors = {name: vector.cpu().numpy().copy() for name, vector in self._state.items()}
        return super().snapshot() | {"vectors": vectors, "steps": self._steps, "fresh": self._fresh}

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._state = {name: self.policy.tensor(snapshot["vectors"][name]) for name in self._state}
        self._steps, self._fresh = snapshot["steps"], snapshot["fresh"]
