"""Merges the edges that a file lists more than once, either way round, and leaves out self-loops."""

from __future__ import annotations

from typing import Any

import numpy as np

from relaxmpi.formats.scan import Ints, Reals
from relaxmpi.formats.words import SEED, mixed
from relaxmpi.vector.native import native

REPEATS = ("mean", "sum", "max", "first")
_MEAN, _SUM, _MAX, _FIRST = range(4)


@native
def _key(pairs: Ints, row: int, node_bits: int) -> Any:
    u, v = pairs[np.uint64(row), 0], pairs[np.uint64(row), 1]
    return min(u, v) << node_bits | max(u, v)


@native
def _sort_keys(pairs: Ints, node_bits: int, row_bits: int, seed: int, keys: Ints) -> int:
    """Each edge above its row; or a hash of it, if there is a seed. Gives the number of self-loops."""
    loops = 0
    for row in range(len(pairs)):
        key = _key(pairs, row, node_bits)
        keys[row] = (mixed(key ^ seed) >> row_bits if seed else key) << row_bits | row
        loops += pairs[row, 0] == pairs[row, 1]
    return loops


@native
def _find_repeats(pairs: Ints, node_bits: int, row_bits: int, seed: int, keys: Ints, places: Any) -> int:
    """From the sorted keys, `places` gets for each repeat one more than the row that it repeats."""
    start, repeats, mask = 0, 0, (1 << row_bits) - 1
    for at in range(1, len(keys)):
        if (keys[at] ^ keys[at - 1]) >> row_bits == 0:
            first, row = np.uint64(start), keys[at] & mask
            while seed and _key(pairs, keys[first] & mask, node_bits) != _key(pairs, row, node_bits):
                first += np.uint64(1)
            if keys[first] != keys[at]:
                places[np.uint64(row)], repeats = (keys[first] & mask) + 1, repeats + 1
        else:
            start = at
    return repeats


@native
def _keep_first(pairs: Ints, places: Any) -> int:
    """Moves each edge's first row up, and gives how many there are.

    `places` gets for such a row its new one, for a self-loop -1, and for a repeat of row r, -2 - r.
    """
    kept = 0
    for row in range(len(pairs)):
        u, v, earlier = pairs[row, 0], pairs[row, 1], places[row]
        pairs[np.uint64(kept), 0], pairs[np.uint64(kept), 1] = u, v
        first = (u != v) & (earlier == 0)
        places[row], kept = first * (kept + 1) - (u != v) * earlier - 1, kept + first
    return kept


@native
def _merge_weights(weights: Reals, places: Any, way: int, rest: Reals, counts: Any, differs: Any) -> None:
    """In place. `rest` gathers an edge's later weights."""
    kept = 0
    for row, place in enumerate(places):
        weight, edge = weights[row], np.uint64(place if place >= -1 else places[-2 - place])
        if place == kept:
            weights[edge], rest[edge], counts[edge], kept = weight, weight if way == _MAX else 0.0, 1, kept + 1
        elif place != -1:
            rest[edge] = max(rest[edge], weight) if way == _MAX else rest[edge] + weight
            counts[edge] += 1
            differs[edge] |= weight != weights[edge]
    for place in range(kept):
        total = weights[place] + rest[place]
        if way == _SUM:
            weights[place] = total
        elif differs[place] and way != _FIRST:
            weights[place] = total / counts[place] if way == _MEAN else rest[place]


def merged(pairs: Ints, nodes: int, weights: Reals | None, repeats: str) -> tuple[Ints, Reals | None, int, int]:
    """The edges and their weights, in the memory given; the number of self-loops, and of edges whose weights differ."""
    keys, places = np.empty(len(pairs), np.int64), np.zeros(len(pairs), np.int32)
    node_bits, row_bits = nodes.bit_length(), len(pairs).bit_length()
    layout = node_bits, row_bits, 0 if 2 * node_bits + row_bits <= 64 else SEED | 1
    loops = _sort_keys(pairs, *layout, keys)
    keys.sort()  # twice as quick as a hash table
    if not (repeated := _find_repeats(pairs, *layout, keys, places)) and not loops:
        return pairs, weights, 0, 0
    kept = _keep_first(pairs, places)
    if weights is None or not repeated:
        return pairs[:kept], None if weights is None else weights[places >= 0], loops, 0
    differs = np.zeros(kept, bool)
    _merge_weights(weights, places, REPEATS.index(repeats), np.empty(kept), np.empty(kept, np.int32), differs)
    return pairs[:kept], weights[:kept], loops, int(np.count_nonzero(differs))
