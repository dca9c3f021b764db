"""Orders of a general graph's nodes. They depend on the graph alone, never on the partition."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Graph, Ids
from relaxmpi.vector.keyed import keyed_uniform
from relaxmpi.vector.native import native

CLUSTER_NODES = 256
MAX_CLUSTER_COLORS = 16  # power-law graphs need more, and then clusters leave no parallelism


@native
def _fill_lists(edges: Ids, cursor: Ids, neighbors: Ids) -> None:
    for edge in range(len(edges)):
        for side in range(2):
            node = edges[edge, side]
            neighbors[cursor[node]] = edges[edge, 1 - side]
            cursor[node] += 1


def degrees(edges: NDArray[Any], num_nodes: int) -> Ids:
    """As np.bincount, which would first copy narrow ids to 64 bits."""
    counts = np.zeros(num_nodes, np.int64)
    np.add.at(counts, edges.reshape(-1), 1)
    return counts


def neighbor_lists(edges: Ids, num_nodes: int) -> tuple[Ids, Ids]:
    """Node i's neighbours are `neighbors[starts[i] : starts[i + 1]]`."""
    starts = np.concatenate([[0], np.cumsum(degrees(edges, num_nodes))])
    neighbors = np.empty(edges.size, edges.dtype)
    _fill_lists(np.ascontiguousarray(edges), starts.copy(), neighbors)
    return starts, neighbors


@native
def _spread(starts: Ids, neighbors: Ids, marks: Ids, blank: int, queue: Ids, head: int, tail: int) -> int:
    """Breadth first from the queued nodes: each blank node takes the mark of the one that reaches it."""
    while head < tail:
        node = queue[head]
        head += 1
        for port in range(starts[node], starts[node + 1]):
            other = neighbors[port]
            if marks[other] == blank:
                marks[other] = marks[node]
                queue[tail] = other
                tail += 1
    return tail


@native
def _breadth_first(starts: Ids, neighbors: Ids, components: Ids, order: Ids) -> None:
    done = 0
    for node in range(len(order)):
        if components[node] == -1:
            components[node], order[done] = -2, node
            far = order[_spread(starts, neighbors, components, -1, order, done, done + 1) - 1]
            components[far], order[done] = node, far  # starting from the far end keeps the fronts narrow
            done = _spread(starts, neighbors, components, -2, order, done, done + 1)


@native
def _greedy_colors(starts: Ids, neighbors: Ids, order: Ids, colors: Ids, taken_by: Ids) -> None:
    for node in order:
        for port in range(starts[node], starts[node + 1]):
            if colors[neighbors[port]] >= 0:
                taken_by[colors[neighbors[port]]] = node
        color = 0
        while taken_by[color] == node:
            color += 1
        colors[node] = color


@native
def _levels(starts: Ids, neighbors: Ids, order: Ids, owners: Ids, levels: Ids) -> None:
    for node in order:
        level = 0
        for port in range(starts[node], starts[node + 1]):
            other = neighbors[port]
            if levels[other] >= 0:
                level = max(level, levels[other] + (owners[other] != owners[node]))
        levels[node] = level


def inverse(order: NDArray[Any]) -> Ids:
    positions = np.empty(len(order), np.int64)
    positions[order] = np.arange(len(order))
    return positions


class Orders:
    """Get one by `orders_of`, which keeps it with the graph."""

    def __init__(self, edges: Ids, num_nodes: int) -> None:
        self.edges, self.num_nodes = edges, num_nodes
        self.lists = neighbor_lists(edges, num_nodes)

    def _blank(self, spare: int = 0) -> Ids:
        return np.full(self.num_nodes + spare, -1)

    @cached_property
    def traversal(self) -> tuple[Ids, Ids]:
        """The nodes breadth first, which puts neighbours close in memory, and each node's component."""
        order, components = self._blank(), self._blank()
        _breadth_first(*self.lists, components, order)
        return order, components

    def greedy(self, order: Ids) -> Ids:
        colors = self._blank()
        _greedy_colors(*self.lists, order, colors, self._blank(1))
        return colors

    @cached_property
    def colors(self) -> Ids:
        return self.greedy(self.traversal[0])

    @cached_property
    def clusters(self) -> tuple[Ids, Orders] | None:
        """Each node's cluster, grown around seeds chosen by hash, and the graph of clusters, if it has few colours."""
        n, clusters, queue = self.num_nodes, self._blank(), self._blank()
        seeds = np.flatnonzero(keyed_uniform(np.arange(n)) * CLUSTER_NODES < (n > 2 * CLUSTER_NODES))
        clusters[seeds] = queue[: len(seeds)] = seeds
        _spread(*self.lists, clusters, -1, queue, 0, len(seeds))
        clusters = np.where(clusters < 0, self.traversal[1], clusters)
        used = np.bincount(clusters, minlength=n) > 0
        clusters = (np.cumsum(used) - 1)[clusters]
        between = clusters[self.edges]
        coarse = Orders(between[between[:, 0] != between[:, 1]], int(used.sum()))
        return (clusters, coarse) if coarse.colors.max(initial=0) < MAX_CLUSTER_COLORS else None

    @cached_property
    def sweep(self) -> Ids:
        """The nodes in sweep order: clusters by colour, and breadth first inside each."""
        order = self.traversal[0]
        if self.clusters is None:
            return order[np.argsort(self.colors[order], kind="stable")]
        clusters, coarse = self.clusters
        turn = coarse.colors * coarse.num_nodes + inverse(coarse.traversal[0])
        return order[np.argsort(turn[clusters[order]], kind="stable")]

    def levels(self, order: Ids, owners: Ids) -> Ids:
        """How many exchanges must come before each node of a sweep can be visited."""
        levels = self._blank()
        _levels(*self.lists, order, owners, levels)
        return levels


def orders_of(graph: Graph) -> Orders:
    return graph.derived("orders", lambda: Orders(graph.edges(), graph.num_nodes))
