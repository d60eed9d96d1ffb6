"""Stable-Baselines3: one curriculum for a `VecEnv`, and a callback that joins it to the model."""

import inspect
import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecExtractDictObs,
    VecNormalize,
    VecTransposeImage,
)

from goal_curriculum.core.arrays import Floats, Snapshot
from goal_curriculum.core.errors import require
from goal_curriculum.core.files.snapshots import read_snapshot, write_snapshot
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.core.wrappers.trainer_server import TrainerServer
from goal_curriculum.core.wrappers.trainer_wrappers import (
    Outermost,
    TrainerPolicy,
    TrainerWrappers,
    Transparent,
    VectorWrappers,
    Wrappers,
    chain,
)
from goal_curriculum.core.wrappers.vector import Connection

SAVED_AS = "goal_curriculum_state"
NOT_OF_METHOD = {"env", "policy", "seed", "device", "verbose", "tensorboard_log"}


class Served(Protocol):
    """The part of `goal_curriculum.Curriculum` that is used here."""

    task_server: TrainerServer

    @property
    def generator_steps(self) -> int:
        """The steps that the generator has simulated itself, such as its walks."""

    @property
    def out(self) -> Path | None:
        """The run folder, or None if there is none."""

    @property
    def use(self) -> Callable[..., None]:
        """Lends the curriculum the trainer's policy and critic."""

    def evaluate(self, policy: TrainerPolicy) -> float:
        """Test `policy`, and return its success rate."""

    def finish(self) -> None:
        """Mark the run as finished."""

    def snapshot(self) -> Snapshot:
        """A copy of the curriculum's state."""

    def restore(self, snapshot: Snapshot) -> None:
        """Carry on from `snapshot`."""


class _ShowingVecEnv(DummyVecEnv):
    shown: Any = None

    def reset(self) -> Any:
        return super().reset() if self.shown is None else self.shown


class VecWrappers(VectorWrappers):
    """The wrappers of a Stable-Baselines3 `VecEnv`, such as `VecNormalize`, through which the
    curriculum's own episodes show observations to the model."""

    link, base = "venv", _ShowingVecEnv
    any_width = VecNormalize, VecTransposeImage, VecExtractDictObs

    def single_action_space(self, top: Any) -> gym.Space:
        """The action space of one env under the wrapper `top`."""
        return top.action_space

    def reset(self, top: Any, observations: Any = None) -> Any:
        top.unwrapped.shown = observations
        return top.reset()


class CurriculumVecEnv(Transparent, VecEnvWrapper):
    """Sends a curriculum's tasks to the workers of a `VecEnv`, and their episodes back to it.

    Args:
        envs: A `DummyVecEnv` or `SubprocVecEnv`, wrapped or not, whose workers come from
            `curriculum.make_env` or are wrapped in `curriculum.follow`.
        curriculum: The `Curriculum` that made those workers.
    """

    def __init__(self, envs: VecEnv, curriculum: Served) -> None:
        super().__init__(envs)
        self._outermost = Outermost(self, VecEnvWrapper, "venv")
        self.connection = Connection(curriculum.task_server, self)

    def call_workers(self, method: str, *arguments: Any) -> Sequence[Any]:
        """Call `method` on each worker's env, and return the results in order."""
        return self.venv.env_method(method, *arguments)

    def send_tasks(self, tasks: list[Tasks | None]) -> None:
        """Give each worker its share of `tasks`. A share of None sends that worker nothing."""
        for worker, share in enumerate(tasks):
            if share is not None:
                self.venv.env_method("set_wrapper_attr", "incoming_tasks", share, indices=worker)

    def trainer_wrappers(self, top: VecEnv | None = None) -> TrainerWrappers:
        """Up to `top`, or else to the outermost wrapper."""
        top = top or self._outermost.find(self.connection.has_trained)
        return TrainerWrappers(
            self.venv.env_method("copy_wrappers", indices=0)[0], VecWrappers(top)
        )

    def reset(self) -> Any:
        """Reset every env, supplying the workers with tasks before and after."""
        self.connection.before_reset()
        observations = self.venv.reset()
        self.connection.after(True)
        return observations

    def step_wait(self) -> Any:
        """Finish the step. If episodes ended, report them and top up the workers' tasks."""
        step = self.venv.step_wait()
        if step[2].any():
            self.connection.after(step[2])
        return step

    def close(self) -> None:
        """Disconnect from the curriculum, then close the envs."""
        try:
            self.connection.close()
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


def _as_taken(model: BaseAlgorithm, seen: Any) -> Any:
    """A model that was loaded without its envs has no wrapper to flatten their dicts."""
    if isinstance(seen, dict) and isinstance(model.observation_space, gym.spaces.Box):
        return np.hstack([part.reshape(len(part), -1) for part in seen.values()])
    return seen


class ModelPolicy(TrainerPolicy):
    """A model's actions. Through each episode it keeps an LSTM's state, and heeds action masks."""

    def __init__(
        self, model: BaseAlgorithm, wrappers: Callable[[], TrainerWrappers], deterministic: bool
    ) -> None:
        super().__init__(self, wrappers)
        self._model = model
        self._predict: Any = partial(model.predict, deterministic=deterministic)
        self._is_masked = "action_masks" in inspect.signature(model.predict).parameters

    def __call__(self, seen: Any) -> Any:
        return self._predict(_as_taken(self._model, seen))[0]

    def begin(self, envs: Sequence[gym.Env]) -> Callable[[Any], Any]:
        """The function that acts in a new batch of episodes in `envs`, with an empty memory."""
        state, space = None, self._model.action_space
        require(
            self._model.get_env() is not None or envs[0].action_space == space,
            f"the model acts in {space}, unlike the env: load it with the envs that it trained in",
        )

        def act(seen: Any) -> Any:
            nonlocal state
            masks = {}
            if self._is_masked and envs[0].has_wrapper_attr("action_masks"):
                masks["action_masks"] = np.stack(
                    [e.get_wrapper_attr("action_masks")() for e in envs]
                )
            actions, state = self._predict(_as_taken(self._model, seen), state, **masks)
            return actions

        return act


def hyperparameters(model: BaseAlgorithm) -> dict[str, Any]:
    """The constructor's arguments that shape what is learned, as the model keeps them."""
    names = {*inspect.signature(type(model)).parameters, "n_envs", "policy_class"} - NOT_OF_METHOD
    found = {name: vars(model)[name] for name in sorted(names & set(vars(model)))}
    # PPO keeps its clip ranges as functions of the progress that remains.
    return found | {n: found[n](1.0) for n in found if n.startswith("clip_") and callable(found[n])}


class CurriculumCallback(BaseCallback):
    """Lends the model's policy and critic to the curriculum, and keeps the two together.

    From now on `model.save` saves the curriculum too, and a loaded model restores it here. If the
    curriculum has a run folder, the policy is tested every `evaluate_every` steps. Training stops
    at `max_steps`. Both count the generator's own steps with the model's.

    Args:
        curriculum: The `Curriculum` that serves the model's envs.
        model: A model of Stable-Baselines3 or sb3-contrib, new or loaded.
        evaluate_every: Steps between tests, each of which adds a row to the report.
        max_steps: The budget. Without it, only `learn`'s own limit holds.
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
        self.actions = ModelPolicy(model, self._wrappers, deterministic=True)
        """The model's best actions, for `curriculum.evaluate`."""
        curriculum.use(
            ModelPolicy(model, self._wrappers, deterministic=False),
            TrainerPolicy(self._values, self._wrappers),
            discount,
            name=type(model).__name__,
            hyperparameters=hyperparameters(model),
        )
        if isinstance(saved := getattr(model, SAVED_AS, None), bytes):
            curriculum.restore(read_snapshot(io.BytesIO(saved)))
        setattr(model, SAVED_AS, _SavedWithModel(curriculum))

    @property
    def steps(self) -> int:
        """The steps that count against the budget: the model's and the generator's."""
        return self.model.num_timesteps + self.curriculum.generator_steps

    def _wrappers(self) -> TrainerWrappers:
        """A model that was loaded without an env takes those of the curriculum's envs."""
        envs, task_server = self.model.get_env(), self.curriculum.task_server
        if envs is None:
            return task_server.wrappers()
        for layer in chain(envs, "venv"):
            if isinstance(layer, CurriculumVecEnv) and layer.connection in task_server.clients:
                return layer.trainer_wrappers(envs)
        if isinstance(envs.unwrapped, DummyVecEnv):
            return TrainerWrappers(Wrappers.of(envs.unwrapped.envs[0]), VecWrappers(envs))
        return TrainerWrappers(task_server.wrappers().of_env, VecWrappers(envs))

    @torch.no_grad()
    def _values(self, observation: Any) -> Floats:
        policy: Any = self.model.policy
        policy.set_training_mode(False)
        seen, _ = policy.obs_to_tensor(_as_taken(self.model, observation))
        if hasattr(policy, "lstm_hidden_state_shape"):  # As at an episode's start.
            layers, _, units = policy.lstm_hidden_state_shape
            count = len(next(iter(seen.values())) if isinstance(seen, dict) else seen)
            memory = torch.zeros(layers, count, units, device=policy.device)
            values = policy.predict_values(seen, (memory, memory), memory.new_ones(count))
        elif hasattr(policy, "predict_values"):
            values = policy.predict_values(seen)
        elif hasattr(policy, "q_net"):
            values = policy.q_net(seen).amax(dim=1)
        elif hasattr(policy, "quantile_net"):
            values = policy.quantile_net(seen).mean(dim=1).amax(dim=1)
        elif not hasattr(policy, "critic"):  # ARS has none, so all goals count as equally easy.
            values = torch.zeros(len(seen))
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
