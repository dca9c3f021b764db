"""Counting, sorting and looking up by long arrays of ids, without the 64-bit copies that NumPy makes of narrow ones."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from relaxmpi.model.graph import Ids

AHEAD = 16  # steps by which a loop over scattered rows prefetches
_STRETCH = 1 << 15  # ids that NumPy widens at a time, so that they stay in the cache


def narrow_type(limit: int) -> Any:
    """Half the memory, where that leaves room to double any index below `limit`."""
    return np.int32 if limit < 1 << 30 else np.int64


def narrow(indices: NDArray[Any], limit: int) -> NDArray[Any]:
    return indices.astype(narrow_type(limit), copy=False)


def unsigned(*indices: NDArray[Any]) -> list[NDArray[Any]]:
    """Views for native loops, which then do not test every index for a minus sign."""
    return [array.view(np.uint32) if array.dtype == np.int32 else array for array in indices]


def _stretches(length: int) -> list[slice]:
    return [slice(start, start + _STRETCH) for start in range(0, length, _STRETCH)]


def taken(rows: NDArray[Any], ids: NDArray[Any]) -> NDArray[Any]:
    """`rows[ids]`, for ids that are known to be in range."""
    flat = ids.reshape(-1)
    found = np.empty((len(flat), *rows.shape[1:]), rows.dtype)
    for stretch in _stretches(len(flat)):
        rows.take(flat[stretch], axis=0, out=found[stretch], mode="clip")
    return found.reshape(*ids.shape, *rows.shape[1:])


def counts_of(ids: NDArray[Any], limit: int) -> NDArray[Any]:
    """How often each id below `limit` occurs."""
    counts = np.zeros(limit, narrow_type(ids.size))
    np.add.at(counts, ids.reshape(-1), counts.dtype.type(1))
    return counts


def starts_of(counts: NDArray[Any], dtype: DTypeLike = np.int64) -> NDArray[Any]:
    """Where stretches of these lengths start, and the end."""
    starts = np.zeros(len(counts) + 1, dtype)
    np.cumsum(counts, dtype=dtype, out=starts[1:])
    return starts


def inverse(order: NDArray[Any], dtype: DTypeLike = np.int64) -> Ids:
    positions = np.empty(len(order), dtype)
    for stretch in _stretches(len(order)):
        part = order[stretch].astype(np.intp, copy=False)
        positions[part] = np.arange(stretch.start, stretch.start + len(part), dtype=dtype)
    return positions


def stable_order(keys: NDArray[Any]) -> Ids:
    """As a stable argsort, of keys that are 0 or more. Sorting values is several times faster, so they carry places."""
    bits = len(keys).bit_length()
    if keys.itemsize == 1 or int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    packed: Ids = np.left_shift(keys, bits, dtype=np.int64)
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """As np.unique, which hashes and is far slower on many integers. Sorts its argument in place."""
    values.sort()
    return np.asarray(values[np.append(True, values[1:] != values[:-1])[: len(values)]])
