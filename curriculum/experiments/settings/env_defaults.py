"""Defaults and generators for the tasks that users bring, whose scale no preset can know."""

from typing import Any

import numpy as np

from goal_curriculum.core.files.imports import names_code
from goal_curriculum.core.protocols import World
from goal_curriculum.core.tasks import Part
from goal_curriculum.envs.external.checks import CheckResult
from goal_curriculum.envs.external.model_files import model_among
from goal_curriculum.envs.external.world import EnvWorld
from goal_curriculum.experiments.building.registry import GENERATORS


def lacks(check_result: CheckResult, generator: str, part: Part) -> str:
    """What an env must add or mend for that generator to choose `part`; empty if nothing."""
    entry = GENERATORS[generator]
    needs = ["goals"] * (part == "goals" and not entry.takes_own_tasks)
    if entry.restores:
        needs += ["states"] if part == "goals" or not entry.has_root else ["states", "solved_state"]
    notes = dict.fromkeys(filter(None, map(check_result.lack, needs)))
    return check_result.obstacle or "; ".join(notes)


def chosen_part(world: EnvWorld, generator: str, chooses: str) -> Part:
    """The generator's only part, or the one asked for, or the one that suits the env."""
    if names_code(generator):
        return world.varies
    asked: Any = None if chooses == "auto" else chooses
    other: Part = "goals" if world.varies == "starts" else "starts"
    only_other = lacks(world.check_result, generator, world.varies) and not lacks(
        world.check_result, generator, other
    )
    return GENERATORS[generator].only or asked or (other if only_other else world.varies)


def suited_generator(world: World, walker: str = "frontier") -> str:
    """Walks need one place to spread from: the goal's, or else the start's."""
    if not isinstance(world, EnvWorld):
        return walker
    found, chooses = world.check_result, world.source.chooses
    if chooses == "starts":
        return "uniform" if lacks(found, walker, "starts") else walker
    if chooses == "auto" and world.has_one_goal and not lacks(found, walker, "starts"):
        return walker
    if world.has_one_start and not lacks(found, walker, "goals"):
        return walker
    return "uniform" if lacks(found, "hgg", "goals") else "hgg"


def scaled_defaults(world: World) -> dict[str, Any]:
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
    if not isinstance(world, EnvWorld):  # Its simulations are batched, and nearly free.
        layer |= {"simulations": 64, "archive.walks": 48}
    elif model := model_among(world.source.kwargs):
        layer["env.xml_file"] = str(model)
    return layer
