"""The base of every generator that is made of other generators."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Rows, Snapshot
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.labels import Labelled
from goal_curriculum.core.learning import Transitions
from goal_curriculum.core.rollouts.trajectories import Trajectories
from goal_curriculum.core.tasks import Episodes, Running, Tasks


class Route(NamedTuple):
    """The `rows` of a batch that concern a `member`, and the `ids` by which it knows them."""

    member: StateGenerator
    rows: Rows
    ids: Ints
    tasks: Tasks | None = None
    """What it proposed, if the episodes were played on something else."""


class CompositeGenerator(StateGenerator):
    """Passes every hook of `StateGenerator` on to its members.

    A subclass combines their proposals in `propose`, and says in `_routes` which member gave what.

    Args:
        members: The generators that it is made of.
        seed: Of its own random stream.
        shown: The members whose labels, figures and details the report shows. By default all.
        reviewers: The members that may see and end running episodes. By default all.
    """

    def __init__(
        self,
        members: Sequence[StateGenerator],
        seed: Seed = None,
        shown: Sequence[StateGenerator] | None = None,
        reviewers: Sequence[StateGenerator] | None = None,
    ) -> None:
        super().__init__(seed)
        self.members, self._shown = members, shown or members
        self._reviewers = [member for member in reviewers or members if member.reviews]
        self.reviews = bool(self._reviewers)
        self.cuts_held_episodes = all(member.cuts_held_episodes for member in self._reviewers)
        wanted = {member.watches for member in members}
        self.watches = "states" if "states" in wanted else "goals" if "goals" in wanted else None
        names = [name for member in self._shown for name in member.diagnostics]
        self.diagnostics = tuple(dict.fromkeys(names))
        self._updated: list[Route] = []
        """The routes of the last `update`, which `watch` follows."""

    @abstractmethod
    def _routes(self, ids: Ints) -> list[Route]:
        """Which members receive the episodes on these tasks, and under which ids."""

    def _forget(self, ids: Ints) -> None:
        """These tasks are finished or withdrawn."""

    def _due(self) -> Sequence[StateGenerator]:
        """The members that `prepare` now."""
        return self.members

    def planned_steps(self) -> int:
        return sum(member.planned_steps() for member in self._due())

    def prepare(self) -> None:
        for member in self._due():
            member.prepare()

    def is_preparing(self) -> bool:
        return any(member.is_preparing() for member in self.members)

    def start_within(self, steps: int) -> None:
        for member in self.members:
            member.start_within(steps // len(self.members))

    def review(self, running: Running) -> Bools:
        ends = super().review(running)
        for member, rows, ids, _ in self._routes(running.ids):
            if member in self._reviewers:
                ends[rows] |= member.review(replace(running[rows], ids=ids))
        return ends

    def steps_to_go(self, ended: Running) -> Floats:
        steps = super().steps_to_go(ended)
        for member, rows, ids, _ in self._routes(ended.ids):
            if member in self._reviewers:
                steps[rows] = member.steps_to_go(replace(ended[rows], ids=ids))
        return steps

    def update(self, episodes: Episodes) -> None:
        self._updated = self._routes(episodes.ids)
        for member, rows, ids, tasks in self._updated:
            proposed = {"ids": ids} if tasks is None else tasks.columns()
            member.update(replace(episodes[rows], **proposed))
        self._forget(episodes.ids)

    def withdraw(self, ids: Ints) -> None:
        for route in self._routes(ids):
            route.member.withdraw(route.ids)
        self._forget(ids)

    def watch(self, episodes: Episodes, trajectories: Trajectories) -> None:
        for member, rows, ids, _ in self._updated:
            if member.watches:
                member.watch(replace(episodes[rows], ids=ids), trajectories[rows])

    def take_branches(self) -> list[Transitions]:
        return [episode for member in self.members for episode in member.take_branches()]

    def take_demonstrations(self) -> list[Transitions]:
        return [episode for member in self.members for episode in member.take_demonstrations()]

    def found_paths(self) -> Snapshot:
        found = [paths for member in self.members if (paths := member.found_paths())]
        return {
            name: np.concatenate([each[name] for each in found]) for name in next(iter(found), ())
        }

    def labelled(self) -> Labelled:
        parts = [member.labelled() for member in self._shown]
        return Labelled.join(parts) if parts else super().labelled()

    def figures(self) -> dict[str, float]:
        """Where several members have a figure of one name, their mean."""
        figures: dict[str, list[float]] = {}
        for member in self._shown:
            for name, value in member.figures().items():
                figures.setdefault(name, []).append(value)
        return {name: v[0] if len(v) == 1 else float(np.mean(v)) for name, v in figures.items()}

    def details(self) -> Snapshot:
        return {name: each for member in self._shown for name, each in member.details().items()}
