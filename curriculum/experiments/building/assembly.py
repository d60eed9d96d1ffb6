"""A run's environment and generator, put together from its settings."""

import inspect

import numpy as np

from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.files.imports import import_named, names_code
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.protocols import FEW_TASKS, World
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.tasks import Part
from goal_curriculum.envs import make_world
from goal_curriculum.envs.senses import with_senses
from goal_curriculum.experiments.building.compatibility import require_fit, suited_world
from goal_curriculum.experiments.building.cores import physics_threads
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.settings.schema import Settings
from goal_curriculum.generators.composite.paired import FilledIn, PairedGenerator
from goal_curriculum.generators.composite.several import SeveralGenerators
from goal_curriculum.generators.simple import UniformGenerator

BOTH_PARTS: tuple[Part, ...] = ("starts", "goals")


def world_for(settings: Settings, opened: World | None = None, needs_states: bool = False) -> World:
    """The environment as the run's learner sees it. `opened` is the bare one, if open. With
    `needs_states`, it restores them if it can, whether or not the generator does."""
    run = settings.run
    world = opened or make_world(run.task, settings.task, physics_threads(run.threads, run.workers))
    world = suited_world(world, run.generator, needs_states)
    return with_senses(world.for_discount(settings.learner.discount), settings.senses)


def imported_generator(name: str, sandbox: Sandbox[World], seed: Seed) -> StateGenerator:
    build = import_named(name)
    try:
        inspect.signature(build).bind(sandbox, seed)
    except TypeError:
        raise InputError(f"{name} must be a class or function of (sandbox, seed)") from None
    generator = build(sandbox, seed)
    require(isinstance(generator, StateGenerator), f"{name} must give a StateGenerator")
    return generator


def env_generator(
    settings: Settings, sandbox: Sandbox[World], seed: np.random.SeedSequence
) -> tuple[StateGenerator, tuple[Part, ...]]:
    """A generator, and the parts of its tasks that count. The environment's own reset must give
    the other part."""
    name, world = settings.run.generator, sandbox.space
    require_fit(settings, world, trains=False)
    if names_code(name):
        return imported_generator(name, sandbox, seed), BOTH_PARTS
    entry, capabilities = GENERATORS[name], world.capabilities
    is_reverse = entry.is_reverse(world.varies)
    if is_reverse and not capabilities.one_goal:
        *seeds, outer_seed = seed.spawn(FEW_TASKS + 1)
        members = [
            entry.build(sandbox.on(world.with_goal_number(number)), settings.generator, each)
            for number, each in enumerate(seeds)
        ]
        return SeveralGenerators(members, outer_seed), BOTH_PARTS
    # A start keeps its goal, unless it was grown from the one goal and that can be set.
    stands_alone = world.varies == "goals" or (is_reverse and capabilities.has("set_goals"))
    parts = (world.varies,) if stands_alone and not entry.draws_tasks else BOTH_PARTS
    return entry.build(sandbox, settings.generator, seed), parts


def build_generator(
    settings: Settings, sandbox: Sandbox[World], seed: np.random.SeedSequence
) -> StateGenerator:
    """One that proposes whole tasks, for settings that have passed `require_fit`."""
    run, world = settings.run, sandbox.space
    if world.capabilities.either_part or names_code(run.generator):
        outer_seed, chooser_seed = seed.spawn(2)
        chooser, parts = env_generator(settings, sandbox, chooser_seed)
        if parts == BOTH_PARTS and not names_code(run.generator):
            return chooser
        return FilledIn(UniformGenerator(world.sample_tasks, outer_seed), chooser, parts)
    entry = GENERATORS[run.generator]
    if run.goal_generator:
        for_starts, for_goals = (sandbox.on(world.varying(part) or world) for part in BOTH_PARTS)
        first, second = seed.spawn(2)
        return PairedGenerator(
            entry.build(for_starts, settings.generator, first),
            GENERATORS[run.goal_generator].build(for_goals, settings.goal_generator, second),
        )
    generator = entry.build(sandbox, settings.generator, seed)
    if world.capabilities.draws_starts and not entry.draws_tasks:
        return FilledIn(UniformGenerator(world.sample_tasks, seed.spawn(1)[0]), generator)
    return generator
