"""The trihedral world: the kinds of junction, their catalogue, and the checks that a drawing belongs to it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from relaxmpi.apps.polyhedra.drawing import Drawing, Mask, cross, is_straight
from relaxmpi.apps.polyhedra.sweep import outline
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.problem import Problem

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


@dataclass(frozen=True, eq=False)
class Junctions:
    """`kinds` has each junction's place in `CATALOGUE`, and `roles` each dart's row of the tables."""

    drawing: Drawing
    kinds: Ids
    roles: Ids
    outline: Ids  # the darts that have the background on their left

    @staticmethod
    def of(drawing: Drawing) -> Junctions:
        _check_degrees(drawing)
        tails, following = drawing.tails, drawing.following
        one, other = drawing.vectors, drawing.vectors[following]
        _refuse(drawing, tails[is_straight(one, -other, 0.0)], "has two lines that overlap")
        turns = cross(one, other)
        gaps, widest = np.arctan2(turns, (one * other).sum(1)) % (2 * np.pi), np.zeros(len(drawing.points))
        np.maximum.at(widest, tails, gaps)
        # A junction's last line is the one before its widest gap.
        darts, lasts = np.flatnonzero(gaps == widest[tails]), np.empty(len(widest), np.int64)
        lasts[tails[darts]] = darts
        straight, two = is_straight(one[lasts], other[lasts], drawing.straight), drawing.degrees == 2
        _refuse(drawing, np.flatnonzero(straight & two), "is no corner, as its two lines form one straight line")
        kinds = np.select([two, straight, turns[lasts] < 0], [_L, _T, _ARROW], _FORK)
        roles = _MOST_LINES * kinds[tails]
        roles[following[following[lasts]]] += 1
        roles[lasts[~two]] += 2
        return Junctions(drawing, kinds, roles, outline(drawing))

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(zip(CATALOGUE, np.bincount(self.kinds, minlength=len(CATALOGUE)).tolist(), strict=True))

    def domains(self, boundary: bool) -> Mask:
        sets: Mask = (_LEAVING[::_MOST_LINES] >= 0)[self.kinds]
        if boundary:
            for darts, mark in ((self.outline, "<"), (self.outline ^ 1, ">")):
                gives_mark = np.equal(_LEAVING, MARKS.index(mark))
                np.logical_and.at(sets, self.drawing.tails[darts], gives_mark[self.roles[darts]])
        return sets

    def problem(self, sets: Mask, lines: Any = slice(None), numbers: Ids | None = None) -> Problem:
        """Label k of a junction is entry k of its kind. For a part, give its `lines` and its junctions' `numbers`."""
        edges, roles = self.drawing.edges[lines], self.roles.reshape(-1, 2)[lines]
        graph = Graph(edges if numbers is None else numbers[edges], len(sets))
        return Problem.from_constraints(graph, sets, _AGREE[roles[:, 0], roles[:, 1]])

    def marks(self, sets: Mask) -> Ids:
        """For each line and each end, the marks that the entries in that end's set give it, as bits in `MARKS`."""
        subsets = np.arange(1 << _MOST_ENTRIES)[:, None] >> np.arange(_MOST_ENTRIES) & 1
        codes, roles = np.packbits(sets, 1, "little")[self.drawing.edges, 0], self.roles.reshape(-1, 2)
        ends = []
        for end, table in enumerate((_LEAVING, _REVERSED[_LEAVING])):
            bits = np.bitwise_or.reduce(subsets * ((table >= 0) << np.maximum(table, 0))[:, None], axis=2)
            ends.append(bits[roles[:, end], codes[:, end]])
        return np.column_stack(ends)

    def possible(self, sets: Mask) -> list[str]:
        """For each line, the marks that both its ends allow."""
        texts = np.array(["".join(m for bit, m in enumerate(MARKS) if code >> bit & 1) for code in range(16)], object)
        return list(texts[np.bitwise_and(*self.marks(sets).T)])


def as_sets(labels: Any) -> Mask:
    return np.asarray(np.arange(_MOST_ENTRIES) == labels[:, None])
