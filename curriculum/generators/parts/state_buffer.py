"""A bounded store of states that spreads over whatever has been found, at a scale of its own."""

from dataclasses import dataclass

import numpy as np
import scipy

from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot, Table

GROWTH = 1.05
MOST_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class StoredStates(Table):
    """Stored states, and what is known of the tasks around each. Older episodes weigh less."""

    states: Floats
    places: Floats
    successes: Floats
    trials: Floats
    steps: Floats
    """What those trials took."""
    walked: Floats
    """How often walks have come by."""
    steps_to_go: Floats
    """What solved episodes still needed from here. Infinite until one has come by."""

    @classmethod
    def unknown(cls, states: Floats, places: Floats) -> "StoredStates":
        successes, trials, steps, walked = np.zeros((4, len(states)))
        return cls(states, places, successes, trials, steps, walked, np.full(len(states), np.inf))

    @property
    def solved_lately(self) -> Bools:
        return self.successes > 0.1


def spaced_rows(places: Floats, spacing: float) -> Ints:
    """Going down the rows, those that have no kept row within `spacing`."""
    kept = [True] * len(places)
    pairs = scipy.spatial.KDTree(places).query_pairs(spacing, output_type="ndarray")
    for earlier, later in pairs[np.argsort(pairs[:, 0])].tolist():
        kept[later] &= not kept[earlier]
    return np.flatnonzero(kept)


class StateBuffer:
    """No two of its states lie within `spacing`. That grows when it is over capacity, and can be
    refined, so it is as fine as the extent and the dimension of the known region allow."""

    def __init__(self, root: StoredStates, spacing: float, capacity: int) -> None:
        self.spacing, self.capacity = spacing, capacity
        self._finest = spacing / 100
        self._hold(root.copy())

    def __len__(self) -> int:
        return len(self.marks)

    def _hold(self, marks: StoredStates) -> None:
        self.marks, self._tree = marks, scipy.spatial.KDTree(marks.places, balanced_tree=False)

    def nearest(self, places: Floats, count: int = 1) -> Ints:
        """[place, rank]: the rows of the closest landmarks."""
        return self._tree.query(places, np.arange(1, count + 1))[1]

    def add(self, states: Floats, places: Floats, rng: np.random.Generator) -> Ints:
        """Keep states that have room, the remotest first. Returns their rows in `states`."""
        gaps = self._tree.query(places)[0]
        rows = rng.permutation(np.flatnonzero(gaps > self.spacing))[:MOST_AT_ONCE]
        if len(rows) == 0:
            return rows
        rows = rows[np.argsort(-gaps[rows])]
        rows = rows[spaced_rows(places[rows], self.spacing)]
        marks = StoredStates.join([self.marks, StoredStates.unknown(states[rows], places[rows])])
        while len(marks) > self.capacity:
            self.spacing *= GROWTH
            marks = marks[spaced_rows(marks.places, self.spacing)]
        self._hold(marks)
        return rows

    def renew(self, states: Floats, places: Floats) -> None:
        """A state within the spacing of a landmark becomes that landmark's, which keeps its place
        and record. A policy could otherwise learn the stored states by heart. The root stays."""
        gaps, rows = self._tree.query(places, distance_upper_bound=self.spacing)
        is_near = np.isfinite(gaps) & (rows > 0)
        self.marks.states[rows[is_near]] = states[is_near]

    def refine(self) -> None:
        """Make room between the landmarks, if there is capacity to fill it."""
        if len(self) < self.capacity / 2:
            self.spacing = max(0.9 * self.spacing, self._finest)

    def snapshot(self) -> Snapshot:
        return {"landmarks": self.marks.copy().columns(), "spacing": self.spacing}

    def restore(self, snapshot: Snapshot) -> None:
        self.spacing = snapshot["spacing"]
        self._hold(StoredStates(**snapshot["landmarks"]).copy())
