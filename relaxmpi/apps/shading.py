"""Joins regions that only shading separates. Colour classes cut a smooth gradient, such as a sky, into bands."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.patches import border_sums, cracks, runs_and_regions, sums_by

Array = NDArray[Any]
_SHORTEST_RAMP, _RAMPS_PER_SIDE = 10, 40  # pixels, and in a large picture a part of its side
_SHARE_OF_CONTRAST = 0.5  # what stands out most in a picture is an object, however blurred


def _borders(pairs: Array, steps: Array, count: int) -> tuple[Array, Array]:
    first, second, sums = border_sums(pairs[:, 0], pairs[:, 1], count, steps)
    return np.column_stack([first, second]), sums


def join_shading(labels: Array, planes: Array) -> Array:
    """Join two regions if their colours differ by a long ramp, and by little beside the contrast between the classes.

    The ramp's length is the difference of their mean colours over the mean step across their border. In each pass,
    every two regions that are each other's softest neighbour join, and take the label of the larger.
    """
    shortest = max(_SHORTEST_RAMP, labels.size**0.5 / _RAMPS_PER_SIDE)
    (starts, regions), colors = runs_and_regions(labels), planes.reshape(len(planes), -1)
    count, lengths = int(regions.max()) + 1, np.diff(starts)
    by_run = np.add.reduceat(colors, starts[:-1], axis=1, dtype=np.float64)
    totals = sums_by(regions, np.column_stack([lengths, by_run.T]), count)
    classes, leaders = np.empty(count, labels.dtype), np.arange(count)
    classes[regions] = labels.take(starts[:-1])
    by_class = sums_by(classes, totals, 0)
    by_class = by_class[by_class[:, 0] > 0]
    means = by_class[:, 1:] / by_class[:, :1]
    contrast = np.linalg.norm(means[:, None] - means, axis=2).max()
    ends = cracks(labels)
    steps = np.column_stack([np.ones(len(ends[0])), (colors[:, ends[1]] - colors[:, ends[0]]).T])
    pairs, steps = _borders(regions[starts.searchsorted(ends, "right").T - 1], steps, count)
    while True:
        gaps = np.diff((totals[pairs, 1:] / totals[pairs, :1]), axis=1)[:, 0]
        along = (steps[:, 1:] * gaps).sum(axis=1) / steps[:, 0]
        ratios = np.abs(along) / np.maximum(np.square(gaps).sum(axis=1), 1e-300)
        soft = np.flatnonzero((ratios * shortest < 1) & (np.linalg.norm(gaps, axis=1) < _SHARE_OF_CONTRAST * contrast))
        if not len(soft):
            return np.asarray(classes[leaders][regions].repeat(lengths).reshape(labels.shape))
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
