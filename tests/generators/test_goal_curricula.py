"""The mechanisms of the goal curricula, with a pretend learner that succeeds within a radius."""

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from goal_curriculum import (
    AlpGmmGenerator,
    ArchiveGenerator,
    ArchiveSettings,
    Episodes,
    SaggRiacGenerator,
    SaggRiacSettings,
    Sandbox,
    Tasks,
    make_world,
)
from goal_curriculum.generators.goal_gan import GoalGanGenerator, GoalGanSettings
from goal_curriculum.generators.learning_progress.alp_gmm import absolute_progress
from goal_curriculum.generators.learning_progress.mixtures import fit_mixture
from goal_curriculum.generators.learning_progress.sagg_riac import interest
from goal_curriculum.generators.lsgan import (
    Network,
    discriminator_loss,
    generator_loss,
)

BOX = (-5, -5), (5, 5)


def practise(generator, chance, rounds, count=600):
    """Play where `chance(goals, round)` is the probability of success. Returns further goals."""
    rng = np.random.default_rng(0)
    for number in range(rounds):
        generator.prepare()
        tasks = generator.propose(count)
        success = rng.random(count) < chance(tasks.goals, number)
        generator.update(Episodes.on(tasks, success, 200, success))
    generator.prepare()
    return generator.propose(1000).goals


def radii(goals):
    return np.linalg.norm(goals, axis=1)


@pytest.mark.slow
def test_the_gan_moves_to_the_good_band_and_follows_it():
    settings = GoalGanSettings(replayed_tasks=0, goal_noise=0.3, gan_iterations=100)
    generator = GoalGanGenerator(BOX, settings, seed=0)
    for skill in 2, 3.5:

        def chance(goals, _, skill=skill):
            return np.clip(0.5 + (skill - radii(goals)) / 1.5, 0, 1)

        distances = radii(practise(generator, chance, 6))
        assert (abs(distances - skill) < 0.75).mean() > 0.55  # Of the box, 0.19 and 0.33 are.


@pytest.mark.slow
def test_a_gan_with_no_good_goal_returns_to_where_the_policy_goes(idle, u_maze):
    settings = GoalGanSettings(goal_noise=0.3, gan_iterations=100)
    generator = GoalGanGenerator(BOX, settings, 0, Sandbox(u_maze, idle))
    assert np.median(radii(practise(generator, lambda *_: 0, 4))) < 1


def test_the_gans_losses_and_first_step_by_hand():
    real, drawn = torch.tensor([0.5, 0.5]), torch.tensor([0.0, -1.0])
    assert discriminator_loss(real, torch.tensor([1.0, 0.0]), drawn) == (0.25 + 2.25 + 1) / 4
    assert generator_loss(drawn) == (1 + 4) / 2
    network = Network([1, 1], 0.0, np.random.default_rng(0))
    network.descend(2 * network(torch.zeros(1, 1)).sum())
    assert network.weights[1].item() == pytest.approx(-1e-3 * 2 / np.sqrt(0.9 + 0.4))


def changing_on_the_right(goals, number):
    """Solved on the left, hopeless in the middle; on the right, solved every other round."""
    return np.select([goals[:, 0] < 0, goals[:, 0] > 3], [1, number % 2], 0)


def test_sagg_riac_splits_off_the_region_that_changes_and_draws_from_it():
    settings = SaggRiacSettings(region_size=100, window=40, learn_from_ends=False)
    generator = SaggRiacGenerator(BOX, settings, seed=0)
    goals = practise(generator, changing_on_the_right, 24, count=100)
    assert (goals[:, 0] > 3).mean() > 0.4  # Of the box, 0.2 is.
    assert len(generator.regions) > 10
    assert np.ptp(generator.regions, axis=1).prod(axis=1).sum() == pytest.approx(100)


def test_interest_compares_the_halves_of_the_window_whatever_the_regions_age():
    assert interest(np.array([0, 0, 1, 1]), 100) == 0.5
    assert interest(np.array([1] * 500 + [1, 0, 0, 0]), 4) == 0.25
    assert interest(np.array([0, 1, 1]), 100) == interest(np.array([1]), 100) == 0


def test_sagg_riac_counts_ends_as_reached_unless_they_are_outside_or_unknown():
    generator = SaggRiacGenerator(BOX, seed=0)
    ends = np.array([[1, 1], [9, 0], [np.nan, np.nan]])
    generator.update(Episodes.on(Tasks.of(goals=np.full((3, 2), 4)), False, 1, 0, ends))
    assert generator.snapshot()["outcomes"].tolist() == [[4, 4, 0], [1, 1, 1], [4, 4, 0], [4, 4, 0]]


def test_alp_gmm_draws_where_returns_change():
    goals = practise(AlpGmmGenerator(BOX, seed=0), changing_on_the_right, 8, count=250)
    assert (goals[:, 0] > 3).mean() > 0.6


def test_progress_is_measured_against_the_nearest_earlier_goal():
    history = np.array([[0.0, 0.2], [10.0, 1.0]])
    new = np.array([[4.0, 0.5], [5.0, 0.9], [9.0, 0.0]])
    np.testing.assert_allclose(absolute_progress(history, new), [0.3, 0.4, 1.0])
    np.testing.assert_allclose(absolute_progress(history[:0], new), [0.0, 0.4, 0.9])


def test_a_fitted_mixture_recovers_its_source_and_agrees_with_scipy():
    rng, covariance = np.random.default_rng(0), [[1, 0.8], [0.8, 1]]
    points = np.vstack(
        [rng.multivariate_normal([0, 0], covariance, 600), rng.normal(8, 1, (300, 2))]
    )
    fits = [fit_mixture(points, count, rng) for count in (1, 2, 6)]
    best = min(fits, key=lambda fit: fit.aic(points))
    best = best[np.argsort(best.means[:, 0])]
    np.testing.assert_allclose(best.weights, [2 / 3, 1 / 3], atol=0.01)
    np.testing.assert_allclose(best.covariances, [covariance, np.eye(2)], atol=0.2)
    density = sum(
        weight * multivariate_normal(mean, spread).pdf(points)
        for weight, mean, spread in zip(*best.columns().values(), strict=True)
    )
    assert best.aic(points) == pytest.approx(2 * 11 - 2 * np.log(density).sum())


def test_the_archive_finds_the_slab_without_being_told_and_follows_the_edge_of_skill():
    world, told = make_world("point-nd"), make_world("point-nd")
    world.sample_tasks = world.test_tasks = world.feasible_goals = None
    world.valid_starts = lambda states: np.ones(len(states), dtype=bool)
    generator = ArchiveGenerator(
        Sandbox(world), ArchiveSettings(cell_size=0.8), 0, world.goal_bounds
    )
    for skill in 1.5, 3.5:
        goals = practise(
            generator, lambda goals, _, s=skill: np.clip(0.5 + s - radii(goals), 0, 1), 8
        )
        assert told.feasible_goals(goals).all()
        assert np.median(radii(goals)) == pytest.approx(skill, abs=0.4)
