"""The back end that carries out a kernel at once with NumPy, so that a rule can be stepped through and printed."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from relaxmpi.vector.code import BOOL, FLOAT64, INT, WORD, Array, Code, DType, Reg, Value

_CALLS: dict[str, Callable[..., Any]] = {
    "fma": lambda a, b, c: a.astype(np.longdouble) * b + c,  # rounds twice, so the last bit can differ
    "fabs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ctpop": np.bitwise_count,
    "cttz": lambda word: np.bitwise_count(~word & (word - word.dtype.type(1))),
}


class EagerCode(Code):
    def _reg(self, content: Any, dtype: DType) -> Reg:
        array = np.asarray(content).astype(dtype)
        return Reg(self, array, dtype, array.size if array.ndim else 0)

    def argument(self, name: str) -> Value:
        value = self.arguments[name]
        if isinstance(value, np.ndarray):
            flat = value.reshape(-1).view(np.uint8 if value.dtype == BOOL else value.dtype)
            return Array(self, flat, flat.dtype, name)
        return self._reg(value, FLOAT64 if isinstance(value, float) else INT)

    def constant(self, value: Any, dtype: DType, lanes: int = 0) -> Value:
        return self._reg(np.full(lanes, value) if lanes else value, dtype)

    def binary(self, name: str, left: Reg, right: Reg) -> Value:
        return self._reg(getattr(operator, f"__{name}__")(left.content, right.content), left.dtype)

    def compare(self, name: str, left: Reg, right: Reg) -> Value:
        return self._reg(getattr(operator, name)(left.content, right.content), BOOL)

    def select(self, condition: Reg, chosen: Reg, other: Reg) -> Value:
        return self._reg(np.where(condition.content, chosen.content, other.content), chosen.dtype)

    def convert(self, value: Reg, dtype: DType) -> Value:
        return self._reg(value.content, dtype)

    def bitcast(self, value: Reg, dtype: DType) -> Value:
        return self._reg(value.content.view(dtype), dtype)

    def lane_bits(self, mask: Reg) -> Value:
        return self._reg(sum(1 << lane for lane in range(mask.lanes) if mask.content[lane]), WORD)

    def call(self, name: str, *values: Reg) -> Value:
        return self._reg(_CALLS[name](*(value.content for value in values)), values[0].dtype)

    def splat(self, value: Reg, lanes: int) -> Value:
        return self.constant(value.content, value.dtype, lanes)

    def extract(self, value: Reg, lane: int) -> Value:
        return self._reg(value.content[lane], value.dtype)

    def shuffle(self, first: Reg, second: Reg, lanes: Sequence[int]) -> Value:
        return self._reg(np.concatenate([first.content, second.content])[list(lanes)], first.dtype)

    def scratch(self, dtype: DType, count: int) -> Array:
        return Array(self, np.zeros(count, dtype), dtype)

    def load(self, array: Array, index: Reg, lanes: int, count: int, volatile: bool) -> Value:
        start = int(index.content)
        if not lanes:
            return self._reg(array.content[start], array.dtype)
        values = np.zeros(lanes, array.dtype)
        values[:count] = array.content[start : start + count]
        return self._reg(values, array.dtype)

    def store(self, array: Array, index: Reg, value: Reg, count: int) -> None:
        start = int(index.content)
        array.content[start : start + (count or 1)] = value.content[:count] if count else value.content

    def prefetch(self, array: Array, index: Value) -> None:
        """Nothing to do: a hint has no meaning here."""

    def loop(self, condition: Callable[[], Value]) -> Iterator[None]:
        while condition().content:
            yield

    def interleaved(self, count: int) -> Iterator[int]:
        return iter(range(count))

    def branch(self, condition: Reg) -> Iterator[None]:
        if condition.content:
            yield

    def here(self) -> Any:
        return None

    def at(self, mark: Any) -> AbstractContextManager[None]:
        return nullcontext()
