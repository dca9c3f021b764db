"""A seeded orthographic renderer: shaded pictures, and exact drawings with the hidden lines removed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.polyhedra.drawing import ROUNDED_STRAIGHT, Drawing, Mask, Points, cross
from relaxmpi.apps.polyhedra.solids import Solid, solid
from relaxmpi.model.errors import InputError

WELL_POSED = 0.25  # the least normal . view of any face that is turned to the viewer
_LIGHT = np.array([-0.4, 0.55, 0.73])
_BACKGROUND, _AMBIENT, _DIFFUSE = 0.08, 0.25, 0.7
_SUBPIXELS = 2
_TOUCH = 1e-7  # what counts as zero in the geometry
_TRIES = 200  # placements of two solids


def _front_faces(solids: Sequence[Solid]) -> Iterator[tuple[Points, Points]]:
    for body in solids:
        for face, normal in zip(body.faces, body.normals, strict=True):
            if normal[2] > _TOUCH:
                yield body.vertices[list(face)], normal


def _covers(corners: Points, x: Any, y: Any) -> Mask:
    inside = np.zeros(np.broadcast_shapes(x.shape, y.shape), bool)
    for (x0, y0, _), (x1, y1, _) in zip(corners, np.roll(corners, -1, 0), strict=True):
        if y0 != y1:
            inside ^= x < np.where((y0 > y) != (y1 > y), x0 + (y - y0) * (x1 - x0) / (y1 - y0), -np.inf)
    return inside


def _depth(corners: Points, normal: Points, x: Any, y: Any) -> Any:
    return (corners[0] @ normal - normal[0] * x - normal[1] * y) / normal[2]


def _shaded(solids: Sequence[Solid], size: int, samples: int) -> NDArray[np.float32]:
    """With the bottom row first."""
    places = (np.arange(samples) + 0.5) * size / samples
    grey = np.full((samples, samples), _BACKGROUND, np.float32)
    nearest = np.full(grey.shape, -np.inf, np.float32)
    for corners, normal in _front_faces(solids):
        columns, rows = (slice(*np.searchsorted(places, [axis.min(), axis.max()])) for axis in corners.T[:2])
        x, y = places[None, columns], places[rows, None]
        depth = _depth(corners, normal, x, y)
        seen = _covers(corners, x, y) & (depth > nearest[rows, columns])
        np.copyto(nearest[rows, columns], depth, where=seen)
        grey[rows, columns][seen] = _AMBIENT + _DIFFUSE * max(0.0, normal @ _LIGHT)
    return grey


@dataclass(frozen=True, eq=False)
class Scene:
    """Solids in pixel coordinates, seen from z = +infinity. They must not run through each other."""

    solids: Sequence[Solid]
    size: int = 512
    seed: Any = 0

    @property
    def well_posed(self) -> list[bool]:
        """For each solid, whether no face is seen nearly edge-on."""
        return [bool((body.normals[body.normals[:, 2] > 0, 2] > WELL_POSED).all()) for body in self.solids]

    def picture(self, noise: float = 0.02) -> NDArray[np.uint8]:
        """Lambert shading under one light, with Gaussian noise on a grey scale of 0 to 1."""
        fine = _shaded(self.solids, self.size, self.size * _SUBPIXELS)[::-1]
        grey = sum(fine[i::_SUBPIXELS, j::_SUBPIXELS] for i, j in np.ndindex(_SUBPIXELS, _SUBPIXELS)) / _SUBPIXELS**2
        grey = grey + np.random.default_rng(self.seed).normal(0, noise, (self.size, self.size))
        return np.asarray(np.rint(np.clip(grey, 0, 1) * 255), np.uint8)

    def drawing(self) -> Drawing:
        """Vertex `a3` is vertex 3 of the first solid, and `t1` is where one line goes behind another."""
        places: dict[Any, Points] = {}
        lines: set[tuple[str, ...]] = set()
        for number, body in enumerate(self.solids):
            prefix = chr(ord("a") + number) if number < 19 else f"s{number}-"  # up to s, as t is for crossings
            places |= {f"{prefix}{vertex}": point for vertex, point in enumerate(body.vertices)}
            for face in (face for face, normal in zip(body.faces, body.normals, strict=True) if normal[2] > _TOUCH):
                lines |= {(f"{prefix}{min(pair)}", f"{prefix}{max(pair)}") for pair in pairwise([*face, face[0]])}
        runs = self._visible_runs(sorted(lines), places)
        # A line keeps a crossing only where it, or the other line, ends.
        ends = Counter(stop for run in runs for stop in (run[0], run[-1]))
        edges = [pair for run in runs for pair in pairwise(stop for stop in run if ends[stop])]
        numbers = {stop: number for number, stop in enumerate(ends)}
        names = [stop if isinstance(stop, str) else f"t{number}" for stop, number in numbers.items()]
        points = np.array([places[stop][:2] for stop in numbers])
        return Drawing(points, np.array([[numbers[a], numbers[b]] for a, b in edges]), names, ROUNDED_STRAIGHT)

    def _visible_runs(self, lines: list[tuple[str, ...]], places: dict[Any, Points]) -> list[list[Any]]:
        """The visible stretches of each line, as the vertices and crossings along them. Adds those to `places`."""
        starts, ends = (np.array([places[line[end]] for line in lines]) for end in (0, 1))
        spans = ends - starts
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = cross(starts[None] - starts[:, None], spans[None]) / cross(spans[:, None], spans[None])
        inner = np.abs(shares - 0.5) < 0.5 - _TOUCH
        crossing = inner & inner.T & (np.abs(cross(spans[:, None], spans[None])) > _TOUCH)
        pieces, middles = [], []
        for i, (first, last) in enumerate(lines):
            cuts = sorted((shares[i, j], (min(i, j), max(i, j))) for j in np.flatnonzero(crossing[i]).tolist())
            places |= {stop: starts[i] + share * spans[i] for share, stop in cuts}
            for (before, a), (after, b) in pairwise([(0.0, first), *cuts, (1.0, last)]):
                pieces.append((i, a, b))
                middles.append(starts[i] + (before + after) / 2 * spans[i])
        x, y, z = np.transpose(middles)
        hidden = np.zeros(len(pieces), bool)
        for corners, normal in _front_faces(self.solids):
            hidden |= _covers(corners, x, y) & (_depth(corners, normal, x, y) > z + 1e-5)
        runs: list[list[Any]] = []
        for position in np.flatnonzero(~hidden):
            line, a, b = pieces[position]
            if position == 0 or hidden[position - 1] or pieces[position - 1][0] != line:
                runs.append([a])
            runs[-1].append(b)
        return runs


def _posed(body: Solid | str, rng: np.random.Generator, radius: float) -> Solid:
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    return (solid(body) if isinstance(body, str) else body).moved(turn, radius, 0)


def view_of(body: Solid | str, seed: Any = 0, *, size: int = 512) -> Scene:
    """One solid in a uniformly random pose."""
    rng = np.random.default_rng(seed)
    centred = _posed(body, rng, 0.35 * size).moved(np.eye(3), 1, [size / 2, size / 2, 0])
    return Scene([centred], size, rng.integers(2**63))


def scene_of(
    front: Solid | str, rear: Solid | str, seed: Any = 0, *, size: int = 512, hidden: tuple[float, float] = (0.1, 0.25)
) -> Scene:
    """Two solids in random poses. The share of the rear one's area that the other hides lies within `hidden`."""
    rng, radius, samples = np.random.default_rng(seed), 0.27 * size, 128
    posed = [_posed(body, rng, radius) for body in (front, rear)]
    masks = [_shaded([body.moved(np.eye(3), 1, size / 2)], 2 * size, 2 * samples) > 0.1 for body in posed]
    for _ in range(_TRIES):
        angle, distance = rng.uniform(0, 2 * np.pi), rng.uniform(0.3, 2) * radius
        steps = np.rint(distance * np.array([np.cos(angle), np.sin(angle)]) * samples / size).astype(int)
        share = (np.roll(masks[0], steps[::-1], (0, 1)) & masks[1]).sum() / masks[1].sum()
        if hidden[0] <= share <= hidden[1]:
            placed = [posed[0].moved(np.eye(3), 1, [*steps * size / samples, 3 * radius]), posed[1]]
            flat = np.concatenate([body.vertices[:, :2] for body in placed])
            if np.ptp(flat, axis=0).max() < 0.96 * size:
                shift = size / 2 - (flat.min(0) + flat.max(0)) / 2
                return Scene([body.moved(np.eye(3), 1, [*shift, 0]) for body in placed], size, rng.integers(2**63))
    raise InputError(f"no placement of these two solids hides {hidden[0]} to {hidden[1]} of the rear one")
