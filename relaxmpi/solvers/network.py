"""A whole problem as flat arrays of costs, for the methods that run on one rank."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model import checks
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.deal import linked_graph
from relaxmpi.vector.native import native

Reals = NDArray[np.float64]
Tables = Any  # inside a native loop: (entries, weights, firsts, members, starts, ports)
NODE, STRIDE, FACTOR, OFFSET, OTHER, OTHER_STRIDE = range(6)  # the columns of `ports`; `members` has the first two


@native
def _fill_ports(firsts: Ids, offsets: Ids, members: Ids, cursors: Ids, ports: Ids) -> None:
    for factor in range(len(offsets)):
        first, stop = firsts[factor], firsts[factor + 1]
        for seat in range(first, stop):
            node, other = members[seat, NODE], 2 * first + 1 - seat
            port = cursors[node]
            cursors[node] += 1
            ports[port, NODE], ports[port, STRIDE] = node, members[seat, STRIDE]
            ports[port, FACTOR], ports[port, OFFSET] = factor, offsets[factor]
            ports[port, OTHER] = members[other, NODE] if stop - first == 2 else -1
            ports[port, OTHER_STRIDE] = members[other, STRIDE] if stop - first == 2 else 0


class Network:
    """Edges and hyperedges alike are factors. Factor f has `members[firsts[f] : firsts[f + 1]]`, and its cost is
    `weights[f] * entries[offsets[f] + sum of stride * label]`. Node i meets its factors at
    `ports[starts[i] : starts[i + 1]]`, where OTHER is the neighbour along an edge, and -1 on a hyperedge.
    """

    def __init__(self, problem: Problem) -> None:
        terms, graph, m = problem.terms(), problem.graph, problem.num_labels
        self.graph, self.num_nodes, self.num_labels = linked_graph(problem), problem.num_nodes, m
        given = problem.unary_source.read_all()
        checks.node_range(given, problem.form)
        unary = given if problem.form == "costs" else terms.unary.read_all()
        self.unary = np.ascontiguousarray(unary.reshape(-1, m), np.float64)
        pair = terms.pair.dense(m)
        weights = np.ones(graph.num_edges) if problem.weights is None else problem.weights.read_all()
        groups = [(graph.edges(), pair.values, pair.numbers(np.arange(graph.num_edges), graph.edge_starts), weights)]
        groups += [(group.nodes, group.tables, group.numbers, group.weights) for group in terms.hyperedges]
        bases = np.cumsum([0] + [tables.size for _, tables, _, _ in groups])
        self.edge_entries = pair.values.size  # the edges' tables come first
        self.entries = np.concatenate([tables.reshape(-1) for _, tables, _, _ in groups], dtype=np.float64)
        self.weights = np.concatenate([group[3] for group in groups], dtype=np.float64)
        self.offsets = np.concatenate([b + g[2] * m ** g[0].shape[1] for g, b in zip(groups, bases, strict=False)])
        self.hard = bool(np.isinf(self.entries).any())
        if self.hard and self.weights.min(initial=0) < 0:
            raise InputError(f"a weight is {self.weights.min():g}, but weights must be 0 or more with this table")
        sizes = np.concatenate([[0], *(np.full(len(nodes), nodes.shape[1]) for nodes, *_ in groups)])
        self.firsts = np.cumsum(sizes)
        self.members = np.empty((self.firsts[-1], 2), np.int64)
        seat = 0
        for nodes, *_ in groups:
            seats = self.members[seat : seat + nodes.size].reshape(*nodes.shape, 2)
            seats[..., NODE], seats[..., STRIDE] = nodes, m ** np.arange(nodes.shape[1])[::-1]
            if nodes.shape[1] > 2 and not np.diff(np.sort(nodes), axis=1).all():
                raise InputError("a hyperedge names a node twice, which only the rules on probabilities allow")
            seat += nodes.size
        self.starts = np.concatenate([[0], np.cumsum(np.bincount(self.members[:, NODE], minlength=self.num_nodes))])
        self.ports = np.empty((seat, 6), np.int64)
        _fill_ports(self.firsts, self.offsets, self.members, self.starts.copy(), self.ports)
        self.tables = (self.entries, self.weights, self.firsts, self.members, self.starts, self.ports)

    def scopes(self) -> Iterator[list[int]]:
        nodes, firsts = self.members[:, NODE].tolist(), self.firsts.tolist()
        return (nodes[firsts[factor] : firsts[factor + 1]] for factor in range(len(firsts) - 1))

    def table(self, factor: int, labels: list[Ids]) -> Reals:
        """A factor's weighted costs for these labels of each member."""
        m, offset = self.num_labels, self.offsets[factor]
        table = self.entries[offset : offset + m ** len(labels)].reshape((m,) * len(labels))
        if any(len(kept) < m for kept in labels):
            table = table[np.ix_(*labels)]
        return np.asarray(np.multiply(table, self.weights[factor], out=table.copy(), where=table < math.inf))

    def score(self, labels: Ids) -> tuple[int, float]:
        """How many hard constraints a labeling breaks, and the sum of its other costs. Less is better."""
        totals = np.zeros(2)
        _score(self.unary, *self.tables, labels, totals)
        return int(totals[0]), float(totals[1])


@native
def cost_at(tables: Tables, port: int, position: int, forbidden: float) -> float:
    entry: float = tables[0][position]
    return forbidden if entry == math.inf else entry * tables[1][tables[5][port, FACTOR]]


@native
def row_start(tables: Tables, port: int, labels: Ids) -> int:
    """Where the port's factor has the entry for label 0 of its node, beside the other members' labels."""
    _, _, firsts, members, _, ports = tables
    position: int = ports[port, OFFSET]
    if ports[port, OTHER] >= 0:
        position += labels[ports[port, OTHER]] * ports[port, OTHER_STRIDE]
    else:
        for seat in range(firsts[ports[port, FACTOR]], firsts[ports[port, FACTOR] + 1]):
            if members[seat, NODE] != ports[port, NODE]:
                position += labels[members[seat, NODE]] * members[seat, STRIDE]
    return position


@native
def _score(
    unary: Reals, entries: Reals, weights: Reals, firsts: Ids, members: Ids, starts: Ids, ports: Ids,
    labels: Ids, totals: Reals,
) -> None:  # fmt: skip
    tables = (entries, weights, firsts, members, starts, ports)
    broken, total = 0, 0.0
    for node in range(len(labels)):
        cost = np.float64(unary[node, labels[node]])
        broken, total = (broken + 1, total) if cost == math.inf else (broken, total + cost)
        for port in range(starts[node], starts[node + 1]):
            if members[firsts[ports[port, FACTOR]], NODE] == node:
                position = row_start(tables, port, labels) + labels[node] * ports[port, STRIDE]
                cost = cost_at(tables, port, position, math.inf)
                broken, total = (broken + 1, total) if cost == math.inf else (broken, total + cost)
    totals[0], totals[1] = broken, total
