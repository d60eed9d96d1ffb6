"""What reaching a goal means and pays. Every wrapper, env and evaluation uses these rules."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.errors import require
from goal_curriculum.core.sections import Section, bounded


@dataclass(frozen=True, kw_only=True)
class RewardSettings(Section):
    """The reward and the end of a training episode. The test always uses the defaults."""

    metric: Literal["l2", "l1"] = "l2"
    """Distance between the achieved and the desired goal."""
    goal_weight: float = bounded(1.0, 0, 10**6)
    """Paid on each step that ends within the success radius."""
    distance_weight: float = bounded(0.0, 0, 10**6)
    """Charged per step and unit of distance to the goal."""
    inner_weight: float = bounded(0.0, 0, 10**6)
    """Weight of the env's own reward."""
    only_feasible: bool = True
    """A goal that the environment calls infeasible, such as one inside a wall, is never reached."""
    terminate_at_goal: bool = True
    """End the episode when the goal is reached, unless it must be held."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.metric in ("l2", "l1"), f"metric must be l2 or l1, got {self.metric!r}")


class Verdict(NamedTuple):
    """How `GoalRules` judges a step: its reward, whether it ends the episode, whether the goal is
    reached, and the distance to the goal."""

    reward: Floats
    terminated: Bools
    reached: Bools
    distance: Floats


@dataclass(frozen=True)
class GoalRules:
    """What reaching a goal means and pays: the sparse indicator reward of Florensa et al. (2017).

    Its functions take goals along the last axis.

    Args:
        radius: A goal is reached within this distance.
        settings: The reward's weights, and whether the goal ends the episode.
        feasible: Says which goals can be reached at all.
        distance: Your own distance between achieved and desired goals, in place of the metric.
        hold: The goal must be held, as in the Fetch tasks: reaching it ends nothing, every step
            away from it costs the goal's weight, and success is read at the last step.
        reaches: Your own test on achieved and desired goals, in place of the radius.
        has_added_reward: The learner gets a further reward, of unknown size.
        pays_while_held: With `hold`, steps at the goal pay instead of the others costing, so that
            an episode gains nothing by failing early.
        pays_own_reward: There is no success test, so the inner reward is the whole reward.
    """

    radius: float
    settings: RewardSettings = field(default_factory=RewardSettings)
    feasible: Callable[[Floats], Bools] | None = None
    distance: Callable[[Floats, Floats], Floats] | None = None
    hold: bool = False
    reaches: Callable[[Floats, Floats], Bools] | None = None
    has_added_reward: bool = False
    pays_while_held: bool = False
    pays_own_reward: bool = False

    def __post_init__(self) -> None:
        require(self.radius > 0, f"radius must be positive, got {self.radius}")

    def judge(
        self,
        achieved: Floats,
        desired: Floats,
        inner_reward: Floats | float = 0.0,
        failed: Bools | bool = False,
        reached: Bools | None = None,
    ) -> Verdict:
        """Score steps, one or a batch. `failed` marks endings that no goal explains (a fall).

        reached    = d < radius, and the goal is feasible
        reward     = w_goal · reached − w_distance · d + w_inner · inner_reward
        terminated = failed, or reached

        With `hold` only failing terminates, and if steps are charged the first term is
        w_goal · (reached − 1).
        `reached` is the environment's own success test, on a step that it really took. Goals of
        no width are reached in no other way.
        """
        settings, gap = self.settings, np.subtract(achieved, desired)
        if self.distance is not None:
            distance = np.asarray(self.distance(achieved, desired))
        elif settings.metric == "l1":
            distance = np.abs(gap).sum(axis=-1)
        else:
            distance = np.sqrt(np.einsum("...i,...i", gap, gap))
        if reached is None and not gap.shape[-1]:
            reached = np.zeros(distance.shape, dtype=bool)
        elif reached is None:
            reached = self.reaches(achieved, desired) if self.reaches else distance < self.radius
        reached = np.array(reached)
        if settings.only_feasible and self.feasible is not None and reached.any():
            reached[reached] = self.feasible(np.broadcast_to(desired, gap.shape)[reached])
        reward = (
            settings.goal_weight * (reached - float(self.charges_steps))
            - settings.distance_weight * distance
            + (self.pays_own_reward or settings.inner_weight) * inner_reward
        )
        return Verdict(reward, (reached & self.ends_at_goal) | failed, reached, distance)

    def can_stay(self, before: Floats, after: Floats) -> Bools:
        """Whether steps between these achieved goals are slow enough to end at a goal that must be
        held: ‖after − before‖ < radius / 8. For any other goal, all are."""
        return (np.linalg.norm(after - before, axis=-1) < self.radius / 8) | (not self.hold)

    @property
    def ends_at_goal(self) -> bool:
        """Whether reaching the goal ends the episode."""
        return self.settings.terminate_at_goal and not self.hold

    @property
    def charges_steps(self) -> bool:
        """Whether each step away from the goal costs reward, instead of the goal paying."""
        return self.hold and not self.pays_while_held

    def goal_return_range(self, discount: float) -> tuple[float, float]:
        """The least and the greatest discounted sum of the reward's first term."""
        total = self.settings.goal_weight / (1 if self.ends_at_goal else max(1 - discount, 1e-4))
        return (-total, 0.0) if self.charges_steps else (0.0, total)

    def return_range(self, discount: float) -> tuple[float, float]:
        """The same for the whole reward. The distance and the inner reward have no known bounds."""
        if self.has_added_reward or self.pays_own_reward:
            return -np.inf, np.inf
        (low, high), settings = self.goal_return_range(discount), self.settings
        unbounded_below = settings.distance_weight or settings.inner_weight
        return -np.inf if unbounded_below else low, np.inf if settings.inner_weight else high
