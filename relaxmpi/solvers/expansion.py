"""Alpha-expansion (Boykov, Veksler and Zabih 2001), on one rank. Messages are slow to move large regions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from relaxmpi.model.checks import COSTS, value_range
from relaxmpi.model.graph import Ids
from relaxmpi.model.problem import Problem
from relaxmpi.solvers.cuts import HEAD, SISTER, Ints, sink_side
from relaxmpi.solvers.network import FACTOR, OTHER, STRIDE, Network, Reals
from relaxmpi.vector.native import native

_SAMPLED_TABLES = 1024


def tables_favor_agreement(problem: Problem) -> bool:
    """Whether there are only edges, with finite tables in which each label is cheapest beside itself."""
    pair = problem.terms().pair
    if problem.hyperedges or value_range(pair.values, COSTS, "pair costs")[1] == math.inf:
        return False
    if pair.scope == "band":
        return bool(pair.values[0] == pair.values.min())
    tables = pair.values[:: max(1, len(pair.values) // _SAMPLED_TABLES)]
    same = tables.diagonal(axis1=1, axis2=2)
    return bool((same == tables.min(axis=1)).all() and (same == tables.min(axis=2)).all())


@native
def _capacities(
    entries: Reals, weights: Reals, offsets: Ids, ends: Ids, forward: Ids, m: int,
    labels: Ids, alpha: int, arcs: Ints, room: Reals, excess: Reals,
) -> None:  # fmt: skip
    """A node on the sink's side takes alpha. Where a table is no metric, moving just one end is made dearer."""
    for edge in range(len(ends)):
        first, second, weight, arc = ends[edge, 0], ends[edge, 1], weights[edge], forward[edge]
        row, alpha_row = offsets[edge] + labels[first] * m, offsets[edge] + alpha * m
        now, both = entries[row + labels[second]] * weight, entries[alpha_row + alpha] * weight
        only_first, only_second = entries[alpha_row + labels[second]] * weight, entries[row + alpha] * weight
        half, apart = (both - now) / 2, (both + now) / 2
        out, back = only_second - apart, only_first - apart
        lack = max(-(out + back), 0.0) / 2
        shift = min(back + lack, 0.0) - min(out + lack, 0.0)
        room[arc], room[arcs[arc, SISTER]] = max(out + lack + shift, 0.0), max(back + lack - shift, 0.0)
        excess[first] += half + shift
        excess[second] += half - shift


def expand(network: Network, labels: Ids, enough: float, cycles: int, late: Callable[[], bool]) -> Ids:
    """Each label in turn takes the nodes that gain most by it, until a cycle gains less than `enough`."""
    ports, m, nodes = network.ports, network.num_labels, np.arange(network.num_nodes)
    by_end = np.empty((len(network.offsets), 2), np.int64)
    by_end[ports[:, FACTOR], (ports[:, STRIDE] == 1).astype(int)] = np.arange(len(ports))
    arcs, room = np.empty((len(ports), 2), np.int32), np.empty(len(ports))
    arcs[:, HEAD], arcs[by_end, SISTER] = ports[:, OTHER], by_end[:, ::-1]
    edges = (network.entries, network.weights, network.offsets, network.members[:, 0].reshape(-1, 2).copy())
    starts, forward, labels = network.starts.astype(np.int32), by_end[:, 0].copy(), labels.copy()
    own, energy = network.unary[nodes, labels], network.score(labels)[1]
    for _ in range(cycles):
        for alpha in itertools.takewhile(lambda _: not late(), range(m)):
            excess = network.unary[:, alpha] - own
            _capacities(*edges, forward, m, labels, alpha, arcs, room, excess)
            moved = np.flatnonzero(sink_side(starts, arcs, room, excess))
            labels[moved], own[moved] = alpha, network.unary[moved, alpha]
        before, energy = energy, network.score(labels)[1]
        if before - energy <= enough:
            break
    return labels
