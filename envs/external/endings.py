"""What a user's env does once its goal is reached, as some of its episodes show."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from goal_curriculum.core.protocols import Sizes
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.wrappers.reset import Step, is_new_goal, success_in

Ending = Literal["goes on", "sets a new goal", "ends", "tells at the end", "unknown"]


def ending_of(episodes: Iterable[list[Step]], sizes: Sizes, rules: GoalRules) -> Ending:
    """The steps' observations are flat. An env that passes its goal without a word, and then
    reports success when time runs out, "tells at the end"."""
    shown: set[Ending] = set()
    is_silent = has_told = False
    for steps in episodes:
        seen, _, terminated, truncated = map(np.array, zip(*(s[:4] for s in steps), strict=True))
        said = np.array([success_in(step[4]) for step in steps])
        goals, going = seen[:, sizes.desired], ~(terminated.astype(bool) | truncated.astype(bool))
        if said.any() and is_new_goal(goals[-1], goals[0]):
            shown.add("sets a new goal")
        elif (said & going)[:-1].any():
            shown.add("goes on")
        elif said[-1] and not (going[-1] or truncated[-1]):
            shown.add("ends")
        is_silent |= (rules.judge(seen[:, sizes.achieved], goals).reached & going & ~said).any()
        has_told |= said[-1] and truncated[-1]
    if is_silent and has_told:
        shown.add("tells at the end")
    order: tuple[Ending, ...] = "sets a new goal", "goes on", "ends", "tells at the end"
    return next((ending for ending in order if ending in shown), "unknown")
