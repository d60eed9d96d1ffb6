"""Sorting runs by task, and within a task by the settings in which they differ."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import require
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.snapshots import fingerprint

MAX_RUNS = 2000
SAME_METHOD = "seed", "steps", "evaluate_every", "threads", "tensorboard"
"""Runs that differ only in these are repeats of one thing."""
NAMED_BY_VALUE = "task", "generator", "learner"

Defaults = dict[str, dict[str, Any]]
"""By section. The run's own settings have the empty name."""


@dataclass(frozen=True, eq=False)
class Run:
    folder: RunFolder
    settings: dict[str, str]
    seed: int
    status: str
    steps: Floats
    seconds: Floats
    success: Floats

    @property
    def task(self) -> dict[str, str]:
        prefix = f"{self.settings['task']}."
        return {k: v for k, v in self.settings.items() if k == "task" or k.startswith(prefix)}


def run_folders(paths: Iterable[Path]) -> list[RunFolder]:
    """Each path is a run, or a folder of runs such as a sweep leaves."""
    found: dict[Path, RunFolder] = {}
    for path in paths:
        inside = sorted(result.parent for result in path.glob("*/result.json"))
        for each in [path] if RunFolder(path).result.exists() or not inside else inside:
            found.setdefault(each.resolve(), RunFolder.open(each))
            require(len(found) <= MAX_RUNS, f"over the limit of {MAX_RUNS:,} runs to compare")
    return list(found.values())


def read_run(folder: RunFolder, defaults: Defaults) -> Run | None:
    """None for a run that has not been tested yet. Settings newer than it take their defaults."""
    rows, table, result = folder.read_progress(), folder.read_settings(), folder.read_result()
    if not rows:
        return None
    trainer = result.get("outside_trainer")
    table = table | {"learner": trainer} if trainer else defaults.get("", {}) | table
    flat = {key: value for key, value in table.items() if not isinstance(value, dict)}
    for section, values in table.items():
        if isinstance(values, dict):
            values = defaults.get(section, {}) | values
            flat |= {f"{section}.{key}": value for key, value in values.items()}
    settings = {key: _text(value, folder) for key, value in flat.items() if key not in SAME_METHOD}
    columns = (np.array([row[name] for row in rows]) for name in ("steps", "seconds", "success"))
    return Run(folder, settings, table["seed"], result["status"], *columns)


def _text(value: Any, folder: RunFolder) -> str:
    """Copies of users' files all have the same few names, so their contents tell them apart."""
    if isinstance(value, str) and value in (path.name for path in folder.path.glob("*.*")):
        return f"{value} ({fingerprint((folder.path / value).read_bytes())[:6]})"
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def grouped(
    runs: list[Run], of: Callable[[Run], dict[str, str]], first: str
) -> dict[str, list[Run]]:
    """Runs under labels that name `first`, and whatever else differs among them.

    A setting differs only among the runs that have it: one generator's section does not set it
    apart from another generator.
    """
    values = defaultdict(set)
    for run in runs:
        for key, value in of(run).items():
            values[key].add(value)
    differing = [first, *(key for key in values if len(values[key]) > 1 and key != first)]
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.seed):
        own = of(run)
        words = [
            own[key]
            if key in NAMED_BY_VALUE
            else f"{_short(key, differing)} = {own[key] or 'none'}"
            for key in differing
            if key in own
        ]
        groups[", ".join(words)].append(run)
    return dict(sorted(groups.items()))


def _short(key: str, keys: list[str]) -> str:
    name = key.rpartition(".")[2]
    return name if sum(other.rpartition(".")[2] == name for other in keys) == 1 else key
