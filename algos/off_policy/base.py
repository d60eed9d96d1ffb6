"""What DDPG and SAC share: an actor and critics, their target copies, and a replay buffer."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from goal_curriculum.algos.buffers.hindsight import Hindsight, priority_for
from goal_curriculum.algos.buffers.replay import HindsightReplay
from goal_curriculum.algos.buffers.settings import HindsightSettings
from goal_curriculum.algos.buffers.step_ring import MAX_BYTES
from goal_curriculum.algos.networks.layers import (
    copy_buffers,
    faster_products,
    helper_thread,
    mlp,
    polyak_update,
)
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.off_policy.settings import ReplaySettings
from goal_curriculum.algos.optimisers import Gradients, Optimiser
from goal_curriculum.algos.reward_scale import RewardScale
from goal_curriculum.algos.state import all_finite
from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import require
from goal_curriculum.core.learning import TrainingSetup, Transitions
from goal_curriculum.core.state import Stateful, saved

CRITIC_HEAD_START = 4000
"""Gradient steps that a new critic takes before a trained actor follows it."""
CATCH_UP = 4
"""A batch takes at most this many times its own gradient steps, so that a run stays responsive."""


class Minibatches(NamedTuple):
    """The rows of several minibatches, one after another."""

    features: Tensor
    actions: Tensor
    targets: Tensor
    for_actor: tuple[Tensor, ...]
    """The further columns that the actor's loss needs."""


class ActorCritic(nn.Module):
    """Both read what the encoder makes of a camera's frames, but only the critic trains it."""

    def __init__(
        self, encoder: nn.Module, actor: nn.Sequential, critics: Sequence[nn.Module]
    ) -> None:
        super().__init__()
        self.encoder, self.actor, self.critics = encoder, actor, nn.ModuleList(critics)

    def values(self, features: Tensor, actions: Tensor) -> Tensor:
        """[row, critic]"""
        inputs = torch.cat([features, actions], dim=-1)
        return torch.cat([critic(inputs) for critic in self.critics], dim=-1)

    def first_output(self, features: Tensor, actions: Tensor) -> Tensor:
        """Of the first critic alone, which the actor climbs."""
        return self.critics[0](torch.cat([features, actions], dim=-1))[:, 0]


class ReplayLearner(Stateful, ABC):
    """A critic learns its Q from replayed steps, and the actor climbs that Q.

    This base keeps the buffer, and decides when to take gradient steps and move the targets.
    """

    state_fields = (
        "policy critics=online.critics target optimiser buffer rng _updates "
        "owed=_pending_updates _actor_waits reward_scale"
    )
    diagnostics: tuple[str, ...]
    pace = 1.0

    def __init__(
        self, policy: PolicyNetwork, settings: ReplaySettings, setup: TrainingSetup
    ) -> None:
        world, rules, simulations, seed, self._has_second_core = setup
        pixels = world.observation_spec.pixels
        rows = settings.buffer_steps + simulations * world.horizon
        size = rows * (4 * (world.sizes.inputs + world.sizes.action) - pixels)
        require(size <= MAX_BYTES, "buffer_steps would take over 16 GB; lower it")
        self.policy, self.settings, self.rules = policy, settings, rules
        self.batch_steps, self.discount = settings.batch_steps, settings.discount
        self.rng = np.random.default_rng(seed.spawn(1)[0])
        self.buffer = HindsightReplay(
            world.sizes, settings.buffer_steps, simulations, world.horizon, pixels=pixels
        )
        self.reward_scale = (
            RewardScale(simulations, self.discount) if settings.scale_rewards else None
        )
        self._bounds = -np.inf, np.inf
        if settings.clip_returns and not settings.scale_rewards:
            self._bounds = rules.return_range(self.discount)

        # For a categorical policy, a critic gives the Q of every choice at once.
        actions = world.sizes.action
        inputs, outputs = (0, actions) if policy.choices else (actions, 1)
        sizes = [policy.latent_size + inputs, *settings.value_hidden, outputs]
        network = policy.settings
        critics = [
            mlp(sizes, network.activation, 1.0, self.rng, network.layer_norm, first_order=True)
            for _ in range(1 + settings.double_critic)
        ]
        self.online = ActorCritic(policy.encoder, policy.mean, critics).to(policy.device)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self._actor_weights = [*policy.mean.parameters(), *policy.noise_weights()]
        self._critic_weights = [*self.online.critics.parameters(), *policy.encoder.parameters()]
        of_actor = self._actor_weights, settings.learning_rate
        self.optimiser = Optimiser([of_actor, (self._critic_weights, settings.value_learning_rate)])
        self._updates, self._pending_updates, self._actor_waits = 0, 0.0, 0
        self._rows_at_once = 256 if pixels else 16_384

    @abstractmethod
    def _replayed(self, minibatches: int) -> Minibatches:
        """The target networks stand still meanwhile, so all the targets are computed at once."""

    @abstractmethod
    def _critic_loss(self, latents: Tensor, actions: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def _actor_gradient(self, latents: Tensor, *columns: Tensor) -> tuple[Gradients, list[Tensor]]:
        """With the `diagnostics` that follow the critic's loss."""

    def _relabelling(self, settings: HindsightSettings, setup: TrainingSetup) -> Hindsight:
        """What draws the buffer's rows and their goals."""
        world = setup.world
        require(
            settings.her == "none"
            or (world.observation_spec.sees_desired and world.capabilities.reward_machine is None),
            "this environment's goal cannot be changed in hindsight; add --her none",
        )
        self.buffer.priority = priority_for(settings, world)
        return Hindsight(
            self.buffer, settings, world, np.random.default_rng(setup.seed.spawn(1)[0])
        )

    def _store(self, batch: Transitions) -> None:
        self.buffer.add(batch)
        if self.reward_scale:
            self.reward_scale.add(batch)

    def _learn_scaling(self, inputs: Floats) -> None:
        self.policy.learn_scaling(inputs)
        copy_buffers(self.target, self.online)

    def _learn(self, batch: Transitions) -> dict[str, float]:
        """Take the gradient steps that this batch has earned, and some of those still owed."""
        settings, figures = self.settings, []
        earned = settings.updates_per_step * batch.rewards.size
        self._pending_updates += earned
        put_off = max(self._pending_updates - CATCH_UP * (earned + 1), 0)
        while self._pending_updates - put_off >= 1:
            until_move = settings.target_every - self._updates % settings.target_every
            most = max(1, self._rows_at_once // settings.minibatch)
            count = min(int(self._pending_updates - put_off), until_move, most)
            with faster_products():
                figures += self._gradient_steps(self._replayed(count))
            self._pending_updates -= count
            if count == until_move:
                polyak_update(self.target, self.online, 1 - settings.polyak)
        means = torch.stack(figures).mean(dim=0).tolist() if figures else []
        return dict(zip(self.diagnostics, means, strict=False))

    def _gradient_steps(self, rows: Minibatches) -> list[Tensor]:
        """One on each minibatch. Returns rows of the `diagnostics`."""
        settings, figures = self.settings, []
        columns = rows.features, rows.actions, rows.targets, *rows.for_actor
        parts = zip(*(column.split(settings.minibatch) for column in columns), strict=True)
        for features, actions, targets, *for_actor in parts:
            latents = self.online.encoder(features)
            actor: Callable[[], tuple[Gradients, list[Tensor]]] | None = None
            if self._updates % settings.actor_every == 0:
                actor = partial(self._actor_gradient, latents.detach(), *for_actor)
            if actor and self._has_second_core:  # Both gradients are at the present weights.
                actor = helper_thread().submit(actor).result
            loss = self._critic_loss(latents, actions, targets)
            of_critic = torch.autograd.grad(loss, self._critic_weights)
            of_actor: Gradients = [None] * len(self._actor_weights)
            if actor:
                gradients, shown = actor()
                of_actor = of_actor if self._actor_waits else gradients
                figures.append(torch.stack([loss.detach(), *shown]))
            self.optimiser.apply([*of_actor, *of_critic], self.pace)
            self._updates, self._actor_waits = self._updates + 1, max(self._actor_waits - 1, 0)
        return figures

    def adopt_policy(self) -> None:
        """Keep it from climbing an untrained critic."""
        self.target.actor.load_state_dict(self.online.actor.state_dict())
        self.target.encoder.load_state_dict(self.online.encoder.state_dict())
        self._actor_waits = CRITIC_HEAD_START

    def is_finite(self) -> bool:
        return all_finite(saved(self.online))
