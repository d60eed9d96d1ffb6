"""The least-squares GAN (Mao et al. 2017) of Goal GAN. No other generator's module loads torch."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from goal_curriculum.core.arrays import Bools, Floats, Snapshot

NOISE_SIZE = 4
MINIBATCH = 64
LEARNING_RATE = 1e-3


def discriminator_loss(real: Tensor, wanted: Tensor, drawn: Tensor) -> Tensor:
    """mean (D(x) − (2y − 1))² over the scores of labelled goals and of drawn ones, whose y is 0."""
    return torch.cat([real - (2 * wanted - 1), drawn + 1]).square().mean()


def generator_loss(drawn: Tensor) -> Tensor:
    """mean (D(G(z)) − 1)²"""
    return (drawn - 1).square().mean()


class Network:
    """A perceptron with Glorot weights, trained by RMSProp as TensorFlow 1 has it:

    m ← 0.9 m + 0.1 g²,  from m = 1        θ ← θ − rate · g / √(m + 10⁻¹⁰)

    torch starts m at 0, which makes the first steps three times the rate whatever g is.
    """

    @torch.inference_mode(False)
    def __init__(self, sizes: list[int], leak: float, rng: np.random.Generator) -> None:
        self.leak = leak
        self.weights: list[Tensor] = []
        for fan_in, fan_out in pairwise(sizes):
            matrix = rng.uniform(-1, 1, (fan_out, fan_in)) * np.sqrt(6 / (fan_in + fan_out))
            for values in matrix, np.zeros(fan_out):
                self.weights.append(torch.tensor(values, dtype=torch.float32, requires_grad=True))
        self.squares = [torch.ones_like(weight) for weight in self.weights]

    def __call__(self, values: Tensor) -> Tensor:
        for first in range(0, len(self.weights) - 2, 2):
            values = functional.linear(values, *self.weights[first : first + 2])
            values = functional.leaky_relu(values, self.leak)
        return functional.linear(values, *self.weights[-2:])

    @torch.no_grad()
    def descend(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.weights)
        for weight, square, gradient in zip(self.weights, self.squares, gradients, strict=True):
            # The floor keeps the squares of idle units from becoming subnormal, which is slow.
            square.lerp_(gradient.square(), 0.1).clamp_(min=1e-20)
            weight.addcdiv_(gradient, (square + 1e-10).sqrt(), value=-LEARNING_RATE)

    def snapshot(self) -> Snapshot:
        tensors = self.weights + self.squares
        return {str(row): tensor.detach().numpy().copy() for row, tensor in enumerate(tensors)}

    @torch.no_grad()
    def restore(self, snapshot: Snapshot) -> None:
        for row, tensor in enumerate(self.weights + self.squares):
            tensor.copy_(torch.tensor(snapshot[str(row)]))


class LeastSquaresGan:
    """Learns to draw points of `size` coordinates, each between −1 and 1."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.generator = Network([NOISE_SIZE, 256, 256, size], 0.0, rng)
        self.discriminator = Network([size, 128, 128, 1], 0.1, rng)

    def _generate(self, count: int) -> Tensor:
        noise = self.rng.standard_normal((count, NOISE_SIZE), dtype=np.float32)
        return self.generator(torch.from_numpy(noise)).tanh()

    def sample(self, count: int) -> Floats:
        return self._generate(count).detach().numpy()

    @torch.inference_mode(False)  # It also turns gradients on, within a user's no_grad rollout.
    def fit(self, points: Floats, wanted: Bools, iterations: int) -> tuple[float, float]:
        """Returns the last losses of the discriminator and of the generator."""
        real = torch.tensor(points, dtype=torch.float32)
        targets, score = torch.tensor(wanted, dtype=torch.float32)[:, None], self.discriminator
        for _ in range(iterations):
            rows = torch.from_numpy(self.rng.integers(len(points), size=MINIBATCH))
            drawn = self._generate(MINIBATCH)
            first = discriminator_loss(score(real[rows]), targets[rows], score(drawn.detach()))
            self.discriminator.descend(first)
            second = generator_loss(score(drawn))
            self.generator.descend(second)
        return first.item(), second.item()
