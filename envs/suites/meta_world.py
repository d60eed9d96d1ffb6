"""Meta-World's fifty tasks (Yu et al., 2019), with the goal observed."""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from numpy.typing import ArrayLike

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.wrappers.reset import Info, Step
from goal_curriculum.envs.suites.quick_sawyer import quick
from goal_curriculum.envs.suites.states import ObservedStates

CAMERA = {"lookat": np.array([0, 0.65, 0.1]), "distance": 1.3, "azimuth": 215, "elevation": -25}
"""From the suite's default view, the arm hides the object."""


class RandomLayouts(gym.Wrapper):
    """Each reset draws a layout as the suite does for its lists of 50, and then resets to it."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        env._partially_observable, env._set_task_called, env.seeded_rand_vec = False, True, True
        del env.sawyer_observation_space  # The constructor has cached it with the goal hidden.
        self.observation_space = env.sawyer_observation_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        env: Any = self.env
        gym.Env.reset(env, seed=seed)  # The suite's own reset ignores the seed.
        # Drawing a layout has no need of the 50 steps that bring the hand to its start.
        env._freeze_rand_vec, env._reset_hand, env.init_tcp = False, lambda: None, env.tcp_center
        env.reset_model()
        del env._reset_hand
        env._freeze_rand_vec = True
        return env.reset()

    def step(self, action: Any) -> Step:
        env: Any = self.env
        env.curr_path_length = 0  # A TimeLimit counts instead, from a restored state too.
        return env.step(action)


class MetaWorldAdapter(ObservedStates):
    """Saves the layout too, which lies in the model and in each task's own attributes."""

    continues_at_goal = True
    object_entries = 4, 5, 6
    target_entries = 36, 37, 38

    def __init__(self, env: Any) -> None:
        at_first = {name: copy.copy(value) for name, value in _numbers_of(env).items()}
        super().__init__(
            RandomLayouts(env), ("ctrl", "mocap_pos"), (env.model.body_pos, env.model.site_pos)
        )
        self.step_seconds = env.dt
        self.reset(seed=0)
        self.step(np.zeros(4))  # Some tasks note their first distance only now.
        env._np_random = None
        self._shapes = {
            name: np.shape(value)
            for name, value in sorted(_numbers_of(env).items())
            if not np.array_equal(value, at_first.get(name, ()))
            and not _is_view(value, env)
            and name not in ("_last_rand_vec", "_last_stable_obs")
        }

    def _extras(self) -> Sequence[ArrayLike]:
        values = [getattr(self.inner, name, None) for name in self._shapes]
        pairs = zip(values, self._shapes.values(), strict=True)
        filled = [np.zeros(shape) if value is None else value for value, shape in pairs]
        return [value is not None for value in values], *filled

    def _set_extras(self, values: Floats) -> None:
        start = len(self._shapes)
        for (name, shape), is_set in zip(self._shapes.items(), values, strict=False):
            end = start + (shape[0] if shape else 1)
            setattr(self.inner, name, values[start:end].reshape(shape)[()] if is_set else None)
            start = end


def _numbers_of(env: Any) -> dict[str, Any]:
    kinds = float | np.floating | np.ndarray
    return {name: value for name, value in vars(env).items() if isinstance(value, kinds)}


def _is_view(value: Any, env: Any) -> bool:
    """Some tasks keep a body's or site's place without copying it, so that it moves along."""
    places = env.data.xpos, env.data.site_xpos, env.data.geom_xpos
    return any(np.may_share_memory(value, each) for each in places)


def names() -> list[str]:
    return [f"metaworld/{task}" for task in ALL_V3_ENVIRONMENTS]


def make(name: str, **kwargs: Any) -> gym.Env:
    task: type = ALL_V3_ENVIRONMENTS[name.partition("/")[2]]
    env = quick(task)(**kwargs)
    env.mujoco_renderer.default_cam_config = CAMERA
    return gym.wrappers.TimeLimit(MetaWorldAdapter(env), env.max_path_length)
