"""Our reverse curriculum in Stable-Baselines3's PPO, on gymnasium-robotics' own mazes.

`learning` trains on PointMaze_Large-v3; it keeps finished runs, and starts the others again.
`overhead` times the wrapper and its syncing on PointMaze_UMaze-v3, and needs an idle machine.
"""

import argparse
import multiprocessing
import shutil
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

import goal_curriculum as gc
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.integrations.sb3 import CurriculumCallback, CurriculumVecEnv

STEPS = 3_000_000
ENDS_AT_GOAL = {"continuing_task": False}
LARGE = {"goal_cell": (7, 10), "reset_cell": (7, 1)}
SMALL = {"goal_cell": (1, 1), "reset_cell": (3, 1)}


def anywhere(sandbox: gc.Sandbox, seed: np.random.SeedSequence) -> gc.StateGenerator:
    """Starts drawn evenly from the free cells, and within each as the env's reset draws them."""
    maze = sandbox.space.own("maze")
    free = np.argwhere(np.array(maze.maze_map, dtype=object) != 1)
    centres = np.array([maze.cell_rowcol_to_xy(cell) for cell in free])

    def sample(count: int, rng: np.random.Generator) -> gc.Tasks:
        places = rng.choice(centres, count) + rng.uniform(-0.25, 0.25, (count, 2))
        return gc.Tasks.of(starts=np.pad(places, [(0, 0), (0, 2)]))

    return gc.UniformGenerator(sample, seed)


def own_resets(sandbox: gc.Sandbox, seed: np.random.SeedSequence) -> gc.StateGenerator:
    """Tasks with neither a start nor a goal leave every episode to the env."""
    return gc.FixedGenerator(gc.Tasks.of())


METHODS = {"archive": "archive", "uniform starts": anywhere, "no curriculum": own_resets}


def train(out: Path, method: str, seed: int) -> RunFolder:
    folder = RunFolder(out / f"{method.replace(' ', '-')}-seed{seed}")
    if folder.result.exists() and folder.read_result()["finished"]:
        return folder
    shutil.rmtree(folder.path, ignore_errors=True)
    torch.set_num_threads(1)
    curriculum = gc.Curriculum(
        "PointMaze_Large-v3",
        METHODS[method],
        seed=seed,
        env_kwargs=ENDS_AT_GOAL,
        reset_options=LARGE,
        out=folder.path,
    )
    envs = CurriculumVecEnv(make_vec_env(curriculum.make_env, 32, seed), curriculum)
    model = PPO(
        "MultiInputPolicy",
        VecNormalize(envs, norm_reward=False),
        n_steps=256,
        batch_size=1024,
        n_epochs=5,
        learning_rate=1e-3,
        gamma=0.995,
        ent_coef=0.005,
        policy_kwargs={"net_arch": [128, 128], "activation_fn": torch.nn.ReLU},
        device="cpu",
        seed=seed,
    )
    model.learn(STEPS, CurriculumCallback(curriculum, model, STEPS // 4, max_steps=STEPS))
    return folder


def learning(arguments: argparse.Namespace) -> None:
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = {
            method: [pool.submit(train, arguments.out, method, seed) for seed in arguments.seeds]
            for method in arguments.method or METHODS
        }
        for method, futures in runs.items():
            final = [future.result().read_result()["success"] for future in futures]
            listed = ", ".join(f"{success:.2f}" for success in final)
            print(f"{method}: {listed}; median {statistics.median(final):.2f}", flush=True)


def steps_per_second(model: PPO, curriculum: gc.Curriculum | None) -> float:
    """Of one rollout and its update. Walks are steps too, as everywhere."""
    steps = model.n_steps * model.n_envs
    walked, began = curriculum.generator_steps if curriculum else 0, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    steps += curriculum.generator_steps - walked if curriculum else 0
    return steps / (time.perf_counter() - began)


def overhead(arguments: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    for workers, kind in (1, DummyVecEnv), (8, DummyVecEnv), (8, SubprocVecEnv):
        curriculum = gc.Curriculum(
            "PointMaze_UMaze-v3", "archive", env_kwargs=ENDS_AT_GOAL, reset_options=SMALL
        )
        plain, served = (
            make_vec_env(make, workers, 0, vec_env_cls=kind)
            for make in (curriculum.world.source.make, curriculum.make_env)
        )
        served = CurriculumVecEnv(served, curriculum)
        options = {"n_steps": 2048 // workers, "device": "cpu", "seed": 0}
        peer, ours = (PPO("MultiInputPolicy", envs, **options) for envs in (plain, served))
        for stage, steps in ("early", 2048), ("late", arguments.late):
            ours.learn(steps - ours.num_timesteps, reset_num_timesteps=False)
            steps_per_second(peer, None)
            # The two take turns, so that a slow spell of the machine falls on both.
            ratios = [
                steps_per_second(ours, curriculum) / steps_per_second(peer, None)
                for _ in range(arguments.rounds)
            ]
            low, middle, high = np.quantile(ratios, [0.25, 0.5, 0.75])
            print(
                f"{workers} × {kind.__name__}, {stage}: {middle:.3f} of plain PPO's steps/s "
                f"(quartiles {low:.3f} to {high:.3f})",
                flush=True,
            )
        plain.close()
        served.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("learning")
    command.set_defaults(action=learning)
    command.add_argument("--method", choices=METHODS, action="append")
    command.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    command.add_argument("--jobs", type=int, default=2, help="runs at once, one core each")
    command.add_argument("--out", type=Path, default=Path("runs/benchmarks/sb3"))
    command = commands.add_parser("overhead")
    command.set_defaults(action=overhead)
    command.add_argument("--rounds", type=int, default=15)
    command.add_argument("--late", type=int, default=100_000, help="steps before the second timing")
    arguments = parser.parse_args()
    arguments.action(arguments)


if __name__ == "__main__":
    main()
