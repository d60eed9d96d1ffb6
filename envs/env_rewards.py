"""Reading from a user's env what counts as reaching a goal, for goals that it did not pursue."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.codec import Layout, bounds_of, spaces_of
from goal_curriculum.core.errors import require
from goal_curriculum.core.layers import attribute
from goal_curriculum.core.rules import GoalRules

PROBES = np.geomspace(1e-4, 1e4, 800)
"""Distances from a goal, about 2% apart."""
PROBED_AXES = 3


def batched_rewards(env: gym.Env, layout: Layout) -> Callable[[Floats, Floats], Floats]:
    """The env's `compute_reward`, on flat goals that broadcast against each other."""
    compute = attribute(env, "compute_reward")

    def rewards(achieved: Floats, desired: Floats) -> Floats:
        both = np.broadcast_arrays(achieved, desired)
        rows = [layout.shaped(each.reshape(-1, layout.size)) for each in both]
        return np.reshape(compute(*rows, np.full(len(rows[0]), {})), both[0].shape[:-1])

    return rewards


def probed_rewards(env: gym.Env, layout: Layout, goal: Floats) -> Floats:
    """[direction, probe]: for being that far from `goal`, but within the goal space."""
    ways = np.vstack([np.eye(PROBED_AXES, len(goal)), np.full(len(goal), len(goal) ** -0.5)])
    rewards, bounds = batched_rewards(env, layout), bounds_of(spaces_of(env)["desired_goal"])
    return np.array(
        [rewards((goal + np.outer(PROBES, way)).clip(*bounds), goal) for way in (*ways, *-ways)]
    )


def rules_of(
    env: gym.Env, layout: Layout, goal: Floats, radius: float | None, trust_reward: bool
) -> GoalRules:
    """The env's `reaches`, or else its sparse reward, or else the distance decides."""
    radius = radius or attribute(env, "goal_radius") or attribute(env, "distance_threshold")
    reaches = attribute(env, "reaches")
    if reaches is None and trust_reward:
        probed, rewards = probed_rewards(env, layout, goal), batched_rewards(env, layout)
        best = probed.max()
        if len(np.unique(probed)) == 2 and rewards(goal, goal) == best:
            radius = radius or PROBES[(probed < best).any(axis=0).argmax()]

            def reaches(achieved: Floats, desired: Floats) -> Bools:
                return rewards(achieved, desired) >= best

    require(
        radius,
        "the env has no sparse compute_reward that tells how near is near enough; give it an "
        "attribute `goal_radius`, or set --goal-radius",
    )
    return GoalRules(float(radius), hold=bool(attribute(env, "holds_goal")), reaches=reaches)
