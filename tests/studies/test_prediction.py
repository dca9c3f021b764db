import math

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.parallel.launch import call_on_ranks
from relaxmpi.parallel.subset import on_first_ranks
from relaxmpi.parallel.world import world_of
from relaxmpi.studies import Link, division, predict

from support import mesh

LABELS = 3


def costs(graph, **more):
    unary = np.random.default_rng(0).random((*graph.shape, LABELS), np.float32)
    return rx.Problem.from_costs(graph, unary, rx.Potts(0.3), **more)


def cases():
    triples = [((i, (i + 7) % 90, (i + 40) % 90), np.ones((LABELS,) * 3)) for i in range(0, 90, 2)]
    for graph in (rx.Lattice((300, 67)), rx.Lattice((31, 23), 8, periodic=True), rx.Lattice((9, 10, 37)), mesh(900)):
        for rule in ("rhz", "icm", "trws"):
            yield costs(graph), rule, {}
    yield costs(rx.Lattice((20, 21))), "trws", {"partition": "random"}
    yield costs(mesh(500)), "bp", {}
    yield costs(mesh(90), hyperedges=triples), "bp", {}


def counted(world):
    runs = [rx.solve(p, rule, max_rounds=3, tol=None, measure_every=9, comm=world, **more) for p, rule, more in cases()]
    return [(int(run.history["bytes"][2]), int(run.history["messages"][2])) for run in runs]


def counted_on(counts):
    return [on_first_ranks(world_of(), count, counted) for count in counts]


def test_predicted_traffic_equals_the_counted(monkeypatch):
    monkeypatch.setenv("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")
    counts = [2, 3, 6, 16]
    for ranks, found in zip(counts, call_on_ranks(16, counted_on, counts), strict=True):
        for (problem, rule, more), traffic in zip(cases(), found, strict=True):
            row = predict(problem, rule, ranks, compute_rate=1e8, **more)
            assert (row["predicted_bytes_per_round"], row["predicted_messages_per_round"]) == traffic, (problem, rule)


def test_a_hundred_thousand_ranks_by_hand():
    problem = rx.generate((400 * 1000, 250 * 1000), LABELS)
    link = Link(latency=1e-3, bandwidth=1e6)
    row = predict(problem, "rhz", 100_000, link, compute_rate=1e8, partition=(400, 250))
    faces = 2 * (399 * 250 + 400 * 249)
    assert row["predicted_messages_per_round"] == faces
    assert row["predicted_bytes_per_round"] == faces * 1000 * 4 * LABELS
    assert row["predicted_seconds_per_round"] == pytest.approx(1e6 / 1e8 + 1e-3 + 4 * 1000 * 4 * LABELS / 1e6)


def test_only_background_messages_hide_behind_interior_work():
    problem, link = rx.generate((2000, 1000), LABELS), Link(1e-3, 1e7, background=math.inf)
    seconds = [
        predict(problem, "rhz", 2, link, compute_rate=1e8, overlap=overlap)["predicted_seconds_per_round"]
        for overlap in (True, False)
    ]
    assert seconds == pytest.approx([0.01, 0.01 + 1e-3 + 12_000 / 1e7])


@pytest.mark.parametrize("rule", ["rhz", "icm", "trws"])
def test_one_block_of_each_kind_stands_for_all(rule, monkeypatch):
    problem = rx.generate((2100, 1301), LABELS, form="costs")
    grouped = predict(problem, rule, 77, compute_rate=1e8)
    monkeypatch.setattr(division, "_block_kind", lambda *_: lambda part, fine: part)
    assert grouped == pytest.approx(predict(problem, rule, 77, compute_rate=1e8), rel=1e-12)


def test_the_compute_rate_is_timed_on_a_sample_of_any_problem():
    for graph in (rx.Lattice((50, 60), 8), mesh(2000)):
        row = predict(costs(graph, weights=np.ones(graph.num_edges)), "icm", 8)
        assert 0 < row["predicted_compute_seconds"] < row["predicted_seconds_per_round"] < math.inf
