"""Turns a stored view to the pose of a scene's object, and measures how well their lines then agree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from relaxmpi.apps.polyhedra.drawing import Drawing, Mask, Points, hull_sides
from relaxmpi.apps.polyhedra.shapes import RIGID
from relaxmpi.apps.polyhedra.walks import walks
from relaxmpi.model.graph import Ids
from relaxmpi.vector.native import native

_WALKS, _SAMPLES = 24, 6  # first guesses for each view; points along each line
_WALK_ROUNDS, _ROUNDS = 4, 8  # of fitting: to the walk's lines, and then to the nearest
# What a missing line costs, where one that shows earns 1. Faces of equal grey often have no line between them.
_MISSING, _HIDDEN = 0.7, 0.1
_UNSEEN, _FREEDOM = 0.007, 0.01  # the cost of each line of which nothing shows, and of each way that a view can bend
_FITTING_SLANT, _SCORING_SLANT = 0.25, 0.15  # the sine of the angle within which two lines have much the same direction
_SWAY = 0.4  # how much further the end of the shorter line may swing, in reaches
_FARTHEST = 9.0  # the squared distance at which a line is no longer near
_WALK_FADE, _END_WEIGHT, _NEARBY_WEIGHT = 0.8, 0.002, 0.1  # of each step of a walk; a line's ends; other parts' lines
_HALF_HIDDEN = 0.3  # the worth of a line with a loose end
# A row of `lines` or `model`: its start, its unit direction, its length, and the stretch of it that may show.
_X, _Y, _DX, _DY, _LENGTH, _FROM, _TO = range(7)


@native
def _nearest(ours: Points, line: int, share: float, theirs: Points, slant: float, found: Points) -> int:
    """The line of theirs that passes nearest to a point on ours, in much the same direction, or -1.

    `found` gets the point, its squared distance, and the share of the way along that line.
    """
    dx, dy, length = ours[line, _DX], ours[line, _DY], ours[line, _LENGTH]
    x, y = ours[line, _X] + share * length * dx, ours[line, _Y] + share * length * dy
    best, found[0], found[1], found[2] = -1, x, y, _FARTHEST
    for other in range(len(theirs)):
        ux, uy, span = theirs[other, _DX], theirs[other, _DY], theirs[other, _LENGTH]
        if (abs(dx * uy - dy * ux) - slant) * min(length, span) < _SWAY:
            along = (x - theirs[other, _X]) * ux + (y - theirs[other, _Y]) * uy
            across = (y - theirs[other, _Y]) * ux - (x - theirs[other, _X]) * uy
            gap = across**2 + (2 * max(theirs[other, _FROM] - along, along - theirs[other, _TO], 0.0)) ** 2
            if gap < found[2]:
                best, found[2], found[3] = other, gap, along / span
    return best


@native
def _tie(
    system: Points, space: Points, edge: Ids, share: float, nx: float, ny: float, level: float, weight: float
) -> None:
    """Adds the wish that nx x + ny y = level, `share` of the way along an edge. The system's last row is scratch."""
    d, row = space.shape[1], system[-1]
    for k in range(d):
        value = (1 - share) * space[edge[0], k] + share * space[edge[1], k]
        row[k], row[d + k] = nx * value, ny * value
    row[2 * d] = level
    for i in range(2 * d):
        for j in range(i, 2 * d + 1):
            system[i, j] += weight * row[i] * row[j]


@native
def _tie_walk(lines: Points, steps: Ids, space: Points, edges: Ids, points: Points, turn: int, system: Points) -> None:
    """Puts each edge of the walk on its line, and less firmly its ends on the line's, which may be hidden."""
    for step in range(len(steps)):
        if steps[step, 0] < 0:
            break
        ours, theirs = steps[step, 0], steps[step, 1]  # darts
        line, edge, flipped = lines[ours >> 1], edges[theirs >> 1], (ours ^ theirs) & 1
        dx, dy, miss = line[_DX], line[_DY], 0.0
        level, start = dx * line[_Y] - dy * line[_X], dx * line[_X] + dy * line[_Y]
        for end in range(2):
            miss = max(miss, (dx * points[edge[end], 1] - dy * points[edge[end], 0] - level) ** 2)
        # A walk may go astray, so at first its start counts most. A short line's direction is uncertain.
        weight = (1 / (1 + miss * turn**2 / 4) ** 2 if turn else _WALK_FADE**step) * min(1.0, line[_LENGTH] / 5) ** 2
        for end in range(2):
            _tie(system, space, edge, end * 1.0, -dy, dx, level, weight)
            _tie(system, space, edge, end * 1.0, dx, dy, start + (end ^ flipped) * line[_LENGTH], _END_WEIGHT * weight)


@native
def _tie_nearest(
    lines: Points, own: int, space: Points, edges: Ids, model: Points, turn: int, found: Points, system: Points
) -> None:
    for sample in range(_SAMPLES * len(lines)):
        number = sample // _SAMPLES
        edge, line = (
            _nearest(lines, number, (sample % _SAMPLES + 0.5) / _SAMPLES, model, _FITTING_SLANT, found),
            lines[number],
        )
        if edge >= 0:
            weight = (
                min(1.0, line[_LENGTH] / 10) * (1.0 if number < own else _NEARBY_WEIGHT) / (1 + found[2] * turn**2) ** 2
            )
            dx, dy = line[_DX], line[_DY]
            _tie(system, space, edges[edge], found[3], -dy, dx, dx * line[_Y] - dy * line[_X], weight)


@native
def _solve(system: Points, space: Points, edges: Ids, loose: Ids, pose: Points, points: Points, model: Points) -> None:
    """Moves the view to the best pose, by elimination, and clears the system. What is left open stays as it was."""
    d, n = space.shape[1], len(pose)
    for i in range(n):
        system[i, i] += 1e-6
        system[i, n] += 1e-6 * pose[i]
    for i in range(n):
        for j in range(i + 1, n):
            for k in range(j, n + 1):
                system[j, k] -= system[i, j] / system[i, i] * system[i, k]
    for i in range(n - 1, -1, -1):
        pose[i] = system[i, n] / system[i, i]
        for j in range(i):
            system[j, n] -= system[j, i] * pose[i]
        for j in range(n + 1):
            system[i, j] = 0
    for vertex in range(len(points)):
        x = y = 0.0
        for k in range(d):
            x, y = x + space[vertex, k] * pose[k], y + space[vertex, k] * pose[d + k]
        points[vertex, 0], points[vertex, 1] = x, y
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        dx, dy = points[b, 0] - points[a, 0] + 1e-9, points[b, 1] - points[a, 1]
        length = np.sqrt(dx * dx + dy * dy)
        model[edge, _X], model[edge, _Y], model[edge, _LENGTH] = points[a, 0], points[a, 1], length
        model[edge, _DX], model[edge, _DY] = dx / length, dy / length
        more = 2 * length + 8  # of a half-hidden line may show in another pose
        model[edge, _FROM], model[edge, _TO] = -loose[a] * more, length + loose[b] * more


@native
def _recall(lines: Points, covers: Points, model: Points, found: Points) -> float:
    shown, missed, unseen = 0.0, 1e-9, 0
    for edge in range(len(model)):
        # Roots of lengths, so that a small feature counts, but a speck does not.
        is_whole = model[edge, _TO] - model[edge, _FROM] == model[edge, _LENGTH]
        worth, before = np.sqrt(model[edge, _LENGTH]) * (1.0 if is_whole else _HALF_HIDDEN), shown
        for sample in range(_SAMPLES):
            _nearest(model, edge, (sample + 0.5) / _SAMPLES, lines, _SCORING_SLANT, found)
            cost = _MISSING
            for cover in range(len(covers)):
                outside = -np.inf
                for side in covers[cover]:
                    outside = max(outside, side[0] * found[0] + side[1] * found[1] + side[2])
                cost = _HIDDEN if outside < 0.5 else cost
            shown, missed = (shown + worth, missed) if found[2] < 1 else (shown, missed + worth * cost)
        unseen += shown == before
    return shown / (shown + missed) * (1 - _UNSEEN) ** unseen


@native
def _fit_all(
    lines: Points, covers: Points, steps: Ids, space: Points, edges: Ids, loose: Ids,
    system: Points, pose: Points, model: Points, found: Points, points: Points, fits: Points, recalls: Points,
) -> None:  # fmt: skip
    """From each walk a pose. `fits` gets how well that explains each of the first lines, which are the part's own."""
    for walk in range(len(steps)):
        for k in range(len(pose)):
            pose[k] = 0
        for turn in range(_ROUNDS):
            if turn < _WALK_ROUNDS:
                _tie_walk(lines, steps[walk], space, edges, points[walk], turn, system)
            else:
                _tie_nearest(lines, fits.shape[1], space, edges, model, turn - _WALK_ROUNDS + 1, found, system)
            _solve(system, space, edges, loose, pose, points[walk], model)
        for sample in range(_SAMPLES * fits.shape[1]):
            _nearest(lines, sample // _SAMPLES, (sample % _SAMPLES + 0.5) / _SAMPLES, model, _SCORING_SLANT, found)
            fits[walk, sample // _SAMPLES] += max(0.0, 1 - found[2]) / _SAMPLES
        recalls[walk] = _recall(lines, covers, model, found)


class Target:
    """One object's lines in a scene, with the lines `nearby` and the convex `covers` that lie in front of it.

    A line may be `reach` from where a view puts it, and that is the unit of the arrays here.
    """

    def __init__(self, part: Drawing, reach: float, nearby: Sequence[Points] = (), covers: Sequence[Points] = ()):
        self.part, self.reach, self.origin = part, reach, part.points.mean(0)
        ends = (np.concatenate([part.points[part.edges], *nearby]) - self.origin) / reach
        spans = ends[:, 1] - ends[:, 0]
        lengths = np.maximum(np.hypot(*spans.T), 1e-9)
        self.lines = np.column_stack([ends[:, 0], spans / lengths[:, None], lengths, 0 * lengths, lengths])
        sides = [hull_sides((points - self.origin) / reach) for points in covers]
        shape = max(map(len, sides), default=1), 3
        self.covers = np.array([np.resize(own, shape) for own in sides]).reshape(-1, *shape)


@dataclass(frozen=True, eq=False)
class Alignment:
    points: Points  # the view's vertices, in the scene
    explained: Mask  # the part's edges that lie along the view's
    recall: float  # the share of the view's lines that the scene shows, or hides
    score: float


def align(target: Target, view: Drawing, space: Points) -> Alignment | None:
    """The best of the poses that the walks suggest. A line that the view cannot explain counts thrice against it."""
    steps = walks(target.part, view, _WALKS)
    if not len(steps):
        return None
    unknowns, loose = 2 * space.shape[1], (view.degrees == 1).astype(np.int64)
    work = np.zeros((unknowns + 1, unknowns + 1)), np.zeros(unknowns), np.zeros((len(view.edges), 7)), np.zeros(4)
    points, fits = np.zeros((len(steps), len(loose), 2)), np.zeros((len(steps), len(target.part.edges)))
    recalls = np.zeros(len(steps))
    _fit_all(target.lines, target.covers, steps, space, view.edges, loose, *work, points, fits, recalls)
    scores = np.average(fits, axis=1, weights=np.sqrt(target.part.lengths)) ** 3 * recalls
    best = int(np.nan_to_num(scores).argmax())
    strictness = max(1, (9 - len(target.part.edges)) / 2)  # a few lines fit much by chance
    score = float(np.nan_to_num(scores[best])) ** strictness * (1 - _FREEDOM * max(0, space.shape[1] - RIGID))
    return Alignment(points[best] * target.reach + target.origin, fits[best] > 0.5, float(recalls[best]), score)
