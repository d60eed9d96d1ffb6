"""Proximal policy optimisation (Schulman et al. 2017), and the objectives that followed it."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from goal_curriculum.algos.networks.distributions import Distribution
from goal_curriculum.algos.networks.layers import JointOptimiser, helper_thread
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.qmdp import QmdpNet
from goal_curriculum.algos.on_policy import objectives
from goal_curriculum.algos.on_policy.base import (
    UNBOUNDED,
    StochasticLearner,
    spread_of,
    standardised,
)
from goal_curriculum.algos.on_policy.clip_ranges import clip_range, kl_for_clip
from goal_curriculum.algos.on_policy.minibatches import Minibatch, Minibatches
from goal_curriculum.algos.on_policy.self_imitation import SelfImitation
from goal_curriculum.algos.on_policy.settings import PpoSettings
from goal_curriculum.algos.returns import explained_variance
from goal_curriculum.core.arrays import Snapshot
from goal_curriculum.core.errors import require
from goal_curriculum.core.learning import Transitions

SURREAL_STOP = 4
LEAST_FOR_TWO_CORES = 512
"""On smaller minibatches, two threads would mostly wait for each other in Python."""


class Samples(NamedTuple):
    """What an update knows of each step before its first gradient step."""

    actions: Tensor
    advantages: Tensor
    log_prob: Tensor
    distributions: Tensor
    clip_range: Tensor
    """[step, 2] under TRGPPO, and otherwise empty."""

    def at(self, rows: Tensor) -> "Samples":
        return Samples(*(column.index_select(0, rows) for column in self))


class Targets(NamedTuple):
    """The same, for the critic."""

    returns: Tensor
    values: Tensor


class Ppo(StochasticLearner):
    """Minimises −objective − entropy_weight · H + mean_penalty · μ² + value_weight · critic's loss
    over minibatches. With a memory, each is the whole stretches of some simulations."""

    settings: PpoSettings
    own_diagnostics = ("kl", "clipped_share", "clip", "kl_weight")

    def __init__(
        self,
        policy: PolicyNetwork,
        settings: PpoSettings,
        seed: np.random.SeedSequence,
        return_range: tuple[float, float] = UNBOUNDED,
        simulations: int = 1,
    ) -> None:
        super().__init__(policy, settings, seed, return_range, simulations)
        require(
            not settings.entropy_weight or policy.choices or policy.settings.std != "fixed",
            "entropy_weight has no effect on fixed noise; add --std learned",
        )
        self.critic = self.network_baseline()
        rates = (self.weights, settings.learning_rate), self.critic.group()
        self._shares_weights = bool(policy.recurrence or policy.observation_spec.image)
        self.optimiser = JointOptimiser(
            rates, settings.optimiser, settings.max_gradient, clips_each=not self._shares_weights
        )
        self._clip, self._kl_weight = settings.clip, 1.0
        self.imitation = None
        if settings.self_imitation:
            require(not policy.memory_size, "self_imitation cannot replay a policy's memory")
            length = -(-settings.batch_steps // simulations)
            self.imitation = SelfImitation(
                policy, self.critic, settings.buffer_steps, simulations, length
            )

    @property
    def clip(self) -> float:
        return self._clip * (self.pace if self.settings.schedule_bounds else 1)

    @property
    def max_kl(self) -> float:
        return self.settings.chosen("max_kl") * (self.pace if self.settings.schedule_bounds else 1)

    def update(self, batch: Transitions) -> dict[str, float]:
        kept, policy, settings = ~batch.diverged, self.policy, self.settings
        if kept.sum() < 2:
            return {}
        steps = Minibatches(policy, batch)
        with torch.no_grad():
            latents, memories = steps.whole()
            acting = helper_thread().submit(torch.no_grad()(policy.forward), latents)
            advantages, returns, values = self.estimate(
                batch, latents, settings.gae_lambda, memories
            )
            old, actions = acting.result().detach(), policy.tensor(batch.actions[kept])
            advantages = standardised(advantages) if settings.standardise else advantages
            samples = self._samples(old, actions, policy.tensor(advantages))
            targets = Targets(policy.tensor(returns), policy.tensor(values))

        epochs, count = (int(settings.chosen(name)) for name in ("epochs", "minibatches"))
        parts = steps.shuffled(epochs, count, self.rng)
        if self._shares_weights or len(parts[0]) < LEAST_FOR_TWO_CORES:
            self._descend(steps, parts, samples, targets)
        else:
            fitting = helper_thread().submit(self._descend, steps, parts, None, targets)
            self._descend(steps, parts, samples, None)
            fitting.result()
        if self.imitation:
            self.imitation.add(batch, self.discount, self.values)
            count = settings.self_imitation
            for loss in self.imitation.losses(count, settings.entropy_weight, self.rng):
                self.optimiser.step(loss, self.pace)

        with torch.no_grad():  # One minibatch tells it well enough.
            kl, clipped_share = self._distance_moved(steps[parts[0]], samples)
        self._adapt(kl)
        policy.learn_scaling(batch.inputs[kept])
        return spread_of(old) | {
            "kl": kl,
            "clipped_share": clipped_share,
            "clip": self.clip,
            "kl_weight": self._kl_weight,
            "explained_variance": explained_variance(values, returns),
        }

    def _descend(
        self,
        steps: Minibatches,
        parts: list[Tensor],
        samples: Samples | None,
        targets: Targets | None,
    ) -> None:
        """A gradient step on each part: for the policy given `samples`, the critic `targets`."""
        settings, recurrence = self.settings, self.policy.recurrence
        for part in parts:
            (latents, rows, features, memories), losses = steps[part], []
            if isinstance(recurrence, QmdpNet) and settings.belief_weight:
                losses.append(settings.belief_weight * recurrence.belief_loss(features, memories))
            if targets:
                losses.append(settings.value_weight * self._value_loss(latents, targets, rows))
            if samples:
                new, own = self.policy(latents), samples.at(rows)
                if self._has_gone_too_far(new, own):
                    samples = None
                else:
                    losses.append(self._policy_loss(new, own))
            if not losses:
                break
            self.optimiser.step(reduce(torch.add, losses), self.pace)

    def _distance_moved(self, minibatch: Minibatch, samples: Samples) -> tuple[float, float]:
        """The mean KL divergence from the old policy, and the share of ratios beyond 1 ± ε."""
        new, part = self.policy(minibatch.latents), samples.at(minibatch.rows)
        kl = new.from_flat(part.distributions).kl_to(new).mean().item()
        ratio = (new.log_prob(part.actions) - part.log_prob).exp()
        return kl, ((ratio - 1).abs() > self.clip).float().mean().item()

    def _samples(self, old: Distribution, actions: Tensor, advantages: Tensor) -> Samples:
        bounds = actions[:, :0]
        if self.settings.objective == "trgppo":
            dimensions = len(self.policy.choices) or actions.shape[1]
            bounds = clip_range(old, actions, self.max_kl or kl_for_clip(self.clip, dimensions)).T
        return Samples(actions, advantages, old.log_prob(actions), old.flat(), bounds)

    def _has_gone_too_far(self, new: Distribution, part: Samples) -> bool:
        """Surreal's modes then leave the policy alone, and go on with the critic."""
        if not self.settings.objective.startswith("surreal"):
            return False
        kl = new.from_flat(part.distributions).kl_to(new.detach()).mean().item()
        return kl > SURREAL_STOP * self.max_kl

    def _policy_loss(self, new: Distribution, part: Samples) -> Tensor:
        loss = self.mean_penalty(new) - self._objective(new, part).mean()
        if self.settings.entropy_weight:
            loss = loss - self.settings.entropy_weight * new.entropy().mean()
        return loss

    def _objective(self, new: Distribution, part: Samples) -> Tensor:
        name, advantages = self.settings.objective, part.advantages
        ratio, slope = (
            (new.log_prob(part.actions) - part.log_prob).exp(),
            self.settings.chosen("slope"),
        )
        if name in ("clip", "surreal_clip"):
            return objectives.clipped(ratio, advantages, 1 - self.clip, 1 + self.clip)
        if name == "trgppo":
            return objectives.clipped(ratio, advantages, *part.clip_range.unbind(1))
        if name == "rollback":
            return objectives.rolled_back(ratio, advantages, self.clip, slope)
        if name == "a2c":
            return ratio * advantages
        kl = new.from_flat(part.distributions).kl_to(new)
        if name == "adaptive_kl":
            return ratio * advantages - self._kl_weight * kl
        if name == "surreal_adapt":
            penalty = objectives.surreal_penalty(kl.mean(), self._kl_weight, self.max_kl)
            return ratio * advantages - penalty
        if name == "truly":
            return objectives.truly(ratio, advantages, kl, self.max_kl, slope)
        slope *= name == "trust_region_rollback"
        return objectives.in_trust_region(ratio, advantages, kl, self.max_kl, slope)

    def _value_loss(self, latents: Tensor, targets: Targets, rows: Tensor) -> Tensor:
        outputs, clip = self.critic.outputs(latents), self.settings.value_clip
        returns = targets.returns.index_select(0, rows)
        if not clip:
            return self.critic.loss(outputs, returns)
        values = self.critic.values_from(outputs)
        return objectives.clipped_value_loss(values, targets.values[rows], returns, clip)

    def _adapt(self, kl: float) -> None:
        name, target, weight = self.settings.objective, self.max_kl, self._kl_weight
        if name == "adaptive_kl":
            self._kl_weight = objectives.adapted(weight, kl, target, 1.5, 2.0, (1e-4, 1e4))
        elif name == "surreal_adapt":
            self._kl_weight = objectives.adapted(weight, kl, target, 2.0, 1.5, (1 / 35, 35))
        elif name == "surreal_clip":
            self._clip = objectives.adapted(self._clip, kl, target, 2.0, 1 / 1.2, (0.05, 0.3))

    def snapshot(self) -> Snapshot:
        own = {"optimiser": self.optimiser.snapshot(), "bounds": [self._clip, self._kl_weight]}
        replay = {"replay": self.imitation.ring.snapshot()} if self.imitation else {}
        return super().snapshot() | own | replay

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self.optimiser.restore(snapshot["optimiser"])
        self._clip, self._kl_weight = snapshot["bounds"]
        if self.imitation:
            self.imitation.ring.restore(snapshot["replay"])
