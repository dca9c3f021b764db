"""The filters, regions, hulls and k-means that the applications compute themselves, beside SciPy and scikit-image."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.measure import label

from relaxmpi.apps.color_classes import ClassMoments
from relaxmpi.apps.filters import blurred, highest_around, steepness
from relaxmpi.apps.kmeans import kmeans, nearest_centres
from relaxmpi.apps.patches import border_sums, cracks, regions_of
from relaxmpi.apps.polyhedra.drawing import Drawing, hull_sides

SHAPES = [(1, 1), (1, 9), (3, 2), (23, 70)]


@pytest.mark.parametrize("shape", SHAPES)
def test_filters(shape):
    plane = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    for sigma in (0, 1, 1.5, 4):
        assert np.allclose(
            blurred(plane, sigma), ndimage.gaussian_filter(plane, sigma, mode="nearest", truncate=3), 0, 1e-7
        )
    assert np.allclose(steepness(plane), ndimage.gaussian_gradient_magnitude(plane, 1), 0, 1e-7)
    for width in (1, 2, 5, 6, 15):
        assert np.array_equal(highest_around(plane, width), ndimage.maximum_filter(plane, width, mode="nearest"))


@pytest.mark.parametrize("shape", SHAPES)
def test_regions_and_their_borders(shape):
    labels = np.random.default_rng(1).integers(0, 3, shape)
    regions = regions_of(labels)
    assert np.array_equal(regions, label(labels + 1, connectivity=1) - 1)
    first, second = regions.take(cracks(labels))
    low, high, sums = border_sums(first, second, regions.size, np.column_stack([0 * first + 1, second - first]))
    assert sums[:, 0].sum() == sum(np.count_nonzero(np.diff(labels, axis=axis)) for axis in (0, 1))
    assert np.array_equal(sums[:, 1], sums[:, 0] * (high - low))


@pytest.mark.parametrize("planes", [1, 3])
def test_class_moments(planes):
    rng = np.random.default_rng(2)
    colors, labels = rng.normal(1e4, 3, (planes, 61, 75)).astype(np.float32), rng.integers(-1, 2, (61, 75))
    means, covariances = ClassMoments(colors, labels, 3).gaussians(np.full((3, 3), 7.0), 1e-3, own_shapes=False)
    own = [colors[:, labels == k].astype(float) for k in (0, 1)]
    assert np.allclose(means[:2, :planes], [each.mean(axis=1) for each in own], 1e-12)
    assert (means[2] == 7).all()
    pooled = np.average([each.var(axis=1) for each in own], 0, [each.size for each in own])
    assert np.allclose(covariances[0].diagonal()[:planes], pooled)


def test_kmeans_finds_planted_centres():
    rng, centres = np.random.default_rng(3), np.array([[0, 0], [0, 9], [9, 4.0]])
    points = centres[truth := rng.integers(0, 3, 3000)] + rng.normal(0, 0.5, (3000, 2))
    found = kmeans(points, 3, rng, 3)
    labels = nearest_centres(points.T.astype(np.float32, order="C"), found)
    assert np.allclose(found[labels], np.array([points[truth == k].mean(axis=0) for k in range(3)])[truth], 0, 1e-4)
    assert len(kmeans(centres.repeat(5, axis=0), 7, rng, 1)) == 3


def test_hull():
    points, probes = np.random.default_rng(4).normal(size=(2, 60, 2)).round(1)
    ours, theirs = (
        sides[:, :2] @ probes.T + sides[:, 2:] for sides in (hull_sides(points), ConvexHull(points).equations)
    )
    assert np.allclose(ours.max(axis=0), theirs.max(axis=0))


@pytest.mark.parametrize("spokes", [5, 40])
def test_lines_follow_each_other_counter_clockwise(spokes):
    turns = np.random.default_rng(spokes).permutation(spokes)
    tips = np.exp(2j * np.pi * turns / spokes)
    star = Drawing(np.append(tips, 0)[:, None].view(float), np.column_stack([[spokes] * spokes, range(spokes)]))
    assert np.array_equal(turns[star.following[::2] // 2], (turns + 1) % spokes)
