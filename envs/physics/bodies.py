"""What environments on a MuJoCo model share."""

from pathlib import Path

import mujoco
import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.files.scene import View
from goal_curriculum.envs.base import BaseWorld

ORIGIN = np.zeros(2)


def model_spec(name: str) -> mujoco.MjSpec:
    """`name` is the model's path within `envs/`, without its suffix."""
    return mujoco.MjSpec.from_file(str(Path(__file__).parents[1] / f"{name}.xml"))


def whole_view(model: mujoco.MjModel) -> View:
    """The centre and the width of a video that shows all of the model."""
    return tuple(model.stat.center), 0.8 * model.stat.extent


class MujocoWorld(BaseWorld):
    """A state is all joint positions, then all velocities."""

    def __init__(self, model: mujoco.MjModel, threads: int) -> None:
        self.model, self.threads = model, threads
        self.substeps = round(self.step_seconds / model.opt.timestep)

    def at_rest(self, states: Floats) -> Floats:
        return np.where(np.arange(states.shape[1]) < self.model.nq, states, 0.0)


class Walker(MujocoWorld):
    """A body that moves over the ground. Its states begin with its (x, y)."""

    body: str
    start_columns: tuple[str, ...] = ("x", "y")
    goal_columns: tuple[str, ...] = ("x", "y")
    no_room = "is in a wall or too near one"
    no_goal = "in a wall?"

    def starts_from_columns(self, values: Floats) -> Floats:
        """The body at rest in its standing pose at each (x, y)."""
        states = np.zeros((len(values), self.model.nq + self.model.nv))
        states[:, : self.model.nq] = self.model.key("standing").qpos
        states[:, :2] = values
        return states
