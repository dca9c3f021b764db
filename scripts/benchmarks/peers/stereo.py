"""The energy of `stereo`: costs by NumPy, and expansion by bkgco until a cycle gains under 0.01%."""

import sys

import numpy as np
from bkgco import GCO

from benchmarks.peers import pictures


def _spans(planes):
    padded = np.pad(planes, [(0, 0), (0, 0), (1, 1)], "edge")
    three = np.stack([planes, (planes + padded[..., :-2]) >> 1, (planes + padded[..., 2:]) >> 1])
    return three.min(axis=0), three.max(axis=0)


def stereo(left, right, disparities):
    left, right = (np.moveaxis(image, 2, 0).astype(np.int16, order="C") for image in (left, right))
    (left_low, left_high), (right_low, right_high), shape = _spans(left), _spans(right), left.shape[1:]
    costs = np.full((disparities, *shape), 765, np.int16)
    for d in range(disparities):
        a, b = np.s_[..., d:], np.s_[..., : shape[1] - d]
        one = np.maximum(left[a] - right_high[b], right_low[b] - left[a])
        other = np.maximum(right[b] - left_high[a], left_low[a] - right[b])
        np.minimum(one, other).clip(0).sum(axis=0, out=costs[d][a])
    down, across = (
        1 + (np.square(np.diff(left, axis=axis, append=0), dtype=np.int32).sum(axis=0) < 192) for axis in (1, 2)
    )
    table = 20 * np.minimum(abs(np.arange(disparities)[:, None] - np.arange(disparities)), 2)
    cut = GCO.grid(shape, disparities).set_data_cost(np.moveaxis(costs, 0, 2).astype(np.int32, order="C"))
    cut.set_smooth_cost_vh(*(array.astype(np.int32) for array in (table, down, across)))
    cut.set_labeling(costs.argmin(axis=0).astype(np.int32))
    before, energy = np.inf, cut.compute_energy()
    while energy < before * (1 - 1e-4):
        cut.expansion(1)
        before, energy = energy, cut.compute_energy()
    return cut.get_labeling().reshape(shape)


if __name__ == "__main__":
    left, right, disparities, out = sys.argv[1:]
    pictures.write(out, stereo(pictures.read(left), pictures.read(right), int(disparities)))
