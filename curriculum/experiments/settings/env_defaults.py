"""The layer of default settings that follows from an opened environment's own scale."""

from typing import Any

import numpy as np

from goal_curriculum.core.protocols import World
from goal_curriculum.experiments.building.compatibility import lacks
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
"""The settings that are scaled in every environment, by generator."""


def measured_defaults(world: World) -> dict[str, Any]:
    """By dotted key. Presets, files and flags all come before them."""
    scaled = {
        f"{name}.{key}": _scaled(world, key, getattr(GENERATORS[name].settings, key))
        for name, keys in SCALED.items()
        for key in keys
    }
    own = world.capabilities.defaults
    return scaled if own is None else {**scaled, **_in_place_of_a_preset(world), **own}


def _scaled(world: World, key: str, default: float) -> float:
    """Distances follow the success radius where that lies outside `USUAL_RADII`, and noise is at
    most a tenth of the goal box. Where episodes are short, a round keeps its number of episodes."""
    if key == "round_steps":
        return round(min(1.0, world.horizon / LEAST_USUAL_HORIZON) * default)
    if key == "cell_size" and world.varies == "starts":
        return default  # Those cells divide the units of `locate`, such as an arm's angles.
    value = world.goal_radius / float(np.clip(world.goal_radius, *USUAL_RADII)) * default
    if key == "goal_noise" and world.goal_bounds is not None:
        value = min(value, NOISE_PER_WIDTH * np.ptp(np.array(world.goal_bounds), axis=0).max())
    return float(f"{value:.3g}")


def suited_generator(world: World, walker: str = "frontier") -> str:
    """Walks need one place to spread from: the goal's, or else the start's."""
    can = world.capabilities
    if can.preferred_part == "starts":
        return "uniform" if lacks(world, walker, "starts") else walker
    if can.one_goal and not can.preferred_part and not lacks(world, walker, "starts"):
        return walker
    if can.one_start and not lacks(world, walker, "goals"):
        return walker
    return "uniform" if lacks(world, "hgg", "goals") else "hgg"


def _in_place_of_a_preset(world: World) -> dict[str, Any]:
    """Distances in success radii, and lengths in horizons, as the built-in presets have them."""
    radius, horizon = float(f"{world.goal_radius:.3g}"), world.horizon
    walk_steps = int(np.clip(horizon // 4, 10, 120))
    discount = round(float(np.clip(1 - 2 / horizon, 0.9, 0.995)), 4)
    layer: dict[str, Any] = {
        "generator": suited_generator(world),
        "policy.wave_scale": 4 * radius,
        "policy.compass_scale": 2 * radius * (world.varies == "goals"),
        "policy.categorical": bool(world.observation_spec.choices),
        "policy.min_input_std": min(0.1, radius),
        "trpo.batch_steps": int(np.clip(32 * horizon, 2048, 16_384)),
        "trpo.discount": discount,
        "archive.cell_size": radius,
        "archive.walk_steps": walk_steps,
        "archive.hold_steps": walk_steps // 3,
        "brownian.pool_size": 50 * walk_steps,
        "brownian.walk_steps": walk_steps,
        "brownian.first_walk_steps": walk_steps,
        "brownian.hold_steps": walk_steps // 3,
        "tscl.round_steps": 100 * horizon,
    }
    for name in "brownian", "goal-gan", "oracle", "self-play":
        layer |= {f"{name}.round_steps": 300 * horizon}
    return layer
