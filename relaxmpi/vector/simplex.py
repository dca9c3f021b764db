"""The nearest probability vector, found without sorting."""

from __future__ import annotations

from relaxmpi.vector.carry import Carried
from relaxmpi.vector.code import CannotPack, Value
from relaxmpi.vector.ops import largest, maximum, total, where

_PAIRWISE_LABELS = 16  # up to here, comparing all pairs of labels beats a loop of unknown length


def project(vector: Value) -> Value:
    """max(vector - level, 0), at the level that makes it sum to 1. A label at minus infinity gets 0."""
    vector = maximum(vector - largest(vector), -2.0)

    def level_of(kept: Value) -> Value:
        return (total(where(kept, vector, 0.0)) - 1) / total(kept)

    if len(vector) <= _PAIRWISE_LABELS:  # a label stays if less than 1 lies above it
        above = sum(maximum(entry - vector, 0.0) for entry in vector.entries())
        return maximum(vector - level_of(above < 1), 0.0)
    if vector.lanes.group > 1:
        raise CannotPack
    # Michelot's method: the level only rises, and is right once it drops no more labels.
    level, before = Carried(level_of(vector > -1)), Carried(vector.code.lift(-1.0, vector.dtype))
    for _ in vector.code.loop(lambda: level.get() > before.get()):
        before.set(level.get())
        level.set(level_of(vector > level.get()))
    return maximum(vector - before.get(), 0.0)
