"""Small random problems, with the energy of every labeling worked out apart from the package."""

import itertools

import numpy as np

import relaxmpi as rx

N, M = 6, 3
ALL = np.array(list(itertools.product(range(M), repeat=N)))


def small_problem(seed, forest=False, triples=0):
    """With ties, forbidden labels and pairs, and a weight of zero. Also the energy of every labeling."""
    rng = np.random.default_rng(seed)

    def costs(*shape, forbidden):
        return np.where(rng.random(shape) < forbidden, np.inf, rng.integers(-1, 3, shape))

    pairs = [(i, rng.integers(i)) for i in range(2, N)] if forest else [rng.permutation(N)[:2] for _ in range(9)]
    edges = rng.permutation(N)[rng.permuted(pairs, axis=1)]
    unary, tables = costs(N, M, forbidden=0.1), costs(len(edges), M, M, forbidden=seed % 3 * 0.2)
    weights = rng.integers(0, 3, len(edges)).astype(float)
    hyperedges = [(rng.permutation(N)[:3], costs(M, M, M, forbidden=0.2)) for _ in range(triples)]
    energies = unary[np.arange(N), ALL].sum(axis=1)
    for (u, v), table, weight in zip(edges, tables, weights, strict=True):
        energies += np.where(table == np.inf, np.inf, np.nan_to_num(table, posinf=0) * weight)[ALL[:, u], ALL[:, v]]
    for nodes, table in hyperedges:
        energies += table[*ALL[:, nodes].T]
    return rx.Problem.from_costs(rx.Graph(edges, N), unary, tables, weights, hyperedges=hyperedges), energies


def slow_cycle(nodes):
    """Equal along a path, and one higher across its ends: each trip around removes one label."""
    tables = [np.eye(M, dtype=bool)] * (nodes - 1) + [np.eye(M, k=1, dtype=bool) | np.diag(np.arange(M) == M - 1)]
    graph = rx.Graph([*itertools.pairwise(range(nodes)), (0, nodes - 1)])
    return rx.Problem.from_constraints(graph, np.ones((nodes, M), bool), tables)
