"""What values each form of problem allows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import ArraySource

MAX_LABELS = 4096
MAX_TABLE_ENTRIES = 1 << 31
HUGE = 1e290  # sums of larger costs could overflow
COSTS = (-HUGE, math.inf)
FINITE = (-HUGE, HUGE)
NON_NEGATIVE = (0.0, HUGE)


def real_array(values: Any, what: str) -> NDArray[Any]:
    try:
        array = np.asanyarray(values) if isinstance(values, np.memmap) else np.asarray(values)
    except ValueError:
        raise InputError(f"{what} must be a rectangular array of numbers") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold real numbers, not {array.dtype} values")
    return array


def value_range(
    values: NDArray[Any], limits: tuple[float, float], what: str, place: Callable[[Any], Any] = list
) -> tuple[float, float]:
    """The least and greatest value, after refusing NaN and anything outside `limits`."""
    if not values.size:
        return math.inf, -math.inf
    mapped = ArraySource(values) if isinstance(values, np.memmap) and values.ndim else None
    parts = [values] if mapped is None else map(mapped.read, mapped.slabs())  # slabs do not stay in memory
    ends = np.array([(part.min(), part.max()) for part in parts], np.float64)
    low, high = float(ends.min()), float(ends.max())
    if not limits[0] <= low <= high <= limits[1]:
        wide = values.astype(np.float64)
        where = tuple(np.argwhere(~((wide >= limits[0]) & (wide <= limits[1])))[0].tolist())
        named = {COSTS: "numbers or +inf", FINITE: "finite", NON_NEGATIVE: "finite and 0 or more"}
        allowed = named.get(limits, f"in [{limits[0]:g}, {limits[1]:g}]")
        value = "NaN" if np.isnan(values[where]) else values[where]
        raise InputError(f"{what}{place(where)} is {value}, but the values must be {allowed}")
    return low, high


def node_range(rows: NDArray[Any], form: str, place: Callable[[Any], Any] = list) -> tuple[float, float]:
    """`value_range` for the node array of a problem of this form."""
    if form == "costs":
        return value_range(rows, COSTS, "unary", place)
    if form == "constraints":
        return value_range(rows, (0.0, 1.0), "domains", place)
    low, high = value_range(rows, NON_NEGATIVE, "initial", place)
    if low == 0 and not (possible := rows.any(axis=-1)).all():
        where = tuple(np.argwhere(~possible)[0].tolist())
        raise InputError(f"initial{place(where)} is all zero, but every node needs a possible label")
    return low, high
