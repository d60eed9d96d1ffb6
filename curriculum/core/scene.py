"""An env's picture as plain data, so that reports need no simulator."""

from dataclasses import dataclass

Box = tuple[float, float, float, float]
"""Least x, least y, greatest x, greatest y."""


@dataclass(frozen=True, kw_only=True)
class Scene:
    """The plane of the first two goal coordinates, with y growing downwards."""

    bounds: Box
    walls: list[Box]
    goal: tuple[float, float]
    goal_radius: float
    test_spacing: float
    """The side of the square that one test task stands for in the heat map."""
    planar_actions: bool
    """An action is a direction in this plane, so it can be drawn as an arrow."""
