"""What filtering leaves open: one labeling, and the number of them. This runs on one rank."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from relaxmpi.apps.patches import groups
from relaxmpi.apps.polyhedra.drawing import Mask
from relaxmpi.apps.polyhedra.junctions import Junctions, as_bits
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.model.problem import Problem
from relaxmpi.solvers.exact import count_solutions
from relaxmpi.solvers.network import Network
from relaxmpi.solvers.propagation import possible_labels
from relaxmpi.solvers.search import EXHAUSTED, FOUND, Search

MAX_COUNTED = 100_000  # undecided junctions, not counting repeats of a group
_MOST_DIGITS = 4000  # Python's JSON reader refuses much longer numbers
_SEARCH_WORK = 1 << 32


@dataclass(frozen=True)
class Outcome:
    verdict: str
    labels: Ids | None = None
    solutions: int | None = None
    log10: float | None = None


def _originals(junctions: Junctions, sets: Mask, undecided: Mask) -> Ids:
    """For each junction, its counterpart in the first group that is just like its own. Undecided lines join a group."""
    drawing, darts = junctions.drawing, np.flatnonzero(undecided.repeat(2))
    owners = groups(len(sets), *drawing.edges[undecided].T)
    order, starts = np.argsort(owners, kind="stable"), np.append(0, np.bincount(owners).cumsum())
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - starts[owners[order]]
    # A junction's row packs where each undecided line leads, and in what role; then its own set and kind.
    rows = np.full((len(sets), 4), -1)
    rows[drawing.tails[darts], junctions.roles[darts] % 3] = (
        16 * places[drawing.heads[darts]] + junctions.roles[darts ^ 1]
    )
    rows[:, 3] = 4 * as_bits(sets).astype(np.int64) + junctions.kinds
    content, sizes, firsts = rows.take(order, 0), np.diff(starts), np.empty(len(starts) - 1, np.int64)
    by_size = np.argsort(sizes, kind="stable")
    for alike in np.split(by_size, np.flatnonzero(np.diff(sizes[by_size])) + 1):
        own = content.take(starts[alike, None] + np.arange(sizes[alike[0]]), 0).reshape(len(alike), -1)
        # A lone junction has no undecided line, so its last column says all.
        keys = own[:, -1].astype(np.uint8) if own.shape[1] == rows.shape[1] else own.view(f"V{own[0].nbytes}")[:, 0]
        _, earliest, numbers = np.unique(keys, return_index=True, return_inverse=True)
        firsts[alike] = starts[alike[earliest[numbers]]]
    return np.asarray(order[firsts[owners] + places])


def settle(junctions: Junctions, sets: Mask) -> Outcome:
    """`sets` must hold every labeling."""
    if not as_bits(sets).all():
        return Outcome("no", solutions=0)
    first, second = junctions.marks(sets).T
    undecided = (first != second) | (first & (first - 1) > 0)  # the ends differ, or allow several marks
    originals = _originals(junctions, sets, undecided)
    copies = np.bincount(originals, minlength=len(sets))

    def part(kept: Mask) -> Problem:
        lines = undecided & kept[junctions.drawing.edges[:, 0]]
        return junctions.problem(sets[kept], lines, np.cumsum(kept) - 1)

    network = Network(part(copies > 0))
    search = Search(network, possible_labels(network))
    ending = search.advance(_SEARCH_WORK)
    if ending == EXHAUSTED:
        return Outcome("no", solutions=0)
    labels = search.labels[(np.cumsum(copies > 0) - 1)[originals]] if ending == FOUND else None
    verdict = "unknown" if labels is None else "yes"
    if network.num_nodes > MAX_COUNTED:
        return Outcome(verdict, labels)
    try:
        counts = {times: count_solutions(part(copies == times)) for times in np.unique(copies[copies > 0]).tolist()}
    except InputError:  # too wide to count
        return Outcome(verdict, labels)
    if 0 in counts.values():
        return Outcome("no", solutions=0)
    log10 = math.fsum(times * math.log10(count) for times, count in counts.items())
    exact = math.prod(count**times for times, count in counts.items()) if log10 < _MOST_DIGITS else None
    return Outcome(verdict, labels, exact, log10)
