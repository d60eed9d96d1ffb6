"""Several generators that share the episodes evenly: a reverse curriculum for each goal."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from goal_curriculum.core.arrays import Ints
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.generators.composite.base import CompositeGenerator, Route


def numbered_among(members: Sequence[StateGenerator], counts: Ints) -> Tasks:
    """So many tasks from each member. Of N, member k's task i has the id i · N + k."""
    parts = []
    for index in np.flatnonzero(counts).tolist():
        tasks = members[index].propose(int(counts[index]))
        parts.append(replace(tasks, ids=tasks.ids * len(members) + index))
    return Tasks.join(parts or [Tasks.none()])


def routes_among(members: Sequence[StateGenerator], ids: Ints) -> list[Route]:
    """Back to the members, for the ids of `numbered_among`."""
    member_ids, owners = np.divmod(ids, len(members))
    return [
        Route(members[index], owners == index, member_ids[owners == index])
        for index in np.unique(owners)
    ]


class SeveralGenerators(CompositeGenerator):
    """Each task comes from a member chosen at random.

    Args:
        members: The generators that share the episodes.
        seed: Of the choice among them.
    """

    state_fields = "members=_by_number _turn"

    def __init__(self, members: Sequence[StateGenerator], seed: Seed = None) -> None:
        super().__init__(members, seed)
        self._by_number = {str(number): member for number, member in enumerate(members)}
        self._turn = 0

    def _due(self) -> list[StateGenerator]:
        """One at a time, so that a small budget is not spent on walks alone, and in turn."""
        order = [*self.members[self._turn :], *self.members[: self._turn]]
        return [member for member in order if member.planned_steps()][:1]

    def prepare(self) -> None:
        for member in self._due():
            member.prepare()
            self._turn = self.members.index(member) + (not member.is_preparing())

    def propose(self, count: int) -> Tasks:
        counts = self.rng.multinomial(count, np.full(len(self.members), 1 / len(self.members)))
        return numbered_among(self.members, counts)[self.rng.permutation(count)]

    def _routes(self, ids: Ints) -> list[Route]:
        return routes_among(self.members, ids)
