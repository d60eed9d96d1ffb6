"""The rule's choice of a generator, and the generators' settings, by dotted key."""

from typing import Any

import numpy as np

from goal_curriculum.core.protocols import World
from goal_curriculum.experiments.building.builders import HGG_FOR_OBJECTS, takes_hindsight
from goal_curriculum.experiments.building.compatibility import lacks
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.settings.defaults.learning import MOST_ARM_ACTIONS, rounded
from goal_curriculum.experiments.settings.defaults.measures import Measures

USUAL_RADII = 0.3, 1.0
LEAST_USUAL_HORIZON = 140
"""The plain defaults were chosen on the mazes, whose success radii and horizons these are."""
NOISE_PER_WIDTH = 0.1
FIRST_SEARCH_HORIZONS = 200
"""Four in five searches for a push have found a path by then."""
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


def scaled_settings(world: World) -> dict[str, Any]:
    return {
        f"{name}.{key}": _scaled(world, key, getattr(GENERATORS[name].settings, key))
        for name, keys in SCALED.items()
        for key in keys
    }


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
    return rounded(value)


def can_search(world: World) -> bool:
    """Replaying actions to each state, or keeping a picture of it, makes a search too costly."""
    is_able = world.capabilities.has("success_test") and not world.observation_spec.image
    is_able = is_able and not lacks(world, "search", "starts")
    return is_able and not world.restoring().capabilities.restoring.replays


def default_generator(measures: Measures) -> str:
    """No walk from the goal undoes a grasp or a push, and chance seldom moves an object far."""
    world, can = measures.world, measures.world.capabilities
    is_open = can.has("goal_vector") and can.preferred_part != "goals"
    is_search = is_open and measures.goal_needs_contact and can_search(world)
    return "search" if is_search else suited_generator(measures)


def suited_generator(measures: Measures, walker: str = "frontier") -> str:
    """Walks need cheap steps, and few places to spread from: the goals', or else the start's."""
    world, can = measures.world, measures.world.capabilities
    if not can.has("goal_vector"):
        return "search" if can_search(world) else "uniform"
    if can.preferred_part == "starts":
        return "uniform" if lacks(world, walker, "starts") else walker
    has_few_goals = can.one_goal or can.few_tasks
    if has_few_goals and not can.preferred_part and not lacks(world, walker, "starts"):
        return walker
    if can.one_start and not measures.suits_hindsight and not lacks(world, walker, "goals"):
        return walker
    return "uniform" if lacks(world, "hgg", "goals") else "hgg"


def for_walks(world: World) -> dict[str, Any]:
    """Lengths in horizons."""
    walk_steps = int(np.clip(world.horizon // 4, 10, 120))
    layer: dict[str, Any] = {
        "archive.walk_steps": walk_steps,
        "archive.hold_steps": walk_steps // 3,
        "brownian.pool_size": 50 * walk_steps,
        "brownian.walk_steps": walk_steps,
        "brownian.first_walk_steps": walk_steps,
        "brownian.hold_steps": walk_steps // 3,
        "tscl.round_steps": 100 * world.horizon,
    }
    for name in "brownian", "goal-gan", "oracle", "self-play":
        layer |= {f"{name}.round_steps": 300 * world.horizon}
    return layer


def for_gaits(world: World) -> dict[str, Any]:
    """Legs go furthest under quick actions, and get nowhere without many walks. Whether they get on
    from a place depends on how they arrive, so no episode is ended for where it is."""
    return {
        "frontier.patience": 0,
        "archive.states_per_cell": 8,
        "archive.focus": 1.0,
        "archive.rehearsal": 0.3,
        "archive.walk_share": 0.15,
        "archive.hold_steps": 3,
        "archive.keep_velocity": world.varies == "starts",
        "archive.goal_noise": rounded(world.goal_radius / 3) * (world.varies == "goals"),
        "brownian.hold_steps": 1,
    }


def for_hindsight_goals(world: World) -> dict[str, Any]:
    """Where steps are costly, HGG's cycles are short and its goals lead the policy. A search finds
    its paths early, and then leaves the steps to a learner that has hindsight."""
    layer = {"search.paths": 8, "search.search_ratio": 0.2, "hgg.pool_size": 200}
    if world.sizes.action > MOST_ARM_ACTIONS:
        return layer | {"hgg.cycle_tasks": 20, "hgg.lead": 2.0}
    if takes_hindsight(world):
        layer["search.fallback_after"] = FIRST_SEARCH_HORIZONS * world.horizon
    keys = "cycle_tasks", "lead", "noise_scale"
    return layer | {f"hgg.{key}": getattr(HGG_FOR_OBJECTS, key) for key in keys}
