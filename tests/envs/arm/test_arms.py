from pathlib import Path

import mujoco
import numpy as np
import pytest

from goal_curriculum import InputError
from goal_curriculum.core.files.task_lists import read_tasks
from goal_curriculum.envs import ArmSettings, make_world
from goal_curriculum.envs.make_arm_states import engaged_poses, write_states

BOTH = pytest.mark.parametrize("name", ["arm-ring", "arm-key"])


def fine(name):
    """The arm with one physics step per action, so that no step goes unseen."""
    return make_world(name, ArmSettings(action_repeat=1), threads=2)


def sites(arm, states):
    return arm.chain.site_places(states[:, :7])


def trace(arm, starts, choose, steps):
    simulators = arm.simulators(len(starts))
    simulators.set_state(starts)
    states = [simulators.get_state()]
    for step in range(steps):
        assert not simulators.step(choose(step, states[-1])).diverged.any()
        states.append(simulators.get_state())
    return np.array(states)


def pushing(arm, offsets):
    """Full torque on every joint, in the direction that moves the tool's sites by `offsets`."""

    def choose(step, states):
        here = sites(arm, states)
        moves = [sites(arm, states + 1e-6 * nudge) - here for nudge in np.eye(14)[:7]]
        return np.sign(np.einsum("jnsx,nsx->nj", moves, offsets(here)))

    return choose


@BOTH
def test_the_solved_pose_stays_solved(name):
    arm = fine(name)
    states = trace(arm, arm.solved_task().starts, lambda *_: np.zeros((1, 7)), arm.horizon)
    distances = np.linalg.norm(arm.achieved_goals(states[:, 0]) - arm.goal, axis=1)
    assert distances.max() < arm.goal_radius


@BOTH
def test_the_sites_are_where_mujoco_puts_them(name):
    arm = make_world(name)
    data, poses = mujoco.MjData(arm.model), np.random.default_rng(0).uniform(-3, 3, (20, 7))
    for pose, places in zip(poses, arm.chain.site_places(poses), strict=True):
        data.qpos = pose
        mujoco.mj_kinematics(arm.model, data)
        np.testing.assert_allclose(places, data.site_xpos, atol=1e-12)


@BOTH
@pytest.mark.slow
def test_at_full_torque_the_tool_comes_and_goes_only_through_the_opening(name):
    """Half of the arms drive straight at the goal, and half throw the tool about."""
    arm, rng = fine(name), np.random.default_rng(0)
    starts = arm.test_tasks().starts[::5]
    homing = pushing(arm, lambda here: arm.goal.reshape(-1, 3) - here)
    flails = rng.choice([-1.0, 1.0], (5, len(starts), 7))
    drives = np.arange(len(starts))[:, None] % 2 == 0
    states = trace(arm, starts, lambda n, s: np.where(drives, homing(n, s), flails[n // 100]), 500)

    flat = states.reshape(-1, 14)
    engaged = arm.is_engaged(sites(arm, flat)).reshape(len(states), -1)
    crossings = sites(arm, states[1:][engaged[1:] != engaged[:-1]])[:, 0, 2]
    opening = arm.peg_top if name == "arm-ring" else arm.surface
    assert len(crossings) >= 3
    np.testing.assert_allclose(crossings, opening, atol=0.02)
    gaps = arm.clearances(flat[::7, :7])
    # A shape comes out on the far side once it is half way through: 2.5 cm for the plates.
    assert -0.02 < gaps.min() < 0


def test_the_ward_stops_a_key_that_has_not_turned():
    arm = fine("arm-key")
    engaged = arm.sample_tasks(1000, np.random.default_rng(0)).starts
    heels, tops, sides = sites(arm, engaged).swapaxes(0, 1)
    straight = (sides[:, 0] < -0.145) & (tops[:, 2] - heels[:, 2] > 0.295)
    starts = engaged[straight & arm.is_engaged(sites(arm, engaged)) & (heels[:, 2] > -0.63)]
    assert len(starts) >= 3
    states = trace(arm, starts, pushing(arm, lambda here: arm.goal.reshape(3, 3) - here), 500)
    lowest = sites(arm, states.reshape(-1, 14))[:, 0, 2].min()
    assert -0.66 < lowest < -0.635


@BOTH
def test_the_test_set_has_two_equal_parts_as_defined(name):
    arm = make_world(name)
    assert arm.scene().test_parts == {"engaged": 200, "free": 200}
    engaged, free = arm.test_tasks().starts.reshape(2, 200, 14)
    assert arm.is_engaged(sites(arm, engaged)).all()
    assert np.ptp(sites(arm, engaged)[:, 0, 2]) > 0.15
    assert arm.has_room(engaged[:, :7]).all()
    assert (sites(arm, free)[..., 2] > arm.surface).all()
    assert np.linalg.norm(sites(arm, free)[:, 0] - arm.work_centre, axis=1).max() <= 0.4

    model, data = arm.model, mujoco.MjData(arm.model)
    tool, fixture = (
        np.flatnonzero(model.geom_bodyid == model.body(body).id)
        for body in ("held/tool", "fixed/fixture")
    )
    for state in free:
        data.qpos = state[:7]
        mujoco.mj_kinematics(model, data)
        gaps = [mujoco.mj_geomDistance(model, data, a, b, 1, None) for a in tool for b in fixture]
        assert min(gaps) > 0.0499


@BOTH
def test_uniform_draws_both_kinds_of_start_and_none_of_the_test_set(name):
    arm = make_world(name)
    drawn = arm.sample_tasks(1000, np.random.default_rng(0)).starts
    assert arm.is_engaged(sites(arm, drawn)).mean() == pytest.approx(0.5, abs=0.05)
    assert not {*map(tuple, drawn)} & {*map(tuple, arm.test_tasks().starts)}


@BOTH
def test_the_seeded_command_makes_the_shipped_free_poses(name, monkeypatch):
    def few_walks(arm, count, rng):
        return engaged_poses(arm, 10, rng, rounds=2, walks=8)

    monkeypatch.setattr("goal_curriculum.envs.make_arm_states.engaged_poses", few_walks)
    arm = make_world(name)
    write_states(arm, Path(), seed=0)
    assert arm.poses_file("free", Path()).read_text() == arm.poses_file("free").read_text()
    tasks, _ = read_tasks(arm, str(arm.poses_file("engaged", Path())))
    assert arm.is_engaged(sites(arm, tasks.starts)).all()


@pytest.mark.parametrize("pose", ["0.387,1.3,-2.028,-1.744,2.029,-0.873,1.55", "22,65,0,0,0,0,0"])
def test_a_listed_pose_in_the_table_or_in_degrees_is_refused(pose):
    arm = make_world("arm-ring")
    Path("starts.csv").write_text(
        ",".join(arm.start_columns).replace("_", " ").title() + "\n" + pose
    )
    with pytest.raises(InputError, match=r"line 2: .* radians.* in the fixture"):
        read_tasks(arm, "starts.csv")


@pytest.mark.parametrize("repeat", [1, 5, 10])
def test_an_episode_lasts_five_seconds_at_any_action_repeat(repeat):
    arm = make_world("arm-ring", ArmSettings(action_repeat=repeat))
    assert (arm.substeps, arm.step_seconds, arm.horizon) == (repeat, repeat / 100, 500 // repeat)


def test_only_the_fixtures_goal_can_be_set_although_others_can_be_achieved():
    world = make_world("arm-key")
    elsewhere = world.achieved_goals(world.test_tasks().starts)
    assert world.feasible_goals(elsewhere).all()
    assert not world.settable_goals(elsewhere).any()
