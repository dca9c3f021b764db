"""Connected groups, the regions of a picture's labels, and sums over the borders between regions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Ids
from relaxmpi.parallel.spanning import leader
from relaxmpi.vector.native import native


@native
def _join(first: Ids, second: Ids, parents: Ids) -> None:
    """Union-find in which a parent is always the lower number, so that one last pass can number the roots."""
    for link in range(len(first)):
        a, b = leader(parents, np.int64(first[link])), leader(parents, np.int64(second[link]))
        parents[max(a, b)] = min(a, b)
    count = 0
    for member in range(len(parents)):
        is_root = parents[member] == member
        parents[member] = count if is_root else parents[parents[member]]
        count += is_root


def groups(count: int, first: Ids, second: Ids) -> Ids:
    """The connected component of each of `count` things, numbered in the order of their lowest members."""
    numbers = np.arange(count)
    _join(np.ascontiguousarray(first), np.ascontiguousarray(second), numbers)
    return numbers


def runs_and_regions(labels: NDArray[Any]) -> tuple[Ids, Ids]:
    """Where each run of one label along a row starts, with the size last; and the 4-connected region of each run."""
    begins = np.ones(labels.shape, np.bool_)
    np.not_equal(labels[:, 1:], labels[:, :-1], out=begins[:, 1:])
    starts = np.append(np.flatnonzero(begins), labels.size)
    meetings = np.flatnonzero((labels[1:] == labels[:-1]) & (begins[1:] | begins[:-1]))
    above, below = (starts.searchsorted(meetings + step, "right") - 1 for step in (0, labels.shape[1]))
    return starts, groups(len(starts) - 1, above, below)


def regions_of(labels: NDArray[Any]) -> Ids:
    """A number from 0 for each 4-connected region of one label, in the order of their first pixels."""
    starts, regions = runs_and_regions(labels)
    return regions.repeat(np.diff(starts)).reshape(labels.shape)


def cracks(regions: NDArray[Any]) -> tuple[Ids, Ids]:
    """The flat positions of neighbouring pixels that differ: first those side by side, then those above each other."""
    columns = regions.shape[1]
    across, down = np.flatnonzero(regions[:, 1:] != regions[:, :-1]), np.flatnonzero(regions[1:] != regions[:-1])
    across += across // max(columns - 1, 1)
    return np.concatenate([across, down]), np.concatenate([across + 1, down + columns])


def sums_by(numbers: NDArray[Any], rows: NDArray[Any], count: int) -> NDArray[np.float64]:
    """(count, columns): the sum of the rows that have each number."""
    return np.column_stack([np.bincount(numbers, column, count) for column in rows.T]).astype(np.float64, copy=False)


def border_sums(first: Ids, second: Ids, count: int, rows: NDArray[Any]) -> tuple[Ids, Ids, NDArray[np.float64]]:
    """The distinct pairs of two of `count` regions, the lower first, and the sums of `rows` over each.

    A row is a length, and then any steps from the first region to the second, which change sign with the order.
    """
    apart = np.flatnonzero(first != second)
    first, second, rows = first[apart], second[apart], rows[apart]
    rows[:, 1:] *= np.sign(second - first)[:, None]
    keys, numbers = np.unique(np.minimum(first, second) * count + np.maximum(first, second), return_inverse=True)
    return keys // count, keys % count, sums_by(numbers, rows, len(keys))
