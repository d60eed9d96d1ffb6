"""The generators' distances follow the task's scale."""

from types import SimpleNamespace

import numpy as np
import pytest

from goal_curriculum import Sandbox, make_world
from goal_curriculum.envs import TASKS
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.settings.defaults.curricula import SCALED, scaled_settings
from goal_curriculum.experiments.settings.resolution import load_settings


@pytest.mark.parametrize("name", sorted(TASKS))
def test_every_tasks_default_distances_are_of_the_order_of_its_success_radius(name):
    world = make_world(name)
    for generator, keys in SCALED.items():
        if GENERATORS[generator].only in (None, world.varies):
            settings = load_settings(name, {"generator": generator}, world=world).generator
            for key in set(keys) - {"round_steps", "cell_size" * (world.varies == "starts")}:
                assert 0.04 < getattr(settings, key) / world.goal_radius < 2, (generator, key)


@pytest.mark.parametrize(
    ("radius", "width", "noise", "spacing"),
    [(0.5, 10, 0.5, 0.3), (0.03, 10, 0.05, 0.03), (20, 400, 10, 6), (0.05, 0.49, 0.049, 0.05)],
)
def test_the_rule_by_hand(radius, width, noise, spacing):
    box = (0, 0), (width, width / 2)
    world = SimpleNamespace(goal_radius=radius, goal_bounds=box, horizon=70, varies="goals")
    expected = {"goal_noise": noise, "replay_spacing": spacing, "round_steps": 50_000}
    measured = scaled_settings(world)
    assert {key: measured[f"goal-gan.{key}"] for key in SCALED["goal-gan"]} == expected


def test_presets_and_flags_come_before_the_rule():
    assert load_settings("goal-gan-ant-goals").generator.goal_noise == 0.3
    given = load_settings("fetch-reach", {"generator": "goal-gan", "goal_noise": 0.5}).generator
    assert (given.goal_noise, given.replay_spacing) == (0.5, 0.05)


def test_goal_gans_first_goals_on_fetch_lie_inside_the_box_and_not_on_its_faces():
    settings = load_settings("fetch-reach", {"generator": "goal-gan", "gan_iterations": 1})
    world = make_world("fetch-reach")
    generator = GENERATORS["goal-gan"].build(Sandbox(world), settings.generator, 0)
    assert np.isin(generator.draw(200), world.goal_bounds).any(axis=1).mean() < 0.1
