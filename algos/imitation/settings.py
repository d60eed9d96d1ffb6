"""The settings of the rewards that are learned from demonstrations. They load no torch."""

from dataclasses import dataclass, field
from typing import Literal

from goal_curriculum.algos.networks.settings import NetworkSection
from goal_curriculum.core.sections import bounded


@dataclass(frozen=True, kw_only=True)
class GailSettings(NetworkSection):
    """GAIL (Ho and Ermon 2016): an added reward from a network that tells the policy's steps from
    demonstrated ones."""

    demonstrations: str = field(default="", metadata={"copy_as": "imitated.npz"})
    """An .npz file with the states and actions of episodes, as `curriculum record` writes."""
    weight: float = bounded(0.01, 1e-8, 1000)
    """Of this reward on each step, against 1 for reaching the goal."""
    half_life: int = bounded(500_000, 0, 10**12)
    """Training steps after which the weight has halved. 0 keeps it."""
    form: Literal["cost", "bonus"] = "cost"
    """log D, which makes an early ending good; or -log(1 - D), which pays for lasting, and so
    for avoiding a goal that ends the episode."""
    discriminators: int = bounded(1, 1, 100)
    """The reward is their mean."""
    kernel: bool = True
    """Several move together, by Stein variational gradient descent. Otherwise each learns alone."""
    pooled: Literal["sum", "logsumexp"] = "sum"
    """How the log-likelihoods of several segments of steps are combined."""
    discriminator_hidden: tuple[int, ...] = (64, 64)
    """Their hidden layers."""
    discriminator_rate: float = bounded(1e-3, 1e-8, 1000)
    """Adam's step size for them."""
    discriminator_steps: int = bounded(2, 1, 100)
    """Their gradient steps for each batch."""


@dataclass(frozen=True, kw_only=True)
class BayesianGailSettings(GailSettings):
    """Bayesian GAIL (Jeon, Seo and Kim 2018): several such networks, samples from a posterior."""

    discriminators: int = 5
