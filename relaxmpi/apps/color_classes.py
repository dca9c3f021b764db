"""Classes of colour: a first labeling, a Gaussian for each class, and the cost of each pixel under each."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.colors import Planes, blurred, spread_sample
from relaxmpi.model.sources import Source, block_shape
from relaxmpi.vector.native import native

Array = NDArray[Any]
_CLUSTERED, _FITTED = 1 << 14, 1 << 18  # pixels
_POOLED_SHARE = 0.4  # of a class's own covariance
_BLOCKS = 24  # along the side of a square picture
_TYPICAL_SQUARE = {1: 0.455, 3: 2.366}  # the median of chi-squared, by planes


@native
def _costs(planes: Planes, top: int, left: int, means: Array, whitening: Array, offsets: Array, costs: Array) -> None:
    """`whitening` is lower triangular. Grey has one plane, and its other two are zero."""
    colored = len(planes) == 3
    for y in range(costs.shape[0]):
        for x in range(costs.shape[1]):
            first = planes[0, top + y, left + x]
            second = planes[1, top + y, left + x] if colored else np.float32(0)
            third = planes[2, top + y, left + x] if colored else np.float32(0)
            for k in range(costs.shape[2]):
                a, b, c = first - means[k, 0], second - means[k, 1], third - means[k, 2]
                u = whitening[k, 0, 0] * a
                v = whitening[k, 1, 0] * a + whitening[k, 1, 1] * b
                w = whitening[k, 2, 0] * a + whitening[k, 2, 1] * b + whitening[k, 2, 2] * c
                costs[y, x, k] = (u * u + v * v + w * w) / 2 + offsets[k]


def class_costs(planes: Planes, means: Array, covariances: Array, token: str | None = None) -> Source:
    """-ln of each class's density, less a constant. A rank computes only its own block."""
    roots = np.linalg.cholesky(covariances)
    sizes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    constants = np.ascontiguousarray(means), np.linalg.inv(roots), sizes - sizes.min()

    def costs(block: tuple[slice, slice]) -> Array:
        rows = np.empty((*block_shape(block), len(means)), np.float32)
        _costs(planes, block[0].start, block[1].start, *constants, rows)
        return rows

    return Source(costs, planes.shape[1:], (len(means),), np.dtype(np.float32), token=token)


def colors_at(planes: Planes, sites: Array) -> Array:
    colors = np.zeros((len(sites), 3))
    colors[:, : len(planes)] = planes.reshape(len(planes), -1)[:, sites].T
    return colors


def _few_colors(planes: Planes, classes: int) -> Array | None:
    """The picture's colours as labels, if there are enough classes for all."""
    labels = np.full(planes.shape[1:], classes, np.uint8)
    if len(np.unique(colors_at(planes, spread_sample(labels.size, 1024)), axis=0)) > classes:
        return None
    for label in range(classes):
        y, x = np.unravel_index(labels.argmax(), labels.shape)
        labels[(planes == planes[:, y, x, None, None]).all(axis=0)] = label
        if labels.max() < classes:
            return labels
    return None


def _centres(colors: Array, classes: int, seed: int) -> Array:
    from scipy.cluster.vq import kmeans2

    rng, classes = np.random.default_rng(seed), min(classes, len(np.unique(colors, axis=0)))
    with warnings.catch_warnings(action="ignore"):  # of a cluster that empties, and keeps its centre
        fits = [kmeans2(colors, classes, 15, minit="++", seed=rng) for _ in range(5)]
    return np.asarray(min(fits, key=lambda fit: np.square(colors - fit[0][fit[1]]).sum())[0])


def first_labels(planes: Planes, classes: int, seed: int) -> Array:
    """k-means on the flatter half of the blurred picture, where no colour is a blend of two regions."""
    if (exact := _few_colors(planes, classes)) is not None:
        return exact
    smooth, (height, width) = np.stack([blurred(plane, 2) for plane in planes]), planes.shape[1:]
    row, column = np.divmod(sites := spread_sample(height * width, 2 * _CLUSTERED), width)

    def at(down: int, along: int) -> Array:
        return colors_at(smooth, (row + down).clip(0, height - 1) * width + (column + along).clip(0, width - 1))

    slopes = (np.square(at(1, 0) - at(-1, 0)) + np.square(at(0, 1) - at(0, -1))).sum(axis=1)
    colors = colors_at(smooth, sites)
    flat = colors[slopes <= np.median(slopes)]
    centres = _centres(flat if len(np.unique(flat, axis=0)) >= classes else colors, classes, seed)
    scale = np.ptp(colors) or 1
    distances = class_costs(smooth, centres, np.tile(scale**2 * np.eye(3), (len(centres), 1, 1)))
    return np.concatenate([distances.read(slab).argmin(axis=2).astype(np.uint8) for slab in distances.slabs()])


def fit_classes(planes: Planes, labels: Array, means: Array, noise: float, *, own_shapes: bool) -> tuple[Array, Array]:
    """Means and covariances from the pixels with a label of 0 or more. A class without any keeps its mean.

    All share one variance per plane, unless they have their `own_shapes`. `noise` is the least standard deviation.
    """
    flat, means = labels.reshape(-1), means.copy()
    members = []
    for label in range(len(means)):
        sites = np.flatnonzero(flat == label)
        colors = colors_at(planes, sites[spread_sample(len(sites), _FITTED // len(means))])
        means[label] = colors.mean(axis=0) if len(colors) else means[label]
        centred = (colors - means[label]).T.copy()
        members.append((len(sites), np.einsum("is,js->ij", centred, centred) / max(len(colors), 1)))
    counts, covariances = map(np.array, zip(*members, strict=True))
    pooled = np.average(covariances, axis=0, weights=counts)
    if not own_shapes:
        return means, np.tile(np.diag(np.maximum(np.diag(pooled), noise**2)), (len(means), 1, 1))
    trust = ((1 - _POOLED_SHARE) * counts / (counts + 10))[:, None, None]
    return means, trust * covariances + (1 - trust) * pooled + noise**2 * np.eye(3)


def correlation_length(planes: Planes, labels: Array, means: Array, covariances: Array) -> float:
    """About how many pixels apart two residuals must be to count as separate evidence: 1 for white noise.

    It is how much more the means of blocks vary than they would if pixels were independent.
    """
    side = [min(size, max(2, round(labels.size**0.5 / _BLOCKS))) for size in labels.shape]
    rows, columns = labels.shape[0] // side[0], labels.shape[1] // side[1]
    whitening, squares = np.linalg.inv(np.linalg.cholesky(covariances)), []
    for top in range(0, rows * side[0], side[0]):
        band = np.s_[top : top + side[0], : columns * side[1]]
        block, label = np.broadcast_to(np.arange(columns).repeat(side[1]), labels[band].shape), labels[band]
        groups, size = (block * len(means) + label)[label >= 0], columns * len(means)
        counts, sums = np.bincount(groups, minlength=size).reshape(columns, -1), np.zeros((columns, len(means), 3))
        for axis, plane in enumerate(planes):
            sums[..., axis] = np.bincount(groups, plane[band][label >= 0], size).reshape(columns, -1)
        residuals, known = np.einsum("kij,bkj->bi", whitening, sums - counts[..., None] * means), counts.sum(axis=1)
        squares += (np.square(residuals).sum(axis=1)[known > 0] / known[known > 0]).tolist()
    return max(1.0, float(np.median(squares or 0) / _TYPICAL_SQUARE[len(planes)]) ** 0.5)
