"""Where each branch of a round starts, and what it tries there."""

import numpy as np

from goal_curriculum.core.arrays import Floats, Ints
from goal_curriculum.core.protocols import World
from goal_curriculum.core.rollouts.rollout import Controller
from goal_curriculum.core.rollouts.sandbox import Sandbox
from goal_curriculum.core.state import Stateful
from goal_curriculum.generators.search.branches import (
    BRANCH_STEPS,
    BRANCHES,
    Branches,
    random_branches,
)
from goal_curriculum.generators.search.following import Followers, hurried
from goal_curriculum.generators.search.mobile_base import MobileBase
from goal_curriculum.generators.search.paths import Path
from goal_curriculum.generators.search.steering import (
    HURRIED_SETTLING,
    SETTLING,
    Steering,
    influence_of,
)
from goal_curriculum.generators.search.tree import (
    BINS,
    Nodes,
    Novelty,
    cells_of,
    choose_cheap,
    choose_in_cells,
    choose_valued,
)

LED, VALUED = 8, 6
"""Given a policy: the branches that follow it, and those of them that start at high values."""
OBJECT_SHARE = 0.6
"""Of the other branches, those whose start is chosen by an object's place and not by novelty."""
LANDMARK_SHARE, UPRIGHT_SHARE, GREEDY_SHARE, STEERED_SHARE = 0.4, 0.7, 0.4, 0.7
FIRST_MISS, LATER_MISS, GRASP_MISS = 0.4, 0.2, 0.1
"""How far aims may be off, as a share of the whole way: before a success, after one, and when the
effector goes to the object."""
FITTED_NODES = range(100, 500)
"""Steering is fitted to a tree of this size."""
SHORT_HORIZON, MOST_MERGED = 5 * BRANCH_STEPS, 4
"""Under this time limit, a path at the usual pace leaves no steps to spare for a follower or a
policy. Steering is then faster, and followers merge up to so many of a path's steps into one."""


class Planner(Stateful):
    """The object is the achieved goal, or what the environment names so. Its target is the desired
    goal, or what the environment names, or else where the object was at the last success. Without
    an object, branches start at novel states and act at random."""

    state_fields = "target steering _offset _miss"

    def __init__(self, sandbox: Sandbox[World], rng: np.random.Generator) -> None:
        world = sandbox.space
        sizes, can, self._rng = world.sizes, world.capabilities, rng
        self._pixels = world.observation_spec.pixels
        self._is_discrete = bool(world.observation_spec.choices)
        columns = np.arange(sizes.inputs) - self._pixels
        self.of_object = columns[list(can.object_columns) or sizes.achieved]
        self._of_target = columns[list(can.target_columns) if can.object_columns else sizes.desired]
        self._hurries = world.horizon < SHORT_HORIZON
        settling = HURRIED_SETTLING if self._hurries else SETTLING
        self.steering = Steering(
            columns[list(can.tip_columns)], MobileBase(sandbox, self.of_object), settling
        )
        self.target: Floats = np.empty(0)
        """Empty while it is not known."""
        self._offset: Floats = np.zeros(len(self._of_target))
        self._miss, self._precision = FIRST_MISS, world.goal_radius / 2 if sizes.goal else np.inf

    def note_start(self, seen: Floats) -> None:
        if len(self._of_target):
            self.target = seen[self._of_target] + self._offset

    def note_success(self, seen: Floats) -> None:
        """From now on, aim at where the object was in these coordinates, beside its target."""
        self.target, self._miss = seen[self.of_object], LATER_MISS
        if len(self._of_target):
            self._offset = self.target - seen[self._of_target]

    def followers(self, root: Floats, path: Path) -> Followers:
        if self._hurries:
            most = int(self._rng.integers(MOST_MERGED)) + 1
            path = hurried(path, influence_of(self.steering.response) > 0.5, most)
        moved = root - path.coordinates[0]
        at_end = moved[self._of_target] if len(self._of_target) else np.zeros(1)
        ends = moved[self.of_object], at_end
        return Followers(path, self.steering, self.of_object, ends, self._pixels, self._rng)

    def plan(self, nodes: Nodes, policy: Controller | None) -> tuple[Ints, Branches]:
        """The node that each branch starts from, and what the branches do."""
        rng, steering, chosen = self._rng, self.steering, []
        if not steering.has_effector and len(nodes) in FITTED_NODES and len(self.target) > 1:
            steering.fit(nodes, self.of_object, self.target)
        novelty, reaches = Novelty(nodes), steering.reaches(nodes, self.of_object)
        extent = self._extent(nodes, reaches)
        subgoals = [self._subgoal(nodes) for _ in range(BRANCHES)]
        for branch, (columns, aim) in enumerate(subgoals):
            if policy and branch < VALUED:
                chosen.append(choose_valued(nodes, rng))
            elif len(columns) and rng.random() < OBJECT_SHARE:
                near = self._near(aim, self._miss * extent)
                chosen.append(self._choose_for(nodes, columns, near, reaches, extent))
            else:
                chosen.append(novelty.choose(rng))
            nodes.chosen[chosen[-1]] += 1
        actions = random_branches(nodes.actions[chosen, -1], self._is_discrete, rng)
        branches = Branches(actions, steering, self._pixels, rng)
        if policy:
            branches.lead(LED, policy)
        for branch in range(LED if policy else 0, BRANCHES):
            if reaches is not None and rng.random() < STEERED_SHARE:
                (columns, aim), miss, node = subgoals[branch], self._miss, chosen[branch]
                if rng.random() > steering.chance_in_hand(nodes, node, self.of_object, reaches):
                    columns, miss = steering.effector, GRASP_MISS
                    aim = nodes.coordinates[node, self.of_object]
                near = self._near(aim, miss * extent)
                branches.steer(branch, columns, near)
        return np.array(chosen), branches

    def _extent(self, nodes: Nodes, reaches: Floats | None) -> float:
        """The length of the whole way, from the effector by the object to the target."""
        places = nodes.coordinates[:, self.of_object]
        way = places[0] - self.target if len(self.target) else np.ptp(places, axis=0)
        return max(float(np.linalg.norm(way) + (0 if reaches is None else reaches[0])), 1e-4)

    def _subgoal(self, nodes: Nodes) -> tuple[Ints, Floats]:
        """The columns of something to move, and where to. The object may be a tool for a second."""
        rng, landmarks = self._rng, self.steering.landmarks
        if len(landmarks) == 0 or rng.random() > LANDMARK_SHARE:
            return self.of_object, self.target
        landmark = rng.choice(landmarks)
        if rng.random() < 0.5:
            return landmark, self.target
        return self.of_object, nodes.coordinates[-1, landmark]

    def _near(self, place: Floats, most: float) -> Floats:
        """Along each axis, off by little or by up to about `most`. An object's reported place is
        seldom the part of it that has to arrive, and the way may lead round something."""
        is_far = self._rng.random(len(place)) < 0.45
        far, little = most * self._rng.uniform(0.2, 1), min(most * 0.07, self._precision)
        return self._rng.normal(place, np.where(is_far, far, little))

    def _choose_for(
        self, nodes: Nodes, columns: Ints, aim: Floats, reaches: Floats | None, extent: float
    ) -> int:
        """An object that is near the aim, in hand and still upright is the best to go on with."""
        seen, rng = nodes.coordinates, self._rng
        places = seen[:, columns]
        costs = distances = np.linalg.norm(places - aim, axis=1) if len(aim) else None
        if distances is not None and reaches is not None:
            reaches = reaches + np.linalg.norm(places - seen[:, self.of_object], axis=1)
            if rng.random() < UPRIGHT_SHARE:
                reaches += extent * self.steering.tilts(seen, seen[0])
            if rng.random() < GREEDY_SHARE:
                return choose_cheap(nodes, (reaches + rng.random() * distances) / extent, rng)
            costs = distances + reaches
        cells = cells_of(places, extent / BINS * 2 ** rng.uniform(-1, 1), rng)
        return choose_in_cells(nodes, cells, rng, costs, reaches)
