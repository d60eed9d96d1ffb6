"""A curriculum in a plain torch loop: REINFORCE on the corridor of `grid_env.py`.

python examples/torch_loop.py [STEPS]

The lines that the curriculum adds or changes are marked.
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from grid_env import make_env

import goal_curriculum as gc  # curriculum

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 300_000
WORKERS, LENGTH, DISCOUNT = 16, 80, 0.95

torch.manual_seed(0)
table = torch.zeros(12, 5, 4, requires_grad=True)  # The logits of each cell's actions.
optimiser = torch.optim.Adam([table], lr=0.1)


def logits(observation):
    x, y = torch.as_tensor(observation["observation"]).T
    return table[x, y]


curriculum = gc.Curriculum(make_env, "archive", out="runs/torch-loop")  # curriculum
envs = gym.vector.SyncVectorEnv([curriculum.make_env] * WORKERS, autoreset_mode="SameStep")
envs = curriculum.connect(envs)  # curriculum

observation, _ = envs.reset(seed=0)
for update in range(steps // (WORKERS * LENGTH)):
    played = []
    for _ in range(LENGTH):
        choice = torch.distributions.Categorical(logits=logits(observation))
        action = choice.sample()
        observation, reward, terminated, truncated, _ = envs.step(action.numpy())
        played.append((choice, action, reward, terminated | truncated))

    loss, returns = 0.0, np.zeros(WORKERS)
    for choice, action, reward, ended in reversed(played):
        returns = reward + DISCOUNT * returns * ~ended
        gains = choice.log_prob(action) * torch.as_tensor(returns)
        loss -= (gains + 0.001 * choice.entropy()).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

    if update % 20 == 0:
        success = curriculum.evaluate(lambda seen: logits(seen).argmax(dim=1))  # curriculum

curriculum.finish()
print(f"Test success: {success:.2f}. Report: runs/torch-loop/report.html")
