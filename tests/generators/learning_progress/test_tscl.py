import numpy as np
import pytest

from goal_curriculum import Episodes, Tasks, TsclGenerator, TsclSettings
from goal_curriculum.generators.learning_progress.tscl import boltzmann, epsilon_greedy, slopes

TASKS = Tasks.of(goals=[[0], [1], [2], [3]])


def score(teacher, rates):
    """One round, with ten episodes on each task that has a rate."""
    rows = np.repeat(np.flatnonzero(~np.isnan(rates)), 10)
    success = np.arange(len(rows)) % 10 < np.round(10 * np.array(rates))[rows]
    teacher.update(Episodes.on(teacher.tasks[rows], success, 10**6, success))


@pytest.mark.parametrize("choice", ["epsilon_greedy", "boltzmann"])
@pytest.mark.parametrize("kind", ["online", "naive", "window", "sampling"])
def test_the_teacher_follows_progress_from_task_to_task(kind, choice):
    """Task 0 is mastered and task 3 hopeless. Task 1 is learned first, and then task 2."""
    settings = TsclSettings(
        teacher=kind, choice=choice, window=4, smoothing=0.5, temperature=0.005, round_steps=1
    )
    teacher, rng = TsclGenerator(TASKS, settings, seed=0), np.random.default_rng(0)
    shares = []
    for number in range(24):
        tasks = Tasks.join([teacher.propose(2000), teacher.tasks[np.repeat(range(4), 500)]])
        skill = np.clip([1, number / 12, number / 12 - 1, 0], 0, 1)
        success = rng.random(len(tasks)) < skill[tasks.ids]
        teacher.update(Episodes.on(tasks, success, 1, success))
        shares.append(np.bincount(tasks.ids[:2000], minlength=4) / 2000)
    np.testing.assert_allclose(shares[0], 0.25, atol=0.04)
    assert np.mean(shares[7:12], axis=0)[1] > 0.7
    assert np.mean(shares[20:], axis=0)[2] > 0.7


def test_the_online_teacher_by_hand():
    teacher = TsclGenerator(TASKS, TsclSettings(absolute=False, epsilon=0.2))
    score(teacher, [1.0, 0.2, 0.0, np.nan])
    score(teacher, [0.0, 0.3, 0.0, 0.1])
    np.testing.assert_allclose(teacher.records.progress, [-0.01, 0.028, 0, 0.01])
    np.testing.assert_allclose(teacher.probabilities(), [0.05, 0.85, 0.05, 0.05])


@pytest.mark.parametrize(("absolute", "favourite"), [(True, 0), (False, 1)])
def test_a_forgotten_task_comes_back_only_by_absolute_progress(absolute, favourite):
    teacher = TsclGenerator(TASKS, TsclSettings(teacher="window", absolute=absolute))
    score(teacher, [1.0, 0.2, 0.0, 0.0])
    score(teacher, [0.4, 0.3, 0.0, 0.0])
    assert teacher.probabilities().argmax() == favourite


def test_choices_share_ties_and_do_not_overflow():
    np.testing.assert_allclose(epsilon_greedy(np.array([1.0, 0, 1, 0]), 0.2), [0.45, 0.05] * 2)
    np.testing.assert_allclose(boltzmann(np.array([0, 2 * np.log(3)]), 2), [0.25, 0.75])
    np.testing.assert_allclose(boltzmann(np.array([1.0, 0.5]), 0.0004), [1, 0])


def test_slopes_agree_with_polyfit_and_skip_missing_scores():
    times, scores = np.random.default_rng(0).random((2, 3, 6))
    scores[1, :3] = scores[2, 1:] = np.nan
    expected = [
        np.polyfit(times[0], scores[0], 1)[0],
        np.polyfit(times[1, 3:], scores[1, 3:], 1)[0],
    ]
    np.testing.assert_allclose(slopes(times, scores), [*expected, np.nan])
