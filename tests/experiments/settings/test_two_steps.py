"""Settings are read without an environment, and finished with the one that the run uses."""

import json
from pathlib import Path

import numpy as np
import pytest

from goal_curriculum import InputError, make_world, train
from goal_curriculum.envs.external.world import EnvWorld
from goal_curriculum.experiments.settings import resolution
from goal_curriculum.experiments.settings.resolution import load_settings, read_settings

UNOPENED = {"env": "never_imported:make"}


@pytest.fixture
def no_opening(monkeypatch):
    monkeypatch.setattr(resolution, "make_world", lambda *_: pytest.fail("an env was opened"))


@pytest.mark.parametrize(
    "flags",
    [
        {"task": "point-maze-goals", "generator": "goal-gan"},
        {"task": "point-maze", "patience": 9},
        {"mjcf": "missing.xml", "walks": 3},
        UNOPENED | {"cycle_tasks": 5, "clip": 0.1},
    ],
)
def test_reading_opens_no_environment(no_opening, flags):
    assert read_settings(None, flags).task == flags.get("task", next(iter(flags)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (UNOPENED | {"stpes": 1}, "did you mean 'steps'"),
        (UNOPENED | {"steps": "many"}, "steps must be a whole number"),
        (UNOPENED | {"trpo.discount": 2}, "trpo.discount must be from 0 to 1"),
        (UNOPENED | {"generator": "mega", "walks": 3}, "it needs --generator archive"),
        (UNOPENED | {"env_kwargs": "{"}, "must be a JSON object"),
    ],
)
def test_what_needs_no_environment_is_refused_before_one_is_opened(no_opening, flags, message):
    with pytest.raises(InputError, match=message):
        read_settings(None, flags).open()


def test_a_published_presets_idle_setting_is_refused_before_its_environment_is_opened(no_opening):
    with pytest.raises(InputError, match="it needs --recurrence lstm"):
        read_settings("reverse-point-maze", {"lstm_units": 8}).open()


def test_the_second_step_judges_what_depends_on_the_environment(no_opening):
    draft = read_settings("point-maze", {"patience": 9})
    world = make_world("point-maze")
    settings, opened = draft.open(world)
    assert (settings.generator.patience, opened) == (9, world)
    with pytest.raises(InputError, match="it needs a curriculum of starts"):
        read_settings("point-maze-goals", {"patience": 9}).open(make_world("point-maze-goals"))


@pytest.mark.slow
def test_a_run_examines_a_users_env_once(monkeypatch):
    opened, examine = [], EnvWorld.__init__
    monkeypatch.setattr(EnvWorld, "__init__", lambda *given: opened.append(examine(*given)))
    train("line_envs:make", steps=64, simulations=2, batch_steps=32, test_episodes=2)
    assert len(opened) == 1


def test_values_may_be_python_objects():
    Path("room.txt").write_text("####\n#OG#\n####")
    objects = {
        "maze": Path("room.txt"),
        "steps": 1e6,
        "seed": np.int64(3),
        "hidden": (np.int32(8), 4),
        "trpo": {"max_kl": np.float64(0.01), "value_hidden": np.array([5])},
        "workers": None,
    }
    text = {"maze": "room.txt", "steps": "1000000", "seed": "3", "hidden": "8,4"}
    text |= {"max-kl": ".01", "trpo.value-hidden": "5"}
    assert load_settings(None, objects) == load_settings(None, text)

    kwargs = {"Cell": np.array([7, 1]), "file": Path("a.xml"), "inner": {"on": None}}
    for name in "env_kwargs", "env.env_kwargs":
        stored = read_settings(None, UNOPENED | {name: kwargs}).env_settings.env_kwargs
        assert json.loads(stored) == {"Cell": [7, 1], "file": "a.xml", "inner": {"on": None}}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"steps": 1.5}, "steps must be a whole number, got 1.5"),
        ({"steps": object()}, "steps must be a whole number, got <object"),
        ({"trpo": {"maxkl": 1}}, "did you mean 'trpo.max_kl'"),
        ({"goal_gan": {"new_tasks": 5}}, "it needs --generator goal-gan"),
    ],
)
def test_a_python_object_that_does_not_fit_is_named(flags, message):
    with pytest.raises(InputError, match=message):
        load_settings("point-maze", flags)
