"""Stable-Baselines3: one curriculum for a `VecEnv`, and a callback that joins it to the model."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from goal_curriculum.core.arrays import Floats, Snapshot
from goal_curriculum.core.dealer import Dealer, Link
from goal_curriculum.core.errors import require
from goal_curriculum.core.follower import Task
from goal_curriculum.core.snapshots import read_snapshot, write_snapshot
from goal_curriculum.core.vector import NOT_FOLLOWING

SAVED_AS = "goal_curriculum_state"


class Served(Protocol):
    """The part of `goal_curriculum.Curriculum` that is used here."""

    dealer: Dealer

    @property
    def generator_steps(self) -> int: ...
    @property
    def out(self) -> Path | None: ...
    @property
    def use(self) -> Callable[..., None]: ...
    def evaluate(self, policy: Callable[[dict[str, Any]], Any]) -> float: ...
    def finish(self) -> None: ...
    def snapshot(self) -> Snapshot: ...
    def restore(self, snapshot: Snapshot) -> None: ...


class CurriculumVecEnv(VecEnvWrapper):
    """Serves a `VecEnv` whose workers come from `curriculum.make_env` or `curriculum.follow`."""

    def __init__(self, envs: VecEnv, curriculum: Served) -> None:
        super().__init__(envs)
        require(all(envs.env_method("has_wrapper_attr", "hand_in")), NOT_FOLLOWING)
        self._link = Link(
            curriculum.dealer,
            lambda recall: envs.env_method("hand_in", recall),
            self._give,
            envs.num_envs,
        )

    def _give(self, hands: list[list[Task]]) -> None:
        for worker, hand in enumerate(hands):
            if hand:
                self.venv.env_method("set_wrapper_attr", "dealt", hand, indices=worker)

    def reset(self) -> Any:
        self._link.before_reset()
        observations = self.venv.reset()
        self._link.after(True)
        return observations

    def step_wait(self) -> Any:
        step = self.venv.step_wait()
        if step[2].any():
            self._link.after(step[2])
        return step

    def close(self) -> None:
        try:
            self._link.close()
        finally:
            self.venv.close()


class _SavedWithModel:
    """`model.save` pickles the model's attributes. This one turns into the bytes of an `.npz`."""

    __slots__ = ("curriculum",)

    def __init__(self, curriculum: Served) -> None:
        self.curriculum = curriculum

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        file = io.BytesIO()
        write_snapshot(file, self.curriculum.snapshot())
        return bytes, (file.getvalue(),)


class CurriculumCallback(BaseCallback):
    """Lends the model's policy and critic to the curriculum, and keeps the two together.

    From now on `model.save` saves the curriculum too, and a loaded model restores it here. If the
    curriculum has a run folder, the policy is tested every `evaluate_every` steps. Training stops
    at `max_steps`. Both count the generator's own steps with the model's.
    """

    def __init__(
        self,
        curriculum: Served,
        model: BaseAlgorithm,
        evaluate_every: int = 100_000,
        max_steps: int | None = None,
    ) -> None:
        super().__init__()
        require(evaluate_every >= 1, f"evaluate_every must be 1 or more, got {evaluate_every}")
        self.curriculum, self.model = curriculum, model
        self._evaluate_every, self._max_steps = evaluate_every, max_steps or np.inf
        self._tested_at: int | None = None
        discount = min(getattr(model, "gamma", 0.98), 0.9999)
        curriculum.use(self._exploring_actions, self._values, discount, name=type(model).__name__)
        if isinstance(saved := getattr(model, SAVED_AS, None), bytes):
            curriculum.restore(read_snapshot(io.BytesIO(saved)))
        setattr(model, SAVED_AS, _SavedWithModel(curriculum))

    @property
    def steps(self) -> int:
        return self.model.num_timesteps + self.curriculum.generator_steps

    def _as_the_model_sees(self, observation: dict[str, Any]) -> Any:
        space: Any = self.model.observation_space
        seen: Any = observation
        if isinstance(space, gym.spaces.Box):
            seen = np.hstack([part.reshape(len(part), -1) for part in observation.values()])
            fits = seen.shape[1:] == space.shape
        else:
            fits = all(key in seen and seen[key].shape[1:] == space[key].shape for key in space)
        require(
            fits,
            "the model's observations are neither the env's nor their flattening; "
            "call curriculum.use and curriculum.evaluate with functions of your own",
        )
        normaliser = self.model.get_vec_normalize_env()
        return normaliser.normalize_obs(seen) if normaliser else seen

    def _exploring_actions(self, observation: dict[str, Any]) -> Any:
        return self.model.predict(self._as_the_model_sees(observation))[0]

    def actions(self, observation: dict[str, Any]) -> Any:
        """The model's best actions, for `curriculum.evaluate`."""
        return self.model.predict(self._as_the_model_sees(observation), deterministic=True)[0]

    @torch.no_grad()
    def _values(self, observation: dict[str, Any]) -> Floats:
        policy: Any = self.model.policy
        policy.set_training_mode(False)
        seen, _ = policy.obs_to_tensor(self._as_the_model_sees(observation))
        if hasattr(policy, "predict_values"):
            values = policy.predict_values(seen)
        elif hasattr(policy, "q_net"):
            values = policy.q_net(seen).amax(dim=1)
        else:  # Several critics, or for TQC several quantiles of each.
            each = policy.critic(seen, policy._predict(seen, deterministic=True))
            values = (
                (torch.stack(each, dim=1) if isinstance(each, tuple) else each).mean(-1).amin(1)
            )
        estimates, normaliser = values.cpu().numpy().ravel(), self.model.get_vec_normalize_env()
        return normaliser.unnormalize_reward(estimates) if normaliser else estimates

    def _test(self) -> None:
        if self.curriculum.out is not None and self._tested_at != self.steps:
            self._tested_at = self.steps
            self.logger.record("curriculum/test_success", self.curriculum.evaluate(self.actions))

    def _on_training_start(self) -> None:
        self._test()

    def _on_step(self) -> bool:
        steps, every = self.steps, self._evaluate_every
        if self._tested_at is not None and steps // every > self._tested_at // every:
            self._test()
        return steps < self._max_steps

    def _on_rollout_end(self) -> None:
        self.logger.record("curriculum/steps", self.steps)

    def _on_training_end(self) -> None:
        self._test()
        self.curriculum.finish()
