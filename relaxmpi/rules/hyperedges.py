"""A hyperedge as one of its members sees it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from relaxmpi.vector.carry import Fold
from relaxmpi.vector.code import Code, Value
from relaxmpi.vector.ops import maximum, minimum, where
from relaxmpi.vector.products import MIN_SUM, SUM_PRODUCT, DenseTable, Semiring, SetTable, Table
from relaxmpi.vector.sets import LabelSet

if TYPE_CHECKING:
    from relaxmpi.rules.processor import Node

_UNROLLED_LABELS, _SEATS_AHEAD = 6, 16


class Member:
    """Another node of a hyperedge."""

    def __init__(self, node: Node, row: Value, message_row: Value) -> None:
        self._node, self._row, self._message_row = node, row, message_row

    def __getitem__(self, field: str) -> Value:
        self._node.code.heard.add(field)
        return self._node.read(field, self._row)

    @property
    def state(self) -> Value:
        return self["state"]

    @property
    def received(self) -> Value:
        """What this member last sent to the hyperedge."""
        return self._node.read("member_messages", self._message_row)


class Hyperedge:
    """Each table is stored once per place, with the other members' axes in cyclic order and that place's axis last."""

    def __init__(self, node: Node, size: int, seat: Value) -> None:
        self.node, self.size, self.seat = node, size, seat
        self.number, self.place = seat // size, seat % size
        code = node.code
        seats = [seat - self.place + (self.place + shift) % size for shift in range(1, size)]
        self.others = [Member(node, code[f"members{size}"].index(s), code[f"first_row{size}"] + s) for s in seats]

    @property
    def exact(self) -> Hyperedge:
        return Hyperedge(self.node.exact, self.size, self.seat)

    @property
    def is_first(self) -> Value:
        return self.place == 0

    @property
    def weight(self) -> Value:
        return self.node.code[f"weights{self.size}"].load(self.number).astype(self.node.dtype)

    def _order_bit(self, later: bool) -> Value:
        """Whether some member is later in a forward sweep, or whether some member is earlier."""
        return (self.node.code[f"others{self.size}"].index(self.seat) & (2 if later else 1)) != 0

    @property
    def has_ahead(self) -> Value:
        """Whether the sweep has yet to visit some member."""
        return self._order_bit(not self.node.build.backward)

    @property
    def has_behind(self) -> Value:
        return self._order_bit(self.node.build.backward)

    def _table(self, semiring: Semiring, labels: list[Value]) -> Table:
        """The pair table that remains when all other members but the last have these labels."""
        node = self.node
        number = node.code[f"numbers{self.size}"].index(self.number) * self.size + self.place
        for label in labels:
            number = number * node.num_labels + label
        kind = SetTable if node.build.table.sets and not node.prefix else DenseTable
        array = node.code[f"{node.prefix}tables{self.size}"]
        weight = self.weight if semiring.multiply is operator.add else None
        return kind(node.lanes, array, number, node.dtype, weight, node.hard)

    def support(self, value: Callable[[Member], Value], semiring: Semiring = SUM_PRODUCT) -> Value:
        """The table times a vector or set from each other member. Costs (min-sum) include the weight."""
        code = self.node.code
        *leading, last = [value(member) for member in self.others]
        sets, m = isinstance(last, LabelSet), self.node.num_labels
        unrolled = self.size == 3 and m <= _UNROLLED_LABELS
        operands = leading if sets else [vector.spill() for vector in leading]

        def contract(labels: list[Value]) -> Value:
            if len(labels) == len(operands):
                return self._table(semiring, labels).apply(semiring, last)
            operand = operands[len(labels)]
            fold = Fold(code, operator.or_, False) if sets else Fold(code, semiring.add, semiring.zero)
            for label in operand.members() if sets else range(m) if unrolled else code.range(0, m):
                inner = contract([*labels, label])
                fold.add(inner if sets else semiring.multiply(inner, operand.load(label)))
            return last & False | fold.get() if sets else fold.get()

        return contract([])

    def given(self, label: Callable[[Member], Value]) -> Value:
        """The weighted entries for each of this node's labels when the other members have theirs."""
        *leading, last = [label(member) for member in self.others]
        return self._table(MIN_SUM, leading).column(last)

    @property
    def sent(self) -> Value:
        return self.node.read("member_messages", self.node.code[f"first_row{self.size}"] + self.seat)

    def send(self, message: Value) -> None:
        """One vector over this node's labels, which all other members receive."""
        if self.node.measuring and self.node.build.messages == "port":
            old = self.sent
            self.node.records.peak("change", where(message == old, 0.0, message - old))
        self.node.write("member_messages", self.node.code[f"first_row{self.size}"] + self.seat, message)


def _prefetch(code: Code, size: int, position: Value) -> None:
    """Hyperedges keep the order given, so a node's lie anywhere."""

    def last_seat() -> Value:
        return code[f"seat_starts{size}"].load(code["visits"].load(2 * code["visit_count"] - 1)) - 1

    ahead = maximum(minimum(position + _SEATS_AHEAD, code.once(("last seat", size), last_seat)), position)
    seat = code[f"seats{size}"].load(ahead)
    for name, place in (("members", seat), ("numbers", seat // size), ("weights", seat // size)):
        code.prefetch(code[f"{name}{size}"], place)


def hyperedges_of(node: Node) -> Iterator[Hyperedge]:
    code, row = node.code, node.site.row
    for size in node.site.hyperedge_sizes:
        starts = code[f"seat_starts{size}"]
        for position in code.range(starts.load(row), starts.load(row + 1)):
            if code.compiles and not node.build.backward:
                _prefetch(code, size, position)
            yield Hyperedge(node, size, code[f"seats{size}"].load(position))
