"""The engine's four rules against the plain-Python oracle, on every kind of graph and table."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel import tiles
from relaxmpi.parallel.deal import node_colors, visiting_order

import oracle
from support import random_graph, tables_by_edge

GRAPHS = {
    "chain": lambda: rx.Lattice(23),
    "grid": lambda: rx.Lattice((5, 21)),
    "eight": lambda: rx.Lattice((7, 6), neighbors=8),
    "torus": lambda: rx.Lattice((4, 6), periodic=True),
    "odd torus": lambda: rx.Lattice((5, 7), neighbors=8, periodic=True),
    "volume": lambda: rx.Lattice((3, 4, 5), neighbors=26),
    "knight": lambda: rx.Lattice((6, 9), neighbors=[(1, 2), (-2, 1), (0, -3)], periodic=(False, True)),
    "random": lambda: random_graph(30, 60),
}
CASES = [
    *((name, 3, "shared") for name in GRAPHS),
    *(("grid", m, "symmetric") for m in (1, 2, 5, 8, 17, 40)),
    ("eight", 4, "direction"),
    ("odd torus", 2, "direction"),
    ("torus", 4, "edge"),
    ("random", 9, "edge"),
    *((name, m, kind) for name, m in (("grid", 6), ("random", 21)) for kind in ("potts", "linear", "quadratic")),
    ("chain", 70, "wide"),
]
cases = pytest.mark.parametrize(("name", "labels", "kind"), CASES)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_EDGE", {1: 8, 2: 6, 3: 3})


def draw_table(rng, graph, labels, kind):
    """Entries in [0, 1)."""
    structured = {
        "potts": rx.Potts(0.7),
        "linear": rx.TruncatedLinear(0.125, 6.5),
        "quadratic": rx.TruncatedQuadratic(0.1, 7),
        "wide": rx.TruncatedQuadratic(1e-4),
    }
    table = rng.random((labels, labels))
    if kind == "direction":
        return [rng.random((labels, labels)) for _ in graph.directions]
    if kind == "edge":
        return rng.random((graph.num_edges, labels, labels))
    return structured.get(kind, (table + table.T) / 2 if kind == "symmetric" else table)


def draw(name, labels, kind):
    rng, graph = np.random.default_rng(labels), GRAPHS[name]()
    weights = rng.random(graph.num_edges) if labels % 2 else None
    return graph, rng.random((graph.num_nodes, labels)), draw_table(rng, graph, labels, kind), weights


@cases
def test_rhz(name, labels, kind):
    graph, initial, table, weights = draw(name, labels, kind)
    tables = tables_by_edge(graph, table, labels)
    processors = oracle.wire(graph.edges(), initial, 1 - 2 * tables if hasattr(table, "cap") else tables, weights)
    expected = oracle.run(processors, lambda node: oracle.norm(node.unary), oracle.rhz, 3)
    result = rx.solve(
        rx.Problem.from_probabilities(graph, initial, table, weights=weights), "rhz", max_rounds=3, tol=None
    )
    np.testing.assert_allclose(result.state, expected, atol=1e-12)
    np.testing.assert_array_equal(result.labels, np.argmax(expected, axis=1))
    assert result.energy == pytest.approx(result.problem.energy(result.labels), rel=1e-12)


@cases
def test_icm(name, labels, kind):
    graph, unary, table, weights = draw(name, labels, kind)
    colors = node_colors(graph)
    assert (np.diff(colors[graph.edges()]) != 0).all()
    processors = oracle.wire(graph.edges(), unary, tables_by_edge(graph, table, labels), weights)
    expected = oracle.run(processors, lambda node: oracle.lowest(node.unary), oracle.icm, 2, np.argsort(colors))
    result = rx.solve(rx.Problem.from_costs(graph, unary, table, weights), "icm", max_rounds=2, tol=None)
    np.testing.assert_array_equal(result.labels, expected)
    assert result.energy == pytest.approx(oracle.energy(processors, expected), rel=1e-12)


@cases
def test_trws(name, labels, kind):
    graph, unary, table, weights = draw(name, labels, kind)
    processors = oracle.wire(graph.edges(), unary, tables_by_edge(graph, table, labels), weights)
    expected, bound = oracle.trws(processors, visiting_order(graph, "sweep").tolist(), 2)
    result = rx.solve(rx.Problem.from_costs(graph, unary, table, weights), "trws", max_rounds=2, tol=None)
    np.testing.assert_array_equal(result.labels, expected)
    assert result.lower_bound == pytest.approx(bound, rel=1e-10)


@cases
def test_discrete(name, labels, kind):
    graph, values, table, _ = draw(name, labels, kind)
    domains, tables = values < 0.8, tables_by_edge(graph, table, labels)
    structured, share = hasattr(table, "cap"), min(0.8, 2.5 / labels)
    allowed = tables == 0 if structured else tables < share
    processors = oracle.wire(graph.edges(), domains, allowed)
    expected = oracle.run(processors, lambda node: set(np.flatnonzero(node.unary)), oracle.discrete, 2)
    given = table if structured else [t < share for t in table] if kind == "direction" else table < share
    result = rx.solve(rx.Problem.from_constraints(graph, domains, given), "discrete", max_rounds=2, tol=None)
    assert [set(np.flatnonzero(row)) for row in result.state] == expected


@pytest.mark.parametrize("name", ["eight", "volume", "knight", "random"])
@pytest.mark.parametrize("schedule", ["colored", "sweep"])
def test_rhz_in_place_with_unrelated_reverse_tables(name, schedule):
    graph, initial, table, weights = draw(name, 3, "shared")
    reverse = -table[::-1]
    by_edge = [tables_by_edge(graph, each, 3) for each in (table, reverse)]
    order = np.argsort(node_colors(graph)) if schedule == "colored" else visiting_order(graph, "sweep")
    processors = oracle.wire(graph.edges(), initial, by_edge[0], weights, by_edge[1])
    expected = oracle.run(processors, lambda node: oracle.norm(node.unary), oracle.rhz, 2, order)
    problem = rx.Problem.from_probabilities(graph, initial, table, weights=weights, reverse=reverse)
    np.testing.assert_allclose(rx.solve(problem, "rhz", max_rounds=2, schedule=schedule).state, expected, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(25))
def test_trws_bound_never_passes_the_brute_force_minimum(seed, dtype):
    rng, graph = np.random.default_rng(seed), random_graph(6, 9, seed)
    unary, tables = rng.normal(1000, 1, (6, 3)).astype(dtype), rng.normal(size=(graph.num_edges, 3, 3))
    unary[rng.random(unary.shape) < 0.1] = tables[rng.random(tables.shape) < 0.25] = np.inf
    best = oracle.minimum_energy(oracle.wire(graph.edges(), unary, tables))
    result = rx.solve(rx.Problem.from_costs(graph, unary, tables), "trws")
    assert np.nanmax(result.history["lower_bound"]) <= best + 1e-9 <= result.energy + 2e-9
    assert result.stop_reason != "optimal" or result.energy == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize("rule", ["rhz", "trws", "icm", "discrete"])
def test_uncompiled_rule_gives_the_compiled_answer(rule):
    graph, unary, table, weights = draw("eight", 3, "shared")
    problem = rx.Problem.from_costs(graph, unary, np.where(table > 0.7, np.inf, table), weights)
    compiled, plain = (rx.solve(problem, each, max_rounds=2) for each in (rule, getattr(rx.rules, rule).uncompiled()))
    np.testing.assert_allclose(plain.state, compiled.state, atol=1e-12)
    assert plain.energy == compiled.energy
