import numpy as np
import pytest

import goal_curriculum as gc
from goal_curriculum.core.files.snapshots import load_snapshot
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings
from goal_curriculum.generators import SearchGenerator
from goal_curriculum.generators.search_fallback import fallback_share

SMALL = {"hidden": [8], "value_hidden": [8], "updates_per_step": 0.02, "search_updates": 0.02}
SLIDE = SMALL | {"generator": "search", "learner": "sac", "fallback_after": 300, "threads": 1}


def test_the_share_falls_as_paths_are_found_and_as_resets_succeed():
    assert fallback_share(reset_success=0, vacant=1) == pytest.approx(0.9)
    # 0.5^0.7 = 0.6156
    assert fallback_share(reset_success=0.5, vacant=0.25) == pytest.approx(0.0865, abs=1e-4)
    assert fallback_share(reset_success=1, vacant=1) == fallback_share(0, vacant=0) == 0


@pytest.mark.slow
def test_hindsight_goals_stand_in_while_the_search_finds_nothing_and_goes_on():
    experiment = Experiment(load_settings("fetch-slide", SLIDE))
    while not experiment.iteration:
        experiment.iterate()
    generator, first = experiment.generator, experiment.steps_by_purpose["search"]
    assert 300 <= first < 1000
    ids = np.concatenate([experiment.iterate()[0].ids for _ in range(25)])
    assert not generator.search.has_found
    assert 0.75 < np.mean(ids % 2) < 1
    assert len(generator.fallback.pool) > 0
    steps = experiment.steps_by_purpose
    assert steps["search"] - first == pytest.approx(0.2 * steps["training"], abs=600)


@pytest.mark.slow
def test_a_search_that_finds_a_path_in_time_trains_as_it_does_alone():
    def weights(limit):
        flags = SMALL | {"fallback_after": limit, "threads": 1, "seed": 104}
        experiment = Experiment(load_settings("fetch-push", flags))
        while experiment.iteration < 6:
            experiment.iterate()
        assert isinstance(experiment.generator, SearchGenerator) == (limit == 0)
        return [each.detach().numpy() for each in experiment.policy.parameters()]

    np.testing.assert_equal(weights(10_000), weights(0))


@pytest.mark.slow
def test_resuming_is_exact_and_the_report_tells_of_the_hindsight_goals():
    whole = gc.train("fetch-slide", out="whole", steps=6000, evaluate_every=10**6, **SLIDE)
    parts = gc.train("fetch-slide", out="parts", steps=3000, evaluate_every=10**6, **SLIDE)
    parts.resume(steps=6000)
    np.testing.assert_equal(*(load_snapshot(run.folder.policy) for run in (whole, parts)))
    assert whole.folder.read_progress()[-1]["generator_goal_gap"] > 0
    report = whole.folder.report.read_text()
    assert "so training began on HGG" in report and "The search has found no path" in report


@pytest.mark.slow
def test_without_a_goal_to_set_or_a_critic_to_ask_the_search_stays_alone(cli):
    hidden = load_settings("fetch-push", {"hide": "goal", "her": "none"})
    assert Experiment(hidden).generator.settings.fallback_after == 0
    refused = cli("run", "--env", "crane:make", "--fallback-after", 100, "--dry-run")
    assert "set_goal(goal)" in refused.err

    assert gc.Curriculum("FetchPush-v4", "search").generator.settings.fallback_after == 0
    with pytest.raises(gc.InputError, match="fallback_after has no effect in another trainer"):
        gc.Curriculum("FetchPush-v4", "search", settings={"fallback_after": 100})
