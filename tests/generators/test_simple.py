import numpy as np
import pytest

from goal_curriculum import InputError, ListGenerator, Tasks, UniformGenerator, box
from goal_curriculum.core.files.task_lists import MAX_LIST_LENGTH

THREE = Tasks.of([[0], [1], [2]])


def test_a_list_follows_its_weights():
    ids = ListGenerator(THREE, [1, 0, 3], seed=0).propose(10_000).ids
    assert np.bincount(ids) / 10_000 == pytest.approx([0.25, 0, 0.75], abs=0.015)


def test_without_replacement_each_task_comes_once_a_pass_and_heavy_ones_first():
    generator = ListGenerator(THREE, [1, 1, 8], replace=False, seed=0)
    passes = np.concatenate([generator.propose(count).ids for count in (1, 4, 2995)]).reshape(-1, 3)
    assert (np.sort(passes) == [0, 1, 2]).all()
    assert (passes[:, 0] == 2).mean() == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("weights", [[1, 1], [0, 0, 0], [1, -1, 1], [1, np.nan, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights"):
        ListGenerator(THREE, weights)


@pytest.mark.parametrize("length", [0, MAX_LIST_LENGTH + 1])
def test_list_length_is_limited(length):
    with pytest.raises(InputError, match="1 to 100,000 tasks"):
        ListGenerator(Tasks.of(np.zeros((length, 1))))


def test_uniform_fills_its_box_with_tasks_that_never_share_an_id():
    generator = UniformGenerator(box(starts=([0, -2], [1, 2])), seed=0)
    tasks = Tasks.join([generator.propose(1), generator.propose(999)])
    assert len(set(tasks.ids)) == 1000
    assert tasks.starts.min(axis=0) == pytest.approx([0, -2], abs=0.03)
    assert tasks.starts.max(axis=0) == pytest.approx([1, 2], abs=0.03)
    assert tasks.goals.shape == (1000, 0)
