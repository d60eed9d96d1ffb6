"""Lists of starts and goals from CSV files with named columns, or from `.npy` arrays."""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.errors import InputError, read_user_text, require
from goal_curriculum.core.protocols import World
from goal_curriculum.core.tasks import Tasks

MAX_LIST_LENGTH = 100_000
MAX_BYTES = 50_000_000
HEADER_WITHIN_LINES = 50
WEIGHT = "weight"
DELIMITERS = ",;\t| "
NATIVE_UNITS = {"", "m", "meter", "meters", "metre", "metres", "rad", "radian", "radians", "1", "_"}

_COMMENT = re.compile(r"\s*(#|%|//)+")
_NO_ROW = re.compile(r"\s*#(\s|$)|[\s|:=+-]{3,}$")
"""A comment, or the rule under a header."""
_WITH_UNIT = re.compile(
    r"(.+?)(?:_?[(\[](.*)[)\]]|_?/_?(.+)|\.\.(.+)\.|_(?:in_)?([ckm]?m|rad|deg|degrees))"
)
"""x (m), x [m], x/m, R's x..m. and x_m"""


class Header(NamedTuple):
    """The line of a CSV task list that names its columns and their units."""

    line: int
    delimiter: str
    """That of the rows."""
    names: list[str]
    units: list[str]


@dataclass(frozen=True, eq=False)
class Listing:
    """The weighted rows of a task list, with their places in the file for error messages."""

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


def read_tasks(world: World, starts: str = "", goals: str = "") -> tuple[Tasks, Floats]:
    """Tasks and their weights. Row i of each file makes task i; a single row serves them all.

    Without a file, the start or the goal is that of the world's nominal task, or is drawn
    for each row if the world draws both.
    """
    nominal, columns = world.nominal_task(), world.columns
    start_rows, goal_rows, weights = nominal.starts, nominal.goals, []
    if starts:
        require(columns.starts, f"{starts}: this environment always starts in the same state")
        listing = read_listing(Path(starts), columns.starts)
        listing.require_all(columns.has_room(listing.values), columns.no_room)
        start_rows = columns.to_states(listing.values)
        weights.append(listing.weights)
    if goals:
        require(columns.goals, f"{goals}: {columns.no_goal}")
        listing = read_listing(Path(goals), columns.goals)
        goal_rows = listing.values
        listing.require_all(
            columns.is_settable(goal_rows), f"is no feasible goal: {columns.no_goal}"
        )
        weights.append(listing.weights)
    if world.capabilities.draws_starts and not (starts and goals):
        drawn = world.sample_tasks(max(len(start_rows), len(goal_rows)), np.random.default_rng(0))
        start_rows, goal_rows = (start_rows, drawn.goals) if starts else (drawn.starts, goal_rows)
    tasks = Tasks.of(start_rows, columns.goals_for(start_rows, goal_rows))
    return tasks, math.prod(weights, start=np.ones(len(tasks)))


def read_listing(path: Path, columns: tuple[str, ...]) -> Listing:
    """The named columns, and `weight` if there is one. Other columns are ignored."""
    if path.suffix.lower() == ".npy":
        return _read_array(path, columns)
    columns = tuple(map(_tidy, columns))
    lines = read_user_text(path, MAX_BYTES).split("\n")
    header_line, delimiter, names, units = _find_header(path, lines, columns)
    wanted = [*columns, WEIGHT] if WEIGHT in names else list(columns)
    for name in wanted:
        require(names.count(name) == 1, f"{path}: line {header_line}: two columns named {name}")
        unit = units[names.index(name)]
        require(
            name == WEIGHT or unit in NATIVE_UNITS,
            f"{path}: line {header_line}: {name} is in {unit}; give it in the model's own units, "
            "such as m or rad, or without a unit",
        )

    table: list[list[float]] = []
    numbers = []
    rows = ("" if _NO_ROW.match(line) else line for line in lines[header_line:])
    reader = csv.reader(rows, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            is_of_units = not table and {
                _tidy(cell).strip("()[]") for cell in cells
            } <= NATIVE_UNITS - {"1"}
            if is_of_units or not "".join(cells).strip():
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


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(path: Path, lines: list[str], columns: tuple[str, ...]) -> Header:
    """The first line that names all the columns and has numbers below them. A title such as
    "starts as x y" has the names too."""
    top = lines[: 2 * HEADER_WITHIN_LINES]
    found = []
    for number, line in enumerate(top[:HEADER_WITHIN_LINES], start=1):
        below = next((row for row in top[number:] if row.strip() and not _NO_ROW.match(row)), "")
        for header in _headers(number, line, below, columns):
            row = dict(zip(header.names, _cells(below, header.delimiter), strict=False))
            if all(math.isfinite(_value(row.get(name, ""))) for name in columns):
                return header
            if header.delimiter != " " or set(header.names) <= {*columns, WEIGHT, ""}:
                found.append(header)
    require(found, f"{path}: no header row naming the columns {','.join(columns)}")
    return found[0]  # Reading its rows will name the fault.


def _headers(number: int, line: str, below: str, columns: tuple[str, ...]) -> Iterator[Header]:
    """The ways to read a line as a header, given the row `below` it."""
    comment = _COMMENT.match(line)
    for delimiter in DELIMITERS:
        text = line[comment.end() :] if comment else line
        if delimiter == " ":
            text = re.sub(r" +(?=[(\[])", "", text)
        names, units = _names_and_units(_cells(text, delimiter), columns)
        if not set(columns) <= set(names):
            continue
        # numpy.savetxt writes a header as a comment, whatever separates the numbers.
        for of_rows in delimiter + DELIMITERS * bool(comment):
            width = len(_cells(below.rstrip(" "), of_rows))
            # R's write.table gives no name to its first column, the rows' quoted names.
            is_from_r = line[:1] == below[:1] == '"' and width == len(names) + 1
            unnamed = [""] * is_from_r
            if of_rows == delimiter or width == len(names):
                yield Header(number, of_rows, unnamed + names, unnamed + units)


def _names_and_units(cells: list[str], columns: tuple[str, ...]) -> tuple[list[str], list[str]]:
    names, units = [_tidy(cell).strip("'") for cell in cells], [""] * len(cells)
    exact = set(names) & {*columns, WEIGHT}
    for number, name in enumerate(names):
        if name not in exact and (parts := _WITH_UNIT.fullmatch(name)) and parts[1] not in exact:
            name, units[number] = parts[1], "".join(filter(None, parts.groups()[1:]))
        names[number] = WEIGHT if name == "weights" and name not in columns else name
    return names, units


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan


def _number(cell: str, column: str, delimiter: str, where: str) -> float:
    # Coordinates have no thousands, so a comma in one is a decimal mark. A weight may have them:
    # after a comma, or after a point in the countries whose spreadsheets write semicolons.
    marks = ",." if delimiter == ";" else ","
    if column == WEIGHT and re.fullmatch(rf"[1-9]\d{{0,2}}[{marks}]\d{{3}}", cell.strip()):
        raise InputError(f"{where}: weight {cell!r} is ambiguous; drop the mark or add a digit")
    value = _value(cell)
    require(math.isfinite(value), f"{where}: {column} must be a number, got {cell[:40]!r}")
    return value
