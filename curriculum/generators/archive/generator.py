"""A curriculum that remembers every place it has found.

The published method keeps one round of starts, and stalls when none of them is good. Here the
starts are sorted into cells. Each cell keeps a few states that walks have left in it and a running
success rate, so the edge of the policy's skill is always known and is never lost.

For starts the walks spread from the goal. For goals they spread from the start, and a task is to
reach the place of a stored state, so goals are feasible although nothing says which ones are.
"""

from dataclasses import dataclass

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints, Snapshot
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.labels import Labelled, label_rates
from goal_curriculum.core.protocols import Bounds, TaskSpace
from goal_curriculum.core.rollouts.sandbox import Sandbox, random_actor
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.generators.parts.cell_index import CellIndex
from goal_curriculum.generators.parts.random_walks import WalkBudget
from goal_curriculum.generators.parts.sampling import weighted_rows
from goal_curriculum.generators.parts.state_space import StateSpace
from goal_curriculum.generators.parts.success_rates import (
    SuccessCounts,
    pooled,
    smoothed_rates,
    with_rehearsal,
)

MAX_CELLS = 100_000
PRIOR_EPISODES = 0.04
STALE_SHARE = 0.01
"""The cells are weighed anew once this share of them has changed, so an episode's cost does not
grow with the archive."""


@dataclass(frozen=True, kw_only=True)
class ArchiveSettings(Section):
    """Our curriculum, for starts or goals. It keeps states and success rates in a grid of cells."""

    cell_size: float = bounded(0.5, 1e-4, 1000)
    """Side of a cell: in the goal's units, or for an arm in those of its weighted angles."""
    states_per_cell: int = bounded(16, 1, 256)
    """States kept in each cell. New ones replace the oldest."""
    memory: float = bounded(5.0, 1, 1000)
    """Episodes over which a cell's success rate forgets."""
    pooling: float = bounded(0.3, 0, 1)
    """How much a neighbouring cell's episodes count towards a cell's success rate."""
    focus: float = bounded(2.0, 0, 10)
    """The higher, the more practice goes to cells that are solved half the time. 0 is even."""
    rehearsal: float = bounded(0.2, 0, 1)
    """Share of episodes spread evenly over all cells, mastered and hopeless ones included."""
    walks: int = bounded(48, 1, 1000)
    """Walks taken side by side in one expansion."""
    walk_steps: int = bounded(120, 1, 1000)
    """Length of a walk."""
    hold_steps: int = bounded(40, 1, 1000)
    """Steps for which each random action is held. Raise it if walks barely move."""
    walk_share: float = bounded(0.1, 1e-4, 1000)
    """Walking steps per training step."""
    keep_velocity: bool = False
    """Starts keep the velocity that the walk had, instead of being at rest."""
    goal_noise: float = bounded(0.0, 0, 1000)
    """Standard deviation added to goals. A large body must also reach places where it cannot be."""


@dataclass(frozen=True, eq=False)
class Cells(SuccessCounts):
    """A row for each cell that holds a state. The row number is the id of its tasks."""

    keys: Ints
    states: Floats
    """[cell, slot, state], written in turn."""
    stored: Ints
    """States ever written."""
    departures: Floats
    """Walks that began here."""


def pooled_rates(successes: Floats, trials: Floats, neighbours: Ints, pooling: float) -> Floats:
    """Success rates that borrow from the cells next door. `neighbours` has a row for each pair.

        pᵢ = (sᵢ + κ Σⱼ sⱼ + ε/2) / (nᵢ + κ Σⱼ nⱼ + ε),    j next to i

    A policy often fails abruptly: one cell is always solved and the next one never. Only pooled
    do such cells show as the edge that they are. With no evidence at all, p = ½.
    """
    successes, trials = (pooled(counts, neighbours, pooling) for counts in (successes, trials))
    return smoothed_rates(successes, trials, PRIOR_EPISODES)


def practice_shares(rates: Floats, focus: float, rehearsal: float) -> Floats:
    """The probability of starting in each of N cells.

        (1 − rehearsal) · wᵢ / Σ w + rehearsal / N,    wᵢ = (pᵢ (1 − pᵢ))^focus

    p (1 − p) is the variance of the outcome: a policy gradient needs both successes and failures
    from a start to learn anything there.
    """
    return with_rehearsal((rates * (1 - rates)) ** focus, rehearsal)


def departure_weights(successes: Floats, trials: Floats, departures: Floats) -> Floats:
    """Walks leave from solved cells that few have left: (s / (n + ½))² / (1 + departures)².

    A small floor lets them go on while nothing is solved.
    """
    return ((successes / (trials + 0.5)) ** 2 + 1e-6) / (1 + departures) ** 2


class ArchiveGenerator(StateGenerator):
    """Starts or goals from a grid of cells, each with a few states and a success rate.

    It is the reverse curriculum of Florensa et al. (2017) with a memory of every cell that its
    random walks have found. `FrontierGenerator` does the same with no cell size to choose.

    Args:
        sandbox: Where it walks.
        settings: By default `ArchiveSettings()`.
        seed: Of its random stream.
        goal_bounds: The (low, high) corners of a box. With them it chooses goals, else starts.
    """

    state_fields = "cells walk_credit=_budget.credit _cumulative _changes"

    def __init__(
        self,
        sandbox: Sandbox[TaskSpace],
        settings: ArchiveSettings | None = None,
        seed: Seed = None,
        goal_bounds: Bounds | None = None,
    ) -> None:
        super().__init__(seed)
        self.sandbox, self.space = sandbox, sandbox.space
        self.settings = settings or ArchiveSettings()
        self._states = StateSpace(self.space, goal_bounds)
        self._root = self._states.root
        cost = self.settings.walks * self.settings.walk_steps
        self._budget = WalkBudget(cost, carry=cost / 2)
        self._set_cells(self._blank_cells(self._keys(self._root.starts)))
        self._reweigh()
        self._store(self._root.starts)

    def propose(self, count: int) -> Tasks:
        rows = weighted_rows(self._cumulative, count, self.rng)
        tasks = self._states.tasks(rows, self._states_in(rows))
        if self._states.goal_box is not None and self.settings.goal_noise:
            noisy = self.rng.normal(tasks.goals, self.settings.goal_noise)
            tasks.goals[:] = noisy.clip(*self._states.goal_box)
        return tasks

    def _states_in(self, rows: Ints) -> Floats:
        filled = np.minimum(self.cells.stored[rows], self.settings.states_per_cell)
        slots = (filled * self.rng.random(len(rows))).astype(int)
        return self.cells.states[rows, slots]

    def update(self, episodes: Episodes) -> None:
        for row, success in zip(episodes.ids.tolist(), episodes.success.tolist(), strict=True):
            self.cells.record(row, success, self.settings.memory)
        self._budget.credit += self.settings.walk_share * int(episodes.lengths.sum())
        self._count_changes(len(episodes))

    def _count_changes(self, count: int) -> None:
        self._changes += count
        if self._changes >= STALE_SHARE * len(self.cells):
            self._reweigh()

    def _reweigh(self) -> None:
        cells, settings = self.cells, self.settings
        rates = pooled_rates(
            cells.successes, cells.trials, self._index.neighbours, settings.pooling
        )
        self._cumulative = np.cumsum(practice_shares(rates, settings.focus, settings.rehearsal))
        self._changes = 0

    def planned_steps(self) -> int:
        return self._budget.planned_steps()

    def prepare(self) -> None:
        """Walk to new states, when enough training has passed since the last walks."""
        if not self.planned_steps():
            return
        settings, cells = self.settings, self.cells
        self._budget.spend()
        weights = departure_weights(cells.successes, cells.trials, cells.departures)
        rows = weighted_rows(np.cumsum(weights), settings.walks, self.rng)
        np.add.at(cells.departures, rows, 1)
        shape = settings.walks, self.space.sizes.action
        actor = random_actor(shape, self.rng, settings.hold_steps)
        origins = Tasks.of(self._states_in(rows), self._root.goals)
        states = self.sandbox.walk(origins, settings.walk_steps, actor)
        states = states[self._states.usable(states)]
        if not settings.keep_velocity:
            states = self.space.at_rest(states)
        self._store(states)

    def _keys(self, states: Floats) -> Ints:
        return np.rint(self._states.locate(states) / self.settings.cell_size).astype(np.int64)

    def _blank_cells(self, keys: Ints) -> Cells:
        count = len(keys)
        states = np.zeros((count, self.settings.states_per_cell, self._root.starts.shape[1]))
        successes, trials, departures = np.zeros((3, count))
        return Cells(successes, trials, keys, states, np.zeros(count, dtype=np.int64), departures)

    def _set_cells(self, cells: Cells) -> None:
        self.cells = self._allocated = cells
        self._index = CellIndex(cells.keys.shape[1])
        self._index.add(self._index.hashes(cells.keys))

    def _add_cells(self, keys: Ints) -> None:
        """The cells are the first rows of a table that doubles, so they are seldom copied."""
        old, new = len(self.cells), len(self.cells) + len(keys)
        if new > len(self._allocated):
            spare = np.zeros((min(2 * new, MAX_CELLS) - old, keys.shape[1]), dtype=np.int64)
            self._allocated = Cells.join([self.cells, self._blank_cells(spare)])
        self._allocated.keys[old:new] = keys
        self.cells = self._allocated[:new]
        self._index.add(self._index.hashes(keys))

    def _store(self, states: Floats) -> None:
        """Give each cell that `states` touch one of them, chosen at random."""
        states = self.rng.permutation(states)
        keys = self._keys(states)
        hashes = self._index.hashes(keys)
        firsts = np.sort(np.unique(hashes, return_index=True)[1])
        new = firsts[self._index.find(hashes[firsts]) < 0][: MAX_CELLS - len(self.cells)]
        if len(new):
            self._add_cells(keys[new])
        touched, from_end = np.unique(hashes[::-1], return_index=True)
        rows = self._index.find(touched)
        rows, chosen = rows[rows >= 0], states[::-1][from_end[rows >= 0]]
        self.cells.states[rows, self.cells.stored[rows] % self.settings.states_per_cell] = chosen
        self.cells.stored[rows] += 1
        self._count_changes(len(new))

    def labelled(self) -> Labelled:
        """Each cell's newest state, with the cell's recent success rate."""
        cells, rows = self.cells, np.arange(len(self.cells))
        newest = cells.states[rows, (cells.stored - 1) % self.settings.states_per_cell]
        return label_rates(self._states.tasks(rows, newest), cells.observed_rates())

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._set_cells(self.cells)
        self._count_changes(0)
