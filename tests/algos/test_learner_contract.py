"""What holds for every registered learner of a stochastic policy, and each of its modes."""

from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest
import torch

from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.algos.on_policy import ppo
from goal_curriculum.algos.on_policy.natural_gradient import flatten
from goal_curriculum.algos.on_policy.settings import Objective
from goal_curriculum.core.errors import InputError
from goal_curriculum.core.learning import Transitions
from goal_curriculum.core.observation_spec import ObservationSpec
from goal_curriculum.core.protocols import Sizes
from goal_curriculum.experiments.building.learners import LEARNERS

SHAPE = (4, 64)
FASTER = {
    "ppo": {"learning_rate": 0.01},
    "bgpo": {"learning_rate": 0.02},
    "vr-bgpo": {"learning_rate": 0.02},
    "acer": {"learning_rate": 0.01, "warmup_steps": 0, "buffer_steps": 1000},
    "copos": {"entropy_loss": 0.05},
}
PLAIN = [(name, {}) for name, entry in LEARNERS.items() if entry.family == "trpo"]
MODES = [
    *PLAIN,
    *(("ppo", {"objective": name}) for name in get_args(Objective)[1:]),
    ("ppo", {"self_imitation": 2, "value_clip": 0.2, "buffer_steps": 1000}),
    ("bgpo", {"mirror": "lp", "norm": 1.5, "learning_rate": 0.3}),
    ("bgpo", {"mirror": "kl", "learning_rate": 0.2}),
]
UNBOUNDED = SimpleNamespace(return_range=lambda discount: (-np.inf, np.inf))


def each(cases):
    return pytest.mark.parametrize(
        ("name", "changes"), cases, ids=["-".join([n, *map(str, c.values())]) for n, c in cases]
    )


def learner_of(name, changes, choices=(), **network):
    entry = LEARNERS[name]
    settings = entry.settings(
        **{"batch_steps": 256, "fisher_share": 1.0}
        if name in ("trpo", "copos")
        else {"batch_steps": 256},
        **FASTER.get(name, {}) | changes,
    )
    network = PolicySettings(hidden=(16,), waves=0, categorical=bool(choices), **network)
    sizes, observation_spec = Sizes(1, 1, sum(choices) or 1), ObservationSpec(choices=choices)
    policy = PolicyNetwork(
        sizes, network, np.random.default_rng(0), observation_spec=observation_spec
    )
    return entry.build(policy, settings, np.random.SeedSequence(0), None, UNBOUNDED, SHAPE[1])


def payoff(inputs, actions):
    """Best is half the first input; or, in each of two groups, the choice that its sign picks."""
    if actions.shape[-1] == 1:
        return -np.square(actions[..., 0] - inputs[..., 0] / 2).astype(float)
    best = np.where(inputs[..., :1] > 0, [1, 0, 0, 0, 1], [0, 0, 1, 1, 0])
    return (actions * best).sum(axis=-1) / 2


def bandit_batch(learner, rng):
    inputs = rng.uniform(-1, 1, (*SHAPE, 3)).astype(np.float32)
    actions = learner.policy.act(inputs, rng)
    rewards, ended = payoff(inputs, actions), np.ones(SHAPE, dtype=bool)
    ends = ended, ~ended, ~ended
    clock = np.zeros(SHAPE, dtype=int)
    return Transitions(
        inputs, actions, rewards, inputs.copy(), *ends, clock, rewards, ended, inputs[..., :0]
    )


@pytest.mark.parametrize("choices", [(), (3, 2)], ids=["continuous", "discrete"])
@each(MODES)
def test_learns_a_bandit_and_reports_its_diagnostics(name, changes, choices):
    if changes.get("mirror") == "kl" and choices:  # It only scales weights, and logits must grow.
        changes = changes | {"learning_rate": 1.0}
    learner, rng = (
        learner_of(name, changes, choices, std="learned", initial_std=0.8),
        np.random.default_rng(0),
    )
    inputs = rng.uniform(-1, 1, (400, 3)).astype(np.float32)
    before = payoff(inputs, learner.policy.act(inputs, rng)).mean()
    for _ in range(20):
        figures = learner.update(bandit_batch(learner, rng))
    best = float(bool(choices))
    assert best - payoff(inputs, learner.policy.act(inputs, rng)).mean() < (best - before) * 0.55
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
        learned.append({part: learner.snapshot()[part] for part in ("policy", "baseline")})
    np.testing.assert_equal(*learned)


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
        before, learner.pace = flatten(learner.weights).detach(), pace
        learner.update(bandit_batch(learner, np.random.default_rng(0)))
        moves.append(torch.dist(before, flatten(learner.weights)).item())
    assert 0 < moves[1] < moves[0] / 3


@pytest.mark.parametrize("choices", [(), (3, 2)], ids=["continuous", "discrete"])
def test_copos_keeps_both_of_its_bounds(choices):
    learner = learner_of("copos", {"entropy_loss": 0.002}, choices, std="learned")
    rng, losses = np.random.default_rng(0), []
    for _ in range(6):
        batch = bandit_batch(learner, rng)
        inputs = learner.policy.features(batch.inputs)
        before = learner.policy(inputs).entropy().mean().item()
        kl = learner.update(batch)["kl"]
        assert kl <= 0.02
        losses += [before - learner.policy(inputs).entropy().mean().item()] * (kl > 0)
    assert len(losses) >= 4
    assert losses == pytest.approx([0.002] * len(losses), abs=1e-5)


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
        batch.clock[0, 1:] = 4 * ends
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
