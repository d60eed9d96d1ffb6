"""A replay buffer of whole episodes, whose goals are changed in hindsight as they are drawn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from goal_curriculum.algos.buffers.step_ring import with_room
from goal_curriculum.algos.returns import n_step_returns
from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot, evenly_spread
from goal_curriculum.core.learning import Transitions
from goal_curriculum.core.observation_spec import Bytes, packed_pixels, unpacked_pixels
from goal_curriculum.core.protocols import Sizes
from goal_curriculum.core.rules import GoalRules
from goal_curriculum.core.state import Stateful

SURVEYED_ROWS = 1000
RING_KEYS = "rows", "images", "remaining", "weights"

Priority = Callable[[Floats, Floats], Floats | float]
"""The weight of an episode's rows in the draws, from their observations and achieved goals."""


class Replayed(NamedTuple):
    """The target of a row's Q is `returns + discounts · Q(next_inputs)`."""

    inputs: Floats
    actions: Floats
    returns: Floats
    discounts: Floats
    next_inputs: Floats
    mean_actions: Floats
    """Over the steps of the return. There is less noise in it than in one action."""
    options: Ints | None = None
    """Which option each row is replayed for, if the policy has them."""


class HindsightReplay(Stateful):
    """A ring of rows. An episode of T steps takes T + 1 in a row, the last one for its last state.

    Each row knows how many steps follow it. The ring overwrites an episode from its beginning, so
    what is left of one still has its whole future.
    """

    state_fields = "_running _running_images _written"

    def __init__(
        self,
        sizes: Sizes,
        capacity: int,
        simulations: int,
        horizon: int,
        priority: Priority | None = None,
        pixels: int = 0,
    ) -> None:
        """The first `pixels` inputs are stored apart, as three bytes each."""
        self.sizes, self.capacity, self.priority = sizes, max(capacity, horizon + 1), priority
        self._pixels, self._plain = pixels, sizes._replace(observation=sizes.observation - pixels)
        self._achieved, self._desired = self._plain.achieved, self._plain.desired
        self._actions = slice(self._plain.inputs, -2)
        width = self._plain.inputs + sizes.action + 2
        self._images = np.zeros((0, pixels, 3), dtype=np.uint8)
        self._running_images = np.zeros((simulations, horizon + 1, pixels, 3), dtype=np.uint8)
        self._rows = np.zeros((0, width), dtype=np.float32)
        """Policy inputs, action, inner reward, and whether the step failed. Without a goal to
        change, the last two are the whole reward, and whether the step ended the episode."""
        self._remaining = np.zeros(0, dtype=np.int32)
        self._weights = np.zeros(0, dtype=np.float32)
        self._running = np.zeros((simulations, horizon + 1, width), dtype=np.float32)
        self._written = 0
        self._cumulative: Floats | None = None

    def __len__(self) -> int:
        return min(self._written, self.capacity)

    def add(self, batch: Transitions) -> None:
        """Episodes can be drawn from once they have ended."""
        simulations, size, pixels = np.arange(len(self._running)), self._plain.inputs, self._pixels
        for step in map(Transitions._make, zip(*batch, strict=True)):
            at = step.episode_step
            self._running[simulations, at] = self._rows_of(step)
            self._running[simulations, at + 1, :size] = step.next_inputs[:, pixels:]
            for later, inputs in enumerate((step.inputs, step.next_inputs) if pixels else ()):
                self._running_images[simulations, at + later] = unpacked_pixels(inputs[:, :pixels])
            for row in np.flatnonzero(step.terminated | step.truncated):
                if length := at[row] + 1 - step.diverged[row]:
                    filled = row, slice(length + 1)
                    self._store(self._running[filled], self._running_images[filled])

    def add_episode(self, episode: Transitions) -> None:
        """One simulation's steps, which end with the last whether or not it says so."""
        is_sound = ~episode.diverged
        steps = Transitions._make(column[is_sound] for column in episode)
        if len(steps.inputs):
            rows = np.pad(self._rows_of(steps), [(0, 1), (0, 0)]).astype(np.float32)
            rows[-1, : self._plain.inputs] = steps.next_inputs[-1, self._pixels :]
            inputs = np.vstack([steps.inputs, steps.next_inputs[-1]])
            self._store(rows, unpacked_pixels(inputs[:, : self._pixels]))

    def _rows_of(self, steps: Transitions) -> Floats:
        outcome = steps.rewards, steps.terminated
        if self.sizes.goal:
            outcome = steps.inner_rewards, steps.failed
        return np.column_stack(
            [steps.inputs[:, self._pixels :], steps.actions.clip(-1, 1), *outcome]
        )

    def _store(self, episode: Floats, images: Bytes) -> None:
        rows, steps = (self._written + np.arange(len(episode))) % self.capacity, len(episode) - 1
        if len(self._rows) < (needed := min(self._written + len(episode), self.capacity)):
            self._rows, self._images, self._remaining, self._weights = (
                with_room(ring, needed, self.capacity) for ring in self._rings().values()
            )
        weight: Floats | float = 1.0
        if self.priority:
            observations = episode[:, : self._plain.observation]
            weight = self.priority(observations, episode[:, self._achieved]) / steps
        self._rows[rows], self._remaining[rows] = episode, np.arange(steps, -1, -1)
        self._images[rows] = images
        self._weights[rows] = weight * (self._remaining[rows] > 0)
        self._written += len(episode)
        self._cumulative = None

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Rows at which a step begins: by priority, or evenly while no episode has any."""
        if self._cumulative is None:
            weights = self._weights[: len(self)]
            probabilities = weights if weights.any() else self._remaining[: len(self)] > 0
            self._cumulative = probabilities.astype(np.float64)
            np.cumsum(self._cumulative, out=self._cumulative)
        marks, rows = self._cumulative[-1] * rng.random(count), np.empty(count, dtype=np.int64)
        order = marks.argsort()  # In order, the searches stay in the cache.
        rows[order] = np.searchsorted(self._cumulative, marks[order], "right")
        return rows

    def draw_evenly(self, count: int, rng: np.random.Generator) -> Ints:
        rows = rng.integers(len(self), size=count)
        while (last := self._remaining[rows] == 0).any():
            rows[last] = rng.integers(len(self), size=last.sum())
        return rows

    def pursued(self, rows: Ints) -> Floats:
        return self._rows[rows, self._desired]

    def achieved(self, rows: Ints, later: Ints | int = 0) -> Floats:
        return self._rows[(rows + later) % self.capacity, self._achieved]

    def future(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """The goal achieved at any later step of the episode, the next and the last included."""
        return self.achieved(rows, rng.integers(1, self._remaining[rows], endpoint=True))

    def remaining(self, rows: Ints) -> Ints:
        """The steps that each row's episode has left."""
        return self._remaining[rows]

    def has_failed(self, rows: Ints) -> Bools:
        """Whether the step from each row ended its episode by failing."""
        return self._rows[rows % self.capacity, -1] > 0

    def final(self, rows: Ints) -> Floats:
        return self.achieved(rows, self._remaining[rows])

    def inputs(self, rows: Ints) -> Floats:
        plain = self._rows[rows % self.capacity, : self._plain.inputs]
        if not self._pixels:
            return plain
        return np.concatenate([packed_pixels(self._images[rows % self.capacity]), plain], axis=-1)

    def episode_inputs(self) -> tuple[Floats, Floats]:
        """Some inputs from all over the episodes, and those at which some of them ended."""
        ends = np.flatnonzero(self._remaining[: len(self)] == 0)
        spread = evenly_spread(len(self), SURVEYED_ROWS), ends[:SURVEYED_ROWS]
        return self.inputs(spread[0]), self.inputs(spread[1])

    def segment(self, rows: Ints, steps: int) -> tuple[Floats, Floats, Ints]:
        """From each row, `steps` + 1 inputs and `steps` actions as [step, row, value], and how
        many of the steps its episode had. The last of those stands in for the rest."""
        available, ahead = self._remaining[rows], np.arange(steps + 1)[:, None]
        acted = (rows + np.minimum(ahead[:-1], available - 1)) % self.capacity
        return (
            self.inputs(rows + np.minimum(ahead, available)),
            self._rows[acted, self._actions],
            available,
        )

    def replay(
        self, rows: Ints, goals: Floats, rules: GoalRules, steps: int, discount: float
    ) -> Replayed:
        """Up to `steps` steps from each row, with rewards and endings as if for `goals`."""
        available = self._remaining[rows]
        ahead = np.minimum(np.arange(steps)[:, None], available - 1)
        played = self._rows[(rows + ahead) % self.capacity, self._actions.start :]
        actions, achieved = played[..., :-2], self.achieved(rows, ahead + 1)
        rewards, terminated = self._outcomes(played, achieved, goals, rules)
        returns, discounts, taken = n_step_returns(rewards, terminated, available, discount)
        first, last = self.inputs(rows), self.inputs(rows + taken)
        first[:, self.sizes.desired] = last[:, self.sizes.desired] = goals
        return Replayed(first, actions[0], returns, discounts, last, actions.mean(axis=0))

    def _outcomes(
        self, played: Floats, achieved: Floats, goals: Floats, rules: GoalRules
    ) -> tuple[Floats, Bools]:
        """The rewards and terminations of stored steps that led to `achieved`."""
        stored = played[..., -2], played[..., -1] > 0
        return rules.judge(achieved, goals, *stored)[:2] if self.sizes.goal else stored

    def _rings(self) -> Snapshot:
        rings = self._rows, self._images, self._remaining, self._weights
        return dict(zip(RING_KEYS, rings, strict=True))

    def snapshot(self) -> Snapshot:
        """The ring is not copied, which would double the memory: save this before adding more."""
        return super().snapshot() | {key: ring[: len(self)] for key, ring in self._rings().items()}

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._rows, self._images, self._remaining, self._weights = (snapshot[k] for k in RING_KEYS)
        self._cumulative = None
