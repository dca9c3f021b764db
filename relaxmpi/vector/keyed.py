"""Random numbers that are a function of their keys (seed, round, global id), and so of no rank or order."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.vector.code import FLOAT32, WORD, DType, Reg, Value

_GOLDEN = 0x9E3779B97F4A7C15


def _word(value: Value) -> Value:
    return value.astype(WORD) if isinstance(value, Reg) else np.asarray(value).astype(np.uint64)


def keyed_bits(*keys: Value) -> Value:
    """64 random bits by SplitMix64's finaliser, absorbing one key at a time. Keys are registers or NumPy arrays."""
    state = _word(0)
    with np.errstate(over="ignore"):
        for key in keys:
            state = _scalar(state) + _scalar((_word(key) + 1) * _GOLDEN)
            state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
            state = (state ^ state >> 27) * 0x94D049BB133111EB
            state = state ^ state >> 31
    return state


def _scalar(value: Value) -> Value:
    return value[()] if isinstance(value, np.ndarray) else value


def unit_interval(bits: Value, dtype: DType) -> Value:
    """Random bits as a uniform number strictly between 0 and 1."""
    kept = 23 if dtype == FLOAT32 else 52
    return ((bits >> 64 - kept).astype(np.dtype(f"i{dtype.itemsize}")).astype(dtype) + 0.5) * 2.0**-kept


def keyed_uniform(*keys: Value) -> NDArray[Any]:
    """Float64 uniforms for NumPy keys, which broadcast against each other."""
    return np.asarray(unit_interval(keyed_bits(*keys), np.dtype(np.float64)))
