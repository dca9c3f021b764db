"""On one rank, within a budget of work: is there a labeling that breaks no constraint?"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.parallel.indexing import inverse
from relaxmpi.parallel.orders import orders_of
from relaxmpi.solvers.buckets import best_labels
from relaxmpi.solvers.local_search import Tabu, stream
from relaxmpi.solvers.network import Network
from relaxmpi.solvers.ordering import TABLE_CAP, elimination_order
from relaxmpi.solvers.propagation import KEPT, possible_labels, relax
from relaxmpi.solvers.search import FOUND, PAUSED, Search

_FIRST_WORK, _MOST_WORK = 1 << 22, 1 << 27  # of one turn
_WORK_BEFORE_ELIMINATION = 8 * _FIRST_WORK
ELIMINATED_NODES = 20_000
_CLIQUE_WORK, _CALL_WORK = 1 << 21, 1000  # in all; and what one step in Python counts for


class Decision(NamedTuple):
    verdict: str
    method: str
    labels: Ids | None = None


def large_clique(network: Network) -> list[int]:
    """Greedily, from the nodes of highest degree."""
    starts, neighbors = orders_of(network.graph).lists
    order, work, limits = np.argsort(-np.diff(starts), kind="stable"), 0, starts.tolist()
    rank = inverse(order).tolist()
    best = [0] if network.num_nodes else []

    def around(node: int) -> list[int]:
        return list(neighbors[limits[node] : limits[node + 1]].tolist())

    for node in order.tolist():
        if limits[node + 1] - limits[node] < len(best) or work > _CLIQUE_WORK:
            break
        clique, open_nodes = [node], set(around(node))
        while len(clique) + len(open_nodes) > len(best) and open_nodes:
            clique.append(chosen := min(open_nodes, key=rank.__getitem__))
            open_nodes.intersection_update(others := around(chosen))
            work += _CALL_WORK + len(others)
        best, work = max(best, clique, key=len), work + _CALL_WORK
    return best


def _is_coloring(network: Network, sets: NDArray[Any]) -> bool:
    m = network.num_labels
    if not sets.all() or (np.diff(network.firsts) != 2).any():
        return False
    return bool(((network.entries.reshape(-1, m, m) < math.inf) != np.eye(m, dtype=np.bool_)).all())


def decide(network: Network, preferred: Ids | None, budget: float, seed: int, late: Callable[[], bool]) -> Decision:
    """Backtracking and tabu search take turns, with elimination once the first turns have failed."""
    sets = possible_labels(network)
    if _is_coloring(network, sets):  # colours can be renamed, so those of one clique may be fixed
        if len(clique := large_clique(network)) > network.num_labels:
            return Decision("no", "clique")
        sets[clique] = np.eye(network.num_labels, dtype=np.bool_)[: len(clique)]
        sets = relax(network, sets)[0] == KEPT
    search, tabu = Search(network, sets, preferred), None
    turn, spent = max(_FIRST_WORK, 4 * len(network.ports) * network.num_labels**2), 0
    while (outcome := search.advance(turn)) == PAUSED:
        if tabu is None:
            start = sets.argmax(axis=1) if preferred is None else preferred
            tabu = Tabu(network, sets, np.where(search.decided, search.labels, start), stream(seed, 2))
        if tabu.advance(2 * turn):
            return Decision("yes", "tabu search", tabu.labels)
        before, spent = spent, spent + 3 * turn
        if before <= _WORK_BEFORE_ELIMINATION < spent and network.num_nodes <= ELIMINATED_NODES:
            order = elimination_order(network, sets, TABLE_CAP >> 2)
            if order is not None:
                labels = best_labels(network, sets, order)
                broken, _ = network.score(labels)
                return Decision("no", "elimination") if broken else Decision("yes", "elimination", labels)
        turn = min(2 * turn, _MOST_WORK)
        if spent >= budget or late():
            return Decision("unknown", "search", tabu.labels)
    return Decision("yes", "backtracking", search.labels) if outcome == FOUND else Decision("no", "backtracking")
