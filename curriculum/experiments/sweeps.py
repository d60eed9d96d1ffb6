"""Running a grid's entries on Ray, or one of them in this process."""

import sys
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.snapshots import fingerprint
from goal_curriculum.experiments.cluster import connected
from goal_curriculum.experiments.grids import GridEntry
from goal_curriculum.experiments.run_inputs import packed
from goal_curriculum.experiments.settings import flat_layer, read_layer
from goal_curriculum.experiments.shipping import contents_of, resume_entry, train_away
from goal_curriculum.experiments.training import start_run
from goal_curriculum.reports.page import write_report

MAX_LOSSES = 3
"""A run fails once it has lost this many workers with no progress in between."""
MAY_DIFFER = "threads", "tensorboard"


def state_of(folder: RunFolder) -> str:
    return folder.read_result()["status"] if folder.result.exists() else "new"


def require_same_run(entry: GridEntry, folder: RunFolder) -> None:
    """A folder counts as an entry's only if it has its settings, and the same files of the user."""
    files = packed(entry.settings)
    del files[folder.settings.name]
    wanted = flat_layer(entry.settings.as_table(), folder.settings)
    found = read_layer(folder.settings)
    differing = [
        key
        for key, value in found.items()
        if key in wanted and key not in MAY_DIFFER and not np.array_equal(value, wanted[key])
    ]
    differing += [
        name
        for name, content in files.items()
        if fingerprint(content) != fingerprint((folder.path / name).read_bytes())
    ]
    require(
        not differing,
        f"{folder.path}: holds a run with another {', '.join(differing[:3])}; move it away, or "
        "choose another --out",
    )


def run_entry(entry: GridEntry, out: Path, address: str = "") -> RunFolder:
    """Start it, resume it, or leave it if it has finished."""
    folder = RunFolder(out / entry.name)
    if state_of(folder) == "new":
        return start_run(entry.settings, folder.path, address)
    require_same_run(entry, folder)
    return folder if state_of(folder) == "finished" else resume_entry(folder, address)


@dataclass
class _Job:
    entry: GridEntry
    folder: RunFolder
    lock: Any = None
    losses: int = 0
    parcels: int = 0
    """From its present worker. The first holds the checkpoint that it began with."""

    @property
    def needs(self) -> dict[str, int]:
        run = self.entry.settings.run
        return {"CPU": run.threads or 1, "GPU": int(run.device.startswith("cuda"))}


class Sweep:
    """`failures` has the reason for each run that did not finish."""

    def __init__(self, entries: list[GridEntry], out: Path) -> None:
        require(
            not any(entry.settings.run.workers for entry in entries),
            "a sweep gives each run one machine; set workers only for runs started with --index",
        )
        self.failures: dict[str, str] = {}
        self._jobs = [_Job(entry, RunFolder(out / entry.name)) for entry in entries]
        self._ended = 0

    def run(self, address: str = "", cpus: int | None = None) -> None:
        waiting = deque(job for job in self._jobs if self._has_work(job))
        if not waiting:
            return
        running: dict[Any, _Job] = {}
        with connected(address, cpus) as ray:
            self._ray, self._task = ray, ray.remote(train_away)
            try:
                while waiting or running:
                    # Only what can start is sent, since a run to resume brings its checkpoint.
                    room = ray.cluster_resources().get("CPU", 0) + 1
                    while waiting and sum(job.needs["CPU"] for job in running.values()) < room:
                        running |= self._submit(waiting.popleft())
                    for stream in ray.wait(list(running), timeout=5)[0]:
                        if not self._receive(running[stream], stream, waiting):
                            running.pop(stream).lock.release()
            finally:
                for stream, job in running.items():
                    ray.cancel(stream, force=True)
                    job.lock.release()

    def _has_work(self, job: _Job) -> bool:
        try:
            if state_of(job.folder) == "new":
                job.folder.require_unused()
                return True
            require_same_run(job.entry, job.folder)
        except (InputError, OSError) as error:
            self._end(job, str(error))
            return False
        if is_finished := state_of(job.folder) == "finished":
            self._end(job)
        return not is_finished

    def _submit(self, job: _Job) -> dict[Any, _Job]:
        folder, needs = job.folder, job.needs
        fits = any(
            node["Alive"] and all(node["Resources"].get(kind, 0) >= needs[kind] for kind in needs)
            for node in self._ray.nodes()
        )
        try:
            # A cluster with no CPU at all may be waiting for machines.
            require(
                fits or "CPU" not in self._ray.cluster_resources(),
                f"no machine has {needs['CPU']} CPUs" + " and a GPU" * needs["GPU"],
            )
            resumes = state_of(folder) != "new"
            inputs = {} if resumes else packed(job.entry.settings)
            folder.path.mkdir(parents=True, exist_ok=True)
            job.lock = folder.locked()
            files = contents_of(folder) if resumes else inputs
        except (InputError, OSError) as error:
            self._end(job, str(error))
            return {}
        task = self._task.options(num_cpus=needs["CPU"], num_gpus=needs["GPU"], max_retries=0)
        return {task.remote(files, resumes): job}

    def _receive(self, job: _Job, stream: Any, waiting: deque[_Job]) -> bool:
        """Take the stream's next parcel. False if it has ended."""
        errors = self._ray.exceptions
        try:
            self._ray.get(next(stream)).apply(job.folder)
            job.parcels += 1
            return True
        except StopIteration:
            write_report(job.folder)  # Under this folder's name.
            self._end(job)
        except errors.RayTaskError as error:
            cause = error.cause
            self._end(job, str(cause) if isinstance(cause, InputError) else repr(cause))
        except errors.RayError as error:
            job.losses, job.parcels = 1 if job.parcels > 1 else job.losses + 1, 0
            if job.losses < MAX_LOSSES:
                print(f"{job.entry.name}: lost its worker; trying again", file=sys.stderr)
                waiting.appendleft(job)
            else:
                self._end(job, f"lost {job.losses} workers in a row ({type(error).__name__})")
        return False

    def _end(self, job: _Job, failure: str = "") -> None:
        self._ended += 1
        if failure:
            self.failures[job.entry.name] = failure
        text = f"failed: {failure}" if failure else f"{job.folder.read_result()['success']:.3f}"
        print(f"[{self._ended}/{len(self._jobs)}] {job.entry.name}: {text}", file=sys.stderr)
