"""The returns that self-imitation keeps for its stored steps."""

import numpy as np

from goal_curriculum.algos.buffers.step_ring import StepRing
from goal_curriculum.algos.on_policy import self_imitation
from goal_curriculum.algos.on_policy.self_imitation import SelfImitation
from goal_curriculum.algos.returns import episode_returns
from goal_curriculum.core.learning import Transitions

STEPS, SIMULATIONS, BATCH = 200, 3, 5


def random_steps(seed):
    rng, shape = np.random.default_rng(seed), (STEPS, SIMULATIONS)
    ended = (rng.random(shape) < 0.1) | (np.arange(STEPS)[:, None] % 20 == 19)
    clock = np.zeros(shape, dtype=int)
    for t in range(1, STEPS):
        clock[t] = np.where(ended[t - 1], 0, clock[t - 1] + 1)
    blank, never = np.zeros((*shape, 1)), np.zeros(shape, dtype=bool)
    rewards, cut = rng.random(shape), never.copy()
    return Transitions(
        blank,
        blank,
        rewards,
        blank,
        ended,
        cut,
        never.copy(),
        clock,
        rewards,
        never,
        blank,
        rewards + np.nan,
    )


def stored_returns(steps):
    store = SelfImitation(None, None, StepRing(STEPS * SIMULATIONS, SIMULATIONS, BATCH, 3))
    for first in range(0, STEPS, BATCH):
        batch = Transitions(*(column[first : first + BATCH] for column in steps))
        store.add(batch, 0.9, lambda inputs: np.zeros(len(inputs)))
    return store.ring.columns["returns"]


def test_returns_reach_back_across_batches():
    for steps in map(random_steps, range(5)):
        expected = episode_returns(steps.rewards, steps.terminated, 0.9)
        np.testing.assert_allclose(stored_returns(steps), expected, equal_nan=False)


def test_a_diverged_episode_has_no_return_and_is_not_gone_over_again(monkeypatch):
    steps, lengths = random_steps(0), []
    steps.terminated[19, 0], steps.truncated[19, 0], steps.diverged[19, 0] = False, True, True

    def counted(rewards, *rest):
        lengths.append(len(rewards))
        return episode_returns(rewards, *rest)

    monkeypatch.setattr(self_imitation, "episode_returns", counted)
    missing = np.isnan(stored_returns(steps))
    assert missing[19 - steps.episode_step[19, 0] : 20, 0].all()
    assert missing.sum() == steps.episode_step[19, 0] + 1
    assert max(lengths) <= 20
