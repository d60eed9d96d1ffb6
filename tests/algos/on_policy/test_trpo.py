import numpy as np
import pytest
import torch

from goal_curriculum.algos.buffers.reservoir import Reservoir
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.algos.on_policy.natural_gradient import flatten
from goal_curriculum.algos.on_policy.settings import TrpoSettings
from goal_curriculum.algos.on_policy.trpo import MAX_BACKTRACKS, Trpo
from goal_curriculum.core.learning import TrainingSetup, Transitions
from goal_curriculum.core.protocols import Sizes
from goal_curriculum.core.rules import GoalRules, RewardSettings

SHAPE = (4, 512)


def learner(std="fixed", reward=None, **settings):
    network = PolicySettings(hidden=(16,), std=std, waves=0, normalise=False)
    policy = PolicyNetwork(Sizes(1, 1, 1), network, np.random.default_rng(0))
    setup = TrainingSetup(
        None, GoalRules(1, reward or RewardSettings()), SHAPE[1], np.random.SeedSequence(0)
    )
    return Trpo(policy, TrpoSettings(**settings), setup)


def bandit_batch(policy, rng):
    """One-step episodes in which the best action is half the first input."""
    inputs = rng.uniform(-1, 1, (*SHAPE, 3)).astype(np.float32)
    actions = policy.act(inputs, rng)
    rewards = -np.square(actions[..., 0] - inputs[..., 0] / 2).astype(float)
    ended, clock = np.ones(SHAPE, dtype=bool), np.zeros(SHAPE, dtype=int)
    return Transitions(
        inputs,
        actions,
        rewards,
        inputs.copy(),
        ended,
        ~ended,
        ~ended,
        clock,
        rewards,
        ended,
        inputs[..., :0],
        rewards + np.nan,
    )


@pytest.mark.slow
@pytest.mark.parametrize("std", ["fixed", "learned", "state"])
@pytest.mark.parametrize("baseline", ["mlp", "linear", "constant"])
def test_learns_a_bandit_inside_the_trust_region(baseline, std):
    trpo, rng = learner(std, baseline=baseline), np.random.default_rng(0)
    history = [trpo.update(bandit_batch(trpo.policy, rng)) for _ in range(20)]
    inputs = rng.uniform(-1, 1, (200, 3)).astype(np.float32)
    assert np.abs(trpo.policy.act(inputs)[:, 0] - inputs[:, 0] / 2).mean() < 0.15  # 0.25 untrained.
    assert all(0 < step["kl"] <= 0.02 and step["surrogate_gain"] > 0 for step in history)
    assert history[-1]["action_std"] == 1 if std == "fixed" else history[-1]["action_std"] < 0.3


@pytest.mark.parametrize("advantage", [0.0, np.nan])
def test_a_failed_line_search_restores_the_policy(advantage):
    trpo = learner(mean_penalty=0)
    before = flatten(trpo.policy.parameters()).clone()
    report = trpo.improve_policy(torch.ones(8, 3), torch.ones(8, 1), torch.full((8,), advantage))
    assert (report["backtracks"], report["kl"]) == (MAX_BACKTRACKS, 0)
    assert torch.equal(flatten(trpo.policy.parameters()), before)


def test_without_advantages_the_penalty_pulls_the_mean_towards_zero():
    trpo, inputs = learner(), torch.zeros(64, 3)
    trpo.policy.mean[-1].bias.data.fill_(5.0)
    report = trpo.improve_policy(inputs, torch.full((64, 1), 5.0), torch.zeros(64))
    (mean,) = trpo.policy.act(inputs.numpy()[0])
    assert mean == pytest.approx(5 - np.sqrt(2 * 0.02), abs=0.01)  # KL = Δμ² / 2
    assert report["surrogate_gain"] == pytest.approx(0.015 * (25 - mean**2), rel=1e-3)


def test_diverged_steps_have_no_effect_on_anything_learned():
    snapshots = []
    for junk in 0.0, 1e6:
        trpo = learner()
        batch = bandit_batch(trpo.policy, np.random.default_rng(0))
        batch.terminated[:3] = False
        batch.diverged[2, :9] = batch.truncated[2, :9] = True
        for column in batch.inputs, batch.actions, batch.rewards, batch.next_inputs:
            column[2, :9] = junk
        trpo.update(batch)
        snapshots.append(trpo.snapshot())
    np.testing.assert_equal(*snapshots)


@pytest.mark.parametrize(("ending", "mean_return"), [("terminated", 0.0), ("truncated", 5.0)])
def test_time_limits_bootstrap_and_terminations_do_not(ending, mean_return):
    trpo = learner(baseline="constant", discount=0.5)
    trpo.baseline.value = 10.0
    batch = bandit_batch(trpo.policy, np.random.default_rng(0))
    batch.rewards[:] = batch.terminated[:] = 0
    getattr(batch, ending)[:] = True
    trpo.update(batch)
    assert trpo.baseline.value == mean_return


def test_waves_are_sines_and_cosines_of_the_achieved_goal():
    policy = PolicyNetwork(Sizes(1, 2, 1), PolicySettings(waves=1), np.random.default_rng(0))
    policy.frequencies[:] = torch.tensor([[1.0], [2.0]])
    features = policy.features(np.array([[9, 0.5, 0.25, 7, 8]], dtype=np.float32))
    assert features[0].tolist() == pytest.approx([9, 0.5, 0.25, 7, 8, np.sin(1), np.cos(1)])


@pytest.mark.parametrize(
    ("reward", "expected"),
    [({"goal_weight": 8}, 1.0), ({"distance_weight": 1}, 0.0), ({"terminate_at_goal": False}, 0.0)],
)
def test_steps_to_go_stand_in_for_the_critic_where_only_arriving_pays(reward, expected):
    trpo = learner(reward=RewardSettings(**reward), discount=0.5)
    batch = bandit_batch(trpo.policy, np.random.default_rng(0))
    steps = np.where(np.arange(SHAPE[1]) == 0, 2.0, np.nan) + np.zeros(SHAPE)
    cut = batch._replace(
        rewards=np.zeros(SHAPE),
        terminated=batch.truncated,
        truncated=batch.terminated,
        steps_to_go=steps,
    )
    latents = trpo.policy.features(batch.inputs.reshape(-1, 3))
    returns = trpo.estimate(cut, latents, 1.0).returns.reshape(SHAPE)
    assert (returns[:, 0] == expected).all() and not returns[:, 1:].any()


def test_an_action_is_held_from_each_episodes_start_and_is_learned_from_once(monkeypatch):
    trpo, rng, inputs = learner(action_hold=3), np.random.default_rng(0), np.zeros((SHAPE[1], 3))
    actions = []
    for step in range(5):
        trpo.explorer.begin([1] if step == 1 else [])
        actions.append(trpo.explorer.act(inputs, rng)[:2, 0])
    assert (np.diff(actions, axis=0).T != 0).tolist() == [[0, 0, 1, 0], [1, 0, 0, 1]]

    monkeypatch.setattr(trpo, "improve_policy", lambda inputs, actions, _: {"rows": actions})
    batch = bandit_batch(trpo.policy, rng)._replace(episode_step=np.indices(SHAPE)[0])
    np.testing.assert_array_equal(trpo.update(batch)["rows"], batch.actions[[0, 3]].reshape(-1, 1))


def test_anchors_keep_the_values_and_actions_where_practice_has_left():
    def drift(anchors):
        trpo, rng = learner(anchors=anchors, value_minibatch=128), np.random.default_rng(0)
        left, seen = np.array([[-1.0, 0, 0]], dtype=np.float32), []
        for place, reward in [(-1, 1), (-1, 1), (-1, 1), (1, -3), (1, -3), (1, -3)]:
            inputs = np.zeros((*SHAPE, 3), dtype=np.float32) + np.float32([place, 0, 0])
            actions = trpo.policy.act(inputs, rng)
            rewards = reward + (place > 0) * actions[..., 0].astype(float)
            batch = bandit_batch(trpo.policy, rng)
            trpo.update(batch._replace(inputs=inputs, actions=actions, rewards=rewards))
            seen.append([trpo.values(left)[0], trpo.policy.act(left)[0, 0]])
        return np.abs(np.subtract(seen[-1], seen[2]))

    assert (drift(1024) < 0.5 * drift(0)).all()


def test_a_reservoir_is_an_even_sample_of_all_its_rows():
    reservoir, rng = Reservoir(1000, 1), np.random.default_rng(0)
    for rows in np.array_split(np.arange(10_000.0)[:, None], 33):
        reservoir.add(rows, rng)
    assert len(np.unique(reservoir.rows)) == 1000
    assert np.abs(np.histogram(reservoir.rows, 4, (0, 10_000))[0] - 250).max() < 40
