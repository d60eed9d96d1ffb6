"""The mechanisms of the two reverse curricula, with a pretend learner."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from goal_curriculum import (
    ArchiveGenerator,
    BrownianGenerator,
    BrownianSettings,
    Episodes,
    Sandbox,
    make_world,
)
from goal_curriculum.generators.archive.generator import (
    departure_weights,
    pooled_rates,
    practice_shares,
)
from goal_curriculum.generators.parts.cell_index import CellIndex


def distance(tasks):
    return np.linalg.norm(tasks.starts[:, :2] - tasks.goals, axis=1)


def practise(generator, skill, rounds):
    """Play as a policy whose success fades over one metre at `skill` from the goal."""
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        generator.prepare()
        tasks = generator.propose(400)
        success = distance(tasks) < skill + rng.uniform(-0.5, 0.5, 400)
        generator.update(Episodes.on(tasks, success, 300, success))
    return generator.propose(1000)


@pytest.mark.parametrize(
    "build",
    [
        lambda sandbox: ArchiveGenerator(sandbox, seed=0),
        lambda sandbox: BrownianGenerator(
            sandbox, BrownianSettings(hold_steps=25, new_starts=60, replayed_starts=10), seed=0
        ),
    ],
    ids=["archive", "brownian"],
)
@pytest.mark.slow
def test_starts_follow_the_edge_of_skill_without_seeing_the_test_distribution(build):
    world = make_world("point-maze")
    world.sample_tasks = world.test_tasks = world.starts_from_columns = None
    world.solved_task = make_world("point-maze").solved_task
    generator = build(Sandbox(world))
    for skill in 1, 2, 3:
        tasks = practise(generator, skill, 8)
        assert np.median(distance(tasks)) == pytest.approx(skill, abs=0.4)
        assert (abs(distance(tasks) - skill) < 1).mean() > 0.7
        assert not tasks.starts[:, 2:].any()


def test_brownian_waits_for_a_starts_running_episodes_before_labelling_it(u_maze):
    settings = BrownianSettings(round_steps=1, new_starts=1, pool_size=100)
    generator = BrownianGenerator(Sandbox(u_maze), settings, seed=0)
    generator.prepare()
    tasks = generator.propose(4)
    generator.update(Episodes.on(tasks[:3], True, 10, 1))
    generator.prepare()
    assert len(generator.labelled()) == 0
    generator.update(Episodes.on(tasks[3:], False, 200, 0))
    generator.prepare()
    assert generator.labelled().rates.tolist() == [0.75]
    assert generator.replay.tasks.ids.tolist() == [tasks.ids[0]]


@pytest.mark.slow
def test_brownian_walks_far_when_everything_is_too_easy(u_maze):
    def reach(skill):
        generator = BrownianGenerator(Sandbox(u_maze), BrownianSettings(new_starts=50), seed=0)
        return distance(practise(generator, skill, 2)).mean()

    assert reach(skill=100) > 1 > 0.3 > reach(skill=-1)


def test_pooled_rates_by_hand():
    successes, trials = np.array([4.0, 0, 0]), np.array([4.0, 4, 0])
    rates = pooled_rates(successes, trials, np.array([[0, 1]]), pooling=0.5)
    assert rates == pytest.approx([4.02 / 6.04, 2.02 / 6.04, 0.5])


def test_practice_shares_by_hand():
    shares = practice_shares(np.array([0.5, 0.25, 1, 0]), focus=2, rehearsal=0.2)
    assert shares == pytest.approx([0.8 * 16 / 25 + 0.05, 0.8 * 9 / 25 + 0.05, 0.05, 0.05])


def test_departure_weights_by_hand():
    weights = departure_weights(np.array([2.0, 2, 0]), np.full(3, 3.5), np.array([0.0, 1, 0]))
    assert weights == pytest.approx([1 / 4, 1 / 16, 1e-6], rel=1e-4)


@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_the_cell_index_agrees_with_a_tree_however_the_cells_arrive(dimensions):
    rng = np.random.default_rng(0)
    keys = rng.permutation(np.unique(rng.integers(-3, 3, (400, dimensions)), axis=0))
    whole, pieces = CellIndex(dimensions), CellIndex(dimensions)
    whole.add(whole.hashes(keys))
    for part in np.array_split(keys, 4):
        pieces.add(pieces.hashes(part))
    np.testing.assert_array_equal(whole.neighbours, pieces.neighbours)
    assert sorted(map(tuple, whole.neighbours)) == sorted(KDTree(keys).query_pairs(1.5))
    assert pieces.find(pieces.hashes(np.vstack([keys, keys[:1] + 9]))).tolist() == [
        *range(len(keys)),
        -1,
    ]
