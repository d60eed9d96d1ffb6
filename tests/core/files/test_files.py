"""Task lists and snapshots."""

from pathlib import Path

import numpy as np
import pytest

from goal_curriculum import InputError, make_world
from goal_curriculum.core.files.snapshots import load_snapshot, replacing_path, save_snapshot
from goal_curriculum.core.files.task_lists import MAX_LIST_LENGTH, read_tasks


def saved(text, name="tasks.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n0.5,4\n4,-0.5\n",
        "\ufeffX;Y\r\n0,5;4\r\n4;-0,5\r\n",
        "My starts as x y\n\n y \t x \tnote\n4\t0.5\tnear\n\t\t\n-0.5\t4\tfar",
        'sep=,\r,"x","y",\r0,"0,5",4,\r,,,\r1,4,−0.5,\r',
        "x  y \n0.5 4\n4   -5e-1\n",
        "x;y;Bemerkung\r\n0,5;4;Tür\r\n4;-0,5;Größe\r\n".encode("cp1252"),
        "x,y,note\n0.5,4,Ђ\n4,-0.5,\x85".encode("cp1251", "ignore"),
        "x\ty\r\n0.5\t4\r\n4\t−0.5\r\n".encode("utf-16"),
        "x,y\n0.5,4\n4,−0.5\n",
        pytest.param("# x,y\n5.0e-01,4.0e+00\n4,-0.5\n# the end\n", id="savetxt"),
        pytest.param("# x,y\n5.0e-01 4.0e+00\n4 -0.5\n", id="savetxt with spaces"),
        pytest.param("# x y\n0.5,4\n4,-0.5\n", id="savetxt with commas"),
        pytest.param("# y, x\nx,y\n0.5,4\n4,-0.5\n", id="names in a comment"),
        pytest.param("#,x,y\n1,0.5,4\n2,4,-0.5\n", id="numbered"),
        pytest.param(",x,y\n0,0.5,4\n1,4,-0.5\n", id="pandas"),
        pytest.param('"","x","y"\n"1",0.5,4\n"2",4,-0.5\n', id="write.csv"),
        pytest.param('"x" "y"\n"1" 0.5 4\n"2" 4 -0.5\n', id="write.table"),
        pytest.param("| x | y |\n|---|--:|\n| 0.5 | 4 |\n| 4 | -0.5 |\n", id="markdown"),
        "id x y\na 0.5 4\nb 4 -0.5\n",
        "X (m),y [m],t (s)\n0.5,4,0\n4,-0.5,1\n",
        "x (m) y (m)\n0.5 4\n4 -0.5\n",
        "x_m,y..m.\n0.5,4\n4,-0.5\n",
        "x,y,x (cm)\n0.5,4,50\n4,-0.5,400\n",
        "```csv\nx\xa0y\n0.5 4\n4 -0.5\n```\n",
        "x,y\nm,m\n0.5,4\n4,-0.5\n",
    ],
)
def test_lists_as_people_save_them(u_maze, text):
    tasks, weights = read_tasks(u_maze, saved(text))
    assert tasks.starts.tolist() == [[0.5, 4, 0, 0], [4, -0.5, 0, 0]]
    assert tasks.goals.tolist() == [[0, 4], [0, 4]]
    assert weights.tolist() == [1, 1]


@pytest.mark.parametrize("weight", ["Weight", "weights", "weight (%)"])
def test_one_start_serves_weighted_goals(u_maze, weight):
    tasks, weights = read_tasks(u_maze, goals=saved(f"x,y,{weight}\n4,4,3\n2,0,1\n"))
    assert tasks.starts.tolist() == [[0, 0, 0, 0]] * 2
    assert (tasks.goals.tolist(), weights.tolist()) == ([[4, 4], [2, 0]], [3, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,4\n", "no header row naming the columns x,y"),
        ("x,y\n", "no rows"),
        ("x,y\n0,4\n\n1,four\n", "line 4: y must be a number, got 'four'"),
        ("x,y\n0,nan\n", "line 2: y must be a number"),
        ("x,y\n0\n", "line 2: y must be a number"),
        ("x,y\n0,5,4,0\n", "line 2: more cells"),
        ("x,y,x\n0,4,1\n", "two columns named x"),
        ("x,y\n0,4\n0,2\n", r"line 3: \(0, 2\) is in a wall"),
        ('x,y,note\n0,0,"far\n2,0,b\n', "check the quotes"),
        ("x,y,weight\n0,4,-1\n", "line 2: .* negative weight"),
        ('x,y,weight\n0,4,"1,000"\n', "line 2: weight '1,000' is ambiguous"),
        ("x;y;weight\n0,5;4;1.200\n", "line 2: weight '1.200' is ambiguous"),
        (b"PK\x03\x04\x14\x00\x06\x00\x81\xff", "not plain text"),
        ("x (cm),y (cm)\n0,4\n", "line 1: x is in cm"),
        ("x,y,weight,weights\n0,4,1,2\n", "two columns named weight"),
        pytest.param("x,y\n" + "0,4\n" * (MAX_LIST_LENGTH + 1), "over 100,000 tasks", id="long"),
    ],
)
def test_bad_lists_name_the_cause(u_maze, text, message):
    with pytest.raises(InputError, match=message):
        read_tasks(u_maze, saved(text))


def test_an_ant_needs_room_for_its_legs():
    assert len(read_tasks(make_world("ant-maze"), saved("x,y\n2,0.25\n"))[0]) == 1
    with pytest.raises(InputError, match="too near"):
        read_tasks(make_world("ant-maze"), saved("x,y\n2,0.5\n"))


def test_snapshots_round_trip():
    rng = np.random.default_rng(0).bit_generator.state
    snapshot = {"a": {"b": np.eye(2, dtype=np.float32), "empty": {}}, "rng": rng, "none": None}
    save_snapshot(Path("s.npz"), snapshot)
    loaded = load_snapshot(Path("s.npz"))
    np.testing.assert_equal(loaded, snapshot)
    assert loaded["a"]["b"].dtype == np.float32


def test_pickled_content_is_never_loaded():
    np.savez("s.npz", tree=np.array([{}], dtype=object))
    with pytest.raises(InputError, match="damaged"):
        load_snapshot(Path("s.npz"))


def test_a_failed_write_leaves_the_old_file_and_no_litter():
    path = Path(saved("old", "file"))
    with pytest.raises(KeyboardInterrupt), replacing_path(path) as partial:
        partial.write_bytes(b"new")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in Path().iterdir()] == [("file", "old")]
