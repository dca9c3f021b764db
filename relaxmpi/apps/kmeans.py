"""k-means. A library's takes longer to import than a picture takes to segment."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.vector.native import native

Array = NDArray[Any]
_ITERATIONS = 15  # the most
_CHUNK = 1024  # points at a time, which stay in cache


@native
def _assign(planes: Array, centres: Array, squares: Array, least: Array, labels: Array) -> None:
    """`least` gets the squared distances to the nearest centres. `squares` is room for a chunk."""
    for start in range(0, len(labels), _CHUNK):
        count, nearest, own = min(_CHUNK, len(labels) - start), least[start:], labels[start:]
        for k in range(len(centres)):
            for axis in range(len(planes)):
                values, middle = planes[axis, start:], centres[k, axis]
                for point in range(count):
                    squares[point] = (values[point] - middle) ** 2 + (squares[point] if axis else np.float32(0))
            for point in range(count):
                better = (k == 0) | (squares[point] < nearest[point])
                nearest[point], own[point] = squares[point] if better else nearest[point], k if better else own[point]


@native
def _move(planes: Array, labels: Array, before: Array, sums: Array) -> int:
    """Keeps each centre's sums, with its count last, for the points that have changed; and counts those."""
    moved = 0
    for point in range(len(labels)):
        if labels[point] != before[point]:
            for axis in range(len(planes) + 1):
                value = planes[axis, point] if axis < len(planes) else 1.0
                sums[labels[point], axis] += value
                sums[before[point], axis] -= value
            before[point], moved = labels[point], moved + 1
    return moved


def _nearest(planes: Array, centres: Array) -> tuple[NDArray[np.uint8], Array]:
    labels, least = np.empty(planes.shape[1], np.uint8), np.empty(planes.shape[1], np.float32)
    _assign(planes, np.ascontiguousarray(centres, np.float32), np.empty(_CHUNK, np.float32), least, labels)
    return labels, least


def nearest_centres(planes: Array, centres: Array) -> NDArray[np.uint8]:
    """For float32 points (axes, n)."""
    unit = np.float32(np.abs(centres).max() or 1)  # the squares of tiny values would vanish
    return _nearest(planes / unit, centres / unit)[0]


def few_distinct(rows: Array, most: int) -> int:
    """How many different rows there are, up to `most`."""
    unseen = np.ones(len(rows), np.bool_)
    for count in range(most):
        if not unseen.any():
            return count
        unseen &= np.any([column != column[unseen.argmax()] for column in rows.T], axis=0)
    return most


def _fitted(planes: Array, count: int, rng: np.random.Generator) -> tuple[float, Array]:
    """From the start of Arthur and Vassilvitskii: the sum of squares, and the centres."""
    chosen = [rng.integers(planes.shape[1])]
    while len(chosen) < count and (reach := _nearest(planes, planes.T[chosen])[1].cumsum(dtype=np.float64))[-1]:
        chosen.append(reach.searchsorted(rng.uniform() * reach[-1]))
    centres, before = planes.T[chosen], np.full(planes.shape[1], len(chosen), np.uint8)
    sums = np.zeros((len(chosen) + 1, len(planes) + 1))  # the last row is for no centre yet
    for _ in range(_ITERATIONS):
        labels, least = _nearest(planes, centres)
        if not _move(planes, labels, before, sums):
            break
        np.divide(sums[:-1, :-1], sums[:-1, -1:], out=centres, where=sums[:-1, -1:] > 0)
    return float(least.sum(dtype=np.float64)), centres


def kmeans(rows: Array, count: int, rng: np.random.Generator, starts: int) -> Array:
    """The centres of the best of several starts: `count` of them, or fewer if the rows are so few."""
    origin, unit = rows[0], float(np.ptp(rows - rows[0])) or 1.0
    planes = ((rows - origin) / unit).T.astype(np.float32, order="C")
    centres = min((_fitted(planes, count, rng) for _ in range(starts)), key=lambda fit: fit[0])[1]
    return np.asarray(origin + unit * centres.astype(np.float64))
