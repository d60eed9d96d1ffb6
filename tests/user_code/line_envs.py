"""Users' envs, sound and flawed: a point on a line."""

import gymnasium as gym
import numpy as np

import goal_curriculum as gc

KEYS = "observation", "achieved_goal", "desired_goal"


class Bare(gym.Env):
    """A goal env with nothing for curricula, and noise in its steps."""

    def __init__(self, goals=(5, 5)):
        self.goals, self.action_space = goals, gym.spaces.Box(-2, 2, (1,))
        self.observation_space = gym.spaces.Dict(
            dict.fromkeys(KEYS, gym.spaces.Box(-np.inf, np.inf, (1,), np.float64))
        )

    def seen(self):
        return dict(zip(KEYS, np.array([[self.x], [self.x], [self.goal]]), strict=True))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.goal = self.np_random.uniform(-1, 1), self.np_random.uniform(*self.goals)
        self.is_over = False
        return self.seen(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert not self.is_over
        self.x += 0.25 * float(action[0]) + self.np_random.normal(0, 0.01)
        reward = Bare.compute_reward(self, np.array([self.x]), np.array([self.goal]), {})
        self.is_over = bool(reward == 0)
        return self.seen(), float(reward), self.is_over, False, {"success": self.is_over}

    def compute_reward(self, achieved, desired, info):
        return -(np.abs(achieved - desired).max(axis=-1) > 0.4).astype(float)


class Goals(Bare):
    def observe(self):
        return self.seen()

    def set_goal(self, goal):
        self.goal = goal[0]


class Starts(Bare):
    def observe(self):
        return self.seen()

    def get_state(self):
        return np.array([self.x])

    def set_state(self, state):
        self.x = state[0]

    def solved_state(self):
        return np.array([self.goal])


class Full(Goals, Starts):
    pass


class StaleGoal(Full):
    def set_goal(self, goal):
        self.wanted = goal


class HiddenSpeed(Full):
    def reset(self, **options):
        self.speed = 0.0
        return super().reset(**options)

    def step(self, action):
        self.speed += 0.1 * float(action[0]) + 0.02
        self.x += self.speed
        return super().step(action)


class Unbatched(Full):
    goal_radius = 0.4

    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - desired) > 0.4)


class OtherReward(Full):
    goal_radius = 0.4

    def compute_reward(self, achieved, desired, info):
        return super().compute_reward(achieved, desired, info) + 1


class Unseeded(Full):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class Unsolved(Full):
    def solved_state(self):
        return np.zeros(1)


class NeverSucceeds(Full):
    """Its own word on success is stricter than its reward."""

    def step(self, action):
        return *super().step(action)[:4], {"success": False}


class Lidar(Full):
    """A further entry, and entries that are not in alphabetical order."""

    def __init__(self, **options):
        super().__init__(**options)
        line = self.observation_space["observation"]
        self.observation_space = gym.spaces.Dict(**dict.fromkeys((*KEYS, "lidar"), line))

    def seen(self):
        return super().seen() | {"lidar": np.array([9 - self.x])}


class Dense(Full):
    goal_radius = 0.4

    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {}), *rest

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).max(axis=-1)


class OwnClock(Full):
    """It has no `TimeLimit`, and also truncates those who stray."""

    def reset(self, **options):
        self.clock = 0
        return super().reset(**options)

    def step(self, action):
        seen, reward, terminated, _, info = super().step(action)
        self.clock += 1
        return seen, reward, terminated, self.clock >= 30 or self.x < -0.7, info


class Bits(gym.Env):
    horizon = 8

    def __init__(self):
        self.observation_space = gym.spaces.Dict(dict.fromkeys(KEYS, gym.spaces.MultiBinary(8)))
        self.action_space = gym.spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, 8), dtype=np.int8)
        return self.observe(), {}

    def step(self, action):
        self.bits[action] ^= 1
        reward = self.compute_reward(self.bits, self.goal, {})
        return self.observe(), reward, reward == 0, False, {"is_success": reward == 0}

    def compute_reward(self, achieved, desired, info):
        return -np.array([[0.0, 1], [1, 0]])[achieved, desired].max(axis=-1)

    def observe(self):
        return dict(zip(KEYS, np.array([self.bits, self.bits, self.goal]), strict=True))

    def set_goal(self, goal):
        self.goal = goal


def make(kind="Full", **options):
    return gym.wrappers.TimeLimit(globals()[kind](**options), 20)


def rightwards(observation):
    return np.clip(4 * (observation["desired_goal"] - observation["achieved_goal"]), -2, 2)


class Ledger(gc.StateGenerator):
    """Task i has the goal 1 + i / 1000; if i is odd, one that is out of reach by 100."""

    def __init__(self):
        super().__init__(0)
        self.drawn, self.heard, self.withdrawn = 0, [], []

    def propose(self, count):
        ids = self.drawn + np.arange(count)
        self.drawn += count
        goals = 1 + ids / 1000 + 100 * (ids % 2)
        return gc.Tasks(ids, -ids[:, None] / 1000, goals[:, None])

    def update(self, episodes):
        super().update(episodes)
        self.heard += zip(episodes.ids, episodes.success, episodes.lengths, strict=True)

    def withdraw(self, ids):
        self.withdrawn += ids.tolist()
