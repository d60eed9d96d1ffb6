"""Reading a maze from text: `#` wall, `.` free, `O` origin, `G` goal."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from goal_curriculum.core.errors import InputError, read_user_text, require
from goal_curriculum.envs.grid import Cell, Grid

BUILT_IN_MAZES = {
    name: Path(__file__).parent / "mazes" / f"{name}.txt" for name in ("spiral", "u", "rooms")
}
GENERATED = "generated"
MAZE_NAMES = (*BUILT_IN_MAZES, GENERATED)
MAX_SIDE = 51
MAX_BYTES = 100_000

_SEPARATORS = re.compile(r"""[\s,;|"]""")
_FOREIGN = re.compile(r"[^#.OG]")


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
    rows = _grid_rows(text)
    lines = list(rows)
    symbols = np.array([list(row) for row in rows.values()])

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
    grid = Grid(walls, only("O", "origin"), only("G", "goal"))
    cut_off = np.argwhere(~walls & (grid.moves_to_goal < 0))
    if len(cut_off):
        raise InputError(
            f"{place(cut_off[0])}: disconnected from the goal; open a way or fill it with #"
        )
    return grid


def _grid_rows(text: str) -> dict[int, str]:
    """Rows of equal length and known symbols, by line number."""
    rows: dict[int, str] = {}
    for number, line in enumerate(text.splitlines(), start=1):
        row = _SEPARATORS.sub("", line).upper()
        foreign = _FOREIGN.search(row)
        is_title = foreign and not rows and 2 * row.count("#") < len(row)
        if not row or is_title:
            continue
        if foreign:
            raise InputError(f"line {number}: unknown symbol {foreign[0]!r}; use # . O and G")
        rows[number] = row
        require(
            max(len(row), len(rows)) <= MAX_SIDE,
            f"line {number}: the maze is over the limit of {MAX_SIDE} × {MAX_SIDE} cells",
        )
    require(rows, "no maze found; draw one with # . O and G")
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    for number, row in rows.items():
        require(
            len(row) == width,
            f"line {number}: ragged grid, {len(row)} cells where other rows have {width}"
            " (a free cell is a dot, not a space)",
        )
    return rows
