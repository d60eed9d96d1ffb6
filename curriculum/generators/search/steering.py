"""Steering a branch towards a place, by a linear model of what actions do to the effector.

Random actions seldom bring a gripper to an object, and then they wander with it. The model is
fitted to the search's own steps, so no environment has to say which coordinates are its effector.
"""

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints, runs_of
from goal_curriculum.core.state import Stateful
from goal_curriculum.generators.search.mobile_base import MobileBase
from goal_curriculum.generators.search.tree import Nodes

LEAST_EXPLAINED = 0.4
"""The share of a place's motion that the actions must explain, for it to be the effector."""
FURTHEST = 1.5
"""Of the object's distance from its target: what lies further from it is no place in its scene."""
SETTLING, HURRIED_SETTLING = 1.5, 0.6
"""A gap is closed within this many segments. Any faster, and an effector that lags overshoots,
which is worth the risk only where time is short."""
SAME_PLACE = 0.1
"""Of the object's distance from its target: what stays nearer to a place is a copy of it."""


def rotation_columns(seen: Floats) -> Ints:
    """Those of unit quaternions: four in a row whose norm is always 1, and that vary."""
    runs = runs_of(4, seen.shape[1])
    is_unit = (np.abs(np.linalg.norm(seen[:, runs], axis=2) - 1) < 1e-5).all(axis=0)
    return np.unique(runs[is_unit & (np.ptp(seen, axis=0)[runs].max(axis=1) > 0)])


def places_near(seen: Floats, of_object: Ints, furthest: float) -> Ints:
    """[place, coordinate]: the runs of columns that seem to be places in the object's scene. The
    object's come first, and no two overlap."""
    runs, places = runs_of(len(of_object), seen.shape[1]), [of_object]
    may_be_place = np.any(seen != 0, axis=0) & ~np.isin(
        range(seen.shape[1]), rotation_columns(seen)
    )
    runs = runs[np.all(may_be_place[runs], axis=1)]
    gaps = np.linalg.norm(seen[:, runs] - seen[:, None, of_object], axis=2).mean(axis=0)
    for run in runs[np.argsort(gaps, kind="stable")[: (gaps < furthest).sum()]]:
        if not np.isin(run, places).any():
            places.append(run)
    return np.array(places)


def linear_response(causes: Floats, effects: Floats) -> tuple[Floats, Floats]:
    """The least-squares W of effects ≈ causes W + b, and each effect's explained variance."""
    causes, effects = causes - causes.mean(axis=0), effects - effects.mean(axis=0)
    weights = np.linalg.lstsq(causes, effects)[0]
    unexplained = (effects - causes @ weights).var(axis=0)
    return weights, 1 - (unexplained + 1e-12) / (effects.var(axis=0) + 1e-12)


def influence_of(response: Floats) -> Floats:
    """Of each action on the effector: from 0, to 1 for half of the strongest one's or more."""
    lengths = np.linalg.norm(response, axis=1)
    return np.minimum(2 * lengths / lengths.max(), 1)


def steered(response: Floats, gaps: Floats, actions: Floats, noise: Floats) -> Floats:
    """a = u / max(1, |u|∞) + (1 − w (1 − noise)) · actions,    u = gaps · response⁺

    w is each action's influence. One that has none, such as a gripper's, stays as in `actions`.
    """
    wanted = gaps @ np.linalg.pinv(response, rcond=0.1)
    wanted /= np.maximum(np.abs(wanted).max(axis=1, keepdims=True), 1)
    return (wanted + (1 - influence_of(response) * (1 - noise)) * actions).clip(-1, 1)


class Steering(Stateful):
    """What a tree shows of the scene. Each array is empty if it has shown no such thing. The
    effector is one of the `tips`, if the environment names any."""

    state_fields = "effector response landmarks rotations base"

    def __init__(self, tips: Ints, base: MobileBase, settling: float = SETTLING) -> None:
        self._tips, self.base, self._settling = tips.reshape(-1, 3), base, settling
        self.effector: Ints = np.empty(0, dtype=np.int64)
        """The columns of the place that actions move directly, in `base.with_effector`."""
        self.response: Floats = np.empty((0, 0))
        """[action, coordinate]: how far an action moves it, if held for `settling` segments."""
        self.landmarks: Ints = np.empty((0, 0), dtype=np.int64)
        """The columns of further places, such as a second object's."""
        self.rotations: Ints = np.empty(0, dtype=np.int64)

    @property
    def has_effector(self) -> bool:
        return len(self.effector) > 0

    def fit(self, nodes: Nodes, of_object: Ints, target: Floats) -> None:
        seen, parents = nodes.coordinates.astype(float), nodes.parents[1:]
        self.rotations = rotation_columns(seen)
        self.base.find(seen)
        if self.base:  # Among coordinates in several frames, nearness tells no landmarks.
            self.effector = seen.shape[1] + np.arange(3)
            # It is measured well enough to steer fast by.
            self.response = HURRIED_SETTLING * self.base.response(nodes.actions.shape[1])
            return
        scale = float(np.linalg.norm(seen[0, of_object] - target))
        furthest = FURTHEST * max(scale, 0.4 * float(np.linalg.norm(target)))
        places, actions = places_near(seen, of_object, furthest), nodes.actions.mean(axis=1)
        # A servo lags, so the actions on the way to the parent still tell.
        causes = np.hstack([actions[1:], actions[parents]])
        weights, explained = linear_response(causes, seen[1:] - seen[parents])
        movers = self._tips if len(self._tips) and len(of_object) == 3 else places
        best = movers[explained[movers].mean(axis=1).argmax()]
        if len(causes) > 3 * causes.shape[1] and explained[best].mean() > LEAST_EXPLAINED:
            at_once, later = np.split(weights[:, best], 2)
            response = max(at_once, at_once + later, key=lambda each: float(np.linalg.norm(each)))
            self.effector, self.response = best, self._settling * response
        known = np.stack(np.broadcast_arrays(seen[:, of_object], seen[:, best], target), axis=1)
        gaps = np.linalg.norm(seen[:, places, None].swapaxes(2, 3) - known[:, None], axis=3)
        self.landmarks = places[gaps.mean(axis=0).min(axis=1) > SAME_PLACE * scale]

    def reaches(self, nodes: Nodes, of_object: Ints) -> Floats | None:
        """Each node's distance from the effector to the object."""
        if not self.has_effector:
            return None
        seen = self.base.with_effector(nodes.coordinates)
        return np.linalg.norm(seen[:, self.effector] - seen[:, of_object], axis=1)

    def gaps(self, seen: Floats, columns: Ints, aims: Floats) -> Floats:
        """From the place in each row's `columns` to its aim, in the frame of the `response`."""
        places = np.take_along_axis(self.base.with_effector(seen), columns, axis=1)
        return self.base.in_own_frame(aims - places, seen)

    def tilts(self, seen: Floats, first: Floats) -> Floats:
        """How far each row's objects have turned since `first`: about half the angle."""
        return np.abs(seen[:, self.rotations] - first[self.rotations]).max(axis=1, initial=0)

    def chance_in_hand(self, nodes: Nodes, node: int, of_object: Ints, reaches: Floats) -> float:
        """High if the object went along with the effector on the way to this node, and even if the
        two are as near as they ever come."""
        after, before = self.base.with_effector(nodes.coordinates[[node, nodes.parents[node]]])
        way = after - before
        slip = np.linalg.norm(way[of_object] - way[self.effector])
        if slip < 0.6 * np.linalg.norm(way[self.effector]):
            return 0.9
        return 0.5 if reaches[node] <= 1.5 * np.quantile(reaches, 0.05) else 0.1
