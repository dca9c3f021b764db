"""Clusters of a graph that no rank holds whole. They order and partition it, and are the same on any ranks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model import graph as graphs
from relaxmpi.model.graph import Ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.parallel import directory, orders
from relaxmpi.parallel.directory import Directory, turns
from relaxmpi.parallel.indexing import AHEAD, distinct, inverse, narrow_type, stable_order, starts_of, taken, unsigned
from relaxmpi.parallel.orders import prefetch_list
from relaxmpi.parallel.world import World
from relaxmpi.vector.keyed import keyed_bits, keyed_uniform
from relaxmpi.vector.native import native, prefetch

_LEVELS = 100  # of one breadth-first growth; what it does not reach gets denser seeds
_UNREACHED = 255  # the greatest depth
_CLUSTER_BITS = 55  # a claim on a node has the depth above these
_LINKS_PER_CLUSTER = 16  # with more, the graph has no locality that clusters could use


def is_large(graph: graphs.Graph) -> bool:
    return not isinstance(graph, Lattice) and graph.num_nodes + graph.num_edges > graphs.LARGE


@native
def _append(places: Ids, others: Ids, cursors: Ids, neighbors: Ids) -> None:
    last = len(places) - 1
    for row in range(len(places)):
        prefetch(cursors, places[min(row + 2 * AHEAD, last)])
        prefetch(neighbors, cursors[places[min(row + AHEAD, last)]])
        neighbors[cursors[places[row]]] = others[row]
        cursors[places[row]] += 1


@native
def _offer(starts: Ids, neighbors: Ids, nodes: Ids, clusters: Ids, targets: Ids, offers: Ids) -> None:
    row = 0
    for place in range(len(nodes)):
        prefetch_list(starts, neighbors, nodes, place)
        node = nodes[place]
        for port in range(starts[node], starts[node + 1]):
            targets[row], offers[row] = neighbors[port], clusters[place]
            row += 1


@native
def _accept(places: Ids, offers: Ids, level: int, claims: Ids) -> None:
    """The least offer of the earliest level wins, so the order of arrival does not matter."""
    for row in range(len(places)):
        prefetch(claims, places[min(row + 2 * AHEAD, len(places) - 1)])
        claims[places[row]] = min(claims[places[row]], level << _CLUSTER_BITS | offers[row])


def _depths(claims: Ids) -> NDArray[np.uint8]:
    return np.right_shift(claims, _CLUSTER_BITS, out=np.empty(len(claims), np.uint8), casting="unsafe")


def _clusters(claims: Ids) -> Ids:
    return claims & (1 << _CLUSTER_BITS) - 1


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
            self.edges = np.empty((mine.count, 2), self.home.id_type)
            for start in range(0, mine.count, directory.TURN_ROWS):
                rows = slice(mine.start + start, min(mine.start + start + directory.TURN_ROWS, mine.stop))
                read = graphs.checked_edges(graph.edge_source.read((rows,)), graph.num_nodes, rows.start)
                self.edges[start : start + len(read)] = read
                graph.edge_source.release()
        self.count = 0
        claims = np.full(self.home.count, _UNREACHED << _CLUSTER_BITS)
        starts, neighbors = self._lists()
        degree, draws = np.diff(starts), keyed_uniform(self.ids)
        for spacing in (orders.CLUSTER_NODES, max(2, orders.CLUSTER_NODES // 16)):
            seeds = np.flatnonzero((draws * spacing < 1) & (degree > 0) & (_depths(claims) == _UNREACHED))
            self._grow(seeds, claims, (starts, neighbors), 0 if spacing == orders.CLUSTER_NODES else _LEVELS + 1)
        self.cluster, self.depth = _clusters(claims), _depths(claims)
        del neighbors, claims, draws
        left = self.depth == _UNREACHED  # in small components
        if world.reduce(bool(left.any()), max):
            self.cluster[left] = self.count + self.ids[left] // orders.CLUSTER_NODES
            self.count += -(-graph.num_nodes // orders.CLUSTER_NODES)
        self.work = world.reduce(np.bincount(self.cluster, 1 + degree, self.count).astype(np.int64), np.add)
        self.coarse = self._coarse_graph()

    def edge_turns(self) -> Iterator[tuple[int, Ids]]:
        """The first id and the rows of each part of this rank's slice."""
        for turn in turns(self.world, len(self.edges), directory.TURN_ROWS // 2):
            yield self.first_edge + turn.start, self.edges[turn]

    def reader(self, by_node: NDArray[Any]) -> Callable[[Ids], NDArray[Any]]:
        """Looks nodes up in an array that lies at their homes. If it is smaller than a slice, each rank gets all."""
        if self.world.reduce(by_node.nbytes * self.world.size <= self.edges.nbytes, min):
            return partial(taken, np.concatenate(self.world.allgather(by_node)))
        return partial(self.home.look_up, by_node)

    def _lists(self) -> tuple[Ids, Ids]:
        degree, ports = np.zeros(self.home.count, np.int64), []
        for _, edges in self.edge_turns():
            others = np.column_stack([edges[:, 1], edges[:, 0]]).reshape(-1)
            ports.append(self.home.send_home(edges.reshape(-1), others))
            np.add.at(degree, ports[-1][0], 1)
        starts = starts_of(degree, narrow_type(degree.sum()))
        neighbors, cursors = np.empty(starts[-1], self.edges.dtype), starts.copy()
        while ports:
            _append(*unsigned(*ports.pop(), cursors, neighbors))
        return starts, neighbors

    def _grow(self, front: Ids, claims: Ids, lists: tuple[Ids, Ids], first_level: int) -> None:
        counts, starts = self.world.allgather(len(front)), lists[0]
        first = self.count + sum(counts[: self.world.rank])
        claims[front] = first_level << _CLUSTER_BITS | first + np.arange(len(front))
        self.count += sum(counts)
        for level in range(first_level + 1, first_level + 1 + _LEVELS):
            if not self.world.reduce(len(front), max):
                break
            for turn in turns(self.world, len(front), max(1, directory.TURN_ROWS // 8)):
                nodes = front[turn]
                targets, offers = np.empty((2, (starts[nodes + 1] - starts[nodes]).sum()), self.home.id_type)
                _offer(*unsigned(*lists), nodes, _clusters(claims[nodes]), targets, offers)
                _accept(*unsigned(*self.home.send_home(targets, offers)), level, claims)
            front = np.flatnonzero(_depths(claims) == level)

    def _coarse_graph(self) -> orders.Orders | None:
        def joined(first: Ids | None, second: Ids | None) -> Ids | None:
            links = None if first is None or second is None else distinct(np.concatenate([first, second]))
            return links if links is not None and len(links) <= _LINKS_PER_CLUSTER * self.count else None

        links: Ids | None = np.zeros(0, np.int64)
        cluster_of = self.reader(self.cluster.astype(np.min_scalar_type(self.count)))
        for _, edges in self.edge_turns():
            ends = cluster_of(edges)
            a, b = ends.compress(ends[:, 0] != ends[:, 1], axis=0).astype(np.int64).T
            links = joined(links, np.minimum(a, b) * self.count + np.maximum(a, b))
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
        turn = self.coarse.colors * self.count + inverse(self.coarse.breadth_first)
        return np.asarray(turn[self.cluster] * (_UNREACHED + 1) + self.depth)


def whole_clusters(graph: graphs.Graph) -> Clusters:
    def grown() -> Clusters:
        clusters = Clusters(graph, World())
        del clusters.edges  # which only dealing them out needs
        return clusters

    return graph.derived("clusters", grown)


def whole_colors(graph: graphs.Graph) -> Ids:
    """What the ranks work out together in `scatter`, for a process that holds the whole graph."""
    return graph.derived(
        "colors", lambda: orders.orders_of(graph).greedy(stable_order(whole_clusters(graph).precedence))
    )


def whole_sweep(graph: graphs.Graph) -> Ids:
    clusters = whole_clusters(graph)
    return stable_order(whole_colors(graph) if clusters.coarse is None else clusters.precedence)
