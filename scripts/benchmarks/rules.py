"""Every deterministic pairwise rule beside a NumPy or SciPy version, and a user's rule beside the built-in one."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

import relaxmpi as rx
from benchmarks.engine import numpy_rhz
from benchmarks.harness import Row, best_time, copy_time, group, random_inputs, round_time, shuffled_mesh
from benchmarks.peers.relaxation import one_round, planes_of
from relaxmpi.model.conversions import conditionals
from relaxmpi.model.tables import Pair

LABELS = 8
RULES = ("fuzzy", "rhz", "sum", "peleg", "product", "linear", "hz", "fb", "fbq", "supervised", "anchored")


def problem_for(name, graph, initial, table):
    if name in ("fuzzy", "sum", "peleg", "product", "linear", "fb", "fbq"):
        table = (1 + table) / 2
    if name not in ("linear", "fb", "fbq"):
        return rx.Problem.from_probabilities(graph, initial, table), table
    table = conditionals(Pair("shared", table[None])).values[0].astype(np.float32)
    return rx.Problem.from_probabilities(graph, initial, table, reverse=table), table


def described(graph):
    if isinstance(graph, rx.Lattice):
        return {"shape": graph.shape, "periodic": all(graph.periodic)}
    return {"shape": graph.shape, "edges": graph.edges()}


def beside_numpy(graph, place):
    initial, signed = random_inputs(graph, LABELS)
    order = (planes := planes_of(**described(graph))).order
    p = np.ascontiguousarray(initial.reshape(-1, LABELS)[order].T)
    for name in RULES:
        problem, table = problem_for(name, graph, initial, signed)
        ours = rx.solve(problem, name, max_rounds=1).state.reshape(-1, LABELS)[order]
        np.testing.assert_allclose(one_round(name, planes, p, table, p).T, ours, atol=1e-4)
        theirs = best_time(lambda name=name, table=table: one_round(name, planes, p, table, p), 2)
        work = f"`{name}` round, {place}, {LABELS} labels"
        ours = round_time(problem, name, 100, 1)
        yield Row(work, ours, "NumPy and SciPy", theirs, faster=4)
        if name == "product":
            theirs = best_time(lambda table=table: one_round("plain product", planes, p, table, p), 2)
            yield Row(work, ours, "the same with no guard against underflow", theirs)


@group
def rules_lattice():
    """A whole solve of 100 rounds in float32, divided by 100, beside one round of NumPy that gives the same state."""
    lattice = rx.Lattice((1500, 1500))
    yield from beside_numpy(lattice, "1500 x 1500")


@group
def rules_mesh():
    """The same on a Delaunay mesh. NumPy gets its nodes renumbered beforehand, as the warm layout has them."""
    mesh = shuffled_mesh(1_000_000)
    yield from beside_numpy(mesh, "shuffled mesh of 10^6 nodes")


@rx.rule
def own_rhz(node):
    return rx.ops.normalize(node.state * (1 + node.mean_support()))


@group
def own_rule():
    """A whole solve of 100 rounds, divided by 100: the least of three, taken in turns."""
    for graph, place in ((rx.Lattice((1500, 1500)), "1500 x 1500"), (shuffled_mesh(1_000_000), "mesh of 10^6 nodes")):
        problem = rx.Problem.from_probabilities(graph, *random_inputs(graph, LABELS))
        own, built_in = np.min([[round_time(problem, rule, 100, 1) for rule in (own_rhz, "rhz")] for _ in range(3)], 0)
        yield Row(f"`rhz` as a user's rule, {place}", own, "the built-in rule", built_in, within=1.1)


@group
def label_counts():
    """An `rhz` round with a dense table, at the ends of the range of labels: a whole solve, divided by its rounds."""
    for labels, side, rounds in ((2, 2048, 200), (256, 200, 50), (1024, 64, 50)):
        lattice = rx.Lattice((side, side))
        state, table = random_inputs(lattice, labels)
        ours = round_time(rx.Problem.from_probabilities(lattice, state, table), "rhz", rounds)
        work = f"`rhz` round, {side} x {side}, {labels} labels"
        if labels == 2:
            yield Row(work, ours, "`np.copyto` of the state", copy_time(state), within=3)
        else:
            yield Row(work, ours, "best of NumPy and SciPy", numpy_rhz(lattice, state, table), faster=1)


FIRST_SOLVE = """
import sys, numpy as np, relaxmpi as rx
unary = np.random.default_rng(0).random((8, 8, int(sys.argv[2])), np.float32)
rx.solve(rx.Problem.from_costs(rx.Lattice((8, 8)), unary, rx.TruncatedLinear(0.01, 40)), sys.argv[1], max_rounds=2)
"""


@group
def compiling():
    """A new process with an empty kernel cache solves a tiny lattice. 512 labels are the most that are unrolled."""
    for rule, labels in ((rule, labels) for rule in ("rhz", "trws", "bp") for labels in (512, 4096)):
        with tempfile.TemporaryDirectory() as folder:
            line, settings = [sys.executable, "-c", FIRST_SOLVE, rule, str(labels)], {"RELAXMPI_CACHE": folder}
            seconds = best_time(partial(subprocess.run, line, env=os.environ | settings, check=True), 1)
        yield Row(f"first solve with `{rule}`, {labels} labels", seconds, "the limit", 10, within=1)
