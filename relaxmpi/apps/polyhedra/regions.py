"""From a picture to face regions, and the chains of pixel borders between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from relaxmpi.apps.filters import steepness
from relaxmpi.apps.patches import border_sums, cracks, groups, regions_of, sums_by
from relaxmpi.apps.polyhedra.drawing import Mask, Points
from relaxmpi.apps.polyhedra.levels import Grey, noise_of, strokes
from relaxmpi.model.graph import Ids
from relaxmpi.vector.native import native

_BORDER_COST = 1.2  # in noise variances for each pixel of border
_REGION_COST = 0.06  # in squared grey levels; what compression leaves along an edge is less
_LEAST_AREA = 6  # pixels away from edges; anything smaller is blur or noise
_SHARPENINGS = 8
_SMALL_PATCH = 200  # pixels, within which any shading counts as flat
_FIRST_COST, _COST_GROWTH, _STALLED = (
    0.05,
    1.25,
    0.1,
)  # the limit on merges grows once a smaller share of regions merges
_OUTLIER, _OUTLIER_SLOPE = 4.0, 0.1  # a pixel's miss counts up to so many deviations, and beyond that only this much
_STRANGER = 0.6  # the cost, in deviations, of each neighbour in another region
_BAND_LENGTH, _BAND_STEP = (
    30,
    0.4,
)  # a border this long, with under this share of the two greys' difference, is a band's
_SEAM_LENGTH, _SEAM_STEP = 10, 0.005  # a border this long, with a step this small beyond the noise, is no edge
_EDGE_SLOPE, _FLAT_SLOPE = (
    0.02,
    0.7,
)  # grey levels a pixel beyond the noise; and the deviations a pixel that halve trust
_LEAST_FACE = 12  # pixels, between strokes
_SLACK, _SLACK_PER_WIDTH, _SLACK_PER_NOISE, _MOST_SLACK = 1.6, 0.15, 3, 9  # pixels by which a border may stray
_STIFFNESS = np.array([0, 1, 1, 1, 1, 1]) * 0.003  # a ridge on all of `_terms` but the constant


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


def _cracks(regions: Ids, ink: Mask) -> tuple[Ids, Ids]:
    one, other = cracks(regions)
    clear = ~(ink.take(one) | ink.take(other))
    return one[clear], other[clear]


def _terms(x: Any, y: Any) -> Points:
    return np.stack(np.broadcast_arrays(1.0, x, y, x * x, x * y, y * y), axis=-1)


def _fitted(moments: Points) -> Points:
    """(regions, terms, channels): each region's shading, by least squares."""
    terms = moments.shape[1]
    normal, sums = moments[..., :terms], moments[..., terms:]
    return np.asarray(sums / normal if terms == 1 else np.linalg.solve(normal + np.diag(_STIFFNESS), sums))


def _explained(moments: Points) -> Points:
    return np.asarray((_fitted(moments) * moments[..., moments.shape[1] :]).sum((1, 2)))


@native
def _sharpen(planes: Grey, regions: Ids, shading: Points, noise: float) -> int:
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
            least, x, y = np.inf, column / columns, row / rows
            for place in (4, 1, 3, 5, 7):  # in the 3 x 3 around it: itself first, then its four neighbours
                region, miss = regions[row + place // 3 - 1, column + place % 3 - 1], 0.0
                for channel in range(len(planes)):
                    c = shading[region, channel]
                    miss += (
                        c[0] + x * (c[1] + x * c[3] + y * c[4]) + y * (c[2] + y * c[5]) - planes[channel, row, column]
                    ) ** 2
                miss = np.sqrt(miss) / noise
                cost = min(miss, _OUTLIER) + _OUTLIER_SLOPE * miss
                for other in range(9):
                    cost += _STRANGER * (other != 4 and regions[row + other // 3 - 1, column + other % 3 - 1] != region)
                if cost < least:
                    least, best = cost, region
            regions[row, column] = best
            moved += best != own
    return moved


@dataclass(frozen=True, eq=False)
class _Picture:
    planes: Grey
    noise: float
    trust: Grey  # a pixel on an edge has the grey of neither face
    ink: Mask

    def _moments(self, patches: Ids, shaded: bool) -> Points:
        """The normal equations of a flat shading for each patch, or of a quadratic one if the patches are small."""

        def total(values: Any) -> Points:
            return np.bincount(patches.ravel(), (self.trust * values).ravel()).astype(np.float64)

        areas, sums = total(1), np.column_stack(list(map(total, self.planes)))
        rows, columns = np.arange(len(patches))[:, None], np.arange(patches.shape[1])
        if not shaded:
            return np.column_stack([areas, sums])[:, None]
        terms = _terms(total(columns / columns.size) / areas, total(rows / rows.size) / areas)
        return terms[:, :, None] * np.column_stack([terms * areas[:, None], sums])[:, None]

    def merged(
        self, patches: Ids, most: float = _BORDER_COST, shaded: bool = False, largest: float = np.inf
    ) -> tuple[Ids, Points]:
        """Merges patches, the cheapest first, while that adds a squared error of less than `most` by border length."""
        moments = self._moments(patches, shaded)
        count, (first, second) = len(moments), patches.ravel()[np.array(_cracks(patches, self.ink))]
        first, second, lengths = border_sums(first, second, count, np.ones((len(first), 1)))
        region, limit = np.arange(count), min(most, _FIRST_COST)
        while len(first):
            areas, own = moments[:, 0, 0], _explained(moments)
            errors = own[first] + own[second] - _explained(moments[first] + moments[second])
            costs, a, b = errors / lengths[:, 0] / self.noise**2, areas[first], areas[second]
            crumbs = (np.minimum(a, b) < _LEAST_AREA) | ((errors < _REGION_COST) & (most > 0))
            wanted = ((costs < limit) | (crumbs & (limit >= most))) & (a + b < largest)
            if not wanted.any() and limit >= most:
                break
            # Each region may join only its cheapest neighbour, if that is larger and stays.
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
            if stays.sum() < _STALLED * count:
                limit = min(most, limit * _COST_GROWTH)
            count, region = int(merged.max()) + 1, merged[region]
            moments = sums_by(merged, moments.reshape(len(merged), -1), count).reshape(count, *moments.shape[1:])
            first, second, lengths = border_sums(merged[first], merged[second], count, lengths)
        return region[patches], _fitted(moments)

    def steps(self, regions: Ids) -> tuple[Ids, Ids, Points, Points]:
        """The pairs of regions, the lengths of their borders, and how much the picture jumps across those."""
        one, other = _cracks(regions, self.ink)
        first, second = regions.ravel()[one], regions.ravel()[other]
        flat, stride = self.planes.reshape(len(self.planes), -1), other - one
        jumps = sum(
            flat.take(other + k * stride, 1, mode="clip") - flat.take(one - k * stride, 1, mode="clip") for k in (2, 3)
        )
        rows = np.column_stack([np.ones(len(one)), np.transpose(jumps) / 2])
        first, second, sums = border_sums(first, second, int(regions.max()) + 1, rows)
        return first, second, sums[:, 0], np.linalg.norm(sums[:, 1:], axis=1) / sums[:, 0]

    def connected(self, regions: Ids) -> Ids:
        """Numbers from 0. No region reaches across ink."""
        return regions_of(np.where(self.ink, -1, regions))

    def faces(self, gradient: Grey) -> Ids:
        patches = self.connected(_basins(gradient)) if self.ink.any() else _basins(gradient)
        regions, shading = self.merged(patches)
        # Smooth shading comes out as bands, with no step between them. Then each region gets a quadratic.
        first, second, lengths, steps = self.steps(regions)
        differences = np.linalg.norm(shading[first, 0] - shading[second, 0], axis=1)
        bands = (lengths > _BAND_LENGTH) & (steps < _BAND_STEP * differences)
        if shaded := bool(lengths[bands].sum() > max(regions.shape) / 2):
            regions, shading = self.merged(self.merged(patches, largest=_SMALL_PATCH)[0], shaded=True)
        shading = np.pad(shading.swapaxes(1, 2), [(0, 0), (0, 0), (0, 6 - shading.shape[1])])
        for _ in range(_SHARPENINGS):
            _sharpen(self.planes, regions, np.ascontiguousarray(shading), self.noise)
        regions = self.merged(self.connected(regions), 0.0 if shaded else _BORDER_COST)[0]
        first, second, lengths, steps = self.steps(regions)
        smooth = shaded & (lengths > _SEAM_LENGTH) & (steps < _SEAM_STEP + 2 * self.noise / np.sqrt(lengths))
        return groups(int(regions.max()) + 1, first[smooth], second[smooth])[regions]


def borders(planes: Grey) -> Iterator[tuple[Points, float]]:
    """The borders between faces, each with how far it may stray from the true edge: more where contrast is low."""
    noise = noise_of(planes[0])
    gradient: Any = np.sqrt(sum(steepness(plane) ** 2 for plane in planes))
    ink, width = strokes(planes[0], gradient > _EDGE_SLOPE + noise, noise)
    picture = _Picture(planes, noise, 1e-4 + 1 / (1 + (gradient / (_FLAT_SLOPE * noise)) ** 4), ink)
    regions = picture.faces(gradient)
    steps = {(a, b): step for a, b, _, step in zip(*picture.steps(regions), strict=True)}
    blank = ink | (np.bincount(regions.ravel()) < _LEAST_FACE + width**2)[regions]
    if width and not blank.all():  # the faces grow to the middle of the strokes
        from scipy.ndimage import distance_transform_edt

        regions = regions[tuple(distance_transform_edt(blank, return_distances=False, return_indices=True))]
    # What the frame cuts off is closed along the frame.
    rim = np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    for run, sides in _chains(np.pad(regions, 1, constant_values=np.bincount(rim).argmax())):
        step = steps.get((min(sides), max(sides)), 1.0) + 1e-6
        yield run - 1, float(min(_SLACK + _SLACK_PER_WIDTH * width + _SLACK_PER_NOISE * noise / step, _MOST_SLACK))


def _chains(regions: Ids) -> Iterator[tuple[Points, tuple[int, int]]]:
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
