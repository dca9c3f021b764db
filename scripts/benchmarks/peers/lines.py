"""Waltz filtering in NumPy, on a byte per junction. It does not check the drawing, and neither searches nor counts."""

import json
import sys

import numpy as np

_CATALOGUE = ("oi io +o i+ -i o-", "o+i +-+ -+-", "+++ --- -io o-i io-", "i+o i-o iio ioo")  # L, arrow, fork, T


def _tables():
    """By 3 kind + place of a line: the marks that a set of entries gives it, and the entries that fit its marks."""
    gives, fits = np.zeros((12, 64), np.uint8), np.zeros((12, 16), np.uint8)
    for kind, entries in enumerate(_CATALOGUE):
        for number, entry in enumerate(entries.split()):
            for place, mark in enumerate(entry):
                gives[3 * kind + place, np.arange(64) >> number & 1 > 0] |= 1 << "+-oi".index(mark)
                fits[3 * kind + place, np.arange(16) >> "+-io".index(mark) & 1 > 0] |= 1 << number
    return gives, fits


def lines(points, edges):
    """The entries left to each junction as bits, and the marks left to each line."""
    tails, places = edges.reshape(-1), points.view(complex)[:, 0]
    angles = np.angle(places[edges[:, ::-1]] - places[edges]).reshape(-1)
    order, degrees = np.argsort(8 * tails + angles), np.bincount(tails)
    darts = order[np.cumsum(degrees) - degrees + np.minimum(np.arange(3)[:, None], degrees - 1)]
    around = angles[darts]
    gaps = np.array([around[0] + 2 * np.pi - around[2], around[1] - around[0], around[2] - around[1]])
    first, widest = gaps.argmax(axis=0), gaps.max(axis=0) - np.pi
    kinds = np.select([degrees == 2, abs(widest) < 1e-9, widest > 0], [0, 3, 1], 2)
    turns = np.where(degrees == 2, [[0], [1], [1]], np.arange(3)[:, None])
    roles = np.empty(len(tails), np.intp)
    roles[darts] = 3 * kinds + (turns - first) % degrees
    gives, fits = _tables()
    sets, others = np.uint8([(1 << len(entries.split())) - 1 for entries in _CATALOGUE])[kinds], darts ^ 1
    giving, fitting = 64 * roles, 16 * roles[darts]
    while True:
        marks = gives.take(giving + sets.take(tails))
        kept = sets & np.bitwise_and.reduce(fits.take(fitting + marks.take(others)))
        if np.array_equal(kept, sets):
            return sets, marks[::2]
        sets = kept


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        drawing = json.load(file)
    numbers = {name: number for number, name in enumerate(drawing["vertices"])}
    edges = np.array([numbers[name] for edge in drawing["edges"] for name in edge]).reshape(-1, 2)
    sets, marks = lines(np.array(list(drawing["vertices"].values()), float), edges)
    texts = ["".join(mark for bit, mark in enumerate("+-><") if code >> bit & 1) for code in range(16)]
    np.save(f"{sys.argv[2]}/sets.npy", sets)
    with open(f"{sys.argv[2]}/labeled.json", "w") as file:
        file.write(json.dumps(drawing | {"labels": [texts[code] for code in marks.tolist()]}))
