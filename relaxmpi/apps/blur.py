"""A Gaussian blur with the values of SciPy's, which is several times slower, and slow to import."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.vector.native import native

Plane = NDArray[np.float32]


@native
def _blur(
    plane: Plane, weights: NDArray[np.float64], sums: NDArray[np.float64], line: NDArray[np.float64], out: Plane
) -> None:
    """Down, into a `line` with repeated ends, and then along that. `weights` run from the rim to the centre."""
    (rows, columns), reach = plane.shape, len(weights) - 1
    for y in range(rows):
        for x in range(columns):
            sums[x] = plane[y, x] * weights[reach]
        for tap in range(reach):
            above, below, weight = plane[max(y - reach + tap, 0)], plane[min(y + reach - tap, rows - 1)], weights[tap]
            for x in range(columns):
                sums[x] += (np.float64(above[x]) + below[x]) * weight
        middle = line[reach:]
        for x in range(columns):
            middle[x] = np.float32(sums[x])
            sums[x] = middle[x] * weights[reach]
        for tap in range(reach):
            line[tap], middle[columns + tap] = middle[0], middle[columns - 1]
        for tap in range(reach):
            left, right, weight = line[tap:], line[2 * reach - tap :], weights[tap]
            for x in range(columns):
                sums[x] += (left[x] + right[x]) * weight
        for x in range(columns):
            out[y, x] = sums[x]


def blurred(planes: NDArray[Any], sigma: float, truncate: float = 3) -> Plane:
    """Along the last two axes, with the border repeated. The kernel ends at `truncate` sigmas."""
    planes, reach = np.ascontiguousarray(planes, np.float32), int(truncate * sigma + 0.5)
    if not reach:
        return planes.copy()
    weights, columns = np.exp(-0.5 / sigma**2 * np.arange(-reach, reach + 1) ** 2), planes.shape[-1]
    work = (weights / weights.sum())[: reach + 1], np.empty(columns), np.empty(columns + 2 * reach)
    out = np.empty_like(planes)
    for index in np.ndindex(planes.shape[:-2]):
        _blur(planes[index], *work, out[index])
    return out
