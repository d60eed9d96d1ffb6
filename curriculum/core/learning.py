"""What the training loop asks of policies and learners, and the steps that it gives them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows, Snapshot
from goal_curriculum.core.protocols import Resumable


class Policy(Protocol):
    def act(self, inputs: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Actions for rows of `policy_inputs`: sampled with `rng`, or the mean without."""


@runtime_checkable
class Explorer(Policy, Protocol):
    """A policy with a memory, of its own or of its noise, for each training simulation."""

    hidden_state: Floats
    """[simulation, value]: the policy's memory that its last actions rested on."""

    def begin(self, rows: Ints) -> None:
        """These simulations start a new episode."""


class SharedPolicy(Policy, Protocol):
    """One that other processes can act for."""

    def replica(self, simulations: int) -> "SharedPolicy":
        """A copy on the CPU, for that many of the simulations."""

    def published(self) -> Snapshot:
        """What a twin must `fetch` to act as this one now would."""

    def fetch(self, parameters: Snapshot) -> None: ...

    def count_steps(self, steps: int) -> None:
        """Its twins have taken this many."""


class Critic(NamedTuple):
    """A learner's opinion of how hard goals are."""

    values: Callable[[Floats], Floats]
    """The expected return from each row of `policy_inputs`."""
    value_range: tuple[float, float]
    discount: float

    def difficulty(self, inputs: Floats) -> Floats:
        """0 for the best possible value and 1 for the worst: 1 − γᵏ for a goal k steps away."""
        low, high = self.value_range
        return (high - self.values(inputs).clip(low, high)) / ((high - low) or 1)


class Transitions(NamedTuple):
    """Consecutive steps of every simulation. Each array starts with [time, simulation]."""

    inputs: Floats
    actions: Floats
    """As the policy drew them, before clipping."""
    rewards: Floats
    next_inputs: Floats
    """The state that the step reached, never the one that a reset put in its place."""
    terminated: Bools
    truncated: Bools
    diverged: Bools
    """Steps that a learner must leave out. They are truncated, and hold harmless values."""
    clock: Ints
    """Steps since the episode began."""
    inner_rewards: Floats
    failed: Bools
    """With `inner_rewards`, what a step would have brought under any goal."""
    memories: Floats
    """The explorer's `hidden_state`. There are no values in it unless the policy has a memory."""


class Learner(Resumable, Protocol):
    @property
    def policy(self) -> Policy: ...

    @property
    def explorer(self) -> SharedPolicy:
        """What acts in training episodes."""

    discount: float
    batch_steps: int
    """How many new steps it wants for each update."""
    pace: float
    """The share of its step sizes that the run's schedule now allows."""
    diagnostics: tuple[str, ...]
    """The names of the figures that `update` returns."""

    def update(self, batch: Transitions) -> dict[str, float]:
        """Improve the policy in place. Returns nothing if the batch held nothing to learn from."""

    def values(self, inputs: Floats) -> Floats:
        """The return that it expects of an episode that begins with each row."""

    def adopt_policy(self) -> None:
        """Its policy has just been given trained weights."""

    def is_finite(self) -> bool:
        """Whether all its weights are."""


def policy_inputs(observation: Floats, achieved: Floats, desired: Floats) -> Floats:
    """What a policy sees. Some envs keep the position out of `observation`, hence all three."""
    return np.concatenate([observation, achieved, desired], axis=-1, dtype=np.float32)


def fresh_actor(
    policy: Policy, count: int
) -> Callable[[Floats, np.random.Generator | None, Rows], Floats]:
    """Acts for some rows of `count` new episodes. A policy with a memory has `recalling`."""
    if recalling := getattr(policy, "recalling", None):
        return recalling(count).act
    return lambda inputs, rng, rows: policy.act(inputs, rng)
