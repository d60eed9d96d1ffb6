"""The outer loop's one step, and everything that it changes."""

import os
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from goal_curriculum.algos.policy import GaussianPolicy
from goal_curriculum.core.arrays import Snapshot
from goal_curriculum.core.batched import BatchedGoalStartExploration
from goal_curriculum.core.errors import TrainingError, require
from goal_curriculum.core.protocols import Learner, World
from goal_curriculum.core.sandbox import Sandbox
from goal_curriculum.core.tasks import Episodes
from goal_curriculum.envs import make_world
from goal_curriculum.experiments.pairing import build_generator
from goal_curriculum.experiments.registry import LEARNERS
from goal_curriculum.experiments.settings import Settings

MAX_DEFAULT_THREADS = 8


def world_for(settings: Settings) -> World:
    threads = settings.run.threads or min(os.cpu_count() or 1, MAX_DEFAULT_THREADS)
    # The networks are too small to gain from threads, and idle ones spin on the physics' cores.
    torch.set_num_threads(1)
    return make_world(settings.run.task, settings.task, threads)


def saved_policy(path: Path, world: World) -> GaussianPolicy:
    policy = GaussianPolicy.load(path)
    require(policy.sizes == world.sizes, f"{path}: that policy does not fit this task's body")
    return policy


class Experiment:
    """A world, a generator and a learner, joined as the settings say."""

    def __init__(self, settings: Settings) -> None:
        self.settings, run = settings, settings.run
        weights, actions, learner, generator = np.random.SeedSequence(run.seed).spawn(4)
        self.world = world = world_for(settings)
        self.policy = GaussianPolicy(
            world.sizes,
            settings.policy,
            np.random.default_rng(weights),
        )
        self.learner: Learner = LEARNERS[run.learner].build(self.policy, settings.learner, learner)
        self.sandbox = Sandbox(world, self.policy)
        self.generator = build_generator(settings, self.sandbox, generator)
        self.exploration = BatchedGoalStartExploration(
            world, self.generator, run.simulations, settings.reward
        )
        self._action_rng = np.random.default_rng(actions)
        self._batch_length = -(-self.learner.batch_steps // run.simulations)
        self.iteration = 0
        self.seconds = {"generator": 0.0, "episodes": 0.0, "learner": 0.0}
        self._training_steps, self._diverged = 0, 0

    def iterate(self) -> tuple[Episodes, dict[str, float]]:
        """Practise where the generator points. Returns finished episodes and diagnostics.

        At the end of the budget the generator's own steps are left out, and then the batch is cut.
        """
        run, times = self.settings.run, [time.perf_counter()]
        length = min(self._batch_length, (run.steps - self.steps) // run.simulations)
        if self.has_budget():
            self.generator.prepare()
        times.append(time.perf_counter())
        batch, episodes = self.exploration.collect(self.policy, self._action_rng, length)
        times.append(time.perf_counter())
        diagnostics = self.learner.update(batch)
        times.append(time.perf_counter())

        self.iteration += 1
        self._training_steps += batch.rewards.size
        self._diverged += int(batch.diverged.sum())
        for phase, seconds in zip(self.seconds, np.diff(times).tolist(), strict=True):
            self.seconds[phase] += seconds
        if not _is_finite(self.learner.snapshot()):
            raise TrainingError(f"the weights are no longer finite at iteration {self.iteration}")
        return episodes, diagnostics

    @property
    def steps_by_purpose(self) -> dict[str, int]:
        return {"training": self._training_steps, **self.sandbox.steps}

    @property
    def steps(self) -> int:
        return sum(self.steps_by_purpose.values())

    @property
    def diverged(self) -> int:
        return self._diverged + self.sandbox.diverged

    def has_budget(self) -> bool:
        """Whether a whole iteration fits. With only those, a run is the start of a longer one."""
        return self.batch_fits(after=self.generator.planned_steps())

    def batch_fits(self, after: int = 0) -> bool:
        run = self.settings.run
        return self.steps + after + self._batch_length * run.simulations <= run.steps

    def start_from(self, policy_file: Path) -> None:
        saved, own = saved_policy(policy_file, self.world), self.settings.policy
        for name, value in asdict(saved.settings).items():
            require(
                name in ("output_gain", "initial_std") or value == getattr(own, name),
                f"{policy_file}: that policy does not fit this run; its policy.{name} is {value}",
            )
        if own.std == "fixed":  # Fixed noise is a setting of this run, not something learned.
            saved.log_std = self.policy.log_std
        self.policy.load_state_dict(saved.state_dict())

    def snapshot(self) -> Snapshot:
        return {
            "iteration": self.iteration,
            "seconds": dict(self.seconds),
            "training_steps": self._training_steps,
            "diverged": self._diverged,
            "action_rng": self._action_rng.bit_generator.state,
        } | {name: getattr(self, name).snapshot() for name in _PARTS}

    def restore(self, snapshot: Snapshot) -> None:
        self.iteration, self.seconds = snapshot["iteration"], dict(snapshot["seconds"])
        self._training_steps, self._diverged = snapshot["training_steps"], snapshot["diverged"]
        self._action_rng.bit_generator.state = snapshot["action_rng"]
        for name in _PARTS:
            getattr(self, name).restore(snapshot[name])


_PARTS = ("learner", "generator", "sandbox", "exploration")


def _is_finite(node: object) -> bool:
    if isinstance(node, dict):
        return all(map(_is_finite, node.values()))
    return not isinstance(node, np.ndarray | float) or bool(np.isfinite(node).all())
