"""Sweeps and rollout workers, on two Ray nodes that are bound to 127.0.0.1."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from goal_curriculum.algos.on_policy.minibatches import Minibatches
from goal_curriculum.core.errors import InputError
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.experiments.distributed import cluster as cluster_module
from goal_curriculum.experiments.distributed.cluster import connected, private_instance
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings
from goal_curriculum.experiments.sweeps import runner as sweeps

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ray")]

SMALL = {"maze": "u", "simulations": 16, "batch_steps": 1024}
GRID = """
preset = "point-maze"
maze = "mine.txt"
generator = "gated.py:Gated"
simulations = 16
batch_steps = 1024
steps = 20_000
evaluate_every = 100
"""
MAZE = "#####\n#O..#\n###.#\n#G..#\n#####\n"


@pytest.fixture(scope="module")
def cluster():
    with private_instance():
        from ray.cluster_utils import Cluster

        nodes = Cluster()

    def add(cpus):
        with private_instance():
            return nodes.add_node(
                num_cpus=cpus, node_ip_address="127.0.0.1", include_dashboard=False
            )

    nodes.add, nodes.second = add, None
    add(1)
    nodes.second = add(1)
    assert nodes.address.startswith("127.0.0.1:")
    yield nodes
    nodes.shutdown()


@pytest.fixture
def gate():
    """The runs of `GRID` stand still, just after a checkpoint, until this file is removed."""
    Path("mine.txt").write_text(MAZE)
    shutil.copy(Path(__file__).parents[2] / "user_code/gated.py", "gated.py")
    (closed := Path("closed").absolute()).touch()
    yield closed
    closed.unlink(missing_ok=True)
    sys.modules.pop("gated", None)


def assert_memories_are_those_acted_on(policy, batch):
    memories = Minibatches(policy, batch).whole()[1].detach().numpy()
    goes_on = batch.episode_step[1:] > 0
    assert batch.memories[1:][goes_on].any()
    np.testing.assert_allclose(batch.memories[1:][goes_on], memories[:-1][goes_on], atol=1e-5)


def test_rollout_workers_credit_each_task_once_report_memories_and_survive_a_death(cluster):
    with connected(cluster.address) as ray:
        flags = SMALL | {"workers": 2, "generator": "frontier", "patience": 20}
        flags |= {"learner": "ppo", "recurrence": "lstm", "lstm_units": 4}
        experiment = Experiment(load_settings("point-maze", flags))
        generator, remote = experiment.generator, experiment.exploration
        issued, settled = Counter(), Counter()
        propose, update, withdraw = generator.propose, generator.update, generator.withdraw

        def counted_propose(count):
            tasks = propose(count)
            issued.update(tasks.ids.tolist())
            return tasks

        generator.propose = counted_propose
        generator.update = lambda done: (settled.update(done.ids.tolist()), update(done))
        generator.withdraw = lambda ids: (settled.update(ids.tolist()), withdraw(ids))
        rng, ends = np.random.default_rng(0), []
        for iteration in range(6):
            generator.prepare()
            if iteration == 3:
                victim, lost = remote.slots[1].actor, remote.slots[1].running_ids
                ray.kill(victim)
            batch, episodes = remote.collect(experiment.learner.explorer, rng, 64)
            assert batch.rewards.shape == (64, 16)
            if iteration == 0:
                assert_memories_are_those_acted_on(experiment.trained, batch)
            goes_on = ~(batch.terminated | batch.truncated)[:-1]
            np.testing.assert_array_equal(
                batch.next_inputs[:-1][goes_on], batch.inputs[1:][goes_on]
            )
            assert (batch.episode_step[1:][~goes_on] == 0).all()
            assert len(episodes) == (batch.terminated | batch.truncated).sum()
            ends += episodes.lengths[~episodes.success].tolist()
        assert remote.slots[1].actor != victim
        assert len(lost) and all(settled[task] == 1 for task in lost.tolist())
        assert issued == settled + Counter(remote.snapshot()["dealt"].tolist())
        assert min(ends) < experiment.world.horizon, "the curriculum ends stalled episodes"


def test_an_off_policy_run_on_workers_goes_on_without_them(cli, cluster):
    words = "point-maze-goals --maze u --learner ddpg --generator hgg --updates-per-step 0.01"
    result = cli(
        "run",
        *words.split(),
        "--steps",
        8000,
        "--workers",
        2,
        "--address",
        cluster.address,
        "--out",
        "r",
    )
    assert result.status == 0, result.err
    checkpoint = RunFolder("r").read_checkpoint()["experiment"]
    assert checkpoint["learner"]["explorer"]["steps"] == 8000
    assert checkpoint["learner"]["updates"] > 0
    assert len(checkpoint["generator"]["pool"]["achieved"]) > 0
    assert cli("resume", "r", "--workers", 0, "--steps", 9600).status == 0
    assert RunFolder("r").read_result()["steps"] == 9600
    result = cli("resume", "r", "--workers", 3, "--address", cluster.address)
    assert "room for 2 workers of 1 CPU, not 3" in result.err


def test_a_machine_that_is_no_node_sweeps_with_its_own_code(cli, cluster, monkeypatch):
    import ray
    from ray._private import services

    members = {node.node_id for node in cluster.list_all_nodes()}
    find_node_ids, code_of = services.find_node_ids, sweeps.code_of
    monkeypatch.setattr(services, "find_node_ids", lambda: find_node_ids() - members)
    Path("code").mkdir()
    Path("code/away.py").write_text(
        (Path(__file__).parents[3] / "examples/own_generator.py").read_text("utf-8")
        + "class Breaks(Widening):\n    def update(self, episodes):\n        1 / 0\n"
    )
    read = {(name,): code_of([name]) for name in ("code/away.py:Widening", "code/away.py:Breaks")}
    monkeypatch.setattr(sweeps, "code_of", read.get)
    shutil.rmtree("code")  # The nodes share this machine's disk.
    Path("g.toml").write_text(
        'preset = "point-maze-goals"\nmaze = "u"\nsimulations = 4\nbatch_steps = 1024\n'
        f"steps = 3000\ngenerator = {[name for (name,) in read]}"
    )
    with connected(cluster.address):
        assert (guest := ray.get_runtime_context().get_node_id()) not in members
        result = cli("sweep", "g.toml", "--address", cluster.address)
    assert result.status == 1
    results = [RunFolder(path).read_result() for path in sorted(Path("runs/g").glob("*/"))]
    assert [each["status"] for each in results] == ["failed", "finished"], result.err
    assert "ZeroDivisionError" in Path("runs/g/comparison.html").read_text("utf-8")
    assert guest not in find_node_ids(), "the node that joined for the while has left"


def test_a_local_instance_stays_on_loopback_and_on_our_cores_and_uploads_nothing(monkeypatch):
    import ray
    from ray._private import ray_constants, services, worker
    from ray._private.runtime_env import uv_runtime_env_hook

    seen = {}

    def init(num_cpus, **options):
        uploaded = worker._maybe_modify_runtime_env(None, False)
        seen.update(host=services.get_node_ip_address(), cpus=num_cpus, uploaded=uploaded)

    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)  # As after a plain import.
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda address: "public")
    monkeypatch.setattr(uv_runtime_env_hook, "_get_uv_run_cmdline", lambda: ["uv", "run", "x.py"])
    monkeypatch.setattr(cluster_module, "usable_cores", lambda: 1)
    monkeypatch.setattr(ray, "init", init)
    with connected():
        assert seen == {"host": "127.0.0.1", "cpus": 1, "uploaded": None}
    assert ray_constants.ENABLE_RAY_CLUSTER, "a later cluster is reached as usual"


def test_a_dead_address_and_another_release_of_ray_are_refused(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*deaf.getsockname())
        with pytest.raises(InputError, match=f"could not join {address}"), connected(address):
            pass
    monkeypatch.setattr("ray.__version__", "2.610.0")
    with pytest.raises(InputError, match=r"needs Ray 2\.61, not"), connected():
        pass


def test_a_sweep_survives_the_loss_of_a_node_and_a_run_that_fails(cli, cluster, gate):
    grids = "[[grid]]\nseed = [0, 1]\n[[grid]]\ngenerator = 'goal-gan'\n"
    Path("g.toml").write_text(GRID + grids)
    results, killed = Path("runs/g").absolute(), []

    def kill_when_both_have_a_checkpoint():
        deadline = time.monotonic() + 200
        while len(list(results.glob("*/result.json"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        killed.extend(
            RunFolder(path.parent).read_result() for path in results.glob("*/result.json")
        )
        cluster.second.kill_all_processes(check_alive=False, allow_graceful=False, wait=True)
        gate.unlink()

    killer = threading.Thread(target=kill_when_both_have_a_checkpoint)
    killer.start()
    result = cli("sweep", "g.toml", "--address", cluster.address)
    killer.join()
    assert [each["status"] for each in killed] == ["running"] * 2
    assert "lost its worker" in result.err
    assert result.status == 1
    assert "goal-gan chooses goals" in result.err
    assert "goal-gan chooses goals" in (results / "comparison.html").read_text("utf-8")

    for index, folder in enumerate(sorted(results.glob("*gated*"))):
        assert cli("sweep", "g.toml", "--index", index, "--out", "alone").status == 0
        assert (folder / "maze.txt").read_text() == MAZE
        assert (folder / "policy.npz").read_bytes() == Path(
            "alone", folder.name, "policy.npz"
        ).read_bytes(), "a retried run ends as one that was never disturbed"
    assert index == 1

    before = {path: path.stat().st_mtime_ns for path in results.glob("*/checkpoint.npz")}
    Path("g.toml").write_text(Path("g.toml").read_text().rpartition("[[grid]]")[0])
    assert cli("sweep", "g.toml").status == 0
    assert before == {path: path.stat().st_mtime_ns for path in before}


def test_a_local_sweep_can_be_stopped_and_started_again(cli, gate):
    Path("g.toml").write_text(GRID)
    words = "sweep", "g.toml", "--cpus", "1"
    command = [sys.executable, "-m", "goal_curriculum", *words]
    first = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    while not list(Path("runs/g").glob("*/result.json")) and first.poll() is None:
        time.sleep(0.05)
    os.kill(first.pid, signal.SIGINT)
    assert "Stopped" in first.communicate(timeout=100)[1]
    (folder,) = map(RunFolder, Path("runs/g").glob("*/"))
    assert not folder.read_result()["finished"]
    gate.unlink()
    second = cli(*words)
    assert second.status == 0, second.err
    assert folder.read_result()["finished"]
    assert "| point-maze | gated.py:Gated |" in second.out
    assert folder.path.name in folder.report.read_text()
