"""An order in which to eliminate nodes so that the tables stay small."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.parallel.indexing import inverse
from relaxmpi.parallel.orders import Orders, orders_of
from relaxmpi.solvers.network import Network
from relaxmpi.vector.native import native

TABLE_CAP = 1 << 25  # entries of the largest table; all tables together may have `_TABLES` times as many
_TABLES = 8
_FIRST_TRIAL = 400  # nodes
_WIDEST = 40  # neighbours; with two labels or more each, a table over more fits no memory
_SIZE, _DEGREE, _LIST = range(3)  # columns of `nodes`. A node that has gone has size 0
_NEIGHBOR, _NEXT = range(2)  # columns of `links`, whose row 0 ends each list and counts the rows in use
_BITS, _LAST_RANK = 26, 2**63 - 1  # of a node's number, and of its table's entries, in a rank
_NO_ROOM = -1.0
_LEAST_FILL, _GIVEN, _SMALLEST_TABLE = range(3)  # ways to choose the next node
_WORTH_ANOTHER = 1 << 22  # entries of all tables, above which the last way is tried too


class Order(NamedTuple):
    """At turn t, `nodes[t]` goes. Its neighbours then are those of the turns `scopes[starts[t] : starts[t + 1]]`."""

    nodes: Ids
    starts: Ids
    scopes: Ids


@native
def _slot(one: int, other: int, pairs: Ids) -> int:
    """Where a hash table has this pair, or else 0."""
    key = (min(one, other) << _BITS) + max(one, other)
    slot = (key * 0x2545F4914F6CDD1D >> 32) & (len(pairs) - 1)
    while pairs[slot] != 0 and pairs[slot] != key:
        slot = (slot + 1) & (len(pairs) - 1)
    return slot


@native
def _link(one: int, other: int, nodes: Ids, links: Ids, pairs: Ids) -> None:
    slot = _slot(one, other, pairs)
    if pairs[slot] == 0:
        pairs[slot] = (min(one, other) << _BITS) + max(one, other)
        for node in (one, other):
            row = links[0, _NEXT] = links[0, _NEXT] + 1
            links[row, _NEIGHBOR], links[row, _NEXT] = one + other - node, nodes[node, _LIST]
            nodes[node, _LIST], nodes[node, _DEGREE] = row, nodes[node, _DEGREE] + 1


@native
def _list_neighbors(node: int, nodes: Ids, links: Ids, into: Ids, place: int) -> float:
    """Returns the entries of the node's table. Neighbours that have gone leave its list."""
    if nodes[node, _DEGREE] > _WIDEST:
        return math.inf
    entries, row, nodes[node, _LIST] = float(nodes[node, _SIZE]), nodes[node, _LIST], 0
    while row:
        other, following = links[row, _NEIGHBOR], links[row, _NEXT]
        if nodes[other, _SIZE]:
            links[row, _NEXT], nodes[node, _LIST], into[place] = nodes[node, _LIST], row, other
            entries, place = entries * nodes[other, _SIZE], place + 1
        row = following
    return entries


@native
def _eliminate(
    edges: Ids, way: int, cap: float, most: float,
    order: Ids, starts: Ids, scopes: Ids, nodes: Ids, links: Ids, pairs: Ids, ranks: Ids, changed: Ids,
) -> float:  # fmt: skip
    """Follows `order`, or writes a greedy one. Returns the entries of all tables, infinite past a limit.

    `ranks` is a tournament, whose place 1 has the least rank. `changed` lists all nodes at first.
    """
    for edge in range(len(edges)):
        _link(edges[edge, 0], edges[edge, 1], nodes, links, pairs)
    work, count = 0.0, len(order)
    for turn in range(len(order)):
        start = starts[turn]
        if links[0, _NEXT] + _WIDEST * _WIDEST >= len(links):
            return _NO_ROOM
        for place in range(count if way != _GIVEN else 0):
            node, rank = changed[place], _LAST_RANK
            entries = _list_neighbors(node, nodes, links, scopes, start) if nodes[node, _SIZE] else math.inf
            if entries <= cap:
                fill = 0
                for one in range(start, start + nodes[node, _DEGREE] * (way == _LEAST_FILL)):
                    for other in range(start, one):
                        fill += pairs[_slot(scopes[one], scopes[other], pairs)] == 0
                rank = (((fill << _BITS) + int(min(entries, 2.0**_BITS - 1))) << _BITS) + node
            match = len(order) + node
            while match:
                ranks[match], rank, match = rank, min(rank, ranks[match ^ 1]), match >> 1
        if way != _GIVEN:
            if ranks[1] == _LAST_RANK:
                return math.inf
            order[turn] = ranks[1] & ((1 << _BITS) - 1)
        node = order[turn]
        entries = _list_neighbors(node, nodes, links, scopes, start)
        work += entries
        if entries > cap or work > most:
            return math.inf
        count, starts[turn + 1] = nodes[node, _DEGREE] + 1, start + nodes[node, _DEGREE]
        nodes[node, _SIZE], changed[count - 1] = 0, node
        for one in range(start, starts[turn + 1]):
            changed[one - start] = scopes[one]
            nodes[scopes[one], _DEGREE] -= 1
            for other in range(start, one):
                _link(scopes[one], scopes[other], nodes, links, pairs)
    return work


def _tried(edges: Ids, sizes: Ids, way: int, given: Ids, cap: int, most: float) -> tuple[float, Order]:
    """Its scopes are still nodes, in no order."""
    n, work, room = len(sizes), _NO_ROOM, 1 << (4 * len(edges) + 2 * _WIDEST**2).bit_length()
    while work == _NO_ROOM:
        order = Order(given.copy(), np.zeros(n + 1, np.int64), np.empty(room, np.int64))
        nodes, links, pairs = np.zeros((n, 3), np.int64), np.zeros((room, 2), np.int64), np.zeros(room, np.int64)
        nodes[:, _SIZE], ranks = sizes, np.full(2 * n + 2, _LAST_RANK)
        work = _eliminate(edges, way, float(cap), most, *order, nodes, links, pairs, ranks, np.arange(n))
        room *= 4
    return work, order


def elimination_order(network: Network, sets: NDArray[Any], cap: int = TABLE_CAP) -> Order | None:
    """The nodes with several labels, in the best of a few orders. None if all need too large a table.

    Growing parts of the graph are tried first, so that a large, wide graph is refused after a look at a corner.
    """
    counts, edges = sets.sum(axis=1), network.graph.edges()
    if counts.min(initial=2) > 1:
        open_nodes = orders_of(network.graph).traversal[0]
    else:
        edges = edges[(counts[edges] > 1).all(axis=1)]
        visited = Orders(edges, network.num_nodes).traversal[0]
        open_nodes = visited[counts[visited] > 1]
    trial = _FIRST_TRIAL
    while True:
        part = open_nodes[:trial] if 2 * trial < len(open_nodes) else open_nodes
        ids, places = np.sort(part), np.full(network.num_nodes, -1)
        places[ids] = np.arange(len(ids))
        inside = places.take(edges)
        inside = inside[np.minimum(*inside.T) >= 0]
        least, order = float(_TABLES * cap), None
        for way in (_LEAST_FILL, _GIVEN, _SMALLEST_TABLE):
            if order is None or (part is open_nodes and (way == _GIVEN or least > _WORTH_ANOTHER)):
                work, tried = _tried(inside, counts[ids], way, places[part], cap, least)
                if work < least or (work == least and (order is None or tried.nodes.tolist() < order.nodes.tolist())):
                    least, order = work, tried
        if order is None:
            return None
        if part is open_nodes:
            turns = inverse(order.nodes)[order.scopes[: order.starts[-1]]]
            bases = np.repeat(np.arange(len(ids)) << _BITS, np.diff(order.starts))
            return Order(ids[order.nodes], order.starts, np.sort(bases + turns) - bases)
        trial *= 5
