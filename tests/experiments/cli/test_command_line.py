"""The command line's help, its dry run, what it imports and how it ends."""

import io
import os
import subprocess
import sys
import tomllib
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path

import pytest

from goal_curriculum.experiments.cli import commands as command_line
from goal_curriculum.experiments.cli.flags import given_settings
from goal_curriculum.experiments.cli.parser import parse
from goal_curriculum.experiments.settings.resolution import load_settings
from goal_curriculum.experiments.settings.schema import section_types
from goal_curriculum.experiments.settings.sources import full_name

IMPORTS = """
import contextlib, sys
from goal_curriculum.__main__ import main
with contextlib.suppress(SystemExit):
    assert main() == 0
print(*sys.modules)
"""
SCIPY = {"scipy.linalg", "scipy.sparse", "scipy.spatial", "scipy.special", "scipy.stats"}
REGISTRY = "goal_curriculum.experiments.building.registry"


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def call(words):
        with pytest.raises(SystemExit, match="0"):
            command_line.main([*words.split(), "--help"])
        return capsys.readouterr().out

    return call


def entry(text, flag):
    """One flag's help, on one line."""
    return " ".join(text.partition(f"\n  {flag} ")[2].partition("\n  --")[0].split())


def headings(text):
    return [line[:-1] for line in text.splitlines() if line.endswith(":") and " " not in line]


def loaded_by(*words):
    command = sys.executable, "-c", IMPORTS, *map(str, words)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.slow
@pytest.mark.parametrize("words", ["--help", "run --help"])
def test_the_general_help_loads_no_registry(words):
    assert not loaded_by(*words.split()) & {"torch", "mujoco", "matplotlib", REGISTRY, *SCIPY}


@pytest.mark.slow
@pytest.mark.parametrize(
    "words", ["list", "run fetch-push --generator goal-gan --help", "run point-maze --dry-run"]
)
def test_showing_the_parts_loads_no_torch_and_a_simulator_only_to_measure_it(words):
    loaded = loaded_by(*words.split())
    assert REGISTRY in loaded
    assert not loaded & {"torch", "matplotlib", *SCIPY}
    assert ("mujoco" in loaded) == words.startswith("run")


@pytest.mark.slow
@pytest.mark.parametrize("runs", [1, 2])
def test_a_report_loads_no_simulator_and_no_torch(trained_run, runs):
    assert not loaded_by("report", *[trained_run] * runs, "--out", "r.html") & {"torch", "mujoco"}
    assert Path("r.html").exists()


def test_the_general_help_is_short_and_its_hints_work(help_of):
    lines = help_of("run").splitlines()
    assert len(lines) <= 120
    assert max(map(len, lines)) <= 80
    hints = [line.partition("--help")[0] for line in lines if line.startswith("  curriculum run")]
    assert len(hints) == 4
    for hint in hints:
        assert "policy" in headings(help_of(hint.removeprefix("  curriculum")))


@pytest.mark.parametrize(
    ("words", "parts"),
    [
        ("point-maze", "point-maze frontier trpo"),
        ("fetch-push", "fetch-push search sac"),
        ("ant-maze --generator brownian --learner ppo", "ant-maze brownian ppo"),
        ("--maze u --body ant --generator uniform --added-reward gail", "ant-maze trpo gail"),
        ("--env", "env trpo"),
        ("--env never_imported:make --generator mega", "env mega trpo"),
        ("--mjcf missing.xml --learner ddpg", "mjcf ddpg"),
    ],
)
def test_a_runs_help_has_just_the_parts_in_use(help_of, words, parts):
    expected = ["options", "run", *parts.split(), "policy", "reward", "senses"]
    assert headings(help_of(f"run {words}")) == expected


def test_a_runs_help_has_the_resolved_defaults_and_the_bounds(help_of):
    text = help_of("run point-maze-goals --generator goal-gan --hidden 8,4")
    discount = load_settings("point-maze-goals").learner.discount
    assert entry(text, "--trpo.discount").endswith(f"(default: {discount}; from 0 to 1)")
    assert entry(text, "--policy.hidden").endswith("(default: 8,4)")
    unopened = help_of("run --env --generator goal-gan")
    assert "(default: measured from the environment;" in entry(unopened, "--goal-gan.goal-noise")
    assert "(default: 100; from 1 to 10,000)" in entry(help_of("check"), "--env.test-episodes")


def test_every_setting_has_a_flag_with_its_section_and_one_without():
    names = {
        name: "1"
        for section, kind in section_types().items()
        for item in fields(kind)
        for name in (item.name, full_name(section, item.name))
    }
    assert given_settings(parse(["run", *(f"--{name}=1" for name in names)])) == names


def test_a_dry_run_gives_each_values_origin_and_writes_nothing(cli):
    Path("run.toml").write_text("task = 'point-maze'\nseed = 4\nschedule = 'linear'")
    flags = "--learner", "ddpg", "--generator", "brownian", "--out", "run"
    result = cli("run", "run.toml", *flags, "--dry-run")
    assert (result.status, result.err, list(Path().iterdir())) == (0, "", [Path("run.toml")])
    origins = {line.split()[0]: line.rpartition("# ")[2] for line in result.out.splitlines()}
    assert {
        "device": "default",
        "point-maze.maze": "environment point-maze",
        "brownian.round_steps": "measured from the environment",
        "ddpg.action_penalty": "preset point-maze",
        "steps": "learner ddpg",
        "seed": "file run.toml",
        "generator": "flag",
        "schedule_steps": "implied by other settings",
    }.items() <= origins.items()
    Path("again.toml").write_text(result.out)
    first = load_settings("run.toml", {"learner": "ddpg", "generator": "brownian"})
    assert load_settings("again.toml") == first


@pytest.mark.parametrize(
    ("preset", "last"),
    [
        ("ant-maze", "a body that walks"),
        ("Pendulum-v1", "a reward with no success test"),
        ("fetch-push", "costly steps and a goal that needs contact"),
    ],
)
def test_a_dry_run_begins_with_what_was_measured(cli, preset, last):
    first = cli("run", preset, "--dry-run").out.splitlines()[0]
    assert first.startswith("# The defaults follow from a horizon of") and first.endswith(
        f"{last}."
    )


def test_a_dry_run_measures_a_users_env_and_refuses_what_a_run_would(cli):
    result = cli("run", "--env", "line_envs:make", "--dry-run")
    (line,) = (line for line in result.out.splitlines() if line.startswith("trpo.discount"))
    assert line.endswith("# measured from the environment")
    assert tomllib.loads(result.out)["env"]["env"] == "line_envs:make"
    refused = cli("run", "point-maze", "--lstm-units", 8, "--dry-run")
    assert (refused.status, refused.out) == (2, "")
    assert "it needs --recurrence lstm" in refused.err
    unfit = cli("run", "point-maze", "--generator", "goal-gan", "--dry-run")
    assert (unfit.status, unfit.out) == (2, "")
    assert "goal-gan" in unfit.err


def test_an_oserror_in_a_users_code_shows_its_line(cli):
    """It must not look like one of our own files. A factory's is bad input, and takes one line."""
    Path("lost_file.py").write_text("import numpy\ndef make(*_):\n    numpy.load('lost.npy')")
    result = cli("run", "--env", "lost_file.py:make")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "FileNotFoundError" in result.err and "'lost.npy' (lost_file.py, line 3)" in result.err
    with pytest.raises(FileNotFoundError):
        cli("run", "point-maze", "--generator", "lost_file.py:make")


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("run env.py", "as file.py:name"),
        ("run Id-v0 --env Id-v1", "env is given twice"),
        ("check", "name a Gymnasium id"),
        ("check Id-v0 --env Id-v1", "not both"),
        ("check arm.xml --qqq", "see --help"),
        ("run --env arm.xml", "--mjcf arm.xml"),
        ("run --mjcf arm.xml --test-episodes 10", "leave it out; see `run --mjcf --help`"),
        ("run --env Id-v0 --site tip", "leave it out; see `run --env --help`"),
        ("check arm.xml --site tip --site cube", "--site is given twice"),
        ("run --mjcf arm.xml --joints a --joints b", "with commas"),
        ("run --env Id-v0 --goal-coordinates 0 --goal-coordinates 1", "with commas"),
        ('run --env gymnasium:make_vec --env-kwargs {"id":"CartPole-v1"}', "return a single env"),
    ],
)
def test_a_slip_is_told_a_remedy_that_works(cli, words, remedy):
    result = cli(*words.split())
    assert result.status == 2 and remedy in result.err


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "name"), [("--env", "plain_envs:make"), ("--mjcf", "model.xml")])
def test_run_and_check_name_an_env_alike_and_agree_on_its_defaults(cli, examples, flag, name):
    Path("model.xml").write_text((examples / "cartpole.xml").read_text())
    run, check = cli("run", name, "--dry-run"), cli("check", flag, name, "--horizon", 200)
    assert (run.status, check.status) == (0, 0), run.err + check.err
    assert run.out == cli("run", flag, name, "--dry-run").out
    chosen = tomllib.loads(run.out)
    assert f"generator {chosen['generator']} and the learner {chosen['learner']}," in check.out


@pytest.mark.parametrize(
    ("typed", "steps"), [("100k", 100_000), ("2M", 2_000_000), ("8.19k", 8190), ("12,000", 12_000)]
)
def test_steps_can_be_typed_as_they_are_printed(cli, typed, steps):
    result = cli("run", "point-maze", "--steps", typed, "--dry-run")
    assert tomllib.loads(result.out)["steps"] == steps


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        command_line.main(["--version"])
    assert capsys.readouterr().out.strip() == version("goal-curriculum")


def test_check_shows_the_traceback_that_run_promises(cli):
    Path("buggy.py").write_text(
        "import plain_envs\nclass Env(plain_envs.Corridor):\n"
        "    def info(self, _): return self.typo"
    )
    assert "`curriculum check` shows the traceback" in cli("run", "buggy.py:Env").err
    assert 'buggy.py", line 3, in info' in cli("check", "buggy.py:Env").out


def test_help_fits_a_narrow_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        command_line.main(["run", "point-maze", "--help"])
    assert b"--trpo.discount" in sys.stdout.buffer.getvalue()


def test_a_closed_pipe_ends_the_output_quietly(monkeypatch, capsys):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert command_line.main(["list"]) == 141
    assert capsys.readouterr().err == ""


def test_a_later_flag_replaces_a_networks_sizes():
    arguments = parse(["run", "point-maze", "--hidden", "8", "--hidden", "32"])
    assert given_settings(arguments) == {"hidden": "32"}
