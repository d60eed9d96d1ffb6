"""The parts of a policy that see images, remember, and plan."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from goal_curriculum import make_world
from goal_curriculum.algos.networks.encoder import PixelEncoder
from goal_curriculum.algos.networks.layers import HAS_ONEDNN, WideLinear, faster_products
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.qmdp import corrected_beliefs, planned_values, predicted_beliefs
from goal_curriculum.algos.networks.recurrence import Lstm
from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.core.learning import policy_inputs
from goal_curriculum.core.observation_spec import (
    History,
    ObservationSpec,
    packed_pixels,
    unpacked_pixels,
)
from goal_curriculum.core.protocols import Sizes

OFFSETS = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)]


def test_the_lstm_agrees_with_torchs():
    ours, theirs = Lstm(3, 4, np.random.default_rng(0)), torch.nn.LSTM(3, 4)
    order = torch.arange(16).view(4, 4)[[0, 1, 3, 2]].flatten()
    theirs.weight_ih_l0.data, theirs.weight_hh_l0.data = (
        ours.reading[0].weight[order],
        ours.looping.T[order],
    )
    theirs.bias_ih_l0.data, theirs.bias_hh_l0.data = ours.reading[0].bias[order], torch.zeros(16)
    features = torch.linspace(-2, 2, 30).view(5, 2, 3)
    latents, _ = ours(features, torch.zeros(2, 8), torch.zeros(5, 2, dtype=torch.bool))
    torch.testing.assert_close(latents[..., 3:], theirs(features)[0])


@pytest.mark.parametrize("recurrence", ["lstm", "qmdp"])
def test_single_steps_equal_the_unrolled_batch_and_nothing_passes_a_reset(recurrence):
    world, rng = make_world("grid-maze"), np.random.default_rng(0)
    settings = PolicySettings(recurrence=recurrence, output_gain=1)
    policy = PolicyNetwork(world.sizes, settings, rng, observation_spec=world.observation_spec)
    simulators, actor, goals = world.simulators(3), policy.actor(3), np.zeros((3, 2))
    begins, steps = np.array([[1, 1, 1], [0, 0, 0], [0, 1, 0], [0, 0, 0], [1, 0, 0]]) > 0, []
    for rows in begins:
        tasks = world.sample_tasks(3, rng)[rows]
        simulators.set_state(tasks.starts, rows)
        goals[rows] = tasks.goals
        actor.begin(rows)
        inputs = policy_inputs(*simulators.observe(), goals)
        steps.append((inputs, actor.act(inputs), actor.hidden_state))
        simulators.step(rng.normal(size=(3, 5)))
    inputs, means, memories = (np.array(column)[1:] for column in zip(*steps, strict=True))
    latents, after = policy.unroll(
        policy.features(inputs), torch.tensor(memories[0]), torch.tensor(begins[1:])
    )
    np.testing.assert_allclose(
        policy.distribution(latents).mean.detach(), means, rtol=1e-3, atol=1e-4
    )
    np.testing.assert_allclose(policy.act(inputs[1])[1], means[1, 1], rtol=1e-3, atol=1e-4)
    assert not np.allclose(policy.act(inputs[1])[0], means[1, 0], rtol=1e-3, atol=1e-4)
    if recurrence == "qmdp":
        torch.testing.assert_close(after.sum(-1), torch.ones(4, 3))
        moved = inputs[1].copy()
        moved[:, world.sizes.achieved] += 1
        np.testing.assert_allclose(policy.act(moved), policy.act(inputs[1]), atol=1e-4)


@given(st.integers(0, 1000))
def test_qmdp_nets_filter_and_planner_are_the_tabular_ones(seed):
    rng, cells = np.random.default_rng(seed), list(np.ndindex(4, 4))
    kernels, rewards = rng.dirichlet(np.ones(9), 2), rng.normal(size=(2, 16))
    belief, likelihood = rng.dirichlet(np.ones(16)), rng.random(16)
    moves = np.zeros((2, 16, 16))  # [action, from, to]
    for source, (y, x) in enumerate(cells):
        for offset, (dy, dx) in enumerate(OFFSETS):
            if (y + dy, x + dx) in cells:
                moves[:, source, cells.index((y + dy, x + dx))] = kernels[:, offset]
    values = np.zeros((2, 16))
    for _ in range(5):
        values = rewards + moves @ values.max(axis=0)
    posterior = belief @ moves[0] * likelihood

    def grids(array, side=4):
        return torch.tensor(array).view(-1, side, side)

    predicted = predicted_beliefs(grids(belief), grids(kernels[0], 3))
    corrected = corrected_beliefs(predicted, grids(likelihood))
    np.testing.assert_allclose(corrected.flatten(), posterior / posterior.sum(), atol=1e-8)
    planned = planned_values(grids(rewards)[None], grids(kernels, 3), 5)
    np.testing.assert_allclose(planned.reshape(2, 16), values, atol=1e-9)


def test_pixels_survive_packing_and_reach_the_encoder_in_their_places():
    rng, observation_spec = (
        np.random.default_rng(0),
        ObservationSpec(history=3, image=84, sees_achieved=False),
    )
    frames = rng.integers(256, size=(3, 84, 84, 3), dtype=np.uint8)
    frames[0, 0, 0] = 255
    np.testing.assert_array_equal(unpacked_pixels(packed_pixels(frames)), frames)
    history, nothing = History(observation_spec, 1), np.empty((1, 0))
    for frame in frames:
        history.push(slice(None), np.append(packed_pixels(frame), 7)[None], nothing, nothing)
    stacked, encoder = history.stacked(slice(None)), PixelEncoder(observation_spec, 200, rng)
    assert stacked[0, observation_spec.pixels :].tolist() == [7, 7, 7]
    images = encoder.images(torch.tensor(stacked[:, : observation_spec.pixels]))
    colours = images[0].view(3, 4, 84, 84)[:, :3].permute(0, 2, 3, 1)
    np.testing.assert_allclose(colours, frames / 255, atol=1e-6)
    assert encoder.layers[:5](images).shape == (1, 2592)


GRAPHS = {
    "mlp": ({"compass_scale": 0.5}, {}),
    "wide": ({"hidden": (256, 256)}, {}),
    "discrete": ({"categorical": True}, {"choices": (3, 2)}),
    "camera": ({"image_codes": 8}, {"image": 20, "history": 2, "sees_achieved": False}),
    "lstm": ({"recurrence": "lstm", "lstm_units": 4}, {}),
}


def traced(policy, example):
    return torch.jit.trace(policy, example)


def exported(policy, example):
    batch = {0: torch.export.Dim("batch")}
    return torch.export.export(policy, example, dynamic_shapes=[batch] * len(example)).module()


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("graph_of", [traced, pytest.param(exported, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_of_the_policy_acts_as_it_does_at_any_batch_size(name, graph_of):
    settings, spec = PolicySettings(**GRAPHS[name][0]), ObservationSpec(**GRAPHS[name][1])
    sizes, rng = Sizes(spec.pixels + 3, 2, 5), np.random.default_rng(0)
    policy = PolicyNetwork(sizes, settings, rng, name == "wide", spec).requires_grad_(False)
    steps = rng.normal(1, 3, (2, 300, sizes.inputs)).astype(np.float32)
    steps[..., : spec.pixels] = rng.integers(2**24, size=(2, 300, spec.pixels))
    policy.learn_scaling(steps[0])
    memory = [torch.zeros(300, policy.memory_size)] * (name == "lstm")
    graph = graph_of(policy, tuple(each[:130] for each in (torch.tensor(steps[0]), *memory)))
    for count in 2, 300:
        actor, carried = policy.actor(count), [each[:count] for each in memory]
        for inputs in steps[:, :count]:
            actions, after = graph(torch.tensor(inputs), *carried)
            np.testing.assert_allclose(actions, actor.act(inputs), atol=1e-5)
            carried = [after] * len(memory)


@pytest.mark.parametrize("shape", [(16, 8, 4), (256, 128, 128), (4096, 256, 256)])
def test_faster_products_keep_float32_and_leave_torch_as_it_was(shape):
    rng, usual = np.random.default_rng(0), torch.backends.mkldnn.matmul.fp32_precision
    left, right = rng.normal(size=shape[:2]), rng.normal(size=shape[1:])
    with faster_products():
        product = torch.tensor(left).float() @ torch.tensor(right).float()
    np.testing.assert_allclose(product, left @ right, atol=2e-4)  # bfloat16 errs by over 0.01.
    assert torch.backends.mkldnn.matmul.fp32_precision == usual


@pytest.mark.skipif(not HAS_ONEDNN, reason="torch has no oneDNN here")
def test_a_wide_layer_gives_onednn_few_shapes_since_it_keeps_each(monkeypatch):
    layer, seen, convert = WideLinear(256, 256), [], torch.Tensor.to_mkldnn
    monkeypatch.setattr(torch.Tensor, "to_mkldnn", lambda x: seen.append(len(x)) or convert(x))
    for rows in 0, 1, 128, 129, 256, 1000:
        inputs = torch.ones(rows, 256)
        torch.testing.assert_close(layer(inputs), inputs @ layer.weight.T + layer.bias)
    assert seen == [128, 256]
