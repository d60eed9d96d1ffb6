"""The rule's settings for the policy and its learner, by dotted key."""

from typing import Any

import numpy as np

from goal_curriculum.core.protocols import World
from goal_curriculum.experiments.building.learners import FAMILY_DEFAULTS
from goal_curriculum.experiments.settings.defaults.measures import Measures

REPLAYED_IMAGE_BYTES = 2**30
SHORT_HORIZON, LONG_HORIZON = 100, 1000
MOST_ARM_ACTIONS = 10


def rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def discount_for(horizon: int, most: float) -> float:
    """γ = 1 − 2 / horizon: a reward half an episode away counts about a third."""
    return round(float(np.clip(1 - 2 / horizon, 0.9, most)), 4)


def for_inputs(measures: Measures) -> dict[str, Any]:
    """Features in success radii. The Fourier features must tell every corridor from the next, so
    their number grows with the area. Our own environments declare all their obstacles, and where
    there are none, the direction to the goal serves better."""
    world, can = measures.world, measures.world.capabilities
    radius, obstacles = rounded(world.goal_radius), world.goal_space.obstacles
    is_open = can.defaults is None and not (obstacles or can.reward_machine)
    scale, waves = 4 * radius, 48 if can.reward_machine else 16 * (not is_open)
    if obstacles:
        scale = min(scale, rounded(4 * obstacles.spacing))
        waves = 8 * int(np.clip(np.ceil(measures.area / scale**2 / 54), 1, 32))
    return {
        "policy.waves": waves,
        "policy.wave_scale": scale,
        "policy.compass_scale": radius if world.varies == "goals" else 2 * radius * is_open,
        "policy.categorical": bool(world.observation_spec.choices),
        "policy.min_input_std": min(0.1, radius),
    }


def for_on_policy(measures: Measures) -> dict[str, Any]:
    """A batch grows with the actions, and with the places that it must cover."""
    world, body = measures.world, measures.body
    actions = int(np.clip(world.sizes.action, 2, 4 if body == "slides" else 8))
    horizon, has_walls = world.horizon, bool(measures.area)
    batch = 1024 * actions * (1 + (horizon > LONG_HORIZON or world.varies == "goals"))
    is_long = world.varies == "starts" and horizon > SHORT_HORIZON and not world.rules.hold
    hold = 4 if body == "slides" and horizon >= 400 and not world.rules.hold else 1
    layer: dict[str, Any] = {
        "simulations": measures.breadth * batch // 32,
        "trpo.batch_steps": measures.breadth * batch,
        "trpo.discount": discount_for(horizon, 0.9995),
        "trpo.gae_lambda": 0.95,
        "trpo.action_hold": hold,
        "trpo.fisher_share": rounded(min(1, 128 * min(actions, 4) * hold / batch)),
    }
    if body == "walks":  # With more noise the gait relies on it, and the mean stands still.
        layer |= {"policy.initial_std": 0.3, "trpo.max_kl": 0.03, "trpo.value_epochs": 1}
    elif body == "reaches":
        layer |= {"policy.initial_std": 0.7, "trpo.max_kl": 0.03, "trpo.gae_lambda": 0.9}
        layer |= {"policy.hidden": [128, 128], "trpo.value_hidden": [128, 128]}
    elif has_walls or is_long:
        layer |= _for_sliding_far(actions, hold)
    if has_walls or is_long:  # The far places need full speed, which the penalty holds back.
        layer["trpo.mean_penalty"] = 0.005
    if is_long:
        layer |= _for_long_ways(horizon, measures.breadth)
    if has_walls:
        steps = 10 * (measures.area / world.goal_radius**2) ** 1.5
        layer["steps"] = int(rounded(np.clip(steps, 1e6, 1e9), 2))
    if measures.breadth > 1 and is_long:  # Full steps always leave one of its corners broken.
        layer |= {"schedule": "linear", "schedule_steps": layer["steps"], "final_pace": 0.2}
    return layer


def _for_sliding_far(actions: int, hold: int) -> dict[str, Any]:
    """Large, damped steps. In the open, where a goal must be aimed at, damping slows learning."""
    return {
        "policy.initial_std": rounded(np.sqrt((1 + (hold > 1)) * 2.25 / actions), 2),
        "trpo.max_kl": 0.03,
        "trpo.damping": 0.1,
        "trpo.cg_iterations": 6,
        "trpo.value_epochs": 3,
        "trpo.value_minibatch": 1024 // hold,
    }


def _for_long_ways(horizon: int, breadth: int) -> dict[str, Any]:
    """Practice moves on from the goal, so the values are small where it is, and what lies behind it
    must not be forgotten."""
    return {
        "averaged_updates": int(np.clip(horizon // 60, 4, 30)),
        "trpo.baseline": "bounded",
        "trpo.relative_floor": 0.02,
        "trpo.value_activation": "leaky",
        "trpo.anchors": 512 * breadth,
    }


def for_hindsight(world: World) -> dict[str, Any]:
    """For DDPG where steps are costly. An arm must first move its object at all, so it imitates and
    replays the steps that did. A hand always moves its own, and needs wider networks."""
    discount = discount_for(world.horizon, 0.99)
    # The actor's other losses compete with Q's slope, which a long horizon does not steepen.
    span = min(float(np.ptp(world.rules.goal_return_range(discount))) / 25, 1)
    layer: dict[str, Any] = {
        "learner": "ddpg",
        "simulations": 10,
        "policy.output_gain": 1.0,
        "policy.initial_std": 0.2,
        "policy.min_input_std": 0.01,
        "policy.input_clip": 5.0,
        "policy.waves": 0,
        "policy.compass_scale": rounded(world.goal_radius),
        "ddpg.batch_steps": int(np.clip(5 * world.horizon, 250, 1000)),
        "ddpg.updates_per_step": rounded(np.clip(20 / world.horizon, 0.1, 0.4)),
        "ddpg.discount": discount,
        "ddpg.actor_every": 2,
        "ddpg.n_step": 2,
    }
    if world.sizes.action > MOST_ARM_ACTIONS:
        return layer | {
            "policy.hidden": [256, 256],
            "ddpg.value_hidden": [256, 256],
            "ddpg.polyak": 0.8,
            "ddpg.random_share": 0.1,
            "ddpg.priority": "energy",
        }
    layer |= _for_moving_objects("ddpg")
    return layer | {
        "ddpg.polyak": 0.6,
        "ddpg.n_step": 2 + (world.horizon >= SHORT_HORIZON),
        "ddpg.action_penalty": rounded(0.1 * span),
        "ddpg.imitation": rounded(25 * span),
        "ddpg.imitation_half_life": 100_000,
        "ddpg.random_share": 0.2,
        "ddpg.random_hold": 5,
    }


def _for_moving_objects(learner: str) -> dict[str, Any]:
    """Deep networks and large steps get more from each costly step. Hindsight goals are mostly the
    rare places that an object was moved to."""
    return {
        "policy.hidden": [128, 128, 128],
        f"{learner}.value_hidden": [128, 128, 128],
        f"{learner}.learning_rate": 0.002,
        f"{learner}.value_learning_rate": 0.002,
        f"{learner}.her": "mix",
        f"{learner}.goal_mix": [1.0, 3.0, 0.0, 1.0, 0.0],
        f"{learner}.future_only_steps": 0,
        f"{learner}.priority": "motion",
        f"{learner}.even_share": 0.7,
        f"{learner}.rarity": 0.4,
    }


def for_success_flag(measures: Measures) -> dict[str, Any]:
    """Nothing but the flag tells the way, so successes must be found, and then used many times.
    A task is taken to need a fifth of its time limit."""
    world = measures.world
    discount = round(float(np.clip(1 - 10 / world.horizon, 0.98, 0.995)), 4)
    discount = min(discount, discount_for(world.horizon, 1))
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
            "policy.compass_scale": 2 * rounded(world.goal_radius),
            "sac.her": "mix",
            "sac.goal_mix": [2.0, 1.0, 0.0, 1.0, 0.0],
            "sac.future_only_steps": 0,
            "sac.success_share": 0.5,
        }
    if measures.suits_hindsight:
        layer |= {"sac.updates_per_step": 1.0, "sac.self_imitation": 0.5, "sac.polyak": 0.75}
        layer |= {"sac.search_updates": 0.5} | _for_moving_objects("sac")
    if world.rules.charges_steps and world.sizes.goal:
        layer["sac.priority"] = "motion"
    return layer


def for_own_reward(world: World, family: str) -> dict[str, Any]:
    """A dense reward says something at every step, so batches are small and used many times, and
    the noise is learned. Its scale is unknown, and so is that of the inputs."""
    discount = discount_for(world.horizon, 0.99)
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


def for_images(pixels: int) -> dict[str, Any]:
    """A pass through the encoder costs as much as a step, and large steps kill its units."""
    return {
        "policy.activation": "relu",
        "ppo.batch_steps": 1024,
        "ppo.epochs": 3,
        "ppo.minibatches": 8,
        "ppo.learning_rate": 5e-4,
        "ppo.value_learning_rate": 1e-3,
        "ddpg.learning_rate": 1e-4,
        "ddpg.buffer_steps": min(REPLAYED_IMAGE_BYTES // (3 * pixels), 500_000),
    }


FOR_GRIDS = {
    "simulations": 64,
    "schedule": "linear",
    "policy.recurrence": "qmdp",
    "policy.categorical": True,
    "policy.hidden": [],
    "trpo.batch_steps": 1024,
    "trpo.discount": 0.9,
    "trpo.gae_lambda": 0.9,
    "trpo.mean_penalty": 0.001,
    "ppo.learning_rate": 0.01,
    "ppo.entropy_weight": 0.01,
    "ppo.belief_weight": 0.3,
    "ppo.epochs": 2,
}
"""Where the observation is the map of a grid, QMDP-net plans on it with few weights."""
