import numpy as np
import pytest
import torch

from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.algos.on_policy.natural_gradient import flatten
from goal_curriculum.algos.on_policy.settings import TrpoSettings
from goal_curriculum.algos.on_policy.trpo import MAX_BACKTRACKS, Trpo
from goal_curriculum.core.learning import TrainingSetup, Transitions
from goal_curriculum.core.protocols import Sizes
from goal_curriculum.core.rules import GoalRules

SHAPE = (4, 512)


def learner(std="fixed", **settings):
    network = PolicySettings(hidden=(16,), std=std, waves=0, normalise=False)
    policy = PolicyNetwork(Sizes(1, 1, 1), network, np.random.default_rng(0))
    setup = TrainingSetup(None, GoalRules(1), SHAPE[1], np.random.SeedSequence(0))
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
