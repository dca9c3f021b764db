"""The trihedral world: the kinds of junction, their catalogue, and the checks that a drawing belongs to it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.polyhedra.drawing import Drawing, Mask, Points
from relaxmpi.apps.polyhedra.sweep import outline, sweep
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.problem import Problem
from relaxmpi.vector.native import native

# A junction's lines run counter-clockwise from the widest gap. An arrow leaves it (o) or enters it (i), with the
# occluding face on its left.
CATALOGUE = {
    "L": ("oi", "io", "+o", "i+", "-i", "o-"),
    "arrow": ("o+i", "+-+", "-+-"),
    "fork": ("+++", "---", "-io", "o-i", "io-"),
    "T": ("i+o", "i-o", "iio", "ioo"),
}
MARKS = "+-><"  # of a line, from its first vertex to its second
_L, _ARROW, _FORK, _T = range(4)
_MOST_ENTRIES, _MOST_LINES = 6, 3
_REVERSED = np.array([0, 1, 3, 2, -2])  # what the other end calls each mark; an entry that does not exist fits none
# By 3 * kind + place of the line, and by entry: the line's mark as it leaves the junction, or -1.
_LEAVING = np.array(
    [
        ["+-oi".find(entry.ljust(_MOST_LINES)[place]) for entry in (*entries, "", "", "")[:_MOST_ENTRIES]]
        for entries in CATALOGUE.values()
        for place in range(_MOST_LINES)
    ]
)
_AGREE = _LEAVING[:, None, :, None] == _REVERSED[_LEAVING][None, :, None, :]


def _refuse(drawing: Drawing, vertices: Ids, fault: str) -> None:
    if len(vertices):
        raise InputError(f"{drawing.source}: {drawing.junction_name(vertices[0])} {fault}")


def _check_degrees(drawing: Drawing) -> None:
    if not len(drawing.edges):
        raise InputError(f"{drawing.source}: it shows no lines")
    if len(wrong := np.flatnonzero((drawing.degrees < 2) | (drawing.degrees > _MOST_LINES))):
        degree = drawing.degrees[wrong[0]]
        lines, hint = ("line", "; the bar of a T must be given as two lines") if degree == 1 else ("lines", "")
        _refuse(drawing, wrong, f"has {degree} {lines}, but the trihedral world has 2 or 3{hint}")


@native
def _corners(vectors: Points, following: Ids, turns: Points, alongs: Points) -> None:
    """The cross and the dot product of each dart with the next."""
    for dart in range(len(following)):
        x, y, u, v = vectors[dart, 0], vectors[dart, 1], vectors[following[dart], 0], vectors[following[dart], 1]
        turns[dart], alongs[dart] = x * v - y * u, x * u + y * v


@native
def _classify(
    tails: Ids, following: Ids, turns: Points, alongs: Points, gaps: Points, bend: float, kinds: Ids, roles: Ids
) -> None:
    """A junction's last line is the one before its widest gap. Two lines within the slope `bend` get the kind -1."""
    for last in range(len(tails)):
        first, gap = following[last], gaps[last]
        second = following[first]
        if (gap, last) > (gaps[first], first) and (gap, last) >= (gaps[second], second):
            straight = alongs[last] < 0 and abs(turns[last]) <= bend * -alongs[last]
            if second == last:
                kind = -1 if straight else _L
            else:
                kind = _T if straight else _ARROW if turns[last] < 0 else _FORK
            kinds[tails[last]], roles[last] = kind, _MOST_LINES * kind + 2
            roles[first], roles[second] = _MOST_LINES * kind, _MOST_LINES * kind + 1


@dataclass(frozen=True, eq=False)
class Junctions:
    """`kinds` has each junction's place in `CATALOGUE`, and `roles` each dart's row of the tables."""

    drawing: Drawing
    kinds: Ids
    roles: Ids
    below: Ids  # what `sweep` found

    @staticmethod
    def of(drawing: Drawing) -> Junctions:
        _check_degrees(drawing)
        tails, following = drawing.tails, drawing.following
        turns, alongs = np.empty((2, len(tails)))
        _corners(drawing.vectors, following, turns, alongs)
        _refuse(drawing, tails[(turns == 0) & (alongs > 0)], "has two lines that overlap")
        gaps, bend = np.arctan2(turns, alongs), float(np.tan(np.radians(drawing.straight)))
        gaps += 2 * np.pi * (gaps < 0)
        kinds, roles = np.zeros(len(drawing.points), np.int64), np.zeros_like(following)
        _classify(tails, following, turns, alongs, gaps, bend, kinds, roles)
        _refuse(drawing, np.flatnonzero(kinds < 0), "is no corner, as its two lines form one straight line")
        return Junctions(drawing, kinds, roles, sweep(drawing))

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(zip(CATALOGUE, np.bincount(self.kinds, minlength=len(CATALOGUE)).tolist(), strict=True))

    def domains(self, boundary: bool) -> Mask:
        sets: Mask = (_LEAVING[::_MOST_LINES] >= 0).take(self.kinds, 0)
        if boundary:
            outer = outline(self.drawing, self.below)
            for darts, mark in ((outer, "<"), (outer ^ 1, ">")):
                gives_mark = np.equal(_LEAVING, MARKS.index(mark))
                rows, entries = np.nonzero(~gives_mark.take(self.roles[darts], 0))
                sets[self.drawing.tails[darts][rows], entries] = False
        return sets

    def problem(self, sets: Mask, lines: Any = slice(None), numbers: Ids | None = None) -> Problem:
        """Label k of a junction is entry k of its kind. For a part, give its `lines` and its junctions' `numbers`."""
        edges, roles = self.drawing.edges[lines], self.roles.reshape(-1, 2)[lines]
        graph = Graph(edges if numbers is None else numbers[edges], len(sets))
        tables = _AGREE.reshape(-1, *_AGREE.shape[2:]).take(roles[:, 0] * len(_AGREE) + roles[:, 1], 0)
        return Problem.from_constraints(graph, sets, tables)

    def marks(self, sets: Mask, lines: Any = slice(None)) -> Ids:
        """For each line and each end, the marks that the entries in that end's set give it, as bits in `MARKS`."""
        subsets = np.arange(1 << _MOST_ENTRIES)[:, None] >> np.arange(_MOST_ENTRIES) & 1
        codes, roles = as_bits(sets)[self.drawing.edges[lines]], self.roles.reshape(-1, 2)[lines]
        ends = []
        for end, table in enumerate((_LEAVING, _REVERSED[_LEAVING])):
            bits = np.bitwise_or.reduce(subsets * ((table >= 0) << np.maximum(table, 0))[:, None], axis=2)
            ends.append(bits[roles[:, end], codes[:, end]])
        return np.column_stack(ends)

    def possible(self, sets: Mask, lines: Any = slice(None)) -> list[str]:
        """For each line, the marks that both its ends allow."""
        texts = np.array(["".join(m for bit, m in enumerate(MARKS) if code >> bit & 1) for code in range(16)], object)
        return list(texts.take(np.bitwise_and(*self.marks(sets, lines).T)).tolist())


def as_bits(sets: Mask) -> NDArray[np.uint8]:
    return np.asarray(sum(column.view(np.uint8) << np.uint8(bit) for bit, column in enumerate(sets.T)))


def as_sets(labels: Any) -> Mask:
    return np.asarray(np.arange(_MOST_ENTRIES) == labels[:, None])
