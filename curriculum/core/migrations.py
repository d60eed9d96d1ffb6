"""Bringing a checkpoint of an earlier format up to date as it is read."""

import numpy as np

from goal_curriculum.core.arrays import Snapshot

_FORMAT_1_EPISODES = {"ids", "starts", "goals", "success", "lengths", "returns"}


def upgraded(node: Snapshot) -> Snapshot:
    """Format 2 adds where episodes ended, and three entries to a round's state. Format 3 adds
    the random actions that DDPG is holding, and the archive's weights, which are then overdue.
    Format 4 adds whose turn it is to walk, among the curricula of several goals. Format 5 adds a
    replay buffer's images, of which there were none.

    The old parts are known by their keys: after a kill, a checkpoint can be newer than the
    `result.json` beside it.
    """
    node = {key: upgraded(part) if isinstance(part, dict) else part for key, part in node.items()}
    if set(node) == _FORMAT_1_EPISODES:
        node["ends"] = np.full(node["goals"].shape, np.nan)
    if "round_steps" in node:
        node = {"served": 0, "pieces": 0, "figures": {}} | node
    if "last_row" in node:
        node = {"ends": np.empty(0)} | node
    if "drift" in node:
        node = {"held": 0.0, "held_for": 0} | node
    if "walk_credit" in node:
        node = {"cumulative": np.empty(0), "changes": np.inf} | node
    if "members" in node:
        node = {"turn": 0} | node
    if "remaining" in node:
        node = {"images": 0, "running_images": 0} | node
    return node
