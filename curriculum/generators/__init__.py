"""Curricula: each chooses the starts or the goals of training episodes by its own method."""

from goal_curriculum.generators.archive import ArchiveGenerator, ArchiveSettings
from goal_curriculum.generators.backplay import BackplayGenerator, BackplaySettings
from goal_curriculum.generators.brownian import BrownianGenerator, BrownianSettings
from goal_curriculum.generators.composite.base import CompositeGenerator, Route
from goal_curriculum.generators.composite.paired import PairedGenerator
from goal_curriculum.generators.frontier import FrontierGenerator, FrontierSettings
from goal_curriculum.generators.goal_gan import GoalGanGenerator, GoalGanSettings
from goal_curriculum.generators.hgg import HggGenerator, HggSettings, HssggGenerator, HssggSettings
from goal_curriculum.generators.learning_progress.alp_gmm import AlpGmmGenerator, AlpGmmSettings
from goal_curriculum.generators.learning_progress.sagg_riac import (
    SaggRiacGenerator,
    SaggRiacSettings,
)
from goal_curriculum.generators.learning_progress.tscl import TsclGenerator, TsclSettings
from goal_curriculum.generators.mega import MegaGenerator, MegaSettings
from goal_curriculum.generators.oracle import OracleGenerator, OracleSettings
from goal_curriculum.generators.rounds import RoundGenerator, RoundSettings
from goal_curriculum.generators.search import SearchGenerator, SearchSettings
from goal_curriculum.generators.search_fallback import SearchWithFallback
from goal_curriculum.generators.self_play import SelfPlayGenerator, SelfPlaySettings
from goal_curriculum.generators.simple import FixedGenerator, ListGenerator, UniformGenerator, box

__all__ = [
    "AlpGmmGenerator",
    "AlpGmmSettings",
    "ArchiveGenerator",
    "ArchiveSettings",
    "BackplayGenerator",
    "BackplaySettings",
    "BrownianGenerator",
    "BrownianSettings",
    "CompositeGenerator",
    "FixedGenerator",
    "FrontierGenerator",
    "FrontierSettings",
    "GoalGanGenerator",
    "GoalGanSettings",
    "HggGenerator",
    "HggSettings",
    "HssggGenerator",
    "HssggSettings",
    "ListGenerator",
    "MegaGenerator",
    "MegaSettings",
    "OracleGenerator",
    "OracleSettings",
    "PairedGenerator",
    "RoundGenerator",
    "RoundSettings",
    "Route",
    "SaggRiacGenerator",
    "SaggRiacSettings",
    "SearchGenerator",
    "SearchSettings",
    "SearchWithFallback",
    "SelfPlayGenerator",
    "SelfPlaySettings",
    "TsclGenerator",
    "TsclSettings",
    "UniformGenerator",
    "box",
]
