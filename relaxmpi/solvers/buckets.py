"""The optimum by variable elimination, in one compiled loop.

A bucket's axes are its own node, slowest, and then its scope. Its inputs are the factors that it is the first to meet,
and its children's tables. The last axes form a block, over which an input's places are listed once. The tables wait on
two stacks, a child's on the other than its parent's, so that only the choices are kept.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.solvers.network import FACTOR, NODE, OFFSET, STRIDE, Network, Reals
from relaxmpi.solvers.ordering import Order
from relaxmpi.vector.native import native

_ENOUGH_BLOCK, _LONGEST_BLOCK, _PLACES = 512, 4096, 1 << 16
# Columns of `plan`, by turn. Its last row is the parent of all roots.
_PARENT, _CHILD, _SIBLING, _ENTRIES, _ADDRESS, _CHOICES, _SIZE, _AXIS = range(8)
_FACTOR, _BASE, _VARIES, _STRIDES = range(4)  # columns of `inputs`; a child's factor is -1
_IN_BLOCK, _OUTSIDE = 1, 2  # the axes with which an input varies, besides the bucket's own


@native
def _add(values: Reals, base: int, places: Ids, first: int, weight: float, sums: Reals, block: int) -> None:
    for place in range(block):
        value = values[np.uint64(base + places[np.uint64(first + place)])]
        sums[place] += value if value == math.inf else value * weight


@native
def _keep_least(
    sums: Reals, level: float, own: int, stacks: Reals, table: int, choices: NDArray[np.uint16], chosen: int, block: int
) -> None:
    for place in range(block):
        here, there = np.uint64(table + place), np.uint64(chosen + place)
        new, old, choice = sums[place] + level, stacks[here], choices[there]
        better = (own == 0) | (new < old)
        stacks[here], choices[there] = new if better else old, np.uint16(own) if better else choice


@native
def _list_inputs(
    turn: int, node: int, firsts: Ids, members: Ids, node_starts: Ids, ports: Ids,
    turns: Ids, labels: Ids, starts: Ids, scopes: Ids, plan: Ids, inputs: Ids,
) -> int:  # fmt: skip
    width, count = starts[turn + 1] - starts[turn] + 1, 0
    for axis in range(width):
        plan[scopes[starts[turn] + axis - 1] if axis else turn, _AXIS] = _STRIDES + axis
    port, child = node_starts[node], plan[turn, _CHILD]
    while port < node_starts[node + 1] or child >= 0:
        for column in range(_STRIDES + width):
            inputs[count, column] = 0
        if child >= 0:
            inputs[count, _FACTOR], inputs[count, _BASE], stride = -1, plan[child, _ADDRESS], 1
            for place in range(starts[child + 1] - 1, starts[child] - 1, -1):
                inputs[count, plan[scopes[place], _AXIS]], stride = stride, stride * plan[scopes[place], _SIZE]
            child, count = plan[child, _SIBLING], count + 1
            continue
        factor, is_first = ports[port, FACTOR], 1
        inputs[count, _FACTOR], inputs[count, _BASE] = factor, ports[port, OFFSET]
        for seat in range(firsts[factor], firsts[factor + 1]):
            member = members[seat, NODE]
            inputs[count, _BASE] += labels[member, 0] * members[seat, STRIDE]
            if 0 <= turns[member] < turn:
                is_first = 0
            elif turns[member] >= 0:
                inputs[count, plan[turns[member], _AXIS]] = members[seat, STRIDE]
        port, count = port + 1, count + is_first
    return count


@native
def _eliminate(
    unary: Reals, entries: Reals, weights: Reals, firsts: Ids, members: Ids, node_starts: Ids, ports: Ids,
    nodes: Ids, starts: Ids, scopes: Ids, turns: Ids, labels: Ids, plan: Ids, visits: Ids,
    inputs: Ids, places: Ids, digits: Ids, fixed: Reals, sums: Reals, stacks: Reals, choices: NDArray[np.uint16],
) -> None:  # fmt: skip
    """`labels` lists those that each node may take. Afterwards a turn's axis is its choice among them."""
    for turn in visits:
        node, scope, width = nodes[turn], starts[turn] - 1, starts[turn + 1] - starts[turn] + 1
        count = _list_inputs(
            turn, node, firsts, members, node_starts, ports, turns, labels, starts, scopes, plan, inputs
        )
        outer, block, shared = width, 1, 0.0
        while outer > 1 and block < _ENOUGH_BLOCK:
            longer = block * plan[scopes[scope + outer - 1], _SIZE]
            if longer > _LONGEST_BLOCK or count * longer > len(places):
                break
            outer, block = outer - 1, longer
        for row in range(count):
            places[row * block], listed = 0, 1
            for axis in range(width - 1, 0, -1):
                other, stride = scopes[scope + axis], inputs[row, _STRIDES + axis]
                inputs[row, _VARIES] |= (_OUTSIDE if axis < outer else _IN_BLOCK) if stride else 0
                if axis >= outer:
                    lowest = labels[nodes[other], 0]
                    for digit in range(1, plan[other, _SIZE]):
                        step = stride * (digit if inputs[row, _FACTOR] < 0 else labels[nodes[other], digit] - lowest)
                        for place in range(row * block, row * block + listed):
                            places[place + digit * listed] = places[place] + step
                    listed *= plan[other, _SIZE]
        for own in range(plan[turn, _SIZE]):
            for number in range(-1, plan[turn, _ENTRIES] // block):  # the first pass adds what all blocks share
                level, target = 0.0, sums if number >= 0 else fixed
                for place in range(block):
                    target[place] = fixed[place] if number >= 0 else 0.0
                for row in range(count):
                    if (inputs[row, _VARIES] >= _OUTSIDE) == (number >= 0):
                        factor, base = inputs[row, _FACTOR], inputs[row, _BASE]
                        values, weight = (stacks, 1.0) if factor < 0 else (entries, weights[factor])
                        if factor < 0 and places[(row + 1) * block - 1] == block - 1:  # it has every axis of the block
                            for place in range(block):
                                target[place] += stacks[np.uint64(base + place)]
                        elif inputs[row, _VARIES] & _IN_BLOCK:
                            _add(values, base, places, row * block, weight, target, block)
                        else:
                            level += values[base] if values[base] == math.inf else values[base] * weight
                if number < 0:
                    shared = level + unary[node, labels[node, own]]
                    continue
                table, chosen = plan[turn, _ADDRESS] + number * block, plan[turn, _CHOICES] + number * block
                _keep_least(sums, level + shared, own, stacks, table, choices, chosen, block)
                for axis in range(outer - 1, -1, -1):
                    other, before = scopes[scope + axis] if axis else turn, digits[axis]
                    after = digits[axis] = before + 1 if before + 1 < plan[other, _SIZE] else 0
                    apart = labels[nodes[other], after] - labels[nodes[other], before]
                    for row in range(count):
                        step = after - before if inputs[row, _FACTOR] < 0 else apart
                        inputs[row, _BASE] += step * inputs[row, _STRIDES + axis]
                    if after:
                        break
    for turn in range(len(nodes) - 1, -1, -1):
        place = 0
        for seat in range(starts[turn], starts[turn + 1]):
            place = place * plan[scopes[seat], _SIZE] + plan[scopes[seat], _AXIS]
        plan[turn, _AXIS] = choices[plan[turn, _CHOICES] + place]


def _planned(order: Order, sizes: Ids) -> tuple[Ids, Ids, int]:
    """The plan, the turns with children before their parent, and the room that the stacks take."""
    n, first = len(sizes), order.starts[:-1]
    plan, is_root = np.full((n + 1, 8), -1), first == order.starts[1:]
    plan[:n, _SIZE], plan[:n, _PARENT] = sizes, np.where(is_root, n, np.append(order.scopes, n)[first])
    plan[:n, _ENTRIES] = np.where(is_root, 1, np.multiply.reduceat(np.append(sizes[order.scopes], 1), first))
    plan[0, _CHOICES], plan[1:, _CHOICES] = 0, plan[:n, _ENTRIES].cumsum()
    parents, entries = plan[:n, _PARENT].tolist(), plan[:n, _ENTRIES].tolist()
    child, sibling, address, free, upper = [-1] * (n + 1), [-1] * n, [0] * (n + 1), [0] * (n + 1), [False] * (n + 1)
    for turn in reversed(range(n)):
        parent = parents[turn]
        sibling[turn], child[parent], upper[turn] = child[parent], turn, not upper[parent]
        address[turn], free[turn] = free[parent], address[parent]
        free[parent] += entries[turn]
    visits, waiting = [], [n]
    while waiting:  # the reverse of the order in which siblings were given their room
        visits.append(turn := waiting.pop())
        waiting += [other for other in (sibling[turn] if turn < n else -1, child[turn]) if other >= 0]
    height = max(free)
    plan[:, _CHILD], plan[:n, _SIBLING], plan[:, _ADDRESS] = (
        child,
        sibling,
        np.array(address) + height * np.array(upper),
    )
    return plan, np.array(visits[:0:-1], np.int64), 2 * height


def best_labels(network: Network, sets: NDArray[Any], order: Order) -> Ids:
    """A labeling of least energy."""
    labels, turns = np.argsort(~sets, axis=1, kind="stable"), np.full(network.num_nodes, -1)
    turns[order.nodes] = np.arange(len(order.nodes))
    plan, visits, room = _planned(order, sets.sum(axis=1)[order.nodes])
    most_inputs = int(np.diff(network.starts).max(initial=0) + np.bincount(plan[:-1, _PARENT], minlength=1).max()) + 1
    width = int(np.diff(order.starts).max(initial=0)) + 1
    lists = np.empty((most_inputs, _STRIDES + width), np.int64), np.empty(max(most_inputs, _PLACES), np.int64)
    tables = *np.empty((2, _LONGEST_BLOCK)), np.empty(room), np.empty(plan[-1, _CHOICES], np.uint16)
    arrays = turns, labels, plan, visits, *lists, np.zeros(width, np.int64), *tables
    _eliminate(network.unary, *network.tables, *order, *arrays)
    best = labels[:, 0].copy()
    best[order.nodes] = labels[order.nodes, plan[:-1, _AXIS]]
    return best
