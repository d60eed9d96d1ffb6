import json
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path

import pytest
import tomli_w

from goal_curriculum import InputError
from goal_curriculum.envs import TASKS, MazeSettings
from goal_curriculum.experiments.cli.help import field_docs
from goal_curriculum.experiments.settings.resolution import load_settings, read_settings
from goal_curriculum.experiments.settings.saved import settings_of_run
from goal_curriculum.experiments.settings.schema import plain_defaults, section_types
from goal_curriculum.experiments.settings.sources import PRESETS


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
    Path("folder").mkdir()
    Path("folder/My Maze.txt").write_text("####\n#OG#\n####")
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
        ("[ppo]\nclip = 0.1", "run.toml: ppo.clip has no effect here; it needs --learner ppo"),
        ("[trpo]\ndamping = 1\n[ppo]\nclip = 0.1", "it needs --learner ppo"),
        ("learner = 'ppo'\n[trpo]\nmax_kl = 0.1", "it needs --learner trpo"),
        ("[gail]\nweight = 1", "it needs --added-reward gail"),
        ("task = 'point-nd'\n[point-maze]\nmaze = 'rooms'", "it needs --task point-maze"),
        ("lstm_units = 64", "lstm_units has no effect here; it needs --recurrence lstm"),
        ("maze = 'u'\n[point-maze]\nmaze = 'rooms'", "maze and point-maze.maze differ"),
        ("[ant-maze]\nmaze = 'u'\n[ant-maze-goals]\nmaze = 'rooms'", "a section of its own"),
        ("qqq = 1", "unknown setting 'qqq'; see --help$"),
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
    usual = {"ddpg": "hgg", "sac": "search", "trpo": "frontier", "ppo": "uniform"}
    assert run.generator == usual[run.learner]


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
    page = Path(__file__).parents[3] / "docs/reference/presets.md"
    assert f"`{preset}`" in page.read_text("utf-8")


def test_another_learner_brings_its_own_layer_over_the_tasks():
    ddpg, trpo = (
        load_settings("ant-maze", {"learner": "ddpg", "generator": "archive"}),
        load_settings("fetch-push", {"learner": "trpo"}),
    )
    assert (ddpg.run.simulations, ddpg.generator.hold_steps) == (16, 3)
    assert (trpo.run.simulations, trpo.run.generator) == (64, "search")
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
    assert load_settings("fetch-push", {"learner": "acer"}).learner.discount == 0.96


def test_a_schedule_is_tied_to_the_first_budget():
    assert (
        load_settings("point-maze", {"schedule": "linear", "steps": "1e4"}).run.schedule_steps
        == 10_000
    )


def test_no_setting_of_every_run_shares_its_name_with_another():
    names = {section: set(values) for section, values in plain_defaults().items()}
    for section in "", "policy", "reward", "senses":
        assert not names[section] & set().union(*(names[s] for s in names if s != section))


@pytest.mark.parametrize(
    ("words", "needs"),
    [
        ("point-maze lstm_units=64", "--recurrence lstm"),
        ("point-maze image_codes=8", "a --camera"),
        ("point-maze schedule_steps=9", "a --schedule"),
        ("point-maze final_pace=0.5", "a --schedule"),
        ("point-maze learner=ppo belief_weight=1", "--recurrence qmdp"),
        ("point-maze learner=ppo buffer_steps=5000", "--self-imitation"),
        ("point-maze baseline=linear value_hidden=8", "--baseline mlp"),
        ("grid-maze learner=ddpg categorical=true", "a learner with a stochastic policy"),
        ("grid-maze initial_std=0.1", "--categorical false"),
        ("point-maze inner_weight=1", "an environment with a reward of its own"),
        ("point-maze-goals patience=9", "a curriculum of starts"),
        (
            "point-maze generator=uniform goal_generator=frontier patience=9",
            "a curriculum of starts",
        ),
        ("point-maze learner=acer entropy_weight=1", "--std learned"),
        ("point-maze brownian.keep_velocity=false", "--generator brownian"),
    ],
)
def test_a_flag_for_a_part_that_is_off_is_refused(words, needs):
    preset, *flags = words.split()
    with pytest.raises(InputError, match=f"has no effect here; it needs {needs}"):
        load_settings(preset, dict(flag.split("=") for flag in flags))


@pytest.mark.parametrize(
    ("text", "flags", "task"),
    [
        ("task = 'point-maze-goals'\n[point-maze]", [], "point-maze-goals"),
        ("task = 'point-maze-goals'\n[point-maze]", ["--body", "ant"], "ant-maze-goals"),
        ("[point-maze]", ["--body", "ant"], "ant-maze"),
        ("[point-maze]", ["--task", "point-maze-stages"], "point-maze-stages"),
        ("[point-maze-stages]", ["--body", "point"], "point-maze-stages"),
        ("[ant-maze]", [], "ant-maze"),
        ("task = 'ant-maze'\n[point-maze]\nmaze = 'rooms'\n[ant-maze]", [], "ant-maze"),
    ],
)
def test_a_files_maze_follows_the_task(cli, text, flags, task):
    Path("mine.txt").write_text("####\n#OG#\n####")
    Path("run.toml").write_text(text + "\nmaze = 'mine.txt'")
    if task == "point-maze-stages":
        flags = [*flags, "--regions", "a(2,0) b(0,0,.3) c(1,.5,.3) x(1,-.8,.1)"]
    result = cli("run", "run.toml", *flags, "--dry-run")
    assert result.err == ""
    shown = tomllib.loads(result.out)
    assert (shown["task"], shown[task]["maze"]) == (task, str(Path("mine.txt").absolute()))


def test_a_file_may_serve_several_learners_and_flags_may_switch_its_parts_off():
    both = "learner = 'trpo'\n[trpo]\nmax_kl = 0.1\n[ddpg]\nn_step = 3"
    assert from_file(both).learner.max_kl == 0.1
    assert from_file(both, learner="ddpg").learner.n_step == 3
    assert from_file("[trpo]\nmax_kl = 0.1", learner="ddpg").run.learner == "ddpg"
    assert from_file("recurrence = 'lstm'\nlstm_units = 8", recurrence="none").policy.lstm_units
    assert not load_settings(
        "grid-maze", {"recurrence": "lstm", "belief_weight": 0}
    ).learner.belief_weight


@pytest.mark.parametrize(
    "preset", [name for name, path in PRESETS.items() if ".csv" not in path.read_text()]
)
def test_a_copy_of_a_preset_or_of_a_runs_settings_loads(preset):
    settings = load_settings(preset)
    assert from_file(PRESETS[preset].read_text("utf-8")) == settings
    assert from_file(tomli_w.dumps(settings.as_table())) == settings


def test_an_envs_arguments_may_be_a_table():
    Path("run.toml").write_text("env_kwargs = {Maze-Map = [[1]], far = {a = false}}")
    kwargs = read_settings("run.toml", {"env": "Unopened-v0"}).env_settings.env_kwargs
    assert json.loads(kwargs) == {"Maze-Map": [[1]], "far": {"a": False}}


def test_a_task_that_is_registered_late_gets_its_flags(cli, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Late(MazeSettings):
        maze_seed: int = 0

    entry = TASKS["point-maze"]._replace(settings=Late, summary="registered late")
    monkeypatch.setitem(TASKS, "my_maze", entry)
    assert "registered late" in cli("list").out
    assert load_settings("my_maze", {"my-maze.maze": "u"}).task == Late(maze="u")
    Path("room.txt").write_text("####\n#OG#\n####")
    flags = "--my_maze.maze", "room.txt", "--steps", 256, "--threads", 1, "--out", "run"
    assert cli("run", "my_maze", *flags).status == 0
    assert load_settings(Path("run/settings.toml"), resolved=True).run.task == "my_maze"


@pytest.mark.parametrize(
    ("name", "is_same"),
    [
        ("own.py:make", True),
        ("own:make", True),
        ("moved/own.py:make", True),
        ("own.py:other", False),
        ("edited/own.py:make", False),
        ("other:make", False),
        ("CartPole-v1", False),
    ],
)
def test_resume_takes_only_the_runs_own_env(name, is_same):
    for folder, code in (".", "1"), ("moved", "1"), ("edited", "2"):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "own.py").write_text(code)
    path = Path("settings.toml")
    path.write_text("task = 'env'\n[env]\nenv = 'own.py:make'")
    if is_same:
        assert settings_of_run(path, {"env": name}, trains=True).task.env == name
    else:
        with pytest.raises(InputError, match=r"is not this run's own\.py:make"):
            settings_of_run(path, {"env": name}, trains=True)


def test_an_edited_maze_is_opened_again():
    rounds = []
    for row in "#OG#", "#O.G#":
        Path("maze.txt").write_text("\n".join(["#" * len(row), row, "#" * len(row)]))
        settings = load_settings(None, {"maze": "maze.txt", "generator": "brownian"})
        rounds.append(settings.generator.round_steps)
    assert rounds[0] < rounds[1]
