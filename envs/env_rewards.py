"""Reading from a user's env what counts as reaching a goal, for goals that it did not pursue."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.codec import Layout
from goal_curriculum.core.errors import require
from goal_curriculum.core.layers import attribute
from goal_curriculum.core.rules import GoalRules

PROBES = np.append(0, np.geomspace(1e-4, 1e4, 2000))
"""Distances from a goal, a hundredth apart."""


def batched_rewards(env: gym.Env, layout: Layout) -> Callable[[Floats, Floats], Floats]:
    """The env's `compute_reward`, on flat goals that broadcast against each other."""
    compute = attribute(env, "compute_reward")

    def rewards(achieved: Floats, desired: Floats) -> Floats:
        both = np.broadcast_arrays(achieved, desired)
        rows = [layout.shaped(each.reshape(-1, layout.size)) for each in both]
        return np.reshape(compute(*rows, np.full(len(rows[0]), {})), both[0].shape[:-1])

    return rewards


def probed_rewards(env: gym.Env, layout: Layout, goal: Floats) -> Floats:
    """For being each of `PROBES` away from `goal`."""
    return batched_rewards(env, layout)(goal + PROBES[:, None] / np.sqrt(len(goal)), goal)


def rules_of(
    env: gym.Env, layout: Layout, goal: Floats, radius: float | None, trust_reward: bool
) -> GoalRules:
    """The env's `reaches`, or else its sparse reward, or else the distance decides."""
    radius = radius or attribute(env, "goal_radius") or attribute(env, "distance_threshold")
    reaches = attribute(env, "reaches")
    if reaches is None and trust_reward:
        probed, rewards = probed_rewards(env, layout, goal), batched_rewards(env, layout)
        if len(np.unique(probed)) == 2 and probed[0] == probed.max():
            radius = radius or PROBES[probed.argmin()]

            def reaches(achieved: Floats, desired: Floats) -> Bools:
                return rewards(achieved, desired) >= probed[0]

    require(
        radius,
        "the env has no sparse compute_reward that tells how near is near enough; give it an "
        "attribute `goal_radius`, or set --goal-radius",
    )
    return GoalRules(float(radius), hold=bool(attribute(env, "holds_goal")), reaches=reaches)
