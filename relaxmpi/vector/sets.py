"""Sets of labels as bits in words."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.vector.code import INT, WORD, Array, CannotPack, Code, DType, Operators, Value


def set_storage(labels: int) -> tuple[DType, int]:
    """The type and number of the words that store one set."""
    return np.min_scalar_type((1 << min(labels, 64)) - 1), -(-labels // 64)


def pack_sets(members: NDArray[Any]) -> NDArray[Any]:
    dtype, words = set_storage(members.shape[-1])
    spare = 8 * dtype.itemsize * words - members.shape[-1]
    padded = np.pad(members, [(0, 0)] * (members.ndim - 1) + [(0, spare)]) if spare else members
    return np.packbits(padded.reshape(-1), bitorder="little").view(dtype).reshape(*members.shape[:-1], words)


def unpack_sets(words: NDArray[Any], labels: int) -> NDArray[np.bool_]:
    return np.unpackbits(np.ascontiguousarray(words).view(np.uint8), -1, labels, "little").view(np.bool_)


class LabelSet(Operators):
    """Supports &, |, ^ and ~; `count`, `first` and `has` give one value per node."""

    __slots__ = ("labels", "words")

    def __init__(self, labels: int, words: Sequence[Value]) -> None:
        self.labels, self.words = labels, list(words)

    @property
    def code(self) -> Code:
        code: Code = self.words[0].code
        return code

    def __repr__(self) -> str:
        if isinstance(self.words[0].content, np.ndarray):
            members = unpack_sets(np.array([word.content for word in self.words]), self.labels)
            return repr(set(np.flatnonzero(members).tolist()))
        return f"<set of {self.labels} labels>"

    @classmethod
    def load(cls, labels: int, array: Array, row: Value) -> Value:
        count = set_storage(labels)[1]
        return cls(labels, [array.load(row * count + word).astype(WORD) for word in range(count)])

    @classmethod
    def between(cls, code: Code, labels: int, low: Value, high: Value) -> Value:
        """The labels from `low` up to but not including `high`."""

        def below(limit: Value, word: int) -> Value:
            bits = code.lift(limit, INT) - 64 * word
            if bits.lanes:
                raise CannotPack
            partial = (code.constant(1, WORD) << (bits & 63)) - 1
            return code.select(bits > 63, code.constant(-1, WORD), partial * (bits > 0))

        return cls(labels, [below(high, i) & ~below(low, i) & below(labels, i) for i in range(set_storage(labels)[1])])

    def store(self, array: Array, row: Value) -> None:
        for position, word in enumerate(self.words):
            array.store(row * len(self.words) + position, word)

    def __invert__(self: Value) -> Value:
        return self ^ LabelSet.between(self.code, self.labels, 0, self.labels)

    def members(self) -> Iterator[Value]:
        for position, word in enumerate(self.words):
            for bit in self.code.set_bits(word):
                yield bit + 64 * position

    def count(self) -> Value:
        return sum(self.code.call("ctpop", word).astype(INT) for word in self.words)

    def any(self) -> Value:
        return reduce(operator.or_, self.words) != 0

    def has(self, label: Value) -> Value:
        return (LabelSet.between(self.code, self.labels, label, label + 1) & self).any()

    def first(self) -> Value:
        """The lowest member, or 0 for an empty set."""
        found = self.code.constant(0, INT)
        for position, word in reversed(list(enumerate(self.words))):
            lowest = self.code.call("cttz", word).astype(INT) + 64 * position
            found = self.code.select(word != 0, lowest, self.code.lift(found, INT, word.lanes))
        return found

    def shift(self, distance: int) -> Value:
        """Move each member to the label `distance` higher."""
        words: Any = dict(enumerate(self.words))
        zero = self.code.constant(0, WORD)
        whole, rest = divmod(distance, 64)
        moved = [words.get(i - whole, zero) << rest for i in words]
        if rest:
            moved = [word | words.get(i - whole - 1, zero) >> 64 - rest for i, word in enumerate(moved)]
        return LabelSet.between(self.code, self.labels, 0, self.labels) & LabelSet(self.labels, moved)


def _by_word(name: str, _: bool) -> Callable[[LabelSet, Value], Value]:
    def apply(self: LabelSet, other: Value) -> Value:
        if name not in ("and", "or", "xor") or not isinstance(other, LabelSet | bool):
            raise TypeError("sets of labels combine only with each other, by &, | and ^")
        if isinstance(other, bool):
            other = LabelSet.between(self.code, self.labels, 0, self.labels * other)
        return LabelSet(self.labels, list(map(getattr(operator, f"__{name}__"), self.words, other.words)))

    return apply


LabelSet.define(_by_word)
