"""Scripted controllers show that the goals can be reached in the time that there is."""

import numpy as np
import pytest

from goal_curriculum.core.rollouts.rollout import rollout
from goal_curriculum.envs import VariantSettings, make_world
from goal_curriculum.envs.robotics.wheeled_arm import angles_for, grip_of


class Script:
    """Runs one generator function for each task. It is sent inputs, and yields actions."""

    def __init__(self, steps):
        self.steps, self.running = steps, {}

    def act(self, inputs, rng=None):
        actions = []
        for row in inputs.astype(float):
            if (key := row[-3:].tobytes()) not in self.running:
                self.running[key] = self.steps(row), row
            script, seen = self.running[key]
            seen[:] = row
            actions.append(next(script))
        return np.array(actions)


def move(seen, place, fingers=0.0, within=0.01, most=12):
    for _ in range(most):
        gap = (place() if callable(place) else place) - seen[:3]
        if np.linalg.norm(gap) < within:
            return
        yield np.append(25 * gap / max(1, 25 * np.abs(gap).max()), fingers)


def picking(seen):
    yield from move(seen, np.add(seen[3:6], [0, 0, 0.06]), 1)
    yield from move(seen, seen[3:6].copy(), 1)
    yield from [np.array([0, 0, 0, -1])] * 3
    yield from move(seen, np.add(seen[3:6], [0, 0, 0.12]), -1)
    yield from move(seen, np.maximum(seen[-3:], [0, 0, 0.55]), -1, within=0.02)
    while True:
        yield np.append(10 * (seen[-3:] - seen[3:6]), -1)


def push(seen, axis, target, speed=1.0, follow=20, lean=0.3, patience=3):
    """Get behind the block by going round it, and push it along one axis to `target`."""
    sign, other = np.sign(target - seen[3 + axis]), 1 - axis
    if abs(target - seen[3 + axis]) < 0.02:
        return
    behind = seen[3:6] - 0.055 * sign * np.eye(3)[axis]
    if sign * (seen[axis] - seen[3 + axis]) > -0.04:
        yield from move(seen, np.add(seen[:3], [0, 0, 0.06]), within=0.02)
        yield from move(seen, np.add(behind, [0, 0, 0.055]), within=0.02, most=patience + 1)
    else:
        yield from move(seen, np.where(np.arange(3) == axis, seen[:3], behind), within=0.02)
    yield from move(seen, behind, within=0.012, most=patience)
    line = seen[3 + other]
    while (left := sign * (target - seen[3 + axis])) > 0.01:
        action = np.zeros(4)
        action[axis], action[2] = sign * min(speed, 0.2 + 8 * left), 20 * (0.42 - seen[2])
        # Friction drags the block along, so leaning towards the line checks its drift.
        off_centre = np.clip(lean * (line - seen[3 + other]), -0.006, 0.006)
        action[other] = follow * (seen[3 + other] + off_centre - seen[other])
        yield action


def pushing(seen):
    yield from push(seen, 1, seen[-2], speed=0.7, follow=35, lean=0, patience=10)
    yield from push(seen, 0, seen[-3], speed=0.7, follow=35, lean=0, patience=10)
    while True:
        yield np.zeros(4)


def round_the_labyrinth(seen):
    for axis, target in (1, 1.03), (0, 1.44), (1, 0.49), (0, seen[-3]), (1, seen[-2]):
        yield from push(seen, axis, target)
    while True:
        yield np.zeros(4)


def carrying(seen):
    def action(wheels=(0, 0), grip=(0, 0, 0), yaw=0, fingers=-1):
        return np.array([*wheels, *np.clip(grip, -1, 1), yaw, fingers])

    def drive(place, stop, fingers):
        while np.linalg.norm(gap := place - seen[:2]) > stop:
            turn = np.arctan2(seen[2] * gap[1] - seen[3] * gap[0], seen[2:4] @ gap)
            speed = min(1, 0.1 + 3 * (np.linalg.norm(gap) - stop)) * (abs(turn) < 0.3)
            yield action(np.clip([speed - 1.5 * turn, speed + 1.5 * turn], -1, 1), fingers=fingers)

    def reach(way, fingers, steps):
        for _ in range(steps):
            yield action(grip=20 * way(), yaw=-4 * (seen[10] + seen[14]), fingers=fingers)

    def to_goal():
        x, y, z = seen[-3:] - seen[-6:-3]
        return np.array([seen[2] * x + seen[3] * y, seen[2] * y - seen[3] * x, z])

    yield from drive(np.array([0, -0.2]), 0.47, 1)
    yield from reach(lambda: seen[7:10] + np.array([0, 0, 0.07]), 1, 12)
    yield from reach(lambda: seen[7:10], 1, 8)
    yield from reach(lambda: np.zeros(3), -1, 4)
    yield from reach(lambda: np.array([0.45, 0, 0.45]) - seen[4:7], -1, 8)
    yield from [action((-1, -1))] * 4
    yield from drive(np.array([-0.45, 1.0]), 0.2, -1)
    yield from drive(np.array([0, 2.0]), 0.52, -1)
    yield from reach(to_goal, -1, 1000)


@pytest.mark.parametrize(
    ("name", "variant", "script", "least"),
    [
        ("fetch-push", "interval", pushing, 0.8),
        ("fetch-pick", "interval", picking, 0.95),
        ("fetch-pick", "vanilla", picking, 0.95),
        ("fetch-obstacle", None, picking, 0.95),
        ("fetch-labyrinth", None, round_the_labyrinth, 0.4),
        ("wheeled-arm", None, carrying, 0.95),
    ],
)
@pytest.mark.slow
def test_a_script_reaches_the_test_goals(name, variant, script, least):
    world = make_world(name, variant and VariantSettings(variant=variant), threads=2)
    episodes = rollout(world, Script(script), world.test_tasks()[:20]).episodes
    assert episodes.success.mean() >= least, episodes.ends.round(2)


def test_the_wheeled_arms_kinematics_invert_each_other():
    grips = np.random.default_rng(0).uniform([0.25, -0.3, 0.25], [0.65, 0.3, 0.65], (50, 3))
    angles = angles_for(grips)
    np.testing.assert_allclose(grip_of(angles[:, :3]), grips, atol=1e-12)
    np.testing.assert_allclose(angles[:, 1:].sum(axis=1), 0, atol=1e-12)
