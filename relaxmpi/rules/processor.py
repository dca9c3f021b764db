"""All that a rule can see and do: one node, and its edges."""

from __future__ import annotations

import copy
import operator
import traceback
from collections.abc import Callable
from functools import reduce
from typing import Any, Self

import numpy as np

from relaxmpi.rules.hyperedges import Hyperedge, hyperedges_of
from relaxmpi.rules.links import Links
from relaxmpi.rules.records import MEAN, UNMET, Records
from relaxmpi.rules.site import Build, Port, Site, Which
from relaxmpi.vector.carry import Fold
from relaxmpi.vector.code import FLOAT64, INT, WORD, CannotPack, Code, Reg, Value
from relaxmpi.vector.derived import DerivedCosts
from relaxmpi.vector.keyed import keyed_bits, unit_interval
from relaxmpi.vector.labels import Vector, each
from relaxmpi.vector.lanes import PLANAR_LABELS, Alternate, Scattered
from relaxmpi.vector.ops import log, maximum, where
from relaxmpi.vector.products import (
    MIN_SUM,
    SEMIRINGS,
    SUM_PRODUCT,
    BandSetTable,
    BandTable,
    DenseTable,
    Semiring,
    SetTable,
    Table,
)
from relaxmpi.vector.sets import LabelSet


class Node:
    """One processor. Its attributes are label vectors, sets, or numbers for this node."""

    def __init__(self, code: Code, build: Build, site: Site) -> None:
        self.code, self.build, self.site, self.lanes = code, build, site, site.lanes
        self.num_labels, self.measuring, self.hard = build.labels, build.measuring, build.hard
        self.dtype, self.prefix = build.dtype, ""
        self.records = Records(code, site.lanes)
        self._draws, self._tables = [0], "tables"

    @property
    def exact(self) -> Self:
        """The same node, seeing the problem as costs and computing in float64. For energies and bounds."""
        view = copy.copy(self)
        view.dtype, view.prefix, view._tables = FLOAT64, "cost.", "tables"
        return view

    @property
    def transposed(self) -> Self:
        """The same node with each table replaced by the transpose of the neighbour's. Needs `transposes=True`."""
        view = copy.copy(self)
        view._tables = "transposed.tables"
        return view

    def read(self, field: str, row: Value) -> Value:
        array, kind = self.code[field], self.build.state if field in ("state", "next.state") else "vector"
        if kind == "label" or field == "labels":
            return self.lanes.load_each(array, row).astype(INT)
        if kind == "set":
            return self._set(array, row)
        return Vector.load(self.lanes, array, row, self.dtype)

    def _set(self, array: Value, row: Value) -> Value:
        """Planar nodes have one word each. A user's function might do with it what only one node's set allows."""
        if self.lanes.group == 1:
            return LabelSet.load(self.num_labels, array, row)
        if self.code.careful:
            raise CannotPack
        return LabelSet(self.num_labels, [self.lanes.load_each(array, row).astype(WORD)])

    def write(self, field: str, row: Value, value: Value) -> None:
        """Where a field has a second buffer, new values go there, and neighbours see them after the exchange."""
        array = self.code[f"next.{field}" if f"next.{field}" in self.code.arguments else field]
        kind = "label" if field == "labels" else self.build.state if field == "state" else "vector"
        if kind_of(value) != f"a {kind}":
            raise TypeError(f"the rule's {field} must be a {kind}, but it was given {kind_of(value)}")
        if kind == "label":
            self.lanes.store_each(array, row, value)
        else:
            value.store(array, row)

    def __getitem__(self, field: str) -> Value:
        return self.read(field, self.site.row)

    @property
    def state(self) -> Value:
        return self["state"]

    @property
    def unary(self) -> Value:
        """The problem's vector for this node: costs, initial probabilities or a domain, by the rule's form."""
        array = self.code[self.prefix + "unary"]
        if not self.prefix and self.build.table.sets:
            return self._set(array, self.site.own)
        return self._as_form(Vector.load(self.lanes, array, self.site.own, self.dtype))

    def unary_at(self, label: Value) -> Value:
        array = self.code[self.prefix + "unary"]
        if self.lanes.group == 1:
            entry = array.load(self.site.own * self.num_labels + self.checked(label))
        elif self.lanes.planar and self.num_labels <= PLANAR_LABELS:
            entry = Vector.load(self.lanes, array, self.site.own, self.dtype)[self.checked(label)]
        else:
            raise CannotPack
        return self._as_form(entry.astype(self.dtype))

    def _as_form(self, values: Value) -> Value:
        return 0.0 - log(values) if self.prefix and self.build.cost_is_log else values

    @property
    def labels(self) -> Value:
        """The vector 0, 1, 2, ..."""
        return Vector.iota(self.code, self.lanes, self.dtype)

    @property
    def exists(self) -> Value:
        """True at the labels that this node has, where nodes have different numbers of them."""
        if "label_counts" not in self.code.arguments:
            return self.labels >= 0
        return self.labels < self.lanes.load_each(self.code["label_counts"], self.site.own)

    @property
    def round(self) -> Value:
        """The number of the round being made, from 1."""
        return self.code["round"]

    def each_round(self, name: str, compute: Callable[[], Value]) -> Value:
        """A value that depends only on parameters and the round, computed once for all nodes."""
        return self.code.once(("each round", name, self.dtype), compute)

    @property
    def id(self) -> Value:
        if self.lanes.group > 1 and not self.lanes.planar:
            raise CannotPack
        return self.site.id()

    def random(self) -> Value:
        """Uniform in (0, 1), keyed by the seed, the round, the step, the node and how many were drawn before."""
        return unit_interval(self._random_bits(), self.dtype)

    def random_vector(self) -> Value:
        """An independent `random` for each label."""
        bits = self._random_bits()
        return each(lambda labels: unit_interval(keyed_bits(bits, labels), self.dtype), self.labels)

    def _random_bits(self) -> Value:
        self._draws[0] += 1
        code, draw = self.code, self._draws[0]
        stream = code.once(("stream", draw), lambda: keyed_bits(code["seed"], code["round"], code["step"], draw))
        return keyed_bits(stream, self.id)

    def edge(self, port: Port) -> Edge:
        return Edge(self, port)

    def _edges(self, which: Which) -> Links[Edge]:
        return Links(
            self.code, lambda: (self.edge(port) for port in self.site.ports(which)), lambda: self.site.count(which)
        )

    @property
    def edges(self) -> Links[Edge]:
        return self._edges("all")

    @property
    def ahead(self) -> Links[Edge]:
        """In a sweep, the edges to nodes that it has yet to visit."""
        return self._edges("earlier" if self.build.backward else "later")

    @property
    def behind(self) -> Links[Edge]:
        return self._edges("later" if self.build.backward else "earlier")

    @property
    def hyperedges(self) -> Links[Hyperedge]:
        self.code.heard.add("hyperedges")

        def count() -> Value:
            starts = [self.code[f"seat_starts{size}"] for size in self.site.hyperedge_sizes]
            return sum(array.load(self.site.row + 1) - array.load(self.site.row) for array in starts)

        return Links(self.code, lambda: hyperedges_of(self), count)

    @property
    def weighted(self) -> bool:
        return "weights" in self.code.arguments

    @property
    def total_weight(self) -> Value:
        return self.edges.sum(lambda edge: edge.weight) if self.weighted else self.edges.count

    def mean_support(self) -> Value:
        """The support under weights that add up to at most 1: by default, the mean over the neighbours."""
        return self.support() * (1.0 / maximum(self.total_weight, 1.0))

    def table(self, number: Value, weight: Value = None) -> Table:
        shape = self.build.cost_table if self.prefix else self.build.table
        common = self.lanes, self.code[self.prefix + self._tables], number, self.dtype, weight, self.hard
        if shape.derived:
            return DerivedCosts(*common, shape.sets)
        if shape.scope == "band":
            return BandSetTable(*common, shape.reach) if shape.sets else BandTable(*common, shape.reach, shape.linear)
        sparse = self.build.ideal and "label_counts" in self.code.arguments
        return SetTable(*common) if shape.sets else DenseTable(*common, shape.padding, sparse)

    def support(self, value: Callable[[Edge], Value] | None = None) -> Value:
        """The sum over edges of weight * table @ value. Where edges share a table, it is applied once, to the sum.

        `value` is the neighbour's state by default.
        """
        table, state = self.build.table, operator.attrgetter("state")

        def weighted(edge: Edge, vector: Value) -> Value:
            return vector * edge.weight if self.weighted else vector

        if table.scope in ("direction", "edge"):
            return self.edges.sum(lambda edge: weighted(edge, edge.support((value or state)(edge))))
        if self.lanes.planar and value is None and not self.weighted and table.sides == 1:
            return self.table(0).apply(SUM_PRODUCT, self.edges.sum(Edge.state_as_stored).by_label(self.lanes))
        sums = [Fold(self.code, operator.add, -0.0) for _ in range(table.sides)]
        for edge in self.edges:
            term = weighted(edge, (value or state)(edge))
            for side, fold in enumerate(sums):
                fold.add(where(edge.port.side == side, term, -0.0 * self.labels) if len(sums) > 1 else term)
        totals = [fold.get() + Vector.full(self.code, self.lanes, -0.0, self.dtype) for fold in sums]
        return reduce(operator.add, [self.table(side).apply(SUM_PRODUCT, total) for side, total in enumerate(totals)])

    def record(self, name: str, value: Value) -> None:
        """On measured rounds, add a number to the history column `name`."""
        if self.measuring:
            self.records.add(name, value)

    def count(self, name: str, condition: Value) -> None:
        """On measured rounds, count this node in the history column `name` if the condition holds."""
        if self.measuring:
            self.records.count(name, condition)

    def average(self, name: str, value: Value) -> None:
        """Like `record`, for the mean over all nodes."""
        self.record(MEAN + name, value)

    def require(self, condition: Value, message: str) -> None:
        """On measured rounds and at the start, end the run with an error unless the condition holds."""
        self.count(UNMET + message, ~condition)

    def checked(self, label: Value, place: str | None = None) -> Value:
        """A label from a user's function, kept inside the tables. One that was not ends the run with an error."""
        if not self.code.careful:
            return label
        if kind_of(label) != "a label":
            raise TypeError(f"a label is needed here, not {kind_of(label)}")
        if place is None:
            caller = next(
                f for f, _ in traceback.walk_stack(None) if not f.f_globals["__name__"].startswith("relaxmpi.")
            )
            place = f"{caller.f_code.co_filename}, line {caller.f_lineno}"
        label = self.code.lift(label, INT)
        inside = (label >= 0) & (label < self.num_labels)
        self.records.count(f"{UNMET}{place}: a label must be 0 to {self.num_labels - 1}", ~inside)
        return where(inside, label, 0)

    def parameter(self, name: str) -> Value:
        return self.code.once(("parameter", name, self.dtype), lambda: self.code[f"param.{name}"].astype(self.dtype))


class Edge:
    """One of a node's edges. Tables take vectors over the neighbour's labels and give vectors over the node's."""

    def __init__(self, node: Node, port: Port) -> None:
        self.node, self.port = node, port
        self._state: Value = None  # as last read

    @property
    def exact(self) -> Edge:
        return self.node.exact.edge(self.port)

    def __getitem__(self, field: str) -> Value:
        """What the neighbour last sent of a field."""
        self.node.code.heard.add(field)
        return self.node.read(field, self.port.neighbor)

    @property
    def state(self) -> Value:
        self._state = self["state"]
        return self._state

    def state_as_stored(self) -> Value:
        node = self.node
        node.code.heard.add("state")
        return Vector.as_stored(node.lanes, node.code["state"], self.port.neighbor, node.dtype)

    @property
    def is_first(self) -> Value:
        """Whether this node is the edge's first end."""
        return self.port.side == 0

    @property
    def direction(self) -> Value:
        """The edge's place in `lattice.directions`; 0 on any other graph."""
        code = self.node.code
        if self.port.direction is not None:
            return self.port.direction
        if "edge_directions" in code.arguments and self.node.lanes.group > 1:
            raise CannotPack
        return code["edge_directions"].index(self.port.slot) if "edge_directions" in code.arguments else 0

    @property
    def weight(self) -> Value:
        node = self.node
        if "weights" not in node.code.arguments:
            return 1.0
        return node.lanes.load_each(node.code["weights"], self.port.slot).astype(node.dtype)

    def _table(self, semiring: Semiring, side: Value) -> Table:
        node, port = self.node, self.port
        scope = (node.build.cost_table if node.prefix else node.build.table).scope
        number: Any = 0 if scope in ("band", "symmetric") else side
        if getattr(number, "lanes", 0):
            raise CannotPack
        if scope == "direction" and not node.prefix and "table_numbers" in node.code.arguments:
            if isinstance(port.slot, Scattered):  # on a block, nodes are packed only where their tables are the same
                raise CannotPack
            number += 2 * node.code["table_numbers"].index(port.slot)
        elif scope == "direction":
            number += 2 * (node.code["directions"].index(port.slot) if port.direction is None else port.direction)
        elif scope == "edge":
            number += 2 * port.slot
        return node.table(number, self.weight if semiring is MIN_SUM and "weights" in node.code.arguments else None)

    def support(self, vector: Value, semiring: Semiring = SUM_PRODUCT) -> Value:
        """The table times a vector; for a set, the labels that it supports. Costs (min-sum) include the weight."""
        node, sides = self.node, self.node.build.table.sides
        offered = node.build.offers and SEMIRINGS[node.build.offers] is semiring
        if offered and vector is self._state and (node.prefix, node._tables) == ("", "tables"):
            if sides > 1 and node.lanes.group > 1:
                raise CannotPack
            return node.read("offers", self.port.neighbor * sides + self.port.side * (sides - 1))
        return self._table(semiring, self.port.side).apply(semiring, self._operand(vector))

    def offer(self, vector: Value, semiring: Semiring = SUM_PRODUCT, folded: Value = None) -> Value:
        """The other way round: from this node's labels to the neighbour's. `folded` is the vector's fold, if known."""
        return self._table(semiring, 1 - self.port.side).apply(semiring, self._operand(vector), folded)

    def _operand(self, value: Value) -> Value:
        sets = self.node.build.table.sets and not self.node.prefix
        if not isinstance(value, LabelSet if sets else Vector):
            raise TypeError(f"this table takes a {'set' if sets else 'vector'} of labels, not {kind_of(value)}")
        return value

    def given(self, label: Value) -> Value:
        """The weighted entries for each of this node's labels when the neighbour has `label`."""
        return self._table(MIN_SUM, self.port.side).column(self.node.checked(label))

    def entry(self, own: Value, other: Value) -> Value:
        return self._table(MIN_SUM, self.port.side).entry(self.node.checked(own), self.node.checked(other))

    def _message_row(self, sender: Value) -> Value:
        if self.node.build.messages is None:
            raise TypeError("a rule that sends messages must say so: @rx.rule(messages='port')")
        if self.node.lanes.group > 1:
            if not (self.node.lanes.planar and self.node.build.messages == "port"):
                raise CannotPack
            return Alternate(2 * self.port.slot, sender)
        return self.port.slot if self.node.build.messages == "edge" else 2 * self.port.slot + sender

    @property
    def received(self) -> Value:
        return self.node.read("messages", self._message_row(1 - self.port.side))

    @property
    def sent(self) -> Value:
        """What this node last sent along the edge."""
        return self.node.read("messages", self._message_row(self.port.side))

    def send(self, message: Value) -> None:
        """In lockstep, a step that sends must send on every edge."""
        if self.node.measuring and self.node.build.messages == "port":
            self.node.records.peak("change", difference(message, self.sent))
        self.node.write("messages", self._message_row(self.port.side), message)


def kind_of(value: Value) -> str:
    """In a rule writer's words."""
    if isinstance(value, Vector | LabelSet):
        return "a vector" if isinstance(value, Vector) else "a set"
    if isinstance(value, Reg | int | float):
        return "one real number" if np.dtype(getattr(value, "dtype", type(value))).kind == "f" else "a label"
    return f"a Python {type(value).__name__}"


def difference(new: Value, old: Value) -> Value:
    """How much a value changed. Equal infinities did not."""
    if isinstance(new, LabelSet):
        return (new ^ old).any()
    return where(new == old, 0.0, new - old) if isinstance(new, Vector) else new != old
