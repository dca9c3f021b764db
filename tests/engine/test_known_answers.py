"""Published and precomputed answers for the engine's rules, and how runs stop and go on."""

import networkx as nx
import numpy as np
import pytest

import relaxmpi as rx

from support import assert_same_bits, mesh

PATH = nx.DiGraph([(1, 2), (2, 3), (3, 4)])
RELATIONS = {(1, 2): {"aa", "bb", "cc"}, (2, 3): {"ac", "bb", "ca"}, (3, 4): {"aa", "bb", "bc", "cc"}}
B = np.array([[[0.9, 0.2, 0.1], [0.3, 0.8, 0.4], [0.1, 0.5, 0.7]], [[0.8, 0.1, 0.3], [0.2, 0.9, 0.1], [0.4, 0.3, 0.6]]])
INITIAL = [[0.5, 0.3, 0.2], [0.2, 0.5, 0.3], [0.1, 0.3, 0.6]]


def diamond(sets):
    domains = dict(zip(PATH, map(set, sets.split()), strict=True))
    return rx.Problem.from_constraints(rx.Graph.from_networkx(PATH), domains, RELATIONS, label_names="abc")


def spelled(step):
    return " ".join("".join(sorted(labels)) or "-" for labels in step.named_state.values())


def test_diamond_example_2_2():
    problem = diamond("ac ac abc bc")
    assert [spelled(step) for step in rx.steps(problem, "discrete")] == ["ac ac c bc", "ac a c c", "a a c c"]
    result = rx.solve(problem, "discrete")
    assert (result.rounds, result.verdict, result.named_labels) == (3, "yes", {1: "a", 2: "a", 3: "c", 4: "c"})


def test_an_empty_set_spreads_and_refutes():
    result = rx.solve(diamond("ac ac abc b"), "discrete")
    assert (result.rounds, result.verdict, spelled(result)) == (3, "no", "- - - -")


def test_an_empty_set_that_came_from_init_refutes_nothing():
    assert rx.solve(diamond("abc abc abc abc"), "discrete", init=[0, 1, 2, 0]).verdict == "unknown"


@pytest.mark.parametrize("measure_every", [None, 32])
@pytest.mark.parametrize(("n", "m", "rounds"), [(4, 3, 8), (10, 5, 40)])
def test_slow_case(n, m, rounds, measure_every):
    closing = np.eye(m, k=1, dtype=bool)
    closing[-1, -1] = True
    graph = rx.Graph([*((i, i + 1) for i in range(n - 1)), (0, n - 1)])
    problem = rx.Problem.from_constraints(graph, np.ones((n, m), bool), [*[np.eye(m)] * (n - 1), closing])
    result = rx.solve(problem, "discrete", measure_every=measure_every)
    assert (result.rounds, result.stop_reason, result.labels.tolist()) == (rounds, "converged", [m - 1] * n)
    assert len(result.history["round"]) == rounds + 1


def test_three_colours_on_k4_are_undecided():
    problem = rx.Problem.from_constraints(rx.Graph.from_networkx(nx.complete_graph(4)), np.ones((4, 3)), rx.Potts(-1))
    result = rx.solve(problem, "discrete")
    assert (result.rounds, result.verdict, result.state.all()) == (0, "unknown", True)


def test_a_hyperedge_removes_what_its_pairs_cannot():
    hyperedges = [((0, 1, 2), {"abb", "bab", "bba"})]
    problem = rx.Problem.from_constraints(rx.Graph([], 3), ["b", "b", "ab"], hyperedges=hyperedges, label_names="ab")
    assert spelled(rx.solve(problem, "discrete")) == "b b a"


def test_rhz_on_the_common_example():
    problem = rx.Problem.from_probabilities(rx.Graph([(0, 1), (1, 2)]), INITIAL, 2 * B - 1)
    result = rx.solve(problem, "rhz", max_rounds=2)
    expected = [[0.252800, 0.513258, 0.233942], [0.177461, 0.547984, 0.274555], [0.092838, 0.586628, 0.320534]]
    np.testing.assert_allclose(result.state, expected, atol=1e-6)
    np.testing.assert_allclose(result.history["objective"], [-0.78, -0.500301, -0.136164], atol=1e-6)
    settled = rx.solve(problem, "rhz", max_rounds=1000)
    assert (settled.stop_reason, settled.labels.tolist()) == ("converged", [1, 1, 1])


def test_rhz_wanders_under_opposed_tables():
    table = np.array([[0.5, -0.5], [-0.5, 0.5]])
    problem = rx.Problem.from_probabilities(rx.Graph([(0, 1)]), [[0.6, 0.4], [0.5, 0.5]], table, reverse=-table)
    seen = [step.state[0, 0] for step in rx.steps(problem, "rhz", max_rounds=23)]
    # The turning points. They fall in rounds 7, 15 and 23, which is 6, 14 and 22 counted from 0.
    np.testing.assert_allclose([seen[6], seen[14], seen[22]], [0.296, 0.853, 0.034], atol=5e-4)


def test_rhz_keeps_a_node_with_no_support_and_counts_it():
    problem = rx.Problem.from_probabilities(rx.Graph([(0, 1)]), [[1.0, 0.0], [0.0, 1.0]], rx.Potts(1))
    result = rx.solve(problem, "rhz", max_rounds=1)
    assert (result.state.tolist(), result.history["degenerate"][1]) == ([[1, 0], [0, 1]], 2)


def test_trws_finds_the_best_accepted_string():
    scores = np.array([[5, 3, 2], [1, 6, 3], [4, 2, 4], [7, 1, 2]])
    costs = np.where(diamond("a a a a").pairwise, 0, np.inf)
    result = rx.solve(rx.Problem.from_costs(rx.Graph.from_networkx(PATH), -scores, costs), "trws")
    assert (result.labels.tolist(), result.energy, result.stop_reason) == ([2, 2, 0, 0], -16, "optimal")


@pytest.mark.parametrize("rule", ["rhz", "trws", "icm"])
@pytest.mark.parametrize("graph", [rx.Lattice((9, 13), periodic=(True, False)), mesh(600)], ids=repr)
def test_ten_rounds_and_ten_more_are_twenty(graph, rule):
    unary = np.random.default_rng(0).random((graph.num_nodes, 5), np.float32)
    problem = rx.Problem.from_costs(graph, unary, rx.TruncatedLinear(0.2, 3))
    first = rx.solve(problem, rule, max_rounds=10, tol=None)
    before = first.state.copy()
    twenty = rx.solve(problem, rule, max_rounds=20, tol=None, measure_every=7)
    assert_same_bits(rx.solve(problem, rule, max_rounds=10, tol=None, init=first), twenty)
    np.testing.assert_array_equal(first.state, before)


def test_impossible_labels_of_another_problem_are_forgotten():
    graph, same = rx.Graph([(0, 1)]), np.where(np.eye(2), 0, np.inf)
    first = rx.solve(rx.Problem.from_costs(graph, [[0, 0], [0, np.inf]], same), "trws")
    result = rx.solve(rx.Problem.from_costs(graph, [[5, 0], [5, 0]], same), "trws", init=first)
    assert (result.energy, result.lower_bound) == (0, 0)


@pytest.mark.parametrize("labels", [130, 1024])
@pytest.mark.parametrize("table", [rx.TruncatedLinear(0.01, 90), rx.TruncatedQuadratic(0.01, 200), "dense"], ids=str)
def test_many_labels_on_a_chain_match_dynamic_programming(labels, table):
    rng = np.random.default_rng(0)
    unary, table = rng.random((5, labels), np.float32), rng.random((labels, labels)) if table == "dense" else table
    problem = rx.Problem.from_costs(rx.Lattice(5), unary, table)
    best, dense = unary[0].astype(float), problem.pair.dense(labels).values[0]
    for row in unary[1:]:
        best = (best[:, None] + dense).min(axis=0) + row
    result = rx.solve(problem, "trws", max_rounds=1)
    assert result.energy == pytest.approx(best.min(), abs=1e-6) == result.lower_bound
    assert result.labels.dtype == (np.uint8 if labels <= 256 else np.uint16)


@pytest.mark.parametrize("rule", ["rhz", "trws", "icm", "discrete"])
@pytest.mark.parametrize("graph", [rx.Graph([], 0), rx.Graph([], 1), rx.Lattice((1, 1)), rx.Lattice((1, 3))], ids=repr)
def test_tiny_graphs(graph, rule):
    result = rx.solve(rx.Problem.from_costs(graph, np.tile([np.inf, 1.0], (graph.num_nodes, 1)), rx.Potts(1)), rule)
    assert (result.labels.tolist(), result.energy) == ([1] * graph.num_nodes, graph.num_nodes)
