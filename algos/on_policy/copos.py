"""Compatible natural gradient policy search (Pajarinen et al. 2019)."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor

from goal_curriculum.algos.networks.distributions import Categorical, Distribution, Gaussian
from goal_curriculum.algos.networks.layers import in_float64
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.on_policy.base import exploration_figure
from goal_curriculum.algos.on_policy.natural_gradient import (
    assign,
    flatten,
    output_change,
    unflatten,
)
from goal_curriculum.algos.on_policy.settings import CoposSettings
from goal_curriculum.algos.on_policy.trpo import Trpo
from goal_curriculum.core.errors import require
from goal_curriculum.core.learning import TrainingSetup

SEARCH_STEPS = 6
SEARCH_FACTOR = 10.0
DUAL_STATES = 512


def tilted(old: Distribution, change: Distribution, eta: float, omega: float) -> Distribution:
    """π ∝ π_old^(η / (η + ω)) · exp(Ã / (η + ω)), for the compatible advantage Ã.

    `change` holds the rates δ at which the natural gradient moves the parameters of π_old.

    categorical:  logits ← (η logits + δlogits) / (η + ω)
    Gaussian:     μ ← μ + δμ / P,   σ² ← σ² (η + ω) / P,   where P = η − 2 δlog σ

    That is the paper's step in the natural parameters, written in the policy's own.
    """
    if isinstance(old, Categorical):
        return old.from_flat((eta * old.logits + change.outputs) / (eta + omega))
    assert isinstance(change, Gaussian)
    precision = eta - 2 * change.log_std
    log_std = old.log_std + 0.5 * torch.log((eta + omega) / precision)
    return Gaussian(old.mean + change.mean / precision, log_std)


def least_eta(change: Distribution) -> float:
    """Below it a variance would be negative."""
    return max(0.0, 2 * change.log_std.max().item()) if isinstance(change, Gaussian) else 0.0


def _falling_root(function: Callable[[float], float]) -> float:
    """The x > 0 at which a falling function is 0, or the nearer end of 10⁻⁶ to 10⁶."""
    low, high = np.log([1e-6, 1e6])
    for end, sign in (low, -1), (high, 1):
        if not sign * function(np.exp(end)) < 0:
            return float(np.exp(end))
    return float(np.exp(brentq(lambda x: function(np.exp(x)), low, high, xtol=1e-5)))


def entropy_multiplier(old: Distribution, change: Distribution, eta: float, loss: float) -> float:
    """The least ω ≥ 0 at which no more than `loss` of the entropy is lost."""
    floor = old.entropy().mean().item() - loss

    def missing(omega: float) -> float:
        return floor - tilted(old, change, eta, omega).entropy().mean().item()

    if (lost := missing(0.0)) <= 0:
        return 0.0
    if isinstance(old, Gaussian):  # Its entropy rises by ½ d log(1 + ω / η).
        return eta * float(np.expm1(2 * lost / old.mean.shape[-1]))
    return _falling_root(missing)


def kl_multiplier(old: Distribution, change: Distribution, max_kl: float, loss: float) -> float:
    """The η at which KL(π ‖ π_old) = max_kl. With its ω it minimises the paper's convex dual,
    whose two slopes are the room left under the two bounds."""
    least = least_eta(change)

    def excess(eta: float) -> float:
        new = tilted(old, change, eta, entropy_multiplier(old, change, eta, loss))
        return new.kl_to(old).mean().item() - max_kl

    return least + _falling_root(lambda above: excess(least + above))


class Copos(Trpo):
    """Compatible natural gradient policy search (Pajarinen et al. 2019).

    It solves TRPO's problem, with KL(π ‖ π_old) ≤ max_kl and H(π_old) − H(π) ≤ entropy_loss.

    The last layer and the noise take the exact step. The hidden layers move by 1 / η of the
    natural gradient, so η is searched for again on the real network.
    """

    settings: CoposSettings
    extra_diagnostics = ("kl", "surrogate_gain", "eta", "omega")

    def __init__(
        self, policy: PolicyNetwork, settings: CoposSettings, setup: TrainingSetup
    ) -> None:
        super().__init__(policy, settings, setup)
        require(policy.std_network is None, "copos needs policy.std = learned or fixed")

    def improve_policy(
        self, inputs: Tensor, actions: Tensor, advantages: Tensor
    ) -> dict[str, float]:
        direction, _, old, gain_of = self.natural_gradient(inputs, actions, advantages)
        max_kl, loss = self.pace * self.settings.max_kl, self.settings.entropy_loss
        sample = torch.from_numpy(self.rng.permutation(len(inputs))[:DUAL_STATES])
        sampled = self.policy.distribution(inputs[sample])
        rates = output_change(sampled.flat(), self.weights, direction)
        with torch.no_grad():
            before, change = (sampled.from_flat(in_float64(x)) for x in (sampled.flat(), rates))
            start = flatten(self.weights)
            best, weights = {"kl": 0.0, "surrogate_gain": 0.0, "eta": 0.0, "omega": 0.0}, start
            least = least_eta(change)
            # Where the entropy alone limits the step, η is 0, and the hidden layers' step endless.
            both, alone = (kl_multiplier(before, change, max_kl, x) - least for x in (loss, np.inf))
            centre, low, high = max(both, alone / 2), -1.0, 1.0
            for _ in range(SEARCH_STEPS):
                middle = (low + high) / 2
                eta = least + centre * SEARCH_FACTOR**middle
                if isinstance(before, Categorical):  # Its entropy rests on the hidden layers too.
                    self._step(start, direction, eta, 0.0)
                    real = (
                        in_float64(self.policy.distribution(inputs[sample]).flat()) - before.flat()
                    )
                    change = before.from_flat(eta * real)
                omega = entropy_multiplier(before, change, eta, loss)
                self._step(start, direction, eta, omega)
                new = self.policy.distribution(inputs)
                gain, kl = gain_of(new), new.kl_to(old).mean().item()
                is_safe = kl <= max_kl and gain > 0  # False for NaN too.
                low, high = (low, middle) if is_safe else (middle, high)
                if is_safe and gain > best["surrogate_gain"]:
                    best = {"kl": kl, "surrogate_gain": gain, "eta": eta, "omega": omega}
                    weights = flatten(self.weights)
            assign(self.weights, weights)
        return best | exploration_figure(old)

    def _step(self, start: Tensor, direction: Tensor, eta: float, omega: float) -> None:
        """A row of the last layer is linear in the outputs, so it is tilted as they are."""
        policy = self.policy
        assign(self.weights, start + direction / eta)
        parts = zip(unflatten(start, self.weights), unflatten(direction, self.weights), strict=True)
        moves = dict(zip(self.weights, parts, strict=True))
        log_std = moves.get(policy.log_std, (policy.log_std, torch.zeros_like(policy.log_std)))
        for weights in policy.mean[-1].parameters():
            pair = [part.t() for part in moves[weights]]
            old, change = (
                Categorical(part, policy.choices) if policy.choices else Gaussian(part, spread)
                for part, spread in zip(pair, log_std, strict=True)
            )
            new = tilted(old, change, eta, omega)
            weights.copy_(new.outputs.t())
        if isinstance(new, Gaussian) and policy.log_std.requires_grad:
            policy.log_std.copy_(new.log_std)
