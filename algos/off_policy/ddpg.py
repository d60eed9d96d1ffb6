"""Deep deterministic policy gradient (Lillicrap et al. 2016), with hindsight experience replay
(Andrychowicz et al. 2017)."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from goal_curriculum.algos.buffers.replay import Replayed
from goal_curriculum.algos.networks.layers import helper_thread
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.off_policy.base import ReplayLearner
from goal_curriculum.algos.off_policy.counterfactual import counterfactual_replay, machine_of
from goal_curriculum.algos.off_policy.exploration import BehaviourPolicy
from goal_curriculum.algos.off_policy.settings import DdpgSettings, DeterministicSettings
from goal_curriculum.algos.optimisers import Gradients
from goal_curriculum.algos.reward_scale import unit_of
from goal_curriculum.core.arrays import Bools, Floats, Snapshot
from goal_curriculum.core.errors import require
from goal_curriculum.core.learning import TrainingSetup, Transitions

SMOOTHING_CLIP = 0.5
SATURATION = 2.5
"""Beyond this input, tanh is within 1.4% of its limit and passes on under 3% of a gradient."""
SATURATION_WEIGHT = 0.01
"""Small, since more slows learning where full thrust is best. Adam makes whole steps of it once
the other gradients have vanished."""


def q_targets(
    returns: Tensor, discounts: Tensor, next_values: Tensor, bounds: tuple[float, float]
) -> Tensor:
    """y = Σᵢ γⁱ rᵢ + γᵏ (1 − terminated) · clip(min over the critics of Q′, bounds)"""
    return returns + discounts * next_values.amin(dim=-1).clamp(*bounds)


def actor_loss(values: Tensor, unsquashed: Tensor, penalty: float) -> Tensor:
    """−mean Q(s, tanh z) + λ · mean (tanh² z + SATURATION_WEIGHT · max(|z| − SATURATION, 0)²)

    z is the actor's output before its tanh, and the second mean is over its coordinates too. The
    last term frees a saturated actor, which no gradient reaches through the tanh.
    """
    saturation = SATURATION_WEIGHT * (unsquashed.abs() - SATURATION).relu().square()
    return penalty * (unsquashed.tanh().square() + saturation).mean() - values.mean()


def imitation_loss(actions: Tensor, demonstrated: Tensor, weights: Tensor) -> Tensor:
    """mean w · (π(s) − a)², over rows and the action's coordinates (Ghosh et al. 2021)."""
    return (weights[:, None] * (actions - demonstrated).square()).mean()


class DeterministicLearner(ReplayLearner):
    """The base of DDPG and HRM, whose actor is the policy's mean. A subclass says in `sample` what
    is replayed."""

    state_fields = "explorer"
    diagnostics: tuple[str, ...] = ("critic_loss", "mean_q", "action_size")
    settings: DeterministicSettings

    def __init__(
        self, policy: PolicyNetwork, settings: DeterministicSettings, setup: TrainingSetup
    ) -> None:
        require(policy.settings.std == "fixed", "ddpg needs policy.std = fixed")
        super().__init__(policy, settings, setup)
        self.behaviour = BehaviourPolicy(policy, settings)
        self.explorer = self.behaviour.actor(setup.simulations)
        self._steps = 0

    @torch.no_grad()
    def values(self, inputs: Floats) -> Floats:
        latents = self.policy.latents(inputs)[0]
        values = self.online.first_output(latents, self.policy.mean(latents)).cpu().numpy()
        return unit_of(self.reward_scale) * values

    def update(self, batch: Transitions) -> dict[str, float]:
        settings = self.settings
        self._store(batch)
        # On remote workers, copies of the behaviour policy took these steps.
        self.behaviour.steps = self._steps = self._steps + batch.rewards.size
        if len(self.buffer) == 0:
            return {}
        # The inputs are scaled as training sees them: with hindsight goals.
        seen, _ = self.sample(max(settings.minibatch, batch.rewards.size))
        self._learn_scaling(np.vstack([seen.inputs, seen.next_inputs]))
        figures = self._learn(batch) if self._steps >= settings.warmup_steps else {}
        self.behaviour.perturb(seen.inputs, self.rng)
        return figures

    @abstractmethod
    def sample(self, count: int) -> tuple[Replayed, Bools]:
        """Rows to learn from, and which of them demonstrate how their goal is reached."""

    def _imitation_weight(self) -> float:
        return 0.0

    def _features(self, inputs: Floats, rows: Replayed) -> Tensor:
        return self.policy.features(inputs)

    def _gradient_steps(self, count: int) -> list[Tensor]:
        policy, settings, figures = self.policy, self.settings, []
        rows, is_demonstration = self.sample(count * settings.minibatch)
        noise = self.rng.normal(0, settings.target_noise, rows.actions.shape)
        imitation = self._imitation_weight() * is_demonstration
        returns = rows.returns / unit_of(self.reward_scale)
        columns = (
            self._features(rows.inputs, rows),
            *map(policy.tensor, (rows.mean_actions, imitation)),
            self._features(rows.next_inputs, rows),
            *map(policy.tensor, (rows.actions, returns, rows.discounts, noise)),
        )
        for part in zip(*(column.split(settings.minibatch) for column in columns), strict=True):
            # Both gradients are taken at the present weights, so a second core can take one.
            for_actor = None
            latents = self.online.encoder(part[0])
            if self._actor_is_due:
                for_actor = helper_thread().submit(
                    self._actor_gradient, latents.detach(), *part[1:3]
                )
            loss = self._critic_loss(latents, self.target.encoder(part[3]), *part[4:])
            of_critic = torch.autograd.grad(loss, self._critic_weights)
            of_actor: Gradients = ()
            if for_actor:
                of_actor, *shown = for_actor.result()
                figures.append(torch.stack([loss.detach(), *shown]))
            self._apply_gradients(of_actor, of_critic)
        return figures

    def _critic_loss(
        self,
        features: Tensor,
        next_features: Tensor,
        actions: Tensor,
        returns: Tensor,
        discounts: Tensor,
        noise: Tensor,
    ) -> Tensor:
        next_actions = self.target.actor(next_features)
        if self.settings.target_noise:
            noise = noise.clamp(-SMOOTHING_CLIP, SMOOTHING_CLIP)
            next_actions = (next_actions + noise).clamp(-1, 1)
        next_values = self.target.values(next_features, next_actions)
        targets = q_targets(returns, discounts, next_values, self._bounds)
        return (self.online.values(features, actions) - targets[:, None]).square().mean()

    def _actor_gradient(
        self, features: Tensor, demonstrated: Tensor, imitation: Tensor
    ) -> tuple[Gradients, Tensor, Tensor]:
        unsquashed = self.policy.unsquashed(features)
        actions = unsquashed.tanh()
        values = self.online.first_output(features, actions)
        loss = actor_loss(values, unsquashed, self.settings.action_penalty)
        if self._imitation_weight():
            loss = loss + imitation_loss(actions, demonstrated, imitation)
        gradients = torch.autograd.grad(loss, self._actor_weights)
        return gradients, values.detach().mean(), actions.detach().abs().mean()

    def adopt_policy(self) -> None:
        """Act with it from the first step."""
        super().adopt_policy()
        self.behaviour.adopt_policy()

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._steps = self.behaviour.steps


class Ddpg(DeterministicLearner):
    """Deep deterministic policy gradient (Lillicrap et al. 2016), with hindsight experience replay
    (Andrychowicz et al. 2017) or a reward machine's counterfactual replay."""

    settings: DdpgSettings

    def __init__(self, policy: PolicyNetwork, settings: DdpgSettings, setup: TrainingSetup) -> None:
        super().__init__(policy, settings, setup)
        self._hindsight = self._relabelling(settings, setup)
        counterfactual = settings.counterfactual
        self._machine = machine_of(setup.world, "counterfactual") if counterfactual else None

    def sample(self, count: int) -> tuple[Replayed, Bools]:
        rows, goals, is_demonstration = self._hindsight.draw(count, self._steps, self.rng)
        buffer, machine, steps = self.buffer, self._machine, self.settings.n_step
        if machine is None:
            return buffer.replay(rows, goals, self.rules, steps, self.discount), is_demonstration
        first = self.rng.integers(len(machine), size=count)
        replayed = counterfactual_replay(buffer, rows, first, machine, self.rules, steps)
        return replayed, is_demonstration

    def _imitation_weight(self) -> float:
        half_lives = self._steps / (self.settings.imitation_half_life or np.inf)
        return self.settings.imitation * 0.5**half_lives
