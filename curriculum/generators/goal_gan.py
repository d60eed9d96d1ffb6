"""Goal GAN (Florensa et al. 2018): a network learns to draw goals of intermediate difficulty.

This is the one generator that imports torch.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from goal_curriculum.core.arrays import Bools, Floats, Snapshot
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.labels import Label, Labelled
from goal_curriculum.core.protocols import Bounds, TaskSpace
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.sections import bounded
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.generators.boxes import corners_of, uniform_in
from goal_curriculum.generators.rounds import RoundGenerator, RoundSettings

NOISE_SIZE = 4
MINIBATCH = 64
FIRST_GOALS = 10_000
LEARNING_RATE = 1e-3


@dataclass(frozen=True, kw_only=True)
class GoalGanSettings(RoundSettings):
    """Goals from a least-squares GAN, trained on the goals that the policy sometimes reaches."""

    replace: bool = False
    new_tasks: int = bounded(100, 1, 10_000)
    """Goals drawn from the GAN each round."""
    replayed_tasks: int = bounded(50, 0, 10_000)
    """Earlier good goals that join them."""
    gan_iterations: int = bounded(200, 1, 10_000)
    """Steps of each network per round."""
    goal_noise: float = bounded(0.5, 0, 10_000)
    """Standard deviation of the noise added to a drawn goal, in the goal's units."""
    imitate: Literal["good", "all"] = "good"
    """Which labelled goals the GAN learns to draw. `all` is the paper's ablation."""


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


class GoalGanGenerator(RoundGenerator):
    """The GAN first learns the places that the sandbox's policy visits; without one, the box."""

    diagnostics = ("discriminator_loss", "gan_generator_loss")

    def __init__(
        self,
        goal_bounds: Bounds,
        settings: GoalGanSettings | None = None,
        seed: Seed = None,
        sandbox: Sandbox[TaskSpace] | None = None,
    ) -> None:
        self.box, self.sandbox = corners_of(goal_bounds), sandbox
        self.settings = settings = settings or GoalGanSettings()
        # The networks see (goal − centre) / width, so the generator's tanh spans twice the box.
        self._centre, self._width = (
            self.box.mean(axis=0),
            np.maximum(np.ptp(self.box, axis=0), 1e-9),
        )
        first = Tasks.of(goals=self._centre)
        super().__init__(
            settings, settings.replayed_tasks, first, lambda tasks: tasks.goals, sandbox, seed
        )
        size = len(self._centre)
        self._generator = Network([NOISE_SIZE, 256, 256, size], 0.0, self.rng)
        self._discriminator = Network([size, 128, 128, 1], 0.1, self.rng)
        self._first_goals: Floats = np.empty((0, size))

    def _most_steps_for_new_tasks(self) -> int:
        if self._round or self.sandbox is None:
            return 0
        horizon = self.sandbox.space.horizon
        return -(-FIRST_GOALS // horizon) * horizon

    def _new_tasks(self, labelled: Labelled | None) -> Tasks:
        if labelled is None:
            self._first_goals = self._visited_goals()
            self.train(self._first_goals, np.ones(len(self._first_goals), dtype=bool))
        elif tried := labelled.having(Label.HARD, Label.GOOD, Label.EASY):
            self.train(*self._lesson(tried))
        return self._numbered(None, self.draw(self.settings.new_tasks))

    def _visited_goals(self) -> Floats:
        if self.sandbox is None:
            return uniform_in(self.box, FIRST_GOALS, self.rng)
        space = self.sandbox.space
        walks = self._most_steps_for_new_tasks() // space.horizon
        origins = space.nominal_task()[np.zeros(walks, dtype=int)]
        states = self.sandbox.play(origins, space.horizon, self.rng)
        return space.achieved_goals(np.vstack([origins.starts, states]))

    def _lesson(self, tried: Labelled) -> tuple[Floats, Bools]:
        """Goals, and which of them the GAN should draw."""
        wanted = (tried.labels == Label.GOOD) | (self.settings.imitate == "all")
        if wanted.any():
            return tried.goals, wanted
        # With no example to move towards, the GAN would only flee its own goals, out of the box.
        # It goes back to what once worked if most were hard, and spreads out if most were easy.
        if (tried.labels == Label.HARD).mean() >= 0.5:
            known = self.replay.tasks.goals if len(self.replay) else self._first_goals
            examples = self.rng.choice(known, len(tried))
        else:
            examples = self.rng.normal(tried.goals, self._width / 10).clip(*self.box)
        return np.vstack([examples, tried.goals]), np.arange(2 * len(tried)) < len(tried)

    def _generate(self, count: int) -> Tensor:
        noise = self.rng.standard_normal((count, NOISE_SIZE), dtype=np.float32)
        return self._generator(torch.from_numpy(noise)).tanh()

    def draw(self, count: int) -> Floats:
        goals = self._centre + self._width * self._generate(count).detach().numpy()
        return self.rng.normal(goals, self.settings.goal_noise).clip(*self.box)

    @torch.inference_mode(False)  # It also turns gradients on, within a user's no_grad rollout.
    def train(self, goals: Floats, wanted: Bools) -> None:
        real = torch.tensor((goals - self._centre) / self._width, dtype=torch.float32)
        targets, score = torch.tensor(wanted, dtype=torch.float32)[:, None], self._discriminator
        for _ in range(self.settings.gan_iterations):
            rows = torch.from_numpy(self.rng.integers(len(goals), size=MINIBATCH))
            drawn = self._generate(MINIBATCH)
            first = discriminator_loss(score(real[rows]), targets[rows], score(drawn.detach()))
            self._discriminator.descend(first)
            second = generator_loss(score(drawn))
            self._generator.descend(second)
        self._figures = dict(zip(self.diagnostics, (first.item(), second.item()), strict=True))

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {
            "generator": self._generator.snapshot(),
            "discriminator": self._discriminator.snapshot(),
            "first_goals": self._first_goals,
        }

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._generator.restore(snapshot["generator"])
        self._discriminator.restore(snapshot["discriminator"])
        self._first_goals = snapshot["first_goals"]
