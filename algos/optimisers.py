"""Gradient steps for one network or several, with clipping and a learning-rate multiplier."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from goal_curriculum.algos import state  # noqa: F401 - lets snapshots hold tensors
from goal_curriculum.core.arrays import Snapshot
from goal_curriculum.core.state import saved

Gradients = Sequence[Tensor | None]
MOMENTS = {"adam": ("exp_avg", "exp_avg_sq"), "rmsprop": ("square_avg",)}
ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "fused": True}
RMSPROP: dict[str, Any] = {"alpha": 0.99, "eps": 1e-5, "momentum": 0.0, "centered": False}


def clipped(gradients: Gradients, bound: float) -> Gradients:
    """g · min(1, bound / |g|), where |g| is the length of all the parts together."""
    parts = [each for each in gradients if each is not None]
    if bound == math.inf or not parts:
        return gradients
    if (length := torch.cat([each.flatten() for each in parts]).norm().item()) <= bound:
        return gradients
    return [None if each is None else each * (bound / length) for each in gradients]


class Optimiser:
    """Adam or RMSprop for several networks, each at a step size of its own. Two threads may step at
    once on losses that depend on different networks.

    It calls torch's functions, since its classes import the compiler, which takes over a second,
    and cost more for each step than these small networks' arithmetic.

    Args:
        groups: Each network's weights and step size.
        kind: The rule.
        max_gradient: Bounds the length of the whole gradient.
        clips_each: That bound is on each network's part instead.
    """

    def __init__(
        self,
        groups: Sequence[tuple[Sequence[nn.Parameter], float]],
        kind: Literal["adam", "rmsprop"] = "adam",
        max_gradient: float = math.inf,
        clips_each: bool = False,
    ) -> None:
        self.weights = [each for weights, _ in groups for each in weights]
        self.rates, self._kind = [rate for _, rate in groups], kind
        self._max_gradient, self._clips_each = max_gradient, clips_each
        edges = accumulate((len(weights) for weights, _ in groups), initial=0)
        self._spans = [slice(*pair) for pair in pairwise(edges)]
        self.restore({})

    def step(self, loss: Tensor, pace: float = 1.0) -> None:
        """Weights that the loss does not depend on stay as they are, whatever their momentum."""
        self.apply(torch.autograd.grad(loss, self.weights, allow_unused=True), pace)

    @torch.no_grad()
    def apply(self, gradients: Gradients, pace: float = 1.0) -> None:
        """One for each weight, or None to leave it. `pace` multiplies the step sizes."""
        if not self._clips_each:
            gradients = clipped(gradients, self._max_gradient)
        for span, rate in zip(self._spans, self.rates, strict=True):
            part = gradients[span]
            part = clipped(part, self._max_gradient) if self._clips_each else part
            # Fused Adam pairs weights with gradients by their place in memory, whatever their
            # strides, and autograd gives a convolution's gradient channels-last.
            rows = [
                (weight, gradient.contiguous(), *moments.values())
                for weight, gradient, moments in zip(
                    self.weights[span], part, self._moments[span], strict=True
                )
                if gradient is not None
            ]
            if rows:
                self._update(pace * rate, *map(list, zip(*rows, strict=True)))

    def _update(self, rate: float, *columns: list[Tensor]) -> None:
        weights, gradients, steps, *moments = columns
        common: dict[str, Any] = {"lr": rate, "weight_decay": 0.0, "maximize": False}
        if self._kind == "adam":
            adam(weights, gradients, moments[0], moments[1], [], steps, **common, **ADAM)
        else:
            rmsprop(weights, gradients, moments[0], [], [], steps, **common, **RMSPROP)

    def snapshot(self) -> Snapshot:
        """The moments of each weight that has taken a step. Step sizes come from the settings."""
        return {str(at): saved(each) for at, each in enumerate(self._moments) if each["step"]}

    @torch.inference_mode(False)
    def restore(self, snapshot: Snapshot) -> None:
        self._moments = [
            {"step": weight.new_zeros(())}
            | {name: torch.zeros_like(weight) for name in MOMENTS[self._kind]}
            for weight in self.weights
        ]
        for at, moments in snapshot.items():
            for name, tensor in self._moments[int(at)].items():
                tensor.copy_(torch.tensor(moments[name]))
