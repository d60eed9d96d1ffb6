"""Which generators suit a task, alone or as one for starts with one for goals."""

import numpy as np

from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.protocols import World
from goal_curriculum.core.sandbox import Sandbox
from goal_curriculum.core.tasks import Part
from goal_curriculum.experiments.registry import GENERATORS
from goal_curriculum.experiments.settings import Settings
from goal_curriculum.generators.paired import FromOwnStarts, PairedGenerator
from goal_curriculum.generators.simple import UniformGenerator


def choosing(part: Part) -> list[str]:
    return [name for name, entry in GENERATORS.items() if entry.only in (None, part)]


def build_generator(
    settings: Settings, sandbox: Sandbox[World], seed: np.random.SeedSequence
) -> StateGenerator:
    run, world = settings.run, sandbox.space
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
