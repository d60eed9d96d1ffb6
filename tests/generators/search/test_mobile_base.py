import numpy as np
import pytest

from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.envs.robotics.wheeled_arm import REACH_PER_STEP, WheeledArm
from goal_curriculum.generators.search import SearchGenerator
from goal_curriculum.generators.search.mobile_base import (
    MobileBase,
    heading_columns,
    offset_columns,
    turned,
)


def test_a_quarter_turn_by_hand():
    np.testing.assert_allclose(turned(np.array([1.0, 2, 3]), np.array([0.0, 1])), [-2, 1, 3])


def test_a_heading_is_a_cosine_and_sine_that_vary():
    angles = np.linspace(0, 2, 9)
    seen = np.column_stack([1 + 0 * angles, 0 * angles, angles, np.cos(angles), np.sin(angles)])
    assert heading_columns(seen).tolist() == [3, 4]
    assert heading_columns(seen[:, :4]).tolist() == []


def test_the_way_to_the_object_is_told_from_a_copy_of_its_place():
    rng = np.random.default_rng(0)
    places, angles = rng.normal(size=(8, 3)), rng.normal(size=8)
    headings = np.column_stack([np.cos(angles), np.sin(angles)])
    ways = turned(places - [1, 2, 3], headings * (1, -1))
    seen, columns = np.hstack([places, headings, places, ways]), (np.arange(3), np.array([3, 4]))
    assert offset_columns(seen, *columns).tolist() == [8, 9, 10]
    seen[:, 3:5] = 1, 0
    assert offset_columns(seen[:, :8], *columns).tolist() == []


def test_probing_tells_the_wheels_from_the_arm_and_the_fingers():
    world = WheeledArm()
    base = MobileBase(Sandbox(world), np.arange(45, 48))
    base.heading, base.offset = np.array([2, 3]), np.arange(7, 10)
    left, right, *grip, wrist, fingers = base.response(5)
    np.testing.assert_allclose(grip, 5 * REACH_PER_STEP * np.eye(3), atol=0.03)
    np.testing.assert_allclose(left, right * (1, -1, 1), atol=0.01)
    assert right[:2].min() > 0.1
    np.testing.assert_allclose([wrist, fingers], 0, atol=0.01)


@pytest.mark.slow
def test_a_search_carries_the_cube_to_the_second_table():
    search = SearchGenerator(Sandbox(WheeledArm()), seed=0)
    while search.is_preparing() and not search.practice.kept:
        search.prepare()
    (path,) = search.practice.kept
    first, last = path.coordinates[[0, -1], 45:48]
    assert np.linalg.norm(last - first) > 1.8
