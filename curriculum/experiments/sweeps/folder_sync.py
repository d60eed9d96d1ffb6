"""Training in a scratch folder on another machine, and keeping a copy of it here."""

import queue
import tempfile
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.experiments.distributed.sent_code import Code
from goal_curriculum.experiments.saving import OnSave
from goal_curriculum.experiments.settings.run_inputs import Files, unpacked, write_files
from goal_curriculum.experiments.settings.sources import code_named_in
from goal_curriculum.experiments.training import resume_run, start_run

WRITTEN_LAST = "progress.csv", "policy.npz", "checkpoint.npz", "report.html", "result.json"
"""Each counts on those before it, so in this order a copy is whole wherever it is cut off."""


class FolderDiff(NamedTuple):
    """How a run folder has changed since the last diff."""

    written: Files
    removed: list[str]

    def apply(self, folder: RunFolder) -> None:
        with nullcontext(folder) if folder.result.exists() else folder.set_up() as target:
            write_files(self.written, target.path)
        for name in set(self.removed) & set(stamps_of(folder.path)):
            (folder.path / name).unlink()


def stamps_of(place: Path) -> dict[str, tuple[int, int, int]]:
    """What tells that a file has changed, for each one but the hidden, in a safe order to copy."""
    stats = {
        path.relative_to(place).as_posix(): path.stat()
        for path in sorted(place.rglob("[!.]*"))
        if path.is_file()
    }
    names = sorted(stats, key=lambda name: WRITTEN_LAST.index(name) if name in WRITTEN_LAST else -1)
    return {
        name: (stats[name].st_ino, stats[name].st_mtime_ns, stats[name].st_size) for name in names
    }


def contents_of(folder: RunFolder) -> Files:
    return {name: (folder.path / name).read_bytes() for name in stamps_of(folder.path)}


def resume_entry(folder: RunFolder, address: str = "", on_save: OnSave = None) -> RunFolder:
    """Resume a sweep's run. It may import its code, since the sweep file names the same."""
    return resume_run(folder.path, code_named_in(folder.settings), address, on_save)


def train_remotely(files: Files, code: Code, resumes: bool) -> Iterator[FolderDiff]:
    """Start a run from its packed settings, or resume it from its folder's contents, and give a
    diff after each checkpoint."""
    code.install()
    with tempfile.TemporaryDirectory() as scratch:
        place, diffs = Path(scratch, "run"), queue.Queue[FolderDiff | BaseException | None](1)
        settings = unpacked(files, place if resumes else Path(scratch, "inputs"))
        synced = stamps_of(place)

        def sync() -> None:
            nonlocal synced
            before, synced = synced, stamps_of(place)
            changed = [name for name in synced if synced[name] != before.get(name)]
            written = {name: (place / name).read_bytes() for name in changed}
            diffs.put(FolderDiff(written, [name for name in before if name not in synced]))

        def train() -> None:
            try:
                if resumes:
                    resume_entry(RunFolder(place), on_save=sync)
                else:
                    start_run(settings, place, on_save=sync)
                diffs.put(None)
            except BaseException as error:
                diffs.put(error)

        threading.Thread(target=train, daemon=True).start()
        while (diff := diffs.get()) is not None:
            if isinstance(diff, BaseException):
                raise diff
            yield diff
