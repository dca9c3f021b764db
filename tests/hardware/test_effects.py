"""Each effect of the hardware, alone and with the others, against the oracle with real queues."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel.deal import node_colors

import hardware_oracle
import oracle
from hardware_oracle import Machine, Word
from support import assert_same_bits, random_graph, tables_by_edge

LABELS, ROUNDS, SEED = 3, 7, 5
GRAPHS = {"lattice": rx.Lattice((3, 12), periodic=(True, False)), "graph": random_graph(36, 69)}
PLACEMENT = np.random.default_rng(0).integers(0, 8, 36).tolist()
TIMING = {
    "activity": {"activity": 0.6},
    "delay": {"delay": 2},
    "delay by edge": {"delay": "by edge"},
    "jitter": {"delay": 1, "jitter": 3},
    "loss": {"loss": 0.4},
    "threshold": {"threshold": 0.03, "loss": 0.3, "delay": 1},
    "dead": {"dead": 0.3, "dead_from": 3, "delay": 1},
    "dead list": {"dead": [4, 17, 20], "dead_from": [1, 4, 2]},
    "stuck": {"stuck": 0.3, "stuck_from": 2},
    "stuck at a label": {"stuck": [1, 8, 9], "stuck_from": 2, "stuck_label": 2},
    "cut": {"cut": 0.4, "cut_from": 2},
    "cut list": {"cut": [0, 5, 40], "cut_from": [3, 1, 2], "delay": 1},
    "mesh": {"topology": "mesh", "processors": (2, 4), "placement": PLACEMENT, "dead": [3], "dead_from": 3},
    "torus": {"topology": "torus", "processors": (2, 4), "placement": PLACEMENT, "link_capacity": 4, "loss": 0.2},
    "hypercube": {"topology": "hypercube", "processors": 8, "placement": PLACEMENT, "hop_delay": 2, "activity": 0.6},
}
EVERYTHING = {"activity": 0.8, "delay": "by edge", "jitter": 2, "loss": 0.2, "bit_error_rate": 0.02, "threshold": 0.01}
EVERYTHING |= {"dead": 0.1, "dead_from": 4, "stuck": 0.1, "stuck_from": 3, "cut": 0.1, "cut_from": 2}
WORDS = {
    **{rounding: {"word_bits": 5, "rounding": rounding} for rounding in ("nearest", "down", "random")},
    "narrow links": {"word_bits": 9, "link_bits": 4},
    "narrow range": {"link_bits": 4, "link_range": (0.2, 0.7)},
    "bit errors": {"word_bits": 11, "bit_error_rate": 0.03},
    "everything": {"word_bits": 9, "link_bits": 6, "rounding": "random", **EVERYTHING},
}


def settings_for(graph, settings):
    by_edge = np.random.default_rng(1).integers(0, 4, graph.num_edges).tolist()
    return {name: by_edge if value == "by edge" else value for name, value in settings.items()}


def draw(graph):
    rng = np.random.default_rng(2)
    return rng.random((graph.num_nodes, LABELS)), rng.random((LABELS, LABELS))


def run_both(problem, rule, machine, start, update, schedule="lockstep"):
    colors = node_colors(problem.graph) if schedule == "colored" else None
    expected = machine.run(start, update, ROUNDS, colors)
    hardware = rx.Hardware(**machine.settings, clock=schedule)
    result = rx.solve(problem, rule, hardware=hardware, max_rounds=ROUNDS, tol=None, seed=SEED)
    found = result.measurements["hardware"]
    assert (found["cost"]["firings"], found["cost"]["messages"]) == (
        machine.count["firings"],
        machine.count["messages"],
    )
    assert found["cost"]["bit_hops"] * machine.count["messages"] == found["cost"]["bits_moved"] * machine.count["hops"]
    assert found.get("stale_links", 0) == machine.stale_links()
    if "array" in found:
        busiest = found["array"]["busiest_link"]
        assert busiest["messages"] == machine.loads[busiest["from"], busiest["to"]] == max(machine.loads.values())
    return result, expected


def check_rhz(graph, settings, schedule="lockstep"):
    (initial, table), settings = draw(graph), settings_for(graph, settings)
    word, link = (
        Word(bits, 1 / (2**bits - 1)) if bits else None for bits in map(settings.get, ("word_bits", "link_bits"))
    )
    link = Word(4, 0.5 / 15, 6) if "link_range" in settings else link
    processors = hardware_oracle.wire(graph, initial, tables_by_edge(graph, 2 * table - 1, LABELS))
    machine = Machine(graph, processors, settings, SEED, word, link)
    problem = rx.Problem.from_probabilities(graph, initial, 2 * table - 1)

    def update(node):
        return oracle.rhz(node) if node.links else node.state

    result, expected = run_both(problem, "rhz", machine, lambda node: oracle.norm(node.unary), update, schedule)
    np.testing.assert_allclose(result.state, expected, atol=1e-12)
    assert not np.allclose(expected, rx.solve(problem, "rhz", max_rounds=ROUNDS, schedule=schedule).state, atol=1e-3)


@pytest.mark.parametrize("effect", [*TIMING, *WORDS])
def test_rhz_on_a_graph(effect):
    check_rhz(GRAPHS["graph"], (TIMING | WORDS)[effect])


@pytest.mark.parametrize("effect", ["delay", "loss", "cut", "jitter", "torus", "everything"])
def test_rhz_on_a_lattice(effect):
    check_rhz(GRAPHS["lattice"], (TIMING | WORDS)[effect])


@pytest.mark.parametrize("name", GRAPHS)
def test_colored_clock(name):
    check_rhz(GRAPHS[name], {"loss": 0.3, "delay": "by edge", "activity": 0.7}, "colored")


def test_labels_and_sets():
    graph, settings = GRAPHS["graph"], EVERYTHING | {"stuck_label": 1, "bit_error_rate": 0.1}
    (unary, table), settings = draw(graph), settings_for(graph, settings)
    machine = Machine(graph, hardware_oracle.wire(graph, unary, tables_by_edge(graph, table, LABELS)), settings, SEED)
    problem = rx.Problem.from_costs(graph, unary, table)
    result, expected = run_both(problem, "icm", machine, lambda node: oracle.lowest(node.unary), oracle.icm, "colored")
    np.testing.assert_array_equal(result.labels, expected)

    domains, allowed = unary < 0.9, ~np.eye(LABELS, dtype=bool)
    processors = hardware_oracle.wire(graph, domains, tables_by_edge(graph, allowed, LABELS))
    problem, machine = rx.Problem.from_constraints(graph, domains, allowed), Machine(graph, processors, settings, SEED)
    result, expected = run_both(problem, "discrete", machine, lambda n: {*np.flatnonzero(n.unary)}, oracle.discrete)
    assert [set(np.flatnonzero(row)) for row in result.state] == expected


@pytest.mark.parametrize(
    ("name", "damped", "schedule", "settings"),
    [
        ("graph", False, "lockstep", {}),
        ("graph", True, "lockstep", {"rounding": "down"}),
        ("graph", True, "colored", {"accumulator_bits": 5, "accumulator_range": (0, 31), **EVERYTHING}),
        ("lattice", True, "lockstep", {"loss": 0.2, "delay": 2, "activity": 0.7}),
    ],
)
def test_min_sum_equals_integer_arithmetic(name, damped, schedule, settings):
    graph, rng = GRAPHS[name], np.random.default_rng(3)
    unary, table = rng.integers(0, 40, (graph.num_nodes, LABELS)), rng.integers(0, 12, (LABELS, LABELS))
    unary, weights = unary - unary.min(axis=1, keepdims=True), rng.integers(1, 4, graph.num_edges)
    settings = settings_for(graph, settings) | {"word_bits": 4, "word_range": (0, 15)}
    settings |= {"input_bits": 5, "input_range": (0, 31)}
    processors = hardware_oracle.wire(graph, unary.clip(0, 31), tables_by_edge(graph, table, LABELS), weights)
    machine = Machine(graph, processors, settings, SEED, Word(4, 1), by_port=True)
    update = hardware_oracle.integer_bp(settings.get("accumulator_bits"), damped, machine.rounding)
    problem, rule = rx.Problem.from_costs(graph, unary, table, weights), rx.rules.bp(damping=damped / 2)
    result, expected = run_both(problem, rule, machine, lambda node: node.unary, update, schedule)
    np.testing.assert_array_equal(result.state, expected)
    sent = [[machine.wires[2 * edge + 1 - end].end.twin.outbox for end in (0, 1)] for edge in range(graph.num_edges)]
    np.testing.assert_array_equal(result.messages, sent)
    assert result.energy == problem.energy(result.labels)
    assert np.nansum(result.history["saturated"]) > 0


@pytest.mark.parametrize("rule", ["rhz", "bp", "trws", "icm", "gibbs", "discrete"])
def test_ideal_hardware_gives_the_bits_of_a_plain_run(rule):
    graph = GRAPHS["graph"]
    unary, table = draw(graph)
    problem = rx.Problem.from_costs(graph, unary, table)
    assert_same_bits(rx.solve(problem, rule, hardware=rx.Hardware()), rx.solve(problem, rule))


def test_rounded_inputs_give_a_plain_run_on_the_rounded_problem():
    graph, rng = GRAPHS["graph"], np.random.default_rng(0)
    unary, distance = 30 * rng.random((graph.num_nodes, 6)), abs(np.arange(6) - np.arange(6)[:, None])
    problem = rx.Problem.from_costs(graph, unary, rx.TruncatedLinear(2.6, 4))
    rounded = rx.Problem.from_costs(graph, 2 * np.round(unary / 2).clip(0, 7), 2 * np.round(1.3 * distance.clip(0, 4)))
    result = rx.solve(problem, "bp", max_rounds=4, hardware=rx.Hardware(input_bits=3, input_range=(0, 14)))
    np.testing.assert_array_equal(result.state, rx.solve(rounded, "bp", max_rounds=4).state)
    assert result.energy == pytest.approx(problem.energy(result.labels))


def test_members_of_a_hyperedge_hear_each_other_over_links():
    equal, domains = np.zeros((3, 3, 3), bool), np.ones((9, 3), bool)
    equal[range(3), range(3), range(3)], domains[0, 1:] = True, False
    triples = [(np.arange(0, 8, 2)[:, None] + np.arange(3), equal)]
    problem = rx.Problem.from_constraints(rx.Graph(np.zeros((0, 2), int), 9), domains, equal[0], hyperedges=triples)
    late = rx.solve(problem, "discrete", hardware=rx.Hardware(delay=2))
    assert (late.rounds, late.state.sum(), late.stop_reason) == (1 + 3 * 3, 9, "converged")
    assert late.measurements["hardware"]["cost"]["messages"] == 4 * 6 * late.measurements["hardware"]["cost"]["rounds"]
    assert rx.solve(problem, "discrete", hardware=rx.Hardware(delay=2, dead=[4])).state.sum() == 4 + 5 * 3
