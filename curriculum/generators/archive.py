"""A reverse curriculum that remembers every place it has found.

The published method keeps one round of starts, and stalls when none of them is good. Here goal
space is cut into cells. Each cell keeps a few states that walks have left in it and a running
success rate, so the edge of the policy's skill is always known and is never lost.
"""

from dataclasses import dataclass

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints, Snapshot, Table
from goal_curriculum.core.errors import require_between
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.labels import Labelled, label_rates
from goal_curriculum.core.sandbox import Sandbox, random_actor
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.generators.simple import weighted_rows

MAX_CELLS = 100_000


@dataclass(frozen=True, kw_only=True)
class ArchiveSettings:
    """A reverse curriculum over cells of goal space."""

    cell_size: float = 0.5
    """Side of a cell, in the goal's units."""
    states_per_cell: int = 16
    """States kept in each cell. New ones replace the oldest."""
    memory: float = 5.0
    """Episodes over which a cell's success rate forgets."""
    rehearsal: float = 0.02
    """Weight of a mastered or hopeless cell, where one solved half the time has 0.25 more."""
    walks: int = 32
    """Walks taken side by side in one expansion."""
    walk_steps: int = 100
    """Length of a walk."""
    hold_steps: int = 25
    """Steps for which each random action is held. Raise it if walks barely move."""
    walk_share: float = 0.1
    """Walking steps per training step."""
    keep_velocity: bool = False
    """Starts keep the velocity that the walk had, instead of being at rest."""
    scale: float = 1.0
    power: float = 2.0

    def __post_init__(self) -> None:
        require_between(1e-4, 1000, self, "cell_size", "rehearsal", "walk_share")
        require_between(1, 256, self, "states_per_cell")
        require_between(1, 1000, self, "memory", "walks", "walk_steps", "hold_steps")


@dataclass(frozen=True, eq=False)
class Cells(Table):
    """A row for each cell that holds a state. The row number is the id of its tasks."""

    keys: Ints
    states: Floats
    """[cell, slot, state], written in turn."""
    stored: Ints
    """States ever written."""
    successes: Floats
    trials: Floats
    """Like `successes`, a count in which older episodes weigh less."""
    departures: Floats
    """Walks that began here."""


def success_estimates(successes: Floats, trials: Floats) -> Floats:
    """p = (successes + ¼) / (trials + ½): an untried cell counts as solved half the time."""
    return (successes + 0.25) / (trials + 0.5)


def practice_weights(rates: Floats, rehearsal: float) -> Floats:
    """p (1 − p) + rehearsal. The first term is the variance of the outcome: a policy gradient
    needs both successes and failures from a start to learn anything there."""
    return rates * (1 - rates) + rehearsal


class ArchiveGenerator(StateGenerator):
    def __init__(
        self, sandbox: Sandbox, settings: ArchiveSettings | None = None, seed: Seed = None
    ) -> None:
        super().__init__(seed)
        self.sandbox, self.space = sandbox, sandbox.space
        self.settings = settings or ArchiveSettings()
        self._root = self.space.solved_task()
        self._walk_cost = self.settings.walks * self.settings.walk_steps
        self._walk_credit = float(self._walk_cost)
        self._rows: dict[tuple[int, ...], int] = {}
        self.cells = self._blank_cells(np.empty((0, self.space.goal_size), dtype=np.int64))
        self._store(self._root.starts, np.zeros(1, dtype=int))

    def propose(self, count: int) -> Tasks:
        return self._tasks_in(weighted_rows(self._cumulative, count, self.rng))

    def _tasks_in(self, rows: Ints) -> Tasks:
        filled = np.minimum(self.cells.stored[rows], self.settings.states_per_cell)
        slots = (filled * self.rng.random(len(rows))).astype(int)
        return Tasks(rows, self.cells.states[rows, slots], self._root.goals.repeat(len(rows), 0))

    def update(self, episodes: Episodes) -> None:
        cells, kept = self.cells, 1 - 1 / self.settings.memory
        for row, success in zip(episodes.ids.tolist(), episodes.success.tolist(), strict=True):
            cells.successes[row] = kept * cells.successes[row] + success
            cells.trials[row] = kept * cells.trials[row] + 1
        self._walk_credit += self.settings.walk_share * int(episodes.lengths.sum())
        self._reweigh()

    def _reweigh(self) -> None:
        rates = success_estimates(self.cells.successes, self.cells.trials)
        self._cumulative = np.cumsum(practice_weights(rates, self.settings.rehearsal))

    def planned_steps(self) -> int:
        return self._walk_cost if self._walk_credit >= self._walk_cost else 0

    def prepare(self) -> None:
        """Walk, when enough training has passed, from solved cells that few walks have left."""
        if not self.planned_steps():
            return
        settings, cells = self.settings, self.cells
        # Credit does not pile up: episodes that time out together would cause a burst of walks.
        self._walk_credit = min(self._walk_credit - self._walk_cost, self._walk_cost / 2)
        solved = cells.successes / (cells.trials + 0.5)
        weights = (solved**settings.power + 1e-6) / (1 + cells.departures) ** 2
        rows = weighted_rows(np.cumsum(weights), settings.walks, self.rng)
        np.add.at(cells.departures, rows, 1)
        shape = settings.walks, self.space.action_size
        actor = random_actor(shape, self.rng, settings.hold_steps, scale=settings.scale)
        states = self.sandbox.walk(self._tasks_in(rows), settings.walk_steps, actor)
        states = states[self.space.valid_starts(states)]
        if not settings.keep_velocity:
            states = self.space.at_rest(states)
        self._store(states, None)

    def _blank_cells(self, keys: Ints) -> Cells:
        count = len(keys)
        states = np.zeros((count, self.settings.states_per_cell, self._root.starts.shape[1]))
        return Cells(keys, states, np.zeros(count, dtype=np.int64), *np.zeros((3, count)))

    def _store(self, states: Floats, _: object) -> None:
        """Give each cell that `states` touch one of them, chosen at random."""
        states = self.rng.permutation(states)
        keys = np.rint(self.space.achieved_goals(states) / self.settings.cell_size).astype(np.int64)
        chosen = dict(zip(map(tuple, keys.tolist()), states, strict=True))
        new_keys = [key for key in chosen if key not in self._rows][: MAX_CELLS - len(self.cells)]
        if new_keys:
            self._rows.update({key: row for row, key in enumerate(new_keys, len(self.cells))})
            self.cells = Cells.join([self.cells, self._blank_cells(np.array(new_keys))])
        for key, state in chosen.items():
            if (row := self._rows.get(key)) is not None:
                slot = self.cells.stored[row] % self.settings.states_per_cell
                self.cells.states[row, slot] = state
                self.cells.stored[row] += 1
        self._reweigh()

    def labelled(self) -> Labelled:
        """Each cell's newest state, with the cell's recent success rate."""
        cells, rows = self.cells, np.arange(len(self.cells))
        newest = cells.states[rows, (cells.stored - 1) % self.settings.states_per_cell]
        rates = cells.successes / np.where(cells.trials > 0, cells.trials, np.nan)
        return label_rates(Tasks.of(newest, self._root.goals), rates)

    def snapshot(self) -> Snapshot:
        cells = {name: column.copy() for name, column in self.cells.columns().items()}
        return super().snapshot() | {"cells": cells, "walk_credit": self._walk_credit}

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self.cells = Cells(**{name: column.copy() for name, column in snapshot["cells"].items()})
        self._rows = {tuple(key): row for row, key in enumerate(self.cells.keys.tolist())}
        self._walk_credit = snapshot["walk_credit"]
        self._reweigh()
