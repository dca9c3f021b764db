"""Polyhedra to render: a few by name, and random ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from relaxmpi.apps.polyhedra.drawing import Points
from relaxmpi.model.errors import InputError


@dataclass(frozen=True, eq=False)
class Solid:
    """Each face lists its vertices counter-clockwise as seen from outside."""

    vertices: Points
    faces: Sequence[Sequence[int]]

    @cached_property
    def normals(self) -> Points:
        corners = [self.vertices[list(face)] for face in self.faces]
        sums = np.array([np.cross(face, np.roll(face, -1, 0)).sum(0) for face in corners])
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    def moved(self, rotation: Any, scale: float, shift: Any) -> Solid:
        return Solid(self.vertices @ np.transpose(rotation) * scale + shift, self.faces)


def _unit(vertices: Points, faces: Sequence[Sequence[int]]) -> Solid:
    centred = vertices - (vertices.min(0) + vertices.max(0)) / 2
    return Solid(centred / np.linalg.norm(centred, axis=1).max(), faces)


def prism(outline: Any, height: float, taper: float = 1.0) -> Solid:
    """A counter-clockwise outline, raised. The top is `taper` times the size of the base."""
    base, count = np.asarray(outline, np.float64), len(outline)
    vertices = np.concatenate([np.insert(base, 2, 0, axis=1), np.insert(base * taper, 2, height, axis=1)])
    sides = [[i, (i + 1) % count, (i + 1) % count + count, i + count] for i in range(count)]
    return _unit(vertices, [list(range(count))[::-1], list(range(count, 2 * count)), *sides])


def carved(planes: Any) -> Solid:
    """The convex solid of the points x with `plane . x <= 1` for every plane."""
    from scipy.spatial import ConvexHull

    planes = np.asarray(planes, np.float64)
    dual = ConvexHull(planes).equations
    corners = -dual[:, :3] / dual[:, 3:]
    vertices = corners[np.sort(np.unique(corners.round(9) + 0.0, axis=0, return_index=True)[1])]
    faces = []
    for plane in planes:
        if len(members := np.flatnonzero(vertices @ plane > 1 - 1e-8)) > 2:
            spokes = vertices[members] - vertices[members].mean(0)
            faces.append(members[np.argsort(np.arctan2(np.cross(spokes[0], spokes) @ plane, spokes @ spokes[0]))])
    return _unit(vertices, [face.tolist() for face in faces])


def random_solid(seed: Any, faces: int = 24) -> Solid:
    """A cube of which random planes have cut most away."""
    rng = np.random.default_rng(seed)
    planes = rng.normal(size=(faces, 3))
    planes *= rng.uniform(0.9, 1.1, (faces, 1)) / np.linalg.norm(planes, axis=1, keepdims=True)
    return carved([*planes, *_CUBE / 1.5])


def _polygon(sides: int) -> Points:
    angles = 2 * np.pi * np.arange(sides) / sides
    return np.column_stack([np.cos(angles), np.sin(angles)])


_CUBE = np.concatenate([np.eye(3), -np.eye(3)])
_GOLDEN = (1 + 5**0.5) / 2
_MAKERS = {
    "cube": lambda: prism(_polygon(4), 2**0.5),
    "prism3": lambda: prism(_polygon(3), 1.6),
    "prism5": lambda: prism(_polygon(5), 1.3),
    "prism6": lambda: prism(_polygon(6), 1.3),
    "prism7": lambda: prism(_polygon(7), 1.3),
    "prism8": lambda: prism(_polygon(8), 1.3),
    "cut-cube": lambda: carved([*_CUBE, np.ones(3) / 1.8]),
    "dodecahedron": lambda: carved(
        [np.roll([0, a, b * _GOLDEN], shift) for a in (1, -1) for b in (1, -1) for shift in range(3)]
    ),
    "frustum": lambda: prism(_polygon(4), 1.1, 0.5),
    "octahedron": lambda: carved([[a, b, c] for a in (1, -1) for b in (1, -1) for c in (1, -1)]),
    "l-block": lambda: prism([(0, 0), (4, 0), (4, 2), (2, 2), (2, 4), (0, 4)], 2.5),
    "t-block": lambda: prism([(2, 0), (4, 0), (4, 3), (6, 3), (6, 5), (0, 5), (0, 3), (2, 3)], 2.5),
    "u-block": lambda: prism([(0, 0), (6, 0), (6, 4), (4, 4), (4, 2), (2, 2), (2, 4), (0, 4)], 2.5),
    "stairs": lambda: prism([(0, 0), (6, 0), (6, 2), (4, 2), (4, 4), (2, 4), (2, 6), (0, 6)], 3.5),
    "chevron": lambda: prism([(0, 0), (3, 1.5), (6, 0), (6, 2.5), (3, 4), (0, 2.5)], 2.5),
}
SOLIDS = tuple(_MAKERS)


def solid(name: str) -> Solid:
    """One of `SOLIDS`, centred and of radius 1."""
    if name not in _MAKERS:
        raise InputError(f"there is no solid {name!r}: choose from {', '.join(SOLIDS)}")
    return _MAKERS[name]()  # type: ignore[no-untyped-call,unused-ignore]
