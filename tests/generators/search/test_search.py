import csv
from pathlib import Path

import numpy as np
import pytest

import goal_curriculum as gc
from goal_curriculum.algos.off_policy.base import CATCH_UP
from goal_curriculum.core.files.snapshots import load_snapshot
from goal_curriculum.core.tasks import Running
from goal_curriculum.envs.external.world import open_env
from goal_curriculum.envs.mjcf.world import MjcfWorld
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings
from goal_curriculum.generators import SearchGenerator
from goal_curriculum.generators.search.branches import BRANCHES
from goal_curriculum.generators.search.generator import FRESH

RUN = "run", "--env", "crane:make", "--test-episodes", 4
EXAMPLES = Path(__file__).parents[3] / "examples"
SMALL = "--hidden", 16, "--value-hidden", 16, "--updates-per-step", 0.01


def searched(seed, env="crane:make"):
    generator = SearchGenerator(gc.Sandbox(open_env(env=env)), seed=seed)
    while generator.is_preparing():
        generator.prepare()
    return generator


def succeeds(path):
    import crane

    env = crane.Crane()
    env.set_state(path.states[0])
    return [env.step(action)[2] for action in path.actions] == [False] * (len(path) - 1) + [True]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_it_finds_the_hand_and_paths_that_succeed_in_the_plain_env(seed):
    generator = searched(seed)
    paths = generator.practice.kept
    assert generator._explorer.planner.steering.effector.tolist() == [0, 1, 2]
    assert len({path.states[0].tobytes() for path in paths}) >= 2
    assert all(map(succeeds, paths))
    assert generator.sandbox.steps["search"] < 15_000
    episodes = generator.take_demonstrations()
    assert sorted(len(each.rewards) for each in episodes) == list(map(len, paths))
    assert all(each.rewards.sum() == each.rewards[-1] == 1 for each in episodes)
    assert generator.take_demonstrations() == []


def test_a_rounds_branches_are_whole_episodes_that_hold_its_counted_steps():
    generator = SearchGenerator(gc.Sandbox(open_env(env="crane:make")), seed=0)
    generator.prepare()
    branches = generator.take_branches()
    assert sum(len(each.inputs) for each in branches) == generator.sandbox.steps["search"] > 100
    for each in branches:
        assert each.episode_step[:, 0].tolist() == list(range(len(each.inputs)))
        np.testing.assert_array_equal(each.inputs[1:], each.next_inputs[:-1])
    assert generator.take_branches() == []


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.0, 0.5])
def test_sac_replays_the_branches_and_catches_up_on_their_updates_gradually(rate):
    small = {"hidden": [8], "value_hidden": [8], "updates_per_step": 0.1, "search_updates": rate}
    experiment = Experiment(load_settings("fetch-push", small | {"threads": 1}))
    while not experiment.steps_by_purpose["search"]:
        experiment.iterate()
    learner, searched = experiment.learner, experiment.steps_by_purpose["search"]
    assert len(learner.buffer) == (searched + BRANCHES if rate else 0)
    updates = []
    for _ in range(6):
        experiment.train()
        updates.append(learner._updates)
    if rate:
        assert updates[0] == int(CATCH_UP * (25.6 + 1))
        assert updates[-1] == int(0.5 * searched + 6 * 25.6)
    else:
        assert updates[-1] <= 6 * 25.6


@pytest.mark.slow
def test_following_carries_a_path_to_other_layouts_and_shortens_it():
    generator = searched(0)
    explorer, path, lengths = generator._explorer, generator.practice.kept[-1], []
    for _ in range(6):
        explorer.begin(generator.resets.latest_failure())
        if (actions := explorer.follow(path)) is not None:
            lengths.append(len(actions))
    assert len(lengths) >= 4
    assert min(lengths) < len(path)


@pytest.mark.slow
def test_the_defaults_learn_from_the_flag_alone():
    easy = {"env_kwargs": {"height": 0.1, "grip": 0.1}, "test_episodes": 30}
    run = gc.train("crane:make", out="run", steps=16_000, evaluate_every=1000, **easy)
    settings, (first, *_, last) = run.folder.read_settings(), run.folder.read_progress()
    assert (settings["generator"], settings["learner"]) == ("search", "sac")
    assert first["success"] == 0
    assert run.success >= 0.2
    assert last["steps"] == last["steps_training"] + last["steps_search"] + last["steps_walks"]
    assert "How far back practice has come" in run.folder.report.read_text()


def test_a_flag_that_comes_only_when_time_runs_out_cannot_be_searched(cli):
    words = "run", "--env", "crane:late"
    assert 'generator = "uniform"' in cli(*words, "--dry-run").out
    assert "only when time runs out" in cli(*words, "--generator", "search").err


@pytest.mark.slow
def test_resuming_is_exact_and_the_paths_serve_as_demonstrations(cli):
    for words in (
        (*RUN, *SMALL, "--until", 0.9, "--steps", 16_000, "--out", "whole"),
        (*RUN, *SMALL, "--until", 0.9, "--steps", 3_000, "--out", "parts"),
        ("resume", "parts", "--env", "crane:make", "--steps", 12_000),
        ("resume", "parts", "--env", "crane:make", "--steps", 16_000),
    ):
        assert (result := cli(*words)).status == 0, result.err
    whole, parts = (load_snapshot(gc.open_run(name).folder.policy) for name in ("whole", "parts"))
    np.testing.assert_equal(parts, whole)
    assert whole["weights"]["differences.gains"].any()
    for generator in "backplay", "search":
        shown = "--generator", generator, "--demonstrations", "whole/paths.npz"
        result = cli(*RUN, *SMALL, *shown, "--steps", 2000, "--out", generator)
        assert result.status == 0, result.err
    with gc.open_run("search").folder.progress.open() as file:
        assert float(list(csv.DictReader(file))[-1]["generator_paths"]) >= 2


@pytest.mark.slow
def test_a_run_that_finds_nothing_says_so_and_how_near_it_came(cli):
    result = cli(*RUN, "--env-kwargs", '{"height": 1.0}', "--steps", 8000, "--out", "run")
    folder = gc.open_run("run").folder
    assert result.status == 0
    # The hand stops half-way up.
    assert 0.4 < folder.read_progress()[-1]["generator_nearest"] < 0.9
    for text in result.out, folder.report.read_text():
        assert "The search found no success in" in text
        assert "of the way to its target" in text
    assert not folder.paths.exists()


@pytest.mark.slow
def test_a_policy_that_a_run_starts_from_keeps_its_features(cli):
    assert cli(*RUN, *SMALL, "--steps", 12_000, "--out", "first").status == 0
    again = "--init-from", "first", "--seed", 1, "--steps", 12_000, "--out", "second"
    assert cli(*RUN, *SMALL, *again).status == 0
    first, second = (gc.open_run(name).policy.network for name in ("first", "second"))
    assert first.differences.gains.any()
    assert second.differences.gains.equal(first.differences.gains)
    assert gc.open_run("second").folder.read_progress()[-1]["learner_critic_loss"] > 0


def test_without_an_effector_shortcuts_leave_no_wasted_step():
    from switches import SHORTEST

    assert len(searched(0, "switches:make").practice.kept[0]) == SHORTEST


@pytest.mark.slow
def test_the_likeliest_discrete_actions_solve_the_task_and_resuming_is_exact():
    small = {"hidden": (32,), "value_hidden": (32,), "test_episodes": 1, "paths": 2}
    whole = gc.train("switches:make", out="whole", steps=5000, **small)
    assert whole.success == 1
    assert whole.folder.read_progress()[-1]["learner_entropy"] > 0.1
    parts = gc.train("switches:make", out="parts", steps=1500, **small)
    parts.resume(steps=5000)
    np.testing.assert_equal(*(load_snapshot(run.folder.policy) for run in (whole, parts)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "goal", "method"),
    [
        ("arm_and_cube.xml", (), ("search", "sac")),
        ("arm_and_cube.xml", ("--site", "tip"), ("frontier", "ppo")),
        ("ball_in_cup.xml", (), ("frontier", "ppo")),
    ],
)
def test_search_is_the_default_for_a_goal_that_only_contact_moves(cli, model, goal, method):
    shown = cli("run", "--mjcf", EXAMPLES / model, *goal, "--dry-run").out
    assert f'generator = "{method[0]}"' in shown
    assert f'learner = "{method[1]}"' in shown


@pytest.mark.slow
def test_an_arm_is_steered_by_its_tip_and_leaves_the_cube_at_rest_on_its_goal():
    import mujoco

    world = MjcfWorld(mjcf=str(EXAMPLES / "arm_and_cube.xml"))
    generator = SearchGenerator(gc.Sandbox(world), seed=0)
    while not generator.practice.kept:
        generator.prepare()
    (front,) = generator.practice.fronts.values()  # No walk from the goal moved the cube.
    path, data = front.path, mujoco.MjData(world.model)
    world.states.write(data, path.states[-1])
    mujoco.mj_forward(world.model, data)
    effector = generator._explorer.planner.steering.effector
    np.testing.assert_allclose(path.coordinates[-1, effector], data.site("tip").xpos, atol=1e-6)
    assert np.linalg.norm(data.body("cube").xpos - world.goal.desired) < 0.03
    assert np.linalg.norm(data.joint("cube").qvel[:3]) < 0.4


def test_a_held_goal_gets_its_time_and_ends_an_episode_on_a_path():
    generator = SearchGenerator(gc.Sandbox(MjcfWorld(mjcf=str(EXAMPLES / "reacher.xml"))), seed=0)
    # The path's number, the steps so far of 20, at the goal, held long enough: whether it is cut.
    cases = {
        (FRESH, 30, True, True): False,  # One in four stays.
        (FRESH, 10, True, True): True,
        (0, 10, True, True): True,
        (0, 30, True, False): False,
        (0, 10, False, False): False,
        (0, 30, False, False): True,
    }
    numbers, steps, at_goal, reached = map(np.array, zip(*cases, strict=True))
    generator._sources = {task: (number, 0, 20) for task, number in enumerate(numbers)}
    running = Running(np.arange(len(cases)), steps, np.zeros((len(cases), 1)), at_goal, reached)
    assert generator.review(running).tolist() == [False] * 5 + [True]  # They may just have come.
    assert generator.review(running).tolist() == list(cases.values())


def test_no_search_begins_at_a_reset_that_is_solved_already(monkeypatch):
    world = gc.make_world("point-maze")
    generator, far = SearchGenerator(gc.Sandbox(world), seed=0), world.nominal_task()
    resets = iter([world.solved_task(), world.solved_task(), far])
    monkeypatch.setattr(generator.resets, "latest_failure", lambda: next(resets))
    generator._begin_search()
    np.testing.assert_array_equal(generator._explorer.root.starts, far.starts)
