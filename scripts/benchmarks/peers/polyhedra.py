"""No other program indexes drawings this way. So this is relaxmpi's own `index` and `recognize`, but with each view
fitted by NumPy, all its first guesses at once. The keys, the guesses and the relaxation stay compiled.
"""

import json
import sys
from contextlib import contextmanager

import numpy as np

import relaxmpi as rx
from relaxmpi.apps.polyhedra import alignment, database, search
from relaxmpi.apps.polyhedra.walks import walks

_SHARES = (np.arange(6) + 0.5) / 6


def _nearest(ours, theirs, slant):
    """Lines are (starts, directions, lengths, from, to), by walk. For six points on each of ours: the point, and the
    index of their nearest line, its squared distance and the share of the way along it.
    """
    (starts, ways, lengths, *_), (origins, axes, spans, low, high) = ours, (part[:, None] for part in theirs)
    turns = ways[..., None] * axes.conj()
    far = np.where((abs(turns.imag) - slant) * np.minimum(lengths[..., None], spans) < 0.4, 0, np.inf)
    local = ((starts[..., None] - origins) * axes.conj())[:, :, None] + (turns * lengths[..., None])[
        :, :, None
    ] * _SHARES[:, None]
    beyond = np.maximum(np.maximum(low[:, None] - local.real, local.real - high[:, None]), 0)
    gaps = local.imag**2 + 4 * beyond**2 + far[:, :, None]
    best = gaps.argmin(axis=3)[..., None]
    gap, share = (np.take_along_axis(each, best, 3)[..., 0] for each in (gaps, local.real / spans[:, None]))
    return starts[..., None] + (ways * lengths)[..., None] * _SHARES, best[..., 0], gap, share.clip(-1e3, 1e3)


def _posed(pose, values, normals, targets, weights):
    """By least squares, from wishes that a point with these `values` of the space lies level with a target."""
    rows = np.concatenate([normals.real[..., None] * values, normals.imag[..., None] * values], axis=-1)
    weighted = (rows * weights[..., None]).reshape(len(pose), -1, pose.shape[1]).mT
    levels = np.broadcast_to((normals.conj() * targets).real, rows.shape[:-1]).reshape(len(pose), -1, 1)
    system = weighted @ rows.reshape(len(pose), -1, pose.shape[1]) + 1e-6 * np.eye(pose.shape[1])
    return np.linalg.solve(system, weighted @ levels + 1e-6 * pose[..., None])[..., 0]


def align(target, view, space):
    if not len(steps := walks(target.part, view, 24)):
        return None
    x, y, dx, dy, *rest = target.lines.T[:, None]
    lines, own, loose = (x + 1j * y, dx + 1j * dy, *rest), len(target.part.edges), (view.degrees == 1)[view.edges]
    starts, ways, lengths = (part[0, steps[..., 0] >> 1, None] for part in lines[:3])
    ends = view.edges[steps[..., 1] >> 1]
    tips = starts + ways * lengths * ((steps[..., :1] ^ steps[..., 1:]) & 1 ^ np.arange(2))
    pose, points, model = np.zeros((len(steps), 2 * space.shape[1])), None, None
    for turn in range(8):
        if turn < 4:
            trust = 0.8 ** np.arange(steps.shape[1])[:, None]
            if turn:
                misses = ((np.take_along_axis(points[:, None], ends, 2) - starts) * ways.conj()).imag ** 2
                trust = 1 / (1 + misses.max(axis=2, keepdims=True) * turn**2 / 4) ** 2
            weights = trust * np.minimum(1, lengths / 5) ** 2 * (steps[..., :1] >= 0)
            wishes = (
                space[ends][..., None, :],
                ways[..., None] * [1j, 1],
                tips[..., None],
                weights[..., None] * [1, 0.002],
            )
        else:
            _, edge, gap, share = _nearest(lines, model, 0.25)
            values = space[view.edges[edge, 0]] * (1 - share[..., None]) + space[view.edges[edge, 1]] * share[..., None]
            worth = np.minimum(1, lines[2] / 10) * np.where(np.arange(x.size) < own, 1, 0.1)
            weights = worth[..., None] * (gap < 9) / (1 + gap * (turn - 3) ** 2) ** 2
            wishes = values, 1j * lines[1][..., None], lines[0][..., None], weights
        pose = _posed(pose, *wishes)
        points = (pose[:, : space.shape[1]] + 1j * pose[:, space.shape[1] :]) @ space.T
        spans = points[:, view.edges[:, 1]] - points[:, view.edges[:, 0]] + 1e-9
        size = abs(spans)
        model = (
            points[:, view.edges[:, 0]],
            spans / size,
            size,
            -(2 * size + 8) * loose[:, 0],
            size + (2 * size + 8) * loose[:, 1],
        )
    fits = np.maximum(0, 1 - _nearest([part[:, :own] for part in lines], model, 0.15)[2]).mean(axis=2)
    places, _, gap, _ = _nearest(model, lines, 0.15)
    sides = target.covers[..., 0] - 1j * target.covers[..., 1]
    hidden = (((places[..., None, None] * sides).real + target.covers[..., 2]).max(axis=-1) < 0.5).any(axis=-1)
    worth = (np.sqrt(size) * np.where(loose.any(axis=1), 0.3, 1))[..., None]
    shown, missed = (
        (worth * (gap < 1)).sum(axis=(1, 2)),
        (worth * (gap >= 1) * np.where(hidden, 0.1, 0.7)).sum(axis=(1, 2)),
    )
    recalls = shown / (shown + missed + 1e-9) * 0.993 ** (gap >= 1).all(axis=2).sum(axis=1)
    scores = np.average(fits, axis=1, weights=np.sqrt(target.part.lengths)) ** 3 * recalls
    best = scores.argmax()
    score = scores[best] ** max(1, (9 - own) / 2) * (1 - 0.01 * max(0, space.shape[1] - 4))
    placed = points[best, :, None].view(float) * target.reach + target.origin
    return alignment.Alignment(placed, fits[best] > 0.5, float(recalls[best]), float(score))


@contextmanager
def fitted_by_numpy():
    database.align = search.align = align
    try:
        yield
    finally:
        database.align = search.align = alignment.align


if __name__ == "__main__":
    *inputs, out = sys.argv[1:]
    with fitted_by_numpy():
        if len(inputs) == 1:
            rx.apps.index(inputs[0], f"{out}/index")
        else:
            with open(f"{out}/objects.json", "w") as file:
                json.dump(rx.apps.recognize(*inputs).details["objects"], file)
