"""From a picture to a line drawing: straight lines are fitted to the borders of the faces, and intersected."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from relaxmpi.apps.polyhedra.drawing import Drawing, Points, cross, is_straight
from relaxmpi.apps.polyhedra.levels import Grey, channels_of, reduced
from relaxmpi.apps.polyhedra.regions import borders
from relaxmpi.model.errors import InputError

STRAIGHT, _FUSED = 0.7, 5.0  # degrees from a straight line: of the bar of a T, and of a bend that is no corner
MAX_SIDE = 1024  # larger pictures are reduced by a whole factor
MAX_SEGMENTS = 3000
_SHORTEST, _DOUBTFUL = 3.0, 24.0  # pixels: a line is dropped below the first, and needs evidence below the second
_SURE_LENGTH, _BAR_WEIGHT = 40, 10  # the pixels from which a line has its full say in a junction; a T's bar has more
_PULL = 2e-4  # toward where the borders met
_STRAY, _CROWDED_STRAY = 0.8, 0.35  # in slacks: how far lines may miss a junction of three, and one of more
_TIP_AREA = 30  # in pixels times slack: the most that a rounded tip cuts off
_BAR_BEND = 30  # degrees, within which two lines are tried as one bar


def _line_through(pixels: Points) -> tuple[Points, Points]:
    """A point and a unit normal, by total least squares."""
    centred = pixels - pixels.mean(0)
    (xx, xy), (_, yy) = centred.T @ centred
    angle = np.arctan2(2 * xy, xx - yy) / 2
    return pixels.mean(0), np.array([-np.sin(angle), np.cos(angle)])


@dataclass(eq=False)
class _Segment:
    ends: list[int]
    pixels: Points
    slack: float  # how far this border may stray from its line: more where the contrast is low
    bar: Sequence[_Segment] = ()  # all that share its line

    @cached_property
    def middle(self) -> Points:
        """Without the rounded ends."""
        trim = min(len(self.pixels) // 5, 6)
        return self.pixels[trim : len(self.pixels) - trim]

    @cached_property
    def line(self) -> tuple[Points, Points]:
        return _line_through(self.middle)

    @cached_property
    def scatter(self) -> float:
        return float(np.quantile(np.abs((self.pixels - self.line[0]) @ self.line[1]), 0.93, method="lower"))

    @property
    def weight(self) -> float:
        if len(self.bar) > 1:
            return _BAR_WEIGHT / self.slack**2
        return min(1.0, len(self.pixels) / _SURE_LENGTH) ** 3 / self.slack**2


def _are_one_line(segments: list[_Segment]) -> bool:
    """Whether a common line passes almost as close to the pixels of each as its own does."""
    point, normal = _line_through(np.concatenate([segment.middle for segment in segments]))
    return all(
        np.mean(((segment.middle - point) @ normal) ** 2 - ((segment.middle - segment.line[0]) @ segment.line[1]) ** 2)
        < segment.slack**2 * (0.02 + 1 / len(segment.pixels))
        for segment in segments
    )


def _corners(run: Points, slack: float) -> list[int]:
    """Douglas-Peucker: the positions along a run at which it bends."""
    found, pending = {0, len(run) - 1}, [(0, len(run) - 1)]
    while pending:
        first, last = pending.pop()
        chord, offsets = run[last] - run[first], run[first : last + 1] - run[first]
        length = np.hypot(*chord)
        distances = np.abs(cross(offsets, chord)) / length if length > slack else np.hypot(*offsets.T)
        if distances.max() > slack:
            found.add(split := first + int(distances.argmax()))
            pending += [(first, split), (split, last)]
    return sorted(found)


class _Sketch:
    """Segments that share ends, and the edits that turn them into a clean drawing."""

    def __init__(self, runs: Iterable[tuple[Points, float]]) -> None:
        numbers: dict[tuple[float, ...], int] = {}
        self.at: dict[int, list[_Segment]] = defaultdict(list)
        for run, slack in runs:
            for first, last in pairwise(_corners(run, slack)):
                ends = [numbers.setdefault(tuple(run[end]), len(numbers)) for end in (first, last)]
                self.add(_Segment(ends, run[first : last + 1], slack))
        self.found = np.array(list(numbers)).reshape(-1, 2)  # where the borders met
        self.points = self.found.copy()

    @property
    def segments(self) -> list[_Segment]:
        return [segment for vertex, here in self.at.items() for segment in here if segment.ends[0] == vertex]

    def add(self, segment: _Segment) -> None:
        first, second = segment.ends
        if first != second and not any(second in other.ends for other in self.at[first]):
            self.at[first].append(segment)
            self.at[second].append(segment)

    def remove(self, segment: _Segment) -> None:
        for end in segment.ends:
            self.at[end].remove(segment)

    def length(self, segment: _Segment) -> float:
        """Negative once its ends have passed each other."""
        span = self.points[segment.ends[1]] - self.points[segment.ends[0]]
        traced = segment.pixels[-1] - segment.pixels[0]
        return float(np.copysign(np.hypot(*span), span @ traced))

    def meeting(self, segments: list[_Segment], near: Points) -> Points:
        """The point nearest to all their lines. A slight pull to `near` settles lines that are almost parallel."""
        matrix, target = _PULL * np.eye(2), np.zeros(2)
        for segment in segments:
            point, normal = segment.line
            matrix += segment.weight * np.outer(normal, normal)
            target += segment.weight * normal * (normal @ (point - near))
        move = np.linalg.solve(matrix, target)
        return near + move if np.hypot(*move) < 2 * _DOUBTFUL else near

    def settle(self, vertices: Iterable[int]) -> None:
        for vertex in vertices:
            self.points[vertex] = self.meeting(self.at[vertex], self.found[vertex])

    def fuse(self, vertex: int) -> bool:
        """Joins the two segments at a vertex if one line fits both."""
        if len(self.at[vertex]) != 2:
            return False
        one, other = self.at[vertex]
        into, out = (1 if one.ends[1] == vertex else -1), (1 if other.ends[0] == vertex else -1)
        ends = [one.ends[::into][0], other.ends[::out][1]]
        joined = _Segment(ends, np.concatenate([one.pixels[::into], other.pixels[::out]]), max(one.slack, other.slack))
        spokes = self.points[ends] - self.points[vertex]
        if joined.scatter > 0.7 * joined.slack and not is_straight(spokes[0], spokes[1], _FUSED):
            return False
        self.remove(one)
        self.remove(other)
        self.add(joined)
        self.settle(ends)
        return True

    def contract(self, segment: _Segment) -> bool:
        """Shrinks a short segment to a point if it is only the rounded tip of a junction."""
        length, (kept, gone) = self.length(segment), segment.ends
        if length > _DOUBTFUL + 2 * segment.slack or segment not in self.at[kept]:
            return False
        others = [other for end in segment.ends for other in self.at[end] if other is not segment]
        near = self.found[segment.ends].mean(0)
        if length > _SHORTEST:
            point = self.meeting(others, near)
            misses = [abs((point - other.line[0]) @ other.line[1]) / other.slack for other in others]
            tip = abs((point - segment.line[0]) @ segment.line[1])
            limit = _STRAY if len(others) <= 3 else _CROWDED_STRAY
            blunt = tip * length > _TIP_AREA * segment.slack and length > 3 * segment.slack
            if max(misses, default=0) > limit or blunt:
                return False
        self.remove(segment)
        for other in list(self.at[gone]):
            self.remove(other)
            other.ends = [kept if end == gone else end for end in other.ends]
            self.add(other)
        self.found[kept] = near
        self.settle([kept])
        return True

    def simplify(self) -> None:
        self.settle(list(self.at))
        changed = True
        while changed:
            changed = sum(self.fuse(vertex) for vertex in list(self.at)) > 0
            changed |= sum(self.contract(segment) for segment in sorted(self.segments, key=self.length)) > 0

    def straighten(self) -> None:
        """Gives one line to all the stretches of an edge that Ts interrupt, so that each T is exact."""
        bars = {segment: [segment] for segment in self.segments}
        for vertex, here in self.at.items():
            for one, other in combinations(here, 2):
                spokes = [self.points[segment.ends].sum(0) - 2 * self.points[vertex] for segment in (one, other)]
                both = bars[one] + bars[other]
                if (
                    bars[one] is not bars[other]
                    and is_straight(spokes[0], spokes[1], _BAR_BEND)
                    and _are_one_line(both)
                ):
                    bars |= dict.fromkeys(both, both)
        for segment, bar in bars.items():
            segment.bar, segment.line = bar, _line_through(np.concatenate([stretch.middle for stretch in bar]))
        self.settle(list(self.at))

    def drawing(self, scale: int, source: str) -> Drawing:
        whole = Drawing((self.points * scale).round(2), np.zeros((0, 2), np.int64), None, STRAIGHT, source)
        used = whole.with_edges([segment.ends for segment in self.segments])
        return replace(used, names=[f"v{vertex}" for vertex in range(len(used.points))])


def extract(levels: Grey, source: str) -> Drawing:
    """The drawing in a picture of polyhedra, shaded or outlined or both, in pixels from its bottom left corner."""
    scale = min(-(-max(levels.shape) // MAX_SIDE), min(levels.shape[:2]) // 8)
    sketch = _Sketch(borders(channels_of(reduced(levels, scale) if scale > 1 else levels)))
    if (count := len(sketch.segments)) > MAX_SEGMENTS:
        raise InputError(f"{source}: it has {count} edges, over {MAX_SEGMENTS}, so it is no picture of plain faces")
    sketch.simplify()
    sketch.straighten()
    return sketch.drawing(scale, source)
