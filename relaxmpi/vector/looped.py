"""The chunks of a long vector as a recipe for any one of them, so that a kernel has loops and compiles quickly.

A recipe reads only registers and memory that nothing changes later. It is carried out when the vector is stored or
folded, and at once if it would cost too much to repeat.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from relaxmpi.vector.code import BOOL, Array, Code, DType, Value

UNROLLED_CHUNKS = 32  # longer vectors are looped
_REPEATABLE = 12  # instructions
Made = dict[int, Value]  # by the id of a recipe, its register in this pass of a loop


class Looped:
    def __init__(
        self, code: Code, count: int, width: int, dtype: DType, make: Callable[[Value, Made], Value], cost: int = 0
    ) -> None:
        self.code, self.count, self.width, self.dtype, self._make, self.cost = code, count, width, dtype, make, cost
        self.memory: Array | None = None  # holds the chunks, with a spare one before and after

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Value]:
        return map(self.at, range(self.count))

    def at(self, chunk: Value, made: Made | None = None) -> Value:
        made = {} if made is None else made
        if id(self) not in made:
            made[id(self)] = self._make(chunk, made)
        return made[id(self)]

    @classmethod
    def blank(cls, code: Code, count: int, width: int, dtype: DType) -> Looped:
        """Memory of its own, to be filled by `put`."""
        memory = code.scratch(np.dtype(np.uint8) if dtype == BOOL else dtype, (count + 2) * width)
        blank = cls(code, count, width, dtype, lambda chunk, _: memory.load((chunk + 1) * width, width).astype(dtype))
        blank.memory = memory
        return blank

    @classmethod
    def of(cls, chunks: Any) -> Looped:
        if isinstance(chunks, Looped):
            return chunks
        stored = cls.blank(chunks[0].code, len(chunks), chunks[0].lanes, chunks[0].dtype)
        for position, chunk in enumerate(chunks):
            stored.put(position, chunk)
        return stored

    def put(self, chunk: Value, value: Value) -> None:
        assert self.memory is not None
        self.memory.store((chunk + 1) * self.width, self.code.lift(value, self.dtype, self.width))

    def fill(self, source: Looped) -> Looped:
        for chunk in self.code.range(0, self.count):
            self.put(chunk, source.at(chunk))
        return self

    def copy(self) -> Looped:
        return Looped.blank(self.code, self.count, self.width, self.dtype).fill(self)

    def stored(self) -> Looped:
        return self if self.memory is not None else self.copy()

    def mapped(self, function: Callable[..., Value], values: Sequence[Value]) -> Looped:
        """`function` of the chunks of those `values` that are looped, and of the others as they are."""
        code, recipes = self.code, [value for value in values if isinstance(value, Looped)]
        stand_ins = [code.constant(0, v.dtype, v.width) if isinstance(v, Looped) else v for v in values]
        sample, cost = code.trial(lambda: function(*stand_ins))

        def make(chunk: Value, made: Made) -> Value:
            operands = (value.at(chunk, made) if isinstance(value, Looped) else value for value in values)
            return code.lift(function(*operands), sample.dtype, self.width)

        result = Looped(code, self.count, self.width, sample.dtype, make, cost + sum(r.cost for r in recipes))
        return result.copy() if result.cost > _REPEATABLE else result

    def halved(self, combine: Callable[[Value, Value], Value]) -> list[Value]:
        """The first levels of `Vector.reduce`'s tree, down to a few registers."""
        source, count = self, self.count
        work = Looped.blank(self.code, 1 << (count - 1).bit_length() - 1, self.width, self.dtype)
        while count > 8:
            half = 1 << (count - 1).bit_length() - 1
            for chunk in self.code.range(0, count - half):
                work.put(chunk, combine(source.at(chunk), source.at(chunk + half)))
            for chunk in self.code.range(count - half, half) if count < 2 * half else ():
                work.put(chunk, source.at(chunk))
            source, count = work, half
        return [source.at(chunk) for chunk in range(count)]
