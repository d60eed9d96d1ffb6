"""Estimates of a state's value, subtracted from returns to cut the gradient's variance."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from goal_curriculum.algos.networks.layers import (
    in_float64,
    load_optimiser_state,
    load_weights,
    mlp,
    optimiser_state,
    set_pace,
    weights_of,
)
from goal_curriculum.algos.networks.settings import Activation
from goal_curriculum.core.arrays import Snapshot
from goal_curriculum.core.protocols import Resumable


class Baseline(Resumable, Protocol):
    """`inputs` are [state, input] as the policy sees them; `clock` counts steps in the episode."""

    def predict(self, inputs: Tensor, clock: Tensor) -> Tensor: ...

    def fit(self, inputs: Tensor, clock: Tensor, returns: Tensor, pace: float = 1.0) -> None:
        """`pace` scales its step size, if it has one."""


class ConstantBaseline:
    """The same value everywhere: the last batch's mean return."""

    def __init__(self) -> None:
        self.value = 0.0

    def predict(self, inputs: Tensor, clock: Tensor) -> Tensor:
        return inputs.new_full((len(inputs),), self.value)

    def fit(self, inputs: Tensor, clock: Tensor, returns: Tensor, pace: float = 1.0) -> None:
        self.value = returns.mean().item()

    def snapshot(self) -> Snapshot:
        return {"value": self.value}

    def restore(self, snapshot: Snapshot) -> None:
        self.value = snapshot["value"]


def linear_features(inputs: Tensor, clock: Tensor) -> Tensor:
    """[o, o², t, t², t³, 1], with o clipped to ±10 and t = step / 100 (Duan et al. 2016)."""
    clipped, time = in_float64(inputs).clamp(-10, 10), in_float64(clock)[:, None] / 100
    return torch.hstack([clipped, clipped**2, time, time**2, time**3, torch.ones_like(time)])


class LinearBaseline:
    """Ridge regression on `linear_features` X, fitted anew to each batch's returns y.

    w = (XᵀX + 10⁻⁵ I)⁻¹ Xᵀy
    """

    def __init__(self, inputs: int) -> None:
        self.weights = torch.zeros(2 * inputs + 4, dtype=torch.float64)

    def predict(self, inputs: Tensor, clock: Tensor) -> Tensor:
        return (linear_features(inputs, clock) @ self.weights).float().to(inputs.device)

    def fit(self, inputs: Tensor, clock: Tensor, returns: Tensor, pace: float = 1.0) -> None:
        features = linear_features(inputs, clock)
        gram = features.T @ features + 1e-5 * torch.eye(len(self.weights))
        # Repeated and constant inputs make the matrix singular to rounding.
        self.weights = torch.linalg.pinv(gram, hermitian=True) @ (features.T @ in_float64(returns))

    def snapshot(self) -> Snapshot:
        return {"weights": self.weights.cpu().numpy().copy()}

    def restore(self, snapshot: Snapshot) -> None:
        self.weights = torch.tensor(snapshot["weights"])


class MlpBaseline:
    """A value network, moved towards each batch's returns by a few passes of Adam."""

    MINIBATCH = 1024

    def __init__(
        self,
        sizes: list[int],
        activation: Activation,
        learning_rate: float,
        epochs: int,
        rng: np.random.Generator,
        device: torch.device | None = None,
    ) -> None:
        self.network = mlp([*sizes, 1], activation, 0.0, rng).to(device)
        self.optimiser = torch.optim.Adam(self.network.parameters(), learning_rate, fused=True)
        self.epochs, self.rng = epochs, rng

    @torch.no_grad()
    def predict(self, inputs: Tensor, clock: Tensor) -> Tensor:
        return self.values_from(self.outputs(inputs))

    def outputs(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)[:, 0]

    def values_from(self, outputs: Tensor) -> Tensor:
        return outputs

    def group(self) -> tuple[list[nn.Parameter], float]:
        """Its weights and their step size, for a learner that trains them itself."""
        return list(self.network.parameters()), self.optimiser.defaults["lr"]

    def loss(self, outputs: Tensor, returns: Tensor) -> Tensor:
        return torch.nn.functional.mse_loss(outputs, returns)

    def fit(self, inputs: Tensor, clock: Tensor, returns: Tensor, pace: float = 1.0) -> None:
        set_pace(self.optimiser, pace)
        for _ in range(self.epochs):
            order = torch.as_tensor(self.rng.permutation(len(inputs)), device=inputs.device)
            for rows in order.split(self.MINIBATCH):
                predicted = self.outputs(inputs.index_select(0, rows))
                self.optimiser.zero_grad()
                self.loss(predicted, returns[rows]).backward()
                self.optimiser.step()

    def snapshot(self) -> Snapshot:
        return {
            "weights": weights_of(self.network),
            "optimiser": optimiser_state(self.optimiser),
            "rng": self.rng.bit_generator.state,
        }

    def restore(self, snapshot: Snapshot) -> None:
        load_weights(self.network, snapshot["weights"])
        load_optimiser_state(self.optimiser, snapshot["optimiser"])
        self.rng.bit_generator.state = snapshot["rng"]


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
