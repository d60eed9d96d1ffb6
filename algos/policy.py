"""The Gaussian policy and its equations."""

import copy
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from goal_curriculum.algos.networks import Activation, Normaliser, load_weights, mlp, weights_of
from goal_curriculum.core.arrays import Floats, Snapshot
from goal_curriculum.core.codec import Codec
from goal_curriculum.core.errors import require, require_between
from goal_curriculum.core.protocols import GOAL_KEYS, Sizes, policy_inputs
from goal_curriculum.core.snapshots import load_snapshot, save_snapshot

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
    std: Literal["fixed", "learned", "state"] = "fixed"
    """The action noise: constant, one learned value per action, or a function of the state."""
    initial_std: float = 1.0
    """Standard deviation at the start. Actions span [-1, 1]."""
    normalise: bool = True
    """Scale inputs by their running mean and deviation."""
    min_input_std: float = 0.1
    """Inputs that have varied less than this are scaled as if they had varied this much."""
    input_clip: float = 10.0
    """Scaled inputs are kept within this many deviations."""
    layer_norm: bool = False
    """Normalise each hidden layer, in DDPG's critic too."""
    waves: int = 16
    """Sine and cosine pairs of the achieved goal, added to the inputs. They let the policy turn
    one way here and another way round the corner. 0 is off."""
    wave_scale: float = 1.5
    """The distance, in the goal's units, over which those inputs change."""
    compass_scale: float = 0.0
    """Adds the direction to the goal to the inputs, fading within this distance of it. 0 is off."""

    def __post_init__(self) -> None:
        check_hidden("hidden", self.hidden)
        require_between(0, 100, self, "output_gain")
        require_between(1e-3, 100, self, "initial_std")
        require_between(0, 1024, self, "waves")
        require_between(1e-6, 1e6, self, "min_input_std", "input_clip")
        require_between(0, 10_000, self, "compass_scale")
        require_between(1e-4, 10_000, self, "wave_scale")


def compass(gap: Tensor, scale: float) -> Tensor:
    """2 (d, s) / √(|d|² + s²) for the gap d to the goal: its direction, or close by its size."""
    padded = nn.functional.pad(gap, (0, 1), value=scale)
    return 2 * padded / padded.square().sum(dim=-1, keepdim=True).sqrt()


def check_hidden(name: str, widths: tuple[int, ...]) -> None:
    require(
        len(widths) <= 8 and all(1 <= width <= 4096 for width in widths),
        f"{name} takes up to 8 widths from 1 to 4,096, got {list(widths)}",
    )


class GaussianPolicy(nn.Module):
    """Calling it takes `features`, which an update computes once and shares with the baseline."""

    frequencies: Tensor

    def __init__(
        self,
        sizes: Sizes,
        settings: PolicySettings,
        rng: np.random.Generator,
        bounded: bool = False,
    ) -> None:
        """A `bounded` mean ends in tanh, for a learner that follows a critic's slope."""
        super().__init__()
        self.sizes, self.settings, self.bounded = sizes, settings, bounded
        self.feature_size = sizes.inputs + 2 * settings.waves
        self.feature_size += (sizes.goal + 1) * (settings.compass_scale > 0)
        self.normaliser = Normaliser(sizes.inputs, settings.min_input_std, settings.input_clip)
        frequencies = rng.normal(0, 1 / settings.wave_scale, (sizes.goal, settings.waves))
        self.register_buffer("frequencies", torch.tensor(frequencies, dtype=torch.float32))

        def network(hidden: tuple[int, ...], gain: float) -> nn.Sequential:
            widths = [self.feature_size, *hidden, sizes.action]
            return mlp(widths, settings.activation, gain, rng, settings.layer_norm, bounded)

        self.mean = network(settings.hidden, settings.output_gain)
        if bounded:
            self.mean.append(nn.Tanh())
        self.log_std = nn.Parameter(
            torch.full((sizes.action,), math.log(settings.initial_std)),
            requires_grad=settings.std == "learned",
        )
        self.std_network = network(STD_NETWORK, 0.0) if settings.std == "state" else None

    @property
    def device(self) -> torch.device:
        return self.frequencies.device

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def features(self, inputs: Floats) -> Tensor:
        """[scaled inputs, compass, sin(g W), cos(g W)] for the achieved goal g and a fixed W.

        The waves are random Fourier features (Rahimi and Recht 2007). Without them a small
        network carries what it learned in one corridor into the next, confidently and wrongly.
        """
        raw = self.tensor(inputs)
        scaled = self.normaliser.forward(raw) if self.settings.normalise else raw
        if self.settings.compass_scale:
            gap = raw[..., self.sizes.desired] - raw[..., self.sizes.achieved]
            scaled = torch.cat([scaled, compass(gap, self.settings.compass_scale)], dim=-1)
        if self.settings.waves == 0:
            return scaled
        phases = raw[..., self.sizes.achieved] @ self.frequencies
        return torch.cat([scaled, phases.sin(), phases.cos()], dim=-1)

    def forward(self, features: Tensor) -> Gaussian:
        log_std: Tensor = self.log_std
        if self.std_network is not None:
            log_std = log_std + self.std_network(features)
        return Gaussian(self.mean(features), log_std.clamp(min=MIN_LOG_STD))

    def act(self, inputs: Floats, rng: np.random.Generator | None = None) -> Floats:
        with torch.inference_mode():
            mean, log_std = (part.cpu().numpy() for part in self.forward(self.features(inputs)))
        if rng is None:
            return mean
        return mean + np.exp(log_std) * rng.standard_normal(mean.shape, dtype=np.float32)

    def twin(self, simulations: int) -> Self:
        return copy.deepcopy(self).cpu()

    def published(self) -> Snapshot:
        return weights_of(self)

    def fetch(self, parameters: Snapshot) -> None:
        load_weights(self, parameters)

    def count_steps(self, steps: int) -> None:
        """Its noise does not change with time."""

    def save(self, path: Path) -> None:
        shape = {
            "sizes": self.sizes._asdict(),
            "settings": asdict(self.settings),
            "bounded": self.bounded,
        }
        save_snapshot(path, {"kind": "gaussian", **shape, "weights": weights_of(self)})

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = load_snapshot(path)
        require(saved.get("kind") == "gaussian", f"{path}: not a saved policy")
        settings = saved["settings"] | {"hidden": tuple(saved["settings"]["hidden"])}
        policy = cls(
            Sizes(**saved["sizes"]),
            PolicySettings(**settings),
            np.random.default_rng(0),
            saved.get("bounded", False),
        )
        load_weights(policy, saved["weights"])
        policy._ignore_constant_inputs()
        return policy

    @torch.no_grad()
    def _ignore_constant_inputs(self) -> None:
        """An input that never varied, such as a fixed goal, was always scaled to zero, so its
        weights are still random. Once training varies it, they would scramble the policy."""
        if self.settings.normalise and self.normaliser.count > 0:
            constant = torch.nonzero(self.normaliser.constant())[:, 0]
            for network in self.mean, self.std_network:
                if network is not None:
                    network.get_parameter("0.weight")[:, constant] = 0


class TrainedPolicy:
    """A goal env's observation in, an action out. Batches work too.

    The action is in [-1, 1], or with the `codec` of a user's env in that env's action space.
    """

    def __init__(self, network: GaussianPolicy, codec: Codec | None = None) -> None:
        self.network, self.codec = network, codec

    def __call__(
        self, observation: Mapping[str, ArrayLike], rng: np.random.Generator | None = None
    ) -> Floats:
        """The mean action, or with `rng` one sampled as in training."""
        require(
            isinstance(observation, Mapping) and all(key in observation for key in GOAL_KEYS),
            f"an observation is a dict of {', '.join(GOAL_KEYS)}",
        )
        if self.codec:
            observation = self.codec.flat_observation(observation)
        inputs = policy_inputs(*(np.asarray(observation[key]) for key in GOAL_KEYS))
        expected = self.network.sizes.inputs
        require(
            inputs.shape[-1] == expected,
            f"this policy takes {expected} values in all, got {inputs.shape[-1]}",
        )
        actions = self.network.act(inputs, rng)
        return self.codec.env_actions(actions) if self.codec else np.clip(actions, -1, 1)
