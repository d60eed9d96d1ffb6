import contextlib
import io
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

# Two test workers share two cores, on which a library's idle threads would spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Tests import onnxruntime, which would call home.

import numpy as np
import pytest
from hypothesis import settings

from goal_curriculum.core.rollouts.rollout import rollout
from goal_curriculum.envs import MazeSettings, make_world
from goal_curriculum.experiments.building import cores
from goal_curriculum.experiments.cli.commands import main

EXAMPLES = Path(__file__).parents[1] / "examples"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
cores.MAX_DEFAULT_THREADS = 1
# A shell's background jobs ignore Ctrl-C, and so would the commands that tests stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Runs, and MuJoCo's log of warnings, land in the working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def users_modules(monkeypatch):
    """`line_envs` and the examples can be imported, here and in workers."""
    folders = [str(Path(__file__).parent / "user_code"), str(EXAMPLES)]
    monkeypatch.setattr(sys, "path", [*folders, *sys.path])


@pytest.fixture
def brief_tests(monkeypatch):
    """Test episodes of three steps, where their outcome is not what is checked."""

    def brief(world, policy, tasks, **options):
        return rollout(world, policy, tasks, limits=np.full(len(tasks), 3), **options)

    monkeypatch.setattr("goal_curriculum.experiments.saving.rollout", brief)


@pytest.fixture
def lines(users_modules):
    import line_envs

    return line_envs


@pytest.fixture
def plain(users_modules):
    import plain_envs

    return plain_envs


@pytest.fixture
def examples():
    return EXAMPLES


@pytest.fixture(scope="session")
def u_maze():
    """The point in the U: origin (0, 0), goal (0, 4), a wall between them, horizon 200."""
    return make_world("point-maze", MazeSettings(maze="u"))


class Homing:
    """Steers the point straight at its goal, so it solves just the starts that can see it."""

    def act(self, inputs, rng=None):
        return np.clip(2 * (inputs[:, 6:8] - inputs[:, :2]) - inputs[:, 2:4], -1, 1)


class Idle:
    def act(self, inputs, rng=None):
        return np.zeros((len(inputs), 2), dtype=np.float32)


@pytest.fixture
def homing():
    return Homing()


@pytest.fixture
def idle():
    return Idle()


@pytest.fixture(scope="session")
def cli():
    def call(*words):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            status = main([str(word) for word in words])
        return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())

    return call


@pytest.fixture(scope="session")
def trained_run(cli, tmp_path_factory):
    """A short run on the U that has solved some starts. Tests must not change it."""
    folder = tmp_path_factory.mktemp("runs") / "trained"
    result = cli("run", "--maze", "u", "--steps", 100_000, "--batch-steps", 4096, "--out", folder)
    assert result.status == 0, result.err
    return folder
