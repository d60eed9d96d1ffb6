"""What a run builds with torch beside its learner: devices, saved policies, added rewards."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from goal_curriculum.algos.imitation.gail import Gail
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.protocols import World
from goal_curriculum.experiments.building.builders import demonstrations_for
from goal_curriculum.experiments.settings.schema import Settings


def usable_device(name: str) -> torch.device:
    if name.startswith("cuda"):  # Otherwise a run with convolutions cannot be resumed exactly.
        torch.backends.cudnn.deterministic = True
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise InputError(
            f"device {name!r} cannot be used: {str(error).splitlines()[0][:80]}"
        ) from None


def saved_policy(path: Path, world: World) -> PolicyNetwork:
    policy = PolicyNetwork.load(path)
    # A policy of scores need not know that they are for discrete actions.
    observation_spec = replace(
        policy.observation_spec, choices=policy.choices or world.observation_spec.choices
    )
    require(
        (policy.sizes, observation_spec) == (world.sizes, world.observation_spec),
        f"{path}: that policy does not fit this environment's body and senses",
    )
    return policy


def added_reward_for(
    settings: Settings, world: World, policy: PolicyNetwork, seed: np.random.SeedSequence
) -> Gail | None:
    if settings.added_reward is None:
        return None
    name = settings.run.added_reward
    shown = demonstrations_for(world, settings.added_reward.demonstrations, name)
    steps = shown.inputs(world, name), shown.actions(name)
    return Gail(policy, settings.added_reward, *steps, seed)
