"""Joins regions that only shading separates. Colour classes cut a smooth gradient, such as a sky, into bands."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.agreement import connected_regions

Array = NDArray[Any]


def _sums(groups: Array, rows: Array, count: int) -> Array:
    return np.column_stack([np.bincount(groups, column, count) for column in rows.T])


def _borders(pairs: Array, steps: Array, count: int) -> tuple[Array, Array]:
    """One row per two regions, the lower first. A row of `steps` is a length, then the colour step across."""
    apart = pairs[:, 0] != pairs[:, 1]
    pairs, steps = pairs[apart], steps[apart]
    steps[pairs[:, 0] > pairs[:, 1], 1:] *= -1
    keys, numbers = np.unique(pairs.min(axis=1) * count + pairs.max(axis=1), return_inverse=True)
    return np.column_stack(np.divmod(keys, count)), _sums(numbers, steps, len(keys))


def _crossings(regions: Array, planes: Array) -> tuple[Array, Array]:
    pairs, steps = [], []
    for down, across in ((0, 1), (1, 0)):
        rows, columns = np.nonzero(np.diff(regions, axis=across))
        ends = (rows, columns), (rows + down, columns + across)
        pairs.append(np.column_stack([regions[end] for end in ends]).astype(np.int64))
        steps.append(np.column_stack([np.ones(len(rows)), (planes[:, *ends[1]] - planes[:, *ends[0]]).T]))
    return np.concatenate(pairs), np.concatenate(steps)


def join_shading(labels: Array, planes: Array, sharpness: float) -> Array:
    """Join neighbours while the mean step across their border is under `sharpness` times their colours' difference.

    `planes` is (3, rows, columns). In each pass, every two regions that are each other's softest neighbour join, and
    take the label of the larger.
    """
    regions = connected_regions(labels)
    count, flat = int(regions.max()) + 1, regions.reshape(-1)
    totals = np.column_stack([np.bincount(flat), _sums(flat, planes.reshape(3, -1).T, count)])
    classes, leaders = np.empty(count, labels.dtype), np.arange(count)
    classes[flat] = labels.reshape(-1)
    pairs, steps = _borders(*_crossings(regions, planes), count)
    while True:
        gaps = np.diff((totals[pairs, 1:] / totals[pairs, :1]), axis=1)[:, 0]
        along = (steps[:, 1:] * gaps).sum(axis=1) / steps[:, 0]
        ratios = np.abs(along) / np.maximum(np.square(gaps).sum(axis=1), 1e-30)
        soft = np.flatnonzero(ratios < sharpness)
        if not len(soft):
            return np.asarray(classes[leaders][regions])
        ranked = pairs[soft[np.argsort(ratios[soft], kind="stable")]]
        turns, softest = np.arange(len(ranked))[:, None], np.full(count, len(ranked))
        np.minimum.at(softest, ranked, turns)
        chosen = ranked[(softest[ranked] == turns).all(axis=1)]
        small, large = np.take_along_axis(chosen, np.argsort(totals[chosen, 0], kind="stable"), axis=1).T
        totals[large] += totals[small]
        moves = np.arange(count)
        moves[small] = large
        leaders = moves[leaders]
        pairs, steps = _borders(moves[pairs], steps, count)
