"""Gradient steps: clipping, the learning-rate multiplier, and one step for several networks."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from goal_curriculum.core.arrays import Snapshot
from goal_curriculum.core.state import restored, saved

Gradients = Sequence[Tensor | None]


def set_gradients(weights: Sequence[Tensor], gradients: Gradients) -> None:
    """Fused Adam pairs weights with gradients by their place in memory, whatever their strides.
    Weights are contiguous, but autograd gives a convolution's gradient channels-last."""
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = None if gradient is None else gradient.contiguous()


def set_pace(optimiser: torch.optim.Optimizer, pace: float) -> None:
    """Set each learning rate to `pace` times its first value."""
    for group in optimiser.param_groups:
        group["lr"] = pace * group.setdefault("initial_lr", group["lr"])


def clipped(gradients: Gradients, bound: float) -> Gradients:
    """g · min(1, bound / |g|), where |g| is the length of all the parts together."""
    length = torch.cat([each.flatten() for each in gradients if each is not None]).norm().item()
    if length <= bound:
        return gradients
    return [None if each is None else each * (bound / length) for each in gradients]


class JointOptimiser:
    """One gradient step for several networks, each at a step size of its own. Two threads may step
    at once on losses that depend on different networks."""

    def __init__(
        self,
        groups: Sequence[tuple[list[nn.Parameter], float]],
        kind: Literal["adam", "rmsprop"],
        max_gradient: float,
        clips_each: bool = False,
    ) -> None:
        """`max_gradient` bounds the whole gradient, or with `clips_each` each network's part."""
        self._weights = [each for weights, _ in groups for each in weights]
        self._max_gradient, self._clips_each = max_gradient, clips_each
        edges = accumulate((len(weights) for weights, _ in groups), initial=0)
        self._spans = [range(*pair) for pair in pairwise(edges)]
        self._optimisers = [
            torch.optim.Adam(weights, rate, fused=True)
            if kind == "adam"
            else torch.optim.RMSprop(weights, rate, eps=1e-5)
            for weights, rate in groups
        ]

    def step(self, loss: Tensor, pace: float) -> None:
        """Weights that the loss does not depend on stay as they are, whatever their momentum."""
        gradients: Gradients = torch.autograd.grad(loss, self._weights, allow_unused=True)
        if not self._clips_each:
            gradients = clipped(gradients, self._max_gradient)
        for optimiser, span in zip(self._optimisers, self._spans, strict=True):
            part = gradients[span.start : span.stop]
            if all(each is None for each in part):
                continue
            part = clipped(part, self._max_gradient) if self._clips_each else part
            set_gradients(self._weights[span.start : span.stop], part)
            set_pace(optimiser, pace)
            optimiser.step()

    def snapshot(self) -> Snapshot:
        """Weights are numbered through all the networks."""
        return {
            str(span[int(index)]): moments
            for optimiser, span in zip(self._optimisers, self._spans, strict=True)
            for index, moments in saved(optimiser).items()
        }

    def restore(self, snapshot: Snapshot) -> None:
        for optimiser, span in zip(self._optimisers, self._spans, strict=True):
            part = {str(i): snapshot[str(at)] for i, at in enumerate(span) if str(at) in snapshot}
            restored(optimiser, part)
