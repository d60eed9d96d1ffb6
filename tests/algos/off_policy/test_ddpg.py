from types import SimpleNamespace

import numpy as np
import pytest
import torch

from goal_curriculum import BatchedGoalStartExploration, RewardSettings, UniformGenerator, box
from goal_curriculum.algos.buffers.hindsight import Hindsight, motion_weights, rarity_weights
from goal_curriculum.algos.buffers.replay import HindsightReplay
from goal_curriculum.algos.buffers.settings import HindsightSettings
from goal_curriculum.algos.networks.layers import mlp
from goal_curriculum.algos.networks.policy import PolicyNetwork
from goal_curriculum.algos.networks.settings import PolicySettings
from goal_curriculum.algos.off_policy.ddpg import Ddpg, actor_loss, imitation_loss, q_targets
from goal_curriculum.algos.off_policy.exploration import BehaviourPolicy, ornstein_uhlenbeck
from goal_curriculum.algos.off_policy.settings import DdpgSettings, NoiseSettings
from goal_curriculum.algos.returns import n_step_returns
from goal_curriculum.core.learning import TrainingSetup, Transitions
from goal_curriculum.core.protocols import Sizes
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.run_folder import RunFolder
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.physics.energy import energy_gained

LINE = Sizes(observation=1, goal=1, action=1)
LINE_WORLD = SimpleNamespace(
    goal_radius=0.5,
    feasible_goals=lambda goals: goals[:, 0] < 5,
    sample_tasks=lambda count, rng: Tasks.of(goals=[0]),
)
HOLD, END = GoalRules(0.5, hold=True), GoalRules(0.5)


def add_episode(buffer, first, length, ending="truncated", pieces=1, speed=1):
    """A walk along a line from `first`, `speed` units a step, in pursuit of −7."""
    clock = np.arange(length)[:, None]
    places = np.stack([first + speed * clock] * 2 + [np.full_like(clock, -7)], axis=2).astype("f4")
    last, zeros = clock == length - 1, np.zeros((length, 1))
    ends = [last & (ending in names) for names in ("failed", "truncated diverged", "diverged")]
    batch = (
        places,
        zeros[..., None] + 5,
        zeros,
        places + np.float32([speed, speed, 0]),
        *ends,
        clock,
        zeros + 2,
        ends[0],
        places[..., :0],
        zeros + np.nan,
    )
    for rows in np.array_split(np.arange(length), pieces):
        buffer.add(Transitions(*(column[rows] for column in batch)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_n_step_returns_by_hand():
    rewards, terminated = np.tile([[1.0], [2], [3]], 4), np.zeros((3, 4), dtype=bool)
    terminated[2, 1] = terminated[1:, 2] = terminated[2, 3] = True
    returns, discounts, taken = n_step_returns(rewards, terminated, np.array([9, 9, 9, 1]), 0.9)
    np.testing.assert_allclose(returns + 10 * discounts, [12.52, 5.23, 2.8, 10])
    assert taken.tolist() == [3, 3, 2, 1]


def test_the_losses_by_hand():
    values = torch.tensor([[-3.0, -4.0], [-90.0, 2.0], [5.0, 6.0]])
    targets = q_targets(-torch.ones(3), torch.full((3,), 0.5), values, (-50, 0))
    assert targets.tolist() == [-3, -26, -1]
    unsquashed = torch.tensor([[np.arctanh(0.5), 0], [0, -12.5]])
    loss = actor_loss(torch.tensor([-2.0, -4.0]), unsquashed, 2)
    assert loss == pytest.approx(3 + 2 * (0.25 + 1 + 0.01 * 10**2) / 4)
    actions, shown = torch.tensor([[1.0, 0], [9, 9]]), torch.tensor([[0.0, 2], [0, 0]])
    assert imitation_loss(actions, shown, torch.tensor([4.0, 0])) == 5


def test_a_first_order_network_has_the_same_values_and_gradients():
    inputs, results = torch.linspace(-1, 1, 200 * 3).reshape(200, 3), []
    for first_order in False, True:
        network = mlp([3, 256, 256, 1], "relu", 1.0, np.random.default_rng(0), False, first_order)
        loss = network(inputs).square().mean()
        results.append([loss, *torch.autograd.grad(loss, list(network.parameters()))])
    torch.testing.assert_close(*results)


def test_return_ranges_follow_the_rewards():
    assert HOLD.return_range(0.98) == pytest.approx((-50, 0))
    assert END.return_range(0.98) == (0, 1)
    going_on = RewardSettings(terminate_at_goal=False, goal_weight=2, distance_weight=1)
    assert GoalRules(1, going_on).return_range(0.9) == pytest.approx((-np.inf, 20))


def test_future_goals_are_the_next_to_the_last_state_of_the_same_episode_even_in_a_worn_ring(rng):
    buffer = HindsightReplay(LINE, 20, 1, 9)
    for first, length in (100, 9), (200, 1), (300, 6), (400, 4):
        add_episode(buffer, first, length, pieces=min(2, length))
    rows = buffer.draw(5000, rng)
    pairs = {*zip(buffer.achieved(rows)[:, 0], buffer.future(rows, rng)[:, 0], strict=True)}
    left = (104, 109), (200, 201), (300, 306), (400, 404)
    assert pairs == {
        (a, b) for low, end in left for a in range(low, end) for b in range(a + 1, end + 1)
    }
    assert {*buffer.final(rows)[:, 0]} == {109, 201, 306, 404}


@pytest.mark.parametrize(
    ("rules", "ending", "goal", "expected"),
    [
        (HOLD, "truncated", 2, (-1.25, 0.125, 3)),
        (END, "truncated", 2, (0.5, 0, 2)),
        (END, "truncated", 9, (0, 0.125, 3)),
        (END, "failed", 9, (0, 0, 3)),
        (END, "diverged", 3, (0, 0.25, 2)),
        (GoalRules(0.5, RewardSettings(inner_weight=1)), "truncated", 1, (3, 0, 1)),
    ],
)
def test_a_new_goal_gets_its_own_rewards_and_ending_and_a_fall_stays(rules, ending, goal, expected):
    buffer = HindsightReplay(LINE, 20, 1, 9)
    add_episode(buffer, 0, 3, ending)
    row = buffer.replay(np.array([0]), np.array([[goal]]), rules, 5, 0.5)
    assert (row.returns[0], row.discounts[0], row.next_inputs[0, 0]) == expected
    assert (row.inputs[0, -1], row.next_inputs[0, -1], row.actions[0, 0]) == (goal, goal, 1)


def test_episodes_are_drawn_by_their_energy_or_evenly_if_none_has_any(rng):
    buffer = HindsightReplay(LINE, 99, 1, 9, lambda observations, achieved: achieved[0, 0] // 100)
    add_episode(buffer, 0, 4)
    assert {*buffer.achieved(buffer.draw(99, rng))[:, 0]} == {0, 1, 2, 3}
    add_episode(buffer, 100, 8)
    add_episode(buffer, 300, 2)
    episodes = buffer.achieved(buffer.draw(4000, rng))[:, 0].astype(int) // 100
    np.testing.assert_allclose(np.bincount(episodes) / 4000, [0, 0.25, 0, 0.75], atol=0.03)


def test_motion_lasts_until_the_object_stays_put():
    there_and_back = np.array([[0], [0], [3], [0.5], [0], [0]])
    assert motion_weights(there_and_back, 1).tolist() == [1, 1, 1, 0.05, 0.05, 0.05]


def test_a_share_of_the_pursued_goals_comes_from_episodes_of_no_priority(rng):
    buffer = HindsightReplay(LINE, 99, 1, 9, lambda observations, achieved: achieved[0, 0])
    add_episode(buffer, 0, 4)
    add_episode(buffer, 100, 4)
    settings = HindsightSettings(her_ratio=0.5, even_share=0.6)
    rows, goals, _ = Hindsight(buffer, settings, LINE_WORLD, rng).draw(8000, 0, rng)
    idle, pursued = buffer.achieved(rows)[:, 0] < 100, goals[:, 0] == -7
    assert (idle[pursued].mean(), idle[~pursued].mean()) == pytest.approx((0.3, 0), abs=0.02)
    assert buffer.remaining(rows).min() == 1


def test_rarity_by_hand():
    goals, masses = np.array([[0.1, 0], [0.9, 0.5], [-0.1, 0], [0, 1.0]]), np.array([1.0, 3, 9, 1])
    assert rarity_weights(goals, masses, 1, 1).tolist() == [0.25, 0.75, 1, 1]
    assert rarity_weights(goals, masses, 1, 0.5).tolist() == [0.5, 1.5, 3, 1]


@pytest.mark.parametrize(("rarity", "moving"), [(0, 0.05), (1, 4 / 5)])
def test_rarity_replays_the_one_episode_that_moved_but_not_its_fall(rng, rarity, moving):
    buffer = HindsightReplay(LINE, 999, 1, 9)
    for speed in [0] * 19 + [1]:
        add_episode(buffer, 0, 6, speed=speed)
    settings = HindsightSettings(her_ratio=0.5, rarity=rarity)
    rows, goals, is_demonstration = Hindsight(buffer, settings, LINE_WORLD, rng).draw(8000, 0, rng)
    future = goals[:, 0] != -7
    assert (goals[future] > 0).mean() == pytest.approx(moving, abs=0.02)
    assert (is_demonstration == (goals[:, 0] > 0)).all()
    assert (buffer.achieved(rows) < goals)[is_demonstration].all()


def test_energy_by_hand():
    lifted = np.array([[0, 0, 0], [0.1, 0, 0], [0.1, 0, 0], [0.1, 0, 0.1]])
    assert energy_gained(lifted, 0.1, 9) == pytest.approx(0.5 + 0.5 + 0.981)
    assert energy_gained(lifted, 0.1, 0.6) == pytest.approx(0.5 + 0.6)
    assert energy_gained(np.zeros((3, 3)), 0.1, 9, turns=np.array([0.1, 0.2])) == pytest.approx(2)


def test_ou_noise_settles_at_its_known_deviation(rng):
    noise = np.zeros(20_000)
    for _ in range(60):
        noise = ornstein_uhlenbeck(noise, rng.normal(size=len(noise)), 0.15, 1.0)
    assert noise.std() == pytest.approx(1 / np.sqrt(0.3 - 0.15**2), rel=0.02)


def still_actor(**settings):
    network = PolicySettings(output_gain=0, initial_std=0.01)
    policy = PolicyNetwork(LINE, network, np.random.default_rng(0), bounded=True)
    return BehaviourPolicy(policy, NoiseSettings(**settings)).actor(2000), np.ones(
        (2000, 3), dtype="f4"
    )


def test_actions_are_random_at_first_and_then_a_share_of_the_time(rng):
    actor, inputs = still_actor(warmup_steps=2000, random_share=0.3)
    shares = [(np.abs(actor.act(inputs, rng)) > 0.05).mean() for _ in range(2)]
    np.testing.assert_allclose(shares, [0.95, 0.3 * 0.95], atol=0.03)


def test_held_random_actions_keep_their_share_and_end_with_the_episode(rng):
    actor, inputs = still_actor(warmup_steps=0, random_share=0.3, random_hold=5)
    actions = np.hstack([actor.act(inputs, rng) for _ in range(40)])[:, 10:]
    assert (np.abs(actions) > 0.05).mean() == pytest.approx(0.3 * 0.95, abs=0.02)
    assert (np.diff(actions) == 0).mean() == pytest.approx(0.3 * 2 / 3, abs=0.02)
    actor.begin(np.arange(len(inputs)))
    assert (actor.act(inputs, rng)[:, 0] != actions[:, -1]).all()


def test_ou_noise_begins_anew_with_each_episode(rng):
    actor, inputs = still_actor(warmup_steps=0, random_share=0, action_noise="ou")
    for _ in range(30):
        actor.act(inputs, rng)
    actor.begin(np.arange(1000))
    spreads = actor.act(inputs, rng).reshape(2, 1000).std(axis=1)
    np.testing.assert_allclose(spreads, [0.01, 0.019], rtol=0.1)


def test_parameter_noise_adapts_to_its_target_and_spares_the_policy(rng):
    actor, inputs = still_actor(
        warmup_steps=0, random_share=0, parameter_noise=0.5, parameter_noise_target=0.1
    )
    moves = []
    for _ in range(100):
        actor.policy.perturb(inputs[:1], rng)
        moves.append(abs(actor.act(inputs, rng).mean()))
    assert np.median(moves[40:]) == pytest.approx(0.1, rel=0.4)
    assert not actor.policy.network.act(inputs).any()


def trained(world, steps, **settings):
    """On goals that are all in the far corridor, where no early episode gets."""
    rng = np.random.default_rng(0)
    policy = PolicyNetwork(world.sizes, PolicySettings(initial_std=0.5, waves=0), rng, bounded=True)
    settings = DdpgSettings(
        **{"action_noise": "ou", "warmup_steps": 0, "minibatch": 128} | settings
    )
    learner = Ddpg(
        policy, settings, TrainingSetup(world, world.rules, 8, np.random.SeedSequence(0))
    )
    exploration = BatchedGoalStartExploration(
        world, UniformGenerator(box(goals=((-1, 4), (0, 5))), 0), 8
    )
    for _ in range(steps // 400):
        learner.update(exploration.collect(learner.explorer, rng, 50)[0])
    return learner


@pytest.mark.parametrize(
    ("settings", "pursued", "own"),
    [
        ({"her": "none"}, 1, 0),
        ({"her": "final", "her_ratio": 0.5}, 0.5, 0),
        ({"her": "future"}, 0.2, 0),
        ({"her": "mix"}, 0, 0),
        ({"her": "mix", "future_only_steps": 0, "goal_mix": (1, 4, 3, 1, 1)}, 0.2, 0.3),
    ],
)
def test_the_share_of_each_kind_of_goal(u_maze, settings, pursued, own):
    learner = trained(u_maze, 1600, updates_per_step=1e-8, **settings)
    goals = learner.sample(5000)[0].inputs[:, -2:]
    is_own = (goals == u_maze.goal).all(axis=1)
    assert ((goals[:, 1] >= 4) & ~is_own).mean() == pytest.approx(pursued, abs=0.03)
    assert is_own.mean() == pytest.approx(own, abs=0.03)


def test_the_actor_steps_once_for_so_many_steps_of_the_critic(u_maze):
    learner = trained(u_maze, 3200, updates_per_step=0.01, actor_every=4)
    assert {int(state["step"]) for state in learner.optimiser.snapshot().values()} == {5, 20}


@pytest.mark.slow
def test_imitation_alone_steers_the_actor_towards_goals(u_maze):
    def agreement(imitation):
        frozen = {"value_learning_rate": 1e-8, "updates_per_step": 0.05, "n_step": 3}
        learner = trained(u_maze, 4000, imitation=imitation, **frozen)
        rows, shown = learner.sample(2000)
        actions = learner.policy.act(rows.inputs)
        return np.corrcoef(actions[shown].ravel(), rows.mean_actions[shown].ravel())[0, 1]

    assert agreement(100) > agreement(0) + 0.1


@pytest.mark.slow
def test_targets_move_once_in_so_many_updates(u_maze):
    def gap(learner):
        pairs = zip(learner.target.parameters(), learner.online.parameters(), strict=True)
        return max((a - b).abs().max().item() for a, b in pairs)

    settings = {"updates_per_step": 0.01, "polyak": 0}  # 20 updates in all.
    assert gap(trained(u_maze, 3200, target_every=10, **settings)) < 1e-6
    assert gap(trained(u_maze, 3200, target_every=8, **settings)) > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(("her", "learns"), [("future", True), ("none", False)])
def test_only_hindsight_teaches_goals_that_exploration_never_meets(cli, monkeypatch, her, learns):
    monkeypatch.setattr("goal_curriculum.envs.robotics.base.TEST_TASKS", 20)
    flags = "--generator", "fixed", "--her", her, "--steps", 3000, "--warmup-steps", 1000
    small = "--variant", "vanilla", "--hidden", "64,64", "--value-hidden", "64,64"
    small += "--minibatch", 128, "--threads", 1
    flags += *small, "--goal", "1.53,0.94,0.72"
    assert cli("run", "fetch-reach", *flags, "--evaluate-every", 99, "--out", "run").status == 0
    assert (RunFolder("run").read_result()["success"] > 0.5) == learns
    if learns:  # Nor does a run that starts from that policy lose it to its new critic.
        flags = "--init-from", "run", "--steps", 750, "--warmup-steps", 500, "--evaluate-every", 1
        assert cli("run", "fetch-reach", *small, *flags, "--out", "next").status == 0
        rows = RunFolder("next").read_progress()
        assert min(row["success"] for row in rows) > 0.5
        assert max(row["training_success"] or 0 for row in rows) > 0.5


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("learner", ["trpo", "ddpg"])
@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_from_one_device_resumes_on_the_other(cli, learner, first, then):
    flags = "--learner", learner, "--simulations", 8, "--batch-steps", 800, "--generator", "uniform"
    assert (
        cli("run", "point-nd", *flags, "--steps", 4000, "--device", first, "--out", "r").status == 0
    )
    assert cli("resume", "r", "--steps", 6000, "--device", then).status == 0
    assert cli("evaluate", "r").status == 0
