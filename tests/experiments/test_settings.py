from dataclasses import fields
from pathlib import Path

import pytest

from goal_curriculum import InputError
from goal_curriculum.envs import TASKS
from goal_curriculum.experiments.flags import field_docs
from goal_curriculum.experiments.settings import (
    PRESETS,
    load_settings,
    plain_defaults,
    section_types,
)


def from_file(text, **flags):
    Path("folder").mkdir(exist_ok=True)
    Path("folder/run.toml").write_bytes(text.encode())
    return load_settings("folder/run.toml", flags)


def test_flags_beat_the_file_which_beats_the_task_which_beats_the_defaults():
    settings = from_file(
        'task = "ant-maze"\nseed = 1\n[archive]\nwalks = 7\nmemory = 2',
        seed="2",
        generator="archive",
    )
    assert (settings.run.seed, settings.generator.walks, settings.generator.memory) == (2, 7, 2)
    assert settings.generator.hold_steps == 3
    assert (settings.task.maze, settings.learner.cg_iterations) == ("u", 10)


def test_flag_text_becomes_the_fields_type():
    flags = {"steps": "2e6", "seed": "1_000", "hidden": "32, 8", "max-kl": ".5", "std": "State"}
    settings = load_settings(
        "Point-Maze", flags | {"generator": "archive", "archive.keep_velocity": "True"}
    )
    assert (settings.run.steps, settings.run.seed, settings.learner.max_kl) == (
        2_000_000,
        1000,
        0.5,
    )
    assert (settings.policy.hidden, settings.policy.std) == ((32, 8), "state")
    assert settings.generator.keep_velocity is True


def test_a_file_as_people_type_it_with_paths_relative_to_itself():
    text = '\ufeffGenerator = "Uniform"\r\nsteps = 1e6\r\n[Point_Maze]\r\nmaze = "My Maze.txt"\r\n'
    settings = from_file(text + "[TRPO]\r\nmax-kl = 1\r\n[brownian]\r\nwalk_steps = 9")
    assert (settings.run.generator, settings.run.steps) == ("uniform", 1_000_000)
    assert settings.learner.max_kl == 1
    assert settings.task.maze == str(Path("folder/My Maze.txt").absolute())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stpes = 1", "run.toml: unknown setting 'stpes'; did you mean 'steps'"),
        ("[trpo]\nmaxkl = 1", "did you mean 'trpo.max_kl'"),
        ("generator = 'brownain'", "did you mean 'brownian'"),
        ("steps = 1.5", "steps must be a whole number"),
        ("steps = true", "steps must be a whole number"),
        ("seed = -1", "seed must be from 0"),
        ("[trpo]\ndiscount = nan", "must be finite"),
        ("[trpo]\ndiscount = 2", "trpo.discount must be from 0 to 1, got 2"),
        ("[trpo]\nbaseline = 'deep'", "one of mlp, bounded, linear, constant"),
        ("[policy]\nhidden = [0]", "policy.hidden takes"),
        ("[brownian]\nsuccess_band = [0.9, 0.1]", "brownian.success_band needs"),
        ("origins = 'on_policy'", "it needs --generator brownian"),
        ("seed = 1\nSeed = 2", "seed is set twice"),
        ("steps 5", "not valid TOML.*line 1"),
        ("base = 'paper'", "base must be tuned or published"),
        ("goal_generator = 'gan'", "unknown goal generator 'gan'"),
        ("[arm-key]\naction_repeat = 7", "must divide 500"),
        ("[point-nd]\ndimensions = 7", "dimensions must be from 2 to 6"),
        ("", "holds no settings"),
    ],
)
def test_bad_settings_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        from_file(text)


@pytest.mark.parametrize(
    "kind", list(dict.fromkeys(section_types().values())), ids=lambda kind: kind.__name__
)
def test_every_setting_is_explained(kind):
    assert list(field_docs(kind)) == [item.name for item in fields(kind)]


@pytest.mark.parametrize("task", TASKS)
def test_each_task_has_a_tuned_preset(task):
    run = load_settings(task).run
    assert run.task == task
    usual = "hgg" if run.learner == "ddpg" else "frontier"
    others = {"grid-maze": "uniform", "ant-maze": "archive", "ant-maze-goals": "archive"}
    assert run.generator == others.get(task, usual)


@pytest.mark.parametrize(
    "preset",
    [
        name
        for name, path in PRESETS.items()
        if '"published"' in path.read_text() and "hgg" not in name
    ],
)
def test_no_tuned_setting_leaks_into_a_published_preset(preset):
    settings = load_settings(preset)
    policy, trpo = settings.policy, settings.learner
    assert (policy.activation, policy.initial_std, policy.waves) == ("tanh", 1, 0)
    assert (policy.normalise, policy.compass_scale) == (False, 0)
    assert (trpo.max_kl, trpo.gae_lambda, trpo.mean_penalty, trpo.fisher_share) == (0.01, 1, 0, 1)
    assert getattr(settings.task, "action_repeat", 1) == 1
    assert f"`{preset}`" in (Path(__file__).parents[2] / "docs/presets.md").read_text("utf-8")


def test_another_learner_brings_its_own_layer_over_the_tasks():
    ddpg, trpo = (
        load_settings("ant-maze", {"learner": "ddpg", "generator": "archive"}),
        load_settings("fetch-push", {"learner": "trpo"}),
    )
    assert (ddpg.run.simulations, ddpg.generator.hold_steps) == (16, 3)
    assert (trpo.run.simulations, trpo.run.generator) == (64, "hgg")
    assert load_settings(None, {"task": "fetch-push"}).run == load_settings("fetch-push").run
    assert from_file("learner = 'ddpg'\nsimulations = 3").run.simulations == 3


def test_a_pair_of_generators_has_both_sections():
    text = 'goal_generator = "Goal-GAN"\ngenerator = "brownian"\n[goal_gan]\nround_steps = 7'
    settings = from_file(text, walk_steps="9")
    assert (settings.generator.walk_steps, settings.goal_generator.round_steps) == (9, 7)
    with pytest.raises(InputError, match=r"write brownian.round_steps or goal-gan.round_steps"):
        from_file(text, round_steps="9")


def test_a_learner_takes_over_what_its_family_was_tuned_to():
    tuned = load_settings("point-maze-large").learner
    ppo, copos = (load_settings("point-maze-large", {"learner": name}) for name in ("ppo", "copos"))
    assert (ppo.learner.discount, ppo.learner.baseline) == (tuned.discount, "bounded")
    assert (ppo.learner.max_kl, copos.learner.damping) == (0, tuned.damping)
    assert (ppo.policy.std, copos.policy.std) == ("fixed", "learned")
    assert load_settings("point-maze", {"learner": "ppo", "discount": 0.5}).learner.discount == 0.5
    assert load_settings("point-maze", {"learner": "ddpg"}).learner.action_penalty == 0.002
    assert load_settings("fetch-push", {"learner": "acer"}).learner.discount == 0.98


def test_a_schedule_is_tied_to_the_first_budget():
    assert (
        load_settings("point-maze", {"schedule": "linear", "steps": "1e4"}).run.schedule_steps
        == 10_000
    )


def test_no_setting_of_every_run_shares_its_name_with_another():
    names = {section: set(values) for section, values in plain_defaults().items()}
    for section in "", "policy", "reward", "senses":
        assert not names[section] & set().union(*(names[s] for s in names if s != section))
