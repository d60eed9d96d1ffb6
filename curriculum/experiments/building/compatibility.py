"""Which devices, policies, learners and added rewards fit a task, and why the others do not."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from goal_curriculum.algos.imitation.gail import Gail
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.protocols import World
from goal_curriculum.experiments.building.builders import demonstrations_for
from goal_curriculum.experiments.building.learners import LEARNERS
from goal_curriculum.experiments.settings.resolution import Settings

MAX_VALUES = 10_000
MAX_BATCH_BYTES = 8 * 2**30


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
        f"{path}: that policy does not fit this task's body and senses",
    )
    return policy


def require_trainable(settings: Settings, world: World) -> None:
    run, observation_spec = settings.run, world.observation_spec
    observation, goal, action = world.sizes
    largest = max(observation - observation_spec.pixels, goal, action)
    require(largest <= MAX_VALUES, f"over {MAX_VALUES:,} values in {world.sizes}")
    require(
        8 * max(settings.learner.batch_steps, run.simulations) * world.sizes.inputs
        <= MAX_BATCH_BYTES,
        "a batch would take over 8 GB; lower batch_steps",
    )
    for part in [settings.policy.recurrence, *["camera"] * bool(observation_spec.image)]:
        able = [name for name, entry in LEARNERS.items() if part in entry.networks]
        wanted = "a camera" if part == "camera" else f"recurrence = {part}"
        require(run.learner in able, f"{wanted} needs --learner {' or '.join(able)}")
    require(
        observation_spec.choices or not settings.policy.categorical,
        "categorical needs discrete actions",
    )
    require(
        observation_spec.sees_desired
        or not {run.generator, run.goal_generator} & {"hgg", "hssgg", "mega"},
        "hgg, hssgg and mega ask the critic about goals, which hide = goal keeps from it",
    )
    if run.added_reward:
        require(
            LEARNERS[run.learner].family == "trpo",
            f"{run.learner} works out its rewards anew in replay, so it takes no added reward",
        )
        require(
            not (
                observation_spec.image
                or observation_spec.is_stacked
                or not observation_spec.sees_desired
            ),
            f"{run.added_reward} takes no camera, history or hidden goal",
        )


def added_reward_for(
    settings: Settings, world: World, policy: PolicyNetwork, seed: np.random.SeedSequence
) -> Gail | None:
    if not (name := settings.run.added_reward):
        return None
    shown = demonstrations_for(world, settings.added_reward.demonstrations, name)
    steps = shown.inputs(world, name), shown.actions(name)
    return Gail(policy, settings.added_reward, *steps, seed)
