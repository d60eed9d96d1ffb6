"""The generators and learners that settings can name. An entry here joins the contract tests."""

from collections.abc import Callable
from typing import Any, NamedTuple

from goal_curriculum.algos.trpo import Trpo, TrpoSettings
from goal_curriculum.core.tasks import Part
from goal_curriculum.experiments import builders
from goal_curriculum.experiments.builders import (
    FixedSettings,
    ListSettings,
    TeacherSettings,
    UniformSettings,
)
from goal_curriculum.generators.alp_gmm import AlpGmmSettings
from goal_curriculum.generators.archive import ArchiveSettings
from goal_curriculum.generators.brownian import BrownianGenerator, BrownianSettings
from goal_curriculum.generators.goal_gan import GoalGanSettings
from goal_curriculum.generators.oracle import OracleSettings
from goal_curriculum.generators.sagg_riac import SaggRiacSettings
from goal_curriculum.generators.self_play import SelfPlaySettings


class Entry(NamedTuple):
    build: Callable[..., Any]
    settings: type
    summary: str
    only: Part | None = None
    """Set for a generator that can choose only starts, or only goals."""


GENERATORS = {
    "archive": Entry(builders.archive, ArchiveSettings, "our curriculum, and the default"),
    "brownian": Entry(
        BrownianGenerator, BrownianSettings, "the published reverse curriculum", "starts"
    ),
    "goal-gan": Entry(
        builders.goal_gan, GoalGanSettings, "a GAN learns which goals are good", "goals"
    ),
    "sagg-riac": Entry(
        builders.sagg_riac, SaggRiacSettings, "regions where success is changing", "goals"
    ),
    "alp-gmm": Entry(builders.alp_gmm, AlpGmmSettings, "clusters of learning progress", "goals"),
    "self-play": Entry(builders.self_play, SelfPlaySettings, "a second policy sets the tasks"),
    "tscl": Entry(builders.tscl, TeacherSettings, "a teacher follows progress on a fixed list"),
    "oracle": Entry(builders.oracle, OracleSettings, "rejection sampling, its trials counted"),
    "uniform": Entry(builders.uniform, UniformSettings, "the baseline: fresh, even draws"),
    "list": Entry(builders.from_list, ListSettings, "weighted draws from a CSV file of tasks"),
    "fixed": Entry(builders.fixed, FixedSettings, "one task: no curriculum at all"),
}

LEARNERS = {
    "trpo": Entry(Trpo, TrpoSettings, "trust region policy optimisation"),
}
