"""Stable-Baselines3's SAC with hindsight replay on Fetch, with goals from HGG.

python examples/sb3_sac_hgg.py [STEPS]
"""

import sys

from stable_baselines3 import SAC, HerReplayBuffer

import goal_curriculum as gc
from goal_curriculum.integrations.sb3 import CurriculumCallback

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000

curriculum = gc.Curriculum(
    "FetchReach-v4", "hgg", settings={"test_episodes": 16}, out="runs/sac-hgg"
)
model = SAC(
    "MultiInputPolicy",
    curriculum.wrap(),
    replay_buffer_class=HerReplayBuffer,
    buffer_size=100_000,
    learning_starts=500,
    learning_rate=1e-3,
    gamma=0.95,
    policy_kwargs={"net_arch": [64, 64]},
    seed=0,
)
# The callback lends SAC's critic to HGG, which prefers the goals that it thinks within reach.
model.learn(steps, CurriculumCallback(curriculum, model, evaluate_every=2000))
print("Report: runs/sac-hgg/report.html")
