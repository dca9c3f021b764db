"""Labels, sets and messages give the same bits with a lane for each node as with a register for each."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.engine import machine, template

from support import assert_same_bits, random_graph

CASES = [
    ("icm", rx.Lattice((4, 71)), 5, "dense"),
    ("gibbs", rx.Lattice((4, 70), periodic=True), 3, "band"),
    ("gibbs", random_graph(900, 1400), 2, "band"),
    ("bp", rx.Lattice((3, 37)), 3, "dense"),
    ("discrete", rx.Lattice((3, 37), 8), 64, "dense"),
    ("discrete", random_graph(900, 1400), 9, "band"),
]


@pytest.mark.parametrize(("rule", "graph", "labels", "kind"), CASES, ids=str)
def test_same_bits(monkeypatch, rule, graph, labels, kind):
    rng, hard = np.random.default_rng(0), 0.97 if labels == 64 else 0.6 if rule == "discrete" else 0.1
    unary, table = (
        np.where(rng.random(shape) < share, np.inf, rng.random(shape, np.float32))
        for shape, share in (((graph.num_nodes, labels), 0.1), ((labels, labels), hard))
    )
    weights = rng.random(graph.num_edges)
    problem = rx.Problem.from_costs(graph, unary, table if kind == "dense" else rx.TruncatedLinear(0.3, 2), weights)
    if rule == "discrete" and kind == "band":
        problem = rx.Problem.from_constraints(graph, unary < 0.7, rx.Potts())
    results, kernels = [], []
    for packings in (template._packings, lambda *_: ()):
        monkeypatch.setattr(template, "_packings", packings)
        monkeypatch.setattr(machine, "_traced", traced := {})
        results.append(rx.solve(problem, rule, max_rounds=3, tol=None))
        kernels.append(next(iter(traced.values())).assembly)
    assert kernels[0] != kernels[1]
    assert_same_bits(*results)
    for column in ("change", "flips", "objective"):
        np.testing.assert_array_equal(*(result.history[column] for result in results))


def counted(node):
    return rx.ops.repeat(node.state, lambda label: (label + 1) % 3, node.state)


def gathered(node):
    return rx.ops.normalize(node.state + rx.ops.repeat(2, lambda total: total + node.state[0], node.round * 1.0))


@pytest.mark.parametrize(("function", "state"), [(counted, "label"), (gathered, "vector")])
def test_a_loop_over_values_that_differ_between_nodes(function, state):
    initial, rule = np.random.default_rng(0).random((70, 3), np.float32), rx.rule(function, state=state)
    problem = rx.Problem.from_probabilities(rx.Lattice(70), initial, rx.Potts())
    assert_same_bits(*(rx.solve(problem, each, max_rounds=2, tol=None) for each in (rule, rule.uncompiled())))


@pytest.mark.parametrize(("rule", "labels"), [("rhz", 3), ("hz", 4), ("icm", 3)])
def test_a_broadcast_biases_one_edge_among_packed_nodes(monkeypatch, rule, labels):
    rng, lattice = np.random.default_rng(0), rx.Lattice((3, 70))
    problem = rx.Problem.from_probabilities(
        lattice, rng.random((210, labels), np.float32), rng.random((labels, labels))
    )
    triggers = [(0, 0, 0.0, edge, rng.random((labels, labels))) for edge in ((90, 91), (120, 50))]
    scheme = rx.rules.broadcast(rule=rule, triggers=triggers)
    packed = rx.solve(problem, scheme, max_rounds=2)
    monkeypatch.setattr(template, "_packings", lambda *_: ())
    monkeypatch.setattr(machine, "_traced", {})
    assert_same_bits(packed, rx.solve(problem, scheme, max_rounds=2))
