"""Another curriculum takes over where a search finds no path."""

import numpy as np

from goal_curriculum.core.arrays import Ints
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.generators.composite.base import CompositeGenerator, Route
from goal_curriculum.generators.composite.several import numbered_among, routes_among
from goal_curriculum.generators.search import SearchGenerator

MOST_SHARE = 0.9


def fallback_share(reset_success: float, vacant: float) -> float:
    """MOST_SHARE · (1 − reset success^0.7) · the share of the search's paths that are missing"""
    return MOST_SHARE * (1 - reset_success**0.7) * vacant


class SearchWithFallback(CompositeGenerator):
    """A search alone, unless it has found nothing by the first episode. From then on `fallback`
    stands in for the paths that are missing, until the environment's own resets succeed.

    Args:
        search: It goes on beside the fallback, led by the policy that the fallback trains.
        fallback: Proposes whole tasks.
        seed: Of the choice between them.
    """

    state_fields = "search fallback _is_needed"

    def __init__(
        self, search: SearchGenerator, fallback: StateGenerator, seed: Seed = None
    ) -> None:
        super().__init__([search, fallback], seed)
        self.search, self.fallback, self._is_needed = search, fallback, False

    def propose(self, count: int) -> Tasks:
        search = self.search
        self._is_needed |= not search.has_found
        share = self._is_needed * fallback_share(search.resets.success, search.vacant_share)
        others = self.rng.binomial(count, share)
        return numbered_among(self.members, np.array([count - others, others]))

    def _routes(self, ids: Ints) -> list[Route]:
        return routes_among(self.members, ids)

    def update(self, episodes: Episodes) -> None:
        super().update(episodes)
        for member, rows, *_ in self._updated:
            if member is self.fallback:
                self.search.earn(int(episodes.lengths[rows].sum()))
