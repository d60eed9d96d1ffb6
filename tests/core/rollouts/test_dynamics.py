"""A user's own task space and registered environment, with only the documented members."""

import sys
from dataclasses import dataclass, replace

import gymnasium as gym
import numpy as np
import pytest

import goal_curriculum as gc
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.protocols import ALL, Sizes, StepEffects
from goal_curriculum.core.rollouts.rollout import rollout
from goal_curriculum.envs import TASKS, TaskEntry, register_task
from goal_curriculum.envs.base import BaseWorld


class Beads:
    """They derive from nothing, and know nothing of goals."""

    def __init__(self, count):
        self.x = np.zeros((count, 1))

    def get_state(self, rows=ALL):
        return self.x[rows].copy()

    def set_state(self, states, rows=ALL):
        self.x[rows] = states

    def observe(self, rows=ALL):
        return self.get_state(rows), self.get_state(rows)

    def step(self, actions, rows=ALL):
        self.x[rows] += 0.5 * np.clip(actions, -1, 1)
        return StepEffects(np.zeros(len(actions)), *np.zeros((2, len(actions)), bool))

    def snapshot(self):
        return {"x": self.x.copy()}

    def restore(self, snapshot):
        self.x = snapshot["x"].copy()


class Wire:
    horizon, step_seconds, goal_radius, sizes = 10, 0.1, 0.3, Sizes(1, 1, 1)

    def simulators(self, count):
        return Beads(count)

    def solved_task(self):
        return gc.Tasks.of([0.0], [0.0])

    def nominal_task(self):
        return gc.Tasks.of([3.0], [0.0])

    def sample_tasks(self, count, rng):
        return gc.Tasks.of(rng.uniform(1, 4, (count, 1)), [0.0])

    def achieved_goals(self, states):
        return states

    locate = at_rest = achieved_goals

    def valid_starts(self, states):
        return np.abs(states[:, 0]) < 9

    feasible_goals = valid_starts


class Leftwards:
    def act(self, inputs, rng=None):
        return -np.ones((len(inputs), 1))


def test_a_plain_object_serves_walks_trials_and_training_and_resumes():
    wire, rng = Wire(), np.random.default_rng(0)
    sandbox = gc.Sandbox(wire, Leftwards())
    assert sandbox.space is wire
    trials = sandbox.rollout(gc.Tasks.of([[1.0], [8.0]], [0.0]), 1, rng)
    assert (trials.success.tolist(), trials.lengths.tolist()) == ([True, False], [2, 10])
    exploration = gc.BatchedGoalStartExploration(wire, gc.ArchiveGenerator(sandbox, seed=0), 4)
    exploration.generator.prepare()
    assert exploration.collect(Leftwards(), rng, 25)[1].success.any()
    assert sandbox.steps["walks"] > 0
    other = gc.BatchedGoalStartExploration(wire, gc.FixedGenerator(wire.nominal_task()), 4)
    other.simulators.restore(exploration.simulators.snapshot())
    np.testing.assert_array_equal(other.simulators.get_state(), exploration.simulators.get_state())


def test_its_optional_members_cap_the_copies_choose_the_walkers_and_decide_success():
    made = []

    class Overshooting(Beads):
        def set_goals(self, goals, rows=ALL):
            self.goals = goals

        def reached(self, rows=ALL):
            return (self.x < self.goals - 1)[rows, 0]

    class Capped(Wire):
        side_by_side = 2

        def simulators(self, count):
            made.append(count)
            return Overshooting(count)

        def walkers(self, count):
            made.append(-count)
            return Beads(count)

    tasks = gc.Tasks.of([[1.0], [2.0], [9.0]], [[0.0], [2.0], [0.0]])
    done = rollout(Capped(), Leftwards(), tasks)
    assert done.episodes.lengths.tolist() == [5, 3, 10]
    assert done.paths[:, [0, -1], 0].tolist() == [[1, -1.5], [2, 0.5], [9, 4]]
    _, origins = gc.Sandbox(Capped()).traced_walk(tasks, 1, lambda _, rows, inputs: inputs[:, :1])
    assert (origins.tolist(), made) == ([0, 1, 2], [2, 1, -2, -1])


@dataclass(frozen=True, kw_only=True)
class WireSettings:
    """The wire."""

    length: float = 4.0
    """Where the furthest test start is."""


class WireWorld(Wire, BaseWorld):
    varies, start_columns, goal_columns = "starts", ("x",), ("x",)

    def __init__(self, length, threads=1):
        self.length = length

    def test_tasks(self):
        return gc.Tasks.of([[1.0], [self.length]], [0.0])

    def scene(self):
        return Scene(bounds=(-9, -1, 9, 1), goal=(0, 0), goal_radius=self.goal_radius)


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(sys.modules, "wires", sys.modules[__name__])
    register_task("wire", TaskEntry("wires:WireWorld", WireSettings, {}, "Wire-v0", "a bead"))
    yield
    del TASKS["wire"], gym.registry["Wire-v0"]


def test_a_registered_environment_trains_with_senses_and_is_a_gymnasium_env(cli, registered):
    flags = "--task wire --length 3 --history 2 --simulations 4 --batch-steps 64 --steps 600"
    result = cli("run", *flags.split(), "--out", "run")
    assert result.status == 0, result.err
    env = gym.make("Wire-v0")
    start = env.reset(seed=0)[0]["achieved_goal"]
    assert env.step(np.ones(1, np.float32))[0]["achieved_goal"] == start + 0.5


def test_a_declared_lack_refuses_only_the_generators_that_need_it(cli, registered, monkeypatch):
    declared = replace(WireWorld(3).capabilities, missing={"solved_state": "thread the bead first"})
    monkeypatch.setattr(WireWorld, "capabilities", declared)
    words = "run", "--task", "wire", "--simulations", 4, "--batch-steps", 64, "--steps", 64
    refused = cli(*words, "--generator", "brownian", "--out", "run")
    assert (refused.status, "thread the bead first" in refused.err) == (2, True)
    assert cli(*words, "--generator", "uniform", "--out", "run").status == 0
