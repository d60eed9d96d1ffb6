"""Make the arms' test sets: python -m goal_curriculum.envs.make_arm_states FOLDER [--seed N]

The shipped files come from seed 0. The free poses are the same on every machine. The engaged ones
come from walks with contacts, where rounding grows, so another machine draws others like them.
"""

import argparse
from pathlib import Path

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints
from goal_curriculum.core.rollouts.sandbox import Sandbox, random_actor
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.arm.body import JOINTS, Arm
from goal_curriculum.envs.arm.tasks import KeyInLock, RingOnPeg

PART_SIZE = 200
POOL_SIZE = 2000
DEPTH_STEP = 0.01
DECIMALS = 5


def evenly_by_depth(arm: Arm, poses: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Rows in random order, each centimetre of the tool's height being about as likely.

    Walks spend most time where there is most room. That would leave out the tight places.
    """
    heights = arm.chain.site_places(poses)[:, 0, 2]
    _, level, crowds = np.unique(heights // DEPTH_STEP, return_inverse=True, return_counts=True)
    probabilities = 1 / crowds[level]
    return rng.choice(
        len(poses), count, replace=len(poses) < count, p=probabilities / probabilities.sum()
    )


def engaged_poses(
    arm: Arm, count: int, rng: np.random.Generator, rounds: int = 24, walks: int = 256
) -> Floats:
    """Unsolved poses on the peg or in the lock, which random torques reach from the solved pose.

    Each round walks for an episode's length from the engaged poses of the round before.
    """
    sandbox, poses = Sandbox(arm), np.array([arm.solved_pose])
    for _ in range(rounds):
        origins = arm.starts_from_columns(poses[evenly_by_depth(arm, poses, walks, rng)])
        actor = random_actor((walks, JOINTS), rng, hold_steps=max(1, arm.horizon // 10))
        visited = sandbox.walk(Tasks.of(origins, arm.goal), arm.horizon, actor)
        poses = visited[:, :JOINTS].round(DECIMALS)
        poses = poses[arm.is_engaged(arm.chain.site_places(poses))]
    low, high = arm.model.jnt_range.T
    unsolved = np.linalg.norm(arm.achieved_goals(poses) - arm.goal, axis=1) >= arm.goal_radius
    possible = (arm.clearances(poses).min(axis=1) >= 0) & ((poses >= low) & (poses <= high)).all(1)
    poses = poses[unsolved & possible]
    return poses[evenly_by_depth(arm, poses, count, rng)]


def write_states(arm: Arm, folder: Path, seed: int) -> None:
    free, engaged, more = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(3))
    sets = {
        "free": arm.sample_free_poses(PART_SIZE, free),
        "engaged": engaged_poses(arm, PART_SIZE, engaged),
        "more-engaged": engaged_poses(arm, POOL_SIZE, more),
    }
    header = ",".join(arm.start_columns)
    for name, poses in sets.items():
        path = arm.poses_file(name, folder)
        np.savetxt(path, poses, f"%.{DECIMALS}f", ",", header=header, comments="")
        print(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the arms' test sets.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for task in RingOnPeg, KeyInLock:
        write_states(task(action_repeat=10, threads=2), arguments.folder, arguments.seed)


if __name__ == "__main__":
    main()
