"""Where a generator may simulate for itself. Every step taken here is counted."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints
from goal_curriculum.core.errors import InputError
from goal_curriculum.core.learning import Critic, Policy
from goal_curriculum.core.protocols import Restoring, Simulators, TaskSpace, World
from goal_curriculum.core.rollouts.dynamics import Dynamics
from goal_curriculum.core.rollouts.rollout import (
    Controller,
    EpisodePlayer,
    Step,
    rollout,
    simulate,
    simulate_policy,
)
from goal_curriculum.core.state import Stateful
from goal_curriculum.core.tasks import Episodes, Tasks

Space = TypeVar("Space", bound=TaskSpace, covariant=True)
Other = TypeVar("Other", bound=TaskSpace)

VIEWED_AT_ONCE = 64


def random_actor(
    shape: tuple[int, int],
    rng: np.random.Generator,
    hold_steps: int | Ints = 1,
    noise: Literal["uniform", "gaussian"] = "uniform",
    scale: float = 1.0,
) -> Controller:
    """Actions of `shape` [walk, action] from U(−scale, scale) or N(0, scale²), each held a while.

    Independent actions mostly cancel. Holding each for k steps carries a walk about √k times as
    far, as long as the body can keep responding to one action. `hold_steps` is one number for all
    walks, or one for each.
    """
    held, holds = np.zeros(shape), np.broadcast_to(hold_steps, shape[0])
    everyone = np.arange(shape[0]) if np.ndim(hold_steps) == 0 else None

    def choose(step: int, rows: Ints, inputs: Floats) -> Floats:
        # Under one hold for all, ended walks draw too: a walk's actions depend on no other walk.
        asked = rows if everyone is None else everyone
        if len(due := asked[step % holds[asked] == 0]):
            size = len(due), shape[1]
            unit = rng.uniform(-1, 1, size) if noise == "uniform" else rng.normal(size=size)
            held[due] = scale * unit
        return held[rows]

    return choose


@dataclass
class _Account:
    """What sandboxes on different spaces share."""

    policy: Policy | EpisodePlayer | None
    critic: Critic | None
    steps: dict[str, int] = field(
        default_factory=lambda: {"walks": 0, "filters": 0, "labelling": 0}
    )
    diverged: int = 0


class Sandbox(Stateful, Generic[Space]):
    """Simulators for a generator's walks, filters and trial episodes, whose steps are counted.

    Args:
        space: The environment: one from `make_world`, or any object with the members of
            `TaskSpace`.
        policy: For generators that run the policy, such as the oracle and self-play.
        critic: For generators that ask how hard a goal is, such as HGG and MEGA.
    """

    state_fields = "steps=_account.steps diverged=_account.diverged"

    def __init__(
        self, space: Space, policy: Policy | None = None, critic: Critic | None = None
    ) -> None:
        self.space = space
        self._dynamics, self._walk_dynamics = Dynamics.of(space), Dynamics.of(space, walks=True)
        self.restoring = space.capabilities.restoring if isinstance(space, World) else Restoring()
        self._viewer: Simulators | None = None
        self._account = _Account(policy, critic)
        self.charge_restores(np.empty((0, 0)))  # So that every row of progress has the column.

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
        """How many times the physics has broken down in the sandbox's simulations."""
        return self._account.diverged

    def charge(self, purpose: str, steps: int, diverged: int = 0) -> None:
        """Count steps. A generator that runs simulators of its own reports them here."""
        self.steps[purpose] = self.steps.get(purpose, 0) + steps
        self._account.diverged += diverged

    def charge_restores(self, states: Floats) -> None:
        """Count the actions that are replayed to restore these states, if any are."""
        if self.restoring.replays:
            self.charge("replays", int(self.restoring.replayed_steps(states).sum()))

    @property
    def policy(self) -> Policy | EpisodePlayer:
        """The policy that plays trial episodes. Raises `InputError` if none was given."""
        if self._account.policy is None:
            raise InputError(
                "this generator runs the policy: pass one to curriculum.use(policy=...) or "
                "Sandbox(space, policy)"
            )
        return self._account.policy

    @policy.setter
    def policy(self, policy: Policy | EpisodePlayer) -> None:
        self._account.policy = policy

    @property
    def guide(self) -> Policy | None:
        """The policy, if it has a critic and can be asked for one action at a time."""
        policy = self._account.policy
        return None if isinstance(policy, EpisodePlayer) or not self.has_critic else policy

    @property
    def has_critic(self) -> bool:
        """Whether `critic` can be asked."""
        return self._account.critic is not None

    @property
    def critic(self) -> Critic:
        """The critic that estimates tasks' values. Raises `InputError` if none was given."""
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
        viewer = self._viewer = self._viewer or self._dynamics.simulators(VIEWED_AT_ONCE)
        seen = []
        self.charge_restores(states)
        for first in range(0, len(states), VIEWED_AT_ONCE):
            part = slice(first, first + VIEWED_AT_ONCE)
            rows = slice(len(states[part]))
            viewer.set_state(states[part], rows)
            if goals is not None:
                viewer.set_goals(goals[part], rows)
            seen.append(viewer.observe(rows))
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
        visits = _Visits(origins, kill_radius)
        ends = self._charged(visits.keep, "walks")
        self.charge_restores(origins.starts)
        simulate_policy(self.space, self.policy, origins, rng, steps, ends)
        return np.concatenate(visits.states)

    def walk(
        self, origins: Tasks, steps: int, actor: Controller, kill_radius: float = np.inf
    ) -> Floats:
        """The states visited after leaving each origin.

        Reaching the goal does not stop a walk. Failing does, and so does straying further than
        `kill_radius` from the goal; the state that stopped it is left out.
        """
        return self._visit(origins, steps, actor, kill_radius, "walks", walks=True)[0]

    def traced_walk(self, origins: Tasks, steps: int, actor: Controller) -> tuple[Floats, Ints]:
        """The same states, and for each the row of its origin."""
        return self._visit(origins, steps, actor, np.inf, "walks", walks=True)

    def survives(self, tasks: Tasks, steps: int) -> Bools:
        """Which starts last `steps` zero actions without failing. Success is no failure."""
        idle = np.zeros((len(tasks), self.space.sizes.action))
        _, rows = self._visit(
            tasks, steps, lambda _, rows, __: idle[rows], np.inf, "filters", False
        )
        return np.bincount(rows, minlength=len(tasks)) == steps

    def rollout(
        self, tasks: Tasks, rollouts: int, rng: np.random.Generator, limits: Ints | None = None
    ) -> Episodes:
        """Fresh episodes of the exploring policy: `rollouts` on each task, within its `limits`."""
        rows = np.repeat(np.arange(len(tasks)), rollouts)
        repeated = tasks[rows].completed_by(self.space.nominal_task())
        limits = None if limits is None else limits[rows]
        self.charge_restores(repeated.starts)
        done = rollout(self.space, self.policy, repeated, rng, limits)
        self.charge("labelling", int(done.episodes.lengths.sum()), done.diverged)
        return done.episodes

    def simulate(
        self,
        tasks: Tasks,
        actor: Controller,
        steps: int,
        ends: Callable[[Step], Bools],
        purpose: str,
        walks: bool = True,
    ) -> None:
        """`rollout.simulate`, charged to `purpose`. Without `walks`, it uses the simulators of
        training, with their observation settings."""
        dynamics = self._walk_dynamics if walks else self._dynamics
        self.charge_restores(tasks.starts)
        simulate(dynamics, tasks, actor, steps, self._charged(ends, purpose))

    def _charged(self, ends: Callable[[Step], Bools], purpose: str) -> Callable[[Step], Bools]:
        def charged(step: Step) -> Bools:
            self.charge(purpose, len(step.rows), int(step.effects.diverged.sum()))
            return ends(step)

        return charged

    def _visit(
        self,
        origins: Tasks,
        steps: int,
        actor: Controller,
        radius: float,
        purpose: str,
        walks: bool,
    ) -> tuple[Floats, Ints]:
        """The states visited, and for each the row of its origin."""
        visits = _Visits(origins, radius)
        self.simulate(origins, actor, steps, visits.keep, purpose, walks)
        return np.concatenate(visits.states), np.concatenate(visits.sources)


class _Visits:
    """The states of walks, each of which ends by failing or by straying beyond `radius`."""

    def __init__(self, origins: Tasks, radius: float) -> None:
        self.states, self.sources, self._radius = [origins.starts[:0]], [np.arange(0)], radius

    def keep(self, step: Step) -> Bools:
        is_near = np.linalg.norm(step.after[1] - step.goals, axis=1) <= self._radius
        going = is_near & ~(step.effects.failed | step.effects.diverged)
        if going.any():
            self.states.append(step.simulators.get_state(step.simulator_rows[going]))
            self.sources.append(step.rows[going])
        return ~going
