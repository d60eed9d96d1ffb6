"""When a setting has an effect: the conditions, each with the flags that would meet it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from goal_curriculum import generators
from goal_curriculum.algos.buffers.settings import HindsightSettings
from goal_curriculum.algos.imitation.settings import GailSettings
from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.algos.off_policy.settings import (
    AcerSettings,
    DdpgSettings,
    NoiseSettings,
    SacSettings,
)
from goal_curriculum.algos.on_policy.settings import BgpoSettings, CriticSettings, PpoSettings
from goal_curriculum.core.protocols import Capability, World, rules_for
from goal_curriculum.core.rules import RewardSettings
from goal_curriculum.core.tasks import Part
from goal_curriculum.envs.external.settings import EnvSettings
from goal_curriculum.envs.senses import SenseSettings
from goal_curriculum.experiments.building.builders import TeacherSettings, takes_hindsight
from goal_curriculum.experiments.building.compatibility import chosen_part
from goal_curriculum.experiments.building.learners import LEARNERS
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.settings.run_settings import RunSettings
from goal_curriculum.experiments.settings.schema import ENVIRONMENTS, Settings


@dataclass(frozen=True)
class Context:
    """What a condition may ask about: the setting's `section`, and the run around it."""

    section: Any
    settings: Settings
    world: World
    """Only for a `Need` that `asks_env`."""

    def chooses(self, part: Part) -> bool:
        """Whether this section's generator chooses that part of the tasks."""
        run = self.settings.run
        if run.goal_generator:
            name = run.generator if part == "starts" else run.goal_generator
            return name in GENERATORS and type(self.section) is GENERATORS[name].settings
        return part == chosen_part(self.world, run.generator)

    @property
    def is_stochastic(self) -> bool:
        return LEARNERS[self.settings.run.learner].family == "trpo"

    @property
    def has_gaussian_noise(self) -> bool:
        return not (self.settings.policy.categorical and self.draws_choices)

    @property
    def draws_choices(self) -> bool:
        return not LEARNERS[self.settings.run.learner].is_bounded(categorical=True)

    @property
    def has_bounded_returns(self) -> bool:
        """For a learner that replays."""
        rules, section = rules_for(self.world, self.settings.reward), self.section
        is_bounded = all(map(math.isfinite, rules.return_range(section.discount)))
        return is_bounded and section.clip_returns and not section.scale_rewards

    @property
    def has_schedule(self) -> bool:
        return self.settings.run.schedule != "constant"


class Need(NamedTuple):
    """The settings `keys` have an effect only if `is_met`."""

    keys: str
    remedy: str
    is_met: Callable[[Context], object]
    asks_env: bool = False
    """It can be judged only once the environment is open."""


def _flag(keys: str, remedy: str) -> Need:
    """A need that its remedy states in full, as `--her future or mix` and `--waves above 0` do."""
    flag, _, wanted = remedy.partition(" ")

    def is_met(context: Context) -> object:
        value = getattr(context.section, flag.removeprefix("--").replace("-", "_"))
        if wanted.startswith("above "):
            return value > int(wanted.removeprefix("above "))
        return str(value).lower() in wanted.split(" or ")

    return Need(keys, remedy, is_met)


def _for_curricula_of(part: Part, keys: str) -> list[Need]:
    return [Need(keys, f"a curriculum of {part}", lambda c: c.chooses(part), asks_env=True)]


def _for_envs_with(capability: Capability, keys: str) -> Need:
    remedy = f"an environment with a {capability.replace('_', ' ')}"
    return Need(keys, remedy, lambda c: c.world.capabilities.has(capability), asks_env=True)


NEEDS: dict[type, list[Need]] = {
    RunSettings: [
        Need("schedule_steps final_pace", "a --schedule", lambda c: c.has_schedule),
        _for_envs_with("success_test", "until"),
    ],
    EnvSettings: [
        Need(
            "chooses",
            "a --generator that can choose that part",
            lambda c: (
                c.section.chooses == "auto"
                or (
                    c.settings.run.generator in GENERATORS
                    and GENERATORS[c.settings.run.generator].only in (None, c.section.chooses)
                )
            ),
        )
    ],
    RewardSettings: [
        _for_envs_with("success_test", "goal_weight inner_weight terminate_at_goal"),
        _for_envs_with("goal_vector", "metric distance_weight only_feasible"),
        Need(
            "inner_weight",
            "an environment with a reward of its own",
            lambda c: ENVIRONMENTS[c.settings.run.task].has_inner_reward,
        ),
        Need(
            "terminate_at_goal",
            "an environment whose goal need not be held",
            lambda c: not (c.section.terminate_at_goal and c.world.rules.hold),
            asks_env=True,
        ),
    ],
    PolicySettings: [
        _flag("lstm_units", "--recurrence lstm"),
        Need(
            "image_codes",
            "a --camera, or an env with images",
            lambda c: c.settings.senses.camera or c.world.observation_spec.image,
            asks_env=True,
        ),
        Need(
            "waves wave_scale compass_scale",
            "an env with goals",
            lambda c: c.world.sizes.goal,
            asks_env=True,
        ),
        Need("categorical", "a learner with a stochastic policy", lambda c: c.draws_choices),
        Need("differences", "--learner sac", lambda c: isinstance(c.settings.learner, SacSettings)),
        Need("std initial_std", "--categorical false", lambda c: c.has_gaussian_noise),
        Need("output_gain", "new weights, not --init-from", lambda c: not c.settings.run.init_from),
        Need(
            "initial_std",
            "--std fixed, or new weights",
            lambda c: c.section.std == "fixed" or not c.settings.run.init_from,
        ),
        Need(
            "activation layer_norm",
            "a --hidden layer",
            lambda c: (
                c.section.hidden
                or not c.is_stochastic
                or (c.section.std == "state" and c.has_gaussian_noise)
            ),
        ),
        Need(
            "normalise input_clip waves wave_scale compass_scale",
            "a --recurrence other than qmdp",
            lambda c: c.section.recurrence != "qmdp",
        ),
        _flag("input_clip", "--normalise true"),
        Need(
            "min_input_std",
            "--normalise true, and a --recurrence other than qmdp",
            lambda c: (
                (c.section.normalise and c.section.recurrence != "qmdp") or c.settings.added_reward
            ),
        ),
        _flag("wave_scale", "--waves above 0"),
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
    SenseSettings: [_flag("frame_deltas", "--history above 1")],
    CriticSettings: [
        _flag(
            "value_hidden value_activation value_learning_rate value_epochs value_minibatch",
            "--baseline mlp or bounded",
        )
    ],
    PpoSettings: [
        _flag("buffer_steps", "--self-imitation above 0"),
        Need(
            "belief_weight", "--recurrence qmdp", lambda c: c.settings.policy.recurrence == "qmdp"
        ),
        Need(
            "clip",
            "--objective clip, surreal_clip or rollback, or trgppo without --max-kl",
            lambda c: (
                c.section.objective in ("clip", "surreal_clip", "rollback")
                or (c.section.objective == "trgppo" and not c.section.max_kl)
            ),
        ),
        Need("schedule_bounds", "a --schedule", lambda c: c.has_schedule),
        Need(
            "schedule_bounds", "an --objective with a bound", lambda c: c.section.objective != "a2c"
        ),
    ],
    BgpoSettings: [_flag("norm", "--mirror lp")],
    AcerSettings: [
        _flag("buffer_steps warmup_steps", "--replay-ratio above 0"),
        Need(
            "entropy_weight",
            "--std learned or state, or categorical actions",
            lambda c: c.settings.policy.std != "fixed" or not c.has_gaussian_noise,
        ),
    ],
    NoiseSettings: [
        _flag("ou_theta ou_dt", "--action-noise ou"),
        Need("parameter_noise_target", "--parameter-noise", lambda c: c.section.parameter_noise),
        Need(
            "random_hold",
            "--random-share or --warmup-steps above 0",
            lambda c: c.section.random_share or c.section.warmup_steps,
        ),
    ],
    HindsightSettings: [
        Need(
            "her",
            "an environment with a goal vector",
            lambda c: c.section.her == "none" or c.world.sizes.goal,
            asks_env=True,
        ),
        _flag("her_ratio", "--her future or final"),
        _flag("goal_mix future_only_steps", "--her mix"),
        _flag("rarity", "--her future or mix"),
        _flag("even_share", "--priority energy or motion"),
    ],
    SacSettings: [
        Need("noise_correlation", "--categorical false", lambda c: c.has_gaussian_noise),
        Need(
            "search_updates",
            "hindsight, in an environment with a goal vector",
            lambda c: c.section.her != "none",
        ),
        Need(
            "search_updates", "--generator search", lambda c: c.settings.run.generator == "search"
        ),
        _flag("return_floor self_imitation", "--success-share above 0"),
        Need(
            "success_share return_floor self_imitation",
            "bounded returns: a success test, and no added or scaled rewards",
            lambda c: c.has_bounded_returns,
            asks_env=True,
        ),
    ],
    DdpgSettings: [
        Need(
            "imitation imitation_half_life", "hindsight: --her", lambda c: c.section.her != "none"
        ),
        _flag("imitation_half_life", "--imitation above 0"),
    ],
    GailSettings: [_flag("kernel", "--discriminators above 1")],
    generators.FrontierSettings: _for_curricula_of("starts", "patience"),
    generators.SearchSettings: [
        Need(
            "fallback_after",
            "an env of many goals with `set_goal(goal)`, and no --hide goal",
            lambda c: takes_hindsight(c.world) and c.settings.senses.hide != "goal",
            asks_env=True,
        )
    ],
    generators.ArchiveSettings: _for_curricula_of("goals", "goal_noise"),
    generators.OracleSettings: _for_curricula_of("starts", "start_speed"),
    generators.SelfPlaySettings: _for_curricula_of("starts", "keep_velocity"),
    generators.BrownianSettings: [_flag("escape_horizons", "--origins only_goods")],
    generators.SaggRiacSettings: [_flag("goal_noise", "--hardest-share above 0")],
    generators.HggSettings: [
        Need(
            "start_weight",
            "an environment whose starts vary",
            lambda c: (
                c.settings.run.goal_generator
                or isinstance(c.section, generators.HssggSettings)
                or c.world.capabilities.draws_starts
            ),
            asks_env=True,
        )
    ],
    generators.HssggSettings: [_flag("anneal_cycles", "--beta above 0")],
    generators.MegaSettings: [_flag("omega_bias", "--omega true")],
    TeacherSettings: [
        _flag("epsilon", "--choice epsilon_greedy"),
        _flag("temperature", "--choice boltzmann"),
        _flag("smoothing", "--teacher online or naive"),
        Need("window", "a --teacher other than online", lambda c: c.section.teacher != "online"),
        Need(
            "drawn_tasks",
            "no --starts or --goals",
            lambda c: not (c.section.starts or c.section.goals),
        ),
    ],
}
"""By the settings' class, and so for its subclasses too. Other settings always have an effect."""


def _needs(key: str, section: object) -> list[Need]:
    needs = (need for kind in type(section).__mro__ for need in NEEDS.get(kind, ()))
    return [need for need in needs if key in need.keys.split()]


def depends_on_env(key: str, section: object) -> bool:
    return any(need.asks_env for need in _needs(key, section))


def unmet_need(key: str, section: object, settings: Settings, world: World | None) -> str:
    """What a setting of a section in use needs in order to have an effect; empty if nothing.
    Without a `world`, the conditions that ask it count as met."""
    context = Context(section, settings, cast("World", world))
    needs = (need for need in _needs(key, section) if world or not need.asks_env)
    return next((need.remedy for need in needs if not need.is_met(context)), "")
