"""Search forward from the environment's resets, then practise backwards along what was found."""

from dataclasses import dataclass, field

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, Snapshot
from goal_curriculum.core.files.demonstrations import Demonstrations
from goal_curriculum.core.generator import Seed
from goal_curriculum.core.learning import Transitions
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.sections import Section, bounded
from goal_curriculum.core.tasks import Episodes, Running, Tasks
from goal_curriculum.generators.search.branches import BRANCH_STEPS, BRANCHES
from goal_curriculum.generators.search.explorer import Explorer
from goal_curriculum.generators.search.following import FOLLOWERS
from goal_curriculum.generators.search.paths import (
    Path,
    demonstrated,
    episodes_of,
    replayed,
    walked,
)
from goal_curriculum.generators.search.practice import KEPT_PATHS, Practice
from goal_curriculum.generators.search.reach import smoothest_pair
from goal_curriculum.generators.search.resets import Resets
from goal_curriculum.generators.search.shortcuts import TRIALS, shortcut
from goal_curriculum.generators.simple import FreshGenerator

FIRST_CREDIT = 100_000
"""Steps of search before any training, unless it finds a path sooner."""
FIRST_RATIO = 9.0
"""After those, steps of search for each step of training, until something succeeds."""
MOST_CREDIT = 15_000
BLIND_PATIENCE, GUIDED_PATIENCE, MOST_PATIENCE, PATIENCE_GROWTH = 20_000, 7_000, 60_000, 1.25
"""A search that has found nothing in so many steps begins anew elsewhere, and has longer there.
One that is steered or led by the policy either succeeds soon, or has settled on a poor grasp."""
FOLLOWING_STEPS, FOLLOWED_PATHS = 1500, 4
"""A search from a reset spends its first steps on following the shortest paths."""
DRIVING_FACTOR = 3
"""A mobile base follows for so many times as long, since its paths are."""
SHORTCUT_PATIENCE = 2
"""A new path is practised once so many rounds in a row have hardly shortened it."""
GUIDE_AFTER = 5_000
"""Steps of practice, after which the policy and its critic lead some branches."""
WALK_EVERY = 5_000
"""Steps of practice between two walks from a solved state, if there is one."""
MOST_REDRAWS = 20
BEFORE_FRONT = 10
SPARE_STEPS = 15
STAYING_EVERY = 4
SHOWN_POINTS = 40
FRESH, RETRY = -2, -3
"""In place of a path's number, for an episode from a reset."""


@dataclass(frozen=True, kw_only=True)
class SearchSettings(Section):
    """Search for successes by restoring states, then practise backwards along their paths."""

    paths: int = bounded(4, 1, 100)
    """The paths that are practised at once. Search goes on while there are fewer."""
    search_ratio: float = bounded(0.5, 0, 100)
    """Once a path is found: steps of search for each step of training, times the share of resets
    that fail."""
    fallback_after: int = bounded(0, 0, 10**9)
    """If the first search has found nothing in so many steps, train on HGG's goals while it goes
    on. 0 is never."""
    demonstrations: str = field(default="", metadata={"copy_as": "search-demonstrations.npz"})
    """An .npz file with the states of solved episodes, which serve as the first paths."""


class SearchGenerator(FreshGenerator):
    """Finds successes by search (Ecoffet et al. 2021), and practises backwards along their paths
    (Salimans and Chen 2018; Tao et al. 2024) until the environment's own resets succeed.

    It searches again from where practice stalls, and from resets that fail.

    Args:
        sandbox: On an environment that can restore states. If it has a policy and a critic, they
            lead the later searches.
        settings: A `SearchSettings`.
        seed: Of its random stream.
        demonstrations: Solved episodes with their states, if there are any.
    """

    reviews = cuts_held_episodes = True
    diagnostics = ("paths", "paths_done", "way_back", "reset_success", "nearest")
    state_fields = """_explorer practice resets sources=_source_rows _origin _credit _found
        _given_up _practised _unshown _walk_at _rough _vain_rounds _at_goal"""

    def __init__(
        self,
        sandbox: Sandbox[World],
        settings: SearchSettings | None = None,
        seed: Seed = None,
        demonstrations: Demonstrations | None = None,
    ) -> None:
        super().__init__(seed)
        self.sandbox, self.settings = sandbox, settings or SearchSettings()
        self._world, self._shown = sandbox.space, demonstrations
        self._can_walk = self._world.capabilities.has("solved_state")
        self._explorer = Explorer(sandbox, self.rng)
        self.practice, self.resets = Practice(self._world, self.rng), Resets(self._world, self.rng)
        sandbox.charge("search", 0)
        self._sources: dict[int, tuple[int, int, int]] = {}
        """By task: its path's number, the row in that path, and the steps that it may take."""
        self._at_goal: Ints = np.empty(0, dtype=np.int64)
        """The tasks whose episodes were at their goal at the last review."""
        self._origin: list[int] = []
        """The path and the row that the present search began in; empty for a reset."""
        self._rough, self._vain_rounds = Path(*np.empty((4, 0, 0))), 0
        """What the present search has found, while it is being shortened."""
        self._episodes: list[Transitions] = []
        self._credit = float(self.settings.fallback_after or FIRST_CREDIT)
        """The steps that search may still take."""
        self._found = self._given_up = self._practised = self._walk_at = self._unshown = 0
        if demonstrations:
            demonstrations.column("states", "search")
            self._unshown, self._credit = len(demonstrations.lengths), 0.0

    # Finding paths

    @property
    def has_found(self) -> bool:
        return self._found > 0

    @property
    def vacant_share(self) -> float:
        """Of the paths that it could practise at once. A walk is no way to the goal."""
        found = sum(front.path.has_actions for front in self.practice.fronts.values())
        return max(1 - found / self.settings.paths, 0)

    @property
    def _has_room(self) -> bool:
        return len(self.practice.fronts) < self.settings.paths

    @property
    def _walk_is_due(self) -> bool:
        has_walk = not all(front.path.has_actions for front in self.practice.fronts.values())
        is_late = self._practised >= self._walk_at and self.resets.success < 0.5
        return self._can_walk and is_late and not has_walk

    @property
    def _follows(self) -> bool:
        steering = self._explorer.planner.steering
        steps = FOLLOWING_STEPS * (DRIVING_FACTOR if steering.base else 1)
        is_fresh = self._explorer.steps < steps and not self._origin
        return is_fresh and bool(self.practice.kept) and steering.has_effector

    def is_preparing(self) -> bool:
        is_wanted = bool(self._has_room or self.practice.stalled() or self._origin)
        is_shown = self._has_room and self._unshown > 0
        is_busy = is_shown or self._walk_is_due or len(self._rough) > 0
        return is_busy or (is_wanted and self._credit > 0)

    def planned_steps(self) -> int:
        """A round, the replay of what it finds, and the actions that restoring may replay."""
        episodes = 1 + FOLLOWERS * self._follows + (BRANCHES + 2) * self.sandbox.restoring.replays
        steps = BRANCHES * BRANCH_STEPS + TRIALS * len(self._rough) + episodes * self._world.horizon
        return steps * self.is_preparing()

    def prepare(self) -> None:
        if self._unshown and self._has_room and self._shown:
            self._unshown -= 1
            self._add(*demonstrated(self.sandbox, self._shown, self._unshown))
        elif self._walk_is_due:
            if path := walked(self.sandbox, self.rng):
                self.practice.add(path)
            self._walk_at = self._practised + WALK_EVERY
        elif self.is_preparing():
            before = sum(self.sandbox.steps.values())
            if len(self._rough):
                self._shorten()
            else:
                self._search()
            self._credit -= sum(self.sandbox.steps.values()) - before

    def _search(self) -> None:
        explorer, shortest = self._explorer, self.practice.kept[:FOLLOWED_PATHS]
        if len(explorer.nodes) == 0:
            self._begin_search()
        is_guided = self._practised > GUIDE_AFTER and self.sandbox.guide is not None
        if self._follows:
            actions = explorer.follow(shortest[self.rng.integers(len(shortest))])
        else:
            actions = explorer.grow(is_guided)
        steering = explorer.planner.steering
        has_far_to_go = steering.base and not self._found
        is_quick = (is_guided or steering.has_effector) and not has_far_to_go
        patience = GUIDED_PATIENCE if is_quick else BLIND_PATIENCE
        patience = min(int(patience * PATIENCE_GROWTH ** min(self._given_up, 20)), MOST_PATIENCE)
        # Actions that do not succeed again owed it to randomness that no state holds.
        found = None if actions is None else replayed(self.sandbox, explorer.root, actions)
        if found and not steering.has_effector:  # Steered and followed paths are direct already.
            self._rough, self._vain_rounds = found[0], 0
        elif actions is not None or explorer.steps > patience:
            self._end_search(found)

    def _shorten(self) -> None:
        rough = self._rough
        actions = shortcut(self.sandbox, rough, self.rng)
        found = None if actions is None else replayed(self.sandbox, rough.task(0), actions)
        self._rough = found[0] if found else rough
        self._vain_rounds = (self._vain_rounds + 1) * (len(self._rough) > 0.9 * len(rough))
        if self._vain_rounds == SHORTCUT_PATIENCE:
            self._end_search(found or replayed(self.sandbox, rough.task(0), rough.actions))

    def _end_search(self, found: tuple[Path, Transitions] | None) -> None:
        stalled = self.practice.fronts.pop(self._origin[0], None) if self._origin else None
        # Without its front, practice has got past that place meanwhile.
        if found and (stalled or not self._origin):
            path, steps = found
            is_late = self.settings.fallback_after and self._practised
            if self._found == 0 and not is_late:  # A few more paths first, if they come as quickly.
                self._credit = min(MOST_CREDIT, 2.0 * self._explorer.steps)
            self._add(
                Path.join([stalled.path[: self._origin[1]], path]) if stalled else path, steps
            )
        else:
            self._given_up += 1
        self._origin, self._rough = [], self._rough[:0]
        self._explorer.end()

    def _begin_search(self) -> None:
        if stalled := self.practice.stalled():
            front = self.practice.fronts[stalled[0]]
            row = max(int(front.row) - BEFORE_FRONT, 0)
            self._origin = [stalled[0], row]
            self._explorer.begin(front.path.task(row), row)
        else:
            self._explorer.begin(self._unsolved_reset())

    def _unsolved_reset(self) -> Tasks:
        """A reset that is at its goal already would give the shortest path, and teach nothing."""
        for _ in range(MOST_REDRAWS):
            task = self.resets.latest_failure()
            if not self._world.sizes.goal:
                break
            _, achieved = self.sandbox.observe(task.starts, task.goals)
            if not self._world.rules.judge(achieved, task.goals).reached.any():
                break
        return task

    def _add(self, path: Path, steps: Transitions | None) -> None:
        self.practice.add(path)
        self._found, self._given_up = self._found + 1, 0
        self._explorer.planner.note_success(path.coordinates[-1])
        if steps:  # Another trainer never takes them.
            self._episodes = [*self._episodes, steps][-KEPT_PATHS:]
        if not self.resets.usual_length:
            self.resets.note_length(len(path))

    def take_demonstrations(self) -> list[Transitions]:
        found, self._episodes = self._episodes, []
        return found

    def take_branches(self) -> list[Transitions]:
        steps, self._explorer.last_round = self._explorer.last_round, []
        return episodes_of(steps)

    # Practising

    def _limit(self, needed: float) -> int:
        """An episode that has taken much longer than a success does is cut short."""
        return int(1.25 * needed) + SPARE_STEPS if needed else self._world.horizon

    def _draw(self, count: int) -> Tasks:
        resets, numbers = self.resets, self.practice.numbers()
        share = 0.05 + 0.1 * (self.practice.done > 0) + 0.85 * resets.success**0.7
        drawn, is_retry = resets.draw(self.rng.binomial(count, share) if numbers else count)
        tasks, limit = [drawn], self._limit(1.2 * resets.usual_length)
        sources = [(RETRY if retry else FRESH, 0, limit) for retry in is_retry]
        for number in self.rng.choice(numbers, count - len(drawn)).tolist():
            task, row, needed = self.practice.draw(number)
            sources.append((number, row, self._limit(needed)))
            tasks.append(task)
        self._sources |= dict(enumerate(sources, start=self._drawn))
        return Tasks.join(tasks)

    def review(self, running: Running) -> Bools:
        """An episode that goes on at its goal gets the time to hold it. Where that is the task, a
        few from resets then go on to the end, which is enough to learn to stay."""
        ids = running.ids.tolist()
        numbers, _, limits = np.array([self._sources[task] for task in ids]).T
        is_late = running.steps >= limits
        has_held = running.reached & np.isin(ids, self._at_goal)
        self._at_goal = running.ids[running.at_goal]
        return np.where(running.at_goal, has_held & ~self._stays(running.ids, numbers), is_late)

    def _stays(self, ids: Ints, numbers: Ints) -> Bools:
        return (numbers == FRESH) & (ids % STAYING_EVERY == 0) & self._world.rules.hold

    def withdraw(self, ids: Ints) -> None:
        for task in ids.tolist():
            self._sources.pop(task, None)

    def update(self, episodes: Episodes) -> None:
        super().update(episodes)
        sources = [self._sources.pop(task, (RETRY, 0, 0)) for task in episodes.ids.tolist()]
        numbers, rows, _ = np.array(sources, dtype=np.int64).reshape(-1, 3).T
        is_reset = np.isin(numbers, (FRESH, RETRY))
        self.resets.note(episodes[is_reset], numbers[is_reset] == RETRY)
        is_timed = is_reset & episodes.success & ~self._stays(episodes.ids, numbers)
        for length in episodes.lengths[is_timed].tolist():
            self.resets.note_length(length)
        outcomes = numbers, rows, episodes.success, episodes.lengths
        for outcome in zip(*(each.tolist() for each in outcomes), strict=True):
            self.practice.note(*outcome)
        self.earn(int(episodes.lengths.sum()))

    def earn(self, steps: int) -> None:
        """So many steps of training pay for more search."""
        if self.practice.added or self.resets.usual_length or self.settings.fallback_after:
            self._practised += steps
            earned = self.settings.search_ratio * (1 - self.resets.success) * steps
            self._credit = min(self._credit + earned, MOST_CREDIT / 2)
        else:
            self._credit += FIRST_RATIO * steps

    # Reporting and saving

    def figures(self) -> dict[str, float]:
        explorer = self._explorer
        return {
            "paths": self._found,
            "paths_done": self.practice.done,
            "way_back": self.practice.way_back(),
            "reset_success": self.resets.success,
        } | ({"nearest": explorer.nearest} if len(explorer.planner.target) else {})

    def details(self) -> Snapshot:
        """The search's reach, the paths in play with their fronts, and the shortest path. They are
        drawn in the object's first two coordinates, or else in the two smoothest inputs."""
        explorer, fronts = self._explorer, list(self.practice.fronts.values())
        paths = [front.path.coordinates for front in fronts]
        for shortest in (path.coordinates for path in self.practice.kept[:1]):
            if not any(np.array_equal(shortest, each) for each in paths):
                paths.append(shortest)
        if len(seen := np.vstack([explorer.reach, *paths])) == 0:
            return {}
        axes: Ints = explorer.planner.of_object[:2]
        nodes = explorer.nodes
        if not (is_object := len(axes) == 2):
            changes = [np.diff(each, axis=0) for each in paths]
            if len(nodes):
                changes.append(nodes.coordinates - nodes.coordinates[nodes.parents])
            axes = smoothest_pair(seen, np.vstack([seen[:0], *changes]))
        times = np.linspace(0, 1, SHOWN_POINTS)
        traces = [each[(times * (len(each) - 1)).round().astype(int)][:, axes] for each in paths]
        search: dict[str, Floats] = {
            "axes": self._world.observation_spec.pixels + axes,
            "of_object": np.array([is_object]),
            "reach": explorer.reach[:, axes],
            "paths": np.reshape(traces, (-1, SHOWN_POINTS, 2)),
            "lengths": np.array([len(front.path) for front in fronts]),
            "fronts": np.array([front.row for front in fronts]),
        }
        return {"search": search}

    def found_paths(self) -> Snapshot:
        if not (kept := self.practice.kept):
            return {}
        joined, lengths = Path.join(kept), np.array([len(path) for path in kept])
        names = "states", "actions", "goals"
        return {name: joined.columns()[name] for name in names} | {"lengths": lengths}

    @property
    def _source_rows(self) -> list[list[int]]:
        return [[task, *source] for task, source in self._sources.items()]

    @_source_rows.setter
    def _source_rows(self, rows: list[list[int]]) -> None:
        self._sources = {task: (number, row, limit) for task, number, row, limit in rows}
