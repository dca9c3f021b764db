"""The functions that rules are written with. Each takes label vectors, values per node and plain numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from relaxmpi.vector.code import BOOL, FLOAT32, INT, Code, Reg, Value
from relaxmpi.vector.elementary import exp_register, log_register
from relaxmpi.vector.labels import Vector, each
from relaxmpi.vector.sets import LabelSet

INFINITY = math.inf


def _traced(function: Callable[..., Value], plain: Callable[..., Any], *values: Value) -> Value:
    def apply(*operands: Value) -> Value:
        code = next((operand.code for operand in operands if isinstance(operand, Reg)), None)
        return plain(*operands) if code is None else function(code, *operands)

    return each(apply, *values)


def _real(code: Code, value: Reg) -> Value:
    return value if value.dtype.kind == "f" else value.astype(code.real)


def where(condition: Value, chosen: Value, other: Value) -> Value:
    """`chosen` where the condition holds and `other` elsewhere: a rule's only form of `if`."""
    if isinstance(condition, bool | np.bool_):
        return chosen if condition else other
    if isinstance(chosen, LabelSet) or isinstance(other, LabelSet):
        like: Value = chosen if isinstance(chosen, LabelSet) else other
        pairs = zip((like & False | chosen).words, (like & False | other).words, strict=True)
        return LabelSet(like.labels, [where(condition, a, b) for a, b in pairs])

    def select(mask: Reg, a: Value, b: Value) -> Value:
        return mask.code.select(mask.astype(BOOL), *mask.code.unify(a, b, lanes=mask.lanes))

    return each(select, condition, chosen, other)


def minimum(a: Value, b: Value) -> Value:
    return where(a < b, a, b)


def maximum(a: Value, b: Value) -> Value:
    return where(a > b, a, b)


def clip(value: Value, low: Value, high: Value) -> Value:
    return minimum(maximum(value, low), high)


def fma(a: Value, b: Value, c: Value) -> Value:
    """a * b + c with one rounding. The compiler never fuses on its own, so that bits do not depend on it."""
    return _traced(lambda code, *v: code.call("fma", *code.unify(*v, 0.0)[:3]), lambda a, b, c: a * b + c, a, b, c)


def sqrt(value: Value) -> Value:
    return _traced(lambda code, x: code.call("sqrt", _real(code, x)), math.sqrt, value)


def floor(value: Value) -> Value:
    return _traced(lambda code, x: code.call("floor", _real(code, x)), math.floor, value)


def exp(value: Value) -> Value:
    return _traced(lambda code, x: exp_register(_real(code, x)), math.exp, value)


def log(value: Value) -> Value:
    return _traced(lambda code, x: log_register(_real(code, x)), math.log, value)


def _vector(value: Value) -> Vector:
    if not isinstance(value, Vector):
        raise TypeError("this function folds over labels, so it needs a label vector")
    return value.astype(value.code.real) if value.dtype == BOOL else value


def total(vector: Value) -> Value:
    """The sum over labels; of booleans, their count."""
    return _vector(vector).reduce(operator.add, -0.0)


def smallest(vector: Value) -> Value:
    return _vector(vector).reduce(minimum, INFINITY)


def largest(vector: Value) -> Value:
    return _vector(vector).reduce(maximum, -INFINITY)


def first(mask: Value) -> Value:
    """The lowest label at which a vector of booleans holds, or the last label if there is none."""
    lanes, code = mask.lanes, mask.code
    if lanes.group == lanes.chunks == 1:
        return code.call("cttz", code.lane_bits(mask.chunks[0]) | 1 << lanes.labels - 1).astype(INT)
    return smallest(where(mask, Vector.iota(code, lanes, code.real), lanes.labels - 1)).astype(INT)


def argmin(vector: Value) -> Value:
    return first(vector == smallest(vector))


def argmax(vector: Value) -> Value:
    return first(vector == largest(vector))


def flush(vector: Value) -> Value:
    """Zero what is near the subnormal range, where arithmetic is very slow on some processors."""
    return where(vector < (1e-30 if vector.dtype == FLOAT32 else 1e-290), 0.0, vector)


def normalize(vector: Value, otherwise: Value = 0.0) -> Value:
    """Scale non-negative values to sum 1; if they are all zero, give `otherwise`."""
    quotient = vector / total(vector)
    # Finding 0 / 0 label by label avoids a branch on the total.
    return where((quotient != quotient) & (vector == 0), otherwise, flush(quotient))


def softmax(scores: Value, otherwise: Value = 0.0) -> Value:
    """normalize(exp(scores)) without overflow; if every score is minus infinity, `otherwise`."""
    top = largest(scores)
    return normalize(exp(scores - where(top > -INFINITY, top, 0.0)), otherwise)


def cumulative(vector: Value) -> Value:
    """At each label, the sum up to and including it."""
    vector = _vector(vector)
    for doubling in range((len(vector) - 1).bit_length()):
        vector = vector + vector.shift(1 << doubling)
    return vector


def pick(weights: Value, uniform: Value) -> Value:
    """A label with probability proportional to its weight, given a uniform number such as `node.random()`."""
    # Sums by doubling can rise by a rounding error at a label of weight 0, which must never be picked.
    reached = where(weights > 0, cumulative(weights), -1.0)
    return first(reached >= uniform * largest(reached))
