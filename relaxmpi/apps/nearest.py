"""A k-d tree in four dimensions. SciPy's takes twice as long a query, and longer to import than most runs take."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.vector.native import native

Reals = NDArray[np.float64]
_LEAF = 16  # the most points
_MANY = 1000  # queries, which are worth sorting


@native
def _to_box(boxes: Reals, node: int, queries: Reals, query: int) -> float:
    total = 0.0
    for axis in range(4):
        at = queries[query, axis]
        total += max(boxes[node, 0, axis] - at, at - boxes[node, 1, axis], 0.0) ** 2
    return total


@native
def _search(
    leaves: Reals, boxes: Reals, queries: Reals, turns: Ids, stack: Ids, floors: Reals, squares: Reals, found: Ids
) -> None:
    """Node n has the children 2n and 2n + 1. `floors` holds the squared distances to the nodes on the stack."""
    last, size = found.shape[1] - 1, leaves.shape[1]
    for query in turns:
        x, y, u, v = queries[query, 0], queries[query, 1], queries[query, 2], queries[query, 3]
        stack[0], floors[0], depth, worst, held = 1, 0.0, 1, np.inf, 0
        while depth:
            depth -= 1
            node, floor = stack[depth], floors[depth]
            while node < len(leaves) and floor < worst:
                left, right = _to_box(boxes, 2 * node, queries, query), _to_box(boxes, 2 * node + 1, queries, query)
                node, floor = 2 * node + (right < left), min(left, right)
                stack[depth], floors[depth] = node ^ 1, max(left, right)
                depth += 1
            leaf = node - len(leaves)
            for seat in range(size if floor < worst else 0):
                square = (leaves[leaf, seat, 0] - x) ** 2 + (leaves[leaf, seat, 1] - y) ** 2
                square += (leaves[leaf, seat, 2] - u) ** 2 + (leaves[leaf, seat, 3] - v) ** 2
                if square < worst:
                    place, held = min(held, last), held + 1
                    while place and squares[query, place - 1] > square:
                        squares[query, place], found[query, place] = squares[query, place - 1], found[query, place - 1]
                        place -= 1
                    squares[query, place], found[query, place] = square, leaf * size + seat
                    worst = squares[query, last]


def _in_strips(points: Reals) -> Ids:
    """An order in which a search mostly takes the branches of the one before."""
    if len(points) < _MANY:
        return np.arange(len(points))
    x, y = (axis / (np.ptp(axis) or 1) for axis in points.T[:2])
    return np.argsort(np.floor(x * (len(points) / _LEAF) ** 0.5) + y)


class Tree:
    """Of points (n, 4). Leaves of one size are filled up with NaN, which sorts last and is near nothing."""

    def __init__(self, points: Reals) -> None:
        self.count, self._levels = len(points), ((len(points) - 1) // _LEAF).bit_length()
        size = -(-len(points) >> self._levels)
        planes = np.full((4, size << self._levels), np.nan)
        planes[:, : len(points)] = points.T
        self._order, self._boxes = np.arange(planes.shape[1]), np.empty((2 << self._levels, 2, 4))
        for nodes in (1 << level for level in range(self._levels + 1)):
            parts = planes.reshape(4, nodes, -1)
            low, high = np.fmin.reduce(parts, 2, initial=np.inf), np.fmax.reduce(parts, 2, initial=-np.inf)
            self._boxes[nodes : 2 * nodes, 0], self._boxes[nodes : 2 * nodes, 1] = low.T, high.T
            if parts.shape[2] > size:
                halves = np.argpartition(parts[(high - low).argmax(axis=0), np.arange(nodes)], parts.shape[2] // 2)
                moves = (halves + np.arange(0, planes.shape[1], parts.shape[2])[:, None]).reshape(-1)
                planes, self._order = planes.take(moves, axis=1), self._order[moves]
        self._leaves = np.ascontiguousarray(planes.T).reshape(-1, size, 4)

    def query(self, points: Reals, count: int) -> tuple[Reals, Ids]:
        """The squared distances to the `count` nearest, or to all if there are fewer, and their indices."""
        queries, shape = np.ascontiguousarray(points).reshape(-1, 4), (*points.shape[:-1], min(count, self.count))
        squares, found = np.full((len(queries), shape[-1]), np.inf), np.zeros((len(queries), shape[-1]), np.int64)
        stack = np.empty(self._levels + 2, np.int64), np.empty(self._levels + 2)
        _search(self._leaves, self._boxes, queries, _in_strips(queries), *stack, squares, found)
        return squares.reshape(shape), self._order[found].clip(max=self.count - 1).reshape(shape)
