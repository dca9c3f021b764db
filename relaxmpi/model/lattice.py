"""Regular lattices, whose edges are implied by offsets."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph

Offset = tuple[int, ...]


def _directions(ndim: int, neighbors: int | Sequence[Sequence[int]] | None) -> tuple[Offset, ...]:
    if neighbors is None or isinstance(neighbors, int | np.integer):
        forward = [offset for offset in itertools.product((0, 1, -1), repeat=ndim) if offset > (0,) * ndim]
        forward.sort(key=lambda offset: sum(map(abs, offset)))
        counts = {2 * ndim, 3**ndim - 1} | ({18} if ndim == 3 else set())
        if neighbors is not None and neighbors not in counts:
            raise InputError(f"a {ndim}-D lattice takes neighbors in {sorted(counts)} or offsets, not {neighbors}")
        return tuple(forward[: ndim if neighbors is None else neighbors // 2])
    kept: list[Offset] = []
    for given in neighbors:
        offset = tuple(int(step) for step in np.atleast_1d(given))
        if len(offset) != ndim or not any(offset) or not np.array_equal(offset, np.atleast_1d(given)):
            raise InputError(f"an offset must be {ndim} whole numbers, not all zero: got {given}")
        if tuple(-step for step in offset) not in kept:
            kept.append(offset)
    return tuple(kept)


class Lattice(Graph):
    """Nodes in row-major order, each joined to the node at every offset of `directions`.

    `neighbors` is a count (by default the faces: 2, 4 or 6) or a list of offsets, in which an offset and its
    opposite are one direction, and a repeat is another. `periodic` is one flag, or one per axis.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        neighbors: int | Sequence[Sequence[int]] | None = None,
        periodic: bool | Sequence[bool] = False,
    ) -> None:
        sizes = np.atleast_1d(shape)
        if sizes.dtype.kind not in "iu" or sizes.ndim != 1 or not 1 <= len(sizes) <= 3 or sizes.min() < 1:
            raise InputError(f"a lattice's shape must be 1 to 3 positive whole numbers, not {shape}")
        self.shape = tuple(sizes.tolist())
        self.names = None
        self.directions = _directions(len(sizes), neighbors)
        if np.size(periodic) not in (1, len(sizes)):
            raise InputError(f"periodic must be one flag or one per axis, not {periodic}")
        self.periodic: tuple[bool, ...] = tuple(np.broadcast_to(periodic, len(sizes)).astype(bool).tolist())
        for offset in self.directions:
            if all(step % size == 0 if wraps else step == 0 for step, size, wraps in self._axes(offset)):
                raise InputError(f"offset {offset} joins each node to itself on a periodic lattice of {self.shape}")

    def _axes(self, offset: Offset) -> zip[tuple[int, int, bool]]:
        return zip(offset, self.shape, self.periodic, strict=True)

    @property
    def num_nodes(self) -> int:
        return math.prod(self.shape)

    @property
    def num_edges(self) -> int:
        return self.edge_starts[-1]

    @cached_property
    def edge_blocks(self) -> list[tuple[slice, ...]]:
        """For each direction, the block of nodes that are the first end of an edge."""

        def starts(step: int, size: int, wraps: bool) -> slice:
            if wraps or abs(step) >= size:
                return slice(0, size if wraps else 0)
            return slice(max(0, -step), size - max(0, step))

        return [tuple(itertools.starmap(starts, self._axes(offset))) for offset in self.directions]

    @cached_property
    def edge_shapes(self) -> list[tuple[int, ...]]:
        return [tuple(axis.stop - axis.start for axis in block) for block in self.edge_blocks]

    @property
    def edge_starts(self) -> list[int]:
        return [0, *itertools.accumulate(map(math.prod, self.edge_shapes))]

    def edges(self) -> NDArray[np.int64]:
        """Direction by direction, in row-major order of the first node."""
        ids = np.arange(self.num_nodes).reshape(self.shape)
        edges = np.empty((self.num_edges, 2), np.int64)
        for offset, block, start in zip(self.directions, self.edge_blocks, self.edge_starts, strict=False):
            for side, ends in enumerate((ids, np.roll(ids, np.negative(offset), tuple(range(ids.ndim))))):
                edges[start : start + ends[block].size, side] = ends[block].reshape(-1)
        return edges

    def flat_weights(self, weights: Sequence[Any]) -> NDArray[Any]:
        """One entry per direction as one value per edge. An entry is a number, or an array indexed by first node."""
        parts = []
        for offset, given, block, shape in zip(
            self.directions, weights, self.edge_blocks, self.edge_shapes, strict=True
        ):
            part = np.asarray(given)
            part = part[block] if part.shape == self.shape else part
            if part.shape not in ((), shape, (math.prod(shape),)):
                raise InputError(
                    f"weights for direction {offset} must have shape {shape} or {self.shape}, not {part.shape}"
                )
            parts.append(part.reshape(-1) if part.ndim else np.full(math.prod(shape), part))
        return np.concatenate(parts) if parts else np.zeros(0)

    def __repr__(self) -> str:
        return f"Lattice({self.shape}, {2 * len(self.directions)} neighbours{', periodic' * any(self.periodic)})"
