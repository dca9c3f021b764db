"""Timing, rows of the table, and inputs that several groups share."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import relaxmpi as rx

DATA = Path(__file__).parents[3] / "shared" / "data"
GROUPS = {}


def group(rows):
    """Registers a generator of rows. Its docstring says how they are measured."""
    GROUPS[rows.__name__] = rows
    return rows


@dataclass
class Row:
    """Give `faster` (the least theirs / ours) or `within` (the most ours / theirs) where there is a target."""

    work: str
    ours: float
    peer: str
    theirs: float
    faster: float | None = None
    within: float | None = None
    unit: str = "s"
    copy: float | None = None  # the memory limit: seconds to copy the state once for each round of the work

    def _figure(self, value):
        if self.unit == "s" and value < 1:
            return f"{value * 1e3:.3g} ms"
        return f"{value:.4g} {self.unit}" if self.unit else f"{value:.7g}"

    def __str__(self):
        if self.within is None:
            ratio, met = f"{self.theirs / self.ours:.2f}x faster", self.theirs >= (self.faster or 0) * self.ours
            target = f"{self.faster}x" if self.faster else ""
        else:
            ratio = f"{self.ours / self.theirs:.{2 if self.unit else 4}f}x of it"
            target, met = f"at most {self.within}x", self.ours <= self.within * self.theirs
        cells = [self.work, self._figure(self.ours), self.peer, self._figure(self.theirs), ratio]
        copies = f"{self.ours / self.copy:.1f}" if self.copy else ""
        return "| " + " | ".join([*cells, target + ("" if met else ": MISSED"), copies]) + " |"


def best_time(work, repeats=3):
    """The least of several wall times, since noise only adds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def round_time(problem, rule, rounds=100, repeats=2, **options):
    """A whole call of rx.solve with default measurement, divided by its rounds. Kernels and layout are warm."""
    rx.solve(problem, rule, max_rounds=2, measure_every=2, tol=None, **options)
    return best_time(lambda: rx.solve(problem, rule, max_rounds=rounds, tol=None, **options), repeats) / rounds


def copy_time(array):
    target = array.copy()
    return best_time(lambda: np.copyto(target, array), 7)


def shuffled_mesh(nodes, seed=0):
    """A Delaunay triangulation of random points, whose ids therefore have no locality."""
    from scipy.spatial import Delaunay

    triangles = Delaunay(np.random.default_rng(seed).random((nodes, 2))).simplices.astype(np.int64)
    pairs = np.sort(triangles[:, [[0, 1], [1, 2], [0, 2]]].reshape(-1, 2), axis=1)
    return rx.Graph(np.column_stack(np.divmod(np.unique(pairs @ [nodes, 1]), nodes)), nodes)


def adjacency(graph):
    from scipy.sparse import csr_array

    links = csr_array((np.ones(graph.num_edges, np.float32), graph.edges().T.astype(np.int32)), (graph.num_nodes,) * 2)
    return links + links.T


def random_inputs(graph, labels, seed=0, dtype=np.float32):
    """Probabilities, and a dense symmetric table in [-1, 1]."""
    rng = np.random.default_rng(seed)
    initial = rng.random((*graph.shape, labels), dtype) + dtype(0.01)
    table = rng.uniform(-0.5, 0.5, (labels, labels))
    return initial / initial.sum(-1, keepdims=True), (table + table.T).astype(dtype)


def grid_cut(problem):
    """The same energy for bkgco, from a 4-neighbour lattice problem with whole costs."""
    from bkgco import GCO

    (rows, columns), labels = problem.graph.shape, problem.num_labels
    across, down = np.ones((2, rows, columns), np.int32)
    if problem.weights is not None:
        weights = problem.weights.read_all()
        across[:, :-1] = weights[: rows * (columns - 1)].reshape(rows, -1)
        down[:-1] = weights[rows * (columns - 1) :].reshape(-1, columns)
    unary, table = problem.unary.astype(np.int32), problem.pair.dense(labels).values[0].astype(np.int32)
    return lambda: GCO.grid((rows, columns), labels).set_data_cost(unary).set_smooth_cost_vh(table, down, across)


def stereo_problems():
    """With the costs computed beforehand, as the peers get them."""
    import imageio.v3 as iio
    from skimage.data import stereo_motorcycle

    pair = [iio.imread(DATA / "stereo" / f"tsukuba-im{side}.png") for side in "LR"]
    problems = {
        "Tsukuba": rx.apps.stereo_problem(*pair, 16),
        "motorcycle, 64 labels, Potts": rx.apps.stereo_problem(*stereo_motorcycle()[:2], 64, cap=1),
    }
    return {name: problem.replace(unary=problem.unary) for name, problem in problems.items()}
