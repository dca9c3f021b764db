"""Elimination, search, the forest pass and belief propagation, against brute force."""

import networkx as nx
import numpy as np
import pytest

import relaxmpi as rx

from brute_force import ALL, M, N, small_problem


def marginals_of(energies):
    weights = np.exp(-energies)
    return np.array([np.bincount(column, weights, M) for column in ALL.T]) / weights.sum()


@pytest.mark.parametrize("seed", range(40))
def test_elimination_and_search(seed):
    problem, energies = small_problem(seed, triples=seed % 2 * 2)
    result = rx.solve(problem, rx.rules.exact(marginals=True, count=True))
    feasible = ALL[energies < np.inf]
    assert (result.energy, result.lower_bound) == (energies.min(),) * 2
    assert result.stop_reason == ("optimal" if len(feasible) else "infeasible")
    assert result.details["solutions"] == rx.constraints.count_solutions(problem) == len(feasible)
    assert sorted(labels.tolist() for labels in rx.constraints.solutions(problem)) == feasible.tolist()
    if len(feasible):
        np.testing.assert_allclose(result.state, marginals_of(energies), atol=1e-12)
        assert result.details["log_partition"] == pytest.approx(np.log(np.exp(-energies).sum()))


@pytest.mark.parametrize("seed", range(6))
def test_tables_of_many_blocks(seed):
    """A clique with some labels forbidden, against the energy of every labeling."""
    rng, n = np.random.default_rng(seed), 11
    edges, unary = rng.permuted(np.argwhere(np.tri(n, k=-1)), axis=1), rng.random((n, M))
    unary[rng.integers(0, n, 3), rng.integers(0, M, 3)] = np.inf
    tables, triple, nodes = rng.normal(size=(len(edges), M, M)), rng.normal(size=(M, M, M)), rng.permutation(n)[:3]
    labels = np.indices((M,) * n, np.uint8).reshape(n, -1)
    energies = sum(table[*labels[ends]] for ends, table in zip(edges, tables, strict=True)) + triple[*labels[nodes]]
    energies += sum(costs[own] for costs, own in zip(unary, labels, strict=True))
    problem = rx.Problem.from_costs(rx.Graph(edges), unary, tables, hyperedges=[(nodes, triple)])
    assert rx.solve(problem, "exact").labels.tolist() == labels[:, energies.argmin()].tolist()


@pytest.mark.parametrize("weights", [None, [0.0, 0.5, 1.0, 2.0, 300.0]])
@pytest.mark.parametrize(
    "table", [rx.Potts(1.5), rx.Potts(900), rx.TruncatedLinear(0.7), np.arange(9).reshape(M, M) % 4]
)
def test_marginals_on_a_tree_under_each_kind_of_table(table, weights):
    graph, unary = rx.Graph([(0, 1), (2, 1), (1, 3), (4, 3), (3, 5)]), np.random.default_rng(0).random((N, M))
    unary[0, 0], unary[5] = np.inf, (0, 800, 1000)
    problem = rx.Problem.from_costs(graph, unary, table, weights)
    expected = rx.solve(problem, rx.rules.exact(marginals=True)).state
    for rule in (rx.rules.viterbi(marginals=True), rx.rules.bp(marginals=True, damping=0)):
        np.testing.assert_allclose(rx.solve(problem, rule).state, expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_forests(seed):
    problem, energies = small_problem(seed, forest=True)
    result = rx.solve(problem, "viterbi")
    assert (result.energy, result.rounds) == (energies.min(), 1)
    if result.energy < np.inf:
        best = [[energies[column == label].min() for label in range(M)] for column in ALL.T]
        for found in (result, rx.solve(problem, "bp", tol=1e-12)):
            np.testing.assert_allclose(found.state + energies.min(), best, atol=1e-9)
        for rule in (rx.rules.viterbi(marginals=True), rx.rules.bp(marginals=True, damping=0)):
            found = rx.solve(problem, rule)
            np.testing.assert_allclose(found.state, marginals_of(energies), atol=1e-9)
            assert (found.state[np.arange(N), found.labels] > found.state.max(axis=1) - 1e-9).all()


@pytest.mark.parametrize("marginals", [False, True])
def test_bp_is_exact_on_a_tree_of_hyperedges(marginals):
    rng = np.random.default_rng(0)
    tables = np.where(rng.random((2, M, M, M)) < 0.3, np.inf, rng.random((2, M, M, M)))
    hyperedges = [([[2, 0, 1], [3, 2, 4]], tables, [1.0, 2.0])]
    problem = rx.Problem.from_costs(
        rx.Graph([(5, 4)]), rng.random((N, M)), rng.random((1, M, M)), hyperedges=hyperedges
    )
    result, exact = rx.solve(problem, rx.rules.bp(marginals=marginals)), rx.solve(problem, rx.rules.exact(marginals=1))
    if marginals:
        np.testing.assert_allclose(result.state, exact.state, atol=1e-5)
    else:
        assert result.labels.tolist() == exact.labels.tolist()


@pytest.mark.parametrize(
    "lattice", [rx.Lattice(70_000), rx.Lattice((300, 5), [(1, 0)]), rx.Lattice((300, 7), [(-2, 1)])], ids=str
)
def test_chains_of_a_lattice_are_solved_as_the_same_graph_is(lattice):
    """Each is longer than a tile of the usual sweep."""
    rng = np.random.default_rng(0)
    costs = (
        rng.integers(0, 3, (lattice.num_nodes, M)),
        rng.integers(0, 3, (M, M)),
        rng.integers(0, 3, lattice.num_edges),
    )
    graph = rx.Graph(lattice.edges(), lattice.num_nodes)
    result, listed = (rx.solve(rx.Problem.from_costs(each, *costs), "viterbi") for each in (lattice, graph))
    assert result.energy == listed.energy
    np.testing.assert_array_equal(result.labels, listed.labels)
    np.testing.assert_array_equal(result.state, listed.state)


def test_viterbi_on_a_long_lattice_chain_and_not_on_a_cycle():
    unary = np.random.default_rng(0).integers(0, 3, (1, 3000, M))
    problem = rx.Problem.from_costs(rx.Lattice((1, 3000)), unary, rx.Potts(2))
    result = rx.solve(problem, "viterbi")
    assert (result.energy, result.labels.shape) == (rx.solve(problem, "exact").energy, (1, 3000))
    with pytest.raises(rx.InputError, match="needs a forest"):
        rx.solve(small_problem(0)[0], "viterbi")


@pytest.mark.parametrize(
    ("graph", "colors", "count"),
    [
        (nx.complete_graph(4), 3, 0),
        (nx.complete_graph(4), 4, 24),
        (nx.cycle_graph(5), 2, 0),
        (nx.grid_2d_graph(3, 3), 3, 246),
        (nx.cycle_graph(101), 3, 2**101 - 2),
        (nx.complete_multipartite_graph(20, 20, 20), 3, 6),  # too wide to eliminate
    ],
    ids=str,
)
def test_colorings_are_counted(graph, colors, count):
    problem = rx.Problem.from_constraints(rx.Graph.from_networkx(graph), np.ones((len(graph), colors)), rx.Potts(-1))
    assert rx.constraints.count_solutions(problem) == count


def test_a_wide_graph_is_refused():
    problem = rx.Problem.from_costs(rx.Lattice((300, 300)), np.zeros((300, 300, M)), rx.Potts(1))
    with pytest.raises(rx.InputError, match="cap of 33554432"):
        rx.solve(problem, "exact")


def test_the_forest_pass_takes_a_truth_and_a_partition_in_the_graphs_own_terms():
    unary = np.eye(M)[np.arange(N) % M]
    row = rx.Problem.from_costs(rx.Lattice((1, N)), -unary[None], rx.Potts(0.1))
    result = rx.solve(row, "viterbi", truth=unary.argmax(axis=1)[None], partition=(1, 1))
    assert result.history["accuracy"][-1] == 1
    named = rx.Problem.from_costs(rx.Graph([(0, 1)], names="ab"), -unary[:2], rx.Potts(0.1))
    assert rx.solve(named, "viterbi", truth={"a": 0, "b": 0}).history["accuracy"][-1] == 0.5


def test_a_negative_limit_of_solutions_is_refused():
    with pytest.raises(rx.InputError, match="limit must be"):
        rx.constraints.solutions(small_problem(0)[0], -1)


def test_a_word_is_no_flag():
    with pytest.raises(rx.InputError, match="must be true or false, not 'no'"):
        rx.rules.exact(marginals="no")
