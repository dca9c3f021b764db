"""A minimum cut by Boykov and Kolmogorov's two search trees (2004), which are repaired after each augmentation."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from relaxmpi.solvers.network import Reals
from relaxmpi.vector.native import native

Ints = NDArray[np.int32]
HEAD, SISTER = range(2)  # columns of `arcs`
SIDE, _PARENT, _STAMP, _DEPTH, _NEXT, _ORPHAN = range(6)  # columns of `nodes`; a parent is the arc that leads to it
SOURCE, FREE, SINK = 1, 0, -1
_TERMINAL, _NONE = -1, -2
_FIRST, _LAST, _FIRST_ORPHAN, _LAST_ORPHAN = range(4)  # entries of `lists`
_FAR = 1 << 30


@native
def _activate(node: int, nodes: Ints, lists: Ints) -> None:
    if nodes[node, _NEXT] == _NONE:
        if lists[_FIRST] < 0:
            lists[_FIRST] = node
        else:
            nodes[lists[_LAST], _NEXT] = node
        nodes[node, _NEXT], lists[_LAST] = _TERMINAL, node


@native
def _orphan(node: int, nodes: Ints, lists: Ints) -> None:
    if lists[_FIRST_ORPHAN] < 0:
        lists[_FIRST_ORPHAN] = node
    else:
        nodes[lists[_LAST_ORPHAN], _ORPHAN] = node
    nodes[node, _PARENT], nodes[node, _ORPHAN], lists[_LAST_ORPHAN] = _NONE, _NONE, node


@native
def _outward(arc: int, side: int, arcs: Ints) -> int:
    """Of an arc from a parent to a child and its sister, the one that carries flow from source to sink."""
    return arc if side == SOURCE else arcs[arc, SISTER]


@native
def _augment(bridge: int, arcs: Ints, room: Reals, excess: Reals, nodes: Ints, lists: Ints) -> None:
    flow = room[bridge]
    for pushing in range(2):
        for side in range(SINK, SOURCE + 1, 2):
            node = arcs[_outward(bridge, -side, arcs), HEAD]
            while nodes[node, _PARENT] >= 0:
                up = nodes[node, _PARENT]
                arc = _outward(up, -side, arcs)
                if pushing:
                    room[arc] -= flow
                    room[arcs[arc, SISTER]] += flow
                    if room[arc] <= 0:
                        _orphan(node, nodes, lists)
                else:
                    flow = min(flow, room[arc])
                node = arcs[up, HEAD]
            if pushing:
                excess[node] -= side * flow
                if excess[node] == 0:
                    _orphan(node, nodes, lists)
            else:
                flow = min(flow, side * excess[node])
    room[bridge] -= flow
    room[arcs[bridge, SISTER]] += flow


@native
def _depth(start: int, now: int, arcs: Ints, nodes: Ints) -> int:
    """How far a node is from its terminal, or _FAR if it hangs from an orphan. The path is stamped as known."""
    node, steps = start, 0
    while nodes[node, _STAMP] != now and nodes[node, _PARENT] >= 0:
        node, steps = arcs[nodes[node, _PARENT], HEAD], steps + 1
    if nodes[node, _PARENT] == _NONE:
        return _FAR
    if nodes[node, _STAMP] != now:
        nodes[node, _STAMP], nodes[node, _DEPTH] = now, 1
    depth: int = steps + nodes[node, _DEPTH]
    node = start
    for step in range(steps):
        nodes[node, _STAMP], nodes[node, _DEPTH] = now, depth - step
        node = arcs[nodes[node, _PARENT], HEAD]
    return depth


@native
def _adopt(node: int, now: int, starts: Ints, arcs: Ints, room: Reals, nodes: Ints, lists: Ints) -> None:
    side, parent, least = nodes[node, SIDE], _NONE, _FAR
    for arc in range(starts[node], starts[node + 1]):
        if nodes[arcs[arc, HEAD], SIDE] == side and room[_outward(arc, -side, arcs)] > 0:
            depth = _depth(arcs[arc, HEAD], now, arcs, nodes)
            if depth < least:
                parent, least = arc, depth
    if parent >= 0:
        nodes[node, _PARENT], nodes[node, _STAMP], nodes[node, _DEPTH] = parent, now, least + 1
        return
    nodes[node, SIDE] = FREE
    for arc in range(starts[node], starts[node + 1]):
        other = arcs[arc, HEAD]
        if nodes[other, SIDE] == side:
            if room[_outward(arc, -side, arcs)] > 0:
                _activate(other, nodes, lists)
            if nodes[other, _PARENT] == arcs[arc, SISTER]:
                _orphan(other, nodes, lists)


@native
def _flow(starts: Ints, arcs: Ints, room: Reals, excess: Reals, nodes: Ints, lists: Ints) -> None:
    for node in range(len(excess)):
        nodes[node, SIDE] = SOURCE if excess[node] > 0 else SINK if excess[node] < 0 else FREE
        nodes[node, _PARENT], nodes[node, _NEXT] = _TERMINAL, _NONE
        nodes[node, _STAMP], nodes[node, _DEPTH] = 0, 1
        if excess[node] != 0:
            _activate(node, nodes, lists)
    now = 0
    while lists[_FIRST] >= 0:
        node = lists[_FIRST]
        side, bridge = nodes[node, SIDE], -1
        for arc in range(starts[node], starts[node + 1] if side != FREE else 0):
            other = arcs[arc, HEAD]
            if room[_outward(arc, side, arcs)] <= 0:
                continue
            if nodes[other, SIDE] == -side:
                bridge = _outward(arc, side, arcs)
                break
            if nodes[other, SIDE] == FREE:
                _activate(other, nodes, lists)
            elif nodes[other, _STAMP] > nodes[node, _STAMP] or nodes[other, _DEPTH] <= nodes[node, _DEPTH]:
                continue  # its own way to the terminal is no longer
            nodes[other, SIDE], nodes[other, _PARENT] = side, arcs[arc, SISTER]
            nodes[other, _STAMP], nodes[other, _DEPTH] = nodes[node, _STAMP], nodes[node, _DEPTH] + 1
        if bridge < 0:
            lists[_FIRST], nodes[node, _NEXT] = nodes[node, _NEXT], _NONE
            continue
        now += 1
        _augment(bridge, arcs, room, excess, nodes, lists)
        while lists[_FIRST_ORPHAN] >= 0:
            orphan = lists[_FIRST_ORPHAN]
            lists[_FIRST_ORPHAN] = nodes[orphan, _ORPHAN]
            _adopt(orphan, now, starts, arcs, room, nodes, lists)


def sink_side(starts: Ints, arcs: Ints, room: Reals, excess: Reals) -> NDArray[np.bool_]:
    """The fewest nodes on the sink's side of a minimum cut. It uses up `room` and `excess`.

    Node i's arcs are `starts[i] : starts[i + 1]`. Its `excess` is room from the source, or if negative to the sink.
    """
    nodes = np.empty((len(excess), _ORPHAN + 1), np.int32)
    _flow(starts, arcs, room, excess, nodes, np.full(4, -1, np.int32))
    return np.asarray(nodes[:, SIDE] == SINK)
