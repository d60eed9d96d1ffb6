"""The env's side of a curriculum: it plays the tasks that it is dealt, and notes how they went."""

from collections import deque
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import InputError
from goal_curriculum.core.rollouts.trajectories import Detail, Trajectories, one_trajectory
from goal_curriculum.core.wrappers.reset import (
    Info,
    Step,
    attribute,
    is_new_goal,
    success_in,
    with_reset_wrapper,
)
from goal_curriculum.core.wrappers.space_adapter import has_goals, observed, spaces_of


class Task(NamedTuple):
    """One row of `Tasks`, light enough to send to a worker."""

    id: int
    start: Floats
    goal: Floats


class Outcome(NamedTuple):
    """Of length 0 if the task was never played."""

    task: Task
    success: bool = False
    length: int = 0
    total_reward: float = 0.0
    end: Floats | None = None
    trajectory: Trajectories | None = None


class Report(NamedTuple):
    outcomes: list[Outcome]
    steps: int
    """Since the last report, those of the running episode included."""
    tasks_left: int


class WorkerSpec(NamedTuple):
    """What a follower does with a task. A part that it does not set is left to the env's reset."""

    sets_starts: bool = True
    sets_goals: bool = True
    starts_are_seeds: bool = False
    """For an env that cannot restore states, a start is the seed of a reset."""
    watches: Detail | None = None
    horizon: int = 0
    """Needed only to thin the trajectories that are watched."""
    reads_last_step: bool = False
    """An episode's success is its last step's, unless the env has moved on to another goal."""
    sound_limit: float = np.inf
    """Observations beyond this come from a blow-up, and no generator hears of them."""


def as_seed(start: Floats) -> int:
    if start.size != 1 or start[0] < 0 or start[0] % 1:
        raise InputError(
            f"the start {start} is no seed, and this env cannot restore states: see what "
            "`curriculum check` says of get_state and set_state"
        )
    return int(start[0])


class WorkerWrapper(gym.Wrapper):
    """Takes the next task at each reset. Rewards and endings stay the env's own."""

    def __init__(self, env: gym.Env, orders: WorkerSpec) -> None:
        env, self._reset_wrapper = with_reset_wrapper(env)
        super().__init__(env)
        self.dealt: list[Task] = []
        """Where new tasks arrive: every kind of vector env can set a worker's attribute."""
        self._orders = orders
        self._reads_last_step = orders.reads_last_step or bool(attribute(env, "holds_goal"))
        self._top_has_goals = has_goals(env)
        self._keys = list(spaces_of(env if self._top_has_goals else self._reset_wrapper))
        self._reserve: deque[Task] = deque()
        self._outcomes: list[Outcome] = []
        self._task: Task | None = None
        self._is_recalled, self._steps = False, 0
        self._success, self._length, self._return = False, 0, 0.0
        self._path: list[list[Floats]] = []

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        # A time limit outside this wrapper ends an episode without a word: that is a failure too.
        self._end_episode()
        task, orders = self._next_task(), self._orders
        start = task.start if orders.sets_starts and task.start.size else None
        if orders.starts_are_seeds and start is not None:
            seed, start = as_seed(start), None
        self._reset_wrapper.start = start
        self._reset_wrapper.goal = task.goal if orders.sets_goals and task.goal.size else None
        observation, info = self.env.reset(seed=seed, options=options)
        self._task, self._is_recalled, self._path = task, False, []
        self._success, self._length, self._return = False, 0, 0.0
        self._see(observation)
        self._first_place = self._achieved()
        self._goal = np.array(self._reset_wrapper.seen["desired_goal"]).ravel()
        return observation, info | {"task_id": task.id}

    def step(self, action: Any) -> Step:
        if self._task is None:
            raise gym.error.ResetNeeded("call reset() before step(), and after each episode")
        observation, reward, terminated, truncated, info = self._scored_step(action)
        reached = success_in(info)
        self._success = reached or (self._success and self._success_stands())
        self._length += 1
        self._steps += 1
        self._return += float(reward)
        info = info | {"is_success": reached, "task_id": self._task.id}
        self._see(observation)
        if terminated or truncated:
            self._end_episode()
        return observation, reward, terminated, truncated, info

    def _success_stands(self) -> bool:
        shown = self._reset_wrapper.seen["desired_goal"]
        return not self._reads_last_step or is_new_goal(shown, self._goal)

    def _scored_step(self, action: Any) -> Step:
        return self.env.step(action)

    def _see(self, observation: Any) -> None:
        """Keep the outermost observation that is still a goal env's."""
        self._seen = observation if self._top_has_goals else self._reset_wrapper.seen
        if self._orders.watches:
            noted = [self._achieved(), observed(self._seen, self._keys)]
            if self._orders.watches == "states":
                noted.append(
                    np.array(self._reset_wrapper.method("get_state", "watch")(), dtype=float)
                )
            self._path.append(noted)

    def _achieved(self) -> Floats:
        return np.array(self._seen["achieved_goal"], dtype=np.float64).ravel()

    def _next_task(self) -> Task:
        self._take_dealt()
        if not self._reserve:
            raise InputError(
                "this env has been dealt no task: pass its vector env to curriculum.connect or "
                "CurriculumVecEnv and use what that returns; for one env use curriculum.wrap"
            )
        return self._reserve.popleft()

    def _take_dealt(self) -> None:
        self._reserve.extend(self.dealt)
        self.dealt = []

    def _end_episode(self) -> None:
        task, self._task, orders = self._task, None, self._orders
        if task is None or self._is_recalled:
            return
        path, end = None, self._achieved()
        if orders.watches and self._length:
            parts = [np.array(part) for part in zip(*self._path, strict=True)]
            is_sound = (np.abs(np.hstack(parts[:2])) < orders.sound_limit).all(axis=1)
            kept = max(1, np.logical_and.accumulate(is_sound).sum())
            path = one_trajectory(orders.horizon, *(part[:kept] for part in parts))
        if not (np.abs(end) < orders.sound_limit).all():
            end = self._first_place
        self._finished(Outcome(task, self._success, self._length, self._return, end, path))

    def _finished(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)

    def hand_in(self, recall: bool = False) -> Report:
        """What has happened since the last call. `recall` also gives back every open task."""
        self._take_dealt()
        if recall:
            running = [] if self._task is None or self._is_recalled else [self._task]
            self._outcomes += map(Outcome, [*running, *self._reserve])
            self._reserve.clear()
            self._is_recalled = True
        report = Report(self._outcomes, self._steps, len(self._reserve))
        self._outcomes, self._steps = [], 0
        return report
