"""The learners that replay, against SBX (Stable-Baselines3 in JAX) on vanilla push.

`speed` compares steps per second for equal work, and needs an idle machine. `race` takes one
contender's time to learn `FetchPush-v4` on one core.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import sbx
from flax.linen import relu
from gymnasium.wrappers import FlattenObservation
from speed import Work, ours, race
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from tables import save_row

from goal_curriculum.core.rollouts.rollout import rollout
from goal_curriculum.envs.robotics import mend_gymnasium_robotics
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings
from goal_curriculum.experiments.settings.schema import Settings

ENV = "FetchPush-v4"
MARK = 0.9
TEST_EPISODES = 100
STEPS_BETWEEN_TESTS = 5000
EQUAL_WORK = {
    "generator": "uniform",
    "learner": "ddpg",
    "simulations": 10,
    "hidden": [128, 128],
    "value_hidden": [128, 128],
    "batch_steps": 250,
    "updates_per_step": 0.4,
    "actor_every": 1,
    "warmup_steps": 1000,
}
PEERS: dict[str, tuple[type, list[int], int, dict[str, Any]]] = {
    "sac-128": (sbx.SAC, [128, 128, 128], 25, {"tau": 0.05, "policy_delay": 2}),
    "sac-256": (sbx.SAC, [256, 256], 25, {"tau": 0.05, "policy_delay": 2}),
    "tqc-128": (sbx.TQC, [128, 128, 128], 25, {"tau": 0.05, "policy_delay": 2}),
    "td3-128": (
        sbx.TD3,
        [128, 128, 128],
        25,
        {"tau": 0.05, "action_noise": NormalActionNoise(np.zeros(4), np.full(4, 0.3))},
    ),
    "crossq-128": (sbx.CrossQ, [128, 128], 25, {}),
}
"""The algorithm, its hidden layers, its gradient steps for 50 new steps, and further settings."""

Learning = Iterator[tuple[int, Callable[[], float]]]
"""Trains up to the next test, and yields the steps so far and that test."""


def push() -> gym.Env:
    mend_gymnasium_robotics()
    return gym.make(ENV)


def equal_peer(settings: Settings, vector_env: type) -> Work:
    """The same networks, minibatch, updates per step and envs. It is spared hindsight replay."""
    ddpg, envs = settings.learner, settings.run.simulations
    model = sbx.DDPG(
        "MlpPolicy",
        vector_env([lambda: FlattenObservation(push())] * envs),
        learning_starts=ddpg.warmup_steps,
        batch_size=ddpg.minibatch,
        train_freq=ddpg.batch_steps // envs,
        gradient_steps=round(ddpg.batch_steps * ddpg.updates_per_step),
        action_noise=NormalActionNoise(np.zeros(4), np.full(4, settings.policy.initial_std)),
        policy_kwargs={"net_arch": list(ddpg.value_hidden)},
        seed=0,
    )
    model.learn(ddpg.warmup_steps + 2 * ddpg.batch_steps)  # JAX compiles meanwhile.

    def work() -> int:
        model.learn(ddpg.batch_steps, reset_num_timesteps=False)
        return ddpg.batch_steps

    return work


def warmed_up(settings: Settings) -> Work:
    experiment = Experiment(settings)
    while experiment.steps <= settings.learner.warmup_steps:
        experiment.iterate()
    return ours(experiment)


def compare_speed(rounds: int = 5, seconds: float = 3) -> None:
    settings = load_settings("fetch-push", EQUAL_WORK | {"variant": "vanilla"})
    works = {
        "ours": warmed_up(settings),
        f"ours, on `--env {ENV}`": warmed_up(load_settings(None, EQUAL_WORK | {"env": ENV})),
        "SBX, one process": equal_peer(settings, DummyVecEnv),
        "SBX, a process for each env": equal_peer(settings, SubprocVecEnv),
    }
    race("ddpg-speed", "vanilla push", works, rounds, seconds)


def our_learning(seed: int) -> Learning:
    experiment = Experiment(load_settings(None, {"env": ENV, "seed": seed, "threads": 1}))
    world = experiment.world

    def test() -> float:
        return rollout(world, experiment.policy, world.test_tasks()).episodes.success.mean()

    for due in range(STEPS_BETWEEN_TESTS, experiment.settings.run.steps, STEPS_BETWEEN_TESTS):
        while experiment.steps < due:
            experiment.iterate()
        yield experiment.steps, test


def peer_learning(name: str, seed: int) -> Learning:
    """The RL Baselines3 Zoo's discount, step size and hindsight, with normalised inputs."""
    algorithm, hidden, gradient_steps, more = PEERS[name]
    envs = VecNormalize(DummyVecEnv([push] * 10), norm_reward=False, clip_obs=5)
    model = algorithm(
        "MultiInputPolicy",
        envs,
        replay_buffer_class=HerReplayBuffer,
        replay_buffer_kwargs={"goal_selection_strategy": "future", "n_sampled_goal": 4},
        buffer_size=500_000,
        learning_starts=1000,
        train_freq=5,
        gradient_steps=gradient_steps,
        gamma=0.95,
        learning_rate=1e-3,
        policy_kwargs={"net_arch": hidden, "activation_fn": relu},
        seed=seed,
        **more,
    )
    env = push()

    def test() -> float:
        """It stops once the mark is out of reach, but not before a fifth of the episodes."""
        solved: list[float] = []
        while len(solved) < TEST_EPISODES:
            observation, truncated = env.reset(seed=10**6 + len(solved))[0], False
            while not truncated:
                action, _ = model.predict(envs.normalize_obs(observation), deterministic=True)
                observation, _, _, truncated, info = env.step(action)
            solved.append(float(info["is_success"]))
            if len(solved) >= 20 and solved.count(0) > round((1 - MARK) * TEST_EPISODES):
                break
        return float(np.mean(solved))

    while True:
        model.learn(STEPS_BETWEEN_TESTS, reset_num_timesteps=False)
        yield model.num_timesteps, test


def time_learning(contender: str, seed: int, most_seconds: float) -> None:
    """CPU time without imports and tests, up to the first test at the mark."""
    learning = our_learning(seed) if contender == "ours" else peer_learning(contender, seed)
    seconds, began = 0.0, time.process_time()
    for steps, test in learning:
        seconds += time.process_time() - began
        if (success := test()) >= MARK or seconds > most_seconds:
            shown = f"{'over ' * int(success < MARK)}{seconds:.0f}"
            figures = {"Seconds": shown, "Steps": f"{steps:,}", "Last test": f"{success:.2f}"}
            return save_row("ddpg-race", {"Contender": contender, "Seed": seed}, figures)
        began = time.process_time()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparison", choices=["speed", "race"])
    parser.add_argument("--contender", choices=["ours", *PEERS], default="ours")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=360, help="when a race is given up")
    arguments = parser.parse_args()
    if arguments.comparison == "speed":
        return compare_speed()
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[-1]})  # JAX has no other limit on its threads.
    time_learning(arguments.contender, arguments.seed, arguments.seconds)


if __name__ == "__main__":
    main()
