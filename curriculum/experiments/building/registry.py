"""The generators that settings can name. An entry here joins the contract tests."""

from collections.abc import Callable
from typing import Any, NamedTuple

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
