"""Where a generator may simulate for itself. Every step taken here is counted."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot
from goal_curriculum.core.errors import InputError
from goal_curriculum.core.learning import Critic, Policy, fresh_actor, policy_inputs
from goal_curriculum.core.protocols import (
    JudgingSimulators,
    Simulators,
    TaskSpace,
    in_turns,
    walkers,
)
from goal_curriculum.core.rollouts.rollout import rollout
from goal_curriculum.core.tasks import Episodes, Tasks

Space = TypeVar("Space", bound=TaskSpace, covariant=True)
Other = TypeVar("Other", bound=TaskSpace)

VIEWED_AT_ONCE = 64

Actor = Callable[[int, Ints, Floats], Floats]
"""Chooses actions given the step number, the walks still going and their policy inputs."""


def random_actor(
    shape: tuple[int, int],
    rng: np.random.Generator,
    hold_steps: int = 1,
    noise: Literal["uniform", "gaussian"] = "uniform",
    scale: float = 1.0,
) -> Actor:
    """Actions of `shape` [walk, action] from U(−scale, scale) or N(0, scale²), each held a while.

    Independent actions mostly cancel. Holding each for k steps carries a walk about √k times as
    far, as long as the body can keep responding to one action.
    """
    held = np.zeros(shape)

    def choose(step: int, rows: Ints, inputs: Floats) -> Floats:
        if step % hold_steps == 0:
            unit = rng.uniform(-1, 1, shape) if noise == "uniform" else rng.normal(size=shape)
            held[:] = scale * unit
        return held[rows]

    return choose


@dataclass
class _Account:
    """What sandboxes on different spaces share."""

    policy: Policy | None
    critic: Critic | None
    steps: dict[str, int] = field(
        default_factory=lambda: {"walks": 0, "filters": 0, "labelling": 0}
    )
    diverged: int = 0


class Sandbox(Generic[Space]):
    """Walks, filters and trial episodes, each in fresh simulators."""

    def __init__(
        self, space: Space, policy: Policy | None = None, critic: Critic | None = None
    ) -> None:
        self.space = space
        self._viewer: Simulators | None = None
        self._account = _Account(policy, critic)

    def on(self, space: Other) -> "Sandbox[Other]":
        """A sandbox for another space, whose steps are counted with this one's."""
        other = Sandbox(space)
        other._account = self._account
        return other

    @property
    def steps(self) -> dict[str, int]:
        """Steps taken so far, by purpose."""
        return self._account.steps

    @property
    def diverged(self) -> int:
        return self._account.diverged

    def charge(self, purpose: str, steps: int, diverged: int = 0) -> None:
        """Count steps. A generator that runs simulators of its own reports them here."""
        self.steps[purpose] = self.steps.get(purpose, 0) + steps
        self._account.diverged += diverged

    @property
    def policy(self) -> Policy:
        if self._account.policy is None:
            raise InputError(
                "this generator runs the policy: pass one to curriculum.use(policy=...) or "
                "Sandbox(space, policy)"
            )
        return self._account.policy

    @policy.setter
    def policy(self, policy: Policy) -> None:
        self._account.policy = policy

    @property
    def critic(self) -> Critic:
        if self._account.critic is None:
            raise InputError(
                "this generator asks a critic: pass one to curriculum.use(critic=...) or "
                "Sandbox(space, critic=...)"
            )
        return self._account.critic

    @critic.setter
    def critic(self, critic: Critic) -> None:
        self._account.critic = critic

    def observe(self, states: Floats, goals: Floats | None = None) -> tuple[Floats, Floats]:
        """What a policy would see in these states. It takes no step. An env's observation may
        depend on the `goals`."""
        self._viewer = self._viewer or self.space.simulators(VIEWED_AT_ONCE)
        seen = []
        for first in range(0, len(states), VIEWED_AT_ONCE):
            part = states[first : first + VIEWED_AT_ONCE]
            self._viewer.set_state(part, slice(len(part)))
            if goals is not None and isinstance(self._viewer, JudgingSimulators):
                self._viewer.set_goals(goals[first : first + VIEWED_AT_ONCE], slice(len(part)))
            seen.append(self._viewer.observe(slice(len(part))))
        observations, achieved = map(np.vstack, zip(*seen, strict=True))
        return observations, achieved

    def play(
        self,
        origins: Tasks,
        steps: int,
        rng: np.random.Generator | None,
        kill_radius: float = np.inf,
    ) -> Floats:
        """A `walk` by the policy: with sampled actions given `rng`, else the mean."""
        act = fresh_actor(self.policy, len(origins))

        def actor(step: int, rows: Ints, inputs: Floats) -> Floats:
            return act(inputs, rng, rows)

        return self._run(origins, steps, actor, kill_radius, "walks", self.space.simulators)[0]

    def walkers(self, count: int) -> Simulators:
        return walkers(self.space, count)

    def walk(self, origins: Tasks, steps: int, actor: Actor, kill_radius: float = np.inf) -> Floats:
        """The states visited after leaving each origin.

        Reaching the goal does not stop a walk. Failing does, and so does straying further than
        `kill_radius` from the goal; the state that stopped it is left out.
        """
        return self._run(origins, steps, actor, kill_radius, "walks", self.walkers)[0]

    def traced_walk(self, origins: Tasks, steps: int, actor: Actor) -> tuple[Floats, Ints]:
        """The same states, and for each the row of its origin."""
        return self._run(origins, steps, actor, np.inf, "walks", self.walkers)

    def survives(self, tasks: Tasks, steps: int) -> Bools:
        """Which starts last `steps` zero actions without failing. Success is no failure."""
        idle = np.zeros((len(tasks), self.space.sizes.action))
        _, rows = self._run(
            tasks, steps, lambda step, rows, _: idle[rows], np.inf, "filters", self.space.simulators
        )
        return np.bincount(rows, minlength=len(tasks)) == steps

    def rollout(
        self, tasks: Tasks, rollouts: int, rng: np.random.Generator, limits: Ints | None = None
    ) -> Episodes:
        """Fresh episodes of the exploring policy: `rollouts` on each task, within its `limits`."""
        rows = np.repeat(np.arange(len(tasks)), rollouts)
        repeated = tasks[rows].completed_by(self.space.nominal_task())
        rollouts_done = rollout(
            self.space, self.policy, repeated, rng, None if limits is None else limits[rows]
        )
        self.charge("labelling", int(rollouts_done.episodes.lengths.sum()), rollouts_done.diverged)
        return rollouts_done.episodes

    def snapshot(self) -> Snapshot:
        return {"steps": dict(self.steps), "diverged": self.diverged}

    def restore(self, snapshot: Snapshot) -> None:
        self._account.steps, self._account.diverged = dict(snapshot["steps"]), snapshot["diverged"]

    def _run(
        self,
        origins: Tasks,
        steps: int,
        actor: Actor,
        kill_radius: float,
        purpose: str,
        make: Callable[[int], Simulators],
    ) -> tuple[Floats, Ints]:
        """The states visited, and for each the row of its origin."""
        walks = [
            self._run_at_once(origins[turn], turn.start, steps, actor, kill_radius, purpose, make)
            for turn in in_turns(self.space, len(origins))
        ]
        states, sources = map(np.concatenate, zip(*walks, strict=True))
        return states, sources

    def _run_at_once(
        self,
        origins: Tasks,
        first: int,
        steps: int,
        actor: Actor,
        kill_radius: float,
        purpose: str,
        make: Callable[[int], Simulators],
    ) -> tuple[Floats, Ints]:
        simulators = make(len(origins))
        simulators.set_state(origins.starts)
        if isinstance(simulators, JudgingSimulators):
            simulators.set_goals(origins.goals)
        rows = np.arange(len(origins))
        inputs = policy_inputs(*simulators.observe(), origins.goals)
        states, sources = [origins.starts[:0]], [rows[:0]]
        for step in range(steps):
            _, failed, diverged = simulators.step(actor(step, first + rows, inputs), rows)
            self.charge(purpose, len(rows), int(diverged.sum()))
            observation, achieved = simulators.observe(rows)
            goals = origins.goals[rows]
            going = ~(failed | diverged) & (np.linalg.norm(achieved - goals, axis=1) <= kill_radius)
            rows, inputs = rows[going], policy_inputs(observation, achieved, goals)[going]
            if len(rows) == 0:
                break
            states.append(simulators.get_state(rows))
            sources.append(rows)
        return np.concatenate(states), first + np.concatenate(sources)
