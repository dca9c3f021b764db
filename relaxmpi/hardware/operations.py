"""Counts a rule's operations by tracing it for one imagined node, whose degree is left as a symbol."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from relaxmpi.rules.hyperedges import Hyperedge
from relaxmpi.rules.links import Links
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import Rule, keyword_defaults
from relaxmpi.rules.site import Build, Port, Site, Which
from relaxmpi.vector.code import BOOL, FLOAT64, INT, WORD, Array, Code, DType, Reg, Value
from relaxmpi.vector.labels import Lanes

Polynomial = dict[tuple[int, ...], float]  # by the powers of the number of edges, and of hyperedges of each size


class _Partner(Reg):
    """The other half in a fold over labels. Combining with it takes `pairs` operations, not one per label."""

    pairs = 0


class _Counter(Code):
    """A back end without values. A loop's body is traced once, with its count as a factor where that is fixed."""

    def __init__(self, arguments: Mapping[str, Any], build: Build, symbols: int) -> None:
        super().__init__(arguments, build.dtype)
        self.labels, self.factor, self.powers = build.labels, 1.0, (0,) * symbols
        self.terms: Polynomial = defaultdict(float)

    @contextmanager
    def times(self, factor: float, symbol: int | None = None) -> Iterator[None]:
        before = self.factor, self.powers
        self.factor *= factor
        self.powers = tuple(power + (position == symbol) for position, power in enumerate(self.powers))
        try:
            yield
        finally:
            self.factor, self.powers = before

    def _counted(self, dtype: DType, *operands: Reg, each: int = 1) -> Value:
        """Signed scalars are addresses, which a processor with wired neighbours does not compute."""
        first = operands[0]
        if first.lanes or first.dtype != INT:
            folded = (operand.pairs for operand in operands if isinstance(operand, _Partner))
            self.terms[self.powers] += self.factor * each * min(folded, default=min(first.lanes, self.labels) or 1)
        return Reg(self, None, dtype, first.lanes)

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        with self.times(0):
            return super().once(key, make)

    def argument(self, name: str) -> Value:
        value = self.arguments[name]
        if isinstance(value, np.ndarray):
            return Array(self, None, np.dtype(np.uint8) if value.dtype == BOOL else value.dtype, name)
        return Reg(self, None, FLOAT64 if isinstance(value, float) else INT)

    def constant(self, value: Any, dtype: DType, lanes: int = 0) -> Value:
        return Reg(self, None, dtype, len(value) if isinstance(value, list) else lanes)

    def binary(self, name: str, left: Reg, right: Reg) -> Value:
        return self._counted(left.dtype, left, right)

    def compare(self, name: str, left: Reg, right: Reg) -> Value:
        return self._counted(BOOL, left, right)

    def call(self, name: str, *values: Reg) -> Value:
        return self._counted(values[0].dtype, *values, each=2 if name == "fma" else 1)

    def select(self, condition: Reg, chosen: Reg, other: Reg) -> Value:
        return Reg(self, None, chosen.dtype, chosen.lanes)

    def convert(self, value: Reg, dtype: DType) -> Value:
        return Reg(self, None, dtype, value.lanes)

    bitcast = convert

    def lane_bits(self, mask: Reg) -> Value:
        return Reg(self, None, WORD)

    def splat(self, value: Reg, lanes: int) -> Value:
        return Reg(self, None, value.dtype, lanes)

    def extract(self, value: Reg, lane: int) -> Value:
        return Reg(self, None, value.dtype)

    def shuffle(self, first: Reg, second: Reg, lanes: Sequence[int]) -> Value:
        half = lanes[0]
        if first is not second or not half or any(lane != position ^ half for position, lane in enumerate(lanes)):
            return Reg(self, None, first.dtype, len(lanes))
        partner = _Partner(self, None, first.dtype, len(lanes))
        partner.pairs = min(self.labels, 2 * half) - half
        return partner

    def scratch(self, dtype: DType, count: int) -> Array:
        return Array(self, None, dtype)

    def load(self, array: Array, index: Reg, lanes: int, count: int, volatile: bool) -> Value:
        return Reg(self, None, array.dtype, lanes)

    def store(self, array: Array, index: Reg, value: Reg, count: int) -> None:
        """Moving a value is no operation."""

    def prefetch(self, array: Array, index: Value) -> None:
        """Nor is a hint."""

    def range(self, start: Value, stop: Value, step: Value = 1) -> Iterator[Value]:
        fixed = all(isinstance(limit, int) for limit in (start, stop, step))
        with self.times(len(range(start, stop, step)) if fixed else 1):
            yield Reg(self, None, INT)

    def set_bits(self, word: Value) -> Iterator[Value]:
        """The worst case: every label is still in the set."""
        with self.times(self.labels / -(-self.labels // 64)):
            yield Reg(self, None, INT)

    def loop(self, condition: Callable[[], Value]) -> Iterator[None]:
        condition()
        yield

    def interleaved(self, count: int) -> Iterator[int]:
        return iter(range(count))

    def branch(self, condition: Reg) -> Iterator[None]:
        yield

    def here(self) -> Any:
        return None

    def at(self, mark: Any) -> AbstractContextManager[None]:
        return nullcontext()


class _CountedNode(Node):
    code: _Counter

    @property
    def hyperedges(self) -> Links[Hyperedge]:
        def one_of_each_size() -> Iterator[Hyperedge]:
            for symbol, size in enumerate(self.site.hyperedge_sizes, 1):
                with self.code.times(1, symbol):
                    yield Hyperedge(self, size, self.site.row)

        return Links(self.code, one_of_each_size, lambda: self.site.row if self.site.hyperedge_sizes else 0)


def count_operations(rule: Rule, build: Build, arguments: Mapping[str, Any], sizes: Sequence[int]) -> Polynomial:
    """Of one node in one round. In a sweep, half its edges count as ahead."""
    code = _Counter(arguments, build, 1 + len(sizes))
    address = code.constant(0, INT)

    def ports(which: Which) -> Iterator[Port]:
        with code.times(1 if which == "all" else 0.5, 0):
            yield Port(address, address, address, address)

    lanes = Lanes(build.labels, 1 << (build.labels - 1).bit_length())
    site = Site(lanes, address, address, lambda: address, ports, lambda _: address, tuple(sizes))
    for step in rule.steps:
        node = _CountedNode(code, replace(build, backward=step.backward), site)
        step.function(node, **{name: node.parameter(name) for name in keyword_defaults(step.function)})
    return dict(code.terms)
