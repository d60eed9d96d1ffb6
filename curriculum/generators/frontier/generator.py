"""The default curriculum: practice at the edge of the policy's skill, with no constant to tune.

For starts the known region spreads from the goal. For goals it spreads from the start, and a task
is a goal that a stored state reaches. docs/frontier.md gives the reason for each part.
"""

from dataclasses import dataclass

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot, is_inside
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.labels import Labelled, label_rates
from goal_curriculum.core.protocols import Bounds, TaskSpace
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Running, Tasks
from goal_curriculum.generators.frontier.early_truncation import EarlyTruncation, Visits
from goal_curriculum.generators.parts.random_walks import WALKS, RandomWalks
from goal_curriculum.generators.parts.sampling import corners_of, uniform_in_ball
from goal_curriculum.generators.parts.state_buffer import StateBuffer, StoredStates
from goal_curriculum.generators.simple import FreshGenerator, weighted_rows

MEMORY = 4
"""Episodes over which a landmark's record forgets."""
PRIOR_EPISODES = 0.01
MOST_UNSOLVED = 0.4
"""While more of the atlas than this is unsolved, it grows only beside solved landmarks."""
YOUNG_BUFFER = 100
DRAWN_AHEAD = 32


@dataclass(frozen=True, kw_only=True)
class FrontierSettings(Section):
    """Our default curriculum, for starts or goals. These values serve every task."""

    capacity: int = bounded(2000, 16, 20_000)
    """States kept. They spread evenly over all that has been found."""
    neighbours: int = bounded(16, 1, 1000)
    """Stored states that each episode's outcome counts for."""
    spread: int = bounded(128, 1, 1000)
    """A draw moves on to one of this many nearest states, so practice runs ahead of the record."""
    rehearsal: float = bounded(0.2, 0, 1)
    """Share of episodes spread evenly over all states, mastered and hopeless ones included."""
    walk_share: float = bounded(0.3, 0, 1000)
    """Walking steps per training step, for as long as every walk finds something new."""
    own_states: bool = True
    """Also keep states from the policy's own episodes."""
    patience: int = bounded(100, 0, 10**6)
    """For starts: an episode ends after this many steps without progress, or once it has come one
    and a half times as far on a solved way. 0 lets every episode run."""


def success_rates(successes: Floats, trials: Floats) -> Floats:
    """p = (s + ε/2) / (n + ε). An untried state has p = ½, and one failure takes it near 0."""
    return (successes + PRIOR_EPISODES / 2) / (trials + PRIOR_EPISODES)


def start_weights(rates: Floats) -> Floats:
    """p (1 − p)²: the outcome's variance, leaning to the hard side. A start that is too hard costs
    few steps, and one that is solved leads over easier ground anyway."""
    return rates * (1 - rates) ** 2


def goal_weights(rates: Floats, steps: Floats, trials: Floats) -> Floats:
    """p (1 − p) / length: the variance per step, since a goal that is too hard costs a whole
    episode. A landmark's length is (steps + m / 2) / (n + ½), for the mean length m of all."""
    mean_length = (steps.sum() + 1) / (trials.sum() + PRIOR_EPISODES)
    return rates * (1 - rates) * (trials + 0.5) / (steps + mean_length / 2)


def departure_weights(successes: Floats, trials: Floats, walked: Floats) -> Floats:
    """(s / (n + ½) + 0.3) / (1 + walked)²: walks leave where few have been, solved places first."""
    return (successes / (trials + 0.5) + 0.3) / (1 + walked) ** 2


class FrontierGenerator(FreshGenerator):
    """Chooses starts; or, given `goal_bounds`, goals within that box."""

    diagnostics = ("states", "spacing")

    def __init__(
        self,
        sandbox: Sandbox[TaskSpace],
        settings: FrontierSettings | None = None,
        seed: Seed = None,
        goal_bounds: Bounds | None = None,
    ) -> None:
        super().__init__(seed)
        self.sandbox, self.space = sandbox, sandbox.space
        self.settings = settings = settings or FrontierSettings()
        for_starts, space = goal_bounds is None, self.space
        self._goal_box = None if goal_bounds is None else corners_of(goal_bounds)
        self._root = space.solved_task() if for_starts else space.nominal_task()
        self._locate = space.locate if for_starts else space.achieved_goals
        root = StoredStates.unknown(self._root.starts, self._locate(self._root.starts))
        self.buffer = StateBuffer(root, space.goal_radius, settings.capacity)
        self._walks = RandomWalks(space.horizon, settings.walk_share)
        self._truncation = EarlyTruncation(settings.patience)
        self._paces = for_starts and 0 < settings.patience < space.horizon
        self.reviews = self._paces or settings.own_states
        self._passed = [self._root.starts[:0]]
        """States of the policy's episodes since the last update."""
        self._ahead = self._root[:0]

    def _draw(self, count: int) -> Tasks:
        if len(self._ahead) < count:
            self._ahead = self._tasks(self._chosen_rows(max(count, DRAWN_AHEAD)))
        tasks, self._ahead = self._ahead[:count], self._ahead[count:]
        return tasks

    def _chosen_rows(self, count: int) -> Ints:
        marks, settings = self.buffer.marks, self.settings
        rates = success_rates(marks.successes, marks.trials)
        if self._goal_box is None:
            weights = start_weights(rates)
        else:
            weights = goal_weights(rates, marks.steps, marks.trials)
        shares = (1 - settings.rehearsal) * weights / weights.sum() + settings.rehearsal / len(
            rates
        )
        rows = weighted_rows(np.cumsum(shares), count, self.rng)
        spread = self._few(settings.spread, 4)
        ranks = (spread ** self.rng.random(count)).astype(int) - 1  # Even on a logarithmic scale.
        return self.buffer.nearest(marks.places[rows], spread)[np.arange(count), ranks]

    def _few(self, count: int, divisor: int) -> int:
        """A neighbourhood must stay a small part of a young atlas."""
        return max(1, min(count, len(self.buffer) // divisor))

    def _tasks(self, rows: Ints) -> Tasks:
        marks, root = self.buffer.marks, self._root[np.zeros(len(rows), dtype=int)]
        if self._goal_box is None:
            return Tasks(rows, marks.states[rows], root.goals)
        return Tasks(rows, root.starts, marks.places[rows])

    def review(self, running: Running) -> Bools:
        if self.settings.own_states:
            self._passed.append(running.states[self.rng.random(len(running)) < 0.5])
        if not self._paces:
            return super().review(running)
        places = self._locate(running.states)
        steps_to_go = self.buffer.marks.steps_to_go[self.buffer.nearest(places)[:, 0]]
        return self._truncation.should_end(Visits(running.ids, running.clock, places), steps_to_go)

    def update(self, episodes: Episodes) -> None:
        if len(episodes):
            self._record(episodes)
            self._walks.earn(int(episodes.lengths.sum()))
        passed, self._passed = np.vstack(self._passed), [self._root.starts[:0]]
        if len(passed):
            self.adopt(passed)
        self._ahead = self._root[:0]

    def adopt(self, states: Floats) -> None:
        """Keep those of these states that are of use and have room."""
        self._keep(states[self._usable(states)])

    def counts_as_solved(self, episodes: Episodes) -> Bools:
        """Also those that it ended early as proven. Ask before `update`."""
        return np.isfinite(self._truncation.ways(episodes))

    def _record(self, episodes: Episodes) -> None:
        """Count each outcome for the landmarks around its task."""
        marks, kept = self.buffer.marks, 1 - 1 / MEMORY
        solved, passed, steps_left = self._truncation.close(episodes)
        places = self._locate(episodes.starts) if self._goal_box is None else episodes.goals
        for rows, success, length in zip(
            self._around(places), solved, episodes.lengths, strict=True
        ):
            marks.successes[rows] = kept * marks.successes[rows] + success
            marks.trials[rows] = kept * marks.trials[rows] + 1
            marks.steps[rows] = kept * marks.steps[rows] + length
        if len(passed):
            around = self._around(passed)
            rows, which, visits = np.unique(around.ravel(), return_inverse=True, return_counts=True)
            new = np.bincount(which, steps_left.repeat(around.shape[1])) / visits
            old = np.where(np.isfinite(marks.steps_to_go[rows]), marks.steps_to_go[rows], new)
            marks.steps_to_go[rows] = old + (new - old) / MEMORY

    def _around(self, places: Floats) -> Ints:
        return self.buffer.nearest(places, self._few(self.settings.neighbours, 8))

    def withdraw(self, ids: Ints) -> None:
        self._truncation.forget(ids)

    def planned_steps(self) -> int:
        return self._walks.planned_steps()

    def prepare(self) -> None:
        """Walk to new states, once training has earned the steps."""
        if not self.planned_steps():
            return
        buffer, marks = self.buffer, self.buffer.marks
        weights = departure_weights(marks.successes, marks.trials, marks.walked)
        rows = weighted_rows(np.cumsum(weights), WALKS, self.rng)
        actor, kinds = self._walks.set_out(self.space.sizes.action, self.rng)
        origins = Tasks.of(marks.states[rows], self._root.goals)
        states, walks = self.sandbox.traced_walk(origins, self._walks.steps, actor)
        np.add.at(marks.walked, buffer.nearest(marks.places[rows], min(4, len(buffer))), 1)
        usable = self._usable(states)
        states, walks = states[usable], walks[usable]
        np.add.at(marks.walked, buffer.nearest(self._locate(states[::5])), 0.5)
        if self._goal_box is None:
            fresh = self.space.at_rest(self.rng.permutation(states))
            buffer.renew(fresh, self._locate(fresh))
        found = np.bincount(walks[self._keep(states)], minlength=WALKS)
        self._walks.report(kinds, found)
        if found.sum() < WALKS / 2 and self._may_grow(marks):
            buffer.refine()
        self._ahead = self._root[:0]

    def _usable(self, states: Floats) -> Bools:
        valid = self.space.valid_starts(states)
        if self._goal_box is None:
            return valid
        return valid & is_inside(self.space.achieved_goals(states), self._goal_box)

    def _may_grow(self, marks: StoredStates) -> bool:
        """Otherwise hopeless places would crowd out the edge, and coarsen it."""
        return len(marks) <= YOUNG_BUFFER or marks.solved_lately.mean() > 1 - MOST_UNSOLVED

    def _keep(self, states: Floats) -> Ints:
        """Offer states to the atlas, at rest as real starts are. Returns the rows that it took."""
        states, marks, rows = self.space.at_rest(states), self.buffer.marks, np.arange(len(states))
        places = self._locate(states)
        if self._goal_box is not None:
            places = self._reached_from(places, self._goal_box)
        if not self._may_grow(marks):
            rows = rows[marks.solved_lately[self.buffer.nearest(places)[:, 0]]]
        return rows[self.buffer.add(states[rows], places[rows], self.rng)]

    def _reached_from(self, places: Floats, box: Floats) -> Floats:
        """For each place, a goal within the success radius. A body also reaches goals where it
        cannot be, such as the corners of a room."""
        goals = places + uniform_in_ball(self.space.goal_radius, places.shape, self.rng)
        is_fit = is_inside(goals, box) & self.space.feasible_goals(goals)
        return np.where(is_fit[:, None], goals, places)

    def labelled(self) -> Labelled:
        marks = self.buffer.marks
        rates = marks.successes / np.where(marks.trials > 0, marks.trials, np.nan)
        return label_rates(self._tasks(np.arange(len(marks))), rates)

    def figures(self) -> dict[str, float]:
        return {"states": len(self.buffer), "spacing": self.buffer.spacing}

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {
            "atlas": self.buffer.snapshot(),
            "scouts": self._walks.snapshot(),
            "pacer": self._truncation.snapshot(),
            "passed": np.vstack(self._passed),
            "ahead": self._ahead.columns(),
        }

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self.buffer.restore(snapshot["atlas"])
        self._walks.restore(snapshot["scouts"])
        self._truncation.restore(snapshot["pacer"])
        self._passed, self._ahead = [snapshot["passed"]], Tasks(**snapshot["ahead"])
