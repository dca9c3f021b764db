"""Orders of a general graph's nodes. They depend on the graph alone, never on the partition."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Graph, Ids
from relaxmpi.parallel.indexing import AHEAD, counts_of, inverse, narrow_type, stable_order, starts_of, taken, unsigned
from relaxmpi.vector.keyed import keyed_uniform
from relaxmpi.vector.native import native, prefetch

CLUSTER_NODES = 256
MAX_CLUSTER_COLORS = 16  # power-law graphs need more, and then clusters leave no parallelism


@native
def _fill_lists(ends: Ids, cursor: Ids, neighbors: Ids) -> None:
    last = len(ends) - 1
    for end in range(len(ends)):
        prefetch(cursor, ends[min(end + 2 * AHEAD, last)])
        prefetch(neighbors, cursor[ends[min(end + AHEAD, last)]])
        node = ends[end]
        neighbors[cursor[node]] = ends[end ^ 1]
        cursor[node] += 1


def neighbor_lists(edges: Ids, num_nodes: int) -> tuple[Ids, Ids]:
    """Node i's neighbours are `neighbors[starts[i] : starts[i + 1]]`."""
    ends = np.ascontiguousarray(edges, narrow_type(num_nodes)).reshape(-1)
    starts = starts_of(counts_of(ends, num_nodes), narrow_type(len(ends)))
    neighbors = np.empty(len(ends), narrow_type(num_nodes))
    _fill_lists(*unsigned(ends, starts.copy(), neighbors))
    return starts, neighbors


@native
def _spread(starts: Ids, neighbors: Ids, marks: Ids, blank: int, queue: Ids, head: int, tail: int) -> int:
    """Breadth first from the queued nodes: each blank node takes the mark of the one that reaches it.

    The queue needs one spare place. Nothing branches on a mark, which the processor could not foresee.
    """
    while head < tail:
        prefetch(starts, queue[min(head + 2 * AHEAD, tail - 1)])
        prefetch(neighbors, starts[queue[min(head + AHEAD, tail - 1)]])
        node = queue[head]
        head += 1
        mark = marks[node]
        for port in range(starts[node], starts[node + 1]):
            other = neighbors[port]
            old = marks[other]
            marks[other] = mark if old == blank else old
            queue[np.uint64(tail)] = other
            tail += old == blank
    return tail


@native
def _breadth_first(starts: Ids, neighbors: Ids, visits: NDArray[np.int8], order: Ids, components: Ids) -> None:
    """`components` has the first node of the component at each place in the order."""
    done = 0
    for node in range(len(visits)):
        if visits[node] == 0:
            visits[node], order[done] = 1, node
            far = order[_spread(starts, neighbors, visits, 0, order, done, done + 1) - 1]
            visits[far], order[done] = 2, far  # starting from the far end keeps the fronts narrow
            first, done = done, _spread(starts, neighbors, visits, 1, order, done, done + 1)
            for place in range(first, done):
                components[place] = node


@native
def prefetch_list(starts: Ids, neighbors: Ids, order: Ids, place: int) -> None:
    prefetch(starts, order[min(place + 2 * AHEAD, len(order) - 1)])
    prefetch(neighbors, starts[order[min(place + AHEAD, len(order) - 1)]])


@native
def _greedy_colors(starts: Ids, neighbors: Ids, order: Ids, colors: Ids, taken_by: Ids) -> None:
    """`taken_by` is by colour plus one, so that a neighbour without one needs no test."""
    for place in range(len(order)):
        prefetch_list(starts, neighbors, order, place)
        node = order[place]
        for port in range(starts[node], starts[node + 1]):
            taken_by[colors[neighbors[port]] + 1] = node
        color = 0
        while taken_by[color + 1] == node:
            color += 1
        colors[node] = color


@native
def _levels(starts: Ids, neighbors: Ids, order: Ids, owners: Ids, levels: Ids) -> None:
    for place in range(len(order)):
        prefetch_list(starts, neighbors, order, place)
        node, level = order[place], 0
        for port in range(starts[node], starts[node + 1]):
            other = neighbors[port]
            if levels[other] >= 0:
                level = max(level, levels[other] + (owners[other] != owners[node]))
        levels[node] = level


class Orders:
    """Get one by `orders_of`, which keeps it with the graph."""

    def __init__(self, edges: Ids, num_nodes: int) -> None:
        self.edges, self.num_nodes = edges, num_nodes
        self.lists = neighbor_lists(edges, num_nodes)

    def _blank(self, spare: int = 0) -> Ids:
        return np.full(self.num_nodes + spare, -1, narrow_type(self.num_nodes))

    @cached_property
    def _search(self) -> tuple[Ids, Ids]:
        order, components = self._blank(1), self._blank()
        _breadth_first(*unsigned(*self.lists), np.zeros(self.num_nodes, np.int8), *unsigned(order), components)
        return order[:-1].astype(np.int64), components

    @property
    def breadth_first(self) -> Ids:
        """An order that puts neighbours close in memory."""
        return self._search[0]

    @cached_property
    def traversal(self) -> tuple[Ids, Ids]:
        """The nodes breadth first, and each node's component."""
        order, by_place = self._search
        components = np.empty(self.num_nodes, np.int64)
        components[order] = by_place
        return order, components

    def greedy(self, order: Ids) -> Ids:
        colors = self._blank()
        _greedy_colors(*unsigned(*self.lists), order, colors, self._blank(2))
        return colors.astype(np.int64)

    @cached_property
    def colors(self) -> Ids:
        return self.greedy(self.breadth_first)

    @cached_property
    def clusters(self) -> tuple[Ids, Orders] | None:
        """Each node's cluster, grown around seeds chosen by hash, and the graph of clusters, if it has few colours."""
        n, clusters, queue = self.num_nodes, self._blank(), self._blank(1)
        seeds = np.flatnonzero(keyed_uniform(np.arange(n)) * CLUSTER_NODES < (n > 2 * CLUSTER_NODES))
        clusters[seeds] = queue[: len(seeds)] = seeds
        if _spread(*unsigned(*self.lists), clusters, -1, *unsigned(queue), 0, len(seeds)) < n:
            clusters = np.where(clusters < 0, self.traversal[1], clusters).astype(clusters.dtype)
        used = counts_of(clusters, n) > 0
        clusters = taken(starts_of(used, clusters.dtype), clusters)
        between = taken(clusters, self.edges)
        coarse = Orders(between.compress(between[:, 0] != between[:, 1], axis=0), int(used.sum()))
        return (clusters, coarse) if coarse.colors.max(initial=0) < MAX_CLUSTER_COLORS else None

    @cached_property
    def sweep(self) -> Ids:
        """The nodes in sweep order: clusters by colour, and breadth first inside each."""
        order = self.breadth_first
        if self.clusters is None:
            return order[stable_order(self.colors[order])]
        clusters, coarse = self.clusters
        turn = coarse.colors * coarse.num_nodes + inverse(coarse.breadth_first)
        return order[stable_order(turn[clusters[order]])]

    def levels(self, order: Ids, owners: Ids) -> Ids:
        """How many exchanges must come before each node of a sweep can be visited."""
        levels = self._blank()
        _levels(*unsigned(*self.lists), order, owners, levels)
        return levels.astype(np.int64)


def orders_of(graph: Graph) -> Orders:
    return graph.derived("orders", lambda: Orders(graph.edges(), graph.num_nodes))
