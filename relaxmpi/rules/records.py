"""Measurements that nodes make inside a kernel. Each goes to an argument named "kind:name"."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from relaxmpi.vector.carry import Fold
from relaxmpi.vector.code import BOOL, FLOAT64, INT, Code, DType, Value, Variable
from relaxmpi.vector.exact import DIGIT, DIGITS, ExactSum, across_lanes
from relaxmpi.vector.labels import Vector, each
from relaxmpi.vector.lanes import Lanes
from relaxmpi.vector.ops import maximum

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
        code, lanes = self.code, self.lanes
        for key, fold in self._folds.items():
            value = fold.get()
            if key.startswith("sum:"):
                terms = code.shuffle(value, value, range(0, lanes.width, lanes.span)) if value.lanes else value
                code.once(key, partial(_exact_sum, code, key)).add(terms)
            else:
                running = code.once((key, value.lanes), partial(_running, key, fold.combine, value))
                running.set(fold.combine(running.get(), value))


def _exact_sum(code: Code, key: str) -> ExactSum:
    return ExactSum(code.output(key, DIGIT, DIGITS))


def _running(key: str, combine: Callable[[Value, Value], Value], like: Value) -> Variable:
    """A count or a peak. It stays in a register until the kernel ends."""
    code = like.code
    kept, running = code.output(key, like.dtype, 1), Variable(code.constant(0, like.dtype, like.lanes))
    code.endings.append(lambda: kept.store(0, combine(kept.load(0), across_lanes(combine, running.get()))))
    return running
