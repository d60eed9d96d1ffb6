"""Trust region policy optimisation (Schulman et al. 2015)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from goal_curriculum.algos.advantages import explained_variance, gae, relative_advantages
from goal_curriculum.algos.baselines import (
    Baseline,
    BoundedBaseline,
    ConstantBaseline,
    LinearBaseline,
    MlpBaseline,
)
from goal_curriculum.algos.natural_gradient import (
    assign,
    conjugate_gradient,
    fisher_product,
    flatten,
    trust_region_step,
)
from goal_curriculum.algos.networks import all_finite, helper_thread, load_weights, weights_of
from goal_curriculum.algos.policy import GaussianPolicy, check_hidden
from goal_curriculum.core.arrays import Floats, Ints, Snapshot
from goal_curriculum.core.errors import require_between
from goal_curriculum.core.protocols import Transitions

BACKTRACK_RATIO = 0.8
MAX_BACKTRACKS = 15


@dataclass(frozen=True, kw_only=True)
class TrpoSettings:
    """Trust region policy optimisation."""

    batch_steps: int = 16_384
    """Steps per update, rounded up to a whole number for each simulation."""
    max_kl: float = 0.02
    """How far one update may move the policy, as a mean KL divergence."""
    mean_penalty: float = 0.015
    """Weight of the squared mean action, against standardised advantages. It keeps the mean near
    the action limits: far beyond them, clipping would remove all the noise."""
    discount: float = 0.997
    """γ. A reward 1 / (1 - γ) steps away counts about a third."""
    gae_lambda: float = 0.97
    """λ. At 1 advantages rest on real returns alone; lower values lean on the baseline."""
    baseline: Literal["mlp", "bounded", "linear", "constant"] = "mlp"
    """The value estimate. bounded is mlp, kept within the returns' range where the reward is only
    paid at the goal. The two simple ones need λ near 1 and long stretches per simulation."""
    relative_floor: float = 0.0
    """Divide each advantage by its state's value plus this, so that states far from the goal count
    as much as near ones. 0 is off."""
    value_hidden: tuple[int, ...] = (64, 64)
    """Hidden layers of the MLP baseline."""
    value_learning_rate: float = 3e-3
    """Adam's step size for the MLP baseline."""
    value_epochs: int = 2
    """Passes of the MLP baseline over each batch."""
    cg_iterations: int = 10
    """Conjugate gradient iterations for the natural gradient."""
    damping: float = 0.01
    """Added to the Fisher matrix's diagonal, which keeps the step off its flat directions."""
    fisher_share: float = 0.0625
    """Share of the batch that estimates the Fisher matrix. The KL bound is checked on all of it."""

    def __post_init__(self) -> None:
        require_between(2, 2_000_000, self, "batch_steps")
        require_between(0, 1, self, "discount", "gae_lambda", "mean_penalty")
        require_between(0, 10**6, self, "relative_floor")
        require_between(1e-8, 10, self, "max_kl", "damping", "value_learning_rate")
        require_between(1e-3, 1, self, "fisher_share")
        require_between(1, 1000, self, "value_epochs", "cg_iterations")
        check_hidden("value_hidden", self.value_hidden)


class Trpo:
    """Each update solves, for advantages A and the policy's mean action μ:

    maximise    mean(π(a|s) / π_old(a|s) · A) − mean_penalty · mean(μ²)
    subject to  mean KL(π_old ‖ π) ≤ max_kl
    """

    diagnostics: tuple[str, ...] = (
        "kl",
        "surrogate_gain",
        "backtracks",
        "explained_variance",
        "action_std",
    )

    def __init__(
        self,
        policy: GaussianPolicy,
        settings: TrpoSettings,
        seed: np.random.SeedSequence,
        return_range: tuple[float, float] = (-np.inf, np.inf),
    ) -> None:
        self.policy, self.settings = policy, settings
        self.batch_steps, self.discount = settings.batch_steps, settings.discount
        self.rng, baseline_rng = map(np.random.default_rng, seed.spawn(2))
        self.baseline = _make_baseline(policy, settings, baseline_rng, return_range)
        self._parameters = [p for p in policy.parameters() if p.requires_grad]
        self._helper = helper_thread()

    @property
    def explorer(self) -> GaussianPolicy:
        return self.policy

    def values(self, inputs: Floats) -> Floats:
        return self._predict(self.policy.features(inputs), np.zeros(len(inputs)))

    def _predict(self, features: Tensor, clock: Ints | Floats) -> Floats:
        return self.baseline.predict(features, self.policy.tensor(clock)).cpu().numpy()

    def update(self, batch: Transitions) -> dict[str, float]:
        kept = ~batch.diverged
        if kept.sum() < 2:
            return {}
        raw_inputs, tensor = batch.inputs[kept], self.policy.tensor
        inputs, clock = self.policy.features(raw_inputs), batch.clock[kept]
        values = np.zeros(kept.shape)
        values[kept] = self._predict(inputs, clock)
        advantages = gae(
            batch.rewards,
            values,
            self._next_values(batch, values),
            batch.terminated,
            batch.truncated,
            batch.diverged,
            discount=self.settings.discount,
            gae_lambda=self.settings.gae_lambda,
        )[kept]
        returns = advantages + values[kept]
        if self.settings.relative_floor:
            advantages = relative_advantages(advantages, values[kept], self.settings.relative_floor)
        standardised = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        def fit_the_rest() -> None:
            self.baseline.fit(inputs, tensor(clock), tensor(returns))
            self.policy.normaliser.update(tensor(raw_inputs))

        # The policy step reads only `inputs`, scaled as when the actions were drawn, so a second
        # core can do the rest meanwhile.
        fitting = self._helper.submit(fit_the_rest)
        diagnostics = self.improve_policy(inputs, tensor(batch.actions[kept]), tensor(standardised))
        fitting.result()
        return diagnostics | {"explained_variance": explained_variance(values[kept], returns)}

    def _next_values(self, batch: Transitions, values: Floats) -> Floats:
        """V(sₜ₊₁). Within an episode it is the next row of `values`; only the rest is computed."""
        next_values = np.roll(values, -1, axis=0)
        unknown = batch.truncated | np.roll(batch.diverged, -1, axis=0)
        unknown[-1] = True
        features = self.policy.features(batch.next_inputs[unknown])
        next_values[unknown] = self._predict(features, batch.clock[unknown] + 1)
        return next_values

    def improve_policy(
        self, inputs: Tensor, actions: Tensor, advantages: Tensor
    ) -> dict[str, float]:
        """Gradient, natural direction, step size, line search."""
        settings, parameters = self.settings, self._parameters
        current = self.policy(inputs)
        log_prob = current.log_prob(actions)
        penalty = settings.mean_penalty * current.mean.square().mean()
        objective = (log_prob * advantages).mean() - penalty
        gradient = flatten(torch.autograd.grad(objective, parameters))
        old, old_log_prob = current.detach(), log_prob.detach()

        sample_size = max(1, round(settings.fisher_share * len(inputs)))
        sample = torch.from_numpy(self.rng.choice(len(inputs), sample_size, replace=False))
        fisher = fisher_product(self.policy(inputs[sample]), parameters, settings.damping)
        direction = conjugate_gradient(fisher, gradient, settings.cg_iterations)
        step = trust_region_step(direction, fisher, settings.max_kl)

        with torch.no_grad():
            start = flatten(parameters)
            for backtracks in range(MAX_BACKTRACKS):
                assign(parameters, start + BACKTRACK_RATIO**backtracks * step)
                new = self.policy(inputs)
                ratio = torch.exp(new.log_prob(actions) - old_log_prob)
                relief = penalty - settings.mean_penalty * new.mean.square().mean()
                gain = (((ratio - 1) * advantages).mean() + relief).item()
                kl = old.kl_to(new).mean().item()
                if gain > 0 and kl <= settings.max_kl:  # False for NaN too.
                    break
            else:
                assign(parameters, start)
                gain, kl, backtracks = 0.0, 0.0, MAX_BACKTRACKS
        std = old.log_std.exp().mean().item()
        return {"kl": kl, "surrogate_gain": gain, "backtracks": backtracks, "action_std": std}

    def adopt_policy(self) -> None:
        """The trust region protects it while the baseline catches up."""

    def is_finite(self) -> bool:
        return all_finite(self.snapshot())

    def snapshot(self) -> Snapshot:
        return {
            "policy": weights_of(self.policy),
            "baseline": self.baseline.snapshot(),
            "rng": self.rng.bit_generator.state,
        }

    def restore(self, snapshot: Snapshot) -> None:
        load_weights(self.policy, snapshot["policy"])
        self.baseline.restore(snapshot["baseline"])
        self.rng.bit_generator.state = snapshot["rng"]


def _make_baseline(
    policy: GaussianPolicy,
    settings: TrpoSettings,
    rng: np.random.Generator,
    return_range: tuple[float, float],
) -> Baseline:
    if settings.baseline == "constant":
        return ConstantBaseline()
    if settings.baseline == "linear":
        return LinearBaseline(policy.feature_size)
    sizes = [policy.feature_size, *settings.value_hidden]
    fitting, (low, top) = (settings.value_learning_rate, settings.value_epochs), return_range
    if settings.baseline == "bounded" and low == 0 < top < np.inf:
        return BoundedBaseline(top, sizes, "relu", *fitting, rng, policy.device)
    return MlpBaseline(sizes, "relu", *fitting, rng, policy.device)
