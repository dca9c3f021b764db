"""A large table times the vectors of many nodes at once, so that each piece of it is fetched once for all of them.

A node's function is traced up to its first such product, which only notes its vector. The products of a batch of
nodes are then made together, and the function is traced again, to find its product waiting. The sums run over the
labels in the same order as for one node, so the bits are the same.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from relaxmpi.vector.code import INT, Array, Code, Value, Variable
from relaxmpi.vector.labels import Vector
from relaxmpi.vector.lanes import Lanes
from relaxmpi.vector.ops import minimum, where

if TYPE_CHECKING:
    from relaxmpi.vector.products import DenseTable, Semiring

LEAST_LABELS = 33
_NODES = 6  # whose sums stay in registers together
_MOST_NODES, _BUFFER_BYTES = 96, 768 << 10
_MOST_PRODUCTS = 2  # each takes a buffer on the stack
_PANEL_BYTES = 24 << 10  # of the table, copied to stay in the first cache
Rows = list[tuple[Array, Value]]  # arrays of vectors, each with the first of a batch of its rows


class _Deferred(Exception):
    """The rest of the node's function must wait for a product."""


@dataclass
class Batch:
    code: Code
    lanes: Lanes
    size: int
    results: list[Array] = field(default_factory=list)
    operands: Array | None = None
    waiting: tuple[DenseTable, Semiring] | None = None
    slot: Value = 0  # of the node being traced
    taken: int = 0  # products that it has asked for
    place: Any = None

    @property
    def stride(self) -> int:
        """One register more than a row needs, or rows would compete for the same cache sets."""
        return (self.lanes.chunks + 1) * self.lanes.width

    def product(self, table: DenseTable, semiring: Semiring, vector: Value) -> Value:
        """None where it cannot wait: inside a loop, or after a store that tracing again would repeat."""
        code, lanes = self.code, self.lanes
        if code.place() != self.place or vector.dtype != code.real or self.taken == _MOST_PRODUCTS:
            return None
        self.taken += 1
        if self.taken <= len(self.results):
            return Vector.read(lanes, self.results[self.taken - 1], self.slot * self.stride, code.real)
        self.operands = self.operands or code.scratch(code.real, self.size * self.stride)
        vector.write(self.operands, self.slot * self.stride)
        self.waiting = table, semiring
        raise _Deferred

    def multiply(self, count: Value, upcoming: Rows) -> None:
        assert self.waiting is not None and self.operands is not None
        code, lanes, (table, semiring), operands = self.code, self.lanes, self.waiting, self.operands
        width, across = lanes.width, 4 if lanes.width * code.real.itemsize == 64 else 2
        depth = _PANEL_BYTES // (across * width * code.real.itemsize)
        results, panel = (
            code.scratch(code.real, self.size * self.stride),
            code.scratch(code.real, depth * across * width),
        )
        fetched, pace = Variable(code.constant(0, INT)), math.ceil(_NODES / math.ceil(lanes.chunks / across))
        for top in code.range(0, lanes.labels, depth):
            height = minimum(lanes.labels - top, depth)
            for chunks in lanes.blocks(code, across):
                for other in code.range(0, height):
                    for position, chunk in enumerate(chunks):
                        panel.store((other * across + position) * width, table.chunk(top + other, chunk))
                for first in code.range(0, count, _NODES):
                    # Rows past the last repeat it.
                    rows = [minimum(first + node, count - 1) * self.stride for node in range(_NODES)]
                    sums = [
                        [Variable(where(top == 0, semiring.zero, results.load(row + c * width, width))) for c in chunks]
                        for row in rows
                    ]
                    for other in code.range(0, height):
                        for array, row in upcoming:  # memory is idle otherwise
                            code.prefetch(array, row * lanes.labels + fetched.get())
                        fetched.set(fetched.get() + pace)
                        entries = [panel.load((other * across + k) * width, width) for k in range(len(chunks))]
                        for row, partials in zip(rows, sums, strict=True):
                            operand = operands.load(row + top + other)
                            for entry, partial in zip(entries, partials, strict=True):
                                partial.set(semiring.accumulate(partial.get(), entry, operand))
                    for row, partials in zip(rows, sums, strict=True):
                        for chunk, partial in zip(chunks, partials, strict=True):
                            results.store(row + chunk * width, partial.get())
        self.results.append(results)


def in_batches(
    code: Code,
    lanes: Lanes,
    span: tuple[Value, Value],
    visit: Callable[[Value], None],
    upcoming: Callable[[Value, int], Rows],
) -> None:
    """Call `visit` for each position in `span`. No node may read what another of them writes.

    `upcoming` takes a batch's first position and its size, and names rows to fetch while the batch is multiplied.
    """
    start, stop = span
    size = min(_MOST_NODES, _BUFFER_BYTES // (lanes.labels * code.real.itemsize) // _NODES * _NODES)
    batch = code.batch = Batch(code, lanes, size) if code.compiles else None
    for first in code.range(start, stop, size):
        count = minimum(stop - first, size)
        while True:
            for slot in code.range(0, count):
                if batch is not None:
                    batch.slot, batch.taken, batch.place, batch.waiting = slot, 0, code.place(), None
                with suppress(_Deferred):
                    visit(first + slot)
            if batch is None or batch.waiting is None:
                break
            batch.multiply(count, upcoming(first, size))
    code.batch = None
