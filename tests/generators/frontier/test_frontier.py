"""The default curriculum's parts, one at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from goal_curriculum import Episodes, FrontierGenerator, FrontierSettings, Sandbox, Tasks
from goal_curriculum.core.collection import spaced_rows
from goal_curriculum.core.rollouts.collector import BatchedGoalStartExploration
from goal_curriculum.core.rules import RewardSettings
from goal_curriculum.core.tasks import Running
from goal_curriculum.generators.composite.paired import FilledIn
from goal_curriculum.generators.composite.several import SeveralGenerators
from goal_curriculum.generators.frontier import generator as frontier
from goal_curriculum.generators.frontier.early_truncation import EarlyTruncation, Visits
from goal_curriculum.generators.parts.random_walks import HOLDS, RandomWalks
from goal_curriculum.generators.parts.sampling import uniform_in_ball
from goal_curriculum.generators.parts.state_buffer import StateBuffer, StoredStates
from goal_curriculum.generators.parts.success_rates import smoothed_rates
from goal_curriculum.generators.simple import FixedGenerator


def test_the_weights_by_hand():
    rates = smoothed_rates(
        np.array([0, 0, 1.0]), np.array([0, 0.99, 1.99]), frontier.PRIOR_EPISODES
    )
    np.testing.assert_allclose(rates, [0.5, 0.005, 0.5025])
    np.testing.assert_allclose(frontier.start_weights(np.array([0.5, 1])), [0.125, 0])
    # The mean length is 100, so the lengths are (49 + 50) / 1.49 and (150 + 50) / 1.5.
    weights = frontier.goal_weights(np.full(2, 0.5), np.array([49, 150]), np.array([0.99, 1]))
    np.testing.assert_allclose(weights, [0.25 * 1.49 / 99, 0.25 * 1.5 / 200])
    assert frontier.departure_weights(1.94, 1.5, 1, frontier.METHODS[2]) == pytest.approx(1 / 16)
    here, is_proven = np.array([40, 40, np.inf]), np.array([True, False, False])
    assert frontier.steps_left(here, is_proven, 200, patience=10).tolist() == [40, 43, 253]


def test_spacing_keeps_a_point_whose_only_neighbour_was_dropped():
    assert spaced_rows(np.array([[0], [0.8], [1.6], [1.7]]), 1).tolist() == [0, 2]


@pytest.mark.slow
@given(st.integers(1, 8), st.sampled_from([1e-3, 1, 1e3]))
def test_a_state_buffer_fits_any_extent_and_dimension(dimensions, extent):
    rng, origin = np.random.default_rng(0), np.zeros((1, dimensions))
    buffer = StateBuffer(StoredStates.unknown(origin, origin), extent / 1000, capacity=50)
    for _ in range(3):
        places = rng.uniform(-extent, extent, (200, dimensions))
        buffer.add(places, places, rng)
    assert 25 <= len(buffer) <= 50
    assert pdist(buffer.stored.places).min() > buffer.spacing
    assert not buffer.stored.places[0].any(), "the root stays"


def test_walks_favour_the_hold_that_finds_most_and_rest_when_none_does():
    walks, rng = RandomWalks(horizon=200, share=0.5), np.random.default_rng(0)
    for _ in range(20):
        _, kinds = walks.begin(2, rng)
        walks.report(kinds, 5 * (HOLDS[kinds] == 27))
    assert np.mean(HOLDS[kinds] == 27) > 0.6

    def rounds_earned(found):
        walks, rounds = RandomWalks(horizon=200, share=0.5), 0
        for _ in range(400):
            walks.earn(1600)
            if walks.budget.planned_steps():
                walks.report(walks.begin(2, rng)[1], np.full(16, found))
                rounds += 1
        return rounds

    assert rounds_earned(1) == pytest.approx(200, abs=2)
    assert rounds_earned(0) < 20


def test_early_truncation_ends_stalled_and_proven_episodes_and_lets_some_run_whole():
    truncation, ids, ended_at = EarlyTruncation(20, 1.5, 8), np.array([1, 2, 3, 8]), {}
    for step in range(10, 100, 10):
        # Lost in the unknown; stuck after 20 steps; and two that get on well.
        to_go = np.array([np.inf, max(200 - step, 180), 200 - step, 200 - step])
        on = np.flatnonzero(~np.isin(ids, list(ended_at)))
        ends = truncation.should_end(Visits(ids, np.full(4, step), ids[:, None])[on], to_go[on])
        ended_at |= dict.fromkeys(ids[on][ends].tolist(), step)
    assert ended_at == {1: 30, 2: 50, 3: 50}
    tasks = Tasks(ids, np.zeros((4, 1)), np.zeros((4, 1)))
    episodes = Episodes.on(tasks, ids == 8, [30, 50, 50, 95], 0)
    solved, places, left, stalled = truncation.close(episodes)
    assert stalled.tolist() == [[1], [2]]
    assert solved.tolist() == [False, False, True, True]
    assert left[places[:, 0] == 3].tolist() == [190, 180, 170, 160, 150]
    assert left[places[:, 0] == 8].tolist() == list(range(85, 0, -10))
    assert truncation.snapshot()["watched"] == []


def played(world, policy, generator, iterations, reward=None):
    exploration = BatchedGoalStartExploration(world, generator, 32, reward)
    for _ in range(iterations):
        generator.prepare()
        yield exploration.collect(policy, np.random.default_rng(0), 64)


@pytest.mark.slow
def test_it_finds_the_edge_of_what_a_policy_can_do_and_practises_there(u_maze, homing):
    generator = FrontierGenerator(Sandbox(u_maze), FrontierSettings(patience=0), seed=0)
    list(played(u_maze, homing, generator, 60))
    labelled, starts = generator.labelled(), generator.propose(2000).starts
    in_sight, behind_the_wall = labelled.starts[:, 1] > 3.2, labelled.starts[:, 1] < 1
    assert np.nanmean(labelled.rates[in_sight]) > 0.9
    assert np.nanmean(labelled.rates[behind_the_wall & (labelled.starts[:, 0] < 2.5)]) < 0.1
    assert np.mean(starts[:, 1] > 3.2) < 0.6 * in_sight.mean()
    assert not starts[:, 2:].any()


@pytest.mark.parametrize("wrapped", ["alone", "several", "filled in"])
@pytest.mark.parametrize("ends_at_goal", [True, False])
def test_a_stalled_episode_ends_as_at_a_time_limit(u_maze, idle, wrapped, ends_at_goal):
    def member(seed):
        return FrontierGenerator(Sandbox(u_maze), FrontierSettings(patience=20), seed)

    generator = {
        "alone": member(0),
        "several": SeveralGenerators([member(0), member(1)], 0),
        "filled in": FilledIn(FixedGenerator(u_maze.nominal_task()), member(0), ["starts"]),
    }[wrapped]
    reward = RewardSettings(terminate_at_goal=ends_at_goal)
    batches, episodes = zip(*played(u_maze, idle, generator, 4, reward), strict=True)
    failed = Episodes.join(episodes)[~Episodes.join(episodes).success]
    assert len(failed) == sum((batch.truncated & (batch.rewards == 0)).sum() for batch in batches)
    assert failed.lengths.max() <= 40 if ends_at_goal else failed.lengths.min() == u_maze.horizon
    for batch in batches:
        is_cut = batch.truncated & ends_at_goal
        np.testing.assert_array_equal(np.isfinite(batch.steps_to_go), is_cut)


@pytest.mark.parametrize(("method_version", "rises"), [(1, False), (2, True)])
def test_the_steps_to_go_rise_where_episodes_stall(u_maze, idle, method_version, rises):
    settings = FrontierSettings(patience=20, walk_share=0, method_version=method_version)
    generator = FrontierGenerator(Sandbox(u_maze), settings, 0)
    generator.adopt(u_maze.test_tasks().starts)
    generator.buffer.stored.steps_to_go[:] = 500
    list(played(u_maze, idle, generator, 4))
    stored = generator.buffer.stored
    assert (np.median(stored.steps_to_go[stored.places[:, 1] < 1]) > 500) == rises


def test_steps_to_go_do_not_pass_through_a_wall_to_states_that_lie_far_apart(u_maze):
    generator = FrontierGenerator(Sandbox(u_maze), seed=0)
    # Two corridors that are 2 apart, each with a state every 0.5.
    places = np.stack(np.meshgrid(np.arange(100) / 2, [0.0, 2.0]), axis=-1).reshape(-1, 2)
    generator.buffer.stored = StoredStates.unknown(np.pad(places, ((0, 0), (0, 2))), places)
    tasks = Tasks(np.array([1]), generator.buffer.stored.states[[50]], np.zeros((1, 2)))
    flags = np.zeros((2, 1), dtype=bool)
    generator.review(Running(tasks.ids, np.array([10]), tasks.starts, *flags))
    generator.update(Episodes.on(tasks, [True], [30], 0))
    known = np.isfinite(generator.buffer.stored.steps_to_go)
    assert known[50]
    assert not known[100:].any()


@pytest.mark.parametrize("own_states", [True, False])
def test_it_keeps_valid_states_of_the_policys_episodes(u_maze, own_states):
    generator = FrontierGenerator(Sandbox(u_maze), FrontierSettings(own_states=own_states), 0)
    free, in_a_wall = [4, 2, 1, 1], [0, 2, 0, 0]
    ids = generator.propose(40).ids
    states = np.array([free, in_a_wall] * 20, dtype=float)
    generator.review(Running(ids, np.full(40, 8), states, *np.zeros((2, 40), bool)))
    generator.update(Episodes.none())
    assert generator.labelled().starts[1:].tolist() == [[4, 2, 0, 0]] * own_states


def test_the_curricula_of_several_goals_walk_in_turn(u_maze, idle):
    members = [
        FrontierGenerator(Sandbox(u_maze), FrontierSettings(walk_share=99), n) for n in range(4)
    ]
    list(played(u_maze, idle, SeveralGenerators(members, 0), 4))
    assert all(member.sandbox.steps["walks"] for member in members)


def test_a_nearby_state_renews_a_stored_one_but_not_its_place_or_the_root():
    places = np.array([[0.0], [1.0], [2.0]])
    buffer = StateBuffer(StoredStates.unknown(places.copy(), places), spacing=0.3, capacity=16)
    offered = np.array([[0.1], [1.2], [2.4]])
    buffer.renew(offered, offered)
    assert buffer.stored.states.ravel().tolist() == [0, 1.2, 2]
    assert buffer.stored.places.ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize("dimensions", [1, 2, 6])
def test_a_ball_is_filled_evenly(dimensions):
    points = uniform_in_ball(2.0, (20_000, dimensions), np.random.default_rng(0))
    lengths = np.linalg.norm(points, axis=1)
    assert lengths.max() <= 2
    assert np.mean(lengths < 1.5) == pytest.approx(0.75**dimensions, abs=0.01)
    np.testing.assert_allclose(points.mean(axis=0), 0, atol=0.03)


def test_its_goals_lie_around_the_places_reached_but_in_no_wall(u_maze):
    generator = FrontierGenerator(Sandbox(u_maze), seed=0, goal_bounds=((-1, -1), (6, 0.1)))
    generator.buffer.spacing = 0.02
    beside_a_wall = np.array([4.9, 0, 0, 0])
    generator.adopt(np.tile(beside_a_wall, (200, 1)))
    goals = generator.labelled().goals[1:]
    assert 0.25 < np.linalg.norm(goals - beside_a_wall[:2], axis=1).max() < u_maze.goal_radius
    assert (goals < [5, 0.1]).all() and u_maze.feasible_goals(goals).all()
