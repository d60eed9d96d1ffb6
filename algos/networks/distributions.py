"""What a policy gives for each state: a distribution over actions."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from goal_curriculum.core.arrays import Floats


class Gaussian(NamedTuple):
    """Independent normal actions. Both tensors broadcast to [state, action]."""

    mean: Tensor
    log_std: Tensor

    @property
    def outputs(self) -> Tensor:
        """What the policy's last layer gave."""
        return self.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        """log π(a) = Σᵢ −½ ((aᵢ − μᵢ) / σᵢ)² − log σᵢ − ½ log 2π"""
        distance = (actions - self.mean) * torch.exp(-self.log_std)
        return (-0.5 * distance**2 - self.log_std - 0.5 * math.log(2 * math.pi)).sum(dim=-1)

    def kl_to(self, other: "Distribution") -> Tensor:
        """KL(self ‖ other) = Σᵢ log(σ′ᵢ / σᵢ) + (σᵢ² + (μᵢ − μ′ᵢ)²) / (2 σ′ᵢ²) − ½"""
        assert isinstance(other, Gaussian)
        spread = torch.exp(2 * self.log_std) + (self.mean - other.mean) ** 2
        ratio = spread * torch.exp(-2 * other.log_std)
        return (other.log_std - self.log_std + 0.5 * (ratio - 1)).sum(dim=-1)

    def entropy(self) -> Tensor:
        """H = Σᵢ log σᵢ + ½ log 2πe"""
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(dim=-1)

    def mode(self) -> Tensor:
        return self.mean

    def draw(self, rng: np.random.Generator | None) -> Floats:
        """Without `rng`, the mean."""
        mean, log_std = (part.cpu().numpy() for part in self)
        if rng is None:
            return mean
        return mean + np.exp(log_std) * rng.standard_normal(mean.shape, dtype=np.float32)

    def detach(self) -> "Gaussian":
        return Gaussian(self.mean.detach(), self.log_std.detach().clone())

    def flat(self) -> Tensor:
        """[state, parameter]"""
        return torch.cat(torch.broadcast_tensors(self.mean, self.log_std), dim=-1)

    def from_flat(self, parameters: Tensor) -> "Gaussian":
        return Gaussian(*parameters.chunk(2, dim=-1))


class Categorical(NamedTuple):
    """An independent choice in each group of `logits`. An action is 1 at each choice, else 0."""

    logits: Tensor
    groups: tuple[int, ...]

    @property
    def outputs(self) -> Tensor:
        return self.logits

    def log_probabilities(self) -> Tensor:
        return torch.cat([part.log_softmax(-1) for part in self.logits.split(self.groups, -1)], -1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return (self.log_probabilities() * actions).sum(dim=-1)

    def kl_to(self, other: "Distribution") -> Tensor:
        """KL(self ‖ other) = Σ p (log p − log p′)"""
        assert isinstance(other, Categorical)
        log_p = self.log_probabilities()
        return (log_p.exp() * (log_p - other.log_probabilities())).sum(dim=-1)

    def entropy(self) -> Tensor:
        """H = −Σ p log p"""
        log_p = self.log_probabilities()
        return -(log_p.exp() * log_p).sum(dim=-1)

    def mode(self) -> Tensor:
        parts = zip(self.logits.split(self.groups, -1), self.groups, strict=True)
        return torch.cat([one_hot(part.argmax(-1), size) for part, size in parts], -1).float()

    def draw(self, rng: np.random.Generator | None) -> Floats:
        """The greatest logit after Gumbel noise is a sample; without `rng`, the likeliest."""
        scores = self.logits.cpu().numpy()
        if rng is not None:
            scores = scores + rng.gumbel(size=scores.shape)
        parts = np.split(scores, np.cumsum(self.groups)[:-1], axis=-1)
        chosen = [part.argmax(-1)[..., None] == np.arange(part.shape[-1]) for part in parts]
        return np.concatenate(chosen, axis=-1, dtype=np.float32)

    def detach(self) -> "Categorical":
        return Categorical(self.logits.detach(), self.groups)

    def flat(self) -> Tensor:
        return self.logits

    def from_flat(self, parameters: Tensor) -> "Categorical":
        return Categorical(parameters, self.groups)


Distribution = Gaussian | Categorical
