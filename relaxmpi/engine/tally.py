"""Collects what kernels recorded, and combines it over the ranks without rounding."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Row
from relaxmpi.vector.exact import integer_of, rounded
from relaxmpi.vector.kernel import Arguments, Kernel


def _combine(a: dict[str, int], b: dict[str, int]) -> dict[str, int]:
    return {name: max(a[name], b[name]) if name.startswith("peak:") else a[name] + b[name] for name in a}


class Tally:
    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.used: dict[str, NDArray[Any]] = {}

    def expect(self, kernel: Kernel) -> None:
        """Give a kernel the outputs that it writes. Every rank must do so, even one with no nodes."""
        for name, (shape, dtype) in kernel.outputs.items():
            if name not in self.arguments:
                self.arguments[name] = np.zeros(shape, dtype)
            self.used[name] = self.arguments[name]

    def take(self, name: str) -> int:
        """This rank's value, as an integer, leaving zero behind."""
        array = self.used.pop(name)
        value = integer_of(array) if name.startswith("sum:") else int(array.max())
        array.fill(0)
        return value

    def collect(self, world: World, **peaks: int) -> Row:
        """Collective: one reduction of all that was recorded since the last, and the maxima of `peaks`."""
        widths = {name: array.itemsize for name, array in self.used.items()}
        local = {name: self.take(name) for name in widths} | {f"peak:{name}": value for name, value in peaks.items()}
        row: Row = {}
        for key, value in world.reduce(local, _combine).items():
            kind, name = key.split(":", 1)
            if kind == "peak" and key in widths:
                row[name] = float(np.array(value, f"u{widths[key]}").view(f"f{widths[key]}"))
            else:
                row[name] = rounded(value) if kind == "sum" else value
        return row
