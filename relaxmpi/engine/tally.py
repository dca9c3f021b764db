"""Collects what kernels recorded, and combines it over the ranks without rounding."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Row
from relaxmpi.vector.exact import rounded
from relaxmpi.vector.kernel import Arguments, Kernel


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

    def begin_collecting(self, world: World, **peaks: int) -> Callable[[], Row]:
        """Collective: one reduction of all that was recorded since the last, and the maxima of `peaks`.

        It goes on in the background, until what is returned is called.
        """
        widths = {name: array.itemsize for name, array in self.used.items()}
        local = {name: self.take(name) for name in widths} | {f"peak:{name}": value for name, value in peaks.items()}
        added = sorted(key for key in local if not key.startswith("peak:"))
        greatest = sorted(key for key in local if key.startswith("peak:"))
        totals = world.begin_totals([local[key] for key in added], [int(local[key]) for key in greatest])

        def wait() -> Row:
            found, row = dict(zip(added + greatest, totals(), strict=True)), {}
            for key in local:
                kind, name = key.split(":", 1)
                if kind == "peak" and key in widths:  # a kernel keeps the bits of a float
                    row[name] = float(np.array(found[key], f"u{widths[key]}").view(f"f{widths[key]}"))
                else:
                    row[name] = rounded(found[key]) if kind == "sum" else found[key]
            return row

        return wait
