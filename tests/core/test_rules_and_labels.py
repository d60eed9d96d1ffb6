import numpy as np
import pytest

from goal_curriculum import Episodes, GoalRules, InputError, RewardSettings, Tasks
from goal_curriculum.core.labels import Label, label_episodes, label_rates

ACHIEVED = np.array([[3.0, 4.0], [0.3, 0.4], [0.6, 0.8]])
ORIGIN = np.zeros((3, 2))


def test_default_reward_is_sparse_and_the_radius_is_strict():
    verdict = GoalRules(1.0).judge(ACHIEVED, ORIGIN, inner_reward=np.full(3, 7.0))
    assert verdict.distance.tolist() == [5.0, 0.5, 1.0]
    assert verdict.reward.tolist() == [0, 1, 0]
    assert verdict.terminated.tolist() == [False, True, False]


def test_weights_and_metric_by_hand():
    settings = RewardSettings(metric="l1", goal_weight=10, distance_weight=2, inner_weight=0.5)
    verdict = GoalRules(1.0, settings).judge(ACHIEVED, ORIGIN, np.array([2.0, 4.0, 0.0]))
    assert verdict.reward == pytest.approx([-14 + 1, 10 - 1.4 + 2, -2.8])


def test_a_distance_of_ones_own_replaces_the_metric():
    rules = GoalRules(0.7, distance=lambda a, b: np.abs(a - b)[..., 0])
    assert rules.judge(ACHIEVED, ORIGIN).reached.tolist() == [False, True, True]


@pytest.mark.parametrize("only_feasible", [True, False])
def test_infeasible_goals_pay_only_if_allowed(only_feasible):
    rules = GoalRules(1.0, RewardSettings(only_feasible=only_feasible), lambda g: g[..., 0] > 0)
    goals = np.array([[1.0, 0.0], [-1.0, 0.0]])
    assert rules.judge(goals, goals).reached.tolist() == [True, not only_feasible]


def test_a_failure_ends_the_episode_even_where_the_goal_does_not():
    rules = GoalRules(1.0, RewardSettings(terminate_at_goal=False))
    verdict = rules.judge(ACHIEVED, ORIGIN, failed=np.array([True, False, False]))
    assert verdict.terminated.tolist() == [True, False, False]
    assert verdict.reward.tolist() == [0, 1, 0]


def test_the_band_is_strict():
    rates = np.array([0, 0.1, 0.11, 0.89, 0.9, 1, np.nan])
    labels = label_rates(Tasks.of(np.zeros((7, 1))), rates).labels
    assert [Label(label).name[0] for label in labels] == list("HHGGEEU")


def test_episodes_are_grouped_by_id_even_where_states_are_equal():
    tasks = Tasks.of(np.zeros((3, 2)))[np.array([2, 0, 0, 1, 1, 0])]
    episodes = Episodes.on(tasks, [1, 1, 0, 1, 1, 0], 10, 0)
    labelled = label_episodes(episodes, min_episodes=2)
    np.testing.assert_allclose(labelled.rates, [1 / 3, 1, np.nan])
    assert labelled.shares() == {"hard": 0, "easy": 1 / 3, "good": 1 / 3, "untried": 1 / 3}


def test_no_episodes_give_no_labels():
    assert sum(label_episodes(Episodes.none()).shares().values()) == 0


@pytest.mark.parametrize(
    ("starts", "goals", "message"),
    [(np.zeros((2, 1)), np.zeros((3, 1)), "2 starts but 3 goals"), ([np.nan], None, "finite")],
)
def test_bad_tasks_are_refused(starts, goals, message):
    with pytest.raises(InputError, match=message):
        Tasks.of(starts, goals)
