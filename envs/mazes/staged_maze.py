"""A ball that must pass through a maze's regions in the order that a reward machine asks for."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows
from goal_curriculum.core.errors import require
from goal_curriculum.core.files.scene import Scene
from goal_curriculum.core.observation_spec import ObservationSpec
from goal_curriculum.core.protocols import ALL, Capabilities, Simulators, Sizes, StepEffects
from goal_curriculum.core.reward_machines.machine import ENDED, load_machine
from goal_curriculum.core.reward_machines.rules import StageRules, Stages, parse_regions
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.base import BaseWorld, require_state_size
from goal_curriculum.envs.mazes.point_maze import PointMaze

BUILT_IN_MACHINE = Path(__file__).parent / "visit.txt"
BODY, STAGE, DONE = slice(4), 4, 5


class StagedSimulators(Simulators):
    """A batch of balls in a maze, each with its stage of the reward machine. With `backwards`,
    steps lead to earlier stages, so that walks can move away from the goal."""

    state_fields = "_stage _done _body"

    def __init__(self, world: "StagedMaze", count: int, backwards: bool = False) -> None:
        self._body, self._stages = world.maze.simulators(count), world.stages
        self._backwards = backwards
        self._stage, self._done = np.zeros(count, dtype=np.int64), np.zeros(count, dtype=bool)

    def get_state(self, rows: Rows = ALL) -> Floats:
        return np.column_stack([self._body.get_state(rows), self._stage[rows], self._done[rows]])

    def set_state(self, states: Floats, rows: Rows = ALL) -> None:
        require_state_size(states, DONE + 1)
        self._body.set_state(states[..., BODY], rows)
        self._stage[rows], self._done[rows] = states[..., STAGE], states[..., DONE]

    def observe(self, rows: Rows = ALL) -> tuple[Floats, Floats]:
        (body, places), stage, done = self._body.observe(rows), self._stage[rows], self._done[rows]
        observations = np.hstack([body, self._stages.flags(stage, done)])
        return observations, self._stages.achieved(places, stage, done)

    def step(self, actions: Floats, rows: Ints | slice = ALL) -> StepEffects:
        diverged = self._body.step(actions, rows).diverged
        places, stage = self._body.qpos[rows], self._stage[rows]
        move = self._stages.advance(stage, places)
        if self._backwards:
            self._stage[rows], self._done[rows] = self._stages.retreat(stage, places), False
        else:
            self._stage[rows], self._done[rows] = move.stages, move.done
        return StepEffects(move.inner_rewards, move.failed & ~diverged, diverged)


class StagedMaze(BaseWorld):
    """State: the ball's, the stage, and whether the machine is done. Tests begin at its start."""

    varies = "starts"
    start_columns = ("x", "y", "stage")
    goal_columns = ("x", "y", "done")
    no_room = "is in a wall, in a region that ends the episode, or in no stage of the machine"
    no_goal = "the machine says what to reach"
    velocity_columns = PointMaze.velocity_columns
    enlarged = PointMaze.enlarged
    goal_is_shown = False

    def __init__(
        self, machine: str, regions: str, shaping: float, horizon: int, **maze: Any
    ) -> None:
        self.maze = PointMaze(**maze)
        self.model, self.step_seconds = self.maze.model, self.maze.step_seconds
        self.goal_radius = self.maze.goal_radius
        rules = load_machine(BUILT_IN_MACHINE if machine.lower() == "visit" else Path(machine))
        named = parse_regions(regions)
        for name in rules.propositions:
            require(
                name in named, f"the machine has {name}, but regions has no {name}(x, y, radius)"
            )
            centre = np.array([named[name].x, named[name].y])
            require(self.maze.feasible_goals(centre), f"regions: {name} lies in a wall")
        left, _, right, _ = self.maze.grid.bounds()
        count = len(rules.numbers)
        potentials = rules.potentials(shaping) if shaping else np.zeros(count)
        self.stages = Stages(
            rules, [named[n] for n in rules.propositions], right - left, potentials
        )
        self.sizes = Sizes(4 + count, goal=3, action=2)
        leaving = [edge.source for edge in rules.edges if edge.source != edge.target]
        self.observation_spec = ObservationSpec(options=tuple(4 + stage for stage in leaving))
        way = rules.shortest_way()
        # No two places are further apart than twice the longest way to the maze's G.
        self.horizon = horizon or 2 * self.maze.horizon * len(way)
        self._solved = self._accepted_state(way[-1].source)
        self.goal = self.achieved_goals(self._solved)[0]
        require(len(self.test_tasks()), "the machine ends at once, wherever the ball starts")

    def _accepted_state(self, stage: int) -> Floats:
        centres = [(region.x, region.y) for region in self.stages.regions]
        places = np.vstack([np.reshape(centres, (-1, 2)), self.maze.test_tasks().starts[:, :2]])
        places = places[self.stages.advance(np.full(len(places), stage), places).done]
        require(len(places), "no place makes the machine's last edge fire; check the regions")
        return np.array([[*places[0], 0, 0, stage, 1]])

    def simulators(self, count: int) -> StagedSimulators:
        return StagedSimulators(self, count)

    def walkers(self, count: int) -> StagedSimulators:
        """Their machine runs backwards: in the region that opened its stage, a walk goes on in the
        stage before. A reverse curriculum thus spreads from the last stage to the first."""
        return StagedSimulators(self, count, backwards=True)

    def for_discount(self, discount: float) -> Self:
        other = copy.copy(self)
        other.stages = self.stages.for_discount(discount)
        return other

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, missing={}, reward_machine=self.stages)

    @property
    def rules(self) -> StageRules:
        return StageRules(self.goal_radius, inner_range=self.stages.inner_range())

    def achieved_goals(self, states: Floats) -> Floats:
        return self.stages.achieved(states, states[:, STAGE], states[:, DONE])

    def locate(self, states: Floats) -> Floats:
        return self.achieved_goals(states)[:, :2]

    def at_rest(self, states: Floats) -> Floats:
        return np.hstack([self.maze.at_rest(states[:, BODY]), states[:, STAGE:]])

    def valid_starts(self, states: Floats) -> Bools:
        is_stage = np.isin(states[:, STAGE], np.arange(len(self.stages)))
        failed = self.stages.advance(
            np.where(is_stage, states[:, STAGE], 0).astype(int), states
        ).failed
        return self.maze.valid_starts(states[:, BODY]) & is_stage & ~failed

    def settable_goals(self, goals: Floats) -> Bools:
        return np.linalg.norm(goals - self.goal, axis=-1) < self.goal_radius

    def starts_from_columns(self, values: Floats) -> Floats:
        matches = values[:, 2:] == self.stages.machine.numbers
        stages = np.where(matches.any(axis=1), matches.argmax(axis=1), ENDED)
        bodies = self.maze.starts_from_columns(values[:, :2])
        return np.column_stack([bodies, stages, np.zeros(len(values))])

    def has_room(self, values: Floats) -> Bools:
        return self.maze.has_room(values[:, :2]) & self.valid_starts(
            self.starts_from_columns(values)
        )

    def _first_stage(self, bodies: Floats) -> Tasks:
        """Those of the starts that neither end nor pass the first stage at once."""
        move = self.stages.advance(np.zeros(len(bodies), dtype=int), bodies)
        kept = bodies[(move.stages == 0) & ~move.done & ~move.failed]
        return Tasks.of(np.pad(kept, ((0, 0), (0, 2))), self.goal)

    def solved_task(self) -> Tasks:
        return Tasks.of(self._solved, self.goal)

    def nominal_task(self) -> Tasks:
        return Tasks.of(np.zeros(DONE + 1), self.goal)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        starts = np.empty((0, DONE + 1))
        while len(starts) < count:
            drawn = self._first_stage(self.maze.sample_tasks(2 * count, rng).starts)
            starts = np.vstack([starts, drawn.starts])
        return Tasks.of(starts[:count], self.goal)

    def test_tasks(self) -> Tasks:
        return self._first_stage(self.maze.test_tasks().starts)

    def scene(self) -> Scene:
        one, stages = self.maze.scene(), self.stages
        shifts = [stages.width * stage for stage in range(len(stages))]
        left, top, right, bottom = one.bounds
        return Scene(
            bounds=(left, top, right + shifts[-1], bottom),
            walls=[(x + by, y, x2 + by, y2) for by in shifts for x, y, x2, y2 in one.walls],
            goal=tuple(self.goal[:2].tolist()),
            goal_radius=self.goal_radius,
            test_spacing=one.test_spacing,
            planar_actions=True,
            drawn=(0, 1),
            stages=stages.machine.numbers,
            regions=stages.regions,
        )
