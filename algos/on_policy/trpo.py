"""Trust region policy optimisation (Schulman et al. 2015)."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from goal_curriculum.algos.networks.distributions import Distribution
from goal_curriculum.algos.on_policy.base import FittedLearner, exploration_figure
from goal_curriculum.algos.on_policy.natural_gradient import (
    Product,
    assign,
    conjugate_gradient,
    fisher_product,
    flatten,
    trust_region_step,
)
from goal_curriculum.algos.on_policy.settings import TrpoSettings

BACKTRACK_RATIO = 0.8
MAX_BACKTRACKS = 15


class NaturalGradient(NamedTuple):
    """The direction of a TRPO update, with what its line search needs (Schulman et al. 2015)."""

    direction: Tensor
    fisher: Product
    old: Distribution
    gain: Callable[[Distribution], float]
    """How much better the objective is under another policy than under the old one."""


class Trpo(FittedLearner):
    """Trust region policy optimisation (Schulman et al. 2015).

    Each update solves, for advantages A and the policy's mean action μ:

    maximise    mean(π(a|s) / π_old(a|s) · A) − mean_penalty · mean(μ²)
    subject to  mean KL(π_old ‖ π) ≤ max_kl
    """

    settings: TrpoSettings
    extra_diagnostics: tuple[str, ...] = ("kl", "surrogate_gain", "backtracks")

    def natural_gradient(
        self, inputs: Tensor, actions: Tensor, advantages: Tensor
    ) -> NaturalGradient:
        settings = self.settings
        current = self.policy.distribution(inputs)
        log_prob, penalty = current.log_prob(actions), self.mean_penalty(current)
        objective = (log_prob * advantages).mean() - penalty
        gradient = flatten(torch.autograd.grad(objective, self.weights))

        sample_size = max(1, round(settings.fisher_share * len(inputs)))
        sample = torch.from_numpy(self.rng.choice(len(inputs), sample_size, replace=False))
        sampled = torch.cat([inputs[sample], self.anchors[:sample_size]])
        fisher = fisher_product(self.policy.distribution(sampled), self.weights, settings.damping)
        direction = conjugate_gradient(fisher, gradient, settings.cg_iterations)

        @torch.no_grad()
        def gain(new: Distribution) -> float:
            ratio = torch.exp(new.log_prob(actions) - log_prob)
            return (((ratio - 1) * advantages).mean() + (penalty - self.mean_penalty(new))).item()

        return NaturalGradient(direction, fisher, current.detach(), gain)

    def improve_policy(
        self, inputs: Tensor, actions: Tensor, advantages: Tensor
    ) -> dict[str, float]:
        """Natural direction, step size, line search."""
        direction, fisher, old, gain_of = self.natural_gradient(inputs, actions, advantages)
        max_kl = self.pace * self.settings.max_kl
        step = trust_region_step(direction, fisher, max_kl)
        with torch.no_grad():
            start = flatten(self.weights)
            for backtracks in range(MAX_BACKTRACKS):
                assign(self.weights, start + BACKTRACK_RATIO**backtracks * step)
                new = self.policy.distribution(inputs)
                gain, kl = gain_of(new), old.kl_to(new).mean().item()
                if gain > 0 and kl <= max_kl:  # False for NaN too.
                    break
            else:
                assign(self.weights, start)
                gain, kl, backtracks = 0.0, 0.0, MAX_BACKTRACKS
        return {"kl": kl, "surrogate_gain": gain, "backtracks": backtracks} | exploration_figure(
            old
        )
