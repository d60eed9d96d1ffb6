"""Teacher-student curriculum learning (Matiisen et al. 2017).

A teacher chooses among a fixed list of tasks. It favours the one whose success rate is changing
fastest: there the student is learning, or forgetting.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from goal_curriculum.core.arrays import Bools, Floats, Snapshot, Table
from goal_curriculum.core.errors import require
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.labels import Labelled, label_rates
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.generators.parts.sampling import weighted_rows

MAX_TASKS = 256
UNKNOWN_PROGRESS = 1.0
"""As high as progress can be, so that a task with too few scores gets tried."""


@dataclass(frozen=True, kw_only=True)
class TsclSettings(Section):
    """A teacher that follows learning progress over a fixed list of tasks."""

    teacher: Literal["online", "naive", "window", "sampling"] = "online"
    """How progress is estimated from each task's scores."""
    choice: Literal["epsilon_greedy", "boltzmann"] = "epsilon_greedy"
    """How progress becomes the probability of a task."""
    epsilon: float = bounded(0.3, 0, 1)
    """Share of episodes that ε-greedy spreads evenly."""
    temperature: float = bounded(0.02, 1e-9, 1000)
    """The difference in progress that makes a task e times as likely under Boltzmann."""
    absolute: bool = True
    """Count falling success as progress too, so that forgotten tasks come back."""
    smoothing: float = bounded(0.1, 0, 1)
    """α, the weight of the newest change, for the online and naive teachers."""
    window: int = bounded(10, 2, 1000)
    """Scores that the window and sampling teachers keep; rounds that the naive one waits."""
    round_steps: int = bounded(30_000, 1, 10**9)
    """Training steps between two scorings."""
    score_episodes: int = bounded(3, 1, 10**9)
    """Episodes that a score needs. A task with fewer keeps them for the next round."""


def slopes(times: Floats, scores: Floats) -> Floats:
    """The least-squares slope of each row, without its NaNs; NaN where under two points remain.

    slope = Σ (t − t̄) x / Σ (t − t̄)²
    """
    known = ~np.isnan(scores)
    times, scores = np.where(known, times, 0.0), np.where(known, scores, 0.0)
    means = times.sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    gaps = known * (times - means[:, None])
    spreads = np.square(gaps).sum(axis=1)
    return (gaps * scores).sum(axis=1) / np.where(spreads > 0, spreads, np.nan)


def epsilon_greedy(progress: Floats, epsilon: float) -> Floats:
    """dᵢ = ε / K + (1 − ε) · [Qᵢ is greatest] / (the number that are). Equal Qs give an even d."""
    best = progress == progress.max()
    return epsilon / len(progress) + (1 - epsilon) * best / best.sum()


def boltzmann(progress: Floats, temperature: float) -> Floats:
    """dᵢ ∝ exp(Qᵢ / τ)"""
    return scipy.special.softmax(progress / temperature)


@dataclass(frozen=True, eq=False)
class Records(Table):
    """What the teacher knows of each task."""

    successes: Floats
    episodes: Floats
    """Like `successes`, since the task's last score."""
    scores: Floats
    """[task, window + 1], the newest last; NaN before the first."""
    rounds: Floats
    """When each of those scores was taken."""
    progress: Floats
    """Q."""


class TsclGenerator(StateGenerator):
    """Teacher-student curriculum learning (Matiisen et al. 2017) over a fixed list of tasks.

    The teacher favours the task whose success rate is changing fastest.

    Args:
        tasks: The list, of up to 256. They are numbered anew from 0.
        settings: By default `TsclSettings()`.
        seed: Of its random stream.
    """

    state_fields = "records _round steps_in_round=_round_steps"

    def __init__(
        self, tasks: Tasks, settings: TsclSettings | None = None, seed: Seed = None
    ) -> None:
        super().__init__(seed)
        count = len(tasks)
        require(1 <= count <= MAX_TASKS, f"a teacher takes 1 to {MAX_TASKS} tasks, got {count:,}")
        self.tasks = Tasks(np.arange(count), tasks.starts, tasks.goals)
        self.settings = settings or TsclSettings()
        successes, episodes, progress = np.zeros((3, count))
        scores, rounds = np.full((2, count, self.settings.window + 1), np.nan)
        self.records = Records(successes, episodes, scores, rounds, progress)
        self._round, self._round_steps = 0, 0

    def probabilities(self) -> Floats:
        """The chance that the teacher picks each task, given its learning progress."""
        settings, progress = self.settings, self.records.progress
        progress = np.abs(progress) if settings.absolute else progress
        if settings.choice == "boltzmann":
            return boltzmann(progress, settings.temperature)
        return epsilon_greedy(progress, settings.epsilon)

    def propose(self, count: int) -> Tasks:
        return self.tasks[weighted_rows(np.cumsum(self.probabilities()), count, self.rng)]

    def update(self, episodes: Episodes) -> None:
        np.add.at(self.records.successes, episodes.ids, episodes.success)
        np.add.at(self.records.episodes, episodes.ids, 1)
        self._round_steps += int(episodes.lengths.sum())
        if self._round_steps >= self.settings.round_steps:
            self._round, self._round_steps = self._round + 1, 0
            self.records.progress[:] = self._progress(self._score())

    def _score(self) -> Bools:
        """Turn the episodes of each task that has enough into a score. Says which tasks had."""
        records = self.records
        scored = records.episodes >= self.settings.score_episodes
        rates = records.successes[scored] / records.episodes[scored]
        for history, newest in (records.scores, rates), (records.rounds, self._round):
            history[scored, :-1] = history[scored, 1:]
            history[scored, -1] = newest
        records.successes[scored], records.episodes[scored] = 0, 0
        return scored

    def _progress(self, scored: Bools) -> Floats:
        """Q, from each task's scores x:

        online      Q ← α (x_new − x_before) + (1 − α) Q,  from x = 0
        naive       Q ← α · slope of x over the last rounds + (1 − α) Q,  once per window
        window      Q = slope of the last scores against their rounds
        sampling    Q = one of the last changes in x, at random
        """
        settings, records = self.settings, self.records
        before, scores = records.progress, records.scores

        def smoothed(change: Floats) -> Floats:
            return np.where(
                np.isnan(change), before, before + settings.smoothing * (change - before)
            )

        if settings.teacher == "online":
            return smoothed(np.where(scored, scores[:, -1] - np.nan_to_num(scores[:, -2]), np.nan))
        if settings.teacher == "naive":
            if self._round % settings.window:
                return before
            recent = records.rounds > self._round - settings.window
            return smoothed(slopes(records.rounds, np.where(recent, scores, np.nan)))
        if settings.teacher == "window":
            return np.nan_to_num(slopes(records.rounds[:, 1:], scores[:, 1:]), nan=UNKNOWN_PROGRESS)
        changes = np.diff(scores, axis=1)
        back = self.rng.integers(np.maximum((~np.isnan(changes)).sum(axis=1), 1))
        return np.nan_to_num(changes[np.arange(len(changes)), -1 - back], nan=UNKNOWN_PROGRESS)

    def labelled(self) -> Labelled:
        return label_rates(self.tasks, self.records.scores[:, -1].copy())

    def details(self) -> Snapshot:
        scores = self.records.scores[:, -1].copy()
        return {"teacher": {"probabilities": self.probabilities(), "scores": scores}}
