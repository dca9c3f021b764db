"""Products of any number of vectors that neither underflow nor overflow, at a fraction of the cost of logarithms."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from relaxmpi.vector.carry import Carried
from relaxmpi.vector.code import DType, Value
from relaxmpi.vector.labels import Vector, each
from relaxmpi.vector.ops import maximum, where


def _reread(vector: Value, dtype: DType) -> Value:
    return each(lambda chunk: chunk.code.bitcast(chunk, dtype), vector)


def scaled_product(first: Value, factors: Iterable[Value]) -> Value:
    """The product of non-negative vectors, times the power of two that brings its largest entry into [1, 2).

    Each label's exponent is carried apart, as an integer. A subnormal factor counts as 0.
    """
    real, integer, info = first.dtype, np.dtype(f"i{first.dtype.itemsize}"), np.finfo(first.dtype)
    bias, fraction, lowest = info.maxexp - 1, (1 << info.nmant) - 1, int(np.iinfo(integer).min) // 2
    mantissas = Carried(Vector.full(first.code, first.lanes, 1.0, real))
    exponents = Carried(Vector.full(first.code, first.lanes, 0, integer))

    def multiply(factor: Value) -> None:
        bits = _reread(mantissas.get() * factor, integer)
        exponents.set(exponents.get() + ((bits >> info.nmant) - bias))
        mantissas.set(where(bits > fraction, _reread(bits & fraction | bias << info.nmant, real), 0.0))

    multiply(first)
    for factor in factors:
        multiply(factor)
    powers = where(mantissas.get() > 0, exponents.get(), lowest)
    biased = maximum(powers - powers.reduce(maximum, lowest) + bias, 0)
    return mantissas.get() * _reread(biased << info.nmant, real)
