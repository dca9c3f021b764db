"""The label vector as a value: one number per label, held in SIMD registers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from relaxmpi.vector.code import BOOL, Array, Code, DType, Operators, Reg, Value


@dataclass(frozen=True)
class Lanes:
    """How `labels` values lie in registers: cut into chunks, or with `group` nodes side by side in one."""

    labels: int
    register: int  # lanes in one of the machine's registers
    packed: bool = False

    @cached_property
    def span(self) -> int:
        """The lanes that one node takes in a chunk."""
        return min(self.register, 1 << (self.labels - 1).bit_length())

    @cached_property
    def group(self) -> int:
        return self.register // self.span if self.packed else 1

    @cached_property
    def width(self) -> int:
        return self.span * self.group

    @cached_property
    def chunks(self) -> int:
        return -(-self.labels // self.span)

    def labels_in(self, chunk: int) -> list[int]:
        """The label of each lane; spare lanes have labels past the last."""
        return [chunk * self.span + lane % self.span for lane in range(self.width)]

    def count(self, chunk: int) -> int:
        return min(self.span, self.labels - chunk * self.span)

    def load_each(self, array: Array, index: Value) -> Value:
        """One number per node, from `index` on."""
        if self.group == 1:
            return array.load(index)
        loaded = array.load(index, self.group)
        return array.code.shuffle(loaded, loaded, [lane // self.span for lane in range(self.width)])

    def store_each(self, array: Array, index: Value, value: Value) -> None:
        if self.group > 1:
            value = array.code.lift(value, array.dtype, self.width)
            value = array.code.shuffle(value, value, range(0, self.width, self.span))
        array.store(index, value)

    def load_chunk(self, array: Array, start: Value, chunk: int) -> Value:
        """Part of one vector that every packed node shares."""
        loaded = array.load(start + chunk * self.span, self.span, self.count(chunk))
        return loaded if self.group == 1 else array.code.shuffle(loaded, loaded, self.labels_in(0))


class Vector(Operators):
    """Arithmetic and comparisons work label by label; a number, or a value per node, applies to every label."""

    __slots__ = ("chunks", "lanes")

    def __init__(self, lanes: Lanes, chunks: Sequence[Value]) -> None:
        self.lanes, self.chunks = lanes, list(chunks)

    @property
    def code(self) -> Code:
        code: Code = self.chunks[0].code
        return code

    @property
    def dtype(self) -> DType:
        dtype: DType = self.chunks[0].dtype
        return dtype

    def __repr__(self) -> str:
        if isinstance(self.chunks[0].content, np.ndarray):
            return repr(np.concatenate([chunk.content for chunk in self.chunks])[: self.lanes.labels])
        return f"<vector of {self.lanes.labels} {self.dtype}>"

    def __len__(self) -> int:
        return self.lanes.labels

    @classmethod
    def full(cls, code: Code, lanes: Lanes, value: Value, dtype: DType) -> Value:
        return cls(lanes, [code.lift(value, dtype, lanes.width)] * lanes.chunks)

    @classmethod
    def iota(cls, code: Code, lanes: Lanes, dtype: DType) -> Value:
        return cls(lanes, [code.constant(lanes.labels_in(chunk), dtype) for chunk in range(lanes.chunks)])

    @classmethod
    def load(cls, lanes: Lanes, array: Array, row: Value, dtype: DType) -> Value:
        """Row `row` of unpadded storage, and the rows after it when nodes are packed."""
        m, start = lanes.labels, row * lanes.labels
        if lanes.group == 1:
            return cls(lanes, [lanes.load_chunk(array, start, chunk).astype(dtype) for chunk in range(lanes.chunks)])
        loaded = array.load(start, lanes.width, lanes.group * m).astype(dtype)
        if m < lanes.span:
            picks = [lane // lanes.span * m + min(lane % lanes.span, m - 1) for lane in range(lanes.width)]
            loaded = array.code.shuffle(loaded, loaded, picks)
        return cls(lanes, [loaded])

    def store(self, array: Array, row: Value) -> None:
        lanes, m = self.lanes, self.lanes.labels
        start = row * m
        for position, chunk in enumerate(self.chunks):
            if lanes.group > 1 and m < lanes.span:
                picks = [min(lane // m * lanes.span + lane % m, lanes.width - 1) for lane in range(lanes.width)]
                chunk = self.code.shuffle(chunk, chunk, picks)
            array.store(start + position * lanes.span, chunk, lanes.group * lanes.count(position))

    def astype(self, dtype: DType) -> Value:
        return each(lambda chunk: chunk.astype(dtype), self)

    def __abs__(self) -> Value:
        return each(abs, self)

    def __invert__(self) -> Value:
        return each(operator.invert, self)

    def padded(self, fill: Value) -> list[Value]:
        """The chunks, with `fill` in the spare lanes."""
        last, labels = self.chunks[-1], self.lanes.labels_in(self.lanes.chunks - 1)
        if labels[-1] >= self.lanes.labels:
            real = self.code.constant([label < self.lanes.labels for label in labels], BOOL)
            last = self.code.select(real, last, self.code.lift(fill, self.dtype, last.lanes))
        return [*self.chunks[:-1], last]

    def reduce(self, combine: Callable[[Value, Value], Value], identity: Value) -> Value:
        """Fold the labels by halves: the same tree, and so the same bits, for any register width."""
        chunks, code, lanes = self.padded(identity), self.code, self.lanes
        while len(chunks) > 1:
            half = 1 << (len(chunks) - 1).bit_length() - 1
            chunks = [
                combine(a, chunks[i + half]) if i + half < len(chunks) else a for i, a in enumerate(chunks[:half])
            ]
        folded, half = chunks[0], lanes.span // 2
        while half:
            folded = combine(folded, code.shuffle(folded, folded, [lane ^ half for lane in range(lanes.width)]))
            half //= 2
        return folded if lanes.group > 1 else code.extract(folded, 0)

    def shift(self, distance: int, fill: Value = 0.0) -> Value:
        """Move each value to the label `distance` higher."""
        lanes, code = self.lanes, self.code
        filler = code.lift(fill, self.dtype, lanes.width)
        if lanes.group > 1:
            inside = [0 <= label - distance < lanes.labels for label in lanes.labels_in(0)]
            picks = [lane - distance if inside[lane] else lanes.width + lane for lane in range(lanes.width)]
            return Vector(lanes, [code.shuffle(self.chunks[0], filler, picks)])
        chunks: Any = dict(enumerate(self.padded(filler) if distance < 0 else self.chunks))
        whole, rest = divmod(-distance, lanes.width)
        sources = [(chunks.get(i + whole, filler), chunks.get(i + whole + 1, filler)) for i in range(lanes.chunks)]
        return Vector(lanes, [code.shuffle(a, b, range(rest, rest + lanes.width)) if rest else a for a, b in sources])

    def spill(self, margin: int = 0, fill: Value = 0.0) -> Array:
        """A copy in memory, with `margin` chunks of `fill` before and after."""
        width, code = self.lanes.width, self.code
        memory = code.scratch(self.dtype, (self.lanes.chunks + 2 * margin) * width)
        edge = [code.lift(fill, self.dtype, width)] * margin
        for position, chunk in enumerate(edge + (self.padded(fill) if margin else self.chunks) + edge):
            memory.store(position * width, chunk)
        return memory

    def entries(self) -> Iterator[Value]:
        """Each label's value in turn. Broadcasts from memory leave the shuffle port to arithmetic."""
        memory = self.spill() if len(self) > 8 else None
        for label in range(len(self)):
            yield self[label] if memory is None else memory.load(label, volatile=True)

    def __setitem__(self, label: Value, value: Value) -> None:
        raise TypeError("a label vector cannot be changed: write where(node.labels == label, value, vector)")

    def __getattr__(self, name: str) -> Value:
        raise AttributeError(f"a label vector has no .{name}: use total, largest, argmax and the rest of relaxmpi.ops")

    def __getitem__(self, label: Value) -> Value:
        lanes = self.lanes
        if not isinstance(label, int | Reg):
            raise TypeError("a label vector is indexed by one label")
        if isinstance(label, int):
            if not -lanes.labels <= label < lanes.labels:
                raise IndexError(f"there is no label {label} among {lanes.labels}")
            chunk, lane = divmod(label % lanes.labels, lanes.span)
            if lanes.group == 1:
                return self.code.extract(self.chunks[chunk], lane)
            picks = [position - position % lanes.span + lane for position in range(lanes.width)]
            return self.code.shuffle(self.chunks[0], self.chunks[0], picks)
        chosen = Vector.iota(self.code, lanes, self.dtype) == label
        return each(lambda mask, chunk: self.code.select(mask, *self.code.unify(chunk, -0.0)), chosen, self).reduce(
            operator.add, -0.0
        )


def constant_like(vector: Vector, values: Any) -> Value:
    """Fixed numbers, one per label, as a vector."""
    given, lanes = np.asarray(values), vector.lanes
    if given.shape != (lanes.labels,) or given.dtype.kind not in "biuf":
        raise TypeError(f"an array beside a label vector needs {lanes.labels} numbers, not shape {given.shape}")
    dtype = BOOL if given.dtype == BOOL else vector.code.real
    chunks = (given.take(lanes.labels_in(chunk), mode="clip").tolist() for chunk in range(lanes.chunks))
    return Vector(lanes, [vector.code.constant(chunk, dtype) for chunk in chunks])


def each(function: Callable[..., Value], *values: Value) -> Value:
    """Apply a function of registers to every chunk of the vectors among `values`."""
    vector = next((value for value in values if isinstance(value, Vector)), None)
    if vector is None:
        return function(*values)
    values = tuple(
        constant_like(vector, v) if isinstance(v, list | tuple) or (isinstance(v, np.ndarray) and v.ndim) else v
        for v in values
    )
    columns = [value.chunks if isinstance(value, Vector) else [value] * len(vector.chunks) for value in values]
    return Vector(vector.lanes, [function(*row) for row in zip(*columns, strict=True)])


def _by_chunk(name: str, reflected: bool) -> Any:
    function = getattr(operator, f"__{name}__")

    def apply(self: Vector, other: Value) -> Value:
        if isinstance(other, Reg) and not other.lanes:
            other = other.code.splat(other, self.lanes.width)
        return each(function, other, self) if reflected else each(function, self, other)

    return apply


Vector.define(_by_chunk)
