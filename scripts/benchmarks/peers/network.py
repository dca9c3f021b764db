"""The harmonic function of Zhu, Ghahramani and Lafferty, by 30 sparse products.

NetworkX's `harmonic_function` makes the same rounds, but is far slower, and needs gigabytes if many nodes are known.
"""

import sys

import numpy as np
from scipy.sparse import csr_array


def harmonic(edges, known):
    tails, heads = np.concatenate([edges, edges[:, ::-1]], dtype=np.int32).T
    shares = np.where(known < 0, 1 / np.maximum(np.bincount(tails, minlength=len(known)), 1), 0).astype(np.float32)
    mean, seeds = csr_array((shares[tails], (tails, heads)), (len(known),) * 2), np.flatnonzero(known >= 0)
    state = np.zeros((len(known), known.max() + 1), np.float32)
    for _ in range(30):
        state = mean @ state
        state[seeds, known[seeds]] = 1
    return state.argmax(axis=1)


if __name__ == "__main__":
    edges, given = (np.loadtxt(path, np.int32) for path in sys.argv[1:3])
    known = np.full(edges.max() + 1, -1)
    known[given[:, 0]] = given[:, 1]
    np.save(f"{sys.argv[3]}/labels.npy", labels := harmonic(edges, known))
    with open(f"{sys.argv[3]}/labels.csv", "w") as table:
        table.writelines(f"{node},{label}\n" for node, label in enumerate(labels.tolist()))
