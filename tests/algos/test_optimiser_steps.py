"""What the learners' optimisers do to the weights, in short runs of real tasks."""

import copy
import ctypes.util

import numpy as np
import pytest
import torch

from goal_curriculum.algos import optimisers
from goal_curriculum.algos.optimisers import Optimiser
from goal_curriculum.experiments.building.learners import LEARNERS
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings

NETWORKS = {
    "none": ("point-maze", {"maze": "u"}),
    "lstm": ("point-maze", {"maze": "u", "recurrence": "lstm"}),
    "qmdp": ("grid-maze", {}),
    "options": ("point-maze-stages", {}),
    "camera": ("point-maze-pixels", {}),
}
CASES = [(name, network, {}) for name, entry in LEARNERS.items() for network in entry.networks]
WIDE = {"hidden": [256, 256], "value_hidden": [256, 256], "minibatch": 128}


def short_experiment(learner, network, changes):
    preset, flags = NETWORKS[network]
    flags = flags | {"learner": learner, "generator": "uniform", "threads": 1}
    flags |= {"simulations": 4, "batch_steps": 32}
    if LEARNERS[learner].family == "ddpg":
        flags |= {"minibatch": 16, "buffer_steps": 500}
    if learner in ("acer", "ddpg", "hrm"):
        flags |= {"warmup_steps": 0, "buffer_steps": 500}
    return Experiment(load_settings(preset, flags | changes))


def update(experiment):
    """The batch ends every episode, since replay holds only those that have ended."""
    batch, _ = experiment.exploration.collect(
        experiment.learner.explorer, np.random.default_rng(0), 8
    )
    batch.truncated[-1], batch.rewards[-1] = True, 1.0
    experiment.learner.update(batch)


@pytest.mark.parametrize(("learner", "network", "changes"), [*CASES, ("ddpg", "none", WIDE)])
def test_every_step_of_adam_equals_plain_adams(learner, network, changes, monkeypatch):
    if network == "camera" and not ctypes.util.find_library("OSMesa"):
        pytest.skip("needs OSMesa")
    apply, plain, checked = Optimiser.apply, {}, []

    def checked_apply(optimiser, gradients, pace=1.0):
        if optimiser not in plain:
            copies = copy.deepcopy(optimiser.weights)
            groups = zip(optimiser._spans, optimiser.rates, strict=True)
            plain[optimiser] = torch.optim.Adam(
                [{"params": copies[at], "lr": pace * rate} for at, rate in groups]
            )
        copies = [each for group in plain[optimiser].param_groups for each in group["params"]]
        for copied, gradient in zip(copies, gradients, strict=True):
            copied.grad = gradient
        plain[optimiser].step()
        apply(optimiser, gradients, pace)
        torch.testing.assert_close(optimiser.weights, copies, rtol=0, atol=1e-6)
        checked.extend(each.dim() for each in gradients if each is not None)

    experiment = short_experiment(learner, network, changes)
    monkeypatch.setattr(Optimiser, "apply", checked_apply)
    monkeypatch.setattr(optimisers, "clipped", lambda gradients, bound: gradients)
    update(experiment)
    assert (4 if network == "camera" else 2) in checked


@pytest.mark.parametrize("kind", ["adam", "rmsprop"])
def test_steps_equal_torchs_own_across_a_snapshot(kind):
    ours, theirs = (torch.nn.Parameter(torch.tensor([1.0, -2.0])) for _ in range(2))
    plain = {
        "adam": torch.optim.Adam([theirs], 0.05),
        "rmsprop": torch.optim.RMSprop([theirs], 0.05, eps=1e-5),
    }[kind]
    stored = {}
    for _ in range(4):
        optimiser = Optimiser([([ours], 0.1)], kind)
        optimiser.restore(stored)
        optimiser.step((ours**3).sum(), pace=0.5)
        stored, theirs.grad = optimiser.snapshot(), 3 * theirs.detach() ** 2
        plain.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(("clips_each", "expected"), [(False, [0.6, 0.8]), (True, [1, 1])])
def test_gradients_are_clipped_together_or_for_each_network(clips_each, expected):
    first, second = (torch.nn.Parameter(torch.zeros(())) for _ in range(2))
    optimiser = Optimiser([([first], 0.1), ([second], 0.1)], "adam", 1.0, clips_each)
    optimiser.step(3 * first + 4 * second, pace=1.0)
    means = [10 * float(each["exp_avg"]) for each in optimiser.snapshot().values()]
    assert means == pytest.approx(expected)


@pytest.mark.parametrize("penalty", [0, 0.1])
def test_the_action_penalty_frees_a_saturated_actor(penalty):
    changes = {"learning_rate": 0.01, "updates_per_step": 1.0, "hidden": [16]}
    changes |= {"action_penalty": penalty}
    experiment = short_experiment("ddpg", "none", changes)
    experiment.trained.mean[-2].bias.data[:] = torch.tensor([12.0, -12.0])
    update(experiment)
    inputs = experiment.learner.sample(32)[0].inputs
    assert (np.abs(experiment.trained.act(inputs)).mean() < 0.995) == bool(penalty)
