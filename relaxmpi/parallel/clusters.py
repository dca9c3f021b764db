"""Clusters of a graph that no rank holds whole. They order and partition it, and are the same on any ranks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model import graph as graphs
from relaxmpi.model.graph import Ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.parallel import directory, orders
from relaxmpi.parallel.directory import Directory, turns
from relaxmpi.parallel.world import World
from relaxmpi.vector.keyed import keyed_bits, keyed_uniform
from relaxmpi.vector.native import native

_LEVELS = 100  # of one breadth-first growth; what it does not reach gets denser seeds
_UNREACHED = 255  # the greatest depth
_LINKS_PER_CLUSTER = 16  # with more, the graph has no locality that clusters could use


def is_large(graph: graphs.Graph) -> bool:
    return not isinstance(graph, Lattice) and graph.num_nodes + graph.num_edges > graphs.LARGE


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """As np.unique, which hashes and is far slower on many integers. Sorts its argument in place."""
    values.sort()
    return np.asarray(values[np.append(True, values[1:] != values[:-1])[: len(values)]])


@native
def _append(places: Ids, others: NDArray[Any], cursors: Ids, neighbors: NDArray[Any]) -> None:
    for row in range(len(places)):
        neighbors[cursors[places[row]]] = others[row]
        cursors[places[row]] += 1


@native
def _accept(places: Ids, offers: Ids, level: int, cluster: Ids, depth: NDArray[np.uint8]) -> None:
    """The least offer of a level wins, so the order of arrival does not matter."""
    for row in range(len(places)):
        node = places[row]
        if depth[node] == _UNREACHED or (depth[node] == level and offers[row] < cluster[node]):
            cluster[node], depth[node] = offers[row], level


class Clusters:
    """Collective. A rank holds one slice of the edges, and arrays for the nodes whose `home` it is.

    `coarse` is the graph of clusters, about 1/256 of the size, or None if the graph has no locality.
    """

    def __init__(self, graph: graphs.Graph, world: World) -> None:
        self.world, self.home = world, Directory(world, graph.num_nodes)
        self.ids = np.arange(self.home.start, self.home.stop)
        mine = Directory(world, graph.num_edges)
        self.first_edge = mine.start
        with world.together():
            self.edges = np.empty((mine.count, 2), np.uint32 if graph.num_nodes < 1 << 32 else np.int64)
            for start in range(0, mine.count, directory.TURN_ROWS):
                rows = slice(mine.start + start, min(mine.start + start + directory.TURN_ROWS, mine.stop))
                read = graphs.checked_edges(graph.edge_source.read((rows,)), graph.num_nodes, rows.start)
                self.edges[start : start + len(read)] = read
                graph.edge_source.release()
        self.count = 0
        self.cluster, self.depth = np.zeros(self.home.count, np.int64), np.full(self.home.count, _UNREACHED, np.uint8)
        starts, neighbors = self._lists()
        degree, draws = np.diff(starts), keyed_uniform(self.ids)
        for spacing in (orders.CLUSTER_NODES, max(2, orders.CLUSTER_NODES // 16)):
            seeds = np.flatnonzero((draws * spacing < 1) & (degree > 0) & (self.depth == _UNREACHED))
            self._grow(seeds, starts, neighbors, 0 if spacing == orders.CLUSTER_NODES else _LEVELS + 1)
        del neighbors
        left = self.depth == _UNREACHED  # in small components
        if world.reduce(bool(left.any()), max):
            self.cluster[left] = self.count + self.ids[left] // orders.CLUSTER_NODES
            self.count += -(-graph.num_nodes // orders.CLUSTER_NODES)
        self.work = world.reduce(np.bincount(self.cluster, 1 + degree, self.count).astype(np.int64), np.add)
        self.coarse = self._coarse_graph()

    def edge_turns(self) -> Iterator[tuple[int, Ids]]:
        """The first id and the rows of each part of this rank's slice."""
        for turn in turns(self.world, len(self.edges), directory.TURN_ROWS // 2):
            yield self.first_edge + turn.start, self.edges[turn].astype(np.int64)

    def _lists(self) -> tuple[Ids, NDArray[Any]]:
        starts = np.zeros(self.home.count + 1, np.int64)
        for _, edges in self.edge_turns():
            np.add.at(starts[1:], self.home.send_home(edges.reshape(-1))[0], 1)
        np.cumsum(starts, out=starts)
        neighbors, cursors = np.empty(starts[-1], self.edges.dtype), starts.copy()
        for _, edges in self.edge_turns():
            others = edges[:, ::-1].astype(neighbors.dtype, order="C").reshape(-1)
            _append(*self.home.send_home(edges.reshape(-1), others), cursors, neighbors)
        return starts, neighbors

    def _grow(self, front: Ids, starts: Ids, neighbors: NDArray[Any], first_level: int) -> None:
        counts = self.world.allgather(len(front))
        self.cluster[front] = self.count + sum(counts[: self.world.rank]) + np.arange(len(front))
        self.depth[front], self.count = first_level, self.count + sum(counts)
        for level in range(first_level + 1, first_level + 1 + _LEVELS):
            if not self.world.reduce(len(front), max):
                break
            for turn in turns(self.world, len(front), max(1, directory.TURN_ROWS // 8)):
                nodes = front[turn]
                degree = starts[nodes + 1] - starts[nodes]
                ports = np.repeat(starts[nodes] + degree - np.cumsum(degree), degree) + np.arange(degree.sum())
                offers = neighbors[ports].astype(np.int64), np.repeat(self.cluster[nodes], degree)
                _accept(*self.home.send_home(*offers), level, self.cluster, self.depth)
            front = np.flatnonzero(self.depth == level)

    def _coarse_graph(self) -> orders.Orders | None:
        def joined(first: Ids | None, second: Ids | None) -> Ids | None:
            links = None if first is None or second is None else distinct(np.concatenate([first, second]))
            return links if links is not None and len(links) <= _LINKS_PER_CLUSTER * self.count else None

        links: Ids | None = np.zeros(0, np.int64)
        for _, edges in self.edge_turns():
            a, b = self.home.look_up(self.cluster, edges).T
            links = joined(links, (np.minimum(a, b) * self.count + np.maximum(a, b))[a != b])
        links = self.world.reduce(links, joined)
        if links is None:
            return None
        coarse = orders.Orders(np.column_stack(np.divmod(links, self.count)), self.count)
        return coarse if coarse.colors.max(initial=0) < orders.MAX_CLUSTER_COLORS else None

    @cached_property
    def precedence(self) -> Ids:
        """Nodes are coloured greedily in the order of this, then of their ids. With clusters, a sweep is too."""
        if self.coarse is None:
            return np.asarray(keyed_bits(1, self.ids) >> 1).astype(np.int64)
        turn = self.coarse.colors * self.count + orders.inverse(self.coarse.traversal[0])
        return np.asarray(turn[self.cluster] * (_UNREACHED + 1) + self.depth)


def whole_clusters(graph: graphs.Graph) -> Clusters:
    return graph.derived("clusters", lambda: Clusters(graph, World()))


def whole_colors(graph: graphs.Graph) -> Ids:
    """What the ranks work out together in `scatter`, for a process that holds the whole graph."""
    return graph.derived(
        "colors", lambda: orders.orders_of(graph).greedy(np.argsort(whole_clusters(graph).precedence, kind="stable"))
    )


def whole_sweep(graph: graphs.Graph) -> Ids:
    clusters = whole_clusters(graph)
    return np.argsort(whole_colors(graph) if clusters.coarse is None else clusters.precedence, kind="stable")
