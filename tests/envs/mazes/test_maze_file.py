import json

import pytest

from goal_curriculum import InputError
from goal_curriculum.envs.mazes.maze_file import load_maze
from goal_curriculum.envs.mazes.maze_maker import generated_maze

U = "#####\n#O..#\n###.#\n#G..#\n#####\n"
MAP = [[{"#": 1, ".": 0, "O": "r", "G": "g"}[cell] for cell in row] for row in U.split()]


def load(tmp_path, text):
    (tmp_path / "maze.txt").write_bytes(text.encode())
    return load_maze("maze.txt")


@pytest.mark.parametrize(
    "text",
    [
        U.rstrip(),
        U.lower(),
        "\ufeff" + U.replace("\n", "\r\n"),
        "\n\n  " + U.replace("\n", " \n\n  "),
        "My maze, no. 2\n# go left\n\n" + U,
        *("\n".join(separator.join(row) for row in U.split()) for separator in " ,;\t"),
        U.replace(".", " "),
        *("\n".join(gap.join(row) for row in U.split()).replace(".", " ") for gap in " ,"),
        "\n".join("\t".join(row) for row in U.split()).replace(".", ""),
        U.replace("#", "1").replace(".", "0"),
        "Cross\n11 x 11\n" + U.replace("O", "S"),
        pytest.param(U.replace(".", "O"), id="D4RL"),
        pytest.param(
            'U = \\\n  "' + '\\\\"+\\\n  "'.join(U.replace(".", "O").split()) + '"', id="its source"
        ),
        pytest.param("\\".join(U.replace(".", "O").split()), id="its string"),
        pytest.param(f"U_MAZE = {MAP}", id="maze_map"),
        pytest.param(str(MAP).replace("], ", "],\n").replace("'r'", "0"), id="no reset cell"),
        pytest.param(str(MAP).replace("], ", "],  # The row 1\n"), id="comments"),
        pytest.param(json.dumps({"maze_map": MAP})[1:-1], id="JSON"),
    ],
)
def test_mazes_as_people_type_them(tmp_path, text):
    grid, clean = load(tmp_path, text), load_maze("u")
    assert (grid.walls.tolist(), grid.origin, grid.goal) == (clean.walls.tolist(), (1, 1), (3, 1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n" + U.replace("###.#", "###.##"), "line 4: ragged"),
        (U[1:], "line 1: ragged"),
        (U.replace("#O..#", "#O #"), "line 2: ragged"),
        (U.replace("#O..#", "#O.O#"), "line 2, cell 4: a second origin"),
        (U.replace("#G..#", "#G..."), "line 4, cell 5: the maze is open"),
        (U.replace("###.#", "#####"), "line 2, cell 2: disconnected"),
        (U.replace("#G..#", "#G.x#"), "line 4: unknown symbol 'X'"),
        ("##x##" + U[5:], "line 1: unknown symbol"),
        (U.replace("#G..#", "#G.G#"), "line 4, cell 4: a second goal"),
        (U.replace("G", "."), "no goal"),
        (U.replace("O", "."), "no origin"),
        ("", "no maze found"),
        ("#" * 52, "line 1: the maze is over the limit of 51 × 51"),
        ("###\n" * 52, "line 52: the maze is over the limit"),
        pytest.param("#" * 200_000, "over the limit of 100,000 bytes", id="huge"),
    ],
)
def test_bad_mazes_name_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"^maze.txt: .*{message}"):
        load(tmp_path, text)


@pytest.mark.parametrize(("size", "seed"), [(5, 0), (15, 0), (15, 1), (51, 7)])
def test_a_generated_maze_has_one_way_between_any_two_cells(size, seed):
    grid = generated_maze(size, seed)
    free = ~grid.walls
    assert free.sum() == free[1:-1, 1:-1].sum() == len(grid.passages()) + 1
    assert free[1::2, 1::2].all()
    assert (grid.moves_to_goal[free] >= 0).all()
    assert grid.moves_to_goal[grid.origin] == grid.moves_to_goal.max()
    assert (generated_maze(size, seed).walls == grid.walls).all()
    assert size == 5 or (generated_maze(size, seed + 1).walls != grid.walls).any()
