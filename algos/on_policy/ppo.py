"""Proximal policy optimisation (Schulman et al. 2017), and the objectives that followed it."""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from goal_curriculum.algos.networks.distributions import Distribution
from goal_curriculum.algos.networks.layers import helper_thread
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.qmdp import QmdpNet
from goal_curriculum.algos.on_policy import objectives
from goal_curriculum.algos.on_policy.base import StochasticLearner, exploration_figure, standardised
from goal_curriculum.algos.on_policy.clip_ranges import clip_range, kl_for_clip
from goal_curriculum.algos.on_policy.minibatches import Minibatch, Minibatches
from goal_curriculum.algos.on_policy.self_imitation import SelfImitation
from goal_curriculum.algos.on_policy.settings import PpoSettings
from goal_curriculum.algos.optimisers import Optimiser
from goal_curriculum.algos.returns import explained_variance
from goal_curriculum.core.errors import require
from goal_curriculum.core.learning import TrainingSetup, Transitions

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
    """Proximal policy optimisation (Schulman et al. 2017), and the objectives that followed it.

    It minimises −objective − entropy_weight · H + mean_penalty · μ² + value_weight · critic's loss
    over minibatches. For a recurrent policy, a minibatch is the whole segments of some simulations.
    """

    state_fields = "optimiser _bounds _replay"
    settings: PpoSettings
    extra_diagnostics = ("kl", "clipped_share", "clip", "kl_weight")

    def __init__(self, policy: PolicyNetwork, settings: PpoSettings, setup: TrainingSetup) -> None:
        super().__init__(policy, settings, setup)
        require(
            not settings.entropy_weight or policy.choices or policy.settings.std != "fixed",
            "entropy_weight has no effect on fixed noise; add --std learned",
        )
        self.critic = self.network_baseline()
        rates = (self.weights, settings.learning_rate), self.critic.group()
        self._shares_weights = bool(policy.recurrence or policy.observation_spec.image)
        self.optimiser = Optimiser(
            rates, settings.optimiser, settings.max_gradient, clips_each=not self._shares_weights
        )
        self._bounds = [settings.clip, 1.0]
        """The clip range and the weight of the KL penalty, which some objectives adapt."""
        self.imitation = self._replay = None
        if settings.self_imitation:
            require(not policy.memory_size, "self_imitation cannot replay a policy's memory")
            self._replay = self.step_ring(settings.buffer_steps, policy.sizes.inputs)
            self.imitation = SelfImitation(policy, self.critic, self._replay)

    @property
    def clip(self) -> float:
        return self._bounds[0] * (self.pace if self.settings.schedule_bounds else 1)

    @property
    def kl_weight(self) -> float:
        return self._bounds[1]

    @property
    def max_kl(self) -> float:
        return self.settings.chosen("max_kl") * (self.pace if self.settings.schedule_bounds else 1)

    def update(self, batch: Transitions) -> dict[str, float]:
        kept, policy, settings = ~batch.diverged, self.policy, self.settings
        if kept.sum() < 2:
            return {}
        self.learn_reward_scale(batch)
        steps = Minibatches(policy, batch)
        with torch.no_grad():
            latents, memories = steps.whole()
            acting = helper_thread().submit(torch.no_grad()(policy.distribution), latents)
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
            background = helper_thread().submit(self._descend, steps, parts, None, targets)
            self._descend(steps, parts, samples, None)
            background.result()
        if self.imitation:
            self.imitation.add(batch, self.discount, self.values)
            count, unit = settings.self_imitation, self.reward_unit
            for loss in self.imitation.losses(count, settings.entropy_weight, self.rng, unit):
                self.optimiser.step(loss, self.pace)

        with torch.no_grad():  # One minibatch tells it well enough.
            kl, clipped_share = self._distance_moved(steps[parts[0]], samples)
        self._adapt(kl)
        policy.learn_scaling(batch.inputs[kept])
        return exploration_figure(old) | {
            "kl": kl,
            "clipped_share": clipped_share,
            "clip": self.clip,
            "kl_weight": self.kl_weight,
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
                new, part_samples = self.policy.distribution(latents), samples.at(rows)
                if self._has_gone_too_far(new, part_samples):
                    samples = None
                else:
                    losses.append(self._policy_loss(new, part_samples))
            if not losses:
                break
            self.optimiser.step(reduce(torch.add, losses), self.pace)

    def _distance_moved(self, minibatch: Minibatch, samples: Samples) -> tuple[float, float]:
        """The mean KL divergence from the old policy, and the share of ratios beyond 1 ± ε."""
        new, part = self.policy.distribution(minibatch.latents), samples.at(minibatch.rows)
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
        ratio = (new.log_prob(part.actions) - part.log_prob).exp()
        slope = self.settings.chosen("slope")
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
            return ratio * advantages - self.kl_weight * kl
        if name == "surreal_adapt":
            penalty = objectives.surreal_penalty(kl.mean(), self.kl_weight, self.max_kl)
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
        name, target, (clip, weight) = self.settings.objective, self.max_kl, self._bounds
        if name == "adaptive_kl":
            weight = objectives.adapted(weight, kl, target, 1.5, 2.0, (1e-4, 1e4))
        elif name == "surreal_adapt":
            weight = objectives.adapted(weight, kl, target, 2.0, 1.5, (1 / 35, 35))
        elif name == "surreal_clip":
            clip = objectives.adapted(clip, kl, target, 2.0, 1 / 1.2, (0.05, 0.3))
        self._bounds = [clip, weight]
