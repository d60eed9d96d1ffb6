"""Curricula: one module for each method. Goal GAN loads torch, and so is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from goal_curriculum.generators.archive.generator import ArchiveGenerator, ArchiveSettings
from goal_curriculum.generators.backplay import BackplayGenerator, BackplaySettings
from goal_curriculum.generators.brownian import BrownianGenerator, BrownianSettings
from goal_curriculum.generators.composite.paired import PairedGenerator
from goal_curriculum.generators.frontier.generator import FrontierGenerator, FrontierSettings
from goal_curriculum.generators.hgg.generator import HggGenerator, HggSettings
from goal_curriculum.generators.hgg.hssgg import HssggGenerator, HssggSettings
from goal_curriculum.generators.learning_progress.alp_gmm import AlpGmmGenerator, AlpGmmSettings
from goal_curriculum.generators.learning_progress.sagg_riac import (
    SaggRiacGenerator,
    SaggRiacSettings,
)
from goal_curriculum.generators.learning_progress.tscl import TsclGenerator, TsclSettings
from goal_curriculum.generators.mega import MegaGenerator, MegaSettings
from goal_curriculum.generators.oracle import OracleGenerator, OracleSettings
from goal_curriculum.generators.rounds import RoundGenerator, RoundSettings
from goal_curriculum.generators.self_play import SelfPlayGenerator, SelfPlaySettings
from goal_curriculum.generators.simple import FixedGenerator, ListGenerator, UniformGenerator, box

if TYPE_CHECKING:
    from goal_curriculum.generators.goal_gan import GoalGanGenerator as GoalGanGenerator
    from goal_curriculum.generators.goal_gan import GoalGanSettings as GoalGanSettings
else:

    def __getattr__(name: str) -> object:
        if name not in ("GoalGanGenerator", "GoalGanSettings"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.goal_gan"), name)


__all__ = [
    "AlpGmmGenerator",
    "AlpGmmSettings",
    "ArchiveGenerator",
    "ArchiveSettings",
    "BackplayGenerator",
    "BackplaySettings",
    "BrownianGenerator",
    "BrownianSettings",
    "FixedGenerator",
    "FrontierGenerator",
    "FrontierSettings",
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
    "SaggRiacGenerator",
    "SaggRiacSettings",
    "SelfPlayGenerator",
    "SelfPlaySettings",
    "TsclGenerator",
    "TsclSettings",
    "UniformGenerator",
    "box",
]
