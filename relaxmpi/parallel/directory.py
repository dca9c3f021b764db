"""Rows kept by id: each rank is the home of one even range of ids. Everything here is collective."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.parallel.indexing import narrow_type, taken
from relaxmpi.parallel.world import World
from relaxmpi.vector.native import native

TURN_ROWS = 1 << 19  # rows that a rank sends at a time, which bounds its buffers


def turns(world: World, count: int, step: int | None = None) -> Iterator[slice]:
    """Slices that cover this rank's `count` rows: as many on every rank, so the last may be empty."""
    step = step or TURN_ROWS
    for start in range(0, world.reduce(count, max), step):
        yield slice(min(start, count), min(start + step, count))


@native
def _sort_by_rank(ranks: NDArray[np.uint32], counts: Ids, cursors: Ids, order: Ids) -> None:
    for rank in ranks:
        counts[rank] += 1
    for rank in range(1, len(counts)):
        cursors[rank] = cursors[rank - 1] + counts[rank - 1]
    for row in range(len(ranks)):
        order[cursors[ranks[row]]] = row
        cursors[ranks[row]] += 1


class _Routes:
    """Row i goes to `ranks[i]`."""

    def __init__(self, world: World, ranks: NDArray[Any]) -> None:
        self.world, self.order = world, np.empty(len(ranks), np.int64)
        self.sent, cursors = np.zeros((2, world.size), np.int64)
        _sort_by_rank(ranks.astype(np.uint32), self.sent, cursors, self.order)
        self.received = world.swap_counts(self.sent)

    def there(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self.world.swap_rows(taken(rows, self.order), self.sent, self.received)

    def back(self, replies: NDArray[Any], into: NDArray[Any]) -> None:
        into[self.order] = self.world.swap_rows(replies, self.received, self.sent)


def route(world: World, ranks: NDArray[Any], *columns: NDArray[Any]) -> list[NDArray[Any]]:
    """Send row i of each column to `ranks[i]`, and return the rows that arrive. A column has one type on all ranks."""
    return list(columns if world.size == 1 else map(_Routes(world, ranks).there, columns))


class Directory:
    def __init__(self, world: World, total: int) -> None:
        self.world, self.share = world, max(1, -(-total // world.size))
        self.start = min(world.rank * self.share, total)
        self.stop = min(self.start + self.share, total)
        self.count, self.id_type = self.stop - self.start, narrow_type(total)

    def send_home(self, ids: Ids, *columns: NDArray[Any]) -> list[NDArray[Any]]:
        """The places in this rank's range of the ids that arrive, then their columns."""
        if self.world.size == 1:
            return [ids, *columns]
        ids = ids.astype(self.id_type, copy=False)
        places, *rest = route(self.world, ids // self.share, ids, *columns)
        places -= self.start
        return [places, *rest]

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
            return taken(kept, ids)
        found = np.empty((len(flat), *kept.shape[1:]), kept.dtype)
        for turn in turns(world, len(flat)):
            wanted = flat[turn].astype(self.id_type, copy=False)
            routes = _Routes(world, wanted // self.share)
            routes.back(taken(kept, routes.there(wanted) - self.start), found[turn])
        return found.reshape((*ids.shape, *kept.shape[1:]))
