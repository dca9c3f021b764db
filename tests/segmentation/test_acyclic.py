"""Combined acyclic graphs against enumeration and the worked examples of the method."""

import itertools

import networkx as nx
import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel.spanning import LATTICE_TREES, lattice_tree, spanning_forests

from support import random_graph

PARENTS = {
    "hcomb": [1, 4, 1, 4, -1, 4, 7, 4, 7],
    "vcomb": [3, 4, 5, 4, -1, 4, 3, 4, 5],
    "stair": [-1, 0, 1, 0, 1, 4, 3, 6, 5],
    "antistair": [1, 2, -1, 4, 1, 2, 3, 8, 5],
    "spiral": [-1, 0, 1, 6, 3, 2, 7, 8, 5],
}


def posed(graph, phi):
    return rx.Problem.from_probabilities(graph, phi, rx.Potts())


def once(problem, **params):
    return rx.solve(problem, rx.rules.acyclic(**params), max_rounds=1).state


def enumerated(phi, edges, tables):
    labelings = np.array(list(itertools.product(range(3), repeat=len(phi))))
    joint = phi[np.arange(len(phi)), labelings].prod(axis=1)
    for (a, b), table in zip(edges, tables, strict=False):
        joint = joint * table[labelings[:, a], labelings[:, b]]
    return np.array([np.bincount(column, joint) for column in labelings.T]) / joint.sum()


def diagonal(q):
    return itertools.repeat(np.where(np.eye(3), q, (1 - q) / 2))


def test_one_tree():
    phi = [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.3, 0.3, 0.4], [0.2, 0.1, 0.7], [0.5, 0.4, 0.1]]
    known = [
        [0.506757, 0.327318, 0.165924],
        [0.298267, 0.437857, 0.263876],
        [0.437104, 0.315548, 0.247348],
        [0.259302, 0.222951, 0.517747],
        [0.400350, 0.457323, 0.142328],
    ]
    np.testing.assert_allclose(once(posed(rx.Graph([(0, 1), (0, 2), (1, 3), (1, 4)]), phi), q=0.8), known, atol=1e-6)


@pytest.mark.parametrize("q", [1 / 3, 0.6, 0.95, 1 - 1e-9, 1])
@pytest.mark.parametrize("name", LATTICE_TREES)
def test_a_lattice_tree_gives_exact_posteriors(name, q):
    phi = np.random.default_rng(0).dirichlet(np.ones(3), 9)
    edges = [(parent, child) for child, parent in enumerate(PARENTS[name]) if parent >= 0]
    found = once(posed(rx.Lattice((3, 3)), phi), q=q, trees=name)
    np.testing.assert_allclose(found, enumerated(phi, edges, diagonal(q)), atol=1e-11)


def test_combination():
    zero = np.array([0.9, 0.8, 0.4, 0.7, 0.3, 0.2, 0.6, 0.45, 0.1])
    problem, rule = posed(rx.Lattice((3, 3)), np.column_stack([zero, 1 - zero])), rx.rules.acyclic(q=0.8, trees=5)
    first = rx.solve(problem, rule, max_rounds=1)
    second = rx.solve(problem, rule, max_rounds=2)
    known = [0.925023, 0.783264, 0.440653, 0.705998, 0.417755, 0.126799, 0.623862, 0.355540, 0.065250]
    np.testing.assert_allclose(first.state[:, 0], known, atol=1e-6)
    known = [0.946839, 0.802671, 0.466211, 0.744317, 0.498892, 0.086269, 0.640889, 0.298393, 0.034857]
    np.testing.assert_allclose(second.state[:, 0], known, atol=1e-6)
    assert rx.solve(problem, rule, max_rounds=1, init=first).state.tobytes() == second.state.tobytes()


def test_steps_follow_the_parameters():
    problem, rule = posed(rx.Lattice((4, 5)), np.random.default_rng(1).random((20, 3))), rx.rules.acyclic(q=0.6)
    assert next(rx.steps(problem, rule)).state.tobytes() == once(problem, q=0.6).tobytes()


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (7, 1), (19, 23)])
@pytest.mark.parametrize("name", LATTICE_TREES[:4])
def test_a_tree_on_blocks_is_that_tree_as_a_graph(name, shape):
    phi = np.random.default_rng(3).random((shape[0] * shape[1], 3))
    alone = rx.Graph(lattice_tree(shape, name).edges, len(phi))
    np.testing.assert_allclose(once(posed(rx.Lattice(shape), phi), trees=name), once(posed(alone, phi), trees=1))


def test_weights_and_diagonals_belong_to_their_trees():
    problem = posed(rx.Lattice((4, 5)), np.random.default_rng(1).dirichlet(np.ones(3), 20))
    parts = once(problem, trees="stair", q=0.6), once(problem, trees="vcomb", q=0.9)
    mixed = once(problem, trees="stair,hcomb,vcomb", q=[0.6, 0.5, 0.9], weights=[1, 0, 3])
    np.testing.assert_allclose(mixed, (parts[0] + 3 * parts[1]) / 4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (7, 1), (2, 2), (5, 8), (9, 4), (11, 11)])
@pytest.mark.parametrize("name", LATTICE_TREES)
def test_lattice_trees_span_with_parents_first(name, shape):
    tree = lattice_tree(shape, name)
    np.testing.assert_array_equal(rx.Lattice(shape).edges()[tree.edge_ids], tree.edges)
    later_ends = np.argsort(tree.order)[tree.edges].max(axis=1, initial=0)
    assert sorted(later_ends) == list(range(1, shape[0] * shape[1]))


def test_forests_span_and_cover_the_edges():
    graph = random_graph(40, 70)
    forests = list(spanning_forests(graph, 4, seed=0))
    components = nx.number_connected_components(graph.to_networkx().to_undirected())
    for forest in forests:
        assert nx.is_forest(nx.MultiGraph(forest.edges.tolist())) and len(forest.edges) == 40 - components
    assert len(np.unique([forest.edge_ids for forest in forests])) == graph.num_edges


def test_other_tables_are_used_as_they_are():
    rng, edges = np.random.default_rng(2), [(0, 1), (2, 1), (3, 1), (3, 4), (6, 5)]
    unary, costs, weights = rng.random((8, 3)), 3 * rng.random((3, 3)), rng.random(5)
    costs[0, 1] = unary[2, 2] = np.inf
    found = once(rx.Problem.from_costs(rx.Graph(edges, 8), unary, costs, weights))
    np.testing.assert_allclose(found, enumerated(np.exp(-unary), edges, np.exp(-costs) ** weights[:, None, None]), 1e-9)


@pytest.mark.parametrize("q", [0.95, 1])
def test_early_evidence_does_not_drown_later_evidence(q):
    phi = np.array([[1 / 3] * 3] + [[0.98, 0.01, 0.01]] * 400 + [[0.01, 0.98, 0.01]] * 401)
    assert once(posed(rx.Graph([(0, leaf) for leaf in range(1, 802)]), phi), q=q)[0].argmax() == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"q": 0.1}, r"q\[0\] is 0.1"),
        ({"q": [0.9, 0.9]}, "each of the 4 trees"),
        ({"weights": 0}, "all zero"),
        ({"trees": "oak"}, "names among hcomb"),
        ({"trees": "hcomb"}, "2-D lattice"),
        ({"temper": 0}, "temper"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(rx.InputError, match=message):
        once(posed(rx.Graph([(0, 1)]), np.ones((2, 3))), **params)
