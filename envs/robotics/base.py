"""gymnasium-robotics, mended for MuJoCo 4, and what our environments on its models share."""

import contextlib
import io
from functools import cached_property
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, is_inside
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.physics.bodies import MujocoWorld

with contextlib.redirect_stderr(io.StringIO()):  # It prints a notice about envs that we never use.
    import gymnasium_robotics
    from gymnasium_robotics.utils import mujoco_utils, rotations

__all__ = ["DrawnWorld", "mend_gymnasium_robotics", "reference_env", "rotations", "step_back"]

TEST_TASKS = 100
TEST_SEED = 2718


def mend_gymnasium_robotics() -> None:
    """Register its envs, and make its Fetch and Hand envs run.

    In 1.4.2 four functions look for a joint's type, a numpy integer, in a tuple of enum members.
    Since MuJoCo 3.12 it is never found there.
    """
    gym.register_envs(gymnasium_robotics)
    for field in "qpos", "qvel":

        def read(model: Any, data: Any, name: str, field: str = field) -> Floats:
            return getattr(data.joint(name), field).copy()

        def write(model: Any, data: Any, name: str, value: Any, field: str = field) -> None:
            getattr(data.joint(name), field)[:] = value

        setattr(mujoco_utils, f"get_joint_{field}", read)
        setattr(mujoco_utils, f"set_joint_{field}", write)


def reference_env(gym_id: str) -> Any:
    mend_gymnasium_robotics()
    return gym.make(gym_id).unwrapped


def step_back(model: mujoco.MjModel, data: mujoco.MjData, state: Floats, steps: int) -> None:
    """Place the bodies where they were `steps` (0 or 1) physics steps before `state`.

    After stepping, MuJoCo's body positions are one step old, and the reference envs read them so.
    Euler's method moved each joint by its new velocity, so they follow from the state alone.
    """
    data.qpos, data.qvel = state[: model.nq], state[model.nq :]
    if steps:
        mujoco.mj_integratePos(model, data.qpos, data.qvel, -model.opt.timestep)
    mujoco.mj_kinematics(model, data)


class DrawnWorld(MujocoWorld):
    """Its starts and goals are both drawn at random, the test set once and for all."""

    varies = "goals"
    own_starts_vary = True
    holds_goal = True

    @property
    def rules(self) -> GoalRules:
        return GoalRules(self.goal_radius, hold=self.holds_goal)

    @cached_property
    def _test_tasks(self) -> Tasks:
        drawn = self.sample_tasks(TEST_TASKS * 3 // 2, np.random.default_rng(TEST_SEED))
        solved = self.rules.judge(self.achieved_goals(drawn.starts), drawn.goals).reached
        return Tasks.of(drawn.starts[~solved][:TEST_TASKS], drawn.goals[~solved][:TEST_TASKS])

    def test_tasks(self) -> Tasks:
        return self._test_tasks.copy()

    @cached_property
    def _nominal_task(self) -> Tasks:
        return self.sample_tasks(1, np.random.default_rng(0))

    def nominal_task(self) -> Tasks:
        return self._nominal_task.copy()

    def solved_task(self) -> Tasks:
        start = self.nominal_task().starts
        return Tasks.of(start, self.achieved_goals(start))

    def feasible_goals(self, goals: Floats) -> Bools:
        return is_inside(goals, np.array(self.goal_bounds))

    def valid_starts(self, states: Floats) -> Bools:
        return np.isfinite(states).all(axis=1) & self.feasible_goals(self.achieved_goals(states))
