"""Sums of floats that are exact, and so the same in any order and on any number of ranks.

A sum is one long integer, in units of 2^-1075. Terms wait in a buffer, whose leading bits are then split off and
added without error in whole registers (Rump, Ogita and Oishi 2008), so that few terms reach the long integer.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

import numpy as np

from relaxmpi.vector.code import FLOAT64, INT, Array, Code, Value, Variable
from relaxmpi.vector.lanes import folded_lanes
from relaxmpi.vector.ops import maximum, minimum

DIGIT = np.dtype(np.uint32)
DIGITS = 70  # of the long integer: two's complement, lowest first
_UNITS_IN_ONE = 1 << 1075
_LANES, _MOST_AT_ONCE = 8, 32  # the widest registers are those of narrow sets
_WAITING = 512  # terms after which the buffer is emptied
_HEADROOM = 11  # bits: the buffer's sum is below 2^11 times the power of two under its largest term
_SPLITTABLE = 64, 2000  # exponents clear of underflow and overflow


def across_lanes(combine: Callable[[Value, Value], Value], value: Value) -> Value:
    return value.code.extract(folded_lanes(combine, value, value.lanes), 0) if value.lanes else value


def _carry_in(digits: Array, position: Value, amount: Value) -> None:
    place, carry = Variable(position), Variable(amount)
    for _ in digits.code.loop(lambda: (carry.get() != 0) & (place.get() < DIGITS)):
        total = digits.index(place.get()) + carry.get()
        digits.store(place.get(), total)
        carry.set(total >> 32)
        place.set(place.get() + 1)


def _add_term(digits: Array, term: Value) -> None:
    bits = digits.code.bitcast(term, INT)
    exponent, sign = bits >> 52 & 0x7FF, bits >> 63
    mantissa = ((bits & (1 << 52) - 1 | minimum(exponent, 1) << 52) ^ sign) - sign
    for half, shift in ((mantissa & (1 << 26) - 1, maximum(exponent, 1)), (mantissa >> 26, maximum(exponent, 1) + 26)):
        _carry_in(digits, shift >> 5, half << (shift & 31))


def _empty_buffer(code: Code, digits: Array, terms: Array, count: Value) -> None:
    def sizes(values: Value) -> Value:
        return code.bitcast(abs(values), INT)

    terms.store(count, code.constant(0.0, FLOAT64, _LANES))
    largest = Variable(code.constant(0, INT, _LANES))
    for place in code.range(0, count, _LANES):
        largest.set(maximum(largest.get(), sizes(terms.load(place, _LANES))))
    exponent = Variable(across_lanes(maximum, largest.get()) >> 52)
    for _ in code.loop(lambda: (exponent.get() >= _SPLITTABLE[0]) & (exponent.get() <= _SPLITTABLE[1])):
        splitter = code.bitcast(exponent.get() + _HEADROOM << 52, FLOAT64)
        total = Variable(code.constant(0.0, FLOAT64, _LANES))
        largest.set(0)
        for place in code.range(0, count, _LANES):
            values = terms.load(place, _LANES)
            leading = (values + splitter) - splitter
            terms.store(place, rest := values - leading)
            total.set(total.get() + leading)
            largest.set(maximum(largest.get(), sizes(rest)))
        _add_term(digits, across_lanes(operator.add, total.get()))
        exponent.set(across_lanes(maximum, largest.get()) >> 52)
    for _ in code.when(code.lane_bits(largest.get() != 0) != 0):
        for place in code.range(0, count):
            _add_term(digits, terms.load(place))


class ExactSum:
    """In a kernel. `digits` hold all terms once the kernel has ended."""

    def __init__(self, digits: Array) -> None:
        self.code, self.digits = digits.code, digits
        self.terms = self.code.scratch(FLOAT64, _WAITING + _MOST_AT_ONCE + _LANES)
        self.count = Variable(self.code.constant(0, INT))
        self.code.endings.append(self._empty)

    def add(self, terms: Value) -> None:
        """A scalar, or every lane of a register."""
        count = self.count.get()
        self.terms.store(count, terms)
        self.count.set(count := count + (terms.lanes or 1))
        for _ in self.code.when(count >= _WAITING):
            self._empty()

    def _empty(self) -> None:
        self.code.call_seldom(_empty_buffer, self.digits, self.terms, self.count.get())
        self.count.set(0)


def rounded(integer: int) -> float:
    try:
        return integer / _UNITS_IN_ONE
    except OverflowError:  # an infinity was added
        return math.inf if integer > 0 else -math.inf
