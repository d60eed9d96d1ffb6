"""Opening an env that Python code hands over, which settings can name but not make again."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym

from goal_curriculum.envs.external.settings import source_of
from goal_curriculum.envs.external.world import EnvWorld
from goal_curriculum.experiments.settings.resolution import read_settings


def name_of(given: Any) -> str:
    """What settings call an env or a generator: its id, or `module:name` of its code."""
    if isinstance(given, str):
        return given
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}"


def open_environment(
    env: str | Callable[..., gym.Env],
    flags: Mapping[str, Any],
    env_kwargs: Mapping[str, Any] | None = None,
    reset_options: Mapping[str, Any] | None = None,
) -> tuple[EnvWorld, dict[str, Any]]:
    """The checked environment, and `flags` with the settings that name it.

    Settings hold `env_kwargs` and `reset_options` as JSON text. The env gets the objects.
    """
    given = {"env_kwargs": dict(env_kwargs or {}), "reset_options": dict(reset_options or {})}
    named = {**flags, "env": name_of(env)}
    named |= {name: json.dumps(value, default=str) for name, value in given.items() if value}
    settings = read_settings(None, named).env_settings
    source = source_of(settings)
    source = replace(
        source,
        env=env,
        kwargs=given["env_kwargs"] or source.kwargs,
        reset_options=given["reset_options"] or source.reset_options,
    )
    return EnvWorld(source, settings.test_episodes), named
