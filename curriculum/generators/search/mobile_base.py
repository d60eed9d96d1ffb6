"""An effector on a base that drives and turns, whose own place is not observed.

Such a robot sees its object relative to itself, and its actions are meant in its own frame.
"""

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, runs_of
from goal_curriculum.core.learning import policy_inputs
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rollouts.rollout import Step
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.state import Stateful
from goal_curriculum.core.tasks import Tasks

COMPARED_RESETS = 8
PROBE = 0.5
"""The size of a probing action. A larger one would take the arm to the end of its reach."""


def turned(vectors: Floats, headings: Floats) -> Floats:
    """(c x − s y, s x + c y, z): turned about the vertical by the headings (c, s)."""
    (x, y, z), (cos, sin) = np.moveaxis(vectors, -1, 0), np.moveaxis(headings, -1, 0)
    return np.stack([cos * x - sin * y, sin * x + cos * y, z], axis=-1)


def heading_columns(seen: Floats) -> Ints:
    """The first two in a row that are the cosine and sine of an angle that varies, if any are."""
    runs = runs_of(2, seen.shape[1])
    is_unit = (np.abs(np.linalg.norm(seen[:, runs], axis=2) - 1) < 0.01).all(axis=0)
    return runs[is_unit & (np.ptp(seen, axis=0)[runs].min(axis=1) > 0.2)][:1].ravel()


def offset_columns(resets: Floats, of_object: Ints, heading: Ints) -> Ints:
    """The first three in a row that give the way to the object in the base's frame, if any do: the
    object, less that way, is the same place in all `resets`."""
    runs, places = runs_of(3, resets.shape[1]), resets[:, None, of_object]
    effectors = places - turned(resets[:, runs], resets[:, None, heading])
    is_fixed = np.ptp(effectors, axis=0).max(axis=1) < 0.01 * np.ptp(places, axis=0).max()
    is_copy = np.isclose(resets[:, runs], places).all(axis=(0, 2))
    return runs[is_fixed & ~is_copy][:1].ravel()


class MobileBase(Stateful):
    """False until one has been found. A base that stands still changes no vector."""

    state_fields = "heading offset"

    def __init__(self, sandbox: Sandbox[World], of_object: Ints) -> None:
        self._sandbox, self._of_object = sandbox, of_object
        self._pixels = sandbox.space.observation_spec.pixels
        self.heading: Ints = np.empty(0, dtype=np.int64)
        self.offset: Ints = np.empty(0, dtype=np.int64)

    def __bool__(self) -> bool:
        return len(self.offset) > 0

    def find(self, seen: Floats) -> None:
        """From the coordinates of a tree's nodes."""
        self.heading = heading_columns(seen)
        if len(self.heading) and len(self._of_object) == 3:
            self.offset = offset_columns(self._seen(self._resets()), self._of_object, self.heading)

    def response(self, steps: int) -> Floats:
        """[action, coordinate]: how far each action moves the effector in so many steps, by central
        differences at a reset. A fit to a tree errs, since the wheels' effect drowns the arm's."""
        width = self._sandbox.space.sizes.action
        actions = PROBE * np.vstack([np.eye(width), -np.eye(width)])
        tasks = self._resets()[np.zeros(len(actions), dtype=np.int64)]
        first = self._seen(tasks)
        last = first.copy()

        def note(step: Step) -> Bools:
            last[step.rows] = policy_inputs(*step.after, step.goals)[:, self._pixels :]
            return step.effects.failed | step.effects.diverged

        def actor(time: int, rows: Ints, inputs: Floats) -> Floats:
            return actions[rows]

        self._sandbox.simulate(tasks, actor, steps, note, "search", walks=False)
        forth, back = np.split(self.in_own_frame(self.with_effector(last)[:, -3:], first), 2)
        return (forth - back) / (2 * PROBE)

    def _resets(self) -> Tasks:
        return self._sandbox.space.sample_tasks(COMPARED_RESETS, np.random.default_rng(0))

    def _seen(self, tasks: Tasks) -> Floats:
        observed = self._sandbox.observe(tasks.starts, tasks.goals)
        return policy_inputs(*observed, tasks.goals)[:, self._pixels :]

    def with_effector(self, seen: Floats) -> Floats:
        """The coordinates, followed by the effector's place."""
        if not self:
            return seen
        way = turned(seen[:, self.offset], seen[:, self.heading])
        return np.hstack([seen, seen[:, self._of_object] - way])

    def in_own_frame(self, vectors: Floats, seen: Floats) -> Floats:
        return turned(vectors, seen[:, self.heading] * (1, -1)) if self else vectors
