"""When a setting has an effect, and the refusal of one that a user gave in vain."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from goal_curriculum.algos.imitation.settings import GailSettings
from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.algos.off_policy.settings import AcerSettings, DdpgSettings, NoiseSettings
from goal_curriculum.algos.on_policy.settings import BgpoSettings, CriticSettings, PpoSettings
from goal_curriculum.core.errors import InputError
from goal_curriculum.core.rules import RewardSettings
from goal_curriculum.envs import OWN_TASKS, TASKS
from goal_curriculum.envs.external.settings import EnvSettings
from goal_curriculum.experiments.building.builders import TeacherSettings
from goal_curriculum.experiments.building.learners import LEARNERS
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.settings.env_defaults import chosen_part
from goal_curriculum.experiments.settings.run_settings import RunSettings
from goal_curriculum.generators.archive.generator import ArchiveSettings
from goal_curriculum.generators.brownian import BrownianSettings
from goal_curriculum.generators.frontier.generator import FrontierSettings
from goal_curriculum.generators.hgg.generator import HggSettings
from goal_curriculum.generators.hgg.hssgg import HssggSettings
from goal_curriculum.generators.learning_progress.sagg_riac import SaggRiacSettings
from goal_curriculum.generators.mega import MegaSettings
from goal_curriculum.generators.oracle import OracleSettings
from goal_curriculum.generators.self_play import SelfPlaySettings


@dataclass(frozen=True)
class Context:
    """What a condition may ask about: the setting's `own` section, and the run around it."""

    own: Any
    settings: Any
    world: Callable[[], Any]
    """Opened only by the few conditions that depend on the task."""

    def chooses(self, part: str) -> bool:
        """Whether this section's generator chooses that part of the tasks."""
        run = self.settings.run
        if run.goal_generator:
            name = run.generator if part == "starts" else run.goal_generator
            return name in GENERATORS and type(self.own) is GENERATORS[name].settings
        if run.task == "env":
            return part == chosen_part(self.world(), run.generator, self.settings.task.chooses)
        return part == self.world().varies

    @property
    def is_stochastic(self) -> bool:
        return LEARNERS[self.settings.run.learner].family == "trpo"

    @property
    def has_gaussian_noise(self) -> bool:
        return not (self.settings.policy.categorical and self.is_stochastic)

    @property
    def has_schedule(self) -> bool:
        return self.settings.run.schedule != "constant"


class Need(NamedTuple):
    """The settings `keys` have an effect only if `is_met`."""

    keys: str
    remedy: str
    is_met: Callable[[Context], object]


NEEDS: dict[type, list[Need]] = {
    RunSettings: [Need("schedule_steps final_pace", "a --schedule", lambda c: c.has_schedule)],
    EnvSettings: [
        Need(
            "chooses",
            "a --generator that can choose that part",
            lambda c: (
                c.own.chooses == "auto"
                or (
                    c.settings.run.generator in GENERATORS
                    and GENERATORS[c.settings.run.generator].only in (None, c.own.chooses)
                )
            ),
        )
    ],
    RewardSettings: [
        Need(
            "inner_weight",
            "a task with a reward of its own",
            lambda c: (TASKS | OWN_TASKS)[c.settings.run.task].has_inner_reward,
        ),
        Need(
            "terminate_at_goal",
            "a task whose goal need not be held",
            lambda c: not (c.own.terminate_at_goal and c.world().rules.hold),
        ),
    ],
    PolicySettings: [
        Need("lstm_units", "--recurrence lstm", lambda c: c.own.recurrence == "lstm"),
        Need("image_codes", "a --camera", lambda c: c.settings.senses.camera),
        Need("categorical", "a learner with a stochastic policy", lambda c: c.is_stochastic),
        Need("std initial_std", "--categorical false", lambda c: c.has_gaussian_noise),
        Need("output_gain", "new weights, not --init-from", lambda c: not c.settings.run.init_from),
        Need(
            "initial_std",
            "--std fixed, or new weights",
            lambda c: c.own.std == "fixed" or not c.settings.run.init_from,
        ),
        Need(
            "activation layer_norm",
            "a --hidden layer",
            lambda c: (
                c.own.hidden
                or not c.is_stochastic
                or (c.own.std == "state" and c.has_gaussian_noise)
            ),
        ),
        Need(
            "normalise input_clip waves wave_scale compass_scale",
            "a --recurrence other than qmdp",
            lambda c: c.own.recurrence != "qmdp",
        ),
        Need("input_clip", "--normalise true", lambda c: c.own.normalise),
        Need(
            "min_input_std",
            "--normalise true, and a --recurrence other than qmdp",
            lambda c: (c.own.normalise and c.own.recurrence != "qmdp") or c.settings.added_reward,
        ),
        Need("wave_scale", "--waves above 0", lambda c: c.own.waves),
        Need(
            "waves wave_scale compass_scale",
            "the achieved goal, which a camera replaces",
            lambda c: not c.settings.senses.camera,
        ),
        Need(
            "input_clip compass_scale",
            "a goal that is not hidden",
            lambda c: c.settings.senses.hide != "goal",
        ),
    ],
    CriticSettings: [
        Need(
            "value_hidden value_activation value_learning_rate value_epochs",
            "--baseline mlp or bounded",
            lambda c: c.own.baseline in ("mlp", "bounded"),
        )
    ],
    PpoSettings: [
        Need("buffer_steps", "--self-imitation above 0", lambda c: c.own.self_imitation),
        Need(
            "belief_weight", "--recurrence qmdp", lambda c: c.settings.policy.recurrence == "qmdp"
        ),
        Need(
            "clip",
            "--objective clip, surreal_clip or rollback, or trgppo without --max-kl",
            lambda c: (
                c.own.objective in ("clip", "surreal_clip", "rollback")
                or (c.own.objective == "trgppo" and not c.own.max_kl)
            ),
        ),
        Need("schedule_bounds", "a --schedule", lambda c: c.has_schedule),
        Need("schedule_bounds", "an --objective with a bound", lambda c: c.own.objective != "a2c"),
    ],
    BgpoSettings: [Need("norm", "--mirror lp", lambda c: c.own.mirror == "lp")],
    AcerSettings: [
        Need("buffer_steps warmup_steps", "--replay-ratio above 0", lambda c: c.own.replay_ratio),
        Need(
            "entropy_weight",
            "--std learned or state, or categorical actions",
            lambda c: c.settings.policy.std != "fixed" or not c.has_gaussian_noise,
        ),
    ],
    NoiseSettings: [
        Need("ou_theta ou_dt", "--action-noise ou", lambda c: c.own.action_noise == "ou"),
        Need("parameter_noise_target", "--parameter-noise", lambda c: c.own.parameter_noise),
        Need(
            "random_hold",
            "--random-share or --warmup-steps above 0",
            lambda c: c.own.random_share or c.own.warmup_steps,
        ),
    ],
    DdpgSettings: [
        Need("her_ratio", "--her future or final", lambda c: c.own.her in ("future", "final")),
        Need("goal_mix future_only_steps", "--her mix", lambda c: c.own.her == "mix"),
        Need("rarity", "--her future or mix", lambda c: c.own.her in ("future", "mix")),
        Need("even_share", "--priority energy or motion", lambda c: c.own.priority != "uniform"),
        Need("imitation imitation_half_life", "hindsight: --her", lambda c: c.own.her != "none"),
        Need("imitation_half_life", "--imitation above 0", lambda c: c.own.imitation),
    ],
    GailSettings: [Need("kernel", "--discriminators above 1", lambda c: c.own.discriminators > 1)],
    FrontierSettings: [Need("patience", "a curriculum of starts", lambda c: c.chooses("starts"))],
    ArchiveSettings: [Need("goal_noise", "a curriculum of goals", lambda c: c.chooses("goals"))],
    OracleSettings: [Need("start_speed", "a curriculum of starts", lambda c: c.chooses("starts"))],
    SelfPlaySettings: [
        Need("keep_velocity", "a curriculum of starts", lambda c: c.chooses("starts"))
    ],
    BrownianSettings: [
        Need("escape_horizons", "--origins only_goods", lambda c: c.own.origins == "only_goods")
    ],
    SaggRiacSettings: [
        Need("goal_noise", "--hardest-share above 0", lambda c: c.own.hardest_share)
    ],
    HggSettings: [
        Need(
            "start_weight",
            "a task whose starts vary",
            lambda c: (
                c.settings.run.goal_generator
                or isinstance(c.own, HssggSettings)
                or c.world().own_starts_vary
            ),
        )
    ],
    HssggSettings: [Need("anneal_cycles", "--beta above 0", lambda c: c.own.beta)],
    MegaSettings: [Need("omega_bias", "--omega true", lambda c: c.own.omega)],
    TeacherSettings: [
        Need("epsilon", "--choice epsilon_greedy", lambda c: c.own.choice == "epsilon_greedy"),
        Need("temperature", "--choice boltzmann", lambda c: c.own.choice == "boltzmann"),
        Need(
            "smoothing", "--teacher online or naive", lambda c: c.own.teacher in ("online", "naive")
        ),
        Need("window", "a --teacher other than online", lambda c: c.own.teacher != "online"),
        Need("drawn_tasks", "no --starts or --goals", lambda c: not (c.own.starts or c.own.goals)),
    ],
}
"""By the settings' class, and so for its subclasses too. Other settings always have an effect."""


def unmet_need(key: str, context: Context) -> str:
    """What a setting of a section in use needs in order to have an effect; empty if nothing."""
    unmet = (
        need.remedy
        for kind in type(context.own).__mro__
        for need in NEEDS.get(kind, ())
        if key in need.keys.split() and not need.is_met(context)
    )
    return next(unmet, "")


class Given(NamedTuple):
    """A value that the user gave, in a file or as a flag."""

    origin: Path | None
    name: str
    """As it was written."""
    section: str
    key: str
    value: Any
    needs: str = ""
    """What it lacks to have an effect."""
    is_spare: bool = False
    """It misleads no one if it has no effect."""


def no_effect(name: str, needs: str) -> str:
    return f"{name} has no effect here; it needs {needs}"


def require_effect(given: Iterable[Given]) -> None:
    """Refuse a value that changes nothing. Of several runs, as in a sweep, it must change one."""
    uses = defaultdict(list)
    for each in given:
        uses[each.origin, each.name].append(each)
    for (origin, name), same in uses.items():
        varies = len({each.value for each in same}) > 1
        if all(each.needs for each in same) and (varies or not all(e.is_spare for e in same)):
            problem = no_effect(name, same[0].needs)
            raise InputError(f"{origin}: {problem}" if origin else problem)
