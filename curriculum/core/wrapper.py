"""`GoalStartExploration`: a Gymnasium goal env whose tasks come from a generator."""

from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import require
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.tasks import Episodes, Tasks

GOAL_KEYS = ("observation", "achieved_goal", "desired_goal")

Observation = dict[str, Any]
Info = dict[str, Any]


def inner_rewards(info: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None) -> Floats:
    """The env's own reward from one info or a batch of them; zero where it is not recorded."""
    if info is None or isinstance(info, Mapping):
        return np.asarray((info or {}).get("inner_reward", 0.0))
    return np.array([entry.get("inner_reward", 0.0) for entry in info])


class GoalStartExploration(gym.Wrapper[Observation, Any, Observation, Any]):
    """Sets each episode's start and goal, scores it by `rules`, and reports it to the generator.

    The env needs `observe()`, with `set_state(state)` if the generator proposes starts and
    `set_goal(goal)` if it proposes goals. `rules` defaults to the env's `rules` attribute.
    The task is chosen inside `reset`, because vector envs pass no options when they reset.
    """

    def __init__(
        self, env: gym.Env, generator: StateGenerator, rules: GoalRules | None = None
    ) -> None:
        super().__init__(env)
        entries = getattr(env.observation_space, "spaces", {})
        require(
            all(key in entries for key in GOAL_KEYS),
            f"the env must observe a dict of {', '.join(GOAL_KEYS)}; got {env.observation_space}",
        )
        self.generator = generator
        self.rules: GoalRules = rules or self._env_attribute("rules", "pass GoalRules(radius)")
        self._task: Tasks | None = None
        self._achieved = np.empty(0)
        self._success, self._length, self._return = False, 0, 0.0

    def _env_attribute(self, name: str, remedy: str) -> Any:
        require(self.env.has_wrapper_attr(name), f"the env has no `{name}`: {remedy}")
        return self.env.get_wrapper_attr(name)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        # A time limit outside this wrapper ends an episode without a word: that is a failure too.
        self._report_episode()
        _, info = self.env.reset(seed=seed, options=options)
        self.generator.prepare()
        task = self.generator.propose(1)
        if task.starts.size:
            self._env_attribute("set_state", "add it to choose starts")(task.starts[0].copy())
        if task.goals.size:
            self._env_attribute("set_goal", "add it to choose goals")(task.goals[0].copy())
        observation = self._env_attribute("observe", "add it to show the chosen task")()
        self._task = task
        self._success, self._length, self._return = False, 0, 0.0
        return observation, info | {"task_id": int(task.ids[0])}

    def step(self, action: Any) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        if self._task is None:
            raise gym.error.ResetNeeded("call reset() before step(), and after each episode")
        observation, reward, terminated, truncated, info = self.env.step(action)
        # An ending that the env puts down to its own success is for these rules to decide.
        env_success = info.get("is_success", info.get("success", False))
        inner_reward = float(info.get("inner_reward", reward))
        verdict = self.rules.judge(
            observation["achieved_goal"],
            observation["desired_goal"],
            inner_reward,
            failed=bool(info.get("failed", terminated and not env_success)),
        )
        reached, terminated = bool(verdict.reached), bool(verdict.terminated)
        self._success = reached or (self._success and not self.rules.hold)
        self._length += 1
        self._achieved = np.array(observation["achieved_goal"])
        self._return += float(verdict.reward)
        info = info | {
            "is_success": reached,
            "distance": float(verdict.distance),
            "inner_reward": inner_reward,
            "task_id": int(self._task.ids[0]),
        }
        if terminated or truncated:
            self._report_episode()
        return observation, float(verdict.reward), terminated, truncated, info

    def _report_episode(self) -> None:
        if self._task is not None and self._length:
            self.generator.update(
                Episodes.on(self._task, self._success, self._length, self._return, self._achieved)
            )
        self._task = None

    def compute_reward(self, achieved_goal: Floats, desired_goal: Floats, info: Any) -> Floats:
        """The reward that `step` would give for another goal, for one step or a batch."""
        return self.rules.judge(achieved_goal, desired_goal, inner_rewards(info)).reward
