"""Reading a sweep file into a list of runs."""

import hashlib
import math
import re
from collections import Counter
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.experiments.settings.resolution import read_settings
from goal_curriculum.experiments.settings.schema import Settings, takes_a_list
from goal_curriculum.experiments.settings.sources import (
    PRESETS,
    Table,
    flat_table,
    read_toml,
    require_repeated,
)
from goal_curriculum.experiments.settings.unused import require_effect
from goal_curriculum.experiments.settings.values import Value

MAX_RUNS = 10_000
MAX_NAME_LENGTH = 120
PLURALS = {f"{key}s": key for key in ("preset", "generator", "learner", "seed")}
NOT_IN_NAMES = "preset", "generator", "seed"


class GridEntry(NamedTuple):
    """One run of a sweep: its name and its settings."""

    name: str
    """Its folder. It follows from the entry alone, so the file can grow without renaming a run."""
    settings: Settings


def read_grid(path: Path) -> list[GridEntry]:
    """Every combination of the lists, with the seed changing fastest. Each `[[grid]]` table is a
    grid of its own, over the keys above the first. Runs that are the same come once."""
    table = read_toml(path)
    tables = [table.pop(key) for key in list(table) if key.lower() == "grid"] or [[{}]]
    grids = tables[0] if isinstance(tables[0], list) else tables[:1]
    require(
        len(tables) == 1 and grids and all(isinstance(grid, dict) for grid in grids),
        f"{path}: write each grid as a [[grid]] table",
    )
    all_axes = [_axes(table, path) | _axes(grid, path) for grid in grids]
    count = sum(math.prod(map(len, axes.values())) for axes in all_axes)
    require(count <= MAX_RUNS, f"{path}: {count:,} runs are over the limit of {MAX_RUNS:,}")
    entries: dict[frozenset[object], GridEntry] = {}
    all_given: list[Value] = []
    for axes in all_axes:
        keys = sorted(axes, key=lambda key: key == "seed")
        for values in product(*(axes[key] for key in keys)):
            entry, given = _entry(dict(zip(keys, values, strict=True)), path)
            entries.setdefault(_in_effect(entry.settings, given), entry)
            all_given += given
    require_effect(all_given)
    name, uses = Counter(entry.name for entry in entries.values()).most_common(1)[0]
    require(uses == 1, f"{path}: {uses} different runs would share the folder {name}")
    return list(entries.values())


def _in_effect(settings: Settings, given: list[Value]) -> frozenset[object]:
    """Entries that differ only in values without an effect are the same run."""
    idle = {(each.section, each.key) for each in given if each.needs}
    return frozenset(
        (name, key, value)
        for name, section in settings.sections().items()
        for key, value in asdict(section).items()
        if (name, key) not in idle
    )


def _axes(table: dict[str, Any], path: Path) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for name, value in flat_table(table, path).items():
        key = PLURALS.get(name, name)
        require(key not in axes, f"{path}: {key} is set twice")
        require(key == name or isinstance(value, list), f"{path}: {name} must be a list")
        require(value != [] or takes_a_list(key), f"{path}: {name} is an empty list")
        is_axis = isinstance(value, list) and (
            not takes_a_list(key) or any(isinstance(item, list) for item in value)
        )
        axes[key] = value if is_axis else [value]
    return axes


def _entry(layer: Table, path: Path) -> tuple[GridEntry, list[Value]]:
    given = {key: value for key, value in layer.items() if key != "preset"}
    preset = str(layer.get("preset", "")).strip()
    source: str | Path | None = preset or None
    if preset.lower() not in PRESETS and Path(preset).suffix:
        source = path.parent / preset
        if RunFolder(source.parent).result.exists():
            require_repeated(source, given)
    require(
        source or {"task", "maze", "env", "mjcf"} & {key.rpartition(".")[2] for key in given},
        f'{path}: name a preset, such as preset = "point-maze"',
    )
    try:
        settings, values = read_settings(source, {"threads": 1} | given, flags_from=path).resolve()
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    return GridEntry(_folder_name(preset, given, settings), settings), values


def _plain(value: Any) -> str:
    """One spelling for a value. Only files and code keep their letter case."""
    if isinstance(value, list):
        return ",".join(map(_plain, value))
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return text if re.search(r"[./:]", text) else text.lower()


def _folder_name(preset: str, given: Table, settings: Settings) -> str:
    run, sections = settings.run, settings.sections()
    words = [_plain(preset) or run.task, run.generator]
    for key, value in sorted(given.items()):
        section = key.rpartition(".")[0]
        if section in sections and key not in NOT_IN_NAMES:
            words.append(f"{key}={_plain(value)}")
    exact = "_".join(words)
    name = re.sub(r"[^a-z0-9_=.,-]+", "-", exact.lower()).lstrip(".-")[:MAX_NAME_LENGTH]
    if name != exact:  # Two entries must never share a folder.
        name += "_" + hashlib.sha256(exact.encode()).hexdigest()[:8]
    return f"{name}_seed{run.seed}"
