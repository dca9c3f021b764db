"""Shapes that no kernel was tuned on, and the costs of starting."""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

import relaxmpi as rx
from benchmarks.contest import File, Side, contest, ours
from benchmarks.engine import numpy_rhz
from benchmarks.harness import DATA, Row, best_time, copy_time, group, random_inputs, round_time, shuffled_mesh
from benchmarks.peers.rhz import ROUNDS, rhz, rounds_on_graph
from relaxmpi.parallel.launch import launcher


def power_law_graph(nodes, seed=0):
    """Each node links to three earlier ones, the earliest far more often."""
    rng, later = np.random.default_rng(seed), np.repeat(np.arange(1, nodes), 3)
    edges = np.column_stack([(later * rng.random(len(later)) ** 2).astype(np.int64), later])
    return rx.Graph(rng.permutation(nodes)[edges], nodes)


def _tables_by_edge(graph, table):
    return table * np.random.default_rng(0).random((graph.num_edges, *table.shape), np.float32)


@group
def shapes():
    """An `rhz` round with 5 labels: a whole solve of 50 rounds, divided by 50."""
    graph = power_law_graph(500_000)
    state, table = random_inputs(graph, 5)
    mine = round_time(rx.Problem.from_probabilities(graph, state, table), "rhz", 50, 1)
    work, theirs = "`rhz` round, power-law graph of 500,000 nodes", numpy_rhz(graph, state, table)
    yield Row(work, mine, "best of NumPy and SciPy", theirs, faster=2, copy=copy_time(state))
    graph = shuffled_mesh(300_000)
    state, tables = random_inputs(graph, 5)[0], _tables_by_edge(graph, table)
    mine = round_time(rx.Problem.from_probabilities(graph, state, tables), "rhz", 50, 1)
    work = "`rhz` round, mesh of 300,000 nodes, a table per edge"
    theirs = best_time(rounds_on_graph(graph.edges(), state, tables)[1], 2)
    yield Row(work, mine, "NumPy and SciPy", theirs, faster=2, copy=copy_time(state) + copy_time(tables))


def _whole_job(work, graph, by_edge=False):
    edges = None if isinstance(graph, rx.Lattice) else graph.edges()
    state, table = random_inputs(graph, 5)
    table = _tables_by_edge(graph, table) if by_edge else table

    def problem():
        return rx.Problem.from_probabilities(
            rx.Lattice(graph.shape) if edges is None else rx.Graph(edges), state, table
        )

    saved, flags = File("problem", problem().save), ["--rule", "rhz", "--max-rounds", ROUNDS, "--tol", "none"]
    own = ours(lambda: rx.solve(problem(), "rhz", max_rounds=ROUNDS, tol=None).labels, ["solve", saved, *flags])
    peer = Side("NumPy and SciPy", partial(rhz, edges, state, table), ["rhz", saved])
    yield from contest(f"{ROUNDS} `rhz` rounds with set-up, {work}", own, peer)
    assert (own.answer != peer.answer).mean() < 1e-3, "the baseline gives other labels"


@group
def whole_jobs():
    """With 5 labels, from arrays that nothing has been derived from; and from a folder to a folder."""
    mesh = shuffled_mesh(300_000)
    yield from _whole_job("shuffled mesh of 300,000 nodes", mesh)
    yield from _whole_job("that mesh, a table per edge", mesh, by_edge=True)
    yield from _whole_job("power-law graph of 500,000 nodes", power_law_graph(500_000))


@group
def whole_lattice():
    """As `whole_jobs`, on 10^7 nodes."""
    yield from _whole_job("2500 x 4000", rx.Lattice((2500, 4000)))


def process_time(*arguments, repeats=5):
    line = [sys.executable, *map(str, arguments)]
    return best_time(lambda: subprocess.run(line, check=True, capture_output=True), repeats)


FIRST_SOLVE = """
import numpy as np, relaxmpi as rx
initial = np.arange(1, 301, dtype=np.float32).reshape(10, 10, 3) % 7 + 1
rx.solve(rx.Problem.from_probabilities(rx.Lattice((10, 10)), initial, np.eye(3)), "rhz", max_rounds=10)
"""
MAXFLOW = """
import sys, imageio.v3 as iio, maxflow, numpy as np
left, right = (iio.imread(name).astype(np.int16) for name in sys.argv[1:])
def spans(image):
    padded = np.pad(image, [(0, 0), (1, 1), (0, 0)], "edge")
    three = np.stack([image, (image + padded[:, :-2]) // 2, (image + padded[:, 2:]) // 2])
    return three.min(0), three.max(0)
(left_low, left_high), (right_low, right_high), width = spans(left), spans(right), left.shape[1]
costs = np.full((*left.shape[:2], 16), 765.0)
for d in range(16):
    a, b = np.s_[:, d:], np.s_[:, : width - d]
    one = np.maximum(left[a] - right_high[b], right_low[b] - left[a])
    other = np.maximum(right[b] - left_high[a], left_low[a] - right[b])
    costs[:, d:, d] = np.minimum(one, other).clip(0).sum(-1)
maxflow.fastmin.aexpansion_grid(costs, 20.0 * np.minimum(abs(np.arange(16)[:, None] - np.arange(16)), 2))
"""


@group
def starting():
    """Whole processes, small problems and set-up. PyMaxflow's expansion takes no edge weights, so it goes without."""
    numpy = process_time("-c", "import numpy")
    yield Row("`import relaxmpi`", process_time("-c", "import relaxmpi"), "`import numpy`", numpy, within=2)
    yield Row("`relaxmpi --help`", process_time("-m", "relaxmpi", "--help"), "`import numpy`", numpy, within=2)
    floor = "importing NumPy and llvmlite", process_time("-c", "import numpy, llvmlite.binding")
    yield Row("a new process that solves 100 nodes", process_time("-c", FIRST_SOLVE), *floor)
    with tempfile.TemporaryDirectory() as folder:
        rx.generate((10, 10)).save(f"{folder}/problem")
        line = ["-m", "relaxmpi", "solve", f"{folder}/problem", "--rule", "rhz", "--out", f"{folder}/run", "--force"]
        yield Row("`relaxmpi solve` on 100 nodes", process_time(*line), *floor)
        on_ranks = [*launcher(2)[0], sys.executable, "-c", "import numpy, llvmlite.binding, mpi4py.MPI"]
        floor = "2 ranks that import those and start MPI", best_time(lambda: subprocess.run(on_ranks, check=True), 5)
        yield Row("the same with `-n 2`", process_time(*line, "-n", 2), *floor)
        pair = [DATA / "stereo" / f"tsukuba-im{side}.png" for side in "LR"]
        if pair[0].exists():
            mine = process_time(
                "-m", "relaxmpi", "stereo", *pair, "--disparities", 16, "--out", folder, "--force", repeats=3
            )
            theirs = process_time("-c", MAXFLOW, *pair, repeats=2)
            yield Row("`relaxmpi stereo` on Tsukuba, whole command", mine, "a PyMaxflow script", theirs, faster=1)
    small = rx.Problem.from_probabilities(rx.Lattice((10, 10)), *random_inputs(rx.Lattice((10, 10)), 4))
    yield Row("10 `rhz` rounds on 100 nodes", 10 * round_time(small, "rhz", 10, 30), "the limit", 2e-3, within=1)
    state, table = random_inputs(rx.Lattice((2500, 4000)), 4)

    def build():
        return rx.Problem.from_probabilities(rx.Lattice((2500, 4000)), state, table)

    rounds = 10 * np.median(rx.solve(build(), "rhz", max_rounds=10, tol=None).history["seconds"][1:])
    yield Row("building a problem of 10^7 nodes", best_time(build), "10 rounds on it", rounds, within=1)
