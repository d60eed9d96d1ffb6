"""Starting, resuming and stopping a run, so that its folder is whole at every moment."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from tqdm import tqdm

from goal_curriculum.core.errors import InputError, TrainingError, require
from goal_curriculum.core.protocols import World
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.snapshots import save_snapshot
from goal_curriculum.core.tasks import Episodes
from goal_curriculum.envs.env_world import is_own_env
from goal_curriculum.experiments.board import Board, require_tensorboard
from goal_curriculum.experiments.cluster import connected
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.journal import Journal
from goal_curriculum.experiments.run_inputs import copy_inputs, write_settings
from goal_curriculum.experiments.saved_settings import settings_of_run
from goal_curriculum.experiments.settings import Settings
from goal_curriculum.reports.page import write_report

SAVE_SECONDS = 10.0
"""The checkpoint and the report are written after an iteration, once this long has passed."""
SAVE_SHARE = 0.02
"""They are written less often where that would take more of the time, as a replay buffer can."""

OnSave = Callable[[], None] | None
"""Called whenever the checkpoint and the report have been written."""


def start_run(
    settings: Settings, out: Path | str, address: str = "", on_save: OnSave = None
) -> RunFolder:
    """Train into a new or empty folder. Every check comes before the first write."""
    folder = RunFolder(out)
    folder.require_unused()
    with _services(settings, address):
        experiment = Experiment(settings)
        if settings.run.init_from:
            experiment.start_from(Path(settings.run.init_from))
        journal = Journal(experiment, folder, on_save)
        folder.path.mkdir(parents=True, exist_ok=True)
        with _locked(folder), _stop_requests() as stop:
            folder.require_unused()  # Another process may have taken it meanwhile.
            _lay_out(folder, settings, experiment.world)
            _save_checkpoint(journal)
            _train(journal, stop)
    return folder


def _lay_out(folder: RunFolder, settings: Settings, world: World) -> None:
    """Write the files that a run begins with."""
    copy_inputs(folder, settings)
    folder.write_scene(world.scene())
    if is_own_env(world):
        folder.write_codec(world.codec)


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
        journal = Journal(experiment, folder, on_save)
        checkpoint = folder.read_checkpoint()
        try:
            experiment.restore(checkpoint["experiment"])
            journal.restore(checkpoint["journal"])
        except (KeyError, ValueError, RuntimeError):
            raise InputError(f"{folder.checkpoint}: it does not fit {folder.settings}") from None
        del checkpoint  # It may hold a copy of the replay buffer.
        taken = max(experiment.steps, folder.read_result()["steps"])
        require(settings.run.steps >= taken, f"steps is the new total; this run has taken {taken}")
        folder.keep_evaluations(journal.rows)
        write_settings(folder, settings)
        _train(journal, stop)
    return folder


def _services(settings: Settings, address: str) -> AbstractContextManager[object]:
    """Check for the optional packages that a run needs, and connect to Ray if it has workers."""
    run = settings.run
    if run.tensorboard:
        require_tensorboard()
    require(run.workers or not address, "--address has no effect here; it needs --workers N")
    return connected(address, run.workers * (run.threads or 1)) if run.workers else nullcontext()


def _logged(journal: Journal[Experiment]) -> AbstractContextManager[object]:
    if not journal.experiment.settings.run.tensorboard:
        return nullcontext()
    journal.board = Board(journal.folder)
    return closing(journal.board)


def _train(journal: Journal[Experiment], stop: threading.Event) -> None:
    experiment, save_at = journal.experiment, 0.0
    journal.write_result("running")
    with _logged(journal), _progress_bar(experiment) as bar:
        while True:
            if journal.is_due():
                journal.evaluate()
            if (began := time.monotonic()) >= save_at:
                _save_checkpoint(journal)
                _publish(journal, "running")
                save_at = began + max(SAVE_SECONDS, (time.monotonic() - began) / SAVE_SHARE)
            _show(bar, journal)
            if stop.is_set() or not experiment.has_budget():
                break
            _advance(journal, experiment.iterate)
        _save_checkpoint(journal)
        finished = not experiment.has_budget() and _spend_the_rest(journal, stop, bar)
        if not journal.is_current:
            journal.evaluate()
        _show(bar, journal)
    _publish(journal, "finished" if finished else "interrupted")


def _advance(
    journal: Journal[Experiment], step: Callable[[], tuple[Episodes, dict[str, float]]]
) -> None:
    try:
        journal.note(*step())
    except TrainingError:
        _publish(journal, "failed")
        raise


def _spend_the_rest(journal: Journal[Experiment], stop: threading.Event, bar: tqdm) -> bool:
    """Train on the batches that fit where the generator's work might not. False if stopped.

    A longer run would not do this, nor test the policy here. Both therefore come after the last
    checkpoint, so that a resume drops them and leaves the same folder as a run that never stopped.
    """
    experiment = journal.experiment
    if experiment.steps == 0:
        experiment.start_briefly()
    while (more := experiment.batch_fits() or experiment.iteration == 0) and not stop.is_set():
        _advance(journal, experiment.train)
        _show(bar, journal)
    experiment.policy.save(journal.folder.policy)
    return not more


def _show(bar: tqdm, journal: Journal[Experiment]) -> None:
    bar.set_description_str(f"success {journal.last_row['success']:.2f}", refresh=False)
    bar.update(journal.experiment.steps - bar.n)


def _progress_bar(experiment: Experiment) -> tqdm:
    return tqdm(
        total=experiment.settings.run.steps,
        initial=experiment.steps,
        unit=" steps",
        unit_scale=True,
        mininterval=1.0,
        smoothing=0.05,
        bar_format="{desc} |{bar}| {n_fmt}/{total_fmt}, {rate_fmt}, {remaining} left",
    )


def _save_checkpoint(journal: Journal[Experiment]) -> None:
    experiment, folder = journal.experiment, journal.folder
    parts = {"experiment": experiment.snapshot(), "journal": journal.snapshot()}
    save_snapshot(folder.checkpoint, parts)
    experiment.policy.save(folder.policy)


def _publish(journal: Journal[Experiment], status: str) -> None:
    journal.write_result(status)
    write_report(journal.folder)
    if journal.on_save:
        journal.on_save()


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
