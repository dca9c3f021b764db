"""Settings, limits, arrays, costs and Ullman's criteria, against counts made by hand."""

import json

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.ops import total

from support import command

M = 3


def grid(shape=(4, 6)):
    rng = np.random.default_rng(0)
    return rx.Problem.from_costs(rx.Lattice(shape), rng.random((*shape, M)), rng.random((M, M)))


@rx.rule(form="correlation")
def counted(node):
    """Per edge: a table product of 9 multiplications and 6 additions, and 3 to add it. Then 3, 2 and 3 more."""
    grown = node.state * node.edges.sum(lambda edge: edge.support(edge.state))
    return grown / total(grown)


def report(problem=None, rule=counted, rounds=5, **settings):
    result = rx.solve(problem or grid(), rule, hardware=rx.Hardware(**settings), max_rounds=rounds, tol=None)
    return result.measurements["hardware"]


def test_costs_are_counted_from_the_rule():
    units = {"cycle_time": 1e-9, "operation_energy": 1e-12, "bit_energy": 1e-13, "link_width": 8}
    cost, links = report(word_bits=10, link_bits=5, **units)["cost"], 2 * 38
    assert cost["operations"] == 5 * (24 * 8 + links * 18)
    assert (cost["messages"], cost["bits_moved"]) == (5 * links, 5 * links * M * 5)
    assert cost["cycles"] == 5 * (8 + 4 * 18 + 2)
    assert cost["seconds"] == pytest.approx(cost["cycles"] * 1e-9)
    assert cost["joules"] == pytest.approx(cost["operations"] * 1e-12 + cost["bits_moved"] * 1e-13)
    assert report(clock="colored")["cost"]["cycles"] == 5 * 2 * (8 + 4 * 18 + 1)


def test_ullman_criteria():
    found = rx.solve(grid(), counted, max_rounds=4, tol=None).measurements["ullman"]
    assert found["locality"] == {
        "largest_degree": 4,
        "hops_per_round": 1,
        "bounded": True,
        "values_per_edge_per_round": 2 * M,
        "bytes_per_edge_per_round": 2 * M * 8,
        "global_reductions_per_round": pytest.approx(1.5),
    }
    simplicity = {"state_words": 5 * M, "coefficient_words": 2 * M * M, "operations_per_round": 80}
    assert found["simplicity"] == simplicity | {"mean_operations_per_round": 8 + 76 * 18 / 24}
    assert found["uniformity"]["share_with_commonest_degree"] == 12 / 24
    assert (found["convergence"]["rounds"], found["convergence"]["outcome"]) == (4, "max_rounds")
    larger = rx.solve(grid((9, 7)), counted, max_rounds=2).measurements["ullman"]["simplicity"]
    assert simplicity.items() <= larger.items()
    assert not rx.solve(grid(), "trws", max_rounds=1).measurements["ullman"]["locality"]["bounded"]


def test_a_design_that_does_not_fit_is_refused_by_name():
    import networkx as nx

    star = rx.Graph.from_networkx(nx.DiGraph([("a", "b"), *(("hub", leaf) for leaf in "abcde")]))
    problem = rx.Problem.from_costs(star, np.zeros((6, M)), np.arange(9.0).reshape(M, M))
    assert report(problem, ports=5, memory_words=36)["needs"] == {"ports": 5, "memory_words": 6 * M + 2 * M * M}
    with pytest.raises(rx.InputError, match="node 'hub' needs 5 ports, but ports is 4"):
        report(problem, ports=4)
    with pytest.raises(rx.InputError, match="node 'hub' needs 36 words of memory"):
        report(problem, memory_words=35)
    with pytest.raises(rx.InputError, match="processor 1, which holds node 2, needs 3 ports"):
        report(topology="mesh", processors=(2, 3), ports=2)


def test_blocks_of_a_lattice_on_an_array():
    found = report(topology="mesh", processors=(2, 3), dead=[4], dead_from=3)
    crossing = 2 * (6 + 2 * 4)
    assert found["array"]["links_by_hops"] == [76 - crossing, crossing]
    assert (found["array"]["busiest_link"]["messages"], found["array"]["longest_delay"]) == (2, 0)
    assert found["faults"] == {"dead_nodes": 4}
    assert found["cost"]["messages"] == 5 * crossing - 3 * 6
    assert found["cost"]["cycles"] == 5 * (4 * 8 + 14 * 18 + 2)
    assert report(grid((4, 8)), topology="hypercube", processors=32)["array"]["most_hops"] == 1
    ring = rx.Problem.from_costs(rx.Lattice(8, periodic=True), np.zeros((8, M)), np.arange(9.0).reshape(M, M))
    assert [report(ring, topology=t, processors=8)["array"]["most_hops"] for t in ("mesh", "torus")] == [7, 1]


def test_nodes_on_one_processor_use_no_link():
    hardware = rx.Hardware(topology="mesh", processors=1, loss=1.0, delay=3, link_bits=2, cut=1.0)
    alone, plain = (rx.solve(grid(), "rhz", max_rounds=4, hardware=each) for each in (hardware, None))
    np.testing.assert_array_equal(alone.state, plain.state)
    assert alone.measurements["hardware"]["cost"]["bits_moved"] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"word_bit": 8}, "did you mean word_bits"),
        ({"word_bits": 0}, "word_bits must be a whole number"),
        ({"word_bits": [4, 6]}, "word_bits must be a whole number"),
        ({"word_bits": 4, "word_range": [1, 1]}, "must rise"),
        ({"word_range": [0, 1]}, "word_range needs word_bits"),
        ({"loss": 10}, "loss must be a number, from 0 to 1"),
        ({"loss": float("nan")}, "loss must be"),
        ({"delay": 10**9}, "delay must be"),
        ({"delay": [1, 2]}, "the graph has 38 edges"),
        ({"dead": 3}, "a share such as"),
        ({"dead": [24]}, "dead names processor 24"),
        ({"cut": [38]}, "cut names edge 38"),
        ({"dead": [1, 2], "dead_from": [1]}, "one for each entry"),
        ({"stuck": [1], "stuck_label": 3}, "stuck_label is 3"),
        ({"bit_error_rate": 0.1}, "needs link_bits or word_bits"),
        ({"topology": "hypercube", "processors": 6}, "power of two"),
        ({"topology": "mesh", "processors": 2, "placement": [0, 1]}, "the graph has 24 nodes"),
        ({"links": {"loss": 0.1}, "loss": 0.2}, "set twice"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(rx.InputError, match=message):
        rx.solve(grid(), "rhz", hardware=settings)


def test_command_reads_a_file_as_editors_save_it(tmp_path):
    grid().save(tmp_path / "problem")
    np.save(tmp_path / "delays.npy", np.arange(38) % 3)
    text = '[words]\r\nword_bits = 6\r\n\r\n[links]\r\nloss = 0.1  # a tenth\r\ndelay = "delays.npy"\r\n'
    (tmp_path / "machine.toml").write_bytes(text.encode("utf-8-sig"))
    line = ["solve", tmp_path / "problem", "--hardware", tmp_path / "machine.toml", "--max-rounds", 6]
    done = command(*line, "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    expected = rx.solve(
        grid(), "bp", max_rounds=6, hardware=rx.Hardware(word_bits=6, loss=0.1, delay=np.arange(38) % 3)
    )
    assert (summary["rule"], summary["energy"]) == ("bp", expected.energy)
    assert rx.Hardware(**summary["options"]["hardware"]) == rx.Hardware.load(tmp_path / "machine.toml")
    (tmp_path / "machine.toml").write_text("loss = 0,1\n")
    with pytest.raises(rx.InputError, match=r"machine\.toml.*line 1"):
        rx.Hardware.load(tmp_path / "machine.toml")
