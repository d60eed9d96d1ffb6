import pytest

from goal_curriculum import InputError
from goal_curriculum.envs.maze_file import load_maze

U = "#####\n#O..#\n###.#\n#G..#\n#####\n"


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
        (U.replace("#O..#", "#O  #"), "line 2: ragged.*not a space"),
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
