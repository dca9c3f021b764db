"""The index: characteristic views of objects, tables from keys to views, and their folder."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.polyhedra.alignment import Target, align
from relaxmpi.apps.polyhedra.cleanup import clusters, components, core, readings
from relaxmpi.apps.polyhedra.drawing import ROUNDED_STRAIGHT, Drawing, Points
from relaxmpi.apps.polyhedra.keys import OTHER_WEIGHT, TABLES, Hashes, edge_weights, hash_keys
from relaxmpi.apps.polyhedra.shapes import has_flat_faces, shape_space, thinnest_face
from relaxmpi.apps.polyhedra.tables import Table
from relaxmpi.model.errors import InputError
from relaxmpi.model.storage import read_array, read_json, replacing_folder, write_json

INDEX_FILE = "index.json"
MODES = ("tuple", "coefficient")
UNKNOWN = "unknown"
MAX_OBJECT_EDGES = 500
MAX_SUBGRAPH = 20
_SAME_REACH, _SAME_SCORE = 0.012, 0.87  # the tolerance and the score at which two views merge
_MOST_COMPARED = 6  # earlier views, for each new one
_INTACT = 0.75  # the share of a view's length that a cut must leave in one piece
_LOOSE_END_DOUBT = 8.0  # divides a view's quality, as a T may be an accident of the pose
_USUAL, _RARE = 0.15, 0.025  # times the logarithm of how often a view was seen: for its likeness, and for its doubt


@dataclass(eq=False)
class View:
    """A drawing of one object, cut at its Ts. `sources` names it first, and then the views merged into it."""

    object: str
    sources: list[str]
    drawing: Drawing
    measured: bool = False  # taken from a picture, where lines may have been lost

    @cached_property
    def space(self) -> Points:
        return shape_space(self.drawing, self.measured)


def appearances(drawing: Drawing) -> NDArray[np.int16]:
    """How many edges have each weight."""
    return np.bincount(edge_weights(drawing), minlength=OTHER_WEIGHT + 1)[1:OTHER_WEIGHT].astype(np.int16)


@dataclass(frozen=True, eq=False)
class Entry:
    """A view with all that can be worked out before it meets the others."""

    view: View
    keys: list[Hashes]
    appearances: NDArray[np.int16]
    quality: float


def _longest(drawings: Iterable[Drawing]) -> Drawing | None:
    return max(drawings, key=lambda drawing: drawing.lengths.sum(), default=None)


def _twin(entry: Entry, kept: list[tuple[View, NDArray[np.int16]]]) -> View | None:
    """One of the kept views that can be turned to look just like the entry's."""
    if not kept:
        return None
    drawing, unlike = entry.view.drawing, np.abs([counts for _, counts in kept] - entry.appearances).sum(1)
    target = Target(drawing, _SAME_REACH * drawing.size)
    for view, _ in (kept[int(place)] for place in np.argsort(unlike, kind="stable")[:_MOST_COMPARED]):
        fit = align(target, view.drawing, view.space)
        if fit is not None and fit.score >= _SAME_SCORE and fit.explained.all():
            return view
    return None


class Index:
    """Keys come from the subgraphs within `radius` edges of each vertex, if their size is within `sizes`."""

    def __init__(self, radius: int = 2, sizes: tuple[int, int] = (5, 10)) -> None:
        if not (1 <= radius <= MAX_SUBGRAPH and 2 <= sizes[0] <= sizes[1] <= MAX_SUBGRAPH):
            raise InputError(
                f"radius must be 1 to {MAX_SUBGRAPH} and sizes 2 to {MAX_SUBGRAPH}, not {radius} and {sizes}"
            )
        self.radius, self.sizes = radius, (sizes[0], sizes[1])
        self.views: list[View] = []
        self.skipped: list[str] = []  # the views that the last call of `index` could not use
        self.tables = [Table() for _ in TABLES]
        self.subgraphs = np.zeros(0, np.int64)  # by view
        self.appearances = np.zeros((0, OTHER_WEIGHT - 1), np.int16)

    @property
    def objects(self) -> list[str]:
        return sorted({view.object for view in self.views})

    def __repr__(self) -> str:
        return f"Index({len(self.objects)} objects, {len(self.views)} views)"

    def keys(self, part: Drawing) -> list[Hashes]:
        """Of a drawing that has been cut."""
        return hash_keys(core(part), self.radius, self.sizes)

    def entry(self, name: str, source: str, drawing: Drawing) -> Entry | None:
        """None if the drawing shows no whole face."""
        whole = _longest(clusters(drawing))
        if whole is None:
            return None
        if len(whole.edges) > MAX_OBJECT_EDGES:
            raise InputError(f"{drawing.source}: a view may have {MAX_OBJECT_EDGES} lines, not {len(whole.edges)}")
        # A face seen edge-on makes false Ts, which would cut the object apart.
        parts = (_longest(components(reading)) for reading in readings(whole))
        intact = [part for part in parts if part is not None and part.lengths.sum() > _INTACT * whole.lengths.sum()]
        part = intact[0] if len(intact) == 1 else next(filter(has_flat_faces, intact), intact[0])
        bare = Drawing(part.points, part.edges, part.names)  # without all that was derived, to save memory
        quality = thinnest_face(part) / _LOOSE_END_DOUBT ** (part.degrees == 1).sum()
        view = View(name, [source], bare, measured=drawing.straight > ROUNDED_STRAIGHT)
        return Entry(view, self.keys(part), appearances(part), quality)

    def add(self, entries: Iterable[Entry]) -> None:
        """A view joins an earlier one of its object that can be turned to look just like it."""
        kept: dict[str, list[tuple[View, NDArray[np.int16]]]] = defaultdict(list)
        for view, counts in zip(self.views, self.appearances, strict=True):
            kept[view.object].append((view, counts))
        new = []
        for entry in sorted(entries, key=lambda entry: -entry.quality):
            view, twin = entry.view, _twin(entry, kept[entry.view.object])
            if twin is None:
                kept[view.object].append((view, entry.appearances))
                new.append(entry)
            elif view.sources[0] not in twin.sources:
                twin.sources += view.sources
        first = len(self.views)
        for derived in ("_usual", "doubts"):
            vars(self).pop(derived, None)
        self.tables = [table.extended([entry.keys[t] for entry in new], first) for t, table in enumerate(self.tables)]
        self.views += [entry.view for entry in new]
        self.subgraphs = np.append(self.subgraphs, [len(entry.keys[0]) for entry in new]).astype(np.int64)
        self.appearances = np.concatenate([self.appearances, *(entry.appearances[None] for entry in new)])

    def votes(self, keys: list[Hashes], mode: str = "tuple") -> Points:
        """By view. `coefficient` counts equal coefficients; `tuple` is the mean Dice overlap of whole polynomials."""
        votes = np.zeros(len(self.views), np.int32)
        if mode == "coefficient":
            self.tables[2].add_votes(keys[2], votes, each=True)
            return votes.astype(np.float64)
        for table, own in zip(self.tables[:2], keys, strict=False):
            table.add_votes(own, votes)
        return np.asarray(votes / (self.subgraphs + max(1, len(keys[0]))))

    @cached_property
    def _usual(self) -> Points:
        return _USUAL * np.log([len(view.sources) for view in self.views])

    @cached_property
    def doubts(self) -> Points:
        """By view, a handicap in ranking. A picture that looks like few others of its object has often lost lines."""
        totals: Counter[str] = Counter()
        for view in self.views:
            totals[view.object] += len(view.sources)
        return _RARE * np.log([totals[view.object] / len(view.sources) if view.measured else 1 for view in self.views])

    def likeness(self, part: Drawing) -> Points:
        """By view, the Dice overlap of edge appearances, plus a little if many views were merged into it.

        It ranks views when too little shows for whole subgraphs.
        """
        counts = appearances(part)
        overlap = np.minimum(self.appearances, counts).sum(1)
        return np.asarray(2 * overlap / np.maximum(1, self.appearances.sum(1) + counts.sum()) + self._usual)

    def save(self, path: str | PathLike[str]) -> None:
        """The folder is replaced only once the new one is whole."""
        drawings = [view.drawing for view in self.views]
        arrays: dict[str, Any] = {
            "points": np.concatenate([np.zeros((0, 2)), *(drawing.points for drawing in drawings)]),
            "edges": np.concatenate([np.zeros((0, 2), np.int64), *(drawing.edges for drawing in drawings)]),
            "subgraphs": self.subgraphs,
            "appearances": self.appearances,
        }
        for name, table in zip(TABLES, self.tables, strict=True):
            arrays |= {f"{name}_hashes": table.hashes, f"{name}_postings": table.postings}
        views = [
            {"object": view.object, "sources": view.sources, "measured": view.measured, "edges": len(drawing.edges)}
            | {"vertices": [drawing.name(vertex) for vertex in range(len(drawing.points))]}
            for view, drawing in zip(self.views, drawings, strict=True)
        ]
        with replacing_folder(Path(path), INDEX_FILE) as folder:
            for name, array in arrays.items():
                np.save(folder / f"{name}.npy", array)
            settings = {"radius": self.radius, "sizes": self.sizes, "objects": self.objects}
            write_json(folder / INDEX_FILE, {**settings, "views": views})


def _within(array: Any, kind: Any, shape: tuple[int, ...], limit: float = np.inf) -> Any:
    """The compiled loops trust their arrays."""
    if array.dtype != kind or array.shape != shape or (limit < np.inf and ((array < 0) | (array >= limit)).any()):
        raise ValueError("its arrays do not fit each other")
    return np.ascontiguousarray(array)


def load_index(path: str | PathLike[str]) -> Index:
    folder = Path(path)
    if not (folder / INDEX_FILE).is_file():
        raise InputError(f"{folder} is not an index, as it has no {INDEX_FILE}: make one with `relaxmpi index`")
    stored = read_json(folder / INDEX_FILE)
    try:
        index = Index(stored["radius"], stored["sizes"])
        points, edges = (np.array(read_array(folder / f"{name}.npy")) for name in ("points", "edges"))
        for view in stored["views"]:
            names, count = view["vertices"], view["edges"]
            own_points = _within(points[: len(names)], np.float64, (len(names), 2))
            own_edges = _within(edges[:count], np.int64, (count, 2), len(names))
            drawing = Drawing(own_points, own_edges, names)
            index.views.append(View(str(view["object"]), list(view["sources"]), drawing, bool(view["measured"])))
            points, edges = points[len(names) :], edges[count:]
        count = len(index.views)
        index.subgraphs = _within(read_array(folder / "subgraphs.npy"), np.int64, (count,))
        index.appearances = _within(read_array(folder / "appearances.npy"), np.int16, (count, OTHER_WEIGHT - 1))
        for number, name in enumerate(TABLES):
            hashes, postings = (read_array(folder / f"{name}_{part}.npy") for part in ("hashes", "postings"))
            _within(postings[:, 0], np.int32, hashes.shape, count)
            index.tables[number] = Table(
                _within(hashes, np.uint64, hashes.shape), _within(postings, np.int32, (len(hashes), 2))
            )
    except (KeyError, TypeError, IndexError, ValueError) as error:
        raise InputError(f"{folder} is not a whole index: {error}") from None
    return index
