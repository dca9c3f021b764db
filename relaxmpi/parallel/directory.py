"""Rows kept by id: each rank is the home of one even range of ids. Everything here is collective."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.parallel.world import World

TURN_ROWS = 1 << 19  # rows that a rank sends at a time, which bounds its buffers


def turns(world: World, count: int, step: int | None = None) -> Iterator[slice]:
    """Slices that cover this rank's `count` rows: as many on every rank, so the last may be empty."""
    step = step or TURN_ROWS
    for start in range(0, world.reduce(count, max), step):
        yield slice(min(start, count), min(start + step, count))


def _by_rank(world: World, ranks: NDArray[Any]) -> list[NDArray[np.intp]]:
    order = np.argsort(ranks.astype(np.min_scalar_type(world.size)), kind="stable")  # narrow keys sort by radix
    return np.split(order, np.cumsum(np.bincount(ranks, minlength=world.size))[:-1])


def route(world: World, ranks: NDArray[Any], *columns: NDArray[Any]) -> list[NDArray[Any]]:
    """Send row i of each column to `ranks[i]`, and return the rows that arrive."""
    if world.size == 1:
        return list(columns)
    arrived = world.alltoall([[column.take(part, axis=0) for column in columns] for part in _by_rank(world, ranks)])
    return [np.concatenate(parts) for parts in zip(*arrived, strict=True)]


class Directory:
    def __init__(self, world: World, total: int) -> None:
        self.world, self.share = world, max(1, -(-total // world.size))
        self.start = min(world.rank * self.share, total)
        self.stop = min(self.start + self.share, total)
        self.count = self.stop - self.start

    def send_home(self, ids: Ids, *columns: NDArray[Any]) -> list[NDArray[Any]]:
        """The places in this rank's range of the ids that arrive, then their columns."""
        arrived, *rest = route(self.world, ids // self.share, ids, *columns)
        return [arrived - self.start, *rest]

    def collect(self, ids: Ids, rows: NDArray[Any]) -> NDArray[Any]:
        """This rank's range of an array whose rows lie anywhere."""
        kept = np.zeros((self.count, *rows.shape[1:]), rows.dtype)
        for turn in turns(self.world, len(ids)):
            places, values = self.send_home(ids[turn], rows[turn])
            kept[places] = values
        return kept

    def look_up(self, kept: NDArray[Any], ids: Ids) -> NDArray[Any]:
        """The rows of `ids`, from an array of which each rank has `kept` its own range."""
        world, flat = self.world, ids.reshape(-1)
        if world.size == 1:
            return kept.take(ids, axis=0)
        found = np.empty((len(flat), *kept.shape[1:]), kept.dtype)
        for turn in turns(world, len(flat)):
            parts = _by_rank(world, flat[turn] // self.share)
            asked = world.alltoall([flat[turn][part] for part in parts])
            replies = world.alltoall([kept.take(wanted - self.start, axis=0) for wanted in asked])
            found[turn][np.concatenate(parts)] = np.concatenate(replies)
        return found.reshape((*ids.shape, *kept.shape[1:]))
