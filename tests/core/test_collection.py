import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from goal_curriculum import ProgressCollection, StateCollection, Tasks
from goal_curriculum.core.labels import label_rates


def line(*places, first_id=0):
    return Tasks.of(np.array(places, dtype=float)[:, None], first_id=first_id)


def test_thinning_keeps_the_first_of_close_states():
    collection = StateCollection(spacing=1.0)
    collection.append(line(0, 1, 1.5, 2, 5))
    collection.append(line(4.5, 3, first_id=10))
    collection.append(line(0.5, first_id=20))
    assert collection.tasks.starts.ravel().tolist() == [0, 1.5, 5, 3]


@given(st.integers(0, 1000), st.floats(0.05, 1))
def test_stored_states_are_apart_and_cover_all_that_was_offered(seed, spacing):
    points = np.random.default_rng(seed).uniform(0, 2, (60, 2))
    collection = StateCollection(spacing)
    for first in range(0, 60, 20):
        collection.append(Tasks.of(points[first : first + 20], first_id=first))
    assert (pdist(collection.tasks.starts) > spacing).all()
    assert (cdist(points, collection.tasks.starts).min(axis=1) <= spacing).all()


def test_distance_is_measured_where_locate_says_but_whole_states_are_kept():
    collection = StateCollection(0.5, lambda tasks: tasks.starts[:, :1])
    collection.append(Tasks.of([[0, 7], [0, 9], [1, 8]]))
    assert collection.tasks.starts.tolist() == [[0, 7], [1, 8]]


def test_a_task_is_stored_once_and_the_oldest_leave_first():
    collection = StateCollection(capacity=3)
    collection.append(line(0, 1, 2))
    collection.append(line(1, 2, 3, first_id=1))
    assert collection.tasks.ids.tolist() == [1, 2, 3]


@pytest.mark.parametrize("kind", [StateCollection, ProgressCollection])
def test_sample_sizes(kind):
    collection, rng = kind(), np.random.default_rng(0)
    assert len(collection.sample(5, rng)) == len(collection.sample(5, rng, replace=True)) == 0
    collection.append(line(0, 1, 2))
    assert sorted(collection.sample(10, rng).ids) == [0, 1, 2]
    assert len(collection.sample(10, rng, replace=True)) == 10


def test_progress_by_hand_ranks_forgetting_as_high_as_learning():
    collection, tasks = ProgressCollection(random_share=0, smoothing=0.5), line(0, 1, 2)
    collection.update(label_rates(tasks, np.array([0.4, 0.4, 0.8])))
    assert collection.progress == pytest.approx([0.2, 0.2, 0.4])
    collection.update(label_rates(tasks, np.array([0.2, 0.45, 0.0])))
    assert collection.progress == pytest.approx([0, 0.125, -0.2])
    assert collection.sample(2, np.random.default_rng(0)).ids.tolist() == [2, 1]


def test_progress_follows_its_task_when_others_leave():
    collection = ProgressCollection(capacity=2, smoothing=1)
    collection.update(label_rates(line(0, 1), np.array([0.2, 0.3])))
    collection.update(label_rates(line(2, first_id=2), np.array([0.4])))
    assert collection.progress == pytest.approx([0.3, 0.4])
