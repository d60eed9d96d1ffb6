"""A picture for an environment that brings none: the plane in which its tasks differ most."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.protocols import Obstacles
from goal_curriculum.core.tasks import Part


def box_around(points: Floats, margin: float) -> Floats:
    return np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])


def scene_of(
    box: Floats,
    names: Sequence[str],
    varies: Part,
    shared: Floats,
    radius: float,
    obstacles: Obstacles | None = None,
) -> Scene:
    """`box` bounds the goal space, and `shared` is the one goal or a typical start."""
    widest = np.sort(np.argsort(-np.ptp(box, axis=0), kind="stable")[:2]).tolist()
    drawn = [0, 1] if obstacles else widest
    corners, mark = box[:, drawn], shared[drawn]
    if len(drawn) == 1:
        height = np.ptp(corners) / 8
        corners, mark = np.column_stack([corners, [-height, height]]), np.append(mark, 0.0)
    left, top, right, bottom = corners.ravel().tolist()
    walls: list[Any] = obstacles.boxes[..., :2].reshape(-1, 4).tolist() if obstacles else []
    return Scene(
        varies=varies,
        bounds=(left, top, right, bottom),
        walls=[tuple(wall) for wall in walls],
        goal=tuple(mark.tolist()),
        goal_radius=radius,
        axes=tuple(names[i] for i in [*drawn, *(i for i in range(len(names)) if i not in drawn)]),
        drawn=tuple(drawn) if len(names) > 2 else (),
    )
