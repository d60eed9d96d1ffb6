"""The default curriculum: practice at the edge of the policy's skill, with no constant to tune.

For starts the known region spreads from the goal. For goals it spreads from the start, and a task
is a goal that a stored state reaches. docs/methods/frontier.md gives the reason for each part.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, is_inside
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.labels import Labelled, label_rates
from goal_curriculum.core.protocols import Bounds, TaskSpace
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Running, Tasks
from goal_curriculum.generators.frontier.early_truncation import EarlyTruncation, Visits
from goal_curriculum.generators.parts.random_walks import WALKS, RandomWalks
from goal_curriculum.generators.parts.sampling import uniform_in_ball, weighted_rows
from goal_curriculum.generators.parts.state_buffer import StateBuffer, StoredStates
from goal_curriculum.generators.parts.state_space import StateSpace
from goal_curriculum.generators.parts.success_rates import smoothed_rates, with_rehearsal
from goal_curriculum.generators.simple import FreshGenerator

MEMORY = 4
"""Episodes over which a stored state's success rate forgets."""
PRIOR_EPISODES = 0.01
YOUNG_BUFFER = 100
DRAWN_AHEAD = 32
STALL_COST, UNKNOWN_COST = 0.3, 5.0
"""In units of `patience`: what a stall adds to the steps to go, and how much further than any known
state one lies that no solved episode has passed."""


class Method(NamedTuple):
    """The constants that differ by `method_version`."""

    proof: float
    whole_every: int
    most_unsolved: float
    """While more of the buffer than this is unsolved, it grows only beside solved states."""
    unsolved_weight: float
    walked_power: int
    """Of `departure_weights`."""
    walked_neighbours: int
    """The states whose mean count of walks stands for each. A new state between old ones is then
    not mistaken for the edge."""
    timed_neighbours: int
    """The most states that take their steps to go from one place. More reach through walls."""
    counts_stalls: bool
    """Whether the steps to go rise where episodes stall. Otherwise a place that once got too few
    draws episodes for ever, each of which is proven on its way there."""


METHODS = {
    1: Method(1.5, 8, 0.4, 0.3, 2, 1, timed_neighbours=1000, counts_stalls=False),
    2: Method(1.0, 16, 0.25, 0.03, 4, 16, timed_neighbours=4, counts_stalls=True),
}


@dataclass(frozen=True, kw_only=True)
class FrontierSettings(Section):
    """Our default curriculum, for starts or goals. These values serve every task."""

    capacity: int = bounded(2000, 16, 20_000)
    """States kept. They spread evenly over all that has been found."""
    neighbours: int = bounded(16, 1, 1000)
    """Stored states that each episode's outcome counts for."""
    spread: int = bounded(128, 1, 1000)
    """A drawn state is replaced by its k-th nearest neighbour, with k log-uniform up to this. That
    puts some practice just beyond the measured frontier."""
    rehearsal: float = bounded(0.2, 0, 1)
    """Share of episodes spread evenly over all states, mastered and hopeless ones included."""
    walk_share: float = bounded(0.3, 0, 1000)
    """Walking steps per training step, for as long as every walk finds something new."""
    own_states: bool = True
    """Also keep states from the policy's own episodes."""
    patience: int = bounded(100, 0, 10**6)
    """For starts: an episode ends after this many steps without progress, or once it has come as
    far on a solved way. 0 lets every episode run."""
    method_version: int = bounded(2, 1, 2, metadata={"if_absent": 1})
    """1 repeats the runs of release 0.5, and tells the learner no steps to go."""


def start_weights(rates: Floats) -> Floats:
    """p (1 − p)²: the outcome's variance, leaning to the hard side. A start that is too hard costs
    few steps, and one that is solved leads over easier ground anyway."""
    return rates * (1 - rates) ** 2


def goal_weights(rates: Floats, steps: Floats, trials: Floats) -> Floats:
    """p (1 − p) / length: the variance per step, since a goal that is too hard costs a whole
    episode. A state's length is (steps + m / 2) / (n + ½), for the mean length m of all."""
    mean_length = (steps.sum() + 1) / (trials.sum() + PRIOR_EPISODES)
    return rates * (1 - rates) * (trials + 0.5) / (steps + mean_length / 2)


def departure_weights(successes: Floats, trials: Floats, walked: Floats, method: Method) -> Floats:
    """(s / (n + ½) + 0.03) / (1 + walked)⁴: walks leave from solved places where few have been."""
    return (successes / (trials + 0.5) + method.unsolved_weight) / (
        1 + walked
    ) ** method.walked_power


def steps_left(here: Floats, is_proven: Bools, furthest: float, patience: int) -> Floats:
    """min(here, furthest + UNKNOWN_COST · patience) + STALL_COST · patience, unless it is proven

    `here` is what solved episodes needed from each place, and `furthest` the most from any. With
    no bound on an unknown place's steps, the edge would drown out all else that is to be learned.
    """
    return np.minimum(here, furthest + UNKNOWN_COST * patience) + STALL_COST * patience * ~is_proven


class FrontierGenerator(FreshGenerator):
    """The default curriculum: starts or goals at the edge of the policy's skill.

    It extends the reverse curriculum of Florensa et al. (2017). Random walks and the policy's own
    episodes fill a buffer of evenly spaced states. Each state has a success rate, pooled with its
    neighbours', and practice goes where that is middling. Episodes that stall are truncated early.

    Args:
        sandbox: Where it walks.
        settings: By default `FrontierSettings()`.
        seed: Of its random stream.
        goal_bounds: The (low, high) corners of a box. With them it chooses goals, else starts.
    """

    diagnostics = ("states", "spacing")
    state_fields = "atlas=buffer scouts=_walks pacer=_truncation _passed _ahead"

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
        space, self._states = self.space, StateSpace(self.space, goal_bounds)
        self._root, self._locate = self._states.root, self._states.locate
        root = StoredStates.unknown(self._root.starts, self._locate(self._root.starts))
        self.buffer = StateBuffer(root, space.goal_radius, settings.capacity)
        self._walks = RandomWalks(space.horizon, settings.walk_share)
        self._method = method = METHODS[settings.method_version]
        self._truncation = EarlyTruncation(settings.patience, method.proof, method.whole_every)
        self._truncates = self._states.for_starts and 0 < settings.patience < space.horizon
        self.reviews = self._truncates or settings.own_states
        self._passed = self._root.starts[:0]
        self._ahead = self._root[:0]
        """Tasks drawn in advance, since one draw of many costs little more than a draw of one."""

    def _draw(self, count: int) -> Tasks:
        if len(self._ahead) < count:
            self._ahead = self._tasks(self._chosen_rows(max(count, DRAWN_AHEAD)))
        tasks, self._ahead = self._ahead[:count], self._ahead[count:]
        return tasks

    def _chosen_rows(self, count: int) -> Ints:
        stored, settings = self.buffer.stored, self.settings
        rates = smoothed_rates(stored.successes, stored.trials, PRIOR_EPISODES)
        if self._states.for_starts:
            weights = start_weights(rates)
        else:
            weights = goal_weights(rates, stored.steps, stored.trials)
        shares = with_rehearsal(weights, settings.rehearsal)
        rows = weighted_rows(np.cumsum(shares), count, self.rng)
        spread = self._few(settings.spread, 4)
        ranks = (spread ** self.rng.random(count)).astype(int) - 1  # Even on a logarithmic scale.
        return self.buffer.nearest(stored.places[rows], spread)[np.arange(count), ranks]

    def _few(self, count: int, divisor: int) -> int:
        """A neighbourhood must stay a small part of a young buffer."""
        return max(1, min(count, len(self.buffer) // divisor))

    def _tasks(self, rows: Ints) -> Tasks:
        stored = self.buffer.stored
        return self._states.tasks(rows, stored.states[rows], stored.places[rows])

    def review(self, running: Running) -> Bools:
        if self.settings.own_states:
            self._passed_parts.append(running.states[self.rng.random(len(running)) < 0.5])
        if not self._truncates:
            return super().review(running)
        places = self._locate(running.states)
        seen = Visits(running.ids, running.steps, places)
        return self._truncation.should_end(seen, self._known_steps(places))

    def _known_steps(self, places: Floats) -> Floats:
        return self.buffer.stored.steps_to_go[self.buffer.nearest(places)[:, 0]]

    def steps_to_go(self, ended: Running) -> Floats:
        if self.settings.method_version == 1:
            return super().steps_to_go(ended)
        known, is_proven = self.buffer.stored.steps_to_go, self._truncation.are_proven(ended.ids)
        furthest = known.max(where=np.isfinite(known), initial=0)
        here = self._known_steps(self._locate(ended.states))
        return steps_left(here, is_proven, furthest, self.settings.patience)

    def update(self, episodes: Episodes) -> None:
        if len(episodes):
            self._record(episodes)
            self._walks.earn(int(episodes.lengths.sum()))
        passed, self._passed = self._passed, self._root.starts[:0]
        if len(passed):
            self.adopt(passed)
        self._ahead = self._root[:0]

    def adopt(self, states: Floats) -> None:
        """Keep those of these states that are of use and have room."""
        self._keep(states[self._states.usable(states)])

    def counts_as_solved(self, episodes: Episodes) -> Bools:
        """Which episodes succeeded, or were truncated as proven. Ask before `update`."""
        return np.isfinite(self._truncation.steps_to_goal(episodes))

    def _record(self, episodes: Episodes) -> None:
        """Count each outcome for the stored states around its task."""
        stored, neighbours = self.buffer.stored, self.settings.neighbours
        timed = min(neighbours, self._method.timed_neighbours)
        solved, passed, left, stalled = self._truncation.close(episodes)
        places = self._locate(episodes.starts) if self._states.for_starts else episodes.goals
        for rows, success, length in zip(
            self._around(places, neighbours), solved, episodes.lengths, strict=True
        ):
            stored.record(rows, success, MEMORY)
            stored.steps[rows] = (1 - 1 / MEMORY) * stored.steps[rows] + length
        if len(passed):
            around = self._around(passed, timed)
            rows, which, visits = np.unique(around.ravel(), return_inverse=True, return_counts=True)
            new = np.bincount(which, left.repeat(around.shape[1])) / visits
            old = np.where(np.isfinite(stored.steps_to_go[rows]), stored.steps_to_go[rows], new)
            stored.steps_to_go[rows] = old + (new - old) / MEMORY
        if len(stalled) and self._method.counts_stalls:
            stored.steps_to_go[self._around(stalled, timed)] += self.settings.patience / MEMORY

    def _around(self, places: Floats, count: int) -> Ints:
        return self.buffer.nearest(places, self._few(count, 8))

    def withdraw(self, ids: Ints) -> None:
        self._truncation.forget(ids)

    def planned_steps(self) -> int:
        return self._walks.budget.planned_steps()

    def prepare(self) -> None:
        """Walk to new states, once training has earned the steps."""
        if not self.planned_steps():
            return
        buffer, stored = self.buffer, self.buffer.stored
        around = self._around(stored.places, self._method.walked_neighbours)
        walked = stored.walked[around].mean(axis=1)
        weights = departure_weights(stored.successes, stored.trials, walked, self._method)
        rows = weighted_rows(np.cumsum(weights), WALKS, self.rng)
        actor, kinds = self._walks.begin(self.space.sizes.action, self.rng)
        origins = Tasks.of(stored.states[rows], self._root.goals)
        states, walks = self.sandbox.traced_walk(origins, self._walks.steps, actor)
        np.add.at(stored.walked, buffer.nearest(stored.places[rows], min(4, len(buffer))), 1)
        usable = self._states.usable(states)
        states, walks = states[usable], walks[usable]
        np.add.at(stored.walked, buffer.nearest(self._locate(states[::5])), 0.5)
        if self._states.for_starts:
            fresh = self.space.at_rest(self.rng.permutation(states))
            buffer.renew(fresh, self._locate(fresh))
        found = np.bincount(walks[self._keep(states)], minlength=WALKS)
        self._walks.report(kinds, found)
        if found.sum() < WALKS / 2 and self._may_grow(stored):
            buffer.refine()
        self._ahead = self._root[:0]

    def _may_grow(self, stored: StoredStates) -> bool:
        """Otherwise hopeless places would crowd out the edge, and coarsen it."""
        is_solved_enough = stored.solved_lately.mean() > 1 - self._method.most_unsolved
        return len(stored) <= YOUNG_BUFFER or is_solved_enough

    def _keep(self, states: Floats) -> Ints:
        """Offer states to the buffer, at rest as real starts are. Returns the rows that it took."""
        states, stored, rows = (
            self.space.at_rest(states),
            self.buffer.stored,
            np.arange(len(states)),
        )
        places = self._locate(states)
        if self._states.goal_box is not None:
            places = self._reached_from(places, self._states.goal_box)
        if not self._may_grow(stored):
            rows = rows[stored.solved_lately[self.buffer.nearest(places)[:, 0]]]
        return rows[self.buffer.add(states[rows], places[rows], self.rng)]

    def _reached_from(self, places: Floats, box: Floats) -> Floats:
        """For each place, a goal within the success radius. A body also reaches goals where it
        cannot be, such as the corners of a room."""
        goals = places + uniform_in_ball(self.space.goal_radius, places.shape, self.rng)
        is_fit = is_inside(goals, box) & self.space.feasible_goals(goals)
        return np.where(is_fit[:, None], goals, places)

    def labelled(self) -> Labelled:
        tasks = self._tasks(np.arange(len(self.buffer)))
        return label_rates(tasks, self.buffer.stored.observed_rates())

    def figures(self) -> dict[str, float]:
        return {"states": len(self.buffer), "spacing": self.buffer.spacing}

    @property
    def _passed(self) -> Floats:
        """States of the policy's episodes since the last update."""
        return np.vstack(self._passed_parts)

    @_passed.setter
    def _passed(self, states: Floats) -> None:
        self._passed_parts = [states]
