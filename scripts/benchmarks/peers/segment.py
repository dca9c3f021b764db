"""The method of `segment` from SciPy and bkgco: k-means, then five turns of Gaussians and one cycle of expansion.

It is given the strength of the prior, and joins no shading.
"""

import sys

import numpy as np
from bkgco import GCO
from scipy.cluster.vq import kmeans2, vq
from scipy.ndimage import gaussian_filter

from benchmarks.peers import pictures

_SAMPLE, _UNIT = 1 << 15, 20


def _costs(colors, labels, classes):
    sample = np.s_[:: len(labels) // _SAMPLE + 1]
    costs = np.full((len(labels), classes), 100 * _UNIT, np.int32)
    for label in np.flatnonzero(np.bincount(labels[sample]) > 3):
        own = colors[:, sample][:, labels[sample] == label]
        root = np.linalg.cholesky(np.cov(own) + 0.1 * np.eye(3)).astype(np.float32)
        white = np.linalg.inv(root) @ (colors - own.mean(axis=1, keepdims=True))
        costs[:, label] = _UNIT * np.minimum(
            np.einsum("ip,ip->p", white, white) / 2 + np.log(root.diagonal()).sum(), 100
        )
    return costs


def segment(image, classes, beta):
    planes = np.moveaxis(image, 2, 0).astype(np.float32, order="C")
    smooth = gaussian_filter(planes, (0, 1.5, 1.5), truncate=3)
    steps = [np.square(np.diff(smooth, axis=axis, append=smooth.take([-1], axis))).sum(axis=0) for axis in (1, 2)]
    weights = [_UNIT * beta * (0.05 + 0.95 * np.exp(step / (-8 * step.mean()))) for step in steps]
    rows = np.ascontiguousarray(smooth.reshape(3, -1).T)
    sample = rows[:: len(rows) // (_SAMPLE // 2) + 1]
    fits = [kmeans2(sample, classes, 15, minit="++", seed=seed)[0] for seed in range(5)]
    labels = vq(rows, min(fits, key=lambda centres: np.square(vq(sample, centres)[1]).sum()))[0]
    cut = GCO.grid(image.shape[:2], classes)
    for share in (0.25, 0.45, 0.7, 1, 1):
        cut.set_smooth_cost_vh(1 - np.eye(classes, dtype=np.int32), *((share * w).astype(np.int32) for w in weights))
        cut.set_data_cost(_costs(planes.reshape(3, -1), labels, classes)).set_labeling(labels)
        cut.expansion(1)
        labels = cut.get_labeling().reshape(-1)
    return labels.reshape(image.shape[:2])


if __name__ == "__main__":
    image, classes, beta, out = sys.argv[1:]
    pictures.write(out, segment(pictures.read(image), int(classes), float(beta)))
