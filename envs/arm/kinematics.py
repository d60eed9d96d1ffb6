"""Where an arm's tool is, for a batch of joint angles.

MuJoCo's own site positions lag one physics step, or cost a further collision pass.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from goal_curriculum.core.arrays import Floats, Ints


class Chain(NamedTuple):
    """Hinges in series, each about an axis of its frame. At zero angles the frames are aligned."""

    offsets: Floats
    """[joint, xyz]: from the joint before."""
    axes: Ints
    sites: Floats
    """[site, xyz]: from the last joint."""

    @classmethod
    def of(cls, model: mujoco.MjModel) -> "Chain":
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        offsets = np.diff(data.xanchor, axis=0, prepend=np.zeros((1, 3)))
        return cls(offsets, model.jnt_axis.argmax(axis=1), data.site_xpos - data.xanchor[-1])

    def site_places(self, angles: Floats) -> Floats:
        """[pose, site, xyz]. From the last joint to the first, p ← offsetⱼ + R(axisⱼ, θⱼ) p."""
        places = np.repeat(self.sites.T[:, :, None], len(angles), axis=2)  # [xyz, site, pose]
        by_joint = angles.T.copy()
        cosines, sines = np.cos(by_joint), np.sin(by_joint)
        for joint in reversed(range(len(self.axes))):
            first, second = (self.axes[joint] + 1) % 3, (self.axes[joint] + 2) % 3
            cos, sin, u, v = cosines[joint], sines[joint], places[first], places[second]
            places[first], places[second] = cos * u - sin * v, sin * u + cos * v
            places += self.offsets[joint, :, None, None]
        return places.T
