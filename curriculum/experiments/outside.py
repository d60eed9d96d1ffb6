"""Someone else's trainer, as generators and the report see it."""

import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tomli_w
from numpy.typing import ArrayLike

from goal_curriculum.core.arrays import Floats, Snapshot
from goal_curriculum.core.attempts import attempt
from goal_curriculum.core.dealer import Dealer
from goal_curriculum.core.errors import require
from goal_curriculum.core.protocols import Critic, Policy
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.sandbox import Sandbox
from goal_curriculum.core.snapshots import write_text
from goal_curriculum.envs.env_world import EnvWorld
from goal_curriculum.experiments.journal import Journal, LearnerFacts
from goal_curriculum.experiments.settings import Settings
from goal_curriculum.reports.page import write_report

BatchFunction = Callable[[dict[str, Any]], ArrayLike]
"""From a dict of batched observations, as the env gives them, to a row for each."""


def return_range(worst: float, best: float, discount: float, ends: bool) -> tuple[float, float]:
    """From w / (1 − γ) for never arriving, to b / (1 − γ), or just b if arriving `ends` it."""
    never = worst / (1 - discount)
    return never, best if ends and best > never else best / (1 - discount)


class OutsidePolicy:
    def __init__(self, world: EnvWorld, function: BatchFunction) -> None:
        self._codec, self._function = world.codec, function

    def act(self, inputs: Floats, rng: np.random.Generator | None = None) -> Floats:
        actions = self._function(self._codec.env_observation(inputs))
        return self._codec.flat_actions(actions, len(inputs))


def outside_critic(
    world: EnvWorld, function: BatchFunction, discount: float, bounds: tuple[float, float] | None
) -> Critic:
    require(0 <= discount < 1, f"discount must be under 1, got {discount}")
    if bounds is None and not world.examination.lack("rewards"):
        goal = world.codec.goal.shaped(world.nominal_task().goals[0])
        terminated = world.own("compute_terminated", lambda *_: not world.rules.hold)
        bounds = return_range(*world.reward_range(), discount, bool(terminated(goal, goal, {})))

    def values(inputs: Floats) -> Floats:
        require(bounds, "without a batched compute_reward, give curriculum.use a value_range")
        estimates = np.asarray(function(world.codec.env_observation(inputs)), dtype=float).ravel()
        require(len(estimates) == len(inputs), "the critic must give one value for each row")
        return estimates

    return Critic(values, bounds or (0.0, 1.0), discount)


class OutsideRun:
    """What a `Journal` needs to know of training that happens elsewhere, and its run folder."""

    def __init__(
        self, settings: Settings, sandbox: Sandbox[EnvWorld], dealer: Dealer, out: Path | str | None
    ) -> None:
        self.settings, self.world, self.generator = settings, sandbox.space, dealer.generator
        self._sandbox, self._dealer = sandbox, dealer
        self.path = None if out is None else Path(out)
        self.trainer, self.iteration = "another trainer", 0
        self.learner = LearnerFacts(discount=0.98, batch_steps=1)
        self.diagnostics: tuple[str, ...] = ()
        self.policy: Policy
        self._journal = None if out is None else Journal(self, RunFolder(out))
        self._lock: filelock.BaseFileLock | None = None
        self._identity = ""
        """Tells this run's folder from any other, once it has one."""
        self._began, self._elapsed = time.perf_counter(), 0.0
        if journal := self._journal:
            dealer.on_episodes = lambda episodes: journal.note(episodes, {})

    @property
    def steps_by_purpose(self) -> dict[str, int]:
        return {"training": self._dealer.training_steps, **self._sandbox.steps}

    @property
    def steps(self) -> int:
        return sum(self.steps_by_purpose.values())

    @property
    def diverged(self) -> int:
        return self._sandbox.diverged

    @property
    def seconds(self) -> dict[str, float]:
        generator = self._dealer.generator_seconds
        return {"generator": generator, "trainer": max(self._elapsed - generator, 0.0)}

    def evaluate(self, function: BatchFunction) -> float:
        """The clock stands still meanwhile."""
        self._elapsed = time.perf_counter() - self._began
        self.policy = OutsidePolicy(self.world, function)
        if journal := self._journal:
            self._claim(journal.folder)
            journal.evaluate()
            self.iteration += 1
            self._publish(journal, "running")
            success = journal.last_row["success"]
        else:
            success = attempt(
                self.world, self.policy, self.world.test_tasks()
            ).episodes.success.mean()
        self._began = time.perf_counter() - self._elapsed
        return float(success)

    def _claim(self, folder: RunFolder) -> None:
        if self._lock:
            return
        if not self._identity:
            require(
                not folder.result.exists(),
                f"{folder.path}: holds a run; load its curriculum first, or choose another `out`",
            )
            folder.require_unused()
        folder.path.mkdir(parents=True, exist_ok=True)
        self._lock = folder.locked()
        if self._identity:
            assert self._journal is not None
            folder.keep_evaluations(self._journal.rows)
            return
        self._identity = uuid.uuid4().hex
        table, run = self.settings.as_table(), self.settings.run
        kept = "task", "generator", "seed", "env", run.generator
        write_text(
            folder.settings, tomli_w.dumps({key: table[key] for key in kept if key in table})
        )
        folder.write_scene(self.world.scene())

    def _publish(self, journal: "Journal[OutsideRun]", status: str) -> None:
        journal.write_result(status, outside_trainer=self.trainer, identity=self._identity)
        write_report(journal.folder)

    def finish(self) -> None:
        if self._journal and self._lock:
            self._publish(self._journal, "finished")
            self._lock.release()
            self._lock = None

    def snapshot(self) -> Snapshot:
        return {
            "identity": self._identity,
            "iteration": self.iteration,
            "elapsed": time.perf_counter() - self._began,
            "journal": self._journal.snapshot() if self._journal else {},
        }

    def restore(self, snapshot: Snapshot) -> None:
        """The report goes on if `out` is still the saved run's folder. In a new one it begins."""
        self._began = time.perf_counter() - snapshot["elapsed"]
        if not (journal := self._journal) or not journal.folder.result.exists():
            return
        if journal.folder.read_result().get("identity") == snapshot["identity"]:
            self.finish()
            self._identity, self.iteration = snapshot["identity"], snapshot["iteration"]
            journal.restore(snapshot["journal"])
