"""Testing the policy, and writing a run's progress into its folder."""

import platform
import time
from collections import Counter
from collections.abc import Callable
from importlib.metadata import version
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from goal_curriculum.core.arrays import Floats, Snapshot, evenly_spread
from goal_curriculum.core.generator import StateGenerator
from goal_curriculum.core.labels import Labelled
from goal_curriculum.core.learning import Learner, Policy
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rollouts.rollout import Rollouts, rollout
from goal_curriculum.core.run_folder import Frame, ProgressRow, RunFolder
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.experiments.settings.resolution import Settings

MIN_INTERVAL = 10
MAX_INTERIM_TEST_STEPS = 2_000_000
"""Where a test could take more, those before the last use an even sample of the test set."""
FRAME_TASKS = 1000
FRAME_PATHS = 12
ARROW_PATH_POINT = 3
FRAME_ENDS = 200
FRAME_VALUES = 100
PACKAGES = ("goal-curriculum", "gymnasium", "mujoco", "numpy", "torch")


class LearnerFacts(NamedTuple):
    discount: float
    batch_steps: int
    values: Callable[[Floats], Floats] | None = None


class Training(Protocol):
    """A run of ours, or of someone else's trainer."""

    settings: Settings
    generator: StateGenerator
    iteration: int
    diagnostics: tuple[str, ...]

    @property
    def world(self) -> World: ...
    @property
    def policy(self) -> Policy: ...
    @property
    def learner(self) -> Learner | LearnerFacts: ...
    @property
    def seconds(self) -> dict[str, float]: ...
    @property
    def steps(self) -> int: ...
    @property
    def steps_by_purpose(self) -> dict[str, int]: ...
    @property
    def diverged(self) -> int: ...


Kind = TypeVar("Kind", bound=Training)


class RunLogger(Generic[Kind]):
    """Nothing here touches the generator, the normaliser or a random stream."""

    def __init__(self, experiment: Kind, folder: RunFolder) -> None:
        self.experiment, self.folder = experiment, folder
        self.test_tasks = experiment.world.test_tasks()
        affordable = MAX_INTERIM_TEST_STEPS // experiment.world.horizon
        self.interim_tasks = self.test_tasks[evenly_spread(len(self.test_tasks), affordable)]
        self._scene = experiment.world.scene()
        longest_test = len(self.interim_tasks) * experiment.world.horizon
        iterations_per_test = longest_test // experiment.learner.batch_steps
        self._interval = experiment.settings.run.evaluate_every or max(
            MIN_INTERVAL, iterations_per_test
        )
        self._tests_are_cheap = iterations_per_test <= MIN_INTERVAL
        self.rows = 0
        self.last_row: ProgressRow = {}
        self._evaluation_steps, self._evaluation_seconds = 0, 0.0
        self._sums: Counter[str] = Counter()
        self._ends: Floats = np.empty((0, experiment.world.sizes.goal))

    @property
    def is_current(self) -> bool:
        """Whether the present policy has been tested."""
        return self.last_row.get("iteration") == self.experiment.iteration

    def is_due(self) -> bool:
        """Tests come at multiples of the interval; if cheap, also at 1, 2, 4, … before it."""
        iteration, every = self.experiment.iteration, self._interval
        early = self._tests_are_cheap and iteration < every and iteration.bit_count() == 1
        return (early or iteration % every == 0) and not self.is_current

    def note(self, episodes: Episodes, diagnostics: dict[str, float]) -> None:
        """Add an iteration to the means in the next row."""
        self._ends = np.vstack([self._ends, episodes.ends.reshape(-1, self._ends.shape[1])])[
            -FRAME_ENDS:
        ]
        self._sums.update(
            {
                "episodes": len(episodes),
                "training_success": int(episodes.success.sum()),
                "episode_length": int(episodes.lengths.sum()),
                "updates": bool(diagnostics),
                **diagnostics,
            }
        )

    def evaluate(self) -> None:
        """Test the policy on the whole test set, and add the row to the folder."""
        self.folder.append_evaluation(*self.test(self.test_tasks))

    def test(
        self, tasks: Tasks, on_step: Callable[[int], None] | None = None
    ) -> tuple[ProgressRow, Frame]:
        """The next row and its frame. If `on_step` raises, the test leaves no trace."""
        experiment, began = self.experiment, time.perf_counter()
        world, discount = experiment.world, experiment.learner.discount
        test = rollout(world, experiment.policy, tasks, discount=discount, on_step=on_step)
        self._evaluation_steps += int(test.episodes.lengths.sum())
        self._evaluation_seconds += time.perf_counter() - began
        labelled = experiment.generator.labelled()
        self.last_row = self._row(test, labelled)
        self.rows += 1
        self._sums.clear()
        return self.last_row, self._frame(test, labelled)

    def _row(self, test: Rollouts, labelled: Labelled) -> ProgressRow:
        experiment, sums = self.experiment, self._sums

        def mean(name: str, over: str) -> float | None:
            return sums[name] / sums[over] if sums[over] else None

        generator, figures = experiment.generator, experiment.generator.figures()
        seconds = experiment.seconds | {"evaluation": self._evaluation_seconds}
        return {
            "iteration": experiment.iteration,
            "steps": experiment.steps,
            "seconds": round(sum(experiment.seconds.values()), 3),
            "success": float(test.episodes.success.mean()),
            **self._scene.success_by_part(test.episodes.success),
            "episodes": sums["episodes"],
            "training_success": mean("training_success", "episodes"),
            "episode_length": mean("episode_length", "episodes"),
            "diverged": experiment.diverged,
            "evaluation_steps": self._evaluation_steps,
            **{f"share_{label}": share for label, share in labelled.shares().items()},
            **{f"steps_{purpose}": count for purpose, count in experiment.steps_by_purpose.items()},
            **{f"seconds_{phase}": round(value, 3) for phase, value in seconds.items()},
            **{f"learner_{name}": mean(name, "updates") for name in experiment.diagnostics},
            **{f"generator_{name}": figures.get(name) for name in generator.diagnostics},
        }

    def _frame(self, test: Rollouts, labelled: Labelled) -> Frame:
        shown = labelled[evenly_spread(len(labelled), FRAME_TASKS)]
        world, paired = self.experiment.world, self.experiment.settings.run.goal_generator
        goals_vary = world.varies == "goals"
        places = shown.goals
        if shown.starts.size and (paired or not goals_vary or not places.size):
            places = world.achieved_goals(shown.starts)
        test_places = test.episodes.goals if goals_vary else test.paths[:, 0]
        first_move = test.paths[:, ARROW_PATH_POINT] - test.paths[:, 0]
        arrows = np.clip(test.first_actions, -1, 1) if self._scene.planar_actions else first_move
        # A few failures are always among the paths, because they are what a reader looks for.
        failures = np.flatnonzero(~test.episodes.success)
        path_tasks = np.union1d(
            evenly_spread(len(test.paths), FRAME_PATHS),
            failures[evenly_spread(len(failures), FRAME_PATHS // 3)],
        )
        drawn, valued = self._scene.places_of, evenly_spread(len(test.paths), FRAME_VALUES)
        details = dict(self.experiment.generator.details())
        if values := self.experiment.learner.values:
            predicted = values(test.first_inputs[valued])
            details["values"] = {"predicted": predicted, "real": test.discounted_returns[valued]}
        if goals_vary:
            details["achieved"] = {"places": drawn(self._ends)}
        return Frame(
            starts=shown.starts.astype(np.float32),
            goals=shown.goals.astype(np.float32),
            rates=shown.rates.astype(np.float32),
            labels=shown.labels.astype(np.int8),
            places=drawn(places).astype(np.float32),
            test_places=drawn(test_places).astype(np.float32),
            test_success=test.episodes.success,
            test_lengths=test.episodes.lengths.astype(np.int32),
            arrows=arrows[:, :3].astype(np.float32),
            path_tasks=path_tasks,
            paths=drawn(test.paths[path_tasks]).astype(np.float32),
            details=details,
        )

    def result(self, status: str) -> dict[str, object]:
        """`status` is running, finished, interrupted or failed. The figures are the last row's."""
        row = self.last_row
        return {
            "success": row.get("success"),
            **{key: value for key, value in row.items() if key.startswith("success_")},
            **{key: row.get(key, 0) for key in ("iteration", "steps", "evaluation_steps")},
            "step_seconds": self.experiment.world.step_seconds,
            "seconds": row.get("seconds", 0.0),
            "diverged": row.get("diverged", 0),
            "finished": status == "finished",
            "status": status,
            "versions": {"python": platform.python_version()}
            | {name: version(name) for name in PACKAGES},
        }

    def write_result(self, status: str, **more: object) -> None:
        self.folder.write_result(self.result(status) | more)

    def snapshot(self) -> Snapshot:
        return {
            "rows": self.rows,
            "last_row": self.last_row,
            "evaluation_steps": self._evaluation_steps,
            "evaluation_seconds": self._evaluation_seconds,
            "sums": dict(self._sums),
            "ends": self._ends,
        }

    def restore(self, snapshot: Snapshot) -> None:
        self.rows, self.last_row = snapshot["rows"], snapshot["last_row"]
        self._evaluation_steps = snapshot["evaluation_steps"]
        self._evaluation_seconds = snapshot["evaluation_seconds"]
        self._sums = Counter(snapshot["sums"])
        self._ends = snapshot["ends"].reshape(-1, self._ends.shape[1])
