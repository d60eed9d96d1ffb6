"""How an environment's starts and goals are written in files and flags."""

from collections.abc import Callable
from typing import NamedTuple

from goal_curriculum.core.arrays import Bools, Floats


class Columns(NamedTuple):
    """How an environment's starts and goals are named, read and checked in files and flags."""

    starts: tuple[str, ...]
    goals: tuple[str, ...]
    """The columns' names. There are none for a part that a user cannot set."""
    to_states: Callable[[Floats], Floats]
    """Whole states from rows of `starts`."""
    has_room: Callable[[Floats], Bools]
    """Whether the body fits where each row of `starts` would put it."""
    no_room: str
    """What to say of a start that `has_room` refuses."""
    is_settable: Callable[[Floats], Bools]
    """Which goals a user may set: the feasible ones, unless the environment has only its own."""
    no_goal: str
    """What to say of a goal that `is_settable` refuses."""
    goals_for: Callable[[Floats, Floats], Floats]
    """Given starts and the goals asked for: those, unless the goal follows from the start."""
