"""A minimum cut by incremental breadth-first search (Goldberg, Hed, Kaplan, Tarjan and Werneck 2011).

A forest grows from the source and one from the sink, a level at a time. Where they touch, flow is sent from root to
root, and the forests are repaired so that their paths stay shortest.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.solvers.network import Reals
from relaxmpi.vector.native import native

Ints = NDArray[np.int32]
Places = NDArray[np.uint32]  # unsigned, so that indexing needs no test for a negative number
_HEAD, _ARC = range(2)  # columns of `ports`. Arc 2e runs along edge e, and arc 2e + 1 against it
_LEVEL, _PARENT, _WAY, _WAITS = range(4)  # columns of `nodes`. Levels are negative in the sink's forest, 0 in neither
_ORPHANS, _LOST, _NEXT, _BUCKET, _FRONT = range(5)  # rows of `lists`; there is a front for each forest
_TOP, _FIRST, _LAST = range(3)  # columns of `fronts`
_ROOT, _NONE = -1, -2
_ADRIFT = 1 << 30  # the level of a node that has lost its own
_EVENING_SWEEPS, _SAMPLE, _FAINT = 2, 1000, 1e-100


@native
def _wait(node: int, sink: int, nodes: Ints, lists: Places, fronts: Ids) -> None:
    if not nodes[node, _WAITS] & (1 + sink):
        nodes[node, _WAITS] |= 1 + sink
        last = fronts[sink, _LAST]
        lists[_FRONT + sink, last] = node
        fronts[sink, _LAST] = last + 1 if last < len(nodes) else 0


@native
def _adopt(
    orphans: int, sink: int, starts: Places, ports: Places, room: Reals, nodes: Ints, lists: Places, fronts: Ids
) -> None:
    """Orphans take another parent of the same level. Those that find none get their new levels breadth first."""
    sign, lost, top = 1 - 2 * sink, 0, fronts[sink, _TOP]
    while orphans:
        orphans -= 1
        node = lists[_ORPHANS, orphans]
        wanted, children = nodes[node, _LEVEL] - sign, orphans
        for port in range(starts[node], starts[node + 1]):
            other, way = ports[port, _HEAD], ports[port, _ARC] ^ sink ^ 1
            if nodes[other, _LEVEL] == wanted and wanted != 0 and room[way] > 0:
                nodes[node, _PARENT], nodes[node, _WAY] = other, way
                break
            if nodes[other, _PARENT] == node and nodes[other, _WAY] == way ^ 1:
                lists[_ORPHANS, children] = other
                children += 1
        if nodes[node, _PARENT] == _NONE:
            for place in range(orphans, children):
                nodes[lists[_ORPHANS, place], _PARENT] = _NONE
            nodes[node, _LEVEL], lists[_LOST, lost] = sign * _ADRIFT, node
            orphans, lost = children, lost + 1
    level, highest = top + 1, 0
    for place in range(lost):
        node, nearest = lists[_LOST, place], top
        for port in range(starts[node], starts[node + 1]):
            other, way = ports[port, _HEAD], ports[port, _ARC] ^ sink ^ 1
            if 0 < sign * nodes[other, _LEVEL] < nearest and room[way] > 0:
                nearest, nodes[node, _PARENT], nodes[node, _WAY] = sign * nodes[other, _LEVEL], other, way
        if nearest < top:
            lists[_NEXT, node], lists[_BUCKET, nearest + 1] = lists[_BUCKET, nearest + 1], node + 1
            level, highest = min(level, nearest + 1), max(highest, nearest + 1)
    done = reached = 0
    while level <= highest or done < reached:
        while lists[_BUCKET, level]:
            node = np.uint32(lists[_BUCKET, level] - 1)
            lists[_BUCKET, level] = lists[_NEXT, node]
            if nodes[node, _LEVEL] == sign * _ADRIFT:
                nodes[node, _LEVEL], lists[_ORPHANS, reached] = sign * level, node
                reached += 1
        first, done = done, reached
        for place in range(first, done if level < top and reached < lost else first):
            node = lists[_ORPHANS, place]
            for port in range(starts[node], starts[node + 1]):
                other, way = ports[port, _HEAD], ports[port, _ARC] ^ sink
                if nodes[other, _LEVEL] == sign * _ADRIFT and room[way] > 0:
                    nodes[other, _LEVEL], nodes[other, _PARENT], nodes[other, _WAY] = sign * (level + 1), node, way
                    lists[_ORPHANS, reached] = other
                    reached += 1
        level += 1
    for place in range(lost):
        node = lists[_LOST, place]
        if nodes[node, _LEVEL] == sign * _ADRIFT:
            nodes[node, _LEVEL] = 0
        elif nodes[node, _LEVEL] == sign * top:
            _wait(node, sink, nodes, lists, fronts)


@native
def _most_flow(node: Any, room: Reals, excess: Reals, nodes: Ints) -> float:
    flow = math.inf
    while nodes[node, _PARENT] >= 0:
        node, flow = np.uint32(nodes[node, _PARENT]), min(flow, room[np.uint32(nodes[node, _WAY])])
    return float(min(flow, abs(excess[node])))


@native
def _send(node: Any, flow: float, room: Reals, excess: Reals, nodes: Ints, lists: Places) -> int:
    """Between a node and its root. Returns how many orphans that makes."""
    orphans, parent = 0, 0
    while parent >= 0:
        parent, way = nodes[node, _PARENT], np.uint32(nodes[node, _WAY])
        if parent >= 0:
            room[way ^ 1] += flow
            left = room[way] = room[way] - flow
        else:
            left = excess[node] = excess[node] - nodes[node, _LEVEL] * flow
        if left == 0:
            nodes[node, _PARENT], lists[_ORPHANS, orphans] = _NONE, node
            orphans += 1
        node = np.uint32(parent)
    return orphans


@native
def _flow(starts: Places, ports: Places, room: Reals, excess: Reals, nodes: Ints, lists: Places, fronts: Ids) -> None:
    for node in range(len(nodes)):
        level = int(excess[node] > 0) - int(excess[node] < 0)
        nodes[node, _LEVEL], nodes[node, _PARENT], nodes[node, _WAITS] = level, _ROOT, 0
        if level:
            _wait(np.uint32(node), int(level < 0), nodes, lists, fronts)
    while fronts[1, _FIRST] != fronts[1, _LAST]:
        sources = (fronts[0, _LAST] - fronts[0, _FIRST]) % (len(nodes) + 1)
        sinks = (fronts[1, _LAST] - fronts[1, _FIRST]) % (len(nodes) + 1)
        sink = int(sources == 0 or fronts[1, _TOP] <= fronts[0, _TOP])
        sign = 1 - 2 * sink
        level = sign * fronts[sink, _TOP]
        fronts[sink, _TOP] += 1
        for _ in range(sinks if sink else sources):
            first = fronts[sink, _FIRST]
            node, fronts[sink, _FIRST] = lists[_FRONT + sink, first], first + 1 if first < len(nodes) else 0
            nodes[node, _WAITS] &= ~(1 + sink)
            if nodes[node, _LEVEL] == level + sign:
                _wait(node, sink, nodes, lists, fronts)
            port = starts[node]
            while port < starts[node + 1] and nodes[node, _LEVEL] == level:
                other, way = ports[port, _HEAD], ports[port, _ARC] ^ sink
                if sign * nodes[other, _LEVEL] > 0 or room[way] <= 0:
                    port += 1
                    continue
                if nodes[other, _LEVEL] == 0:
                    nodes[other, _LEVEL], nodes[other, _PARENT], nodes[other, _WAY] = level + sign, node, way
                    _wait(other, sink, nodes, lists, fronts)
                    port += 1
                    continue
                flow = min(room[way], _most_flow(node, room, excess, nodes), _most_flow(other, room, excess, nodes))
                room[way] -= flow
                room[way ^ 1] += flow
                for end in (node, other):
                    side, orphans = int(nodes[end, _LEVEL] < 0), _send(end, flow, room, excess, nodes, lists)
                    if orphans:
                        _adopt(orphans, side, starts, ports, room, nodes, lists, fronts)


@native
def _even_out(edges: Ids, room: Reals, excess: Reals, grain: float) -> None:
    """Noise cancels at a fraction of the cost of paths. Spreading an excess to nodes with none would add paths."""
    for sweep in range(_EVENING_SWEEPS):
        for turn in range(len(edges)):
            edge = np.uint64(len(edges) - 1 - turn if sweep % 2 else turn)
            first, second = np.uint64(edges[edge, 0]), np.uint64(edges[edge, 1])
            if 0 != excess[first] != excess[second] != 0:
                half = np.rint((excess[first] - excess[second]) * (0.5 / grain)) * grain
                flow = max(min(half, room[edge, 0]), -room[edge, 1])
                room[edge, 0] -= flow
                room[edge, 1] += flow
                excess[first] -= flow
                excess[second] += flow


@native
def _fill_ports(edges: Ids, starts: Places, ports: Places) -> None:
    for edge in range(len(edges)):
        for side in range(2):
            starts[np.uint64(edges[edge, side] + 2)] += 1
    for node in range(2, len(starts)):
        starts[node] += starts[node - 1]
    for edge in range(len(edges)):
        for side in range(2):
            cursor = np.uint64(edges[edge, side] + 1)
            ports[starts[cursor], _HEAD], ports[starts[cursor], _ARC] = edges[edge, 1 - side], 2 * edge + side
            starts[cursor] += 1


class Cuts:
    """Minimum cuts of one graph."""

    def __init__(self, edges: Ids, num_nodes: int) -> None:
        self._starts, self._ports = np.zeros(num_nodes + 2, np.uint32), np.empty((edges.size, 2), np.uint32)
        self._edges = edges
        _fill_ports(edges, self._starts, self._ports)
        self._nodes, self._lists = np.empty((num_nodes, 4), np.int32), np.zeros((6, num_nodes + 8), np.uint32)

    def sink_side(self, room: Reals, excess: Reals) -> NDArray[np.bool_]:
        """The fewest nodes on the sink's side of a minimum cut. It uses up `room` and `excess`.

        Each edge has room along it and against it. An excess is room from the source, or if negative to the sink.
        """
        usual = float(room[:: len(room) // _SAMPLE + 1].max(initial=0))
        if usual > _FAINT:
            _even_out(self._edges, room, excess, 2.0 ** (math.frexp(usual)[1] - 8))  # so that whole costs stay exact
        fronts = np.array([[1, 0, 0]] * 2)
        _flow(self._starts, self._ports, room.reshape(-1), excess, self._nodes, self._lists, fronts)
        return np.asarray(self._nodes[:, _LEVEL] < 0)
