"""Changes of many labels at once, on one rank: the best labels of a forest of nodes, and the best of two labelings."""

from __future__ import annotations

import math

import numpy as np

from relaxmpi.model.graph import Ids
from relaxmpi.solvers.fusion import gaining
from relaxmpi.solvers.local_search import Stream, uniform
from relaxmpi.solvers.network import FACTOR, NODE, STRIDE, Network, Reals, Tables, cost_at, row_start
from relaxmpi.vector.native import native

_ORDER, _STATUS, _UP, _PARENT, _PARENT_STRIDE = range(5)  # rows of `forest`
_NEW, _QUEUED, _JOINED, _LEFT_OUT = range(4)


@native
def _grow(tables: Tables, forest: Ids, pool: Ids, state: Stream) -> int:
    """Take nodes at random from the rim of a growing tree, if they close no cycle. Returns how many joined."""
    _, _, firsts, members, starts, ports = tables
    n, count = forest.shape[1], 0
    first = int(uniform(state) * n)
    for node in range(n):
        forest[_STATUS, node] = _NEW
    for shift in range(n):
        pool[0] = (first + shift) % n
        waiting = 1 if forest[_STATUS, pool[0]] == _NEW else 0
        while waiting:
            place = int(uniform(state) * waiting)
            node, waiting = pool[place], waiting - 1
            pool[place], links, forest[_UP, node] = pool[waiting], 0, -1
            for port in range(starts[node], starts[node + 1]):
                for seat in range(firsts[ports[port, FACTOR]], firsts[ports[port, FACTOR] + 1]):
                    if forest[_STATUS, members[seat, NODE]] == _JOINED:
                        links, forest[_UP, node] = links + 1, port
                        forest[_PARENT, node], forest[_PARENT_STRIDE, node] = members[seat, NODE], members[seat, STRIDE]
            forest[_STATUS, node] = _JOINED if links <= 1 else _LEFT_OUT
            if links <= 1:
                forest[_ORDER, count], count = node, count + 1
                for port in range(starts[node], starts[node + 1]):
                    for seat in range(firsts[ports[port, FACTOR]], firsts[ports[port, FACTOR] + 1]):
                        if forest[_STATUS, members[seat, NODE]] == _NEW:
                            forest[_STATUS, members[seat, NODE]], pool[waiting] = _QUEUED, members[seat, NODE]
                            waiting += 1
    return count


@native
def _leaves_forest(tables: Tables, port: int, forest: Ids) -> bool:
    """Whether all other members of the port's factor keep their labels."""
    _, _, firsts, members, _, ports = tables
    joined = 0
    for seat in range(firsts[ports[port, FACTOR]], firsts[ports[port, FACTOR] + 1]):
        joined += forest[_STATUS, members[seat, NODE]] == _JOINED
    return joined == 1


@native
def _tree_moves(
    unary: Reals, entries: Reals, weights: Reals, firsts: Ids, members: Ids, starts: Ids, ports: Ids,
    labels: Ids, costs: Reals, forest: Ids, pool: Ids, penalty: float, temperatures: Reals, state: Stream,
) -> int:  # fmt: skip
    tables, m, work = (entries, weights, firsts, members, starts, ports), costs.shape[1], 0
    for move in range(len(temperatures)):
        count = _grow(tables, forest, pool, state)
        work += 16 * len(ports)
        for place in range(count):
            node = forest[_ORDER, place]
            for label in range(m):
                costs[node, label] = unary[node, label]
                if temperatures[move] > 0 and costs[node, label] < math.inf:
                    costs[node, label] += temperatures[move] * math.log(-math.log(uniform(state)))
                    work += 16
            for port in range(starts[node], starts[node + 1]):
                if _leaves_forest(tables, port, forest):
                    start, work = row_start(tables, port, labels), work + m
                    for label in range(m):
                        costs[node, label] += cost_at(tables, port, start + label * ports[port, STRIDE], penalty)
        for place in range(count - 1, -1, -1):
            node = forest[_ORDER, place]
            port, parent, stride = forest[_UP, node], forest[_PARENT, node], forest[_PARENT_STRIDE, node]
            if port >= 0:
                start = row_start(tables, port, labels) - labels[parent] * stride
                for theirs in range(m):
                    if costs[parent, theirs] < math.inf:
                        least, work = math.inf, work + m
                        for label in range(m):
                            position = start + theirs * stride + label * ports[port, STRIDE]
                            least = min(least, costs[node, label] + cost_at(tables, port, position, penalty))
                        costs[parent, theirs] += least
        for place in range(count):
            node = forest[_ORDER, place]
            port, chosen = forest[_UP, node], labels[node]
            if port >= 0:
                start = row_start(tables, port, labels)
                for label in range(m):
                    costs[node, label] += cost_at(tables, port, start + label * ports[port, STRIDE], penalty)
            for label in range(m):
                if costs[node, label] < costs[node, chosen]:
                    chosen = label
            labels[node] = chosen
    return work


def tree_moves(network: Network, labels: Ids, temperatures: Reals, penalty: float, state: Stream) -> tuple[Ids, int]:
    """Per temperature, relabel a random forest at its best, under Gumbel noise of that size. Also gives the work."""
    moved, n = labels.copy(), network.num_nodes
    scratch = np.empty(network.unary.shape), np.zeros((_PARENT_STRIDE + 1, n), np.int64), np.empty(n, np.int64)
    return moved, _tree_moves(network.unary, *network.tables, moved, *scratch, penalty, temperatures, state)


@native
def _gains(
    unary: Reals, entries: Reals, weights: Reals, firsts: Ids, members: Ids, starts: Ids, ports: Ids,
    labels: Ids, rival: Ids, differing: Ids, gains: Reals,
) -> None:  # fmt: skip
    tables = (entries, weights, firsts, members, starts, ports)
    for place in range(len(differing)):
        node = differing[place]
        gains[place, 1] = unary[node, labels[node]] - unary[node, rival[node]]
        for port in range(starts[node], starts[node + 1]):
            sharers = 0
            for seat in range(firsts[ports[port, FACTOR]], firsts[ports[port, FACTOR] + 1]):
                sharers += labels[members[seat, NODE]] != rival[members[seat, NODE]]
            for sign, chosen in ((1.0, labels), (-1.0, rival)):
                position = row_start(tables, port, chosen) + chosen[node] * ports[port, STRIDE]
                cost = cost_at(tables, port, position, math.inf)
                gains[place, int(cost < math.inf)] += sign * (cost if cost < math.inf else 1.0) / sharers


def fused(network: Network, labels: Ids, rival: Ids) -> Ids:
    """Of two labelings that every node allows."""
    differing, result = np.flatnonzero(labels != rival), labels.copy()
    gains = np.zeros((len(differing), 2))
    _gains(network.unary, *network.tables, labels, rival, differing, gains)
    taken = differing[gaining(network.graph, differing, gains)]
    result[taken] = rival[taken]
    return result
