"""Rounds of Rosenfeld, Hummel and Zucker's rule in NumPy and SciPy. The script takes a problem's folder."""

import os
import sys

import numpy as np

ROUNDS = 100


def on_grid(initial, table):
    """Slices of one plane per label, which beat a sparse product."""

    def add_neighbors(planes, sums):
        sums[..., 0, :] = 0
        sums[..., 1:, :] = planes[..., :-1, :]
        sums[..., :-1, :] += planes[..., 1:, :]
        sums[..., 1:] += planes[..., :-1]
        sums[..., :-1] += planes[..., 1:]
        return sums

    state = np.ascontiguousarray(np.moveaxis(initial, -1, 0))
    sums, grown = np.empty_like(state), np.empty_like(state)
    share = 1 / add_neighbors(np.ones_like(state[0]), sums[0])
    for _ in range(ROUNDS):
        add_neighbors(state, sums)
        sums *= share
        np.matmul(table, sums.reshape(len(table), -1), out=grown.reshape(len(table), -1))
        grown += 1
        state *= grown
        state *= 1 / state.sum(axis=0)
    return state.argmax(axis=0).astype(np.uint8)


def _mean_support(edges, nodes, tables):
    from scipy.sparse import csr_array

    first, second = ends = np.ascontiguousarray(edges.T, np.int32)
    share = (1 / np.bincount(ends.reshape(-1), minlength=nodes).clip(1)).astype(tables.dtype)
    if tables.ndim == 2:  # and symmetric
        mean = csr_array((share[ends.reshape(-1)], (ends.reshape(-1), ends[::-1].reshape(-1))), (nodes, nodes))
        return lambda state: mean @ state @ tables
    numbers = np.arange(len(edges), dtype=np.int32)
    to_first, to_second = (csr_array((share[end], (end, numbers)), (nodes, len(edges))) for end in ends)

    def support(state):
        sums = to_first @ np.einsum("eab,eb->ea", tables, state.take(second, axis=0))
        sums += to_second @ np.einsum("eab,ea->eb", tables, state.take(first, axis=0))
        return sums

    return support


def rounds_on_graph(edges, initial, tables):
    """Sets up, and gives the state and a function that makes one round on it."""
    support, state = _mean_support(edges, len(initial), tables), initial.copy()
    ones = np.ones(state.shape[1], state.dtype)

    def one_round():
        grown = support(state)
        grown += 1
        grown *= state
        np.multiply(grown, (1 / (grown @ ones))[:, None], out=state)

    return state, one_round


def rhz(edges, initial, tables):
    if edges is None:
        return on_grid(initial, tables)
    state, one_round = rounds_on_graph(edges, initial, tables)
    for _ in range(ROUNDS):
        one_round()
    return state.argmax(axis=1).astype(np.uint8)


if __name__ == "__main__":
    paths = (f"{sys.argv[1]}/{name}.npy" for name in ("edges", "unary", "pairwise"))
    edges, initial, tables = (np.load(path) if os.path.exists(path) else None for path in paths)
    np.save(f"{sys.argv[2]}/labels.npy", rhz(edges, initial, tables[0] if len(tables) == 1 else tables))
