"""The default curriculum, and its parts."""

from goal_curriculum.generators.frontier.generator import FrontierGenerator, FrontierSettings

__all__ = ["FrontierGenerator", "FrontierSettings"]
