"""Coefficients from samples, and generated problems."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.cli import main
from relaxmpi.model import sources
from relaxmpi.parallel.slabs import save_in_slabs
from relaxmpi.parallel.world import world_of

from support import random_graph


def test_the_lines_of_a_triangle():
    labelings = "ooo iii oo- o-o -oo ii+ i+i +ii"
    samples = [["oi-+".index(label) for label in labeling] for labeling in labelings.split()]
    pairs = [0, 0, 0, 0, 2], [0, 1, 2, 3, 2]
    for kind, expected in {
        "correlation": [0.466667, -0.6, 0.487950, -0.292770, -0.142857],
        "information": [0.115073, -1, 0.196166, -1, -1],
        "conditional": [0.666667, 0, 1, 0, 0],
        "ratio": [1.777778, 0, 2.666667, 0, 0],
    }.items():
        found = rx.estimate_coefficients(rx.Graph([(0, 1)], 3), samples, kind)
        np.testing.assert_allclose(found[pairs], expected, atol=1e-6)


@pytest.mark.parametrize("graph", [rx.Lattice((70, 80), 8, (True, False)), random_graph(50, 9000)], ids=str)
def test_counts_match_a_loop_over_edges(graph):
    rng = np.random.default_rng(0)
    soft, hard = rng.dirichlet(np.ones(3), graph.shape), rng.integers(-1, 3, graph.shape)
    for samples, rows in ((soft, soft), (hard, hard[..., None] == np.arange(3))):
        ends = np.split(rows.reshape(-1, 3)[graph.edges()].astype(float), graph.edge_starts[1:-1])
        counts = np.array([part[:, 0].T @ part[:, 1] for part in ends])
        pooled = counts.sum(axis=0) + counts.sum(axis=0).T + 0.5
        found = rx.estimate_coefficients(graph, samples, pseudo_count=0.5)
        np.testing.assert_allclose(found.joint, pooled / pooled.sum(), rtol=1e-10)
        assert (found == found.T).all()
        directed = rx.estimate_coefficients(graph, samples, "conditional", by_direction=True)
        np.testing.assert_allclose(directed.reshape(counts.shape), counts / counts.sum(1, keepdims=True), rtol=1e-10)
        problem = rx.Problem.from_probabilities(graph, soft, directed)
        assert problem.form == "conditional"
        np.testing.assert_allclose(problem.pair.backward().sum(axis=1), 1)


def test_a_label_that_never_occurs_gets_neutral_values():
    line, labels = rx.Lattice(4), [0, 0, 1, 1]
    for kind, neutral in {"correlation": 0, "information": 0, "ratio": 1, "conditional": [0.5, 0.5, 0]}.items():
        np.testing.assert_array_equal(rx.estimate_coefficients(line, labels, kind, labels=3)[:, 2], neutral)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([0, 1, 2], {}, "must be labels of shape"),
        ([0, 1, 2, 3], {"labels": 3}, "samples hold 3"),
        ([0, 1, 0.5, 1], {}, "samples hold 0.5"),
        ([0, -1, 0, -1], {}, "nothing to count"),
        (np.full((4, 2), np.nan), {}, "finite"),
        ([0, 1, 0, 1], {"kind": "chi"}, "kind must be"),
    ],
)
def test_bad_samples(samples, options, message):
    with pytest.raises(rx.InputError, match=message):
        rx.estimate_coefficients(rx.Lattice(4), samples, **options)


KINDS = [{"graph": (60, 70)}, {"graph": (16, 17, 18), "scale": 6}]
KINDS += [{"graph": name, "nodes": 5000} for name in ("geometric", "power-law")]


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_generated_problem_is_calibrated_coherent_and_the_same_in_parts(kind):
    problem = rx.generate(**kind, labels=4, seed=2)
    truth, initial, edges = problem.truth.reshape(-1), problem.unary.reshape(-1, 4), problem.graph.edges()
    assert (initial.argmax(axis=1) == truth).mean() == pytest.approx(initial.max(axis=1).mean(), abs=0.02)
    assert (truth[edges[:, 0]] == truth[edges[:, 1]]).mean() > 0.8 and len(set(truth)) == 4
    assert len(np.unique(np.sort(edges), axis=0)) == len(edges)
    ids = np.random.default_rng(0).integers(0, len(truth), 50)
    np.testing.assert_array_equal(problem.unary_source.read(ids), initial[ids])
    np.testing.assert_array_equal(problem.truth_source.read(ids), truth[ids])
    assert not np.array_equal(rx.generate(**kind, labels=4, seed=3).truth, problem.truth)


def test_power_law_degrees_and_a_size_that_no_memory_holds():
    degrees = np.bincount(rx.generate("power-law", nodes=100_000).graph.edges().reshape(-1))
    assert 3 < (degrees > 20).sum() / (degrees > 40).sum() < 5  # the share above d falls as 1 / d^2
    huge = rx.generate("geometric", nodes=10**12)
    assert huge.unary_source.read(np.array([10**12 - 1])).shape == (1, 3)
    assert huge.graph.edge_source.read(np.array([huge.graph.num_edges - 1]))[0, 1] == 10**12 - 1


def test_the_command(tmp_path):
    line = ["generate", "--graph", "geometric", "--nodes", "3e2", "--seed", "4", "--out", str(tmp_path / "made")]
    assert main.run(line) == 0
    stored, expected = rx.load(tmp_path / "made"), rx.generate("geometric", nodes=300, seed=4)
    np.testing.assert_array_equal(stored.unary, expected.unary)
    np.testing.assert_array_equal(stored.graph.edges(), expected.graph.edges())
    np.testing.assert_array_equal(np.load(tmp_path / "made" / "truth.npy"), expected.truth)
    with pytest.raises(rx.InputError, match="--force"):
        main.run(line)
    with pytest.raises(rx.InputError, match="GB are free"):
        main.run(["generate", "--shape", "1000000x10000000", "--out", str(tmp_path / "huge")])


@pytest.mark.mpi
@pytest.mark.parametrize("kind", KINDS[1:3], ids=str)
def test_ranks_make_and_write_their_own_slabs(kind, mpi_tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_SLAB", 2000)
    made, world = rx.generate(**kind), world_of()
    expected, make, counts = made.unary, made.unary_source.function, []
    made.unary_source.function = lambda ids: counts.append(len(ids)) or make(ids)
    save_in_slabs(made, mpi_tmp_path / "made", world, {"truth": made.truth_source})
    assert sum(counts) < world.reduce(sum(counts), int.__add__) == made.num_nodes
    stored = rx.load(mpi_tmp_path / "made")
    np.testing.assert_array_equal(stored.unary, expected)
    np.testing.assert_array_equal(stored.graph.edges(), made.graph.edges())
    np.testing.assert_array_equal(np.load(mpi_tmp_path / "made" / "truth.npy"), made.truth)
