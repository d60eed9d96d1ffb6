"""Multi-layer perceptrons and convolutions, and the scaling of their inputs."""

import copy
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from goal_curriculum.algos.networks.settings import Activation

ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "leaky": partial(nn.LeakyReLU, 0.1, inplace=True),
    "tanh": nn.Tanh,
}
HAS_ONEDNN = torch.backends.mkldnn.is_available()


def keep_torch_on_one_thread() -> None:
    """The networks are too small to gain from threads, and idle ones spin on the physics' cores."""
    torch.set_num_threads(1)


@cache
def helper_thread() -> ThreadPoolExecutor:
    """A second core for torch. A new thread would otherwise start a pool of its own."""
    return ThreadPoolExecutor(
        1, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),)
    )


@contextmanager
def _allowing_bfloat16() -> Iterator[None]:
    matmul: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    usual, matmul.fp32_precision = matmul.fp32_precision, "bf16"
    try:
        yield
    finally:
        matmul.fp32_precision = usual


@cache
def _keeps_float32() -> bool:
    numbers = torch.full((64, 64), 1 + 2**-12)  # bfloat16 would round them to 1.
    with _allowing_bfloat16():
        return torch.equal(numbers @ torch.eye(64), numbers)


def faster_products() -> AbstractContextManager[None]:
    """Within it, oneDNN multiplies matrices where that loses no precision.

    Allowing bfloat16 is torch's only switch from MKL to oneDNN. On recent AMD processors oneDNN
    then stays in float32, and is nearly twice as fast. Where it would round, MKL is kept. It is
    for shapes that recur, as `WideLinear` is.
    """
    return _allowing_bfloat16() if _keeps_float32() else nullcontext()


def in_float64(values: Tensor) -> Tensor:
    """On the CPU, since not every device has that type."""
    return values.cpu().double()


def is_tracing() -> bool:
    """Whether torch is recording a graph, which must hold for any batch size and any runtime."""
    return torch.jit.is_tracing() or torch.compiler.is_compiling()


def cpu_copy(policy: Any) -> Any:
    """A copy of a learner's behaviour policy that a machine without a GPU can load."""
    return copy.deepcopy(policy).cpu()


def parameter(values: ArrayLike) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values, dtype=torch.float32))


@torch.no_grad()
def polyak_update(target: nn.Module, source: nn.Module, share: float) -> None:
    """w ← w + share · (w′ − w) for every weight. Buffers, such as input scales, are copied."""
    for weights, wanted in zip(target.parameters(), source.parameters(), strict=True):
        weights.lerp_(wanted, share)
    copy_buffers(target, source)


def copy_buffers(target: nn.Module, source: nn.Module) -> None:
    for buffer, wanted in zip(target.buffers(), source.buffers(), strict=True):
        buffer.copy_(wanted)


class WideLinear(nn.Linear):
    """The same layer, multiplied by oneDNN. On AMD processors that is nearly twice as fast as
    torch's default, MKL, once the matrices are large. It has no second derivative.

    oneDNN keeps some megabytes for each shape that it meets, so only whole blocks of rows go to it.
    """

    LEAST_WIDTH, BLOCK_ROWS = 256, 128

    def forward(self, inputs: Tensor) -> Tensor:
        is_matrix = inputs.is_cpu and inputs.dim() == 2
        if is_matrix and not is_tracing() and len(inputs) % self.BLOCK_ROWS == 0 < len(inputs):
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
        layer.weight, layer.bias = parameter(weight), parameter(np.zeros(fan_out))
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
    layer.weight, layer.bias = parameter(weight), parameter(np.zeros(outputs))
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
