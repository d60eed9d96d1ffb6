"""A goal env in plain numpy, with discrete actions: a walk through a winding corridor.

curriculum check examples/grid_env.py:make_env
curriculum run --env examples/grid_env.py:make_env --steps 200000
"""

import gymnasium as gym
import numpy as np

ROWS = [
    "............",
    "###########.",
    "............",
    ".###########",
    "............",
]
FREE = np.array([[cell == "." for cell in row] for row in ROWS]).T
MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])


class Corridor(gym.Env):
    def __init__(self):
        cells = gym.spaces.Box(0, np.array(FREE.shape) - 1, dtype=np.int64)
        keys = "observation", "achieved_goal", "desired_goal"
        self.observation_space = gym.spaces.Dict(dict.fromkeys(keys, cells))
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = np.array([self.np_random.integers(3), 0]), np.array([11, 4])
        return self.observe(), {}

    def step(self, action):
        ahead = np.clip(self.place + MOVES[action], 0, np.array(FREE.shape) - 1)
        if FREE[tuple(ahead)]:
            self.place = ahead
        reward = float(self.compute_reward(self.place, self.goal, {}))
        return self.observe(), reward, reward > 0, False, {"is_success": reward > 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1).astype(float)

    # So far it is any goal env. The rest is for curricula.

    def observe(self):
        place, goal = self.place.copy(), self.goal.copy()
        return {"observation": place, "achieved_goal": place.copy(), "desired_goal": goal}

    def set_goal(self, goal):
        self.goal = goal

    def get_state(self):
        return self.place.copy()

    def set_state(self, state):
        self.place = np.rint(state).astype(np.int64)

    def solved_state(self):
        return self.goal.copy()


def make_env():
    return gym.wrappers.TimeLimit(Corridor(), max_episode_steps=80)
