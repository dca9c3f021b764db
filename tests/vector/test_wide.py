"""Long label vectors as loops, products in batches, and other instruction sets: all keep the bits."""

import platform
import re
from dataclasses import replace

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi import ops
from relaxmpi.engine import machine, offers, template
from relaxmpi.vector import batches, cache, lanes

from support import assert_same_bits, mesh, random_graph


def problem_of(graph, count, table=None):
    rng = np.random.default_rng(0)
    unary = rng.random((graph.num_nodes, count), np.float32)
    return rx.Problem.from_costs(graph, unary, rng.random((count, count)) if table is None else table)


@rx.rule
def assorted(node):
    p = node.state
    shifted = ops.cumulative(p) + p.shift(-19, 2.0) + p.shift(200) + ops.where(p > 0.5, np.arange(len(p)), p[-1])
    return ops.project(ops.repeat(2, ops.softmax, shifted * node.random_vector()) * 50 + p[ops.argmax(p)])


@pytest.mark.parametrize(
    ("rule", "table"), [(assorted, rx.Potts()), ("trws", rx.TruncatedQuadratic(0.01, 900))], ids=["ops", "trws"]
)
def test_loops_give_the_bits_of_unrolled_code(rule, table, monkeypatch):
    problem = problem_of(random_graph(9, 14), 147, table)
    results = []
    for chunks in (1000, 1):
        monkeypatch.setattr(lanes, "UNROLLED_CHUNKS", chunks)
        monkeypatch.setattr(machine, "_traced", {})
        results.append(rx.solve(problem, rule, max_rounds=2))
    assert_same_bits(*results)


def test_batches_give_the_bits_of_single_products_and_the_values_of_numpy(monkeypatch):
    problem = problem_of(rx.Lattice((7, 15)), 133)

    def supported(node):
        return node.support()

    found = rx.solve(problem, supported, max_rounds=1)
    first, second = problem.graph.edges().T
    start, expected = rx.solve(problem, supported, max_rounds=0).state, np.zeros((105, 133))
    np.add.at(expected, first, start[second] @ problem.pairwise.T)
    np.add.at(expected, second, start[first] @ problem.pairwise)
    np.testing.assert_allclose(found.state, expected, rtol=1e-5)
    monkeypatch.setattr(batches, "LEAST_LABELS", 10_000)
    assert_same_bits(rx.solve(problem, supported, max_rounds=1), found)


def test_a_kernel_does_not_grow_with_the_labels(monkeypatch):
    sizes = []
    monkeypatch.setattr(cache, "load", lambda assembly, _: sizes.append(assembly.count("\n")) or (lambda _: None))
    monkeypatch.setattr(machine, "_traced", {})
    for rule in ("trws", "tempered", "gibbs"):
        rx.solve(problem_of(rx.Lattice((2, 3)), 4096, rx.Potts()), rule, max_rounds=1)
    assert 0 < max(sizes) < 8000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for an x86 instruction set")
def test_avx2_kernels_use_whole_registers_and_give_the_same_bits(monkeypatch):
    if cache.register_bytes() < 32:
        pytest.skip("this processor has no AVX2")
    problems = [problem_of(rx.Lattice((5, 40)), count) for count in (2, 11)]
    native = [rx.solve(problem, "rhz", max_rounds=2, measure_every=2) for problem in problems]
    kernels, load = [], cache.load
    monkeypatch.setattr(cache, "load", lambda assembly, build: kernels.append(assembly) or load(assembly, build))
    monkeypatch.setattr(machine, "_traced", {})
    monkeypatch.setenv("RELAXMPI_CPU", "x86-64-v3")
    cache.target.cache_clear(), cache.register_bytes.cache_clear()
    try:
        for problem, expected in zip(problems, native, strict=True):
            assert_same_bits(rx.solve(problem, "rhz", max_rounds=2, measure_every=2), expected)
            update = next(kernel for kernel in kernels if "llvm.fma.v8f32" in kernel and "fdiv <8 x float>" in kernel)
            listing = cache.target_machine().emit_assembly(cache.optimized(update, cache.ENTRY_NAME, "kernel"))
            assert re.search(r"vfmadd\d+ps.*ymm", listing) and "zmm" not in listing
            assert not re.search(r"vfmadd\d+ss|\bcallq?\s+(?!\s|_empty_buffer)", listing)
            kernels.clear()
    finally:
        cache.target.cache_clear(), cache.register_bytes.cache_clear()


def test_one_label_past_a_whole_register_compiles_and_agrees_with_a_graph():
    lattice, count = rx.Lattice((4, 9)), cache.register_bytes() // 4 + 1
    results = [rx.solve(problem_of(g, count), "bp", max_rounds=3) for g in (lattice, rx.Graph(lattice.edges()))]
    np.testing.assert_allclose(*(result.state for result in results), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "graph", "count", "symmetric"),
    [
        ("peleg", rx.Lattice((6, 7), periodic=True), 13, False),
        ("product", random_graph(30, 90), 40, False),
        ("fuzzy", rx.Lattice((5, 9)), 35, True),
    ],
)
def test_a_product_shared_by_the_neighbours_has_the_bits_of_their_own(name, graph, count, symmetric):
    rng, rule = np.random.default_rng(0), getattr(rx.rules, name)
    table, initial = rng.random((count, count)), rng.random((graph.num_nodes, count), np.float32)
    problem = rx.Problem.from_probabilities(graph, initial, np.minimum(table, table.T) if symmetric else table)
    assert offers.are_worthwhile(rule, problem, "lockstep")
    shared, own = (rx.solve(problem, each, max_rounds=3) for each in (rule, replace(rule, offers=None)))
    assert_same_bits(shared, own)
    np.testing.assert_array_equal(shared.history["objective"], own.history["objective"])
    assert shared.measurements["ullman"] == own.measurements["ullman"]


@pytest.mark.parametrize(("count", "symmetric", "weighted"), [(5, True, False), (6, False, True)])
@pytest.mark.parametrize("graph", [rx.Lattice((4, 43)), mesh(200)], ids=["lattice", "mesh"])
def test_a_register_per_label_has_the_bits_of_a_register_per_node(graph, count, symmetric, weighted, monkeypatch):
    rng = np.random.default_rng(0)
    table, weights = rng.random((count, count)), rng.random(graph.num_edges) if weighted else None
    initial, table = rng.random((graph.num_nodes, count), np.float32), table * table.T if symmetric else table
    problem, results = rx.Problem.from_probabilities(graph, initial, table, weights=weights), []
    for most in (template.PLANAR_LABELS, 0):
        monkeypatch.setattr(template, "PLANAR_LABELS", most)
        monkeypatch.setattr(machine, "_traced", {})
        results.append(rx.solve(problem, "hz", max_rounds=2, truth=np.arange(graph.num_nodes) % 4 - 1))
    assert_same_bits(*results)
    for column in ("change", "flips", "consistency", "gap", "entropy", "accuracy", "log_loss"):
        np.testing.assert_array_equal(*(result.history[column] for result in results))
