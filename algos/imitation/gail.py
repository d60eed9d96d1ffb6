"""A reward for acting as demonstrations do: GAIL (Ho and Ermon 2016), and Bayesian GAIL (Jeon, Seo
and Kim 2018). D = sigmoid(logit) is the probability that a step is an expert's."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from goal_curriculum.algos.imitation.settings import GailSettings
from goal_curriculum.algos.networks.distributions import Categorical
from goal_curriculum.algos.networks.layers import Normaliser, mlp
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.on_policy.natural_gradient import flatten, unflatten
from goal_curriculum.algos.optimisers import Optimiser
from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.learning import Transitions
from goal_curriculum.core.state import Stateful

ENTROPY_WEIGHT = 1e-3
INPUT_CLIP = 5.0
MINIBATCH = 1024


def imitation_rewards(logits: Tensor, form: str) -> Tensor:
    """The mean over the discriminators [K, step] of log D, or of −log(1 − D)."""
    return (logsigmoid(logits) if form == "cost" else -logsigmoid(-logits)).mean(dim=0)


def log_likelihood(expert: Tensor, agent: Tensor, pooled: str) -> Tensor:
    """pool(Σₜ log D(expert)) + pool(Σₜ log(1 − D(agent))) + 10⁻³ · mean entropy of D.

    Logits are [time, segment]. Whole episodes in their place would let the shortest one decide
    a logsumexp.
    """
    pool = torch.sum if pooled == "sum" else torch.logsumexp
    both = torch.cat([expert, agent], dim=1)
    entropy = ((1 - both.sigmoid()) * both - logsigmoid(both)).mean()
    fits = logsigmoid(expert).sum(dim=0), logsigmoid(-agent).sum(dim=0)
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


class Gail(Stateful):
    """Adds GAIL's reward to each batch, and trains its discriminators on that batch.

    Args:
        policy: Its inputs and device are the discriminators' too.
        settings: The reward's form and weight, and the discriminators.
        inputs: The `policy_inputs` of the demonstrated steps, in order.
        actions: Their actions.
        seed: For the first weights and the minibatches.
    """

    state_fields = "weights=_modules _optimiser rng _steps"
    diagnostics = ("added_reward", "discriminator_accuracy")

    def __init__(
        self,
        policy: PolicyNetwork,
        settings: GailSettings,
        inputs: Floats,
        actions: Floats,
        seed: np.random.SeedSequence,
    ) -> None:
        self.settings, self.rng = settings, np.random.default_rng(seed)
        self._seen, self._tensor = policy.seen, policy.tensor
        self._choices = policy.observation_spec.choices
        self._expert = self._rows(inputs, actions)
        sizes = [self._expert.shape[1], *settings.discriminator_hidden, 1]
        self.normaliser = Normaliser(sizes[0], policy.settings.min_input_std, INPUT_CLIP)
        self.networks = nn.ModuleList(
            mlp(sizes, "tanh", 1.0, self.rng) for _ in range(settings.discriminators)
        )
        self._modules = nn.ModuleDict({"normaliser": self.normaliser, "networks": self.networks})
        self._weights = list(self._modules.to(policy.device).parameters())
        self._optimiser = Optimiser([(self._weights, settings.discriminator_rate)])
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
        settings, agent = self.settings, self._rows(batch.inputs, batch.actions)
        if len(usable := np.flatnonzero(~batch.diverged.any(axis=0))) == 0:
            return batch, {}
        drawn = self._tensor(self.rng.integers(len(self._expert), size=len(agent) * len(usable)))
        self.normaliser.update(
            torch.cat([agent[:, usable].flatten(0, 1), self._expert[drawn.long()]])
        )
        with torch.no_grad():
            rewards = imitation_rewards(self._logits(agent), settings.form).cpu().numpy()
        rewards *= settings.weight * 0.5 ** (self._steps / (settings.half_life or np.inf))
        self._steps += rewards.size
        for _ in range(settings.discriminator_steps):
            chosen = self.rng.choice(usable, max(1, MINIBATCH // len(agent)))
            firsts = self.rng.integers(len(self._expert), size=len(chosen))
            expert = self._expert[(firsts + np.arange(len(agent))[:, None]) % len(self._expert)]
            accuracy = self._learn(expert, agent[:, chosen])
        figures = {"added_reward": float(rewards.mean()), "discriminator_accuracy": accuracy}
        return batch._replace(rewards=batch.rewards + rewards * ~batch.diverged), figures

    def _learn(self, expert: Tensor, agent: Tensor) -> float:
        logits, weights = (self._logits(expert), self._logits(agent)), self._weights
        fits = (log_likelihood(*pair, self.settings.pooled) for pair in zip(*logits, strict=True))
        ascent = flatten(torch.autograd.grad(list(fits), weights)).view(len(self.networks), -1)
        if self.settings.kernel:
            ascent = stein_directions(flatten(weights).detach().view_as(ascent), ascent)
        self._optimiser.apply(unflatten(-ascent.flatten(), weights))
        return torch.cat([logits[0] > 0, logits[1] < 0]).float().mean().item()
