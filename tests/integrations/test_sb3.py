import numpy as np
import pytest
from gymnasium.wrappers import FlattenObservation
from sb3_contrib import ARS
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

import goal_curriculum as gc
from goal_curriculum.integrations.sb3 import CurriculumCallback, CurriculumVecEnv

SMALL = {"device": "cpu", "seed": 0}
FEW_TESTS = {"test_episodes": 3}


@pytest.mark.parametrize("kind", [DummyVecEnv, pytest.param(SubprocVecEnv, marks=pytest.mark.slow)])
def test_each_episode_has_its_own_task_and_is_credited_to_it_once(lines, kind):
    curriculum = gc.Curriculum(lines.make, ledger := lines.Ledger())
    workers = make_vec_env(lines.make, 2, wrapper_class=curriculum.follow, vec_env_cls=kind)
    envs, played = CurriculumVecEnv(workers, curriculum), []
    observation = envs.reset()
    for _ in range(300):
        observation, _, ended, infos = envs.step(lines.rightwards(observation).astype("f4"))
        for info in np.array(infos)[ended]:
            number = round((info["terminal_observation"]["desired_goal"][0] - 1) % 100 * 1000)
            played.append((number, info["is_success"], info["episode"]["l"]))
    envs.close()
    assert len(played) > 40
    assert sorted(played) == sorted(ledger.heard)
    assert len({number for number, *_ in played}) == len(played)


@pytest.mark.slow
def test_ppo_saves_the_curriculum_with_the_model_and_its_report_goes_on(lines):
    def made():
        curriculum = gc.Curriculum(lines.make, "archive", settings=FEW_TESTS, out="run")
        workers = make_vec_env(lambda: FlattenObservation(curriculum.make_env()), 2)
        return curriculum, CurriculumVecEnv(workers, curriculum)

    curriculum, envs = made()
    model = PPO("MlpPolicy", envs, n_steps=64, n_epochs=1, **SMALL)
    model.learn(10**6, CurriculumCallback(curriculum, model, evaluate_every=400, max_steps=1000))
    assert curriculum.generator_steps > 0
    assert curriculum.steps == 1000
    model.save("model")

    again, envs = made()
    model = PPO.load("model", envs, device="cpu")
    callback = CurriculumCallback(again, model, max_steps=1200)
    np.testing.assert_equal(again.generator.snapshot(), curriculum.generator.snapshot())
    model.learn(10**6, callback, reset_num_timesteps=False)
    steps = [row["steps"] for row in gc.RunFolder("run").read_progress()]
    assert steps == sorted(steps)
    assert (len(steps), steps[-1]) == (6, 1200)


def test_a_model_without_a_critic_rates_all_goals_alike(lines):
    curriculum = gc.Curriculum(lines.make, "hgg")
    flat = make_vec_env(curriculum.make_env, wrapper_class=FlattenObservation)
    CurriculumCallback(curriculum, ARS("LinearPolicy", CurriculumVecEnv(flat, curriculum)))
    assert curriculum.sandbox.critic.values(np.eye(3)).tolist() == [0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [PPO, SAC, DQN])
def test_the_callback_lends_the_critic_to_hgg(lines, algorithm):
    import grid_env

    make = grid_env.make_env if algorithm is DQN else lines.make
    curriculum = gc.Curriculum(make, "hgg", settings={"cycle_tasks": 2})
    envs = VecNormalize(CurriculumVecEnv(make_vec_env(curriculum.make_env, 2), curriculum))
    off_policy = {"replay_buffer_class": HerReplayBuffer, "buffer_size": 2000, "train_freq": 50}
    options = {"n_steps": 128} if algorithm is PPO else off_policy | {"learning_starts": 200}
    model = algorithm("MultiInputPolicy", envs, **options, **SMALL)
    model.learn(1000, CurriculumCallback(curriculum, model))
    assert curriculum.generator.figures()["goal_gap"] > 0
    inputs = np.arange(3 * curriculum.world.sizes.inputs).reshape(3, -1) % 5.0
    assert len({*curriculum.sandbox.critic.values(inputs)}) == 3


def test_a_flattening_model_is_shown_every_entry_in_the_envs_order(lines):
    curriculum = gc.Curriculum(lambda: lines.make("Lidar"), "hgg", settings={"cycle_tasks": 2})
    env = FlattenObservation(curriculum.wrap())
    model = PPO("MlpPolicy", env, n_steps=256, n_epochs=1, **SMALL)
    model.learn(256, CurriculumCallback(curriculum, model))
    x, goal = 0.5, 4.0
    expected = model.policy.predict_values(
        model.policy.obs_to_tensor(np.array([x, x, goal, 9 - x]))[0]
    )
    assert list(env.env.observation_space) == [*lines.KEYS, "lidar"]
    assert curriculum.sandbox.critic.values(np.array([[x, 9 - x, x, goal]])) == expected.item()
