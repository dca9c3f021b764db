"""Seeded inputs of any size for the applications, with their true answers. No application was tuned on them."""

import numpy as np
from scipy import ndimage

import relaxmpi as rx


def blobs(shape, classes, width=16, seed=0):
    """A map of smooth regions about `width` pixels across."""
    rng, coarse = np.random.default_rng(seed), [-(-size // width) for size in shape]
    fields = [ndimage.zoom(rng.standard_normal(coarse, np.float32), width, order=1) for _ in range(classes)]
    return np.argmax(fields, axis=0)[tuple(map(slice, shape))].astype(np.uint8)


def classified(shape, classes, seed=0):
    """The probabilities of a classifier that is wrong on about a quarter of the blobs' pixels."""
    rng, truth = np.random.default_rng(seed), blobs(shape, classes, seed=seed)
    shares = np.empty((*shape, classes), np.float32)
    for plane, into in zip(truth, shares, strict=True):
        odds = np.exp(1.6 * (1.6 * (plane[..., None] == np.arange(classes)) + rng.standard_normal(into.shape)))
        into[...] = odds / odds.sum(axis=-1, keepdims=True)
    return shares, truth


def _grain(rng, shape, sigmas):
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigmas)
    return noise / noise.std()


def _bytes(levels):
    return levels.clip(0, 255).round().astype(np.uint8)


def painted(shape, classes, seed=0):
    """Blobs of random colours, under mottling and noise."""
    rng, truth = np.random.default_rng(seed), blobs(shape, classes, min(shape) // 4, seed)
    colors, size = rng.uniform(50, 205, (classes, 3)).astype(np.float32), (*shape, 3)
    return _bytes(colors[truth] + 9 * _grain(rng, size, (2, 2, 0)) + 12 * _grain(rng, size, 0)), truth


def woven(shape, seed=0):
    """Four textures of one brightness and contrast; marks on a patch of each; and the map, in the marks' values."""
    rng, truth = np.random.default_rng(seed), blobs(shape, 4, min(shape) // 3, seed)
    grains = [_grain(rng, shape, sigmas) for sigmas in ((0.6, 0.6), (0.6, 2), (2, 0.6), (1.5, 1.5))]
    marks = np.zeros(shape, np.uint8)
    for label in range(len(grains)):
        depth = ndimage.distance_transform_cdt(np.pad(truth == label, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), shape)
        reach = min(32, depth.max() - 1)
        marks[y - reach : y + reach, x - reach : x + reach] = label + 1
    return _bytes(128 + 35 * np.choose(truth, grains) + 6 * _grain(rng, shape, 0)), marks, truth + 1


def stereo_pair(shape, disparities, seed=0):
    """A mottled wall with plates in front of it, and the left view's disparities."""
    rng, size = np.random.default_rng(seed), (*shape, 3)
    left, right, truth = np.empty(size), np.empty(size), np.zeros(shape, np.uint8)
    plates = blobs(shape, 6, min(shape) // 4, seed)
    for plate, shift in enumerate(np.linspace(0, disparities - 1, 6).astype(int)):
        paint = rng.uniform(70, 185, 3) + 14 * _grain(rng, size, (1, 1, 0))
        shown = (plates == plate) | (plate == 0)
        left[shown], truth[shown] = paint[shown], shift
        right[np.roll(shown, -shift, axis=1)] = np.roll(paint, -shift, axis=1)[np.roll(shown, -shift, axis=1)]
    return _bytes(left + 3 * _grain(rng, size, 0)), _bytes(right + 3 * _grain(rng, size, 0)), truth


def landmarks(count, seed=0):
    """A model; a turned, scaled and jittered scene, with a tenth replaced by clutter; and each one's model index."""
    rng = np.random.default_rng(seed)
    model, clutter = rng.random((2, count, 2)).view(complex)[..., 0]
    truth = np.where(rng.random(count) < 0.1, -1, rng.permutation(count))
    jitter = 0.04 / count**0.5 * rng.standard_normal((count, 2)).view(complex)[:, 0]
    scene = (np.where(truth < 0, clutter, model[truth]) + jitter) * (210 + 340j) + 500
    return model[:, None].view(float), scene[:, None].view(float), truth


def planted_network(nodes, classes=7, degree=6, alike=0.8, seed=0):
    """Random edges, of which a share `alike` stay inside a class, and the true classes."""
    rng = np.random.default_rng(seed)
    first, second = rng.integers(0, nodes // classes * classes, (2, nodes * degree // 2))
    second = np.where(rng.random(len(first)) < alike, second - second % classes + first % classes, second)
    order = rng.permutation(nodes)
    pairs = np.unique(np.sort(order[np.column_stack([first, second])[first != second]], axis=1) @ [nodes, 1])
    return np.column_stack(np.divmod(pairs, nodes)), np.argsort(order) % classes


def rows_of_blocks(junctions):
    """A square of rows, in which each block hides a corner of the next."""
    side = round((junctions / 8) ** 0.5)
    corners = np.array([(4, 0), (6, 2), (6, 6), (2, 6), (0, 4), (4, 4), (1, 0), (0, 3)])
    lines = np.array([(5, 0), (5, 2), (5, 4), (0, 1), (3, 4), (6, 0), (4, 7), (1, 14), (14, 2), (2, 15), (15, 3)])
    points = (corners + np.arange(side)[:, None, None] * [5, 3]).reshape(-1, 2)
    edges = (lines + 8 * np.arange(side)[:, None, None]).reshape(-1, 2)
    points[6] = 0, 0  # the first block is whole, and the last hides nothing
    edges[edges == 7] = 6
    edges = np.concatenate([edges[:-4], 8 * side - 8 + np.array([(1, 2), (2, 3)])])
    row = rx.apps.Drawing(points.astype(float), edges).with_edges(edges)
    rows = np.arange(side)[:, None, None]
    points, edges = row.points + rows * [0, 12], row.edges + rows * len(row.points)
    return rx.apps.Drawing(points.reshape(-1, 2), edges.reshape(-1, 2))
