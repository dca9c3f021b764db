"""A machine's fields as pieces of arrays in global order, and back: for results and warm starts."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.machine import Machine
from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import Piece
from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.pieces import fetch
from relaxmpi.vector.sets import pack_sets, unpack_sets


def _piece(layout: Layout, space: str, array: NDArray[Any], set_labels: int | None) -> Piece:
    if space == "node":
        rows = layout.own(array)
        return Piece(layout.shape, layout.block, unpack_sets(rows, set_labels) if set_labels else rows)
    return layout.piece(space, array)


def export(machine: Machine, *, copy: bool) -> dict[str, Callable[[], Piece]]:
    """Each piece is worked out when first asked for, without communication. `copy` lets the machine run on."""
    pieces: dict[str, Callable[[], Piece]] = {}
    for name, space in machine.spaces.items():
        array = machine.arguments[name].copy() if copy else machine.arguments[name]
        set_labels = machine.build.labels if name == "state" and machine.rule.state == "set" else None
        pieces[name] = cache(partial(_piece, machine.layout, space, array, set_labels))
    return pieces


def restore(machine: Machine, name: str, piece: Piece) -> None:
    """Collective. Fill a field, ghosts included, from pieces dealt in any way."""
    layout, space, array = machine.layout, machine.spaces[name], machine.arguments[name]
    sets = name == "state" and machine.rule.state == "set"
    expected = (*layout.global_shape(space), *((machine.build.labels,) if sets else array.shape[1:]))
    with machine.world.together():
        if (*piece.shape, *piece.row) != expected:
            raise InputError(
                f"init has {name} of shape {(*piece.shape, *piece.row)}, but this problem needs {expected}"
            )
    if space == "node":
        rows = fetch(machine.world, piece, layout.block)
        layout.own(array)[...] = pack_sets(rows) if sets else rows
        machine.refresh(name)
    elif machine.world.reduce(piece.complete, min):
        layout.fill(space, array, piece.assembled())
    else:
        slots = layout.slots(space)
        array[slots.rows] = fetch(machine.world, piece, slots.ids)


def forget_infinities(machine: Machine) -> None:
    """An infinite message says that a label is impossible, which holds only for the problem that produced it."""
    for name, space in machine.spaces.items():
        if space != "node":
            np.putmask(machine.arguments[name], ~np.isfinite(machine.arguments[name]), 0.0)
