"""The settings of hindsight replay. They load no torch."""

from dataclasses import dataclass
from typing import Literal

from goal_curriculum.core.errors import require
from goal_curriculum.core.sections import Section, bounded


@dataclass(frozen=True, kw_only=True)
class HindsightSettings(Section):
    """Hindsight experience replay (Andrychowicz et al. 2017): which steps and goals are drawn."""

    her: Literal["future", "final", "none", "mix"] = "future"
    """Where hindsight goals come from: a later step, the last step, nowhere, or goal_mix."""
    her_ratio: float = bounded(0.8, 0, 1)
    """Share of rows that get a future or final goal."""
    goal_mix: tuple[float, float, float, float, float] = (1.0, 2.0, 2.0, 0.0, 0.0)
    """Weights of the pursued goal, a future one, one that the environment draws, any achieved one
    and any pursued one. Every goal is a future one for the first future_only_steps."""
    future_only_steps: int = bounded(25_000, 0, 10**12)
    """See goal_mix."""
    priority: Literal["uniform", "energy", "motion"] = "uniform"
    """Replay all steps alike, or episodes by the work that they did on the object. motion is
    energy that also passes over the steps after the object has come to rest."""
    even_share: float = bounded(0.0, 0, 1)
    """Of the rows whose goal is not from their own future, the share that ignores the priority.
    They show the critic what does not work."""
    rarity: float = bounded(0.0, 0, 1)
    """Prefer future goals that were seldom achieved, with the steps that led to them. 0 is off;
    at 1 all places that were ever reached come equally often."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(min(self.goal_mix) >= 0 < max(self.goal_mix), "goal_mix needs weights of 0 or more")
