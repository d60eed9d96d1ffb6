"""What the learners of a stochastic policy share: the critic, the advantages, the normaliser."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from goal_curriculum.algos.buffers.reservoir import Reservoir
from goal_curriculum.algos.buffers.step_ring import StepRing
from goal_curriculum.algos.networks.distributions import Distribution, Gaussian
from goal_curriculum.algos.networks.layers import helper_thread
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.on_policy.baselines import (
    Baseline,
    BoundedBaseline,
    ConstantBaseline,
    LinearBaseline,
    MlpBaseline,
)
from goal_curriculum.algos.on_policy.held_actions import HoldingPolicy
from goal_curriculum.algos.on_policy.settings import CriticSettings, FittedSettings
from goal_curriculum.algos.returns import explained_variance, gae, relative_advantages
from goal_curriculum.algos.reward_scale import RewardScale, unit_of
from goal_curriculum.algos.state import all_finite
from goal_curriculum.core.arrays import Floats, Ints
from goal_curriculum.core.errors import InputError
from goal_curriculum.core.learning import TrainingSetup, Transitions
from goal_curriculum.core.state import Stateful, saved

KEPT_ANCHORS = 16
"""For each anchor of an update, the earlier states that are kept to draw it from."""


class Estimates(NamedTuple):
    """For each step of a batch that did not diverge."""

    advantages: Floats
    returns: Floats
    values: Floats


def standardised(advantages: Floats) -> Floats:
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8)


def exploration_figure(distribution: Distribution) -> dict[str, float]:
    """The diagnostic that says how much a policy explores."""
    if isinstance(distribution, Gaussian):
        return {"action_std": distribution.log_std.exp().mean().item()}
    return {"entropy": distribution.entropy().mean().item()}


class StochasticLearner(Stateful):
    """The base of the learners that sample their actions from the policy's own distribution.

    A subclass adds `update`, and names the figures that it adds in `extra_diagnostics`.
    """

    state_fields = "policy baseline rng reward_scale memory=explorer.memory"
    extra_diagnostics: tuple[str, ...]
    pace = 1.0

    def __init__(
        self, policy: PolicyNetwork, settings: CriticSettings, setup: TrainingSetup
    ) -> None:
        self.policy, self.settings, self._simulations = policy, settings, setup.simulations
        self.explorer = policy.actor(setup.simulations)
        self.batch_steps, self.discount = settings.batch_steps, settings.discount
        spread = "entropy" if policy.choices else "action_std"
        self.diagnostics: tuple[str, ...] = (*self.extra_diagnostics, "explained_variance", spread)
        self.rng, baseline_rng = map(np.random.default_rng, setup.seed.spawn(2))
        self.reward_scale, returns = None, setup.rules.return_range(self.discount)
        pays_goal_alone = returns == setup.rules.goal_return_range(self.discount)
        self._goal_reward = returns[1] if pays_goal_alone and setup.rules.ends_at_goal else np.nan
        if settings.scale_rewards:
            self.reward_scale = RewardScale(setup.simulations, self.discount)
            returns = -np.inf, np.inf
        self.baseline = self._make_baseline(baseline_rng, returns)
        self.weights = policy.trained_weights()

    def _make_baseline(self, rng: np.random.Generator, returns: tuple[float, float]) -> Baseline:
        policy, settings, (low, top) = self.policy, self.settings, returns
        if settings.baseline == "constant":
            return ConstantBaseline()
        if settings.baseline == "linear":
            return LinearBaseline(policy.latent_size)
        network = [policy.latent_size, *settings.value_hidden], settings.value_activation
        if settings.baseline == "bounded" and low == 0 < top < np.inf:
            return BoundedBaseline(top, *network, settings.value_learning_rate, rng, policy.device)
        return MlpBaseline(*network, settings.value_learning_rate, rng, policy.device)

    def step_ring(self, steps: int, row_size: int) -> StepRing:
        """A replay buffer of that many steps, or of one batch if that is more."""
        batch_length = -(-self.batch_steps // self._simulations)
        return StepRing(steps, self._simulations, batch_length, row_size)

    def network_baseline(self) -> MlpBaseline:
        """For a learner that trains its critic in the same gradient steps as its policy."""
        if not isinstance(self.baseline, MlpBaseline):
            raise InputError(
                f"this learner needs baseline = mlp or bounded, not {self.settings.baseline}"
            )
        return self.baseline

    @property
    def reward_unit(self) -> float:
        """What a value of 1 stands for in the critic. Buffers and `values` keep the env's units."""
        return unit_of(self.reward_scale)

    def learn_reward_scale(self, batch: Transitions) -> None:
        if self.reward_scale:
            self.reward_scale.add(batch)

    @torch.no_grad()
    def values(self, inputs: Floats) -> Floats:
        latents = self.policy.latents(inputs)[0]
        return self.reward_unit * self.predict(latents, np.zeros(len(inputs)))

    def predict(self, latents: Tensor, times: Ints | Floats) -> Floats:
        return self.baseline.predict(latents, self.policy.tensor(times)).cpu().numpy()

    def mean_penalty(self, distribution: Distribution) -> Tensor:
        return self.settings.mean_penalty * distribution.outputs.square().mean()

    @torch.no_grad()
    def estimate(
        self, batch: Transitions, latents: Tensor, gae_lambda: float, memories: Tensor | None = None
    ) -> Estimates:
        """`latents` are of the steps that did not diverge, and `memories` follow every step."""
        kept = ~batch.diverged
        values = np.zeros(kept.shape)
        values[kept] = self.predict(latents, batch.episode_step[kept])
        # Within an episode V(sₜ₊₁) is the next row of `values`; only the rest is computed.
        next_values = np.roll(values, -1, axis=0)
        unknown = batch.truncated | np.roll(batch.diverged, -1, axis=0)
        unknown[-1] = True
        memory = None if memories is None else memories[torch.from_numpy(unknown)]
        next_latents = self.policy.latents(batch.next_inputs[unknown], memory)[0]
        next_values[unknown] = self.predict(next_latents, batch.episode_step[unknown] + 1)
        # A critic can stay hopeful where every episode stalls, since it bootstraps from itself.
        told = self._goal_reward / self.reward_unit * self.discount**batch.steps_to_go
        next_values = np.where(np.isnan(told), next_values, told)
        ends = batch.terminated, batch.truncated, batch.diverged
        rewards = batch.rewards / self.reward_unit
        advantages = gae(
            rewards, values, next_values, *ends, discount=self.discount, gae_lambda=gae_lambda
        )[kept]
        returns = advantages + values[kept]
        if floor := self.settings.relative_floor:
            advantages = relative_advantages(advantages, values[kept], floor)
        return Estimates(advantages, returns, values[kept])

    def adopt_policy(self) -> None:
        """Its small steps protect a trained policy while the baseline catches up."""

    def is_finite(self) -> bool:
        return all_finite(saved(self.policy)) and all_finite(saved(self.baseline))


class FittedLearner(StochasticLearner):
    """Its critic is fitted apart from the policy, so a subclass is only `improve_policy`."""

    state_fields = "_held _earlier"
    settings: FittedSettings

    def __init__(
        self, policy: PolicyNetwork, settings: FittedSettings, setup: TrainingSetup
    ) -> None:
        super().__init__(policy, settings, setup)
        self._held = self._earlier = None
        if settings.action_hold > 1:
            holding = HoldingPolicy(policy, settings.action_hold)
            self.explorer = self._held = holding.actor(setup.simulations)
        if settings.anchors:
            self._earlier = Reservoir(KEPT_ANCHORS * settings.anchors, policy.sizes.inputs)
        self.anchors = policy.tensor(np.empty((0, policy.latent_size)))
        """The features of the present update's."""
        if isinstance(self.baseline, MlpBaseline):
            self.baseline.minibatch = settings.value_minibatch

    @torch.inference_mode(False)  # Self-play's Alice learns within a user's rollout.
    def update(self, batch: Transitions) -> dict[str, float]:
        kept, policy, tensor = ~batch.diverged, self.policy, self.policy.tensor
        is_decision = batch.episode_step % self.settings.action_hold == 0
        if (decided := kept & is_decision).sum() < 2:
            return {}
        self.learn_reward_scale(batch)
        inputs, rows = policy.features(batch.inputs[kept]), is_decision[kept]
        estimates = self.estimate(batch, inputs, self.settings.gae_lambda)
        advantages, returns, values = (each[rows] for each in estimates)
        raw_inputs, inputs = batch.inputs[decided], inputs[rows] if self._held else inputs
        if self._earlier:
            self._earlier.add(raw_inputs, self.rng)
            self.anchors = policy.features(self._earlier.draw(self.settings.anchors, self.rng))

        def fit_baseline_and_scaling() -> None:
            self._fit_baseline(inputs, tensor(batch.episode_step[decided]), tensor(returns))
            policy.learn_scaling(raw_inputs)

        # The policy step reads only `inputs`, scaled as when the actions were drawn, so a second
        # core can do the rest meanwhile.
        background = helper_thread().submit(fit_baseline_and_scaling)
        actions = tensor(batch.actions[decided])
        diagnostics = self.improve_policy(inputs, actions, tensor(standardised(advantages)))
        background.result()
        return diagnostics | {"explained_variance": explained_variance(values, returns)}

    def _fit_baseline(self, *columns: Tensor) -> None:
        """To inputs, times and returns, and at the anchors to its own present values."""
        if self._earlier:
            times = self.anchors.new_zeros(len(self.anchors))
            anchored = self.anchors, times, self.baseline.predict(self.anchors, times)
            columns = tuple(map(torch.cat, zip(columns, anchored, strict=True)))
        inputs, times, returns = columns
        self.baseline.fit(inputs, times, returns, self.settings.value_epochs, self.pace)

    def improve_policy(
        self, inputs: Tensor, actions: Tensor, advantages: Tensor
    ) -> dict[str, float]:
        """One update from the features, actions and standardised advantages of a batch."""
        raise NotImplementedError
