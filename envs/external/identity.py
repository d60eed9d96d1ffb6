"""Telling envs and trainers apart where their names do not, as with any two lambdas."""

import hashlib
import logging
import zlib
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import partial
from itertools import islice
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from goal_curriculum.core.wrappers.space_adapter import SpaceAdapter
from goal_curriculum.core.wrappers.trainer_wrappers import active, chain
from goal_curriculum.envs.external.copies import TEST_SEEDS
from goal_curriculum.envs.external.sources import EnvSource

DEPTH, MOST_ITEMS, LONGEST_TEXT = 4, 1000, 80
EPISODES, STEPS = 4, 5
NOT_OF_THE_TASK = "seed", "rng", "random", "render", "spec", "path", "metadata", "saved_kwargs"


def facts(value: Any, name: str = "", depth: int = DEPTH) -> Iterator[str]:
    """A line for each number and word in a value, without addresses, seeds and paths."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        rounded = np.round(value.astype(float), 4) + 0.0  # Adding zero turns −0 into 0.
        yield f"{name}{value.shape} {zlib.crc32(rounded.tobytes())}"
    elif isinstance(value, float | np.floating):
        yield f"{name}{value:.6g}" if -1 < value < 1 else f"{name}{round(float(value), 6)}"
    elif isinstance(value, str | PurePath):
        yield f"{name}{PurePath(value).name}"
    elif isinstance(value, int | np.generic | Enum | gym.Space | None):
        yield f"{name}{value}"
    elif isinstance(value, type):
        yield f"{name}{value.__name__}"
    elif depth and not isinstance(value, ModuleType | logging.Logger):
        if not isinstance(value, Mapping | list | tuple):
            yield f"{name}{getattr(value, '__name__', type(value).__name__)}"
        for key, part in islice(_parts(value).items(), MOST_ITEMS):
            if not any(word in str(key).lower() for word in NOT_OF_THE_TASK):
                yield from facts(part, f"{name}{key} ", depth - 1)


def _parts(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, **value.keywords}
    if isinstance(value, FunctionType):
        code = value.__code__
        cells = (cell.cell_contents for cell in value.__closure__ or ())
        captured = dict(zip(code.co_freevars, cells, strict=True))
        written = {"constants": code.co_consts, "names": code.co_names}
        return written | {"defaults": value.__defaults__} | captured
    return {key: part for key, part in getattr(value, "__dict__", {}).items() if key != "env"}


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:12]


def described(value: Any) -> str:
    """A short text that differs where the values do."""
    lines = list(facts(value))
    text = ", ".join(lines)
    return text if len(text) <= LONGEST_TEXT else f"{lines[0][:40]} {_digest(lines)}"


def env_identity(source: EnvSource, spaces: SpaceAdapter, horizon: int, radius: float) -> str:
    """The env's class, and a hash of its parameters and of what it does under a few seeds.
    What differs between two copies, such as a temporary file's name, is left out."""
    envs = source.make(), source.make()
    first, second = (set(_env_facts(env, spaces)) for env in envs)
    test = f"{horizon} {radius:.3g}"
    return f"{type(envs[0].unwrapped).__name__} {_digest({test, *(first & second)})}"


def _env_facts(env: gym.Env, spaces: SpaceAdapter) -> Iterator[str]:
    rng = np.random.default_rng(0)
    for seed in range(TEST_SEEDS, TEST_SEEDS + EPISODES):
        yield from facts(env.reset(seed=seed)[0], f"{seed} ")
        for step in range(STEPS):
            action = spaces.env_actions(rng.uniform(-1, 1, spaces.sizes.action))
            seen, reward, terminated, truncated, _ = env.step(action)
            yield from facts((seen, np.array(reward, dtype=float)), f"{seed} {step} ")
            if terminated or truncated:
                break
    env.reset(seed=TEST_SEEDS)
    for depth, layer in enumerate(active(chain(env))):
        yield from facts(layer, f"{depth} ")
    env.close()
