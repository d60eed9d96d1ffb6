"""The layer of default settings that follows from an opened environment's own scale."""

from typing import Any

import numpy as np

from goal_curriculum.core.protocols import World
from goal_curriculum.experiments.building.compatibility import lacks
from goal_curriculum.experiments.building.learners import FAMILY_DEFAULTS, LEARNERS
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.settings.probing import goal_needs_contact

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
WITHOUT_GOALS = {"policy.waves": 0, "policy.compass_scale": 0.0, "ddpg.her": "none"}
REPLAYED_IMAGE_BYTES = 2**30


def measured_defaults(
    world: World, learner: str | None = None, generator: str | None = None
) -> dict[str, Any]:
    """By dotted key. Presets, files and flags all come before them. `learner` and `generator` are
    those that the user chose, if any. Choosing a generator may take an experiment."""
    scaled = {
        f"{name}.{key}": _scaled(world, key, getattr(GENERATORS[name].settings, key))
        for name, keys in SCALED.items()
        for key in keys
    }
    own = world.capabilities.defaults
    if own is None:
        return scaled
    layer = scaled | _in_place_of_a_preset(world)
    if not (generator := generator or own.get("generator")):
        layer["generator"] = generator = "search" if _is_search(world) else suited_generator(world)
    is_for_sac = (generator == "search" or learner == "sac") and not world.capabilities.preset
    if not world.capabilities.has("goal_vector"):
        layer |= WITHOUT_GOALS
    if not world.capabilities.has("success_test"):
        layer |= _for_own_reward(world, LEARNERS[learner or "ppo"].family)
    elif world.capabilities.has("goal_vector") and not is_for_sac:
        # On a bare model, TRPO learns to pass through a goal but seldom to stay there.
        is_model = world.capabilities.max_copies is None
        layer |= {"learner": "ppo"} if is_model and world.rules.hold else {}
    elif LEARNERS[learner or "sac"].family == "ddpg" and not world.observation_spec.image:
        layer |= for_success_flag(world)
        own = {key: value for key, value in own.items() if key != "simulations"}
    if world.observation_spec.image:
        layer |= _for_images(world)
    if world.capabilities.max_copies and (learner or layer.get("learner", "trpo")) == "trpo":
        # Workers wait while the policy acts, so a large batch is spread over more simulations.
        layer["simulations"] = 16 * max(1, layer["trpo.batch_steps"] // (16 * 256))
    return {**layer, **own}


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


def can_search(world: World) -> bool:
    """Replaying actions to each state, or keeping a picture of it, makes a search too costly."""
    is_able = world.capabilities.has("success_test") and not world.observation_spec.image
    is_able = is_able and not lacks(world, "search", "starts")
    return is_able and not world.restoring().capabilities.restoring.replays


def _is_search(world: World) -> bool:
    """No walk from the goal undoes a grasp or a push, and chance seldom moves an object far."""
    can = world.capabilities
    is_open = can.has("goal_vector") and not (can.preset or can.preferred_part == "goals")
    return is_open and goal_needs_contact(world) and can_search(world)


def suited_generator(world: World, walker: str = "frontier") -> str:
    """Walks need one place to spread from: the goal's, or else the start's."""
    can = world.capabilities
    if not can.has("goal_vector"):
        return "search" if can_search(world) else "uniform"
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


def for_success_flag(world: World) -> dict[str, Any]:
    """Nothing but the flag tells the way, so successes must be found, and then used many times.
    A task is taken to need a fifth of its time limit."""
    discount = round(float(np.clip(1 - 10 / world.horizon, 0.98, 0.995)), 4)
    family = {key: value for key, value in FAMILY_DEFAULTS["ddpg"].items() if key != "steps"}
    layer = family | {"learner": "sac", "averaged_updates": 20, "ddpg.discount": discount}
    layer["policy.waves"] = 0
    if world.capabilities.continues_at_goal and not world.capabilities.reward_machine:
        # A policy that is paid only for arriving carries the object through its target.
        layer["reward.terminate_at_goal"] = False
    if world.observation_spec.choices:
        # A choice that does nothing must lose more by its delay than the critic errs.
        layer["ddpg.discount"] = 0.95
    if world.capabilities.has("goal_vector"):
        layer |= {
            "policy.compass_scale": 2 * float(f"{world.goal_radius:.3g}"),
            "sac.her": "mix",
            "sac.goal_mix": [2.0, 1.0, 0.0, 1.0, 0.0],
            "sac.future_only_steps": 0,
            "sac.success_share": 0.5,
        }
    return layer


def _for_own_reward(world: World, family: str) -> dict[str, Any]:
    """A dense reward says something at every step, so batches are small and used many times, and
    the noise is learned. Its scale is unknown, and so is that of the inputs."""
    discount = round(float(np.clip(1 - 2 / world.horizon, 0.9, 0.99)), 4)
    layer: dict[str, Any] = {
        "learner": "ppo",
        "averaged_updates": 10,
        "policy.min_input_std": 1e-3,
        "senses.frame_deltas": True,
        "trpo.batch_steps": 2048,
        "trpo.discount": discount,
        "trpo.scale_rewards": True,
        "trpo.gae_lambda": 0.95,
        "trpo.mean_penalty": 0.001,
        "trpo.value_epochs": 10,
        "trpo.fisher_share": 0.25,
        "trpo.damping": 0.1,
        "trpo.max_kl": 0.01,
        "ppo.epochs": 10,
        "ppo.minibatches": 8,
        "ppo.learning_rate": 5e-4,
        "ppo.value_learning_rate": 1e-3,
        "copos.entropy_loss": 0.01,
        "bgpo.epochs": 4,
        "vr-bgpo.epochs": 4,
        "acer.batch_steps": 512,
        "acer.learning_rate": 7e-4,
        "acer.value_learning_rate": 1e-3,
        "ddpg.discount": discount,
        "ddpg.scale_rewards": True,
        "ddpg.double_critic": True,
        "ddpg.action_penalty": 0.001,
    }
    if family == "trpo":
        layer["policy.activation"] = "tanh"
    if family == "trpo" and not world.observation_spec.choices:
        layer |= {"policy.std": "learned", "policy.initial_std": 0.6}
    return layer


def _for_images(world: World) -> dict[str, Any]:
    """A pass through the encoder costs as much as a step, and large steps kill its units."""
    return {
        "learner": "ppo",
        "policy.activation": "relu",
        "ppo.batch_steps": 1024,
        "ppo.epochs": 3,
        "ppo.minibatches": 8,
        "ppo.learning_rate": 5e-4,
        "ppo.value_learning_rate": 1e-3,
        "ddpg.learning_rate": 1e-4,
        "ddpg.buffer_steps": min(
            REPLAYED_IMAGE_BYTES // (3 * world.observation_spec.pixels), 500_000
        ),
    }
