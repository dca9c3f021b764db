"""Merges the edges that a file lists more than once, either way round, and leaves out self-loops."""

from __future__ import annotations

from typing import Any

import numpy as np

from relaxmpi.formats.scan import Ints, Reals
from relaxmpi.formats.words import AHEAD, SEED, mixed
from relaxmpi.vector.native import native, prefetch

REPEATS = ("mean", "sum", "max", "first")
_MEAN, _SUM, _MAX, _FIRST = range(4)
_COUNT, _REST, _LEAST, _MOST = range(4)  # what is kept of the later weights of an edge


@native
def _key(pairs: Ints, row: int) -> Any:
    u, v = pairs[np.uint64(row), 0], pairs[np.uint64(row), 1]
    return min(u, v) << 31 | max(u, v)


@native
def _keep_first(pairs: Ints, seed: int, table: Any, places: Any) -> int:
    """Moves each edge's first row up, and gives how many there are. `places` gets each row's new one, or -1.

    A slot of the hash table has a row, plus one, in the bits that number the slots, and more of the hash above them.
    """
    kept, mask = 0, len(table) - 1
    for row in range(len(pairs)):
        prefetch(table, mixed(_key(pairs, min(row + AHEAD, len(pairs) - 1)) ^ seed) >> 32 & mask)
        u, v, key, place = pairs[row, 0], pairs[row, 1], _key(pairs, row), -1
        slot, tag = mixed(key ^ seed) >> 32, mixed(key ^ seed) & 0x7FFFFFFF & ~mask
        while u != v and place < 0:
            entry = np.int64(table[np.uint64(slot & mask)])
            if not entry:
                pairs[np.uint64(kept), 0], pairs[np.uint64(kept), 1], place, kept = u, v, kept, kept + 1
                table[np.uint64(slot & mask)] = tag | kept
            elif entry & ~mask == tag and _key(pairs, (entry & mask) - 1) == key:
                place = (entry & mask) - 1
            slot += 1
        places[row] = place
    return kept


@native
def _merge_weights(weights: Reals, places: Any, way: int, later: Reals) -> int:
    """In place. Gives the number of edges whose weights differ."""
    kept = differing = 0
    for row, place in enumerate(places):
        weight, edge = weights[row], np.uint64(place)
        if place == kept:
            weights[edge], kept = weight, kept + 1
            later[edge, _COUNT], later[edge, _REST], later[edge, _LEAST], later[edge, _MOST] = 0.0, 0.0, weight, weight
        elif place >= 0:
            later[edge, _COUNT], later[edge, _REST] = later[edge, _COUNT] + 1, later[edge, _REST] + weight
            later[edge, _LEAST], later[edge, _MOST] = min(later[edge, _LEAST], weight), max(later[edge, _MOST], weight)
    for place in range(kept):
        differs, total = later[place, _LEAST] != later[place, _MOST], weights[place] + later[place, _REST]
        differing += differs
        if way == _SUM:
            weights[place] = total
        elif differs and way != _FIRST:
            weights[place] = total / (later[place, _COUNT] + 1) if way == _MEAN else later[place, _MOST]
    return differing


def merged(pairs: Ints, weights: Reals | None, repeats: str) -> tuple[Ints, Reals | None, int, int]:
    """The edges and their weights, in the memory given; the number of self-loops, and of edges whose weights differ."""
    table, places = np.zeros(2 << len(pairs).bit_length(), np.int32), np.empty(len(pairs), np.int32)
    kept = _keep_first(pairs, SEED, table, places)
    if kept == len(pairs):
        return pairs, weights, 0, 0
    loops, differing = int(np.count_nonzero(places < 0)), 0
    if weights is None:
        return pairs[:kept], None, loops, 0
    if kept + loops == len(pairs):
        return pairs[:kept], weights[places >= 0], loops, 0
    differing = _merge_weights(weights, places, REPEATS.index(repeats), np.empty((kept, 4)))
    return pairs[:kept], weights[:kept], loops, differing
