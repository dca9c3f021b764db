"""On one rank, within a budget of work: fresh annealing runs and moves on trees, each fused with the best so far."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from relaxmpi.solvers.local_search import anneal_serially, stream
from relaxmpi.solvers.moves import fused, tree_moves
from relaxmpi.solvers.network import Ids, Network

_HEATS = (1.0, 3.0, 0.5, 10.0)  # first temperatures, in margins, tried in turn
_FIRST_SWEEPS = 32
_AGREEING = 6  # fresh runs that end at the best energy, after which no better is expected


def _penalty(network: Network, margin: float) -> float:
    """A broken constraint must cost more than any one node could save by breaking it."""

    def spread(values: Ids) -> float:
        finite = values[values < math.inf]
        return float(np.ptp(finite)) if finite.size else 0.0

    heaviest = float(np.abs(network.weights).max(initial=0))
    return 2 * (spread(network.unary) + spread(network.entries) * heaviest) + 4 * margin


def polish(
    network: Network, labels: Ids, margin: float, enough: float, budget: float, seed: int, late: Callable[[], bool]
) -> Ids:
    """No worse than `labels`. Runs grow longer until the energy is `enough`, they agree, or the work is spent."""
    penalty, state = _penalty(network, margin), stream(seed, 1)
    best, score, agreeing = labels, network.score(labels), 0
    spent, costs = [0.0, 0.0], [0.0, 0.0]  # by annealing and by trees: in all, and per step of the last run
    for attempt in itertools.count():
        if score <= (0, enough) or agreeing >= _AGREEING or sum(spent) >= budget or late():
            break
        kind, hottest = int(3 * spent[1] < spent[0]), margin * _HEATS[attempt % 8 // 2]
        affordable = (budget - sum(spent)) / costs[kind] if costs[kind] else math.inf
        steps = int(max(2, min(affordable, spent[kind] / 2 / costs[kind] if costs[kind] else 0) + 2 if kind else 0))
        if kind == 0:
            steps = int(max(_FIRST_SWEEPS, min(affordable, spent[0] / 2 / costs[0]) if costs[0] else 0))
            found, work = anneal_serially(network, best, np.geomspace(hottest, margin / 20, steps), penalty, state)
        else:
            found, work = tree_moves(network, best, np.geomspace(hottest, margin / 20, steps), penalty, state)
        found, more = tree_moves(network, found, np.zeros(3), penalty, state)
        spent[kind] += work + more + 20_000
        costs[kind] = (work + 1) / steps
        rival = network.score(found)
        agreeing += rival[0] == score[0] and math.isclose(rival[1], score[1], rel_tol=1e-12)
        merged = fused(network, best, found)
        if (reached := network.score(merged)) < score:
            agreeing *= math.isclose(reached[1], score[1], rel_tol=1e-12)
            best, score = merged, reached
    return best
