"""Goal GAN (Florensa et al. 2018): a network learns to draw goals of intermediate difficulty."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.labels import Label, Labelled
from goal_curriculum.core.protocols import Bounds, TaskSpace
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.sections import bounded
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.generators.parts.sampling import corners_of, uniform_in
from goal_curriculum.generators.rounds import RoundGenerator, RoundSettings

FIRST_GOALS = 10_000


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


class GoalGanGenerator(RoundGenerator):
    """Goal GAN (Florensa et al. 2018): a GAN learns to draw goals of intermediate difficulty.

    After each round it is trained to draw the good goals and to avoid the others. Making one loads
    torch.

    Args:
        goal_bounds: The (low, high) corners of the box of goals.
        settings: By default `GoalGanSettings()`.
        seed: Of its random stream.
        sandbox: The GAN first learns the places that its policy visits; without one, the whole box.
    """

    settings: GoalGanSettings
    diagnostics = ("discriminator_loss", "gan_generator_loss")
    state_fields = "generator=_gan.generator discriminator=_gan.discriminator _first_goals"

    def __init__(
        self,
        goal_bounds: Bounds,
        settings: GoalGanSettings | None = None,
        seed: Seed = None,
        sandbox: Sandbox[TaskSpace] | None = None,
    ) -> None:
        from goal_curriculum.generators.lsgan import LeastSquaresGan  # It loads torch.

        self.box, self.sandbox = corners_of(goal_bounds), sandbox
        settings = settings or GoalGanSettings()
        # The networks see (goal − centre) / width, so the generator's tanh spans twice the box.
        self._centre = self.box.mean(axis=0)
        self._width = np.maximum(np.ptp(self.box, axis=0), 1e-9)
        first = Tasks.of(goals=self._centre)
        super().__init__(
            settings, settings.replayed_tasks, first, lambda tasks: tasks.goals, sandbox, seed
        )
        self._gan = LeastSquaresGan(len(self._centre), self.rng)
        self._first_goals: Floats = np.empty((0, len(self._centre)))

    def _most_steps_for_new_tasks(self) -> int:
        if self._round or self.sandbox is None:
            return 0
        horizon = self.sandbox.space.horizon
        return -(-FIRST_GOALS // horizon) * horizon

    def _new_tasks(self, labelled: Labelled | None) -> Tasks:
        if labelled is None:
            self._first_goals = self._visited_goals()
            self.train(self._first_goals, np.ones(len(self._first_goals), dtype=bool))
        elif tried := labelled.tried:
            self.train(*self._training_set(tried))
        return self._numbered(None, self.draw(self.settings.new_tasks))

    def _visited_goals(self) -> Floats:
        if self.sandbox is None:
            return uniform_in(self.box, FIRST_GOALS, self.rng)
        space = self.sandbox.space
        walks = self._most_steps_for_new_tasks() // space.horizon
        origins = space.nominal_task()[np.zeros(walks, dtype=int)]
        states = self.sandbox.play(origins, space.horizon, self.rng)
        return space.achieved_goals(np.vstack([origins.starts, states]))

    def _training_set(self, tried: Labelled) -> tuple[Floats, Bools]:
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

    def draw(self, count: int) -> Floats:
        """Goals from the GAN, with `goal_noise` added."""
        goals = self._centre + self._width * self._gan.sample(count)
        return self.rng.normal(goals, self.settings.goal_noise).clip(*self.box)

    def train(self, goals: Floats, wanted: Bools) -> None:
        """Fit the GAN to draw the `wanted` goals, and not the others."""
        points = (goals - self._centre) / self._width
        losses = self._gan.fit(points, wanted, self.settings.gan_iterations)
        self._figures = dict(zip(self.diagnostics, losses, strict=True))
