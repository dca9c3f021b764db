"""Sums of floats that are exact, and so the same in any order and on any number of ranks.

Each float64 is an integer times a power of two. It is added, as two 30-bit halves, to the integer bins of its power.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from relaxmpi.vector.code import FLOAT64, INT, Array, Value
from relaxmpi.vector.ops import maximum, minimum

BINS = 512  # two halves for every 8 exponents
_HALF = 30


def _split(bits: Value, exponent: Value, normal: Value) -> tuple[Value, Value, Value]:
    sign = bits >> 63
    magnitude = (bits & (1 << 52) - 1 | normal << 52) << (exponent & 7)
    signed = (magnitude ^ sign) - sign
    return (exponent >> 3) * 2, signed & (1 << _HALF) - 1, signed >> _HALF


def add_exactly(bins: Array, value: Value) -> None:
    """In a kernel: add one scalar to the bins."""
    bits = bins.code.bitcast(bins.code.lift(value, FLOAT64), INT)
    exponent = bits >> 52 & 0x7FF
    position, low, high = _split(bits, maximum(exponent, 1), minimum(exponent, 1))
    bins.store(position, bins.load(position) + low)
    bins.store(position + 1, bins.load(position + 1) + high)


def integer_of(bins: NDArray[np.int64]) -> int:
    """The sum in units of 2^-1075. Such integers from several ranks can simply be added."""
    used = bins.nonzero()[0]
    return sum(n << 8 * (i // 2) + _HALF * (i % 2) for i, n in zip(used.tolist(), bins[used].tolist(), strict=True))


def rounded(integer: int) -> float:
    try:
        return integer / (1 << 1075)
    except OverflowError:  # an infinity was added
        return math.inf if integer > 0 else -math.inf
