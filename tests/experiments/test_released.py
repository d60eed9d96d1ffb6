"""What a release stored opens, whole. `tests/fixtures/write_fixtures.py` wrote these files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import goal_curriculum as gc
from goal_curriculum.core.files.demonstrations import read_demonstrations
from goal_curriculum.core.files.snapshots import load_snapshot
from goal_curriculum.core.run_folder import FORMAT, RunFolder
from goal_curriculum.envs import MazeSettings
from goal_curriculum.integrations.sb3 import CurriculumCallback, CurriculumVecEnv

TESTS = Path(__file__).parents[1]
RELEASED = TESTS / "fixtures/format-5"
RUNS = sorted(path.parent.name for path in RELEASED.glob("*/checkpoint.npz"))


@pytest.fixture
def succeed(cli):
    def call(*words):
        result = cli(*words)
        assert result.status == 0, result.err
        return result.out

    return call


def copy_of(name):
    """The folder, and the flags that allow its code to be imported."""
    folder = RunFolder(shutil.copytree(RELEASED / name, "run"))
    env = folder.read_settings().get("env", {}).get("env", "")
    return folder, ("--env", env) * (":" in env)


def corridor_curriculum(**arguments):
    from grid_env import make_env

    return gc.Curriculum(make_env, settings={"test_episodes": 5}, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_folder_evaluates_reports_and_resumes(succeed, name):
    folder, code = copy_of(name)
    before, rows = folder.read_result(), folder.read_progress()
    scores = json.loads(succeed("evaluate", "run", "--json", *code))
    assert scores["success"] == before["success"]
    assert scores["lengths"] == folder.read_frame(before["iteration"]).test_lengths.tolist()
    succeed("report", "run")
    assert folder.report.exists()

    succeed("resume", "run", "--steps", before["steps"] + 2500, *code)
    after = folder.read_result()
    assert (after["format"], after["status"]) == (FORMAT, "finished")
    assert after["iteration"] > before["iteration"]
    assert folder.read_progress()[: len(rows) - 1] == rows[:-1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["trpo-frontier", "ddpg-hgg", "ppo-lstm", "mjcf", "env"])
def test_its_settings_start_a_new_run(succeed, name):
    folder, code = copy_of(name)
    succeed("run", folder.settings, "--steps", 600, "--out", "again", *code)
    old, new = folder.read_settings(), RunFolder("again").read_settings()
    assert new[old["learner"]].items() >= old[old["learner"]].items()
    assert new["policy"].items() >= old["policy"].items()


def test_demonstrations_are_read_whole():
    world = gc.make_world("point-maze", MazeSettings(maze=str(RELEASED / "trpo-frontier/maze.txt")))
    read = read_demonstrations(RELEASED / "shown.npz", world, True)
    with np.load(RELEASED / "shown.npz") as shown:
        for name in "states", "actions":
            np.testing.assert_array_equal(read.columns[name], shown[name])
        assert read.lengths.tolist() == shown["lengths"].tolist()


def test_a_saved_curriculum_goes_on():
    saved, curriculum = load_snapshot(RELEASED / "curriculum.npz"), corridor_curriculum()
    curriculum.load(RELEASED / "curriculum.npz")
    assert curriculum.generator_steps >= saved["sandbox"]["steps"]["walks"] > 0
    assert curriculum.steps - curriculum.generator_steps > 900
    assert np.isfinite(curriculum.generator.labelled().rates).any()
    env = curriculum.wrap()
    env.reset(seed=0)
    assert "task_id" in env.step(0)[4]


@pytest.mark.slow
def test_an_sb3_model_goes_on_with_its_curriculum_and_its_report(succeed):
    folder = RunFolder(shutil.copytree(RELEASED / "sb3-run", "run"))
    rows = folder.read_progress()
    succeed("report", "run")
    curriculum = corridor_curriculum(out="run")
    envs = CurriculumVecEnv(make_vec_env(curriculum.make_env, 2), curriculum)
    model = PPO.load(RELEASED / "sb3-model", envs)
    model.learn(128, CurriculumCallback(curriculum, model), reset_num_timesteps=False)
    assert folder.read_progress()[: len(rows)] == rows
    assert folder.read_result()["steps"] >= rows[-1]["steps"] + 100


@pytest.mark.parametrize("command", ["evaluate", "report", "resume"])
def test_a_format_that_was_never_released_gets_one_line(cli, command):
    folder, _ = copy_of("trpo-frontier")
    folder.result.write_text(json.dumps(folder.read_result() | {"format": 4}))
    result = cli(command, "run")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "run format 4" in result.err
