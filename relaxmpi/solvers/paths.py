"""Path consistency (Montanari 1974). It is not local: every pair of nodes has a matrix, and one rank holds them all."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.solvers.network import Network

MOST_WORK = 1 << 32  # nodes^3 times labels^2
_MOST_ROWS = 1 << 13  # nodes times labels


@dataclass(frozen=True)
class Paths:
    """`allowed[i, j]` holds the label pairs left to nodes i and j. `labels` is a checked solution, or None."""

    allowed: NDArray[np.bool_]
    sets: NDArray[np.bool_]
    rounds: int
    verdict: str
    labels: NDArray[Any] | None


def _matrices(problem: Problem) -> NDArray[np.bool_]:
    """Indexed by node, label, node, label."""
    network, n, m = Network(problem), problem.num_nodes, problem.num_labels
    sets, nodes = network.unary < math.inf, np.arange(n)
    allowed = np.outer(sets, sets).reshape(n, m, n, m)
    allowed[nodes, :, nodes] &= np.eye(m, dtype=np.bool_)
    for factor, (u, v) in enumerate(network.scopes()):
        allowed[u, :, v] &= network.table(factor, [np.arange(m)] * 2) < math.inf
        allowed[v, :, u] = allowed[u, :, v].T
    return allowed


def path_consistency(problem: Problem) -> Paths:
    """Remove each pair of labels that some third node cannot go with, in lockstep rounds, up to the fixed point.

    Labels are then chosen node by node. That cannot fail with two labels, or with relations like low <= a - b <= high.
    """
    n, m = problem.num_nodes, problem.num_labels
    if problem.hyperedges:
        raise InputError("path consistency takes pairs, but this problem has hyperedges")
    if n**3 * m**2 > MOST_WORK or n * m > _MOST_ROWS:
        raise InputError(
            f"path consistency takes up to {MOST_WORK} nodes^3 times labels^2 and {_MOST_ROWS} nodes times labels,"
            f" but this is {problem}"
        )
    allowed, rounds, changed = _matrices(problem).reshape(n * m, n * m), -1, np.ones(n, np.bool_)
    while changed.any():
        before, rounds = allowed.copy(), rounds + 1
        for third in np.flatnonzero(changed):
            through = before[third * m : (third + 1) * m].astype(np.float32)
            allowed &= through.T @ through > 0
        changed = (allowed != before).reshape(n, -1).any(axis=1)
    sets = allowed.diagonal().reshape(n, m).copy()
    left, labels = sets.copy(), np.zeros(n, np.int64)
    for node in range(n):
        labels[node] = left[node].argmax()
        left &= allowed[node * m + labels[node]].reshape(n, m)
    solved = problem.energy(labels) < math.inf
    return Paths(
        allowed.reshape(n, m, n, m).transpose(0, 2, 1, 3),
        sets.reshape(*problem.shape, m),
        max(rounds, 0),
        "yes" if solved else "unknown" if sets.any(axis=1).all() else "no",
        problem.checked_labels(labels).reshape(problem.shape) if solved else None,
    )
