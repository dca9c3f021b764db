"""Every deterministic pairwise rule beside a NumPy or SciPy version, and a user's rule beside the built-in one."""

import itertools
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial

import numpy as np

import relaxmpi as rx
from benchmarks.contest import File, Side, contest
from benchmarks.engine import numpy_rhz
from benchmarks.harness import Row, best_time, copy_time, group, random_inputs, round_time, shuffled_mesh
from benchmarks.peers.relaxation import UNGUARDED_DEGREE, one_round, planes_of, relax
from benchmarks.shapes import power_law_graph
from relaxmpi.model.conversions import conditionals
from relaxmpi.model.tables import Pair

RULES = ("fuzzy", "rhz", "sum", "peleg", "product", "linear", "hz", "fb", "fbq", "supervised", "anchored")
UNGUARDED = "NumPy with no guard against underflow"
CONDITIONAL = ("linear", "fb", "fbq")


def problem_for(name, graph, initial, table):
    if name in ("fuzzy", "sum", "peleg", "product", *CONDITIONAL):
        table = (1 + table) / 2
    if name not in CONDITIONAL:
        return rx.Problem.from_probabilities(graph, initial, table), table
    table = conditionals(Pair("shared", table[None])).values[0].astype(initial.dtype)
    return rx.Problem.from_probabilities(graph, initial, table, reverse=table), table


def described(graph):
    if isinstance(graph, rx.Lattice):
        return {"shape": graph.shape, "periodic": all(graph.periodic)}
    return {"shape": graph.shape, "edges": graph.edges()}


def beside_numpy(graph, place, labels=8, dtype=np.float32, rounds=100, faster=4):
    initial, signed = random_inputs(graph, labels, dtype=dtype)
    planes, copy = planes_of(**described(graph)), copy_time(initial)
    p = np.ascontiguousarray(initial.reshape(-1, labels)[planes.order].T)
    for name in RULES:
        problem, table = problem_for(name, graph, initial, signed)
        ours = rx.solve(problem, name, max_rounds=1).state.reshape(-1, labels)[planes.order]
        np.testing.assert_allclose(one_round(name, planes, p, table, p).T, ours, atol=1e-4)
        theirs = best_time(partial(one_round, name, planes, p, table, p))
        ours = round_time(problem, name, rounds, 2)
        row = Row(f"`{name}` round, {place}, {labels} labels", ours, "NumPy and SciPy", theirs, faster, copy=copy)
        if name == "product" and len(planes.ports) <= UNGUARDED_DEGREE:
            yield replace(row, peer=UNGUARDED, faster=2)
            row = replace(row, theirs=best_time(partial(one_round, "guarded product", planes, p, table, p)))
        yield row


@group
def rules_lattice():
    """A whole solve of 100 rounds in float32, divided by 100, beside one round of NumPy that gives the same state."""
    yield from beside_numpy(rx.Lattice((1500, 1500)), "1500 x 1500")


@group
def rules_mesh():
    """The same on a Delaunay mesh. NumPy gets its nodes renumbered beforehand, as the warm layout has them."""
    yield from beside_numpy(shuffled_mesh(1_000_000), "shuffled mesh of 10^6 nodes")


def untuned():
    """A name, the graph, the labels and the type."""
    yield "900 x 1300", rx.Lattice((900, 1300)), 2, np.float32
    yield "700 x 900", rx.Lattice((700, 900)), 5, np.float32
    yield "310 x 330", rx.Lattice((310, 330)), 33, np.float32
    yield "70 x 90", rx.Lattice((70, 90)), 256, np.float32
    yield "70 x 90 x 110", rx.Lattice((70, 90, 110)), 5, np.float32
    yield "700 x 900 torus", rx.Lattice((700, 900), periodic=True), 5, np.float32
    yield "500 x 700, float64", rx.Lattice((500, 700)), 5, np.float64
    yield "shuffled mesh of 400,000 nodes", shuffled_mesh(400_000, 1), 5, np.float32
    yield (
        "power-law graph of 400,000 nodes",
        rx.Graph(np.unique(power_law_graph(400_000, 1).edges(), axis=0)),
        5,
        np.float32,
    )


@group
def rules_shapes():
    """As `rules_lattice`, for all eleven rules on each shape. The rows are the rules with the least and median lead."""
    for place, graph, labels, dtype in untuned():
        found = sorted(beside_numpy(graph, place, labels, dtype, faster=2), key=lambda row: row.theirs / row.ours)
        yield from (row for row in found if row.peer == UNGUARDED)
        rows = [row for row in found if row.peer != UNGUARDED]
        yield replace(rows[0], work=f"worst: {rows[0].work}")
        yield replace(rows[len(rows) // 2], work=f"median: {rows[len(rows) // 2].work}")


def _solve_anew(graph, initial, table, name, **options):
    fresh = (
        rx.Lattice(graph.shape, periodic=graph.periodic) if isinstance(graph, rx.Lattice) else rx.Graph(graph.edges())
    )
    reverse = table if name in CONDITIONAL else None
    return rx.solve(rx.Problem.from_probabilities(fresh, initial, table, reverse=reverse), name, tol=None, **options)


@group
def rules_jobs():
    """100 rounds of each rule on one of those shapes: from arrays with all set-up, and as a command with its files."""
    shapes = [shape for shape in untuned() if shape[2] < 256]
    for name, (place, graph, labels, dtype) in zip(RULES, itertools.cycle(shapes)):
        initial, signed = random_inputs(graph, labels, dtype=dtype)
        problem, table = problem_for(name, graph, initial, signed)
        words = ["solve", File("problem", problem.save), "--rule", name, "--max-rounds", 100, "--tol", "none"]
        own = Side(f"`{name}`", partial(_solve_anew, graph, initial, table, name, max_rounds=100), words)
        files = File("graph.npz", partial(np.savez, **described(graph))), File("p.npy", initial), File("r.npy", table)
        call = partial(relax, name, 100, described(graph), initial, table)
        own.run()
        yield from contest(
            f"{place}, {labels} labels", own, Side("NumPy and SciPy", call, ["relaxation", name, 100, *files])
        )


@group
def small():
    """100 `rhz` rounds with 5 labels, from arrays. By default every round of a small problem is measured."""
    for side in (10, 100):
        lattice = rx.Lattice((side, side))
        inputs, work = random_inputs(lattice, 5), f"100 `rhz` rounds with set-up, {side} x {side}"
        for every, how, peer in ((None, "", "the same measurements"), (100, ", `measure_every=100`", "none")):
            ours = best_time(partial(_solve_anew, lattice, *inputs, "rhz", max_rounds=100, measure_every=every), 30)
            theirs = best_time(partial(relax, "rhz", 100, described(lattice), *inputs, measured=every is None), 30)
            yield Row(work + how, ours, f"NumPy, taking {peer}", theirs, faster=2)
        if side == 10:
            alone = best_time(partial(_solve_anew, lattice, *inputs, "rhz", max_rounds=0), 30)
            yield Row("its checks, layout and summary, with no round", alone, "that NumPy run", theirs)


@rx.rule
def own_rhz(node):
    return rx.ops.normalize(node.state * (1 + node.mean_support()))


@group
def own_rule():
    """A whole solve of 100 rounds, divided by 100: the least of three, taken in turns."""
    for graph, place in ((rx.Lattice((1500, 1500)), "1500 x 1500"), (shuffled_mesh(1_000_000), "mesh of 10^6 nodes")):
        problem = rx.Problem.from_probabilities(graph, *random_inputs(graph, 8))
        own, built_in = np.min([[round_time(problem, rule, 100, 1) for rule in (own_rhz, "rhz")] for _ in range(3)], 0)
        yield Row(f"`rhz` as a user's rule, {place}", own, "the built-in rule", built_in, within=1.1)


@group
def label_counts():
    """An `rhz` round with a dense table, at the ends of the range of labels: a whole solve, divided by its rounds."""
    for labels, side, rounds in ((2, 2048, 100), (64, 400, 100), (128, 250, 100), (256, 200, 50), (1024, 64, 50)):
        lattice = rx.Lattice((side, side))
        state, table = random_inputs(lattice, labels)
        ours = round_time(rx.Problem.from_probabilities(lattice, state, table), "rhz", rounds)
        work, copy = f"`rhz` round, {side} x {side}, {labels} labels", copy_time(state)
        yield Row(work, ours, "best of NumPy and SciPy", numpy_rhz(lattice, state, table), faster=2, copy=copy)
        if labels == 2:
            yield Row(work, ours, "`np.copyto` of the state", copy, within=3)
        elif labels >= 128:
            rows = state.reshape(-1, labels)
            product = best_time(partial(np.matmul, rows, table, out=np.empty_like(rows)), 5)
            yield Row(work, ours, "its matrix product alone, by OpenBLAS", product)


FIRST_SOLVE = """
import sys, numpy as np, relaxmpi as rx
unary = np.random.default_rng(0).random((8, 8, int(sys.argv[2])), np.float32)
rx.solve(rx.Problem.from_costs(rx.Lattice((8, 8)), unary, rx.TruncatedLinear(0.01, 40)), sys.argv[1], max_rounds=2)
"""


@group
def compiling():
    """A new process with an empty kernel cache solves a tiny lattice, at the label counts whose code is longest."""
    lane_per_node = [("peleg", 11), ("gibbs", 12), ("bp", 7), ("discrete", 64), ("auto", 12)]
    for rule, labels in [*lane_per_node, *itertools.product(("rhz", "trws", "bp"), (512, 4096))]:
        with tempfile.TemporaryDirectory() as folder:
            line, settings = [sys.executable, "-c", FIRST_SOLVE, rule, str(labels)], {"RELAXMPI_CACHE": folder}
            seconds = best_time(partial(subprocess.run, line, env=os.environ | settings, check=True), 1)
        yield Row(f"first solve with `{rule}`, {labels} labels", seconds, "the limit", 10, within=1)
