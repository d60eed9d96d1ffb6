"""Several generators that share the episodes evenly: a reverse curriculum for each goal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from goal_curriculum.core.arrays import Bools, Ints, Snapshot
from goal_curriculum.core.generator import Seed, StateGenerator
from goal_curriculum.core.labels import Labelled
from goal_curriculum.core.tasks import Episodes, Running, Tasks


class SeveralGenerators(StateGenerator):
    """Of N members, member k's task i has the id i · N + k."""

    def __init__(self, members: Sequence[StateGenerator], seed: Seed = None) -> None:
        super().__init__(seed)
        self.members, self.reviews = members, any(member.reviews for member in members)
        self._turn = 0

    def _due(self) -> list[StateGenerator]:
        """One at a time, so that a small budget is not spent on walks alone, and in turn."""
        order = [*self.members[self._turn :], *self.members[: self._turn]]
        return [member for member in order if member.planned_steps()][:1]

    def planned_steps(self) -> int:
        return sum(member.planned_steps() for member in self._due())

    def prepare(self) -> None:
        for member in self._due():
            member.prepare()
            self._turn = self.members.index(member) + 1

    def propose(self, count: int) -> Tasks:
        size, parts = len(self.members), []
        for index, share in enumerate(self.rng.multinomial(count, np.full(size, 1 / size))):
            if share:
                tasks = self.members[index].propose(int(share))
                parts.append(replace(tasks, ids=tasks.ids * size + index))
        return Tasks.join(parts or [Tasks.none()])[self.rng.permutation(count)]

    def _owners(self, ids: Ints) -> Iterator[tuple[StateGenerator, Bools, Ints]]:
        own_ids, owners = np.divmod(ids, len(self.members))
        for index in np.unique(owners):
            yield self.members[index], owners == index, own_ids[owners == index]

    def review(self, running: Running) -> Bools:
        ends = super().review(running)
        for member, rows, ids in self._owners(running.ids):
            ends[rows] = member.review(replace(running[rows], ids=ids))
        return ends

    def update(self, episodes: Episodes) -> None:
        for member, rows, ids in self._owners(episodes.ids):
            member.update(replace(episodes[rows], ids=ids))

    def withdraw(self, ids: Ints) -> None:
        for member, _, own_ids in self._owners(ids):
            member.withdraw(own_ids)

    def labelled(self) -> Labelled:
        return Labelled.join([member.labelled() for member in self.members])

    def snapshot(self) -> Snapshot:
        members = {str(index): member.snapshot() for index, member in enumerate(self.members)}
        return super().snapshot() | {"members": members, "turn": self._turn}

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._turn = snapshot["turn"]
        for index, member in enumerate(self.members):
            member.restore(snapshot["members"][str(index)])
