"""The base of every section of settings. A field states its own bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from goal_curriculum.core.errors import require_within


def bounded(default: float, low: float, high: float, metadata: dict[str, Any] | None = None) -> Any:
    """A field whose value must lie in [low, high]."""
    return field(default=default, metadata={"bounds": (low, high), **(metadata or {})})


def bounds_of(kind: type) -> dict[str, tuple[float, float]]:
    """By field. A subclass that only changes a default keeps its parent's bounds."""
    return {
        item.name: item.metadata["bounds"]
        for owner in reversed(kind.__mro__)
        if is_dataclass(owner)
        for item in fields(owner)
        if "bounds" in item.metadata
    }


def require_bounds(kind: type, values: Mapping[str, Any], prefix: str = "") -> None:
    """Check the values that are given for some of a section's fields."""
    for name, (low, high) in bounds_of(kind).items():
        if name in values:
            require_within(low, high, prefix + name, values[name])


@dataclass(frozen=True, kw_only=True)
class Section:
    """Settings that are checked once, when they are made. The docstring under a field is its
    `--help` text."""

    def __post_init__(self) -> None:
        require_bounds(type(self), vars(self))
