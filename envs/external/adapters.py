"""What a curriculum needs of gymnasium-robotics' envs. Their steps and rewards stay their own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from numpy.typing import ArrayLike

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.wrappers.reset import Observation, Step, attribute, insert_above
from goal_curriculum.envs.external.mujoco_goals import MujocoStates
from goal_curriculum.envs.robotics.hand import Hand, angle_between, angle_but_for_spin
from goal_curriculum.envs.suites import adroit
from goal_curriculum.envs.suites.kitchen import KitchenAdapter
from goal_curriculum.envs.suites.mazes import WalledMaze


class MazeAdapter(WalledMaze):
    """Lets a curriculum set the states and goals of gymnasium-robotics' point and ant mazes."""

    goal_radius = 0.45

    def __init__(self, env: Any) -> None:
        maze = env.unwrapped.maze
        cells = [(i, j) for i, row in enumerate(maze.maze_map) for j, c in enumerate(row) if c == 1]
        walls = np.array([maze.cell_rowcol_to_xy(cell) for cell in cells])
        bounds = np.outer([-1, 1], [maze.x_map_center, maze.y_map_center])
        super().__init__(env, walls, maze.maze_size_scaling, bounds)
        self._body = getattr(self.inner, "point_env", None) or self.inner.ant_env
        self.step_seconds = self._body.dt

    def step(self, action: Any) -> Step:
        """AntMaze v3 does not report success."""
        seen, reward, terminated, truncated, info = self.env.step(action)
        if "success" not in info:
            info["success"] = bool(self.reaches(seen["achieved_goal"], seen["desired_goal"]))
        return seen, reward, terminated, truncated, info

    def observe(self) -> Observation:
        seen = self._body._get_obs()
        return self.inner._get_obs(seen[0] if isinstance(seen, tuple) else seen)

    def set_goal(self, goal: ArrayLike) -> None:
        self.inner.goal = np.array(goal, dtype=np.float64)
        self.inner.update_target_site_pos()


class RobotAdapter(MujocoStates):
    """Fetch and Hand. They read the bodies' poses from before the last physics step."""

    holds_goal = charges_steps = True
    poses_are_stale = True

    def set_state(self, state: ArrayLike) -> None:
        super().set_state(state)
        if self.poses_are_stale:
            model, data, positions = self.model, self._data, self._data.qpos.copy()
            mujoco.mj_integratePos(model, data.qpos, data.qvel, -model.opt.timestep)
            mujoco.mj_forward(model, data)
            data.qpos = positions

    def observe(self) -> Observation:
        return self.inner._get_obs()

    def set_goal(self, goal: ArrayLike) -> None:
        self.inner.goal = np.array(goal, dtype=np.float64)

    def reaches(self, achieved: Floats, desired: Floats) -> Bools:
        return np.asarray(
            np.linalg.norm(achieved - desired, axis=-1) < self.inner.distance_threshold
        )


class FetchAdapter(RobotAdapter):
    """Lets a curriculum set the states and goals of gymnasium-robotics' Fetch envs."""

    goal_noise = (1.0, 1.0, 0.0)
    view = (1.3, 0.75, 0.5), 0.6

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.poses_are_stale = not self.inner.block_gripper


class FetchOnTableAdapter(FetchAdapter):
    """An object can lie at a goal on the table. In the air it would fall."""

    def solved_state(self) -> Floats:
        state = self.at_rest(self.get_state())
        state[self.model.nq - 7 : self.model.nq - 5] = self.inner.goal[:2]
        return state


class HandReachAdapter(RobotAdapter):
    """Lets a curriculum set the states and goals of gymnasium-robotics' HandReach env."""

    view = Hand.view


class HandTurnAdapter(RobotAdapter):
    """A goal is the object's place and quaternion. Most of these envs ignore the place."""

    view = Hand.view
    goal_radius = 0.1

    def reaches(self, achieved: Floats, desired: Floats) -> Bools:
        inner = self.inner
        angle = angle_but_for_spin if inner.ignore_z_target_rotation else angle_between
        turned = angle(achieved[..., 3:], desired[..., 3:]) < inner.rotation_threshold
        placed = super().reaches(achieved[..., :3], desired[..., :3])
        return (turned | (inner.target_rotation == "ignore")) & (
            placed | (inner.target_position == "ignore")
        )

    def compute_reward(self, achieved_goal: Floats, desired_goal: Floats, info: Any) -> Any:
        """For the pen, gymnasium-robotics 1.4.2 scores a batch wrongly, and single rows rightly."""
        if np.ndim(achieved_goal) == 1 or not self.inner.ignore_z_target_rotation:
            return self.inner.compute_reward(achieved_goal, desired_goal, info)
        if self.inner.reward_type == "sparse":
            return self.reaches(achieved_goal, desired_goal).astype(np.float32) - 1
        pairs = zip(achieved_goal, desired_goal, strict=True)
        return np.array([self.inner.compute_reward(*pair, {}) for pair in pairs])


def adapt(env: gym.Env) -> gym.Env:
    """The same stack of wrappers, with an adapter beneath them if the env is one that we know."""
    adapter = None if attribute(env, "observe") else _adapter_for(env)
    return insert_above(env, env.unwrapped, adapter(env.unwrapped)) if adapter else env


def _adapter_for(env: gym.Env) -> Callable[[Any], gym.Env] | None:
    inner: Any = env.unwrapped
    suites = "gymnasium_robotics.", "minigrid."
    kinds = {kind.__name__ for kind in type(inner).__mro__ if kind.__module__.startswith(suites)}
    if kinds & {"PointMazeEnv", "AntMazeEnv"}:
        return MazeAdapter
    if "MujocoFetchEnv" in kinds:
        return FetchAdapter if inner.target_in_the_air else FetchOnTableAdapter
    if "MujocoHandReachEnv" in kinds:
        return HandReachAdapter
    if "MujocoManipulateEnv" in kinds:
        return HandTurnAdapter
    if hands := kinds & adroit.ENTRIES.keys():
        return partial(adroit.AdroitAdapter, kind=hands.pop())
    if "KitchenEnv" in kinds and env.observation_space is inner.observation_space:
        return KitchenAdapter
    if "MiniGridEnv" in kinds and "RoomGridLevel" not in kinds:  # BabyAI's levels keep more state.
        from goal_curriculum.envs.suites.mini_grid import adapted

        return adapted
    return None
