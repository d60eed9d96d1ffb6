import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import goal_curriculum as gc
from goal_curriculum.core.errors import TrainingError
from goal_curriculum.core.rollouts.sandbox import Sandbox, random_actor
from goal_curriculum.envs.external.parallel import cores
from goal_curriculum.envs.external.parallel.pool import WorkerError
from goal_curriculum.envs.external.sources import EnvSource
from goal_curriculum.envs.external.world import EnvWorld
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings

pytestmark = pytest.mark.slow
SMALL = {"simulations": 5, "batch_steps": 100, "test_episodes": 20, "hidden": "8"}


@pytest.fixture
def costly(users_modules, monkeypatch):
    """Its env, for which workers are taken to pay."""
    import costly_envs

    monkeypatch.setattr(cores, "LEAST_STEP_SECONDS", 0)
    monkeypatch.setattr(cores, "LEAST_SHARE_SECONDS", 1e-9)
    return costly_envs


def workers(parent=None):
    """The other processes that have made the env."""
    ids = {int(path.name.rpartition("-")[2]) for path in Path().glob("made-in-*")}
    return ids - {parent or os.getpid()}


def is_running(process):
    listed = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True)
    return listed.stdout.strip()[:1] not in (b"", b"Z")


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def arm(spared=None):
    Path("armed").write_text(str(spared or os.getpid()))


def outcome(run):
    columns = [name for name in run.progress.dtype.names if "seconds" not in name]
    return repr(run.progress[columns].tolist()), (run.path / "policy.npz").read_bytes()


def walked(world):
    rng = np.random.default_rng(0)
    tasks = gc.Tasks.join([world.sample_tasks(count, rng) for count in (17, 1, 1, 2)])
    return Sandbox(world).walk(tasks, 20, random_actor((len(tasks), 1), rng))


def test_a_run_is_the_same_on_any_cores_even_if_they_change_on_the_way(costly):
    alone = gc.train(lambda: costly.make(), "alone", steps=1000, threads=1, **SMALL)
    assert not workers()
    shared = gc.train(lambda: costly.make(), "shared", steps=500, threads=3, **SMALL)
    assert [Path(f"made-in-{each}").read_text() for each in workers()] == ["False"] * 2  # No torch.
    assert outcome(shared.resume(1000, threads=2)) == outcome(alone)
    assert len(workers()) == 3
    assert not any(map(is_running, workers()))


def test_walks_and_drawn_tasks_are_the_same_and_copies_are_used_again(costly, monkeypatch):
    source = EnvSource(costly.make, {"fault": "print"})
    expected, world = walked(EnvWorld(source)), EnvWorld(source, threads=2)
    arm()
    assert len(expected) > 100
    np.testing.assert_array_equal(walked(world), expected)
    monkeypatch.setattr(EnvSource, "make", None)
    np.testing.assert_array_equal(walked(world), expected)  # Now the worker draws too.
    (worker,) = workers()
    world.close()
    assert not is_running(worker)


@pytest.mark.parametrize(("seconds", "rows", "places"), [(0, 64, 1), (1e-3, 1, 1), (1e-3, 4, 2)])
def test_workers_are_used_only_where_they_pay(users_modules, monkeypatch, seconds, rows, places):
    monkeypatch.setattr(cores, "LEAST_STEP_SECONDS", 5e-4)
    world = EnvWorld(EnvSource("costly_envs:make", {"seconds": seconds}), threads=2)
    assert len(set(world.cores.seats(rows).places)) == places
    world.close()
    assert bool(workers()) <= bool(seconds)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise", "the env raised ValueError: the cable came off (costly_envs.py, line"),
        ("exit", "exited with status 3"),
        ("segfault", "Segmentation fault"),
    ],
)
def test_a_crash_is_one_line_and_the_run_can_go_on(costly, cli, monkeypatch, fault, words):
    def iterate(self, iterate=Experiment.iterate):
        if self.iteration == 3:
            arm()
        return iterate(self)

    flags = [word for name, value in SMALL.items() for word in (f"--{name}", value)]
    flags += "--env", "costly_envs:make", "--env-kwargs", f'{{"fault": "{fault}"}}', "--steps", 600
    with monkeypatch.context() as patch:
        patch.setattr(Experiment, "iterate", iterate)
        patch.setattr("goal_curriculum.experiments.saving.SAVE_SECONDS", 0)
        patch.setattr("goal_curriculum.experiments.saving.SAVE_SHARE", np.inf)
        patch.setattr("goal_curriculum.experiments.saving.write_report", lambda folder: None)
        crashed = cli("run", *flags, "--threads", 2, "--out", "run")
    run = gc.open_run("run", env="costly_envs:make")
    assert (crashed.status, run.result["status"]) == (1, "failed")
    assert words in crashed.err.splitlines()[-1]
    assert words in run.result["error"]
    assert run.folder.read_checkpoint()["experiment"]["iteration"] == 3
    assert not any(map(is_running, workers()))
    assert run.resume(threads=1).result["steps"] == 600


def test_an_error_in_the_main_process_reads_the_same_and_new_workers_start(costly):
    world = EnvWorld(EnvSource(costly.make, {"fault": "raise"}), threads=2)
    expected = walked(world)
    arm(*workers())
    with pytest.raises(WorkerError, match="the env raised ValueError: the cable came off"):
        walked(world)
    Path("armed").unlink()
    np.testing.assert_array_equal(walked(world), expected)
    assert len(workers()) == 2
    world.close()


@pytest.mark.parametrize("words", ["cannot be sent", "behaves differently", "one licence"])
def test_an_env_that_workers_cannot_make_alike_runs_here(costly, monkeypatch, capsys, words):
    held, main = threading.Lock() if "sent" in words else None, os.getpid()

    def make():
        if "licence" in words and os.getpid() != main:
            raise TrainingError(f"one licence {held}")
        return costly.make()

    monkeypatch.setattr(costly, "WIND", 0.01)
    world = EnvWorld(EnvSource(make), threads=2)
    np.testing.assert_array_equal(walked(world), walked(EnvWorld(EnvSource(make))))
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not any(map(is_running, workers()))


def test_a_worker_does_not_repeat_a_run_that_an_import_starts(costly, monkeypatch, capsys):
    Path("opens_on_import.py").write_text(
        "import costly_envs\n"
        "from goal_curriculum.envs.external.world import open_env\n"
        "def make(): return costly_envs.make()\n"
        "world = open_env(2, env='opens_on_import:make')\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    from opens_on_import import world

    assert not world.cores.seats(4).places.any()
    assert "importing its module starts a run" in capsys.readouterr().err


@pytest.mark.parametrize(("learner", "count"), [("trpo", 64), ("ddpg", 16)])
def test_trpos_large_batches_are_spread_over_more_simulations(learner, count):
    settings = load_settings(None, {"env": "AntMaze_UMaze-v5", "learner": learner})
    assert settings.run.simulations == count


SCRIPT = """
import multiprocessing, os, pathlib, sys
import gymnasium as gym, numpy as np
sys.path.insert(0, {folder!r})
import costly_envs
from goal_curriculum.envs.external.sources import EnvSource
from goal_curriculum.envs.external.world import EnvWorld

class Own(costly_envs.Drift):
    pass

gym.register("Own-v0", "__main__:Own", max_episode_steps=12)
multiprocessing.current_process().daemon = True
source = EnvSource("Own-v0", dict(fault="hang", seconds=3e-4))
simulators = EnvWorld(source, threads=2).simulators(4)
simulators.step(np.zeros((4, 1)))
pathlib.Path("started").touch()
while True:
    simulators.step(np.zeros((4, 1)))
"""


def test_a_script_needs_no_guard_and_its_death_leaves_no_worker(costly):
    Path("script.py").write_text(SCRIPT.format(folder=str(Path(costly.__file__).parent)))
    with subprocess.Popen([sys.executable, "script.py"]) as script:
        try:
            wait_for(Path("started").exists)
            (worker,) = workers(script.pid)
            for number in signal.SIGINT, signal.SIGTERM:  # As a scheduler tells every process.
                os.kill(worker, number)
            Path("arming").write_text(str(script.pid))
            Path("arming").rename("armed")
            wait_for(Path("hanging").exists)
        finally:
            script.kill()
    wait_for(lambda: not is_running(worker))
