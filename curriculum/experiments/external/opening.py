"""From the arguments of `Curriculum` to its environment and its settings."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from goal_curriculum.core.errors import require
from goal_curriculum.core.protocols import World
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.envs.external.settings import source_of
from goal_curriculum.envs.external.world import EnvWorld
from goal_curriculum.experiments.settings.defaults.curricula import suited_generator
from goal_curriculum.experiments.settings.defaults.measures import Measures
from goal_curriculum.experiments.settings.resolution import read_settings
from goal_curriculum.experiments.settings.schema import Settings
from goal_curriculum.experiments.settings.sources import read_table
from goal_curriculum.experiments.settings.unused import require_effect


def open_for_trainer(
    env: str | Callable[..., gym.Env],
    generator: object,
    seed: int,
    env_kwargs: Mapping[str, Any] | None,
    reset_options: Mapping[str, Any] | None,
    typed: Mapping[str, Any],
    out: Path | str | None,
) -> tuple[Settings, EnvWorld]:
    """Settings name the env and the generator, and hold the two mappings as JSON text. The env is
    made of the objects themselves."""
    mappings = {"env_kwargs": dict(env_kwargs or {}), "reset_options": dict(reset_options or {})}
    texts = {name: json.dumps(value, default=str) for name, value in mappings.items() if value}
    flags = flags_for_trainer(env, generator, seed, texts, typed)
    if success_function := flags["success"] if callable(flags.get("success")) else None:
        flags["success"] = _name_of(success_function)
    if out is not None and (saved := RunFolder(out).settings).is_file():
        # A folder's rows are all scored by the rule that it began with.
        flags = {"task_version": read_table(saved).get("env.task_version", 1)} | flags

    env_settings = read_settings(None, flags).env_settings
    source = source_of(env_settings)
    source = replace(
        source,
        env=env,
        success_function=success_function,
        for_trainer=True,
        kwargs=mappings["env_kwargs"] or source.kwargs,
        reset_options=mappings["reset_options"] or source.reset_options,
    )
    world = EnvWorld(source, env_settings.test_episodes)
    # Other trainers cannot end episodes early, which is much of what frontier gains.
    flags = {"generator": suited_generator(Measures(world), "archive")} | flags
    return resolved_for_trainer(flags, world), world


def flags_for_trainer(
    env: object, generator: object, seed: int, more: Mapping[str, str], typed: Mapping[str, Any]
) -> dict[str, Any]:
    """A curriculum's arguments, with the settings that were `typed` beside them."""
    arguments = {"env": _name_of(env), "seed": seed, **more}
    if generator is not None:
        arguments["generator"] = _name_of(generator)
    for name in typed:
        key = name.lower().replace("-", "_").removeprefix("env.")
        require(key not in arguments, f"{name} is an argument of Curriculum, not one of `settings`")
    return {**typed, **arguments}


def resolved_for_trainer(flags: dict[str, Any], world: World) -> Settings:
    """Only the env's and the generator's settings have an effect here."""
    settings, given = read_settings(None, flags).resolve(world)
    for each in given:
        counts = each.section in ("env", settings.run.generator)
        require(
            counts or (not each.section and each.key in ("seed", "generator")),
            f"{each.name} has no effect in another trainer, whose learner, rewards and "
            "observations are its own; `settings` takes the env's and the generator's",
        )
        require(
            not (each.key == "fallback_after" and each.value),
            f"{each.name} has no effect in another trainer; use the generator hgg for its goals",
        )
    require_effect(given)
    return settings


def _name_of(given: Any) -> str:
    """An id, or `module:name` of a user's code."""
    if isinstance(given, str):
        return given
    named = given if hasattr(given, "__qualname__") else type(given)
    return f"{named.__module__}:{named.__qualname__}"
