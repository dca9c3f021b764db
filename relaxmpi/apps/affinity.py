"""Which classes of a network are linked to which, learned from the short paths between its known nodes."""

from __future__ import annotations

from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.vector.keyed import keyed_uniform

Table = NDArray[np.float64]
_SAMPLED_EDGES = 1 << 18
_ALIKE = 0.8  # the correlation along an edge that is assumed until paths say otherwise
_DOUBT = 4.0  # the weight of that assumption, in paths
_MOST_FITTED = 100  # classes, for a table with an entry of its own for each pair


def _path_counts(
    edges: NDArray[np.int64], weights: NDArray[Any], degrees: NDArray[Any], known: NDArray[Any]
) -> list[Table]:
    """Pairs of classes at the ends of paths of 1, 2 and 3 edges, scaled to about as many as are independent.

    Where a tenth of the nodes are known, only a hundredth of the edges join two of them. The longer paths run through
    unknown nodes, from one half of the known nodes to the other, so none turns back on itself.
    """
    from scipy.sparse import csr_array, eye_array

    n, m, seeds = len(known), int(known.max()) + 1, np.flatnonzero(known >= 0)
    edges, weights = (edges, weights) if weights.all() else (edges[weights > 0], weights[weights > 0])
    half = np.zeros(n, np.int8)
    half[seeds[np.lexsort((keyed_uniform(seeds), known[seeds]))[::2]]] = 1
    marked = (known >= 0).take(edges)
    direct, mixed = marked[:, 0] & marked[:, 1], np.flatnonzero(marked[:, 0] != marked[:, 1])
    seed, other = (edges[mixed, side] for side in (marked[mixed, 1] * 1, marked[mixed, 0] * 1))
    heard = [
        csr_array(((weights[mixed] / degrees[other].astype(float))[own], (other[own], known[seed[own]])), shape=(n, m))
        for own in (half[seed] == 0, half[seed] == 1)
    ]
    touched = (np.diff(heard[0].indptr) + np.diff(heard[1].indptr) > 0).take(edges)
    inner = np.flatnonzero(touched[:, 0] & touched[:, 1])
    inner = inner[:: len(inner) // _SAMPLED_EDGES + 1]
    single = eye_array(m, format="csr")
    ends = [single[classes] for classes in known[edges[direct].T]]
    middle = edges[inner]
    legs: list[tuple[Any, ...]] = [
        (*ends, weights[direct]),
        (*heard, degrees),
        (heard[0][middle.reshape(-1)], heard[1][middle[:, ::-1].reshape(-1)], weights[inner].repeat(2)),
    ]
    sizes, counts = np.bincount(known[seeds], minlength=m), []
    for length, (first, last, weight) in enumerate(legs, 1):
        found = ((first * weight[:, None]).T @ last).toarray()
        paths = np.count_nonzero(np.diff(first.indptr) * np.diff(last.indptr)) / length
        # A class with one known node cannot be seen beside itself, so such nodes are no evidence.
        found *= np.outer(sizes > 1, sizes > 1)
        counts.append((found + found.T) * min(paths, len(seeds) - m) / max(2 * found.sum(), 1e-300))
    return counts


def _likelihood(joint: Table, counts: list[Table]) -> float:
    """Of the counts, if classes follow each other along a path as a Markov chain does."""
    step, ends, total = joint / joint.sum(axis=1, keepdims=True), joint, 0.0
    for count in counts:
        total += float((count * np.log(ends)).sum())
        ends = ends @ step
    return total


def _improved(joints: Table, counts: list[Table], prior: Table) -> Table:
    """One step of expectation maximisation for each table: a path is shared out among the edges it may have taken."""
    step = joints / joints.sum(axis=2, keepdims=True)
    powers, used = [np.eye(len(prior)), *accumulate([step] * len(counts), np.matmul)], prior
    for length, count in enumerate(counts, 1):
        ratios = count / powers[length]
        for before in range(length):
            used = used + step * (powers[before].mT @ ratios @ powers[length - 1 - before].mT)
    return np.asarray((used + used.mT) / (2 * used.sum(axis=(1, 2), keepdims=True)))


def learn_affinity(
    edges: NDArray[np.int64], weights: NDArray[Any], degrees: NDArray[Any], known: NDArray[Any]
) -> tuple[Table, int]:
    """The joint distribution of the classes at the two ends of an edge, and how many paths it rests on."""
    counts, m = _path_counts(edges, weights, degrees, known), int(known.max()) + 1
    shares = np.sum(counts, axis=(0, 2)) + 1
    shares /= shares.sum()

    def plain(alike: float) -> Table:
        table = np.outer(shares, shares) * (1 - alike) + np.diag(shares) * alike
        table = np.maximum(table, 0.02 * np.outer(shares, shares))
        return np.asarray(table / table.sum())

    assumed = [counts[0] + _DOUBT * plain(_ALIKE), *counts[1:]]
    simple = max(map(plain, np.linspace(-0.95, 0.95, 20)), key=lambda joint: _likelihood(joint, assumed))
    paths, freedom = round(sum(count.sum() for count in counts)), m * (m - 1) // 2 - 1
    if m > _MOST_FITTED or not 0 < freedom < paths:
        return simple, paths
    prior = m * m * simple
    fits = np.array([simple, (counts[0] + simple) / (counts[0].sum() + 1)])
    for _ in range(100):
        fits = _improved(fits, assumed, prior)
    gain, full = max(
        ((_likelihood(fit, assumed) - _likelihood(simple, assumed), fit) for fit in fits), key=itemgetter(0)
    )
    # Chance alone gains about one per free entry. What is beyond that decides how far the full table is trusted.
    trust = 1 - freedom / gain if gain > freedom else 0.0
    return simple + trust * (full - simple), paths


def with_margins(joint: Table, shares: Table) -> Table:
    """The same odds ratios, with rows and columns that sum to `shares` (Sinkhorn's scaling)."""
    scale = np.ones(len(shares))
    for _ in range(200):
        before, scale = scale, np.sqrt(scale * shares / (joint @ scale))
        if scale.tobytes() == before.tobytes():
            break
    return np.asarray((joint + joint.T) / 2 * np.outer(scale, scale))
