"""Rejection sampling: try many tasks on the present policy, and keep those it sometimes solves.

It shows what a perfect choice of tasks could gain. The published plots left its trials out of the
step count; here they count, and they are most of a run.
"""

from dataclasses import dataclass

import numpy as np

from goal_curriculum.core.generator import Seed
from goal_curriculum.core.labels import Label, Labelled, label_episodes
from goal_curriculum.core.protocols import TaskSpace
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.sections import bounded
from goal_curriculum.core.tasks import Part, Tasks
from goal_curriculum.generators.rounds import RoundGenerator, RoundSettings, place_of
from goal_curriculum.generators.simple import Sampler


@dataclass(frozen=True, kw_only=True)
class OracleSettings(RoundSettings):
    """Rejection sampling of starts or goals, by rollouts whose steps count."""

    round_steps: int = 200_000
    new_tasks: int = bounded(20, 1, 4096)
    """Candidates are drawn until this many are good. A surplus is kept."""
    replayed_tasks: int = bounded(20, 0, 10_000)
    """Earlier good tasks that join them."""
    candidates: int = bounded(100, 1, 4096)
    """Tasks tried in one draw."""
    rollouts: int = bounded(3, 2, 20)
    """Trials of each candidate."""
    max_draws: int = bounded(2, 1, 100)
    """Draws per round at most. Any shortfall is made up with the candidates nearest to good."""
    start_speed: float = bounded(0.0, 0, 10_000)
    """Candidate starts get each velocity uniformly from ± this. 0 is at rest."""


class OracleGenerator(RoundGenerator):
    """Rejection sampling, the oracle of Florensa et al. (2017, 2018).

    It tries candidates on the present policy and keeps those that are sometimes solved.

    Args:
        sandbox: Runs the trials, and so needs a policy.
        sample: Draws candidates from `(count, rng)`.
        part: What differs between them: "starts" or "goals".
        settings: By default `OracleSettings()`.
        seed: Of its random stream.
    """

    settings: OracleSettings
    diagnostics = ("good_candidates",)
    state_fields = "_tried"

    def __init__(
        self,
        sandbox: Sandbox[TaskSpace],
        sample: Sampler,
        part: Part,
        settings: OracleSettings | None = None,
        seed: Seed = None,
    ) -> None:
        self.sandbox, self.space, self.sample, self.part = sandbox, sandbox.space, sample, part
        settings = settings or OracleSettings()
        first, place = self.space.nominal_task(), place_of(self.space, part)
        super().__init__(settings, settings.replayed_tasks, first, place, sandbox, seed)
        self._tried = self._labelled[:0]
        """The candidates for the coming round."""

    def _most_steps_for_new_tasks(self) -> int:
        return self.settings.candidates * self.settings.rollouts * self.space.horizon

    def _new_tasks(self, labelled: Labelled | None) -> Tasks:
        return self._try_more(self.settings.candidates)

    def _wants_more(self) -> bool:
        good = len(self._tried.having(Label.GOOD))
        return good < self.settings.new_tasks and self._pieces < self.settings.max_draws

    def start_within(self, steps: int) -> None:
        affordable = steps // (self.settings.rollouts * self.space.horizon)
        if count := min(affordable, self.settings.candidates):
            self._serve(self._try_more(count))

    def _try_more(self, count: int) -> Tasks:
        """One draw. Returns the best of the round's candidates so far."""
        settings = self.settings
        episodes = self.sandbox.rollout(self._candidates(count), settings.rollouts, self.rng)
        earlier = [self._tried] if self._pieces else []
        self._tried = tried = Labelled.join(
            [*earlier, label_episodes(episodes, settings.success_band)]
        )
        good = len(tried.having(Label.GOOD))
        self._figures = {"good_candidates": good / len(tried)}
        # A policy that fails everywhere, or nowhere, has no good tasks, but must still train.
        from_band = np.abs(tried.rates - np.mean(settings.success_band))
        ranked = np.lexsort((from_band, tried.labels != Label.GOOD))
        return tried.tasks[ranked[: max(good, settings.new_tasks)]]

    def _candidates(self, count: int) -> Tasks:
        drawn = self.sample(count, self.rng).completed_by(self._first)
        starts, speed = drawn.starts, self.settings.start_speed
        if speed and self.part == "starts":
            is_velocity = self.space.at_rest(np.ones_like(starts)) == 0
            starts = np.where(is_velocity, self.rng.uniform(-speed, speed, starts.shape), starts)
        return self._numbered(starts, drawn.goals)
