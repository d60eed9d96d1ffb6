"""Whole episodes, for the generators that propose goals from where the policy has been."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints, Snapshot, Table, evenly_spread
from goal_curriculum.core.protocols import Simulators, TaskSpace
from goal_curriculum.core.state import restored, saved

Detail = Literal["goals", "states"]
"""What a generator needs of every step: the achieved goal, or the observation and state too."""

MAX_POINTS = 101


@dataclass(frozen=True, eq=False)
class Trajectories(Table):
    """Each is [episode, point, value], from the start on. After its end an episode stays put.

    Episodes that can last over 100 steps are thinned evenly.
    """

    achieved: Floats
    observations: Floats
    """With the detail `goals`, only the first."""
    states: Floats
    """With the detail `goals`, none."""


def blank_trajectories(space: TaskSpace, detail: Detail, count: int) -> Trajectories:
    points, state_size = min(space.horizon + 1, MAX_POINTS), space.nominal_task().starts.shape[1]
    full = detail == "states"
    return Trajectories(
        np.zeros((count, points, space.sizes.goal), dtype=np.float32),
        np.zeros((count, points if full else 1, space.sizes.observation), dtype=np.float32),
        np.zeros((count, points if full else 0, state_size)),
    )


def one_trajectory(
    horizon: int, achieved: Floats, observations: Floats, states: Floats | None = None
) -> Trajectories:
    """From a row for the start and one for each step."""
    times = np.minimum(evenly_spread(horizon + 1, MAX_POINTS), len(achieved) - 1)
    return Trajectories(
        achieved[None, times].astype(np.float32),
        observations[None, times[:1] if states is None else times].astype(np.float32),
        np.zeros((1, 0, 0)) if states is None else states[None, times],
    )


class Recorder:
    """Keeps the running episode of each simulation."""

    def __init__(self, space: TaskSpace, detail: Detail, simulations: int) -> None:
        self._running, self._sizes = blank_trajectories(space, detail, simulations), space.sizes
        self._times = evenly_spread(space.horizon + 1, MAX_POINTS)

    def note(self, rows: Ints, episode_step: Ints, inputs: Floats, simulators: Simulators) -> None:
        """Record where `rows` are now. Later steps overwrite it until a point's time."""
        points, running = np.searchsorted(self._times, episode_step), self._running
        observations = inputs[:, : self._sizes.observation]
        running.achieved[rows, points] = inputs[:, self._sizes.achieved]
        kept = points < running.observations.shape[1]
        running.observations[rows[kept], points[kept]] = observations[kept]
        if running.states.size:
            running.states[rows, points] = simulators.get_state(rows)

    def finished(self, rows: Ints, lengths: Ints) -> Trajectories:
        last = np.searchsorted(self._times, lengths)[:, None]
        return Trajectories(
            *(
                column[rows[:, None], np.minimum(np.arange(column.shape[1]), last)]
                for column in self._running.columns().values()
            )
        )

    def snapshot(self) -> Snapshot:
        return saved(self._running)

    def restore(self, snapshot: Snapshot) -> None:
        self._running = restored(self._running, snapshot)
