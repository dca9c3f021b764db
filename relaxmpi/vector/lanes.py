"""How the labels of one node, or of several, lie in the lanes of registers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from relaxmpi.vector.code import Array, CannotPack, Code, Reg, Value
from relaxmpi.vector.looped import UNROLLED_CHUNKS

PLANAR_LABELS = 12  # a register for each of more labels does not fit the processor


class Scattered:
    """The rows of packed nodes that do not lie side by side. They can only be read."""

    def __init__(self, rows: Sequence[Value]) -> None:
        self.rows = rows

    def _refuse(self, _: Value) -> Value:
        raise CannotPack

    __add__ = __radd__ = __mul__ = __rmul__ = _refuse


class Alternate(Scattered):
    """The rows of planar nodes that are the first or second of each pair, from the row `start` on."""

    def __init__(self, start: Value, second: int = 0) -> None:
        self.start, self.second = start, second


def side_by_side(parts: Sequence[Reg]) -> Value:
    """One register from a power of two of equal ones."""
    while len(parts) > 1:
        parts = [a.code.shuffle(a, b, range(2 * a.lanes)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def folded_lanes(combine: Callable[[Value, Value], Value], value: Value, span: int) -> Value:
    """Each run of `span` lanes folded by halves, with the result in all its lanes."""
    while span := span // 2:
        value = combine(value, value.code.shuffle(value, value, [lane ^ span for lane in range(value.lanes)]))
    return value


@dataclass(frozen=True)
class Lanes:
    """How `labels` values lie in registers: cut into chunks, or with `group` nodes side by side in one.

    `planar` gives each node one lane and each label a register, so that no lane is spare and folds need no shuffles.
    """

    labels: int
    register: int  # lanes in one of the machine's registers
    packed: bool = False
    planar: bool = False

    @cached_property
    def span(self) -> int:
        """The lanes that one node takes in a chunk."""
        return 1 if self.planar else min(self.register, 1 << (self.labels - 1).bit_length())

    @cached_property
    def group(self) -> int:
        return self.register // self.span if self.packed or self.planar else 1

    @cached_property
    def width(self) -> int:
        return self.span * self.group

    @cached_property
    def chunks(self) -> int:
        return -(-self.labels // self.span)

    def labels_in(self, chunk: int) -> list[int]:
        """The label of each lane; spare lanes have labels past the last."""
        return [chunk * self.span + lane % self.span for lane in range(self.width)]

    def count(self, chunk: Value) -> int:
        """A chunk that a loop counts is never the last."""
        return self.span if isinstance(chunk, Reg) else min(self.span, self.labels - int(chunk) * self.span)

    def looped(self, code: Code) -> bool:
        if self.planar and self.chunks > UNROLLED_CHUNKS:  # lanes that were meant for sets
            raise CannotPack
        return self.chunks > UNROLLED_CHUNKS and code.compiles

    def blocks(self, code: Code, size: int) -> Iterator[list[Value]]:
        """The chunks, some at a time: all but the last block by a loop in the kernel."""
        last = (self.chunks - 1) // size * size
        for start in code.range(0, last, size):
            yield [start + position for position in range(size)]
        yield list(range(last, self.chunks))

    def load_each(self, array: Array, index: Value) -> Value:
        """One number per node, from `index` on."""
        if self.group == 1:
            return array.load(index)
        if isinstance(index, Alternate):
            pairs = array.load(index.start, 2 * self.group)
            return array.code.shuffle(pairs, pairs, range(index.second, 2 * self.group, 2))
        if isinstance(index, Scattered):
            return self.spread([array.load(row) for row in index.rows])
        loaded = array.load(index, self.group)
        return array.code.shuffle(loaded, loaded, [lane // self.span for lane in range(self.width)])

    def spread(self, values: Sequence[Reg]) -> Value:
        """Each packed node's number in its own lanes."""
        return side_by_side([value.code.splat(value, self.span) for value in values])

    def store_each(self, array: Array, index: Value, value: Value) -> None:
        if self.group > 1:
            value = array.code.lift(value, array.dtype, self.width)
            value = array.code.shuffle(value, value, range(0, self.width, self.span))
        if isinstance(index, Alternate):  # one wide store would hold up the next nodes' overlapping loads
            for lane in range(self.group):
                array.store(index.start + (index.second + 2 * lane), array.code.extract(value, lane))
        else:
            array.store(index, value)

    def load_chunk(self, array: Array, start: Value, chunk: Value) -> Value:
        """Part of one vector that every packed node shares."""
        if self.planar:
            return array.code.splat(array.load(start + chunk), self.width)
        loaded = array.load(start + chunk * self.span, self.span, self.count(chunk))
        return loaded if self.group == 1 else array.code.shuffle(loaded, loaded, self.labels_in(0))
