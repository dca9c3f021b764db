"""A block of a lattice with a margin of ghosts. Neighbours are at fixed offsets, so it needs no index arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.model.sources import ArraySource, Patchwork, Piece, Source, block_ids, whole
from relaxmpi.parallel.layout import Cut, Layout, Phase
from relaxmpi.parallel.partition import block_owner
from relaxmpi.parallel.tiles import Tiling

Box = NDArray[np.int64]  # (2, ndim): the first and the past-the-end coordinates
_LAPS = 27  # ways round a periodic lattice: back, not at all or forward, on each of three axes


@dataclass(frozen=True)
class BlockWiring:
    """Port 2d leads back along direction d and port 2d + 1 forward.

    A node's mask has a bit per port that it has: in the low half if a sweep visits that neighbour first, else in the
    high half. `usual` is the mask inside a tile.
    """

    ports: int
    usual: int
    skew: int  # columns by which a sweep's row must trail the row before it


def _three_axes(values: Any, fill: int) -> list[int]:
    return [fill] * (3 - len(values)) + [int(value) for value in values]


class BlockLayout(Layout):
    """A visit is a box of own nodes: (z, y, x) from, then (z, y, x) to."""

    block: tuple[slice, ...]

    def __init__(self, tiling: Tiling, cuts: list[Ids], schedule: str, rank: int) -> None:
        self.tiling, self.cuts, self.schedule = tiling, cuts, schedule
        self.lattice = lattice = tiling.lattice
        self.shape, self.num_edges = lattice.shape, lattice.num_edges
        place = np.unravel_index(rank, [len(axis) - 1 for axis in cuts])
        self.box = np.array([axis[part : part + 2] for axis, part in zip(cuts, place, strict=True)]).T
        self.block = tuple(map(slice, *self.box.tolist()))
        self.extent = self.box[1] - self.box[0]
        ghosted = np.array([self.box[0] > 0, self.box[1] < self.shape]) | lattice.periodic
        self.margins = ghosted * tiling.reach * self.extent.all()
        self.origin = self.box[0] - self.margins[0]
        self.padded = tuple((self.extent + self.margins.sum(axis=0)).tolist())
        self.local_nodes = math.prod(self.padded)
        self.local_edges = len(tiling.offsets) * self.local_nodes
        self.steps = np.stack([-tiling.offsets, tiling.offsets], axis=1).reshape(-1, len(self.shape))
        self.cells = tiling.cell_cuts(cuts) if schedule == "sweep" else []

        shell, inside = self._shell()
        self._cut = self._cut_of(shell)
        self.cut_ports = int(np.count_nonzero(self._cut.peer != rank))
        self.everything = self._visits([self.box])
        if schedule == "sweep":
            self.phases = self._sweep_phases(inside)
        else:
            count = tiling.coloring[1] if schedule == "colored" and tiling.coloring else 1
            self.phases = [Phase(color, self._visits(shell), self._visits([inside])) for color in range(count)]
        self._wire()

    def _visits(self, boxes: Any) -> Ids:
        kept = [box - self.box[0] for box in boxes if (box[1] > box[0]).all()]
        return np.array([_three_axes(box[0], 0) + _three_axes(box[1], 1) for box in kept], np.int64).reshape(-1, 6)

    def _shell(self) -> tuple[list[Box], Box]:
        """Disjoint boxes that hold the nodes within reach of a ghost, and the box that remains."""
        shell, inside = [], self.box.copy()
        for axis, end in np.argwhere(self.margins.T):
            depth = min(self.margins[end, axis], inside[1, axis] - inside[0, axis])
            shell.append(inside.copy())
            inside[end, axis] += -depth if end else depth
            shell[-1][1 - end, axis] = inside[end, axis]
        return shell, inside

    def _phase(self, position: Any) -> Ids:
        if self.schedule == "sweep":
            return self.tiling.sweep_phase(self.cells, position)[0]
        return self.tiling.color(position) if self.schedule == "colored" else np.zeros_like(position[0])

    def _local(self, positions: Ids) -> Ids:
        return np.asarray(np.ravel_multi_index(tuple((positions - self.origin).T), self.padded))

    def cut(self, phase: int | None, sending: bool) -> Cut:
        return self._cut

    def _cut_of(self, shell: list[Box]) -> Cut:
        lattice, ndim = self.lattice, len(self.shape)
        boxes = [np.indices(box[1] - box[0]).reshape(ndim, -1).T + box[0] for box in shell]
        nodes, columns = np.concatenate([np.zeros((0, ndim), np.int64), *boxes]), []
        for port, step in enumerate(self.steps if shell else ()):
            exists = (((nodes + step >= 0) & (nodes + step < self.shape)) | lattice.periodic).all(axis=1)
            here = nodes[exists & ((nodes + step < self.box[0]) | (nodes + step >= self.box[1])).any(axis=1)]
            laps, there = np.divmod(here + step, self.shape)
            direction, side = port // 2, 1 - port % 2
            node, ghost = self._local(here), self._local(here + step)
            first = (there if side else here) - [axis.start for axis in lattice.edge_blocks[direction]]
            edge = first @ np.cumprod([1, *lattice.edge_shapes[direction][:0:-1]])[::-1]
            # A node of a periodic lattice can be a ghost in several places: one for each way round.
            lap = laps @ 3 ** np.arange(ndim)
            keys = [
                np.ravel_multi_index(tuple(p.T), self.shape) * _LAPS + turn for p, turn in ((here, -lap), (there, lap))
            ]
            slot = direction * self.local_nodes + (ghost if side else node)
            phases = self._phase(here.T), self._phase(there.T)
            edge_ends = edge + lattice.edge_starts[direction], np.full(len(here), side)
            columns.append([block_owner(self.cuts, there.T), node, ghost, *keys, *phases, slot, *edge_ends])
        return Cut(*np.concatenate([np.zeros((len(fields(Cut)), 0), np.int64), *map(np.array, columns)], axis=1))

    def _sweep_phases(self, inside: Box) -> list[Phase]:
        limits = [
            cuts[(cuts >= low) & (cuts <= high)] for cuts, (low, high) in zip(self.cells, self.box.T, strict=True)
        ]
        corners = [np.meshgrid(*(axis[part] for axis in limits), indexing="ij") for part in (slice(-1), slice(1, None))]
        cells: Ids = np.array(corners).reshape(2, len(limits), -1).transpose(2, 0, 1)
        phases, count = self.tiling.sweep_phase(self.cells, cells[:, 0].T)
        interior = ((cells[:, 0] >= inside[0]) & (cells[:, 1] <= inside[1])).all(axis=1)
        return [
            Phase(phase, *(self._visits(cells[(phases == phase) & part]) for part in (~interior, interior)))
            for phase in range(count)
        ]

    def _axis_classes(self, axis: int) -> tuple[Ids, Ids]:
        """One coordinate for each distinct placing among tile borders, and the class of every own coordinate."""
        coordinates, cuts, reach = np.arange(*self.box[:, axis]), self.tiling.cuts[axis], self.tiling.reach[axis]
        tile = np.searchsorted(cuts, coordinates, "right") - 1
        before, after = np.minimum(coordinates - cuts[tile], reach), np.minimum(cuts[tile + 1] - 1 - coordinates, reach)
        kind = (tile & 1) + 2 * (tile == 0) + 4 * (tile == len(cuts) - 2)  # three bits: odd, first and last tile
        _, firsts, classes = np.unique(
            (before * (reach + 1) + after) * 8 + kind, return_index=True, return_inverse=True
        )
        return coordinates[firsts], classes

    def _wire(self) -> None:
        tiling, ports, sweep = self.tiling, len(self.steps), self.schedule == "sweep"
        examples, classes = zip(*map(self._axis_classes, range(len(self.shape))), strict=True)
        here = np.stack(np.meshgrid(*examples, indexing="ij"), axis=-1)[..., None, :]
        there = here + self.steps
        exists = (((there >= 0) & (there < self.shape)) | self.lattice.periodic).all(axis=-1)
        later = tiling.sweep_key(np.moveaxis(there % self.shape, -1, 0)) > tiling.sweep_key(np.moveaxis(here, -1, 0))
        bits = (np.arange(ports) + ports * (later | (not sweep))).astype(np.uint64)
        masks = (exists << bits).sum(axis=-1).astype(np.min_scalar_type((1 << 2 * ports) - 1))
        self.largest_degree = int(exists.sum(axis=-1).max(initial=0))

        steps = [tuple(_three_axes(step, 0)) for step in self.steps]
        usual = sum(1 << port + ports * (not sweep or step > (0, 0, 0)) for port, step in enumerate(steps))
        skew = 1 + max([0, *(-(dx // dy) for dz, dy, dx in steps if dz == 0 and dy > 0)])
        self.wiring = BlockWiring(ports, usual, skew)
        rows = np.arange(math.prod(masks.shape[:-1])).reshape(masks.shape[:-1])[np.ix_(*classes[:-1])]
        factors, colors = tiling.coloring if self.schedule == "colored" and tiling.coloring else (0 * self.extent, 1)
        self.arguments = {
            "masks": masks.take(classes[-1], axis=-1),
            "row_masks": np.asarray(rows * self.extent[-1], np.int64).reshape(-1),
            "colors": colors,
            **_affine("color", _three_axes(factors, 0), self.box[0]),
            **_affine("local", _strides(self.padded), self.margins[0]),
            **_affine("own", _strides(self.extent), 0 * self.extent),
            **_affine("id", _strides(self.shape), self.box[0]),
            "rows": _three_axes(self.extent, 1)[1],
        }
        moves = np.array(steps) @ _strides(self.padded)
        self.arguments["moves"] = moves
        self.arguments["slot_moves"] = np.arange(ports) // 2 * self.local_nodes + moves * (1 - np.arange(ports) % 2)

    def own(self, array: NDArray[Any]) -> NDArray[Any]:
        inner = tuple(map(slice, self.margins[0].tolist(), (self.margins[0] + self.extent).tolist()))
        return array.reshape(*self.padded, *array.shape[1:])[inner]

    def _edge_boxes(self) -> Iterator[tuple[int, tuple[slice, ...], tuple[slice, ...]]]:
        """For each direction, boxes of local slots and the boxes of that direction's edges that they hold."""
        for direction, block in enumerate(self.lattice.edge_blocks if self.local_nodes else ()):
            axes = []
            for edges, low, length, size, wraps in zip(
                block, self.origin.tolist(), self.padded, self.shape, self.lattice.periodic, strict=True
            ):
                starts = [edges.start + lap * size - low for lap in ((-1, 0, 1) if wraps else (0,))]
                spans = [(max(s, 0), min(s + edges.stop - edges.start, length), s) for s in starts]
                axes.append([(slice(a, b), slice(a - s, b - s)) for a, b, s in spans if a < b])
            for choice in np.ndindex(*map(len, axes)):
                local, remote = zip(*(axis[part] for axis, part in zip(axes, choice, strict=True)), strict=True)
                yield direction, local, remote

    def read_edges(self, source: Source) -> NDArray[Any]:
        rows = np.zeros((self.local_edges, *source.row), source.dtype)
        self._read_edges_into(rows, source)
        return rows

    def _read_edges_into(self, array: NDArray[Any], source: Source) -> None:
        lattice = self.lattice
        rows = array.reshape(len(lattice.directions), *self.padded, *source.row)
        for direction, local, remote in self._edge_boxes():
            part = source.part(lattice.edge_starts[direction], lattice.edge_shapes[direction])
            part.read_into(rows[direction][local], remote)

    def fill(self, space: str, array: NDArray[Any], whole: NDArray[Any]) -> None:
        self._read_edges_into(array, ArraySource(whole))

    def piece(self, space: str, array: NDArray[Any]) -> Piece:
        lattice, ends, boxes = self.lattice, self.global_shape(space)[1:], []
        rows = array.reshape(len(lattice.directions), *self.padded, *ends, *array.shape[1:])
        for direction, block in enumerate(lattice.edge_blocks):
            limits = np.array([(axis.start, axis.stop) for axis in block]).T
            firsts = self.box.clip(*limits)
            local, remote = (tuple(map(slice, *(firsts - start).tolist())) for start in (self.origin, limits[0]))
            box = Piece((*lattice.edge_shapes[direction], *ends), (*remote, *whole(ends)), rows[direction][local])
            boxes.append((lattice.edge_starts[direction] * math.prod(ends), box))
        return Patchwork(self.global_shape(space), boxes)

    def edge_slots(self) -> tuple[Ids, Ids, NDArray[np.bool_]]:
        lattice = self.lattice
        edges = np.full((len(lattice.directions), *self.padded), -1)
        for direction, local, remote in self._edge_boxes():
            edges[direction][local] = lattice.edge_starts[direction] + block_ids(remote, lattice.edge_shapes[direction])
        owned = np.zeros((*edges.shape, 2), np.bool_)
        for direction, offset in enumerate(self.tiling.offsets):
            for side in (0, 1):
                low = self.margins[0] - side * offset
                owned[(direction, *map(slice, np.maximum(low, 0), np.maximum(low + self.extent, 0)), side)] = True
        edges, owned = edges.reshape(-1), owned.reshape(-1, 2)
        slots = np.flatnonzero((edges >= 0) & (owned[:, 0] | owned[:, 1]))
        return slots, edges[slots], owned[slots]


def _strides(shape: Any) -> list[int]:
    _, rows, columns = _three_axes(shape, 1)
    return [rows * columns, columns, 1]


def _affine(name: str, strides: list[int], origin: Any) -> dict[str, int]:
    """Arguments for `start + z * per_plane + y * per_row + x`, in own coordinates."""
    start = sum(stride * shift for stride, shift in zip(strides, _three_axes(origin, 0), strict=True))
    return {f"{name}.start": start, f"{name}.plane": strides[0], f"{name}.row": strides[1]}
