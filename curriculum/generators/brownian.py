"""The reverse curriculum as published (Florensa et al. 2017).

Starts that the policy solves only some of the time lie at the edge of its skill. Short random
walks from them give the next round's starts, so practice spreads outwards from the goal.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from goal_curriculum.core.generator import Seed
from goal_curriculum.core.labels import Label, Labelled
from goal_curriculum.core.protocols import TaskSpace
from goal_curriculum.core.rollouts.sandbox import Sandbox, random_actor
from goal_curriculum.core.sections import bounded
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.generators.rounds import RoundGenerator, RoundSettings, place_of


@dataclass(frozen=True, kw_only=True)
class BrownianSettings(RoundSettings):
    """The published reverse curriculum. The defaults are its settings for the point maze."""

    new_starts: int = bounded(200, 1, 10_000)
    """Starts taken from the walks each round."""
    replayed_starts: int = bounded(100, 0, 10_000)
    """Earlier good starts that join them."""
    origins: Literal["only_goods", "all_previous", "on_policy"] = "only_goods"
    """Walk from the good starts, from all labelled ones, or from states the policy visits."""
    walk_steps: int = bounded(50, 1, 10_000)
    """Length of a walk."""
    first_walk_steps: int = bounded(50, 1, 10_000)
    """Length of the walks from the goal that give the first origins."""
    escape_horizons: int = bounded(10, 1, 100)
    """Length, in horizons, of the walks that are taken when no start is good or hard enough."""
    pool_size: int = bounded(10_000, 1, 10**6)
    """States visited per round, from which the new starts are drawn."""
    noise: Literal["uniform", "gaussian"] = "uniform"
    """Distribution of a walk's actions."""
    noise_scale: float = bounded(1.0, 1e-3, 100)
    """Their half-width or standard deviation, where 1 is the action limit."""
    hold_steps: int = bounded(1, 1, 10_000)
    """Steps for which each random action is held. Raise it if walks barely move."""
    keep_velocity: bool = False
    """Starts keep the velocity that the walk had, instead of being at rest."""
    filter_steps: int = bounded(0, 0, 1000)
    """Keep only starts that last this many zero actions without failing. 0 is off."""
    kill_radius: float = bounded(0.0, 0, 10_000)
    """End a walk this far from the goal. 0 is off."""


class BrownianGenerator(RoundGenerator):
    """The reverse curriculum of Florensa et al. (2017), as published. It chooses starts.

    Each round's new starts lie on short random walks from the last round's good starts.

    Args:
        sandbox: Where it walks. It needs a policy only for `on_policy` origins and fresh labels.
        settings: By default `BrownianSettings()`.
        seed: Of its random stream.
    """

    settings: BrownianSettings

    def __init__(
        self,
        sandbox: Sandbox[TaskSpace],
        settings: BrownianSettings | None = None,
        seed: Seed = None,
    ) -> None:
        self.sandbox, self.space = sandbox, sandbox.space
        settings = settings or BrownianSettings()
        self._root = self.space.solved_task()
        place = place_of(self.space, "starts")
        super().__init__(settings, settings.replayed_starts, self._root, place, sandbox, seed)

    def _most_steps_for_new_tasks(self) -> int:
        settings, horizon = self.settings, self.space.horizon
        steps = self._walk_cost(settings.walk_steps) + settings.new_starts * settings.filter_steps
        if self._round == 0:
            return steps + self._walk_cost(settings.first_walk_steps)
        origin_walk = {"only_goods": settings.escape_horizons * horizon, "on_policy": horizon}
        return steps + self._walk_cost(origin_walk.get(settings.origins, 0))

    def _new_tasks(self, labelled: Labelled | None) -> Tasks:
        settings = self.settings
        if labelled is None:
            origins = self._expand(self._root, settings.first_walk_steps)
        else:
            origins = self._origins(labelled)
        new = self._expand(origins, settings.walk_steps)
        if settings.filter_steps:
            new = new[self.sandbox.survives(new, settings.filter_steps)]
        return new

    def _origins(self, labelled: Labelled) -> Tasks:
        settings, horizon = self.settings, self.space.horizon
        tried = labelled.tried
        if len(tried) == 0:
            return self._tasks
        if settings.origins == "all_previous":
            return tried.tasks
        if settings.origins == "on_policy":
            return self._expand(tried.tasks, horizon, on_policy=True)
        if good := tried.having(Label.GOOD):
            return good.tasks
        if len(tried.having(Label.HARD)) > len(tried.having(Label.EASY)):
            count = settings.new_starts + settings.replayed_starts
            return self.replay.sample(count, self.rng) or self._root
        return self._expand(tried.tasks, settings.escape_horizons * horizon)

    def _walk_count(self, steps: int) -> int:
        return -(-self.settings.pool_size // (steps + 1))

    def _walk_cost(self, steps: int) -> int:
        return self._walk_count(steps) * steps

    def _expand(self, origins: Tasks, steps: int, on_policy: bool = False) -> Tasks:
        """New starts, drawn from the origins and all that walks from them visit."""
        settings, count = self.settings, self._walk_count(steps)
        walkers = origins[np.resize(self.rng.permutation(len(origins)), count)]
        kill_radius = settings.kill_radius or np.inf
        if on_policy:
            visited = self.sandbox.play(walkers, steps, self.rng, kill_radius)
        else:
            shape = count, self.space.sizes.action
            actor = random_actor(
                shape, self.rng, settings.hold_steps, settings.noise, settings.noise_scale
            )
            visited = self.sandbox.walk(walkers, steps, actor, kill_radius)
        pool = np.vstack([walkers.starts, visited[self.space.valid_starts(visited)]])
        starts = self.rng.choice(pool, settings.new_starts)
        if not settings.keep_velocity:
            starts = self.space.at_rest(starts)
        return self._numbered(starts, self._root.goals)
