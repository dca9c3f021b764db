"""The claims about monotonicity, plain NumPy versions of the rules, and degenerate cases."""

import numpy as np
import pytest

import relaxmpi as rx

from support import random_graph

RULES = ["rhz", "sum", "peleg", "product", "linear", "hz", "fb", "fbq", "supervised", "anchored", "tempered"]


def random_problem(seed, low=0.0, kind=None):
    rng = np.random.default_rng(seed)
    graph = random_graph(7, 10, seed)
    tables = rng.uniform(low, 1, (graph.num_edges, 3, 3))
    return rx.Problem.from_probabilities(graph, rng.dirichlet(np.ones(3), 7), tables, kind=kind)


@pytest.mark.parametrize(
    ("rule", "low", "kind", "column", "sign"),
    [
        ("rhz", -1, None, "consistency", 1),
        ("sum", 0, None, "consistency", 1),
        ("hz", -1, None, "consistency", 1),
        ("peleg", 0, None, "objective", 1),
        (rx.rules.fb(h=0.1), 0, "ratio", "objective", -1),
        (rx.rules.backtrack(h=5), 0, "ratio", "objective", -1),
        (rx.rules.fbq(h=0.1), 0, "ratio", "objective", -1),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_monotone(rule, low, kind, column, sign):
    for seed in range(25):
        values = sign * rx.solve(random_problem(seed, low, kind), rule, max_rounds=20, tol=None).history[column]
        assert np.diff(values).min() > -1e-12 and values[-1] > values[0], seed


def test_product_can_lower_the_consistency():
    runs = (rx.solve(random_problem(seed), "product", max_rounds=20) for seed in range(25))
    assert any(np.diff(run.history["consistency"]).min() < -1e-6 for run in runs)


def test_fb_with_a_long_step_needs_backtracking():
    assert np.diff(rx.solve(random_problem(0, kind="ratio"), rx.rules.fb(h=5)).history["objective"]).max() > 0


def test_fuzzy_never_rises_and_every_cut_is_arc_consistent():
    for seed in range(5):
        problem = random_problem(seed)
        states = [problem.unary, *(step.state for step in rx.steps(problem, "fuzzy"))]
        assert (np.diff(states, axis=0) <= 0).all() and len(states) <= 7 * 3
        for level in (0.1, 0.2, 0.3):
            sets, allowed = problem.unary >= level, problem.pairwise >= level
            for _ in range(21):
                for (i, j), table in zip(problem.graph.edges(), allowed, strict=True):
                    sets[i] &= table @ sets[j]
                    sets[j] &= table.T @ sets[i]
            np.testing.assert_array_equal(states[-1] >= level, sets)


def test_hz_stops_only_at_a_consistent_labeling_and_revives_zeros():
    for seed in range(5):
        problem = random_problem(seed, -1).replace(initial=np.tile([1.0, 0, 0], (7, 1)))
        assert rx.solve(problem, "rhz").rounds == 1
        gaps = rx.solve(problem, "hz", max_rounds=5000, tol=1e-12).history["gap"]
        assert gaps[0] > 0.1 and gaps[-1] < 1e-8


def test_projection_of_many_labels_matches_sorting():
    rng = np.random.default_rng(0)
    initial, table = rng.dirichlet(np.ones(20), 2), rng.uniform(-1, 1, (20, 20))
    found = rx.solve(rx.Problem.from_probabilities(rx.Graph([(0, 1)]), initial, table), rx.rules.hz(h=2), max_rounds=1)
    moved = initial[0] + 2 * table @ initial[1]
    ordered = np.sort(moved)[::-1]
    levels = (ordered.cumsum() - 1) / np.arange(1, 21)
    np.testing.assert_allclose(found.state[0], np.maximum(moved - levels[ordered > levels][-1], 0), atol=1e-12)


@pytest.mark.parametrize("rule", [*RULES, "fuzzy"])
def test_an_isolated_node_keeps_its_state(rule):
    problem = random_problem(0, kind="ratio")
    state = rx.solve(problem, rule, max_rounds=5).state
    np.testing.assert_allclose(state[-1], problem.unary[-1], rtol=1e-15)
    assert not np.allclose(state[:-1], problem.unary[:-1])


@pytest.mark.parametrize(("rule", "entry"), [("rhz", -1.0), ("sum", 0.0), ("peleg", 0.0), ("product", 0.0)])
def test_zero_support_keeps_the_state_and_is_counted(rule, entry):
    initial = np.array([[0.5, 0.25, 0.25], [0.25, 0.25, 0.5], [1, 0, 0]])
    problem = rx.Problem.from_probabilities(rx.Graph([(0, 1)], 3), initial, np.full((1, 3, 3), entry))
    result = rx.solve(problem, rule)
    np.testing.assert_array_equal(result.state, initial)
    assert result.history["degenerate"][1] == 2


@pytest.mark.parametrize("rule", RULES)
def test_a_hub_of_100000_neighbours(rule):
    leaves = 100_000
    star = rx.Graph(np.column_stack([np.zeros(leaves, int), 1 + np.arange(leaves)]))
    initial = np.tile([0.2, 0.7, 0.1], (leaves + 1, 1))
    initial[0] = 0.4, 0.3, 0.3
    tables = np.broadcast_to(0.1 + 0.7 * np.eye(3), (leaves, 3, 3))
    result = rx.solve(rx.Problem.from_probabilities(star, initial, tables), rule, max_rounds=1)
    np.testing.assert_allclose(result.state.sum(axis=1), 1, atol=1e-9)
    assert result.state.min() >= 0 and result.state[0, 1] > 0.3


@pytest.mark.parametrize("rule", ["rhz", "product", "hz"])
def test_10000_rounds_leave_a_distribution_without_subnormals(rule):
    problem = random_problem(3, kind="ratio")
    result = rx.solve(problem, rule, max_rounds=10_000, tol=None, measure_every=5000)
    np.testing.assert_allclose(result.state.sum(axis=1), 1, atol=1e-12)
    assert result.rounds == 10_000 and result.state[result.state != 0].min() > np.finfo(float).tiny


@pytest.mark.parametrize(
    ("rule", "table", "message"),
    [
        ("rhz", 2.0, r"must be in \[-1, 1\]"),
        ("sum", -0.5, r"must be in \[0, inf\]"),
        ("fuzzy", 1.5, r"must be in \[0, 1\]"),
        ("linear", 0.5, "columns that sum to 1"),
        ("triple", 0.5, "needs hyperedges"),
    ],
)
def test_tables_out_of_range_are_refused(rule, table, message):
    with pytest.raises(rx.InputError, match=message):
        rx.solve(random_problem(0).replace(compatibility=np.full((3, 3), table)), rule)
