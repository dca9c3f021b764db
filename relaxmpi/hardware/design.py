"""What a rule asks of a node's processor: operations, words of memory and messages, as functions of its degree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from relaxmpi.hardware.operations import Polynomial
from relaxmpi.hardware.wiring import links_inside_hyperedges
from relaxmpi.model.graph import Ids
from relaxmpi.model.problem import Problem
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.site import Build
from relaxmpi.vector.kernel import Kernel

MESSAGES = ("messages", "member_messages")


@dataclass(frozen=True)
class Design:
    """`degrees` has a row per node: its number of edges, then of hyperedges of each size."""

    problem: Problem
    rule: Rule
    build: Build
    steps: Sequence[Kernel]  # as traced for ideal processors, without measuring
    terms: Polynomial
    word_bits: int | None = None
    link_bits: int | None = None

    def kind(self, field: str) -> str:
        return self.rule.state if field == "state" else "vector"

    def words(self, kind: str) -> int:
        m = self.build.labels
        return {"vector": m, "label": 1, "set": -(-m // (self.word_bits or 64))}[kind]

    def bits(self, field: str) -> int:
        """Of one message."""
        m, width = self.build.labels, self.link_bits or self.word_bits or 8 * self.build.dtype.itemsize
        return {"vector": m * width, "label": (m - 1).bit_length(), "set": m}[self.kind(field)]

    def writers(self, field: str) -> list[int]:
        return [number for number, step in enumerate(self.steps) if {field, f"next.{field}"} & step.written]

    def _hears(self, step: Kernel) -> set[str]:
        own = {"state", *(each.writes for each in self.rule.steps)}
        return step.heard & own | {field for field in MESSAGES if field in step.names}

    @property
    def heard(self) -> list[str]:
        return sorted(set().union(*map(self._hears, self.steps)))

    @property
    def hearing_steps(self) -> int:
        return sum(bool(self._hears(step)) for step in self.steps)

    def sends(self, field: str) -> float:
        """Messages per link and round. A vector that an edge's ends share goes one way in each step."""
        return len(self.writers(field)) / (2 if field == "messages" and self.rule.messages == "edge" else 1)

    def links(self, field: str) -> int:
        """That carry a field, in the whole machine."""
        along, inside = 2 * self.problem.graph.num_edges, links_inside_hyperedges(self.problem)
        return {"messages": along, "member_messages": inside}.get(field, along + inside)

    def operations(self, degrees: Ids) -> Ids:
        counts = np.zeros(len(degrees))
        for powers, factor in self.terms.items():
            counts += factor * (degrees.astype(np.float64) ** powers).prod(axis=1)
        return np.rint(counts).astype(np.int64)

    def state_words(self, degrees: Ids) -> Ids:
        """Its fields, the messages that it has sent, and a register for all that it hears."""
        own = sum(self.words(self.kind(field)) for field in {"state", *(step.writes for step in self.rule.steps)})
        heard = sum(self.words(self.kind(field)) for field in self.heard if field not in MESSAGES)
        message = self.build.labels * (self.rule.messages is not None)
        by_edge = heard + message * (1 + (self.rule.messages == "port"))
        by_hyperedge = [(group.size - 1) * heard + group.size * message for group in self.problem.hyperedges]
        return np.asarray(own + degrees @ np.array([by_edge, *by_hyperedge]))

    def _reads(self, name: str) -> bool:
        return any(name in step.names for step in self.steps)

    @property
    def _table_copies(self) -> int:
        return (self._reads("tables") or self._reads("offers")) + self._reads("transposed.tables")

    @property
    def _column_words(self) -> int:
        return self.words("set" if self.build.table.sets else "vector")

    def shared_words(self, degrees: Ids) -> Ids:
        """Of the tables that other nodes have too, so that one copy serves a physical processor."""
        shape, copies = self.build.table, self._table_copies
        if shape.scope == "band":
            return np.asarray(np.minimum(degrees[:, 0], 1) * copies * (1 if shape.sets else shape.reach + 1))
        most = {"symmetric": 1, "shared": 2, "direction": 2 * len(self.problem.pair.values), "edge": 0}[shape.scope]
        return np.asarray(np.minimum(degrees[:, 0], most) * copies * self.build.labels * self._column_words)

    def coefficient_words(self, degrees: Ids) -> Ids:
        m, column = self.build.labels, self._column_words
        tables = self._table_copies if self.build.table.scope == "edge" else 0
        by_edge = tables * m * column + self._reads("weights")
        by_hyperedge = [m ** (g.size - 1) * column + self._reads(f"weights{g.size}") for g in self.problem.hyperedges]
        by_link = degrees @ np.array([by_edge, *by_hyperedge])
        return np.asarray(self._reads("unary") * column + self.shared_words(degrees) + by_link)
