"""Fixed-point words: their formats, and rounding in kernels and in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.hardware.draws import draw
from relaxmpi.vector.code import INT, Code, DType, Value
from relaxmpi.vector.labels import Vector, each
from relaxmpi.vector.ops import clip, floor, where


@dataclass(frozen=True)
class Fixed:
    """The values `k * step` for the 2^bits whole numbers k from `lowest` on."""

    bits: int
    step: float
    lowest: int

    @classmethod
    def over(cls, bits: int, low: float, high: float) -> Fixed:
        """A range is moved by up to half a step, so that zero lies on its grid."""
        step = (high - low) / (2**bits - 1)
        return cls(bits, step, math.ceil(round(low / step, 6) - 0.5))

    @classmethod
    def covering(cls, bits: int, low: float, high: float) -> Fixed:
        """The finest power-of-two step that reaches from `low` to `high`, so that whole costs stay whole."""
        step = 2.0 ** math.ceil(math.log2(max(high - low, 1e-18) / (2**bits - 1)))
        return cls(bits, step, math.floor(low / step))

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    @property
    def storage(self) -> DType:
        return np.min_scalar_type(2**self.bits - 1)

    def arguments(self, name: str) -> dict[str, float]:
        """Kernels read a format when they run, so a sweep over widths compiles once."""
        parts = {"step": self.step, "scale": 1 / self.step, "lowest": self.lowest, "highest": self.highest}
        return {f"{name}.{part}": float(value) for part, value in parts.items()}

    def described(self) -> dict[str, Any]:
        return {"bits": self.bits, "step": self.step, "range": [self.lowest * self.step, self.highest * self.step]}

    def levels(self, values: NDArray[Any], rounding: str = "nearest") -> NDArray[np.float64]:
        """The k of each value. Constants are loaded once, so for them "random" is "nearest"."""
        wide = values.astype(np.float64)
        levels = np.floor(wide / self.step + 0.5)
        if rounding == "down":
            levels -= levels * self.step > wide
        return np.asarray(levels.clip(self.lowest, self.highest))

    def rounded(self, values: NDArray[Any], dtype: DType, rounding: str = "nearest") -> NDArray[Any]:
        return np.asarray(self.levels(values, rounding).astype(dtype) * dtype.type(self.step))


class Rounder:
    """A `Fixed` inside a kernel, read from the arguments that carry its name."""

    def __init__(self, code: Code, name: str, rounding: str = "nearest") -> None:
        self.code, self.name, self.rounding = code, name, rounding
        self.step, self.scale, self.lowest, self.highest = map(self._part, ("step", "scale", "lowest", "highest"))

    @classmethod
    def find(cls, code: Code, name: str, rounding: str = "nearest") -> Rounder | None:
        return cls(code, name, rounding) if f"{name}.step" in code.arguments else None

    def _part(self, part: str) -> Value:
        code = self.code
        return code.once((self.name, part), lambda: code[f"{self.name}.{part}"].astype(code.real))

    def levels(self, values: Value, keys: Callable[[], tuple[Value, ...]]) -> Value:
        """The k of each value. `keys` tell this rounding from the others of its round and step."""
        levels = floor(values * self.scale + 0.5)
        if self.rounding != "nearest":
            # Stepping back from the nearest leaves a value on the grid alone, which floor(value / step) may not.
            levels = where(levels * self.step > values, levels - 1, levels)
        if self.rounding == "random":
            code, labels = self.code, Vector.iota(self.code, values.lanes, INT)
            chance = each(lambda *k: draw(code["seed"], self.name, code["round"], code["step"], *k), *keys(), labels)
            levels = where(chance.astype(code.real) * self.step < values - levels * self.step, levels + 1, levels)
        return clip(levels, self.lowest, self.highest)

    def rounded(self, values: Value, keys: Callable[[], tuple[Value, ...]]) -> Value:
        return self.levels(values, keys) * self.step

    def saturates(self, values: Value) -> Value:
        return (values < (self.lowest - 1) * self.step) | (values > (self.highest + 1) * self.step)

    def encoded(self, values: Value, keys: Callable[[], tuple[Value, ...]], storage: DType) -> Value:
        """On a link, a word counts up from the lowest value."""
        return (self.levels(values, keys) - self.lowest).astype(storage)

    def decoded(self, words: Value) -> Value:
        return (words.astype(self.code.real) + self.lowest) * self.step
