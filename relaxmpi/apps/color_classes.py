"""Classes of colour: a first labeling, a Gaussian for each class, and the cost of each pixel under each."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.colors import Planes, spread_sample
from relaxmpi.apps.filters import blurred
from relaxmpi.apps.kmeans import few_distinct, kmeans, nearest_centres
from relaxmpi.model.sources import Source, block_shape
from relaxmpi.vector.native import native

Array = NDArray[Any]
_CLUSTERED = 1 << 14  # pixels
_STARTS = 5  # of k-means
_POOLED_SHARE = 0.4  # of a class's own covariance
_BLOCKS = 24  # along the side of a square picture
_TYPICAL_SQUARE = {1: 0.455, 3: 2.366}  # the median of chi-squared, by planes


@native
def _costs(
    planes: Planes, top: int, left: int, means: Array, whitening: Array, offsets: Array, line: Array, costs: Array
) -> None:
    """`whitening` is lower triangular. Grey has one plane, and its other two are zero. `line` is for a row's costs."""
    colored, (rows, columns, classes) = len(planes) // 2, costs.shape
    for y in range(rows):
        first, second, third = (
            planes[0, top + y, left:],
            planes[colored, top + y, left:],
            planes[2 * colored, top + y, left:],
        )
        for k in range(classes):
            mean, w, offset = (means[k, 0], means[k, 1], means[k, 2]), whitening[k], offsets[k]
            w00, w10, w11, w20, w21, w22 = w[0, 0], w[1, 0], w[1, 1], w[2, 0], w[2, 1], w[2, 2]
            for x in range(columns):
                a = first[x] - mean[0]
                b, c = second[x] * np.float32(colored) - mean[1], third[x] * np.float32(colored) - mean[2]
                line[x] = ((w00 * a) ** 2 + (w10 * a + w11 * b) ** 2 + (w20 * a + w21 * b + w22 * c) ** 2) / 2 + offset
            for x in range(columns):
                costs[y, x, k] = line[x]


def class_costs(planes: Planes, means: Array, covariances: Array, token: str | None = None) -> Source:
    """-ln of each class's density, less a constant. A rank computes only its own block."""
    roots = np.linalg.cholesky(covariances)
    sizes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    constants = np.ascontiguousarray(means), np.linalg.inv(roots), sizes - sizes.min()

    def costs(block: tuple[slice, slice]) -> Array:
        rows = np.empty((*block_shape(block), len(means)), np.float32)
        _costs(planes, block[0].start, block[1].start, *constants, np.empty(rows.shape[1], np.float32), rows)
        return rows

    return Source(costs, planes.shape[1:], (len(means),), np.dtype(np.float32), token=token)


def colors_at(planes: Planes, sites: Array) -> Array:
    colors = np.zeros((len(sites), 3))
    colors[:, : len(planes)] = planes.reshape(len(planes), -1)[:, sites].T
    return colors


def _few_colors(planes: Planes, classes: int) -> Array | None:
    """The picture's colours as labels, if there are enough classes for all."""
    labels = np.full(planes.shape[1:], classes, np.uint8)
    if few_distinct(colors_at(planes, spread_sample(labels.size, 1024)), classes + 1) > classes:
        return None
    for label in range(classes):
        y, x = np.unravel_index(labels.argmax(), labels.shape)
        labels[(planes == planes[:, y, x, None, None]).all(axis=0)] = label
        if labels.max() < classes:
            return labels
    return None


def first_labels(planes: Planes, classes: int, seed: int) -> Array:
    """k-means on the flatter half of the blurred picture, where no colour is a blend of two regions."""
    if (exact := _few_colors(planes, classes)) is not None:
        return exact
    smooth, (height, width) = blurred(planes, 2), planes.shape[1:]
    row, column = np.divmod(sites := spread_sample(height * width, 2 * _CLUSTERED), width)
    flat = smooth.reshape(len(smooth), -1)
    slopes = np.zeros(len(sites))
    for place, size, step in ((row, height, width), (column, width, 1)):
        rises = flat.take(sites + step * (place < size - 1), 1) - flat.take(sites - step * (place > 0), 1)
        slopes += np.square(rises, dtype=np.float64).sum(axis=0)
    colors = colors_at(smooth, sites)
    calm = colors[slopes <= np.partition(slopes, (len(sites) - 1) // 2)[(len(sites) - 1) // 2]]
    colors = calm if few_distinct(calm, classes) == classes else colors
    centres = kmeans(colors[:, : len(planes)], classes, np.random.default_rng(seed), _STARTS)
    return nearest_centres(flat, centres).reshape(height, width)


@native
def _add_moments(planes: Planes, labels: Array, high: int, wide: int, sums: Array) -> None:
    """By block and class: the count, the colour less the first pixel's, and the products of those."""
    colored = len(planes) // 2
    origin = np.float64(planes[0, 0, 0]), np.float64(planes[colored, 0, 0]), np.float64(planes[2 * colored, 0, 0])
    for y in range(labels.shape[0]):
        first, second, third, own, x = planes[0, y], planes[colored, y], planes[2 * colored, y], labels[y], np.uint64(0)
        for block in range(sums.shape[1]):
            stop = np.uint64(min((block + 1) * wide, len(own)))
            while x < stop:
                label, count = own[x], 0.0
                a = b = c = aa = ab = ac = bb = bc = cc = 0.0
                while x < stop and own[x] == label:
                    u, v, w = first[x] - origin[0], second[x] - origin[1], third[x] - origin[2]
                    count, a, b, c, x = count + 1, a + u, b + v, c + w, x + np.uint64(1)
                    aa, ab, ac, bb, bc, cc = aa + u * u, ab + u * v, ac + u * w, bb + v * v, bc + v * w, cc + w * w
                if label >= 0:
                    for place, total in enumerate((count, a, b, c, aa, ab, ac, bb, bc, cc)):
                        sums[y // high, block, label, place] += total


class ClassMoments:
    """Of the colours of each class. Pixels with a negative label are left out."""

    def __init__(self, planes: Planes, labels: Array, classes: int) -> None:
        side = [min(size, max(2, round(labels.size**0.5 / _BLOCKS))) for size in labels.shape]
        (rows, high), (columns, wide) = zip(labels.shape, side, strict=True)
        sums = np.zeros((-(-rows // high), -(-columns // wide), classes, 10))
        _add_moments(planes, np.ascontiguousarray(labels, np.int8), high, wide, sums)
        sums[..., [2, 3, 5, 6, 7, 8, 9]] *= len(planes) > 1
        self.planes, self.origin = len(planes), colors_at(planes, np.zeros(1, np.intp))[0]
        self.totals, self.blocks = (
            sums.sum(axis=(0, 1)),
            sums[: rows // high, : columns // wide, :, :4].reshape(-1, classes, 4),
        )

    def gaussians(self, means: Array, noise: float, *, own_shapes: bool) -> tuple[Array, Array]:
        """Means and covariances. A class without pixels keeps its entry of `means`.

        All share one variance per plane, unless they have their `own_shapes`. `noise` is the least standard deviation.
        """
        counts = self.totals[:, 0]
        averages = self.totals / np.maximum(counts, 1)[:, None]
        centres = averages[:, 1:4]
        covariances = averages[:, [[4, 5, 6], [5, 7, 8], [6, 8, 9]]] - centres[:, :, None] * centres[:, None]
        means, pooled = np.where(counts[:, None] > 0, centres + self.origin, means), np.average(covariances, 0, counts)
        if not own_shapes:
            return means, np.tile(np.diag(np.maximum(np.diag(pooled), noise**2)), (len(means), 1, 1))
        trust = ((1 - _POOLED_SHARE) * counts / (counts + 10))[:, None, None]
        return means, trust * covariances + (1 - trust) * pooled + noise**2 * np.eye(3)

    def correlation_length(self, means: Array, covariances: Array) -> float:
        """About how many pixels apart two residuals must be to count as separate evidence: 1 for white noise.

        It is how much more the means of blocks vary than they would if pixels were independent.
        """
        counts, whitening = self.blocks[..., :1], np.linalg.inv(np.linalg.cholesky(covariances))
        residuals = np.einsum("kij,bkj->bi", whitening, self.blocks[..., 1:] - counts * (means - self.origin))
        known = counts.sum(axis=(1, 2))
        squares = np.square(residuals).sum(axis=1)[known > 0] / known[known > 0]
        return max(1.0, float(np.median(squares) / _TYPICAL_SQUARE[self.planes]) ** 0.5) if len(squares) else 1.0
