"""Collects what kernels recorded, and combines it over the ranks without rounding."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Row
from relaxmpi.vector.exact import rounded
from relaxmpi.vector.kernel import Arguments, Kernel


@cache
def _column(key: str, width: int) -> tuple[str, Callable[[int], float]]:
    """The name of an output's column, and what makes its integer a number. A peak is kept as the bits of a float."""
    kind, name = key.split(":", 1)
    if kind == "peak":
        layout = struct.Struct("<f" if width == 4 else "<d")
        return name, lambda bits: layout.unpack(bits.to_bytes(width, "little"))[0]
    return name, rounded if kind == "sum" else int


class Tally:
    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments
        self.used: dict[str, NDArray[Any]] = {}

    def outputs_of(self, kernel: Kernel) -> dict[str, NDArray[Any]]:
        """Every rank adds them to `used` when the kernel runs, even a rank with no nodes."""
        for name, (shape, dtype) in kernel.outputs.items():
            if name not in self.arguments:
                self.arguments[name] = np.zeros(shape, dtype)
        return {name: self.arguments[name] for name in kernel.outputs}

    def raise_peak(self, name: str, size: Any) -> None:
        """Take part in a peak that a kernel records, with a NumPy float of the kernel's type."""
        array = self.used[f"peak:{name}"]
        array[0] = max(array[0], size.view(array.dtype))

    def take(self, name: str) -> int:
        """This rank's value, as an integer, leaving zero behind."""
        array = self.used.pop(name)
        value = int.from_bytes(array.tobytes(), "little", signed=True)
        array.fill(0)
        return value

    def begin_collecting(self, world: World, peaks: dict[str, int]) -> Callable[[], Row]:
        """Collective: one reduction of all that was recorded since the last, and the maxima of `peaks`.

        It goes on in the background, until what is returned is called.
        """
        columns = {key: _column(key, array.itemsize) for key, array in self.used.items()}
        if world.size == 1:
            row = {name: number(self.take(key)) for key, (name, number) in columns.items()}
            return (row | peaks).copy
        added = sorted(key for key in columns if not key.startswith("peak:"))
        greatest = sorted(key for key in columns if key.startswith("peak:"))
        totals = world.begin_totals([*map(self.take, added)], [*map(self.take, greatest), *map(int, peaks.values())])

        def wait() -> Row:
            found = dict(zip([*added, *greatest, *peaks], totals(), strict=True))
            return {name: number(found.pop(key)) for key, (name, number) in columns.items()} | found

        return wait
