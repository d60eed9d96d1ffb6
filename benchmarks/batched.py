"""What `BatchedCurriculum` costs and gains under the plain PPO of `examples/batched_ppo.py`.

    python benchmarks/batched.py cost [--envs 8192]
    python benchmarks/batched.py learning [--seeds 0 1 2]

Each finished run is kept in --out, so the script can be stopped and continued.
"""

import argparse
import json
import shutil
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from tables import listed, save_row
from timing import timing

import goal_curriculum as gc
from goal_curriculum.core.arrays import is_inside
from goal_curriculum.experiments.batched.curriculum import Plan
from goal_curriculum.reports.summary import compact

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from batched_ppo import LENGTH, Ppo

SIDE, RADIUS, SPEED = 6.0, 0.3, 0.25
WALL = (0, 2.8), (4.5, 3.2)
"""Its corners. It folds a square into a U."""
HOME, FAR_END = (0.5, 1.5), ((0, 3.3), (3, SIDE))


class Mazes:
    """Points in NumPy, which take a step in a small part of the time that the policy does."""

    def __init__(self, count):
        self.places, self.goals = np.zeros((2, count, 2), dtype=np.float32)

    def reset(self, mask, starts, goals):
        self.places, self.goals = starts.numpy(), goals.numpy()

    def observe(self):
        return torch.from_numpy(np.hstack([self.places, self.goals]) - SIDE / 2)

    def step(self, actions):
        moved = (self.places + SPEED * actions.numpy().clip(-1, 1)).clip(0, SIDE)
        is_blocked = is_inside(moved, WALL)
        self.places = np.where(is_blocked[:, None], self.places, moved)
        success = torch.from_numpy(np.linalg.norm(self.places - self.goals, axis=1) < RADIUS)
        return torch.from_numpy(self.places), success, None


def maze_spec(varies):
    """The way leads round the wall, between home and any place in the U's far end."""
    far = torch.tensor(np.random.default_rng(0).uniform(*FAR_END, (2000, 2))).float()
    of_goals = {"starts": torch.tensor(HOME), "goals": far}
    return gc.BatchedEnvSpec(
        **({"starts": far, "solved": HOME} if varies == "starts" else of_goals),
        action_size=2,
        horizon=80,
        goal_columns=[0, 1],
        goal_radius=RADIUS,
        goal_bounds=[(0, 0), (SIDE, SIDE)],
        name=f"maze {varies}",
    )


def make(env, envs):
    if env != "warp":
        return Mazes(envs), maze_spec(env)
    import warp_arm

    arms = warp_arm.Arms(envs)
    arms.step(arms.controls)  # It compiles the kernels.
    return arms, warp_arm.spec(arms.angles.device)


def run(folder, env, generator, envs, steps, seed):
    """Seconds are those of training: `rest` is the simulator's and PPO's. Tests are apart."""
    torch.manual_seed(seed)
    sim, spec = make(env, envs)
    curriculum = gc.BatchedCurriculum(spec, envs, generator, seed=seed, out=folder, trainer="PPO")
    ppo, seconds = Ppo(sim, spec.action_size), Counter()
    with ExitStack() as timers:
        for owner, method in (curriculum, "ask"), (curriculum, "tell"), (Plan, "actions"):
            timers.enter_context(timing(owner, method, seconds, "curriculum"))
        timers.enter_context(timing(curriculum, "evaluate", seconds, "tests"))
        timers.enter_context(timing(ppo, "update", seconds, "updates"))
        began = time.perf_counter()
        success = ppo.learn(curriculum, steps)
        training = time.perf_counter() - began - seconds["tests"]
    return {
        "success": success,
        "borrowed": curriculum.generator_steps / curriculum.steps,
        "share": seconds["curriculum"] / (training - seconds["curriculum"]),
        "share_without_updates": seconds["curriculum"]
        / (training - seconds["curriculum"] - seconds["updates"]),
        "ms_per_step": 1000 * seconds["curriculum"] * envs / curriculum.steps,
        "seconds": training,
        "seconds_per_test": seconds["tests"] / 6,
    }


def kept(out, *arguments):
    folder = out / "-".join(map(str, arguments))
    if not (result := folder / "benchmark.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        result.write_text(json.dumps(run(folder, *arguments)))
    return json.loads(result.read_text())


def costs(runs):
    return {
        "Per step of the batch": listed(f"{run['ms_per_step']:.1f} ms" for run in runs),
        "Share": listed((run["share"] for run in runs), ".1%"),
        "Share without PPO's updates": listed(
            (run["share_without_updates"] for run in runs), ".0%"
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["cost", "learning"])
    parser.add_argument("--env", nargs="+", choices=["warp", "starts", "goals"])
    parser.add_argument("--generators", nargs="+")
    parser.add_argument("--envs", type=int)
    parser.add_argument("--steps", type=float)
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--out", type=Path, default=Path("runs/batched"))
    given = parser.parse_args()
    torch.set_num_threads(1)
    is_cost = given.what == "cost"
    envs = given.envs or (8192 if is_cost else 256)
    steps = int(given.steps or (6 * LENGTH * envs if is_cost else 700_000))
    seeds = given.seeds or ([0] if is_cost else [0, 1, 2])
    for env in given.env or (["warp", "starts"] if is_cost else ["starts", "goals"]):
        for generator in given.generators or ["archive", "frontier"] + ["uniform"] * (not is_cost):
            runs = [kept(given.out, env, generator, envs, steps, seed) for seed in seeds]
            success = listed((run["success"] for run in runs), ".2f")
            learned = {"Steps": compact(steps), "Seeds": listed(seeds), "Success": success}
            case = {"Case": env, "Generator": generator, "Envs": envs}
            save_row(f"batched-{given.what}", case, costs(runs) if is_cost else learned)


if __name__ == "__main__":
    main()
