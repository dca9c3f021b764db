"""Shapes that no kernel was tuned on, and the costs of starting."""

import subprocess
import sys
import tempfile

import numpy as np

import relaxmpi as rx
from benchmarks.engine import numpy_rhz
from benchmarks.harness import DATA, Row, best_time, copy_time, group, random_inputs, round_time, shuffled_mesh


def power_law_graph(nodes, seed=0):
    """Each node links to three earlier ones, the earliest far more often."""
    rng, later = np.random.default_rng(seed), np.repeat(np.arange(1, nodes), 3)
    edges = np.column_stack([(later * rng.random(len(later)) ** 2).astype(np.int64), later])
    return rx.Graph(rng.permutation(nodes)[edges], nodes)


@group
def shapes():
    """An `rhz` round with a dense table: a whole solve of 50 rounds, divided by 50."""
    cases = [
        ("1500 x 1700", rx.Lattice((1500, 1700)), 2, np.float32),
        ("900 x 1100", rx.Lattice((900, 1100)), 5, np.float32),
        ("500 x 600", rx.Lattice((500, 600)), 33, np.float32),
        ("120 x 130", rx.Lattice((120, 130)), 256, np.float32),
        ("90 x 100 x 110", rx.Lattice((90, 100, 110)), 5, np.float32),
        ("900 x 1100 torus", rx.Lattice((900, 1100), periodic=True), 5, np.float32),
        ("900 x 1100, float64", rx.Lattice((900, 1100)), 5, np.float64),
        ("power-law graph of 500,000 nodes", power_law_graph(500_000), 5, np.float32),
    ]
    for name, graph, labels, dtype in cases:
        state, table = random_inputs(graph, labels, dtype=dtype)
        ours = round_time(rx.Problem.from_probabilities(graph, state, table), "rhz", 50, 1)
        work = f"`rhz` round, {name}, {labels} labels"
        yield Row(work, ours, "best of NumPy and SciPy", numpy_rhz(graph, state, table), faster=2)
        if labels == 2:
            yield Row(work, ours, "`np.copyto` of the state", copy_time(state), within=3)


def numpy_rhz_by_edge(graph, state, tables):
    from scipy.sparse import csr_array

    ends, shape = graph.edges().T, (graph.num_nodes, graph.num_edges)
    share = (1 / np.bincount(ends.reshape(-1))).astype(np.float32)
    first, second = (csr_array((share[end], (end, np.arange(graph.num_edges))), shape) for end in ends)

    def one_round():
        grown = first @ np.einsum("eab,eb->ea", tables, state.take(ends[1], axis=0))
        grown += second @ np.einsum("eab,ea->eb", tables, state.take(ends[0], axis=0))
        grown += 1
        grown *= state
        grown /= grown.sum(axis=1, keepdims=True)

    return best_time(one_round, 2)


@group
def whole_jobs():
    """100 `rhz` rounds with 5 labels, from new arrays or from a file, beside 100 warm rounds of NumPy or SciPy."""
    mesh = shuffled_mesh(300_000)
    cases = {
        "10 x 10": lambda: rx.Lattice((10, 10)),
        "2500 x 4000": lambda: rx.Lattice((2500, 4000)),
        "shuffled mesh of 300,000 nodes": lambda: rx.Graph(mesh.edges()),
        "that mesh, a table per edge": lambda: rx.Graph(mesh.edges()),
    }
    for name, make in cases.items():
        state, table = random_inputs(make(), 5)
        if by_edge := name.endswith("edge"):
            table = table * np.random.default_rng(0).random((mesh.num_edges, 5, 5), np.float32)
        theirs = 100 * (numpy_rhz_by_edge if by_edge else numpy_rhz)(make(), state, table)

        def solve(rounds=100, make=make, state=state, table=table):
            problem = rx.Problem.from_probabilities(make(), state, table)
            return rx.solve(problem, "rhz", max_rounds=rounds, tol=None, measure_every=rounds if rounds < 9 else None)

        problem = solve(2).problem
        yield Row(f"100 `rhz` rounds with set-up, {name}", best_time(solve, 2), "NumPy and SciPy", theirs, faster=2)
        if problem.num_nodes > 100:
            with tempfile.TemporaryDirectory() as folder:
                problem.save(f"{folder}/problem")
                flags = ["--rule", "rhz", "--max-rounds", 100, "--tol", "none", "--out", f"{folder}/run", "--force"]
                ours = process_time("-m", "relaxmpi", "solve", f"{folder}/problem", *flags, repeats=2)
            yield Row("the same by `relaxmpi solve`, with its files", ours, "NumPy and SciPy", theirs, faster=2)


def process_time(*arguments, repeats=5):
    line = [sys.executable, *map(str, arguments)]
    return best_time(lambda: subprocess.run(line, check=True, capture_output=True), repeats)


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
    with tempfile.TemporaryDirectory() as folder:
        pair = [DATA / "stereo" / f"tsukuba-im{side}.png" for side in "LR"]
        if pair[0].exists():
            ours = process_time(
                "-m", "relaxmpi", "stereo", *pair, "--disparities", 16, "--out", folder, "--force", repeats=3
            )
            theirs = process_time("-c", MAXFLOW, *pair, repeats=2)
            yield Row("`relaxmpi stereo` on Tsukuba, whole command", ours, "a PyMaxflow script", theirs, faster=1)
    small = rx.Problem.from_probabilities(rx.Lattice((10, 10)), *random_inputs(rx.Lattice((10, 10)), 4))
    yield Row("10 `rhz` rounds on 100 nodes", 10 * round_time(small, "rhz", 10, 30), "the limit", 2e-3, within=1)
    state, table = random_inputs(rx.Lattice((2500, 4000)), 4)

    def build():
        return rx.Problem.from_probabilities(rx.Lattice((2500, 4000)), state, table)

    rounds = 10 * np.median(rx.solve(build(), "rhz", max_rounds=10, tol=None).history["seconds"][1:])
    yield Row("building a problem of 10^7 nodes", best_time(build), "10 rounds on it", rounds, within=1)
