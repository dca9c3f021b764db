"""One rank's part of a graph as it lies in memory, and the order in which it is visited."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.model.sources import Block, Piece, Source
from relaxmpi.parallel.halo import Transfers


class Phase(NamedTuple):
    """Nodes visited between two exchanges. The boundary goes first, so that its rows travel during the interior."""

    number: int
    boundary: Ids
    interior: Ids


@dataclass(frozen=True)
class Cut:
    """Every port of an own node whose neighbour is a ghost."""

    peer: Ids
    node: Ids
    ghost: Ids
    node_key: Ids
    ghost_key: Ids
    node_phase: Ids
    ghost_phase: Ids
    slot: Ids  # of the edge, here
    edge: Ids  # its global id
    side: Ids  # 0 where the own node is the edge's first


class Slots(NamedTuple):
    """The stored rows of one kind: where each is, its global id, and whether this rank is the one to report it."""

    rows: Ids
    ids: Ids
    owned: NDArray[np.bool_]


class Layout(ABC):
    """Rows belong to a space: "node" (own nodes and ghosts), "edge", "port" (an edge's two ends) or "member".

    Inputs by node are indexed without ghosts, in the order of `block`.
    """

    shape: tuple[int, ...]  # of the whole graph
    num_edges: int
    block: Block  # the own nodes
    local_nodes: int
    local_edges: int
    phases: list[Phase]
    everything: Ids  # visits of all own nodes, in no particular order
    wiring: Hashable  # all that a kernel must know of this layout when it is compiled
    arguments: dict[str, Any]  # what it must know when it runs
    largest_degree: int
    cut_ports: int  # those whose neighbour is on another rank
    hyperedge_ids: Sequence[Ids] = ()  # for each size, those that touch own nodes

    @abstractmethod
    def own(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view of the own nodes' rows, in the shape of `block`."""

    @abstractmethod
    def read_edges(self, source: Source) -> NDArray[Any]:
        """Rows by global edge, arranged by slot."""

    @abstractmethod
    def edge_slots(self) -> tuple[Ids, Ids, NDArray[np.bool_]]:
        """The slots in use, their global edges, and for each of the two ends whether it is an own node."""

    @abstractmethod
    def cut(self, phase: int | None, sending: bool) -> Cut:
        """At least the ports over which rows are sent, or received, in this phase or in any."""

    def size(self, space: str) -> int:
        return {"node": self.local_nodes, "edge": self.local_edges, "port": 2 * self.local_edges}[space]

    def global_shape(self, space: str) -> tuple[int, ...]:
        return {"node": self.shape, "edge": (self.num_edges,), "port": (self.num_edges, 2)}[space]

    def slots(self, space: str) -> Slots:
        slots, edges, owned = self.edge_slots()
        if space == "edge":
            return Slots(slots, edges, owned[:, 0])
        rows, ids = ((2 * each[:, None] + np.arange(2)).reshape(-1) for each in (slots, edges))
        return Slots(rows, ids, owned.reshape(-1))

    @abstractmethod
    def piece(self, space: str, array: NDArray[Any]) -> Piece:
        """The rows that this rank reports of a field on edges, ports or members.

        Both ranks of a cut edge know all that it holds, so the one with its first node reports it.
        """

    @abstractmethod
    def fill(self, space: str, array: NDArray[Any], whole: NDArray[Any]) -> None:
        """Take this rank's rows of such a field from all of them, which may lie in a file."""

    def transfers(self, space: str) -> tuple[Transfers, Transfers]:
        """What this rank sends, and what it receives."""
        return self._one_way(space, None, True), self._one_way(space, None, False)

    def _one_way(self, space: str, phase: int | None, sending: bool) -> Transfers:
        cut = self.cut(phase, sending)
        phases = (cut.node_phase, cut.ghost_phase) if sending else (cut.ghost_phase, cut.node_phase)
        if space == "node":
            return Transfers(cut.peer, *((cut.node_key, cut.node) if sending else (cut.ghost_key, cut.ghost)), *phases)
        side = cut.side if sending else 1 - cut.side
        return Transfers(cut.peer, 2 * cut.edge + side, cut.slot if space == "edge" else 2 * cut.slot + side, *phases)

    def plan(self, space: str, phase: int | None, backward: bool, sending: bool) -> tuple[Ids, Ids]:
        """The peers and rows of one side of a halo. A vector that an edge's ends share goes only ahead."""
        phase = None if len(self.phases) == 1 else phase
        if (space, phase, backward, sending) not in self.plans:
            moved = self._one_way(space, phase, sending)
            keep = np.ones(len(moved.peer), np.bool_) if phase is None else moved.sender == phase
            if space == "edge":
                keep &= moved.ahead(backward)
            self.plans[space, phase, backward, sending] = moved.ordered(keep)
        return self.plans[space, phase, backward, sending]  # type: ignore[no-any-return]

    @cached_property
    def plans(self) -> dict[Hashable, Any]:
        """Ordered transfers, kept for later runs on this layout."""
        return {}
