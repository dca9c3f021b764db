"""Colours and the sweep order of a lattice, as functions of coordinates, and how to cut one into blocks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.lattice import Lattice

_TILE_EDGE = {1: 65536, 2: 256, 3: 32}
_MAX_DIRECTIONS = 16  # a node's ports, earlier and later, are the bits of one word
_MAX_COLORS = 16
_BANDS = 8  # stages of the pipeline through a tile that several ranks share
# In choosing a grid: a node on a face costs so many inside; and a split tile so many times a whole one.
_FACE_COST, _PIPELINED_COST, _LISTED_COST = 8, 2, 20


def even_cuts(size: int, parts: int) -> Ids:
    return np.arange(parts + 1) * size // parts


def interval_of(cuts: Ids, coordinate: Any) -> Ids:
    return np.asarray(np.searchsorted(cuts, coordinate, "right") - 1)


def _factorings(number: int, factors: int) -> Iterator[tuple[int, ...]]:
    if factors == 1:
        yield (number,)
        return
    for first in range(number, 0, -1):
        if number % first == 0:
            yield from ((first, *rest) for rest in _factorings(number // first, factors - 1))


class Tiling:
    """A sweep takes the tiles colour by colour, and each tile in raster order.

    Each axis has a power of two of near-equal tiles, so that usual rank counts get whole tiles of every colour.
    """

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice
        self.offsets = np.array(lattice.directions, np.int64).reshape(-1, len(lattice.shape))
        self.reach = np.abs(self.offsets).max(axis=0, initial=0)
        self.straight = bool((np.count_nonzero(self.offsets, axis=1) == 1).all())
        edge = _TILE_EDGE[max(1, sum(size > 1 for size in lattice.shape))]
        counts = [
            max(2 if wraps else 1, 1 << (-(-size // edge) - 1).bit_length())
            for size, wraps in zip(lattice.shape, lattice.periodic, strict=True)
        ]
        self.cuts = [even_cuts(size, count) for size, count in zip(lattice.shape, counts, strict=True)]
        self.tile_colors = 2 if self.straight else 1 << len(lattice.shape)

    @property
    def regular(self) -> bool:
        """Whether neighbours are never more than one tile apart. Other lattices are ordered as general graphs."""
        near = all(
            len(cuts) == 2 or np.diff(cuts).min() >= reach for cuts, reach in zip(self.cuts, self.reach, strict=True)
        )
        return near and 0 < len(self.offsets) <= _MAX_DIRECTIONS

    def tile_color(self, position: Any) -> Ids:
        parities = [interval_of(cuts, axis) & 1 for cuts, axis in zip(self.cuts, position, strict=True)]
        return np.asarray(sum(parities) & 1 if self.straight else sum(p << k for k, p in enumerate(parities[::-1])))

    def sweep_key(self, position: Any) -> Ids:
        """Of two neighbours, the one with the lower key is visited first."""
        ids = np.ravel_multi_index(tuple(position), self.lattice.shape)
        return np.asarray(self.tile_color(position) * self.lattice.num_nodes + ids)

    @cached_property
    def coloring(self) -> tuple[Ids, int] | None:
        """Factors and a count k such that `factors . position mod k` is a proper colouring. The last factor is 1."""
        wraps = np.multiply(self.lattice.shape, self.lattice.periodic)
        for count in range(2, _MAX_COLORS + 1):
            for leading in itertools.product(range(count), repeat=len(wraps) - 1):
                factors = np.array([*leading, 1])
                if (self.offsets @ factors % count).all() and not (factors * wraps % count).any():
                    return factors, count
        return None

    def color(self, position: Any) -> Ids:
        assert self.coloring is not None
        factors, count = self.coloring
        return np.asarray(sum(factor * axis for factor, axis in zip(factors, position, strict=True)) % count)

    def block_cuts(self, grid: Sequence[int], sweep: bool) -> list[Ids]:
        """Where a process grid cuts each axis. For a sweep, ranks get whole tiles where there are enough."""
        return [
            tiles[even_cuts(len(tiles) - 1, parts)] if sweep and len(tiles) > parts else even_cuts(tiles[-1], parts)
            for tiles, parts in zip(self.cuts, grid, strict=True)
        ]

    def split_axes(self, cuts: Sequence[Ids]) -> list[int]:
        return [axis for axis, tiles in enumerate(self.cuts) if not set(cuts[axis].tolist()) <= set(tiles.tolist())]

    def can_pipeline(self, cuts: Sequence[Ids]) -> bool:
        """With diagonal offsets, the two sides of a vertical cut through a tile wait for each other in every row."""
        return self.straight or self.split_axes(cuts) in ([], [0])

    def best_grid(self, ranks: int, sweep: bool) -> tuple[int, ...]:
        def cost(grid: tuple[int, ...]) -> float:
            cuts = self.block_cuts(grid, sweep)
            sizes = [int(np.diff(axis).max()) for axis in cuts]
            volume = math.prod(sizes)
            faces = sum(volume / size * min(2, parts - 1) for size, parts in zip(sizes, grid, strict=True))
            if sweep and self.split_axes(cuts):
                volume *= _PIPELINED_COST if self.can_pipeline(cuts) else _LISTED_COST
            return volume + _FACE_COST * faces

        return min(_factorings(ranks, len(self.cuts)), key=cost)

    def cell_cuts(self, cuts: Sequence[Ids]) -> list[Ids]:
        """Tiles, cut again by the ranks' blocks and, where those split a tile, into bands."""
        cells = [np.union1d(tiles, blocks) for tiles, blocks in zip(self.cuts, cuts, strict=True)]
        split = self.split_axes(cuts)
        spare = [axis for axis in range(len(cells)) if axis not in split and self.lattice.shape[axis] >= 8 * _BANDS]
        if split and spare and self.straight:
            tiles = self.cuts[spare[0]]
            cells[spare[0]] = np.union1d(tiles, even_cuts(tiles[-1], _BANDS * (len(tiles) - 1)))
        return cells

    def sweep_phase(self, cells: Sequence[Ids], position: Any) -> tuple[Ids, int]:
        """The phase in which a sweep visits each position, and their number. A tile's cells go as a wavefront."""
        level, levels = 0, 1
        for tiles, cuts, axis in zip(self.cuts, cells, position, strict=True):
            firsts = np.searchsorted(cuts, tiles)
            level = level + interval_of(cuts, axis) - firsts[interval_of(tiles, axis)]  # type: ignore[assignment]
            levels += int(np.diff(firsts).max()) - 1
        return self.tile_color(position) * levels + level, self.tile_colors * levels


def tiling_of(graph: Graph, schedule: str) -> Tiling | None:
    """None where this schedule must order the graph as a general one."""
    if not isinstance(graph, Lattice):
        return None
    tiling = graph.derived("tiling", lambda: Tiling(graph))
    return tiling if tiling.regular and (schedule != "colored" or tiling.coloring is not None) else None
