"""One curriculum for many workers, whatever drives them."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TimeLimit

import goal_curriculum as gc
from goal_curriculum.experiments.building.registry import GENERATORS


def play(envs, lines, steps, mode=AutoresetMode.SAME_STEP):
    """The goal, the success and the length of each episode, as the trainer sees them."""
    observation, _ = envs.reset(seed=0)
    lengths, was_over, played = np.zeros(envs.num_envs, int), np.zeros(envs.num_envs, bool), []
    for _ in range(steps):
        goals = observation["desired_goal"][:, 0]
        actions = lines.rightwards(observation).astype("f4")
        observation, _, terminated, truncated, _ = envs.step(actions)
        lengths += ~was_over
        ended = terminated | truncated
        played += zip(goals[ended], terminated[ended], lengths[ended], strict=True)
        lengths[ended] = 0
        was_over = ended & (mode == AutoresetMode.NEXT_STEP)
        if mode == AutoresetMode.DISABLED and ended.any():
            observation, _ = envs.reset(options={"reset_mask": ended})
    return played


@pytest.mark.slow
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_each_episode_has_its_own_task_and_is_credited_to_it_once(lines, kind, mode):
    curriculum = gc.Curriculum(lines.make, ledger := lines.Ledger())
    envs = curriculum.connect(kind([curriculum.make_env] * 3, autoreset_mode=mode))
    played = play(gym.wrappers.vector.ClipReward(envs, -1, 0), lines, 300, mode)
    assert curriculum.steps >= sum(length for *_, length in played) > 600
    envs.close()
    seen = sorted((round((goal - 1) % 100 * 1000), *rest) for goal, *rest in played)
    assert seen == sorted(ledger.heard)
    assert all(success == (number % 2 == 0) for number, success, _ in seen)
    assert sorted([number for number, *_ in seen] + ledger.withdrawn) == list(range(ledger.drawn))


@pytest.mark.slow
def test_workers_in_other_processes_give_the_same_run(lines):
    def run(kind, **options):
        curriculum = gc.Curriculum(lines.make, "archive", seed=3)
        envs = kind([curriculum.make_env] * 2, autoreset_mode="SameStep", **options)
        played = play(envs := curriculum.connect(envs), lines, 200)
        envs.close()
        return played

    assert run(SyncVectorEnv) == run(AsyncVectorEnv, context="spawn")


def test_wrappers_beneath_see_the_chosen_task_and_a_limit_above_counts_as_failure(lines):
    curriculum = gc.Curriculum(lines.make, ledger := lines.Ledger())
    stacked = FrameStackObservation(FlattenObservation(lines.make()), 2)
    env = TimeLimit(curriculum.wrap(stacked), 1)
    env.reset()
    observation, info = env.reset()
    assert info["task_id"] == 1
    np.testing.assert_allclose(observation, [[-0.001, 101.001, -0.001]] * 2)
    assert env.step(np.zeros(1, "f4"))[3]
    env.reset()
    assert (ledger.heard, ledger.withdrawn) == ([(1, False, 1)], [0])


def test_a_worker_that_is_not_served_and_an_env_that_does_not_follow_are_refused(lines):
    curriculum = gc.Curriculum(lines.make)
    with pytest.raises(gc.InputError, match=r"curriculum\.connect"):
        curriculum.make_env().reset()
    with pytest.raises(gc.InputError, match=r"curriculum\.follow"):
        curriculum.connect(SyncVectorEnv([lines.make]))
    with pytest.raises(gc.InputError, match="function that makes it"):
        gc.Curriculum(lines.make())


SLOW, WITH_TORCH = pytest.mark.slow, ("goal-gan", "self-play")
QUICK = {
    "goal-gan": {"gan_iterations": 2, "round_steps": 500},
    "oracle": {"candidates": 5, "round_steps": 500},
    "self-play": {"alice_episodes": 4, "round_steps": 500},
    "brownian": {"round_steps": 500, "pool_size": 100},
    "mega": {"refit_steps": 200},
    "backplay": {"demonstrations": "shown.npz"},
}


def served(lines, name, **options):
    settings = QUICK.get(name, {}) | {"test_episodes": 4}
    curriculum = gc.Curriculum(lambda: lines.make(**options), name, settings=settings)
    curriculum.use(lines.rightwards, lambda seen: -np.abs(seen["desired_goal"][:, 0]))
    envs = SyncVectorEnv([curriculum.make_env] * 2, autoreset_mode="SameStep")
    return curriculum, curriculum.connect(envs)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=SLOW) if n in WITH_TORCH else n for n in GENERATORS]
)
def test_every_generator_serves_an_env_and_carries_on_from_its_file(lines, name):
    np.savez("shown.npz", states=np.linspace(0, 2.9, 10), goals=[3])
    curriculum, envs = served(lines, name, goals=(2, 6))
    assert len(play(envs, lines, 400)) > 30
    curriculum.save("saved.npz")
    steps = curriculum.steps
    other, other_envs = served(lines, name, goals=(2, 6))
    other.load("saved.npz")
    assert other.steps == steps
    envs.step(np.zeros((2, 1), "f4"))
    curriculum.load("saved.npz")  # In mid-episode, too.
    assert len(play(envs, lines, 50)) > 0
    assert len(play(other_envs, lines, 50)) > 0
    assert len(other.generator.labelled()) > 0


def test_a_saved_curriculum_proposes_what_it_would_have_and_fits_no_other(lines):
    curriculum, envs = served(lines, "archive")
    play(envs, lines, 300)
    curriculum.save("saved.npz")
    other = served(lines, "archive")[0]
    other.load("saved.npz")
    proposals = [each.generator.propose(20).starts for each in (curriculum, other)]
    np.testing.assert_array_equal(*proposals)
    assert len(np.unique(proposals[0])) > 5
    with pytest.raises(gc.InputError, match="what was saved is archive"):
        served(lines, "hgg")[0].load("saved.npz")


def test_a_part_that_the_generator_does_not_choose_stays_the_envs_own(lines):
    def firsts(name, **options):
        env = served(lines, name, **options)[0].wrap()
        seen = [env.reset()[0] for _ in range(40)]
        return (np.array([each[key][0] for each in seen]) for key in lines.KEYS[1:])

    starts, goals = firsts("archive", goals=(5, 5.5))
    assert len({*goals}) == 40
    assert starts.min() > 1
    starts, goals = firsts("archive", goals=(2, 6))
    assert len({*starts}) == 40
    assert np.abs(starts).max() <= 1
    assert 4 <= len({*list(firsts("brownian", goals=(2, 6)))[1]}) <= 8


def test_hgg_works_without_states_and_asks_for_a_critic(lines):
    curriculum = gc.Curriculum(lambda: lines.make("Goals"), "hgg", settings={"cycle_tasks": 2})
    envs = curriculum.connect(SyncVectorEnv([curriculum.make_env], autoreset_mode="SameStep"))
    with pytest.raises(gc.InputError, match=r"use\(critic"):
        play(envs, lines, 500)
    curriculum.use(critic=lambda seen: np.zeros(len(seen["observation"])), discount=0.9)
    assert curriculum.sandbox.critic.value_range == pytest.approx((-10, 0))
    assert np.std([goal for goal, *_ in play(envs, lines, 500)]) > 0.01


def test_another_trainer_gets_the_report_and_never_overwrites_a_run(lines, cli):
    def made():
        return gc.Curriculum(lines.make, settings={"test_episodes": 5}, out="run")

    curriculum = made()
    envs = curriculum.connect(SyncVectorEnv([curriculum.make_env], autoreset_mode="SameStep"))
    assert curriculum.evaluate(lambda seen: 0 * seen["observation"]) == 0
    play(envs, lines, 100)
    assert curriculum.evaluate(lines.rightwards) == 1
    curriculum.save("saved.npz")
    curriculum.evaluate(lines.rightwards)
    curriculum.finish()
    result = json.loads(Path("run/result.json").read_text())
    assert (result["steps"], result["finished"]) == (100 + curriculum.generator_steps, True)

    with pytest.raises(gc.InputError, match="holds a run"):
        made().evaluate(lines.rightwards)
    (resumed := made()).load("saved.npz")
    play(resumed.connect(SyncVectorEnv([resumed.make_env], autoreset_mode="SameStep")), lines, 9)
    resumed.evaluate(lambda seen: 0 * seen["observation"])
    assert [row["success"] for row in gc.RunFolder("run").read_progress()] == [0, 1, 0]
    assert cli("report", "run").status == 0
    assert "another program" in cli("evaluate", "run").err
    with pytest.raises(gc.InputError, match="5 actions"):
        resumed.evaluate(lambda seen: np.zeros(3))


@pytest.mark.parametrize("steps", [21, 42, 43, 63])
def test_resetting_at_any_moment_finds_a_task(lines, steps, monkeypatch):
    monkeypatch.setattr("goal_curriculum.core.wrappers.vector.PREFETCHED_TASKS", (2, 2))
    curriculum = gc.Curriculum(lambda: lines.make(goals=(99, 99)), "uniform")
    envs = curriculum.connect(SyncVectorEnv([curriculum.make_env] * 2))
    for _ in range(4):
        play(envs, lines, steps, AutoresetMode.NEXT_STEP)
    assert curriculum.steps == 4 * 2 * (steps - steps // 21)


def test_the_default_needs_no_critic_and_a_dense_reward_gives_its_range(lines):
    curriculum = gc.Curriculum(
        lambda: lines.make("Dense", goals=(2, 6)), settings={"cycle_tasks": 2}
    )
    play(
        curriculum.connect(SyncVectorEnv([curriculum.make_env], autoreset_mode="SameStep")),
        lines,
        600,
    )
    assert curriculum.generator.figures()["goal_gap"] > 0
    curriculum.use(critic=lines.rightwards, discount=0.9)
    assert curriculum.sandbox.critic.value_range == pytest.approx((-65, 0), abs=5)
    curriculum.use(value_range=(-3, 0))
    assert curriculum.sandbox.critic[1:] == ((-3, 0), 0.9)


@pytest.mark.parametrize(
    ("task", "cause"), [({"starts": [0.5]}, "is no seed"), ({"goals": [1]}, "no `set_goal`")]
)
def test_ones_own_tasks_are_never_dropped_by_an_env_that_cannot_take_them(lines, task, cause):
    curriculum = gc.Curriculum(lambda: lines.make("Bare"), gc.FixedGenerator(gc.Tasks.of(**task)))
    with pytest.raises(gc.InputError, match=cause):
        curriculum.wrap().reset()


@pytest.mark.parametrize(
    ("env", "default"), [("FetchReach-v4", "hgg"), ("goal_curriculum/PointMaze-v0", "archive")]
)
def test_the_default_for_another_trainer_needs_no_early_endings(env, default):
    assert gc.Curriculum(env).settings.run.generator == default
