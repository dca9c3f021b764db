"""Merges the edges that a file lists more than once, either way round, and leaves out self-loops."""

from __future__ import annotations

from typing import Any

import numpy as np

from relaxmpi.formats.scan import Ints, Reals
from relaxmpi.formats.words import SEED, mixed
from relaxmpi.vector.native import native

REPEATS = ("mean", "sum", "max", "first")
_MEAN, _SUM, _MAX, _FIRST = range(4)
_COUNT, _REST, _LEAST, _MOST = range(4)  # what is kept of the later weights of an edge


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


def merged(pairs: Ints, nodes: int, weights: Reals | None, repeats: str) -> tuple[Ints, Reals | None, int, int]:
    """The edges and their weights, in the memory given; the number of self-loops, and of edges whose weights differ."""
    keys, places = np.empty(len(pairs), np.int64), np.zeros(len(pairs), np.int32)
    node_bits, row_bits = nodes.bit_length(), len(pairs).bit_length()
    layout = node_bits, row_bits, 0 if 2 * node_bits + row_bits <= 64 else SEED | 1
    loops, differing = _sort_keys(pairs, *layout, keys), 0
    keys.sort()  # twice as quick as a hash table
    if not (repeated := _find_repeats(pairs, *layout, keys, places)) and not loops:
        return pairs, weights, 0, 0
    kept = _keep_first(pairs, places)
    if weights is not None and repeated:
        differing = _merge_weights(weights, places, REPEATS.index(repeats), np.empty((kept, 4)))
    if weights is not None:
        weights = weights[:kept] if repeated else weights[places >= 0]
    return pairs[:kept], weights, loops, differing
