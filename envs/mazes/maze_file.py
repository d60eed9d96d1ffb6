"""Reading a maze from text: `#` wall, `.` free, `O` origin, `G` goal, or as D4RL and
gymnasium-robotics write them."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from goal_curriculum.core.errors import InputError, read_user_text, require
from goal_curriculum.envs.mazes.grid import Cell, Grid

BUILT_IN_MAZES = {name: Path(__file__).parent / f"{name}.txt" for name in ("spiral", "u", "rooms")}
GENERATED = "generated"
MAZE_NAMES = (*BUILT_IN_MAZES, GENERATED)
MAX_SIDE = 51
MAX_BYTES = 100_000

_SEPARATORS = re.compile(r"""[\s,;|"'‘’“”\[\]()+\\]""")
_ROW_ENDS = re.compile(r"""\]|\\\\?n?""")
"""Within a line: a nested list's, and D4RL's."""
_ASSIGNMENT = re.compile(r"""^\s*["']?\w+["']?\s*[=:]\s*(?=[\[("'\\])""")
_COMMENT = re.compile(r"(?<=\]),?\s*#.*")
"""Python's, after a row of a `maze_map`."""
_SYNONYMS = str.maketrans("1█0CSR", "##..OO")
_FOREIGN = re.compile(r"[^#.OG1█0CSR]")


def load_maze(name_or_path: str) -> Grid:
    path = BUILT_IN_MAZES.get(name_or_path.lower(), Path(name_or_path))
    require(path.is_file(), f"{path}: no such file, nor a built-in maze ({', '.join(MAZE_NAMES)})")
    text = read_user_text(path, MAX_BYTES)
    try:
        return parse_maze(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_maze(text: str) -> Grid:
    """Check and read a grid. Case, separators, empty lines and a title above it are ignored."""
    lines, rows = _grid_rows(text)
    written = "".join(rows)
    # D4RL writes O for every free cell. Neither its mazes nor maps of numbers need have an origin.
    is_d4rl = written.count("O") > 1 and set(written) <= set("#OGSR")
    symbols = np.array(
        [list((row.replace("O", ".") if is_d4rl else row).translate(_SYNONYMS)) for row in rows]
    )

    def place(cell: Cell) -> str:
        return f"line {lines[cell[0]]}, cell {cell[1] + 1}"

    def only(symbol: str, meaning: str) -> Cell:
        cells = [(row, column) for row, column in np.argwhere(symbols == symbol).tolist()]
        require(cells, f"the maze has no {meaning}; mark one cell with {symbol}")
        require(len(cells) == 1, f"{place(cells[-1])}: a second {meaning}; keep only one {symbol}")
        return cells[0]

    walls = symbols == "#"
    gaps = ~walls
    gaps[1:-1, 1:-1] = False
    if gaps.any():
        raise InputError(f"{place(np.argwhere(gaps)[0])}: the maze is open; its border must be #")
    goal = only("G", "goal")
    if (is_d4rl or "1" in written) and "O" not in symbols:
        grid = Grid.starting_furthest_from(goal, walls)
    else:
        grid = Grid(walls, only("O", "origin"), goal)
    cut_off = np.argwhere(~walls & (grid.moves_to_goal < 0))
    if len(cut_off):
        raise InputError(
            f"{place(cut_off[0])}: disconnected from the goal; open a way or fill it with #"
        )
    return grid


def _grid_rows(text: str) -> tuple[list[int], list[str]]:
    """Line numbers, and rows of equal length and known symbols."""
    numbers: list[int] = []
    rows: list[str] = []
    top = ""
    for number, line in enumerate(text.splitlines(), start=1):
        for typed in _ROW_ENDS.split(_ASSIGNMENT.sub("", _COMMENT.sub("", line))):
            row = _SEPARATORS.sub("", typed).upper()
            foreign = _FOREIGN.search(row)
            walls = (row if foreign else row.translate(_SYNONYMS)).count("#")
            is_title = not rows and walls < max(len(row) / 2, 2)
            if not row or is_title:
                continue
            if foreign:
                raise InputError(f"line {number}: unknown symbol {foreign[0]!r}; use # . O and G")
            top = top or typed
            numbers.append(number)
            rows.append(_with_blank_cells(row, typed, top))
            require(
                max(len(rows[-1]), len(rows)) <= MAX_SIDE,
                f"line {number}: the maze is over the limit of {MAX_SIDE} × {MAX_SIDE} cells",
            )
    require(rows, "no maze found; draw one with # . O and G")
    width = Counter(map(len, rows)).most_common(1)[0][0]
    for number, row in zip(numbers, rows, strict=True):
        require(
            len(row) == width,
            f"line {number}: ragged grid, {len(row)} cells where other rows have {width}",
        )
    return numbers, rows


def _with_blank_cells(row: str, typed: str, top: str) -> str:
    """A blank is a free cell if it stands under a wall of the `top` row, or in a table's cell."""
    typed, top = (re.sub(r"""^[\s,;"']+|[\s,;"']+$""", "", each.upper()) for each in (typed, top))
    places = [place for place, symbol in enumerate(top) if not _SEPARATORS.match(symbol)]
    under_walls = [typed[place] for place in places] if len(typed) == len(top) else []
    for cells in re.split(r"[,;\t]", typed), under_walls:
        symbols = [_SEPARATORS.sub("", cell) for cell in cells]
        if len(symbols) == len(places) > len(row) and "".join(symbols) == row:
            return "".join(symbol or "." for symbol in symbols)
    return row
