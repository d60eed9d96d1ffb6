"""The learners' equations, against cases worked by hand and independent implementations."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from goal_curriculum.algos.imitation import gail
from goal_curriculum.algos.networks.distributions import Categorical, Gaussian
from goal_curriculum.algos.off_policy import acer
from goal_curriculum.algos.on_policy import bgpo, copos, objectives
from goal_curriculum.algos.on_policy.clip_ranges import (
    categorical_range,
    gaussian_range,
    kl_for_clip,
)
from goal_curriculum.algos.on_policy.natural_gradient import output_change
from goal_curriculum.algos.on_policy.self_imitation import imitation_loss
from goal_curriculum.algos.returns import discounted_returns, episode_returns, retrace_returns
from goal_curriculum.algos.schedules import averaging_share, scheduled_share


def T(*values):
    return torch.tensor(values, dtype=torch.float64)


def near(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(np.asarray(actual), expected, atol=tolerance)


OBJECTIVES = {
    "clip": lambda r, a, k: objectives.clipped(r, a, 0.8, 1.2),
    "rollback": lambda r, a, k: objectives.rolled_back(r, a, 0.2, 0.3),
    "trust_region": lambda r, a, k: objectives.in_trust_region(r, a, k, 0.035),
    "trust_region_rollback": lambda r, a, k: objectives.in_trust_region(r, a, k, 0.03, 0.05),
    "truly": lambda r, a, k: objectives.truly(r, a, k, 0.03, 5.0),
}


@pytest.mark.parametrize(
    ("name", "ratio", "advantage", "kl", "value", "slope"),
    [
        *((name, 1.0, a, 0.0, a, a) for name in OBJECTIVES for a in (2.0, -2.0)),
        ("clip", 1.5, 1, 0, 1.2, 0),
        ("clip", 0.5, -1, 0, -0.8, 0),
        ("clip", 0.5, 1, 0, 0.5, 1),
        ("rollback", 1.5, 1, 0, 1.11, -0.3),
        ("rollback", 0.5, -1, 0, -0.89, 0.3),
        ("rollback", 1.5, -1, 0, -1.5, -1),
        ("truly", 1.5, 1, 0.05, 1.25, 1),
        ("truly", 1.5, 1, 0.01, 1.5, 1),
        ("truly", 0.5, 1, 0.05, 0.5, 1),
        ("trust_region", 1.5, 1, 0.05, 1.5, 0),
        ("trust_region_rollback", 1.5, 1, 0.05, 1.5, -0.05),
    ],
)
def test_objectives_and_their_slopes_in_the_ratio(name, ratio, advantage, kl, value, slope):
    ratios = T(ratio).requires_grad_()
    result = OBJECTIVES[name](ratios, T(advantage), T(kl))
    near([result.item(), torch.autograd.grad(result, ratios)[0].item()], [value, slope])


def test_surreals_penalty_and_the_adaptation_that_keeps_to_its_limits():
    near(objectives.surreal_penalty(T(0.04), 1.0, 0.015), [0.065])
    weights = [objectives.adapted(1.0, kl, 0.015, 2, 1.5, (0.1, 35)) for kl in (0.04, 0.02, 0.005)]
    near(weights, [1.5, 1, 1 / 1.5])
    assert objectives.adapted(30, 0.04, 0.015, 2, 1.5, (0.1, 35)) == 35


def test_the_clipped_value_loss_takes_the_worse_error():
    near(objectives.clipped_value_loss(T(1, -1), T(0, 0), T(1, 1), 0.2), (0.64 + 4) / 4)


def test_trgppos_ranges():
    one = [[0.8489, 0.7457, 0.3919, 0.1297], [1.2018, 1.2542, 1.7655, 3.4806]]
    near(gaussian_range(T(0, 1, 2, 3), 1, 0.03), one, 1e-3)
    six = [[0.6607, 0.5291, 0.1431], [1.5442, 1.7779, 4.8816]]
    near(gaussian_range(T(0, 1, 2), 6, 0.03), six, 1e-3)
    choices = [[0.9012, 0.7587, 0.4238, 0.0188], [1.0640, 1.2413, 1.8890, 5.6143]]
    near(categorical_range(T(0.9, 0.5, 0.1, 0.01), 0.03), choices, 1e-3)
    for actions, kl, low in (1, 0.029544, 0.85), (2, 0.015655, 0.8421), (6, 0.005430, 0.8364):
        near(kl_for_clip(0.2, actions), kl, 1e-6)
        near(gaussian_range(T(0), actions, kl)[:, 0], [low, 1.2], 1e-3)


@given(st.floats(0.002, 0.1), st.integers(1, 8))
def test_trgppos_range_holds_one_and_widens_for_less_likely_actions(max_kl, actions):
    unlikelier = (
        gaussian_range(T(1, 2, 3, 4), actions, max_kl),
        categorical_range(T(0.9, 0.5, 0.1, 0.01), max_kl),
    )
    for low, high in unlikelier:
        assert ((low < 1) & (high > 1)).all()
        assert (low.diff() <= 0).all()
        assert (high.diff() > 0).all()


@pytest.mark.parametrize(
    ("loss", "expected"),
    [(0.005, [6.080, 0.930, 0.1412, 0.9950]), (0.1, [7.779, 0, 0.1139, 0.9413])],
)
def test_copos_from_a_unit_normal_under_the_advantage_a_less_half_its_square(loss, expected):
    old, change = Gaussian(T([0]), T([0])), Gaussian(T([1]), T([-0.5]))
    eta = copos.kl_multiplier(old, change, 0.01, loss)
    omega = copos.entropy_multiplier(old, change, eta, loss)
    new = copos.tilted(old, change, eta, omega)
    near([eta, omega, new.mean.item(), new.log_std.exp().item()], expected, 2e-3)


def test_copos_minimises_the_dual_for_choices():
    logits, rates = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 20, 4)))
    old, change = Categorical(logits, (4,)), Categorical(rates + logits, (4,))

    def dual(x):
        eta, omega = x
        spread = (
            ((eta * old.log_probabilities() + change.logits) / (eta + omega)).logsumexp(-1).mean()
        )
        return float(eta * 0.01 - omega * (old.entropy().mean() - 0.001) + (eta + omega) * spread)

    best = minimize(dual, [5, 1], method="Nelder-Mead", options={"xatol": 1e-6, "fatol": 1e-12}).x
    eta = copos.kl_multiplier(old, change, 0.01, 0.001)
    near([eta, copos.entropy_multiplier(old, change, eta, 0.001)], best, 2e-3)


def test_the_change_of_outputs_along_a_direction():
    weights = T(2, 3).requires_grad_()
    near(
        output_change(torch.stack([weights.prod(), weights[0] ** 2]), [weights], T(1, 10)), [23, 4]
    )


def test_mirror_steps():
    weights, move = T(1, -2), 0.1 * T(0.5, 0.5)
    for p, expected in (2, [0.95, -2.05]), (1.5, [0.92882, -2.07295]), (3, [0.95222, -2.03793]):
        near(bgpo.lp_step(weights, move, p), expected, 1e-5)
    near(bgpo.kl_step(weights, move), [0.93448, -2.06552], 1e-5)
    near(bgpo.diag_step(weights, move, 0.001 * T(0.25, 0.25), 1), [0.9, -2.1])  # The first is λ.
    near(bgpo.link_function(T(0, 0), 3), [0, 0])


@given(st.floats(0, 1))
def test_with_exact_gradients_the_corrected_estimate_is_exact(fresh):
    before, now = T(1, 2), T(-3, 5)
    near(bgpo.next_estimate(-before, now, now - before, fresh), -now)


def test_acers_returns_and_projection():
    rewards, ends, q, v = np.array([[0.0, 1], [9, 0], [9, 0.4], [9, 0.5]])[..., None]
    known = rewards, ends, np.array([[True], [False]]), q, v
    near(retrace_returns(*known, np.full((2, 1), 0.25**0.5), 0.9)[:, 0], [0.72, 1])
    near(retrace_returns(*known, np.ones((2, 1)), 0.9)[:, 0], [0.99, 1])
    projected = acer.projected(T([2, 0], [0.5, 0], [2, 0]), T([1, 1], [1, 1], [0, 0]), 1.0)
    near(projected, [[1.5, -0.5], [0.5, 0], [2, 0]])


def test_self_imitation_raises_only_what_went_better_than_expected():
    log_prob, bonus, values = (T(0, 0).requires_grad_() for _ in range(3))
    loss, surplus = imitation_loss(log_prob, bonus, values, T(-1, 0.5), T(1, 1))
    near(surplus, [0, 0.5])
    slopes = torch.autograd.grad(-64 * loss, [log_prob, bonus, values])
    near(torch.stack(slopes), [[0, 0.5], [0, 1], [0, 0.0025]])


def test_returns_are_known_only_once_their_episode_has_ended():
    returns = episode_returns(np.array([[1.0], [2], [3]]), np.array([[0], [1], [0]]) > 0, 0.5)
    near(returns[:, 0], [2, 2, np.nan])


def test_an_options_target_sums_the_rewards_that_it_had_left():
    rewards, goes_on, afterwards = np.array([[1.0, 2, 4], [1, 0, 1], [99, 8, 2]])[..., None]
    near(discounted_returns(rewards, goes_on > 0, afterwards, 0.5)[:, 0], [4, 6, 5])


def test_stein_directions_and_the_imitation_reward():
    near(gail.stein_directions(T([1, 2]), T([3, 4])), [[3, 4]])
    near(gail.stein_directions(T([0], [1]), T([0], [0])), [[-0.2441], [0.2441]])
    near([gail.imitation_rewards(T([0]), form) for form in ("bonus", "cost")], np.log([[2], [0.5]]))
    undecided = torch.zeros(3, 2)
    near(gail.log_likelihood(undecided, undecided, "sum"), (0.001 - 12) * math.log(2))
    near(gail.log_likelihood(undecided, undecided, "logsumexp"), (0.001 - 4) * math.log(2))


@given(st.integers(0, 1000))
def test_the_categorical_agrees_with_torchs(seed):
    rng = np.random.default_rng(seed)
    logits = torch.from_numpy(rng.normal(size=(2, 6, 5)))
    ours, other = (Categorical(each, (3, 2)) for each in logits)
    actions = torch.from_numpy(ours.draw(rng))
    kind = torch.distributions.OneHotCategorical
    groups = [[kind(logits=each[:, part]) for each in logits] for part in (slice(3), slice(3, 5))]
    taken = zip(groups, actions.split((3, 2), -1), strict=True)
    near(ours.log_prob(actions), sum(p.log_prob(action) for (p, _), action in taken))
    near(ours.entropy(), sum(p.entropy() for p, _ in groups))
    near(ours.kl_to(other), sum(torch.distributions.kl_divergence(*pair) for pair in groups))


def test_choices_are_drawn_as_often_as_their_chances():
    choices = Categorical(T(0.7, 0.2, 0.1).log().expand(20_000, 3), (3,))
    near(choices.draw(np.random.default_rng(0)).mean(axis=0), [0.7, 0.2, 0.1], 0.01)
    near(choices.draw(None).mean(axis=0), [1, 0, 0])


def test_schedules_and_averaging():
    shares = [scheduled_share(name, 1 / 3, 0.1) for name in ("constant", "linear", "cosine")]
    near(shares, [1, 0.7, 0.775])
    assert scheduled_share("linear", 2.0, 0.1) == 0.1
    assert [averaging_share(n, 10) for n in (1, 9, 1000)] == [1, 0.5, 0.1]
