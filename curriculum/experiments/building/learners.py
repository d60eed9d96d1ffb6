"""The learners and added rewards that settings can name. An entry joins the contract tests."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from goal_curriculum.algos.gail import BayesianGailSettings, GailSettings
from goal_curriculum.algos.off_policy.acer import Acer, AcerSettings
from goal_curriculum.algos.off_policy.ddpg import Ddpg, DdpgSettings
from goal_curriculum.algos.off_policy.hrm import Hrm, HrmSettings
from goal_curriculum.algos.on_policy.bgpo import Bgpo, BgpoSettings, VrBgpoSettings
from goal_curriculum.algos.on_policy.copos import Copos, CoposSettings
from goal_curriculum.algos.on_policy.ppo import Ppo, PpoSettings
from goal_curriculum.algos.on_policy.trpo import Trpo, TrpoSettings
from goal_curriculum.core.learning import Learner


class LearnerEntry(NamedTuple):
    build: Callable[..., Learner]
    """From the policy, the settings, a seed, the world, the rules and the simulations' number."""
    settings: type
    summary: str
    family: Literal["trpo", "ddpg"]
    """The learner whose kind of policy it trains, and whose tuned settings it shares."""
    defaults: Mapping[str, Any] = {}
    """Its own layer of settings, over a task's."""
    networks: tuple[str, ...] = ("none",)
    """The kinds of `policy.recurrence` that it can train, and `camera` if it can train that."""


class AddedRewardEntry(NamedTuple):
    settings: type
    summary: str


def _stochastic(kind: Callable[..., Learner]) -> Callable[..., Learner]:
    return lambda policy, settings, seed, world, rules, simulations: kind(
        policy, settings, seed, rules.return_range(settings.discount), simulations
    )


LEARNERS = {
    "trpo": LearnerEntry(
        _stochastic(Trpo), TrpoSettings, "trust region policy optimisation", "trpo"
    ),
    "ppo": LearnerEntry(
        _stochastic(Ppo),
        PpoSettings,
        "proximal policy optimisation, with ten objectives and self-imitation",
        "trpo",
        networks=("none", "lstm", "qmdp", "camera"),
    ),
    "copos": LearnerEntry(
        _stochastic(Copos),
        CoposSettings,
        "TRPO's natural gradient, with a bound on the entropy lost",
        "trpo",
        {"policy.std": "learned"},
    ),
    "bgpo": LearnerEntry(_stochastic(Bgpo), BgpoSettings, "mirror descent with momentum", "trpo"),
    "vr-bgpo": LearnerEntry(
        _stochastic(Bgpo), VrBgpoSettings, "the same, with less variance", "trpo"
    ),
    "acer": LearnerEntry(
        _stochastic(Acer), AcerSettings, "actor-critic with experience replay", "trpo"
    ),
    "ddpg": LearnerEntry(
        Ddpg,
        DdpgSettings,
        "deterministic policy gradient with hindsight replay",
        "ddpg",
        networks=("none", "camera"),
    ),
    "hrm": LearnerEntry(
        Hrm,
        HrmSettings,
        "an option for each edge of a reward machine, learned by DDPG",
        "ddpg",
        {"policy.recurrence": "options"},
        networks=("options",),
    ),
}

FAMILY_DEFAULTS: dict[str, dict[str, Any]] = {
    "trpo": {
        "steps": 2_000_000,
        "simulations": 64,
        "evaluate_every": 0,
        "policy.initial_std": 0.5,
        "trpo.batch_steps": 6400,
        "trpo.discount": 0.98,
    },
    "ddpg": {
        "steps": 500_000,
        "simulations": 16,
        "evaluate_every": 0,
        "policy.hidden": [128, 128],
        "policy.initial_std": 0.3,
        "ddpg.batch_steps": 800,
        "ddpg.updates_per_step": 0.1,
        "ddpg.discount": 0.99,
        "ddpg.n_step": 5,
        "ddpg.action_penalty": 0.02,
        "ddpg.polyak": 0.8,
        "ddpg.action_noise": "ou",
        "ddpg.random_share": 0.1,
    },
}
"""A family's layer of settings, for a task that was tuned for the other."""

ADDED_REWARDS = {
    "gail": AddedRewardEntry(GailSettings, "for acting as demonstrations do"),
    "bgail": AddedRewardEntry(BayesianGailSettings, "the same, from several discriminators"),
}
