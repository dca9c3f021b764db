"""A processor of the simulated machine. A rule sees it as it sees the ideal one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from relaxmpi.hardware.words import Rounder
from relaxmpi.rules.hyperedges import Hyperedge
from relaxmpi.rules.links import Links
from relaxmpi.rules.processor import Edge, Node, difference
from relaxmpi.rules.records import Records
from relaxmpi.rules.site import Build, Port, Site, Which
from relaxmpi.vector.code import INT, Code, Value
from relaxmpi.vector.labels import Vector, each
from relaxmpi.vector.ops import largest, where
from relaxmpi.vector.sets import LabelSet

FROZEN, PINNED, IDLE, FIRES = range(4)  # a processor's status in a round; PINNED is stuck at a given label
_DEAR = 1e9  # what such a processor says that the other labels cost


class _Records(Records):
    """The change that counts is that of the stored words, which only `HardwareNode.write` knows."""

    def peak(self, name: str, value: Value) -> None:
        if name != "change":
            super().peak(name, value)

    def changed(self, value: Value) -> None:
        super().peak("change", value)


@dataclass(frozen=True)
class Processor:
    """Makes the nodes of a kernel, and is part of its key."""

    rounding: str
    probabilities: bool  # a vector state is highest at the best label
    starting: bool

    def __call__(self, code: Code, build: Build, site: Site) -> Node:
        return HardwareNode(code, build, site, self)


class HardwareNode(Node):
    """Each effect is traced only where the machine has bound its arguments, so one that is off costs nothing."""

    records: _Records

    def __init__(self, code: Code, build: Build, site: Site, processor: Processor) -> None:
        if "input.tables.step" in code.arguments:  # a rounded profile is no longer a straight line
            build = replace(build, table=build.table._replace(linear=False))
        super().__init__(code, build, site)
        self.rounding, self.probabilities, self.starting = astuple(processor)
        self.records = _Records(code, site.lanes)

    def _rounder(self, name: str) -> Rounder | None:
        return None if self.prefix else Rounder.find(self.code, name, self.rounding)

    def _key(self, field: str, row: Value) -> tuple[Value]:
        return (self.lanes.load_each(self.code[f"keys.{field}"], row),)

    def write(self, field: str, row: Value, value: Value) -> None:
        if field == "labels":
            return super().write(field, row, value)
        if isinstance(value, Vector) and (word := self._rounder(f"word.{field}")):
            value = value.astype(self.dtype)
            if self.measuring and not self.starting:
                self.count("saturated", largest(word.saturates(value)) > 0)
            value = word.rounded(value, partial(self._key, field, row))
        if not self.starting:
            value = self._clocked(field, value, self.read(field, row))
        return super().write(field, row, value)

    def _clocked(self, field: str, value: Value, old: Value) -> Value:
        """An idle processor keeps its words, but the change that it would make counts: it has not settled."""
        gated = "status" in self.code.arguments
        status = self.lanes.load_each(self.code["status"], self.site.row) if gated else FIRES
        if gated:
            held = where(status == PINNED, self._pinned(), old) if field == "state" and self._pins else old
            value = where(status >= IDLE, value, held)
        watched = gated or field == "state" or self.build.messages == "port"
        if watched and (self.measuring or not isinstance(value, Vector)):
            self.records.changed(difference(value, old))
        return where(status == IDLE, old, value)

    @property
    def _pins(self) -> bool:
        return "stuck_label" in self.code.arguments

    def _pinned(self) -> Value:
        """The state that says `stuck_label` and nothing else."""
        label = self.code["stuck_label"]
        if self.build.state == "label":
            return label
        if self.build.state == "set":
            return LabelSet.between(self.code, self.num_labels, label, label + 1)
        word, chosen = Rounder.find(self.code, "word.state"), self.labels == label
        state = (chosen if self.probabilities else ~chosen).astype(self.dtype) * (1.0 if self.probabilities else _DEAR)
        return word.rounded(state, tuple) if word else state

    def hear(self, field: str, link: Callable[[], Value], sender_row: Value, direct: Callable[[], Value]) -> Value:
        """What the register of a link holds. `direct` reads the sender's own memory."""
        code, wire = self.code, self._rounder(f"link.{field}")
        if f"heard.{field}" not in code.arguments:
            narrows = wire is not None and "narrow_links" in code.arguments
            return wire.rounded(direct(), partial(self._key, field, sender_row)) if wire and narrows else direct()
        array, row, kind = code[f"heard.{field}"], link(), self.build.state if field == "state" else "vector"
        if kind == "label":
            value = self.lanes.load_each(array, row).astype(INT)
        elif kind == "set":
            value = LabelSet.load(self.num_labels, array, row)
        else:
            value = Vector.load(self.lanes, array, row, self.build.dtype)
            stored_as = Rounder.find(code, f"link.{field}")
            value = (stored_as.decoded(value) if stored_as else value).astype(self.dtype)
        if "on_chip" in code.arguments:
            return where(self.lanes.load_each(code["on_chip"], row) != 0, direct(), value)
        return value

    def edge(self, port: Port) -> Edge:
        return _LinkedEdge(self, port)

    def _accumulated(self, links: Links[Any]) -> Links[Any]:
        accumulator = self._rounder("accumulator")
        return links if accumulator is None else _Accumulated(self, links, accumulator)

    def _edges(self, which: Which) -> Links[Edge]:
        return self._accumulated(super()._edges(which))

    @property
    def hyperedges(self) -> Links[Hyperedge]:
        ideal = super().hyperedges

        def linked() -> Iterator[Hyperedge]:
            for hyperedge in ideal:
                others: list[Any] = [_LinkedMember(self, hyperedge, *pair) for pair in enumerate(hyperedge.others)]
                hyperedge.others = others
                yield hyperedge

        return self._accumulated(Links(self.code, linked, lambda: ideal.count))

    def support(self, value: Callable[[Edge], Value] | None = None) -> Value:
        if self._rounder("accumulator") is None:
            return super().support(value)
        terms = self.edges.sum(lambda edge: edge.support(edge.state if value is None else value(edge)) * edge.weight)
        return terms + Vector.full(self.code, self.lanes, -0.0, self.dtype)


class _Accumulated(Links[Any]):
    """Rounds a running vector after each edge's term."""

    def __init__(self, node: HardwareNode, links: Links[Any], accumulator: Rounder) -> None:
        super().__init__(node.code, links.__iter__, lambda: links.count)
        self._node, self._accumulator = node, accumulator

    def scaled_product(self, term: Callable[[Any], Value], start: Value) -> Value:
        """A fixed-point accumulator has no exponent to carry apart."""
        return start * self.product(term)

    def fold(self, combine: Callable[[Value, Value], Value], identity: Value, term: Callable[[Any], Value]) -> Value:
        node, code = self._node, self._code

        def accumulate(so_far: Value, added: Value) -> Value:
            value = combine(so_far, added)
            if not isinstance(value, Vector) or value.dtype != code.real:
                return value
            # A count of roundings would depend on which loops are unrolled, so the value itself keys the draw.
            bits = np.dtype(f"u{code.real.itemsize}")
            return self._accumulator.rounded(
                value, lambda: (*node._key("state", node.site.row), each(lambda v: code.bitcast(v, bits), value))
            )

        return super().fold(accumulate, identity, term)


class _LinkedEdge(Edge):
    node: HardwareNode

    def _link(self) -> Value:
        return self.port.side * self.node.code["link_stride"] + self.port.slot

    def __getitem__(self, field: str) -> Value:
        self.node.code.heard.add(field)
        return self.node.hear(field, self._link, self.port.neighbor, partial(super().__getitem__, field))

    @property
    def received(self) -> Value:
        row = self._message_row(1 - self.port.side)
        return self.node.hear("messages", self._link, row, lambda: self.node.read("messages", row))


class _LinkedMember:
    """Each member of a hyperedge has a link from each of the others."""

    def __init__(self, node: HardwareNode, hyperedge: Hyperedge, position: int, member: Any) -> None:
        self._node, self._member = node, member
        size = hyperedge.size
        self._link = lambda: node.code[f"first_link{size}"] + hyperedge.seat * (size - 1) + position

    def __getitem__(self, field: str) -> Value:
        self._node.code.heard.add(field)
        return self._node.hear(field, self._link, self._member._row, lambda: self._member[field])

    @property
    def state(self) -> Value:
        return self["state"]

    @property
    def received(self) -> Value:
        member = self._member
        return self._node.hear("member_messages", self._link, member._message_row, lambda: member.received)
