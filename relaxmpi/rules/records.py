"""Measurements that nodes make inside a kernel. Each goes to an argument named "kind:name"."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from relaxmpi.vector.carry import Fold
from relaxmpi.vector.code import BOOL, FLOAT64, INT, Code, DType, Value
from relaxmpi.vector.exact import BINS, add_exactly
from relaxmpi.vector.labels import Lanes, Vector, each
from relaxmpi.vector.ops import maximum

_MOST_LANES = 16
MEAN, UNMET = "mean of ", "unmet "  # prefixes of names that the run divides by the node count, or raises as errors


class Records:
    """One node's measurements. Its contributions to a sum are added in a fixed order, and the nodes' exactly.

    Nothing shared is touched until `close`, so several nodes' instructions can be interleaved.
    """

    def __init__(self, code: Code, lanes: Lanes) -> None:
        self.code, self.lanes = code, lanes
        self._start = code.here()
        self._folds: dict[str, Fold] = {}

    def _fold(self, key: str, combine: Callable[[Value, Value], Value], identity: Value) -> Fold:
        if key not in self._folds:
            with self.code.at(self._start):
                self._folds[key] = Fold(self.code, combine, identity)
        return self._folds[key]

    def _per_node(self, name: str, value: Value, dtype: DType) -> Value:
        if isinstance(value, Vector):
            raise TypeError(f"'{name}' needs one number per node: fold the vector with total(...) first")
        return self.code.lift(value, dtype, self.lanes.width * (self.lanes.group > 1))

    def add(self, name: str, value: Value) -> None:
        self._fold(f"sum:{name}", operator.add, -0.0).add(self._per_node(name, value, FLOAT64))

    def count(self, name: str, condition: Value) -> None:
        holds = self._per_node(name, condition, BOOL)
        if holds.lanes:
            holds = self.code.call("ctpop", self.code.lane_bits(holds)) // self.lanes.span
        self._fold(f"count:{name}", operator.add, 0).add(holds.astype(INT))

    def peak(self, name: str, value: Value) -> None:
        """The largest magnitude over labels and nodes. A NaN is kept, so that it can be reported."""
        code = self.code
        # Floats with a clear sign bit order as their bits do, and NaN above all.
        bits = np.dtype(f"u{code.real.itemsize}")
        sizes = each(lambda chunk: code.bitcast(abs(code.lift(chunk, code.real, self.lanes.width)), bits), value)
        chunks = sizes.few(maximum, 0) if isinstance(sizes, Vector) else [sizes]
        self._fold(f"peak:{name}", maximum, 0).add(reduce(maximum, chunks))

    def close(self) -> None:
        for key, fold in self._folds.items():
            value = fold.get()
            if key.startswith("sum:"):
                for lane in range(0, self.lanes.width, self.lanes.span):
                    add_exactly(
                        self.code.output(key, INT, BINS), self.code.extract(value, lane) if value.lanes else value
                    )
            else:
                kept = self.code.output(key, value.dtype, _MOST_LANES)
                kept.store(0, fold.combine(kept.load(0, value.lanes), value))
