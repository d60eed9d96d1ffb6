"""Following a known path in another layout, with stretches of it left out.

As in MimicGen (Mandlekar et al. 2023), the effector's way is shifted with the object while it
approaches, and with the target as the object nears that. What still succeeds is a shorter path that
did not hang on one layout's luck.
"""

from dataclasses import replace

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints
from goal_curriculum.generators.search.paths import Path
from goal_curriculum.generators.search.steering import Steering, steered

FOLLOWERS = 8
MOST_WAIT = 20
"""Steps that a follower may take to catch up with the path, at the start and after each gap."""
LONGEST_GAP = 0.3
"""As a share of the path."""
CAUGHT_UP, OFFSET = 0.25, 0.1
"""Of how far steering takes the effector: the error at which a follower goes on after a gap, and
by how much it may be off on purpose."""


def shifts(places: Floats, at_start: Floats, at_end: Floats) -> Floats:
    """(1 − b) · at_start + b · at_end for each of an object's places. b is the greatest share of
    the way to its last place that it has made so far, doubled and at most 1."""
    left = np.linalg.norm(places - places[-1], axis=1)
    blend = np.minimum(2 * (1 - np.minimum.accumulate(left) / max(left[0], 1e-9)), 1)[:, None]
    return (1 - blend) * at_start + blend * at_end


def with_gaps(length: int, rng: np.random.Generator) -> Ints:
    """A path's rows without up to two stretches, filled up with the last."""
    is_kept = np.ones(length, dtype=bool)
    for _ in range(rng.integers(3)):
        size = int(rng.uniform(0, LONGEST_GAP) * length)
        first = max(int(rng.integers(-size, length - size)), 0)
        is_kept[first : first + size] = False
    return np.pad(np.flatnonzero(is_kept), (0, length - is_kept.sum()), mode="edge")


def hurried(path: Path, moves: Bools, most: int) -> Path:
    """The path with up to `most` steps in a row made into one. The actions that move the effector
    are added up, for as long as the sum is an action. The others must keep their sign."""
    firsts: list[int] = []
    actions: list[Floats] = []
    for row, action in enumerate(path.actions):
        if firsts and row - firsts[-1] < most:
            joint = np.where(moves, actions[-1] + action, action)
            if np.where(moves, np.abs(joint) <= 1, actions[-1] * action >= 0).all():
                actions[-1] = joint
                continue
        firsts.append(row)
        actions.append(action)
    return replace(path[np.array(firsts)], actions=np.array(actions))


class Followers:
    """A `Controller`. Each follower repeats the path's actions, and steers its error away.

    Args:
        path: To follow.
        steering: With an effector.
        of_object: The object's columns.
        moved: How far the object's start and its target lie from those of the path.
        pixels: How many of the inputs come before the path's coordinates.
        rng: Draws each follower's gaps and small offsets.
    """

    def __init__(
        self,
        path: Path,
        steering: Steering,
        of_object: Ints,
        moved: tuple[Floats, Floats],
        pixels: int,
        rng: np.random.Generator,
    ) -> None:
        self._path, self._response, length = path, steering.response, len(path)
        self._steering, self._pixels = steering, pixels
        self._columns = np.array([steering.effector, of_object])
        seen, places = steering.base.with_effector(path.coordinates), path.coordinates[:, of_object]
        self._ways = seen[:, self._columns] + shifts(places, *moved)[:, None]
        # Wheels take an effector much further than its arm, whose finer moves a grasp depends on.
        self._stride = np.linalg.norm(self._response, -2 if steering.base else 2)
        self._is_moved = np.linalg.norm(places - places[0], axis=1) > self._stride
        self._rows = np.array([with_gaps(length, rng) for _ in range(FOLLOWERS)])
        self._offsets = rng.normal(0, OFFSET * self._stride, (FOLLOWERS, len(of_object)))
        self._offsets *= rng.random((FOLLOWERS, 1))
        self._tracks_object = rng.random(FOLLOWERS) < 0.5
        self._at, self._waited = np.zeros((2, FOLLOWERS), dtype=np.int64)
        self.actions = np.zeros((FOLLOWERS, length + 2 * MOST_WAIT, path.actions.shape[1]))

    def __call__(self, time: int, rows: Ints, inputs: Floats) -> Floats:
        at = np.minimum(self._at[rows], self._rows.shape[1] - 1)
        wanted = self._rows[rows, at]
        is_gap = (at == 0) | (wanted > self._rows[rows, at - 1] + 1)
        tracked = (self._tracks_object[rows] & self._is_moved[wanted]).astype(int)
        aims = self._ways[wanted, tracked]
        gaps = self._steering.gaps(inputs[:, self._pixels :], self._columns[tracked], aims)
        gaps += self._offsets[rows]
        is_far = np.linalg.norm(gaps, axis=1) > self._stride * CAUGHT_UP
        waits = is_gap & is_far & (self._waited[rows] < MOST_WAIT)
        self._waited[rows] = (self._waited[rows] + 1) * waits
        self._at[rows] += ~waits
        actions = steered(self._response, gaps, self._path.actions[wanted], 1.0 * ~waits[:, None])
        self.actions[rows, time] = actions
        return actions
