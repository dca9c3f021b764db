"""Alpha-expansion (Boykov, Veksler and Zabih 2001), on one rank. Messages are slow to move large regions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.checks import COSTS, value_range
from relaxmpi.model.graph import Ids
from relaxmpi.model.problem import Problem
from relaxmpi.solvers.cuts import Cuts
from relaxmpi.solvers.network import Reals
from relaxmpi.vector.native import native

_SAMPLED_TABLES = 1024
_KEPT_FLOWS = 1 << 25


def _has_finite_edges(problem: Problem) -> bool:
    return not problem.hyperedges and value_range(problem.pair.values, COSTS, "pair costs")[1] < math.inf


def tables_are_submodular(problem: Problem) -> bool:
    """Whether there are two labels and only edges, in whose finite tables agreeing costs no more than differing."""
    if problem.num_labels != 2 or not _has_finite_edges(problem):
        return False
    tables = problem.pair.dense(2).values.astype(np.float64)
    return bool((tables[:, 0, 0] + tables[:, 1, 1] <= tables[:, 0, 1] + tables[:, 1, 0]).all())


def tables_favor_agreement(problem: Problem) -> bool:
    """Whether there are only edges, with finite tables in which each label is cheapest beside itself."""
    pair = problem.pair
    if not _has_finite_edges(problem):
        return False
    if pair.scope == "band":
        return bool(pair.values[0] == pair.values.min())
    tables = pair.values[:: max(1, len(pair.values) // _SAMPLED_TABLES)]
    same = tables.diagonal(axis1=1, axis2=2)
    return bool((same == tables.min(axis=1)).all() and (same == tables.min(axis=2)).all())


@native
def _capacities(
    tables: Reals, numbers: Ids, weights: Reals, edges: Ids, labels: NDArray[np.uint16], alpha: int,
    flows: Reals, room: Reals, excess: Reals,
) -> float:  # fmt: skip
    """A node on the sink's side takes alpha. Where a table is no metric, moving just one end is made dearer.

    One number or weight stands for those of all edges. Any `flows` are sent at once, as far as they fit, and are
    replaced by the room that there was along each edge. Returns what the edges cost now.
    """
    total, taken = 0.0, np.uint64(alpha)
    for edge in range(len(edges)):
        first, second = np.uint64(edges[edge, 0]), np.uint64(edges[edge, 1])
        table = np.uint64(numbers[np.uint64(min(edge, len(numbers) - 1))])
        weight, one, other = weights[np.uint64(min(edge, len(weights) - 1))], labels[first], labels[second]
        now, both = tables[table, one, other] * weight, tables[table, taken, taken] * weight
        half, apart = (both - now) / 2, (both + now) / 2
        out, back = tables[table, one, taken] * weight - apart, tables[table, taken, other] * weight - apart
        lack = max(-(out + back), 0.0) / 2
        shift = min(back + lack, 0.0) - min(out + lack, 0.0)
        along, against, flow = max(out + lack + shift, 0.0), max(back + lack - shift, 0.0), 0.0
        if len(flows):
            flow, flows[edge] = max(min(flows[edge], along), -against), along
        room[edge, 0], room[edge, 1] = along - flow, against + flow
        excess[first] += half + shift - flow
        excess[second] += half - shift + flow
        total += now
    return total


class Expansion:
    """For a problem of costs with finite tables and no hyperedges."""

    def __init__(self, problem: Problem) -> None:
        graph, pair = problem.graph, problem.pair.dense(problem.num_labels)
        edges = np.ascontiguousarray(graph.edges())
        numbers = pair.numbers(np.arange(1 if pair.scope == "shared" else len(edges)), graph.edge_starts)
        weights = np.ones(1) if problem.weights is None else problem.weights.read_all()
        self._edges = (
            np.ascontiguousarray(pair.values, np.float64),
            numbers,
            np.ascontiguousarray(weights, float),
            edges,
        )
        self._unary = problem.unary.reshape(-1, problem.num_labels)
        self._cuts, self._room = Cuts(edges, problem.num_nodes), np.empty(edges.shape)

    def _set_up(self, labels: NDArray[np.uint16], own: Reals, alpha: int, flows: Reals) -> tuple[Reals, float]:
        excess = self._unary[:, alpha] - own
        return excess, _capacities(*self._edges, labels, alpha, flows, self._room, excess)

    def cut(self) -> NDArray[np.uint8]:
        """The optimum of two labels under submodular tables."""
        labels, own = np.zeros(len(self._unary), np.uint16), self._unary[:, 0].astype(np.float64)
        excess, _ = self._set_up(labels, own, 1, np.zeros(0))
        return self._cuts.sink_side(self._room, excess).view(np.uint8)

    def expand(self, start: Ids, enough: float, cycles: int, late: Callable[[], bool]) -> NDArray[Any]:
        """Each label in turn takes the nodes that gain most by it, until a cycle gains less than `enough`."""
        labels, m = start.astype(np.uint16), self._unary.shape[1]
        own, before, settled = self._unary[np.arange(len(labels)), labels].astype(np.float64), math.inf, 0
        # A label's flow changes little from one cycle to the next.
        flows = np.zeros((m, len(self._room) if cycles > 1 and m * len(self._room) <= _KEPT_FLOWS else 0))
        for move in range(cycles * m):
            if settled == m or late():
                break
            excess, on_edges = self._set_up(labels, own, alpha := move % m, flows[alpha])
            if alpha == 0:
                if before - (energy := on_edges + float(own.sum())) <= enough:
                    break
                before = energy
            moved = np.flatnonzero(self._cuts.sink_side(self._room, excess))
            flows[alpha] -= self._room[: flows.shape[1], 0]
            labels[moved], own[moved] = alpha, self._unary[moved, alpha]
            settled = 1 if len(moved) else settled + 1
        return labels
