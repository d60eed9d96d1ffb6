from itertools import permutations

import numpy as np
import pytest
from scipy.stats import gaussian_kde

from goal_curriculum import BatchedGoalStartExploration, Episodes, FixedGenerator, Sandbox, Tasks
from goal_curriculum.core.learning import Critic
from goal_curriculum.core.protocols import Obstacles
from goal_curriculum.core.rollouts.trajectories import blank_trajectories
from goal_curriculum.generators.hgg.generator import HggGenerator, HggSettings, goal_costs, match
from goal_curriculum.generators.hgg.graph_distance import GraphDistance
from goal_curriculum.generators.hgg.hssgg import HssggGenerator, HssggSettings
from goal_curriculum.generators.mega import (
    MegaGenerator,
    MegaSettings,
    log_density,
    true_goal_share,
)

SURE = Critic(lambda inputs: np.zeros(len(inputs)), (-50, 0), 0.98)


def along(world, corners, detail="goals", copies=60, waiting=0):
    """Trajectories that wait a while, and then follow straight lines through `corners`."""
    paths, corners = blank_trajectories(world, detail, copies), np.array(corners, dtype=float)
    shares = np.linspace(0, 1, 101 - waiting)
    for axis in 0, 1:
        way = np.interp(shares, np.linspace(0, 1, len(corners)), corners[:, axis])
        paths.achieved[:, :, axis] = np.append(np.full(waiting, way[0]), way)
    if detail == "states":
        paths.states[..., :2], paths.states[..., 2] = paths.achieved, np.arange(101) / 100
        paths.observations[:] = paths.states
    return Episodes.on(Tasks.of(goals=corners[-1:].repeat(copies, 0)), True, 200, 0), paths


def test_a_hopeless_goal_counts_as_a_fifth_of_the_span_further():
    difficulties = Critic(lambda _: np.array([0, -25, -80.0]), (-50, 0), 0.98).difficulty(None)
    costs = goal_costs(np.array([[0.1], [0.1], [np.inf]]), difficulties, span=0.4, boldness=5)
    np.testing.assert_allclose(costs[:, 0], [0.1, 0.14, 1e6 + 0.08])


def test_matching_agrees_with_trying_every_way_and_shares_only_a_short_pool():
    costs = np.random.default_rng(0).random((6, 3))
    best = min(permutations(range(6), 3), key=lambda rows: costs[rows, range(3)].sum())
    assert tuple(match(costs, 6)) == best
    assert match(np.array([[0.0, 0, 0], [1, 1, 1]]), 6).tolist() == [0, 0, 0]


@pytest.mark.parametrize(("distance", "goal"), [("euclidean", (0, 0.9)), ("auto", (4, 2))])
def test_straight_distance_presses_on_the_wall_and_the_graphs_leads_round_it(
    u_maze, distance, goal
):
    world = u_maze.varying("goals")
    world.sample_tasks = lambda count, rng: Tasks.of(np.zeros((count, 4)), u_maze.goal)
    generator = HggGenerator(
        Sandbox(world, critic=SURE), HggSettings(distance=distance, noise_scale=0), 0
    )
    assert (generator.propose(50).goals == u_maze.goal).all()
    generator.watch(*along(world, [(0, 0), (0, 0.9), (4, 0), (4, 2), (4, 1)]))
    generator.watch(*along(world, [(0, 0), (0.001, 0)]))
    assert len(generator.pool) == 60
    np.testing.assert_allclose(generator.propose(50).goals, [goal] * 50, atol=0.2)


def test_a_goal_that_its_start_achieves_gives_way_to_the_true_one(u_maze):
    world = u_maze.varying("goals")
    world.sample_tasks = lambda count, rng: Tasks.of(np.zeros((count, 4)), u_maze.goal)
    generator = HggGenerator(Sandbox(world, critic=SURE), HggSettings(noise_scale=0), 0)
    generator.watch(*along(world, [(0, 0), (0.2, 0)]))
    assert len(generator.pool) == 60
    assert (generator.propose(50).goals == u_maze.goal).all()


def test_a_large_pool_is_screened_without_losing_its_best_trajectories(u_maze):
    world = u_maze.varying("goals")
    world.sample_tasks = lambda count, rng: Tasks.of(np.zeros((count, 4)), u_maze.goal)
    settings = HggSettings(pool_size=1500, noise_scale=0)
    generator = HggGenerator(Sandbox(world, critic=SURE), settings, 0)
    generator.watch(*along(world, [(0, 0), (1, 0)], copies=700))
    generator.watch(*along(world, [(0, 0), (4, 0), (4, 2)]))
    generator.watch(*along(world, [(0, 0), (1, 0)], copies=700))
    np.testing.assert_allclose(generator.propose(50).goals, [(4, 2)] * 50, atol=0.2)


def test_the_critics_doubt_holds_goals_back_and_a_distance_can_be_ones_own(u_maze):
    doubting = SURE._replace(values=lambda inputs: -50.0 * (inputs[:, -2] > 2))

    def goals(boldness):
        def rightwards(points, goals):
            return np.repeat(5 - points[:, :1], len(goals), axis=1)

        sandbox = Sandbox(u_maze.varying("goals"), critic=doubting)
        generator = HggGenerator(
            sandbox, HggSettings(boldness=boldness, noise_scale=0), 0, rightwards
        )
        generator.watch(*along(u_maze, [(0, 0), (4, 0)]))
        return generator.propose(50).goals[:, 0]

    np.testing.assert_allclose([goals(5), goals(1)], [[4] * 50, [2] * 50], atol=0.05)


def test_in_a_large_pool_the_critic_sees_only_the_promising_trajectories(u_maze):
    asked = []
    critic = SURE._replace(values=lambda inputs: asked.append(inputs) or np.zeros(len(inputs)))
    world = u_maze.varying("goals")
    world.sample_tasks = lambda count, rng: Tasks.of(np.zeros((count, 4)), u_maze.goal)
    settings = HggSettings(cycle_tasks=2, noise_scale=0)
    generator = HggGenerator(Sandbox(world, critic=critic), settings, 0)
    for end, copies in (-0.9, 300), (4, 2), (2, 300):
        generator.watch(*along(world, [(0, 0), (end, 0)], copies=copies))
    np.testing.assert_allclose(generator.propose(2).goals[:, 0], 4, atol=0.9)
    assert len(asked[0]) <= 40 * 101


def test_the_stop_rule_hands_over_to_the_true_goals_for_good(u_maze):
    world = u_maze.varying("goals")
    generator = HggGenerator(Sandbox(world, critic=SURE), HggSettings(stop_share=0.3), 0)
    generator.watch(*along(world, [(0, 0), (4, 0), (4, 4), (0, 4)]))
    assert world.feasible_goals(generator.propose(50).goals).all()
    assert generator.figures()["goal_gap"] > 0
    generator.propose(200)
    assert generator.figures()["goal_gap"] == 0


def test_graph_distances_by_hand():
    wall = np.array([[[-0.25, -2.0], [0.25, 0.95]]])
    distance = GraphDistance(Obstacles(np.array([[-2.0, -2], [2, 2]]), wall, 0.1))
    points = np.array([[1.0, 0, 0], [1, 0, 3], [-1, 0, 0], [0.24, 0, 0]])
    round_the_end = 2 * (0.3 + 0.7 * np.sqrt(2)) + 0.6
    expected = [0, 3, round_the_end, 0.76]
    np.testing.assert_allclose(distance(points, points[:1])[:, 0], expected, atol=0.13)
    assert distance(points[:1] + 0.03, points[:1] + 0.03) == 0
    sealed = GraphDistance(Obstacles(np.array([[-2.0, -2], [2, 0.9]]), wall, 0.1))
    assert sealed(points[2:3], points[:1]) == np.inf


def test_hssgg_starts_just_before_the_object_moved_and_then_ever_earlier(u_maze):
    world = u_maze.varying("goals")
    generator = HssggGenerator(
        Sandbox(world, critic=SURE), HssggSettings(anneal_cycles=4, beta=1), 0
    )
    generator.watch(*along(world, [(0, 0), (4, 0)], "states", waiting=30))
    np.testing.assert_allclose(generator.propose(50).starts, [[0, 0, 0.3, 0]] * 50)
    generator.propose(50)
    assert not generator.propose(100).starts.any()


def test_the_density_agrees_with_scipys_but_for_a_constant():
    samples, points = np.random.default_rng(0).normal(size=(2, 40, 1))
    scipys = gaussian_kde(samples.T, 0.3 / samples.std(ddof=1)).logpdf(points.T)
    np.testing.assert_allclose(
        log_density(points, samples, 0.3) - scipys, np.log(0.3 * np.sqrt(2 * np.pi))
    )
    assert [true_goal_share(kl, -3) for kl in (0, 4, 7)] == [1, 1, 0.25]


@pytest.mark.slow
def test_mega_pursues_the_rarest_goals_in_reach_and_reaches_further_as_it_succeeds(u_maze):
    critic = SURE._replace(values=lambda inputs: -3 * np.abs(inputs[:, -2:]).sum(axis=1))
    generator = MegaGenerator(Sandbox(u_maze.varying("goals"), critic=critic), MegaSettings(), 0)
    medians = []
    for _ in range(3):
        for end in 1, 2, 3, 4:  # Places are the rarer the further they are.
            generator.watch(*along(u_maze, [(0, 0), (end, 0)], copies=10))
        medians.append(np.median(generator.propose(100).goals[:, 0]))
    assert medians[0] < 1.1 < medians[1] < medians[2] <= generator.cutoff / 3 + 0.1
    assert generator.true_share < 0.1


def test_omega_turns_to_the_true_goals_once_they_are_covered(u_maze):
    world, line = u_maze.varying("goals"), np.linspace((1, 0), (3, 0), 500)
    world.sample_tasks = lambda count, rng: Tasks.of(np.zeros(4), rng.choice(line, count))
    generator = MegaGenerator(Sandbox(world, critic=SURE), seed=0)
    generator.watch(*along(world, [(0, 0), (4, 0)]))
    assert np.isin(generator.propose(50).goals[:, 0], line[:, 0]).all()


def test_watched_trajectories_are_whole_across_batches_and_stay_put_after_their_end(u_maze, homing):
    class Watcher(FixedGenerator):
        watches = "states"

        def watch(self, episodes, trajectories):
            seen.append((episodes, trajectories))

    seen, exploration = (
        [],
        BatchedGoalStartExploration(u_maze, Watcher(Tasks.of([2, 4, 0, 0], [0, 4])), 1),
    )
    batches = [exploration.collect(homing, None, 7)[0] for _ in range(40)]
    inputs = np.concatenate([batch.inputs[:, 0] for batch in batches])
    (episodes, paths), length = seen[0], seen[0][0].lengths[0]
    shown = -(-length // 2)
    np.testing.assert_array_equal(paths.observations[0, :shown], inputs[:length:2, :4])
    assert (paths.achieved[0, shown:] == episodes.ends[0]).all()
    np.testing.assert_allclose(paths.states, paths.observations, atol=1e-6)
    np.testing.assert_array_equal(seen[1][1].achieved, paths.achieved)


@pytest.mark.parametrize("distance", ["euclidean", "graph"])
def test_a_lead_moves_goals_on_towards_the_true_ones_but_through_no_wall(u_maze, distance):
    world = u_maze.varying("goals")
    world.sample_tasks = lambda count, rng: Tasks.of(np.zeros((count, 4)), u_maze.goal)
    settings = HggSettings(distance=distance, noise_scale=0, lead=10)
    generator = HggGenerator(Sandbox(world, critic=SURE), settings, 0)
    generator.watch(*along(world, [(0, 0), (0.1, 0.1)]))
    goals = generator.propose(100).goals
    moves = np.linalg.norm(goals - 0.1, axis=1) / world.goal_radius
    assert world.feasible_goals(goals).all()
    assert goals[:, 1].max() < 1
    assert moves.min() < 2
    if distance == "graph":
        assert 8 < moves.max() < 12
