"""Each generator, built from its settings. It chooses the part that the environment varies."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from goal_curriculum import generators as g
from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import require
from goal_curriculum.core.files.demonstrations import Demonstrations, read_demonstrations
from goal_curriculum.core.files.task_lists import read_tasks
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.learning import TrainingSetup
from goal_curriculum.core.protocols import Bounds, Capability, World
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.generators.learning_progress.tscl import MAX_TASKS
from goal_curriculum.generators.self_play import alice_sizes

DRAWN_LIST_LENGTH = 300
HGG_REQUIRES: tuple[Capability, ...] = ("set_goals", "visible_goal")
HGG_FOR_OBJECTS = g.HggSettings(cycle_tasks=10, pool_size=200, lead=4.0, noise_scale=1.5)
"""Short cycles, and goals that lead the policy."""


@dataclass(frozen=True, kw_only=True)
class FixedSettings(Section):
    """One task for every episode."""

    start: tuple[float, ...] = ()
    """Where it starts (x,y in a maze). By default the environment's own start."""
    goal: tuple[float, ...] = ()
    """Its goal. By default the environment's own."""


@dataclass(frozen=True, kw_only=True)
class UniformSettings(Section):
    """Fresh draws from the distribution behind the test set."""


@dataclass(frozen=True, kw_only=True)
class ListSettings(Section):
    """Tasks from CSV files. Without a file, 300 are drawn once, as `uniform` draws them."""

    starts: str = field(default="", metadata={"copy_as": "starts.csv"})
    """A CSV file of starts (columns x,y in a maze), with an optional column `weight`."""
    goals: str = field(default="", metadata={"copy_as": "goals.csv"})
    """The same for goals: a row for each start, or one for all."""
    replace: bool = True
    """Draw with replacement. Without, every task comes once per pass."""


@dataclass(frozen=True, kw_only=True)
class TeacherSettings(g.TsclSettings):
    """A teacher that follows learning progress over a fixed list of tasks."""

    starts: str = field(default="", metadata={"copy_as": "teacher-starts.csv"})
    """A CSV file of the starts to choose among."""
    goals: str = field(default="", metadata={"copy_as": "teacher-goals.csv"})
    """The same for goals: a row for each start, or one for all."""
    drawn_tasks: int = bounded(24, 1, MAX_TASKS)
    """Without a file, this many are drawn once, as `uniform` draws them."""


def fixed(sandbox: Sandbox[World], settings: FixedSettings, seed: Seed) -> StateGenerator:
    world, columns = sandbox.space, sandbox.space.columns
    starts, goals = world.nominal_task().starts, world.nominal_task().goals
    for name, given, names in (
        ("start", settings.start, columns.starts),
        ("goal", settings.goal, columns.goals),
    ):
        require(
            len(given) in (0, len(names)),
            f"fixed.{name} needs {','.join(names) or 'no values here'}: {given}",
        )
    if settings.start:
        values = np.array([settings.start])
        require(columns.has_room(values)[0], f"start {settings.start} {columns.no_room}")
        starts = columns.to_states(values)
    if settings.goal:
        goals = np.array([settings.goal])
        require(columns.is_settable(goals)[0], f"fixed.goal {settings.goal} is no feasible goal")
    return g.FixedGenerator(Tasks.of(starts, columns.goals_for(starts, goals)))


def uniform(sandbox: Sandbox[World], settings: UniformSettings, seed: Seed) -> StateGenerator:
    return g.UniformGenerator(sandbox.space.sample_tasks, seed)


def _listed_tasks(world: World, starts: str, goals: str, drawn: int) -> tuple[Tasks, Floats | None]:
    if starts or goals:
        return read_tasks(world, starts, goals)
    tasks = world.sample_tasks(drawn, np.random.default_rng(0))
    require(
        world.feasible_goals(tasks.goals).any(),
        f"none of {drawn} drawn goals is feasible here; list some with --goals FILE.csv",
    )
    return tasks, None


def from_list(sandbox: Sandbox[World], settings: ListSettings, seed: Seed) -> StateGenerator:
    tasks, weights = _listed_tasks(
        sandbox.space, settings.starts, settings.goals, DRAWN_LIST_LENGTH
    )
    return g.ListGenerator(tasks, weights, settings.replace, seed)


def tscl(sandbox: Sandbox[World], settings: TeacherSettings, seed: Seed) -> StateGenerator:
    tasks, _ = _listed_tasks(sandbox.space, settings.starts, settings.goals, settings.drawn_tasks)
    return g.TsclGenerator(tasks, settings, seed)


def _goal_bounds(world: World) -> Bounds:
    assert world.goal_bounds is not None, "an environment that varies its goals has a box for them"
    return world.goal_bounds


def archive(sandbox: Sandbox[World], settings: g.ArchiveSettings, seed: Seed) -> StateGenerator:
    bounds = _goal_bounds(sandbox.space) if sandbox.space.varies == "goals" else None
    return g.ArchiveGenerator(sandbox, settings, seed, bounds)


def frontier(sandbox: Sandbox[World], settings: g.FrontierSettings, seed: Seed) -> StateGenerator:
    bounds = _goal_bounds(sandbox.space) if sandbox.space.varies == "goals" else None
    return g.FrontierGenerator(sandbox, settings, seed, bounds)


def demonstrations_for(world: World, path: str, user: str) -> Demonstrations:
    require(path, f"{user} needs --{user}.demonstrations FILE.npz; `curriculum record` makes one")
    return read_demonstrations(Path(path), world, world.capabilities.one_goal)


def backplay(sandbox: Sandbox[World], settings: g.BackplaySettings, seed: Seed) -> StateGenerator:
    shown = demonstrations_for(sandbox.space, settings.demonstrations, "backplay")
    outer_seed, other_seed = _stream(seed).spawn(2)
    world = sandbox.space
    has_root = world.capabilities.one_goal and world.capabilities.has("solved_state")
    shares = has_root and settings.demonstration_share < 1
    rest = g.FrontierGenerator(sandbox, seed=other_seed) if shares else None
    return g.BackplayGenerator(world, shown, settings, outer_seed, rest)


def search(sandbox: Sandbox[World], settings: g.SearchSettings, seed: Seed) -> StateGenerator:
    path = settings.demonstrations
    shown = demonstrations_for(sandbox.space, path, "search") if path else None
    if not (settings.fallback_after and sandbox.has_critic and takes_hindsight(sandbox.space)):
        return g.SearchGenerator(sandbox, replace(settings, fallback_after=0), seed, shown)
    hgg_seed, outer_seed = _stream(seed).spawn(2)
    return g.SearchWithFallback(
        g.SearchGenerator(sandbox, settings, seed, shown),
        g.HggGenerator(sandbox, HGG_FOR_OBJECTS, hgg_seed),
        outer_seed,
    )


def takes_hindsight(world: World) -> bool:
    """Whether HGG can choose its goals."""
    return world.varies == "goals" and not world.capabilities.lacks(HGG_REQUIRES)


def _stream(seed: Seed) -> np.random.SeedSequence:
    return seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)


def oracle(sandbox: Sandbox[World], settings: g.OracleSettings, seed: Seed) -> StateGenerator:
    world = sandbox.space
    sample = g.box(goals=_goal_bounds(world)) if world.varies == "goals" else world.sample_tasks
    return g.OracleGenerator(sandbox, sample, world.varies, settings, seed)


def self_play(sandbox: Sandbox[World], settings: g.SelfPlaySettings, seed: Seed) -> StateGenerator:
    """Alice is a plain TRPO agent whatever Bob is: her stop action needs noise of scale 1."""

    import torch

    from goal_curriculum.algos.networks.policy import PolicyNetwork
    from goal_curriculum.algos.networks.settings import PolicySettings
    from goal_curriculum.algos.on_policy.settings import TrpoSettings
    from goal_curriculum.algos.on_policy.trpo import Trpo

    world = sandbox.space
    weights, learner, generator = _stream(seed).spawn(3)
    network = PolicySettings(activation="tanh", waves=0)
    sizes = alice_sizes(world.bare.sizes)
    update = TrpoSettings(
        max_kl=settings.alice_max_kl,
        discount=settings.alice_discount,
        baseline=settings.alice_baseline,
        gae_lambda=1.0,
        mean_penalty=settings.alice_mean_penalty,
        fisher_share=0.25,
    )
    # Her reward is not the goal's, so her returns have no known bounds.
    setup = TrainingSetup(world, replace(world.rules, has_added_reward=True), 1, learner)
    with torch.inference_mode(False):
        policy = PolicyNetwork(sizes, network, np.random.default_rng(weights))
        alice = Trpo(policy, update, setup)
    return g.SelfPlayGenerator(sandbox, alice, world.varies, settings, generator)


def goal_gan(sandbox: Sandbox[World], settings: g.GoalGanSettings, seed: Seed) -> StateGenerator:
    return g.GoalGanGenerator(_goal_bounds(sandbox.space), settings, seed, sandbox)


def sagg_riac(sandbox: Sandbox[World], settings: g.SaggRiacSettings, seed: Seed) -> StateGenerator:
    return g.SaggRiacGenerator(_goal_bounds(sandbox.space), settings, seed)


def alp_gmm(sandbox: Sandbox[World], settings: g.AlpGmmSettings, seed: Seed) -> StateGenerator:
    return g.AlpGmmGenerator(_goal_bounds(sandbox.space), settings, seed)
