"""Seeded graphs and true labelings in which every node and edge is a function of its own id."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.sources import Source
from relaxmpi.vector.keyed import keyed_bits, keyed_uniform

_CHUNK = 1 << 17  # elements made at a time, so that the temporaries stay in the processor's cache
_SAME_COMMUNITY = 0.9
CENTRES, CLASSES, POINTS, TARGETS, CROSSINGS, NOISE = range(6)  # independent streams of one seed


def chunked_source(
    make: Callable[[Ids], NDArray[Any]], shape: tuple[int, ...], row: tuple[int, ...], dtype: Any, token: str
) -> Source:
    """Rows that are made from their flat ids when read, with bounded temporaries."""

    def read(ids: Ids) -> NDArray[Any]:
        rows, step = np.empty((len(ids), *row), dtype), max(1, _CHUNK // max(4, math.prod(row)))
        for start in range(0, len(ids), step):
            rows[start : start + step] = make(ids[start : start + step])
        return rows

    return Source(read, shape, row, np.dtype(dtype), by_id=True, token=token)


def regions(places: NDArray[Any], scale: float, labels: int, seed: int) -> Ids:
    """For (axes, n) coordinates, the label of the nearest centre. Each cube of side `scale` has one of each."""
    scaled = places / scale
    cells = scaled.astype(np.int64)
    cell_ids = np.ravel_multi_index(tuple(cells), cells.max(axis=1) + 1)
    _, examples, which = np.unique(cell_ids, return_index=True, return_inverse=True)
    nearest, found = np.full(len(which), np.inf), np.zeros(len(which), np.int64)
    for offset in itertools.product((-1, 0, 1), repeat=len(places)):
        beside = cells[:, examples] + np.array(offset)[:, None]
        centres = beside + keyed_uniform(seed, CENTRES, *beside, np.arange(len(places))[:, None])
        distance = sum((axis - centre[which]) ** 2 for axis, centre in zip(scaled, centres, strict=True))
        classes = (keyed_bits(seed, CLASSES, *beside) % labels).astype(np.int64)
        np.copyto(found, classes[which], where=distance < nearest)
        np.minimum(nearest, distance, out=nearest)
    return found


class GrownGraph(Graph):
    """Each node from `founders` on joins `links` earlier ones. `edge_source` makes any edges without the rest."""

    def __init__(self, nodes: int, links: int, founders: int, seed: int) -> None:
        if nodes <= founders:
            raise InputError(f"this graph needs more than {founders} nodes, not {nodes}")
        self.shape, self.names = (nodes,), None
        self.links, self.founders, self.seed = links, founders, seed

    def targets(self, nodes: Ids) -> Ids:
        """The (n, links) earlier nodes that these join."""
        raise NotImplementedError

    @property
    def num_edges(self) -> int:
        return (self.num_nodes - self.founders) * self.links

    @property
    def edge_source(self) -> Source:
        def make(edges: Ids) -> Ids:
            joining, link = np.divmod(edges + self.founders * self.links, self.links)
            nodes, which = np.unique(joining, return_inverse=True)
            return np.column_stack([self.targets(nodes)[which, link], joining])

        token = f"{type(self).__name__}{self.num_nodes, self.links, self.founders, self.seed}"
        return chunked_source(make, (self.num_edges,), (2,), np.int64, token)

    @cached_property
    def _edges(self) -> Ids:
        edges = self.edge_source.read_all()
        edges.flags.writeable = False
        return edges


class GeometricGraph(GrownGraph):
    """One random point in each cell of a square grid, joined to the nearest points of earlier cells."""

    def __init__(self, nodes: int, links: int, seed: int) -> None:
        self.width = max(links, math.isqrt(nodes))
        super().__init__(nodes, links, self.width, seed)

    def positions(self, nodes: Ids | None = None) -> NDArray[np.float64]:
        """The y and x of some nodes, or of all, along the first axis."""
        nodes = np.arange(self.num_nodes) if nodes is None else nodes
        cells = np.divmod(nodes, self.width)
        return np.array([cell + keyed_uniform(self.seed, POINTS, axis, nodes) for axis, cell in enumerate(cells)])

    def targets(self, nodes: Ids) -> Ids:
        reach = max(2, self.links - 1)  # enough for a node at the side of the second row
        window = itertools.product(range(-reach, 1), range(-reach, reach + 1))
        down, along = np.array([offset for offset in window if offset < (0, 0)]).T
        others, columns = nodes[:, None] + down * self.width + along, nodes[:, None] % self.width + along
        distance = ((self.positions(others) - self.positions(nodes)[..., None]) ** 2).sum(axis=0)
        distance[(others < 0) | (columns < 0) | (columns >= self.width)] = np.inf
        return np.take_along_axis(others, np.argsort(distance, axis=1, kind="stable")[:, : self.links], axis=1)


class PowerLawGraph(GrownGraph):
    """Degrees fall off as under preferential attachment, with exponent 3. Most edges stay within a community.

    Nodes come in generations of one per community. A node picks generation g of the G before it with weight g^-1/2.
    """

    def __init__(self, nodes: int, links: int, communities: int, seed: int) -> None:
        self.communities = communities
        super().__init__(nodes, links, links * communities, seed)

    def _turn(self, generations: Ids) -> Ids:
        return np.asarray(keyed_bits(self.seed, CLASSES, generations) % self.communities).astype(np.int64)

    def community(self, nodes: Ids) -> Ids:
        return (nodes + self._turn(nodes // self.communities)) % self.communities

    def targets(self, nodes: Ids) -> Ids:
        count, link, node = self.communities, np.arange(self.links), nodes[:, None]
        draws = np.sort(keyed_uniform(self.seed, TARGETS, node, link) ** 2, axis=1)
        generations = (draws * (node // count - self.links + 1)).astype(np.int64) + link  # sorted, so all differ
        beyond = (keyed_uniform(self.seed, CROSSINGS, node, link) - _SAME_COMMUNITY) / (1 - _SAME_COMMUNITY)
        wanted = self.community(node) + np.ceil(beyond.clip(0) * (count - 1)).astype(np.int64)
        return np.asarray(generations * count + (wanted - self._turn(generations)) % count)
