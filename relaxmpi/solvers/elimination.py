"""Variable elimination: the optimum, the number of solutions or the marginals of a partial k-tree."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.parallel.orders import Orders
from relaxmpi.solvers.network import NODE, Network, Reals

TABLE_CAP = 1 << 25  # entries of the largest table; all tables together may have `_TABLES` times as many
_TABLES = 8
_FIRST_TRIAL = 400  # nodes
_WIDEST = 40  # neighbours; with two labels or more each, a table over more fits no memory
Scope = tuple[int, ...]  # turns in the order of elimination, ascending
Factor = tuple[Scope, NDArray[Any]]
Neighbors = dict[int, set[int]]


def _entries(node: int, neighbors: Neighbors, sizes: list[int]) -> float:
    around = neighbors[node]
    return math.inf if len(around) > _WIDEST else sizes[node] * math.prod(sizes[other] for other in around)


def _least_fill(neighbors: Neighbors, sizes: list[int], cap: int) -> Iterator[int]:
    """The caller eliminates each node before it asks for the next."""

    def rank(node: int) -> tuple[float, float, int]:
        around, entries = neighbors[node], _entries(node, neighbors, sizes)
        fill = math.inf if entries > cap else sum(len(around - neighbors[other]) - 1 for other in around)
        return fill, entries, node

    ranks = {node: rank(node) for node in neighbors}
    heap = sorted(ranks.values())
    while heap:
        node = (entry := heapq.heappop(heap))[2]
        if node in neighbors and ranks[node] == entry:
            around = neighbors[node]
            yield node
            for other in around:
                ranks[other] = rank(other)
                heapq.heappush(heap, ranks[other])


def _tried(
    choose: Callable[[Neighbors], Iterator[int]], graph: Neighbors, sizes: list[int], cap: int
) -> tuple[float, list[int]]:
    """The entries of all tables under an order, infinite once past the cap, and the order."""
    neighbors, order, work = {node: set(around) for node, around in graph.items()}, [], 0.0
    for node in choose(neighbors):
        entries = _entries(node, neighbors, sizes)
        work += entries
        if entries > cap or work > _TABLES * cap:
            return math.inf, []
        around = neighbors.pop(node)
        for other in around:
            neighbors[other] |= around
            neighbors[other] -= {node, other}
        order.append(node)
    return work, order


def elimination_order(network: Network, sets: NDArray[Any], cap: int = TABLE_CAP) -> list[int] | None:
    """The nodes with several labels, by least fill or breadth first. None if both need too large a table.

    Growing parts of the graph are tried first, so that a large, wide graph is refused after a look at a corner.
    """
    counts, nodes = sets.sum(axis=1), network.members[:, NODE]
    factors = np.repeat(np.arange(len(network.offsets)), np.diff(network.firsts))
    pairs = [np.zeros((0, 2), np.int64)]
    for shift in range(1, int(np.diff(network.firsts).max(initial=0))):
        pairs.append(np.column_stack([nodes[:-shift], nodes[shift:]])[factors[:-shift] == factors[shift:]])
    edges = np.concatenate(pairs)
    orders = Orders(edges[(counts[edges] > 1).all(axis=1)], network.num_nodes)
    (starts, around), visited = orders.lists, orders.traversal[0]
    open_nodes, sizes, trial = visited[counts[visited] > 1].tolist(), counts.tolist(), _FIRST_TRIAL
    while True:
        part = open_nodes[:trial] if 2 * trial < len(open_nodes) else open_nodes
        inside = set(part)
        graph = {node: inside.intersection(around[starts[node] : starts[node + 1]].tolist()) for node in part}
        ways = (lambda neighbors: _least_fill(neighbors, sizes, cap), lambda neighbors: iter(list(neighbors)))
        work, order = min(_tried(way, graph, sizes, cap) for way in ways)
        if work == math.inf or part is open_nodes:
            return None if work == math.inf else order
        trial *= 5


def _soft_minimum(costs: Reals, axis: Any) -> Reals:
    least = costs.min(axis=axis, keepdims=True)
    least[least == math.inf] = 0
    with np.errstate(divide="ignore"):
        return np.asarray((least - np.log(np.exp(least - costs).sum(axis=axis, keepdims=True))).squeeze(axis))


def _bucket_of(scope: Scope) -> int:
    return scope[0] if scope else -1


class Elimination:
    """Each factor waits in the bucket of its first node to go. The last bucket holds the constants."""

    def __init__(self, network: Network, sets: NDArray[Any], order: list[int]) -> None:
        self.sets, self.order = sets, order
        self.labels = [np.flatnonzero(row) for row in sets]
        self.sizes = [len(self.labels[node]) for node in order]
        turns = {node: turn for turn, node in enumerate(order)}
        given = [([node], network.unary[node, kept].astype(np.float64)) for node, kept in enumerate(self.labels)]
        given += [(s, network.table(f, [self.labels[node] for node in s])) for f, s in enumerate(network.scopes())]
        self.factors: list[Factor] = []
        for nodes, table in given:
            scope = [turns[node] for node in nodes if node in turns]
            table = table.reshape([self.sizes[turn] for turn in scope])
            self.factors.append((tuple(sorted(scope)), table.transpose(np.argsort(scope))))

    def _joined(self, bucket: list[Factor], join: np.ufunc) -> Factor:
        scope = tuple(sorted({turn for turns, _ in bucket for turn in turns}))
        joined = None
        for turns, table in sorted(bucket, key=lambda factor: factor[1].size):
            spread = table.reshape([self.sizes[turn] if turn in turns else 1 for turn in scope])
            joined = spread if joined is None else join(joined, spread)
        return scope, np.asarray(joined)

    def _forward(
        self, factors: list[Factor], join: np.ufunc, fold: Callable[[Any, int], Any]
    ) -> tuple[list[list[Factor]], list[Factor]]:
        """The filled buckets, and what each sent on."""
        buckets: list[list[Factor]] = [[] for _ in range(len(self.order) + 1)]
        for factor in factors:
            buckets[_bucket_of(factor[0])].append(factor)
        sent = []
        for bucket in buckets[:-1]:
            scope, table = self._joined(bucket, join)
            sent.append((scope[1:], np.asarray(fold(table, 0), table.dtype)))
            buckets[_bucket_of(scope[1:])].append(sent[-1])
        return buckets, sent

    def best(self) -> Ids:
        """A labeling of least energy."""
        buckets, _ = self._forward(self.factors, np.add, np.min)
        chosen, labels = [0] * len(self.order), self.sets.argmax(axis=1)
        for turn, node in reversed(list(enumerate(self.order))):
            costs = np.add.reduce([table.T[tuple(chosen[t] for t in scope[:0:-1])] for scope, table in buckets[turn]])
            chosen[turn] = int(np.argmin(costs))
            labels[node] = self.labels[node][chosen[turn]]
        return np.asarray(labels)

    def count(self) -> int:
        """How many labelings have a finite energy. Floats are exact below 2^53; beyond, Python's integers count."""

        def counted(dtype: type) -> Any:
            allowed: list[Factor] = [(s, np.array(t < math.inf, np.int64).astype(dtype)) for s, t in self.factors]
            return math.prod(table.item() for _, table in self._forward(allowed, np.multiply, np.sum)[0][-1])

        with np.errstate(over="ignore", invalid="ignore"):
            rough = counted(float)
        return int(rough if rough < 2**53 else counted(object))

    def marginals(self) -> tuple[Reals, float]:
        """Each label's probability under exp(-energy), and the logarithm of that weight's sum over labelings."""
        buckets, sent = self._forward(self.factors, np.add, _soft_minimum)
        log_sum = -math.fsum(table.item() for _, table in buckets[-1])
        if log_sum == -math.inf:
            return np.zeros(self.sets.shape), log_sum
        children: list[list[int]] = [[] for _ in buckets]
        for turn, (scope, _) in enumerate(sent):
            children[_bucket_of(scope)].append(turn)
        marginals = self.sets.astype(np.float64)
        for turn, node in reversed(list(enumerate(self.order))):
            scope, belief = self._joined(buckets[turn], np.add)
            buckets[turn].clear()
            own = _soft_minimum(belief, tuple(range(1, len(scope))))
            marginals[node, self.labels[node]] = np.exp(_soft_minimum(own, 0) - own)
            for child in children[turn]:
                shared, upward = sent[child]
                both = _soft_minimum(belief, tuple(axis for axis, t in enumerate(scope) if t not in shared))
                buckets[child].append((shared, both - np.where(upward < math.inf, upward, 0)))
        return marginals, log_sum
