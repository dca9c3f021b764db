"""exp and log from plain arithmetic, so that their bits depend on no C library or instruction set."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from relaxmpi.vector.code import FLOAT32, Value

# ln 2 in two parts; the first is short enough that its product with an exponent is exact in float32.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469058e-4


def _choose(condition: Value, chosen: Value, other: Value) -> Value:
    return condition.code.select(condition, *condition.code.unify(chosen, other))


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    value: Value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value = x.code.call("fma", *x.code.unify(value, x, coefficient))
    return value


def exp_register(x: Value) -> Value:
    """Results that would be subnormal are zero."""
    code, info = x.code, np.finfo(x.dtype)
    lowest, highest = (info.minexp + 1) * math.log(2), (info.maxexp - 1) * math.log(2)
    inside = _choose(x > lowest, _choose(x < highest, x, highest), 0.0)
    power = code.call("floor", inside * math.log2(math.e) + 0.5)
    rest = inside - power * _LN2_HIGH - power * _LN2_LOW
    series = _polynomial(rest, [1 / math.factorial(k) for k in range(8 if x.dtype == FLOAT32 else 14)])
    biased = power.astype(np.dtype(np.int32)).astype(np.dtype(f"i{x.dtype.itemsize}")) + (info.maxexp - 1)
    result = series * code.bitcast(biased << info.nmant, x.dtype)
    return _choose(x > highest, math.inf, _choose(x > lowest, result, _choose(x == x, 0.0, x)))


def log_register(x: Value) -> Value:
    code, info, integer = x.code, np.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    subnormal = x < float(info.tiny)
    bits = code.bitcast(_choose(subnormal, x * 2.0**64, x), integer)
    power = (bits - int(x.dtype.type(math.sqrt(0.5)).view(integer))) >> info.nmant
    mantissa = code.bitcast(bits - (power << info.nmant), x.dtype)  # within a factor sqrt(2) of 1
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(5 if x.dtype == FLOAT32 else 11)])
    exponent = power.astype(np.dtype(np.int32)).astype(x.dtype)
    exponent = _choose(subnormal, exponent - 64, exponent)
    result = exponent * _LN2_HIGH + (exponent * _LN2_LOW + series)
    result = _choose(x == 0, -math.inf, _choose(x > 0, result, math.nan))
    return _choose(x == math.inf, x, result)
