"""Notices that a run has come back to an earlier state."""

from __future__ import annotations

import math
import operator

import numpy as np

from relaxmpi.engine import fields
from relaxmpi.engine.machine import Machine
from relaxmpi.model.sources import block_ids
from relaxmpi.rules.rule import Row
from relaxmpi.vector.keyed import keyed_bits

_SLAB = 1 << 14  # rows hashed at a time


class Cycles:
    """A state is hashed only when its measurements have been seen before, so other runs pay nothing."""

    def __init__(self) -> None:
        self.measured: set[int] = set()
        self.states: dict[int, int] = {}  # the round at which each hash was seen
        self.period: int | None = None  # a multiple of the true one, where not every round is measured
        self.rows_seen = 0

    def closed(self, rows: list[Row], machine: Machine, now: int) -> bool:
        """Collective. Whether the state at round `now`, that of the last row or the next, has been seen before."""
        self.measured.update(map(_signature, rows[self.rows_seen : -1]))
        self.rows_seen = len(rows) - 1
        if _signature(rows[-1]) not in self.measured:
            return False
        state = state_hash(machine)
        self.period = now - self.states.setdefault(state, now) or None
        return self.period is not None


def _signature(row: Row) -> int:
    return hash(tuple(sorted((name, value) for name, value in row.items() if name != "round")))


def state_hash(machine: Machine) -> int:
    """Collective. Keyed by global ids, so that a checkpoint's hashes hold on any ranks."""
    state = 0
    for number, make in enumerate(fields.export(machine, copy=False).values()):
        piece = make()
        ids = block_ids(piece.block, piece.shape).reshape(-1)
        rows = piece.rows.reshape(len(ids), math.prod(piece.row))
        for start in range(0, len(ids), _SLAB):
            hashes = keyed_bits(number, ids[start : start + _SLAB])
            for column in rows[start : start + _SLAB].T:
                hashes = keyed_bits(hashes, column.view(f"u{column.itemsize}"))
            state ^= int(np.bitwise_xor.reduce(hashes))
    return machine.world.reduce(state, operator.xor)
