"""The generators that try the policy for themselves, with a scripted one of limited skill."""

import numpy as np
import pytest

from goal_curriculum import Episodes, GoalRules, Sandbox, make_world
from goal_curriculum.envs import PointNdSettings
from goal_curriculum.experiments.building import builders
from goal_curriculum.generators.oracle import OracleSettings
from goal_curriculum.generators.self_play import SelfPlayGenerator, SelfPlaySettings, alice_rewards


class Bob:
    """Steers the point to a goal within `skill` of the origin, and stays put for any other."""

    def __init__(self, skill):
        self.skill = skill

    def act(self, inputs, rng=None):
        goals = inputs[:, 6:8]
        in_reach = np.linalg.norm(goals, axis=1, keepdims=True) < self.skill
        return in_reach * (20 * (goals - inputs[:, :2]) - 5 * inputs[:, 2:4])


@pytest.fixture
def plane():
    return make_world("point-nd", PointNdSettings(dimensions=2))


def rounds(generator, count):
    for _ in range(count):
        generator.prepare()
        while generator.is_preparing():
            generator.prepare()
        tasks = generator.propose(200)
        generator.update(Episodes.on(tasks, False, 1000, 0))
    return tasks


@pytest.mark.slow
def test_alices_tasks_grow_harder_as_bob_improves(plane):
    bob = Bob(skill=0.5)
    keen = {
        "alice_updates": 2,
        "alice_max_kl": 0.05,
        "alice_mean_penalty": 0,
        "stop_threshold": 0.97,
    }
    settings = SelfPlaySettings(replayed_tasks=0, shared_horizons=1, alice_factor=0.5, **keen)
    generator = builders.self_play(Sandbox(plane, bob), settings, seed=0)

    def median_distance(count):
        return np.median(np.linalg.norm(rounds(generator, count).goals, axis=1))

    assert median_distance(1) < 0.3
    assert 0.5 < median_distance(8) < 0.8
    early = generator.figures()["alice_time"]
    for bob.skill in np.linspace(0.55, 1.2, 20):
        rounds(generator, 1)
    assert 1.2 < median_distance(3) < 1.6
    assert generator.figures()["alice_time"] > early


def test_alices_reward_by_hand():
    rewards = alice_rewards(np.array([10, 80]), np.array([50, 20]), scale=0.1, bonus=5, factor=0.5)
    np.testing.assert_allclose(rewards, [5.0, 0.0])


def test_alice_always_leaves_from_the_goal_and_hands_over_the_state_that_was_scored(u_maze, idle):
    sandbox, batches, scored = Sandbox(u_maze, idle), [], []
    settings = SelfPlaySettings(replayed_tasks=0, shared_horizons=1, alice_factor=0.5)
    generator, rollout = builders.self_play(sandbox, settings, seed=0), sandbox.rollout
    generator.alice.update = batches.append
    sandbox.rollout = lambda tasks, *rest: scored.append(tasks) or rollout(tasks, *rest)
    tasks, batch = rounds(generator, 2), batches[1]

    assert (batch.inputs[0, :, :4] == [0, 4, 0, 0]).all()
    lengths = (~batch.diverged).sum(axis=0)
    ends = batch.next_inputs[lengths - 1, range(64), :2]
    np.testing.assert_allclose(scored[1].starts[:, :2], ends, atol=1e-6)
    assert {*map(tuple, tasks.starts)} <= {*map(tuple, scored[1].starts)}
    assert sandbox.steps["alice"] == sum((~each.diverged).sum() for each in batches)
    # The idle Bob succeeds at once or uses all the time that is left, and never under 5 steps.
    bob_steps = np.where(
        np.linalg.norm(ends - [0, 4], axis=1) < 0.3, 1, np.maximum(5, 200 - lengths)
    )
    np.testing.assert_allclose(
        batch.rewards.sum(axis=0), 0.1 * np.maximum(0, bob_steps - lengths / 2)
    )


@pytest.mark.slow
def test_where_a_goal_is_held_bobs_time_is_still_the_time_to_reach_it(plane, monkeypatch):
    def bob_time():
        generator = builders.self_play(Sandbox(plane, Bob(skill=9)), SelfPlaySettings(), seed=0)
        generator.prepare()
        return generator.figures()["bob_time"]

    until_reached = bob_time()
    monkeypatch.setattr(type(plane), "rules", GoalRules(plane.goal_radius, hold=True))
    assert until_reached <= bob_time() < 1.5 * until_reached


def test_alice_earns_nothing_and_sets_no_task_where_she_strays(u_maze, idle, monkeypatch):
    monkeypatch.setattr(u_maze, "valid_starts", lambda states: states[:, 0] < 0.05)
    generator, batches = builders.self_play(Sandbox(u_maze, idle), SelfPlaySettings(), 0), []
    generator.alice.update = batches.append
    assert rounds(generator, 1).starts[:, 0].max() < 0.05
    strayed = (batches[0].next_inputs[..., 0] >= 0.05) & ~batches[0].diverged
    assert strayed.sum() > 5
    assert batches[0].terminated[strayed].all()
    assert not batches[0].rewards[strayed].any()


def test_alice_keeps_to_the_cap_on_copies_and_tells_the_simulators_her_goal(u_maze, idle):
    made, told = [], []

    class Capped:
        side_by_side = 4

        def __getattr__(self, name):
            return getattr(u_maze, name)

        def walkers(self, count):
            made.append(count)
            simulators = u_maze.simulators(count)
            simulators.set_goals = lambda goals, rows: told.extend(goals.tolist())
            return simulators

    settings = SelfPlaySettings(alice_episodes=10, stop_threshold=0.9)
    alice, batches = builders.self_play(Sandbox(u_maze, idle), settings, 0).alice, []
    alice.update = batches.append
    sandbox = Sandbox(Capped(), idle)
    SelfPlayGenerator(sandbox, alice, "starts", settings, 0).prepare()
    assert made == [4, 4, 2]
    assert told == [[0, 4]] * 10
    assert batches[0].terminated.sum(axis=0).tolist() == [1] * 10
    assert sandbox.steps["alice"] == (~batches[0].diverged).sum()


def test_the_oracle_keeps_the_goals_that_are_solved_sometimes_and_pays_for_its_trials(plane):
    sandbox, rng = Sandbox(plane, Bob(skill=0)), np.random.default_rng(0)

    def trials(tasks, rollouts, _):
        tasks = tasks[np.repeat(range(len(tasks)), rollouts)]
        chance = np.clip(3.5 - np.linalg.norm(tasks.goals, axis=1), 0, 1)
        return Episodes.on(tasks, rng.random(len(tasks)) < chance, 1, 0)

    settings = OracleSettings(replayed_tasks=0, max_draws=10)
    hopeless = builders.oracle(sandbox, OracleSettings(candidates=5, max_draws=3), seed=0)
    assert len({*rounds(hopeless, 1).ids}) == 3 * 5
    assert sandbox.steps["labelling"] == 3 * 5 * 3 * plane.horizon

    sandbox.rollout = trials
    distances = np.linalg.norm(rounds(builders.oracle(sandbox, settings, 0), 1).goals, axis=1)
    assert len(set(distances)) >= 20
    assert 2.5 < distances.min() < distances.max() < 3.5


def test_the_oracles_starts_can_move(u_maze, homing):
    settings = OracleSettings(start_speed=7, candidates=20)
    starts = rounds(builders.oracle(Sandbox(u_maze, homing), settings, seed=0), 1).starts
    assert u_maze.valid_starts(starts).all()
    assert 5 < np.abs(starts[:, 2:]).max() <= 7
