"""Backtracking that keeps the sets arc consistent, and turns first to nodes whose constraints have failed most."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.solvers.network import FACTOR, NODE, OFFSET, OTHER, STRIDE, Network, Reals, Tables
from relaxmpi.solvers.propagation import KEPT, Stamps, is_supported, stamps_of
from relaxmpi.vector.native import native

FOUND, EXHAUSTED, PAUSED = range(3)
_SIZE, _FAILURES, _QUEUED, _QUEUE, _CHOICE, _MARK, _PREFERRED, _OPEN, _BITS = range(9)  # rows of `nodes`
_DEPTH, _TRAIL, _WAITING, _WORK, _RETREAT, _FIRST_OPEN = range(6)  # entries of `counters`
_WORD = 64  # up to so many labels, a set is also kept as bits, and so is what each label of an edge supports
_CANDIDATES = 2000  # undecided nodes that are compared for each choice


@native
def _remove(node: int, label: int, removed: Stamps, nodes: Ids, trail: Ids, counters: Ids) -> None:
    removed[node, label] = 0
    nodes[_SIZE, node] -= 1
    nodes[_BITS, node] &= ~(1 << label % _WORD)
    trail[counters[_TRAIL]] = node * removed.shape[1] + label
    counters[_TRAIL] += 1
    if not nodes[_QUEUED, node]:
        nodes[_QUEUED, node], nodes[_QUEUE, counters[_WAITING]] = 1, node
        counters[_WAITING] += 1


@native
def _survives(node: int, other: int, nodes: Ids) -> bool:
    if nodes[_SIZE, other] == 0:
        nodes[_FAILURES, node] += 1
        nodes[_FAILURES, other] += 1
    return bool(nodes[_SIZE, other] > 0)


@native
def _propagate(
    tables: Tables, supports: Ids, removed: Stamps, nodes: Ids, trail: Ids, counters: Ids, digits: Ids
) -> bool:
    """False if a set becomes empty."""
    _, _, firsts, members, starts, ports = tables
    m, consistent = removed.shape[1], True
    while counters[_WAITING]:
        counters[_WAITING] -= 1
        node = nodes[_QUEUE, counters[_WAITING]]
        nodes[_QUEUED, node] = 0
        known, as_first, as_second = -1, 0, 0  # edges often share a table
        for port in range(starts[node], starts[node + 1] if consistent else 0):
            factor, offset, other = ports[port, FACTOR], ports[port, OFFSET], ports[port, OTHER]
            if offset < len(supports) * m and consistent:
                counters[_WORK] += m
                if known != offset:
                    known, as_first, as_second, rows = offset, 0, 0, offset // m
                    for label in range(m):
                        present = -(nodes[_BITS, node] >> label & 1)
                        as_first |= supports[rows + label, 0] & present
                        as_second |= supports[rows + label, 1] & present
                lost = nodes[_BITS, other] & ~(as_second if ports[port, STRIDE] == 1 else as_first)
                if lost:
                    for label in range(m):
                        if lost >> label & 1:
                            _remove(other, label, removed, nodes, trail, counters)
                    consistent = _survives(node, other, nodes)
                continue
            size = firsts[factor + 1] - firsts[factor]
            for seat in range(firsts[factor], firsts[factor + 1]):
                other = members[seat, NODE]
                if other == node or not consistent:
                    continue
                counters[_WORK] += m + nodes[_SIZE, other] * (m // 2 + 1) ** (size - 1)
                for label in range(m):
                    if removed[other, label] and not is_supported(
                        tables, factor, offset, seat, label, removed, 0, digits
                    ):
                        _remove(other, label, removed, nodes, trail, counters)
                consistent = _survives(node, other, nodes)
    return consistent


@native
def _choose(nodes: Ids, counters: Ids) -> int:
    """The undecided node with the fewest labels per failure, or -1."""
    best, seen, node = -1, 0, counters[_FIRST_OPEN]
    stop = min(nodes.shape[1], node + _CANDIDATES)
    while node < stop or (best < 0 and node < nodes.shape[1]):
        if nodes[_SIZE, node] > 1:
            if best < 0:
                counters[_FIRST_OPEN], best = node, node
            elif nodes[_SIZE, node] * nodes[_FAILURES, best] < nodes[_SIZE, best] * nodes[_FAILURES, node]:
                best = node
        node, seen = node + 1, seen + 1
    counters[_WORK] += seen
    return best


@native
def _search(
    entries: Reals, weights: Reals, firsts: Ids, members: Ids, starts: Ids, ports: Ids,
    supports: Ids, removed: Stamps, nodes: Ids, trail: Ids, counters: Ids, digits: Ids, most_work: int,
) -> int:  # fmt: skip
    tables, m = (entries, weights, firsts, members, starts, ports), removed.shape[1]
    while counters[_WORK] < most_work:
        if counters[_RETREAT]:
            if counters[_DEPTH] == 0:
                return EXHAUSTED
            counters[_DEPTH] -= 1
            depth = counters[_DEPTH]
            while counters[_TRAIL] > nodes[_MARK, depth]:
                counters[_TRAIL] -= 1
                node, label = divmod(trail[counters[_TRAIL]], m)
                removed[node, label] = KEPT
                nodes[_SIZE, node] += 1
                nodes[_BITS, node] |= 1 << label % _WORD
            counters[_FIRST_OPEN] = nodes[_OPEN, depth]
            node, label = divmod(nodes[_CHOICE, depth], m)
            _remove(node, label, removed, nodes, trail, counters)
        else:
            node = _choose(nodes, counters)
            if node < 0:
                counters[_RETREAT] = 1
                return FOUND
            label, depth = nodes[_PREFERRED, node], counters[_DEPTH]
            while not removed[node, label]:
                label = (label + 1) % m
            nodes[_CHOICE, depth], nodes[_MARK, depth] = node * m + label, counters[_TRAIL]
            nodes[_OPEN, depth] = counters[_FIRST_OPEN]
            counters[_DEPTH] += 1
            for other in range(m):
                if other != label and removed[node, other]:
                    _remove(node, other, removed, nodes, trail, counters)
        counters[_RETREAT] = not _propagate(tables, supports, removed, nodes, trail, counters, digits)
    return PAUSED


class Search:
    """Starts from `sets`, which must be a fixed point of discrete relaxation, and tries `preferred` labels first."""

    def __init__(self, network: Network, sets: NDArray[Any], preferred: Ids | None = None) -> None:
        self.network, self.removed = network, stamps_of(sets)
        self.nodes, self.counters = np.zeros((9, network.num_nodes), np.int64), np.zeros(6, np.int64)
        self.nodes[_SIZE], self.nodes[_FAILURES] = sets.sum(axis=1), 1 + np.diff(network.starts)
        self.nodes[_PREFERRED] = 0 if preferred is None else preferred
        self.counters[_RETREAT] = not self.nodes[_SIZE].all()
        self.supports, m = np.zeros((0, 2), np.int64), network.num_labels
        if m <= _WORD:
            bits, allowed = 1 << np.arange(m), network.entries[: network.edge_entries].reshape(-1, m, m) < math.inf
            self.supports = np.column_stack([(allowed @ bits).reshape(-1), (bits @ allowed).reshape(-1)])
            self.nodes[_BITS] = sets @ bits
        self.trail, self.digits = np.empty(sets.size, np.int64), np.zeros(64, np.int64)

    @property
    def work(self) -> int:
        return int(self.counters[_WORK])

    @property
    def decided(self) -> NDArray[np.bool_]:
        return np.asarray(self.nodes[_SIZE] == 1)

    @property
    def labels(self) -> Ids:
        """The solution just found, or the labels of the nodes `decided` so far."""
        return np.asarray(self.removed.argmax(axis=1))

    def advance(self, work: int) -> int:
        """Go on to the next solution, for at most about this much more work."""
        arrays = (*self.network.tables, self.supports, self.removed, self.nodes, self.trail, self.counters, self.digits)
        return int(_search(*arrays, self.work + work))

    def solutions(self) -> Iterator[Ids | None]:
        """Every solution once, with a None now and then while there is none, so that the caller can give up."""
        while (outcome := self.advance(1 << 26)) != EXHAUSTED:
            yield self.labels if outcome == FOUND else None
