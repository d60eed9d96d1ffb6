"""How much work an episode did on its object (Zhao and Tresp 2018)."""

import numpy as np

from goal_curriculum.core.arrays import Floats

GRAVITY = 9.81


def energy_gained(
    positions: Floats, step_seconds: float, max_gain: float, turns: Floats | float = 0.0
) -> float:
    """Σₜ clip(Eₜ − Eₜ₋₁, 0, max_gain), for unit mass and inertia, from E₀ = 0:

        Eₜ = g (zₜ − z₀) + ½ |(pₜ − pₜ₋₁) / Δt|² + ½ (turnₜ / Δt)²

    `turns` are the angles between successive orientations. Differences of Euler angles, as in the
    original, jump at ±π. Only points in three dimensions have a height.
    """
    motion = (np.square(np.diff(positions, axis=0)).sum(axis=1) + turns**2) / (2 * step_seconds**2)
    height = positions[1:, 2] - positions[0, 2] if positions.shape[1] == 3 else 0.0
    return float(np.diff(motion + GRAVITY * height, prepend=0.0).clip(0, max_gain).sum())
