"""Discrete relaxation on one rank, visiting only the neighbours of nodes that changed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.solvers.network import FACTOR, NODE, OFFSET, STRIDE, Network, Reals, Tables
from relaxmpi.vector.native import native

Stamps = NDArray[np.int32]  # per node and label: the round that removed it
KEPT = 2**31 - 1


def stamps_of(sets: NDArray[Any]) -> Stamps:
    return np.where(sets, np.int32(KEPT), np.int32(0))


@native
def is_supported(
    tables: Tables, factor: int, offset: int, seat: int, label: int, removed: Stamps, now: int, digits: Ids
) -> bool:
    """Whether a factor allows `label` at `seat` with labels of its other members that outlived round `now`."""
    entries, _, firsts, members, _, _ = tables
    first, size, m = firsts[factor], firsts[factor + 1] - firsts[factor], removed.shape[1]
    position = offset + label * members[seat, STRIDE]
    if size == 2:
        other, stride = members[2 * first + 1 - seat, NODE], members[2 * first + 1 - seat, STRIDE]
        theirs = 0
        while theirs < m and (removed[other, theirs] <= now or entries[position + theirs * stride] == math.inf):
            theirs += 1
        return bool(theirs < m)
    depth, digits[0] = 0, -1  # an odometer over the other members, which skips removed labels
    while depth >= 0:
        place = first + depth + (first + depth >= seat)
        position -= max(digits[depth], 0) * members[place, STRIDE]
        digits[depth] += 1
        while digits[depth] < m and removed[members[place, NODE], digits[depth]] <= now:
            digits[depth] += 1
        if digits[depth] == m:
            depth -= 1
            continue
        position += digits[depth] * members[place, STRIDE]
        if depth < size - 2:
            depth += 1
            digits[depth] = -1
        elif entries[position] < math.inf:
            return True
    return False


@native
def _relax(
    entries: Reals, weights: Reals, firsts: Ids, members: Ids, starts: Ids, ports: Ids,
    removed: Stamps, fronts: Ids, listed: Ids, digits: Ids, most_rounds: int,
) -> int:  # fmt: skip
    tables = (entries, weights, firsts, members, starts, ports)
    count, now = len(removed), 0
    while now < most_rounds:
        changed = 0
        for place in range(count):
            node = fronts[now % 2, place]
            for port in range(starts[node], starts[node + 1]):
                factor, offset = ports[port, FACTOR], ports[port, OFFSET]
                for seat in range(firsts[factor], firsts[factor + 1]):
                    other = members[seat, NODE]
                    for label in range(removed.shape[1] if other != node else 0):
                        if removed[other, label] == KEPT and not is_supported(
                            tables, factor, offset, seat, label, removed, now, digits
                        ):
                            removed[other, label] = now + 1
                            if listed[other] <= now:
                                listed[other], fronts[1 - now % 2, changed] = now + 1, other
                                changed += 1
        if changed == 0:
            break
        count, now = changed, now + 1
    return now


def relax(network: Network, sets: NDArray[Any], most_rounds: int = KEPT - 1) -> tuple[Stamps, int]:
    """The round in which lockstep `discrete` removes each label, or KEPT; and how many rounds removed something."""
    n, removed = network.num_nodes, stamps_of(sets)
    fronts, listed, digits = np.tile(np.arange(n), (2, 1)), np.zeros(n, np.int64), np.zeros(64, np.int64)
    return removed, _relax(*network.tables, removed, fronts, listed, digits, min(most_rounds, KEPT - 1))


def possible_labels(network: Network) -> NDArray[np.bool_]:
    """The sets at the fixed point."""
    sets = network.unary < math.inf
    return np.asarray(relax(network, sets)[0] == KEPT) if network.hard else sets
