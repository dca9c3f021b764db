"""Relaxation matching of a scene's vertices to those of candidate views, all pairs at once as one graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from relaxmpi.apps.correspondence import match_graph
from relaxmpi.apps.polyhedra.drawing import Drawing, Points
from relaxmpi.apps.polyhedra.keys import LOOSE_END, end_codes
from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.result import Result
from relaxmpi.solvers.stages import with_arrays

_CHOICES = 7  # the view's nearest vertices; with null, eight labels
_FLOOR, _NULL = 0.001, 0.1  # the compatibility of two vertices that the view does not join, and of any with null
_UNLIKE = 0.3  # the factor for each end of an edge whose junctions look different
_FAR = 0.01  # the initial weight of a choice however far from its guess
_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class Pair:
    """`guess` is where the view's vertices are expected. It breaks the tie between a symmetric view's matches."""

    part: Drawing
    view: Drawing
    guess: Points
    reach: float

    def darts(self) -> Ids:
        """The view's dart from each vertex to each other, or -1. The last row and column stand for null."""
        table = np.full((len(self.view.points) + 1,) * 2, -1)
        table[self.view.tails, self.view.heads] = np.arange(len(self.view.tails))
        return table

    def terms(self) -> tuple[Ids, Points, Points]:
        """Each vertex's choices, their initial weights, and the coefficients of each edge."""
        gaps = np.linalg.norm(self.part.points[:, None] - self.guess, axis=2) / self.reach
        for dart in np.flatnonzero(self.part.degrees[self.part.heads] == 1):  # a loose end stands for what lies ahead
            ahead = self.guess - self.part.points[self.part.tails[dart]]
            turns = np.angle((ahead @ [1, 1j]) * (self.part.vectors[dart] @ [1, -1j]))
            gaps[self.part.heads[dart]] = 10 * np.abs(turns)
        gaps = np.pad(gaps, [(0, 0), (0, _CHOICES)], constant_values=np.inf)
        choices = np.minimum(np.argsort(gaps, axis=1, kind="stable")[:, :_CHOICES], len(self.guess))
        initial = (np.exp(-(np.take_along_axis(gaps, choices, 1) ** 2) / 2) + _FAR) * (choices < len(self.guess))
        darts = self.darts()[choices[self.part.edges[:, 0], :, None], choices[self.part.edges[:, 1], None]]
        ours, theirs, fits = end_codes(self.part), end_codes(self.view), (darts >= 0) * (1 - _FLOOR)
        for end in (0, 1):
            one, other = ours[end::2, None, None], theirs[darts ^ end]
            fits *= np.where((one == other) | (np.maximum(one, other) == LOOSE_END), 1, _UNLIKE)
        return choices, initial, fits + _FLOOR

    def matched_edges(self, partners: Ids) -> int:
        return int((self.darts()[*partners[self.part.edges.T]] >= 0).sum())


def verify(pairs: Sequence[Pair], **options: Any) -> tuple[Result, list[Ids]]:
    """Collective. For each pair, the view's vertex for each of the part's, or -1; one to one but for loose ends."""
    stride = 1 + max((len(pair.view.points) for pair in pairs), default=0)
    starts = np.cumsum([0, *(len(pair.part.points) for pair in pairs)])
    edges, items = [np.zeros((0, 2), np.int64)], [np.zeros((0, _CHOICES), np.int64)]
    weights, tables = [np.zeros((0, _CHOICES))], [np.zeros((0, _CHOICES, _CHOICES))]
    for pair, start in zip(pairs, starts, strict=False):
        choices, initial, fits = pair.terms()
        # Vertices compete for a partner only within a pair, and loose ends not at all.
        loose = pair.part.degrees == 1
        rivals = start + np.where(loose, np.arange(len(loose)), loose.argmin())
        edges.append(pair.part.edges + start)
        items.append(choices + stride * rivals[:, None])
        weights.append(initial)
        tables.append(fits)
    result = match_graph(
        Graph(np.concatenate(edges), int(starts[-1])),
        np.concatenate(weights),
        np.concatenate(tables),
        candidates=np.concatenate(items),
        nil_compatibility=_NULL,
        unique=True,
        **{"rule": "product", "max_rounds": _ROUNDS, **options},
    )
    partners = np.where(result.labels < 0, -1, result.labels % stride)
    return with_arrays(result, labels=partners), np.split(partners.astype(np.int64), starts[1:])[:-1]
