"""The comparison's statistics and groups, on made-up curves."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.experiments.settings import plain_defaults
from goal_curriculum.reports import statistics
from goal_curriculum.reports.comparison import common_steps, counted, curve
from goal_curriculum.reports.groups import Run, grouped, read_run

SCORES = st.lists(st.sampled_from([0, 0.25, 0.5, 0.9, 1]), min_size=1, max_size=12).map(np.array)


def run(steps=(0, 100), success=(0, 1), **settings):
    steps = np.array(steps, dtype=float)
    return Run(Path(), settings, 0, "finished", steps, steps / 10, np.array(success, dtype=float))


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert statistics.interquartile_mean(np.array([100, 1, 2, 3, 4, 5, 6, -50])) == 3.5
    assert statistics.interquartile_mean(np.array([0.0, 0.3, 0.9])) == pytest.approx(0.4)


@given(SCORES, SCORES)
def test_the_probability_of_improvement_is_mann_whitneys_u_per_pair(ours, theirs):
    wins = stats.mannwhitneyu(ours, theirs).statistic / (len(ours) * len(theirs))
    assert statistics.probability_of_improvement(ours, theirs) == pytest.approx(wins)


def test_the_interval_agrees_with_scipys_and_needs_two_runs():
    scores, mean = np.random.default_rng(1).random(20), statistics.interquartile_mean
    peer = stats.bootstrap(
        [scores], lambda x: stats.trim_mean(x, 0.25), method="percentile", n_resamples=2000, rng=0
    )
    np.testing.assert_allclose(
        statistics.bootstrap_interval(mean, scores), peer.confidence_interval, atol=0.03
    )
    assert statistics.bootstrap_interval(mean, scores[:1]) is None


def test_a_threshold_is_met_at_the_first_test_that_reaches_it():
    steps, scores = np.array([0, 10, 20, 30.0]), np.array([0, 0.9, 0.2, 0.95])
    assert [statistics.first_at(mark, steps, scores) for mark in (0.9, 0.95, 1)] == [10, 30, np.inf]


def test_a_curve_goes_on_with_the_runs_that_get_so_far_and_never_extends_one():
    runs = [run((0, 50), (0, 0.2)), run((0, 99), (0, 0.99)), run()]
    whole, rest = curve(runs, "steps")
    assert whole["whole"] and not rest["whole"]
    assert 49 < whole["x"][-1] == rest["x"][0] <= 51
    assert whole["mean"][-1] == pytest.approx(0.4, abs=0.01)
    assert rest["mean"][-1] == pytest.approx(0.995)
    assert (common_steps(runs), common_steps(runs[1:])) == (50, 100)


def test_nothing_is_drawn_before_a_runs_first_test():
    (piece,) = curve([run((50, 100), (0.9, 1))], "steps")
    assert piece["x"][0] >= 50


def test_a_run_that_has_barely_begun_does_not_set_the_budget():
    begun, short = replace(run((0,), (0,)), status="running"), run((0, 10))
    assert counted([run(), begun, short])[1:] == [short]


def test_an_old_run_has_the_defaults_of_newer_settings():
    old = RunFolder(Path(__file__).parents[1] / "experiments/format-1")
    settings = read_run(old, plain_defaults()).settings
    assert (settings["trpo.relative_floor"], settings["workers"]) == ("0.0", "0")
    assert "frontier.patience" not in settings


def test_groups_are_named_by_what_differs_among_the_runs_that_have_it():
    runs = [
        run(generator="uniform", learner="trpo"),
        run(generator="uniform", learner="trpo"),
        run(generator="frontier", learner="trpo", **{"frontier.patience": "0"}),
        run(generator="frontier", learner="trpo", **{"frontier.patience": "9"}),
    ]
    groups = grouped(runs, lambda run: run.settings, "generator")
    assert {label: len(members) for label, members in groups.items()} == {
        "frontier, patience = 0": 1,
        "frontier, patience = 9": 1,
        "uniform": 2,
    }
