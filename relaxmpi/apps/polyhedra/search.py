"""Divides a scene into objects: votes choose candidate views for each part, and alignment scores them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from relaxmpi.apps.polyhedra.alignment import Alignment, Target, align
from relaxmpi.apps.polyhedra.cleanup import components, core, fused, readings
from relaxmpi.apps.polyhedra.database import MAX_OBJECT_EDGES, Index
from relaxmpi.apps.polyhedra.drawing import Drawing, Mask, Points, distances, hull_sides
from relaxmpi.apps.polyhedra.sharing import shared_out
from relaxmpi.parallel.world import World

LEAST_EDGES = 5  # any four-sided face looks like many solids
_FRONT, _SURE, _CERTAIN = 0.86, 0.92, 0.96  # scores; a sure one needs no second opinion
_WHOLE = 0.8  # the recall from which a view may be one of two objects that touch
_MOST_SPLITS = 3
_NEARBY, _TOUCHING = 0.3, 0.02  # of a part's size: how near another part is, to be heard and to cover it
_SCRAP, _OPEN_SCRAP = 0.15, 0.5  # of the largest part's size, below which an unnamed one goes: with a face, and without
_ALONG = 0.6  # the share of a piece's length that lies along a known object, if it is part of it
_BETTER = 0.01  # by how much another reading must win


@dataclass(eq=False)
class Part:
    """Lines that seem to be one object. `whole` is the part that it was split from, if any."""

    drawing: Drawing
    whole: Part | None = None
    taken: Mask = field(default_factory=lambda: np.zeros(0, bool))  # the lines of `whole`, if this is its front
    reach: float = 0.0  # how far a line may stray
    fits: list[Alignment] = field(default_factory=list)  # of every view tried, the best first
    ranked: list[tuple[int, float, Alignment]] = field(default_factory=list)  # each object's best view, with its votes

    @property
    def score(self) -> float:
        return self.ranked[0][2].score if self.ranked else 0.0

    @property
    def length(self) -> float:
        return float(self.drawing.lengths.sum())


Reading = list[Part]  # one way to divide a cluster of touching lines


def _merit(reading: Reading) -> float:
    return sum(part.score * part.length for part in reading) / sum(part.length for part in reading)


def _targets(parts: list[Part], reading: Reading, tolerance: float) -> Iterator[Target]:
    """Another part is in front where one of this part's loose ends stops on it, or if that was split off it."""
    boxes = np.array([[other.drawing.points.min(0), other.drawing.points.max(0)] for other in reading])
    for part in parts:
        own, margin = part.drawing, _NEARBY * part.drawing.size
        part.reach = tolerance * own.size
        close = (boxes[:, 0] < own.points.max(0) + margin) & (boxes[:, 1] > own.points.min(0) - margin)
        near = (reading[number] for number in np.flatnonzero(close.all(1)) if reading[number] is not part)
        others = [other.drawing for other in near if not (part.taken.any() and other.whole is part.whole)]
        tips = own.points if part.whole and not part.taken.any() else own.points[own.degrees == 1]
        nearby, covers = [], []
        for other in others:
            ends = other.points[other.edges]
            if len(ends) > 3 and (distances(tips, ends[:, 0], ends[:, 1]) < _TOUCHING * own.size).any():
                covers.append(other.points)
            else:
                nearby.append(ends)
        yield Target(own, part.reach, nearby, covers)


def _shortlist(index: Index, drawing: Drawing, votes: Points, count: int) -> list[int]:
    """Alternately by votes and by edge appearances, which survive more damage. Each object's best views come first."""
    likeness, orders = index.likeness(drawing), []
    for merit in (votes + 1e-6 * likeness * (votes > 0), likeness + 1e-9):
        best = [view for view in np.argsort(-merit, kind="stable")[: 4 * count].tolist() if merit[view] > 0]
        firsts = {index.views[view].object: view for view in best[::-1]}.values()
        orders.append([*[view for view in best if view in firsts][: count // 4], *best])
    places = sorted((place, side, view) for side, order in enumerate(orders) for place, view in enumerate(order))
    return list(dict.fromkeys(view for *_, view in places))[:count]


def _welds(whole: Drawing, inside: Mask, fit: Alignment, reach: float) -> float:
    """At how many of a view's corners the other lines start: seldom at one if they are behind it, and at several if
    all are one solid. Infinite if the view cannot be an object in front of them."""
    if fit.recall < _WHOLE or inside.sum() < LEAST_EDGES or (~inside).sum() < 3:
        return np.inf
    joints = whole.points[np.intersect1d(whole.edges[inside], whole.edges[~inside])]
    sides, middles = hull_sides(fit.points), whole.points[whole.edges[~inside]].mean(1)
    within = (middles @ sides[:, :2].T + sides[:, 2]).max(1) < 0
    if len(joints) > 5 or np.average(within, weights=whole.lengths[~inside]) > 0.5:
        return np.inf
    return float((np.linalg.norm(joints[:, None] - fit.points, axis=2).min(1) < reach).sum())


def _without_scraps(reading: Reading, index: Index, threshold: float) -> Reading:
    """Leaves out stray lines, and the pieces that occlusion has cut off from a larger, known object."""
    kept: Reading = []
    for part in sorted(reading, key=lambda part: -part.length):
        drawing, known = part.drawing, [other for other in kept if other.score >= threshold]
        if kept and part.score < threshold:
            small = drawing.size < (_SCRAP if len(core(drawing).edges) else _OPEN_SCRAP) * kept[0].drawing.size
            if small or len(drawing.edges) < 3:
                continue
        middles = drawing.points[drawing.edges].mean(1)
        posed = (
            (other.reach, other.ranked[0][2].points[index.views[other.ranked[0][0]].drawing.edges]) for other in known
        )
        along = (distances(middles, ends[:, 0], ends[:, 1]).min(1) < reach for reach, ends in posed)
        if not any(np.average(lies, weights=drawing.lengths) > _ALONG for lies in along):
            kept.append(part)
    return kept


@dataclass(frozen=True)
class Search:
    """Its methods are collective, and work on all clusters at once."""

    index: Index
    world: World
    mode: str
    candidates: int
    threshold: float
    tolerance: float

    def _rank(self, work: Iterable[tuple[list[Part], Reading]]) -> None:
        """The pairs of a part and a candidate view are shared out."""
        views, doubts, pairs = self.index.views, self.index.doubts, []
        for parts, reading in work:
            parts = [part for part in parts if LEAST_EDGES <= len(part.drawing.edges) <= MAX_OBJECT_EDGES]
            for part, target in zip(parts, _targets(parts, reading, self.tolerance), strict=True):
                votes = self.index.votes(self.index.keys(part.drawing), self.mode)
                chosen = _shortlist(self.index, part.drawing, votes, self.candidates)
                pairs += [(part, target, view, float(votes[view])) for view in chosen]
        fits = shared_out(self.world, lambda pair: align(pair[1], views[pair[2]].drawing, views[pair[2]].space), pairs)
        aligned = [
            (round(doubts[view] - fit.score, 6), part, view, vote, fit)
            for (part, _, view, vote), fit in zip(pairs, fits, strict=True)
            if fit
        ]
        for _, part, view, vote, fit in sorted(aligned, key=itemgetter(0)):
            part.fits.append(fit)
            if all(views[view].object != views[earlier].object for earlier, *_ in part.ranked):
                part.ranked.append((view, vote, fit))

    def _split(self, part: Part) -> Reading:
        """Where a T fell on a corner, or an outline has no contrast, two objects form one component."""
        if part.score >= self.threshold or part.taken.any():
            return []
        drawing = part.drawing
        fits = [fit for fit in part.fits if _welds(drawing, fit.explained, fit, part.reach / 2) <= 2]
        if not fits:
            return []
        fit = max(fits, key=lambda fit: fit.recall**8 * drawing.lengths[fit.explained].sum())
        front = Part(fused(drawing.with_edges(drawing.edges[fit.explained])), part, fit.explained)
        rest = components(fused(drawing.with_edges(drawing.edges[~fit.explained])))
        return [front, *(Part(piece, part) for piece in rest)]

    def _kept(self, part: Part, pieces: dict[Part, Reading]) -> Reading:
        """The part, or its pieces. One fair piece is no evidence, as an unknown solid may well contain a known one."""
        if not pieces.get(part):
            return [part]
        front, *rest = pieces[part]
        behind = [piece for other in rest for piece in self._kept(other, pieces)]
        welds = _welds(part.drawing, front.taken, front.ranked[0][2], front.reach) if front.ranked else np.inf
        best = max(piece.score for piece in behind)
        if part.drawing.is_exact:  # no T was missed, so only two objects that touch can explain it
            stands = welds <= 1 and min(front.score, best) >= _CERTAIN
        elif welds <= 1:
            stands = front.score >= (_FRONT if best >= self.threshold else _SURE)
        else:
            stands = welds == 2 and front.score >= _CERTAIN and best >= _FRONT
        return [front, *behind] if stands and front.score >= self.threshold else [part]

    def _read(self, cut: list[Drawing]) -> list[Reading]:
        first = found = [[Part(piece) for piece in components(drawing)] for drawing in cut]
        self._rank((reading, reading) for reading in found)
        pieces: dict[Part, Reading] = {}
        for _ in range(_MOST_SPLITS):
            pieces |= {part: self._split(part) for reading in found for part in reading if part not in pieces}
            found = [[piece for part in reading for piece in pieces[part] or [part]] for reading in found]
            self._rank(([part for part in reading if part not in pieces], reading) for reading in found)
        return [[piece for part in reading for piece in self._kept(part, pieces)] for reading in first]

    def objects(self, clusters: list[Drawing]) -> list[Part]:
        """The largest first."""
        ways = list(map(readings, clusters))
        best = self._read([next(way) for way in ways])
        others = [(n, cut) for n, way in enumerate(ways) if _merit(best[n]) < _SURE for cut in way]
        for (number, _), reading in zip(others, self._read([cut for _, cut in others]), strict=True):
            named = any(part.score >= self.threshold for part in reading)
            least = self.threshold if clusters[number].is_exact else 0.0  # its Ts are seldom in doubt
            if named and _merit(reading) > max(least, _merit(best[number]) + _BETTER):
                best[number] = reading
        kept = (part for reading in best for part in _without_scraps(reading, self.index, self.threshold))
        return sorted(kept, key=lambda part: -part.length)
