"""The actions of one round's branches: random, steered towards a place, or led by the policy."""

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints
from goal_curriculum.core.rollouts.rollout import Controller
from goal_curriculum.generators.search.steering import Steering, steered

BRANCHES = 16
SEGMENT = 5
"""Steps between two nodes."""
BRANCH_STEPS = 4 * SEGMENT
HOLDS = 4, 10, 25
"""A random action's coordinates are redrawn once in one of these many steps."""
KEPT = 0.4
"""The chance that a coordinate goes on as on the way to the node, which keeps a grasp."""
DEVIATION = 0.8


def random_branches(last_actions: Floats, is_discrete: bool, rng: np.random.Generator) -> Floats:
    """[branch, step, action]: piecewise constant, and at first in part as the `last_actions`.
    A discrete action is seldom worth repeating, so those are drawn afresh."""
    count, width = last_actions.shape
    drawn = rng.normal(0, DEVIATION, (count, BRANCH_STEPS, width))
    if is_discrete:
        return np.tanh(drawn)
    drawn[:, 0] = np.where(rng.random((count, width)) < KEPT, last_actions, drawn[:, 0])
    is_new = rng.random(drawn.shape) < 1 / rng.choice(HOLDS, (count, 1, 1))
    since = np.maximum.accumulate(is_new * np.arange(BRANCH_STEPS)[:, None], axis=1)
    return np.take_along_axis(drawn, since, axis=1).clip(-1, 1)


class Branches:
    """A `Controller`. Every branch has random `actions`, which are only the noise of one that is
    led or steered. They are overwritten with what was done."""

    def __init__(
        self, actions: Floats, steering: Steering, pixels: int, rng: np.random.Generator
    ) -> None:
        self._steering, self._pixels = steering, pixels
        self.actions, self._noise = actions, 10 ** rng.uniform(-1, 0, (len(actions), 1))
        self._policy: Controller | None = None
        self._led = 0
        self._aims: dict[int, tuple[Ints, Floats]] = {}

    def lead(self, count: int, policy: Controller) -> None:
        """The first `count` follow the policy."""
        self._led, self._policy = count, policy

    def steer(self, branch: int, columns: Ints, aim: Floats) -> None:
        """That branch tries to bring these `columns` of the coordinates to `aim`."""
        self._aims[branch] = columns, aim

    def __call__(self, time: int, rows: Ints, inputs: Floats) -> Floats:
        actions, noise = self.actions[rows, time], self._noise[rows]
        if self._policy:
            led = (self._policy(time, rows, inputs) + noise * actions).clip(-1, 1)
            actions = np.where(rows[:, None] < self._led, led, actions)
        if some := [index for index, row in enumerate(rows.tolist()) if row in self._aims]:
            columns, aims = map(
                np.array, zip(*(self._aims[row] for row in rows[some]), strict=True)
            )
            gaps = self._steering.gaps(inputs[some, self._pixels :], columns, aims)
            actions[some] = steered(self._steering.response, gaps, actions[some], noise[some] / 2)
        self.actions[rows, time] = actions
        return actions
