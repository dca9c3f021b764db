"""The machine's random choices. Each is a hash of the seed, its purpose, and where and when it is made."""

from __future__ import annotations

import zlib

from relaxmpi.vector.code import FLOAT64, Value
from relaxmpi.vector.keyed import keyed_bits, unit_interval


def draw(seed: Value, purpose: str, *keys: Value) -> Value:
    """Uniform in (0, 1), for registers or NumPy arrays. In a kernel, put the keys that change least first."""
    return unit_interval(keyed_bits(seed, zlib.crc32(purpose.encode()), *keys), FLOAT64)
