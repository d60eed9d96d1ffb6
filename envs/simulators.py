"""What all MuJoCo bodies share: a thread pool of simulations behind array views."""

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows, Snapshot
from goal_curriculum.core.protocols import ALL


class MujocoSimulators:
    """A state is all joint positions, then all velocities. Subclasses observe and step."""

    def __init__(self, model: mujoco.MjModel, count: int, threads: int, substeps: int) -> None:
        self.batch = Batch(model, count, min(threads, count))
        self.substeps = substeps
        self.qpos, self.qvel, self._ctrl, self._warmstart = map(
            self.batch.bind, ("qpos", "qvel", "ctrl", "qacc_warmstart")
        )
        self._warning_counts = self.batch.warning[:, :, 1]

    def get_state(self, rows: Rows = ALL) -> Floats:
        return np.concatenate([self.qpos[rows], self.qvel[rows]], axis=1)

    def set_state(self, states: Floats, rows: Rows = ALL) -> None:
        positions, size = self.qpos.shape[1], self.qpos.shape[1] + self.qvel.shape[1]
        if states.shape[-1] != size:
            raise ValueError(f"a state needs {size} values, got {states.shape[-1]}")
        self.qpos[rows], self.qvel[rows] = states[..., :positions], states[..., positions:]
        # The solver starts from its last answer, which would let one episode colour the next.
        self._warmstart[rows] = 0.0

    def advance(self, actions: Floats, rows: Ints | slice) -> Bools:
        """Step the physics, and say which of `rows` diverged. Those hold a finite, unused state."""
        self._ctrl[rows] = actions  # The model's control ranges clip them.
        broken = np.zeros(len(self.qpos), dtype=bool)
        try:
            self.batch.step(None if isinstance(rows, slice) else rows, self.substeps)
        except SimulationError as error:
            broken[error.ids] = True
        # On NaN or huge values MuJoCo resets the simulation and carries on, leaving only a warning.
        if self._warning_counts.any() or broken.any():
            broken |= self._warning_counts.any(axis=1)
            self.batch.reset(broken)
        return broken[rows]

    def snapshot(self) -> Snapshot:
        return {"state": self.get_state(), "warmstart": self._warmstart.copy()}

    def restore(self, snapshot: Snapshot) -> None:
        self.set_state(snapshot["state"])
        self._warmstart[:] = snapshot["warmstart"]
