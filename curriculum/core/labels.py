"""Sorting tasks into too hard, too easy and worth practising."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints, Table
from goal_curriculum.core.tasks import Episodes, Tasks

SUCCESS_BAND = (0.1, 0.9)


class Label(IntEnum):
    """A task's difficulty for the current policy, by its success rate (Florensa et al. 2017)."""

    HARD = 0
    EASY = 1
    GOOD = 2
    UNTRIED = 3


@dataclass(frozen=True, eq=False)
class Labelled(Table):
    """Tasks with their success rates (NaN where untried) and labels."""

    ids: Ints
    starts: Floats
    goals: Floats
    rates: Floats
    labels: Ints

    @property
    def tasks(self) -> Tasks:
        return Tasks(self.ids, self.starts, self.goals)

    def having(self, *labels: Label) -> "Labelled":
        return self[np.isin(self.labels, labels)]

    @property
    def tried(self) -> "Labelled":
        return self[self.labels != Label.UNTRIED]

    def shares(self) -> dict[str, float]:
        """The share of tasks under each label; all zero if there are no tasks."""
        counts = np.bincount(self.labels, minlength=len(Label))
        return {label.name.lower(): float(counts[label] / max(len(self), 1)) for label in Label}


def label_rates(tasks: Tasks, rates: Floats, band: tuple[float, float] = SUCCESS_BAND) -> Labelled:
    """Label by success rate p (Florensa et al. 2017), with band = (R_min, R_max).

    hard: p ≤ R_min        good: R_min < p < R_max        easy: p ≥ R_max
    """
    labels = np.select(
        [np.isnan(rates), rates <= band[0], rates >= band[1]],
        [Label.UNTRIED, Label.HARD, Label.EASY],
        Label.GOOD,
    )
    return Labelled(tasks.ids, tasks.starts, tasks.goals, rates, labels)


def label_episodes(
    episodes: Episodes, band: tuple[float, float] = SUCCESS_BAND, min_episodes: int = 1
) -> Labelled:
    """Group episodes by their task and label each task. One with too few episodes is untried."""
    _, first, group, counts = np.unique(
        episodes.tasks.keys(), return_index=True, return_inverse=True, return_counts=True
    )
    rates = np.bincount(group, weights=episodes.success, minlength=len(counts)) / counts
    return label_rates(episodes.tasks[first], np.where(counts >= min_episodes, rates, np.nan), band)
