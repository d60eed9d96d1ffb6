"""The settings of the on-policy learners. They load no torch."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from goal_curriculum.algos.networks.settings import Activation, NetworkSection
from goal_curriculum.core.errors import require
from goal_curriculum.core.sections import bounded


@dataclass(frozen=True, kw_only=True)
class CriticSettings(NetworkSection):
    """What the learners of a stochastic policy share: the batch, the discount and the critic."""

    batch_steps: int = bounded(16_384, 2, 2_000_000)
    """Steps per update, rounded up to a whole number for each simulation."""
    mean_penalty: float = bounded(0.015, 0, 1)
    """Weight of the squared mean action, against standardised advantages. It keeps the mean near
    the action limits: far beyond them, clipping would remove all the noise."""
    discount: float = bounded(0.997, 0, 1)
    """γ. A reward 1 / (1 - γ) steps away counts about a third."""
    scale_rewards: bool = False
    """The critic counts rewards in units of the returns' running size, whatever their own scale."""
    baseline: Literal["mlp", "bounded", "linear", "constant"] = "mlp"
    """The value estimate. bounded is mlp, kept within the returns' range where the reward is only
    paid at the goal. The two simple ones need λ near 1 and long segments per simulation."""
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


@dataclass(frozen=True, kw_only=True)
class AdvantageSettings(CriticSettings):
    """For a learner that uses generalised advantage estimates (Schulman et al. 2016)."""

    gae_lambda: float = bounded(0.97, 0, 1)
    """λ. At 1 advantages rest on real returns alone; lower values lean on the baseline."""


@dataclass(frozen=True, kw_only=True)
class FittedSettings(AdvantageSettings):
    """For a learner whose critic is fitted apart from its policy."""

    value_epochs: int = bounded(2, 1, 1000)
    """Passes of the MLP baseline over each batch."""
    value_minibatch: int = bounded(1024, 1, 2_000_000)
    """The rows in each of its gradient steps."""
    action_hold: int = bounded(1, 1, 1000)
    """In training, each drawn action is held for this many steps, and counts as one decision. The
    noise then carries a slow body further. Tests ask the policy at every step."""
    anchors: int = bounded(0, 0, 100_000)
    """States from earlier batches that join each update, against forgetting. The baseline keeps its
    values there, and a natural gradient avoids changing the actions. 0 is off."""


@dataclass(frozen=True, kw_only=True)
class TrpoSettings(FittedSettings):
    """Trust region policy optimisation (Schulman et al. 2015)."""

    max_kl: float = bounded(0.02, 1e-8, 10)
    """How far one update may move the policy, as a mean KL divergence."""
    cg_iterations: int = bounded(10, 1, 1000)
    """Conjugate gradient iterations for the natural gradient."""
    damping: float = bounded(0.01, 1e-8, 10)
    """Added to the Fisher matrix's diagonal, which keeps the step off its flat directions."""
    fisher_share: float = bounded(0.0625, 1e-3, 1)
    """Share of the batch that estimates the Fisher matrix. The KL bound is checked on all of it."""


@dataclass(frozen=True, kw_only=True)
class CoposSettings(TrpoSettings):
    """TRPO's natural gradient, with a bound on the entropy lost too (Pajarinen et al. 2019)."""

    entropy_loss: float = bounded(0.002, 0, 100)
    """β, the most entropy that one update may lose."""


@dataclass(frozen=True, kw_only=True)
class BgpoSettings(FittedSettings):
    """Mirror descent on a momentum estimate of the policy gradient (Huang et al. 2022)."""

    variance_reduced: ClassVar[bool] = False
    mirror: Literal["diag", "lp", "kl"] = "diag"
    """The mirror map: a scale for each weight as in Adam, the p-norm, or the KL divergence, under
    which no weight changes its sign or leaves zero."""
    norm: float = bounded(2.0, 1.1, 10)
    """p, for the map lp."""
    learning_rate: float = bounded(5e-4, 1e-8, 10_000)
    """λ, the size of a mirror step. The maps lp and kl need far more than diag."""
    epochs: int = bounded(2, 1, 1000)
    """Passes over each batch."""
    minibatches: int = bounded(4, 1, 1000)
    """Steps in each pass."""
    step_share: float = bounded(0.5, 1e-8, 1)
    """b. Step k moves the weights η = b / (1 + f k)^(1/2) of the way to the mirror step's."""
    step_decay: float = bounded(0.001, 0, 1)
    """f."""
    freshness: float = bounded(2.0, 1e-8, 10_000)
    """c. A new gradient has the share β = c η² of the estimate, from 0.3 to 1."""
    max_gradient: float = bounded(1.0, 1e-8, 10_000)
    """Gradient clip: no entry of the estimate passes this, or the gradient's norm."""


@dataclass(frozen=True, kw_only=True)
class VrBgpoSettings(BgpoSettings):
    """BGPO whose estimate is corrected for the last step, and whose η falls by the power 1/3."""

    variance_reduced: ClassVar[bool] = True


Objective = Literal[
    "clip",
    "adaptive_kl",
    "surreal_adapt",
    "surreal_clip",
    "a2c",
    "rollback",
    "trust_region",
    "trust_region_rollback",
    "truly",
    "trgppo",
]


OBJECTIVE_DEFAULTS: dict[str, dict[str, float]] = {
    "adaptive_kl": {"max_kl": 0.01},
    "surreal_adapt": {"max_kl": 0.015, "epochs": 10, "minibatches": 1},
    "surreal_clip": {"max_kl": 0.015, "epochs": 10, "minibatches": 1},
    "a2c": {"epochs": 1},
    "rollback": {"slope": 0.3},
    "trust_region": {"max_kl": 0.035},
    "trust_region_rollback": {"max_kl": 0.03, "slope": 0.05},
    "truly": {"max_kl": 0.03, "slope": 5.0},
}
"""What a setting of 0 stands for, under each objective."""


COMMON_DEFAULTS = {"max_kl": 0.0, "slope": 0.0, "epochs": 4, "minibatches": 4}


@dataclass(frozen=True, kw_only=True)
class PpoSettings(AdvantageSettings):
    """Proximal policy optimisation (Schulman et al. 2017)."""

    objective: Objective = "clip"
    """What keeps an update small."""
    clip: float = bounded(0.2, 1e-4, 0.99)
    """ε, how far a probability ratio may gain from moving away from 1."""
    max_kl: float = bounded(0.0, 0, 10_000)
    """The bound or target of an objective that uses the KL divergence. 0 is its default."""
    slope: float = bounded(0.0, 0, 10_000)
    """α, how strongly a rollback or Truly PPO pulls back. 0 is the objective's default."""
    epochs: int = bounded(0, 0, 10_000)
    """Passes over each batch. 0 is the objective's default: 4, but 1 for a2c, 10 for Surreal's."""
    minibatches: int = bounded(0, 0, 10_000)
    """Gradient steps in each pass. 0 is the objective's default: 4, but 1 for Surreal's."""
    learning_rate: float = bounded(1e-3, 1e-8, 10_000)
    """The step size for the policy, with its encoder and memory."""
    optimiser: Literal["adam", "rmsprop"] = "adam"
    """For policy and critic."""
    max_gradient: float = bounded(0.5, 1e-8, 10_000)
    """Gradient-norm clip. The policy's and the critic's gradients are clipped apart, unless the two
    share an encoder or a memory."""
    entropy_weight: float = bounded(0.0, 0, 10_000)
    """Entropy coefficient. It needs learned noise, or discrete actions."""
    value_weight: float = bounded(0.5, 0, 10_000)
    """Weight of the critic's loss, which matters where the two share an encoder or a memory."""
    belief_weight: float = bounded(0.0, 0, 10_000)
    """For QMDP-net: weight of a loss that teaches its filter where the robot really was."""
    value_clip: float = bounded(0.0, 0, 10_000)
    """The critic gains nothing by moving further than this in one update. 0 is off."""
    standardise: bool = True
    """Give each batch's advantages the mean 0 and the deviation 1."""
    schedule_bounds: bool = False
    """The run's schedule narrows clip and max_kl too."""
    self_imitation: int = bounded(0, 0, 1000)
    """Further gradient steps per batch, on earlier steps that went better than expected."""
    buffer_steps: int = bounded(200_000, 1, 10**8)
    """The steps that self-imitation keeps."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "max_kl", "slope":
            is_used = name in OBJECTIVE_DEFAULTS.get(self.objective, {})
            is_used |= (self.objective, name) == ("trgppo", "max_kl")
            require(
                is_used or not getattr(self, name),
                f"{name} has no effect under the objective {self.objective}",
            )

    def chosen(self, name: str) -> float:
        """The value of a field in which 0 stands for the objective's default."""
        return (
            getattr(self, name)
            or (COMMON_DEFAULTS | OBJECTIVE_DEFAULTS.get(self.objective, {}))[name]
        )
