"""Any part of any graph as adjacency lists, renumbered in the order of visits."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.model.sources import ArraySource, Piece, Source
from relaxmpi.parallel.halo import Transfers
from relaxmpi.parallel.indexing import (
    AHEAD,
    counts_of,
    inverse,
    narrow,
    narrow_type,
    stable_order,
    starts_of,
    taken,
    unsigned,
)
from relaxmpi.parallel.layout import Cut, Layout, Phase, Slots
from relaxmpi.vector.native import native, prefetch

_WINDOW = 1024  # nodes among which equal degrees are put together, so that the loop over ports is predictable
_DEGREES = 64  # that are told apart there
_FILL_ROWS = 1 << 19


class HyperShare(NamedTuple):
    """The hyperedges of one size that touch own nodes."""

    ids: Ids
    members: Ids
    total: int  # on all ranks


class Share(NamedTuple):
    """What one rank knows of a graph: its own nodes and their neighbours, numbered from 0 in any order."""

    shape: tuple[int, ...]
    edge_starts: list[int]
    num_phases: int
    ids: Ids  # per known node, as are the next two
    owner: Ids
    phase: Ids
    order: Ids  # the known nodes as the sweep takes them; for other schedules, so that neighbours are close
    edge_ids: Ids  # ascending
    edges: Ids
    hyperedges: tuple[HyperShare, ...]

    def seen_by(self, rank: int) -> Share:
        """The part that touches a rank's own nodes."""
        mine = self.owner == rank
        kept = np.flatnonzero(np.logical_or(*taken(mine, self.edges).T))
        touching = [np.flatnonzero(mine[group.members].any(axis=1)) for group in self.hyperedges]
        members = [group.members[rows] for group, rows in zip(self.hyperedges, touching, strict=True)]
        edges, known = self.edges.take(kept, axis=0), mine.copy()
        for joined in (edges, *members):
            known[joined] = True
        number = starts_of(known, narrow_type(len(known)))
        groups = zip(self.hyperedges, touching, members, strict=True)
        return self._replace(
            ids=self.ids[known],
            owner=self.owner[known],
            phase=self.phase[known],
            order=taken(number, self.order[taken(known, self.order)]),
            edge_ids=self.edge_ids[kept],
            edges=taken(number, edges),
            hyperedges=tuple(HyperShare(group.ids[rows], number[nodes], group.total) for group, rows, nodes in groups),
        )


@dataclass(frozen=True)
class ListWiring:
    """Node i's ports run from `port_starts[i]`, those to neighbours later in a sweep from `later_starts[i]`."""

    hyperedge_sizes: tuple[int, ...]


@native
def _fill_ports(edges: Ids, classes: Ids, cursors: Ids, ends: Ids) -> None:
    """Ports go in the order that a lattice's offsets give: by class of edge, incoming before outgoing."""
    own, last = len(cursors) - 1, len(edges) - 1
    for group in range(len(classes) - 1):
        for side in (1, 0):
            for edge in range(classes[group], classes[group + 1]):
                prefetch(cursors, edges[min(edge + 2 * AHEAD, last), side])
                prefetch(ends, cursors[min(edges[min(edge + AHEAD, last), side], own)])
                node = edges[edge, side]
                if node < own:
                    ends[cursors[node]] = 2 * edge + side
                    cursors[node] += 1


@native
def _find_neighbors(nodes: Ids, ends: Ids, neighbors: Ids) -> None:
    for port in range(len(ends)):
        prefetch(nodes, ends[min(port + 2 * AHEAD, len(ends) - 1)])
        neighbors[port] = nodes[ends[port] ^ 1]


@native
def _earlier_first(starts: Ids, position: Ids, neighbors: Ids, ends: Ids, later_starts: Ids, held: Ids) -> None:
    """Each node's ports keep their order otherwise. `held` has room for those of any node."""
    for node in range(len(later_starts)):
        kept, moved = starts[node], 0
        for port in range(starts[node], starts[node + 1]):
            other, end = neighbors[port], ends[port]
            earlier = position[other] < position[node]
            neighbors[kept], ends[kept] = other, end
            held[moved, 0], held[moved, 1] = other, end
            kept += earlier
            moved += 1 - earlier
        later_starts[node] = kept
        for row in range(moved):
            neighbors[kept + row], ends[kept + row] = held[row, 0], held[row, 1]


@native
def _number_by_first_use(ends: Ids, slots: Ids) -> None:
    used = 0
    for port in range(len(ends)):
        prefetch(slots, ends[min(port + 2 * AHEAD, len(ends) - 1)] >> 1)
        edge = ends[port] >> 1
        fresh = slots[edge] < 0
        slots[edge] += fresh * (used + 1)
        used += fresh
        ends[port] = 2 * slots[edge] + (ends[port] & 1)


class ListLayout(Layout):
    """Own nodes come first, then ghosts. A visit is a range of nodes."""

    block: Ids

    def __init__(self, share: Share, schedule: str, rank: int) -> None:
        self.shape, self.num_edges, self.hyperedges = share.shape, share.edge_starts[-1], share.hyperedges
        self.local_nodes, self.local_edges = len(share.ids), len(share.edges)
        if max(self.local_nodes, self.local_edges) >= 1 << 31:
            raise InputError("one rank holds at most 2^31 nodes and edges of a general graph: use more ranks")
        mine, sweep = share.owner == rank, schedule == "sweep"
        degree = counts_of(share.edges, len(mine))
        crossing = degree[:0] if mine.all() else np.flatnonzero(np.not_equal(*taken(mine, share.edges).T))
        self._crossing = crossing = narrow(crossing, self.local_edges)
        interior = np.full(len(mine), not sweep)  # a sweep's order is fixed, so its exchange waits for the whole phase
        for joined in (
            share.edges.take(crossing, axis=0),
            *(g.members[~mine[g.members].all(axis=1)] for g in share.hyperedges),
        ):
            interior[joined] = False
        order = narrow(share.order, len(mine))
        if not sweep:
            by_window = np.arange(len(order)) // _WINDOW * _DEGREES + taken(degree, order).clip(0, _DEGREES - 1)
            order = order[stable_order(by_window)]
            del by_window
        phase = share.phase.astype(np.min_scalar_type(2 * share.num_phases))
        # Each phase's boundary, then its interior; and the ghosts last.
        turn = np.where(mine, 2 * phase + interior, 2 * share.num_phases)
        if turn.min(initial=2 * share.num_phases) < turn.max(initial=0):
            order = order[stable_order(taken(turn, order))]
        local, self.count = inverse(order, order.dtype), int(np.count_nonzero(mine))
        self.ids, self.phase = taken(share.ids, order), narrow(phase := taken(phase, order), share.num_phases)
        self.owner = taken(share.owner.astype(np.min_scalar_type(share.owner.max(initial=0))), order)
        self.block = self.ids[: self.count]
        limits = starts_of(counts_of(turn, 2 * share.num_phases + 1))
        ranges = [np.array([span] * (span[0] < span[1]), np.int64) for span in itertools.pairwise(limits.tolist())]
        self.phases = [Phase(phase, *ranges[2 * phase : 2 * phase + 2]) for phase in range(share.num_phases)]
        self.everything = np.array([[0, self.count]])

        self.edges, self.edge_ids = taken(local, share.edges), narrow(share.edge_ids, self.num_edges)
        self._members = [local[group.members].astype(np.int64, order="C") for group in share.hyperedges]
        position = taken(inverse(share.order, order.dtype), order) if sweep else None
        degree = taken(degree, order[: self.count])
        del order, local, turn, joined
        self._wire_edges(degree, position, share.edge_starts)
        self.largest_degree = int((degree + self._wire_hyperedges(position)).max(initial=0))
        self.wiring = ListWiring(tuple(members.shape[1] for members in self._members))
        self.hyperedge_ids = [group.ids for group in share.hyperedges]
        self.cut_ports, ends = len(crossing), self.edges.take(crossing, axis=0)
        self._cut_phases = phase[np.minimum(*ends.T)], phase[np.maximum(*ends.T)]

    def cut(self, phase: int | None, sending: bool) -> Cut:
        """Not kept: where most edges are cut, it would outweigh the messages."""
        kept = slice(None) if phase is None else np.flatnonzero(self._cut_phases[not sending] == phase)
        crossing, total = self._crossing[kept], math.prod(self.shape)
        first, second = self.edges.take(crossing, axis=0).T
        node, ghost, side = np.minimum(first, second), np.maximum(first, second), (first > second).view(np.int8)
        del first, second
        keys = narrow(self.ids[node], total), narrow(self.ids[ghost], total)
        phases = self._cut_phases[0][kept], self._cut_phases[1][kept]
        return Cut(self.owner[ghost], node, ghost, *keys, *phases, self.slot[crossing], self.edge_ids[crossing], side)

    def _wire_edges(self, degree: Ids, position: Ids | None, edge_starts: list[int]) -> None:
        starts, (neighbors, ends) = starts_of(degree), np.empty((2, degree.sum()), np.uint32)
        classes = np.searchsorted(self.edge_ids, np.array(edge_starts, self.edge_ids.dtype))
        _fill_ports(*unsigned(self.edges), classes, starts.astype(np.uint32), ends)
        _find_neighbors(self.edges.reshape(-1), ends, neighbors)
        later_starts = starts[:-1].copy()
        if position is not None:
            held = np.empty((degree.max(initial=0), 2), np.uint32)
            _earlier_first(starts, position, neighbors, ends, later_starts, held)
        self.slot = np.full(self.local_edges, -1, narrow_type(self.local_edges))
        _number_by_first_use(ends, self.slot)
        self.arguments = {"port_starts": starts, "later_starts": later_starts, "ids": self.ids}
        self.arguments |= {"neighbors": neighbors, "ends": ends}

    def _wire_hyperedges(self, position: Ids | None) -> Any:
        """List each own node's seats (hyperedge times size, plus place), and return how many it has."""
        degree, first_row = 0, 0
        for members in self._members:
            size, seated = members.shape[1], members.reshape(-1)
            counts = np.bincount(seated, minlength=self.count)[: self.count]
            turns = np.zeros_like(members) if position is None else position[members]
            others = (turns > turns.min(axis=1, keepdims=True)) + 2 * (turns < turns.max(axis=1, keepdims=True))
            self.arguments |= {
                f"members{size}": members,
                f"seat_starts{size}": starts_of(counts),
                f"seats{size}": np.argsort(seated, kind="stable")[: counts.sum()],
                f"others{size}": others.astype(np.uint8),  # bit 0: a member is earlier in the sweep; bit 1: later
                f"first_row{size}": first_row,
            }
            degree, first_row = degree + counts, first_row + members.size  # type: ignore[assignment]
        return degree

    def own(self, array: NDArray[Any]) -> NDArray[Any]:
        return array[: self.count]

    def read_edges(self, source: Source) -> NDArray[Any]:
        ids = np.empty(self.local_edges, np.int64)
        ids[self.slot] = self.edge_ids
        return source.read(ids)

    def edge_slots(self) -> tuple[Ids, Ids, NDArray[np.bool_]]:
        return self.slot.astype(np.int64), self.edge_ids.astype(np.int64), self.edges < self.count

    def piece(self, space: str, array: NDArray[Any]) -> Piece:
        shape = self.global_shape(space)
        if space == "member":
            seats = self.slots(space)
            return Piece(shape, seats.ids[seats.owned], array[seats.owned])
        owned, ends = self.edges[:, 0] < self.count, math.prod(shape[1:])
        ids = self.edge_ids[owned, None] * np.int64(ends) + np.arange(ends)
        rows = array.reshape(self.local_edges, ends, *array.shape[1:]).take(self.slot[owned], axis=0)
        return Piece(shape, ids.reshape(-1), rows.reshape(ids.size, *array.shape[1:]))

    def fill(self, space: str, array: NDArray[Any], whole: NDArray[Any]) -> None:
        source = ArraySource(whole)
        if space == "member":
            array[...] = source.read(self.slots(space).ids)
            return
        rows = array.reshape(self.local_edges, *source.row)
        for start in range(0, self.local_edges, _FILL_ROWS):
            part = slice(start, start + _FILL_ROWS)
            rows[self.slot[part]] = source.read(self.edge_ids[part].astype(np.int64))

    def size(self, space: str) -> int:
        return sum(members.size for members in self._members) if space == "member" else super().size(space)

    def global_shape(self, space: str) -> tuple[int, ...]:
        if space == "member":
            return (sum(group.total * group.members.shape[1] for group in self.hyperedges),)
        return super().global_shape(space)

    def slots(self, space: str) -> Slots:
        if space != "member":
            return super().slots(space)
        ids, first = [], 0
        for group in self.hyperedges:
            size = group.members.shape[1]
            ids.append((first + group.ids[:, None] * size + np.arange(size)).reshape(-1))
            first += group.total * size
        seated = np.concatenate([members.reshape(-1) for members in self._members])
        return Slots(np.arange(len(seated)), np.concatenate(ids), seated < self.count)

    def _one_way(self, space: str, phase: int | None, sending: bool) -> Transfers:
        """The members of a hyperedge hear each other, as the ends of an edge do."""
        if space in ("edge", "port") or not self._members:
            return super()._one_way(space, phase, sending)
        pairs, first_row = [], 0
        for members in self._members:
            for a, b in itertools.permutations(range(members.shape[1]), 2):
                cut = np.flatnonzero((members[:, a] < self.count) & (members[:, b] >= self.count))
                rows = first_row + cut * members.shape[1]
                pairs.append(np.array([members[cut, a], members[cut, b], rows + a, rows + b]))
            first_row += members.size
        node, ghost, own_row, ghost_row = np.concatenate(pairs, axis=1)
        if space == "node":
            edges = self.cut(phase, sending)
            node, ghost = np.append(node, edges.node), np.append(ghost, edges.ghost)
            own_row, ghost_row = node, ghost
        keys = self.ids if space == "node" else self.slots(space).ids
        row, sender, receiver = (own_row, node, ghost) if sending else (ghost_row, ghost, node)
        return Transfers(self.owner[ghost], keys[row], row, self.phase[sender], self.phase[receiver])
