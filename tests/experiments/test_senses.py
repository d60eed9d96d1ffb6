"""Histories, hidden parts and cameras: in the simulators, in runs and in loaded policies."""

import ctypes.util
import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import goal_curriculum as gc
from goal_curriculum.core.files.snapshots import load_snapshot
from goal_curriculum.envs.senses import SenseSettings, with_senses

HIDDEN_GOAL = "point-maze-goals --maze u --hide goal --learner ppo"
needs_opengl = pytest.mark.skipif(
    not (ctypes.util.find_library("OSMesa") or os.environ.get("CI")), reason="needs OSMesa"
)


def test_a_history_is_oldest_first_and_never_spans_a_reset(u_maze):
    world = with_senses(u_maze, SenseSettings(history=3, past_actions=True, hide="velocity"))
    simulators, places = world.simulators(2), []
    simulators.set_state(np.array([1.0, 0, 2, 0]))
    for push in 0.5, 7:
        places.append(simulators.get_state()[0, 0])
        simulators.step(np.full((2, 2), push))
    places.append(simulators.get_state()[0, 0])
    simulators.set_state(np.array([4.0, 4, 1, 1]), np.array([1]))
    seen = simulators.observe()[0]
    assert seen.shape == (2, world.sizes.observation)
    going, fresh = seen.reshape(2, 3, 8)
    np.testing.assert_allclose(going[:, [0, 2, 6]].T, [places, [0, 0, 0], [0, 0.5, 1]], rtol=1e-6)
    assert fresh.tolist() == [[0] * 8, [0] * 8, [4, 4, 0, 0, 4, 4, 0, 0]]


def replayed_lengths(env, policy, tasks):
    lengths = []
    for start, goal in zip(tasks.starts, tasks.goals, strict=True):
        env.reset()
        env.unwrapped.set_state(start)
        env.unwrapped.set_goal(goal)
        policy.reset()
        seen, steps, done = env.unwrapped.observe(), 0, False
        while not done:
            seen, _, *ends, _ = env.step(policy(seen))
            steps, done = steps + 1, any(ends)
        lengths.append(steps)
    return lengths


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "env", "options"),
    [
        (
            HIDDEN_GOAL + " --recurrence lstm --history 2 --past-actions --output-gain 3",
            "PointMazeGoals",
            {"maze": "u", "senses": SenseSettings(hide="goal", history=2)},
        ),
        ("grid-maze --recurrence lstm --output-gain 3", "GridMaze", {}),
    ],
)
def test_a_loaded_policy_keeps_its_own_history_and_memory(cli, flags, env, options):
    small = "--steps", 64, "--simulations", 4, "--generator", "uniform", "--out", "run"
    assert cli("run", *flags.split(), *small).status == 0
    scores = json.loads(cli("evaluate", "run", "--json").out)
    rows = np.argsort(np.multiply(scores["solved"], scores["lengths"]))[-3:]
    assert np.take(scores["solved"], rows).all()
    env, policy = gym.make(f"goal_curriculum/{env}-v0", **options), gc.load_policy("run")
    tasks = env.unwrapped.world.test_tasks()[rows]
    assert replayed_lengths(env, policy, tasks) == np.take(scores["lengths"], rows).tolist()
    with pytest.raises(gc.InputError, match="call its reset"):
        policy({key: np.stack([value] * 2) for key, value in env.reset()[0].items()})


def test_a_hidden_goal_is_shown_only_at_first_and_the_policy_cannot_read_it_otherwise(cli):
    senses = SenseSettings(hide="goal", goal_steps=2)
    env = gym.make("goal_curriculum/PointMazeGoals-v0", maze="u", senses=senses)
    seen = [env.reset(seed=0)[0], env.step(np.zeros(2))[0], env.step(np.zeros(2))[0]]
    shown = [*seen[0]["desired_goal"], 1]
    np.testing.assert_allclose([s["observation"][4:] for s in seen], [shown, shown, [0] * 3], 1e-6)
    cli("run", *HIDDEN_GOAL.split(), "--steps", 640, "--out", "run")
    policy = gc.load_policy("run")
    assert np.array_equal(policy(seen[2]), policy(seen[2] | {"desired_goal": np.full(2, 3.0)}))


CAMERA_SCRIPT = """
import gymnasium as gym, mujoco, numpy as np, sys
import goal_curriculum as gc
from goal_curriculum.experiments.cli.commands import main

learner = "--learner ppo" if sys.argv[1] == "ppo" else (
    "--learner ddpg --warmup-steps 0 --minibatch 8 --updates-per-step 0.05 --buffer-steps 300")
run = f"run point-maze-pixels --maze maze.txt --generator uniform --image-size 24 {learner}"
run += " --simulations 2 --batch-steps 120 --image-codes 8"
from goal_curriculum.envs.mazes.point_maze import PointMaze
PointMaze.max_test_tasks = 2
for words in (f"{run} --steps 360 --out whole", f"{run} --steps 240 --out parts",
              "resume parts --steps 360", f"{run} --steps 2 --seed 0 --out first"):
    assert main(words.split()) == 0
senses = gc.SenseSettings(camera="scene", image_size=24)
env = gym.make("goal_curriculum/PointMaze-v0", maze="maze.txt", senses=senses).unwrapped
policy, balls = gc.load_policy("whole"), []
for x in 0, 2:
    env.set_state([x, 0, 0, 0])
    seen = env.observe()
    assert seen in env.observation_space and policy(seen).shape == (2,)
    balls.append((seen["pixels"][..., 0].astype(int) - seen["pixels"][..., 2]).max(0).argmax())
assert balls[0] + 3 < balls[1], balls
"""


@pytest.mark.slow
@needs_opengl
@pytest.mark.parametrize("learner", ["ppo", "ddpg"])
def test_a_camera_shows_the_ball_and_trains_an_encoder_that_resumes_exactly(learner):
    Path("maze.txt").write_text("####\n#OG#\n####\n")
    done = subprocess.run(
        [sys.executable, "-c", CAMERA_SCRIPT, learner], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert "Exception" not in done.stderr
    whole, parts, first = (
        load_snapshot(Path(f, "policy.npz")) for f in ("whole", "parts", "first")
    )
    np.testing.assert_equal(parts, whole)
    name = "encoder.layers.0.weight"
    assert not np.array_equal(whole["weights"][name], first["weights"][name])
    if learner == "ddpg":
        images = gc.RunFolder("whole").read_checkpoint()["experiment"]["learner"]["buffer"][
            "images"
        ]
        assert (images.dtype, images.shape[1:]) == (np.uint8, (3 * 24 * 24, 3))
        assert images.any()
