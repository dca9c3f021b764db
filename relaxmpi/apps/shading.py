"""Joins regions that only shading separates. Colour classes cut a smooth gradient, such as a sky, into bands."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.agreement import connected_regions

Array = NDArray[Any]
_SHORTEST_RAMP, _RAMPS_PER_SIDE = 10, 40  # pixels, and in a large picture a part of its side
_SHARE_OF_CONTRAST = 0.5  # what stands out most in a picture is an object, however blurred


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


def join_shading(labels: Array, planes: Array) -> Array:
    """Join two regions if their colours differ by a long ramp, and by little beside the contrast between the classes.

    The ramp's length is the difference of their mean colours over the mean step across their border. In each pass,
    every two regions that are each other's softest neighbour join, and take the label of the larger.
    """
    shortest = max(_SHORTEST_RAMP, labels.size**0.5 / _RAMPS_PER_SIDE)
    regions = connected_regions(labels)
    count, flat = int(regions.max()) + 1, regions.reshape(-1)
    totals = np.column_stack([np.bincount(flat), _sums(flat, planes.reshape(len(planes), -1).T, count)])
    classes, leaders = np.empty(count, labels.dtype), np.arange(count)
    classes[flat] = labels.reshape(-1)
    by_class = _sums(classes, totals, int(classes.max()) + 1)[np.unique(classes)]
    means = by_class[:, 1:] / by_class[:, :1]
    contrast = np.linalg.norm(means[:, None] - means, axis=2).max()
    pairs, steps = _borders(*_crossings(regions, planes), count)
    while True:
        gaps = np.diff((totals[pairs, 1:] / totals[pairs, :1]), axis=1)[:, 0]
        along = (steps[:, 1:] * gaps).sum(axis=1) / steps[:, 0]
        ratios = np.abs(along) / np.maximum(np.square(gaps).sum(axis=1), 1e-300)
        soft = np.flatnonzero((ratios * shortest < 1) & (np.linalg.norm(gaps, axis=1) < _SHARE_OF_CONTRAST * contrast))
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
