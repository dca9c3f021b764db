"""Gaussian and maximum filters with the values of SciPy's, which are several times slower, and slow to import."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.vector.native import native

Plane = NDArray[np.float32]
Reals = NDArray[np.float64]


@native
def _correlate(plane: Plane, down: Reals, along: Reals, sums: Reals, line: Reals, out: Plane) -> None:
    """Down, into a `line` with repeated ends, and then along that. Each kernel is even or odd, so taps go in pairs."""
    (rows, columns), reach = plane.shape, len(down) // 2
    for y in range(rows):
        for x in range(columns):
            sums[x] = plane[y, x] * down[reach]
        for tap in range(reach):
            above, below = plane[max(y - reach + tap, 0)], plane[min(y + reach - tap, rows - 1)]
            weight, parity = down[tap], down[-1] / down[0]
            for x in range(columns):
                sums[x] += (above[x] + parity * below[x]) * weight
        middle = line[reach:]
        for x in range(columns):
            middle[x] = np.float32(sums[x])
            sums[x] = middle[x] * along[reach]
        for tap in range(reach):
            line[tap], middle[columns + tap] = middle[0], middle[columns - 1]
        for tap in range(reach):
            left, right, weight, parity = line[tap:], line[2 * reach - tap :], along[tap], along[-1] / along[0]
            for x in range(columns):
                sums[x] += (left[x] + parity * right[x]) * weight
        for x in range(columns):
            out[y, x] = sums[x]


def _filtered(planes: NDArray[Any], down: Reals, along: Reals) -> Plane:
    planes, columns = np.ascontiguousarray(planes, np.float32), planes.shape[-1]
    out, work = np.empty_like(planes), (np.empty(columns), np.empty(columns + len(along)))
    for index in np.ndindex(planes.shape[:-2]):
        _correlate(planes[index], down, along, *work, out[index])
    return out


def _bell(sigma: float, reach: int) -> Reals:
    weights = np.exp(-0.5 / sigma**2 * np.arange(-reach, reach + 1) ** 2)
    return np.asarray(weights / weights.sum())


def blurred(planes: NDArray[Any], sigma: float, truncate: float = 3) -> Plane:
    """Along the last two axes, with the border repeated. The kernel ends at `truncate` sigmas."""
    reach = int(truncate * sigma + 0.5)
    return _filtered(planes, *[_bell(sigma, reach)] * 2) if reach else planes.astype(np.float32)


def steepness(plane: Plane) -> Plane:
    """The size of the gradient under a blur of one pixel, with the border mirrored."""
    reach = 4
    bell, padded = _bell(1, reach), np.pad(plane, reach, "symmetric")
    slope = np.arange(-reach, reach + 1) * bell
    squares = np.square(_filtered(padded, slope, bell)) + np.square(_filtered(padded, bell, slope))
    return np.asarray(np.sqrt(squares[reach:-reach, reach:-reach]))


def highest_within(values: NDArray[Any], width: int) -> NDArray[Any]:
    """Of each square of that width that fits. A pass doubles the stretch that a value stands for."""
    covered = 1
    while step := min(covered, width - covered):
        values = np.maximum(values[step:], values[:-step])
        values, covered = np.maximum(values[:, step:], values[:, :-step]), covered + step
    return values


def highest_around(values: NDArray[Any], width: int) -> NDArray[Any]:
    """Of the square of that width around each pixel."""
    return highest_within(np.pad(values, (width // 2, (width - 1) // 2), "edge"), width)
