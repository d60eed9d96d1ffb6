"""The outer loop's one step, and everything that it changes."""

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

import numpy as np

from goal_curriculum.algos.imitation.gail import Gail
from goal_curriculum.algos.networks.layers import keep_torch_on_one_thread
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.schedules import averaging_share, scheduled_share
from goal_curriculum.core.errors import TrainingError, require
from goal_curriculum.core.learning import Critic, DemonstrationLearner, Transitions
from goal_curriculum.core.protocols import World, rules_for
from goal_curriculum.core.rollouts.collector import BatchedGoalStartExploration
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.state import Stateful
from goal_curriculum.core.tasks import Episodes
from goal_curriculum.experiments.building.assembly import build_generator, world_for
from goal_curriculum.experiments.building.compatibility import require_fit
from goal_curriculum.experiments.building.cores import usable_cores
from goal_curriculum.experiments.building.learners import LEARNERS
from goal_curriculum.experiments.building.policies import (
    added_reward_for,
    saved_policy,
    usable_device,
)
from goal_curriculum.experiments.distributed.remote_collector import RemoteExploration
from goal_curriculum.experiments.run_logger import Progress
from goal_curriculum.experiments.settings.schema import Settings
from goal_curriculum.experiments.validation import Validation


class Experiment(Stateful):
    """An environment, a generator and a learner, joined as the settings say. `world` is the
    environment, if it is open already."""

    # The collector comes last: it may give tasks back to the restored generator.
    state_fields = """iteration seconds _training_steps _diverged _action_rng _average
        learner generator sandbox added_reward validation exploration"""

    def __init__(self, settings: Settings, world: World | None = None) -> None:
        self.settings, run = settings, settings.run
        seeds = np.random.SeedSequence(run.seed).spawn(6)
        weights, actions, learner, generator, added, validation = seeds
        keep_torch_on_one_thread()
        self.world = world = world_for(settings, world)
        require_fit(settings, world)
        entry, rng = LEARNERS[run.learner], np.random.default_rng(weights)
        bounded = entry.is_bounded(settings.policy.categorical)
        self.trained = PolicyNetwork(
            world.sizes, settings.policy, rng, bounded, world.observation_spec
        ).to(usable_device(run.device))
        self._average = copy.deepcopy(self.trained) if run.averaged_updates else None
        self.policy = self._average or self.trained
        """What is tested and saved."""
        self.added_reward = added_reward_for(settings, world, self.trained, added)
        rules = replace(rules_for(world, settings.reward), has_added_reward=bool(run.added_reward))
        cores = run.threads or usable_cores()
        self.learner = entry.build(
            self.trained, settings.learner, learner, world, rules, run.simulations, cores
        )
        self.diagnostics = self.learner.diagnostics + Gail.diagnostics * bool(run.added_reward)
        discount = self.learner.discount
        critic = Critic(
            self.learner.values, rules.goal_return_range(discount), min(discount, 0.9999)
        )
        self.sandbox = Sandbox(world, self.trained, critic)
        self.generator = build_generator(settings, self.sandbox, generator)
        self.exploration = (
            RemoteExploration(settings, self.generator)
            if run.workers
            else BatchedGoalStartExploration(
                world, self.generator, run.simulations, settings.reward
            )
        )
        if isinstance(self.exploration, BatchedGoalStartExploration):
            self.exploration.on_starts = self.sandbox.charge_restores
        self.validation = Validation(self.sandbox, run.until, validation) if run.until else None
        self._action_rng = np.random.default_rng(actions)
        self._batch_length = -(-self.learner.batch_steps // run.simulations)
        self.iteration = 0
        self.seconds = {"generator": 0.0, "episodes": 0.0, "learner": 0.0}
        self._training_steps, self._diverged = 0, 0

    def iterate(self) -> tuple[Episodes, dict[str, float]]:
        """Let the generator prepare, then practise where it points, unless it has more to do."""
        if self.validation and self._validation_steps():
            with self._timed("episodes"):
                self.validation.validate(self.policy, self.iteration, self.steps)
            return Episodes.none(), {}
        with self._timed("generator"):
            self.generator.prepare()
        found = self.generator.take_demonstrations()
        if LEARNERS[self.settings.run.learner].replays_demonstrations:
            learner = cast("DemonstrationLearner", self.learner)
            learner.add_demonstrations(found)
            if learner.replays_branches:
                learner.add_branches(self.generator.take_branches())
        return (Episodes.none(), {}) if self.generator.is_preparing() else self.train()

    def _validation_steps(self) -> int:
        return self.validation.planned_steps(self.iteration, self.steps) if self.validation else 0

    def train(self) -> tuple[Episodes, dict[str, float]]:
        """One batch, cut to the budget, and one update. Returns ended episodes and diagnostics."""
        run = self.settings.run
        length = min(self._batch_length, (run.steps - self.steps) // run.simulations)
        with self._timed("episodes"):
            batch, episodes = self.exploration.collect(
                self.learner.explorer, self._action_rng, length
            )
        if run.workers:  # They tell of an episode only at its end.
            self.sandbox.charge_restores(episodes.starts)
        with self._timed("learner"):
            diagnostics = self._learn_from(batch)
        self._training_steps += batch.rewards.size
        self._diverged += int(batch.diverged.sum())
        if not self.learner.is_finite():
            raise TrainingError(f"the weights are no longer finite at iteration {self.iteration}")
        return episodes, diagnostics

    def _learn_from(self, batch: Transitions) -> dict[str, float]:
        run = self.settings.run
        added: dict[str, float] = {}
        progress = self.steps / (run.schedule_steps or run.steps)
        self.learner.pace = scheduled_share(run.schedule, progress, run.final_pace)
        if self.added_reward:
            batch, added = self.added_reward.rewarded(batch)
        diagnostics = self.learner.update(batch)
        self.iteration += 1
        if self._average:
            share = averaging_share(self.iteration, run.averaged_updates)
            self._average.approach(self.trained, share)
        return diagnostics | added if diagnostics else {}

    def start_briefly(self) -> None:
        """In a run too short for the generator's first work, give it half of the steps."""
        run = self.settings.run
        with self._timed("generator"):
            self.generator.start_within(min(run.steps // 2, run.steps - run.simulations))

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - began

    @property
    def steps_by_purpose(self) -> dict[str, int]:
        return {"training": self._training_steps, **self.sandbox.steps}

    @property
    def steps(self) -> int:
        return sum(self.steps_by_purpose.values())

    @property
    def progress(self) -> Progress:
        diverged = self._diverged + self.sandbox.diverged
        return Progress(self.iteration, self.steps_by_purpose, self.seconds, diverged)

    def has_budget(self) -> bool:
        """Whether a whole iteration fits. With only those, a run is the start of a longer one."""
        return self.batch_fits(after=self._validation_steps() or self.generator.planned_steps())

    def batch_fits(self, after: int = 0) -> bool:
        """No batch does once `until` is met."""
        run = self.settings.run
        if self.validation and self.validation.has_passed:
            return False
        # How many actions the next starts will replay is not known, so twice the mean is set aside.
        after += 2 * self.sandbox.steps.get("replays", 0) // max(self.iteration, 1)
        return self.steps + after + self._batch_length * run.simulations <= run.steps

    def start_from(self, policy_file: Path) -> None:
        earlier, own = saved_policy(policy_file, self.world), self.settings.policy
        needed = [
            f"--{name.replace('_', '-')} {','.join(map(str, np.atleast_1d(value))).lower()}"
            for name, value in asdict(earlier.settings).items()
            if name not in ("output_gain", "initial_std") and value != getattr(own, name)
        ]
        require(
            earlier.bounded == self.policy.bounded,
            f"{policy_file}: another learner made that policy",
        )
        require(not needed, f"{policy_file}: that policy does not fit; add {' '.join(needed)}")
        if own.std == "fixed":  # Fixed noise is a setting of this run, not something learned.
            earlier.log_std.data = self.policy.log_std.data.cpu()
        for policy in self.policy, self.trained:
            policy.load_state_dict(earlier.state_dict())
        self.learner.adopt_policy()
