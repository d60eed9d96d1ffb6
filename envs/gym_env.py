"""Any built-in environment as a single Gymnasium goal env."""

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.errors import require
from goal_curriculum.core.observation_spec import unpacked_pixels
from goal_curriculum.core.protocols import GOAL_KEYS, rules_for
from goal_curriculum.core.rollouts.dynamics import Dynamics
from goal_curriculum.core.rules import RewardSettings
from goal_curriculum.core.wrappers.reset import Info, Observation
from goal_curriculum.core.wrappers.single import inner_rewards
from goal_curriculum.envs import TASKS, make_world
from goal_curriculum.envs.senses import SenseSettings, with_senses

_SHARED = (
    "horizon",
    "goal_radius",
    "goal_bounds",
    "goal_noise",
    "obstacles",
    "model",
    "at_rest",
    "locate",
    "achieved_goals",
    "valid_starts",
    "feasible_goals",
)


class WorldEnv(gym.Env[Observation, Any]):
    """`reset` draws from the distribution behind the test set. The env keeps its own time limit,
    since that depends on the maze."""

    def __init__(
        self,
        task: str,
        reward: RewardSettings | None = None,
        render_mode: None = None,
        senses: SenseSettings | None = None,
        **settings: Any,
    ) -> None:
        require(render_mode is None, f"this env does not render, got render_mode={render_mode!r}")
        # A loaded policy keeps its own history, so the env gives one frame at a time.
        senses = senses or SenseSettings()
        one_frame = replace(senses, history=int(bool(senses.camera)), past_actions=False)
        self.world = with_senses(make_world(task, TASKS[task].settings(**settings)), one_frame)
        self.rules = rules_for(self.world, reward)
        # What a curriculum may ask of any env.
        for name in _SHARED:
            setattr(self, name, getattr(self.world.bare, name))
        self.holds_goal = self.rules.hold
        # Through this env a reward machine runs only forwards, so no walk could leave its end.
        if self.world.varies == "starts" and not self.world.capabilities.reward_machine:
            self.solved_state = lambda: self.world.solved_task().starts[0]
        (observed, goal, actions), observation_spec = self.world.sizes, self.world.observation_spec
        spaces: dict[str, gym.Space] = {
            key: gym.spaces.Box(-np.inf, np.inf, (size,), np.float64)
            for key, size in zip(
                GOAL_KEYS, (observed - observation_spec.pixels, goal, goal), strict=True
            )
        }
        if side := observation_spec.image:
            spaces["pixels"] = gym.spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.observation_space = gym.spaces.Dict(spaces)
        self.action_space = gym.spaces.Box(-1.0, 1.0, (actions,), np.float32)
        if observation_spec.choices:
            self.action_space = gym.spaces.Discrete(actions)
        self._simulators = Dynamics.of(self.world).simulators(1)
        self._goal = self.world.nominal_task().goals[0]
        self._episode_step = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        super().reset(seed=seed)
        task = self.world.sample_tasks(1, self.np_random)
        self.set_state(task.starts[0])
        self.set_goal(task.goals[0])
        self._episode_step = 0
        return self.observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        if self.world.observation_spec.choices:
            action = np.arange(self.world.sizes.action) == action
        actions = np.reshape(action, (1, self.world.sizes.action))
        before = self.get_state()
        inner_reward, failed, diverged = self._simulators.step(actions)
        if diverged[0]:
            self.set_state(before)
            return self.observe(), 0.0, False, True, {"is_success": False, "diverged": True}
        self._episode_step += 1
        observation = self.observe()
        verdict = self.rules.judge(
            observation["achieved_goal"], self._goal, inner_reward[0], failed[0]
        )
        info = {
            "is_success": bool(verdict.reached),
            "inner_reward": float(inner_reward[0]),
            "failed": bool(failed[0]),
        }
        truncated = self._episode_step >= self.world.horizon
        return observation, float(verdict.reward), bool(verdict.terminated), truncated, info

    def observe(self) -> Observation:
        observation, achieved = self._simulators.observe()
        parts = observation[0], achieved[0], self._goal.copy()
        seen: Observation = dict(
            zip(GOAL_KEYS, (part.astype(float) for part in parts), strict=True)
        )
        if side := self.world.observation_spec.image:
            pixels, seen["observation"] = np.split(seen["observation"], [side**2])
            seen["pixels"] = unpacked_pixels(pixels).reshape(side, side, 3).copy()
        return seen

    def get_state(self) -> Floats:
        return self._simulators.get_state()[0]

    def set_state(self, state: ArrayLike) -> None:
        self._simulators.set_state(np.asarray(state, dtype=np.float64)[None])

    def reaches(self, achieved: Floats, desired: Floats) -> Bools:
        return self.rules.judge(achieved, desired).reached

    def set_goal(self, goal: ArrayLike) -> None:
        goal = np.array(goal, dtype=np.float64)
        require(goal.shape == self._goal.shape, f"a goal needs {len(self._goal)} values: {goal}")
        self._goal = goal
        self._simulators.set_goals(goal[None])

    def compute_reward(self, achieved_goal: Floats, desired_goal: Floats, info: Any) -> Floats:
        return self.rules.judge(achieved_goal, desired_goal, inner_rewards(info)).reward
