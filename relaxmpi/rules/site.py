"""What a kernel knows when it is compiled, and how the engine tells a node where it is."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from relaxmpi.vector.code import DType, Value
from relaxmpi.vector.lanes import Lanes

Which = Literal["all", "earlier", "later"]  # in the order of a forward sweep


class TableShape(NamedTuple):
    """How the pair tables are stored. Table 2t + s is table t as the edge's end s sees it."""

    scope: Literal["band", "symmetric", "shared", "direction", "edge"]
    sets: bool
    reach: int = 0
    linear: bool = False
    padding: int = 0
    derived: bool = False  # of costs: the array is the rule's own, in its form

    @property
    def sides(self) -> int:
        """Of an edge, that see a shared table differently."""
        return 2 if self.scope == "shared" else 1


@dataclass(frozen=True)
class Build:
    labels: int
    dtype: DType
    state: str
    messages: str | None
    schedule: str
    hard: bool  # some cost is infinite
    table: TableShape  # in the rule's form
    cost_table: TableShape
    cost_is_log: bool  # the problem's own node array holds probabilities or booleans
    measuring: bool = False
    backward: bool = False
    ideal: bool = True  # its nodes are not those of simulated hardware
    offers: str | None = None  # the semiring in which the table has been applied to every state beforehand


class Port(NamedTuple):
    neighbor: Value  # its row in the node fields
    slot: Value  # the edge's row
    side: Value  # 0 where this node is the edge's first
    direction: Value  # on a lattice block; else None


@dataclass(frozen=True)
class Site:
    """One node, or `lanes.group` consecutive ones."""

    lanes: Lanes
    row: Value  # in fields, which hold ghosts too
    own: Value  # in inputs, which do not
    id: Callable[[], Value]
    ports: Callable[[Which], Iterator[Port]]
    count: Callable[[Which], Value]
    hyperedge_sizes: tuple[int, ...] = ()
