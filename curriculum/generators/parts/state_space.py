"""How states that were found by walking become tasks, for starts and for goals alike."""

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, is_inside
from goal_curriculum.core.protocols import Bounds, TaskSpace
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.generators.parts.sampling import corners_of


class StateSpace:
    """The states that a generator explores, outwards from a `root` task.

    For starts the root is the solved task, and a found state is a start. For goals the root is the
    nominal task, and a found state's achieved goal is a goal, which is therefore feasible.

    Args:
        space: The environment.
        goal_bounds: The box in which goals are sought. Without it, starts are.
    """

    def __init__(self, space: TaskSpace, goal_bounds: Bounds | None) -> None:
        self._space = space
        self.goal_box = None if goal_bounds is None else corners_of(goal_bounds)
        self.for_starts = goal_bounds is None
        self.root = space.solved_task() if self.for_starts else space.nominal_task()
        self.locate = space.locate if self.for_starts else space.achieved_goals
        """Gives each state's place: the coordinates in which distances are measured."""

    def usable(self, states: Floats) -> Bools:
        """Which states can serve for a task."""
        valid = self._space.valid_starts(states)
        if self.goal_box is None:
            return valid
        return valid & is_inside(self.locate(states), self.goal_box)

    def tasks(self, ids: Ints, states: Floats, places: Floats | None = None) -> Tasks:
        """The tasks that `states` stand for. Goals lie at `places`, by default the states' own."""
        root = self.root[np.zeros(len(ids), dtype=int)]
        if self.for_starts:
            return Tasks(ids, states, root.goals)
        return Tasks(ids, root.starts, self.locate(states) if places is None else places)
