"""The objects in a scene: votes choose candidate views, alignment poses them, and relaxation matches vertices."""

from __future__ import annotations

from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import numpy as np

from relaxmpi.apps.answers import world_in
from relaxmpi.apps.polyhedra.alignment import Alignment, Target, align, line_gaps
from relaxmpi.apps.polyhedra.cleanup import components, core, cut, fused
from relaxmpi.apps.polyhedra.database import MAX_OBJECT_EDGES, MODES, UNKNOWN, Index, load_index
from relaxmpi.apps.polyhedra.drawing import Drawing, Ids, Points, distances
from relaxmpi.apps.polyhedra.inputs import drawing_of
from relaxmpi.apps.polyhedra.sharing import on_ranks, shared_out
from relaxmpi.apps.polyhedra.verification import Pair, verify
from relaxmpi.model.errors import InputError
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World

CANDIDATES, THRESHOLD, TOLERANCE = 24, 0.75, 0.025
MAX_PARTS = 5000
_TIE = 0.005
_VERIFIED = 3  # objects for each part
_LEAST_MATCHED = 5  # edges; any four-sided face looks like many solids
_WHOLE = 0.8  # the recall from which a view may be one of two objects that touch
_MOST_SPLITS = 3


@dataclass(eq=False)
class _Part:
    """Lines that seem to be one object. `whole` is the component that it was split from, if any."""

    drawing: Drawing
    whole: _Part | None = None
    reach: float = 0.0
    votes: Points = field(default_factory=lambda: np.zeros(0))
    ranked: list[tuple[int, Alignment]] = field(default_factory=list)  # the best view of each object, best first

    @property
    def score(self) -> float:
        return self.ranked[0][1].score if self.ranked else 0.0


def _hull(points: Points) -> Points:
    from scipy.spatial import ConvexHull

    return points[ConvexHull(points, qhull_options="QJ").vertices]


def _targets(parts: list[_Part], scene: list[_Part], tolerance: float) -> list[Target]:
    """Another part is in front where one of this part's loose ends stops on it."""
    boxes = np.array([[other.drawing.points.min(0), other.drawing.points.max(0)] for other in scene]).reshape(-1, 2, 2)
    targets = []
    for part in parts:
        own, margin = part.drawing, 0.3 * part.drawing.size
        part.reach = tolerance * own.size
        close = (boxes[:, 0] < own.points.max(0) + margin) & (boxes[:, 1] > own.points.min(0) - margin)
        others = [scene[number].drawing for number in np.flatnonzero(close.all(1)) if scene[number] is not part]
        lines, loose = [other.points[other.edges] for other in others], own.points[own.degrees == 1]
        covers = [
            _hull(other.points)
            for other, ends in zip(others, lines, strict=True)
            if len(ends) > 3 and (distances(loose, ends[:, 0], ends[:, 1]) < 0.02 * own.size).any()
        ]
        targets.append(Target(own, np.concatenate([np.zeros((0, 2, 2)), *lines]), covers, part.reach))
    return targets


def _shortlist(index: Index, part: _Part, count: int) -> list[int]:
    """Alternately by votes and by edge appearances, which survive more damage. Each object's best views come first."""
    likeness = index.likeness(part.drawing)
    orders = []
    for merit in (part.votes + 1e-6 * likeness * (part.votes > 0), likeness):
        best = [view for view in np.argsort(-merit, kind="stable")[: 4 * count].tolist() if merit[view] > 0]
        firsts = {index.views[view].object: view for view in best[::-1]}.values()
        orders.append([*[view for view in best if view in firsts][: count // 6], *best])
    places = sorted((place, side, view) for side, order in enumerate(orders) for place, view in enumerate(order))
    return list(dict.fromkeys(view for *_, view in places))[:count]


@dataclass(frozen=True)
class _Search:
    index: Index
    world: World
    mode: str
    candidates: int
    threshold: float
    tolerance: float

    def rank(self, parts: list[_Part], scene: list[_Part]) -> None:
        """Collective: the pairs of a part and a candidate view are shared out."""
        parts = [part for part in parts if len(part.drawing.edges) >= _LEAST_MATCHED]
        targets, views = _targets(parts, scene, self.tolerance), self.index.views
        for part in parts:
            part.votes = self.index.votes(self.index.keys(part.drawing), self.mode)
        pairs = [(n, view) for n, part in enumerate(parts) for view in _shortlist(self.index, part, self.candidates)]
        found = shared_out(
            self.world, lambda pair: align(targets[pair[0]], views[pair[1]].drawing, views[pair[1]].space), pairs
        )
        aligned = [(*pair, alignment) for pair, alignment in zip(pairs, found, strict=True) if alignment]
        for number, view, alignment in sorted(aligned, key=lambda entry: -round(entry[2].score, 6)):
            if all(views[view].object != views[earlier].object for earlier, _ in parts[number].ranked):
                parts[number].ranked.append((view, alignment))

    def split(self, part: _Part) -> list[_Part]:
        """Where a T fell on a corner, or an outline has no contrast, two objects form one component."""
        fits = [fit for _, fit in part.ranked if fit.recall >= _WHOLE and (~fit.explained).sum() >= _LEAST_MATCHED]
        if not fits or part.score >= self.threshold:
            return []
        inside, drawing = max(fits, key=lambda fit: fit.score).explained, part.drawing
        rest = components(fused(drawing.with_edges(drawing.edges[~inside])))
        return [_Part(piece, part) for piece in (fused(drawing.with_edges(drawing.edges[inside])), *rest)]

    def parts(self, drawing: Drawing) -> list[_Part]:
        scene = fresh = [_Part(piece) for piece in components(cut(drawing))]
        self.rank(scene, scene)
        for _ in range(_MOST_SPLITS):
            pieces = {part: self.split(part) for part in fresh}
            fresh = [piece for own in pieces.values() for piece in own]
            scene = [piece for part in scene for piece in pieces.get(part) or [part]]
            self.rank(fresh, scene)
        # One good piece is no evidence, as an unknown solid may well contain a known one.
        wholes: dict[_Part, list[_Part]] = {}
        for part in scene:
            whole = part
            while whole.whole is not None:
                whole = whole.whole
            wholes.setdefault(whole, []).append(part)
        return [part for whole, own in wholes.items() for part in (own if self._are_several(own) else [whole])]

    def _are_several(self, pieces: list[_Part]) -> bool:
        return sum(piece.score >= self.threshold for piece in pieces) > 1


def _without_scraps(parts: list[_Part], threshold: float) -> list[_Part]:
    """Leaves out stray lines, and the pieces that occlusion has cut off from a larger, known object."""
    kept: list[_Part] = []
    for part in sorted(parts, key=lambda part: -part.drawing.lengths.sum()):
        drawing = part.drawing
        if part.score < threshold and not len(core(drawing).edges) and len(drawing.edges) < 2 * _LEAST_MATCHED:
            continue
        known = [other for other in kept if other.score >= threshold]
        near = [o for o in known if np.hypot(*(o.drawing.points[0] - drawing.points[0])) < 2 * o.drawing.size]
        gaps = (line_gaps(drawing.points[drawing.edges], other.ranked[0][1].lines, other.reach) for other in near)
        if not any(np.average(gap.min(1) < 1, weights=drawing.lengths) > 0.5 for gap in gaps):
            kept.append(part)
    return kept


def _described(index: Index, part: _Part, matches: list[tuple[Pair, Ids]], threshold: float) -> dict[str, Any]:
    drawing, candidates = part.drawing, []
    for (number, alignment), (pair, partners) in zip(part.ranked, matches, strict=False):
        view, matched = index.views[number], pair.matched_edges(partners)
        solid = np.flatnonzero((partners >= 0) & (drawing.degrees > 1) & (view.drawing.degrees[partners] > 1))
        candidates.append(
            {
                "name": view.object,
                "score": round(alignment.score, 4) if matched >= _LEAST_MATCHED else 0.0,
                "votes": round(float(part.votes[number]), 4),
                "matched": round(2 * matched / (len(drawing.edges) + len(view.drawing.edges)), 4),
                "view": view.sources[0],
                "correspondences": {drawing.name(vertex): view.drawing.name(partners[vertex]) for vertex in solid},
            }
        )
    candidates.sort(key=lambda candidate: -candidate["score"])  # type: ignore[operator]
    best: Any = candidates[0] if candidates else {"score": 0.0}
    tied = (
        sorted(str(c["name"]) for c in candidates if c["score"] >= best["score"] - _TIE)
        if best["score"] >= threshold
        else []
    )
    return {
        **(best if len(tied) == 1 else {}),
        "name": " or ".join(tied) or UNKNOWN,
        "score": best["score"],
        "ties": tied if len(tied) > 1 else [],
        "centre": ((drawing.points.min(0) + drawing.points.max(0)) / 2).round(4).tolist(),
        "drawing": drawing.to_dict(),
        "candidates": candidates,
    }


def _checked(scene: Any) -> Drawing:
    drawing = drawing_of(scene)
    if len(drawing.edges) > 20 * MAX_PARTS:
        raise InputError(f"{drawing.source}: a scene may have {20 * MAX_PARTS} lines, not {len(drawing.edges)}")
    sizes = [len(part.edges) for part in components(cut(drawing))]
    if len(sizes) > MAX_PARTS or max(sizes, default=0) > MAX_OBJECT_EDGES:
        limit = f"a scene may have {MAX_PARTS} parts of {MAX_OBJECT_EDGES} lines"
        raise InputError(f"{drawing.source}: {limit}, but it has {len(sizes)}, the largest of {max(sizes)}")
    return drawing


def recognize(
    scene: Any,
    index: Index | str | PathLike[str],
    *,
    mode: str = "tuple",
    candidates: int = CANDIDATES,
    threshold: float = THRESHOLD,
    tolerance: float = TOLERANCE,
    **options: Any,
) -> Result:
    """Name the objects in a picture or drawing. `result.details["objects"]` lists them, the largest first.

    mode: how views get votes: "tuple", normalised to 0 to 1, or the paper's "coefficient".
    candidates: how many views are tried on each object.
    threshold: the least score, from 0 to 1, that earns a name.
    tolerance: how far a line may be from where a view puts it, as a share of the object's size.

    The other options are `solve`'s, for the relaxation. Under mpirun, every rank calls this and gets the answer.
    """
    world = world_in(options)
    with world.together():
        if mode not in MODES:
            raise InputError(f"mode must be {' or '.join(MODES)}, not {mode!r}")
        if not (candidates >= 1 and 0 < threshold <= 1 and 0 < tolerance <= 1):
            given = f"{candidates}, {threshold} and {tolerance}"
            raise InputError(f"candidates must be 1 or more, and threshold and tolerance in (0, 1], not {given}")
        known = index if isinstance(index, Index) else load_index(index)
    drawing = world.on_root(lambda: _checked(scene))
    settings = mode, candidates, threshold, tolerance
    parts = on_ranks(world, options.get("ranks"), lambda ranks: _Search(known, ranks, *settings).parts(drawing))
    parts = _without_scraps(parts, threshold)
    pairs = [
        [
            Pair(part.drawing, known.views[view].drawing, alignment.points, part.reach)
            for place, (view, alignment) in enumerate(part.ranked)
            if place < _VERIFIED or alignment.score >= part.score - _TIE
        ]
        for part in parts
    ]
    result, partners = verify([pair for own in pairs for pair in own], **options)
    answers = iter(partners)
    objects = [
        _described(known, part, [(pair, next(answers)) for pair in own], threshold)
        for part, own in zip(parts, pairs, strict=True)
    ]
    result.details |= {"found": ", ".join(found["name"] for found in objects) or "nothing", "objects": objects}
    return result
