"""What the learners of a stochastic policy share: the critic, the advantages, the normaliser."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from goal_curriculum.algos.networks.distributions import Distribution, Gaussian
from goal_curriculum.algos.networks.layers import (
    Activation,
    all_finite,
    helper_thread,
    load_weights,
    weights_of,
)
from goal_curriculum.algos.networks.policy import PolicyNetwork, check_hidden
from goal_curriculum.algos.on_policy.baselines import (
    Baseline,
    BoundedBaseline,
    ConstantBaseline,
    LinearBaseline,
    MlpBaseline,
)
from goal_curriculum.algos.returns import explained_variance, gae, relative_advantages
from goal_curriculum.core.arrays import Floats, Ints, Snapshot
from goal_curriculum.core.errors import require
from goal_curriculum.core.learning import Transitions
from goal_curriculum.core.sections import Section, bounded

UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True, kw_only=True)
class CriticSettings(Section):
    batch_steps: int = bounded(16_384, 2, 2_000_000)
    """Steps per update, rounded up to a whole number for each simulation."""
    mean_penalty: float = bounded(0.015, 0, 1)
    """Weight of the squared mean action, against standardised advantages. It keeps the mean near
    the action limits: far beyond them, clipping would remove all the noise."""
    discount: float = bounded(0.997, 0, 1)
    """γ. A reward 1 / (1 - γ) steps away counts about a third."""
    baseline: Literal["mlp", "bounded", "linear", "constant"] = "mlp"
    """The value estimate. bounded is mlp, kept within the returns' range where the reward is only
    paid at the goal. The two simple ones need λ near 1 and long stretches per simulation."""
    relative_floor: float = bounded(0.0, 0, 10**6)
    """Divide each advantage by its state's value plus this, so that states far from the goal count
    as much as near ones. 0 is off."""
    value_hidden: tuple[int, ...] = (64, 64)
    """Hidden layers of the MLP baseline."""
    value_activation: Activation = "relu"
    """What follows each of them. In a long run most ReLUs of the last one can die; leaky ones pass
    a tenth of a negative input, and cannot."""
    value_learning_rate: float = bounded(3e-3, 1e-8, 10)
    """Adam's step size for the MLP baseline."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_hidden("value_hidden", self.value_hidden)


@dataclass(frozen=True, kw_only=True)
class AdvantageSettings(CriticSettings):
    gae_lambda: float = bounded(0.97, 0, 1)
    """λ. At 1 advantages rest on real returns alone; lower values lean on the baseline."""


@dataclass(frozen=True, kw_only=True)
class FittedSettings(AdvantageSettings):
    value_epochs: int = bounded(2, 1, 1000)
    """Passes of the MLP baseline over each batch."""


class Estimates(NamedTuple):
    """For each step of a batch that did not diverge."""

    advantages: Floats
    returns: Floats
    values: Floats


def standardised(advantages: Floats) -> Floats:
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8)


def spread_of(distribution: Distribution) -> dict[str, float]:
    """The diagnostic that says how much a policy explores."""
    if isinstance(distribution, Gaussian):
        return {"action_std": distribution.log_std.exp().mean().item()}
    return {"entropy": distribution.entropy().mean().item()}


class StochasticLearner:
    """A subclass adds `update`, and names its `own_diagnostics`."""

    own_diagnostics: tuple[str, ...]
    pace = 1.0

    def __init__(
        self,
        policy: PolicyNetwork,
        settings: CriticSettings,
        seed: np.random.SeedSequence,
        return_range: tuple[float, float] = UNBOUNDED,
        simulations: int = 1,
    ) -> None:
        self.policy, self.settings = policy, settings
        self.explorer = policy.recalling(simulations)
        self.batch_steps, self.discount = settings.batch_steps, settings.discount
        spread = "entropy" if policy.choices else "action_std"
        self.diagnostics: tuple[str, ...] = (*self.own_diagnostics, "explained_variance", spread)
        self.rng, baseline_rng = map(np.random.default_rng, seed.spawn(2))
        self.baseline = _make_baseline(policy, settings, baseline_rng, return_range)
        self.weights = policy.trained_weights()

    def network_baseline(self) -> MlpBaseline:
        """For a learner that trains its critic in the same gradient steps as its policy."""
        require(
            isinstance(self.baseline, MlpBaseline),
            f"this learner needs baseline = mlp or bounded, not {self.settings.baseline}",
        )
        assert isinstance(self.baseline, MlpBaseline)
        return self.baseline

    @torch.no_grad()
    def values(self, inputs: Floats) -> Floats:
        return self.predict(self.policy.latents(inputs)[0], np.zeros(len(inputs)))

    def predict(self, latents: Tensor, clock: Ints | Floats) -> Floats:
        return self.baseline.predict(latents, self.policy.tensor(clock)).cpu().numpy()

    def mean_penalty(self, distribution: Distribution) -> Tensor:
        return self.settings.mean_penalty * distribution.outputs.square().mean()

    @torch.no_grad()
    def estimate(
        self, batch: Transitions, latents: Tensor, gae_lambda: float, memories: Tensor | None = None
    ) -> Estimates:
        """`latents` are of the steps that did not diverge, and `memories` follow every step."""
        kept = ~batch.diverged
        values = np.zeros(kept.shape)
        values[kept] = self.predict(latents, batch.clock[kept])
        # Within an episode V(sₜ₊₁) is the next row of `values`; only the rest is computed.
        next_values = np.roll(values, -1, axis=0)
        unknown = batch.truncated | np.roll(batch.diverged, -1, axis=0)
        unknown[-1] = True
        memory = None if memories is None else memories[torch.from_numpy(unknown)]
        next_latents = self.policy.latents(batch.next_inputs[unknown], memory)[0]
        next_values[unknown] = self.predict(next_latents, batch.clock[unknown] + 1)
        ends = batch.terminated, batch.truncated, batch.diverged
        advantages = gae(
            batch.rewards, values, next_values, *ends, discount=self.discount, gae_lambda=gae_lambda
        )[kept]
        returns = advantages + values[kept]
        if floor := self.settings.relative_floor:
            advantages = relative_advantages(advantages, values[kept], floor)
        return Estimates(advantages, returns, values[kept])

    def adopt_policy(self) -> None:
        """Its small steps protect a trained policy while the baseline catches up."""

    def is_finite(self) -> bool:
        return all_finite({"policy": weights_of(self.policy), "critic": self.baseline.snapshot()})

    def snapshot(self) -> Snapshot:
        return {
            "policy": weights_of(self.policy),
            "baseline": self.baseline.snapshot(),
            "rng": self.rng.bit_generator.state,
        } | ({"memory": self.explorer.memory.copy()} if self.policy.memory_size else {})

    def restore(self, snapshot: Snapshot) -> None:
        load_weights(self.policy, snapshot["policy"])
        self.baseline.restore(snapshot["baseline"])
        self.rng.bit_generator.state = snapshot["rng"]
        if self.policy.memory_size:
            self.explorer.memory[:] = snapshot["memory"]


class FittedLearner(StochasticLearner):
    """Its critic is fitted apart from the policy, so a subclass is only `improve_policy`."""

    settings: FittedSettings

    @torch.inference_mode(False)  # Self-play's Alice learns within a user's rollout.
    def update(self, batch: Transitions) -> dict[str, float]:
        kept, policy, tensor = ~batch.diverged, self.policy, self.policy.tensor
        if kept.sum() < 2:
            return {}
        raw_inputs = batch.inputs[kept]
        inputs = policy.features(raw_inputs)
        advantages, returns, values = self.estimate(batch, inputs, self.settings.gae_lambda)

        def fit_the_rest() -> None:
            self.baseline.fit(inputs, tensor(batch.clock[kept]), tensor(returns), self.pace)
            policy.learn_scaling(raw_inputs)

        # The policy step reads only `inputs`, scaled as when the actions were drawn, so a second
        # core can do the rest meanwhile.
        fitting = helper_thread().submit(fit_the_rest)
        actions = tensor(batch.actions[kept])
        diagnostics = self.improve_policy(inputs, actions, tensor(standardised(advantages)))
        fitting.result()
        return diagnostics | {"explained_variance": explained_variance(values, returns)}

    def improve_policy(
        self, inputs: Tensor, actions: Tensor, advantages: Tensor
    ) -> dict[str, float]:
        raise NotImplementedError


def _make_baseline(
    policy: PolicyNetwork,
    settings: CriticSettings,
    rng: np.random.Generator,
    return_range: tuple[float, float],
) -> Baseline:
    if settings.baseline == "constant":
        return ConstantBaseline()
    if settings.baseline == "linear":
        return LinearBaseline(policy.latent_size)
    low, top = return_range
    network = [policy.latent_size, *settings.value_hidden], settings.value_activation
    fitting = settings.value_learning_rate, getattr(settings, "value_epochs", 0)
    if settings.baseline == "bounded" and low == 0 < top < np.inf:
        return BoundedBaseline(top, *network, *fitting, rng, policy.device)
    return MlpBaseline(*network, *fitting, rng, policy.device)
