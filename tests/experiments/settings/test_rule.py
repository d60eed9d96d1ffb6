"""One rule gives every environment its defaults, and the presets add little."""

import numpy as np
import pytest

from goal_curriculum import make_world
from goal_curriculum.envs.external.world import are_few_tasks
from goal_curriculum.experiments.building.compatibility import chosen_part
from goal_curriculum.experiments.settings.defaults.measures import Measures
from goal_curriculum.experiments.settings.resolution import load_settings, read_settings
from goal_curriculum.experiments.settings.sources import PRESETS, read_table

TUNED = [name for name, path in PRESETS.items() if "base" not in read_table(path)]
OF_THE_ENVIRONMENT = "task", "maze", "senses", "steps"


@pytest.mark.parametrize("name", TUNED)
def test_a_tuned_preset_has_at_most_three_settings_beside_its_environment_and_budget(name):
    keys = read_table(PRESETS[name])
    assert len([key for key in keys if key.partition(".")[0] not in OF_THE_ENVIRONMENT]) <= 3


@pytest.mark.parametrize(
    ("task", "body", "needs_contact", "is_costly"),
    [
        ("point-maze", "slides", False, False),
        ("ant-goals", "walks", False, False),
        ("arm-ring", "reaches", False, False),
        ("fetch-reach", "slides", False, True),
        ("fetch-push", "reaches", True, True),
    ],
)
def test_what_is_measured(task, body, needs_contact, is_costly):
    measures = Measures(make_world(task))
    assert measures.body == body
    assert (measures.goal_needs_contact, measures.step_is_costly) == (needs_contact, is_costly)


def test_a_larger_maze_gets_a_larger_budget_discount_and_number_of_features():
    small, large = (
        load_settings("point-maze", {"maze": "generated", "maze_size": size}) for size in (7, 15)
    )
    assert (small.run.steps, large.run.steps) == (10**6, 10**7)
    assert (small.policy.waves, large.policy.waves) == (24, 96)
    assert small.learner.discount < 0.998 < large.learner.discount


def test_a_broad_maze_gets_a_larger_batch_more_states_and_shrinking_updates():
    both = [load_settings("point-maze", {"maze": "generated", "maze_size": n}) for n in (15, 25)]
    found = [(s.learner.batch_steps, s.generator.capacity, s.run.schedule) for s in both]
    assert found == [(4096, 2000, "constant"), (8192, 4000, "linear")]
    trial = load_settings("point-maze", {"maze": "generated", "maze_size": 25, "steps": 60_000})
    assert trial.run.schedule_steps == both[1].run.steps


@pytest.mark.parametrize(
    ("env", "preset"), [("FetchPush-v4", "fetch-push"), ("FetchReach-v4", "fetch-reach")]
)
def test_a_preset_names_the_parts_that_the_rule_chooses_for_the_same_env_from_outside(env, preset):
    outside, built_in = load_settings(None, {"env": env}), load_settings(preset)
    assert (outside.run.generator, outside.learner) == (built_in.run.generator, built_in.learner)


def test_the_ants_test_begins_with_the_published_starts_and_an_older_run_keeps_to_those():
    new, old = (
        make_world(
            "ant-maze", load_settings("ant-maze", {"task_version": version}).task
        ).test_tasks()
        for version in (2, 1)
    )
    assert load_settings("reverse-ant-maze").task.task_version == 1
    assert (len(new), len(old)) == (45, 12) and (new.starts[:12] == old.starts).all()


def test_tasks_are_few_if_the_first_eight_stand_for_all():
    rng = np.random.default_rng(0)
    five = rng.uniform(0, 50, (2, 5, 2))[:, np.arange(64) % 5] + rng.uniform(-1, 1, (2, 64, 2))
    assert are_few_tasks(*five)
    assert not are_few_tasks(*rng.uniform(0, 50, (2, 64, 2)))


@pytest.mark.slow
def test_a_maze_with_a_few_tasks_is_learned_backwards_from_their_goals():
    pytest.importorskip("ogbench")
    flags = {"env": "ogbench/pointmaze-medium-v0", "threads": 1}
    settings, world = read_settings(None, flags).open()
    assert (settings.run.generator, chosen_part(world, "frontier")) == ("frontier", "starts")
    assert load_settings(None, {"env": "PointMaze_UMaze-v3"}).run.generator == "hgg"


def test_no_episode_of_a_gait_is_ended_for_its_place():
    assert load_settings("ant-maze").generator.patience == 0
    assert load_settings("point-maze").generator.patience == 100


def test_sac_updates_more_often_where_steps_are_costly():
    costly, cheap = load_settings("fetch-push"), load_settings("point-nd", {"learner": "sac"})
    assert (costly.learner.updates_per_step, cheap.learner.updates_per_step) == (1, 0.25)
