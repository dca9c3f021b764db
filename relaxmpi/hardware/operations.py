"""Counts a rule's operations by tracing it for one imagined node, whose degree is left as a symbol."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from relaxmpi.rules.hyperedges import Hyperedge
from relaxmpi.rules.links import Links
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import Rule, keyword_defaults
from relaxmpi.rules.site import Build, Port, Site, Which
from relaxmpi.vector.code import BOOL, FLOAT64, INT, WORD, Array, Code, DType, Reg, Value
from relaxmpi.vector.lanes import Lanes

Polynomial = dict[tuple[int, ...], float]  # by the powers of the number of edges, and of hyperedges of each size


@dataclass(eq=False)
class _Work:
    """What went into a value, or into a scratch array."""

    inputs: list[_Work]
    varies: bool = True  # else it is a constant of the processor, or the same for all in a round
    operations: float = 0.0
    powers: tuple[int, ...] = ()


class _Partner(Reg):
    """The other half in a fold over labels. Combining with it takes `pairs` operations, not one per label."""

    pairs = 0


class _Counter(Code):
    """A back end without values. A loop's body is traced once, with its count as a factor where that is fixed."""

    def __init__(self, arguments: Mapping[str, Any], build: Build, symbols: int) -> None:
        super().__init__(arguments, build.dtype)
        self.labels, self.factor, self.powers = build.labels, 1.0, (0,) * symbols
        self.needed: list[_Work] = []

    def terms(self) -> Polynomial:
        """Only what leads to a stored value counts, so not what a rule works out for its measurements."""
        seen, waiting, terms = set(), list(self.needed), defaultdict[tuple[int, ...], float](float)
        while waiting:
            if (work := waiting.pop()) not in seen:
                seen.add(work)
                waiting += work.inputs
                terms[work.powers] += work.operations
        return {powers: count for powers, count in terms.items() if count}

    @contextmanager
    def times(self, factor: float, symbol: int | None = None) -> Iterator[None]:
        before = self.factor, self.powers
        self.factor *= factor
        self.powers = tuple(power + (position == symbol) for position, power in enumerate(self.powers))
        try:
            yield
        finally:
            self.factor, self.powers = before

    def _value(self, dtype: DType, lanes: int, *inputs: Reg | Array, operations: int = 0) -> Value:
        varies = any(each.content.varies for each in inputs)
        work = _Work([each.content for each in inputs], varies, self.factor * operations * varies, self.powers)
        return Reg(self, work, dtype, lanes)

    def _counted(self, dtype: DType, *operands: Reg, each: int = 1) -> Value:
        """Signed scalars are addresses, which a processor with wired neighbours does not compute."""
        first, folded = operands[0], (operand.pairs for operand in operands if isinstance(operand, _Partner))
        words = min(folded, default=min(first.lanes, self.labels) or int(first.dtype != INT))
        return self._value(dtype, first.lanes, *operands, operations=each * words)

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        with self.times(0):
            return super().once(key, make)

    def argument(self, name: str) -> Value:
        value = self.arguments[name]
        if isinstance(value, np.ndarray):
            return Array(self, _Work([]), np.dtype(np.uint8) if value.dtype == BOOL else value.dtype, name)
        return self._value(FLOAT64 if isinstance(value, float) else INT, 0)

    def constant(self, value: Any, dtype: DType, lanes: int = 0) -> Value:
        return self._value(dtype, len(value) if isinstance(value, list) else lanes)

    def binary(self, name: str, left: Reg, right: Reg) -> Value:
        return self._counted(left.dtype, left, right)

    def compare(self, name: str, left: Reg, right: Reg) -> Value:
        return self._counted(BOOL, left, right)

    def call(self, name: str, *values: Reg) -> Value:
        return self._counted(values[0].dtype, *values, each=2 if name == "fma" else 1)

    def select(self, condition: Reg, chosen: Reg, other: Reg) -> Value:
        return self._value(chosen.dtype, chosen.lanes, condition, chosen, other)

    def convert(self, value: Reg, dtype: DType) -> Value:
        return self._value(dtype, value.lanes, value)

    bitcast = convert

    def lane_bits(self, mask: Reg) -> Value:
        return self._value(WORD, 0, mask)

    def splat(self, value: Reg, lanes: int) -> Value:
        return self._value(value.dtype, lanes, value)

    def extract(self, value: Reg, lane: int) -> Value:
        return self._value(value.dtype, 0, value)

    def shuffle(self, first: Reg, second: Reg, lanes: Sequence[int]) -> Value:
        moved, half = self._value(first.dtype, len(lanes), first, second), lanes[0]
        if first is not second or not half or any(lane != position ^ half for position, lane in enumerate(lanes)):
            return moved
        partner = _Partner(self, moved.content, moved.dtype, moved.lanes)
        partner.pairs = min(self.labels, 2 * half) - half
        return partner

    def scratch(self, dtype: DType, count: int) -> Array:
        return Array(self, _Work([]), dtype)

    def load(self, array: Array, index: Reg, lanes: int, count: int, volatile: bool) -> Value:
        return self._value(array.dtype, lanes, array, index)

    def store(self, array: Array, index: Reg, value: Reg, count: int) -> None:
        (self.needed if array.name else array.content.inputs).append(value.content)

    def prefetch(self, array: Array, index: Value) -> None:
        """A hint is no operation."""

    def range(self, start: Value, stop: Value, step: Value = 1) -> Iterator[Value]:
        fixed = all(isinstance(limit, int) for limit in (start, stop, step))
        with self.times(len(range(start, stop, step)) if fixed else 1):
            yield self._value(INT, 0)

    def set_bits(self, word: Value) -> Iterator[Value]:
        """The worst case: every label is still in the set."""
        with self.times(self.labels / -(-self.labels // 64)):
            yield self._value(INT, 0, word)

    def loop(self, condition: Callable[[], Value]) -> Iterator[None]:
        return self.branch(condition())

    def interleaved(self, count: int) -> Iterator[int]:
        return iter(range(count))

    def branch(self, condition: Reg) -> Iterator[None]:
        self.needed.append(condition.content)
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
    site = Site(lanes, address, address, lambda: Reg(code, _Work([]), INT), ports, lambda _: address, tuple(sizes))
    for step in rule.steps:
        node = _CountedNode(code, replace(build, backward=step.backward), site)
        value = step.function(node, **{name: node.parameter(name) for name in keyword_defaults(step.function)})
        if value is not None:
            node.write(step.writes, address, value)
    code.arguments.clear()  # the counter lies in a reference cycle, which must not keep the arrays
    return code.terms()
