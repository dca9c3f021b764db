"""The label vector as a value: one number per label, held in SIMD registers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from relaxmpi.vector.code import BOOL, FLOAT32, INT, Array, CannotPack, Code, DType, Operators, Reg, Value
from relaxmpi.vector.lanes import Alternate, Lanes, Scattered, folded_lanes, side_by_side
from relaxmpi.vector.looped import Looped
from relaxmpi.vector.transpose import transposed


class Vector(Operators):
    """Arithmetic and comparisons work label by label; a number, or a value per node, applies to every label."""

    __slots__ = ("chunks", "lanes")

    def __init__(self, lanes: Lanes, chunks: Sequence[Value] | Looped) -> None:
        self.lanes = lanes
        self.chunks: Any = chunks if isinstance(chunks, Looped) else list(chunks)

    @property
    def looped(self) -> bool:
        return isinstance(self.chunks, Looped)

    @property
    def code(self) -> Code:
        code: Code = (self.chunks if self.looped else self.chunks[0]).code
        return code

    @property
    def dtype(self) -> DType:
        dtype: DType = (self.chunks if self.looped else self.chunks[0]).dtype
        return dtype

    def __repr__(self) -> str:
        if not self.looped and isinstance(self.chunks[0].content, np.ndarray):
            return repr(np.concatenate([chunk.content for chunk in self.chunks])[: self.lanes.labels])
        return f"<vector of {self.lanes.labels} {self.dtype}>"

    def __len__(self) -> int:
        return self.lanes.labels

    @classmethod
    def by_blocks(
        cls, code: Code, lanes: Lanes, dtype: DType, size: int, make: Callable[[list[Value]], Sequence[Value]]
    ) -> Value:
        """`make` gives the registers of up to `size` chunks, from their numbers."""
        if not lanes.looped(code):
            blocks = (list(range(start, min(start + size, lanes.chunks))) for start in range(0, lanes.chunks, size))
            return cls(lanes, [chunk for block in blocks for chunk in make(block)])
        stored = Looped.blank(code, lanes.chunks, lanes.width, dtype)
        for block in lanes.blocks(code, size):
            for position, chunk in zip(block, make(block), strict=True):
                stored.put(position, chunk)
        return cls(lanes, stored)

    @classmethod
    def full(cls, code: Code, lanes: Lanes, value: Value, dtype: DType) -> Value:
        chunk = code.lift(value, dtype, lanes.width)
        if lanes.looped(code):
            return cls(lanes, Looped(code, lanes.chunks, lanes.width, dtype, lambda *_: chunk))
        return cls(lanes, [chunk] * lanes.chunks)

    @classmethod
    def iota(cls, code: Code, lanes: Lanes, dtype: DType) -> Value:
        if lanes.looped(code):
            first = code.constant(lanes.labels_in(0), dtype)
            return cls(lanes, Looped(code, lanes.chunks, lanes.width, dtype, lambda i, _: first + i * lanes.width, 2))
        return cls(lanes, [code.constant(lanes.labels_in(chunk), dtype) for chunk in range(lanes.chunks)])

    @classmethod
    def read(cls, lanes: Lanes, array: Array, start: Value, dtype: DType) -> Value:
        """One vector, from element `start` on. Packed nodes all get it."""
        return cls.by_blocks(
            array.code, lanes, dtype, 1, lambda block: [lanes.load_chunk(array, start, block[0]).astype(dtype)]
        )

    @classmethod
    def load(cls, lanes: Lanes, array: Array, row: Value, dtype: DType) -> Value:
        """Row `row` of unpadded storage, and the rows after it when nodes are packed."""
        if isinstance(row, Alternate):
            m = lanes.labels
            pairs = [
                array.load(row.start * m + chunk * lanes.width, lanes.width).astype(dtype) for chunk in range(2 * m)
            ]
            return cls(lanes, transposed(pairs)[row.second * m :][:m])
        if lanes.planar:
            return cls.as_stored(lanes, array, row, dtype).by_label(lanes)
        if isinstance(row, Scattered):
            parts = [array.load(one * lanes.labels, lanes.span, lanes.labels) for one in row.rows]
            return cls(lanes, [side_by_side(parts).astype(dtype)])
        m, start = lanes.labels, row * lanes.labels
        if lanes.group == 1:
            return cls.read(lanes, array, start, dtype)
        loaded = array.load(start, lanes.width, lanes.group * m).astype(dtype)
        if m < lanes.span:
            picks = [lane // lanes.span * m + min(lane % lanes.span, m - 1) for lane in range(lanes.width)]
            loaded = array.code.shuffle(loaded, loaded, picks)
        return cls(lanes, [loaded])

    @classmethod
    def as_stored(cls, lanes: Lanes, array: Array, row: Value, dtype: DType) -> Value:
        """Planar nodes' rows in the order of memory. Such vectors can be added, until `by_label` sorts them."""
        if isinstance(row, Scattered):  # each row is padded to a power of two
            each = Lanes(lanes.labels, lanes.register, packed=True)
            groups = (row.rows[first : first + each.group] for first in range(0, lanes.group, each.group))
            parts = [cls.load(each, array, Scattered(rows) if rows[1:] else rows[0], dtype) for rows in groups]
            chunks = [chunk for part in parts for chunk in part.chunks]
            return cls(replace(lanes, labels=len(chunks)), chunks)
        starts = (row * lanes.labels + chunk * lanes.width for chunk in range(lanes.labels))
        return cls(lanes, [array.load(start, lanes.width).astype(dtype) for start in starts])

    def by_label(self, lanes: Lanes) -> Value:
        return Vector(lanes, transposed(self.chunks)[: lanes.labels])

    def store(self, array: Array, row: Value) -> None:
        if not isinstance(row, Alternate):
            self.write(array, row * self.lanes.labels)
            return
        code, m, width = self.code, self.lanes.labels, self.lanes.width
        for position, chunk in enumerate(transposed(self.astype(array.dtype).chunks * 2, inverse=True)):
            start = row.start * m + position * width
            picks = [lane + width * ((position * width + lane) // m % 2 != row.second) for lane in range(width)]
            array.store(start, code.shuffle(chunk, array.load(start, width), picks))

    def numbered(self) -> Iterator[tuple[Value, Value]]:
        """Each chunk's number and register."""
        if not self.looped:
            return enumerate(self.chunks)
        return ((position, self.chunks.at(position)) for (position,) in self.lanes.blocks(self.code, 1))

    def write(self, array: Array, start: Value) -> None:
        lanes, m = self.lanes, self.lanes.labels
        if lanes.planar:
            for position, chunk in enumerate(transposed(self.chunks, inverse=True)):
                array.store(start + position * lanes.width, chunk)
            return
        for position, chunk in self.numbered():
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

    def padded(self, fill: Value) -> Value:
        """With `fill` in the spare lanes."""
        code, lanes = self.code, self.lanes
        labels, filler = lanes.labels_in(lanes.chunks - 1), code.lift(fill, self.dtype, lanes.width)
        if labels[-1] < lanes.labels:
            return self
        if self.looped:
            return each(code.select, Vector.iota(code, lanes, FLOAT32) < lanes.labels, self, filler)
        real = code.constant([label < lanes.labels for label in labels], BOOL)
        return Vector(lanes, [*self.chunks[:-1], code.select(real, self.chunks[-1], filler)])

    def few(self, combine: Callable[[Value, Value], Value], identity: Value) -> list[Value]:
        """Registers whose lanes fold to what the labels fold to."""
        chunks = self.padded(identity).chunks
        return chunks.halved(combine) if self.looped else chunks  # type: ignore[no-any-return]

    def reduce(self, combine: Callable[[Value, Value], Value], identity: Value) -> Value:
        """Fold the labels by halves: the same tree, and so the same bits, for any register width."""
        chunks, code, lanes = self.few(combine, identity), self.code, self.lanes
        while len(chunks) > 1:
            half = 1 << (len(chunks) - 1).bit_length() - 1
            chunks = [
                combine(a, chunks[i + half]) if i + half < len(chunks) else a for i, a in enumerate(chunks[:half])
            ]
        folded = folded_lanes(combine, chunks[0], lanes.span)
        return folded if lanes.group > 1 else code.extract(folded, 0)

    def shift(self, distance: int, fill: Value = 0.0) -> Value:
        """Move each value to the label `distance` higher."""
        lanes, code = self.lanes, self.code
        filler = code.lift(fill, self.dtype, lanes.width)
        if lanes.planar:
            return Vector(lanes, [dict(enumerate(self.chunks)).get(i - distance, filler) for i in range(lanes.labels)])
        if lanes.group > 1:
            inside = [0 <= label - distance < lanes.labels for label in lanes.labels_in(0)]
            picks = [lane - distance if inside[lane] else lanes.width + lane for lane in range(lanes.width)]
            return Vector(lanes, [code.shuffle(self.chunks[0], filler, picks)])
        if self.looped:
            return self._shift_in_memory(distance, filler)
        chunks: Any = dict(enumerate((self.padded(filler) if distance < 0 else self).chunks))
        whole, rest = divmod(-distance, lanes.width)
        sources = [(chunks.get(i + whole, filler), chunks.get(i + whole + 1, filler)) for i in range(lanes.chunks)]
        return Vector(lanes, [code.shuffle(a, b, range(rest, rest + lanes.width)) if rest else a for a, b in sources])

    def _shift_in_memory(self, distance: int, filler: Value) -> Value:
        code, lanes, memory = self.code, self.lanes, self.chunks.stored().memory

        def moved(chunk: Value, _: Any) -> Value:
            start = code.lift((chunk + 1) * lanes.width - distance, INT)
            return memory.load(start * ((start >= 0) & (start <= (lanes.chunks + 1) * lanes.width)), lanes.width)

        sources = Vector.iota(code, lanes, FLOAT32) - distance
        inside = sources >= 0 if distance > 0 else sources < lanes.labels
        chunks = Looped(code, lanes.chunks, lanes.width, memory.dtype, moved)
        return each(code.select, inside, Vector(lanes, chunks).astype(self.dtype), filler)

    def spill(self, margin: int = 0, fill: Value = 0.0) -> Array:
        """A copy in memory, with `margin` chunks of `fill` before and after."""
        width, code = self.lanes.width, self.code
        if self.lanes.group > 1:
            raise CannotPack
        memory = code.scratch(self.dtype, (self.lanes.chunks + 2 * margin) * width)
        for position in code.range(0, margin) if self.looped else range(margin):
            for side in (0, margin + self.lanes.chunks):
                memory.store((side + position) * width, code.lift(fill, self.dtype, width))
        for position, chunk in (self.padded(fill) if margin else self).numbered():
            memory.store((margin + position) * width, chunk)
        return memory

    def entries(self) -> Iterator[Value]:
        """Each label's value in turn. Broadcasts from memory leave the shuffle port to arithmetic."""
        memory = self.spill() if len(self) > 8 and not self.lanes.planar else None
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
                return self.code.extract(self.chunks.at(chunk) if self.looped else self.chunks[chunk], lane)
            if lanes.planar:
                return self.chunks[chunk]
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
    if vector.lanes.looped(vector.code):
        operands = [Looped.of(value.chunks) if isinstance(value, Vector) else value for value in values]
        return Vector(vector.lanes, next(o for o in operands if isinstance(o, Looped)).mapped(function, operands))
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
