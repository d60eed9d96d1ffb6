"""The generators that settings can name. An entry here joins the contract tests."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from goal_curriculum import generators as g
from goal_curriculum.core.protocols import Capability
from goal_curriculum.core.tasks import Part
from goal_curriculum.experiments.building import builders

Requirements = Mapping[Part, tuple[Capability, ...]]

ANY_ENV: Requirements = {"starts": (), "goals": ()}
JUDGED: Requirements = {"starts": ("success_test",), "goals": ("success_test",)}
GOALS: Requirements = {"goals": ("set_goals",)}
REVERSE: Requirements = {"starts": ("restore_states", "solved_state", "goal_vector")}
WALKS: Requirements = {**REVERSE, "goals": ("set_goals", "restore_states")}
HINDSIGHT: Requirements = {"goals": builders.HGG_REQUIRES}


class Entry(NamedTuple):
    """A generator that settings can name: how to build it, and what it needs of the environment."""

    build: Callable[..., Any]
    """From a sandbox, the settings and a seed."""
    settings: type
    summary: str
    requires: Requirements
    """For each part of a task that it can choose, what the environment must be able to do."""
    draws_tasks: bool = False
    """It proposes whole tasks, whose starts come from the environment's draws or from a list."""
    chooses_both: bool = False
    """With each goal it also chooses the start, so it cannot be one of a pair."""

    @property
    def only(self) -> Part | None:
        """For a generator that can choose only starts, or only goals."""
        return next(iter(self.requires)) if len(self.requires) == 1 else None

    @property
    def takes_own_tasks(self) -> bool:
        """It picks whole tasks from those of the environment, and makes up neither part."""
        return self.draws_tasks and self.only is None

    def is_reverse(self, part: Part) -> bool:
        """Whether it grows that part of its tasks from a solved state."""
        return "solved_state" in self.requires[part]


GENERATORS = {
    "frontier": Entry(
        builders.frontier, g.FrontierSettings, "our curriculum, and the default", WALKS
    ),
    "archive": Entry(
        builders.archive, g.ArchiveSettings, "a simpler one of ours, on a fixed grid", WALKS
    ),
    "brownian": Entry(
        g.BrownianGenerator, g.BrownianSettings, "the published reverse curriculum", REVERSE
    ),
    "backplay": Entry(
        builders.backplay,
        g.BackplaySettings,
        "backwards along demonstrations",
        {"starts": ("restore_states", "success_test")},
    ),
    "goal-gan": Entry(
        builders.goal_gan, g.GoalGanSettings, "a GAN learns which goals are good", GOALS
    ),
    "sagg-riac": Entry(
        builders.sagg_riac, g.SaggRiacSettings, "regions where success is changing", GOALS
    ),
    "alp-gmm": Entry(builders.alp_gmm, g.AlpGmmSettings, "clusters of learning progress", GOALS),
    "hgg": Entry(
        g.HggGenerator,
        g.HggSettings,
        "achieved goals near the true ones",
        HINDSIGHT,
        draws_tasks=True,
    ),
    "hssgg": Entry(
        g.HssggGenerator,
        g.HssggSettings,
        "the same, with their starts",
        {"goals": ("set_goals", "restore_states", "visible_goal")},
        draws_tasks=True,
        chooses_both=True,
    ),
    "mega": Entry(
        g.MegaGenerator,
        g.MegaSettings,
        "the rarest achieved goals in reach",
        HINDSIGHT,
        draws_tasks=True,
    ),
    "search": Entry(
        builders.search,
        g.SearchSettings,
        "finds successes by search, then practises backwards",
        dict.fromkeys(ANY_ENV, ("success_test", "early_success", "restore_states")),
        draws_tasks=True,
        chooses_both=True,
    ),
    "self-play": Entry(
        builders.self_play, g.SelfPlaySettings, "a second policy sets the tasks", WALKS
    ),
    "tscl": Entry(
        builders.tscl,
        builders.TeacherSettings,
        "a teacher follows progress on a fixed list",
        JUDGED,
        draws_tasks=True,
    ),
    "oracle": Entry(
        builders.oracle,
        g.OracleSettings,
        "rejection sampling, its trials counted",
        {**JUDGED, **GOALS},
    ),
    "uniform": Entry(
        builders.uniform,
        builders.UniformSettings,
        "the baseline: fresh, even draws",
        ANY_ENV,
        draws_tasks=True,
    ),
    "list": Entry(
        builders.from_list,
        builders.ListSettings,
        "weighted draws from a CSV file of tasks",
        ANY_ENV,
        draws_tasks=True,
    ),
    "fixed": Entry(
        builders.fixed,
        builders.FixedSettings,
        "one task: no curriculum at all",
        ANY_ENV,
        draws_tasks=True,
    ),
}
