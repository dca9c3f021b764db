"""Measurements that nodes make inside a kernel. Each goes to an argument named "kind:name"."""

from __future__ import annotations

import operator
from functools import reduce

import numpy as np

from relaxmpi.vector.carry import Fold
from relaxmpi.vector.code import FLOAT64, INT, Code, Value
from relaxmpi.vector.exact import BINS, add_exactly
from relaxmpi.vector.labels import Lanes, Vector
from relaxmpi.vector.ops import maximum

_PEAK_LANES = 16


class Records:
    """One node's measurements. Its contributions to a sum are added in a fixed order, and the nodes' exactly."""

    def __init__(self, code: Code, lanes: Lanes) -> None:
        self.code, self.lanes = code, lanes
        self._start = code.here()
        self._sums: dict[str, Fold] = {}

    def add(self, name: str, value: Value) -> None:
        if name not in self._sums:
            with self.code.at(self._start):
                self._sums[name] = Fold(self.code, operator.add, -0.0)
        if isinstance(value, Vector):
            raise TypeError(f"'{name}' needs one number per node: fold the vector with total(...) first")
        self._sums[name].add(self.code.lift(value, FLOAT64, self.lanes.width * (self.lanes.group > 1)))

    def count(self, name: str, condition: Value) -> None:
        counter = self.code.output(f"count:{name}", INT, 1)
        if self.lanes.group > 1:
            mask = self.code.lift(condition, np.dtype(np.bool_), self.lanes.width)
            condition = self.code.call("ctpop", self.code.lane_bits(mask)) // self.lanes.span
        counter.store(0, counter.load(0) + self.code.lift(condition, INT))

    def peak(self, name: str, value: Value) -> None:
        """The largest of non-negative values, over labels and nodes. A NaN is kept, so that it can be reported."""
        code = self.code
        chunks = value.padded(0.0) if isinstance(value, Vector) else [code.lift(value, code.real)]
        # Floats with a clear sign bit order as their bits do, and NaN above all.
        bits = np.dtype(f"u{chunks[0].dtype.itemsize}")
        largest = reduce(maximum, [code.bitcast(abs(chunk), bits) for chunk in chunks])
        peaks = code.output(f"peak:{name}", bits, _PEAK_LANES)
        peaks.store(0, maximum(peaks.load(0, largest.lanes), largest))

    def close(self) -> None:
        for name, fold in self._sums.items():
            bins, value = self.code.output(f"sum:{name}", INT, BINS), fold.get()
            for lane in range(0, self.lanes.width, self.lanes.span):
                add_exactly(bins, self.code.extract(value, lane) if value.lanes else value)
