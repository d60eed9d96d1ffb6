"""Lists of starts and goals from CSV files with named columns, or from `.npy` arrays."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.errors import InputError, read_user_text, require
from goal_curriculum.core.protocols import World
from goal_curriculum.core.tasks import Tasks

MAX_LIST_LENGTH = 100_000
MAX_BYTES = 50_000_000
HEADER_WITHIN_LINES = 50
WEIGHT = "weight"


@dataclass(frozen=True, eq=False)
class Listing:
    path: Path
    values: Floats
    weights: Floats
    lines: list[int]
    unit: str = "line"

    def require_all(self, passed: Bools, problem: str) -> None:
        if not passed.all():
            row = int(passed.argmin())
            values = ", ".join(f"{value:g}" for value in self.values[row])
            raise InputError(f"{self.path}: {self.unit} {self.lines[row]}: ({values}) {problem}")


def goals_with(world: World, starts: Floats, goals: Floats) -> Floats:
    """`goals`, unless the world is an env in which they cannot be set."""
    return goals if world.goal_columns else world.goals_at(starts)  # type: ignore[attr-defined]


def read_tasks(world: World, starts: str = "", goals: str = "") -> tuple[Tasks, Floats]:
    """Tasks and their weights. Row i of each file makes task i; a single row serves them all.

    Without a file, the start or the goal is that of the world's nominal task, or is drawn
    for each row if the world draws both.
    """
    nominal = world.nominal_task()
    start_rows, goal_rows, weights = nominal.starts, nominal.goals, []
    if starts:
        require(world.start_columns, f"{starts}: this task always starts in the same state")
        listing = read_listing(Path(starts), world.start_columns)
        listing.require_all(world.has_room(listing.values), world.no_room)
        start_rows = world.starts_from_columns(listing.values)
        weights.append(listing.weights)
    if goals:
        require(world.goal_columns, f"{goals}: {world.no_goal}")
        listing = read_listing(Path(goals), world.goal_columns)
        goal_rows = listing.values
        listing.require_all(
            world.settable_goals(goal_rows), f"is no feasible goal: {world.no_goal}"
        )
        weights.append(listing.weights)
    if world.own_starts_vary and not (starts and goals):
        drawn = world.sample_tasks(max(len(start_rows), len(goal_rows)), np.random.default_rng(0))
        start_rows, goal_rows = (start_rows, drawn.goals) if starts else (drawn.starts, goal_rows)
    tasks = Tasks.of(start_rows, goals_with(world, start_rows, goal_rows))
    return tasks, math.prod(weights, start=np.ones(len(tasks)))


def read_listing(path: Path, columns: tuple[str, ...]) -> Listing:
    """The named columns, and `weight` if there is one. Other columns are ignored."""
    if path.suffix.lower() == ".npy":
        return _read_array(path, columns)
    columns = tuple(map(_tidy, columns))
    lines = read_user_text(path, MAX_BYTES).splitlines()
    header_line, delimiter, names = _find_header(path, lines, columns)
    wanted = [*columns, WEIGHT] if WEIGHT in names else list(columns)
    for name in wanted:
        require(names.count(name) == 1, f"{path}: line {header_line}: two columns named {name}")

    table: list[list[float]] = []
    numbers = []
    reader = csv.reader(
        lines[header_line:], delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        for cells in reader:
            if not "".join(cells).strip():
                continue
            numbers.append(header_line + reader.line_num)
            where = f"{path}: line {numbers[-1]}"
            require(len(table) < MAX_LIST_LENGTH, f"{where}: over {MAX_LIST_LENGTH:,} tasks")
            require(
                not "".join(cells[len(names) :]).strip(),
                f"{where}: more cells than the header has names (a decimal comma?)",
            )
            row = dict(zip(names, cells, strict=False))
            table.append([_number(row.get(name, ""), name, delimiter, where) for name in wanted])
    except csv.Error as error:
        raise InputError(
            f"{path}: line {header_line + reader.line_num}: {error}; check the quotes"
        ) from None
    require(table, f"{path}: no rows below the header")

    values = np.array(table)
    weights = values[:, -1] if WEIGHT in wanted else np.ones(len(values))
    listing = Listing(path, values[:, : len(columns)], weights, numbers)
    listing.require_all(weights >= 0, "has a negative weight")
    return listing


def _read_array(path: Path, columns: tuple[str, ...]) -> Listing:
    """A row for each task, with `columns` in their order."""
    require(path.is_file(), f"{path}: no such file")
    try:
        array: np.ndarray = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError):
        raise InputError(f"{path}: not an array of numbers from numpy.save") from None
    require(array.dtype.kind in "biuf", f"{path}: holds {array.dtype}, not plain numbers")
    if array.ndim == 1:
        array = array[:, None] if len(columns) == 1 else array[None]
    require(
        array.ndim == 2 and array.shape[1] == len(columns) and len(array),
        f"{path}: needs rows of {','.join(columns)}, but its shape is {array.shape}",
    )
    require(len(array) <= MAX_LIST_LENGTH, f"{path}: over {MAX_LIST_LENGTH:,} tasks")
    values = np.array(array, dtype=np.float64)
    listing = Listing(path, values, np.ones(len(values)), list(range(len(values))), "row")
    listing.require_all(np.isfinite(values.sum(axis=1)), "is not finite")
    return listing


def _tidy(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _find_header(
    path: Path, lines: list[str], columns: tuple[str, ...]
) -> tuple[int, str, list[str]]:
    """The first line that names all the columns; its separator is the file's."""
    allowed = {*columns, WEIGHT, ""}
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], start=1):
        for delimiter in ",;\t| ":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            names = [_tidy(cell) for cell in cells]
            # A title such as "starts as x y" has the names too, but among other words.
            if set(columns) <= set(names) and (delimiter != " " or {*names} <= allowed):
                return number, delimiter, names
    raise InputError(f"{path}: no header row naming the columns {','.join(columns)}")


def _number(cell: str, column: str, delimiter: str, where: str) -> float:
    # Coordinates have no thousands, so a comma in one is a decimal mark. A weight may have them:
    # after a comma, or after a point in the countries whose spreadsheets write semicolons.
    marks = ",." if delimiter == ";" else ","
    if column == WEIGHT and re.fullmatch(rf"[1-9]\d{{0,2}}[{marks}]\d{{3}}", cell.strip()):
        raise InputError(f"{where}: weight {cell!r} is ambiguous; drop the mark or add a digit")
    try:
        value = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    require(math.isfinite(value), f"{where}: {column} must be a number, got {cell[:40]!r}")
    return value
