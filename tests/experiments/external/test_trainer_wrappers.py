"""Tests, trials and critics see the env through the wrappers that the trainer does."""

import random
import threading
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers as w
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from sb3_contrib import QRDQN, MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker, TimeFeatureWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

import goal_curriculum as gc
from goal_curriculum.integrations.sb3 import CurriculumCallback, CurriculumVecEnv

TESTS = {"test_episodes": 3}


class Twice(gym.Wrapper):
    def step(self, action):
        step = self.env.step(action)
        return step if step[2] or step[3] else self.env.step(action)


class Logged(gym.ObservationWrapper):
    """It has an open file and a lock, and keeps hold of the bare env."""

    def __init__(self, env):
        super().__init__(env)
        self.file, self.lock, self.bare = Path("log").open("a"), threading.Lock(), env.unwrapped  # noqa: SIM115

    def observation(self, seen):
        with self.lock:
            print(self.bare.x, file=self.file, flush=True)
        return seen | {"observation": np.array([3 * self.bare.x])}


def doubled_position(env):
    def seen(own):
        return own | {"observation": np.array([2 * env.unwrapped.x])}

    return w.TransformObservation(env, seen, None)


def flat(env):
    return w.FlattenObservation(env)


STACKS = {
    "rescaled": lambda env: w.RescaleAction(env, np.float32(0), np.float32(1)),
    "repeated": Twice,
    "shorter": lambda env: w.TimeLimit(env, 4),
    "frames": lambda env: w.FrameStackObservation(env, 3),
    "time": TimeFeatureWrapper,
    "time-aware": lambda env: w.TimeAwareObservation(Twice(w.ClipAction(env))),
    "delayed": lambda env: w.DelayObservation(flat(env), 2),
    "normalised": lambda env: w.NormalizeObservation(flat(env)),
    "closure": doubled_position,
    "logged": lambda env: Monitor(Logged(env), "monitor.csv"),
}


@pytest.fixture
def make(lines, monkeypatch):
    """A line without noise, so that a test can be repeated by hand."""

    def step(self, action, noisy=lines.Bare.step):
        self.np_random = np.random.default_rng(0)
        return noisy(self, action)

    monkeypatch.setattr(lines.Bare, "step", step)
    return lines.make


def numbers(seen):
    parts = [seen[key] for key in sorted(seen)] if isinstance(seen, dict) else [seen]
    return np.hstack([np.reshape(part, (len(part), -1)) for part in parts])


class Recorder:
    """A policy whose actions depend on all that it sees. It keeps what its first row saw."""

    def reset(self):
        self.seen = []

    def __call__(self, seen):
        self.seen.append(numbers(seen)[0])
        return 0.9 + 0.1 * np.sin(numbers(seen).sum(axis=1, keepdims=True))


def by_hand(env):
    """What a `Recorder` sees in the first test episode, and whether it succeeds."""
    (policy := Recorder()).reset()
    seen, over = env.reset(seed=0)[0], False
    while not over:
        batch = {k: v[None] for k, v in seen.items()} if isinstance(seen, dict) else seen[None]
        seen, _, terminated, truncated, info = env.step(policy(batch)[0].astype("f4"))
        over = terminated or truncated
    return policy.seen, info["success"]


@pytest.mark.parametrize("place", ["above", "beneath"])
@pytest.mark.parametrize("name", STACKS)
def test_a_test_equals_a_loop_by_hand_through_the_same_wrappers(make, name, place):
    stack = STACKS[name]
    curriculum = gc.Curriculum(make, "uniform", settings={"test_episodes": 1})
    env = stack(curriculum.wrap()) if place == "above" else curriculum.wrap(stack(make()))
    twin = stack(make())
    if name == "normalised":
        env.reset(seed=0), env.step(np.ones(1, "f4"))
        twin.obs_rms, twin.update_running_mean = env.get_wrapper_attr("obs_rms"), False
    logs = {path: path.read_text() for path in Path().iterdir()}
    success = curriculum.evaluate(policy := Recorder(), wrappers=True)
    assert logs == {path: path.read_text() for path in Path().iterdir()}
    seen, solved = by_hand(twin)
    np.testing.assert_allclose(policy.seen, seen, atol=1e-5)
    assert success == solved


@pytest.mark.slow
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_a_vector_envs_wrappers_count_even_once_it_is_closed(lines, kind):
    curriculum = gc.Curriculum(lines.make, "uniform", settings=TESTS)

    def worker():
        return flat(w.TransformAction(curriculum.make_env(), lambda action: -action, None))

    envs = w.vector.NormalizeObservation(curriculum.connect(kind([worker] * 2)))
    envs.reset(seed=0)
    mean, spread = envs.obs_rms.mean.copy(), np.sqrt(envs.obs_rms.var + 1e-8)

    def policy(seen):
        place, goal, _ = (seen * spread + mean).T
        return 4 * (place - goal)

    assert curriculum.evaluate(policy, wrappers=True) == 1
    np.testing.assert_array_equal(envs.obs_rms.mean, mean)
    envs.close()
    assert curriculum.evaluate(policy, wrappers=True) == 1
    assert curriculum.evaluate(lines.rightwards) == 1


def test_a_plain_function_gets_the_factorys_env_whatever_wraps_it_in_training(lines):
    curriculum = gc.Curriculum(lines.make, "uniform", settings=TESTS)
    _env = flat(w.TransformAction(curriculum.wrap(), lambda action: -action, None))
    assert curriculum.evaluate(lines.rightwards) == 1


def test_trials_go_through_the_wrappers_and_each_of_the_envs_steps_counts(lines):
    curriculum = gc.Curriculum(lines.make, "uniform")
    _env = Twice(w.TransformAction(curriculum.wrap(), lambda action: -action, None))
    calls = []
    curriculum.use(lambda seen: calls.append(1) or -lines.rightwards(seen), wrappers=True)
    task, rng = gc.Tasks.of([0.0], [3.1]), np.random.default_rng(0)
    episodes = curriculum.sandbox.rollout(task, 2, rng)
    assert (episodes.success.all(), len(calls), curriculum.generator_steps) == (True, 3, 12)
    assert curriculum.sandbox.play(task, 4, rng).ravel() == pytest.approx([0.5, 1, 1.5, 2], abs=0.1)


def test_a_walk_goes_on_past_the_goal_and_repeated_trials_differ_in_their_noise(lines):
    curriculum = gc.Curriculum(lines.make, "uniform")
    _env = w.TransformAction(curriculum.wrap(), lambda action: -action, None)
    curriculum.use(lambda seen: np.full(len(seen["observation"]), -2), wrappers=True)
    task, rng = gc.Tasks.of([0.0], [1.0]), np.random.default_rng(0)
    assert curriculum.sandbox.play(task, 4, rng).ravel() == pytest.approx([0.5, 1, 1.5, 2], abs=0.1)
    assert len(np.unique(curriculum.sandbox.rollout(task, 5, rng).ends)) == 5


def test_a_test_ends_although_a_wrapper_hides_the_endings(lines):
    class Endless(gym.Wrapper):
        def step(self, action):
            seen, reward, _, _, info = self.env.step(action)
            return seen, reward, False, False, info

    curriculum = gc.Curriculum(lines.make, "uniform", settings=TESTS)
    _env = Endless(curriculum.wrap())
    assert curriculum.evaluate(lines.rightwards, wrappers=True) == 1
    assert curriculum.evaluate(lambda seen: np.zeros(3), wrappers=True) == 0


def test_wrappers_beneath_that_reshape_the_dict_still_serve_a_critic(lines):
    curriculum = gc.Curriculum(lines.make, "hgg", settings={"cycle_tasks": 2})
    env = curriculum.wrap(w.FrameStackObservation(TimeFeatureWrapper(lines.make()), 2))
    shapes = set()
    curriculum.use(
        critic=lambda seen: shapes.add(seen["observation"].shape[1:]) or numbers(seen)[:, 0],
        wrappers=True,
    )
    for _ in range(6):
        env.reset()
        while not any(env.step(np.full(1, 2, "f4"))[2:4]):
            pass
    assert shapes == {(2, 2)}


def test_a_test_leaves_the_global_random_streams_alone(lines):
    def draws():
        return random.random(), np.random.rand(), torch.rand(1).item()  # noqa: NPY002

    def after(tests):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)  # noqa: NPY002
        for _ in range(tests):
            curriculum.evaluate(lambda seen: sum(draws()) * np.ones(3))
        return draws()

    curriculum = gc.Curriculum(lines.make, "uniform", settings=TESTS)
    assert after(1) == after(0)


def served(curriculum, stack=lambda env: env, kind=DummyVecEnv):
    return CurriculumVecEnv(kind([lambda: stack(curriculum.make_env())] * 2), curriculum)


def vec_stack(envs):
    return VecNormalize(VecFrameStack(VecMonitor(envs), 2), norm_reward=False)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [PPO, RecurrentPPO])
def test_the_callback_tests_and_values_as_a_loop_by_hand_does(make, algorithm):
    def stack(env):
        return flat(Twice(w.RescaleAction(env, np.float32(-0.1), np.float32(0.1))))

    curriculum = gc.Curriculum(make, "hgg", settings=TESTS, out="run")
    envs = vec_stack(served(curriculum, stack))
    name = "MlpPolicy" if algorithm is PPO else "MlpLstmPolicy"
    model = algorithm(name, envs, n_steps=16, batch_size=32, n_epochs=1, seed=0)
    model.policy.action_net.weight.data *= 10 if algorithm is PPO else 100
    model.learn(32, CurriculumCallback(curriculum, model))
    assert envs.obs_rms.count == pytest.approx(34, abs=0.01)

    twin = vec_stack(DummyVecEnv([lambda: stack(make())]))
    twin.obs_rms, twin.training = envs.obs_rms, False
    frame = gc.RunFolder("run").read_frame(1)
    for seed, path in enumerate(frame.paths):
        twin.seed(seed)
        seen, state, over = twin.reset(), None, [False]
        first, start = torch.as_tensor(seen), twin.unwrapped.envs[0].unwrapped.x
        while not over[0]:
            action, state = model.predict(seen, state, deterministic=True)
            seen, _, over, infos = twin.step(action)
        end = twin.unnormalize_obs(infos[0]["terminal_observation"])[-1]
        assert abs(end - start) > 0.05
        assert path[-1, 0] == pytest.approx(end, abs=1e-3)
        memory = [(torch.zeros(1, 1, 256),) * 2, torch.ones(1)] * (algorithm is RecurrentPPO)
        values = curriculum.sandbox.critic.values(np.tile([start, start, 5], (3, 1)))
        assert values == pytest.approx(model.policy.predict_values(first, *memory).item(), abs=1e-4)


@pytest.mark.slow
def test_wrappers_come_back_from_other_processes(lines):
    def lengths(out, kind):
        curriculum = gc.Curriculum(lines.make, "uniform", settings=TESTS, out=out)
        envs = served(
            curriculum, lambda env: w.TransformAction(env, lambda a: a / 4 + 1, None), kind
        )
        model = PPO("MultiInputPolicy", envs, n_steps=16, batch_size=32, n_epochs=1, seed=0)
        model.learn(32, callback := CurriculumCallback(curriculum, model))
        envs.close()
        assert curriculum.evaluate(callback.actions) > 0
        return gc.RunFolder(out).read_frame(1).test_lengths.tolist()

    forked = partial(SubprocVecEnv, start_method="fork")  # Spares each worker the import of torch.
    assert lengths("away", forked) == lengths("here", DummyVecEnv)


def test_an_image_with_its_channels_last_reaches_the_critic_and_the_test(lines):
    def pictured():
        env = lines.make()
        space = gym.spaces.Box(0, 255, (36, 36, 3), np.uint8)
        env.unwrapped.observation_space["observation"] = space
        env.unwrapped.seen = lambda: (
            lines.Bare.seen(env.unwrapped) | {"observation": np.zeros(space.shape, np.uint8)}
        )
        return env

    curriculum = gc.Curriculum(pictured, "hgg", settings={"cycle_tasks": 2, "test_episodes": 1})
    model = PPO("MultiInputPolicy", served(curriculum), n_steps=4, batch_size=8)
    callback = CurriculumCallback(curriculum, model)
    assert curriculum.evaluate(callback.actions) == 0
    assert curriculum.sandbox.critic.values(np.zeros((3, curriculum.world.sizes.inputs))).size == 3


def test_action_masks_hold_in_a_test_and_a_quantile_net_is_a_critic(lines):
    def masked(env):
        return ActionMasker(env, lambda env: env.unwrapped.bits != env.unwrapped.goal)

    curriculum = gc.Curriculum(lines.Bits, "uniform", settings=TESTS)
    model = MaskablePPO("MultiInputPolicy", served(curriculum, masked))
    assert curriculum.evaluate(CurriculumCallback(curriculum, model).actions) == 1
    CurriculumCallback(curriculum, QRDQN("MultiInputPolicy", served(curriculum), buffer_size=9))
    assert len({*curriculum.sandbox.critic.values(np.eye(3, 24))}) == 3


def test_a_model_is_tested_in_envs_that_follow_no_curriculum_but_not_without_its_wrappers(lines):
    curriculum = gc.Curriculum(lines.make, "uniform", settings=TESTS)
    model = PPO("MlpPolicy", flat(w.RescaleAction(lines.make(), np.float32(-9), np.float32(0))))
    assert curriculum.evaluate(CurriculumCallback(curriculum, model).actions) == 1
    model.save("model")
    with pytest.raises(gc.InputError, match="load it with the envs"):
        curriculum.evaluate(CurriculumCallback(curriculum, PPO.load("model")).actions)
