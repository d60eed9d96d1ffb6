"""The presets' speed against sb3-contrib's TRPO and against bare physics. Use an idle machine."""

import argparse
import statistics
import time
from collections.abc import Callable

import gymnasium as gym
import gymnasium_robotics
import numpy as np
import torch
from gymnasium.wrappers import FlattenObservation
from mujoco.batch import Batch
from sb3_contrib import TRPO
from stable_baselines3.common.vec_env import DummyVecEnv
from tables import save_row, with_range

from goal_curriculum.algos.on_policy.baselines import MlpBaseline
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings
from goal_curriculum.experiments.settings.schema import Settings

PEER_ENVS = {"point-maze": "PointMaze_UMaze-v3", "ant-maze": "AntMaze_UMaze-v5"}
TASKS = (*PEER_ENVS, "arm-ring", "arm-key")
"""No peer has the arms, so they are compared with bare physics alone."""

Work = Callable[[], int]
"""Does a little work and returns the steps that it took."""


def steps_per_second(work: Work, seconds: float) -> float:
    steps, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds:
        steps += work()
    return steps / elapsed


def ours(experiment: Experiment) -> Work:
    """The whole loop: walks, episodes and updates."""

    def work() -> int:
        before = experiment.steps
        experiment.iterate()
        return experiment.steps - before

    return work


def peer(settings: Settings, tuned: bool) -> Work:
    """The same networks and batch, with 16 envs and the peer's defaults otherwise.

    `tuned` also gives it flat observations, our number of envs and our cheaper update.
    """
    trpo, envs = settings.learner, settings.run.simulations if tuned else 16
    savings = {
        "batch_size": MlpBaseline.minibatch,
        "n_critic_updates": trpo.value_epochs,
        "cg_max_steps": trpo.cg_iterations,
        "sub_sampling_factor": round(1 / trpo.fisher_share),
    }

    def make_env() -> gym.Env:
        env = gym.make(PEER_ENVS[settings.run.task])
        return FlattenObservation(env) if tuned else env

    model = TRPO(
        "MlpPolicy" if tuned else "MultiInputPolicy",
        DummyVecEnv([make_env] * envs),
        n_steps=trpo.batch_steps // envs,
        policy_kwargs={
            "net_arch": {"pi": list(settings.policy.hidden), "vf": list(trpo.value_hidden)},
            "activation_fn": torch.nn.ReLU,
        },
        device="cpu",
        seed=0,
        **(savings if tuned else {}),
    )

    def work() -> int:
        model.learn(trpo.batch_steps, reset_num_timesteps=False)
        return trpo.batch_steps

    work()  # The first call resets the envs.
    return work


def bare(experiment: Experiment) -> Work:
    """`mujoco.batch` alone, on states and actions from training, so that contacts cost the same."""
    simulators = experiment.exploration.simulators
    batch = Batch(simulators.batch.model, simulators.batch.nsim, simulators.batch.nthread)
    played, _ = experiment.exploration.collect(experiment.trained, np.random.default_rng(0), 64)
    nq, nv = batch.model.nq, batch.model.nv  # Every observation begins with the state.

    def work() -> int:
        for inputs, actions in zip(played.inputs, played.actions, strict=True):
            batch.qpos, batch.qvel = inputs[:, :nq], inputs[:, nq : nq + nv]
            batch.ctrl = actions
            batch.step(nstep=simulators.world.substeps)
        return played.rewards.size

    return work


def race(table: str, case: str, works: dict[str, Work], count: int, seconds: float) -> None:
    """The contenders take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [
        {name: steps_per_second(work, seconds) for name, work in works.items()}
        for _ in range(count)
    ]
    for name in works:
        ratios = [speeds["ours"] / speeds[name] for speeds in rounds]
        speed = statistics.median(speeds[name] for speeds in rounds)
        ratio = "" if name == "ours" else with_range(ratios)
        figures = {"Steps/s": f"{speed:,.0f}", "Ours ÷ it": ratio}
        save_row(table, {"Case": case, "Contender": name}, figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=TASKS, action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=5, help="per contender and round")
    parser.add_argument("--warm-up", type=int, default=100_000, help="steps of training first")
    arguments = parser.parse_args()
    gym.register_envs(gymnasium_robotics)

    for task in arguments.task or TASKS:
        settings = load_settings(task, {"steps": 10**9})
        experiment = Experiment(settings)
        while experiment.steps < arguments.warm_up:
            experiment.iterate()
        works = {"ours": ours(experiment), "bare physics": bare(experiment)}
        if task in PEER_ENVS:
            works |= {"peer": peer(settings, tuned=False), "tuned peer": peer(settings, tuned=True)}
        race("speed", task, works, arguments.rounds, arguments.seconds)


if __name__ == "__main__":
    main()
