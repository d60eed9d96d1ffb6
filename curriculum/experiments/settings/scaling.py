"""The generators' default distances and round lengths, fitted to a task's own scale."""

import numpy as np

from goal_curriculum.core.protocols import World
from goal_curriculum.experiments.building.registry import GENERATORS

USUAL_RADII = 0.3, 1.0
LEAST_USUAL_HORIZON = 140
"""The plain defaults were chosen on the mazes, whose success radii and horizons these are."""
NOISE_PER_WIDTH = 0.1
SCALED = {
    "archive": ("cell_size",),
    "brownian": ("replay_spacing", "round_steps"),
    "goal-gan": ("goal_noise", "replay_spacing", "round_steps"),
    "oracle": ("replay_spacing", "round_steps"),
    "sagg-riac": ("goal_noise",),
    "self-play": ("replay_spacing", "round_steps"),
    "tscl": ("round_steps",),
}


def scaled_settings(world: World) -> dict[str, dict[str, float]]:
    """By generator: the layer beneath all others.

    Distances follow the success radius where that lies outside `USUAL_RADII`, and noise is at most
    a tenth of the goal box. Where episodes are short, a round keeps its number of episodes.
    """
    distance = world.goal_radius / float(np.clip(world.goal_radius, *USUAL_RADII))
    length = min(1.0, world.horizon / LEAST_USUAL_HORIZON)
    box = world.goal_bounds
    width = np.inf if box is None else np.ptp(np.array(box), axis=0).max()

    def scaled(key: str, default: float) -> float:
        if key == "round_steps":
            return round(length * default)
        if key == "cell_size" and world.varies == "starts":
            return default  # Those cells divide the units of `locate`, such as an arm's angles.
        most = NOISE_PER_WIDTH * width if key == "goal_noise" else np.inf
        return float(f"{min(distance * default, most):.3g}")

    return {
        name: {key: scaled(key, getattr(GENERATORS[name].settings, key)) for key in keys}
        for name, keys in SCALED.items()
    }
