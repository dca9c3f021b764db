"""Matching points by the method of `match`, in NumPy and SciPy: pairs of near points propose poses, the best is grown
outward and refitted, and mutual nearest points match. It stops at the first pose that explains half the model.
"""

import sys

import numpy as np
from scipy.spatial import KDTree


def _plane(points):
    return points[..., None].view(float)


def _grown(model, scene, tree, order, pose, reach):
    count = 13
    while True:
        part = model[order[:count]]
        gaps, partners = tree.query(_plane(pose[0] * part + pose[1]))
        close = gaps < reach
        if close.mean() < 0.5:
            return None
        pose = np.polyfit(part[close], scene[partners[close]], 1)
        if count > 2 * len(model):
            return pose
        count *= 2


def match(model, scene):
    model, scene = (np.ascontiguousarray(points).view(complex)[:, 0] for points in (model, scene))
    tree, labels = KDTree(_plane(scene)), np.full(len(scene), -1)
    gaps, near = tree.query(_plane(scene), range(2, 14))
    spans, reach = scene[near] - scene[:, None], 0.5 * np.median(gaps[:, 0])
    for base in np.random.default_rng(0).permutation(len(model)):
        order = np.argsort(abs(model - model[base]))
        scales = (spans / (model[order[5]] - model[base])).reshape(-1)
        origins, hits = scene.repeat(near.shape[1]), np.zeros(len(scales))
        for tried, other in enumerate(order[[1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12]]):
            placed = _plane(origins + scales * (model[other] - model[base]))
            hits += tree.query(placed, distance_upper_bound=reach)[0] < np.inf
            scales, origins, hits = (each[hits > tried - 3] for each in (scales, origins, hits))
        for best in np.argsort(-hits)[:4]:
            pose = _grown(model, scene, tree, order, (scales[best], origins[best] - scales[best] * model[base]), reach)
            if pose is not None:
                placed = _plane(pose[0] * model + pose[1])
                gaps, found = KDTree(placed).query(_plane(scene))
                return np.where((gaps < reach) & (tree.query(placed)[1][found] == np.arange(len(scene))), found, -1)
    return labels


if __name__ == "__main__":
    labels = match(*(np.loadtxt(path) for path in sys.argv[1:3]))
    np.save(f"{sys.argv[3]}/labels.npy", labels)
    np.savetxt(f"{sys.argv[3]}/labels.csv", np.column_stack([np.arange(len(labels)), labels]), "%d", ",")
