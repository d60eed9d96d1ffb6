"""A reward machine bound to regions of a plane: the rules of an environment with stages.

A stage is a state of the machine. The stages lie side by side, as copies of the plane. An achieved
goal is (x + stage · width, y, done), so curricula and reports tell stages apart as they do any two
places.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints
from goal_curriculum.core.errors import InputError, require
from goal_curriculum.core.files.scene import Region
from goal_curriculum.core.protocols import Sizes
from goal_curriculum.core.reward_machines.machine import ENDED, NAME, RewardMachine
from goal_curriculum.core.rules import GoalRules, Verdict

DEFAULT_RADIUS = 0.6


def parse_regions(text: str) -> dict[str, Region]:
    """name(x, y) or name(x, y, radius), as many as needed."""
    pattern, regions = rf"({NAME})\s*[=:]?\s*\(([^()]*)\)", {}
    rest = re.sub(pattern, "", text.lower()).strip(" ,;\t\r\n")
    require(not rest, f"regions: expected name(x, y, radius), got {rest[:40]!r}")
    for name, numbers in re.findall(pattern, text.lower()):
        try:
            x, y, *radius = map(float, re.split(r"[,;\s]+", numbers.strip()))
            (size,) = radius or [DEFAULT_RADIUS]
        except ValueError:
            raise InputError(f"regions: {name} needs x, y and maybe a radius") from None
        require(np.isfinite([x, y, size]).all() and size > 0, f"regions: {name} has no extent")
        require(name not in regions, f"regions: {name} is given twice")
        regions[name] = Region(name=name, x=x, y=y, radius=size)
    return regions


class Move(NamedTuple):
    """What one step did to the machine."""

    edges: Ints
    stages: Ints
    """After an ending, the stage that it came in."""
    done: Bools
    failed: Bools
    inner_rewards: Floats
    """The machine's reward with its shaping, less the 1 that the goal's reward pays for `done`."""


@dataclass(frozen=True, eq=False)
class Stages:
    """A reward machine (Toro Icarte et al. 2022) whose propositions are regions of a plane. It
    gives each step's next stage and shaped reward."""

    machine: RewardMachine
    regions: list[Region]
    """One for each of the machine's propositions."""
    width: float
    potentials: Floats
    """Φ for each stage, or zeros."""
    discount: float = 0.99
    """The learner's γ. With another, shaping would change which policy is best."""

    def __len__(self) -> int:
        return len(self.machine.numbers)

    @cached_property
    def _circles(self) -> Floats:
        return np.reshape([(each.x, each.y, each.radius) for each in self.regions], (-1, 3))

    def labels(self, places: Floats) -> Ints:
        gaps = places[..., None, :2] - self._circles[:, :2]
        inside = np.square(gaps).sum(axis=-1) < self._circles[:, 2] ** 2
        return inside @ 2 ** np.arange(len(self.regions))

    def advance(self, stages: Ints, places: Floats) -> Move:
        """Shaping adds γ Φ(u′) − Φ(u), with Φ = 0 once the machine has ended."""
        machine = self.machine
        edges = machine.fired[stages, self.labels(places)]
        targets, done = machine.targets[edges], machine.accepting[edges]
        ended = targets == ENDED
        shaping = self.discount * self.potentials[targets] * ~ended - self.potentials[stages]
        rewards = machine.rewards[edges] + shaping - done
        return Move(edges, np.where(ended, stages, targets), done, ended & ~done, rewards)

    def retreat(self, stages: Ints, places: Floats) -> Ints:
        """A stage from which these places lead into `stages`, or else the same. Among several
        the place's last digits decide, so that a walk needs no random stream."""
        machine, earlier = self.machine, np.arange(len(self))
        leads_here = stages[:, None] == machine.targets[machine.fired[:, self.labels(places)]].T
        leads_here &= earlier != stages[:, None]
        order = (earlier + (1e6 * places[:, :1]).astype(np.int64)) % len(self) + 1
        return np.where(leads_here.any(axis=1), (leads_here * order).argmax(axis=1), stages)

    def achieved(self, places: Floats, stages: Ints | Floats, done: Bools | Floats) -> Floats:
        return np.stack([places[..., 0] + stages * self.width, places[..., 1], done], axis=-1)

    def flags(self, stages: Ints, done: Bools) -> Floats:
        """The end of an observation: 1 for the stage, and zeros once it is done."""
        return ((stages[..., None] == np.arange(len(self))) & ~done[..., None]).astype(float)

    def option_edges(self) -> tuple[Ints, Ints]:
        """The edges that lead out of a stage, and those stages."""
        edges = enumerate(self.machine.edges)
        numbers, sources = np.array([(n, e.source) for n, e in edges if e.source != e.target]).T
        return numbers, sources

    def replayed_step(self, stages: Ints, inputs: Floats) -> Move:
        """`advance` for rows of `policy_inputs`, which begin with the place."""
        return self.advance(stages, inputs[..., :2])

    def restaged(self, inputs: Floats, stages: Ints, done: Bools, sizes: Sizes) -> Floats:
        """Rows of `policy_inputs`, as if the machine had been in these stages."""
        changed = inputs.copy()
        changed[..., sizes.observation - len(self) : sizes.observation] = self.flags(stages, done)
        changed[..., sizes.achieved] = self.achieved(inputs, stages, done)
        return changed

    def inner_range(self) -> tuple[float, float]:
        """Bounds on the discounted sum of the inner rewards. Shaping adds −Φ of the first stage."""
        machine = self.machine
        rewards, ends = machine.rewards - machine.accepting, machine.targets == ENDED
        repeated = np.append(rewards[~ends], 0.0) / max(1 - self.discount, 1e-4)
        parts = repeated, rewards[ends], np.append(-self.potentials, 0.0)
        return sum(part.min() for part in parts), sum(part.max() for part in parts)

    def for_discount(self, discount: float) -> "Stages":
        return replace(self, discount=discount)


@dataclass(frozen=True)
class StageRules(GoalRules):
    """The machine's reward is always paid, and the goal is reached when the machine is done."""

    inner_range: tuple[float, float] = (0.0, 0.0)

    def judge(
        self,
        achieved: Floats,
        desired: Floats,
        inner_reward: Floats | float = 0.0,
        failed: Bools | bool = False,
        reached: Bools | None = None,
    ) -> Verdict:
        is_done = np.abs(np.subtract(achieved, desired)[..., 2]) < 0.5
        verdict = super().judge(achieved, desired, inner_reward, failed, is_done)
        return verdict._replace(reward=verdict.reward + inner_reward)

    def return_range(self, discount: float) -> tuple[float, float]:
        low, high = super().return_range(discount)
        return low + self.inner_range[0], high + self.inner_range[1]
