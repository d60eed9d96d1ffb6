"""What holds for every registered generator, and for starts and for goals, in each of its modes."""

from pathlib import Path

import numpy as np
import pytest

from goal_curriculum import Episodes, Sandbox
from goal_curriculum.core.files.snapshots import load_snapshot, save_snapshot
from goal_curriculum.core.learning import Critic
from goal_curriculum.core.rollouts.trajectories import blank_trajectories
from goal_curriculum.experiments.building.compatibility import choosing
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.generators import goal_gan

HORIZON = 30
NEAR_IS_EASY = Critic(lambda inputs: np.exp(-np.abs(inputs[:, -2:]).sum(axis=1)), (0, 1), 0.98)
QUICK = {
    "archive": {"walks": 12, "walk_steps": 40},
    "brownian": {"round_steps": 2000, "pool_size": 400, "new_starts": 20, "escape_horizons": 1},
    "goal-gan": {"round_steps": 2000, "new_tasks": 10, "gan_iterations": 3},
    "oracle": {"round_steps": 2000, "new_tasks": 4, "candidates": 6},
    "self-play": {
        "round_steps": 2000,
        "alice_episodes": 6,
        "alice_updates": 2,
        "shared_horizons": 1,
    },
    "tscl": {"round_steps": 2000, "drawn_tasks": 5, "window": 2},
    "sagg-riac": {"region_size": 40},
    "hgg": {"cycle_tasks": 30, "pool_size": 40},
    "hssgg": {"cycle_tasks": 30, "pool_size": 40, "anneal_cycles": 12},
    "mega": {"candidates": 5, "density_samples": 50},
    "backplay": {"demonstrations": "shown.npz"},
    "alp-gmm": {"fit_episodes": 50, "max_components": 3},
}
MODES = [(name, {}) for name in GENERATORS] + [
    ("goal-gan", {"labels": "fresh", "imitate": "all", "replay": "progress"}),
    ("self-play", {"alice_baseline": "mlp", "stop_threshold": -0.99, "replace": False}),
    *(
        ("tscl", {"teacher": kind, "choice": "boltzmann"})
        for kind in ("naive", "window", "sampling")
    ),
    ("backplay", {"demonstration_share": 1.0}),
    ("list", {"replace": False}),
    ("brownian", {"origins": "all_previous", "replay": "progress", "filter_steps": 3}),
    ("brownian", {"origins": "on_policy", "labels": "fresh", "noise": "gaussian"}),
    ("brownian", {"kill_radius": 1e-9, "label_episodes": 100, "keep_velocity": True}),
]
CASES = [
    (part, *mode) for part in ("starts", "goals") for mode in MODES if mode[0] in choosing(part)
]


@pytest.fixture(params=CASES, ids=lambda case: "-".join([*case[:2], *case[2]]))
def build(request, u_maze, homing, monkeypatch):
    part, name, changes = request.param
    entry, world = GENERATORS[name], u_maze.varying(part)
    world.horizon = HORIZON
    monkeypatch.setattr(goal_gan, "FIRST_GOALS", 300)
    np.savez("shown.npz", states=np.linspace([4, 4, 0, 0], [0, 4, 0, 0], 30))

    def generator_and_sandbox(seed):
        sandbox = Sandbox(world, homing, NEAR_IS_EASY)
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
        tasks = generator.propose(64).completed_by(sandbox.space.nominal_task())
        success = rng.random(62) < success_rate
        episodes = Episodes.on(tasks[:62], success, 200, success, tasks.goals[:62] / 2)
        generator.update(episodes)
        if generator.watches:  # Along the first corridor, each at a speed of its own.
            paths = blank_trajectories(sandbox.space, generator.watches, 62)
            for column in paths.columns().values():
                column[..., 0] = np.outer(success * np.arange(62) / 465, range(column.shape[1]))
            generator.watch(episodes, paths)
        yield tasks


@pytest.mark.parametrize("success_rate", [0, 0.5, 1], ids=["hopeless", "learning", "mastered"])
def test_never_starves_and_keeps_to_its_planned_steps(build, u_maze, success_rate):
    generator, sandbox = build(0)
    generator.update(Episodes.none())
    for tasks in play(generator, sandbox, success_rate, 5):
        assert len(tasks) == 64
        assert u_maze.valid_starts(tasks.starts).all()
        assert np.array_equal(tasks.goals, tasks.goals.clip(*u_maze.goal_bounds))
        assert sandbox.space.varies == "goals" or (tasks.goals == u_maze.goal).all()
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
    np.testing.assert_equal(restored[0].details(), original[0].details())
    assert restored[0].figures() == original[0].figures()
