"""Table times vector, in any semiring, for dense tables, banded tables and tables of bits."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from relaxmpi.vector.carry import Carried, Fold
from relaxmpi.vector.code import INT, WORD, Array, CannotPack, DType, Reg, Value
from relaxmpi.vector.labels import Vector
from relaxmpi.vector.lanes import Lanes
from relaxmpi.vector.ops import INFINITY, fma, maximum, minimum, where
from relaxmpi.vector.sets import LabelSet

_UNROLLED_LABELS = 32  # above this, columns are a loop, or compiling takes too long
_UNROLLED_SHIFTS = 48
_REGISTERS = 24


@dataclass(frozen=True)
class Semiring:
    add: Callable[[Value, Value], Value]
    multiply: Callable[[Value, Value], Value]
    zero: float
    one: float

    def accumulate(self, so_far: Value, a: Value, b: Value) -> Value:
        if so_far is None:
            return self.multiply(a, b)
        return fma(a, b, so_far) if self is SUM_PRODUCT else self.add(self.multiply(a, b), so_far)


SUM_PRODUCT = Semiring(operator.add, operator.mul, -0.0, 1.0)
MIN_SUM = Semiring(minimum, operator.add, INFINITY, -0.0)
MAX_MIN = Semiring(maximum, minimum, -INFINITY, INFINITY)
SEMIRINGS = {"sum-product": SUM_PRODUCT, "max-min": MAX_MIN}  # those whose tables no weight scales


@dataclass
class Table:
    """One table of an array of them. Its result is indexed by one node's labels, its operand by the other's."""

    lanes: Lanes
    array: Array
    number: Value
    dtype: DType
    weight: Value = None  # scales the entries
    hard: bool = False  # entries may be infinite, and stay so at weight 0

    def _scaled(self, entries: Value) -> Value:
        if self.weight is None:
            return entries
        return where(entries == INFINITY, entries, entries * self.weight) if self.hard else entries * self.weight

    def _constant(self, key: Hashable, read: Callable[[], Value]) -> Value:
        """Keep in a register what is the same for every node."""
        if not isinstance(self.number, int):
            return read()
        return self.array.code.once((self.array.name, self.number, self.lanes, self.dtype, key), read)

    def _chosen(self, number: Value, places: list[Value]) -> Value:
        """For planar nodes, each with its own `number`: the weighted entry at `places[number]`."""
        if not self.lanes.planar:
            raise CannotPack
        entries = [
            self._constant(("at", k), partial(self._splat, k)) if isinstance(k, int) else self._splat(k) for k in places
        ]
        if not isinstance(number, Reg):
            return self._scaled(entries[number])
        narrow, chosen = number.astype(np.dtype(np.int32)), entries[-1]
        for position, entry in enumerate(entries[:-1]):
            chosen = where(narrow == position, entry, chosen)
        return self._scaled(chosen)

    def _splat(self, place: Value) -> Value:
        return self.array.code.lift(self.array.load(place), self.dtype, self.lanes.width)

    def entry(self, own: Value, other: Value) -> Value:
        raise NotImplementedError

    def column(self, other: Value) -> Value:
        raise NotImplementedError

    def apply(self, semiring: Semiring, vector: Value, folded: Value = None) -> Value:
        """`folded` is the semiring's sum over `vector`, where the caller knows it."""
        raise NotImplementedError


@dataclass
class DenseTable(Table):
    """Stored by columns, each followed by `padding` spare entries so that it is read in whole, aligned registers."""

    padding: int = 0
    sparse: bool = False  # nodes lack many labels, whose columns are worth skipping

    def _start(self, other: Value) -> Value:
        return (self.number * self.lanes.labels + other) * (self.lanes.labels + self.padding)

    def chunk(self, other: Value, chunk: Value) -> Value:
        m = self.lanes.labels

        def read() -> Value:
            if self.padding and not self.lanes.planar:
                return self.array.load(self._start(other) + chunk * self.lanes.span, self.lanes.span).astype(self.dtype)
            return self.lanes.load_chunk(self.array, self._start(other), chunk).astype(self.dtype)

        fits = isinstance(other, int) and m * self.lanes.chunks <= _REGISTERS
        return self._scaled(self._constant((other, chunk), read) if fits else read())

    def entry(self, own: Value, other: Value) -> Value:
        if self.lanes.group > 1:
            return self.column(other)[own]
        return self._scaled(self.array.load(self._start(other) + own).astype(self.dtype))

    def column(self, other: Value) -> Value:
        if isinstance(other, Reg) and other.lanes:
            labels = range(self.lanes.labels)
            return Vector(self.lanes, [self._chosen(other, [self._start(b) + a for b in labels]) for a in labels])
        return Vector.by_blocks(self.array.code, self.lanes, self.dtype, 1, lambda one: [self.chunk(other, one[0])])

    def apply(self, semiring: Semiring, vector: Value, folded: Value = None) -> Value:
        lanes, m, code = self.lanes, self.lanes.labels, self.array.code
        if m <= _UNROLLED_LABELS:
            chains = [None] * (2 if m > 4 else 1)
            for other, operand in enumerate(vector.entries()):
                chain = other % len(chains)
                chains[chain] = semiring.accumulate(chains[chain], self.column(other), operand)
            return reduce(semiring.add, chains)
        shared = code.batch is not None and isinstance(self.number, int) and self.weight is None
        if shared and (product := code.batch.product(self, semiring, vector)) is not None:
            return product
        memory = vector.spill()

        def products(block: list[Value]) -> list[Value]:
            sums = [Carried(code.constant(semiring.zero, vector.dtype, lanes.width)) for _ in block]
            for other in code.range(0, m):
                operand = memory.load(other)
                for _ in code.when(operand < INFINITY if self.sparse and semiring is MIN_SUM else True):
                    for chunk, running in zip(block, sums, strict=True):
                        running.set(semiring.accumulate(running.get(), self.chunk(other, chunk), operand))
            return [running.get() for running in sums]

        return Vector.by_blocks(code, lanes, vector.dtype, 8, products)


@dataclass
class BandTable(Table):
    """Entry (a, b) is profile[min(|a - b|, reach)], and never favours the more distant pair."""

    reach: int = 1
    linear: bool = False  # the profile is 0, w, 2w, ... up to its last entry

    def _at(self, distance: Value) -> Value:
        def read() -> Value:
            return self.array.load(distance).astype(self.dtype)

        return self._scaled(self._constant(distance, read) if isinstance(distance, int) else read())

    def entry(self, own: Value, other: Value) -> Value:
        distance = minimum(maximum(own - other, other - own), self.reach)
        return self._at(distance) if self.lanes.group == 1 else self._chosen(distance, list(range(self.reach + 1)))

    def column(self, other: Value) -> Value:
        code, lanes = self.array.code, self.lanes
        if lanes.group > 1:
            return Vector(lanes, [self.entry(label, other) for label in range(lanes.labels)])
        # After the profile, the array holds it again for every signed distance from -(m - 1) to m - 1.
        start = code.lift(self.reach + lanes.labels, INT) - other
        return self._scaled(Vector.read(lanes, self.array, start, self.dtype))

    def apply(self, semiring: Semiring, vector: Value, folded: Value = None) -> Value:
        far = self._at(self.reach)
        distant = semiring.multiply(vector.reduce(semiring.add, semiring.zero) if folded is None else folded, far)
        if self.linear and semiring is MIN_SUM:
            for distance in (1 << k for k in range((self.reach - 1).bit_length())):
                vector = minimum(vector, self._both_ways(semiring, vector, distance) + self._at(distance))
            return minimum(vector, distant)

        def near(distance: Value) -> Value:
            return self._at(distance) - far if semiring is SUM_PRODUCT else self._at(distance)

        result = semiring.accumulate(distant, vector, near(0))
        if self.reach == 1 or self.reach * self.lanes.chunks <= _UNROLLED_SHIFTS:
            for distance in range(1, self.reach):
                result = semiring.accumulate(result, self._both_ways(semiring, vector, distance), near(distance))
            return result
        width = self.lanes.width
        margin = -(-self.reach // width)
        memory, start = vector.spill(margin, semiring.zero), result.spill()

        def products(block: list[Value]) -> list[Value]:
            sums = [Carried(start.load(chunk * width, width)) for chunk in block]
            for distance in vector.code.range(1, self.reach):
                coefficient = near(distance)
                for chunk, running in zip(block, sums, strict=True):
                    lower, upper = (memory.load((margin + chunk) * width + sign * distance, width) for sign in (-1, 1))
                    running.set(semiring.accumulate(running.get(), semiring.add(lower, upper), coefficient))
            return [running.get() for running in sums]

        return Vector.by_blocks(vector.code, self.lanes, result.dtype, 8, products)

    @staticmethod
    def _both_ways(semiring: Semiring, vector: Value, distance: int) -> Value:
        vector = Vector(vector.lanes, vector.chunks.stored()) if vector.looped else vector
        return semiring.add(vector.shift(distance, semiring.zero), vector.shift(-distance, semiring.zero))


class SetTable(Table):
    """Each column is the set of labels that the other node's label allows; the product is or-and."""

    def entry(self, own: Value, other: Value) -> Value:
        return self.column(other).has(own)

    def column(self, other: Value) -> Value:
        return LabelSet.load(self.lanes.labels, self.array, self.number * self.lanes.labels + other)

    def apply(self, semiring: Semiring, vector: Value, folded: Value = None) -> Value:
        if self.lanes.planar:
            word, first = vector.words[0].astype(self.array.dtype), self.number * vector.labels
            columns = (self._constant(b, partial(self.array.load, first + b)) for b in range(vector.labels))
            parts = (where(word & 1 << b != 0, column, 0) for b, column in enumerate(columns))
            return LabelSet(vector.labels, [reduce(operator.or_, parts).astype(WORD)])
        supported = Fold(self.array.code, operator.or_, False)
        for other in vector.members():
            supported.add(self.column(other))
        return vector & False | supported.get()


@dataclass
class BandSetTable(Table):
    """Allows the pairs closer than `reach`."""

    reach: int = 1

    def entry(self, own: Value, other: Value) -> Value:
        return maximum(own - other, other - own) < self.reach

    def column(self, other: Value) -> Value:
        return LabelSet.between(self.array.code, self.lanes.labels, other - self.reach + 1, other + self.reach)

    def apply(self, semiring: Semiring, vector: Value, folded: Value = None) -> Value:
        covered = 0
        while covered < self.reach - 1:
            distance = min(covered + 1, self.reach - 1 - covered)
            vector = vector | vector.shift(distance) | vector.shift(-distance)
            covered += distance
        return vector
