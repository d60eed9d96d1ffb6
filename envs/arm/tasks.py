"""The ring and the key of the reverse-curriculum paper (Florensa et al. 2017)."""

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.envs.arm.body import Arm


class RingOnPeg(Arm):
    """The goal is the ring's centre, on the table and around the peg. It may face any way."""

    tool = "ring"
    subject = "the ring's centre"
    goal = np.array([0.0, 0.3, -0.4])
    goal_columns = ("x", "y", "z")
    solved_pose = (0.387, 1.137, -2.028, -1.744, 2.029, -0.873, 1.55)
    work_centre = (0.0, 0.3, -0.4)
    surface = -0.425
    peg_top = -0.15
    peg_radius = 0.028

    def is_engaged(self, sites: Floats) -> Bools:
        """The centre of the hole is inside the peg."""
        centres = sites[:, 0]
        on_axis = np.linalg.norm(centres[:, :2] - self.goal[:2], axis=1) < self.peg_radius
        return on_axis & (centres[:, 2] < self.peg_top) & (centres[:, 2] > self.surface)


class KeyInLock(Arm):
    """The goal is three points of the key, so it fixes the key's whole pose."""

    tool = "key"
    subject = "the key's tip"
    goal = np.array([0.0, 0.3, -0.7, 0.0, 0.3, -0.4, -0.15, 0.3, -0.55])
    goal_columns = tuple(f"{site}_{axis}" for site in ("heel", "top", "side") for axis in "xyz")
    solved_pose = (1.55, 0.4, -3.75, -1.15, 1.81, -2.09, 0.05)
    work_centre = (0.0, 0.3, -0.55)
    surface = -0.525

    def is_engaged(self, sites: Floats) -> Bools:
        """The heel is below the lock's face, and the shaft crosses that face inside the slot."""
        heels, tops = sites[:, 0], sites[:, 1]
        crosses = (heels[:, 2] < self.surface) & (tops[:, 2] > self.surface)
        share = (self.surface - heels[:, 2]) / np.where(crosses, tops[:, 2] - heels[:, 2], 1)
        x, y, _ = (heels + share[:, None] * (tops - heels)).T
        return crosses & (np.abs(x) < 0.033) & (y > 0.274) & (y < 0.403)
