"""A reward for acting as demonstrations do: GAIL (Ho and Ermon 2016), and Bayesian GAIL (Jeon, Seo
and Kim 2018). D = sigmoid(logit) is the chance that a step is from a demonstration."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from goal_curriculum.algos.imitation.settings import GailSettings
from goal_curriculum.algos.networks.distributions import Categorical
from goal_curriculum.algos.networks.layers import (
    Normaliser,
    load_optimiser_state,
    load_weights,
    mlp,
    optimiser_state,
    weights_of,
)
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.on_policy.natural_gradient import assign, flatten
from goal_curriculum.core.arrays import Floats, Snapshot
from goal_curriculum.core.learning import Transitions

ENTROPY_WEIGHT = 1e-3
INPUT_CLIP = 5.0
MINIBATCH = 1024


def imitation_rewards(logits: Tensor, form: str) -> Tensor:
    """The mean over the discriminators [K, step] of log D, or of −log(1 − D)."""
    return (logsigmoid(logits) if form == "cost" else -logsigmoid(-logits)).mean(dim=0)


def log_likelihood(shown: Tensor, own: Tensor, pooled: str) -> Tensor:
    """pool(Σₜ log D(shown)) + pool(Σₜ log(1 − D(own))) + 10⁻³ · mean entropy of D.

    Logits are [time, stretch]. Whole episodes in their place would let the shortest one decide
    a logsumexp.
    """
    pool = torch.sum if pooled == "sum" else torch.logsumexp
    both = torch.cat([shown, own], dim=1)
    entropy = ((1 - both.sigmoid()) * both - logsigmoid(both)).mean()
    fits = logsigmoid(shown).sum(dim=0), logsigmoid(-own).sum(dim=0)
    return pool(fits[0], 0) + pool(fits[1], 0) + ENTROPY_WEIGHT * entropy


def stein_directions(particles: Tensor, gradients: Tensor) -> Tensor:
    """φᵢ = (1/K) Σⱼ kᵢⱼ (∇J(θⱼ) + (2/h) (θᵢ − θⱼ)), for rows θ.

    kᵢⱼ = exp(−‖θᵢ − θⱼ‖² / h), and h = median ‖θᵢ − θⱼ‖² / log(K + 1).
    """
    count = len(particles)
    distances = torch.cdist(particles, particles).square()
    width = (distances.quantile(0.5) / math.log(count + 1)).clamp(min=1e-8)
    kernel = torch.exp(-distances / width)
    apart = kernel.sum(dim=1, keepdim=True) * particles - kernel @ particles
    return (kernel @ gradients + 2 / width * apart) / count


class Gail(nn.Module):
    diagnostics = ("added_reward", "discriminator_accuracy")

    def __init__(
        self,
        policy: PolicyNetwork,
        settings: GailSettings,
        inputs: Floats,
        actions: Floats,
        seed: np.random.SeedSequence,
    ) -> None:
        super().__init__()
        self.settings, self.rng = settings, np.random.default_rng(seed)
        self._seen, self._tensor = policy.seen, policy.tensor
        self._choices = policy.observation_spec.choices
        self._shown = self._rows(inputs, actions)
        sizes = [self._shown.shape[1], *settings.discriminator_hidden, 1]
        self.normaliser = Normaliser(sizes[0], policy.settings.min_input_std, INPUT_CLIP)
        self.networks = nn.ModuleList(
            mlp(sizes, "tanh", 1.0, self.rng) for _ in range(settings.discriminators)
        )
        self.to(policy.device)
        self._optimiser = torch.optim.Adam(
            self.parameters(), settings.discriminator_rate, fused=True
        )
        self._steps = 0

    def _rows(self, inputs: Floats, actions: Floats) -> Tensor:
        if self._choices:  # Only the choice counts, not the scores that made it.
            actions = Categorical(self._tensor(actions), self._choices).draw(None)
        return torch.cat([self._seen(inputs), self._tensor(actions).clamp(-1, 1)], dim=-1)

    def _logits(self, rows: Tensor) -> Tensor:
        scaled = self.normaliser(rows)
        return torch.stack([network(scaled)[..., 0] for network in self.networks])

    def rewarded(self, batch: Transitions) -> tuple[Transitions, dict[str, float]]:
        """The batch with this reward added. The discriminators learn from it afterwards."""
        settings, own = self.settings, self._rows(batch.inputs, batch.actions)
        if len(sound := np.flatnonzero(~batch.diverged.any(axis=0))) == 0:
            return batch, {}
        drawn = self._tensor(self.rng.integers(len(self._shown), size=len(own) * len(sound)))
        self.normaliser.update(torch.cat([own[:, sound].flatten(0, 1), self._shown[drawn.long()]]))
        with torch.no_grad():
            rewards = imitation_rewards(self._logits(own), settings.form).cpu().numpy()
        rewards *= settings.weight * 0.5 ** (self._steps / (settings.half_life or np.inf))
        self._steps += rewards.size
        for _ in range(settings.discriminator_steps):
            chosen = self.rng.choice(sound, max(1, MINIBATCH // len(own)))
            firsts = self.rng.integers(len(self._shown), size=len(chosen))
            shown = self._shown[(firsts + np.arange(len(own))[:, None]) % len(self._shown)]
            accuracy = self._learn(shown, own[:, chosen])
        figures = {"added_reward": float(rewards.mean()), "discriminator_accuracy": accuracy}
        return batch._replace(rewards=batch.rewards + rewards * ~batch.diverged), figures

    def _learn(self, shown: Tensor, own: Tensor) -> float:
        logits, weights = (self._logits(shown), self._logits(own)), list(self.parameters())
        fits = (log_likelihood(*pair, self.settings.pooled) for pair in zip(*logits, strict=True))
        ascent = flatten(torch.autograd.grad(list(fits), weights)).view(len(self.networks), -1)
        if self.settings.kernel:
            ascent = stein_directions(flatten(weights).detach().view_as(ascent), ascent)
        gradients = [torch.empty_like(each) for each in weights]
        assign(gradients, -ascent.flatten())
        for each, gradient in zip(weights, gradients, strict=True):
            each.grad = gradient
        self._optimiser.step()
        return torch.cat([logits[0] > 0, logits[1] < 0]).float().mean().item()

    def snapshot(self) -> Snapshot:
        return {
            "weights": weights_of(self),
            "optimiser": optimiser_state(self._optimiser),
            "rng": self.rng.bit_generator.state,
            "steps": self._steps,
        }

    def restore(self, snapshot: Snapshot) -> None:
        load_weights(self, snapshot["weights"])
        load_optimiser_state(self._optimiser, snapshot["optimiser"])
        self.rng.bit_generator.state, self._steps = snapshot["rng"], snapshot["steps"]
