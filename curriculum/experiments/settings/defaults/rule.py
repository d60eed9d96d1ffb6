"""The one rule that gives every environment its default settings.

docs/guides/choosing.md states it in words.
"""

from typing import Any, NamedTuple

from goal_curriculum.core.protocols import World
from goal_curriculum.experiments.building.learners import LEARNERS
from goal_curriculum.experiments.settings.defaults import curricula, learning
from goal_curriculum.experiments.settings.defaults.measures import Measures
from goal_curriculum.generators.frontier import FrontierSettings

CAMERA_PIXELS = 84**2
WITHOUT_GOALS = {"policy.waves": 0, "policy.compass_scale": 0.0, "ddpg.her": "none"}


class Chosen(NamedTuple):
    """What a preset, a file or the flags have chosen already. The rule fills in what is empty."""

    generator: str = ""
    learner: str = ""
    has_camera: bool = False


def measured_defaults(world: World, chosen: Chosen | None = None) -> dict[str, Any]:
    """By dotted key. Presets, files and flags all come before them."""
    measures, chosen, own = Measures(world), chosen or Chosen(), world.capabilities.defaults
    layer = curricula.scaled_settings(world)
    if world.observation_spec.grid:
        return layer | learning.FOR_GRIDS
    generator = chosen.generator or (own or {}).get("generator", "")
    generator = generator or curricula.default_generator(measures)
    learner = _suited_learner(measures, generator)
    layer |= _for_curricula(measures) | learning.for_inputs(measures)
    layer |= _for_learner(measures, chosen.learner or learner, learner)
    if pixels := world.observation_spec.pixels or CAMERA_PIXELS * chosen.has_camera:
        layer |= learning.for_images(pixels) | {"simulations": 32}
    if own is None:  # Its parts are its preset's.
        del layer["learner"]
        return layer
    layer["generator"] = generator
    if world.capabilities.max_copies:
        # Workers wait while the policy acts, so only a large batch is spread over more simulations.
        batch = layer["trpo.batch_steps"] * ((chosen.learner or layer["learner"]) == "trpo")
        layer["simulations"] = 16 * max(1, batch // (16 * 256))
    return layer | dict(own)


def _suited_learner(measures: Measures, generator: str) -> str:
    """Replay pays where successes are rare or steps are costly."""
    world, can = measures.world, measures.world.capabilities
    if not can.has("success_test") or world.observation_spec.image:
        return "ppo"
    if generator == "search" or not can.has("goal_vector"):
        return "sac"
    if measures.suits_hindsight:
        return "ddpg"
    # On a bare model, TRPO learns to pass through a goal but seldom to stay there.
    return "ppo" if world.rules.hold and can.max_copies is None else "trpo"


def _for_learner(measures: Measures, learner: str, suited: str) -> dict[str, Any]:
    """The layer names the learner that it was made for, which may be of the other family."""
    world, can, family = measures.world, measures.world.capabilities, LEARNERS[learner].family
    has_goals = can.has("goal_vector")
    layer = {
        "learner": suited,
        "trpo.batch_steps": min(max(32 * world.horizon, 2048), 16_384),
        "trpo.discount": learning.discount_for(world.horizon, 0.995),
    } | ({} if has_goals else WITHOUT_GOALS)
    if not can.has("success_test"):
        return layer | learning.for_own_reward(world, family)
    if learner == "ddpg" and measures.suits_hindsight:
        return layer | learning.for_hindsight(world)
    is_for_sac = suited == "sac" or (learner == "sac" and not measures.area)
    if family == "ddpg" and is_for_sac and not world.observation_spec.image:
        return layer | learning.for_success_flag(measures)
    if LEARNERS[suited].family != "trpo":
        layer["learner"] = "trpo"
    return layer | (learning.for_on_policy(measures) if has_goals else {})


def _for_curricula(measures: Measures) -> dict[str, Any]:
    """The generators' plain defaults were chosen on our ball in its mazes."""
    world = measures.world
    layer: dict[str, Any] = {}
    body = measures.body if world.sizes.goal else None
    if measures.area and measures.breadth > 1:
        layer["frontier.capacity"] = FrontierSettings.capacity * measures.breadth
    if world.capabilities.defaults is not None:
        layer["archive.cell_size"] = learning.rounded(world.goal_radius)
    elif body == "slides" and not measures.suits_hindsight:
        return layer
    if measures.suits_hindsight:
        return layer | curricula.for_walks(world) | curricula.for_hindsight_goals(world)
    return (
        layer | curricula.for_walks(world) | (curricula.for_gaits(world) if body == "walks" else {})
    )
