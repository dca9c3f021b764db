"""Matching points by the method of `match`, in NumPy and SciPy: pairs of near points propose poses, the first that
explains half the model is taken, and so many rounds of the sum rule choose among eight candidates for each point.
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


def _placed(model, scene, tree, gaps, near):
    """The model in the scene's frame."""
    spans, reach = scene[near] - scene[:, None], 0.5 * np.median(gaps[:, 0])
    for base in np.random.default_rng(0).permutation(len(model)):
        order = np.argsort(abs(model - model[base]))
        arms = model[order[1:13]] - model[base]
        scales, origins, hits = (spans / arms[2]).reshape(-1), scene.repeat(near.shape[1]), np.zeros(near.size)
        for tried, arm in enumerate(np.delete(arms, 2)):
            misses = tree.query(_plane(origins + scales * arm), distance_upper_bound=reach)[0]
            hits += misses < 0.1 * abs(scales * arms[5])
            scales, origins, hits = (each[hits > tried - 3] for each in (scales, origins, hits))
        for best in np.argsort(-hits)[:4]:
            pose = _grown(model, scene, tree, order, (scales[best], origins[best] - scales[best] * model[base]), reach)
            if pose is not None:
                return pose[0] * model + pose[1], reach
    raise ValueError("no pose fits")


def _relaxed(shifts, candidates, near, reach, rounds):
    """Each point's choice among its candidates and NIL, by the sum rule on its five nearest neighbours."""
    count, heard = len(near), near[:, :5]
    state = np.column_stack([np.exp(-np.square(abs(shifts) / reach)), np.full(count, 0.1)]).astype(np.float32)
    x, y = ((part / reach).astype(np.float32) for part in (shifts.real, shifts.imag))
    apart = np.square(x[:, :, None, None] - x[heard][:, None]) + np.square(y[:, :, None, None] - y[heard][:, None])
    tables = np.full((count, 9, 5, 9), 0.3, np.float32)
    tables[:, :8, :, :8] = (candidates[:, :, None, None] != candidates[heard][:, None]) / (1 + 7 / 3 * apart)
    for _ in range(rounds):
        state /= state.sum(axis=1, keepdims=True)
        state *= np.matmul(tables.reshape(count, 9, -1), state.take(heard, axis=0).reshape(count, -1, 1))[..., 0]
    return state.argmax(axis=1)


def match(model, scene, rounds):
    model, scene = (np.ascontiguousarray(points).view(complex)[:, 0] for points in (model, scene))
    tree = KDTree(_plane(scene))
    gaps, near = tree.query(_plane(scene), range(2, 8))
    placed, reach = _placed(model, scene, tree, gaps, near)
    candidates = KDTree(_plane(placed)).query(_plane(scene), 8)[1]
    chosen = _relaxed(scene[:, None] - placed[candidates], candidates, near, reach, rounds)
    labels = np.column_stack([candidates, np.full(len(scene), -1)])[np.arange(len(scene)), chosen]
    order = np.argsort(abs(scene - placed[labels]))
    labels[np.delete(order, np.unique(labels[order], return_index=True)[1])] = -1
    return labels


if __name__ == "__main__":
    model, scene, rounds, out = sys.argv[1:]
    np.save(f"{out}/labels.npy", labels := match(np.loadtxt(model), np.loadtxt(scene), int(rounds)))
    with open(f"{out}/labels.csv", "w") as table:
        table.writelines(f"{point},{label}\n" for point, label in enumerate(labels.tolist()))
