"""Which nodes a picture shows, and where. Large fields and graphs are sampled."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.parallel.orders import orders_of

SIDE = 768  # the most pixels along a picture
DRAWN_NODES = 400
MAX_EDGES = 1 << 23  # of a graph that one rank searches for a part to draw
_DRAWN_EDGES = 4000
_NAMED_NODES = 50


@cache
def _font() -> Any:
    """Matplotlib's, which has more scripts than Pillow's own."""
    from importlib.util import find_spec

    from PIL import ImageFont

    found: Any = find_spec("matplotlib")
    path = Path(found.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
    return ImageFont.truetype(path, 22) if path.exists() else ImageFont.load_default(22)


@dataclass(eq=False)
class View:
    """`ids` is a 2-D array of nodes, one per pixel, or else the nodes of a drawing, which `edges` join by position."""

    ids: Ids
    edges: Ids | None = None
    note: str = ""
    names: Sequence[str] = ()  # written under the nodes of a small drawing

    def pick(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(values[np.unravel_index(self.ids, values.shape)])

    def picture(self, colors: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """RGB, from a colour for each of `ids`."""
        if self.edges is None:
            return colors
        from PIL import Image, ImageDraw

        side = 2 * 480  # drawn at twice the size, for smooth lines
        radius = min(22.0, side / 5.5 / math.sqrt(max(len(self.ids), 1)))
        points = side / 2 + self._positions * (side / 2 - radius - (34 if self.names else 8))
        image = Image.new("RGB", (side, side), "white")
        pen = ImageDraw.Draw(image)
        for ends in points[self.edges[:: len(self.edges) // _DRAWN_EDGES + 1]].reshape(-1, 4).tolist():
            pen.line(ends, fill=(190, 195, 203), width=2 + (len(self.edges) < 200))
        for (x, y), color in zip(points.tolist(), colors.tolist(), strict=True):
            pen.ellipse([x - radius, y - radius, x + radius, y + radius], fill=tuple(color), outline=(70, 75, 85))
        for (x, y), name in zip(points.tolist(), self.names, strict=False):
            anchor = "lt" if x <= side / 6 else "rt" if x >= side * 5 / 6 else "mt"  # near a border, names run inwards
            pen.text((x, y + radius + 3), name, (27, 34, 48), _font(), anchor, stroke_width=3, stroke_fill="white")
        return np.asarray(image.reduce(2))

    @cached_property
    def _positions(self) -> NDArray[np.float64]:
        """In [-1, 1]. Stress majorization (Gansner, Koren and North 2004), started from classical scaling."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import shortest_path

        count = len(self.ids)
        if self.edges is None or count < 3:
            return np.array([[-0.5, 0.0], [0.5, 0.0]])[:count]
        links = csr_array((np.ones(len(self.edges)), self.edges.T.astype(np.int32)), shape=(count, count))
        hops = shortest_path(links, directed=False, unweighted=True)
        hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 1.5 + 2  # separate parts lie near, but apart
        squares = hops**2 - (hops**2).mean(axis=0)
        values, vectors = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
        points = (vectors[:, -2:] * np.sqrt(np.abs(values[-2:]) / 2)) @ [1j, 1]  # as complex numbers
        points += np.random.default_rng(0).normal(0, 0.1, (count, 2)) @ [1, 1j]  # parts nodes with equal neighbours
        weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
        for _ in range(60):
            apart = points[:, None] - points
            pushes = (weights * hops / np.maximum(np.abs(apart), 1e-9) * apart).sum(axis=1)
            points = (weights @ points + pushes) / weights.sum(axis=1)
        plane = np.column_stack([points.real, points.imag])
        plane -= (plane.max(axis=0) + plane.min(axis=0)) / 2
        return np.asarray(plane / max(np.abs(plane).max(), 1e-9))


def field_view(shape: tuple[int, ...]) -> View:
    """Of a volume, the middle slice across its shortest axis. A line is folded into rows."""
    count, notes = math.prod(shape), []
    if len(shape) == 1:
        step = -(-count // SIDE**2) or 1
        width = min(-(-count // step), math.ceil(math.sqrt(3 * count / step))) or 1
        ids = np.arange(0, count, step)
        notes = ["in rows, left to right"] * (len(ids) > width) + [f"one node in {step}"] * (step > 1)
        return View(np.pad(ids, (0, -len(ids) % width), "edge").reshape(-1, width), note=", ".join(notes))
    across = int(np.argmin(shape)) if len(shape) == 3 else None
    steps = [-(-max(size for axis, size in enumerate(shape) if axis != across) // SIDE)] * len(shape)
    axes = [np.arange(0, size, step) for size, step in zip(shape, steps, strict=True)]
    if across is not None:
        axes[across] = np.array([shape[across] // 2])
        notes.append(f"slice {shape[across] // 2} of axis {across}")
    notes += [f"one pixel in {steps[0]} each way"] * (steps[0] > 1)
    ids = np.asarray(np.ravel_multi_index(np.ix_(*axes), shape))
    return View(ids if across is None else ids.squeeze(across), note=", ".join(notes))


def nearby(graph: Graph, count: int, center: int | None = None) -> Ids:
    """The first `count` nodes that a breadth-first search reaches, in rising order."""
    if graph.num_nodes <= count:
        return np.arange(graph.num_nodes)
    starts, neighbors = orders_of(graph).lists
    if center is None:
        center = int(np.argmax(np.minimum(np.diff(starts), 8)))  # well connected, but not one hub and its leaves
    found, seen, spare = [center], {center}, iter(range(graph.num_nodes))
    for node in found:
        if len(found) >= count:
            break
        heard = neighbors[starts[node] : starts[node + 1]][:count].tolist()
        fresh = [other for other in dict.fromkeys(heard) if other not in seen]
        if not fresh and node == found[-1]:
            fresh = [next(other for other in spare if other not in seen)]
        found += fresh
        seen.update(fresh)
    return np.sort(found[:count])


def within(members: Ids, ids: Ids, num_nodes: int) -> tuple[Ids, Ids]:
    """Which rows of `members` lie wholly in the sorted `ids`, and those rows as positions in `ids`."""
    inside = np.zeros(num_nodes, bool)
    inside[ids] = True
    rows = np.flatnonzero(inside[members[:, 0]])
    rows = rows[inside[members[rows]].all(axis=1)]
    return rows, np.searchsorted(ids, members[rows])


def at_a_cut(graph: Graph, owners: NDArray[Any] | None) -> int | None:
    """A node with a neighbour on another rank."""
    cut: Any = [] if owners is None else np.flatnonzero(np.not_equal(*owners[graph.edges()].T))
    return int(graph.edges()[cut[len(cut) // 2], 0]) if len(cut) else None


def view_of(graph: Graph, center: int | None = None) -> View:
    if isinstance(graph, Lattice) or graph.num_edges > MAX_EDGES:
        return field_view(graph.shape)
    ids = nearby(graph, DRAWN_NODES, center)
    note = f"{len(ids)} neighbouring nodes of {graph.num_nodes:,}" * (len(ids) < graph.num_nodes)
    names = [" ".join(str(name).split())[:14] for name in graph.node_names()] if graph.num_nodes <= _NAMED_NODES else ()
    return View(ids, within(graph.edges(), ids, graph.num_nodes)[1], note, names)
