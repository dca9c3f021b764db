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
def _hash_rows(pairs: Ints, seed: int, mask: int, hashes: Ints) -> int:
    """The bits of `mask` hold the row. Gives the number of self-loops."""
    loops = 0
    for row in range(len(pairs)):
        hashes[row] = mixed(_key(pairs, row) ^ seed) & ~mask | row
        loops += pairs[row, 0] == pairs[row, 1]
    return loops


@native
def _find_repeats(pairs: Ints, hashes: Ints, mask: int, places: Any) -> int:
    """From the sorted hashes, `places` gets for each repeat one more than the row that it repeats."""
    start = repeats = 0
    for at in range(1, len(hashes)):
        if (hashes[at] ^ hashes[at - 1]) & ~mask:
            start = at
            continue
        prefetch(pairs, hashes[min(at + AHEAD, len(hashes) - 1)] & mask)
        prefetch(pairs, hashes[min(at + AHEAD - 1, len(hashes) - 1)] & mask)
        first, row = start, hashes[at] & mask
        while _key(pairs, hashes[first] & mask) != _key(pairs, row):
            first += 1
        if first < at:
            places[row], repeats = (hashes[first] & mask) + 1, repeats + 1
    return repeats


@native
def _keep_first(pairs: Ints, places: Any) -> int:
    """Moves each edge's first row up, and gives how many there are. `places` gets each row's new one, or -1."""
    kept = 0
    for row in range(len(pairs)):
        u, v, earlier = pairs[row, 0], pairs[row, 1], places[row]
        pairs[np.uint64(kept), 0], pairs[np.uint64(kept), 1], places[row] = u, v, kept if u != v else -1
        places[row] = places[np.uint64(earlier - 1 if earlier else row)]
        kept += (u != v) & (earlier == 0)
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
    hashes, places = np.empty(len(pairs), np.int64), np.zeros(len(pairs), np.int32)
    mask = (1 << len(pairs).bit_length()) - 1
    loops, differing = _hash_rows(pairs, SEED, mask, hashes), 0
    hashes.sort()  # twice as quick as a hash table
    if not (repeated := _find_repeats(pairs, hashes, mask, places)) and not loops:
        return pairs, weights, 0, 0
    kept = _keep_first(pairs, places)
    if weights is not None and repeated:
        differing = _merge_weights(weights, places, REPEATS.index(repeats), np.empty((kept, 4)))
    if weights is not None:
        weights = weights[:kept] if repeated else weights[places >= 0]
    return pairs[:kept], weights, loops, differing
