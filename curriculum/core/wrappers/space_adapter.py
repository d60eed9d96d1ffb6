"""Between an env's spaces and the flat vectors that generators and our policies work on."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import require
from goal_curriculum.core.protocols import GOAL_KEYS, Sizes

_ARRAY_SPACES = (
    gym.spaces.Box,
    gym.spaces.Discrete,
    gym.spaces.MultiDiscrete,
    gym.spaces.MultiBinary,
)


def has_goals(env: gym.Env) -> bool:
    return all(key in getattr(env.observation_space, "spaces", {}) for key in GOAL_KEYS)


def spaces_of(env: gym.Env) -> dict[str, gym.Space]:
    require(
        has_goals(env),
        f"the env must observe a dict of {', '.join(GOAL_KEYS)}; got {env.observation_space}",
    )
    return env.observation_space.spaces  # type: ignore[attr-defined]


def bounds_of(space: Any) -> Floats:
    """The least and the greatest flat value, which may be infinite."""
    if isinstance(space, gym.spaces.Box):
        sides = space.low, space.high
    elif isinstance(space, gym.spaces.MultiBinary):
        sides = np.zeros(space.shape), np.ones(space.shape)
    else:
        sides = space.start, space.start + getattr(space, "nvec", getattr(space, "n", 0)) - 1
    return np.array([np.ravel(side) for side in sides], dtype=np.float64)


def spread_over(actions: Floats, low: Floats, high: Floats) -> Floats:
    """low + (high − low) (clip(a, −1, 1) + 1) / 2"""
    return low + (high - low) * (np.clip(actions, -1, 1) + 1) / 2


def observed(observation: Mapping[str, Any], keys: Iterable[str]) -> Floats:
    """All of one observation but its goals, as a vector. There may be more than `observation`."""
    return np.concatenate([np.ravel(observation[key]) for key in keys if key not in GOAL_KEYS[1:]])


@dataclass(frozen=True)
class Layout:
    """The shape and type of one space's values."""

    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, space: gym.Space) -> Self:
        require(isinstance(space, _ARRAY_SPACES), f"only spaces of arrays work, not {space}")
        return cls(tuple(map(int, space.shape or ())), np.dtype(space.dtype).name)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def flat(self, values: Any) -> Floats:
        """One value or a batch, as floats along the last axis."""
        array = np.array(values, dtype=np.float64)
        return array.reshape(*array.shape[: array.ndim - len(self.shape)], -1)

    def shaped(self, flat: Floats) -> Any:
        whole = np.dtype(self.dtype).kind != "f"
        array = (np.rint(flat) if whole else flat).astype(self.dtype)
        return array.reshape((*flat.shape[:-1], *self.shape))[()]


@dataclass(frozen=True)
class SpaceAdapter:
    """A flat action has a value in [-1, 1] for each coordinate of a box, and a score for each
    choice of a discrete action. The greatest score wins, so noise on the scores explores."""

    entries: dict[str, Layout]
    """Of an observation, in the order of its space."""
    action: Layout
    kind: Literal["box", "choices"]
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, env: gym.Env) -> Self:
        entries = {key: Layout.of(space) for key, space in spaces_of(env).items()}
        shapes = {entries[key].shape for key in GOAL_KEYS[1:]}
        require(len(shapes) == 1, "achieved_goal and desired_goal differ in shape")
        action, bounds = Layout.of(env.action_space), bounds_of(env.action_space)
        require(np.isfinite(bounds).all(), f"the actions need finite bounds: {env.action_space}")
        is_box = isinstance(env.action_space, gym.spaces.Box)
        return cls(entries, action, "box" if is_box else "choices", *map(tuple, bounds.tolist()))

    @property
    def goal(self) -> Layout:
        return self.entries["desired_goal"]

    @property
    def _flat_order(self) -> list[str]:
        return [*(key for key in self.entries if key not in GOAL_KEYS[1:]), *GOAL_KEYS[1:]]

    @property
    def choices(self) -> tuple[int, ...]:
        """How many each part of a discrete action has; none for a box."""
        sides = zip(self.low, self.high, strict=True)
        return () if self.kind == "box" else tuple(int(high - low) + 1 for low, high in sides)

    @property
    def sizes(self) -> Sizes:
        actions = self.action.size if self.kind == "box" else sum(self.choices)
        total = sum(layout.size for layout in self.entries.values())
        return Sizes(total - 2 * self.goal.size, self.goal.size, actions)

    def flat_observation(self, observation: Mapping[str, Any]) -> dict[str, Floats]:
        *rest, achieved, desired = (self.entries[k].flat(observation[k]) for k in self._flat_order)
        return dict(zip(GOAL_KEYS, (np.concatenate(rest, axis=-1), achieved, desired), strict=True))

    def env_observation(self, inputs: Floats) -> dict[str, Any]:
        """From rows of `policy_inputs`."""
        ends = np.cumsum([self.entries[key].size for key in self._flat_order])
        parts = dict(zip(self._flat_order, np.split(inputs, ends[:-1], axis=-1), strict=True))
        return {key: layout.shaped(parts[key]) for key, layout in self.entries.items()}

    def env_actions(self, actions: Floats) -> Any:
        low, high = np.array(self.low), np.array(self.high)
        if self.kind == "box":
            return self.action.shaped(spread_over(actions, low, high))
        groups = np.split(actions, np.cumsum(self.choices)[:-1], axis=-1)
        return self.action.shaped(low + np.stack([g.argmax(axis=-1) for g in groups], axis=-1))
