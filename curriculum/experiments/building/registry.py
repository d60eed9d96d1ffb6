"""The parts that settings can name. An entry here joins the contract tests."""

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
from goal_curriculum.core.tasks import Part
from goal_curriculum.experiments.building import builders
from goal_curriculum.experiments.building.builders import (
    FixedSettings,
    ListSettings,
    TeacherSettings,
    UniformSettings,
)
from goal_curriculum.generators.archive.generator import ArchiveSettings
from goal_curriculum.generators.backplay import BackplaySettings
from goal_curriculum.generators.brownian import BrownianGenerator, BrownianSettings
from goal_curriculum.generators.frontier.generator import FrontierSettings
from goal_curriculum.generators.goal_gan import GoalGanSettings
from goal_curriculum.generators.hgg.generator import HggGenerator, HggSettings
from goal_curriculum.generators.hgg.hssgg import HssggGenerator, HssggSettings
from goal_curriculum.generators.learning_progress.alp_gmm import AlpGmmSettings
from goal_curriculum.generators.learning_progress.sagg_riac import SaggRiacSettings
from goal_curriculum.generators.mega import MegaGenerator, MegaSettings
from goal_curriculum.generators.oracle import OracleSettings
from goal_curriculum.generators.self_play import SelfPlaySettings


class Entry(NamedTuple):
    build: Callable[..., Any]
    settings: type
    summary: str
    only: Part | None = None
    """Set for a generator that can choose only starts, or only goals."""
    draws_tasks: bool = False
    """A generator whose tasks keep the starts of the task's own draws, or of a list."""
    restores: bool = False
    """It starts episodes or walks in states that no reset gave."""
    has_root: bool = True
    """If it `restores`: for starts it spreads from one goal's solved state."""

    @property
    def takes_own_tasks(self) -> bool:
        """It picks whole tasks from those of the env, and makes up neither part."""
        return self.draws_tasks and self.only is None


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


GENERATORS = {
    "frontier": Entry(
        builders.frontier, FrontierSettings, "our curriculum, and the default", restores=True
    ),
    "archive": Entry(
        builders.archive, ArchiveSettings, "a simpler one of ours, on a fixed grid", restores=True
    ),
    "brownian": Entry(
        BrownianGenerator,
        BrownianSettings,
        "the published reverse curriculum",
        "starts",
        restores=True,
    ),
    "backplay": Entry(
        builders.backplay,
        BackplaySettings,
        "backwards along demonstrations",
        "starts",
        restores=True,
        has_root=False,
    ),
    "goal-gan": Entry(
        builders.goal_gan, GoalGanSettings, "a GAN learns which goals are good", "goals"
    ),
    "sagg-riac": Entry(
        builders.sagg_riac, SaggRiacSettings, "regions where success is changing", "goals"
    ),
    "alp-gmm": Entry(builders.alp_gmm, AlpGmmSettings, "clusters of learning progress", "goals"),
    "hgg": Entry(HggGenerator, HggSettings, "achieved goals near the true ones", "goals", True),
    "hssgg": Entry(
        HssggGenerator, HssggSettings, "the same, with their starts", "goals", True, True
    ),
    "mega": Entry(MegaGenerator, MegaSettings, "the rarest achieved goals in reach", "goals", True),
    "self-play": Entry(
        builders.self_play, SelfPlaySettings, "a second policy sets the tasks", restores=True
    ),
    "tscl": Entry(
        builders.tscl,
        TeacherSettings,
        "a teacher follows progress on a fixed list",
        draws_tasks=True,
    ),
    "oracle": Entry(builders.oracle, OracleSettings, "rejection sampling, its trials counted"),
    "uniform": Entry(
        builders.uniform, UniformSettings, "the baseline: fresh, even draws", draws_tasks=True
    ),
    "list": Entry(
        builders.from_list,
        ListSettings,
        "weighted draws from a CSV file of tasks",
        draws_tasks=True,
    ),
    "fixed": Entry(
        builders.fixed, FixedSettings, "one task: no curriculum at all", draws_tasks=True
    ),
}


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
