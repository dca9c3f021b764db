"""Verdicts, propagation, path consistency and Diamond's algebra, against brute force and his examples."""

import itertools
import runpy
from collections import Counter

import networkx as nx
import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi import constraints
from relaxmpi.solvers import deciding
from relaxmpi.solvers.local_search import Tabu, stream
from relaxmpi.solvers.network import Network

from brute_force import ALL, M, N, slow_cycle, small_problem
from support import ROOT, command, data

PATH, K3 = [(0, 1), (1, 2)], [(0, 1), (1, 2), (0, 2)]


def small_network(seed, **shape):
    costs, energies = small_problem(seed, **shape)
    terms = costs.terms("constraints")
    problem = rx.Problem.from_constraints(
        costs.graph, terms.unary.read_all(), terms.pair.values, hyperedges=terms.hyperedges
    )
    return problem, ALL[energies < np.inf]


def consistent_sets(problem):
    """Generalised arc consistency, straight from its definition."""
    factors = list(zip(problem.graph.edges(), problem.pair.values, strict=True))
    factors += [
        (nodes, g.tables[number]) for g in problem.hyperedges for nodes, number in zip(g.nodes, g.numbers, strict=True)
    ]
    sets = problem.unary.copy()
    for _ in range(N * M):
        for nodes, table in factors:
            rows = [row for row in np.argwhere(table) if sets[nodes, row].all()]
            for place, node in enumerate(nodes):
                sets[node] &= np.isin(range(M), [row[place] for row in rows])
    return sets


@pytest.mark.parametrize("seed", range(45))
def test_verdicts_agree_with_brute_force(seed):
    problem, feasible = small_network(seed, triples=seed % 2 * 3)
    truth, relaxed, result = "yes" if len(feasible) else "no", rx.solve(problem, "discrete"), rx.solve(problem)
    np.testing.assert_array_equal(relaxed.state, consistent_sets(problem))
    assert relaxed.verdict in (truth, "unknown")
    assert result.verdict == truth
    assert truth == "no" or result.labels.tolist() in feasible.tolist()
    if len(feasible):
        tabu = Tabu(Network(problem), problem.unary, ALL[0], stream(seed))
        assert tabu.advance(10**6)
        assert tabu.labels.tolist() in feasible.tolist()


@pytest.mark.parametrize("seed", range(30))
def test_discrete_decides_a_forest(seed):
    problem, feasible = small_network(seed, forest=True)
    result = rx.solve(problem, "discrete")
    assert result.verdict == ("yes" if len(feasible) else "no")
    assert not len(feasible) or result.labels.tolist() in feasible.tolist()


@pytest.mark.parametrize("most", [None, 64, 65, 70])
@pytest.mark.parametrize("nodes", [32, 33, 50])
def test_following_the_changes_gives_the_rounds_of_the_processors(nodes, most):
    problem = slow_cycle(nodes)
    sparse, dense = (rx.solve(problem, "discrete", max_rounds=most, time_limit=limit) for limit in (None, 1e9))
    assert (sparse.rounds, sparse.verdict, sparse.stop_reason) == (dense.rounds, dense.verdict, dense.stop_reason)
    np.testing.assert_array_equal(sparse.state, dense.state)
    for column in ("objective", "flips", "empty", "energy"):
        np.testing.assert_array_equal(sparse.history[column], dense.history[column], column)


def test_stopping_at_the_first_round_without_a_change_shows_in_no_result():
    domains = np.ones((9, 900, 16), bool)
    domains[0, 0, 1:] = False
    problem = rx.Problem.from_constraints(rx.Lattice((9, 900)), domains, abs(np.arange(16)[:, None] - range(16)) < 2)
    early, late = (rx.solve(problem, "discrete", time_limit=limit) for limit in (None, 1e9))
    assert (early.rounds, early.stop_reason) == (late.rounds, late.stop_reason) == (14, "converged")
    np.testing.assert_array_equal(early.state, late.state)
    for column in ("objective", "flips", "change", "energy"):
        np.testing.assert_array_equal(early.history[column], late.history[column], column)


def test_a_long_propagation():
    result = rx.solve(slow_cycle(30_000), "discrete")
    assert (result.rounds, result.verdict, set(result.labels.tolist())) == (60_000, "yes", {M - 1})


def test_k4_with_three_colors():
    problem = rx.apps.coloring_problem(nx.complete_graph(4), 3)
    assert [rx.solve(problem, rule).verdict for rule in ("discrete", "auto")] == ["unknown", "no"]


@pytest.mark.parametrize("seed", range(15))
def test_colorings_agree_with_counting(seed):
    graph = nx.gnm_random_graph(14, 28, seed)
    result = rx.apps.color(graph, 3)
    assert result.verdict == ("yes" if constraints.count_solutions(rx.apps.coloring_problem(graph, 3)) else "no")
    assert result.verdict == "no" or all(result.labels[u] != result.labels[v] for u, v in graph.edges)


@pytest.mark.parametrize(
    ("graph", "colors"),
    [
        (nx.barabasi_albert_graph(2000, 3, 0), 4),  # which can be peeled whole
        (nx.random_regular_graph(6, 2000, 0), 5),
        (nx.triangular_lattice_graph(30, 30), 3),
        (nx.complete_graph(40), 100),
    ],
    ids=str,
)
def test_easy_colorings_need_no_search(graph, colors):
    result = rx.apps.color(graph, colors)
    assert (result.verdict, result.details["plan"]) == ("yes", "discrete, greedy coloring")
    assert np.not_equal(*result.labels[result.problem.graph.edges().T]).all()


@pytest.mark.parametrize("labels", [1, 63, 64, 65])
def test_search_lists_the_same_with_sets_of_bits_and_without(labels):
    rng = np.random.default_rng(labels)
    tables = rng.random((3, labels, labels)) < (0.1 if labels > 1 else 1)
    problem = rx.Problem.from_constraints(rx.Graph([(0, 1), (2, 1), (2, 0)]), np.ones((3, labels), bool), tables)
    expected = np.argwhere(np.einsum("ab,cb,ca->abc", *tables)).tolist()
    assert sorted(found.tolist() for found in constraints.solutions(problem)) == expected


def test_a_spent_budget_is_unknown():
    result = rx.apps.color(nx.mycielski_graph(7), 6, rule=rx.rules.auto(effort=1e-3))
    assert (result.verdict, result.stop_reason, result.details["conflicts"] > 0) == ("unknown", "budget", True)


def test_elimination_decides_when_backtracking_does_not(monkeypatch):
    monkeypatch.setattr(deciding.Search, "advance", lambda *_: deciding.PAUSED)
    graph = nx.disjoint_union(nx.ladder_graph(30), nx.mycielski_graph(4))
    assert rx.apps.color(graph, 3).details["plan"] == "discrete, elimination"
    assert rx.apps.color(graph, 3).verdict == "no"


def test_the_color_command(tmp_path):
    (tmp_path / "g.txt").write_text("=a b\nb c\nc =a\nc d\n")
    for colors, rows in ((3, 5), (2, 0)):
        done = command("color", tmp_path / "g.txt", "--colors", colors, "--out", tmp_path / "run", "--force")
        assert done.returncode == 0, done.stderr
        assert rx.load_result(tmp_path / "run").verdict == ("yes" if rows else "no")
        lines = [line for path in (tmp_path / "run").glob("colors.csv") for line in path.read_text().splitlines()]
        assert len(lines) == rows
        assert not rows or (lines[1].startswith("'=a,") and len({line[-1] for line in lines[1:4]}) == 3)


def test_the_examples():
    room, sudoku, max_cut = (
        runpy.run_path(ROOT / "scripts" / "examples" / f"{file}.py")[name]
        for file, name in (("room_scene", "room"), ("sudoku", "sudoku"), ("max_cut", "max_cut"))
    )
    result = rx.solve(room(), "discrete")
    assert (result.rounds, *result.named_labels.values()) == (2, "ceiling", "wall", "floor", "door", "table", "bin")
    assert rx.solve(max_cut(rx.Graph.from_networkx(nx.petersen_graph()))).energy == -12
    puzzles, answers = (data(f"sudoku/top95{part}.txt").read_text().split()[:10] for part in ("", ".solutions"))
    assert ["".join(map(str, rx.solve(sudoku(puzzle)).labels + 1)) for puzzle in puzzles] == answers


@pytest.mark.parametrize(
    ("graph", "colors", "rounds", "verdict"),
    [
        (nx.complete_graph(4), 3, 0, "unknown"),
        (nx.complete_graph(4), 4, 0, "yes"),
        (nx.complete_graph(3), 2, 2, "no"),
        (nx.cycle_graph(5), 2, 3, "no"),
        (nx.cycle_graph(5), 3, 0, "yes"),
    ],
    ids=str,
)
def test_path_consistency_of_colorings(graph, colors, rounds, verdict):
    paths = constraints.path_consistency(rx.apps.coloring_problem(graph, colors))
    assert (paths.rounds, paths.verdict, paths.allowed.any()) == (rounds, verdict, verdict != "no")


@pytest.mark.parametrize("seed", range(30))
def test_path_consistency_keeps_every_solution_and_decides_two_labels(seed):
    problem, feasible = small_network(seed)
    allowed = constraints.path_consistency(problem).allowed
    assert all(allowed[u, v, feasible[:, u], feasible[:, v]].all() for u in range(N) for v in range(N))
    binary = problem.replace(domains=problem.unary & [True, True, False])
    assert constraints.path_consistency(binary).verdict == ("yes" if (feasible < 2).all(axis=1).any() else "no")


def test_diamonds_examples():
    first, second = {"aab", "baa"}, {"abb", "bab", "bba"}
    assert constraints.projection(first, [2, 0]) == {"ba", "ab"}
    assert constraints.closure(first, PATH) == {"aaa", "aab", "baa", "bab"}
    assert constraints.minimal_graphs(first) == [[(0, 1), (0, 2)], [(0, 2), (1, 2)]]
    assert constraints.closure(second, K3) == second | {"bbb"}
    assert constraints.closure(second, [(0, 1, 2)]) == second
    assert constraints.minimal_graphs(second) == []
    assert len(constraints.minimal_graphs({"aaa", "bbb"})) == 3
    parity = [word for word in itertools.product((0, 1), repeat=4) if sum(word) % 2]
    assert [constraints.order(relation) for relation in (first, second, parity)] == [2, 3, 4]
    network = constraints.network_projection(first, PATH)
    assert constraints.reconstruction(network) == constraints.closure(first, PATH)
    assert [constraints.accepts(network, words) for words in (first, "bab", "bbb", second)] == [
        True,
        True,
        False,
        False,
    ]
    assert {frozenset(edge) for edge in constraints.fine_graph(network).edges} == {
        frozenset({(node, a), (node + 1, b)}) for node, pairs in enumerate(("aa ba", "ab aa")) for a, b in pairs.split()
    }


def test_all_relations_on_three_bits():
    words = ["".join(word) for word in itertools.product("ab", repeat=3)]
    relations = [set(itertools.compress(words, kept)) for kept in itertools.product((0, 1), repeat=8)]
    closed = [sum(constraints.is_closed(r, g, labels="ab", length=3) for r in relations) for g in (PATH[:1], PATH, K3)]
    assert closed == [16, 100, 166]
    assert Counter(constraints.order(relation, length=3) for relation in relations) == {1: 28, 2: 138, 3: 90}
    assert sum(bool(constraints.minimal_graphs(r, labels="ab", length=3)) for r in relations) == 166


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: constraints.order({"ab", "abc"}), "one length"),
        (lambda: constraints.closure({"ab"}, [(0, 2)]), "names node 2"),
        (lambda: constraints.closure({"ab"}, [(0, 1)], labels="a"), "label 'b'"),
        (lambda: constraints.order({"a" * 30, "b" * 30}), "past the limit|more than"),
        (lambda: constraints.minimal_graphs({"a" * 12, "b" * 12}), "past the limit"),
        (lambda: constraints.path_consistency(slow_cycle(2000)), "takes up to"),
        (lambda: rx.apps.color(nx.path_graph(2), 0), "colors must"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(rx.InputError, match=cause):
        call()
