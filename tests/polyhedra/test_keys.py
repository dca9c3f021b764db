"""d2 polynomials and edge appearances, against their definitions and known answers."""

import itertools
import math
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from numpy.polynomial.polynomial import polyadd, polymul

import relaxmpi as rx
from relaxmpi.apps.polyhedra.keys import d2, edge_weights, residues
from relaxmpi.apps.polyhedra.render import view_of
from relaxmpi.apps.polyhedra.solids import random_solid


def matrix_of(edges, weights=None):
    pairs = [(int(a), int(b)) for a, b in edges.split()]
    matrix = np.zeros((1 + np.max(pairs),) * 2, int)
    matrix[*np.transpose(pairs)] = weights or 1
    return matrix + matrix.T


def adjacency(graph):
    return nx.to_numpy_array(graph, dtype=int)


def by_permutations(weights):
    n, total = len(weights), np.array([0], object)
    laplacian = np.diag(weights.sum(1)) - weights
    for image in itertools.permutations(range(n)):
        sign = (-1) ** sum(a > b for a, b in itertools.combinations(image, 2))
        term = np.array([sign * (sum(i == j for i, j in enumerate(image)) - 1)], object)
        for i, j in enumerate(image):
            term = polymul(term, np.array([-int(laplacian[i, j]), int(i == j)], object))
        total = polyadd(total, term)
    return tuple((-1) ** k * c for k, c in enumerate(total[::-1]))


def exact_keys(drawing, weighted=True, radius=2):
    graph = nx.Graph()
    for (a, b), weight in zip(drawing.edges.tolist(), edge_weights(drawing).tolist(), strict=True):
        graph.add_edge(a, b, weight=weight if weighted else 1)
    return [d2(adjacency(nx.ego_graph(graph, vertex, radius))) for vertex in range(len(graph))]


def cube_drawing():
    angles = np.radians(90 + 60 * np.arange(6))
    points = np.vstack([[0, 0], np.column_stack([np.cos(angles), np.sin(angles)])])
    return rx.apps.Drawing(points, np.array([(0, 2), (0, 4), (0, 6), *((i, i % 6 + 1) for i in range(1, 7))]))


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        (matrix_of("01 12 23"), "3 18 36 28 6"),
        (matrix_of("01 12 23 34 40"), "4 40 150 260 200 50"),
        (adjacency(nx.complete_graph(4)), "3 36 156 288 192"),
        (adjacency(nx.cubical_graph()), "7 168 1704 9504 31680 63936 74816 44544 9216"),
        (matrix_of("01 12 23 30 04 14", [1, 2, 3, 4, 5, 6]), "4 168 2594 18208 56210 55860"),
        (matrix_of("03 05 07 14 16 17 25 26 37 46"), "7 140 1168 5264 13847 21364 18284 7456 960"),
        (matrix_of("03 04 07 14 15 17 25 26 36 47"), "7 140 1168 5264 13847 21364 18284 7456 960"),
        (matrix_of("01 12 23 30 04", [1, 2, 3, 3, 2]), "4 88 694 2420 3610 1716"),
        (matrix_of("01 12 23 30 04", [2, 3, 1, 3, 2]), "4 88 694 2420 3610 1716"),
    ],
)
def test_known_polynomials(matrix, expected):
    assert d2(matrix) == tuple(map(int, expected.split()))


def test_d2_equals_the_permutation_definition():
    rng = np.random.default_rng(0)
    for n in [2, 3, 4, 5] * 10 + [6] * 3:
        weights = np.triu(rng.integers(1, 23, (n, n)) * (rng.random((n, n)) < 0.7), 1)
        assert d2(weights + weights.T) == by_permutations(weights + weights.T)


def test_d2_is_exact_beyond_64_bits():
    """c_n is twice the total weight times the sum over spanning trees."""
    assert d2(21 * adjacency(nx.complete_graph(10)))[-1] == 2 * 45 * 21 * 10**8 * 21**9 > 2**63
    assert d2(21 * adjacency(nx.petersen_graph()))[-1] == 2 * 15 * 21 * 2000 * 21**9


@pytest.mark.parametrize(("n", "graphs", "sharing_determinant"), [(5, 21, 0), (6, 112, 4), (7, 853, 115)])
def test_d2_tells_small_graphs_apart(n, graphs, sharing_determinant):
    matrices = [adjacency(graph) for graph in nx.graph_atlas_g() if len(graph) == n and nx.is_connected(graph)]
    assert len(set(map(d2, matrices))) == len(matrices) == graphs
    determinants = Counter(tuple(np.poly(np.diag(a.sum(1)) - a).round().astype(int)) for a in matrices)
    assert sum(count for count in determinants.values() if count > 1) == sharing_determinant


def test_the_weights_and_keys_of_a_cube():
    assert edge_weights(cube_drawing()).tolist() == [9, 9, 9, 12, 16, 12, 16, 12, 16]
    centre = (6, 1332, 120516, 5721660, 152259486, 2226578904, 15901435296, 38354311296)
    odd = (5, 740, 41259, 1094804, 14365680, 85432896, 162653184)
    even = (5, 830, 53931, 1740320, 28831182, 222126768, 549242208)
    assert exact_keys(cube_drawing()) == [centre, *[odd, even] * 3]


def test_weights_survive_affine_maps_but_not_mirrors():
    drawing = view_of(random_solid(0), 0).drawing()
    sheared, mirrored = (
        rx.apps.Drawing(drawing.points @ matrix, drawing.edges) for matrix in ([[2, 1], [-0.3, 0.4]], [[-1, 0], [0, 1]])
    )
    assert np.array_equal(edge_weights(sheared), edge_weights(drawing))
    assert not np.array_equal(edge_weights(mirrored), edge_weights(drawing))
    assert edge_weights(view_of("octahedron", 0).drawing()).max() == 22


@pytest.mark.parametrize("radius", [1, 2, 3])
def test_the_compiled_keys_are_the_exact_polynomials_modulo_2_to_the_64(radius):
    for drawing in (cube_drawing(), *(view_of(random_solid(seed, 10), seed).drawing() for seed in range(3))):
        for rows, weighted in zip(residues(drawing, radius, (4, 10)), (True, False), strict=True):
            keys = [key for key in exact_keys(drawing, weighted, radius) if 4 <= len(key) - 1 <= 10]
            expected = [[c * math.factorial(k) % 2**64 for k, c in enumerate((*key, *[0] * 10)[:11])] for key in keys]
            assert rows.tolist() == expected
