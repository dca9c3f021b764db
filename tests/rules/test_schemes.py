"""Control schemes around several kinds of rule; and every rule's bits on any ranks."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel.world import World

from support import assert_same_bits, tables_by_edge

RNG = np.random.default_rng(0)
MADE = {"lattice": rx.generate((12, 10), scale=4), "graph": rx.generate("geometric", nodes=120, scale=4)}
TABLE = 0.1 + 0.7 * np.eye(3) + np.triu(np.full((3, 3), 0.1), 1)
BIAS = RNG.uniform(-0.5, 0.5, (3, 3))
LINK = np.array([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])
PARENTS = rx.Problem.from_probabilities(rx.Lattice(6), RNG.dirichlet([1, 1], 6), [[0.8, 0.2], [0.2, 0.8]])
ABOVE = [(PARENTS, np.column_stack([np.arange(120), np.arange(120) // 20]), LINK, 0.5)]


def problem_on(name):
    return MADE[name].replace(compatibility=TABLE, kind="ratio")


def triggers(problem):
    edges = problem.graph.edges()[::9]
    return [(7 * k % 120, k % 3, 0.2, edge[:: (-1) ** k], BIAS) for k, edge in enumerate([*edges, edges[0]])]


def test_a_broadcast_round_is_a_round_with_the_biased_tables():
    problem = problem_on("lattice")
    forward = tables_by_edge(problem.graph, TABLE, 3).copy()
    both, edges, fired = [forward, forward.swapaxes(1, 2).copy()], problem.graph.edges(), 0
    for source, label, threshold, edge, bias in triggers(problem):
        if (value := problem.unary.reshape(-1, 3)[source, label]) >= threshold:
            fired += 1
            for tables, ends in zip(both, (edges, edges[:, ::-1]), strict=True):
                tables[(ends == edge).all(axis=1)] += value * bias
    biased = problem.replace(compatibility=both[0].clip(0), reverse=both[1].clip(0))
    expected = rx.solve(biased, "sum", max_rounds=1).state
    for given in (problem, problem.replace(compatibility=tables_by_edge(problem.graph, TABLE, 3))):
        result = rx.solve(given, rx.rules.broadcast(rule="sum", triggers=triggers(problem)), max_rounds=1)
        np.testing.assert_allclose(result.state, expected, atol=1e-6)
        assert result.details["broadcasts"] == fired > 3
        assert result.energy == pytest.approx(problem.energy(result.labels))


def test_levels_are_one_graph():
    problem = problem_on("graph")
    edges = [problem.graph.edges(), PARENTS.graph.edges() + 120, ABOVE[0][1] + [0, 120]]
    tables = [table for part, table in zip(edges, (TABLE, PARENTS.pairwise, LINK), strict=True) for _ in part]
    weights = np.repeat([1, 1, 0.5], [len(part) for part in edges])
    graph, rows = rx.Graph(np.concatenate(edges)), [*problem.unary, *PARENTS.unary]
    expected = rx.solve(rx.Problem.from_probabilities(graph, rows, tables, weights=weights), "sum", max_rounds=3).state
    result = rx.solve(problem, rx.rules.levels(rule="sum", above=ABOVE), max_rounds=3, truth=MADE["graph"].truth)
    np.testing.assert_allclose(result.state, expected[:120], atol=1e-5)
    np.testing.assert_allclose(result.array("level1_state"), expected[120:, :2], atol=1e-5)
    assert result.history["accuracy"][3] == (result.labels == MADE["graph"].truth).mean()


@pytest.mark.parametrize("rule", ["icm", "trws"])
def test_perturbation_helps_rules_on_costs(rule):
    rng, graph = np.random.default_rng(1), MADE["graph"].graph
    problem = rx.Problem.from_costs(graph, rng.random((120, 3), np.float32), rng.random((graph.num_edges, 3, 3)))
    result = rx.solve(problem, rx.rules.perturb(rule=rule, rounds=5, strength=0.1, repeats=30))
    assert result.energy == pytest.approx(problem.energy(result.labels))
    assert result.energy < rx.solve(problem, rule, max_rounds=5).energy


def rules_for(problem):
    schemes = rx.rules.broadcast(rule="fb", triggers=triggers(problem)), rx.rules.levels(rule="sum", above=ABOVE)
    return {
        "backtrack": rx.rules.backtrack(h=5),
        "perturb": rx.rules.perturb(rounds=2, repeats=3),
        "broadcast": schemes[0],
        "levels": schemes[1],
    }


@pytest.mark.parametrize("name", ["auto", "perturb", "broadcast", "levels", "backtrack"])
def test_a_run_in_two_parts_has_the_bits_of_one(name):
    problem = problem_on("lattice")
    rule = rules_for(problem).get(name, name)
    first = rx.solve(problem, rule, max_rounds=2, tol=None)
    whole = rx.solve(problem, rule, max_rounds=6, tol=None)
    assert_same_bits(rx.solve(problem, rule, max_rounds=4, tol=None, init=first), whole)


def test_auto_starts_afresh_on_another_problem():
    other = rx.generate((12, 10), scale=4, seed=1, noise=0.3)
    assert (rx.solve(other, init=rx.solve(MADE["lattice"])).labels != rx.solve(MADE["lattice"]).labels).any()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rx.rules.broadcast(triggers=[(0, 0, 0.5, (0, 50), BIAS)]), "no edge joins"),
        (lambda: rx.rules.broadcast(triggers=[(0, 3, 0.5, (0, 1), BIAS)]), "no label 3"),
        (lambda: "broadcast", "needs triggers"),
        (lambda: rx.rules.levels(above=[(PARENTS, [(0, 6)], LINK)]), "names node 6"),
        (lambda: rx.rules.levels(above=[(PARENTS, [(0, 0)], LINK.T)]), r"must have shape \(3, 2\)"),
        (lambda: rx.rules.perturb(strength=2), "strength must be"),
        (lambda: rx.rules.perturb(rule="discrete"), "keeps none of these"),
        (lambda: rx.rules.perturb(rule="hz", beta=1), "rule hz takes h, not beta"),
    ],
)
def test_bad_schemes(make, message):
    with pytest.raises(rx.InputError, match=message):
        rx.solve(problem_on("lattice"), make())


NAMES = "fuzzy rhz sum peleg product linear hz fb fbq triple supervised anchored gibbs auto perturb broadcast levels"


@pytest.mark.mpi
@pytest.mark.parametrize("graph", MADE)
@pytest.mark.parametrize("name", [*NAMES.split(), "backtrack"])
def test_same_bits_on_any_ranks(name, graph):
    problem = problem_on(graph)
    if name == "triple":
        problem = problem.replace(hyperedges=[(np.arange(120).reshape(3, -1).T, TABLE[:, :, None] * TABLE)])
    rule, options = rules_for(problem).get(name, name), {"max_rounds": 6, "truth": MADE[graph].truth_source}
    alone = rx.solve(problem, rule, comm=World(), **options)
    for partition in (None, "random") if name in ("auto", "broadcast") else (None,):
        result = rx.solve(problem, rule, partition=partition, **options)
        assert_same_bits(result, alone)
        assert result.details == alone.details
        for column in alone.history.keys() - {"seconds", "bytes", "messages"}:
            np.testing.assert_array_equal(result.history[column], alone.history[column])


@pytest.mark.mpi
def test_coefficients_are_the_same_on_any_ranks():
    made = rx.generate((90, 100))
    for samples in (made.unary_source, made.truth_source):
        found = rx.estimate_coefficients(made.graph, samples, by_direction=True)
        assert (
            found.tobytes() == rx.estimate_coefficients(made.graph, samples, by_direction=True, comm=World()).tobytes()
        )
