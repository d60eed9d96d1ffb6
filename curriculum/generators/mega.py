"""MEGA and OMEGA (Pitis et al. 2020): pursue the rarest goals that have been achieved.

That spreads the achieved goals as fast as can be. OMEGA turns to the true goals as the achieved
ones come to cover them.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.learning import policy_inputs
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.rollouts.trajectories import Detail, Trajectories
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.generators.simple import FreshGenerator

MAX_ACHIEVED = 100_000
SCORED_GOALS = 500
FIRST_CUTOFF = 3.0
CUTOFF_EPISODES = 10


@dataclass(frozen=True, kw_only=True)
class MegaSettings(Section):
    """The rarest achieved goals that the critic thinks within reach."""

    candidates: int = bounded(100, 1, SCORED_GOALS)
    """Achieved goals that are compared for each episode."""
    bandwidth: float = bounded(0.1, 1e-4, 100)
    """Of the density estimate, in standard deviations of the achieved goals."""
    density_samples: int = bounded(2000, 10, 20_000)
    """Achieved goals in that estimate."""
    refit_steps: int = bounded(2000, 1, 10**9)
    """Training steps between two estimates."""
    omega: bool = True
    """Pursue the true goal more often as the achieved goals come to cover the true ones."""
    omega_bias: float = bounded(-3.0, -1000, 1000)
    """b. The lower, the sooner."""


def log_density(points: Floats, samples: Floats, bandwidth: float) -> Floats:
    """log mean exp(−|x − sᵢ|² / 2h²): a Gaussian kernel estimate, but for a constant."""
    exponents = -scipy.spatial.distance.cdist(points, samples, "sqeuclidean") / (2 * bandwidth**2)
    return scipy.special.logsumexp(exponents, axis=1) - np.log(len(samples))


def true_goal_share(divergence: float, bias: float) -> float:
    """α = 1 / max(b + KL(true goals ‖ achieved goals), 1)"""
    return 1 / max(bias + divergence, 1)


class MegaGenerator(FreshGenerator):
    """MEGA and OMEGA (Pitis et al. 2020): the rarest achieved goals that seem within reach.

    A goal is within reach if the critic puts it at most `cutoff` discounted steps away. That is the
    published cutoff with its sign turned.

    Args:
        sandbox: Supplies the environment and the critic.
        settings: By default `MegaSettings()`.
        seed: Of its random stream.
    """

    watches: Detail | None = "goals"
    diagnostics = ("cutoff", "true_goal_share")
    state_fields = (
        "_achieved _seen _scored _densities _touched _furthest _steps_since_fit cutoff true_share"
    )

    def __init__(
        self, sandbox: Sandbox[World], settings: MegaSettings | None = None, seed: Seed = None
    ) -> None:
        super().__init__(seed)
        self.sandbox, self.world = sandbox, sandbox.space
        self._jitter = self.world.goal_space.jitter
        self.settings = settings or MegaSettings()
        self._true_goals = self.world.sample_tasks(SCORED_GOALS, np.random.default_rng(0)).goals
        self._achieved = self._scored = self._true_goals[:0]
        self._densities: Floats = np.empty(0)
        self._seen = 0
        self._touched: list[bool] = []
        self.cutoff, self.true_share, self._furthest = FIRST_CUTOFF, 0.0, FIRST_CUTOFF
        self._steps_since_fit = self.settings.refit_steps

    def _draw(self, count: int) -> Tasks:
        critic = self.sandbox.critic
        true, rng = self.world.sample_tasks(count, self.rng), self.rng
        if len(self._scored) == 0:
            return true
        rows = rng.integers(len(self._scored), size=(count, self.settings.candidates))
        goals = np.concatenate([self._scored[rows], true.goals[:, None]], axis=1)
        seen, places = (
            part.repeat(goals.shape[1], 0) for part in self.sandbox.observe(true.starts)
        )
        difficulties = critic.difficulty(
            policy_inputs(seen, places, goals.reshape(-1, goals.shape[2]))
        )
        steps = difficulties.reshape(count, -1) / (1 - critic.discount)
        self._furthest = max(self._furthest, float(steps[:, :-1].max()))
        in_reach = steps <= self.cutoff
        rarest = np.where(in_reach[:, :-1], self._densities[rows], np.inf).argmin(axis=1)
        chosen = np.where(in_reach[:, :-1].any(axis=1), rarest, steps[:, :-1].argmin(axis=1))
        chosen[in_reach[:, -1] & (rng.random(count) < self.true_share)] = -1
        pursued = goals[np.arange(count), chosen]
        if not self.world.rules.hold:
            # Episodes end one radius short of their goal, so achieved goals alone would shrink.
            pursued = np.where(chosen[:, None] < 0, pursued, self._jitter(pursued, 1, rng))
        return Tasks(true.ids, true.starts, pursued)

    def watch(self, episodes: Episodes, trajectories: Trajectories) -> None:
        self._steps_since_fit += int(episodes.lengths.sum())
        paths = trajectories.achieved
        # The points after an episode's end repeat its last one.
        times = np.linspace(0, self.world.horizon, paths.shape[1])
        lived = np.append(0, times[:-1]) < episodes.lengths[:, None]
        self._remember(paths[lived])
        reached = self.world.rules.judge(paths[:, 1:], episodes.goals[:, None]).reached
        for steps in reached:
            self._move_cutoff(bool(steps.any()))
        if self._steps_since_fit >= self.settings.refit_steps:
            self._fit()

    def _remember(self, goals: Floats) -> None:
        """Keep an even sample of all that was ever achieved. The rare goals are the old ones."""
        room = MAX_ACHIEVED - len(self._achieved)
        self._achieved = np.vstack([self._achieved, goals[:room]])
        slots = self.rng.integers(self._seen + 1 + np.arange(len(goals)))[room:]
        self._achieved[slots[slots < MAX_ACHIEVED]] = goals[room:][slots < MAX_ACHIEVED]
        self._seen += len(goals)

    def _move_cutoff(self, touched: bool) -> None:
        """Reach further while most goals are touched, and less far while few are."""
        self._touched = [*self._touched, touched][-CUTOFF_EPISODES:]
        count = sum(self._touched)
        if len(self._touched) == CUTOFF_EPISODES and not 3 < count < 7:
            discount = self.sandbox.critic.discount
            most = min(
                self._furthest, (1 - discount ** (0.8 * self.world.horizon)) / (1 - discount)
            )
            self.cutoff = max(FIRST_CUTOFF, min(self.cutoff + (1 if count >= 7 else -1), most))
            self._touched = []

    def _fit(self) -> None:
        settings, self._steps_since_fit = self.settings, 0
        samples = self.rng.choice(self._achieved, settings.density_samples)
        scale = samples.std(axis=0) + 1e-4

        def density(points: Floats, of: Floats) -> Floats:
            return log_density(points / scale, of / scale, settings.bandwidth)

        self._scored = self.rng.choice(self._achieved, SCORED_GOALS)
        self._densities = density(self._scored, samples)
        if settings.omega:
            true = self._true_goals
            divergence = float((density(true, true) - density(true, samples)).mean())
            self.true_share = true_goal_share(divergence, settings.omega_bias)

    def figures(self) -> dict[str, float]:
        return {"cutoff": self.cutoff, "true_goal_share": self.true_share}
