"""Where ranks are cut changes nothing, not even across a checkpoint."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.engine.run import Run
from relaxmpi.parallel.world import World, world_of
from relaxmpi.studies import sweeps

from support import assert_same_bits, random_graph

FAULTY = {"word_bits": 7, "link_bits": 6, "input_bits": 8, "accumulator_bits": 10, "rounding": "random"}
FAULTY |= {"activity": 0.8, "delay": 1, "jitter": 2, "loss": 0.2, "bit_error_rate": 0.01, "threshold": 0.01}
FAULTY |= {"dead": 0.1, "dead_from": 6, "stuck": 0.1, "stuck_label": 1, "cut": 0.1, "cut_from": 3}
ARRAY = {"topology": "torus", "processors": (3, 3), "link_capacity": 6, "loss": 0.1, "dead": [2], "dead_from": 3}


def problem_on(name):
    rng = np.random.default_rng(4)
    graph = rx.Lattice((6, 10), periodic=(True, False)) if name == "lattice" else random_graph(40, 70)
    triples = [(rng.permutation(40)[:15].reshape(5, 3), rng.random((3, 3, 3)))] if name == "hypergraph" else ()
    unary, table = rng.random((graph.num_nodes, 3), np.float32), rng.random((3, 3))
    return rx.Problem.from_costs(graph, unary, table, rng.random(graph.num_edges), hyperedges=triples)


def assert_same_run(result, expected):
    assert_same_bits(result, expected)
    assert result.measurements["hardware"] == expected.measurements["hardware"]
    for criterion in ("simplicity", "uniformity", "convergence"):
        assert result.measurements["ullman"][criterion] == expected.measurements["ullman"][criterion]


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("name", "rule", "settings", "partition"),
    [
        ("lattice", "rhz", FAULTY, None),
        ("lattice", "rhz", FAULTY, "random"),
        ("lattice", "bp", ARRAY | {"clock": "colored"}, None),
        ("hypergraph", "bp", FAULTY, "random"),
        ("hypergraph", "icm", ARRAY, "random"),
        ("graph", "trws", {"word_bits": 6, "link_bits": 4}, "random"),
    ],
)
def test_same_bits_on_any_ranks(name, rule, settings, partition):
    options = {"hardware": rx.Hardware(**settings), "max_rounds": 12, "seed": 9}
    result = rx.solve(problem_on(name), rule, partition=partition, **options)
    assert_same_run(result, rx.solve(problem_on(name), rule, comm=World(), **options))


def paused(problem, rule, folder, **options):
    advance = Run.advance

    def until_round_six(run):
        with run.world.together():
            assert run.round < 6, "paused"
        advance(run)

    with pytest.MonkeyPatch.context() as patch, pytest.raises((AssertionError, RuntimeError), match="paused"):
        patch.setattr(Run, "advance", until_round_six)
        rx.solve(problem, rule, checkpoint=folder, checkpoint_every=5, **options)
    assert [path.name for path in (folder / "checkpoint").glob("run-*")] == ["run-0-round-5"]


@pytest.mark.mpi
@pytest.mark.parametrize(("name", "rule"), [("lattice", "rhz"), ("hypergraph", "bp")])
def test_a_checkpoint_goes_on_on_other_ranks(name, rule, tmp_path):
    world, options = world_of(), {"hardware": rx.Hardware(**FAULTY), "max_rounds": 12, "seed": 9}
    expected, shared = rx.solve(problem_on(name), rule, comm=World(), **options), world.broadcast(tmp_path)
    paused(problem_on(name), rule, shared / "many", **options)
    world.on_root(lambda: assert_same_run(rx.resume(shared / "many", comm=World()), expected))
    world.on_root(lambda: paused(problem_on(name), rule, shared / "one", comm=World(), **options))
    assert_same_run(rx.resume(shared / "one"), expected)
    first = rx.solve(problem_on(name), rule, **options | {"max_rounds": 5, "gather": False, "partition": "random"})
    assert_same_bits(rx.solve(problem_on(name), rule, init=first, **options | {"max_rounds": 7}), expected)


@pytest.mark.mpi
def test_a_refusal_and_a_stall_are_the_same_everywhere():
    with pytest.raises(rx.InputError, match="node 1 needs 4 ports"):
        rx.solve(problem_on("lattice"), "rhz", hardware=rx.Hardware(ports=3))
    options = {"hardware": rx.Hardware(loss=0.5, threshold=0), "seed": 1}
    result = rx.solve(problem_on("graph"), "icm", **options)
    assert result.stop_reason == "stalled"
    assert_same_run(result, rx.solve(problem_on("graph"), "icm", comm=World(), **options))


@pytest.mark.mpi
def test_studies_on_ranks(tmp_path, monkeypatch):
    monkeypatch.setattr(sweeps, "_plots", lambda *_: ())
    plan = {"problem": problem_on("graph"), "rules": "icm", "seeds": 3, "grid": {"loss": [0.2, 0.5], "threshold": 0}}
    rows = rx.studies.sweep(plan, world_of().broadcast(tmp_path) / "together")
    assert rows == world_of().on_root(lambda: rx.studies.sweep(plan, tmp_path / "alone", comm=World()))
    found, alone = (rx.studies.influence(problem_on("graph"), "icm", rounds=3, comm=c) for c in (None, World()))
    assert [*found.rows()] == [*alone.rows()]
