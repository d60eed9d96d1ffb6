"""Any environment, with the task of passing through regions as a reward machine asks."""

import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.errors import require
from goal_curriculum.core.files.scene import Scene, Visuals
from goal_curriculum.core.protocols import Capabilities, Capability, Sizes, World
from goal_curriculum.core.reward_machines.machine import ENDED, read_machine
from goal_curriculum.core.reward_machines.regions import centres_of, parse_regions
from goal_curriculum.core.reward_machines.rules import StageRules, Stages
from goal_curriculum.core.rollouts.dynamics import Dynamics
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.envs.base import BaseWorld
from goal_curriculum.envs.scenes import box_around
from goal_curriculum.envs.senses import named_columns
from goal_curriculum.envs.stages.settings import BUILT_IN, MachineSettings
from goal_curriculum.envs.stages.simulators import BODY, DONE, STAGE, StagedSimulators

BUILT_IN_MACHINE = Path(__file__).parent / f"{BUILT_IN}.txt"
NO_SOLVED_STATE = (
    "no state is known in the region that ends the machine; move that region to the env's solved "
    "state, or choose --generator search"
)


def observed_place(world: World, entries: tuple[str, ...]) -> tuple[int, ...]:
    """The columns of the observation that regions lie in; none if they lie in the achieved goal."""
    if not entries and world.sizes.goal:
        return ()
    columns = named_columns(world, entries, "place") or world.capabilities.object_columns
    require(
        columns,
        "the env has no achieved goal for the regions to lie in; name values of its observation, "
        "as in --place 0,1",
    )
    require(len(columns) <= 3, f"place has {len(columns)} values, and can have up to three")
    return columns


class StagedWorld(BaseWorld):
    """The `inner` world with a reward machine in place of its goal. Its tests are the inner one's
    starts, in the machine's first stage.

    Args:
        inner: The environment.
        settings: The machine and its regions.
    """

    varies = "starts"
    no_goal = "the machine says what to reach"

    def __init__(self, inner: World, settings: MachineSettings) -> None:
        self.inner, self.step_seconds = inner, inner.step_seconds
        self._inner_goal, can = inner.nominal_task().goals, inner.capabilities
        self._observed = observed_place(inner, settings.place)
        self.stages = stages = self._unplaced_stages(settings)
        self._test_starts = inner.test_tasks().starts
        if can.one_start and not can.space_adapter:  # Our own physics has no noise.
            self._test_starts = self._test_starts[:1]
        self._test_places = self._places(self._test_starts)
        self._centres = centres_of(stages.regions, self._test_places[0])
        self._require_feasible_regions()
        smallest = min((region.radius for region in stages.regions), default=2.0)
        self.goal_radius = smallest / 2 if self._observed else inner.goal_radius
        self._map = self._map_of_one_stage()
        width = self._map.bounds[2] - self._map.bounds[0]

        way = stages.machine.shortest_way()
        self._last_stage, places = way[-1].source, np.vstack([self._centres, self._test_places])
        ends = places[self._accepts(places)]
        require(len(ends), "no place makes the machine's last edge fire; check the regions")
        self.stages = stages = replace(stages, width=width, end=tuple(ends[0].tolist()))
        self.goal = stages.goal
        require(len(self.test_tasks()), "the machine ends at once, wherever an episode starts")

        # No two places are further apart than twice the longest way to the plain task's goal. A
        # Gymnasium env keeps its own time limit.
        usual = inner.horizon * (1 if can.space_adapter else 2 * len(way))
        self.horizon = getattr(settings, "horizon", 0) or usual
        self.sizes = Sizes(stages.first_flag + len(stages), len(self.goal), inner.sizes.action)
        options = tuple((stages.first_flag + stages.option_edges()[1]).tolist())
        self.observation_spec = replace(inner.observation_spec, options=options)
        self.goal_columns = (*self._map.axes, *"z"[: len(self.goal) - 3], "done")
        self.no_room = (
            f"{inner.columns.no_room}; or it is in a region that ends the episode, or in no stage "
            "of the machine"
        )

    def _unplaced_stages(self, settings: MachineSettings) -> Stages:
        """All that is needed to read places and to move the machine."""
        inner, repeated = self.inner, self.inner.capabilities.achieved_columns
        observation, goal, _ = inner.sizes
        first = repeated.start if repeated else observation
        columns = self._observed or tuple(range(first, first + min(goal, 3)))
        radius = None if self._observed else 2 * inner.goal_radius
        is_built_in = settings.machine.lower() == BUILT_IN
        return Stages.of(
            read_machine(BUILT_IN_MACHINE if is_built_in else Path(settings.machine)),
            parse_regions(settings.regions, len(columns), radius),
            columns=columns,
            first_flag=observation + (0 if repeated else goal),
            shaping=settings.shaping,
        )

    def _centres_as_goals(self) -> Floats:
        """The regions' centres as goals of the inner world, completed by a start's."""
        start, size = self.inner.achieved_goals(self._test_starts[:1]), len(self.stages.columns)
        goals = np.repeat(start, len(self._centres), axis=0).astype(float)
        goals[:, :size] = self._centres[:, :size]
        return goals

    def _require_feasible_regions(self) -> None:
        if self._observed:
            return
        feasible = self.inner.feasible_goals(self._centres_as_goals())
        for region, is_feasible in zip(self.stages.regions, feasible, strict=True):
            require(is_feasible, f"regions: {region.name} lies in a wall, or out of bounds")

    def _map_of_one_stage(self) -> Scene:
        """The inner scene, if it shows the plane of the regions; grown to hold them all."""
        inner, radius = self.inner.visuals.scene(), self.goal_radius
        box = box_around(np.vstack([self._centres, self._test_places])[:, :2], 2 * radius)
        if self._observed or inner.drawn not in ((), (0, 1)):
            box = box_around(box, np.ptp(box, axis=0).max() / 4)  # Episodes stray beyond them.
            inner = Scene(bounds=inner.bounds, goal=(), goal_radius=radius)
        else:
            box = box_around(np.vstack([box, np.reshape(inner.bounds, (2, 2))]), 0.0)
        left, top, right, bottom = box.ravel().tolist()
        return Scene(
            bounds=(left, top, right, bottom),
            walls=inner.walls,
            goal=(),
            goal_radius=radius,
            test_spacing=inner.test_spacing * (inner.varies == "starts"),
            planar_actions=inner.planar_actions,
            axes=(*inner.axes, "y")[:2],
            drawn=(0, 1),
            subject=inner.subject,
        )

    def _goals_for(self, bodies: Floats) -> Floats:
        """The inner world still needs a goal: its nominal one, or the one that a start implies."""
        return self.inner.columns.goals_for(bodies, self._inner_goal.repeat(len(bodies), axis=0))

    def _places(self, bodies: Floats) -> Floats:
        size = len(self.stages.columns)
        if not self._observed:
            places = self.inner.achieved_goals(bodies)[:, :size]
            return places if size > 1 else np.pad(places, ((0, 0), (0, 1)))
        if len(bodies) == 0:
            return np.empty((0, max(size, 2)))
        simulators = Dynamics.of(self.inner).simulators(len(bodies))
        simulators.reset(bodies, self._goals_for(bodies))
        return self.stages.places(simulators.observe()[0])

    def _accepts(self, places: Floats) -> Bools:
        return self.stages.advance(np.full(len(places), self._last_stage), places).done

    @cached_property
    def _solved(self) -> Floats:
        """A state in which the machine is done, if one is known: with the body put in a region, at
        a test start, or in the inner world's solved state."""
        inner, names = self.inner, self.inner.columns.starts
        if not inner.capabilities.has("restore_states"):
            return self._test_starts[:0]
        known = [self._test_starts]
        if names and not self._observed and names == inner.visuals.scene().axes[: len(names)]:
            centres = self._centres_as_goals()[:, : len(names)]
            known[:0] = map(inner.columns.to_states, centres[inner.columns.has_room(centres), None])
        if inner.capabilities.has("solved_state"):
            known.append(inner.solved_task().starts)
        bodies = np.vstack(known)
        return self._states(bodies[self._accepts(self._places(bodies))][:1], self._last_stage, 1)

    @staticmethod
    def _states(bodies: Floats, stages: Floats | int, done: int = 0) -> Floats:
        return np.column_stack([bodies, np.full(len(bodies), stages), np.full(len(bodies), done)])

    def simulators(self, count: int) -> StagedSimulators:
        body = Dynamics.of(self.inner).simulators(count)
        return StagedSimulators(body, count, self.stages, self._goals_for)

    def walkers(self, count: int) -> StagedSimulators:
        """Their machine runs backwards: in the region that opened its stage, a walk goes on in the
        stage before. A reverse curriculum thus spreads from the last stage to the first."""
        body = Dynamics.of(self.inner, walks=True).simulators(count)
        return StagedSimulators(body, count, self.stages, self._goals_for, backwards=True)

    def for_discount(self, discount: float) -> Self:
        other = copy.copy(self)
        other.stages = replace(self.stages, discount=discount)
        return other

    def restoring(self) -> Self:
        if (inner := self.inner.restoring()) is self.inner:
            return self
        other = copy.copy(self)
        other.inner, other._test_starts = inner, inner.test_tasks().starts
        vars(other).pop("_solved", None)
        return other

    def close(self) -> None:
        self.inner.close()

    @property
    def capabilities(self) -> Capabilities:
        inner = self.inner.capabilities
        missing: dict[Capability, str] = {"set_goals": self.no_goal}
        if len(self._solved) == 0:
            missing["solved_state"] = NO_SOLVED_STATE
        if lack := inner.lacks(["restore_states"]):
            missing["restore_states"] = lack
        replayed = inner.restoring.steps
        return Capabilities(
            missing=missing,
            restoring=inner.restoring._replace(
                steps=replayed and (lambda states: replayed(states[:, BODY]))
            ),
            one_goal=True,
            max_copies=inner.max_copies,
            reward_machine=self.stages,
            velocity_columns=inner.velocity_columns,
            space_adapter=inner.space_adapter,
            defaults=inner.defaults,
            notice=self._notice if inner.space_adapter and inner.has("success_test") else "",
            identity=inner.identity,
        )

    @property
    def _notice(self) -> str:
        ends = "If the env ends an episode at its own goal, the machine fails unless it is done."
        return f"{self.inner.capabilities.notice}\n{ends}".strip()

    @property
    def rules(self) -> StageRules:
        return StageRules(self.goal_radius, inner_range=self.stages.inner_range())

    def achieved_goals(self, states: Floats) -> Floats:
        places = self._places(states[:, BODY])
        return self.stages.achieved(places, states[:, STAGE], states[:, DONE])

    def locate(self, states: Floats) -> Floats:
        """The inner world's coordinates, such as an ant's heading, with the stages side by side."""
        if self._observed:
            return self.achieved_goals(states)[:, :DONE]
        located = np.array(self.inner.locate(states[:, BODY]))
        located[:, 0] += states[:, STAGE] * self._located_width
        return located

    @cached_property
    def _located_width(self) -> float:
        span = np.ptp(self.inner.locate(self._test_starts)[:, 0]) + 4 * self.goal_radius
        return max(self.stages.width, float(span))

    def at_rest(self, states: Floats) -> Floats:
        return np.hstack([self.inner.at_rest(states[:, BODY]), states[:, STAGE:]])

    def _goes_on(self, states: Floats) -> Bools:
        """Which states are in a stage of the machine, and not where that fails."""
        is_stage = np.isin(states[:, STAGE], np.arange(len(self.stages)))
        stages = np.where(is_stage, states[:, STAGE], 0).astype(int)
        return is_stage & ~self.stages.advance(stages, self._places(states[:, BODY])).failed

    def valid_starts(self, states: Floats) -> Bools:
        valid = np.array(self.inner.valid_starts(states[:, BODY]))
        valid[valid] = self._goes_on(states[valid])
        return valid

    def settable_goals(self, goals: Floats) -> Bools:
        return np.linalg.norm(goals - self.goal, axis=-1) < self.goal_radius

    @property
    def start_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        names = self.inner.columns.starts
        return (*names, "stage") if names else ()

    def starts_from_columns(self, values: Floats) -> Floats:
        matches = values[:, -1:] == self.stages.machine.numbers
        stages = np.where(matches.any(axis=1), matches.argmax(axis=1), ENDED)
        return self._states(self.inner.columns.to_states(values[:, :-1]), stages)

    def has_room(self, values: Floats) -> Bools:
        fits = np.array(self.inner.columns.has_room(values[:, :-1]))
        if fits.any():
            fits[fits] = self._goes_on(self.starts_from_columns(values[fits]))
        return fits

    def _first_stage(self, bodies: Floats, places: Floats) -> Floats:
        """Those of the starts that neither end nor pass the first stage at once."""
        move = self.stages.advance(np.zeros(len(bodies), dtype=int), places)
        return self._states(bodies[(move.stages == 0) & ~move.done & ~move.failed], 0)

    def solved_task(self) -> Tasks:
        require(len(self._solved), NO_SOLVED_STATE)
        return Tasks.of(self._solved, self.goal)

    def nominal_task(self) -> Tasks:
        return Tasks.of(self._states(self.inner.nominal_task().starts, 0), self.goal)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> Tasks:
        starts = self.nominal_task().starts[:0]
        spare = 0 if self.inner.capabilities.max_copies else count  # Unless draws are costly.
        while len(starts) < count:
            drawn = self.inner.sample_tasks(count + spare, rng).starts
            starts = np.vstack([starts, self._first_stage(drawn, self._places(drawn))])
        return Tasks.of(starts[:count], self.goal)

    def test_tasks(self) -> Tasks:
        return Tasks.of(self._first_stage(self._test_starts, self._test_places), self.goal)

    @property
    def visuals(self) -> Visuals:
        inner = self.inner.visuals
        write = inner.write_state
        return inner._replace(
            scene=self.scene,
            write_state=write and (lambda data, state: write(data, state[BODY])),
            goal_is_shown=False,
        )

    def scene(self) -> Scene:
        one, stages = self._map, self.stages
        shifts = [stages.width * stage for stage in range(len(stages))]
        left, top, right, bottom = one.bounds
        return replace(
            one,
            bounds=(left, top, right + shifts[-1], bottom),
            walls=[(x + by, y, x2 + by, y2) for by in shifts for x, y, x2, y2 in one.walls],
            goal=tuple(self.goal[:DONE].tolist()),
            stages=stages.machine.numbers,
            regions=stages.regions,
        )
