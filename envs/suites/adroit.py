"""The Adroit hand's door, hammer, pen and relocation (Rajeswaran et al., 2018)."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from goal_curriculum.core.arrays import Floats
from goal_curriculum.envs.suites.states import ObservedStates

ENTRIES = {
    "AdroitHandDoorEnv": ((28,), ()),  # The hinge's angle.
    "AdroitHandHammerEnv": ((42, 43, 44), ()),  # The nail's place.
    "AdroitHandPenEnv": ((33, 34, 35), (36, 37, 38)),  # The pen's direction, and the wanted one.
    "AdroitHandRelocateEnv": ((36, 37, 38), ()),  # The ball's place, seen from its target.
}
"""The entries of the observation that each success test reads: the object's, and the target's."""


class AdroitAdapter(ObservedStates):
    """Their resets move the door, the board, the ball or the target in the model."""

    continues_at_goal = True

    def __init__(self, env: Any, kind: str) -> None:
        super().__init__(env, (), (env.model.body_pos, env.model.body_quat, env.model.site_pos))
        self.object_entries, self.target_entries = ENTRIES[kind]
        self._lengths = [name for name in ("pen_length", "tar_length") if hasattr(env, name)]

    def _extras(self) -> Sequence[ArrayLike]:
        return [getattr(self.inner, name) for name in self._lengths]

    def _set_extras(self, values: Floats) -> None:
        vars(self.inner).update(zip(self._lengths, values, strict=True))
