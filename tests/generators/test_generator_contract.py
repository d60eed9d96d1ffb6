"""What holds for every registered generator, and for each mode of the published one."""

from pathlib import Path

import numpy as np
import pytest

from goal_curriculum import Episodes, Sandbox
from goal_curriculum.core.snapshots import load_snapshot, save_snapshot
from goal_curriculum.experiments.registry import GENERATORS

QUICK = {
    "brownian": {"round_steps": 2000, "pool_size": 400, "new_starts": 20, "escape_horizons": 1}
}
CASES = [(name, {}) for name in GENERATORS] + [
    ("list", {"replace": False}),
    ("brownian", {"origins": "all_previous", "replay": "progress", "filter_steps": 3}),
    ("brownian", {"origins": "on_policy", "labels": "fresh", "noise": "gaussian"}),
    ("brownian", {"kill_radius": 1e-9, "label_episodes": 100, "keep_velocity": True}),
]


@pytest.fixture(params=CASES, ids=lambda case: "-".join([case[0], *case[1]]))
def build(request, u_maze, homing):
    name, changes = request.param
    entry = GENERATORS[name]

    def generator_and_sandbox(seed):
        sandbox = Sandbox(u_maze, homing)
        settings = entry.settings(**QUICK.get(name, {}) | changes)
        return entry.build(sandbox, settings, seed), sandbox

    return generator_and_sandbox


def play(generator, sandbox, success_rate, rounds):
    """Yield each round's tasks. The last few episodes of a round never end."""
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        limit = sum(sandbox.steps.values()) + generator.planned_steps()
        generator.prepare()
        assert sum(sandbox.steps.values()) <= limit
        tasks = generator.propose(64)
        generator.update(Episodes.on(tasks[:62], rng.random(62) < success_rate, 200, 0))
        yield tasks


@pytest.mark.parametrize("success_rate", [0, 0.5, 1], ids=["hopeless", "learning", "mastered"])
def test_never_starves_and_keeps_to_its_planned_steps(build, u_maze, success_rate):
    generator, sandbox = build(0)
    generator.update(Episodes.none())
    for tasks in play(generator, sandbox, success_rate, 5):
        assert len(tasks) == 64
        assert u_maze.valid_starts(tasks.starts).all()
        assert u_maze.feasible_goals(tasks.goals).all()
    assert sum(generator.labelled().shares().values()) == pytest.approx(1)


@pytest.mark.parametrize("rounds_before", [0, 3])
def test_a_restored_generator_carries_on_exactly(build, rounds_before):
    original, restored = build(0), build(1)  # Only the snapshot can align two seeds.
    list(play(*original, 0.5, rounds_before))
    snapshot = original[0].snapshot()
    expected = [tasks.columns() for tasks in play(*original, 0.5, 4)]
    save_snapshot(Path("generator.npz"), snapshot)  # Later play must not have changed it.
    restored[0].restore(load_snapshot(Path("generator.npz")))
    np.testing.assert_equal([tasks.columns() for tasks in play(*restored, 0.5, 4)], expected)
    np.testing.assert_equal(restored[0].labelled().columns(), original[0].labelled().columns())
