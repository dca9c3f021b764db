"""Deals out a large general graph from slices of its edges, so that no rank ever holds it whole."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Graph, Ids
from relaxmpi.parallel import directory
from relaxmpi.parallel.clusters import Clusters, distinct
from relaxmpi.parallel.directory import route, turns
from relaxmpi.parallel.layout import narrow
from relaxmpi.parallel.lists import Share
from relaxmpi.parallel.orders import inverse, neighbor_lists
from relaxmpi.parallel.partition import Partition, cluster_owners
from relaxmpi.parallel.world import World
from relaxmpi.vector.native import native


@native
def _find(ids: Ids, bucket_starts: Ids, shift: int, wanted: Ids, places: Ids) -> None:
    for row in range(len(wanted)):
        low, high = bucket_starts[wanted[row] >> shift], bucket_starts[(wanted[row] >> shift) + 1]
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if ids[middle] <= wanted[row] else (low, middle)
        places[row] = low


class _Places:
    """Where each of some ascending ids stands. A search of them all would miss the cache at every step."""

    def __init__(self, ids: Ids) -> None:
        self.ids, top = ids, int(ids.max(initial=0))
        self.shift = (2 * top // max(1, len(ids))).bit_length()
        self.starts = np.searchsorted(ids, np.arange((top >> self.shift) + 2) << self.shift)

    def of(self, wanted: NDArray[Any]) -> Ids:
        places = np.empty(wanted.size, np.int64)
        _find(self.ids, self.starts, self.shift, wanted.astype(np.int64).reshape(-1), places)
        return places.reshape(wanted.shape)


@native
def _visit_ready(starts: Ids, neighbors: Ids, position: Ids, waiting: Ids, level: int, values: Ids, taken: Ids) -> int:
    """Give a value to each waiting node whose earlier neighbours all have one: `level`, or if negative a colour."""
    left = 0
    for node in waiting:
        ready = True
        for port in range(starts[node], starts[node + 1]):
            other = neighbors[port]
            if position[other] < position[node]:
                if values[other] < 0:
                    ready = False
                    break
                if level < 0 and values[other] < len(taken):
                    taken[values[other]] = node
        if not ready:
            waiting[left] = node
            left += 1
        elif level >= 0:
            values[node] = level
        else:
            color = 0
            while taken[color] == node:
                color += 1
            values[node] = color
    return left


def _listeners(edges: Ids, owner: Ids, mine: NDArray[np.bool_]) -> tuple[Ids, Ids]:
    """Each pair of another rank and an own node that it hears."""
    count, pairs = max(1, len(owner)), [np.zeros(0, np.int64)]
    for start in range(0, len(edges), directory.TURN_ROWS):
        rows = edges[start : start + directory.TURN_ROWS]
        cut = rows[mine[rows[:, 0]] != mine[rows[:, 1]]]
        node, ghost = np.where(mine[cut[:, :1]], cut, cut[:, ::-1]).T
        pairs.append(owner[ghost].astype(np.int64) * count + node)
    peers, nodes = np.divmod(distinct(np.concatenate(pairs)), count)
    return peers.astype(owner.dtype), narrow(nodes, count)


def _in_order(
    world: World, known_ids: _Places, owner: Ids, edges: Ids, position: Ids, *, coloring: bool
) -> NDArray[Any]:
    """For all known nodes, greedy colours in the order of `position`, or the exchanges that come before each."""
    ids = known_ids.ids
    mine, values = owner == world.rank, np.full(len(ids), -1, np.int32)
    peers, untold = _listeners(edges, owner, mine)
    starts, neighbors = neighbor_lists(edges, len(ids))
    waiting = inverse(position)
    waiting, taken = waiting[mine[waiting]], np.full(np.diff(starts).max(initial=0) + 1, -1)
    level = 0
    while world.reduce(len(waiting), max):
        waiting = waiting[
            : _visit_ready(starts, neighbors, position, waiting, -1 if coloring else level, values, taken)
        ]
        known = values[untold] >= 0
        told, to, untold, peers = untold[known], peers[known], untold[~known], peers[~known]
        for turn in turns(world, len(told)):
            heard, said = route(world, to[turn], ids[told[turn]], values[told[turn]])
            values[known_ids.of(heard)] = said
        level += 1
    return values


def _touching_edges(clusters: Clusters, owners: NDArray[Any], total: int) -> tuple[Ids, NDArray[Any]]:
    """The ids, ascending, and the rows of the edges that have an end on this rank."""
    id_parts, parts = [narrow(np.zeros(0), total)], [clusters.edges[:0].copy()]
    for first, edges in clusters.edge_turns():
        ends = clusters.home.look_up(owners, edges)
        cut = np.flatnonzero(ends[:, 0] != ends[:, 1])
        rows = np.concatenate([np.arange(len(edges)), cut])
        sent = narrow(rows + first, total), edges[rows].astype(clusters.edges.dtype)
        numbers, pairs = route(clusters.world, np.concatenate([ends[:, 0], ends[cut, 1]]), *sent)
        id_parts.append(numbers)
        parts.append(pairs)
    edge_ids, edges = np.concatenate(id_parts), np.concatenate(parts)
    del id_parts, parts
    order = np.argsort(edge_ids, kind="stable")
    return edge_ids[order], edges.take(order, axis=0)


def _ranked(keys: Ids) -> Ids:
    return narrow(inverse(np.argsort(keys, kind="stable")), len(keys))


def scatter(graph: Graph, schedule: str, partition: Partition, world: World) -> Share:
    """Collective."""
    clusters = Clusters(graph, world)
    owners = cluster_owners(clusters, partition, world.size).astype(np.int32)
    edge_ids, pairs = _touching_edges(clusters, owners, graph.num_edges)
    own = [route(world, owners[turn], clusters.ids[turn])[0] for turn in turns(world, len(owners))]
    ids = distinct(np.concatenate([pairs.reshape(-1), *own], dtype=pairs.dtype, casting="unsafe"))
    places = _Places(ids := ids.astype(np.int64))
    edges = np.empty(pairs.shape, narrow(ids[:0], len(ids)).dtype)
    for start in range(0, len(pairs), directory.TURN_ROWS):
        edges[start : start + directory.TURN_ROWS] = places.of(pairs[start : start + directory.TURN_ROWS])
    clustered = clusters.coarse is not None
    owner = clusters.home.look_up(owners, ids)
    position = _ranked(clusters.home.look_up(clusters.precedence, ids))
    del clusters, owners, pairs, own

    phase = np.zeros_like(owner)
    if schedule == "colored" or (schedule == "sweep" and not clustered):
        phase = _in_order(world, places, owner, edges, position, coloring=True)
    if not clustered:
        position = _ranked(phase)
    if schedule == "sweep":
        phase = _in_order(world, places, owner, edges, position, coloring=False)
    phases = world.reduce(int(phase.max(initial=0)), max) + 1
    return Share(graph.shape, graph.edge_starts, phases, ids, owner, phase, position, edge_ids, edges, ())
