"""On one rank, within a budget of work: fresh annealing runs and moves on trees, each fused with the best so far."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np

from relaxmpi.model.graph import Ids
from relaxmpi.solvers.local_search import anneal_serially, stream
from relaxmpi.solvers.moves import fused, tree_moves
from relaxmpi.solvers.network import Network, Reals

# First and last temperatures, in margins, tried in turn.
_HEATS = ((1.0, 1 / 12), (0.5, 1 / 12), (3.0, 1 / 30), (0.7, 1 / 300), (10.0, 1 / 12))
_FIRST_SWEEPS, _FEW_NODES = 32.0, 1000
_FIRST_TREE_MOVES = 2.0
_WORK_PER_RUN = 20_000  # what the Python around a run counts for
_AGREEING = 12  # long runs that end at the best energy, after which no better is expected


def _penalty(network: Network, margin: float) -> float:
    """A broken constraint must cost more than any one node could save by breaking it."""

    def spread(values: Reals) -> float:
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
    spent, steps = [0, 0], [_FIRST_SWEEPS, _FIRST_TREE_MOVES]  # by annealing and by moves on trees
    # Where few runs can be afforded, a long one gains more than several kinds.
    heats, growth, annealing_ratio = (_HEATS, 1.4, 4) if network.num_nodes <= _FEW_NODES else (_HEATS[:2], 3.0, 16)
    turns = [itertools.cycle(heats), itertools.cycle(heats)]
    while score > (0, enough) and agreeing < _AGREEING and sum(spent) < budget and not late():
        kind = int(annealing_ratio * spent[1] < spent[0])  # annealing gets so many times the work of the trees
        temperatures = margin * np.geomspace(*next(turns[kind]), int(steps[kind]))
        found, work = (anneal_serially, tree_moves)[kind](network, best, temperatures, penalty, state)
        found, more = tree_moves(network, found, np.zeros(3), penalty, state)
        spent[kind] += work + more + _WORK_PER_RUN
        steps[kind] = max(2, min(growth, (budget - sum(spent)) / (work + 1)) * steps[kind])
        rival = network.score(found)
        is_long = 16 * sum(spent) > budget
        if is_long and rival[0] == score[0] and math.isclose(rival[1], score[1], rel_tol=1e-12):
            agreeing += 1
        merged = fused(network, best, found)
        if (reached := network.score(merged)) < score:
            if not math.isclose(reached[1], score[1], rel_tol=1e-12):
                agreeing = 0
            best, score = merged, reached
    return best
