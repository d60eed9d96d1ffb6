"""Generators as users import, call and write them."""

import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import goal_curriculum as gc
from goal_curriculum import generators
from goal_curriculum.core.files.snapshots import load_snapshot, save_snapshot
from goal_curriculum.core.labels import label_rates
from goal_curriculum.experiments.building.assembly import imported_generator
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.generators.composite.paired import FilledIn

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_generator.py"
LEARNING = {
    "goal-gan": {"gan_iterations": 2, "round_steps": 1},
    "self-play": {
        "alice_episodes": 4,
        "alice_baseline": "mlp",
        "stop_threshold": 0.5,
        "round_steps": 1,
    },
}


def test_the_package_exports_every_generator_with_its_settings_but_loads_little():
    for module in pkgutil.iter_modules(generators.__path__):
        for name, value in vars(import_module(f"{generators.__name__}.{module.name}")).items():
            is_offered = name.endswith(("Generator", "Settings"))
            if is_offered and name not in ("StateGenerator", "FreshGenerator"):
                assert getattr(generators, name) is value
    code = "import sys; from goal_curriculum.generators import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "scipy.spatial", "scipy.optimize", "scipy.special"} & set(loaded)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", LEARNING)
def test_a_generator_learns_the_same_where_its_trainer_has_turned_gradients_off(
    name, mode, u_maze, homing
):
    def play(generator):
        generator.prepare()
        tasks = generator.propose(8).completed_by(u_maze.nominal_task())
        generator.update(gc.Episodes.on(tasks[np.arange(16) % 8], np.arange(16) < 8, 10, 0.0))
        return tasks.goals

    def goals(mode):
        entry, sandbox = GENERATORS[name], gc.Sandbox(u_maze.varying("goals"), homing)
        with mode():
            generator = entry.build(sandbox, entry.settings(**LEARNING[name]), 0)
            first = play(generator)
            generator.restore(generator.snapshot())
        second = play(generator)
        with mode():
            return first, second, play(generator), generator.snapshot()

    np.testing.assert_equal(goals(mode), goals(torch.enable_grad))


@pytest.mark.parametrize("on_the_command_line", [False, True])
def test_the_examples_goals_are_labelled_one_by_one_although_their_ids_repeat(
    u_maze, on_the_command_line
):
    world = u_maze.varying("goals")
    generator = imported_generator(f"{EXAMPLE}:Widening", gc.Sandbox(world), 0)
    if on_the_command_line:
        generator = FilledIn(gc.UniformGenerator(world.sample_tasks, 0), generator, ["goals"])
    for success in True, False, False:
        generator.update(gc.Episodes.on(generator.propose(30), success, 10, 0.0))
    labelled = generator.labelled()
    assert len(np.unique(labelled.goals, axis=0)) == len(labelled) == 90
    assert labelled.shares() == {"hard": 2 / 3, "easy": 1 / 3, "good": 0, "untried": 0}


class Declared(gc.StateGenerator):
    state_fields = "reach visits by_outcome played"
    reach = 0.5

    def __init__(self, seed):
        super().__init__(seed)
        self.visits, self.by_outcome, self.played = np.zeros(3), {}, gc.StateCollection(0.01)

    def propose(self, count):
        return gc.Tasks.of(goals=self.rng.uniform(0, self.reach + self.visits[0], (count, 2)))

    def update(self, episodes):
        self.reach += 0.1
        self.visits[0] += 1
        self.by_outcome["solved"] = episodes.goals
        self.played.append(episodes.tasks)


class ByHand(Declared):
    bonus = 0

    def update(self, episodes):
        self.bonus += 1
        self.reach += self.bonus
        super().update(episodes)

    def snapshot(self):
        return super().snapshot() | {"bonus": self.bonus}

    def restore(self, snapshot):
        super().restore(snapshot)
        self.bonus = snapshot["bonus"]


@pytest.mark.parametrize("kind", [Declared, ByHand])
def test_a_users_generator_resumes_from_a_file(kind):
    def play(generator):
        generator.update(gc.Episodes.on(generator.propose(5), True, 10, 0.0))
        return generator.snapshot()

    original, resumed = kind(seed=0), kind(seed=1)
    snapshot, expected = play(original), play(original)
    save_snapshot(Path("generator.npz"), snapshot)
    resumed.restore(load_snapshot(Path("generator.npz")))
    np.testing.assert_equal(resumed.by_outcome, snapshot["by_outcome"])
    np.testing.assert_equal(play(resumed), expected)


def test_state_fields_as_a_tuple_are_refused_before_any_training():
    with pytest.raises(TypeError, match=r"Wrong\.state_fields must be one string"):
        type("Wrong", (Declared,), {"state_fields": ("reach",)})


def test_a_task_that_is_proposed_again_is_still_one_task():
    tasks = gc.Tasks.of(goals=np.arange(300.0)[:, None])
    generator = gc.ListGenerator(tasks)
    for success in True, False:
        generator.update(gc.Episodes.on(tasks[50:], success, 10, 0.0))
    assert generator.labelled().ids.tolist() == list(range(50, 300))
    assert generator.labelled().shares()["good"] == 1


def test_a_collection_tells_apart_tasks_whose_ids_repeat():
    collection = gc.ProgressCollection(smoothing=1)
    for goal, rate in (1, 0.2), (2, 0.3), (1, 0.7):
        collection.update(label_rates(gc.Tasks.of(goals=[goal]), np.array([rate])))
    assert collection.tasks.goals.tolist() == [[1], [2]]
    assert collection.progress == pytest.approx([0.5, 0.3])
