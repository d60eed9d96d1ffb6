"""A user's Gymnasium env as a `World`. Its own seeded `reset` gives the test set."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import gymnasium as gym
import numpy as np
from scipy.spatial.distance import cdist, pdist

from goal_curriculum.core.arrays import Bools, Floats, is_inside
from goal_curriculum.core.errors import require
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.observation_spec import ObservationSpec
from goal_curriculum.core.protocols import FEW_TASKS, Capabilities, Obstacles, Restoring
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.tasks import Part, Tasks
from goal_curriculum.core.wrappers.layout import bounds_of
from goal_curriculum.core.wrappers.reset import as_flags, attribute
from goal_curriculum.core.wrappers.space_adapter import spaces_of
from goal_curriculum.envs.base import BaseWorld
from goal_curriculum.envs.external.checking.checks import run_checks
from goal_curriculum.envs.external.checking.findings import CheckResult
from goal_curriculum.envs.external.checking.restoring import is_wanted, proof_for, with_proof
from goal_curriculum.envs.external.checking.rewards import batched_rewards, goal_limits
from goal_curriculum.envs.external.copies import MAX_COPIES, TEST_SEEDS, Copies, training_seeds
from goal_curriculum.envs.external.identity import env_identity
from goal_curriculum.envs.external.model_files import model_among
from goal_curriculum.envs.external.parallel.cores import Cores
from goal_curriculum.envs.external.settings import EnvSettings, source_of
from goal_curriculum.envs.external.simulators import EnvSimulators
from goal_curriculum.envs.external.sources import EnvSource
from goal_curriculum.envs.restoring.recipe import Recipe
from goal_curriculum.envs.restoring.replayed import replayed_steps
from goal_curriculum.envs.scenes import box_around, scene_of

SURVEYED_RESETS = 64
PLACEHOLDER = 5
"""A goal space says nothing where it is this many times as wide as all that the env was seen to
set or achieve."""
READ_STATES = "at_rest", "valid_starts", "achieved_goals", "locate", "state_at"


def _restoring_of(recipe: Recipe | None) -> Restoring:
    if recipe is None:
        return Restoring()
    return Restoring(recipe.way, replayed_steps if recipe.replays else None)


def open_env(threads: int = 1, **values: Any) -> "EnvWorld":
    settings = EnvSettings(**values)
    return EnvWorld(source_of(settings), settings.test_episodes, threads)


def are_few_tasks(places: Floats, goals: Floats) -> bool:
    """Whether every task lies within a tenth of the scene's width of one of the first few."""
    tasks, width = np.hstack([places, goals]), np.ptp(np.vstack([places, goals]), axis=0).max()
    return bool(cdist(tasks, tasks[:FEW_TASKS], "chebyshev").min(axis=1).max() <= width / 10)


class EnvWorld(BaseWorld):
    """A user's Gymnasium env as a `World`. It is checked when opened, and its own seeded
    resets give the test set."""

    side_by_side = MAX_COPIES
    own_starts_vary = True
    no_room = "is out of bounds, or no valid start"
    _places: Floats
    _limits: Floats
    _box: Floats

    def __init__(self, source: EnvSource, test_episodes: int = 100, threads: int = 1) -> None:
        self._test_episodes, self._threads = test_episodes, threads
        found = run_checks(source, spare := source.make())
        more = "; `curriculum check` shows the traceback" * bool(found.traceback)
        require(not found.obstacle, found.obstacle + more)
        if source.restoring not in ("auto", "off"):
            require(is_wanted(found), "restoring has no effect: the env has its own methods")
            found = with_proof(found, proof_for(found))
            require(found.source.recipe, f"this env cannot be restored: {found.lack('states')}")
        self._open(found, spare if found.source is source else found.source.make())

    def _open(self, found: CheckResult, spare: gym.Env, starts_workers: bool = True) -> None:
        assert found.rules is not None
        self.check_result, self.source = found, (source := found.source)
        self.copies = copies = Copies(source, found, spare)
        self.cores = Cores(copies, self._threads, starts_workers)
        self._restoring: list[EnvWorld] = []
        """Once it is made; the copies of this world share it."""
        self.spare, self.space_adapter = copies.spare, copies.space_adapter
        self.sizes, self.horizon, self._rules = self.space_adapter.sizes, found.horizon, found.rules
        seen = self.space_adapter.observed
        self.observation_spec = ObservationSpec(
            choices=self.space_adapter.choices,
            image=seen.image_side,
            image_planes=seen.image_planes or 1,
        )
        self.goal_radius = found.rules.radius
        self.restores, self.sets_goals = copies.restores, copies.sets_goals
        self.step_seconds = float(self.own("step_seconds") or self.own("dt") or 1.0)
        self.step_seconds *= found.repeats
        self.goal_noise = self.own("goal_noise", 0.0)
        self._model_file = model_among(source.kwargs)
        self._survey()

    def own(self, name: str, default: Any = None) -> Any:
        """An attribute of the env or of one of its wrappers."""
        if self.source.recipe and name in READ_STATES:  # Its own would not understand ours.
            return getattr(self.spare.reset_wrapper.env, name, default)
        return attribute(self.spare.env, name, default)

    def _survey(self) -> None:
        """Learn from some resets where the starts and goals lie."""
        self._seeds = range(TEST_SEEDS, TEST_SEEDS + SURVEYED_RESETS)
        if self.sizes.goal:
            self._survey_goals()
        else:
            self._surveyed, self._root, self.varies = self._draw(self._seeds[:1])[0], 0, "starts"
            self.has_one_start, self.has_one_goal, self._has_few_tasks = False, True, False
            empty: Floats = np.empty((2, 0))
            self._places = self._limits = self._box = empty
        self._name_columns()

    def _survey_goals(self) -> None:
        self._surveyed, places = self._draw(self._seeds)
        goals, near = self._surveyed.goals, 1.9 * self.goal_radius
        self.has_one_start, self.has_one_goal = (pdist(p).max() <= near for p in (places, goals))
        is_open = self.source.task_version > 1 and not (self.has_one_start or self.has_one_goal)
        self._has_few_tasks = bool(is_open and self.obstacles and are_few_tasks(places, goals))
        # The most central goal stands for all.
        self._root = int(np.linalg.norm(goals - goals.mean(axis=0), axis=1).argmin())
        self.varies = "starts" if self.has_one_goal else "goals"
        self._places = box_around(places, 1e-6)
        self._limits, self._box = self._limits_and_box(np.vstack([places, goals]), near)
        self.goal_bounds = self._box[0], self._box[1]

    def _name_columns(self) -> None:
        size = self.sizes.goal
        self.axes = tuple("xyz"[:size]) if size <= 3 else tuple(f"g{i}" for i in range(size))
        self.goal_is_shown = self.own("goal_is_shown", size in (2, 3))
        self.view = self.own("view") if self.source.task_version > 1 else None
        self.goal_columns = self.axes * self.sets_goals
        self.no_goal = self.check_result.lack("goals") or "it is out of bounds or in a wall"
        self.start_columns = tuple(f"s{i}" for i in range(self._surveyed.starts.shape[1]))
        if not self.restores or self.source.recipe:  # Nobody could write such states by hand.
            self.start_columns, self.no_room = ("seed",), "is no whole number of 0 or more"
        elif self.own("state_at"):
            self.start_columns = self.axes

    def _limits_and_box(self, seen: Floats, margin: float) -> tuple[Floats, Floats]:
        """Where goals may lie, and where curricula look for them."""
        goals, box, stated = self._surveyed.goals, box_around(seen, margin), self.own("goal_bounds")
        limits = bounds_of(spaces_of(self.spare.env)["desired_goal"])
        limits = limits if stated is None else np.array(stated, dtype=np.float64)
        if self.source.task_version < 2:
            return limits, limits if (np.abs(limits) < 1e6).all() else box
        if stated is None:
            limits = goal_limits(self.spare.env, goals)
            assert self.check_result.places is not None
            reach = box_around(np.vstack([seen, self.check_result.places]), margin)
            is_meant = np.ptp(limits, axis=0) <= PLACEHOLDER * np.ptp(reach, axis=0).max()
            box = np.where(np.ptp(limits, axis=0) < 1e6, reach, box)
        else:
            limits = box_around(np.vstack([limits, goals]), 0.0)
            is_meant = np.ptp(limits, axis=0) < 1e6
        return limits, np.where(is_meant, limits, box.clip(*limits))

    def _draw(
        self, seeds: Iterable[int], rng: np.random.Generator | None = None
    ) -> tuple[Tasks, Floats]:
        """The env's own tasks, and the goals that their starts achieve."""
        starts, goals, places = self.cores.draw(np.fromiter(seeds, np.int64), rng)
        return Tasks.of(starts, goals), places

    @property
    def rules(self) -> GoalRules:
        return self._rules

    @property
    def capabilities(self) -> Capabilities:
        plain, source = super().capabilities, self.source
        return replace(
            plain,
            missing={**plain.missing, **self.check_result.capabilities.missing},
            restoring=_restoring_of(source.recipe),
            one_goal=self.has_one_goal,
            one_start=self.has_one_start,
            few_tasks=self._has_few_tasks,
            either_part=True,
            preferred_part=None if source.chooses == "auto" else source.chooses,
            continues_at_goal=bool(self.own("continues_at_goal")),
            object_columns=tuple(map(int, self.own("object_entries", ()))),
            target_columns=tuple(map(int, self.own("target_entries", ()))),
            space_adapter=self.space_adapter,
            defaults={"env.xml_file": str(self._model_file)} if self._model_file else {},
            notice=self.check_result.notice,
            identity=partial(
                env_identity, source, self.space_adapter, self.horizon, self.goal_radius
            ),
        )

    @property
    def obstacles(self) -> Obstacles | None:
        found = self.own("obstacles")
        return found if isinstance(found, Obstacles) else None

    @property
    def model(self) -> Any:
        """Our own view of it is aimed at the box of goals."""
        is_known = self.restores and self.sizes.goal and self.own("at_rest")
        return self.own("model") if is_known else None

    def simulators(self, count: int) -> EnvSimulators:
        return EnvSimulators(self.cores, self.nominal_task(), count)

    def walkers(self, count: int) -> EnvSimulators:
        return EnvSimulators(self.cores, self.nominal_task(), count, walks=True)

    def close(self) -> None:
        self.cores.close()

    def restoring(self) -> "EnvWorld":
        if not is_wanted(self.check_result):
            return self
        if not self._restoring:
            other = copy.copy(self)
            vars(other).pop("_test_tasks", None)
            found = with_proof(self.check_result, proof_for(self.check_result))
            # Its workers wait until it is used, since a run may only have asked what it can do.
            other._open(found, found.source.make(), starts_workers=False)
            other._restoring.append(other)
            self._restoring.append(other)
        return self._restoring[0]

    def varying(self, part: Part) -> Self:
        other = copy.copy(self)
        other.varies = part
        return other

    def with_goal_number(self, number: int) -> Self:
        """The same env, with another of its goals as the nominal one."""
        other = copy.copy(self)
        other._root = number
        return other

    def nominal_task(self) -> Tasks:
        return Tasks.of(self._surveyed.starts[self._root], self._surveyed.goals[self._root])

    def solved_task(self) -> Tasks:
        require(not (lack := self.check_result.lack("solved_state")), lack)
        self.spare.env.reset(seed=self._seeds[self._root])
        return Tasks.of(self.own("solved_state")(), self._surveyed.goals[self._root])

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        return self._draw(training_seeds(count, rng), rng)[0] if count else Tasks.none()

    @cached_property
    def _test_tasks(self) -> Tasks:
        kept, wanted = [Tasks.none()], self._test_episodes
        for first in range(0, 10 * wanted, wanted):
            tasks, places = self._draw(range(first, first + wanted))
            kept.append(tasks[~self.rules.judge(places, tasks.goals).reached])
            if len(found := Tasks.join(kept)[:wanted]) == wanted:
                break
        require(len(found), "every reset starts at its goal, so there is nothing to test")
        return Tasks.of(found.starts, found.goals)

    def test_tasks(self) -> Tasks:
        return self._test_tasks.copy()

    def achieved_goals(self, states: Floats) -> Floats:
        if not self.sizes.goal:
            return np.empty((len(states), 0))
        if not self.restores:
            return self._draw(states[:, 0])[1] if len(states) else np.empty((0, self.sizes.goal))
        if batched := self.own("achieved_goals"):
            return batched(states)
        places, set_state, observe = [], self.own("set_state"), self.own("observe")
        for state in states:
            set_state(state.copy())
            places.append(self.space_adapter.goal.flat(observe()["achieved_goal"]))
        return np.reshape(places, (-1, self.sizes.goal))

    def locate(self, states: Floats) -> Floats:
        return self.own("locate", self.achieved_goals)(states)

    def at_rest(self, states: Floats) -> Floats:
        return self.own("at_rest", np.array)(states)

    def valid_starts(self, states: Floats) -> Bools:
        valid = self.own("valid_starts", lambda states: True)(states)
        return np.isfinite(states).all(axis=1) & as_flags(valid)

    def feasible_goals(self, goals: Floats) -> Bools:
        test = self.own("feasible_goals")
        return as_flags(test(goals)) if test else is_inside(goals, self._limits)

    def goals_for(self, starts: Floats, goals: Floats) -> Floats:
        """Without `set_goal`, the goal follows from the start."""
        if self.sets_goals or not self.sizes.goal:
            return goals
        seen = (self.copies.begin(self.spare, start, np.empty(0), 0) for start in starts)
        return np.array([self.space_adapter.goal.flat(each["desired_goal"]) for each in seen])

    def starts_from_columns(self, values: Floats) -> Floats:
        if self.source.recipe:
            return self._draw(values[:, 0])[0].starts
        if not (self.restores and self.own("state_at")):
            return values
        self.spare.env.reset(seed=self._seeds[self._root])
        return np.array([self.own("state_at")(row) for row in values])

    def has_room(self, values: Floats) -> Bools:
        if self.start_columns == ("seed",):
            return (values[:, 0] >= 0) & (values[:, 0] % 1 == 0)
        states, (low, high) = self.starts_from_columns(values), self._limits
        places = self.achieved_goals(states)
        # `goal_bounds` may be narrower than where the env's own episodes start.
        inside = (places >= np.minimum(low, self._places[0])) & (
            places <= np.maximum(high, self._places[1])
        )
        return self.valid_starts(states) & inside.all(axis=1)

    def reward_range(self) -> tuple[float, float]:
        """The worst reward at the env's own starts, and the reward at the goal."""
        rewards, tasks = batched_rewards(self.spare.env, self.space_adapter.goal), self._surveyed
        worst = rewards(self.achieved_goals(tasks.starts), tasks.goals).min()
        best, repeats = rewards(tasks.goals, tasks.goals).max(), self.check_result.repeats
        return repeats * float(worst), repeats * float(best)

    def scene(self) -> Scene:
        if not self.sizes.goal:
            return Scene(bounds=(0, 0, 1, 1), goal=(), goal_radius=self.goal_radius, axes=())
        task = self.nominal_task()
        shared = task.goals if self.varies == "starts" else self.achieved_goals(task.starts)
        return scene_of(
            self._box, self.axes, self.varies, shared[0], self.goal_radius, self.obstacles
        )
