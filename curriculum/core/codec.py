"""Between an env's spaces and the flat vectors that generators and our policies work on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.protocols import GOAL_KEYS, Sizes

_ARRAY_SPACES = (
    gym.spaces.Box,
    gym.spaces.Discrete,
    gym.spaces.MultiDiscrete,
    gym.spaces.MultiBinary,
)
MAX_VALUES = 10_000


def goal_spaces(env: gym.Env) -> list[gym.Space]:
    entries = getattr(env.observation_space, "spaces", {})
    require(
        all(key in entries for key in GOAL_KEYS),
        f"the env must observe a dict of {', '.join(GOAL_KEYS)}; got {env.observation_space}",
    )
    return [entries[key] for key in GOAL_KEYS]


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
class Codec:
    """A flat action has a value in [-1, 1] for each coordinate of a box, and a score for each
    choice of a discrete action. The greatest score wins, so noise on the scores explores."""

    observation: Layout
    goal: Layout
    action: Layout
    kind: Literal["box", "choices"]
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, env: gym.Env) -> Self:
        observation, achieved, goal = map(Layout.of, goal_spaces(env))
        require(achieved.shape == goal.shape, "achieved_goal and desired_goal differ in shape")
        space: Any = env.action_space
        action = Layout.of(space)
        if isinstance(space, gym.spaces.Box):
            low, high = space.low, space.high
            require(space.is_bounded(), f"the actions need finite bounds; got {space}")
        elif isinstance(space, gym.spaces.MultiBinary):
            low, high = np.zeros(action.size), np.ones(action.size)
        else:
            low, high = (
                space.start,
                space.start + getattr(space, "nvec", getattr(space, "n", 0)) - 1,
            )
        kind: Any = "box" if isinstance(space, gym.spaces.Box) else "choices"
        bounds = (tuple(np.ravel(side).astype(float).tolist()) for side in (low, high))
        codec = cls(observation, goal, action, kind, *bounds)
        require(max(codec.sizes) <= MAX_VALUES, f"over {MAX_VALUES:,} values in {codec.sizes}")
        return codec

    @property
    def _choices(self) -> list[int]:
        return [int(high - low) + 1 for low, high in zip(self.low, self.high, strict=True)]

    @property
    def sizes(self) -> Sizes:
        actions = self.action.size if self.kind == "box" else sum(self._choices)
        return Sizes(self.observation.size, self.goal.size, actions)

    @property
    def _layouts(self) -> dict[str, Layout]:
        return dict(zip(GOAL_KEYS, (self.observation, self.goal, self.goal), strict=True))

    def flat_observation(self, observation: Mapping[str, Any]) -> dict[str, Floats]:
        return {key: layout.flat(observation[key]) for key, layout in self._layouts.items()}

    def env_observation(self, inputs: Floats) -> dict[str, Any]:
        """From rows of `policy_inputs`."""
        sizes = self.sizes
        parts = np.split(inputs, [sizes.achieved.start, sizes.desired.start], axis=-1)
        pairs = zip(self._layouts.items(), parts, strict=True)
        return {key: layout.shaped(part) for (key, layout), part in pairs}

    def env_actions(self, actions: Floats) -> Any:
        low, high = np.array(self.low), np.array(self.high)
        if self.kind == "box":
            return self.action.shaped(low + (high - low) * (np.clip(actions, -1, 1) + 1) / 2)
        groups = np.split(actions, np.cumsum(self._choices)[:-1], axis=-1)
        return self.action.shaped(low + np.stack([g.argmax(axis=-1) for g in groups], axis=-1))

    def flat_actions(self, actions: Any, count: int) -> Floats:
        """The inverse of `env_actions`, for a batch of `count`."""
        low, high = np.array(self.low), np.array(self.high)
        try:
            given = np.asarray(actions, dtype=np.float64).reshape(count, len(low))
        except ValueError:
            raise InputError(
                f"the policy must give {count} actions of shape {self.action.shape} for a batch "
                f"of {count} observations, not {np.shape(actions)}"
            ) from None
        if self.kind == "box":
            return 2 * (given - low) / np.maximum(high - low, 1e-12) - 1
        chosen = zip((given - low).T, self._choices, strict=True)
        return np.hstack([index[:, None] == np.arange(n) for index, n in chosen]).astype(float)
