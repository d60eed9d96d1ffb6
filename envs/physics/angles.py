"""Coordinates with several values for one pose: hinges that turn freely, and quaternions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco import mjtConstraint, mjtJoint

from goal_curriculum.core.arrays import Bools, Floats, Ints
from goal_curriculum.core.rules import GoalRules, Verdict

TURN = 2 * np.pi
NEARLY_A_TURN = TURN - 0.05
PROBED_TURNS = 1001
"""Enough to use up any tendon's slack."""


def wrapped(values: Floats, wraps: Bools | bool = True, centre: Floats | float = 0.0) -> Floats:
    """θ − 2π · round((θ − centre) / 2π) in the columns that `wraps` marks: within π of `centre`."""
    return values - TURN * wraps * np.round((values - centre) / TURN)


def rotation_columns(quaternions: Floats) -> Floats:
    """The first two columns of each rotation matrix, which are the same for q and −q."""
    w, x, y, z = np.moveaxis(quaternions, -1, 0)
    first = 0.5 - y * y - z * z, x * y + w * z, x * z - w * y
    second = x * y - w * z, 0.5 - x * x - z * z, y * z + w * x
    return 2 * np.stack([*first, *second], axis=-1)


def quaternion_columns(model: mujoco.MjModel) -> Ints:
    """[joint, wxyz]: where `qpos` has the rotations of free and ball joints."""
    is_free, is_ball = (model.jnt_type == k for k in (mjtJoint.mjJNT_FREE, mjtJoint.mjJNT_BALL))
    return (model.jnt_qposadr + 3 * is_free)[is_free | is_ball, None] + np.arange(4)


class Periodic(NamedTuple):
    """For each entry of `qpos`, what a whole turn of it leaves as it was."""

    pose: Bools
    """No spring, tendon or gear counts the turns, so a goal does not."""
    state: Bools
    """No servo counts them either, so the simulation goes on just the same."""

    @classmethod
    def none(cls, model: mujoco.MjModel) -> "Periodic":
        return cls(np.zeros(model.nq, dtype=bool), np.zeros(model.nq, dtype=bool))

    @classmethod
    def of(cls, model: mujoco.MjModel, counted: Ints | list[int]) -> "Periodic":
        """Found by turning each hinge that has no range, other than the `counted` ones."""
        found, data = cls.none(model), mujoco.MjData(model)
        hinges = model.jnt_qposadr[(model.jnt_type == mjtJoint.mjJNT_HINGE) & ~model.jnt_limited]
        for hinge in np.setdiff1d(hinges, counted):
            plain, *turned = (
                _forces(model, data, hinge, n) for n in (0, PROBED_TURNS, -PROBED_TURNS)
            )
            found.pose[hinge], driven_alike = (
                all(_are_alike(plain[part], each[part]) for each in turned) for part in (0, 1)
            )
            found.state[hinge] = found.pose[hinge] and driven_alike
        return found


def _forces(model: mujoco.MjModel, data: mujoco.MjData, hinge: int, turns: int) -> list[Floats]:
    """Those of springs, equalities and tendons' limits; and those of the actuators."""
    data.qpos, data.ctrl, data.act = model.qpos0, 0.5, 0.5
    data.qpos[hinge] += TURN * turns
    for update in mujoco.mj_fwdPosition, mujoco.mj_fwdVelocity, mujoco.mj_fwdActuation:
        update(model, data)
    kinds = int(mjtConstraint.mjCNSTR_EQUALITY), int(mjtConstraint.mjCNSTR_LIMIT_TENDON)
    return [
        np.append(data.qfrc_passive, data.efc_pos[np.isin(data.efc_type, kinds)]),
        np.append(data.actuator_force, data.act_dot),
    ]


def _are_alike(first: Floats, second: Floats) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=1e-6)


@dataclass(frozen=True, kw_only=True)
class AngleRules(GoalRules):
    """The goal's coordinates that `wraps` marks are compared the short way round."""

    wraps: Bools

    def judge(self, achieved: Floats, desired: Floats, *step: Any, **named: Any) -> Verdict:
        return super().judge(wrapped(achieved, self.wraps, desired), desired, *step, **named)
