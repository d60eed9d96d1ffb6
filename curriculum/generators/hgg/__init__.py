"""Hindsight goal generation, and its variants."""

from goal_curriculum.generators.hgg.generator import HggGenerator, HggSettings
from goal_curriculum.generators.hgg.hssgg import HssggGenerator, HssggSettings

__all__ = ["HggGenerator", "HggSettings", "HssggGenerator", "HssggSettings"]
