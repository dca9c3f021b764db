"""A table from the hashes of keys to the views that hold them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.polyhedra.keys import Hashes
from relaxmpi.model.graph import Ids
from relaxmpi.vector.native import native

Counts = NDArray[np.int32]
_COMMON = 16  # a key that one view in so many holds also gets a count for every view, which is quicker to add


@native
def _tally(
    hashes: Hashes, spans: Ids, postings: Counts, common: NDArray[np.int16], keys: Hashes, each: int, votes: Counts
) -> None:
    """Adds to each view that holds a key the lesser of the two counts, or with `each` the query's count."""
    count = 0
    for query in range(len(keys)):
        count += 1
        if query + 1 < len(keys) and keys[query + 1] == keys[query]:
            continue
        low, high, asked, scale = 0, len(hashes), np.int32(count), np.int32(count if each else 1)
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if hashes[middle] < keys[query] else (low, middle)
        count = 0
        if low == len(hashes) or hashes[low] != keys[query]:
            continue
        if spans[low, 1] >= 0:
            row = common[spans[low, 1]]
            for view in range(len(row)):
                votes[view] += min(asked, np.int32(row[view] * scale))
        else:
            for place in range(spans[low, 0], spans[low + 1, 0]):
                votes[np.uint32(postings[place, 0])] += min(asked, postings[place, 1] * scale)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows (view, count) in the order of their keys' hashes."""

    hashes: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    postings: Counts = field(default_factory=lambda: np.zeros((0, 2), np.int32))

    def extended(self, keys: Sequence[Hashes], first_view: int) -> Table:
        hashes = np.concatenate([self.hashes[:0], *keys])
        views = np.repeat(np.arange(len(keys)) + first_view, [len(own) for own in keys])
        order = np.argsort(hashes, kind="stable")
        hashes, views = hashes[order], views[order]
        starts = np.flatnonzero((np.diff(views, prepend=-1) != 0) | (hashes != np.roll(hashes, 1)))
        rows = np.column_stack([views[starts], np.diff(starts, append=len(views))]).astype(np.int32)
        places = self.hashes.searchsorted(hashes[starts], "right")
        return Table(np.insert(self.hashes, places, hashes[starts]), np.insert(self.postings, places, rows, axis=0))

    @cached_property
    def _lookup(self) -> tuple[Hashes, Ids, Counts, NDArray[np.int16]]:
        """The distinct hashes; for each its first posting and any row of the common keys; and those two arrays."""
        starts = np.flatnonzero(np.append(True, self.hashes[1:] != self.hashes[:-1]))[: len(self.hashes)]
        spans = np.column_stack([np.append(starts, len(self.hashes)), np.full(len(starts) + 1, -1)])
        views = int(self.postings[:, 0].max(initial=-1)) + 1
        frequent = np.flatnonzero(np.diff(spans[:, 0]) > max(4, views // _COMMON))
        common = np.zeros((len(frequent), views), np.int16)
        for row, key in enumerate(frequent):
            holders, counts = self.postings[spans[key, 0] : spans[key + 1, 0]].T
            spans[key, 1], common[row, holders] = row, counts
        return self.hashes[starts], spans, self.postings, common

    def add_votes(self, keys: Hashes, votes: Counts, each: bool = False) -> None:
        _tally(*self._lookup, np.sort(keys), int(each), votes)
