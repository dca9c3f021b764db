"""Any part of any graph as adjacency lists, renumbered in the order of visits."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import Source
from relaxmpi.parallel.halo import Transfers
from relaxmpi.parallel.layout import Cut, Ids, Layout, Phase, Slots
from relaxmpi.parallel.orders import inverse
from relaxmpi.vector.native import native

_WINDOW = 1024  # nodes among which equal degrees are put together, so that the loop over ports is predictable


@dataclass(frozen=True)
class HyperShare:
    """The hyperedges of one size that touch own nodes."""

    ids: Ids
    members: Ids
    total: int  # on all ranks


@dataclass(frozen=True)
class Share:
    """What one rank knows of a graph: its own nodes and their neighbours, numbered from 0 in any order."""

    shape: tuple[int, ...]
    edge_starts: list[int]
    num_phases: int
    ids: Ids  # per known node, as are the next three
    owner: Ids
    phase: Ids
    position: Ids  # in the sweep; for other schedules, in any order that keeps neighbours close
    edge_ids: Ids  # ascending
    edges: Ids
    hyperedges: tuple[HyperShare, ...]


@dataclass(frozen=True)
class ListWiring:
    """Node i's ports run from `port_starts[i]`, those to neighbours later in a sweep from `later_starts[i]`."""

    hyperedge_sizes: tuple[int, ...]


@native
def _fill_ports(edges: Ids, classes: Ids, later: NDArray[np.bool_], cursors: Ids, neighbors: Ids, ends: Ids) -> None:
    """Ports go in the order that a lattice's offsets give: by class of edge, incoming before outgoing."""
    for group in range(len(classes) - 1):
        for side in (1, 0):
            for edge in range(classes[group], classes[group + 1]):
                node = edges[edge, side]
                if node < len(cursors):
                    half = 1 if later[edge, side] else 0
                    port = cursors[node, half]
                    cursors[node, half] += 1
                    neighbors[port], ends[port] = edges[edge, 1 - side], 2 * edge + side


@native
def _number_by_first_use(ends: Ids, slots: Ids) -> None:
    used = 0
    for port in range(len(ends)):
        edge = ends[port] >> 1
        if slots[edge] < 0:
            slots[edge] = used
            used += 1
        ends[port] = 2 * slots[edge] + (ends[port] & 1)


def _starts(counts: Ids) -> Ids:
    return np.concatenate([[0], np.cumsum(counts)])


class ListLayout(Layout):
    """Own nodes come first, then ghosts. A visit is a range of nodes."""

    block: Ids

    def __init__(self, share: Share, schedule: str, rank: int) -> None:
        self.shape, self.num_edges, self.hyperedges = share.shape, share.edge_starts[-1], share.hyperedges
        self.local_nodes, self.local_edges = len(share.ids), len(share.edges)
        if max(self.local_nodes, self.local_edges) >= 1 << 31:
            raise InputError("one rank holds at most 2^31 nodes and edges of a general graph: use more ranks")
        mine, sweep = share.owner == rank, schedule == "sweep"
        degree = np.bincount(share.edges.reshape(-1), minlength=len(mine))
        crossing = np.flatnonzero(mine[share.edges[:, 0]] != mine[share.edges[:, 1]]) if not mine.all() else degree[:0]
        interior = np.full(len(mine), not sweep)  # a sweep's order is fixed, so its exchange waits for the whole phase
        for joined in (share.edges[crossing], *(g.members[~mine[g.members].all(axis=1)] for g in share.hyperedges)):
            interior[joined] = False
        order = np.argsort(share.position)
        if not sweep:
            order = order[np.argsort(np.arange(len(order)) // _WINDOW * 64 + degree[order].clip(0, 63), kind="stable")]
        turn = np.where(mine, 2 * share.phase + interior, 2 * share.num_phases)
        order = order[np.argsort(turn[order], kind="stable")]
        local, self.count = inverse(order), int(mine.sum())
        self.ids, self.owner, self.phase = share.ids[order], share.owner[order], share.phase[order]
        self.block = self.ids[: self.count]
        limits = _starts(np.bincount(turn, minlength=2 * share.num_phases))
        ranges = [np.array([span] * (span[0] < span[1]), np.int64) for span in itertools.pairwise(limits.tolist())]
        self.phases = [Phase(phase, *ranges[2 * phase : 2 * phase + 2]) for phase in range(share.num_phases)]
        self.everything = np.array([[0, self.count]])

        self.edges, self.edge_ids = local[share.edges], share.edge_ids
        position = share.position[order] if sweep else None
        self._wire_edges(degree[order[: self.count]], position, share.edge_starts)
        self._members = [local[group.members] for group in share.hyperedges]
        self.largest_degree = int((degree[order[: self.count]] + self._wire_hyperedges(position)).max(initial=0))
        self.wiring = ListWiring(tuple(members.shape[1] for members in self._members))
        self.hyperedge_ids = [group.ids for group in share.hyperedges]
        side = (self.edges[crossing, 0] >= self.count).astype(np.int64)
        node, ghost = self.edges[crossing, side], self.edges[crossing, 1 - side]
        nodes = (node, ghost, self.ids[node], self.ids[ghost], self.phase[node], self.phase[ghost])
        self.cut = Cut(self.owner[ghost], *nodes, self.slot[crossing], self.edge_ids[crossing], side)

    def _wire_edges(self, degree: Ids, position: Ids | None, edge_starts: list[int]) -> None:
        later, starts = np.ones(self.edges.shape, np.bool_), _starts(degree)
        cursors = np.repeat(starts[:-1, None], 2, axis=1)
        if position is not None:
            later[:, 0] = position[self.edges[:, 0]] < position[self.edges[:, 1]]
            later[:, 1] = ~later[:, 0]
            cursors[:, 1] += np.bincount(self.edges[~later], minlength=self.count)[: self.count]
        neighbors, ends = np.empty((2, starts[-1]), np.uint32)
        self.arguments = {"port_starts": starts, "later_starts": cursors[:, 1].copy(), "ids": self.ids}
        _fill_ports(self.edges, np.searchsorted(self.edge_ids, edge_starts), later, cursors, neighbors, ends)
        self.slot = np.full(self.local_edges, -1)
        _number_by_first_use(ends, self.slot)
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
                f"seat_starts{size}": _starts(counts),
                f"seats{size}": np.argsort(seated, kind="stable")[: counts.sum()],
                f"others{size}": others.astype(np.uint8),  # bit 0: a member is earlier in the sweep; bit 1: later
                f"first_row{size}": first_row,
            }
            degree, first_row = degree + counts, first_row + members.size  # type: ignore[assignment]
        return degree

    def own(self, array: NDArray[Any]) -> NDArray[Any]:
        return array[: self.count]

    def read_edges(self, source: Source) -> NDArray[Any]:
        return source.read(self.edge_ids[inverse(self.slot)])

    def edge_slots(self) -> tuple[Ids, Ids, NDArray[np.bool_]]:
        return self.slot, self.edge_ids, self.edges < self.count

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

    def transfers(self, space: str) -> tuple[Transfers, Transfers]:
        """The members of a hyperedge hear each other, as the ends of an edge do."""
        if space in ("edge", "port") or not self._members:
            return super().transfers(space)
        pairs, first_row = [], 0
        for members in self._members:
            for a, b in itertools.permutations(range(members.shape[1]), 2):
                cut = np.flatnonzero((members[:, a] < self.count) & (members[:, b] >= self.count))
                rows = first_row + cut * members.shape[1]
                pairs.append(np.array([members[cut, a], members[cut, b], rows + a, rows + b]))
            first_row += members.size
        node, ghost, own_row, ghost_row = np.concatenate(pairs, axis=1)
        if space == "node":
            node, ghost = np.append(node, self.cut.node), np.append(ghost, self.cut.ghost)
            own_row, ghost_row = node, ghost
        keys = self.ids if space == "node" else self.slots(space).ids
        return (
            Transfers(self.owner[ghost], keys[own_row], own_row, self.phase[node], self.phase[ghost]),
            Transfers(self.owner[ghost], keys[ghost_row], ghost_row, self.phase[ghost], self.phase[node]),
        )
