"""NumPy's spellings, and Python's `**` and `@`, for the values of a rule. `Operators` looks them up here."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from relaxmpi.vector import ops
from relaxmpi.vector.code import Operators, Value
from relaxmpi.vector.labels import Vector, constant_like

_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: getattr(ops, name) for name in ("exp", "log", "sqrt", "floor", "maximum", "minimum")},
    **{name: getattr(ops, name) for name in ("where", "clip", "argmax", "argmin")},
    "sum": ops.total,
    "max": ops.largest,
    "min": ops.smallest,
    "dot": lambda left, right: left @ right,
    "absolute": abs,
    "negative": lambda value: -value,
    "square": lambda value: value * value,
}
_OPERATORS = {  # the method of the left operand, and that of the right
    **{
        ufunc: (f"__{name}__", f"__r{name}__")
        for ufunc, name in {
            "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv",
            "remainder": "mod", "power": "pow", "matmul": "matmul", "bitwise_and": "and", "bitwise_or": "or",
            "bitwise_xor": "xor", "left_shift": "lshift", "right_shift": "rshift",
        }.items()
    },
    "less": ("__lt__", "__gt__"), "less_equal": ("__le__", "__ge__"), "equal": ("__eq__", "__eq__"),
    "greater": ("__gt__", "__lt__"), "greater_equal": ("__ge__", "__le__"), "not_equal": ("__ne__", "__ne__"),
}  # fmt: skip


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Value:
    name = ufunc.__name__
    inputs = tuple(value[()] if isinstance(value, np.ndarray) else value for value in inputs)
    if method == "__call__" and not keywords and name in _OPERATORS:
        left, right = inputs
        own = isinstance(left, Operators)
        return getattr(left if own else right, _OPERATORS[name][not own])(right if own else left)
    return apply_function(name if method == "__call__" else f"{name}.{method}", inputs, keywords)


def apply_function(name: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Value:
    if keywords or name not in _FUNCTIONS:
        raise TypeError(f"np.{name} does not work on a rule's values like this: use the functions of relaxmpi.ops")
    return _FUNCTIONS[name](*inputs)


def power(base: Value, exponent: Value) -> Value:
    if isinstance(exponent, int | float) and exponent in range(1, 17):  # by products, as the base may be negative
        return reduce(lambda product, _: base * product, range(int(exponent) - 1), base)
    return ops.where(exponent == 0, 1.0, ops.exp(exponent * ops.log(base)))


def matrix_product(left: Value, right: Value) -> Value:
    """Of two vectors, or of a vector and a fixed matrix."""
    vector, other = (right, left) if isinstance(right, Vector) else (left, right)
    if not isinstance(vector, Vector):
        raise TypeError("@ needs a label vector")
    if isinstance(other, Vector) or np.ndim(other) == 1:
        return ops.total(vector * other)
    if np.shape(other) != (len(vector), len(vector)):
        raise TypeError(f"a matrix beside {len(vector)} labels must be square of that size, not {np.shape(other)}")
    rows = np.transpose(other) if vector is right else np.asarray(other)
    return sum(constant_like(vector, row) * entry for row, entry in zip(rows, vector.entries(), strict=True))
