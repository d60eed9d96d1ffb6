"""What rollouts need of a task space. A user's own object is adapted here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from goal_curriculum.core.arrays import Floats, Ints, Rows, Snapshot
from goal_curriculum.core.protocols import ALL, Simulators, StepEffects, TaskSpace, World


class AdaptedSimulators(Simulators):
    """A user's simulators that do not derive from ours. They may have `set_goals(goals, rows)`,
    and `reached(rows)` for a success test of their own."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner
        self._set_goals = getattr(inner, "set_goals", lambda goals, rows: None)
        self._reached = getattr(inner, "reached", lambda rows: None)

    def get_state(self, rows: Rows = ALL) -> Floats:
        return self._inner.get_state(rows)

    def set_state(self, states: Floats, rows: Rows = ALL) -> None:
        self._inner.set_state(states, rows)

    def set_goals(self, goals: Floats, rows: Rows = ALL) -> None:
        self._set_goals(goals, rows)

    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        return self._inner.observe(rows)

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        inner_reward, failed, diverged = self._inner.step(actions, rows)
        return StepEffects(inner_reward, failed, diverged, self._reached(rows))

    def snapshot(self) -> Snapshot:
        return self._inner.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self._inner.restore(snapshot)


@dataclass(frozen=True)
class Dynamics:
    """Makes the simulators of a space, no more than `max_copies` at once in a rollout."""

    make: Callable[[int], Any]
    max_copies: int | None

    @classmethod
    def of(cls, space: TaskSpace, walks: bool = False) -> "Dynamics":
        """With `walks`, the simulators are those that can lead away from the goal."""
        if isinstance(space, World):
            walkers, max_copies = space.walkers, space.capabilities.max_copies
        else:
            walkers = getattr(space, "walkers", space.simulators)
            max_copies = getattr(space, "side_by_side", None)
        return cls(walkers if walks else space.simulators, max_copies)

    def simulators(self, count: int) -> Simulators:
        made = self.make(count)
        return made if isinstance(made, Simulators) else AdaptedSimulators(made)
