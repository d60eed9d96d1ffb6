"""The reverse curriculum as published (Florensa et al. 2017).

Starts that the policy solves only some of the time lie at the edge of its skill. Short random
walks from them give the next round's starts, so practice spreads outwards from the goal.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from goal_curriculum.core.arrays import Snapshot
from goal_curriculum.core.collection import ProgressCollection, StateCollection
from goal_curriculum.core.errors import require, require_between
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.labels import (
    SUCCESS_BAND,
    Label,
    Labelled,
    label_episodes,
    label_rates,
)
from goal_curriculum.core.protocols import TaskSpace
from goal_curriculum.core.sandbox import Sandbox, random_actor
from goal_curriculum.core.tasks import Episodes, Tasks


@dataclass(frozen=True, kw_only=True)
class BrownianSettings:
    """The published reverse curriculum. The defaults are its settings for the point maze."""

    round_steps: int = 100_000
    """Training steps between two rounds of labelling and walking."""
    new_starts: int = 200
    """Starts taken from the walks each round."""
    replayed_starts: int = 100
    """Earlier good starts that join them."""
    origins: Literal["only_goods", "all_previous", "on_policy"] = "only_goods"
    """Walk from the good starts, from all labelled ones, or from states the policy visits."""
    walk_steps: int = 50
    """Length of a walk."""
    first_walk_steps: int = 50
    """Length of the walks from the goal that give the first origins."""
    escape_horizons: int = 10
    """Length, in horizons, of the walks that are taken when no start is good or hard enough."""
    pool_size: int = 10_000
    """States visited per round, from which the new starts are drawn."""
    noise: Literal["uniform", "gaussian"] = "uniform"
    """Distribution of a walk's actions."""
    noise_scale: float = 1.0
    """Their half-width or standard deviation, where 1 is the action limit."""
    hold_steps: int = 1
    """Steps for which each random action is held. Raise it if walks barely move."""
    keep_velocity: bool = False
    """Starts keep the velocity that the walk had, instead of being at rest."""
    filter_steps: int = 0
    """Keep only starts that last this many zero actions without failing. 0 is off."""
    kill_radius: float = 0.0
    """End a walk this far from the goal. 0 is off."""
    labels: Literal["training", "fresh"] = "training"
    """Label starts by the training episodes, or by further rollouts, whose steps count."""
    label_episodes: int = 2
    """Training episodes that a label needs, or fresh rollouts per start."""
    success_band: tuple[float, float] = SUCCESS_BAND
    """A start is good while its success rate lies strictly inside this range."""
    replay: Literal["uniform", "progress"] = "uniform"
    """Replay at random, or half at random and half by the change in success."""
    replay_spacing: float = 0.3
    """Least distance between stored starts, in goal space."""

    def __post_init__(self) -> None:
        low, high = self.success_band
        require(0 <= low < high <= 1, f"success_band needs 0 ≤ low < high ≤ 1, got {low}, {high}")
        require_between(1, 10**9, self, "round_steps")
        require_between(1, 10**6, self, "pool_size")
        require_between(1, 10_000, self, "new_starts", "walk_steps", "first_walk_steps")
        require_between(1, 10_000, self, "hold_steps")
        require_between(0, 10_000, self, "replayed_starts", "kill_radius", "replay_spacing")
        require_between(0, 1000, self, "filter_steps")
        require_between(1, 100, self, "label_episodes", "escape_horizons")
        require_between(1e-3, 100, self, "noise_scale")


class BrownianGenerator(StateGenerator):
    def __init__(
        self,
        sandbox: Sandbox[TaskSpace],
        settings: BrownianSettings | None = None,
        seed: Seed = None,
    ) -> None:
        super().__init__(seed)
        self.sandbox, self.space = sandbox, sandbox.space
        self.settings = settings = settings or BrownianSettings()
        collection = ProgressCollection if settings.replay == "progress" else StateCollection
        self.replay = collection(
            settings.replay_spacing, lambda tasks: self.space.achieved_goals(tasks.starts)
        )
        self._root = self.space.solved_task()
        self._tasks = self._root
        self._next_id = 1
        self._round = 0
        self._round_steps = 0
        self._running: Counter[int] = Counter()
        self._episodes = Episodes.none()
        self._labelled = label_rates(self._root, np.array([np.nan]))

    def propose(self, count: int) -> Tasks:
        tasks = self._tasks[self.rng.integers(len(self._tasks), size=count)]
        self._running.update(tasks.ids.tolist())
        return tasks

    def update(self, episodes: Episodes) -> None:
        self._running -= Counter(episodes.ids.tolist())
        self._episodes = Episodes.join([self._episodes, episodes])
        self._round_steps += int(episodes.lengths.sum())

    def labelled(self) -> Labelled:
        return self._labelled

    def _round_is_over(self) -> bool:
        return self._round == 0 or self._round_steps >= self.settings.round_steps

    def planned_steps(self) -> int:
        if not self._round_is_over():
            return 0
        settings, horizon = self.settings, self.space.horizon
        steps = self._walk_cost(settings.walk_steps) + settings.new_starts * settings.filter_steps
        if self._round == 0:
            return steps + self._walk_cost(settings.first_walk_steps)
        if settings.labels == "fresh":
            steps += len(self._tasks) * settings.label_episodes * horizon
        origin_walk = {"only_goods": settings.escape_horizons * horizon, "on_policy": horizon}
        return steps + self._walk_cost(origin_walk.get(settings.origins, 0))

    def prepare(self) -> None:
        """Between rounds: label, store the good starts, walk to new ones, mix in old ones."""
        if not self._round_is_over():
            return
        settings = self.settings
        if self._round == 0:
            origins = self._expand(self._root, settings.first_walk_steps)
        else:
            self._labelled = self._label()
            self.replay.update(self._labelled)
            origins = self._origins(self._labelled)
        new = self._expand(origins, settings.walk_steps)
        if settings.filter_steps:
            new = new[self.sandbox.survives(new, settings.filter_steps)]
        tasks = Tasks.join([new, self.replay.sample(settings.replayed_starts, self.rng)])
        self._tasks = tasks if len(tasks) else self._root
        if self._round == 0:
            self._labelled = label_rates(self._tasks, np.full(len(self._tasks), np.nan))
        self._round, self._round_steps = self._round + 1, 0

    def _label(self) -> Labelled:
        settings = self.settings
        if settings.labels == "fresh":
            episodes = self.sandbox.attempt(self._tasks, settings.label_episodes, self.rng)
            self._episodes = Episodes.none()
        else:
            # Failures end later than successes. Labelling a start while one of its episodes is
            # still running would flatter it, so it waits for the next round.
            waits = np.isin(self._episodes.ids, list(self._running))
            episodes, self._episodes = self._episodes[~waits], self._episodes[waits]
        return label_episodes(episodes, settings.success_band, settings.label_episodes)

    def _origins(self, labelled: Labelled) -> Tasks:
        settings, horizon = self.settings, self.space.horizon
        tried = labelled.having(Label.HARD, Label.GOOD, Label.EASY)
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
        if on_policy:
            actor = self.sandbox.policy_actor(self.rng)
        else:
            shape = count, self.space.sizes.action
            actor = random_actor(
                shape, self.rng, settings.hold_steps, settings.noise, settings.noise_scale
            )
        visited = self.sandbox.walk(walkers, steps, actor, settings.kill_radius or np.inf)
        pool = np.vstack([walkers.starts, visited[self.space.valid_starts(visited)]])
        starts = self.rng.choice(pool, settings.new_starts)
        if not settings.keep_velocity:
            starts = self.space.at_rest(starts)
        self._next_id += len(starts)
        return Tasks.of(starts, self._root.goals, first_id=self._next_id - len(starts))

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {
            "replay": self.replay.snapshot(),
            "tasks": self._tasks.columns(),
            "next_id": self._next_id,
            "round": self._round,
            "round_steps": self._round_steps,
            "running": list(self._running.elements()),
            "episodes": self._episodes.columns(),
            "labelled": self._labelled.columns(),
        }

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self.replay.restore(snapshot["replay"])
        self._tasks = Tasks(**snapshot["tasks"])
        self._next_id = snapshot["next_id"]
        self._round, self._round_steps = snapshot["round"], snapshot["round_steps"]
        self._running = Counter(snapshot["running"])
        self._episodes = Episodes(**snapshot["episodes"])
        self._labelled = Labelled(**snapshot["labelled"])
