"""Deep deterministic policy gradient (Lillicrap et al. 2016), with hindsight experience replay
(Andrychowicz et al. 2017)."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from goal_curriculum.algos.buffers.replay import Replayed
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.off_policy.base import Minibatches, ReplayLearner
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

    def _replayed(self, minibatches: int) -> Minibatches:
        tensor, settings = self.policy.tensor, self.settings
        rows, is_demonstration = self.sample(minibatches * settings.minibatch)
        noise = self.rng.normal(0, settings.target_noise, rows.actions.shape)
        later = self.target.encoder(self._features(rows.next_inputs, rows))
        next_actions = self.target.actor(later)
        if settings.target_noise:
            smoothed = next_actions + tensor(noise).clamp(-SMOOTHING_CLIP, SMOOTHING_CLIP)
            next_actions = smoothed.clamp(-1, 1)
        targets = q_targets(
            tensor(rows.returns / unit_of(self.reward_scale)),
            tensor(rows.discounts),
            self.target.values(later, next_actions),
            self._bounds,
        )
        imitated = tensor(rows.mean_actions), tensor(self._imitation_weight() * is_demonstration)
        features = self._features(rows.inputs, rows)
        return Minibatches(features, tensor(rows.actions), targets, imitated)

    def _critic_loss(self, latents: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        return (self.online.values(latents, actions) - targets[:, None]).square().mean()

    def _actor_gradient(self, latents: Tensor, *columns: Tensor) -> tuple[Gradients, list[Tensor]]:
        unsquashed = self.policy.unsquashed(latents)
        actions = unsquashed.tanh()
        values = self.online.first_output(latents, actions)
        loss = actor_loss(values, unsquashed, self.settings.action_penalty)
        if self._imitation_weight():
            loss = loss + imitation_loss(actions, *columns)
        gradients = torch.autograd.grad(loss, self._actor_weights)
        return gradients, [values.detach().mean(), actions.detach().abs().mean()]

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
