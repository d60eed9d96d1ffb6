"""Estimates of a state's value, subtracted from returns to cut the gradient's variance."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from goal_curriculum.algos.networks.layers import in_float64, mlp
from goal_curriculum.algos.networks.settings import Activation
from goal_curriculum.algos.optimisers import Optimiser
from goal_curriculum.core.protocols import Resumable
from goal_curriculum.core.state import Stateful


class Baseline(Resumable, Protocol):
    """`inputs` are the policy's latents, and `times` count the steps since the episode began."""

    def predict(self, inputs: Tensor, times: Tensor) -> Tensor: ...

    def fit(self, inputs: Tensor, times: Tensor, returns: Tensor, epochs: int, pace: float) -> None:
        """One that learns by gradient steps makes `epochs` passes, at `pace` times its rate."""


class ConstantBaseline(Stateful):
    """The same value everywhere: the last batch's mean return."""

    state_fields = "value"
    value = 0.0

    def predict(self, inputs: Tensor, times: Tensor) -> Tensor:
        return inputs.new_full((len(inputs),), self.value)

    def fit(self, inputs: Tensor, times: Tensor, returns: Tensor, epochs: int, pace: float) -> None:
        self.value = returns.mean().item()


def linear_features(inputs: Tensor, times: Tensor) -> Tensor:
    """[o, o², t, t², t³, 1], with o clipped to ±10 and t = step / 100 (Duan et al. 2016)."""
    clipped, time = in_float64(inputs).clamp(-10, 10), in_float64(times)[:, None] / 100
    return torch.hstack([clipped, clipped**2, time, time**2, time**3, torch.ones_like(time)])


class LinearBaseline(Stateful):
    """Ridge regression on `linear_features` X, fitted anew to each batch's returns y.

    w = (XᵀX + 10⁻⁵ I)⁻¹ Xᵀy
    """

    state_fields = "weights"

    def __init__(self, inputs: int) -> None:
        self.weights = torch.zeros(2 * inputs + 4, dtype=torch.float64)

    def predict(self, inputs: Tensor, times: Tensor) -> Tensor:
        return (linear_features(inputs, times) @ self.weights).float().to(inputs.device)

    def fit(self, inputs: Tensor, times: Tensor, returns: Tensor, epochs: int, pace: float) -> None:
        features = linear_features(inputs, times)
        gram = features.T @ features + 1e-5 * torch.eye(len(self.weights))
        # Repeated and constant inputs make the matrix singular to rounding.
        self.weights = torch.linalg.pinv(gram, hermitian=True) @ (features.T @ in_float64(returns))


class MlpBaseline(Stateful):
    """A value network, moved towards each batch's returns by a few passes of Adam."""

    state_fields = "weights=network optimiser rng"
    minibatch = 1024

    def __init__(
        self,
        sizes: list[int],
        activation: Activation,
        learning_rate: float,
        rng: np.random.Generator,
        device: torch.device | None = None,
    ) -> None:
        self.network = mlp([*sizes, 1], activation, 0.0, rng).to(device)
        self.optimiser = Optimiser([(list(self.network.parameters()), learning_rate)])
        self.rng = rng

    @torch.no_grad()
    def predict(self, inputs: Tensor, times: Tensor) -> Tensor:
        return self.values_from(self.outputs(inputs))

    def outputs(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)[:, 0]

    def values_from(self, outputs: Tensor) -> Tensor:
        return outputs

    def group(self) -> tuple[list[nn.Parameter], float]:
        """Its weights and their step size, for a learner that trains them itself."""
        return self.optimiser.weights, self.optimiser.rates[0]

    def loss(self, outputs: Tensor, returns: Tensor) -> Tensor:
        return torch.nn.functional.mse_loss(outputs, returns)

    def fit(self, inputs: Tensor, times: Tensor, returns: Tensor, epochs: int, pace: float) -> None:
        for _ in range(epochs):
            order = torch.as_tensor(self.rng.permutation(len(inputs)), device=inputs.device)
            for rows in order.split(self.minibatch):
                predicted = self.outputs(inputs.index_select(0, rows))
                self.optimiser.step(self.loss(predicted, returns[rows]), pace)


class BoundedBaseline(MlpBaseline):
    """V = top · sigmoid(f − 3) for returns from 0 to `top`, fitted by cross-entropy.

    It tells small values apart far better than a squared error does, starts out pessimistic, and
    can never make circling the goal look better than reaching it.
    """

    SHIFT = 3.0

    def __init__(self, top: float, *network: Any) -> None:
        super().__init__(*network)
        self.top = top

    def values_from(self, outputs: Tensor) -> Tensor:
        return self.top * torch.sigmoid(outputs - self.SHIFT)

    def loss(self, outputs: Tensor, returns: Tensor) -> Tensor:
        shares = (returns / self.top).clamp(0, 1)
        return torch.nn.functional.binary_cross_entropy_with_logits(outputs - self.SHIFT, shares)
