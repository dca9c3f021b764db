"""Asks for rows before a kernel needs them, where the processor cannot see them coming. No result depends on it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.lists import ListWiring
from relaxmpi.rules.site import Build
from relaxmpi.vector.batches import Rows
from relaxmpi.vector.code import Array, Code, Value
from relaxmpi.vector.lanes import Lanes
from relaxmpi.vector.ops import where

_LINE = 64  # bytes
_MOST_CHUNKS = 4  # along a longer vector the processor fetches by itself
_MOST_LINES = 8
_PORTS_AHEAD = 96
_NEAR_BYTES = 512 << 10  # rows within this distance of a node are in its core's own cache
_SAMPLE = 256


def hints(layout: Layout) -> dict[str, int]:
    """Kernel arguments: the number of ports, and how many rows away neighbours tend to be."""
    if not isinstance(layout.wiring, ListWiring):
        return {}
    neighbors, starts = layout.arguments["neighbors"], layout.arguments["port_starts"]
    ports = np.arange(0, len(neighbors), len(neighbors) // _SAMPLE | 1)
    distances = np.sort(abs(np.searchsorted(starts, ports) - neighbors[ports]))
    reach = int(distances[len(ports) * 7 // 8]) if len(ports) else 0
    return {"port_count": len(neighbors), "reach": reach}


def _vectors(code: Code, lanes: Lanes, fields: Iterable[str]) -> list[Array]:
    """Those of `fields` that hold a vector per node."""
    names = sorted(code.arguments.keys() & fields)
    arrays = {name: code.arguments[name] for name in names if not name.endswith("messages")}
    return [code[name] for name, a in arrays.items() if a.dtype.kind == "f" and a.shape[-1:] == (lanes.labels,)]


def span(array: Array, start: Value, elements: int) -> None:
    for element in range(0, elements, _LINE // array.dtype.itemsize):
        array.code.prefetch(array, start + element)


def is_short(lanes: Lanes) -> bool:
    return lanes.chunks <= _MOST_CHUNKS


def rows(code: Code, lanes: Lanes, fields: Iterable[str], first: Value, count: int) -> None:
    for array in _vectors(code, lanes, fields) if is_short(lanes) else ():
        span(array, first * lanes.labels, count * lanes.labels)


def for_batch(code: Code, lanes: Lanes, first: Value, own: Value, ahead: Value) -> Rows:
    """What the batch at row `first` will write and read of its `own` inputs, and what a later one will hear."""
    written, heard = (_vectors(code, lanes, (prefix + field for field in code.heard)) for prefix in ("next.", ""))
    inputs = _vectors(code, lanes, {"unary"}.intersection(code.touched))
    return [(a, row) for arrays, row in ((written, first), (inputs, own), (heard, first + ahead)) for a in arrays]


@contextmanager
def behind_ports(code: Code, build: Build, ports: list[Value]) -> Iterator[None]:
    """Around the work on some ports of adjacency lists: fetches the same arrays' rows for ports further on."""
    mark = len(code.touched)
    yield
    by_end = {"messages", "next.messages"} | ({"tables"} if build.table.scope == "edge" else set())
    touched = {*code.touched[mark:]}
    by_node = {"offers"} if "offers" in touched else code.heard
    for name in sorted(touched & (by_end | by_node)) if code.compiles else ():
        elements = math.prod(code.arguments[name].shape[2 if name == "tables" else 1 :])
        # A mesh's neighbours are close by, and fetching them only costs time. Its rows by edge are too many for that.
        near = -1 if name in by_end else _NEAR_BYTES // (elements * code[name].dtype.itemsize)
        bound = code.once(("ports ahead", near), partial(_bound, code, near, build.backward))
        for _ in code.when(ports[0] >= bound if build.backward else ports[-1] < bound):
            for port in ports:
                later = port - _PORTS_AHEAD if build.backward else port + _PORTS_AHEAD
                number = code["ends" if name in by_end else "neighbors"].index(later)
                shared = name.endswith("messages") and build.messages == "edge"
                _one_row(code[name], number >> 1 if shared else number, elements)


def _bound(code: Code, near: int, backward: bool) -> Value:
    """Where looking ahead ends: before the lists do, or at once if neighbours are within `near` rows."""
    count = code["port_count"]
    spanned = where(code["reach"] > near, count - _PORTS_AHEAD, 0)
    return count - spanned if backward else spanned


def _one_row(array: Array, number: Value, elements: int) -> None:
    size = elements * array.dtype.itemsize
    span(array, number * elements, min(elements, _MOST_LINES * _LINE // array.dtype.itemsize))
    if size % _LINE and _LINE % size:  # it may straddle a line
        array.code.prefetch(array, number * elements + elements - 1)
