"""Which processors and edges fail and when, and which processors fire in a round."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.hardware.draws import draw
from relaxmpi.hardware.links import GROUP, run_kernel
from relaxmpi.hardware.machine import NEVER, Hardware
from relaxmpi.hardware.node import FIRES, FROZEN, IDLE, PINNED
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Ids
from relaxmpi.vector.code import FLOAT64, Code
from relaxmpi.vector.kernel import Arguments
from relaxmpi.vector.ops import where


def check_named(hardware: Hardware, fault: str, count: int, what: str) -> None:
    named = getattr(hardware, fault)
    if isinstance(named, np.ndarray) and named.max(initial=-1) >= count:
        raise InputError(f"{fault} names {what} {named.max()}, but they run from 0 to {count - 1}")


def fails_from(hardware: Hardware, fault: str, ids: Ids, seed: int) -> NDArray[np.int32]:
    """The round from which each of these processors or edges has the fault, or NEVER."""
    given, start = getattr(hardware, fault), getattr(hardware, f"{fault}_from")
    if not hardware.has(fault):
        return np.broadcast_to(np.int32(NEVER), ids.shape)
    if not isinstance(given, np.ndarray):
        return np.where(draw(seed, fault, ids) < given, start, NEVER).astype(np.int32)
    start = np.broadcast_to(start, given.shape)
    order = np.lexsort((start, given))
    found = order[np.searchsorted(given[order], ids).clip(max=len(given) - 1)]
    return np.where(given[found] == ids, start[found], NEVER).astype(np.int32)


class Firing:
    """Sets the status of every node row at the start of a round, and counts its firings."""

    def __init__(self, hardware: Hardware, processors: Ids, faults: dict[str, NDArray[Any]], seed: int) -> None:
        self.arguments, rows = Arguments(), len(processors)
        by_row: dict[str, Any] = {
            "processors": processors,
            "status": np.zeros(rows, np.uint8),
            "firings": np.zeros(rows, np.uint32),
        }
        by_row |= {fault: faults[fault] for fault in ("dead", "stuck") if hardware.has(fault)}
        self.arguments.update({name: np.pad(column, (0, -rows % GROUP)) for name, column in by_row.items()})
        self.arguments.update(
            {"rows": rows, "seed": seed, "stuck_as": FROZEN if hardware.stuck_label is None else PINNED}
        )
        if hardware.activity < 1:
            self.arguments["activity"] = hardware.activity
        self.status, self.firings = (self.arguments[name][:rows] for name in ("status", "firings"))

    def begin(self, number: int) -> None:
        self.arguments["round"] = number
        run_kernel(_fire, None, self.arguments, FLOAT64)


def _fire(code: Code, _: None) -> None:
    byte = np.dtype(np.uint8)
    for row in code.range(0, code["rows"], GROUP):
        status = code.constant(FIRES, byte, GROUP)
        if "activity" in code.arguments:
            chance = draw(code["seed"], "activity", code["round"], code["processors"].load(row, GROUP))
            status = where(chance < code["activity"], status, IDLE)
        for fault, becomes in (("stuck", code["stuck_as"].astype(byte)), ("dead", FROZEN)):
            if fault in code.arguments:
                status = where(code[fault].load(row, GROUP) <= code["round"], becomes, status)
        code["status"].store(row, status)
        code["firings"].store(row, code["firings"].load(row, GROUP) + (status == FIRES))
