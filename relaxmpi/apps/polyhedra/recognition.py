"""The objects in a scene: a search proposes posed views, and relaxation matches their vertices."""

from __future__ import annotations

from collections import Counter
from os import PathLike
from typing import Any

import numpy as np

from relaxmpi.apps.answers import world_in
from relaxmpi.apps.polyhedra.alignment import Alignment
from relaxmpi.apps.polyhedra.cleanup import clusters, components, readings
from relaxmpi.apps.polyhedra.database import MAX_OBJECT_EDGES, MODES, UNKNOWN, Index, load_index
from relaxmpi.apps.polyhedra.drawing import Drawing
from relaxmpi.apps.polyhedra.inputs import drawing_of
from relaxmpi.apps.polyhedra.search import LEAST_EDGES, Part, Search
from relaxmpi.apps.polyhedra.sharing import on_ranks
from relaxmpi.apps.polyhedra.verification import Pair, verify
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.model.result import Result

CANDIDATES, THRESHOLD, TOLERANCE = 32, 0.8, 0.025
MAX_SCENE_EDGES = 50_000
_TIE = 0.005  # scores this close are equal
_VERIFIED = 3  # objects for each part


def _contenders(part: Part) -> list[tuple[int, float, Alignment]]:
    return [
        entry for place, entry in enumerate(part.ranked) if place < _VERIFIED or entry[2].score >= part.score - _TIE
    ]


def _are_tied(best: dict[str, Any], other: dict[str, Any]) -> bool:
    """Two perfect fits tie, however rare one of the views is."""
    lead = best["score"] - other["score"]
    return bool(lead + other["doubt"] - best["doubt"] <= _TIE or (lead <= _TIE and other["score"] >= 1 - 2 * _TIE))


def _described(index: Index, part: Part, matches: list[tuple[Pair, Ids]], threshold: float) -> dict[str, Any]:
    drawing = part.drawing
    candidates: list[dict[str, Any]] = []
    for (number, votes, alignment), (pair, partners) in zip(_contenders(part), matches, strict=True):
        view, matched = index.views[number], pair.matched_edges(partners)
        solid = np.flatnonzero((partners >= 0) & (drawing.degrees > 1) & (view.drawing.degrees[partners] > 1))
        # Only an exact drawing shows every thin face, so only there does each unmatched line tell.
        score = alignment.score * (matched / len(drawing.edges)) ** 0.5 if drawing.is_exact else alignment.score
        candidates.append(
            {
                "name": view.object,
                "score": round(score, 4) if matched >= LEAST_EDGES else 0.0,
                "doubt": round(float(index.doubts[number]), 4),
                "votes": round(votes, 4),
                "matched": round(2 * matched / (len(drawing.edges) + len(view.drawing.edges)), 4),
                "view": view.sources[0],
                "correspondences": {drawing.name(vertex): view.drawing.name(partners[vertex]) for vertex in solid},
            }
        )
    candidates.sort(key=lambda candidate: candidate["doubt"] - candidate["score"])
    best = candidates[0] if candidates else {"score": 0.0}
    tied = sorted(other["name"] for other in candidates if best["score"] >= threshold and _are_tied(best, other))
    return {
        **(best if len(tied) == 1 else {}),
        "name": " or ".join(tied) or UNKNOWN,
        "score": best["score"],
        "ties": tied if len(tied) > 1 else [],
        "centre": ((drawing.points.min(0) + drawing.points.max(0)) / 2).round(4).tolist(),
        "drawing": drawing.to_dict(),
        "candidates": candidates,
    }


def _clusters(scene: Any) -> list[Drawing]:
    drawing = drawing_of(scene)
    if len(drawing.edges) > MAX_SCENE_EDGES:
        raise InputError(f"{drawing.source}: a scene may have {MAX_SCENE_EDGES} lines, not {len(drawing.edges)}")
    found = clusters(drawing)
    large = (next(readings(cluster)) for cluster in found if len(cluster.edges) > MAX_OBJECT_EDGES)
    if (most := max((len(part.edges) for cut in large for part in components(cut)), default=0)) > MAX_OBJECT_EDGES:
        raise InputError(f"{drawing.source}: an object may have {MAX_OBJECT_EDGES} lines, but one has {most}")
    return found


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
    found, settings = world.on_root(lambda: _clusters(scene)), (mode, candidates, threshold, tolerance)
    parts = on_ranks(world, options.get("ranks"), lambda ranks: Search(known, ranks, *settings).objects(found))
    pairs = [
        [Pair(part.drawing, known.views[view].drawing, fit.points, part.reach) for view, _, fit in _contenders(part)]
        for part in parts
    ]
    result, partners = verify([pair for own in pairs for pair in own], **options)
    answers = iter(partners)
    objects = [
        _described(known, part, [(pair, next(answers)) for pair in own], threshold)
        for part, own in zip(parts, pairs, strict=True)
    ]
    names = Counter(found["name"] for found in objects)
    listed = ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in names.items())
    result.details |= {"found": listed or "nothing", "objects": objects}
    return result
