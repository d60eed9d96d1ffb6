"""Which generators suit a task, alone or as one for starts with one for goals."""

import inspect

import numpy as np

from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.files.imports import import_named, names_code
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.tasks import Part
from goal_curriculum.envs import make_world
from goal_curriculum.envs.external.world import EnvWorld, is_own_env
from goal_curriculum.envs.senses import with_senses
from goal_curriculum.experiments.building.cores import physics_threads
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.settings.env_defaults import chosen_part, lacks
from goal_curriculum.experiments.settings.resolution import Settings
from goal_curriculum.generators.composite.paired import FilledIn, FromOwnStarts, PairedGenerator
from goal_curriculum.generators.composite.several import SeveralGenerators
from goal_curriculum.generators.simple import UniformGenerator

REVERSE_GOALS = 8
"""In an env with many goals, a reverse curriculum grows from each of this many."""


def choosing(part: Part) -> list[str]:
    return [name for name, entry in GENERATORS.items() if entry.only in (None, part)]


def as_practised(world: World, settings: Settings) -> World:
    """A user's env can serve generators of either part. Its report shows the chosen one."""
    if not is_own_env(world):
        return world
    return world.varying(chosen_part(world, settings.run.generator, settings.task.chooses))


def world_for(settings: Settings, opened: World | None = None) -> World:
    run = settings.run
    world = opened or make_world(run.task, settings.task, physics_threads(run.threads, run.workers))
    world = as_practised(world, settings)
    return with_senses(world.for_discount(settings.learner.discount), settings.senses)


def own_generator(name: str, sandbox: Sandbox[World], seed: Seed) -> StateGenerator:
    build = import_named(name)
    try:
        inspect.signature(build).bind(sandbox, seed)
    except TypeError:
        raise InputError(f"{name} must be a class or function of (sandbox, seed)") from None
    generator = build(sandbox, seed)
    require(isinstance(generator, StateGenerator), f"{name} must give a StateGenerator")
    return generator


def env_generator(
    settings: Settings, sandbox: Sandbox[EnvWorld], seed: np.random.SeedSequence
) -> tuple[StateGenerator, tuple[Part, ...]]:
    """A generator for a user's env, and the parts of its tasks that count. The env's own reset
    must give the other part."""
    name, world = settings.run.generator, sandbox.space
    require(not settings.run.goal_generator, "your own env takes no --goal-generator")
    if names_code(name):
        return own_generator(name, sandbox, seed), ("starts", "goals")
    entry, lack = GENERATORS[name], lacks(world.check_result, name, world.varies)
    require(not lack, f"{name} cannot choose the {world.varies} of this env: {lack}")
    if world.varies == "starts" and entry.restores and entry.has_root and not world.has_one_goal:
        *seeds, own_seed = seed.spawn(REVERSE_GOALS + 1)
        members = [
            entry.build(sandbox.on(world.with_goal_number(number)), settings.generator, each)
            for number, each in enumerate(seeds)
        ]
        return SeveralGenerators(members, own_seed), ("starts", "goals")
    generator = entry.build(sandbox, settings.generator, seed)
    # Without set_goal, the goal comes with the start.
    follows_start = world.varies == "starts" and not (entry.restores and world.sets_goals)
    keeps_both = entry.draws_tasks or not entry.has_root or follows_start
    return generator, ("starts", "goals") if keeps_both else (world.varies,)


def build_generator(
    settings: Settings, sandbox: Sandbox[World], seed: np.random.SeedSequence
) -> StateGenerator:
    run, world = settings.run, sandbox.space
    if is_own_env(world) or names_code(run.generator):
        return _filled_in(settings, sandbox, seed)
    for_starts, for_goals = world.varying("starts"), world.varying("goals")
    alone = f"for {run.task} choose --generator from {', '.join(choosing(world.varies))}"
    together = (
        f"pair --generator {'|'.join(choosing('starts'))} "
        f"with --goal-generator {'|'.join(choosing('goals'))}"
    )
    if not run.goal_generator:
        entry = GENERATORS[run.generator]
        require(
            run.generator in choosing(world.varies),
            f"{run.generator} chooses {entry.only}, but {run.task} is tested on many "
            f"{world.varies}; {alone}" + (f", or {together}" if for_starts and for_goals else ""),
        )
        generator = entry.build(sandbox, settings.generator, seed)
        if world.own_starts_vary and not entry.draws_tasks:
            return FromOwnStarts(UniformGenerator(world.sample_tasks, seed.spawn(1)[0]), generator)
        return generator

    if for_starts is None or for_goals is None:
        reason = "has one goal" if for_goals is None else "has one start"
        reason = "draws its own starts" if world.own_starts_vary else reason
        raise InputError(f"{run.task} {reason}, so it takes no --goal-generator; {alone}")
    halves = []
    for name, section, space, own_seed in zip(
        (run.generator, run.goal_generator),
        (settings.generator, settings.goal_generator),
        (for_starts, for_goals),
        seed.spawn(2),
        strict=True,
    ):
        require(name in choosing(space.varies), f"{name} cannot choose {space.varies}; {together}")
        require(name != "hssgg", "hssgg chooses the starts too; use it alone, on a task of goals")
        other = ("goal", "goals") if space.varies == "starts" else ("start", "starts")
        for key in other * (run.generator != run.goal_generator):
            unused = getattr(section, key, None)
            require(not unused, f"{name}.{key} has no effect: here {name} chooses {space.varies}")
        halves.append(GENERATORS[name].build(sandbox.on(space), section, own_seed))
    return PairedGenerator(*halves)


def _filled_in(
    settings: Settings, sandbox: Sandbox[World], seed: np.random.SeedSequence
) -> StateGenerator:
    world, (own_seed, chooser_seed) = sandbox.space, seed.spawn(2)
    parts: tuple[Part, ...] = ("starts", "goals")
    if is_own_env(world):
        chooser, parts = env_generator(settings, sandbox.on(world), chooser_seed)
    else:
        require(not settings.run.goal_generator, "your own generator takes no --goal-generator")
        chooser = own_generator(settings.run.generator, sandbox, chooser_seed)
    if not names_code(settings.run.generator) and len(parts) == 2:
        return chooser
    return FilledIn(UniformGenerator(world.sample_tasks, own_seed), chooser, parts)
