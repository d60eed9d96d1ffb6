"""Multi-layer perceptrons, the scaling of their inputs, and their weights as plain arrays."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from goal_curriculum.algos.networks.settings import Activation
from goal_curriculum.core.arrays import Snapshot

ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "leaky": partial(nn.LeakyReLU, 0.1, inplace=True),
    "tanh": nn.Tanh,
}
HAS_ONEDNN = torch.backends.mkldnn.is_available()
Gradients = Sequence[Tensor | None]


def keep_torch_on_one_thread() -> None:
    """The networks are too small to gain from threads, and idle ones spin on the physics' cores."""
    torch.set_num_threads(1)


@cache
def helper_thread() -> ThreadPoolExecutor:
    """A second core for torch. A new thread would otherwise start a pool of its own."""
    return ThreadPoolExecutor(
        1, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),)
    )


def in_float64(values: Tensor) -> Tensor:
    """On the CPU, since not every device has that type."""
    return values.cpu().double()


class WideLinear(nn.Linear):
    """The same layer, multiplied by oneDNN. On AMD processors that is nearly twice as fast as
    torch's default, MKL, once the matrices are large. It has no second derivative."""

    LEAST_WIDTH, LEAST_ROWS = 256, 128

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.is_cpu and inputs.dim() == 2 and len(inputs) >= self.LEAST_ROWS:
            return super().forward(inputs.to_mkldnn()).to_dense()
        return super().forward(inputs)


def mlp(
    sizes: Sequence[int],
    activation: Activation,
    output_gain: float,
    rng: np.random.Generator,
    layer_norm: bool = False,
    first_order: bool = False,
) -> nn.Sequential:
    """Glorot-uniform weights from `rng` and zero biases. The output layer is linear.

    A `first_order` network is never differentiated twice, and may be faster for it.
    """
    layers: list[nn.Module] = []
    for index, (fan_in, fan_out) in enumerate(pairwise(sizes), start=2):
        is_last = index == len(sizes)
        bound = np.sqrt(6 / (fan_in + fan_out)) * (output_gain if is_last else 1)
        weight = rng.uniform(-bound, bound, (fan_out, fan_in))
        is_wide = first_order and HAS_ONEDNN and min(fan_in, fan_out) >= WideLinear.LEAST_WIDTH
        kind = WideLinear if is_wide else nn.Linear
        layer = kind(fan_in, fan_out, device="meta")  # Spares torch's global generator.
        layer.weight = nn.Parameter(torch.tensor(weight, dtype=torch.float32))
        layer.bias = nn.Parameter(torch.zeros(fan_out, dtype=torch.float32))
        layers.append(layer)
        if layer_norm and not is_last:
            layers.append(nn.LayerNorm(fan_out))
        if not is_last:
            layers.append(ACTIVATIONS[activation]())
    return nn.Sequential(*layers)


def convolution(
    inputs: int,
    outputs: int,
    side: int,
    rng: np.random.Generator,
    stride: int = 1,
    padding: int = 0,
) -> nn.Conv2d:
    """He-uniform weights from `rng`, and zero biases."""
    layer = nn.Conv2d(inputs, outputs, side, stride, padding, device="meta")
    bound = np.sqrt(6 / (inputs * side**2))
    weight = rng.uniform(-bound, bound, (outputs, inputs, side, side))
    layer.weight = nn.Parameter(torch.tensor(weight, dtype=torch.float32))
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer


def winsorised(batch: Tensor, known_size: Tensor) -> Tensor:
    """Each column within ± 30 max(1, its known size, the 95th percentile of its magnitude).

    A few steps of a simulation that is blowing up would otherwise flatten an input for good.
    An input that really is rare and large raises its known size, and so its limit, batch by batch.
    """
    limit = 30 * known_size.clamp(min=1)
    if (batch.abs() <= limit).all():
        return batch
    usual = batch.abs().kthvalue(len(batch) - len(batch) // 20, dim=0).values
    limit = torch.maximum(limit, 30 * usual)
    return batch.clamp(-limit, limit)


class Normaliser(nn.Module):
    """Scales inputs by the mean and deviation of all that `update` has seen."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, size: int, min_std: float = 0.1, clip: float = 10.0) -> None:
        super().__init__()
        self.min_std, self.clip = min_std, clip
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(size, dtype=torch.float32))
        self.register_buffer("scale", torch.ones(size, dtype=torch.float32))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """What `to` and `cpu` call. The moments stay behind, since Apple's GPUs have no float64."""
        self.shift, self.scale = fn(self.shift), fn(self.scale)
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        return ((inputs - self.shift) * self.scale).clamp_(-self.clip, self.clip)

    def update(self, inputs: Tensor) -> None:
        """Pool the moments. With w the batch's share of all rows and d the gap between the means:

        mean ← mean + w d        variance ← (1 − w) variance + w Var(batch) + w (1 − w) d²
        """
        batch = winsorised(in_float64(inputs), self.mean.abs() + self.variance.sqrt())
        batch_mean = batch.mean(dim=0)
        batch_variance = (batch - batch_mean).square_().mean(dim=0)
        self.count += len(batch)
        share, gap = len(batch) / self.count, batch_mean - self.mean
        self.mean += share * gap
        self.variance += share * (batch_variance - self.variance + (1 - share) * gap**2)
        self.shift.copy_(self.mean.float())
        self.scale.copy_((~self.constant() / self.variance.sqrt().clamp(min=self.min_std)).float())

    def constant(self) -> Tensor:
        """The inputs that have never varied. Nothing was learned of them, so they scale to 0."""
        return self.variance < 1e-12


def weights_of(module: nn.Module) -> Snapshot:
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def all_finite(node: object) -> bool:
    """For a snapshot, or any part of one."""
    if isinstance(node, dict):
        return all(map(all_finite, node.values()))
    return not isinstance(node, np.ndarray | float) or bool(np.isfinite(node).all())


def load_weights(module: nn.Module, weights: Snapshot) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def optimiser_state(optimiser: torch.optim.Optimizer) -> Snapshot:
    return {
        str(index): {name: tensor.cpu().numpy().copy() for name, tensor in moments.items()}
        for index, moments in optimiser.state_dict()["state"].items()
    }


def set_gradients(weights: Sequence[Tensor], gradients: Gradients) -> None:
    """Fused Adam pairs weights with gradients by their place in memory, whatever their strides.
    Weights are contiguous, but autograd gives a convolution's gradient channels-last."""
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = None if gradient is None else gradient.contiguous()


def set_pace(optimiser: torch.optim.Optimizer, pace: float) -> None:
    """Give each group that share of its first step size."""
    for group in optimiser.param_groups:
        group["lr"] = pace * group.setdefault("initial_lr", group["lr"])


@torch.inference_mode(False)
def load_optimiser_state(optimiser: torch.optim.Optimizer, snapshot: Snapshot) -> None:
    state = {
        int(index): {name: torch.tensor(array) for name, array in moments.items()}
        for index, moments in snapshot.items()
    }
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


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
            own = gradients[span.start : span.stop]
            if all(each is None for each in own):
                continue
            own = clipped(own, self._max_gradient) if self._clips_each else own
            set_gradients(self._weights[span.start : span.stop], own)
            set_pace(optimiser, pace)
            optimiser.step()

    def snapshot(self) -> Snapshot:
        """Weights are numbered through all the networks."""
        return {
            str(span[int(index)]): moments
            for optimiser, span in zip(self._optimisers, self._spans, strict=True)
            for index, moments in optimiser_state(optimiser).items()
        }

    def restore(self, snapshot: Snapshot) -> None:
        for optimiser, span in zip(self._optimisers, self._spans, strict=True):
            own = {str(i): snapshot[str(at)] for i, at in enumerate(span) if str(at) in snapshot}
            load_optimiser_state(optimiser, own)
