"""Rates, fixed points, stalls, verdicts, reach and continuing: what must hold on any hardware."""

import itertools

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.ops import total

from support import assert_same_bits, random_graph

GRAPH = random_graph(36, 69)
NOISY = rx.Hardware(word_bits=8, delay=2, jitter=1, loss=0.2, activity=0.7, threshold=0.01, dead=0.1, dead_from=6)


def costs(graph=GRAPH):
    rng = np.random.default_rng(2)
    return rx.Problem.from_costs(graph, rng.random((graph.num_nodes, 3)), rng.random((3, 3)))


def network(seed):
    """It has a solution, which arc consistency takes several rounds to close in on."""
    rng = np.random.default_rng(seed)
    solution, edges = rng.integers(0, 3, GRAPH.num_nodes), GRAPH.edges()
    domains, allowed = rng.random((GRAPH.num_nodes, 3)) < 0.95, rng.random((GRAPH.num_edges, 3, 3)) < 0.55
    domains[np.arange(len(solution)), solution] = allowed[np.arange(len(edges)), *solution[edges].T] = True
    return rx.Problem.from_constraints(GRAPH, domains, allowed)


def chain(nodes=12):
    """News from node 0 must travel to the far end."""
    domains = np.ones((nodes, 3), bool)
    domains[0] = False, True, False
    tables = np.tile(np.eye(3, dtype=bool), (nodes - 1, 1, 1))
    return rx.Problem.from_constraints(rx.Graph([(i, i + 1) for i in range(nodes - 1)]), domains, tables)


@rx.rule(form="costs")
def stopwatch(node):
    """Label 0 holds the round of the last firing, and the next two what was last heard of it on two edges."""
    first, second = (node.edges.sum(lambda e, end=end: e.state[0] * (e.is_first == end)) for end in (True, False))
    return (node.labels == 0) * node.round + (node.labels == 1) * first + (node.labels == 2) * second + 0 * node.state


def test_loss_and_firing_have_their_rates_and_no_correlation():
    ring = rx.Lattice(4096, periodic=True)
    problem, rounds = rx.Problem.from_costs(ring, np.zeros((4096, 3), np.float32), rx.Potts()), np.arange(1, 101)

    def states(seed=0, **settings):
        run = rx.steps(problem, stopwatch, hardware=rx.Hardware(**settings), max_rounds=100, tol=None, seed=seed)
        return np.array([step.state for step in run])

    fired = states(activity=0.3)[..., 0] == rounds[:, None]
    lost = [(states(seed, loss=0.1)[..., 1:] != rounds[:, None, None] - 1)[1:] for seed in (0, 1)]
    for events, rate in ((fired, 0.3), (lost[0], 0.1)):
        assert abs(events.mean() - rate) < 4 * np.sqrt(rate * (1 - rate) / events.size)
    pairs = [(lost[0][..., 0], np.roll(lost[0][..., 1], shift, 1)) for shift in (-1, 0, 1)] + [lost]
    pairs += [(lost[0][..., 0], fired[1:]), (lost[0][..., 0], fired[:-1])]
    for events, (later, along) in itertools.product((fired, lost[0]), [(0, 1), (0, 2), (0, 8), (1, 0), (2, 0), (1, 1)]):
        pairs.append((events, np.roll(events, (later, along), (0, 1))))
    for a, b in pairs:
        assert abs(np.corrcoef(a.reshape(-1), b.reshape(-1))[0, 1]) < 4 / np.sqrt(a.size)


@pytest.mark.parametrize("seed", range(20))
def test_discrete_reaches_one_fixed_point_under_any_timing(seed):
    rng, problem = np.random.default_rng(seed), network(seed)
    delays = rng.integers(0, 9, GRAPH.num_edges)
    hardware = rx.Hardware(delay=delays, jitter=seed % 3, loss=rng.uniform(0.1, 0.9), activity=rng.uniform(0.05, 0.9))
    ideal, result = (rx.solve(problem, "discrete", hardware=each, seed=seed) for each in (None, hardware))
    np.testing.assert_array_equal(result.state, ideal.state)
    assert (result.stop_reason, result.verdict) == ("converged", ideal.verdict)
    assert result.rounds >= ideal.rounds > 0 == result.measurements["hardware"]["stale_links"]


@pytest.mark.parametrize("every", [1, 7])
def test_a_quiet_round_with_news_under_way_is_no_end(every):
    result = rx.solve(chain(), "discrete", hardware=rx.Hardware(delay=5), measure_every=every)
    assert (result.stop_reason, result.rounds, result.state.sum()) == ("converged", 1 + 10 * 6, 12)


@pytest.mark.parametrize(
    "settings", [{"loss": 1.0}, {"loss": 0.5, "threshold": 0}, {"loss": 0.5, "threshold": 0, "delay": 3}]
)
def test_news_lost_for_good_is_a_stall(settings):
    result = rx.solve(chain(), "discrete", hardware=rx.Hardware(**settings))
    assert result.stop_reason == result.measurements["ullman"]["convergence"]["outcome"] == "stalled"
    assert result.state.sum() > 12 and result.measurements["hardware"]["stale_links"] > 0


def test_other_ends():
    def end(problem, rule, **settings):
        return rx.solve(problem, rule, hardware=rx.Hardware(**settings), max_rounds=5000)

    assert end(chain(), "discrete", activity=0.0).stop_reason == "stalled"
    assert end(chain(), "discrete", bit_error_rate=0.5).stop_reason == "stalled"
    assert end(chain(), "discrete", threshold=0, delay=2).stop_reason == "converged"
    assert end(costs(), "rhz", threshold=0.2).stop_reason == "stalled"
    assert end(costs(), "rhz", word_bits=6, delay=3, loss=0.3).stop_reason == "converged"
    behind_a_wall = end(chain(), "discrete", dead=[5])
    assert (behind_a_wall.stop_reason, behind_a_wall.state.sum()) == ("converged", 5 + 7 * 3)
    late = end(chain(), "discrete", stuck=[11], stuck_label=2, stuck_from=40)
    assert late.rounds > 40 and not late.state[:11].any()


def test_no_verdict_or_bound_that_faults_could_have_falsified():
    for settings in ({"bit_error_rate": 0.2}, {"stuck": [11], "stuck_label": 2}):
        result = rx.solve(chain(), "discrete", hardware=rx.Hardware(**settings))
        assert not result.state.any(axis=1).all() and result.verdict == "unknown"
        assert rx.solve(result.problem, "discrete", init=result).verdict == "unknown"
    domains = chain().unary.copy()
    domains[-1, 1] = False
    assert rx.solve(chain().replace(domains=domains), "discrete", hardware=rx.Hardware(loss=0.5)).verdict == "no"
    result = rx.solve(costs(), "trws", hardware=rx.Hardware(word_bits=4))
    assert result.lower_bound is None and "lower_bound" not in result.history
    assert result.stop_reason in ("converged", "cycle") and result.energy == pytest.approx(
        costs().energy(result.labels)
    )
    step = result.measurements["hardware"]["formats"]["word.messages"]["step"]
    assert set(np.unique(result.messages / step)) <= set(range(16))


def test_auto_is_one_local_rule_and_the_result_its_last_round():
    for problem, rule in ((costs(), "bp"), (network(0), "discrete")):
        result = rx.solve(problem, hardware=NOISY, max_rounds=9)
        assert result.rule == rule
        assert_same_bits(result, rx.solve(problem, rule, hardware=NOISY, max_rounds=9))
        np.testing.assert_array_equal(result.labels, [*rx.steps(problem, hardware=NOISY, max_rounds=9)][-1].labels)
    with pytest.raises(rx.InputError, match="last round"):
        rx.solve(costs(), "bp", hardware=NOISY, keep="energy")
    with pytest.raises(rx.InputError, match="one local rule"):
        rx.solve(costs(), "exact", hardware=NOISY)
    with pytest.raises(rx.InputError, match="word widths only"):
        rx.solve(costs(), "trws", hardware=NOISY)


def test_ideal_hardware_finds_cycles_too():
    problem = rx.Problem.from_costs(rx.Graph([(0, 1)]), np.array([[0, 0.1, 9], [0.1, 0, 9]]), 1 - np.eye(3))
    assert rx.solve(problem, "icm", hardware=rx.Hardware(clock="lockstep")).stop_reason == "cycle"


@pytest.mark.parametrize("rule", ["bp", "fb"])
def test_going_on_gives_the_bits_of_an_unbroken_run(rule, tmp_path):
    problem, options = costs(), {"hardware": NOISY, "tol": None, "seed": 3}
    rx.solve(problem, rule, max_rounds=4, **options).save(tmp_path)
    result = rx.solve(problem, rule, max_rounds=5, init=rx.load_result(tmp_path), **options)
    expected = rx.solve(problem, rule, max_rounds=9, **options)
    assert_same_bits(result, expected)
    assert result.measurements["hardware"] == expected.measurements["hardware"]


def test_going_on_from_other_hardware_loads_the_words():
    first = rx.solve(costs(), "rhz", max_rounds=2)
    loaded = rx.solve(costs(), "rhz", init=first, max_rounds=1, hardware=rx.Hardware(word_bits=3, dead=1.0))
    np.testing.assert_allclose(loaded.state, np.round(first.state * 7) / 7)


@pytest.mark.parametrize(
    ("rule", "settings", "reach", "attained"),
    [
        ("rhz", {}, 1, [1, 2, 3, 4]),
        ("rhz", {"delay": 1}, 1, [1, 1, 2, 2]),
        ("rhz", {"clock": "colored"}, 2, [1, 3, 5, 7]),
        ("fb", {}, 2, [2, 4, 6, 8]),
        ("bp", NOISY.described(), 1, None),
        ("gibbs", {"loss": 0.2}, 2, None),
    ],
)
def test_nothing_outruns_the_declared_reach(rule, settings, reach, attained):
    problem = costs(rx.Graph([(i, i + 1) for i in range(35)]))
    problem = problem.replace(unary=problem.unary * (10 if rule == "gibbs" else 0.1))
    found = rx.studies.influence(problem, rule, 17, rounds=4, hardware=rx.Hardware(**settings))
    assert found.hops_per_round == reach and found.changed.any()
    assert (found.farthest <= reach * np.arange(1, 5)).all()
    assert attained is None or found.farthest.tolist() == attained


def test_random_rounding_is_unbiased_and_rounding_down_is_not():
    @rx.rule(form="costs")
    def constant(node):
        return node.unary + 0 * total(node.state)

    problem = rx.Problem.from_costs(rx.Lattice(4096), np.tile([0.3, 2.0, 9.9], (4096, 1)), rx.Potts())
    for rounding, expected in (("nearest", [0, 2, 7]), ("down", [0, 2, 7]), ("random", [0.3, 2, 7])):
        hardware = rx.Hardware(word_bits=3, word_range=(0, 7), rounding=rounding)
        result = rx.solve(problem, constant, hardware=hardware, max_rounds=1)
        np.testing.assert_allclose(result.state.mean(axis=0), expected, atol=0.03)
        assert result.history["saturated"][1] == 4096
