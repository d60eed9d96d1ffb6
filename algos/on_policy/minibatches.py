"""A batch as a learner passes over it several times, in parts."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.core.learning import Transitions


class Minibatch(NamedTuple):
    """The part of a batch for one gradient step, with its inputs encoded by the policy."""

    latents: Tensor
    """With their gradient."""
    rows: Tensor
    """Which of the batch's steps they are, counting those that did not diverge."""
    features: Tensor
    memories: Tensor
    """With `features`, [time, simulation, …] for a policy that remembers."""


class Minibatches:
    """A part is some steps; or, for a policy with a memory, some simulations' whole segments."""

    def __init__(self, policy: PolicyNetwork, batch: Transitions) -> None:
        self.policy = policy
        self._features = policy.features(batch.inputs)
        self._begins = policy.tensor(batch.episode_step == 0).bool()
        self._is_kept = policy.tensor(~batch.diverged).bool()
        self._first_memory = policy.tensor(batch.memories[0])
        self._places = self._is_kept.flatten().nonzero()[:, 0]
        self._numbers = (self._is_kept.flatten().cumsum(0) - 1).view_as(self._is_kept)

    def whole(self) -> tuple[Tensor, Tensor]:
        """The latents of the steps that did not diverge, and the memories after every step."""
        latents, memories = self.policy.unroll(self._features, self._first_memory, self._begins)
        return latents.flatten(0, 1).index_select(0, self._places), memories

    def shuffled(self, epochs: int, count: int, rng: np.random.Generator) -> list[Tensor]:
        """`count` parts for each epoch, less those in which every step diverged."""
        remembers = self.policy.memory_size > 0
        size = self._is_kept.shape[1] if remembers else len(self._places)
        orders = (rng.permutation(size) for _ in range(epochs))
        return [
            part
            for order in orders
            for part in torch.as_tensor(order, device=self.policy.device).chunk(count)
            if not remembers or self._is_kept[:, part].any()
        ]

    def __getitem__(self, part: Tensor) -> Minibatch:
        if not self.policy.memory_size:
            features = self._features.flatten(0, 1).index_select(0, self._places[part])
            return Minibatch(self.policy.encoder(features), part, features, features[:, :0])
        features, is_kept = self._features[:, part], self._is_kept[:, part]
        latents, memories = self.policy.unroll(
            features, self._first_memory[part], self._begins[:, part]
        )
        return Minibatch(latents[is_kept], self._numbers[:, part][is_kept], features, memories)
