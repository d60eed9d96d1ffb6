"""Starting, resuming and stopping a run, so that its folder is whole at every moment."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from pathlib import Path
from time import monotonic

from tqdm import tqdm

from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.protocols import World
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.tasks import Episodes, Tasks
from goal_curriculum.envs.external.world import is_own_env
from goal_curriculum.experiments.distributed.cluster import connected
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.progress import progress_bar
from goal_curriculum.experiments.run_logger import RunLogger
from goal_curriculum.experiments.saving import OnSave, RunSaver, save_checkpoint
from goal_curriculum.experiments.settings.resolution import Settings
from goal_curriculum.experiments.settings.run_inputs import copy_inputs, write_settings
from goal_curriculum.experiments.settings.run_settings import RunSettings
from goal_curriculum.experiments.settings.saved import settings_of_run
from goal_curriculum.experiments.tensorboard_writer import require_tensorboard

STOP_SECONDS = 5.0
"""Once a stop is requested, a test that has taken longer than this is given up."""


def start_run(
    settings: Settings, out: Path | str | None = None, address: str = "", on_save: OnSave = None
) -> RunFolder:
    """Train into a new or empty folder, by default in `runs/`. Every check comes before the first
    write."""
    if out:
        RunFolder(out).require_unused()
    with _services(settings, address):
        experiment = Experiment(settings)
        if settings.run.init_from:
            experiment.start_from(Path(settings.run.init_from))
        logger = RunLogger(experiment, RunFolder(out or ""))
        folder = logger.folder = RunFolder(out) if out else _free_folder(settings.run)
        folder.path.mkdir(parents=True, exist_ok=True)
        with _locked(folder), _stop_requests() as stop:
            with folder.set_up() as first:
                copy_inputs(first, settings)
                _describe(first, experiment.world)
                save_checkpoint(logger, first)
                experiment.policy.save(first.policy)
                first.write_result(logger.result("running"))
            _train(RunSaver(logger, on_save), stop)
    return folder


def _free_folder(run: RunSettings) -> RunFolder:
    generator = run.generator.rpartition(":")[2]
    name = "-".join(filter(None, [run.task, generator, run.goal_generator, f"seed{run.seed}"]))
    return RunFolder.claim_free(Path("runs", name))


def _describe(folder: RunFolder, world: World) -> None:
    """Write what lets the report and the policy do without the simulator."""
    folder.write_scene(world.scene())
    if is_own_env(world):
        folder.write_spaces(world.space_adapter)


def resume_run(
    path: Path | str,
    steps: int | str | None = None,
    device: str | None = None,
    env: str | None = None,
    generator: str | None = None,
    workers: int | str | None = None,
    address: str = "",
    on_save: OnSave = None,
) -> RunFolder:
    """Carry on from the last checkpoint, to the run's budget or to a new total."""
    folder = RunFolder.open(path)
    folder.require_own_policy()
    with _locked(folder), ExitStack() as stack:
        changes = {"steps": steps, "device": device, "workers": workers}
        code = {"env": env, "generator": generator}
        settings = settings_of_run(folder.settings, changes | code, trains=True)
        stack.enter_context(_services(settings, address))
        stop = stack.enter_context(_stop_requests())
        experiment = Experiment(settings)
        logger = RunLogger(experiment, folder)
        checkpoint = folder.read_checkpoint()
        try:
            experiment.restore(checkpoint["experiment"])
            logger.restore(checkpoint["journal"])
        except (KeyError, ValueError, RuntimeError):
            raise InputError(f"{folder.checkpoint}: it does not fit {folder.settings}") from None
        del checkpoint  # It may hold a copy of the replay buffer.
        taken = max(experiment.steps, folder.read_result()["steps"])
        require(settings.run.steps >= taken, f"steps is the new total; this run has taken {taken}")
        folder.require_evaluations(logger.rows)
        write_settings(folder, settings)
        _describe(folder, experiment.world)
        _train(RunSaver(logger, on_save), stop)
    return folder


def _services(settings: Settings, address: str) -> AbstractContextManager[object]:
    """Check for the optional packages that a run needs, and connect to Ray if it has workers."""
    run = settings.run
    if run.tensorboard:
        require_tensorboard()
    require(run.workers or not address, "--address has no effect here; it needs --workers N")
    return connected(address, run.workers * (run.threads or 1)) if run.workers else nullcontext()


class _Stopped(Exception):
    """A long test was given up."""


def _train(saver: RunSaver, stop: threading.Event) -> None:
    """Train until the budget is spent or a stop is requested. The status says how it ended."""
    experiment = saver.logger.experiment
    bar = progress_bar(
        total=experiment.settings.run.steps,
        initial=experiment.steps,
        unit=" steps",
        unit_scale=True,
        smoothing=0.05,
        bar_format="{desc} |{bar}| {n_fmt}/{total_fmt}, {rate_fmt}, {remaining} left",
    )
    with closing(saver):
        try:
            with bar:
                finished = _TrainingLoop(saver, stop, bar).run()
        except BaseException as error:
            with suppress(OSError):  # The disk may be what failed.
                if isinstance(error, Exception):
                    saver.publish("failed", error=f"{type(error).__name__}: {error}".split("\n")[0])
                else:
                    saver.publish("interrupted")
            raise
        saver.publish("finished" if finished else "interrupted")


class _TrainingLoop:
    def __init__(self, saver: RunSaver, stop: threading.Event, bar: tqdm) -> None:
        self.saver, self.stop, self.bar = saver, stop, bar
        self.logger, self.experiment = saver.logger, saver.logger.experiment
        self._gave_up = False

    def run(self) -> bool:
        """True if the budget is spent and the last policy has been tested.

        A longer run would not spend the rest, nor test the policy there. Both therefore come after
        the last checkpoint, so that a resume leaves the same folder as a run that never stopped.
        """
        saver, logger, experiment = self.saver, self.logger, self.experiment
        while experiment.has_budget() and not self.stop.is_set():
            if logger.is_due():
                self._test(logger.interim_tasks)
            saver.save_if_due()
            if not self.stop.is_set():
                self._advance(experiment.iterate)
        if logger.is_due():
            self._test(logger.interim_tasks)
        saver.save_checkpoint()
        if experiment.has_budget() or not self._spend_the_rest():
            if not logger.is_current and not saver.is_behind:
                self._test(logger.interim_tasks)
            return False
        if not logger.is_current or len(logger.interim_tasks) < len(logger.test_tasks):
            self._test(logger.test_tasks)
        return not self._gave_up

    def _spend_the_rest(self) -> bool:
        """Train on the batches that fit where the generator's work might not. False if stopped."""
        experiment = self.experiment
        if experiment.steps == 0:
            experiment.start_briefly()
        while experiment.batch_fits() or experiment.iteration == 0:
            if self.stop.is_set():
                return False
            self._advance(experiment.train)
        return True

    def _advance(self, step: Callable[[], tuple[Episodes, dict[str, float]]]) -> None:
        self.logger.note(*step())
        self._show()

    def _test(self, tasks: Tasks) -> None:
        began, most, taken = monotonic(), len(tasks) * self.experiment.world.horizon, 0

        def on_step(steps: int) -> None:
            nonlocal taken
            taken += steps
            if (seconds := monotonic() - began) > 1:
                self._show(f"testing, {taken:,} of up to {most:,} steps")
            if self.stop.is_set() and seconds > STOP_SECONDS:
                raise _Stopped

        if not self._gave_up:
            try:
                self.saver.test(tasks, on_step)
            except _Stopped:
                self._gave_up = True
        self._show()

    def _show(self, doing: str = "") -> None:
        success = self.logger.last_row.get("success")
        text = doing or ("untested" if success is None else f"success {success:.2f}")
        self.bar.set_description_str(text, refresh=False)
        self.bar.update(self.experiment.steps - self.bar.n)


@contextmanager
def _locked(folder: RunFolder) -> Iterator[None]:
    lock = folder.locked()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM ask for a stop after this iteration. A second Ctrl-C stops at once."""
    stop, received = threading.Event(), set()

    def request(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.add(number)
        stop.set()

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, request) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
