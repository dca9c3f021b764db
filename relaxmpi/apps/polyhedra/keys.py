"""Edge appearances, and the d2 polynomials of small subgraphs, which serve as hash keys."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from relaxmpi.apps.polyhedra.drawing import Drawing, Ids, cross
from relaxmpi.model.errors import InputError

Polynomial = tuple[int, ...]
OTHER_END, LOOSE_END = 6, 7  # after the six codes of L, Y and Arrow
OTHER_WEIGHT = 22


def end_codes(drawing: Drawing) -> Ids:
    """For each dart, how its tail looks to someone who arrives along that edge."""
    vectors, degree = drawing.vectors, drawing.degrees[drawing.tails]
    one, other = vectors[drawing.following], vectors[drawing.following[drawing.following]]
    lefts = [(cross(side, vectors) > 0).astype(np.int64) for side in (one, other)]
    shaft = cross(one, other) < 0
    three = np.choose(lefts[0] + lefts[1], [np.full_like(degree, 5), 2 + shaft, np.full_like(degree, 4)])
    return np.select([degree == 1, degree == 2, degree == 3], [LOOSE_END, 1 - lefts[0], three], OTHER_END)


def edge_weights(drawing: Drawing) -> Ids:
    """1 to 21 for the unordered pair of end codes, and 22 with an end of any other kind."""
    low, high = np.sort(end_codes(drawing).reshape(-1, 2)).T
    return np.where(high < OTHER_END, high * (high + 1) // 2 + low + 1, OTHER_WEIGHT)


def d2(weights: Any) -> Polynomial:
    """c_0 to c_n of the second immanant of xI - L, exactly, for a symmetric matrix of whole edge weights."""
    matrix = np.asarray(weights)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biu" or not np.array_equal(matrix, matrix.T):
        raise InputError("d2 needs a symmetric square matrix of whole numbers")
    return _d2(len(matrix), tuple(matrix.ravel().tolist()))


@lru_cache(1 << 14)
def _d2(n: int, entries: tuple[int, ...]) -> Polynomial:
    """The Faddeev-LeVerrier recurrence, whose matrices hold the principal minors on their diagonals."""
    weights = np.array(entries, object).reshape(n, n)
    laplacian = np.diag(weights.sum(1)) - weights
    # No entry below exceeds n^2 times the product of the rows' absolute sums, each raised by one.
    if n * n * np.prod(np.abs(laplacian).sum(1) + 1) * (np.abs(laplacian).max(initial=0) + 1) < 2**63:
        laplacian = laplacian.astype(np.int64)
    identity = np.eye(n, dtype=np.int64).astype(laplacian.dtype)
    adjugate, coefficients = identity, [n - 1]
    for k in range(1, n + 1):
        product = laplacian @ adjugate
        minors = product.trace() // k
        coefficients.append(int((n - k - 1) * minors + laplacian.diagonal() @ adjugate.diagonal()))
        adjugate = minors * identity - product
    return tuple(coefficients)


def subgraphs(graph: Drawing, radius: int = 2, sizes: tuple[int, int] = (5, 10)) -> Iterator[Ids]:
    """The weight matrix around each vertex, where the vertices within `radius` edges number within `sizes`."""
    around: list[dict[int, int]] = [{} for _ in graph.points]
    for (a, b), weight in zip(graph.edges.tolist(), edge_weights(graph).tolist(), strict=True):
        around[a][b] = around[b][a] = weight
    for centre in range(len(around)):
        ball = {centre: None}
        for _ in range(radius):
            ball |= dict.fromkeys([other for vertex in ball for other in around[vertex]])
        if sizes[0] <= len(ball) <= sizes[1]:
            yield np.array([[around[a].get(b, 0) for b in ball] for a in ball])


def polynomials(graph: Drawing, radius: int = 2, sizes: tuple[int, int] = (5, 10)) -> tuple[list[Polynomial], ...]:
    """The weighted and the binary key of each subgraph."""
    matrices = list(subgraphs(graph, radius, sizes))
    return [d2(matrix) for matrix in matrices], [d2(np.sign(matrix)) for matrix in matrices]
