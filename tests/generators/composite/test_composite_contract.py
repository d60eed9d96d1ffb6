"""Every composite generator passes every hook of `StateGenerator` on to its members."""

from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from goal_curriculum import Episodes, StateGenerator, Tasks
from goal_curriculum.core.files.demonstrations import read_demonstrations
from goal_curriculum.core.labels import label_rates
from goal_curriculum.core.rollouts.trajectories import Trajectories
from goal_curriculum.core.tasks import Running
from goal_curriculum.generators import (
    BackplayGenerator,
    BackplaySettings,
    PairedGenerator,
    SearchWithFallback,
)
from goal_curriculum.generators.composite.base import CompositeGenerator
from goal_curriculum.generators.composite.paired import FilledIn
from goal_curriculum.generators.composite.several import SeveralGenerators

HOOKS = {name for name in dir(StateGenerator) if callable(getattr(StateGenerator, name))}
HOOKS = {name for name in HOOKS if not name.startswith("_")}


class Spy(StateGenerator):
    """Keeps the arguments of every call. Its tasks have the goal (`mark`, id)."""

    diagnostics, watches, reviews = ("mark",), "states", True
    state_fields = "mark"

    def __init__(self, mark):
        super().__init__(seed=0)
        self.mark, self.pieces, self.calls = mark, 2, defaultdict(list)
        for name in HOOKS:
            setattr(self, name, self._recorded(name, getattr(self, name)))

    def _recorded(self, name, hook):
        return lambda *arguments: self.calls[name].append(arguments) or hook(*arguments)

    def propose(self, count):
        ids = 1000 + np.arange(count)
        return Tasks(ids, np.ones((count, 4)), np.column_stack([np.full(count, self.mark), ids]))

    def planned_steps(self):
        return 7 * (self.pieces > 0)

    def prepare(self):
        self.pieces -= 1

    def is_preparing(self):
        return self.pieces == 1

    def review(self, running):
        return running.steps % 2 == 1

    def counts_as_solved(self, episodes):
        return episodes.success

    def labelled(self):
        return label_rates(Tasks.of(goals=[self.mark, 0]), np.ones(1))

    def figures(self):
        return {"mark": self.mark}

    def details(self):
        return {f"of {self.mark}": {}}


def backplay(world, first, second):
    np.savez("shown.npz", states=np.linspace([4, 4, 0, 0], [0, 4, 0, 0], 30))
    shown = read_demonstrations(Path("shown.npz"), world, True)
    return BackplayGenerator(world, shown, BackplaySettings(), 0, second)


def with_fallback(world, search, second):
    search.has_found, search.vacant_share, search.resets = False, 0.5, SimpleNamespace(success=0)
    search.earn = lambda steps: None
    return SearchWithFallback(search, second, 0)


BUILDERS = {
    PairedGenerator: lambda world, *spies: PairedGenerator(*spies),
    FilledIn: lambda world, *spies: FilledIn(*spies),
    SeveralGenerators: lambda world, *spies: SeveralGenerators(spies, 0),
    BackplayGenerator: backplay,
    SearchWithFallback: with_fallback,
}


@pytest.fixture(params=BUILDERS, ids=lambda kind: kind.__name__)
def composite(request, u_maze):
    return BUILDERS[request.param](u_maze, Spy(-1), Spy(-2))


def play(generator):
    """Call every hook. Task i is at step i when it is reviewed, and its episode has length i."""
    generator.start_within(100)
    while generator.planned_steps():
        generator.prepare()
        generator.is_preparing()
    tasks, steps = generator.propose(40)[np.random.default_rng(0).permutation(40)], np.arange(40)
    running = Running(tasks.ids, steps, tasks.starts, *np.zeros((2, len(tasks)), bool))
    ends = generator.review(running)
    generator.steps_to_go(running[ends])
    generator.withdraw(tasks.ids[:10])
    generator.update(episodes := Episodes.on(tasks[10:], False, steps[10:], 0))
    generator.watch(episodes, Trajectories(*[steps[10:, None, None]] * 3))
    generator.labelled(), generator.figures(), generator.details()
    generator.take_branches(), generator.take_demonstrations(), generator.found_paths()
    generator.restore(generator.snapshot())
    return tasks, ends


def test_these_are_all_the_composites():
    def descendants(kind):
        return {kind}.union(*map(descendants, kind.__subclasses__()))

    public = {kind for kind in descendants(CompositeGenerator) if kind.__name__[0] != "_"}
    assert public == {CompositeGenerator, *BUILDERS}


def test_the_member_that_chooses_the_goals_gets_every_hook(composite):
    assert (composite.watches, composite.reviews) == ("states", True)
    play(composite)
    assert set(composite.members[-1].calls) == HOOKS
    assert set(composite.figures()) == set(composite.diagnostics) >= {"mark"}
    assert "of -2" in composite.details()


def test_every_member_prepares_learns_and_is_saved(composite):
    play(composite)
    optional = {"review", "steps_to_go", "labelled", "figures", "details"}
    for member in composite.members:
        assert set(member.calls) >= HOOKS - optional
        assert member.pieces == 0
    assert sum(member.calls["start_within"][0][0] for member in composite.members) == 100


def test_a_members_work_in_pieces_is_finished_before_training_goes_on(composite):
    composite.prepare()
    assert composite.is_preparing()
    composite.prepare()
    assert not composite.is_preparing()


def test_a_member_knows_an_episode_by_one_id_in_every_hook(composite):
    tasks, ends = play(composite)
    np.testing.assert_array_equal(ends, np.arange(40) % 2)
    calls = composite.members[-1].calls
    (running,), (withdrawn,), (updated,), (watched, paths) = (
        calls[name][0] for name in ("review", "withdraw", "update", "watch")
    )
    np.testing.assert_array_equal(withdrawn, running.ids[running.steps < 10])
    for episodes in updated, watched:
        np.testing.assert_array_equal(episodes.ids, running.ids[running.steps >= 10])
        np.testing.assert_array_equal(episodes.goals, tasks.goals[paths.achieved.ravel()])


@pytest.mark.parametrize("kind", [PairedGenerator, FilledIn, SeveralGenerators])
def test_those_ids_are_the_members_own(kind):
    play(composite := BUILDERS[kind](None, Spy(-1), Spy(-2)))
    for member in composite.members:
        (episodes,) = member.calls["update"][0]
        assert episodes.goals.tolist() == [[member.mark, each] for each in episodes.ids]


def test_a_start_generator_ends_no_episode_whose_goal_is_anothers():
    play(pair := PairedGenerator(Spy(-1), Spy(-2)))
    assert "review" not in pair.starts.calls


def test_several_generators_report_the_mean_of_their_figures():
    assert SeveralGenerators([Spy(-1), Spy(-2)]).figures() == {"mark": -1.5}
