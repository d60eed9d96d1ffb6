"""What the training loop asks of policies and learners, and the steps that it gives them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows
from goal_curriculum.core.protocols import ALL, Resumable, Sizes, World
from goal_curriculum.core.reward_machines.rules import Move
from goal_curriculum.core.rules import GoalRules


class Policy(Protocol):
    """Anything that turns observations into actions. A plain object with `act` is enough."""

    def act(self, inputs: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Actions for rows of `policy_inputs`: sampled with `rng`, or the mean without."""


class Actor:
    """Runs a policy in `count` simulations. A subclass keeps something for each episode, such as
    a recurrent state or correlated noise; all that the simulations share is in `policy`."""

    memory: Floats | None = None
    """[simulation, value]: the recurrent state for the next step, if the policy has one."""

    def __init__(self, policy: Policy, count: int) -> None:
        self.policy = policy
        self.hidden_state: Floats = np.zeros((count, 0), dtype=np.float32)
        """[simulation, value]: the recurrent state that the last actions rested on."""

    def begin(self, rows: Rows) -> None:
        """These simulations start a new episode."""

    def act(
        self, inputs: Floats, rng: np.random.Generator | None = None, rows: Rows = ALL
    ) -> Floats:
        """As `Policy.act`, for the simulations `rows`."""
        return self.policy.act(inputs, rng)


class StatefulPolicy(ABC):
    """The base of a policy that may keep state within an episode, in an `Actor` of its own."""

    @abstractmethod
    def act(self, inputs: Floats, rng: np.random.Generator | None = None) -> Floats: ...

    @abstractmethod
    def actor(self, count: int) -> Actor:
        """For `count` simulations, all at the start of an episode."""


def actor_for(policy: Policy, count: int) -> Actor:
    """What runs any policy in `count` simulations. An actor is returned as it is."""
    if isinstance(policy, Actor):
        return policy
    return policy.actor(count) if isinstance(policy, StatefulPolicy) else Actor(policy, count)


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
    episode_step: Ints
    """Steps since the episode began."""
    inner_rewards: Floats
    failed: Bools
    """With `inner_rewards`, what a step would have brought under any goal."""
    memories: Floats
    """The actor's `hidden_state`. It has no columns unless the policy is recurrent."""
    steps_to_go: Floats
    """Where a generator truncated the episode, what it says was left of the way. Else NaN."""


class TrainingSetup(NamedTuple):
    """What a learner is built for, besides its policy and its settings."""

    world: World
    rules: GoalRules
    """Of the training episodes."""
    simulations: int
    seed: np.random.SeedSequence
    has_second_core: bool = True


class MachineModel(Protocol):
    """A reward machine, as a learner needs it to replay steps in its other states. Only the model
    knows which of the `policy_inputs` show the machine's state, and which ones move it."""

    @property
    def discount(self) -> float: ...

    def __len__(self) -> int:
        """The number of its states."""

    def option_edges(self) -> tuple[Ints, Ints]:
        """The edges that lead out of a state, and those states."""

    def replayed_step(self, stages: Ints, before: Floats, after: Floats, failed: Bools) -> Move:
        """What the steps between these inputs would have done to the machine in these states.
        `failed` says which of them really ended their episodes without success."""

    def restaged(self, inputs: Floats, stages: Ints, done: Bools, sizes: Sizes) -> Floats:
        """`inputs`, as if the machine had been in these states."""


class Learner(Resumable, Protocol):
    """Improves a policy from batches of steps. Each of ours is made from the policy network, its
    settings and a `TrainingSetup`."""

    @property
    def policy(self) -> Policy: ...

    @property
    def explorer(self) -> Actor:
        """What acts in training episodes. Remote workers get a copy of its `policy`."""

    discount: float
    batch_steps: int
    """How many new steps it wants for each update."""
    pace: float
    """The learning-rate multiplier that the run's schedule now sets."""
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


class DemonstrationLearner(Learner, Protocol):
    """A learner that also learns from episodes that its policy did not play."""

    replays_branches: bool

    def add_branches(self, episodes: list[Transitions]) -> None:
        """What a search has tried, mostly in vain."""

    def add_demonstrations(self, episodes: list[Transitions]) -> None:
        """Each is one whole, successful episode of one simulation."""


def policy_inputs(observation: Floats, achieved: Floats, desired: Floats) -> Floats:
    """What a policy sees. Some envs keep the position out of `observation`, hence all three."""
    return np.concatenate([observation, achieved, desired], axis=-1, dtype=np.float32)
