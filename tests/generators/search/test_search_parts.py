import numpy as np
import pytest

from goal_curriculum.generators.parts.sampling import next_valid_rows
from goal_curriculum.generators.search.branches import KEPT, random_branches
from goal_curriculum.generators.search.following import hurried, shifts, with_gaps
from goal_curriculum.generators.search.paths import Path
from goal_curriculum.generators.search.practice import Front
from goal_curriculum.generators.search.shortcuts import detours, kept_rows
from goal_curriculum.generators.search.steering import (
    linear_response,
    places_near,
    rotation_columns,
    steered,
)
from goal_curriculum.generators.search.tree import Nodes, Novelty, cell_weights, ranks


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tree(coordinates, parents):
    count = len(parents)
    actions = np.arange(count, dtype=float).reshape(-1, 1, 1).repeat(2, axis=1)
    zeros = np.zeros(count, dtype=int)
    return Nodes(coordinates, coordinates, zeros, np.array(parents), zeros, actions, zeros.copy())


def test_weights_ranks_and_rows_by_hand():
    np.testing.assert_allclose(cell_weights(np.array([0, 1]), np.array([5, 10])), [1 / 4, 1 / 16])
    assert ranks(np.array([0.3, 0.1, 0.2])).tolist() == [3, 1, 2]
    assert next_valid_rows(np.array([False, True, False, True, False])).tolist() == [1, 1, 3, 3, 5]


def test_a_nodes_actions_are_those_of_its_ancestors_in_order():
    assert tree(np.zeros((4, 1)), [0, 0, 0, 2]).actions_to(3).ravel().tolist() == [2, 2, 3, 3]


def test_the_one_node_that_differs_is_chosen_far_more_often_than_its_share(rng):
    coordinates = np.zeros((100, 3))
    coordinates[:, 1] = rng.normal(0, 1e-4, 100)
    coordinates[7, 1] = 1
    novelty = Novelty(tree(coordinates, [0] * 100))
    assert [novelty.choose(rng) for _ in range(50)].count(7) > 45


def test_a_new_pattern_of_common_flags_is_novel(rng):
    coordinates = rng.integers(2, size=(2, 300)).astype(float)[np.arange(100) % 2]
    coordinates[7, :150] = coordinates[0, :150]
    novelty = Novelty(tree(coordinates, [0] * 100))
    assert [novelty.choose(rng) for _ in range(50)].count(7) > 45


def test_a_place_is_new_again_once_a_switch_is_on(rng):
    places, switch = np.tile(np.linspace(0, 1, 50), 4), np.arange(200) >= 100
    places[100:199] = rng.uniform(0, 0.05, 99)
    novelty = Novelty(tree(np.column_stack([places, switch]), [0] * 200))
    assert [novelty.choose(rng) for _ in range(100)].count(199) > 15


def test_a_closed_loop_is_the_least_detour_and_is_cut_out(rng):
    ends, rates = detours(np.array([0.0, 1, 2, 3, 2, 1, 5, 9])[:, None])
    assert ends[[1, 2]].tolist() == [5, 4]
    assert (rates < 1e-5).tolist() == [False, True, True, False, False, False, False]
    trials = [kept_rows(ends, rates, rng).tolist() for _ in range(30)]
    assert [0, 5, 6, 7] in trials
    assert all(rows == sorted(set(rows)) and rows[-1] == 7 for rows in trials)


def test_random_branches_hold_their_actions_and_often_go_on_as_before(rng):
    actions = random_branches(np.full((500, 2), 0.123), False, rng)
    assert (actions[:, 0] == 0.123).mean() == pytest.approx(KEPT, abs=0.05)
    assert (actions[:, 1:] == actions[:, :-1]).mean() > 0.8
    assert np.abs(actions).max() == 1


def test_a_linear_response_is_recovered_and_noise_is_not_explained(rng):
    causes = rng.normal(size=(500, 2))
    effects = np.column_stack([causes @ [2, -1] + 5, rng.normal(size=500), np.ones(500)])
    weights, explained = linear_response(causes, effects)
    np.testing.assert_allclose(weights[:, 0], [2, -1])
    np.testing.assert_allclose(explained, [1, 0, 0], atol=0.02)


def test_steering_closes_the_gap_and_leaves_the_gripper_alone():
    response = np.array([[0.1, 0], [0, 0.1], [0, 0]])
    gaps, actions = np.array([[0.05, 0], [0.4, -0.2]]), np.full((2, 3), 0.7)
    wanted = [[0.5, 0, 0.7], [1, -0.5, 0.7]]
    np.testing.assert_allclose(steered(response, gaps, actions, np.zeros((2, 1))), wanted)


def test_places_are_told_from_rotations_and_padding(rng):
    turn = rng.normal([0, 0.7, 0, 0.7], 0.05, (50, 4))
    hand, block = rng.normal([0, 0.6, 0.1], 0.02, (2, 50, 3))
    seen = np.hstack([hand, block, turn / np.linalg.norm(turn, axis=1)[:, None], np.zeros((50, 3))])
    assert rotation_columns(seen).tolist() == [6, 7, 8, 9]
    assert places_near(seen, np.arange(3, 6), 0.4).tolist() == [[3, 4, 5], [0, 1, 2]]


def test_a_way_is_shifted_with_the_object_and_then_with_the_target():
    places = np.array([[0.0], [0], [1], [0.5], [3], [4]])
    assert shifts(places, np.array([10.0]), np.array([20.0])).ravel().tolist() == [
        *(10, 10, 15, 15, 20, 20)
    ]


def test_gaps_keep_the_order_and_the_end_of_a_path(rng):
    rows = np.array([with_gaps(40, rng) for _ in range(50)])
    assert (np.diff(rows) >= 0).all()
    assert (rows[:, -1] == 39).all()
    assert (np.diff(rows) > 1).any()


def test_a_front_settles_where_the_policy_begins_to_fail_and_then_stalls(rng):
    path = Path(*np.zeros((4, 200, 1)))
    front = Front(path, np.arange(200), np.arange(200.0, 0, -1), 199, 199)
    for _ in range(400):
        row = front.draw(rng)
        front.note(row, row >= 80, 20)
    assert 65 < front.row < 90
    assert front.stalled > 30
    assert front.steps_to_go[0] == 100  # Along the path to row 80, and then by the policy.


def test_hurrying_adds_up_moves_while_they_fit_and_keeps_a_change_of_grip_apart():
    moves = [0.4, 0.4, 0.4, 0.1, 0.1, 0.1, 0.1, 0.1]
    grips = [1.0, 0.5, 0.5, -1.0, -1.0, -1.0, -0.5, -0.2]
    rows = np.arange(8.0)[:, None]
    path, is_move = Path(rows, rows, np.column_stack([moves, grips]), rows), np.array([True, False])
    short = hurried(path, is_move, 3)
    assert short.states[:, 0].tolist() == [0, 2, 3, 6]
    np.testing.assert_allclose(short.actions, [[0.8, 0.5], [0.4, 0.5], [0.3, -1], [0.2, -0.2]])
    np.testing.assert_array_equal(hurried(path, is_move, 1).actions, path.actions)
