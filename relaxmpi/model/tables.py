"""Tables over pairs of labels, and over three or more."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.checks import HUGE
from relaxmpi.model.errors import InputError


@dataclass(frozen=True)
class Truncated:
    """The cost `weight * min(|a - b| ** power, cap)`."""

    weight: float
    cap: float
    power: int

    def __post_init__(self) -> None:
        if not (math.isfinite(self.weight) and self.cap >= 0):
            raise InputError(f"a table needs a finite weight and a cap of 0 or more, not {self.weight} and {self.cap}")
        if abs(self.weight) > HUGE:
            raise InputError(f"a table's weight is {self.weight:g}, but finite costs must stay below {HUGE:g}")
        if self.power not in (1, 2):
            raise InputError(f"a table's power is 1 or 2, not {self.power!r}")

    def pair(self, labels: int) -> Pair:
        distances = np.minimum(np.arange(max(labels, 2), dtype=np.float64) ** self.power, self.cap)
        return Pair("band", self.weight * distances[: max(1, int(distances.argmax())) + 1])


def Potts(weight: float = 1.0) -> Truncated:
    """Costs `weight` where two labels differ."""
    return Truncated(float(weight), 1.0, 1)


def TruncatedLinear(weight: float = 1.0, cap: float = math.inf) -> Truncated:
    """Costs `weight * min(|a - b|, cap)`."""
    return Truncated(float(weight), float(cap), 1)


def TruncatedQuadratic(weight: float = 1.0, cap: float = math.inf) -> Truncated:
    """Costs `weight * min((a - b) ** 2, cap)`."""
    return Truncated(float(weight), float(cap), 2)


@dataclass(frozen=True, eq=False)
class Pair:
    """The tables of all edges.

    `values` is (T, m, m), with rows for an edge's first node: one table, one per lattice direction or one per edge.
    A band holds one value per label distance instead, the last for all greater distances. `reverse`, with rows for
    the second node, is given only where it is not the transpose.
    """

    scope: Literal["band", "shared", "direction", "edge"]
    values: NDArray[Any]
    reverse: NDArray[Any] | None = None

    def dense(self, labels: int) -> Pair:
        if self.scope != "band":
            return self
        distance = np.abs(np.subtract.outer(np.arange(labels), np.arange(labels)))
        return Pair("shared", self.values[np.minimum(distance, len(self.values) - 1)][None])

    def backward(self) -> NDArray[Any]:
        return self.values.swapaxes(1, 2) if self.reverse is None else self.reverse

    def symmetric(self) -> bool:
        """Whether it makes no difference which end of an edge is first."""
        return self.scope == "band" or np.array_equal(self.values, self.backward())

    def numbers(self, edges: NDArray[np.int64], edge_starts: list[int]) -> NDArray[Any]:
        """Which table each of these edges has."""
        if self.scope == "direction":
            return np.searchsorted(edge_starts, edges, "right") - 1
        return edges if self.scope == "edge" else np.zeros_like(edges)


@dataclass(frozen=True, eq=False)
class Hyperedges:
    """All hyperedges of one size k: `nodes` is (H, k), and hyperedge h has `tables[numbers[h]]`, of shape (m,) * k."""

    nodes: NDArray[np.int64]
    tables: NDArray[Any]
    numbers: NDArray[np.int64]
    weights: NDArray[np.float64]

    @property
    def size(self) -> int:
        return int(self.nodes.shape[1])

    def with_tables(self, tables: NDArray[Any]) -> Hyperedges:
        return replace(self, tables=tables)
