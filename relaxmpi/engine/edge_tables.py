"""A table per edge, laid out by slot a few edges at a time, so that the work stays in the cache."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.sources import ArraySource
from relaxmpi.model.tables import Pair
from relaxmpi.parallel.layout import Layout
from relaxmpi.vector.code import DType
from relaxmpi.vector.kernel import aligned_zeros
from relaxmpi.vector.sets import pack_sets, set_storage

_ENTRIES = 1 << 16  # laid out at a time
_RELEASED_EVERY = 64  # of those parts, the pages read from a file


def _places(labels: int, with_reverse: bool) -> NDArray[np.int64]:
    """Where each stored entry is in an edge's table, which its reverse follows."""
    given = np.arange(labels**2).reshape(labels, labels)
    return np.array([given.T, given.T + labels**2 if with_reverse else given])


def tables_by_slot(pair: Pair, layout: Layout, dtype: DType | None) -> NDArray[Any]:
    """Each edge's table as its two ends see it, by columns. Without a `dtype`, each column is a set."""
    m, (slots, edges, _) = pair.values.shape[-1], layout.edge_slots()
    sources = [ArraySource(tables) for tables in (pair.values, pair.reverse) if tables is not None]
    places, (word, words) = _places(m, pair.reverse is not None), set_storage(m)
    if dtype is None:
        places = np.pad(places, [(0, 0), (0, 0), (0, 8 * word.itemsize * words - m)])
    labels = pack_sets(np.ones(m, np.bool_))  # masks that padding
    stored = aligned_zeros((layout.local_edges, 2, m, words if dtype is None else m), word if dtype is None else dtype)
    step = max(1, _ENTRIES // m**2)
    for number, start in enumerate(range(0, len(edges), step)):
        part = slice(start, start + step)
        given = np.hstack([source.rows(edges[part]).reshape(-1, m**2) for source in sources])
        both = given.take(places, axis=1, mode="clip")
        stored[slots[part]] = pack_sets(both) & labels if dtype is None else both
        for source in sources if number % _RELEASED_EVERY == 0 else ():
            source.release()
    return stored
