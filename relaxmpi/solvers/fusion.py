"""Fusion: in each connected region where two labelings differ, take the cheaper. That is no worse than either."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.passes import Survey
from relaxmpi.engine.run import Run
from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.sources import block_ids, block_shape
from relaxmpi.parallel.deal import linked_graph
from relaxmpi.parallel.spanning import leader
from relaxmpi.rules.processor import Node
from relaxmpi.solvers.network import Reals
from relaxmpi.solvers.stages import count_links
from relaxmpi.vector.carry import Fold
from relaxmpi.vector.code import FLOAT64, Value
from relaxmpi.vector.exact import rounded
from relaxmpi.vector.native import native
from relaxmpi.vector.ops import INFINITY, where

REGION_NODES, REGION_LINKS = 1 << 22, 1 << 23  # above these, whole labelings are compared, and nothing is gathered


def _gains(node: Node) -> tuple[Value, Value]:
    """What the node's share of the terms gains from the labels to the state: constraints mended, and finite cost."""
    node, old, new = node.exact, node["labels"], node.state
    mended, saved = (Fold(node.code, operator.add, -0.0) for _ in range(2))

    def add(before: Value, after: Value, sharers: Value = 1) -> None:
        if node.hard:
            mended.add(((before == INFINITY).astype(FLOAT64) - (after == INFINITY).astype(FLOAT64)) / sharers)
            before, after = (where(cost == INFINITY, 0.0, cost) for cost in (before, after))
        saved.add((before - after) / sharers)

    add(node.unary_at(old), node.unary_at(new))
    for edge in node.edges:
        add(edge.entry(old, edge["labels"]), edge.entry(new, edge.state), 1 + _moves(edge))
    for hyperedge in node.hyperedges:
        before, after = hyperedge.given(lambda member: member["labels"]), hyperedge.given(lambda member: member.state)
        add(before[old], after[new], reduce(operator.add, map(_moves, hyperedge.others), 1))
    return mended.get(), saved.get()


def _store_gains(node: Node) -> None:
    for _ in node.code.when(node["labels"] != node.state):
        for column, gain in enumerate(_gains(node)):
            node.code["gains"].store(2 * node.site.own + column, gain)


def _record_gains(node: Node) -> None:
    for _ in node.code.when(node["labels"] != node.state):
        for name, gain in zip(("mended", "saved"), _gains(node), strict=True):
            node.record(name, gain)


def _moves(other: Any) -> Value:
    return (other["labels"] != other.state).astype(FLOAT64)


@native
def _join(pairs: Ids, places: NDArray[np.int32], parents: Ids) -> None:
    """Afterwards each place points at the lowest of its region."""
    for pair in range(len(pairs)):
        first, second = places[pairs[pair, 0]], places[pairs[pair, 1]]
        if first >= 0 and second >= 0:
            one, other = leader(parents, np.int64(first)), leader(parents, np.int64(second))
            parents[max(one, other)] = min(one, other)
    for place in range(len(parents)):
        parents[place] = parents[parents[place]]


def _pairs_from(graph: Graph, ids: Ids) -> list[Ids]:
    """At least the edges that start at these nodes."""
    if not isinstance(graph, Lattice):
        return [np.ascontiguousarray(graph.edges())]
    at, pairs = np.unravel_index(ids, graph.shape), []
    for offset in graph.directions:
        ends = ids.copy()
        for axis in np.flatnonzero(offset):
            moved, size = at[axis] + offset[axis], graph.shape[axis]
            moved = moved % size if graph.periodic[axis] else moved
            ends += (moved - at[axis]) * int(np.prod(graph.shape[axis + 1 :]))
            ends[(moved < 0) | (moved >= size)] = -(1 << 60)
        pairs.append(np.column_stack([ids, np.where(ends < 0, ids, ends)]))
    return pairs


def gaining(graph: Graph, ids: Ids, gains: Reals) -> NDArray[np.bool_]:
    """Which of the nodes that differ, in ascending order, lie in a region that gains."""
    places, regions = np.full(graph.num_nodes, -1, np.int32), np.arange(len(ids))
    places[ids] = regions
    for pairs in _pairs_from(graph, ids):
        _join(pairs, places, regions)
    mended, saved = (np.bincount(regions, column) for column in gains.T)
    return np.asarray(np.where(np.abs(mended) < 0.5, saved > 0, mended > 0)[regions])


def _refused(run: Run, differing: Ids) -> Ids:
    """Collective. Those of this rank's differing nodes whose region does not gain."""
    layout, arguments, world = run.machine.layout, run.machine.arguments, run.world
    if "gains" not in arguments:
        arguments["gains"] = np.zeros((math.prod(block_shape(layout.block)), 2))
    run.machine.visit_all(Survey(_store_gains), "measure")
    own = block_ids(layout.block, layout.shape).reshape(-1)[differing], arguments["gains"].take(differing, axis=0)
    parts = world.allgather(own)
    ids, gains = (np.concatenate(column) for column in zip(*parts, strict=True))
    order, taken = np.argsort(ids, kind="stable"), np.empty(len(ids), np.bool_)
    taken[order] = gaining(linked_graph(run.problem), ids[order], gains.take(order, axis=0))
    start = sum(len(part[0]) for part in parts[: world.rank])
    return differing[~taken[start : start + len(differing)]]


def fuse(run: Run) -> None:
    """Collective. The state of a rule on labels becomes its fusion with the labels of the last measured round."""
    machine, problem = run.machine, run.problem
    machine.refresh("state")
    old, new = (machine.layout.own(machine.arguments[name]) for name in ("labels", "state"))
    if problem.num_nodes <= REGION_NODES and count_links(problem) <= REGION_LINKS:
        refused = np.unravel_index(_refused(run, np.flatnonzero(old != new)), new.shape)
        new[refused] = old[refused]
    else:
        machine.visit_all(Survey(_record_gains), "measure")
        mended, saved = (run.world.reduce(machine.tally.take(f"sum:{n}"), operator.add) for n in ("mended", "saved"))
        if (round(rounded(mended)), saved) <= (0, 0):
            new[...] = old
    machine.refresh("state")
    run.counters["fusions"] = run.counters.get("fusions", 0) + 1
    run.clock.charge("measure")
