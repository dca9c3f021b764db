"""From grey levels to face regions, and the chains of pixel borders between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.polyhedra.drawing import Ids, Points, groups
from relaxmpi.vector.native import native

Grey = NDArray[np.float32]
_LEAST_NOISE = 0.006  # so that rounding and compression in a clean picture do not count as faces
_BORDER_COST = 1.2  # in noise variances for each pixel of border
_LEAST_AREA = 6  # pixels away from edges; anything smaller is blur or noise
_SHARPENINGS = 8
_WIDEST_STROKE = 0.012  # of the picture's side, from the middle of the stroke


def noise_of(grey: Grey) -> float:
    """From differences two pixels apart, without the largest tenth, which holds the edges."""
    steps = np.abs(grey[::2, 2:] - grey[::2, :-2])
    return max(_LEAST_NOISE, float(np.quantile(steps, 0.8)) / (1.2816 * 2**0.5))


def paper_regions(grey: Grey, noise: float) -> Ids | None:
    """In a picture of thin strokes on plain paper, the areas that they enclose, grown over the strokes."""
    from scipy import ndimage

    darkness = np.abs(grey - np.median(grey[::4, ::4]))
    ink = darkness > max(0.3 * darkness.max(), 6 * noise)
    width = 2 * max(3, round(_WIDEST_STROKE * max(grey.shape))) + 1
    if not ink.any() or ndimage.minimum_filter(ink, width).sum() > 0.01 * ink.sum():
        return None
    areas = ndimage.label(~ink)[0]
    blank = (areas == 0) | (np.bincount(areas.ravel()) < 20)[areas]
    return np.asarray(areas[tuple(ndimage.distance_transform_edt(blank, return_distances=False, return_indices=True))])


def _basins(gradient: Grey) -> Ids:
    """Small patches that do not straddle an edge: each pixel drains to its lowest neighbour in gradient magnitude."""
    slope = np.pad(gradient, 1, constant_values=np.inf)
    rows, columns = gradient.shape
    lowest, step = slope[1:-1, 1:-1].copy(), np.zeros(gradient.shape, np.int64)
    for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        other = slope[1 + down : 1 + down + rows, 1 + right : 1 + right + columns]
        # Level ground drains up and left, so that it forms one patch.
        step[other < lowest if down + right > 0 else other <= lowest] = down * columns + right
        np.minimum(lowest, other, out=lowest)
    drain = np.arange(gradient.size) + step.ravel()
    while not np.array_equal(further := drain[drain], drain):
        drain = further
    numbers = np.cumsum(drain == np.arange(gradient.size)) - 1
    return np.asarray(numbers[drain].reshape(gradient.shape))


def _borders(first: Ids, second: Ids, lengths: Any, count: int) -> tuple[Ids, Ids, Any]:
    apart = first != second
    keys, which = np.unique((np.minimum(first, second) * count + np.maximum(first, second))[apart], return_inverse=True)
    return keys // count, keys % count, np.bincount(which, lengths[apart], len(keys))


@native
def _sharpen(grey: Grey, regions: Ids, means: Points, noise: float) -> int:
    """Gives each pixel at a border to the neighbouring region that suits it best, which restores sharp tips."""
    rows, columns = regions.shape
    moved = 0
    for row in range(1, rows - 1):
        for column in range(1, columns - 1):
            own = best = regions[row, column]
            if (
                own
                == regions[row - 1, column]
                == regions[row + 1, column]
                == regions[row, column - 1]
                == regions[row, column + 1]
            ):
                continue
            least = np.inf
            for place in (4, 1, 3, 5, 7):
                region = regions[row + place // 3 - 1, column + place % 3 - 1]
                cost = (
                    min(abs(grey[row, column] - means[region]) / noise, 4.0)
                    + 0.1 * abs(grey[row, column] - means[region]) / noise
                )
                for other in range(9):
                    cost += 0.6 * (other != 4 and regions[row + other // 3 - 1, column + other % 3 - 1] != region)
                if cost < least:
                    least, best = cost, region
            regions[row, column] = best
            moved += best != own
    return moved


def face_regions(grey: Grey, noise: float) -> Ids:
    """The connected areas of one grey level."""
    from scipy.ndimage import gaussian_gradient_magnitude
    from skimage.measure import label

    gradient = gaussian_gradient_magnitude(grey, 1.0)
    trust = 1e-4 + 1 / (1 + (gradient / (0.7 * noise)) ** 4)  # a pixel on an edge has the grey of neither face
    regions, means = _merged(_basins(gradient), grey, trust, noise)
    for _ in range(_SHARPENINGS):
        _sharpen(grey, regions, means, noise)
    return _merged(label(regions + 1, connectivity=1) - 1, grey, trust, noise)[0]


def _merged(patches: Ids, grey: Grey, trust: Grey, noise: float) -> tuple[Ids, Points]:
    """Merges patches while the squared error that this adds is less than the cost of the border that it removes."""
    count = int(patches.max()) + 1
    first = np.concatenate([patches[:, :-1].ravel(), patches[:-1].ravel()])
    second = np.concatenate([patches[:, 1:].ravel(), patches[1:].ravel()])
    first, second, lengths = _borders(first, second, np.ones(len(first)), count)
    areas, sums = (np.bincount(patches.ravel(), values.ravel()) for values in (trust, trust * grey))
    region, limit = np.arange(count), 0.05
    while len(first):
        means, a, b = sums / areas, areas[first], areas[second]
        costs = a * b / (a + b) * (means[first] - means[second]) ** 2 / lengths / noise**2
        thin = areas < _LEAST_AREA
        wanted = (costs < limit) | ((limit >= _BORDER_COST) & (thin[first] | thin[second]))
        if not wanted.any() and limit >= _BORDER_COST:
            break
        # Each region may join only its cheapest larger neighbour, and only if that one stays.
        order = np.flatnonzero(wanted)[np.argsort(costs[wanted], kind="stable")]
        smaller, larger = np.where(a < b, first, second)[order], np.where(a < b, second, first)[order]
        cheapest = np.full(count, np.inf)
        for ends in (first, second):
            np.minimum.at(cheapest, ends[order], costs[order])
        movers, firsts = np.unique(smaller, return_index=True)
        best = costs[order][firsts] <= cheapest[movers]
        movers, targets = movers[best], larger[firsts][best]
        stays = ~np.isin(targets, movers)
        merged = groups(count, movers[stays], targets[stays])
        if stays.sum() < 0.1 * count:
            limit = min(_BORDER_COST, limit * 1.25)
        count = int(merged.max()) + 1
        areas, sums, region = np.bincount(merged, areas), np.bincount(merged, sums), merged[region]
        first, second, lengths = _borders(merged[first], merged[second], lengths, count)
    return region[patches], sums / areas


def chains(regions: Ids) -> Iterator[tuple[Points, tuple[int, int]]]:
    """Runs of pixel corners (x, y up) between the places where three regions meet, with the regions on their sides."""
    links: dict[tuple[int, int], dict[tuple[int, int], tuple[int, int]]] = defaultdict(dict)
    for down, right in ((0, 1), (1, 0)):
        one, other = regions[: len(regions) - down, : regions.shape[1] - right], regions[down:, right:]
        apart = one != other
        for (row, column), *sides in zip(
            np.argwhere(apart).tolist(), one[apart].tolist(), other[apart].tolist(), strict=True
        ):
            start, end = (column + right, len(regions) - row - down), (column + 1, len(regions) - row - 1)
            links[start][end] = links[end][start] = (sides[0], sides[1])
    stops = {corner for corner, others in links.items() if len(others) != 2}
    for start in [*sorted(stops), *sorted(links)]:  # a closed loop starts at its leftmost point, which is a corner
        while links[start]:
            run = [start]
            while len(run) == 1 or (run[-1] not in stops and run[-1] != start):
                corner, pair = links[run[-1]].popitem()
                del links[corner][run[-1]]
                run.append(corner)
            yield np.array(run, np.float64), pair
