"""Short experiments on an environment. None reads a clock, so every machine gets the same run."""

from functools import cached_property
from typing import Literal

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats
from goal_curriculum.core.protocols import World, rules_for
from goal_curriculum.core.rollouts.dynamics import Dynamics
from goal_curriculum.core.rollouts.rollout import Step, simulate
from goal_curriculum.core.rollouts.sandbox import random_actor
from goal_curriculum.core.tasks import Tasks

TASKS, TRIES, FIRST_STEPS, MOVING_STEPS = 4, 4, 3, 24
CARRIES_FURTHER = 1.5
"""A ball goes three times as far under one long push as under quick ones, and an ant less far."""
LEAST_GAIT_HORIZON = 200
COSTLY_STEP = 200
"""Degrees of freedom × physics steps. An ant has under 100, and the Fetch arm 300."""


class Measures:
    """Each is taken when it is first asked for.

    Args:
        world: An environment with a goal vector.
    """

    def __init__(self, world: World) -> None:
        self.world = world

    def __str__(self) -> str:
        world = self.world
        facts = [f"a horizon of {world.horizon:,} steps", f"an action of size {world.sizes.action}"]
        if not world.capabilities.has("success_test"):
            facts += ["a reward with no success test"]
        elif not world.sizes.goal:
            facts += ["a success test with no goal vector"]
        elif world.observation_spec.grid:
            facts += ["the map of a grid"]
        else:
            facts += [f"a success radius of {world.goal_radius:.3g}"]
            facts += [f"obstacles in an area of {self.area:,.4g}"] * bool(self.area)
            facts += ["costly steps"] * self.step_is_costly
            if self.goal_needs_contact:
                facts += ["a goal that needs contact"]
            elif not self.suits_hindsight:
                facts += [f"a body that {self.body}"]
        return f"The defaults follow from {', '.join(facts[:-1])} and {facts[-1]}."

    @cached_property
    def goal_needs_contact(self) -> bool:
        """Whether, from half of the starts, the first actions have no effect at all on the achieved
        goal. It is then an object's, which must be reached before it can be moved."""
        rng = np.random.default_rng(0)
        tasks = self.world.sample_tasks(TASKS, rng)[np.arange(TASKS).repeat(TRIES)]
        moves = self._moves(tasks, FIRST_STEPS, FIRST_STEPS, rng).reshape(TASKS, TRIES, -1)
        is_unmoved = np.ptp(moves, axis=1).max(axis=1) < 1e-4 * self.world.goal_radius
        # On a grid, walls often block all of a few random moves.
        return bool(is_unmoved.mean() >= (0.75 if self.world.observation_spec.choices else 0.5))

    @cached_property
    def body(self) -> Literal["slides", "walks", "reaches"]:
        """A body slides if a held action carries it further than changing ones. Otherwise it needs
        a gait, or else its episodes are too short for one, as an arm's are."""
        if self.world.capabilities.is_borrowed:
            return "slides"
        rng, steps = np.random.default_rng(0), min(MOVING_STEPS, self.world.horizon)
        tasks = self.world.sample_tasks(2 * TASKS, rng)
        quick, held = (
            np.median(np.linalg.norm(self._moves(tasks, steps, hold, rng), axis=1))
            for hold in (2, steps)
        )
        if held > CARRIES_FURTHER * quick:
            return "slides"
        return "walks" if self.world.horizon >= LEAST_GAIT_HORIZON else "reaches"

    @cached_property
    def step_is_costly(self) -> bool:
        """Whether a step costs about as much as a gradient step. Only MuJoCo's is known."""
        model, seconds = self.world.visuals.model(), self.world.step_seconds
        return model is not None and model.nv * seconds / model.opt.timestep >= COSTLY_STEP

    @property
    def suits_hindsight(self) -> bool:
        """Replay with other goals makes the most of steps that are costly."""
        world = self.world
        return bool(world.sizes.goal) and world.varies == "goals" and self.step_is_costly

    @property
    def area(self) -> float:
        """Of the region that the environment declares obstacles in; 0 if it declares none."""
        obstacles = self.world.goal_space.obstacles
        return float(np.ptp(obstacles.region, axis=0)[:2].prod()) if obstacles else 0.0

    @property
    def breadth(self) -> int:
        """√area in hundreds of success radii, from 1 to 4. A maze of 15 × 15 cells has 1."""
        return int(np.clip(round(np.sqrt(self.area) / self.world.goal_radius / 100), 1, 4))

    def _moves(self, tasks: Tasks, steps: int, hold: int, rng: np.random.Generator) -> Floats:
        """How far random actions, each held for `hold` steps, move the achieved goals."""
        moves, rules = np.zeros((len(tasks), self.world.sizes.goal)), rules_for(self.world)

        def note(step: Step) -> Bools:
            moves[step.rows] += np.nan_to_num(step.after[1] - step.before[1])
            return step.judged(rules).terminated

        actor = random_actor((len(tasks), self.world.sizes.action), rng, hold)
        simulate(Dynamics.of(self.world), tasks, actor, steps, note)
        return moves
