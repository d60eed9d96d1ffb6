"""The diagnosis, on runs that are built to have one fault each."""

import json
import shlex
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from goal_curriculum.core.rollouts.rollout import rollout
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.experiments import saving
from goal_curriculum.reports.diagnosis import (
    RunData,
    diagnose,
    hardly_moves,
    practice_is_far,
    still_rising,
)
from goal_curriculum.reports.failures import failing_tasks, where_it_fails

RELEASED = Path(__file__).parents[1] / "fixtures/format-5"
BRIEF = "--learner", "trpo", "--generator", "uniform", "--simulations", 4, "--batch-steps", 200
OUT = "it's a run"


def findings(path=OUT):
    return diagnose(RunData.read(RunFolder(path)))


def assert_only(cli, result, title):
    """In the closing lines and on the page, with a command that the command line accepts."""
    assert result.status == 0, result.err
    page, found = RunFolder(OUT).report.read_text("utf-8"), findings()
    assert [each.title for each in found] == [title] * bool(title)
    assert ('id="diagnosis"' in page) == bool(title)
    for each in found:
        assert str(each) in result.out and f"<b>{title}.</b>" in page
        if each.command.startswith("curriculum run"):
            assert cli(*shlex.split(each.command)[1:], "--dry-run").status == 0
        elif each.command:
            assert cli(*shlex.split(each.command)[1:]).status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("maker", "options", "title", "ending"),
    [
        ("make", {}, "", None),
        ("make", {"stuck": 0.6}, "The object hardly moves", "hardly moved"),
        ("make", {"stuck": 1, "jolt": 0.2}, "The object hardly moves", "hardly moved"),
        ("make", {"hold": True}, "The goal is touched but not held", "did not stay"),
        ("make", {"speed": 0.025}, "Episodes run out of time", "still approaching"),
        ("unnamed", {"speed": 0.035}, "Episodes run out of time", "out of time"),
        ("make", {"bursts": 0.3}, "Simulations diverge", "diverged"),
        ("make", {"drops": 0.5}, "The environment ends episodes early", "by the environment"),
        ("make", {"stops": 0.3}, "Training hardly ever succeeds", "out of time"),
        # These failures end at the time limit too, but more time would not help.
        ("make", {"stops": 0.65}, "", "out of time"),
        ("mislabelled", {"stops": 0.65}, "", "out of time"),
    ],
    ids=str,
)
def test_an_env_without_a_goal_gets_the_fault_that_it_has(cli, maker, options, title, ending):
    env = "--env", f"belt:{maker}", "--env-kwargs", json.dumps(options), "--test-episodes", 30
    result = cli("run", *env, *BRIEF, "--threads", 1, "--steps", 400, "--out", OUT)
    assert result.status == 0, result.err
    run = RunData.read(RunFolder(OUT))
    listed = failing_tasks(run.final, run.scene)
    assert listed["Task"] == (1 + np.flatnonzero(~run.final.test_success)).tolist()
    assert {text.endswith(ending) for text in listed["Ending"]} == ({True} if ending else set())
    if title == "Training hardly ever succeeds":
        assert "--generator search" in findings()[0].command
    assert_only(cli, result, title)


@pytest.mark.parametrize(
    ("nearest", "paths", "doubts"), [(1, 0, True), (0.3, 0, False), (1, 1, False)]
)
def test_an_object_that_the_search_has_moved_is_not_doubted(cli, nearest, paths, doubts):
    env = "--env", "belt:make", "--env-kwargs", '{"stuck": 1}', "--test-episodes", 4
    assert cli("run", *env, *BRIEF, "--threads", 1, "--steps", 400, "--out", OUT).status == 0
    run = RunData.read(RunFolder(OUT))
    run.rows[-1].update(generator_nearest=nearest, generator_paths=paths)
    found = hardly_moves(replace(run, settings=run.settings | {"generator": "search"}))
    assert ("check that it can be moved" in str(found)) == doubts


@pytest.mark.slow
def test_practice_that_stays_by_the_goal_is_far_from_the_test(cli):
    Path("near.csv").write_text("x,y\n0.4,4\n0.5,4.2\n")
    flags = "--generator", "list", "--starts", "near.csv", "--simulations", 8, "--steps", 3000
    result = cli("run", "--maze", "u", *flags, "--batch-steps", 1000, "--out", OUT)
    assert result.status == 0, result.err
    assert "nearest practised" in findings()[0].evidence
    assert_only(cli, result, "Practice has not come near the test starts")


@pytest.mark.slow
def test_a_run_that_is_cut_short_is_still_rising(cli):
    result = cli("run", "--maze", "u", "--steps", 90_000, "--batch-steps", 4096, "--out", OUT)
    (found,) = findings()
    assert found.title == "Success is still rising" and str(found) in result.out
    assert shlex.split(found.command) == ["curriculum", "resume", OUT, "--steps", "800000"]


def with_rows(name="success", scores=(0, 0, 0, 0, 0), status="finished", **columns):
    run = RunData.read(RunFolder(RELEASED / "trpo-frontier"))
    rows = [run.rows[-1] | columns | {"steps": 100 * n, name: x} for n, x in enumerate(scores)]
    return replace(run, rows=rows, frames=[], result=run.result | {"status": status})


@pytest.mark.parametrize(("updates", "advised"), [(2, 2_000_000), (500, 40_000)])
def test_more_steps_are_twice_the_budget_and_at_least_200_updates(updates, advised):
    run = with_rows(iteration=updates, steps_training=20_000)
    _, command = replace(run, settings=run.settings | {"steps": 20_000}).more_steps()
    assert command.endswith(f"--steps {advised}")


@pytest.mark.parametrize(
    ("name", "scores", "rises"),
    [
        ("success", (0, 0.1, 0.3, 0.5, 0.7), True),
        ("success", (0, 0.5, 0.7, 0.7, 0.72), False),
        ("success", (0, 0.7, 0.7, 0.4, 0.7), False),
        ("success", (0, 0.1, 0.3, 0.6, 0.97), False),
        ("success", (0, 0.5), False),
        ("return", (-900, -800, -600, -400, -200), True),
        ("return", (-900, -890, -905, -900, -870), False),
    ],
)
def test_only_a_new_best_beyond_the_noise_is_a_rise(name, scores, rises):
    assert bool(still_rising(with_rows(name, scores, return_std=20))) == rises


@pytest.mark.parametrize(
    ("columns", "evidence"),
    [
        ({"episodes": 50, "training_success": 1.0}, "1.00 in training but 0.00 in the test"),
        ({"episodes": 50, "training_success": 0.5}, ""),
        ({"generator_way_back": 0.2, "generator_paths": 3}, "only 20% of the way back"),
        ({"generator_way_back": 0.2, "generator_paths": 9, "generator_paths_done": 4}, ""),
    ],
)
def test_without_a_map_the_curves_show_how_far_practice_is(columns, evidence):
    found = practice_is_far(with_rows(**columns))
    assert evidence in found.evidence if evidence else found is None


@pytest.mark.parametrize(
    ("paths", "searched", "title"),
    [(1, 390, "The search took nearly"), (1, 200, "Practice has"), (0, 390, "There is no succ")],
)
def test_a_search_that_left_no_steps_for_practice_is_named(paths, searched, title):
    spent = {"steps_search": searched, "steps_training": 400 - searched}
    found = diagnose(with_rows(generator_paths=paths, generator_way_back=0.1, **spent))
    assert len(found) == 1 and found[0].title.startswith(title)


def test_the_failures_of_a_sample_have_their_numbers_in_the_test_set(cli, monkeypatch):
    def stopped(*arguments, **options):
        signal.raise_signal(signal.SIGTERM)
        return rollout(*arguments, **options)

    monkeypatch.setattr(saving, "rollout", stopped)
    env = "--env", "belt:make", "--env-kwargs", '{"stuck": 1}', "--test-episodes", 31
    assert cli("run", *env, *BRIEF, "--threads", 1, "--steps", 400, "--out", OUT).status == 130
    run = RunData.read(RunFolder(OUT))
    assert failing_tasks(run.final, run.scene)["Task"] == list(range(1, 32, 2))


def test_a_run_is_not_judged_by_its_first_tests():
    easy = {"episodes": 50, "training_success": 1.0}
    assert diagnose(with_rows(scores=(0, 0), status="running", **easy)) == []
    assert len(diagnose(with_rows(status="running", **easy))) == 1


def test_another_trainers_run_is_offered_no_command():
    assert RunData.read(RunFolder(RELEASED / "sb3-run")).commands.repeat() == ""


def test_a_folder_that_looks_like_a_flag_stays_a_folder():
    run = RunData.read(RunFolder(shutil.copytree(RELEASED / "trpo-frontier", "-$x")))
    assert run.commands.resume() == "curriculum resume './-$x'"


def verdict(places, solved):
    run = RunData.read(RunFolder(RELEASED / "trpo-frontier"))
    return where_it_fails(replace(run.final, test_places=places, test_success=solved), run.scene)


def test_the_verdict_names_the_highest_failure_rate_and_not_the_most_failures():
    crowd, apart = np.linspace([0, 0], [0.1, 0], 56), [[4, 0], [4, 1], [4, -1]]
    solved = np.append(np.arange(56) % 4 > 0, [False] * 3)
    assert verdict(np.vstack([crowd, apart]), solved) == (
        "17 still fail. The rate is highest around (4, 0), where 3 of the nearest 3 fail."
    )


def test_the_verdict_does_not_pick_one_of_several_equal_places():
    places = np.linspace([0, 0], [19, 0], 20)
    assert verdict(places, np.abs(places[:, 0] - 9.5) < 6).endswith(
        "peaks at 100% in several places between (0, 0) and (19, 0)."
    )


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "is_told"), [("Far", True), ("Corridor", False)])
def test_a_run_that_was_never_rewarded_is_told_so(cli, kind, is_told):
    env = "plain_envs:make", "--env-kwargs", json.dumps({"kind": kind}), "--test-episodes", 2
    result = cli("run", *env, *BRIEF, "--steps", 200)
    assert result.status == 0, result.err
    assert ("Every episode had a return of 0" in result.out) == is_told
