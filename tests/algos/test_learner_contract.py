"""What holds for every registered learner, and each of its modes."""

import copy
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
import torch

from goal_curriculum.algos.networks.layers import cpu_copy
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.algos.on_policy import ppo
from goal_curriculum.algos.on_policy.natural_gradient import flatten
from goal_curriculum.algos.on_policy.settings import Objective
from goal_curriculum.core.errors import InputError
from goal_curriculum.core.learning import Transitions, actor_for
from goal_curriculum.core.observation_spec import ObservationSpec
from goal_curriculum.core.protocols import Capabilities, Sizes
from goal_curriculum.core.reward_machines.rules import Move
from goal_curriculum.core.rules import GoalRules, RewardSettings
from goal_curriculum.core.state import restored, saved
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.experiments.building.learners import LEARNERS

SHAPE = (4, 64)
REPLAY = {"warmup_steps": 0, "updates_per_step": 0.02, "minibatch": 64, "action_penalty": 0}
REPLAY |= {"learning_rate": 0.01, "value_learning_rate": 0.01, "value_hidden": (32,)}
REPLAY |= {"target_every": 5, "polyak": 0}
FASTER = {
    "trpo": {"fisher_share": 1.0},
    "ddpg": REPLAY | {"her": "none"},
    "hrm": REPLAY,
    "sac": {k: v for k, v in REPLAY.items() if k not in ("warmup_steps", "action_penalty")}
    | {"her": "none", "updates_per_step": 0.04},
    "ppo": {"learning_rate": 0.01},
    "bgpo": {"learning_rate": 0.02},
    "vr-bgpo": {"learning_rate": 0.02},
    "acer": {"learning_rate": 0.01, "warmup_steps": 0, "buffer_steps": 1000},
    "copos": {"entropy_loss": 0.05, "fisher_share": 1.0},
}
PLAIN = [(name, {}) for name in LEARNERS]
MODES = [
    *PLAIN,
    *(("ppo", {"objective": name}) for name in get_args(Objective)[1:]),
    ("ppo", {"self_imitation": 2, "value_clip": 0.2, "buffer_steps": 1000}),
    ("bgpo", {"mirror": "lp", "norm": 1.5, "learning_rate": 0.3}),
    ("bgpo", {"mirror": "kl", "learning_rate": 0.2}),
]
RULES = GoalRules(1, RewardSettings(goal_weight=0, inner_weight=1, terminate_at_goal=False))
"""Under these, replay finds the rewards and endings that the batch had."""


class BanditMachine:
    """A reward machine of one state and one option. It pays and ends as the batches did."""

    def __init__(self, discount):
        self.discount, self.outcomes = discount, {}

    def note(self, batch):
        outcomes = zip(batch.rewards.flat, batch.terminated.flat, strict=True)
        self.outcomes.update(zip(batch.next_inputs[..., 0].flat, outcomes, strict=True))

    def option_edges(self):
        return np.array([1]), np.array([0])

    def replayed_step(self, stages, before, inputs, failed):
        rewards, ended = np.array([self.outcomes[x] for x in inputs[:, 0]]).T
        return Move(0 * stages, stages, stages < 0, ended > 0, rewards)

    def restaged(self, inputs, stages, done, sizes):
        return inputs


def each(cases):
    return pytest.mark.parametrize(
        ("name", "changes"), cases, ids=["-".join([n, *map(str, c.values())]) for n, c in cases]
    )


def learner_of(name, changes, choices=(), **network):
    entry = LEARNERS[name]
    settings = entry.settings(batch_steps=256, **FASTER[name] | changes)
    is_bounded, machine = entry.is_bounded(bool(choices)), None
    if name in ("ddpg", "hrm"):
        network |= {"std": "fixed", "initial_std": 0.1}
    if entry.needs_reward_machine:
        network, machine = network | {"recurrence": "options"}, BanditMachine(settings.discount)
    network = PolicySettings(hidden=(16,), waves=0, categorical=bool(choices), **network)
    world = SimpleNamespace(
        sizes=Sizes(1, 1, sum(choices) or 1),
        observation_spec=ObservationSpec(choices=choices, options=(1,) * bool(machine)),
        capabilities=Capabilities(reward_machine=machine),
        horizon=SHAPE[0],
        goal_radius=1,
        goal_space=SimpleNamespace(work_done=None),
        sample_tasks=lambda count, rng: Tasks.of(goals=[0]),
    )
    rng = np.random.default_rng(0)
    policy = PolicyNetwork(world.sizes, network, rng, is_bounded, world.observation_spec)
    learner = entry.build(policy, settings, np.random.SeedSequence(0), world, RULES, SHAPE[1])
    if machine:
        update = learner.update
        learner.update = lambda batch: machine.note(batch) or update(batch)
    return learner


def random_inputs(learner, shape, rng):
    inputs = rng.uniform(-1, 1, (*shape, 3)).astype(np.float32)
    inputs[..., list(learner.policy.observation_spec.options)] = 1
    return inputs


def learned_by(learner):
    parts = learner.snapshot().items()
    return {key: part for key, part in parts if key in ("policy", "baseline", "critics")}


def payoff(inputs, actions):
    """Best is half the first input; or, in each of two groups, the choice that its sign picks."""
    if actions.shape[-1] == 1:
        return -np.square(actions[..., 0] - inputs[..., 0] / 2).astype(float)
    best = np.where(inputs[..., :1] > 0, [1, 0, 0, 0, 1], [0, 0, 1, 1, 0])
    return (actions * best).sum(axis=-1) / 2


def bandit_batch(learner, rng):
    inputs, actor = random_inputs(learner, SHAPE, rng), learner.explorer
    steps = [(actor.act(seen, rng), actor.hidden_state) for seen in inputs]
    actions, memories = map(np.array, zip(*steps, strict=True))
    rewards, ended = payoff(inputs, actions), np.ones(SHAPE, dtype=bool)
    ends = ended, ~ended, ~ended
    clock = np.zeros(SHAPE, dtype=int)
    return Transitions(
        inputs,
        actions,
        rewards,
        inputs.copy(),
        *ends,
        clock,
        rewards,
        ended,
        memories,
        rewards + np.nan,
    )


@pytest.mark.slow
@each(MODES)
def test_learns_a_bandit_and_reports_its_diagnostics(name, changes):
    check_learns_a_bandit(name, changes, ())


@pytest.mark.slow
@each([(name, changes) for name, changes in MODES if not LEARNERS[name].is_bounded(True)])
def test_a_stochastic_learner_learns_a_discrete_bandit_too(name, changes):
    check_learns_a_bandit(name, changes, (3, 2))


def check_learns_a_bandit(name, changes, choices):
    if changes.get("mirror") == "kl" and choices:  # It only scales weights, and logits must grow.
        changes = changes | {"learning_rate": 1.0}
    learner, rng = (
        learner_of(name, changes, choices, std="learned", initial_std=0.8),
        np.random.default_rng(0),
    )
    inputs = random_inputs(learner, [400], rng)
    before = payoff(inputs, learner.policy.act(inputs, rng)).mean()
    best = float(bool(choices))
    for _ in range(20):
        figures = learner.update(bandit_batch(learner, rng))
        regret = best - payoff(inputs, learner.policy.act(inputs, rng)).mean()
        if regret < (best - before) * 0.4:  # Well past what is asked, so that it is no luck.
            break
    assert regret < (best - before) * 0.55
    assert set(figures) == set(learner.diagnostics)
    assert np.isfinite(list(figures.values())).all()
    assert learner.is_finite()


@each([*PLAIN, ("ppo", {"self_imitation": 1, "buffer_steps": 1000})])
def test_diverged_steps_have_no_effect_on_what_is_learned(name, changes):
    learned = []
    for junk in 0.0, 1e6:
        learner = learner_of(name, changes)
        batch = bandit_batch(learner, np.random.default_rng(0))
        batch.terminated[:3] = False
        batch.diverged[2, :9] = batch.truncated[2, :9] = True
        for column in batch.inputs, batch.actions, batch.rewards, batch.next_inputs:
            column[2, :9] = junk
        learner.update(batch)
        learned.append(learned_by(learner))
    np.testing.assert_equal(*learned)


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "value"), [("terminated", 1.0), ("truncated", 2.0)])
@each(PLAIN)
def test_time_limits_bootstrap_and_terminations_do_not(name, changes, ending, value):
    learner = learner_of(name, changes | {"discount": 0.5, "value_learning_rate": 0.02})
    rng = np.random.default_rng(0)
    for _ in range(25):
        batch = bandit_batch(learner, rng)
        batch.rewards[:], batch.terminated[:] = 1, False
        getattr(batch, ending)[:] = True
        learner.update(batch)
    assert learner.values(batch.inputs[0]).mean() == pytest.approx(value, abs=0.25)


@each(PLAIN)
def test_a_slower_pace_moves_the_policy_less(name, changes):
    moves = []
    for pace in 1.0, 0.01:
        learner = learner_of(name, changes)
        before, learner.pace = flatten(learner.policy.parameters()).detach(), pace
        learner.update(bandit_batch(learner, np.random.default_rng(0)))
        moves.append(torch.dist(before, flatten(learner.policy.parameters())).item())
    assert 0 < moves[1] < moves[0] / 3


@each([*PLAIN, ("ddpg", {"parameter_noise": 0.1, "parameter_noise_target": 0.1})])
def test_a_restored_learner_goes_on_exactly_as_the_original(name, changes):
    original, resumed = learner_of(name, changes), learner_of(name, changes)
    batch = bandit_batch(original, np.random.default_rng(0))
    original.update(batch)
    resumed.update(batch._replace(actions=-batch.actions))
    resumed.restore(copy.deepcopy(original.snapshot()))
    for learner in original, resumed:
        learner.update(bandit_batch(learner, np.random.default_rng(1)))
    np.testing.assert_equal(resumed.snapshot(), original.snapshot())


@each([*PLAIN, ("ddpg", {"parameter_noise": 0.1, "warmup_steps": 300})])
def test_a_remote_copy_of_the_explorers_policy_gives_the_same_run(name, changes):
    local, served = learner_of(name, changes), learner_of(name, changes)
    remote = actor_for(cpu_copy(served.explorer.policy), SHAPE[1])
    worker = SimpleNamespace(policy=served.policy, explorer=remote)
    for seed in range(3):
        restored(remote.policy, saved(served.explorer.policy))
        served.update(bandit_batch(worker, np.random.default_rng(seed)))
        local.update(bandit_batch(local, np.random.default_rng(seed)))
    np.testing.assert_equal(learned_by(served), learned_by(local))


@pytest.mark.parametrize("choices", [(), (3, 2)], ids=["continuous", "discrete"])
def test_copos_keeps_both_of_its_bounds(choices):
    learner = learner_of("copos", {"entropy_loss": 0.002}, choices, std="learned")
    rng, losses = np.random.default_rng(0), []
    for _ in range(6):
        batch = bandit_batch(learner, rng)
        inputs = learner.policy.features(batch.inputs)
        before = learner.policy.distribution(inputs).entropy().mean().item()
        kl = learner.update(batch)["kl"]
        assert kl <= 0.02
        losses += [before - learner.policy.distribution(inputs).entropy().mean().item()] * (kl > 0)
    assert len(losses) >= 4
    assert losses == pytest.approx([0.002] * len(losses), abs=1e-5)


@pytest.mark.slow
def test_an_lstm_recalls_a_cue_that_no_policy_without_memory_can():
    def success(recurrence):
        learner = learner_of("ppo", {"discount": 0.9}, (2,), recurrence=recurrence, lstm_units=8)
        rng, actor = np.random.default_rng(0), learner.explorer
        clock = np.arange(SHAPE[0])[:, None].repeat(SHAPE[1], axis=1)
        last, never = clock == SHAPE[0] - 1, clock < 0
        for _ in range(25):
            cues, inputs = rng.integers(2, size=SHAPE[1]), np.zeros((*SHAPE, 3), dtype=np.float32)
            inputs[0, :, 0], inputs[..., 1] = 2 * cues - 1, clock
            actor.begin(slice(None))
            steps = [(actor.act(seen, rng), actor.hidden_state) for seen in inputs]
            actions, memories = map(np.array, zip(*steps, strict=True))
            rewards = last * (actions.argmax(-1) == cues) * 1.0
            after = np.roll(inputs, -1, axis=0)
            learner.update(
                Transitions(
                    inputs,
                    actions,
                    rewards,
                    after,
                    last,
                    never,
                    never,
                    clock,
                    rewards,
                    never,
                    memories,
                    rewards + np.nan,
                )
            )
        return rewards[-1].mean()

    assert success("lstm") > 0.85
    assert success("none") < 0.7


def test_self_imitation_gives_no_return_to_an_episode_that_was_lost_without_an_ending():
    learner = learner_of("ppo", {"self_imitation": 1, "buffer_steps": 1000})
    for ends in False, True:
        batch = bandit_batch(learner, np.random.default_rng(0))
        batch.terminated[:] = ends
        batch.episode_step[0, 1:] = 4 * ends
        learner.update(batch)
    known = np.isfinite(learner.imitation.ring.columns["returns"][:4])
    assert not known[:, 0].any()
    assert known[:, 1:].all()


@pytest.mark.parametrize("max_gradient", [0.01, 0.5])
@pytest.mark.parametrize("objective", ["clip", "surreal_adapt"])
def test_ppo_learns_the_same_on_two_cores_as_on_one(objective, max_gradient, monkeypatch):
    weights = []
    for least in 1, 10**6:
        monkeypatch.setattr(ppo, "LEAST_FOR_TWO_CORES", least)
        learner = learner_of("ppo", {"objective": objective, "max_gradient": max_gradient})
        rng = np.random.default_rng(0)
        for _ in range(3):
            learner.update(bandit_batch(learner, rng))
        weights.append(flatten([*learner.weights, *learner.critic.group()[0]]))
    assert torch.equal(*weights)


def test_an_entropy_bonus_is_refused_where_the_noise_cannot_change():
    with pytest.raises(InputError, match="--std learned"):
        learner_of("ppo", {"entropy_weight": 0.01})
    learner = learner_of("ppo", {"entropy_weight": 100}, std="learned")
    learner.update(bandit_batch(learner, np.random.default_rng(0)))
    assert learner.policy.log_std.item() > 0.1
