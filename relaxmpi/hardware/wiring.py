"""The simulated machine's links, as one rank holds them: every link into one of its own nodes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.blocks import BlockLayout
from relaxmpi.parallel.layout import Layout, Slots
from relaxmpi.parallel.lists import ListLayout

T = TypeVar("T")


@dataclass(frozen=True)
class Wires:
    """One entry per link, by rising `row`. The links along edges come first, then those inside hyperedges."""

    row: Ids  # of its register
    key: Ids  # global: E * (the receiver's end) + edge, and after those the hyperedges' links
    sender: Ids  # a node row, as is the receiver
    receiver: Ids
    message: Ids  # the row of the sender's messages that it carries

    def __len__(self) -> int:
        return len(self.row)


@dataclass(frozen=True)
class Wiring:
    wires: Wires
    along_edges: int  # how many of the wires
    registers: int  # rows, some of them unused
    total: int  # links on all ranks
    arguments: dict[str, int]

    @property
    def slots(self) -> Slots:
        return Slots(self.wires.row, self.wires.key.astype(np.int64), np.ones(len(self.wires), np.bool_))


def kept(layout: Layout, key: Hashable, compute: Callable[[], T]) -> T:
    """Something that depends on the layout alone, computed once for all runs on it."""
    if key not in layout.plans:
        layout.plans[key] = compute()
    found: T = layout.plans[key]
    return found


def _coordinates(layout: BlockLayout) -> tuple[Ids, ...]:
    axes = zip(layout.origin, layout.padded, layout.shape, strict=True)
    return np.ix_(*((start + np.arange(length)) % size for start, length, size in axes))


def row_ids(layout: Layout, space: str = "node") -> Ids:
    """The global id of every row, ghosts included."""

    def compute() -> Ids:
        if space != "node":
            ids, slots = np.zeros(layout.size(space), np.int64), layout.slots(space)
            ids[slots.rows] = slots.ids
            return ids
        if isinstance(layout, BlockLayout):
            return np.asarray(np.ravel_multi_index(_coordinates(layout), layout.shape)).reshape(-1)
        assert isinstance(layout, ListLayout)
        return layout.ids

    return np.asarray(kept(layout, ("row ids", space), compute))


def row_phases(layout: Layout) -> Ids:
    """The colour of every node row, under the coloured schedule."""
    if isinstance(layout, BlockLayout):
        return layout.tiling.color(_coordinates(layout)).reshape(-1)
    assert isinstance(layout, ListLayout)
    return layout.phase


def _edge_ends(layout: Layout, slots: Ids) -> tuple[Ids, Ids]:
    if isinstance(layout, ListLayout):
        return layout.edges[:, 0], layout.edges[:, 1]
    direction, first = np.divmod(slots, max(layout.local_nodes, 1))
    return first, first + layout.arguments["moves"][2 * direction + 1]


def row_writers(layout: Layout, field: str) -> Ids:
    """The node row that sends each row of messages."""
    if field == "member_messages":
        sizes = layout.wiring.hyperedge_sizes  # type: ignore[attr-defined]
        return np.concatenate([layout.arguments[f"members{size}"].reshape(-1) for size in sizes])
    writers, slots = np.zeros((layout.local_edges, 2), np.int64), layout.edge_slots()[0]
    writers[slots] = np.column_stack(_edge_ends(layout, slots))
    return writers.reshape(-1)


def _along_edges(layout: Layout, index: np.dtype[Any]) -> list[list[Ids]]:
    """The columns of `Wires`, for the links into first ends and into second ends."""
    slots, edges, owned = layout.edge_slots()
    slots, edges, parts = slots.astype(index), edges.astype(index), []
    ends, order = [end.astype(index) for end in _edge_ends(layout, slots)], np.argsort(slots, kind="stable")
    for side in (0, 1):
        mine = order[owned[order, side]]
        slot, key = slots[mine], side * int(layout.num_edges) + edges[mine]
        row = side * int(layout.local_edges) + slot
        parts.append([row, key, ends[1 - side][mine], ends[side][mine], 2 * slot + 1 - side])
    return parts


def links_inside_hyperedges(problem: Problem) -> int:
    """Each member has one from each of the others."""
    return sum(group.nodes.size * (group.size - 1) for group in problem.hyperedges)


def _wire(layout: Layout, problem: Problem) -> Wiring:
    most = max(2 * max(layout.num_edges, layout.local_edges) + links_inside_hyperedges(problem), layout.local_nodes)
    index = np.dtype(np.int32 if most < 1 << 31 else np.int64)
    parts, arguments = _along_edges(layout, index), {"link_stride": layout.local_edges}
    along_edges, registers, total = sum(len(part[0]) for part in parts), 2 * layout.local_edges, 2 * layout.num_edges
    for group, ids in zip(problem.hyperedges, layout.hyperedge_ids, strict=True):
        assert isinstance(layout, ListLayout)
        size, seated = group.size, layout.arguments[f"members{group.size}"].reshape(-1)
        seat, position = np.divmod(np.flatnonzero(np.repeat(seated < layout.count, size - 1)), size - 1)
        number, place = np.divmod(seat, size)
        other = number * size + (place + position + 1) % size
        row = registers + seat * (size - 1) + position
        key = total + (ids[number].astype(np.int64) * size + place) * (size - 1) + position
        parts.append([row, key, seated[other], seated[seat], layout.arguments[f"first_row{size}"] + other])
        arguments[f"first_link{size}"] = registers
        registers, total = registers + seated.size * (size - 1), total + group.nodes.size * (size - 1)
    columns: list[Any] = [np.concatenate([part.pop(0) for part in parts], dtype=index) for _ in fields(Wires)]
    return Wiring(Wires(*columns), along_edges, registers, total, arguments)


def wiring_of(layout: Layout, problem: Problem) -> Wiring:
    return kept(layout, "wiring", lambda: _wire(layout, problem))


class DegreeClasses(NamedTuple):
    degrees: Ids  # the distinct rows of (edges, hyperedges of each size) among own nodes
    counts: Ids
    of_node: Callable[[], NDArray[Any]]  # the class of each own node, in the order of the layout's block


def _block_classes(layout: BlockLayout) -> DegreeClasses:
    """Rows of a block share their masks, so only those are counted."""
    if not layout.extent.all():
        return DegreeClasses(np.zeros((0, 1), np.int64), np.zeros(0, np.int64), lambda: np.zeros(0, np.uint8))
    width = int(layout.extent[-1])
    degrees = np.bitwise_count(layout.arguments["masks"]).reshape(-1, width)
    rows = layout.arguments["row_masks"] // width
    most = int(degrees.max())
    counts = np.bincount(rows, minlength=len(degrees)) @ np.array([np.bincount(d, minlength=most + 1) for d in degrees])
    number = (np.cumsum(counts > 0) - 1).astype(np.uint8)
    return DegreeClasses(np.flatnonzero(counts)[:, None], counts[counts > 0], lambda: number[degrees][rows].reshape(-1))


def _list_classes(layout: ListLayout) -> DegreeClasses:
    starts = ["port_starts", *(f"seat_starts{size}" for size in layout.wiring.hyperedge_sizes)]  # type: ignore[attr-defined]
    columns = np.column_stack([np.diff(layout.arguments[name]) for name in starts])
    classes: Ids = np.zeros(len(columns), np.int64)
    for column in columns.T:
        combined = classes * (column.max(initial=0) + 1) + column
        classes = (np.cumsum(np.bincount(combined) > 0) - 1)[combined]
    distinct = np.zeros((classes.max(initial=-1) + 1, len(starts)), np.int64)
    distinct[classes] = columns
    narrow = classes.astype(np.min_scalar_type(len(distinct)))
    return DegreeClasses(distinct, np.bincount(classes), lambda: narrow)


def degree_classes(layout: Layout) -> DegreeClasses:
    compute: Any = _block_classes if isinstance(layout, BlockLayout) else _list_classes
    return kept(layout, "degree classes", lambda: compute(layout))  # type: ignore[no-any-return]
