"""One try at a colouring, on one rank and in linear time: Brelaz's DSATUR, with a local repair where it is stuck."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.orders import orders_of
from relaxmpi.vector.native import native

_MOST_COLORS = 62  # that are tried; a set of them is one word
_REPAIR_WORK = 4  # times the ports
_COLOR, _SEEN, _SATURATION = range(3)  # columns of `nodes`. A colour is a set with one member, or none yet


@native
def _free(node: int, every: int, starts: Ids, neighbors: Ids, nodes: Ids) -> int:
    for port in range(starts[node], starts[node + 1]):
        every &= ~nodes[neighbors[port], _COLOR]
    return every


@native
def _peel(colors: int, starts: Ids, neighbors: Ids, degrees: Ids, order: Ids) -> int:
    """Lists the nodes that will find a colour whatever those after them in the list, and the others, have taken."""
    count = done = 0
    for node in range(len(degrees)):
        order[count] = node
        count += degrees[node] < colors
    while done < count:
        for port in range(starts[order[done]], starts[order[done] + 1]):
            degrees[neighbors[port]] -= 1
            if degrees[neighbors[port]] == colors - 1:
                order[count] = neighbors[port]
                count += 1
        done += 1
    return count


@native
def _color(every: int, starts: Ids, neighbors: Ids, nodes: Ids, tops: Ids, piles: NDArray[np.int32]) -> int:
    """Returns whether all nodes got a colour. A node waits anew in the pile of each saturation that it reaches."""
    level, used, work = 0, len(nodes), 0
    while level >= 0:
        if tops[level] < 0:
            level -= 1
            continue
        node, tops[level] = np.int64(piles[tops[level], 0]), piles[tops[level], 1]
        if nodes[node, _COLOR]:
            continue
        free, color = _free(node, every, starts, neighbors, nodes), 1
        while not free:  # the neighbours that have some colour may be able to give it up
            if color > every or work > _REPAIR_WORK * len(neighbors):
                return 0
            for port in range(starts[node], starts[node + 1]):
                other = neighbors[port]
                if nodes[other, _COLOR] == color:
                    spare = _free(other, every ^ color, starts, neighbors, nodes)
                    nodes[other, _COLOR] = spare & -spare if spare else color
                    work += starts[other + 1] - starts[other]
            free, color = _free(node, every, starts, neighbors, nodes), 2 * color
            work += starts[node + 1] - starts[node]
        color = nodes[node, _COLOR] = free & -free
        for port in range(starts[node], starts[node + 1]):
            other = neighbors[port]
            if not (nodes[other, _COLOR] or nodes[other, _SEEN] & color):
                nodes[other, _SEEN] |= color
                pile = nodes[other, _SATURATION] = nodes[other, _SATURATION] + 1
                piles[used, 0], piles[used, 1], tops[pile] = other, tops[pile], used
                used, level = used + 1, max(level, pile)
    return 1


def greedy_coloring(problem: Problem) -> Ids | None:
    """A solution, if the constraints only say that neighbours differ and the first try succeeds."""
    n, m, pair = problem.num_nodes, problem.num_labels, problem.pair
    if problem.hyperedges or pair.scope == "edge" or not problem.unary.all():
        return None
    if not (pair.dense(m).values.astype(np.bool_) != np.eye(m, dtype=np.bool_)).all():
        return None
    starts, neighbors = orders_of(problem.graph).lists
    piles, tops = np.empty((n + problem.graph.num_edges, 2), np.int32), np.full(_MOST_COLORS + 1, -1)
    colors, degrees, order = min(m, _MOST_COLORS), np.diff(starts).astype(np.int64), np.empty(n, np.int64)
    peeled, core = _peel(colors, starts, neighbors, degrees, order), np.flatnonzero(degrees >= colors)
    order[peeled:] = core[np.argsort(degrees[core].clip(0, 2**16 - 1).astype(np.uint16), kind="stable")]
    piles[:n, 0], piles[:n, 1], tops[0] = order, np.arange(-1, n - 1), n - 1
    nodes = np.zeros((n, 3), np.int64)
    nodes[order[:peeled], _SEEN] = -1  # so they stay in the first pile, and go last
    if not _color((1 << colors) - 1, starts, neighbors, nodes, tops, piles):
        return None
    return np.asarray(np.bitwise_count(nodes[:, _COLOR] - 1), np.int64)
