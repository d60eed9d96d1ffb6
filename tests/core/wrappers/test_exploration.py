"""The wrapper and its batched form."""

import gymnasium as gym
import numpy as np
import pytest

from goal_curriculum import (
    BatchedGoalStartExploration,
    FixedGenerator,
    GoalRules,
    GoalStartExploration,
    InputError,
    ListGenerator,
    RewardSettings,
    Tasks,
    UniformGenerator,
    box,
)
from goal_curriculum.core.learning import policy_inputs

RNG = np.random.default_rng(0)
NEAR, BEHIND_WALL = [2.0, 4.0, 0, 0], [0.0, 0.0, 0, 0]


def u_env():
    return gym.make("goal_curriculum/PointMaze-v0", maze="u")


@pytest.mark.parametrize(
    "reward",
    [RewardSettings(), RewardSettings(metric="l1", distance_weight=0.1, terminate_at_goal=False)],
)
def test_wrapper_and_batched_form_agree_step_for_step(u_maze, homing, reward):
    def generator():
        return ListGenerator(Tasks.of([NEAR, BEHIND_WALL], [0, 4]), replace=False, seed=1)

    batched = BatchedGoalStartExploration(u_maze, generator(), 1, reward)
    batch, episodes = batched.collect(homing, RNG, 700)
    assert set(episodes.success) == {True, False}

    env, ended = GoalStartExploration(u_env(), generator(), GoalRules(0.3, reward)), True
    for t in range(700):
        if ended:
            env.reset()
        seen, paid, terminated, truncated, info = env.step(batch.actions[t, 0])
        np.testing.assert_array_equal(policy_inputs(*seen.values()), batch.next_inputs[t, 0])
        assert paid == batch.rewards[t, 0]
        assert paid == env.compute_reward(seen["achieved_goal"], seen["desired_goal"], info)
        assert (terminated, truncated) == (batch.terminated[t, 0], batch.truncated[t, 0])
        ended = terminated or truncated
    assert env.generator.labelled().rates.tolist() == [1, 0]
    assert batched.generator.labelled().rates.tolist() == [1, 0]


def test_episodes_outlast_batches_and_no_transition_spans_a_reset(u_maze, homing):
    exploration = BatchedGoalStartExploration(u_maze, FixedGenerator(Tasks.of(BEHIND_WALL)), 2)
    assert len(exploration.collect(homing, RNG, 150)[1]) == 0
    batch, episodes = exploration.collect(homing, RNG, 60)
    assert episodes.lengths.tolist() == [200, 200]
    assert np.flatnonzero(batch.truncated[:, 0]).tolist() == [49]
    assert not batch.terminated.any()
    assert batch.next_inputs[49, 0, 1] == pytest.approx(0.9, abs=0.02)  # Against the wall.
    assert batch.inputs[50, 0, :4].tolist() == BEHIND_WALL
    assert batch.episode_step[48:52, 0].tolist() == [198, 199, 0, 1]


def test_a_diverged_simulation_ends_its_episode_and_cannot_succeed(u_maze, idle):
    # MuJoCo puts a diverged simulation back at (0, 0), which is the goal here.
    generator = FixedGenerator(Tasks.of(NEAR, [0, 0]))
    exploration = BatchedGoalStartExploration(u_maze, generator, 3)
    exploration.collect(idle, RNG, 2)
    exploration.simulators.qvel[1] = np.nan
    batch, episodes = exploration.collect(idle, RNG, 3)
    assert np.argwhere(batch.diverged).tolist() == np.argwhere(batch.truncated).tolist() == [[0, 1]]
    assert episodes.success.tolist() == [False]
    assert not batch.rewards.any()
    assert (batch.next_inputs[..., :4] == NEAR).all()


def test_a_start_of_the_wrong_length_is_refused(u_maze, idle):
    exploration = BatchedGoalStartExploration(u_maze, FixedGenerator(Tasks.of([1, 2, 3])), 1)
    with pytest.raises(ValueError, match="need 4 values, got 3"):
        exploration.collect(idle, RNG, 1)


def test_generated_goals_show_in_the_first_observation_and_leave_the_start_alone():
    env = GoalStartExploration(u_env(), UniformGenerator(box(goals=([3, 0], [5, 1])), seed=0))
    seen, _ = env.reset(seed=3)
    assert 3 <= seen["desired_goal"][0] <= 5
    np.testing.assert_array_equal(seen["observation"], u_env().reset(seed=3)[0]["observation"])


def test_the_wrappers_radius_overrules_the_envs():
    env = GoalStartExploration(u_env(), FixedGenerator(Tasks.of([0.2, 4, 0, 0])), GoalRules(0.1))
    env.reset()
    _, reward, terminated, _, info = env.step(np.zeros(2, dtype=np.float32))
    assert (reward, terminated, info["is_success"]) == (0, False, False)


def test_an_episode_cut_short_from_outside_is_reported_once():
    generator, heard = FixedGenerator(Tasks.of(BEHIND_WALL)), []
    generator.update = heard.append
    env = gym.wrappers.TimeLimit(GoalStartExploration(u_env(), generator), 2)
    env.reset()
    assert [env.step(np.zeros(2, dtype=np.float32))[3] for _ in range(2)] == [False, True]
    env.reset()
    env.reset()
    assert [(e.success.item(), e.lengths.item()) for e in heard] == [(False, 2)]


def test_an_env_without_goals_is_refused():
    with pytest.raises(InputError, match="achieved_goal"):
        GoalStartExploration(gym.make("CartPole-v1"), FixedGenerator(Tasks.of([0])))
