from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import differential_entropy, entropy, norm

from goal_curriculum.algos.buffers.hindsight import Hindsight
from goal_curriculum.algos.buffers.replay import HindsightReplay
from goal_curriculum.algos.buffers.settings import HindsightSettings
from goal_curriculum.algos.buffers.successes import SuccessReplay
from goal_curriculum.algos.networks.differences import Differences, close_pairs, closeness
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.algos.off_policy.exploration import SamplingPolicy
from goal_curriculum.algos.off_policy.sac import squashed_entropy, target_entropy
from goal_curriculum.core.learning import Transitions
from goal_curriculum.core.observation_spec import ObservationSpec
from goal_curriculum.core.protocols import Sizes
from goal_curriculum.core.rules import GoalRules


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_entropy_of_squashed_actions_agrees_with_an_estimate_from_samples(rng):
    drawn = rng.normal(0.8, 0.5, 20_000)
    ours = squashed_entropy(torch.tensor(np.log(0.5)), torch.tensor(drawn)).item()
    assert ours == pytest.approx(differential_entropy(np.tanh(drawn)), abs=0.02)


def test_target_entropies_agree_with_scipy():
    assert target_entropy(0.1, ()) == pytest.approx(norm(0, 0.1).entropy())
    both = entropy([0.9, 0.05, 0.05]) + entropy([0.9, 0.1])
    assert target_entropy(0.1, (3, 2)) == pytest.approx(both)


def episode(rewards, ends, mark=0.0):
    rewards = np.array(rewards, dtype=float)[:, None]
    times, never = np.arange(len(rewards))[:, None], np.zeros(rewards.shape, dtype=bool)
    inputs, last = mark + times[..., None], times == len(rewards) - 1
    endings = last & ends, last & (not ends), never
    return Transitions(
        inputs,
        0 * inputs,
        rewards,
        inputs + 1,
        *endings,
        times,
        rewards,
        never,
        inputs[..., :0],
        rewards + np.nan,
    )


def successes(rules, capacity=100):
    world = SimpleNamespace(sizes=Sizes(1, 0, 1), horizon=5, observation_spec=ObservationSpec())
    return SuccessReplay(world, rules, capacity, 1, 0.5)


@pytest.mark.parametrize(
    ("rules", "failure", "success", "returns"),
    [
        (GoalRules(1), [0, 0], [0, 0, 1], [0.25, 0.5, 1]),
        (GoalRules(1, hold=True, pays_while_held=True), [0, 0], [0, 1, 1], [1, 2, 2]),
        (GoalRules(1, hold=True, pays_while_held=True), [0, 0], [0, 1, 0], [0.5, 1, 0]),
        (GoalRules(1, hold=True), [-1, -1], [-1, 0, 0], [-1, 0, 0]),
    ],
)
def test_only_successes_are_kept_each_step_with_its_return(rules, failure, success, returns):
    buffer = successes(rules)
    buffer.add(episode(failure, False))
    assert len(buffer) == 0
    buffer.add(episode(success, rules.ends_at_goal))
    assert buffer.returns[:3].tolist() == returns


def test_newer_successes_are_drawn_more_often_even_in_a_worn_ring(rng):
    buffer = successes(GoalRules(1), capacity=10)
    for number in range(4):
        buffer.add(episode([0, 0, 1], True, 10 * number))
    rows = buffer.draw_recent(4000, rng)
    numbers, times = np.divmod(buffer.inputs(rows)[:, 0].astype(int), 10)
    assert times.max() == 2
    np.testing.assert_array_equal(buffer.returns[rows], 0.5 ** (2 - times))
    assert (numbers == 3).mean() > 1.5 * (numbers == 2).mean()


def test_closeness_by_hand():
    scores = closeness(np.array([[3.0, 0, 4, 3, 1, 4]]))
    np.testing.assert_allclose(scores[[0, 1, 2], [3, 4, 5]], 1 / 5)
    assert np.isfinite(scores).sum() == 3


def test_the_differences_of_two_places_are_found_among_other_inputs(rng):
    block = rng.normal([0, 0.6, 0.1], 0.05, (300, 3))
    hand = block + rng.normal([0, 0, 0.03], 0.02, (300, 3))
    rows = np.hstack([rng.normal(size=(300, 2)), hand, rng.normal(size=(300, 4)), block])
    assert close_pairs(rows, 8).tolist() == [[2, 9], [3, 10], [4, 11]]
    features = Differences(4)
    assert not features(torch.tensor(rows)).any()
    features.choose(rows, rows[:1])
    values = features(torch.tensor(rows))
    np.testing.assert_allclose(values[0], 0, atol=1e-5)
    assert (values.std(dim=0) > 0.3).tolist() == [True, True, True, False]


@pytest.mark.parametrize("width", [1, 2, 5])
def test_few_or_constant_inputs_have_no_differences(width):
    assert len(close_pairs(np.ones((10, width)), 4)) == 0


def test_exploration_noise_keeps_its_deviation_and_is_correlated(rng):
    settings = PolicySettings(hidden=(), waves=0, output_gain=0, initial_std=0.1)
    actor = SamplingPolicy(PolicyNetwork(Sizes(1, 0, 1), settings, rng, True), 0.8).actor(2000)
    *_, before, now = (np.arctanh(actor.act(np.zeros((2000, 1)), rng))[:, 0] for _ in range(20))
    assert now.std() == pytest.approx(0.1, rel=0.06)
    assert np.corrcoef(before, now)[0, 1] == pytest.approx(0.8, abs=0.03)


def test_every_second_episode_takes_the_likeliest_choices(rng):
    settings = PolicySettings(hidden=(), waves=0, output_gain=0, categorical=True)
    network = PolicyNetwork(Sizes(1, 0, 3), settings, rng, False, ObservationSpec(choices=(3,)))
    actor, varieties = SamplingPolicy(network, 0.8).actor(1), []
    for _ in range(4):
        actor.begin(np.array([0]))
        varieties.append(len({actor.act(np.zeros((1, 1)), rng).argmax() for _ in range(40)}))
    assert varieties == [3, 1, 3, 1]


@pytest.mark.parametrize(("hold", "goals"), [(False, {1, 2, 5}), (True, {2})])
def test_hindsight_successes_moved_and_where_it_must_be_held_came_to_rest(rng, hold, goals):
    places = np.array([0.0, 0, 1, 2, 2, 5])
    steps = episode(np.zeros(5), False)
    inputs = np.zeros((6, 1, 3))
    inputs[:, 0, 1] = places
    buffer = HindsightReplay(Sizes(1, 1, 1), 100, 1, 5)
    buffer.add(steps._replace(inputs=inputs[:-1], next_inputs=inputs[1:]))
    world = SimpleNamespace(sample_tasks=lambda *_: SimpleNamespace(goals=None))
    hindsight = Hindsight(buffer, HindsightSettings(), world, rng)
    rows, drawn, delays = hindsight.successes(2000, GoalRules(0.5, hold=hold), rng)
    assert set(drawn[:, 0]) == goals
    assert (places[rows + delays + 1] == drawn[:, 0]).all()
    assert (places[rows + delays] != drawn[:, 0]).all()
