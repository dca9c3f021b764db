"""Every deterministic pairwise rule beside a NumPy or SciPy version, and a user's rule beside the built-in one."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

import relaxmpi as rx
from benchmarks.engine import numpy_rhz
from benchmarks.harness import Row, adjacency, best_time, copy_time, group, random_inputs, round_time, shuffled_mesh
from relaxmpi.model.conversions import conditionals
from relaxmpi.model.tables import Pair

LABELS = 8
RULES = ("fuzzy", "rhz", "sum", "peleg", "product", "linear", "hz", "fb", "fbq", "supervised", "anchored")


class Planes:
    """One plane per label, which suits NumPy best: sums over labels are then sums of whole arrays."""

    def __init__(self, graph):
        self.links = adjacency(graph)
        self.share = (1 / np.maximum(self.links.sum(axis=1), 1)).astype(np.float32)

    def summed(self, p):
        return np.ascontiguousarray((self.links @ np.ascontiguousarray(p.T)).T)


class GridPlanes(Planes):
    def __init__(self, graph):
        super().__init__(graph)
        self.shape = (-1, *graph.shape)

    def view(self, p):
        return p.reshape(self.shape)

    def ports(self):
        for a, b in ((np.s_[:, 1:], np.s_[:, :-1]), (np.s_[:, :, 1:], np.s_[:, :, :-1])):
            yield from ((a, b), (b, a))

    def heard(self, values):
        return ((nodes, self.view(values)[neighbors]) for nodes, neighbors in self.ports())

    def summed(self, p):
        return folded(self, np.add, np.zeros_like(p), p)


class MeshPlanes(Planes):
    """Nodes are renumbered for locality and by falling degree, so that the k-th neighbours form one gather."""

    def __init__(self, graph):
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        links = adjacency(graph)
        order = reverse_cuthill_mckee(links, True)
        self.order = order = order[np.argsort(-np.diff(links.indptr)[order], kind="stable")]
        super().__init__(rx.Graph(np.argsort(order)[graph.edges()], graph.num_nodes))
        starts, degrees = self.links.indptr[:-1], np.diff(self.links.indptr)
        self.columns = [self.links.indices[starts[degrees > k] + k].astype(np.intp) for k in range(degrees.max())]

    def view(self, p):
        return p

    def heard(self, values):
        return ((np.s_[:, : len(column)], values.take(column, axis=1, mode="wrap")) for column in self.columns)


def folded(planes, combine, into, values):
    view = planes.view(into)
    for nodes, heard in planes.heard(values):
        combine(view[nodes], heard, out=view[nodes])
    return into


def normalized(v):
    v *= 1 / v.sum(axis=0)
    return v


def projected(v):
    """Michelot's method on whole planes, which is faster here than sorting each node's labels."""
    level = np.maximum(v.max(axis=0) - 1, (v.sum(axis=0) - 1) / len(v))
    for _ in range(len(v)):
        above = np.maximum(v - level, 0)
        rise = (above.sum(axis=0) - 1) / np.add.reduce(above > 0, axis=0, dtype=np.uint8)
        if rise.max() < 1e-6:
            break
        level += rise
    return above


def numpy_round(name, planes, p, table):
    """The first round of a rule with its default parameters. The table is symmetric, or its own reverse."""
    if name == "fuzzy":
        best = np.minimum(table[:, :1], p[0])
        for b in range(1, len(p)):
            np.maximum(best, np.minimum(table[:, b : b + 1], p[b]), out=best)
        return folded(planes, np.minimum, p.copy(), best)
    if name == "product":
        logs = folded(planes, np.add, np.log(p), np.log(table @ p))
        logs -= logs.max(axis=0)
        return normalized(np.exp(logs, out=logs))
    if name == "plain product":  # which underflows at high degrees
        return normalized(folded(planes, np.multiply, p.copy(), table @ p))
    if name == "peleg":
        sums = np.zeros_like(p)
        for nodes, support in planes.heard(table @ p):
            planes.view(sums)[nodes] += normalized(planes.view(p)[nodes] * support)
        sums *= planes.share
        return sums
    support = table @ planes.summed(p)
    if name == "sum":
        support *= p
        return normalized(support)
    support *= planes.share
    if name == "linear":
        return support
    if name == "hz":
        return projected(p + support / abs(table).sum(axis=1).max())
    if name in ("fb", "fbq"):
        error = p - support
        error -= table.T @ planes.summed(error * planes.share)
        slope = -1 - np.log(np.maximum(p, 1e-12)) if name == "fb" else 1 - 2 * p
        return projected(p - 0.4 * error - 0.05 * slope)
    if name == "anchored":
        support *= 2
        np.exp(support, out=support)
    else:
        support += 1
    support *= p
    if name == "supervised":
        support *= 0.75 + 0.25 * len(p) * p
    return normalized(support)


def problem_for(name, graph, initial, table):
    if name in ("fuzzy", "sum", "peleg", "product", "linear", "fb", "fbq"):
        table = (1 + table) / 2
    if name not in ("linear", "fb", "fbq"):
        return rx.Problem.from_probabilities(graph, initial, table), table
    table = conditionals(Pair("shared", table[None])).values[0].astype(np.float32)
    return rx.Problem.from_probabilities(graph, initial, table, reverse=table), table


def beside_numpy(graph, planes, place):
    initial, signed = random_inputs(graph, LABELS)
    order = getattr(planes, "order", slice(None))
    p = np.ascontiguousarray(initial.reshape(-1, LABELS)[order].T)
    for name in RULES:
        problem, table = problem_for(name, graph, initial, signed)
        ours = rx.solve(problem, name, max_rounds=1).state.reshape(-1, LABELS)[order]
        np.testing.assert_allclose(numpy_round(name, planes, p, table).T, ours, atol=1e-4)
        theirs = best_time(lambda name=name, table=table: numpy_round(name, planes, p, table), 2)
        work = f"`{name}` round, {place}, {LABELS} labels"
        ours = round_time(problem, name, 100, 1)
        yield Row(work, ours, "NumPy and SciPy", theirs, faster=4)
        if name == "product":
            theirs = best_time(lambda table=table: numpy_round("plain product", planes, p, table), 2)
            yield Row(work, ours, "the same with no guard against underflow", theirs)


@group
def rules_lattice():
    """A whole solve of 100 rounds in float32, divided by 100, beside one round of NumPy that gives the same state."""
    lattice = rx.Lattice((1500, 1500))
    yield from beside_numpy(lattice, GridPlanes(lattice), "1500 x 1500")


@group
def rules_mesh():
    """The same on a Delaunay mesh. NumPy gets its nodes renumbered beforehand, as the warm layout has them."""
    mesh = shuffled_mesh(1_000_000)
    yield from beside_numpy(mesh, MeshPlanes(mesh), "shuffled mesh of 10^6 nodes")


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
