"""Hindsight goal generation (Ren et al. 2019): goals already achieved, that lie near true ones.

Each cycle draws true tasks and matches each with a trajectory of its own. The task's goal is
replaced by the point of that trajectory which is nearest to it, less what the critic doubts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from goal_curriculum.core.arrays import Floats, Ints
from goal_curriculum.core.errors import require
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.learning import policy_inputs
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.rollouts.trajectories import Detail, Trajectories, blank_trajectories
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.generators.hgg.graph_distance import GraphDistance, euclidean
from goal_curriculum.generators.simple import FreshGenerator

Distance = Callable[[Floats, Floats], Floats]
"""[point, goal] from rows of each."""

SPAN_TASKS = 200
MIN_MOVE = 0.01
"""As published, for a success radius of 0.05. It shrinks with a smaller one."""
UNREACHABLE = 1e6
LEAD_DIRECTIONS = 12
SHORTLIST = 20
"""Trajectories per task that the critic is asked about, as many as the published pool has."""


@dataclass(frozen=True, kw_only=True)
class HggSettings(Section):
    """Hindsight goal generation."""

    cycle_tasks: int = bounded(50, 1, 500)
    """K, the tasks that are matched at once."""
    pool_size: int = bounded(1000, 1, 5000)
    """The latest trajectories that are kept, of those that moved the achieved goal."""
    start_weight: float = bounded(3.0, 0, 1000)
    """c, the weight of the distance between a trajectory's start and the task's."""
    boldness: float = bounded(5.0, 1e-3, 1e6)
    """HGG's Lipschitz constant L. A goal that the critic thinks hopeless counts as further away, by
    the longest distance from a start to its goal, divided by L."""
    lead: float = bounded(0.0, 0, 20)
    """Move each chosen goal on towards the true one, by up to this many success radii. Without it,
    the first goals lie where the object starts, and doing nothing achieves them."""
    noise_scale: float = bounded(1.0, 0, 1000)
    """Scales the environment's own noise on the chosen goals."""
    distance: Literal["auto", "euclidean", "graph"] = "auto"
    """To the true goal: straight, or the shortest way round the obstacles. auto is the latter if
    the environment has any."""
    stop_share: float = bounded(0.0, 0, 1)
    """Use the true goals for good, once this share of a cycle's lie among them. 0 is never."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.pool_size >= self.cycle_tasks,
            f"pool_size must be at least cycle_tasks, {self.cycle_tasks}, got {self.pool_size}",
        )


def goal_costs(distances: Floats, difficulties: Floats, span: float, boldness: float) -> Floats:
    """hᵢₜⱼ = d(mᵢₜ, ĝⱼ) + difficultyᵢₜ · D / L, where D is the longest true task's distance.

    With rewards of −1 and 0 the difficulty is −V (1 − γ), which gives the published formula.
    """
    return np.minimum(distances, UNREACHABLE) + difficulties[..., None] * (span / boldness)


def stepped(points: Floats, aims: Floats, length: float) -> Floats:
    """p + (a − p) · min(1, length / |a − p|)"""
    gaps = np.linalg.norm(aims - points, axis=-1, keepdims=True)
    return points + (aims - points) * (length / np.maximum(gaps, length))


def shortlist(costs: Floats, most: int) -> Ints:
    """The trajectories that come nearest to being the cheapest for some task, in their order."""
    regrets = (costs - costs.min(axis=0)).min(axis=1)
    return np.sort(np.argsort(regrets, kind="stable")[:most])


def match(costs: Floats, pool_size: int) -> Ints:
    """For each task a trajectory, of least total cost; no two tasks share one in a full pool.

    A pool that is not full is repeated until it is.
    """
    trajectories, tasks = costs.shape
    rows = np.arange(min(pool_size, trajectories * tasks)) % trajectories
    return rows[scipy.optimize.linear_sum_assignment(costs[rows].T)[1]]


class HggGenerator(FreshGenerator):
    """Hindsight goal generation (Ren et al. 2019): achieved goals that lie near the true ones.

    Each cycle matches true tasks with past trajectories, and takes each goal from its trajectory.

    Args:
        sandbox: Supplies the environment and the critic.
        settings: By default `HggSettings()`.
        seed: Of its random stream.
        distance: Gives [point, goal] from rows of each. It replaces the one that the settings name.
    """

    watches: Detail | None = "goals"
    diagnostics = ("goal_gap",)
    state_fields = "pool _queue _cycles _stopped _figures"
    default_settings = HggSettings()
    """A cycle looks closely at no more trajectories than this pool holds."""

    def __init__(
        self,
        sandbox: Sandbox[World],
        settings: HggSettings | None = None,
        seed: Seed = None,
        distance: Distance | None = None,
    ) -> None:
        super().__init__(seed)
        self.sandbox, self.world = sandbox, sandbox.space
        self._goal_space = self.world.goal_space
        self.settings = settings or self.default_settings
        self.distance = distance or self._named_distance()
        tasks = self.world.sample_tasks(SPAN_TASKS, np.random.default_rng(0))
        spans = self.distance(self.world.achieved_goals(tasks.starts), tasks.goals).diagonal()
        self.span = float(spans[np.isfinite(spans)].max(initial=0.0))
        self._least_move = min(MIN_MOVE, self.world.goal_radius / 5)
        self._pool_parts = [blank_trajectories(self.world, self.watches or "goals", 0)]
        self._queue, self._cycles, self._stopped = Tasks.none(), 0, False
        self._figures: dict[str, float] = {}

    def _named_distance(self) -> Distance:
        name, obstacles = self.settings.distance, self._goal_space.obstacles
        require(obstacles or name != "graph", "distance = graph needs an env with obstacles")
        return GraphDistance(obstacles) if obstacles and name != "euclidean" else euclidean

    def watch(self, episodes: Episodes, trajectories: Trajectories) -> None:
        moves = np.linalg.norm(trajectories.achieved[:, -1] - trajectories.achieved[:, 0], axis=1)
        self._pool_parts.append(trajectories[moves > self._least_move])

    @property
    def pool(self) -> Trajectories:
        """Joined only when it is read, about once a cycle, since that copies all of it."""
        if len(self._pool_parts) > 1:
            self._pool_parts = [Trajectories.join(self._pool_parts)[-self.settings.pool_size :]]
        return self._pool_parts[0]

    @pool.setter
    def pool(self, trajectories: Trajectories) -> None:
        self._pool_parts = [trajectories]

    def prepare(self) -> None:
        if len(self._queue) == 0:
            self._queue = self._next_cycle()

    def _draw(self, count: int) -> Tasks:
        while len(self._queue) < count:
            self._queue = Tasks.join([self._queue, self._next_cycle()])
        tasks, self._queue = self._queue[:count], self._queue[count:]
        return tasks

    def _next_cycle(self) -> Tasks:
        settings, _ = self.settings, self.sandbox.critic  # Without one, fail at once.
        true = self.world.sample_tasks(settings.cycle_tasks, self.rng)
        self._cycles += len(self.pool) > 0
        if self._stopped:
            self._figures = {"goal_gap": 0.0}
            return true
        tasks = self._matched(self._screened(true), true) if len(self.pool) else true
        goals = self._led_on(tasks.goals, true.goals) if settings.lead else tasks.goals
        goals = self._goal_space.jitter(goals, settings.noise_scale, self.rng)
        if not self.world.rules.hold:
            # A goal that its start achieves ends the episode at once, and so never renews the pool.
            places = self.world.achieved_goals(tasks.starts)
            is_trivial = self.world.rules.judge(places, goals).reached
            goals = np.where(is_trivial[:, None], true.goals, goals)
        if len(self.pool):
            self._figures = {"goal_gap": float(np.linalg.norm(goals - true.goals, axis=1).mean())}
            among_true = self.world.rules.judge(goals[:, None], true.goals).reached.any(axis=1)
            self._stopped = bool(0 < settings.stop_share < among_true.mean())
        return Tasks(true.ids, tasks.starts, goals)

    def _led_on(self, goals: Floats, true_goals: Floats) -> Floats:
        """Each goal after some steps down the distance to its true goal: the straight step, or
        where something is in its way, the best of a few others."""
        world, obstacles, rows = self.world, self._goal_space.obstacles, np.arange(len(goals))
        # Too short to pass through a wall, but long enough for a lattice to tell ways apart.
        length = max(world.goal_radius / 2, obstacles.spacing if obstacles else 0)
        steps = self.rng.uniform(0, self.settings.lead * world.goal_radius / length, len(goals))
        for step in range(int(np.ceil(steps.max()))):
            around = self._goal_space.jitter(goals.repeat(LEAD_DIRECTIONS, axis=0), 1.0, self.rng)
            ways = around.reshape(len(goals), LEAD_DIRECTIONS, -1) - goals[:, None]
            aims = np.hstack([true_goals[:, None], goals[:, None] + UNREACHABLE * ways])
            options = stepped(goals[:, None], aims, length)
            points = options.reshape(-1, goals.shape[1])
            costs = np.minimum(self.distance(points, true_goals), UNREACHABLE)
            if obstacles:
                costs[obstacles.contain(points)] = np.inf
            costs = costs.reshape(len(goals), -1, len(goals))[rows, :, rows]
            moves = (step < steps) & np.isfinite(costs.min(axis=1))
            goals = np.where(moves[:, None], options[rows, costs.argmin(axis=1)], goals)
        return goals

    def _screened(self, true: Tasks) -> Trajectories:
        """The pool; of a large one, the part that looks best by its first and last points."""
        pool, most = self.pool, max(self.default_settings.pool_size, len(true))
        if len(pool) <= most:
            return pool
        first, last = pool.achieved[:, 0], pool.achieved[:, -1]
        gaps = self.settings.start_weight * euclidean(first, self.world.achieved_goals(true.starts))
        nearest = np.minimum(self.distance(first, true.goals), self.distance(last, true.goals))
        return pool[shortlist(gaps + np.minimum(nearest, UNREACHABLE), most)]

    def _matched(self, pool: Trajectories, true: Tasks) -> Tasks:
        gaps = euclidean(pool.achieved[:, 0], self.world.achieved_goals(true.starts))
        _, goals = self._assign(pool, true, gaps)
        return Tasks(true.ids, true.starts, goals)

    def _assign(self, pool: Trajectories, true: Tasks, start_costs: Floats) -> tuple[Ints, Floats]:
        """Each task's trajectory and goal, by wᵢⱼ = c · start costᵢⱼ + minₜ hᵢₜⱼ."""
        settings, start_costs = self.settings, self.settings.start_weight * start_costs
        # An object lies still for most of an episode, and those points need no second look.
        moved = np.ones(pool.achieved.shape[:2], dtype=bool)
        moved[:, 1:] = (np.abs(np.diff(pool.achieved, axis=1)) > self._least_move / 100).any(axis=2)
        distances = self.distance(pool.achieved[moved], true.goals)
        rows, _ = np.nonzero(moved)
        nearest = np.minimum.reduceat(distances, np.flatnonzero(np.diff(rows, prepend=-1)))
        kept = shortlist(start_costs + np.minimum(nearest, UNREACHABLE), SHORTLIST * len(true))
        is_kept, achieved = np.isin(rows, kept), pool.achieved
        rows, goals = rows[is_kept], achieved[kept][moved[kept]]
        inputs = policy_inputs(pool.observations[rows, 0], achieved[rows, 0], goals)
        difficulties = self.sandbox.critic.difficulty(inputs)
        costs = goal_costs(distances[is_kept], difficulties, self.span, settings.boldness)
        costs, firsts = costs.astype(np.float32), np.flatnonzero(np.diff(rows, prepend=-1))
        cheapest = np.minimum.reduceat(costs, firsts)
        chosen = match(start_costs[kept] + cheapest, settings.pool_size * len(kept) // len(moved))
        points = np.where(rows[:, None] == kept[chosen], costs, np.inf).argmin(axis=0)
        return kept[chosen], goals[points].astype(float)

    def figures(self) -> dict[str, float]:
        return self._figures
