"""Stable-Baselines3's PPO on a stock PointMaze, with a reverse curriculum.

python examples/sb3_ppo_reverse.py [STEPS]
"""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import goal_curriculum as gc
from goal_curriculum.integrations.sb3 import CurriculumCallback, CurriculumVecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000

curriculum = gc.Curriculum(
    "PointMaze_UMaze-v3",
    "archive",
    env_kwargs={"continuing_task": False},
    reset_options={"reset_cell": (3, 1), "goal_cell": (1, 1)},
    settings={"test_episodes": 16},
    out="runs/ppo-reverse",
)
envs = CurriculumVecEnv(make_vec_env(curriculum.make_env, n_envs=8, seed=0), curriculum)
model = PPO("MultiInputPolicy", envs, n_steps=512, batch_size=512, seed=0)
model.learn(steps, CurriculumCallback(curriculum, model, evaluate_every=20_000, max_steps=steps))
model.save("runs/ppo-reverse/model.zip")  # The curriculum is in it.
print("Report: runs/ppo-reverse/report.html")
