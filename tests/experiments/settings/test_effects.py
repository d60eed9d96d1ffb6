"""Every accepted setting changes the run.

Of environments with the same settings one is tried. The robots' variants are left to
test_robotics.py, and the settings of a user's env or model to tests/envs.
"""

import hashlib
from dataclasses import fields
from itertools import islice, tee
from pathlib import Path
from typing import Literal, get_args, get_origin

import numpy as np
import pytest

from goal_curriculum import InputError
from goal_curriculum.algos.imitation import gail
from goal_curriculum.core.errors import require
from goal_curriculum.envs import EXTERNAL_ENVS, TASKS
from goal_curriculum.envs.mazes.point_maze import PointMaze
from goal_curriculum.envs.stages.settings import StageSettings
from goal_curriculum.experiments.building.learners import ADDED_REWARDS, LEARNERS
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.effects import NEEDS
from goal_curriculum.experiments.settings.resolution import load_settings, read_settings
from goal_curriculum.experiments.settings.schema import section_types
from goal_curriculum.experiments.settings.sources import full_name
from goal_curriculum.generators import goal_gan, mega

ITERATIONS = 10
TINY = {"maze": "room.txt", "simulations": 32, "threads": 1, "hidden": "8", "waves": 2}
QUICK = {"cg_iterations": 1, "value_hidden": "8"}
"""For each learner that has them."""
GOALS = {"task": "point-maze-goals"}
ROUNDS = {"round_steps": 200, "label_episodes": 1}
WALKS = ROUNDS | {"new_starts": 8, "replayed_starts": 4, "pool_size": 100}
WALKS |= {"walk_steps": 6, "first_walk_steps": 6}
HINDSIGHT = GOALS | {"cycle_tasks": 8, "baseline": "mlp"}
DDPG = {"warmup_steps": 16, "minibatch": 16, "updates_per_step": 0.01, "target_every": 2}
DDPG |= {"value_hidden": "8"}
DDPG_ON = {"action_noise": "ou", "parameter_noise": 0.1}
SAC = {name: value for name, value in DDPG.items() if name != "warmup_steps"}
SAC |= {"updates_per_step": 0.04}
STAGES = {
    "task": "point-maze-stages",
    "regions": "a(0,0,.8) b(1,0,.8) c(2,0,.8) x(2.8,.8,.1)",
    "horizon": 10,
}
GRID = {"task": "grid-maze", "maze": None, "waves": None, "grid_size": 5, "learner": "ppo"}
FLAT_GRID = GRID | {"recurrence": "none", "baseline": "mlp", "entropy_weight": 0}
PIXELS = {"learner": "ppo", "waves": None, "camera": "scene", "image_size": 36}
PIXELS |= {"batch_steps": 2, "simulations": 2, "minibatches": 1}
SHOWN = {"demonstrations": "shown.npz"}

# For each section, the runs in which its settings are tried. A setting must change the first run
# that accepts it, so the first has the optional parts off and the later ones switch them on.
SETUPS = {
    "": [{"cg_iterations": None}, {"schedule": "linear", "schedule_steps": 1000}],
    "policy": [
        {},
        {"learner": "ppo", "recurrence": "lstm", "lstm_units": 4},
        FLAT_GRID,
        PIXELS,
        GOALS | SAC | {"learner": "sac"},
    ],
    "reward": [
        GOALS | {"generator": "alp-gmm"},
        {"task": "ant-goals", "maze": None, "batch_steps": 4, "simulations": 2},
    ],
    "point-maze": [{}, {"maze": "generated", "maze_size": 9}],
    "point-maze-stages": [STAGES],
    "grid-maze": [FLAT_GRID],
    "point-nd": [{"maze": None}],
    "arm-ring": [{"maze": None, "batch_steps": 4, "simulations": 2}],
    "senses": [
        {},
        GOALS | {"hide": "goal", "history": 2},
        PIXELS | {"camera": None, "image_size": None},
        PIXELS,
    ],
    "trpo": [{"baseline": "linear"}, {}],
    "copos": [{"baseline": "linear"}, {}],
    "bgpo": [{"baseline": "linear"}, {"mirror": "lp"}],
    "vr-bgpo": [{"baseline": "linear"}, {"mirror": "lp"}],
    "ppo": [
        {"objective": "a2c"},
        {"objective": "rollback", "self_imitation": 1, "schedule": "linear", "std": "learned"}
        | {"clip": 0.01, "schedule_steps": 1000},
        {"objective": "truly"},
        GRID,
    ],
    "acer": [{"warmup_steps": 0, "trust_region": 1e-3}, {"std": "learned"}],
    "ddpg": [
        GOALS | DDPG | {"her": "none"},
        GOALS | DDPG | DDPG_ON | {"imitation": 1, "priority": "energy"},
        GOALS | DDPG | {"her": "mix", "future_only_steps": 0},
        STAGES | DDPG,
    ],
    "sac": [
        GOALS | SAC | {"her": "none"},
        GOALS | SAC | {"priority": "energy", "her": "future"},
        GOALS | SAC | {"her": "mix", "future_only_steps": 0},
        GOALS | SAC | {"her": "future", "generator": "search"},
    ],
    "hrm": [STAGES | DDPG, STAGES | DDPG | DDPG_ON],
    "gail": [SHOWN, SHOWN | {"discriminators": 2}],
    "bgail": [SHOWN],
    "frontier": [GOALS | {"maze": "corner.txt"}, {}],
    "archive": [{"walks": 8, "walk_steps": 20, "hold_steps": 5}, GOALS],
    "brownian": [
        WALKS | {"origins": "all_previous"},
        WALKS | {"success_band": "0.98,0.99", "noise_scale": 0.01},
    ],
    "backplay": [SHOWN],
    "search": [SHOWN],
    "goal-gan": [GOALS | ROUNDS | {"new_tasks": 8, "replayed_tasks": 4, "gan_iterations": 2}],
    "sagg-riac": [GOALS | {"region_size": 20, "window": 8, "hardest_share": s} for s in (0, 0.3)],
    "alp-gmm": [GOALS | {"fit_episodes": 30, "max_components": 4}],
    "hgg": [HINDSIGHT | {"maze": "corner.txt", "pool_size": 100}, FLAT_GRID | {"cycle_tasks": 8}],
    "hssgg": [FLAT_GRID | {"cycle_tasks": 8}],
    "mega": [GOALS | {"density_samples": 50, "refit_steps": 200}],
    "self-play": [
        task | ROUNDS | {"new_tasks": 8, "replayed_tasks": 4, "alice_episodes": 4}
        for task in (GOALS, {})
    ],
    "tscl": [
        {"round_steps": 200, "score_episodes": 1, "drawn_tasks": 30} | each
        for each in ({"choice": "boltzmann"}, {"teacher": "window"}, {"drawn_tasks": None})
    ],
    "oracle": [
        task | ROUNDS | {"new_tasks": 4, "replayed_tasks": 2, "candidates": 8}
        for task in (GOALS, {})
    ],
}

# The value to try, where a much smaller one or the next choice would not do.
VALUES = {
    "task": "point-maze-goals",
    "generator": "fixed",
    "goal_generator": "uniform",
    "learner": "ppo",
    "starts": "places.csv",
    "goals": "places.csv",
    "start": "0.3,0",
    "goal": "0.3,0",
    "demonstrations": "other.npz",
    "camera": "scene",
    "hide_entries": "0",
    "image_size": 44,
    "maze": "corner.txt",
    "point-maze-stages.maze": "u",
    "machine": "machine.txt",
    "regions": "a(2,0,.8) b(1,0,.8) c(0,0,.8) x(2.8,.8,.1)",
    "maze_size": 7,
    "shaping": 0.9,
    "place": "1,0",
    "steps": 200,
    "until": 0.5,
    "target_std": 0.45,
    "action_repeat": 5,
    "grid_size": 6,
    "dimensions": 3,
    "memory": 1,
    "capacity": 16,
    "spread": 1,
    "oracle.success_band": "0.9,1",
    "smoothing": 1,
    "round_steps": 1000,
    "refit_steps": 1000,
    "label_episodes": 30,
    "replay_spacing": 10,
    "region_size": 5,
    "fit_episodes": 10,
    "density_samples": 10,
    "advance_at": 1,
    "distance": "euclidean",
    "omega_bias": 5,
    "norm": 3,
    "ppo.max_kl": 1e-9,
    "acer.baseline": "bounded",
    "paths": 1,
    "warmup_steps": 1000,
    "buffer_steps": 100,
    "future_only_steps": 300,
    "min_input_std": 10,
}

# What a tiny run cannot show.
EXEMPT = {
    "threads": "it must not change the result",
    "device": "it needs another device",
    "workers": "test_cluster.py",
    "tensorboard": "it adds a log",
    "evaluate_every": "tests must not change training",
    "hssgg.distance": "no quick environment has both obstacles and varied starts; hgg shows it",
    "point-maze-stages.maze_size": "point-maze shows it",
    "point-maze-stages.maze_seed": "point-maze shows it",
    "init_from": "test_runs.py",
    "search.fallback_after": "test_fallback.py",
    "added_reward": "the sections gail and bgail",
}


@pytest.fixture(autouse=True)
def small_world(monkeypatch):
    """A room of two cells, crossed in an episode of ten long steps."""
    monkeypatch.setattr(PointMaze, "step_seconds", 0.2)
    monkeypatch.setattr(PointMaze, "goal_radius", 0.6)
    monkeypatch.setattr(PointMaze, "steps_per_move", 6)
    monkeypatch.setattr(goal_gan, "FIRST_GOALS", 100)
    monkeypatch.setattr(mega, "SCORED_GOALS", 100)
    monkeypatch.setattr(mega, "FIRST_CUTOFF", 1000.0)  # An untrained critic sees nothing in reach.
    monkeypatch.setattr(gail, "MINIBATCH", 64)
    Path("room.txt").write_text("####\n#OG#\n####")
    Path("places.csv").write_text("x,y\n0.3,0\n1.2,0.1")
    Path("corner.txt").write_text("#####\n#O#G#\n#...#\n#####")
    Path("machine.txt").write_text("0\n[1]\n(0,0,'!a&!b&!c&!x',0)\n(0,1,'a',1)")
    for name, y in ("shown", 0), ("other", 0.1):
        states = np.linspace([0, y, 0, 0], [1.9, y, 0, 0], 20)
        np.savez(name, states=states, actions=np.full((20, 2), y))


def flags_for(section, setup):
    kinds = {"generator": GENERATORS, "learner": LEARNERS, "added_reward": ADDED_REWARDS}
    kinds["task"] = TASKS
    chosen = {kind: section for kind, known in kinds.items() if section in known}
    # A generator needs whole episodes, and a learner only some steps.
    is_generator = section in GENERATORS or section == "reward"
    batch = {"batch_steps": 320, "baseline": "constant"} if is_generator else {"batch_steps": 96}
    learner = LEARNERS[(chosen | setup).get("learner", "trpo")].settings
    quick = {item.name: QUICK[item.name] for item in fields(learner) if item.name in QUICK}
    flags = TINY | quick | {"generator": "uniform"} | batch | chosen | setup
    if flags.get("baseline") in ("constant", "linear"):
        del flags["value_hidden"]
    return {name: value for name, value in flags.items() if value is not None}


def trace(flags, name=""):
    """After each iteration, a digest of what was practised and learned."""
    settings, given = read_settings(None, flags).resolve()
    require(not any(each.needs for each in given if each.name == name), "refused")
    experiment = Experiment(settings)

    def digests():
        while experiment.has_budget():
            episodes, _ = experiment.iterate()
            weights = [each.detach().numpy() for each in experiment.policy.parameters()]
            arrays = [*weights, episodes.lengths, episodes.returns, episodes.starts]
            arrays += [episodes.goals, np.array(experiment.steps)]
            yield hashlib.sha1(b"".join(each.tobytes() for each in arrays)).digest()
        yield None

    return islice(digests(), ITERATIONS)


def agree(first, second):
    return all(a == b for a, b in zip(first, second, strict=True))


def other_value(section, item, value):
    for name in full_name(section, item.name), item.name:
        if name in VALUES:
            return VALUES[name]
    if get_origin(item.type) is Literal:
        choices = get_args(item.type)
        return choices[(choices.index(value) + 1) % len(choices)]
    if isinstance(value, tuple):
        return (value[0] * 2, *value[1:])
    if isinstance(value, bool):
        return not value
    if item.type is int:
        return max(value // 16, 2) if value > 2 else (2, 3, 1)[value]
    return value / 100 or 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "section", [s for s in section_types() if s in SETUPS or s not in TASKS | EXTERNAL_ENVS]
)
def test_every_accepted_setting_changes_the_run(section):
    untried = [
        item
        for item in fields(section_types()[section])
        if not {item.name, full_name(section, item.name)} & set(EXEMPT)
        and "if_absent" not in item.metadata
        and (section == "point-maze-stages" or item not in fields(StageSettings))
    ]
    ignored = []
    for setup in SETUPS.get(section, [{}]):
        if not untried:
            break
        flags = flags_for(section, setup)
        present, usual = load_settings(None, flags).sections()[section], trace(flags)
        for item in list(untried):
            name = full_name(section, item.name)
            change = {name: other_value(section, item, getattr(present, item.name))}
            try:
                changed = trace(flags | change, name)
            except InputError:
                continue
            untried.remove(item)
            usual, again = tee(usual)
            reseeded = (flags | {"seed": seed} for seed in (1, 2))
            if agree(again, changed) and all(agree(trace(f), trace(f | change)) for f in reseeded):
                ignored.append(item.name)
    refused = [item.name for item in untried]
    assert not ignored + refused, f"ignored: {ignored}; never accepted: {refused}"


def test_needs_name_settings_that_exist():
    for kind, needs in NEEDS.items():
        known = {
            item.name
            for section in section_types().values()
            if issubclass(section, kind)
            for item in fields(section)
        }
        assert {key for need in needs for key in need.keys.split()} <= known
