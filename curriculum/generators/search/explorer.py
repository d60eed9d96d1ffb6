"""Growing a tree of states from one start, until a branch reaches the goal."""

import numpy as np

from goal_curriculum.core.arrays import Bools, Floats, Ints, evenly_spread
from goal_curriculum.core.learning import Transitions, policy_inputs
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rollouts.rollout import Step, policy_actor
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.state import Stateful
from goal_curriculum.core.tasks import Tasks
from goal_curriculum.generators.search.branches import BRANCHES, SEGMENT, Branches
from goal_curriculum.generators.search.following import FOLLOWERS, Followers
from goal_curriculum.generators.search.paths import Path, at_goal, transitions_of
from goal_curriculum.generators.search.planner import Planner
from goal_curriculum.generators.search.tree import Nodes

FIRST_TILT, TILT_PATIENCE = 0.2, 20_000
"""An object that arrives tumbling got there by luck. Such a success counts only once the search has
long met no other, as where the task is to turn something."""
SHOWN_NODES = 300


class Explorer(Stateful):
    """One search at a time. Each round restores some nodes, and grows a branch from each."""

    state_fields = "nodes goal steps planner reach nearest _usual_tilt _passed_over"

    def __init__(self, sandbox: Sandbox[World], rng: np.random.Generator) -> None:
        self._sandbox, self._world = sandbox, sandbox.space
        self._pixels = self._world.observation_spec.pixels
        self.planner, self.nodes = Planner(sandbox, rng), Nodes(*np.empty((7, 0)))
        self.goal: Floats = np.empty(0)
        self.steps = 0
        """Of the present search."""
        self.reach: Floats = np.empty((0, self._world.sizes.inputs - self._pixels), np.float32)
        """The coordinates of some nodes of the latest tree."""
        self.nearest = 1.0
        """The least share of its first distance from the target that an object has had left."""
        self.last_round: list[tuple[Ints, Transitions]] = []
        self._usual_tilt, self._passed_over = 0.0, 0

    @property
    def root(self) -> Tasks:
        return Tasks.of(self.nodes.states[0], self.goal)

    def begin(self, task: Tasks, depth: int = 0) -> None:
        """From a state that is `depth` steps into an episode."""
        inputs = policy_inputs(*self._sandbox.observe(task.starts, task.goals), task.goals)
        actions = np.zeros((1, SEGMENT, self._world.sizes.action))
        self.nodes = self._nodes(task.starts, inputs, np.zeros(1, int), np.array([depth]), actions)
        self.goal, self.steps = task.goals[0], 0
        self.planner.note_start(self.nodes.coordinates[0])

    def end(self) -> None:
        self.nodes, self.steps = self.nodes[:0], 0

    def grow(self, is_guided: bool) -> Floats | None:
        """One round. Returns the actions from the root to the goal, if a branch got there."""
        guide = self._sandbox.guide
        policy = policy_actor(guide, BRANCHES) if guide and is_guided else None
        return self._run(*self.planner.plan(self.nodes, policy))

    def follow(self, path: Path) -> Floats | None:
        """The same, for a round in which all branches follow that path from the root."""
        followers = self.planner.followers(self.nodes.coordinates[0], path)
        return self._run(np.zeros(FOLLOWERS, dtype=np.int64), followers)

    def _nodes(
        self, states: Floats, inputs: Floats, parents: Ints, depths: Ints, actions: Floats
    ) -> Nodes:
        values: Floats = np.zeros(len(states))
        chosen = np.zeros(len(states), dtype=np.int64)
        if self._sandbox.guide:
            values = 1 - self._sandbox.critic.difficulty(inputs)
        return Nodes(states, inputs[:, self._pixels :], values, parents, depths, actions, chosen)

    def _run(self, origins: Ints, branches: Branches | Followers) -> Floats | None:
        nodes, rules, horizon = self.nodes, self._world.rules, self._world.horizon
        tips, grown, self.last_round = origins.copy(), [nodes], []
        found: list[tuple[int, int, float]] = []
        most_tilt = FIRST_TILT + self._usual_tilt + self._passed_over / TILT_PATIENCE
        most_tilt = np.inf if rules.hold else most_tilt  # No tumbling object meets that rule.

        def keep(step: Step) -> Bools:
            rows, taken, is_there = step.rows, step.time + 1, at_goal(step, rules)
            depths = nodes.depths[origins[rows]] + taken
            self.last_round.append((rows, played := transitions_of(step, rules)))
            inputs = played.next_inputs
            tilts = self.planner.steering.tilts(inputs[:, self._pixels :], nodes.coordinates[0])
            counts = is_there & (tilts < most_tilt)
            found.extend(zip(depths[counts], rows[counts], tilts[counts], strict=True))
            self.steps += len(rows)
            self._passed_over += len(rows) * bool(self._passed_over or is_there.any())
            ends = is_there | step.effects.failed | step.effects.diverged
            ends |= depths >= (min(found)[0] if found else horizon)
            if taken % SEGMENT == 0 and not ends.all():
                rows, first = rows[~ends], sum(map(len, grown))
                segments = branches.actions[rows, taken - SEGMENT : taken]
                new = step.states()[~ends], inputs[~ends], tips[rows], depths[~ends], segments
                grown.append(self._nodes(*new))
                tips[rows] = first + np.arange(len(rows))
            return ends

        tasks, steps = Tasks.of(nodes.states[origins], self.goal), branches.actions.shape[1]
        self._sandbox.simulate(tasks, branches, steps, keep, "search", walks=False)
        self.nodes = Nodes.join(grown)
        self._note_reach()
        if not found:
            return None
        depth, row, tilt = min(found)
        self._usual_tilt, self._passed_over = (self._usual_tilt + float(tilt)) / 2, 0
        last = branches.actions[row, : depth - nodes.depths[origins[row]]]
        return np.vstack([nodes.actions_to(origins[row]), last])

    def _note_reach(self) -> None:
        seen, planner = self.nodes.coordinates, self.planner
        self.reach = seen[evenly_spread(len(seen), SHOWN_NODES)]
        if len(planner.target) and self.nodes.depths[0] == 0:
            distances = np.linalg.norm(seen[:, planner.of_object] - planner.target, axis=1)
            self.nearest = min(self.nearest, float(distances.min() / max(distances[0], 1e-9)))
