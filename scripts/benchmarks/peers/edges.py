"""The relaxation of `edges` on a colour picture in NumPy, by bands that fit the cache. It is given the contrast."""

import sys

import numpy as np

from benchmarks.peers import pictures

_OFFSETS = ((0, 1), (1, 1), (1, 0), (1, -1))
_BAND = 1 << 13  # pixels


def _tables():
    """(9, 36). The two neighbours along an offset share a table."""
    angles, tables = np.radians(45 * np.arange(8)), np.full((4, 9, 9), 0.2, np.float32)
    for table, offset in zip(tables, _OFFSETS, strict=True):
        along = np.abs(np.sin(angles - np.arctan2(*offset)))
        table[:8, :8] = np.cos(angles[:, None] - angles) * np.outer(along, along)
        table[:8, 8] = table[8, :8] = -0.5 * along**2
    return np.hstack(tables)


def _pairs(padded):
    """For each offset, the neighbours ahead and those behind."""
    rows, columns = padded.shape[-2:]
    return [
        [padded[..., 1 + s * dy : rows - 1 + s * dy, 1 + s * dx : columns - 1 + s * dx] for s in (1, -1)]
        for dy, dx in _OFFSETS
    ]


def _initial(padded, contrast):
    east, southeast, south, southwest = (ahead - behind for ahead, behind in _pairs(padded))
    sums = np.array(
        [
            east + southeast - southwest,
            east + southeast + south,
            southeast + south + southwest,
            south + southwest - east,
        ]
    )
    squares = np.einsum("kcyx,kcyx->kyx", sums, sums) / np.float32(27 * contrast**2)
    rising = np.einsum("c,kcyx->kyx", np.float32([0.2126, 0.7152, 0.0722]), sums) >= 0
    edge, shares = squares.max(axis=0).clip(0.01, 0.99), np.concatenate([squares * rising, squares * ~rising]) + 1e-30
    return np.concatenate([shares * (edge / shares.sum(axis=0)), [1 - edge]])


def edges(image, contrast):
    (rows, columns), tables = image.shape[:2], _tables()
    bands = [(top, min(top + step, rows)) for step in [max(1, _BAND // columns)] for top in range(0, rows, step)]
    padded = np.pad(np.moveaxis(image, 2, 0), [(0, 0), (1, 1), (1, 1)], "edge").astype(np.float32, order="C")
    state, following = np.zeros((2, 9, rows + 2, columns + 2), np.float32)
    for top, stop in bands:
        state[:, top + 1 : stop + 1, 1:-1] = _initial(padded[:, top : stop + 2], contrast)
    shares = 1 / sum(map(sum, _pairs(np.pad(np.ones((rows, columns), np.float32), 1))))
    heard = np.empty((4, 9, bands[0][1], columns), np.float32)
    for _ in range(20):
        for top, stop in bands:
            sums, inner = heard[:, :, : stop - top], np.s_[:, top + 1 : stop + 1, 1:-1]
            for into, pair in zip(sums, _pairs(state[:, top : stop + 2]), strict=True):
                np.add(*pair, out=into)
            grown = (tables @ sums.reshape(36, -1)).reshape(9, -1, columns)
            grown *= shares[top:stop]
            grown += 1
            grown *= state[inner]
            np.multiply(grown, 1 / grown.sum(axis=0), out=following[inner])
        state, following = following, state
    labels, found = np.full((rows, columns), 8, np.uint8), state[8, 1:-1, 1:-1] < 0.5
    labels[found] = state[:8, 1:-1, 1:-1][:, found].argmax(axis=0)
    return labels


if __name__ == "__main__":
    image, contrast, out = sys.argv[1:]
    pictures.write(out, edges(pictures.read(image), float(contrast)))
