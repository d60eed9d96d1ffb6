import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Normal, kl_divergence

from goal_curriculum.algos.networks.distributions import Gaussian
from goal_curriculum.algos.networks.layers import Normaliser
from goal_curriculum.algos.on_policy.baselines import (
    BoundedBaseline,
    ConstantBaseline,
    LinearBaseline,
    MlpBaseline,
)
from goal_curriculum.algos.on_policy.natural_gradient import (
    conjugate_gradient,
    fisher_product,
    trust_region_step,
)
from goal_curriculum.algos.returns import explained_variance, gae, relative_advantages


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        # δ = 1, 2.5, 4 and γλ = 0.25; a termination at the middle step makes its δ 0.
        (None, [1.875, 3.5, 4]),
        ("terminated", [1, 0, 4]),
        ("truncated", [1.625, 2.5, 4]),
        ("diverged", [1, 0, 4]),
    ],
)
def test_gae_by_hand(ending, expected):
    rewards, values, next_values = np.array([[1.0, 2, 3], [1, 2, 3], [2, 5, 8]])[..., None]
    ends = {
        name: np.array([[False], [name == ending], [False]])
        for name in ("terminated", "truncated", "diverged")
    }
    advantages = gae(rewards, values, next_values, **ends, discount=0.5, gae_lambda=0.5)
    assert advantages.ravel().tolist() == expected


@given(st.integers(0, 1000), st.floats(0, 1))
def test_gae_at_lambda_one_is_the_return_less_the_value(seed, discount):
    rewards, values = np.random.default_rng(seed).normal(size=(2, 9, 1))
    last, never = np.arange(9)[:, None] == 8, np.zeros((9, 1), dtype=bool)
    advantages = gae(
        rewards, values, np.roll(values, -1), last, never, never, discount=discount, gae_lambda=1
    )
    returns = [np.polyval(rewards[t:, 0][::-1], discount) for t in range(9)]
    np.testing.assert_allclose(advantages[:, 0], returns - values[:, 0], atol=1e-12)


def test_explained_variance_by_hand():
    assert explained_variance(np.array([0.0, 1.0]), np.array([0.0, 2.0])) == 0.75
    assert explained_variance(np.array([0.0, 1.0]), np.zeros(2)) == 0


@given(st.integers(0, 1000))
def test_gaussian_matches_torchs(seed):
    *parts, actions = torch.tensor(np.random.default_rng(seed).normal(size=(5, 6, 3)))
    ours, other = Gaussian(*parts[:2]), Gaussian(*parts[2:])
    theirs, their_other = (Normal(g.mean, g.log_std.exp()) for g in (ours, other))
    torch.testing.assert_close(ours.log_prob(actions), theirs.log_prob(actions).sum(-1))
    torch.testing.assert_close(ours.kl_to(other), kl_divergence(theirs, their_other).sum(-1))


def test_fisher_matrix_of_a_gaussian_by_hand():
    # For the parameters (μ, log σ) it is diag(1 / σ², 2).
    mean, log_std = (torch.tensor([[x]], requires_grad=True) for x in (0.3, float(np.log(0.5))))
    fisher = fisher_product(Gaussian(mean, log_std), [mean, log_std], damping=0.1)
    assert fisher(torch.tensor([1.0, 3.0])).tolist() == pytest.approx([4.1, 6.3])


@given(st.integers(0, 1000), st.sampled_from([1e-8, 1.0]))
def test_conjugate_gradient_solves_and_the_step_meets_the_bound(seed, size):
    rng = np.random.default_rng(seed)
    root, target = torch.tensor(rng.normal(size=(5, 5))), torch.tensor(rng.normal(size=5))
    matrix = root @ root.T + torch.eye(5)
    solution = conjugate_gradient(matrix.matmul, size * target, 10) / size
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, target), atol=1e-4, rtol=0)
    step = trust_region_step(solution, matrix.matmul, 0.02)
    assert 0.5 * step @ matrix @ step == pytest.approx(0.02)


def test_conjugate_gradient_of_zero_is_zero():
    assert conjugate_gradient(lambda v: v, torch.zeros(3), 10).tolist() == [0, 0, 0]


def test_normaliser_pools_batches_and_spares_constant_inputs():
    rows = np.random.default_rng(0).normal([5, -1, 3], [2, 0.5, 0], (100, 3))
    normaliser = Normaliser(3)
    for part in np.split(rows, [1, 30]):
        normaliser.update(torch.tensor(part))
    np.testing.assert_allclose(normaliser.variance, rows.var(axis=0), atol=1e-12)
    scaled = normaliser(torch.tensor(rows)).numpy()
    np.testing.assert_allclose(scaled.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(scaled.std(axis=0), [1, 1, 0], atol=1e-6)


def fitted(baseline, returns_of):
    rng = np.random.default_rng(0)
    inputs = torch.tensor(rng.normal(size=(1000, 1)), dtype=torch.float32).repeat(1, 2)
    clock = torch.tensor(rng.integers(500, size=1000))
    assert not baseline.predict(inputs, clock).any()
    returns = returns_of(inputs[:, 0], clock / 100)
    baseline.fit(inputs, clock, returns, epochs=50, pace=1.0)
    return baseline.predict(inputs, clock).numpy(), returns.numpy()


def test_linear_baseline_recovers_a_polynomial_from_repeated_inputs():
    predicted, returns = fitted(LinearBaseline(2), lambda x, t: 1 + x - 2 * x**2 + 0.1 * t**3)
    np.testing.assert_allclose(predicted, returns, atol=1e-3)


def test_mlp_baseline_fits_a_kink():
    baseline = MlpBaseline([2, 32], "relu", 1e-2, np.random.default_rng(0))
    assert explained_variance(*fitted(baseline, lambda x, t: x.abs())) > 0.98


def test_constant_baseline_is_the_mean_return():
    predicted, returns = fitted(ConstantBaseline(), lambda x, t: x + 3)
    np.testing.assert_allclose(predicted, returns.mean(), rtol=1e-5)


def test_relative_advantages_by_hand():
    scaled = relative_advantages(np.array([0.2, 0.02, 0.1]), np.array([0.9, 0, -5]), floor=0.1)
    np.testing.assert_allclose(scaled, [0.2, 0.2, 1])


def test_a_bounded_baseline_resolves_small_values_and_never_passes_the_top():
    baseline = BoundedBaseline(2.0, [3, 16], "relu", 0.02, np.random.default_rng(0))
    inputs, clock = torch.eye(3), torch.zeros(3)
    assert baseline.predict(inputs, clock).max() < 0.1
    baseline.fit(inputs, clock, torch.tensor([0.01, 0.02, 2.5]), epochs=400, pace=1.0)
    values = baseline.predict(inputs, clock).numpy()
    np.testing.assert_allclose(values, [0.01, 0.02, 2], rtol=0.05)
    assert values.max() <= 2
