"""Starts that move backwards along demonstrations (Salimans and Chen 2018; Resnick et al. 2018)."""

from dataclasses import dataclass, field

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot
from goal_curriculum.core.errors import require
from goal_curriculum.core.files.demonstrations import Demonstrations
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.labels import Labelled
from goal_curriculum.core.protocols import TaskSpace
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Running, Tasks
from goal_curriculum.generators.frontier.generator import FrontierGenerator
from goal_curriculum.generators.simple import FreshGenerator, weighted_rows

TRIALS = 8
MASTERED_WEIGHT = 0.1


@dataclass(frozen=True, kw_only=True)
class BackplaySettings(Section):
    """Starts from demonstrations: first their last states, then ever earlier ones."""

    demonstrations: str = field(default="", metadata={"copy_as": "demonstrations.npz"})
    """An .npz file with the states of solved episodes, as `curriculum record` writes."""
    demonstration_share: float = bounded(0.5, 1e-3, 1)
    """Share of the episodes that start on a demonstration, falling to a tenth of this as they are
    mastered. frontier chooses the rest, and spreads from what they show. 1 leaves it out."""
    stride: float = bounded(0.1, 1e-3, 1)
    """The share of a demonstration by which its starts move back."""
    advance_at: float = bounded(0.4, 1e-3, 1)
    """The success rate at which they do."""


class BackplayGenerator(FreshGenerator):
    """Each demonstration has a front. Starts are drawn from the stride after it."""

    diagnostics = ("way_back",)

    def __init__(
        self,
        space: TaskSpace,
        demonstrations: Demonstrations,
        settings: BackplaySettings,
        seed: Seed = None,
        frontier: FrontierGenerator | None = None,
    ) -> None:
        super().__init__(seed)
        self.settings, self.frontier = settings, frontier
        self.reviews = bool(frontier and frontier.reviews)
        self._states = demonstrations.column("states", "backplay")
        self._goals, self._lengths = demonstrations.columns["goals"], demonstrations.lengths
        valid = space.valid_starts(self._states)
        self._firsts = np.cumsum(self._lengths) - self._lengths
        lasts = self._firsts + self._lengths - 1
        require(
            valid[lasts].all(),
            f"{demonstrations.path}: states: row {lasts[valid[lasts].argmin()]} ends an episode, "
            "but is no valid start",
        )
        # A demonstration may pass through states that no episode may start in.
        rows = np.where(valid, np.arange(len(valid)), len(valid))
        self._next_valid = np.minimum.accumulate(rows[::-1])[::-1]
        self._strides = np.ceil(settings.stride * self._lengths).astype(np.int64)
        self._fronts = self._lengths - self._strides
        self._successes, self._trials = np.zeros((2, len(self._lengths)))
        self._is_mastered = np.zeros(len(self._lengths), dtype=bool)
        self._dealt: dict[int, tuple[int, int]] = {}
        """By task: its demonstration, and where the front then was."""

    def _draw(self, count: int) -> Tasks:
        weights = np.where(self._is_mastered, MASTERED_WEIGHT, 1.0)
        share = self.settings.demonstration_share * weights.mean() if self.frontier else 1.0
        own = int(self.rng.binomial(count, share))
        chosen = weighted_rows(np.cumsum(weights), own, self.rng)
        fronts = self._fronts[chosen]
        rows = self._next_valid[
            self._firsts[chosen] + fronts + self.rng.integers(self._strides[chosen])
        ]
        dealt = zip(chosen.tolist(), fronts.tolist(), strict=True)
        self._dealt |= dict(enumerate(dealt, start=self._drawn))
        tasks = [Tasks(rows, self._states[rows], self._goals[rows])]
        if self.frontier and own < count:
            tasks.append(self.frontier.propose(count - own))
        return Tasks.join(tasks)

    def update(self, episodes: Episodes) -> None:
        super().update(episodes)
        solved = episodes.success
        if self.frontier:
            solved = self.frontier.counts_as_solved(episodes)
            self.frontier.update(episodes)
        for task, success in zip(episodes.ids.tolist(), solved, strict=True):
            number, front = self._dealt.pop(task, (0, -1))
            if front == self._fronts[number]:
                self._successes[number] += success
                self._trials[number] += 1
                if self._trials[number] == TRIALS:
                    self._judge(number)

    def _judge(self, number: int) -> None:
        passed = self._successes[number] >= self.settings.advance_at * TRIALS
        self._successes[number] = self._trials[number] = 0
        self._is_mastered[number] = passed and self._fronts[number] == 0
        if passed:
            first = self._firsts[number] + self._fronts[number]
            if self.frontier:
                self.frontier.adopt(self._states[first : first + self._strides[number]])
            self._fronts[number] = max(self._fronts[number] - self._strides[number], 0)

    def planned_steps(self) -> int:
        return self.frontier.planned_steps() if self.frontier else 0

    def prepare(self) -> None:
        if self.frontier:
            self.frontier.prepare()

    def review(self, running: Running) -> Bools:
        return self.frontier.review(running) if self.frontier else super().review(running)

    def withdraw(self, ids: Ints) -> None:
        for task in ids.tolist():
            self._dealt.pop(task, None)
        if self.frontier:
            self.frontier.withdraw(ids)

    def labelled(self) -> Labelled:
        return self.frontier.labelled() if self.frontier else super().labelled()

    def figures(self) -> dict[str, float]:
        return {"way_back": float(1 - np.mean(self._fronts / self._lengths))}

    def _counts(self) -> dict[str, Floats | Ints | Bools]:
        return {name: getattr(self, f"_{name}") for name in _COUNTS}

    def snapshot(self) -> Snapshot:
        own: Snapshot = {name: column.copy() for name, column in self._counts().items()}
        own["dealt"] = [[task, *place] for task, place in self._dealt.items()]
        return (
            super().snapshot()
            | own
            | ({"frontier": self.frontier.snapshot()} if self.frontier else {})
        )

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        for name, column in self._counts().items():
            column[:] = snapshot[name]
        self._dealt = {task: (number, front) for task, number, front in snapshot["dealt"]}
        if self.frontier:
            self.frontier.restore(snapshot["frontier"])


_COUNTS = "fronts", "successes", "trials", "is_mastered"
