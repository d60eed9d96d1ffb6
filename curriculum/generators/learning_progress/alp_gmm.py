"""ALP-GMM (Portelas et al. 2019): goals from clusters of high absolute learning progress."""

from dataclasses import dataclass

import numpy as np
import scipy

from goal_curriculum.core.arrays import Floats, Snapshot
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.protocols import Bounds
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.generators.learning_progress.mixtures import Mixture, fit_mixture
from goal_curriculum.generators.parts.sampling import corners_of, uniform_in, weighted_rows
from goal_curriculum.generators.simple import FreshGenerator

MAX_HISTORY = 50_000


@dataclass(frozen=True, kw_only=True)
class AlpGmmSettings(Section):
    """Goals from a Gaussian mixture over recent goals and their learning progress."""

    fit_episodes: int = bounded(250, 10, 4000)
    """Episodes between two fits, and in each."""
    max_components: int = bounded(10, 2, 50)
    """Mixtures of 2 up to this many components are fitted, and the one of lowest AIC is kept."""
    random_share: float = bounded(0.2, 0, 1)
    """Share of goals from the whole box."""


def absolute_progress(history: Floats, new: Floats) -> Floats:
    """ALP = |r − r′| for rows of [goal, return r], where r′ is the nearest earlier goal's return.

    `new` follows `history` in time. With no earlier goal the ALP is 0.
    """
    distances = scipy.spatial.distance.cdist(new[:, :-1], new[:, :-1])
    distances[np.triu_indices(len(new))] = np.inf
    earlier = new[distances.argmin(axis=1), -1]
    if len(history):
        # The tree serves one batch, so it is built in the quickest way.
        tree = scipy.spatial.KDTree(
            history[:, :-1], leafsize=128, balanced_tree=False, compact_nodes=False
        )
        old_distances, rows = tree.query(new[:, :-1])
        earlier = np.where(old_distances < distances.min(axis=1), history[rows, -1], earlier)
    return np.abs(new[:, -1] - earlier)


class AlpGmmGenerator(FreshGenerator):
    """ALP-GMM (Portelas et al. 2019): goals from clusters of high absolute learning progress.

    A Gaussian mixture is fitted to recent goals and the change in return at each. A component is
    drawn in proportion to its mean change, and a goal from that component.

    Args:
        goal_bounds: The (low, high) corners of the box of goals.
        settings: By default `AlpGmmSettings()`.
        seed: Of its random stream.
    """

    state_fields = "_history _pending mixture"

    def __init__(
        self, goal_bounds: Bounds, settings: AlpGmmSettings | None = None, seed: Seed = None
    ) -> None:
        super().__init__(seed)
        self.settings = settings or AlpGmmSettings()
        self.box = corners_of(goal_bounds)
        size = self.box.shape[1] + 1
        self._history = self._pending = np.empty((0, size))
        self.mixture = Mixture(np.empty(0), np.empty((0, size)), np.empty((0, size, size)))
        """Over [goal, ALP]."""

    def _draw(self, count: int) -> Tasks:
        rng, mixture = self.rng, self.mixture
        goals, progress = uniform_in(self.box, count, rng), mixture.means[:, -1]
        if progress.any():
            chosen = mixture[weighted_rows(np.cumsum(progress), count, rng)]
            spreads = np.linalg.cholesky(chosen.covariances[:, :-1, :-1])
            drawn = chosen.means[:, :-1] + np.vecdot(spreads, rng.normal(size=goals[:, None].shape))
            at_random = rng.random((count, 1)) < self.settings.random_share
            goals = np.where(at_random, goals, drawn.clip(*self.box))
        return Tasks.of(goals=goals)

    def update(self, episodes: Episodes) -> None:
        super().update(episodes)
        if len(episodes) == 0:
            return
        size = self.settings.fit_episodes
        pending = np.vstack([self._pending, np.column_stack([episodes.goals, episodes.returns])])
        if len(pending) >= size:
            # A large batch gets one fit, to its newest episodes.
            history, new = np.vstack([self._history, pending[:-size]]), pending[-size:]
            points = np.column_stack([new[:, :-1], absolute_progress(history, new)])
            counts = range(2, self.settings.max_components + 1)
            fits = (fit_mixture(points, count, self.rng) for count in counts)
            self.mixture = min(fits, key=lambda fit: fit.aic(points))
            self._history, pending = np.vstack([history, new])[-MAX_HISTORY:], pending[:0]
        self._pending = pending

    def details(self) -> Snapshot:
        return {"mixture": {"means": self.mixture.means, "covariances": self.mixture.covariances}}
