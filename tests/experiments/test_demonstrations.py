from pathlib import Path

import numpy as np
import pytest

from goal_curriculum import Episodes, InputError, Sandbox
from goal_curriculum.core.files.demonstrations import read_demonstrations
from goal_curriculum.experiments.building.registry import GENERATORS
from goal_curriculum.experiments.experiment import Experiment
from goal_curriculum.experiments.settings.resolution import load_settings

STATES = np.linspace([4, 4, -1, 0], [0.2, 4, -1, 0], 20)
CLEAN = {"states": STATES, "actions": np.tile([-1.0, 0], (20, 1)), "lengths": [10, 10]}


def read(world, **arrays):
    np.savez("shown.npz", **arrays)
    return read_demonstrations(Path("shown.npz"), world, has_one_goal=world.varies == "starts")


@pytest.mark.slow
def test_recorded_episodes_reach_the_goal_when_played_again(cli, trained_run, u_maze):
    command = "record", trained_run, "--episodes", 3, "--out", "shown.npz"
    assert cli(*command).out.startswith("3 demonstrations")
    shown = read_demonstrations(Path("shown.npz"), u_maze, has_one_goal=True)
    states, actions, ends = (
        shown.columns["states"],
        shown.columns["actions"],
        shown.lengths.cumsum(),
    )
    simulators = u_maze.simulators(len(states))
    simulators.set_state(states)
    simulators.step(actions)
    is_last = np.isin(np.arange(len(states)), ends - 1)
    reached = u_maze.rules.judge(simulators.observe()[1], u_maze.goal).reached
    np.testing.assert_array_equal(reached, is_last)
    np.testing.assert_allclose(
        simulators.get_state()[~is_last], states[1:][~is_last[:-1]], atol=1e-4
    )
    assert "exists already" in cli(*command).err


@pytest.mark.parametrize(
    "arrays",
    [
        {name.upper().removesuffix("S"): array for name, array in CLEAN.items()},
        {name: CLEAN[name].reshape(2, 10, -1) for name in ("states", "actions")},
        CLEAN | {"goals": [0, 4], "notes": np.array([None])},
        CLEAN | {"goals": [[0, 4]] * 2, "lengths": [10.0, 10.0]},
        CLEAN
        | {
            "states": np.pad(
                STATES.reshape(2, 10, 4), ((0, 0), (0, 3), (0, 0)), constant_values=np.nan
            )
        },
    ],
)
def test_the_ways_to_save_them_give_the_same(u_maze, arrays):
    np.testing.assert_equal(vars(read(u_maze, **arrays)), vars(read(u_maze, **CLEAN)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lengths": [10, 9]}, r"states needs a row of 4 for each of the 19 steps.*\(20, 4\)"),
        ({"lengths": [20, 0]}, "lengths: every episode needs"),
        ({"lengths": [10**9]}, "lengths: over the limit"),
        ({"actions": np.zeros((20, 3))}, "actions needs a row of 2"),
        ({"actions": np.array([None] * 20)}, "the array actions is damaged, or holds something"),
        ({"goals": np.zeros((3, 2))}, "goals needs a row of 2"),
        (
            {"states": np.where(STATES[7, 0] == STATES, np.inf, STATES)},
            "states: row 7 is not finite",
        ),
        ({"goals": [4, 0]}, "goals: that of step 0 is no goal of this environment"),
        ({"States": STATES}, "two arrays are named states"),
    ],
)
def test_a_malformed_file_names_the_array(u_maze, changes, message):
    with pytest.raises(InputError, match="shown.npz: " + message):
        read(u_maze, **CLEAN | changes)


def test_what_is_missing_is_named(u_maze):
    with pytest.raises(InputError, match="no array is named states or actions; it has obs"):
        read(u_maze, obs=STATES)
    with pytest.raises(InputError, match="needs the array goals"):
        read(u_maze.varying("goals"), **CLEAN)
    with pytest.raises(InputError, match="gail needs the array observations"):
        read(u_maze, actions=CLEAN["actions"]).inputs(u_maze, "gail")
    with pytest.raises(InputError, match=r"actions: row 0 is outside \[-1, 1\]"):
        read(u_maze, actions=7 * CLEAN["actions"]).actions("gail")
    Path("shown.npz").write_text("x,y")
    with pytest.raises(InputError, match=r"not an \.npz file"):
        read_demonstrations(Path("shown.npz"), u_maze, has_one_goal=True)


def test_backplay_moves_back_as_far_as_the_policy_can_follow(u_maze):
    np.savez("shown.npz", states=STATES)
    entry = GENERATORS["backplay"]
    settings = entry.settings(demonstrations="shown.npz", demonstration_share=1.0)
    generator, farthest = entry.build(Sandbox(u_maze), settings, 0), []
    for _ in range(12):
        tasks = generator.propose(32)
        generator.update(Episodes.on(tasks, tasks.starts[:, 0] < 2.1, 10, 0))
        farthest.append(tasks.starts[:, 0].max())
    assert farthest == pytest.approx([0.4, 0.8, 1.2, 1.6, 2.0] + [2.4] * 7)


@pytest.mark.parametrize("name", ["gail", "bgail"])
@pytest.mark.slow
def test_the_added_reward_comes_to_prefer_the_demonstrated_action_and_fades(name):
    np.savez("shown.npz", **CLEAN)
    flags = {"added_reward": name, "demonstrations": "shown.npz", "maze": "u", "half_life": 1280}
    flags |= {"generator": "fixed", "start": "2,4", "simulations": 8, "discriminator_rate": 0.01}
    experiment = Experiment(load_settings("point-maze", flags))
    rng, gail, rewards = np.random.default_rng(0), experiment.added_reward, []
    batch, _ = experiment.exploration.collect(experiment.learner.explorer, rng, 16)
    for _ in range(11):
        rewards.append(gail.rewarded(batch)[0].rewards - batch.rewards)
    assert rewards[-1].max() < 0
    shown = read_demonstrations(Path("shown.npz"), experiment.world, True).inputs(
        experiment.world, ""
    )
    like = batch._replace(
        inputs=np.tile(shown[:16, None], (1, 8, 1)), actions=batch.actions * 0 + [-1, 0]
    )
    assert (gail.rewarded(like)[0].rewards - batch.rewards).mean() > rewards[-1].mean() / 3
    saved = gail.snapshot()
    now = gail.rewarded(batch)[1]["added_reward"]
    gail.restore(saved | {"steps": saved["steps"] + 1280})
    assert gail.rewarded(batch)[1]["added_reward"] == pytest.approx(now / 2, rel=1e-4)


def test_any_damaged_byte_gives_a_message_or_the_same(u_maze):
    clean = vars(read(u_maze, states=STATES[:2]))
    content, refused = Path("shown.npz").read_bytes(), 0
    for place in range(len(content)):
        damaged = content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]
        Path("shown.npz").write_bytes(damaged)
        try:
            np.testing.assert_equal(
                vars(read_demonstrations(Path("shown.npz"), u_maze, True)), clean
            )
        except InputError:
            refused += 1
    assert refused > len(content) / 2
