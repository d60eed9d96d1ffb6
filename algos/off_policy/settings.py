"""The settings of the learners that replay. They load no torch."""

from dataclasses import dataclass
from typing import Literal

from goal_curriculum.algos.buffers.settings import HindsightSettings
from goal_curriculum.algos.networks.settings import NetworkSection
from goal_curriculum.algos.on_policy.settings import CriticSettings
from goal_curriculum.core.sections import Section, bounded


@dataclass(frozen=True, kw_only=True)
class AcerSettings(CriticSettings):
    """Actor-critic with experience replay (Wang et al. 2017)."""

    replay_ratio: float = bounded(2.0, 0, 1000)
    """The mean number of replayed batches after each new one."""
    minibatches: int = bounded(2, 1, 1000)
    """Gradient steps on each batch, new or replayed. Each has the segments of some simulations."""
    buffer_steps: int = bounded(50_000, 0, 10**8)
    """Steps that can be replayed. The oldest leave."""
    warmup_steps: int = bounded(10_000, 0, 10**8)
    """Steps before the first replay."""
    max_ratio: float = bounded(10.0, 1e-8, 10_000)
    """c. An importance ratio counts up to this, and the critic stands in for the rest."""
    trust_region: float = bounded(1.0, 0, 1000)
    """δ, how fast a step may raise the KL divergence from the average policy."""
    polyak: float = bounded(0.99, 0, 1)
    """The share of itself that the average policy keeps at each gradient step."""
    learning_rate: float = bounded(2e-3, 1e-8, 10_000)
    """Adam's step size for the policy."""
    entropy_weight: float = bounded(0.01, 0, 1000)
    """Entropy coefficient. It needs learned noise, or discrete actions."""
    max_gradient: float = bounded(10.0, 1e-8, 10_000)
    """Gradient-norm clip: longer gradients are cut to this length."""


@dataclass(frozen=True, kw_only=True)
class NoiseSettings(Section):
    """How a deterministic policy explores."""

    warmup_steps: int = bounded(2000, 0, 10**9)
    """Steps of wholly random actions before the first update."""
    random_share: float = bounded(0.3, 0, 1)
    """ε, the share of later actions that are wholly random."""
    random_hold: int = bounded(1, 1, 1000)
    """Each random action is repeated for 1 to this many steps, which carries it further."""
    action_noise: Literal["gaussian", "ou"] = "gaussian"
    """What is added to the others, at the scale of policy.initial_std: independent noise, or an
    Ornstein-Uhlenbeck process that keeps its direction for a while."""
    ou_theta: float = bounded(0.15, 0, 1)
    """How strongly that process is drawn back to zero."""
    ou_dt: float = bounded(1.0, 0, 1)
    """Its time per step."""
    parameter_noise: float = bounded(0.0, 0, 100)
    """Act with weights that have noise of this deviation, drawn anew each iteration. 0 is off.
    It works best with policy.layer_norm."""
    parameter_noise_target: float = bounded(0.0, 0, 100)
    """Adapt that deviation so that it moves the actions by this distance. 0 keeps it."""


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(NetworkSection):
    """What DDPG, HRM and SAC share: the replay buffer, the critic and the target networks."""

    batch_steps: int = bounded(200, 1, 100_000)
    """New steps per iteration, rounded up to a whole number for each simulation."""
    updates_per_step: float = bounded(0.4, 1e-8, 100)
    """Gradient steps for each new step."""
    minibatch: int = bounded(256, 2, 65_536)
    """Replayed rows per gradient step."""
    buffer_steps: int = bounded(500_000, 1, 10**8)
    """Rows in the replay buffer. The oldest leave."""
    discount: float = bounded(0.98, 0, 0.9999)
    """γ. A reward 1 / (1 - γ) steps away counts about a third."""
    scale_rewards: bool = False
    """The critic counts rewards in units of the returns' running size, whatever their own scale."""
    n_step: int = bounded(1, 1, 100)
    """Real steps in a target before the critic takes over. More carry a success back sooner, but
    blame the policy for the noise in them."""
    value_hidden: tuple[int, ...] = (128, 128)
    """Hidden layers of the critic."""
    learning_rate: float = bounded(1e-3, 1e-8, 100)
    """Adam's step size for the actor."""
    value_learning_rate: float = bounded(1e-3, 1e-8, 100)
    """The same for the critic."""
    actor_every: int = bounded(1, 1, 100)
    """The critic's gradient steps for each of the actor's."""
    target_every: int = bounded(20, 1, 100_000)
    """Gradient steps between two moves of the target networks."""
    polyak: float = bounded(0.95, 0, 0.9999)
    """The share of itself that a target network keeps in a move. 0 copies."""
    clip_returns: bool = True
    """Keep the next state's value within what the environment's rewards allow."""
    double_critic: bool = False
    """Train two critics, and take the lower one's value in targets."""


@dataclass(frozen=True, kw_only=True)
class DeterministicSettings(NoiseSettings, ReplaySettings):
    """What DDPG and HRM share besides."""

    action_penalty: float = bounded(1.0, 0, 1000)
    """Weight of the mean squared action, against Q. Scale it with the range of the returns.
    It also weighs the cost that keeps the actor's tanh from saturating."""
    target_noise: float = bounded(0.0, 0, 1000)
    """Deviation of the noise on a target's action, which smooths the critic. 0 is off."""


@dataclass(frozen=True, kw_only=True)
class DdpgSettings(HindsightSettings, DeterministicSettings):
    """DDPG (Lillicrap et al. 2016) with hindsight replay (Andrychowicz et al. 2017)."""

    imitation: float = bounded(0.0, 0, 1000)
    """Weight of a loss that has the actor repeat the actions that led to a hindsight goal. It
    guides the actor while the critic knows little. 0 is off."""
    imitation_half_life: int = bounded(0, 0, 10**12)
    """Steps after which that weight has halved, since it also copies the noise. 0 keeps it."""
    counterfactual: bool = False
    """With a reward machine, replay each step as if it had been taken in any of its states."""


@dataclass(frozen=True, kw_only=True)
class HrmSettings(DeterministicSettings):
    """Options for a reward machine's edges, learned by DDPG (Toro Icarte et al. 2022)."""

    random_options: float = bounded(0.1, 0, 1)
    """The share of options that are chosen at random in training."""


@dataclass(frozen=True, kw_only=True)
class SacSettings(HindsightSettings, ReplaySettings):
    """Soft actor-critic (Haarnoja et al. 2018), made for sparse success on a CPU."""

    target_std: float = bounded(0.1, 1e-3, 0.45)
    """The target entropy, as that of a Gaussian with this deviation in each action. For discrete
    actions it is the share of choices that are not the likeliest. The temperature adapts to it."""
    noise_correlation: float = bounded(0.8, 0, 0.999)
    """Between the exploration noise of one step and the next. Correlated noise carries further."""
    success_share: float = bounded(0.375, 0, 0.9)
    """Of a minibatch, the share from successful episodes and the paths that a search has found."""
    search_updates: float = bounded(0.0, 0, 1000)
    """Gradient steps for each step of a search, whose branches are then replayed with hindsight
    goals. 0 leaves them out."""
    return_floor: float = bounded(0.8, 0, 1)
    """A successful step's target is at least this share of the return that followed it."""
    self_imitation: float = bounded(0.3, 0, 1000)
    """Weight of a loss that has the actor repeat successful actions that did as well as the critic
    expects of the policy."""
