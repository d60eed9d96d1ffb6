"""`curriculum play`, in processes of its own, since MuJoCo chooses its OpenGL once."""

import ctypes.util
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest

from goal_curriculum.experiments.playback import record

NO_SCREEN = {
    name: value
    for name, value in os.environ.items()
    if name not in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM")
}
FAST_MOTION = """
from goal_curriculum.experiments import playback
record = playback.record
playback.record = lambda *given: [clip._replace(step_seconds=0.002) for clip in record(*given)]
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="about Linux without a screen")


def needs(found, what):
    if not found and not os.environ.get("CI"):
        pytest.skip(f"needs {what}")


def command(*words, first="pass"):
    code = f"{first}\nfrom goal_curriculum.__main__ import main\nraise SystemExit(main())"
    return [sys.executable, "-c", code, "play", *map(str, words)]


def play(*words, first="pass", **variables):
    env = NO_SCREEN | variables
    return subprocess.run(command(*words, first=first), env=env, capture_output=True, text=True)


def test_clips_run_from_the_test_start_to_the_goal_or_the_horizon(u_maze, homing):
    failed, solved = record(u_maze, homing, 2)
    assert (failed.solved, len(failed.states)) == (False, u_maze.horizon + 1)
    np.testing.assert_array_equal(failed.states[0], u_maze.test_tasks().starts[0])
    reached = np.linalg.norm(solved.states[:, :2] - solved.goal, axis=1) < u_maze.goal_radius
    assert solved.solved
    assert np.flatnonzero(reached).tolist() == [len(solved.states) - 1]


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "out"), [("arm-key", ""), ("ant-goals", "a b.mp4"), ("point-nd", "film.MP4")]
)
def test_without_a_screen_it_films_the_moving_body(cli, brief_tests, task, out):
    needs(ctypes.util.find_library("OSMesa"), "OSMesa")
    assert cli("run", task, "--steps", 512, "--output-gain", 2, "--out", "run").status == 0
    words = "run", "--episodes", 1, *(["--out", out] if out else [])
    done = play(*words, first=FAST_MOTION, DISPLAY=":731")
    video = Path(out or "run/play.mp4").absolute()
    assert (done.returncode, done.stdout) == (0, f"Video: {video}\n"), done.stderr
    with imageio.get_reader(video) as reader:
        frames = [frame[..., :3].astype(int) for frame in reader]
    assert len(frames) > 12
    assert (np.abs(frames[0] - frames[-1]).max(axis=2) > 50).sum() > 30


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(
    "lack",
    [
        {"first": "import ctypes.util; ctypes.util.find_library = lambda name: None"},
        {
            "first": "import ctypes.util; ctypes.util.find_library = lambda name: None",
            "MUJOCO_GL": "glfw",
        },
    ],
    ids=["none-installed", "chosen-one-fails"],
)
def test_without_opengl_it_names_the_package(trained_run, lack):
    done = play(trained_run, "--out", "film.mp4", **lack)
    assert done.returncode == 2
    assert "apt install libosmesa6" in done.stderr.splitlines()[-1]
    assert list(Path().iterdir()) == []


@on_linux
@pytest.mark.slow
def test_a_script_can_film_after_it_has_loaded_mujoco(trained_run):
    needs(ctypes.util.find_library("OSMesa"), "OSMesa")
    code = f"import mujoco, goal_curriculum as gc{FAST_MOTION}"
    code += f"gc.open_run({str(trained_run)!r}).play('film.mp4', 1)"
    subprocess.run([sys.executable, "-c", code], env=NO_SCREEN, check=True)
    with imageio.get_reader("film.mp4") as reader:
        assert reader.get_data(0).std() > 10


@on_linux
@pytest.mark.slow
def test_with_a_screen_it_plays_in_a_window_until_stopped(trained_run):
    needs(shutil.which("xvfb-run"), "Xvfb")
    note_frames = (
        "import os, mujoco.viewer as viewer; sync = viewer.Handle.sync\n"
        "viewer.Handle.sync = lambda self: (sync(self), print(os.getpid(), file=log, flush=True))\n"
        "log = open('frames', 'w')"
    )
    words = ["xvfb-run", "-a", *command(trained_run, first=note_frames)]
    Path("frames").touch()
    with subprocess.Popen(words, env=NO_SCREEN, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + 60
            while len(frames := Path("frames").read_text().split()) < 10:
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            os.kill(int(frames[0]), signal.SIGINT)
            assert process.wait(timeout=30) == 130
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    assert not (trained_run / "play.mp4").exists()
