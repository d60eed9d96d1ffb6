"""The Gaussian policy and its equations."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from goal_curriculum.algos.networks import Activation, Normaliser, load_weights, mlp, weights_of
from goal_curriculum.core.arrays import Floats, Snapshot
from goal_curriculum.core.errors import require, require_between
from goal_curriculum.core.protocols import policy_inputs
from goal_curriculum.core.wrapper import GOAL_KEYS

MIN_LOG_STD = math.log(1e-6)
STD_NETWORK = (16, 16)


class Gaussian(NamedTuple):
    """Independent normal actions. Both tensors broadcast to [state, action]."""

    mean: Tensor
    log_std: Tensor

    def log_prob(self, actions: Tensor) -> Tensor:
        """log π(a) = Σᵢ −½ ((aᵢ − μᵢ) / σᵢ)² − log σᵢ − ½ log 2π"""
        distance = (actions - self.mean) * torch.exp(-self.log_std)
        return (-0.5 * distance**2 - self.log_std - 0.5 * math.log(2 * math.pi)).sum(dim=-1)

    def kl_to(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other) = Σᵢ log(σ′ᵢ / σᵢ) + (σᵢ² + (μᵢ − μ′ᵢ)²) / (2 σ′ᵢ²) − ½"""
        spread = torch.exp(2 * self.log_std) + (self.mean - other.mean) ** 2
        ratio = spread * torch.exp(-2 * other.log_std)
        return (other.log_std - self.log_std + 0.5 * (ratio - 1)).sum(dim=-1)

    def detach(self) -> "Gaussian":
        return Gaussian(self.mean.detach(), self.log_std.detach().clone())


@dataclass(frozen=True, kw_only=True)
class PolicySettings:
    """The policy network."""

    hidden: tuple[int, ...] = (64, 64)
    """Widths of the hidden layers."""
    activation: Activation = "relu"
    """What follows each hidden layer."""
    output_gain: float = 0.1
    """Scales the first output weights. Small values start the mean action near zero."""
    bounded_mean: bool = True
    """Pass the mean through tanh. One far beyond the action limits would clip all noise away."""
    std: Literal["fixed", "learned", "state"] = "fixed"
    """The action noise: constant, one learned value per action, or a function of the state."""
    initial_std: float = 1.0
    """Standard deviation at the start. Actions span [-1, 1]."""
    normalise: bool = True
    """Scale inputs by their running mean and deviation."""

    def __post_init__(self) -> None:
        check_hidden("hidden", self.hidden)
        require_between(0, 100, self, "output_gain")
        require_between(1e-3, 100, self, "initial_std")


def check_hidden(name: str, widths: tuple[int, ...]) -> None:
    require(
        len(widths) <= 8 and all(1 <= width <= 4096 for width in widths),
        f"{name} takes up to 8 widths from 1 to 4,096, got {list(widths)}",
    )


class GaussianPolicy(nn.Module):
    """Calling it takes inputs that `scale` has already prepared, so an update scales them once."""

    def __init__(
        self, inputs: int, actions: int, settings: PolicySettings, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.settings, self.input_size, self.action_size = settings, inputs, actions
        self.normaliser = Normaliser(inputs)
        activation, gain = settings.activation, settings.output_gain
        self.mean = mlp([inputs, *settings.hidden, actions], activation, gain, rng)
        self.log_std = nn.Parameter(
            torch.full((actions,), math.log(settings.initial_std)),
            requires_grad=settings.std == "learned",
        )
        self.std_network = (
            mlp([inputs, *STD_NETWORK, actions], activation, 0.0, rng)
            if settings.std == "state"
            else None
        )

    def scale(self, inputs: Floats) -> Tensor:
        tensor = torch.from_numpy(inputs)
        return self.normaliser.forward(tensor) if self.settings.normalise else tensor

    def forward(self, scaled: Tensor) -> Gaussian:
        mean = self.mean(scaled)
        log_std: Tensor = self.log_std
        if self.std_network is not None:
            log_std = log_std + self.std_network(scaled)
        return Gaussian(
            mean.tanh() if self.settings.bounded_mean else mean, log_std.clamp(min=MIN_LOG_STD)
        )

    def act(self, inputs: Floats, rng: np.random.Generator | None = None) -> Floats:
        with torch.inference_mode():
            mean, log_std = (part.numpy() for part in self.forward(self.scale(inputs)))
        if rng is None:
            return mean
        return mean + np.exp(log_std) * rng.standard_normal(mean.shape, dtype=np.float32)

    def export(self) -> Snapshot:
        return {
            "kind": "gaussian",
            "inputs": self.input_size,
            "actions": self.action_size,
            "settings": asdict(self.settings),
            "weights": weights_of(self),
        }

    @classmethod
    def from_export(cls, saved: Snapshot) -> Self:
        settings = saved["settings"] | {"hidden": tuple(saved["settings"]["hidden"])}
        rng = np.random.default_rng(0)
        policy = cls(saved["inputs"], saved["actions"], PolicySettings(**settings), rng)
        load_weights(policy, saved["weights"])
        return policy


class TrainedPolicy:
    """A goal env's observation in, an action in [-1, 1] out. Batches work too."""

    def __init__(self, network: GaussianPolicy) -> None:
        self.network = network

    def __call__(
        self, observation: Mapping[str, ArrayLike], rng: np.random.Generator | None = None
    ) -> Floats:
        """The mean action, or with `rng` one sampled as in training."""
        require(
            isinstance(observation, Mapping) and all(key in observation for key in GOAL_KEYS),
            f"an observation is a dict of {', '.join(GOAL_KEYS)}",
        )
        inputs = policy_inputs(*(np.asarray(observation[key]) for key in GOAL_KEYS))
        expected = self.network.input_size
        require(
            inputs.shape[-1] == expected,
            f"this policy takes {expected} values in all, got {inputs.shape[-1]}",
        )
        return np.clip(self.network.act(inputs, rng), -1, 1)
