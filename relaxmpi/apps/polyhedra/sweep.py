"""One sweep over a drawing, which finds any crossing, and which components lie inside others."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.patches import groups
from relaxmpi.apps.polyhedra.drawing import Drawing, Points
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.vector.native import native

_LEVELS = 10  # of the skip list
_FINE, _TOUCH, _CROSS = range(3)


@native
def _side(points: Points, ends: Ids, line: int, vertex: int) -> float:
    """Positive above the line."""
    a, b = ends[line, 0], ends[line, 1]
    side: float = (points[b, 0] - points[a, 0]) * (points[vertex, 1] - points[a, 1])
    side -= (points[b, 1] - points[a, 1]) * (points[vertex, 0] - points[a, 0])
    return float(side)


@native
def _straddles(points: Points, ends: Ids, line: int, other: int) -> bool:
    return bool(np.sign(_side(points, ends, line, ends[other, 0])) * _side(points, ends, line, ends[other, 1]) < 0)


@native
def _sweep(
    points: Points, ends: Ids, heights: Ids, above: NDArray[np.int32], before: Ids, below: Ids, fault: Ids
) -> int:
    """Shamos and Hoey's test. Vertices are in order of (x, y), and lines in order of left end, then from the top.

    `above` is a skip list of the lines that the sweep meets, from the bottom up; its last row is the head.
    """
    head, new = len(ends), 0
    for vertex in range(len(points)):
        line = head
        for level in range(_LEVELS - 1, -1, -1):
            while above[line, level] >= 0 and _side(points, ends, above[line, level], vertex) > 0:
                line = above[line, level]
            before[level] = line
        below[vertex] = top = line
        while above[line, 0] >= 0 and _side(points, ends, above[line, 0], vertex) == 0:
            met = above[line, 0]
            if ends[met, 1] != vertex:
                fault[0], fault[1] = met, vertex
                return _TOUCH
            for level in range(heights[met]):
                above[before[level], level] = above[met, level]
        while new < head and ends[new, 0] == vertex:
            top = new if top == line else top
            for level in range(heights[new]):
                above[new, level] = above[before[level], level]
                above[before[level], level] = new
            new += 1
        for side in range(2):
            lower = top if side else line
            upper = above[lower, 0]
            if (
                lower < head
                and upper >= 0
                and _straddles(points, ends, lower, upper) & _straddles(points, ends, upper, lower)
            ):
                fault[0], fault[1] = lower, upper
                return _CROSS
    return _FINE


def _darts_below(drawing: Drawing, order: Ids) -> Ids:
    """For each vertex in `order`, the dart below it that runs to the right, or -1. Refuses lines that cross."""
    points, places = drawing.points[order], np.empty_like(order)
    places[order] = np.arange(len(order))
    if len(repeated := np.flatnonzero((points[1:] == points[:-1]).all(axis=1))):
        one, other = map(drawing.junction_name, order[repeated[0] : repeated[0] + 2])
        raise InputError(f"{drawing.source}: {one} and {other} are one point")
    darts = np.flatnonzero(places[drawing.tails] < places[drawing.heads])
    darts = darts[np.lexsort((-np.arctan2(*drawing.vectors[darts].T[::-1]), places[drawing.tails[darts]]))]
    ends = places[np.column_stack([drawing.tails[darts], drawing.heads[darts]])]
    heights = np.minimum(np.random.default_rng(0).geometric(0.75, len(darts)), _LEVELS)
    above = np.full((len(darts) + 1, _LEVELS), -1, np.int32)
    below, fault = np.empty_like(order), np.zeros(2, np.int64)
    outcome = _sweep(points, ends, heights, above, np.empty(_LEVELS, np.int64), below, fault)
    line = drawing.line_name(darts[fault[0]] // 2)
    if outcome == _TOUCH:
        raise InputError(
            f"{drawing.source}: {drawing.junction_name(order[fault[1]])} lies on line {line}, which does not end there"
        )
    if outcome == _CROSS:
        other = drawing.line_name(darts[fault[1]] // 2)
        raise InputError(f"{drawing.source}: lines {line} and {other} cross, but one must end where it is hidden")
    return np.append(darts, -1)[below]


def outline(drawing: Drawing) -> Ids:
    """The darts with the background on their left. A component inside a face of another has none."""
    order = np.lexsort(drawing.points.T[::-1])
    below, count = _darts_below(drawing, order), len(drawing.tails)
    firsts = np.unique(drawing.components[order], return_index=True)[1]
    # At a component's first vertex, the outside is on the left of the dart that points highest.
    darts = np.flatnonzero(np.isin(drawing.tails, order[firsts]))
    darts = darts[np.lexsort((np.arctan2(*drawing.vectors[darts].T[::-1]), drawing.components[drawing.tails[darts]]))]
    outer = darts[np.cumsum(drawing.degrees[order[firsts]]) - 1]
    faces = np.append(drawing.faces, count)  # the last stands for the background
    regions = groups(count + 1, faces[outer], faces[below[firsts]])
    return np.flatnonzero(regions[drawing.faces] == regions[count])
