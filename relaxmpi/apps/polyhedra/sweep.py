"""One sweep over a drawing, which finds any crossing, and which components lie inside others."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.patches import groups
from relaxmpi.apps.polyhedra.drawing import Drawing, Points
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.vector.keyed import keyed_uniform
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


@native
def _rightward(
    order: Ids, places: Ids, darts_at: Ids, heads: Ids, following: Ids, angles: Points, darts: Ids, ends: Ids
) -> int:
    """Lists the lines for `_sweep`: each as its dart that runs to the right, and the places of its ends."""
    count = 0
    for place in range(len(order)):
        first, dart = count, darts_at[order[place]]
        while True:
            if places[heads[dart]] > place:
                seat, count = count, count + 1
                while seat > first and angles[darts[seat - 1]] < angles[dart]:
                    darts[seat], seat = darts[seat - 1], seat - 1
                darts[seat] = dart
            dart = following[dart]
            if dart == darts_at[order[place]]:
                break
        for line in range(first, count):
            ends[line, 0], ends[line, 1] = place, places[heads[darts[line]]]
    return count


def _by_position(drawing: Drawing) -> Ids:
    return np.lexsort(drawing.points.T[::-1])


def sweep(drawing: Drawing) -> Ids:
    """For each vertex, the dart below it that runs to the right, or -1. Refuses lines that cross.

    Every vertex must have a line.
    """
    order, count = _by_position(drawing), len(drawing.edges)
    points, places, darts_at = drawing.points.take(order, 0), np.empty_like(order), np.zeros_like(order)
    places[order], darts_at[drawing.tails] = np.arange(len(order)), np.arange(2 * count)
    if len(repeated := np.flatnonzero((points[1:, 0] == points[:-1, 0]) & (points[1:, 1] == points[:-1, 1]))):
        one, other = map(drawing.junction_name, order[repeated[0] : repeated[0] + 2])
        raise InputError(f"{drawing.source}: {one} and {other} are one point")
    darts, ends = np.empty(count, np.int64), np.empty((count, 2), np.int64)
    count = _rightward(order, places, darts_at, drawing.heads, drawing.following, drawing.angles, darts, ends)
    darts, ends = darts[:count], ends[:count]
    # Each level holds a quarter of the one below.
    heights = np.minimum(1 - np.log2(keyed_uniform(np.arange(count))) / 2, _LEVELS).astype(np.int64)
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
    return np.append(darts, -1)[below[places]]


def outline(drawing: Drawing, below: Ids) -> Ids:
    """The darts with the background on their left. A component inside a face of another has none."""
    order, count = _by_position(drawing), len(drawing.tails)
    firsts = np.empty(drawing.components.max() + 1, np.int64)
    firsts[drawing.components[order[::-1]]] = order[::-1]
    # At a component's first vertex, the outside is on the left of the dart that points highest.
    highest = (drawing.angles > drawing.angles[drawing.following]) & (
        firsts[drawing.components[drawing.tails]] == drawing.tails
    )
    outer = np.flatnonzero(highest)
    faces = np.append(drawing.faces, count)  # the last stands for the background
    regions = groups(count + 1, faces[outer], faces[below[drawing.tails[outer]]])
    return np.flatnonzero(regions[drawing.faces] == regions[count])
