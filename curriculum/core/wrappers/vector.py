"""One curriculum for all the workers of a Gymnasium vector env."""

from typing import Any

import gymnasium as gym

from goal_curriculum.core.errors import require
from goal_curriculum.core.wrappers.reset import Info
from goal_curriculum.core.wrappers.trainer_server import Connection, TaskServer
from goal_curriculum.core.wrappers.trainer_wrappers import (
    Outermost,
    TrainerWrappers,
    VectorWrappers,
)

NOT_FOLLOWING = "the workers must come from curriculum.make_env, or be wrapped in curriculum.follow"


class ServedVectorEnv(gym.vector.VectorWrapper):
    """It only counts endings, which every autoreset mode reports alike."""

    def __init__(self, envs: gym.vector.VectorEnv, task_server: TaskServer) -> None:
        super().__init__(envs)
        workers: Any = envs.unwrapped
        require(hasattr(workers, "call"), "it needs a SyncVectorEnv or an AsyncVectorEnv")
        require(all(workers.call("has_wrapper_attr", "hand_in")), NOT_FOLLOWING)
        workers.set_attr("shows_wrappers", [worker == 0 for worker in range(envs.num_envs)])
        outermost = Outermost(self, gym.vector.VectorWrapper)
        self._link = Connection(
            task_server,
            lambda recall: workers.call("hand_in", recall),
            lambda hands: workers.set_attr("dealt", hands),
            envs.num_envs,
            lambda is_settled: TrainerWrappers(
                workers.call("copy_wrappers", is_settled)[0], VectorWrappers(outermost(is_settled))
            ),
        )

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._link.before_reset()
        reset_rows = (options or {}).get("reset_mask", True)
        result = self.env.reset(seed=seed, options=options)
        self._link.after(reset_rows)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        step = self.env.step(actions)
        if (ended := step[2] | step[3]).any():
            self._link.after(ended)
        return step

    def close(self, **options: Any) -> None:
        try:
            self._link.close()
        finally:
            self.env.close(**options)
