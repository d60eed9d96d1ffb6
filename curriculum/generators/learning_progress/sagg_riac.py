"""SAGG-RIAC (Baranes and Oudeyer 2013): goals from the regions where competence is changing.

The goal box is cut into ever smaller boxes, each cut chosen to part a changing side from a
settled one. Competence is an episode's success, as in the Goal GAN paper's version.
"""

from dataclasses import dataclass

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints, Snapshot, is_inside
from goal_curriculum.core.errors import require
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.protocols import Bounds
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.generators.parts.sampling import corners_of, uniform_in, weighted_rows
from goal_curriculum.generators.simple import FreshGenerator

MAX_REGIONS = 512
CUTS_TRIED = 50


@dataclass(frozen=True, kw_only=True)
class SaggRiacSettings(Section):
    """Goals from a tree of regions, by the change in success within each."""

    region_size: int = bounded(500, 4, 10_000)
    """A region splits when it holds more outcomes than this."""
    window: int = bounded(100, 2, 10_000)
    """The newest outcomes of a region, whose two halves are compared."""
    random_share: float = bounded(0.2, 0, 1)
    """Share of goals from the whole box."""
    hardest_share: float = bounded(0.1, 0, 1)
    """Share of goals near the chosen region's worst one. The rest are uniform in that region."""
    goal_noise: float = bounded(0.1, 0, 10_000)
    """How near, as a standard deviation in the goal's units."""
    learn_from_ends: bool = True
    """The place where an episode ended also counts as a goal that was reached."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.random_share + self.hardest_share <= 1, "random_share + hardest_share is over 1"
        )


def interest(competences: Floats, window: int) -> float:
    """I = |Σ older half − Σ newer half| / w, over the last w competences (an even number).

    Dividing by the region's whole count would starve regions for being old.
    """
    half = min(window, len(competences)) // 2
    if half == 0:
        return 0.0
    return float(abs(competences[-2 * half : -half].sum() - competences[-half:].sum()) / (2 * half))


class SaggRiacGenerator(FreshGenerator):
    """SAGG-RIAC (Baranes and Oudeyer 2013): goals from the regions where success is changing.

    Args:
        goal_bounds: The (low, high) corners of the box of goals.
        settings: By default `SaggRiacSettings()`.
        seed: Of its random stream.
    """

    state_fields = "corners=regions interests"

    def __init__(
        self, goal_bounds: Bounds, settings: SaggRiacSettings | None = None, seed: Seed = None
    ) -> None:
        super().__init__(seed)
        self.settings = settings or SaggRiacSettings()
        self.box = corners_of(goal_bounds)
        self.regions = self.box[None].copy()
        """[region, least or greatest, coordinate]"""
        self._outcomes = [np.empty((0, self.box.shape[1] + 1))]
        """For each region, rows of [goal, competence], the oldest first."""
        self.interests = np.zeros(1)

    def _draw(self, count: int) -> Tasks:
        settings, rng = self.settings, self.rng
        goals, weights = uniform_in(self.box, count, rng), self.interests - self.interests.min()
        if weights.any():
            chosen, modes = weighted_rows(np.cumsum(weights), count, rng), rng.random(count)
            within = rng.uniform(self.regions[chosen, 0], self.regions[chosen, 1])
            goals = np.where(modes[:, None] < settings.random_share, goals, within)
            for row in np.flatnonzero(modes > 1 - settings.hardest_share):
                newest_first = self._outcomes[chosen[row]][::-1]
                hardest = newest_first[newest_first[:, -1].argmin(), :-1]
                goals[row] = rng.normal(hardest, settings.goal_noise).clip(*self.box)
        return Tasks.of(goals=goals)

    def update(self, episodes: Episodes) -> None:
        super().update(episodes)
        if len(episodes) == 0:
            return
        outcomes = np.column_stack([episodes.goals, episodes.success])
        if self.settings.learn_from_ends:
            # Each end follows its own goal: added as a block, the ends would look like progress.
            reached = np.column_stack([episodes.ends, np.ones(len(episodes))])
            outcomes = np.stack([outcomes, reached], axis=1).reshape(-1, outcomes.shape[1])
        outcomes = outcomes[is_inside(outcomes[:, :-1], self.box)]
        homes = self._regions_of(outcomes[:, :-1])
        for region in np.unique(homes).tolist():
            self._fill(region, np.vstack([self._outcomes[region], outcomes[homes == region]]))

    def _regions_of(self, goals: Floats) -> Ints:
        return is_inside(goals[:, None], self.regions.swapaxes(0, 1)).argmax(axis=1)

    def _fill(self, region: int, outcomes: Floats) -> None:
        settings = self.settings
        if len(outcomes) > settings.region_size and len(self.regions) < MAX_REGIONS:
            axis, position, score = self._best_cut(region, outcomes)
            if score[1]:
                self._split(region, outcomes, axis, position)
                return
        self._outcomes[region] = outcomes[-settings.region_size :]
        self.interests[region] = interest(outcomes[:, -1], settings.window)

    def _best_cut(self, region: int, outcomes: Floats) -> tuple[int, float, tuple[float, int]]:
        """Of some random cuts, the one with the greatest n₁ n₂ |I₁ − I₂|, or else n₁ n₂."""
        axes = self.rng.integers(self.box.shape[1], size=CUTS_TRIED)
        positions = self.rng.uniform(*self.regions[region][:, axes])
        cuts = []
        for axis, position in zip(axes.tolist(), positions.tolist(), strict=True):
            below = outcomes[:, axis] <= position
            sides = outcomes[below, -1], outcomes[~below, -1]
            balance = len(sides[0]) * len(sides[1])
            first, second = (interest(side, self.settings.window) for side in sides)
            cuts.append((axis, position, (balance * abs(first - second), balance)))
        return max(cuts, key=lambda cut: cut[2])

    def _split(self, region: int, outcomes: Floats, axis: int, position: float) -> None:
        upper, below = len(self.regions), outcomes[:, axis] <= position
        self.regions = np.concatenate([self.regions, self.regions[region][None]])
        self.regions[region, 1, axis] = self.regions[upper, 0, axis] = position
        self.interests = np.append(self.interests, 0.0)
        self._outcomes.append(outcomes[:0])
        self._fill(region, outcomes[below])
        self._fill(upper, outcomes[~below])

    def details(self) -> Snapshot:
        return {"regions": {"corners": self.regions.copy(), "interests": self.interests.copy()}}

    def snapshot(self) -> Snapshot:
        counts = [len(outcomes) for outcomes in self._outcomes]
        return super().snapshot() | {"outcomes": np.vstack(self._outcomes), "counts": counts}

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._outcomes = np.split(snapshot["outcomes"], np.cumsum(snapshot["counts"])[:-1])
