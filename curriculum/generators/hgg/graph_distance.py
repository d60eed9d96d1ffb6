"""Shortest ways round obstacles, as the distance of G-HGG (Bing et al. 2020)."""

from itertools import product

import numpy as np
import scipy

from goal_curriculum.core.arrays import Floats
from goal_curriculum.core.errors import require
from goal_curriculum.core.protocols import Obstacles


def euclidean(points: Floats, goals: Floats) -> Floats:
    """[point, goal]: the straight distances."""
    return scipy.spatial.distance.cdist(points, goals)


class GraphDistance:
    """Along a lattice over the obstacles' coordinates, and straight along any others.

    A point goes to its nearest free vertex, so an object that touches a wall is not cut off.

    Args:
        obstacles: The region, the boxes in it, and the spacing of the lattice.
    """

    def __init__(self, obstacles: Obstacles) -> None:
        low, high = obstacles.region
        thinnest = np.ptp(obstacles.boxes, axis=1).min(initial=np.inf)
        require(obstacles.spacing < thinnest, "the lattice must be finer than every obstacle")
        counts = np.ceil((high - low) / obstacles.spacing).astype(int) + 1
        vertices = np.array(list(product(*map(np.linspace, low, high, counts))))
        vertices = vertices[~obstacles.contain(vertices)]
        self._vertices, self._spacing = scipy.spatial.KDTree(vertices), obstacles.spacing
        # Each vertex is joined to those around it, diagonals included.
        steps = (vertices - low) / ((high - low) / (counts - 1))
        first, second = (
            scipy.spatial.KDTree(steps).query_pairs(1.01, p=np.inf, output_type="ndarray").T
        )
        lengths = np.linalg.norm(vertices[first] - vertices[second], axis=1)
        shape = len(vertices), len(vertices)
        self._graph = scipy.sparse.coo_array((lengths, (first, second)), shape=shape).tocsr()

    def __call__(self, points: Floats, goals: Floats) -> Floats:
        """[point, goal]; infinite where there is no way. Only the goals are searched from."""
        size = self._vertices.m
        first, rows = self._vertices.query(points[:, :size])
        last, sources = self._vertices.query(goals[:, :size])
        paths = scipy.sparse.csgraph.dijkstra(self._graph, directed=False, indices=sources)
        along = paths.T[rows] + first[:, None] + last
        # No obstacle fits between points this close, and by way of a vertex would never be 0.
        straight = euclidean(points[:, :size], goals[:, :size])
        along = np.where(straight < self._spacing, straight, along)
        across = np.square(points[:, None, size:] - goals[:, size:]).sum(axis=2)
        return np.sqrt(along**2 + across)
