"""The generators and learners that settings can name. An entry here joins the contract tests."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from goal_curriculum.algos.trpo import Trpo, TrpoSettings
from goal_curriculum.core.errors import require
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.protocols import World
from goal_curriculum.core.sandbox import Sandbox
from goal_curriculum.core.task_files import read_tasks
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.generators.archive import ArchiveGenerator, ArchiveSettings
from goal_curriculum.generators.brownian import BrownianGenerator, BrownianSettings
from goal_curriculum.generators.simple import FixedGenerator, ListGenerator, UniformGenerator

DRAWN_LIST_LENGTH = 300


class Entry(NamedTuple):
    build: Callable[..., Any]
    settings: type
    summary: str


@dataclass(frozen=True, kw_only=True)
class FixedSettings:
    """One task for every episode."""

    start: tuple[float, ...] = ()
    """Where it starts (x,y in a maze). By default the maze's origin."""
    goal: tuple[float, ...] = ()
    """Its goal. By default the task's own."""


@dataclass(frozen=True, kw_only=True)
class UniformSettings:
    """Fresh draws from the distribution behind the test set."""


@dataclass(frozen=True, kw_only=True)
class ListSettings:
    """Tasks from CSV files. Without a file, 300 are drawn once, as `uniform` draws them."""

    starts: str = field(default="", metadata={"copy_as": "starts.csv"})
    """A CSV file of starts (columns x,y in a maze), with an optional column `weight`."""
    goals: str = field(default="", metadata={"copy_as": "goals.csv"})
    """The same for goals: a row for each start, or one for all."""
    replace: bool = True
    """Draw with replacement. Without, every task comes once per pass."""


def _fixed(sandbox: Sandbox[World], settings: FixedSettings, seed: Seed) -> StateGenerator:
    world = sandbox.space
    starts, goals = world.nominal_task().starts, world.nominal_task().goals
    for name, columns in ("start", world.start_columns), ("goal", world.goal_columns):
        given = getattr(settings, name)
        require(len(given) in (0, len(columns)), f"fixed.{name} needs {','.join(columns)}: {given}")
    if settings.start:
        values = np.array([settings.start])
        require(world.has_room(values)[0], f"start {settings.start} is in a wall or too near one")
        starts = world.starts_from_columns(values)
    if settings.goal:
        goals = np.array([settings.goal])
        require(world.feasible_goals(goals)[0], f"fixed.goal {settings.goal} is no feasible goal")
    return FixedGenerator(Tasks.of(starts, goals))


def _uniform(sandbox: Sandbox[World], settings: UniformSettings, seed: Seed) -> StateGenerator:
    return UniformGenerator(sandbox.space.sample_tasks, seed)


def _list(sandbox: Sandbox[World], settings: ListSettings, seed: Seed) -> StateGenerator:
    if settings.starts or settings.goals:
        tasks, weights = read_tasks(sandbox.space, settings.starts, settings.goals)
    else:
        tasks = sandbox.space.sample_tasks(DRAWN_LIST_LENGTH, np.random.default_rng(0))
        weights = None
    return ListGenerator(tasks, weights, settings.replace, seed)


GENERATORS = {
    "archive": Entry(ArchiveGenerator, ArchiveSettings, "our reverse curriculum, and the default"),
    "brownian": Entry(BrownianGenerator, BrownianSettings, "the published reverse curriculum"),
    "uniform": Entry(_uniform, UniformSettings, "the baseline: draws from the test distribution"),
    "list": Entry(_list, ListSettings, "weighted draws from a CSV file of tasks"),
    "fixed": Entry(_fixed, FixedSettings, "one task: no curriculum at all"),
}

LEARNERS = {
    "trpo": Entry(Trpo, TrpoSettings, "trust region policy optimisation"),
}
