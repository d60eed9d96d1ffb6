"""Single Gymnasium envs whose tasks come straight from a generator."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import require
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.wrappers.reset import SUCCESS_KEYS, Step, attribute, flag_in, horizon_of
from goal_curriculum.core.wrappers.space_adapter import spaces_of
from goal_curriculum.core.wrappers.trainer_server import Connection, TaskServer
from goal_curriculum.core.wrappers.worker import Outcome, Task, WorkerSpec, WorkerWrapper


def inner_rewards(info: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None) -> Floats:
    """The env's own reward from one info or a batch of them; zero where it is not recorded."""
    if info is None or isinstance(info, Mapping):
        return np.asarray((info or {}).get("inner_reward", 0.0))
    return np.array([entry.get("inner_reward", 0.0) for entry in info])


class ServedEnv(WorkerWrapper):
    """A follower in the dealer's own process. It needs no reserve, and reports at once."""

    def __init__(self, env: gym.Env, task_server: TaskServer, orders: WorkerSpec) -> None:
        super().__init__(env, orders)
        self._task_server = task_server
        self._link = Connection(
            task_server, lambda recall: [self.hand_in(recall)], lambda hands: None, 1
        )

    def _next_task(self) -> Task:
        return self._task_server.deal(1)[0]

    def _finished(self, outcome: Outcome) -> None:
        super()._finished(outcome)
        self._link.collect()

    def close(self) -> None:
        self._link.close()
        super().close()


class GoalStartExploration(ServedEnv):
    """Sets each episode's start and goal, scores it by `rules`, and reports it to the generator.

    The env needs `observe()`, with `set_state(state)` if the generator proposes starts and
    `set_goal(goal)` if it proposes goals. `rules` defaults to the env's `rules` attribute.
    The task is chosen inside `reset`, because vector envs pass no options when they reset.
    """

    def __init__(
        self, env: gym.Env, generator: StateGenerator, rules: GoalRules | None = None
    ) -> None:
        spaces_of(env)
        self.generator = generator
        self.rules: GoalRules = rules or attribute(env, "rules")
        require(self.rules, "the env has no `rules`: pass GoalRules(radius)")
        horizon = horizon_of(env) or 0
        require(horizon or not generator.watches, "this generator needs an env with a time limit")
        orders = WorkerSpec(watches=generator.watches, horizon=horizon)
        super().__init__(env, TaskServer(generator), orders)
        self._reads_last_step = self.rules.hold

    def _scored_step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # An ending that the env puts down to its own success is for these rules to decide.
        env_success = flag_in(info, SUCCESS_KEYS, False)
        inner_reward = float(info.get("inner_reward", reward))
        verdict = self.rules.judge(
            observation["achieved_goal"],
            observation["desired_goal"],
            inner_reward,
            failed=flag_in(info, ("failed",), bool(terminated and not env_success)),
        )
        info = info | {
            "is_success": bool(verdict.reached),
            "distance": float(verdict.distance),
            "inner_reward": inner_reward,
        }
        return observation, float(verdict.reward), bool(verdict.terminated), truncated, info

    def compute_reward(self, achieved_goal: Floats, desired_goal: Floats, info: Any) -> Floats:
        """The reward that `step` would give for another goal, for one step or a batch."""
        return self.rules.judge(achieved_goal, desired_goal, inner_rewards(info)).reward
