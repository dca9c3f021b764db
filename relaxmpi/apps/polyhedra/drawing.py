"""A line drawing, its JSON file, and the order of the lines around each vertex."""

from __future__ import annotations

import gc
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from json.encoder import encode_basestring_ascii
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.patches import groups
from relaxmpi.formats.text import read_text
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.vector.native import native

Points = NDArray[np.float64]
Mask = NDArray[np.bool_]
ROUNDED_STRAIGHT = 0.05  # degrees; coordinates with decimals cannot put a T exactly on its bar
_LARGEST = 1e100
_CROWDED = 16  # lines at a vertex, beyond which insertion is too slow a sort


def cross(a: Points, b: Points) -> Points:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def is_straight(a: Points, b: Points, degrees: float) -> Mask:
    """Whether two lines that leave one point run opposite ways, within so many degrees."""
    along = -(a * b).sum(-1)
    return np.asarray((along > 0) & (np.abs(cross(a, b)) <= np.tan(np.radians(degrees)) * along))


@native
def _ring(order: Ids, tails: Ids, angles: Points, lasts: Ids, before: Ids, following: Ids) -> None:
    """Inserts each dart into its tail's ring, searching back from the `lasts`, whose angles are the greatest."""
    for dart in order:
        last = place = lasts[tails[dart]]
        if last < 0:
            lasts[tails[dart]] = before[dart] = following[dart] = dart
            continue
        if angles[dart] >= angles[last]:
            lasts[tails[dart]] = dart
        while angles[dart] < angles[place]:
            place = before[place]
            if place == last:
                break
        before[dart], following[dart] = place, following[place]
        before[following[place]] = dart
        following[place] = dart


def distances(points: Points, starts: Points, ends: Points) -> Points:
    """From each point to each segment, along a new last axis."""
    spans, offsets = ends - starts, points[..., None, :] - starts
    shares = np.clip((offsets * spans).sum(-1) / np.maximum((spans * spans).sum(-1), 1e-300), 0, 1)
    return np.asarray(np.hypot(*np.moveaxis(offsets - shares[..., None] * spans, -1, 0)))


def hull_sides(points: Points) -> Points:
    """Rows (a, b, c), for which a x + b y + c is the distance outside a side of the convex hull."""
    ordered, corners = np.sort(points @ [1, 1j]).tolist(), []
    for half in (ordered, ordered[::-1]):  # Andrew's monotone chain; a library's hull takes longer to import
        run: list[complex] = []
        for point in half:
            while len(run) > 1 and ((run[-1] - run[-2]).conjugate() * (point - run[-2])).imag <= 0:
                run.pop()
            run.append(point)
        corners += run[:-1]
    normals = np.exp(1j * np.angle(np.roll(corners, -1) - corners)) * -1j
    return np.column_stack([normals.real, normals.imag, -(normals.conj() * corners).real])


@contextmanager
def _uncollected() -> Iterator[None]:
    """While millions of small lists are made, the search for cycles among them takes longer than the making."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True, eq=False)
class Drawing:
    """Points, with x to the right and y up, and straight edges between them.

    Two lines within `straight` degrees of each other count as one. Edge e has two darts: 2e leaves its first vertex,
    and 2e + 1 its second.
    """

    points: Points
    edges: Ids
    names: Sequence[str] | None = None
    straight: float = 0.0
    source: str = "the drawing"

    def name(self, vertex: Any) -> str:
        return str(vertex) if self.names is None else self.names[vertex]

    def junction_name(self, vertex: Any) -> str:
        return "junction {} at ({:g}, {:g})".format(self.name(vertex), *self.points[vertex])

    def line_name(self, edge: Any) -> str:
        return "-".join(map(self.name, self.edges[edge]))

    @cached_property
    def tails(self) -> Ids:
        return np.ascontiguousarray(self.edges).reshape(-1)

    @cached_property
    def heads(self) -> Ids:
        return np.column_stack([self.edges[:, 1], self.edges[:, 0]]).reshape(-1)

    @cached_property
    def vectors(self) -> Points:
        return self.points.take(self.heads, 0) - self.points.take(self.tails, 0)

    @cached_property
    def angles(self) -> Points:
        return np.asarray(np.arctan2(*self.vectors.T[::-1].copy()))

    @cached_property
    def lengths(self) -> Points:
        return np.asarray(np.hypot(*self.vectors[::2].T))

    @cached_property
    def degrees(self) -> Ids:
        return np.bincount(self.tails, minlength=len(self.points))

    @cached_property
    def following(self) -> Ids:
        """For each dart, the next one counter-clockwise about its tail."""
        crowded = self.degrees.max(initial=0) > _CROWDED
        order = np.argsort(self.angles, kind="stable") if crowded else np.arange(len(self.tails))
        following = np.empty_like(order)
        _ring(order, self.tails, self.angles, np.full(len(self.points), -1), np.empty_like(order), following)
        return following

    @cached_property
    def faces(self) -> Ids:
        """For each dart, the number of the closed walk that keeps the region on the dart's left."""
        return groups(len(self.tails), np.arange(len(self.tails)), self.following ^ 1)

    @cached_property
    def face_areas(self) -> Points:
        """Negative for the walk around the outside of a component."""
        return np.asarray(np.bincount(self.faces, cross(self.points.take(self.tails, 0), self.vectors)) / 2, np.float64)

    @cached_property
    def components(self) -> Ids:
        return groups(len(self.points), self.edges[:, 0], self.edges[:, 1])

    @cached_property
    def size(self) -> float:
        """Twice the greatest distance from the centroid."""
        return 2 * float(np.linalg.norm(self.points - self.points.mean(0), axis=1).max())

    @cached_property
    def is_exact(self) -> bool:
        """Neither measured in a picture, nor rounded to less than about four digits."""
        if self.straight > ROUNDED_STRAIGHT or not len(self.points):
            return False
        decimals = int(np.clip(np.floor(3.7 - np.log10(self.size + 1e-300)), -9, 15))
        return not np.array_equal(self.points, self.points.round(decimals))

    def with_edges(self, edges: Any) -> Drawing:
        """These edges, and only the vertices that they use."""
        edges = np.asarray(edges, np.int64).reshape(-1, 2)
        used = np.sort(edges, axis=None)
        used = used[np.append(True, used[1:] != used[:-1])[: len(used)]]
        names = [self.name(vertex) for vertex in used.tolist()]
        return Drawing(self.points[used], used.searchsorted(edges), names, self.straight, self.source)

    def _all_names(self) -> Sequence[str]:
        return list(map(str, range(len(self.points)))) if self.names is None else self.names

    def to_dict(self) -> dict[str, Any]:
        names = self._all_names()
        return {
            "vertices": dict(zip(names, self.points.tolist(), strict=True)),
            "edges": np.array(names, object).take(self.edges).tolist(),
            "straight": self.straight,
        }

    def save(self, path: str | PathLike[str], **more: Any) -> None:
        """The JSON of `to_dict` and `more`, in half the time that it takes to make and encode those lists."""
        names = np.array(list(map(encode_basestring_ascii, map(str, self._all_names()))), object)
        vertices = _repeated("%s: [%r, %r]", np.column_stack([names, self.points]))
        edges, rest = _repeated("[%s, %s]", names.take(self.edges)), json.dumps({"straight": self.straight} | more)
        Path(path).write_text(f'{{"vertices": {{{vertices}}}, "edges": [{edges}], {rest[1:]}\n', encoding="utf-8")

    @staticmethod
    def from_dict(content: Any, source: str = "the drawing") -> Drawing:
        """From `{"vertices": {"A": [0, 0], ...}, "edges": [["A", "B"], ...]}`."""
        vertices, edges = (content.get(key) if isinstance(content, Mapping) else None for key in ("vertices", "edges"))
        if not isinstance(vertices, Mapping) or not isinstance(edges, list | tuple):
            raise InputError(f'{source}: a drawing needs "vertices", from names to [x, y], and a list of "edges"')
        names = list(map(str, vertices))
        points = _points(names, list(vertices.values()), source)
        straight = content.get("straight", ROUNDED_STRAIGHT if (points % 1).any() else 0.0)
        if not isinstance(straight, int | float) or not 0 <= straight <= 30:
            raise InputError(f'{source}: "straight" must be 0 to 30 degrees, not {straight!r}')
        drawing = Drawing(points, _edges(names, edges, source), names, float(straight), source)
        if len(same := np.flatnonzero(drawing.vectors.view(np.complex128)[::2, 0] == 0)):
            raise InputError(f"{source}: line {drawing.line_name(same[0])} has no length")
        keys = np.minimum(*drawing.edges.T) * len(names) + np.maximum(*drawing.edges.T)
        order = np.argsort(keys, kind="stable")
        if len(twice := order[1:][np.diff(keys[order]) == 0]):
            raise InputError(f"{source}: line {drawing.line_name(twice[0])} is listed twice")
        return drawing


def _repeated(template: str, rows: NDArray[Any]) -> str:
    return ", ".join([template] * len(rows)) % tuple(rows.reshape(-1).tolist())


def _is_point(point: Any) -> bool:
    return (
        isinstance(point, list | tuple | np.ndarray)
        and len(point) == 2
        and all(isinstance(x, int | float | np.number) and bool(np.abs(x) < _LARGEST) for x in point)
    )


def _are_pairs(given: Sequence[Any]) -> bool:
    return {*map(type, given)} <= {list, tuple} and {*map(len, given)} <= {2}


def _points(names: list[str], given: list[Any], source: str) -> Points:
    values = list(chain.from_iterable(given)) if _are_pairs(given) else [None]
    points = np.array(values if {*map(type, values)} <= {int, float} else None)
    if points.dtype.kind in "iuf" and (np.abs(points) < _LARGEST).all():
        return points.astype(np.float64).reshape(-1, 2)
    for name, point in zip(names, given, strict=True):
        if not _is_point(point):
            raise InputError(f"{source}: vertex {name} must be two finite numbers [x, y], not {point!r:.60}")
    return np.array(given, np.float64).reshape(-1, 2)


def _edges(names: list[str], given: Sequence[Any], source: str) -> Ids:
    for position, edge in enumerate(() if _are_pairs(given) else given):
        if not isinstance(edge, list | tuple) or len(edge) != 2:
            raise InputError(f"{source}: edges[{position}] must be two vertex names, not {edge!r:.60}")
    numbers, named = dict(zip(names, range(len(names)), strict=True)), chain.from_iterable(given)
    ends = np.fromiter(map(numbers.get, map(str, named), repeat(-1)), np.int64, 2 * len(given)).reshape(-1, 2)
    if len(strangers := np.argwhere(ends < 0)):
        position, end = strangers[0]
        raise InputError(f"{source}: edges[{position}] names {given[position][end]!r:.60}, which is not a vertex")
    return ends


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        raise ValueError(f"the name {Counter(name for name, _ in pairs).most_common(1)[0][0]} is given twice")
    return content


@_uncollected()
def read_drawing(path: Path) -> Drawing:
    text = read_text(path)
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: this is not a drawing in JSON: {error}") from None
    return Drawing.from_dict(content, str(path))
