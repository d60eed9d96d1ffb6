"""The learners and added rewards that settings can name. An entry joins the contract tests."""

import pkgutil
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from goal_curriculum.algos.imitation.settings import BayesianGailSettings, GailSettings
from goal_curriculum.algos.off_policy.settings import (
    AcerSettings,
    DdpgSettings,
    HrmSettings,
    SacSettings,
)
from goal_curriculum.algos.on_policy.settings import (
    BgpoSettings,
    CoposSettings,
    PpoSettings,
    TrpoSettings,
    VrBgpoSettings,
)
from goal_curriculum.core.learning import Learner, TrainingSetup
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rules import GoalRules


class LearnerEntry(NamedTuple):
    """A learner that settings can name: where its class is, its settings, and what it supports."""

    path: str
    """module:class, within `algos`. It is imported when a run needs it, since that loads torch."""
    settings: type
    summary: str
    family: Literal["trpo", "ddpg"]
    """The learner whose kind of policy it trains, and whose tuned settings it shares."""
    defaults: Mapping[str, Any] = {}
    """Its own layer of settings, over an environment's."""
    networks: tuple[str, ...] = ("none",)
    """The kinds of `policy.recurrence` that it can train, and `camera` if it can train that."""
    takes_added_reward: bool = True
    """False for a learner that computes its rewards anew in replay."""
    needs_reward_machine: bool = False
    draws_choices: bool = False
    """Although of DDPG's family, it draws discrete actions from a softmax."""
    replays_demonstrations: bool = False
    """It is a `DemonstrationLearner`."""

    def is_bounded(self, categorical: bool) -> bool:
        """Whether its policy ends in tanh."""
        return self.family == "ddpg" and not (categorical and self.draws_choices)

    def build(
        self,
        policy: Any,
        settings: Any,
        seed: np.random.SeedSequence,
        world: World,
        rules: GoalRules,
        simulations: int,
        cores: int = 2,
    ) -> Learner:
        kind = pkgutil.resolve_name(f"goal_curriculum.algos.{self.path}")
        return kind(policy, settings, TrainingSetup(world, rules, simulations, seed, cores > 1))


class AddedRewardEntry(NamedTuple):
    """An added reward that settings can name: its settings class and a one-line summary."""

    settings: type
    summary: str


LEARNERS = {
    "trpo": LearnerEntry(
        "on_policy.trpo:Trpo", TrpoSettings, "trust region policy optimisation", "trpo"
    ),
    "ppo": LearnerEntry(
        "on_policy.ppo:Ppo",
        PpoSettings,
        "proximal policy optimisation, with ten objectives and self-imitation",
        "trpo",
        networks=("none", "lstm", "qmdp", "camera"),
    ),
    "copos": LearnerEntry(
        "on_policy.copos:Copos",
        CoposSettings,
        "TRPO's natural gradient, with a bound on the entropy lost",
        "trpo",
        {"policy.std": "learned"},
    ),
    "bgpo": LearnerEntry(
        "on_policy.bgpo:Bgpo", BgpoSettings, "mirror descent with momentum", "trpo"
    ),
    "vr-bgpo": LearnerEntry(
        "on_policy.bgpo:Bgpo", VrBgpoSettings, "the same, with less variance", "trpo"
    ),
    "acer": LearnerEntry(
        "off_policy.acer:Acer", AcerSettings, "actor-critic with experience replay", "trpo"
    ),
    "ddpg": LearnerEntry(
        "off_policy.ddpg:Ddpg",
        DdpgSettings,
        "deterministic policy gradient with hindsight replay",
        "ddpg",
        networks=("none", "camera"),
        takes_added_reward=False,
    ),
    "sac": LearnerEntry(
        "off_policy.sac:Sac",
        SacSettings,
        "soft actor-critic, with replay of successes and hindsight",
        "ddpg",
        {
            "policy.std": "learned",
            "policy.layer_norm": True,
            "policy.differences": 24,
            "policy.initial_std": 0.4,
            "policy.min_input_std": 0.05,
            "sac.actor_every": 2,
            "sac.minibatch": 128,
            "sac.batch_steps": 256,
            "sac.updates_per_step": 0.25,
            "sac.n_step": 4,
            "sac.target_every": 8,
            "sac.polyak": 0.9,
        },
        networks=("none", "camera"),
        takes_added_reward=False,
        draws_choices=True,
        replays_demonstrations=True,
    ),
    "hrm": LearnerEntry(
        "off_policy.hrm:Hrm",
        HrmSettings,
        "an option for each edge of a reward machine, learned by DDPG",
        "ddpg",
        {"policy.recurrence": "options"},
        networks=("options",),
        takes_added_reward=False,
        needs_reward_machine=True,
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
"""A family's layer of settings, for an environment that was tuned for the other."""

ADDED_REWARDS = {
    "gail": AddedRewardEntry(GailSettings, "for acting as demonstrations do"),
    "bgail": AddedRewardEntry(BayesianGailSettings, "the same, from several discriminators"),
}
