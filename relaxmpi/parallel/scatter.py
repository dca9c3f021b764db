"""Deals out a large general graph from slices of its edges, so that no rank ever holds it whole."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Graph, Ids
from relaxmpi.parallel import directory
from relaxmpi.parallel.clusters import Clusters
from relaxmpi.parallel.directory import Directory, route, turns
from relaxmpi.parallel.indexing import (
    AHEAD,
    counts_of,
    distinct,
    inverse,
    narrow,
    narrow_type,
    stable_order,
    starts_of,
    taken,
    unsigned,
)
from relaxmpi.parallel.lists import Share
from relaxmpi.parallel.orders import neighbor_lists
from relaxmpi.parallel.partition import Partition, cluster_owners
from relaxmpi.parallel.world import World
from relaxmpi.vector.native import native, prefetch

_PROBES = 3  # steps along a bucket that are taken without a branch


@native
def _find(table: Ids, bucket_starts: Ids, shift: int, wanted: Ids, numbers: Ids) -> None:
    last = len(wanted) - 1
    for row in range(len(wanted)):
        prefetch(bucket_starts, wanted[min(row + 2 * AHEAD, last)] >> shift)
        prefetch(table, bucket_starts[wanted[min(row + AHEAD, last)] >> shift])
        low = np.int64(bucket_starts[wanted[row] >> shift])
        for _ in range(_PROBES):
            low += table[low, 0] < wanted[row]
        if table[low, 0] != wanted[row]:
            high = np.int64(bucket_starts[(wanted[row] >> shift) + 1])
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if table[middle, 0] <= wanted[row] else (low, middle)
        numbers[row] = table[low, 1]


class _Numbering:
    """A number for each of some ascending ids. A search of them all would miss the cache at every step."""

    def __init__(self, ids: Ids, numbers: Ids) -> None:
        self.table, top = np.column_stack([ids, numbers]), int(ids.max(initial=0))
        self.shift = (top // max(1, len(ids))).bit_length()
        self.starts = starts_of(counts_of(ids >> self.shift, (top >> self.shift) + 1), narrow_type(len(ids)))

    def of(self, wanted: NDArray[Any]) -> Ids:
        numbers = np.empty(wanted.shape, self.starts.dtype)
        _find(*unsigned(self.table, self.starts), self.shift, *unsigned(wanted.reshape(-1)), numbers.reshape(-1))
        return numbers


@native
def _visit_ready(starts: Ids, neighbors: Ids, position: Ids, waiting: Ids, level: int, values: Ids, marks: Ids) -> int:
    """Give a value to each waiting node whose earlier neighbours all have one: `level`, or if negative a colour.

    A row of `waiting` has a node, and the neighbour that it last waited for or else itself.
    """
    left, last = 0, len(waiting) - 1
    for row in range(len(waiting)):
        prefetch(values, waiting[min(row + 2 * AHEAD, last), 1])
        prefetch(starts, waiting[min(row + 2 * AHEAD, last), 0])
        soon = waiting[min(row + AHEAD, last)]
        if soon[0] == soon[1] or values[soon[1]] >= 0:
            prefetch(neighbors, starts[soon[0]])
        node, awaited = waiting[row, 0], waiting[row, 1]
        if awaited == node or values[awaited] >= 0:
            awaited = node
            for port in range(starts[node], starts[node + 1]):
                other = neighbors[port]
                earlier, value = position[other] < position[node], values[other]
                awaited = other if earlier & (value < 0) else awaited
                marks[min(value + 1, len(marks) - 1) * earlier] = node
        if awaited != node:
            waiting[left, 0], waiting[left, 1] = node, awaited
            left += 1
        elif level >= 0:
            values[node] = level
        else:
            color = 0
            while marks[color + 1] == node:
                color += 1
            values[node] = color
    return left


def _listeners(edges: Ids, owner: Ids, mine: NDArray[np.bool_]) -> tuple[Ids, Ids]:
    """Each pair of another rank and an own node that it hears."""
    count, pairs = max(1, len(owner)), [np.zeros(0, np.int64)]
    for start in range(0, len(edges), directory.TURN_ROWS):
        rows = edges[start : start + directory.TURN_ROWS]
        cut = rows.compress(np.not_equal(*taken(mine, rows).T), axis=0)
        node, ghost = np.where(mine[cut[:, :1]], cut, cut[:, ::-1]).T
        pairs.append(owner[ghost].astype(np.int64) * count + node)
    peers, nodes = np.divmod(distinct(np.concatenate(pairs)), count)
    return peers.astype(owner.dtype), narrow(nodes, count)


class _Front:
    """Takes the known nodes of all ranks in the order of a position, each once its earlier neighbours are done."""

    def __init__(self, world: World, ids: Ids, numbering: _Numbering, owner: Ids, edges: Ids) -> None:
        self.world, self.ids, self.numbering, self.mine = world, ids, numbering, owner == world.rank
        self.listeners = _listeners(edges, owner, self.mine)
        self.lists = neighbor_lists(edges, len(ids))

    def values(self, position: Ids, *, coloring: bool) -> NDArray[Any]:
        """Collective. Greedy colours, or the number of exchanges that come before each node."""
        world, values, (peers, untold) = self.world, np.full(len(self.ids), -1, np.int32), self.listeners
        order = inverse(position, position.dtype)
        waiting = order[taken(self.mine, order)].repeat(2).reshape(-1, 2)
        marks, level = np.full(np.diff(self.lists[0]).max(initial=0) + 3, -1), 0  # by colour plus one
        while world.reduce(len(waiting), max):
            left = _visit_ready(*unsigned(*self.lists, position, waiting), -1 if coloring else level, values, marks)
            waiting, known = waiting[:left], taken(values, untold) >= 0
            told, to, untold, peers = (column.compress(kept) for kept in (known, ~known) for column in (untold, peers))
            for turn in turns(world, len(told)):
                heard, said = route(world, to[turn], self.ids[told[turn]], values[told[turn]])
                values[self.numbering.of(heard)] = said
            level += 1
        return values


def _touching_edges(
    clusters: Clusters, owner_of: Callable[[Ids], NDArray[Any]], total: int
) -> tuple[Ids, NDArray[Any]]:
    """The ids, ascending, and the rows of the edges that have an end on this rank."""
    parts = [(narrow(np.zeros(0), total), clusters.edges[:0].copy())]
    slices = np.arange(1, clusters.world.size) * Directory(clusters.world, total).share
    for first, edges in clusters.edge_turns():
        ranks, sent = owner_of(edges), np.ones(edges.shape, np.bool_)
        sent[:, 1] = ranks[:, 0] != ranks[:, 1]
        rows = (ends := np.flatnonzero(sent)) >> 1
        ids, pairs = route(clusters.world, ranks.take(ends), narrow(rows + first, total), taken(edges, rows))
        senders = np.unique(np.searchsorted(ids, slices))
        parts += zip(np.split(ids, senders), np.split(pairs, senders), strict=True)
    parts.sort(key=lambda part: part[0][:1].tolist())  # each is a stretch of one rank's slice
    return np.concatenate([ids for ids, _ in parts]), np.concatenate([pairs for _, pairs in parts])


def _ranked(keys: Ids) -> Ids:
    return inverse(stable_order(keys), narrow_type(len(keys)))


def scatter(graph: Graph, schedule: str, partition: Partition, world: World) -> Share:
    """Collective."""
    clusters = Clusters(graph, world)
    home, clustered = clusters.home, clusters.coarse is not None
    owners = cluster_owners(clusters, partition, world.size).astype(np.min_scalar_type(world.size))
    owner_of = clusters.reader(owners)
    edge_ids, pairs = _touching_edges(clusters, owner_of, graph.num_edges)
    own = [route(world, owners[turn], clusters.ids[turn])[0] for turn in turns(world, len(owners))]
    ids = distinct(np.concatenate([pairs.reshape(-1), *own], dtype=pairs.dtype))
    position = _ranked(home.look_up(clusters.precedence, ids))
    straight = np.arange(len(ids), dtype=position.dtype)
    # Nodes in clusters are numbered by position, which puts neighbours close in memory from here on.
    numbering = _Numbering(ids, position if clustered else straight)
    if clustered:
        ids, position = taken(ids, inverse(position, position.dtype)), straight
    edges, owner = numbering.of(pairs), owner_of(ids)
    del clusters, owners, owner_of, pairs, own, straight

    phase: NDArray[Any] = np.zeros(len(ids), np.int32)
    if schedule != "lockstep":
        front = _Front(world, ids, numbering, owner, edges)
        if schedule == "colored" or not clustered:
            phase = front.values(position, coloring=True)
    if not clustered:
        position = _ranked(phase)
    if schedule == "sweep":
        phase = front.values(position, coloring=False)
    phases = world.reduce(int(phase.max(initial=0)), max) + 1
    per_node = ids.astype(np.int64), owner, phase, inverse(position, position.dtype)
    return Share(graph.shape, graph.edge_starts, phases, *per_node, edge_ids, edges, ())
