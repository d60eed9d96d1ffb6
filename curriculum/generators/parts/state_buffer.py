"""A bounded store of states that spreads over whatever has been found, at a scale of its own."""

from dataclasses import dataclass

import numpy as np
import scipy

from goal_curriculum.core.arrays import Bools, Floats, Ints
from goal_curriculum.core.collection import spaced_rows
from goal_curriculum.core.state import Stateful
from goal_curriculum.generators.parts.success_rates import SuccessCounts

GROWTH = 1.05
MOST_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class StoredStates(SuccessCounts):
    """Stored states, and what is known of the tasks around each."""

    states: Floats
    places: Floats
    steps: Floats
    """The steps that its trials took."""
    walked: Floats
    """How often walks have come by."""
    steps_to_go: Floats
    """What solved episodes still needed from here. Infinite until one has come by."""

    @classmethod
    def unknown(cls, states: Floats, places: Floats) -> "StoredStates":
        successes, trials, steps, walked = np.zeros((4, len(states)))
        return cls(successes, trials, states, places, steps, walked, np.full(len(states), np.inf))

    @property
    def solved_lately(self) -> Bools:
        return self.successes > 0.1


class StateBuffer(Stateful):
    """States that are over `spacing` apart, with a nearest-neighbour index of their places.

    The spacing grows when the buffer is over capacity, and `refine` shrinks it. It is therefore as
    fine as the extent and the dimension of the known region allow.

    Args:
        root: The first states. Row 0 is never replaced.
        spacing: The first spacing.
        capacity: The most states that are kept.
    """

    state_fields = "landmarks=stored spacing"

    def __init__(self, root: StoredStates, spacing: float, capacity: int) -> None:
        self.spacing, self.capacity = spacing, capacity
        self._finest = spacing / 100
        self.stored = root.copy()

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def stored(self) -> StoredStates:
        return self._stored

    @stored.setter
    def stored(self, stored: StoredStates) -> None:
        self._stored, self._tree = stored, scipy.spatial.KDTree(stored.places, balanced_tree=False)

    def nearest(self, places: Floats, count: int = 1) -> Ints:
        """[place, rank]: the rows of the closest stored states."""
        return self._tree.query(places, np.arange(1, count + 1))[1]

    def add(self, states: Floats, places: Floats, rng: np.random.Generator) -> Ints:
        """Keep states that have room, the remotest first. Returns their rows in `states`."""
        gaps = self._tree.query(places)[0]
        rows = rng.permutation(np.flatnonzero(gaps > self.spacing))[:MOST_AT_ONCE]
        if len(rows) == 0:
            return rows
        rows = rows[np.argsort(-gaps[rows])]
        rows = rows[spaced_rows(places[rows], self.spacing)]
        stored = StoredStates.join([self.stored, StoredStates.unknown(states[rows], places[rows])])
        while len(stored) > self.capacity:
            self.spacing *= GROWTH
            stored = stored[spaced_rows(stored.places, self.spacing)]
        self.stored = stored
        return rows

    def renew(self, states: Floats, places: Floats) -> None:
        """A state within the spacing of a stored one replaces it, and inherits its place and its
        counts. A policy could otherwise overfit to the stored states. The root stays."""
        gaps, rows = self._tree.query(places, distance_upper_bound=self.spacing)
        is_near = np.isfinite(gaps) & (rows > 0)
        self.stored.states[rows[is_near]] = states[is_near]

    def refine(self) -> None:
        """Make room between the stored states, if there is capacity to fill it."""
        if len(self) < self.capacity / 2:
            self.spacing = max(0.9 * self.spacing, self._finest)
