"""Edge appearances, and the d2 polynomials of small subgraphs, which serve as hash keys."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.polyhedra.drawing import Drawing, cross
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.vector.native import native

Polynomial = tuple[int, ...]
OTHER_END, LOOSE_END = 6, 7  # after the six codes of L, Y and Arrow
OTHER_WEIGHT = 22
Hashes = NDArray[np.uint64]
TABLES = ("weighted", "binary", "coefficient")
_ODD = np.uint64(0x9E3779B97F4A7C15)


def end_codes(drawing: Drawing) -> Ids:
    """For each dart, how its tail looks to someone who arrives along that edge."""
    vectors, degree = drawing.vectors, drawing.degrees[drawing.tails]
    one, other = vectors[drawing.following], vectors[drawing.following[drawing.following]]
    turns_left = [(cross(side, vectors) > 0).astype(np.int64) for side in (one, other)]
    lefts = turns_left[0] + turns_left[1]
    three = np.where(lefts == 1, 2 + (cross(one, other) < 0), 5 - lefts // 2)
    return np.where(degree == 3, three, np.where(degree == 2, 1 - turns_left[0], OTHER_END + (degree == 1)))


def edge_weights(drawing: Drawing) -> Ids:
    """1 to 21 for the unordered pair of end codes, and 22 with an end of any other kind."""
    low, high = np.sort(end_codes(drawing).reshape(-1, 2)).T
    return np.where(high < OTHER_END, high * (high + 1) // 2 + low + 1, OTHER_WEIGHT)


def d2(weights: Any) -> Polynomial:
    """c_0 to c_n of the second immanant of xI - L, exactly, for a symmetric matrix of whole edge weights.

    This is the Faddeev-LeVerrier recurrence, whose matrices hold the principal minors on their diagonals.
    """
    matrix = np.asarray(weights)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuO" or not np.array_equal(matrix, matrix.T):
        raise InputError("d2 needs a symmetric square matrix of whole numbers")
    n, matrix = len(matrix), matrix.astype(object)
    laplacian, identity = np.diag(matrix.sum(1)) - matrix, np.eye(n, dtype=object)
    adjugate, coefficients = identity, [n - 1]
    for k in range(1, n + 1):
        product = laplacian @ adjugate
        minors = product.trace() // k
        coefficients.append(int((n - k - 1) * minors + laplacian.diagonal() @ adjugate.diagonal()))
        adjugate = minors * identity - product
    return tuple(coefficients)


@native
def _gather(centre: int, radius: int, firsts: Ids, heads: Ids, following: Ids, members: Ids) -> int:
    """Lists the vertices within `radius` edges, and counts them. It gives up when `members` is full."""
    members[0], done, count = centre, 0, 1
    for _ in range(radius):
        for member in range(done, count):
            done += 1
            dart = first = firsts[members[member]]
            while count < len(members):
                is_new = True
                for earlier in range(count):
                    is_new &= members[earlier] != heads[dart]
                members[count] = heads[dart]
                count += is_new
                dart = following[dart]
                if dart == first:
                    break
    return count


@native
def _residues(work: Hashes, n: int, out: Hashes) -> None:
    """`d2`'s recurrence on the Laplacian in work[0], times k! at step k: it then needs no division, and may wrap."""
    laplacian, adjugate, product = work[0], work[1], work[2]
    for i in range(n):
        for j in range(n):
            adjugate[i, j] = i == j
    out[0] = n - 1
    for k in range(1, n + 1):
        trace = diagonal = np.uint64(0)
        for i in range(n):
            for j in range(n):
                product[i, j] = 0
            for inner in range(n):
                if laplacian[i, inner]:
                    for j in range(n):
                        product[i, j] += laplacian[i, inner] * adjugate[inner, j]
            trace += product[i, i]
            diagonal += laplacian[i, i] * adjugate[i, i]
        out[k] = np.uint64(n - k - 1) * trace + np.uint64(k) * diagonal
        for i in range(n):
            for j in range(n):
                adjugate[i, j] = np.uint64(i == j) * trace - np.uint64(k) * product[i, j]


@native
def _all_residues(
    radius: int, firsts: Ids, heads: Ids, following: Ids, weights: Ids, members: Ids, work: Hashes, out: Hashes
) -> None:
    for centre in range(len(firsts)):
        n = _gather(centre, radius, firsts, heads, following, members)
        for family in range(2 if n < len(members) else 0):
            for i in range(n):
                for j in range(n):
                    work[0, i, j] = 0
                dart = first = firsts[members[i]]
                while True:
                    for j in range(n):
                        if members[j] == heads[dart]:
                            work[0, i, i] += np.uint64(1 if family else weights[dart >> 1])
                            work[0, i, j] -= np.uint64(1 if family else weights[dart >> 1])
                    dart = following[dart]
                    if dart == first:
                        break
            _residues(work, n, out[family, centre])


def laplacian_key(laplacian: NDArray[Any]) -> bytes:
    """What the index hashes of one subgraph. It does not wrap on unweighted graphs of ten vertices."""
    work, key = np.zeros((3, *laplacian.shape), np.int64), np.zeros(len(laplacian) + 1, np.uint64)
    work[0] = laplacian
    _residues(work.view(np.uint64), len(laplacian), key)
    return key.tobytes()


def residues(graph: Drawing, radius: int = 2, sizes: tuple[int, int] = (5, 10)) -> Hashes:
    """k! c_k modulo 2^64, for the weighted and the binary subgraph around each vertex: (2, subgraphs, k).

    That is a hash of the exact polynomial. Subgraphs whose size is outside `sizes` are left out.
    """
    firsts, width = np.empty(len(graph.points), np.int64), sizes[1] + 1
    firsts[graph.tails] = np.arange(len(graph.tails))
    out = np.zeros((2, len(firsts), width), np.uint64)
    work = np.empty(width, np.int64), np.empty((3, width, width), np.uint64)
    _all_residues(radius, firsts, np.ascontiguousarray(graph.heads), graph.following, edge_weights(graph), *work, out)
    return out[:, out[0, :, 0] >= sizes[0] - 1]


def hash_keys(graph: Drawing, radius: int, sizes: tuple[int, int]) -> list[Hashes]:
    """For each of `TABLES`: a key for each weighted subgraph, for each binary one, and for each coefficient."""
    rows = residues(graph, radius, sizes)
    places = np.arange(rows.shape[2], dtype=np.uint64)
    mixed = (rows + (rows[..., :1] * 64 + places) * _ODD) * _ODD
    mixed = (mixed ^ mixed >> 32) * _ODD
    weighted, binary = mixed.sum(2)
    return [weighted, binary, mixed[0][(places > 0) & (places <= rows[0, :, :1] + 1)]]
