"""HGG that takes the start from the matched trajectory too.

An episode then begins where the object was about to move, without the long approach. As β falls,
it begins ever nearer to the true start.
"""

from dataclasses import dataclass

import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.rollouts.trajectories import Detail, Trajectories
from goal_curriculum.core.sections import bounded
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.generators.hgg.generator import HggGenerator, HggSettings
from goal_curriculum.generators.hgg.graph_distance import euclidean


@dataclass(frozen=True, kw_only=True)
class HssggSettings(HggSettings):
    """Hindsight generation of the start state and the goal together."""

    pool_size: int = 300
    beta: float = bounded(0.75, 0, 1)
    """β. Over a half, a start is the last state before the object moved; at 0, the state nearest
    to the true start."""
    anneal_cycles: int = bounded(60, 0, 10**9)
    """Cycles over which β falls to 0, from the first match on. 0 keeps it."""


def start_costs(
    observations: Floats, achieved: Floats, true_starts: Floats, beta: float, still: float = 1e-3
) -> Floats:
    """uᵢₜⱼ = (1 − β) |oᵢₜ − ôⱼ| + β |oᵢₜ − oᵢτ|, where τ is the last step before mᵢ moves.

    Less than `still` is settling: an object that is set down sinks by a fraction of a millimetre.
    """
    count, points, size = observations.shape
    has_moved = np.linalg.norm(achieved - achieved[:, :1], axis=2) > still
    before_moving = observations[np.arange(count), np.maximum(has_moved.argmax(axis=1) - 1, 0)]
    to_contact = np.linalg.norm(observations - before_moving[:, None], axis=2)
    to_true = euclidean(observations.reshape(-1, size), true_starts).reshape(count, points, -1)
    return (1 - beta) * to_true + beta * to_contact[..., None]


class HssggGenerator(HggGenerator):
    """HGG (Ren et al. 2019) that takes the start from the matched trajectory too.

    Starts are whole simulator states, the object's pose and all velocities included.

    Args:
        sandbox: Supplies the environment and the critic.
        settings: By default `HssggSettings()`.
        seed: Of its random stream.
        distance: As for `HggGenerator`.
    """

    watches: Detail | None = "states"
    default_settings = HssggSettings()
    settings: HssggSettings

    def _matched(self, pool: Trajectories, true: Tasks) -> Tasks:
        settings = self.settings
        left = max(0.0, 1 - self._cycles / settings.anneal_cycles) if settings.anneal_cycles else 1
        if left == 0:  # Stored starts only ever come from true ones, so those must come back.
            return super()._matched(pool, true)
        observations, _ = self.sandbox.observe(true.starts)
        beta, still = settings.beta * left, self._least_move / 10
        costs = start_costs(pool.observations, pool.achieved, observations, beta, still)
        chosen, goals = self._assign(pool, true, costs.min(axis=1))
        points = costs[chosen, :, np.arange(len(true))].argmin(axis=1)
        return Tasks(true.ids, pool.states[chosen, points], goals)
