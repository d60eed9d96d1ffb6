"""What the learners ask of memory and of a device."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from goal_curriculum.algos.buffers.step_ring import StepRing
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.core.protocols import Sizes
from goal_curriculum.experiments.building.policies import usable_device
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings


@pytest.mark.parametrize(
    "flags", [{"learner": "ddpg"}, {"learner": "acer"}, {"learner": "ppo", "self_imitation": 1}]
)
def test_a_buffer_takes_memory_only_as_it_fills(flags):
    small = {"maze": "u", "generator": "uniform", "simulations": 2, "batch_steps": 400}
    settings = load_settings("point-maze", flags | small | {"buffer_steps": 10**8, "threads": 1})
    tracemalloc.start()
    try:
        Experiment(settings).iterate()
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_ring_keeps_its_order_as_it_grows_and_wraps():
    ring = StepRing(20, 1, 1, 1)
    for first in range(0, 30, 3):
        ring.add(time=np.arange(first, first + 3))
        kept = ring.columns["time"][ring.slots_in_order()]
        assert kept.tolist() == list(range(first + 3))[-20:]


def test_a_device_needs_no_float64():
    class WithoutFloat64(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            assert getattr(result, "dtype", None) != torch.float64
            return result

    with WithoutFloat64():
        assert usable_device("cpu").type == "cpu"
    policy = PolicyNetwork(Sizes(2, 2, 2), PolicySettings(), np.random.default_rng(0)).to("meta")
    assert {each.dtype for each in policy.state_dict().values() if each.is_meta} == {torch.float32}
    assert policy.features(np.zeros((3, 6))).is_meta


@pytest.mark.parametrize("learner", ["ddpg", "sac"])
def test_a_second_core_does_not_change_what_replay_learns(learner):
    flags = {"maze": "u", "generator": "uniform", "learner": learner, "her": "future"}
    flags |= {"simulations": 2, "batch_steps": 100} | (
        {"warmup_steps": 100} if learner == "ddpg" else {}
    )
    weights = []
    for threads in 1, 2:
        experiment = Experiment(load_settings("point-maze", flags | {"threads": threads}))
        while not experiment.iterate()[1]:
            assert experiment.has_budget()
        weights.append(torch.cat([each.flatten() for each in experiment.trained.parameters()]))
    assert torch.equal(*weights)
