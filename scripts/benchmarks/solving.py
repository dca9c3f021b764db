"""Rule auto with default options, beside graph cuts and trws; and a round of bp beside PGMax."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import relaxmpi as rx
from benchmarks.contest import contest
from benchmarks.harness import DATA, Row, best_time, grid_cut, group, round_time, shuffled_mesh, stereo_problems
from benchmarks.named_rules import energies, noisy_costs, on_lattice, potts, sides
from benchmarks.peers import solving as peers


def random_mesh(seed=0):
    """The table decides how much there is to gain: with some, trws alone is all but optimal."""
    rng = np.random.default_rng(seed)
    table = rng.random((8, 8), np.float32)
    return rx.Problem.from_costs(shuffled_mesh(200_000), rng.random((200_000, 8), np.float32), table)


def beside_expansion(name, repeats):
    problem, ends = stereo_problems()[name], []
    make, energy = grid_cut(problem), rx.solve(problem).energy
    theirs = best_time(lambda: ends.append(make().expansion()), repeats)
    yield Row(f"`auto`, {name}", best_time(lambda: rx.solve(problem), repeats), "bkgco's expansion", theirs, faster=2)
    yield Row(f"`auto`, {name}: energy", energy, "bkgco's expansion", ends[0], within=1.0005, unit="")


@group
def auto():
    """A whole `rx.solve(problem)`, with kernels and layout warm. The mesh has random unary costs and a random table."""
    yield from beside_expansion("Tsukuba", 3)
    problem, work = random_mesh(), "`auto`, 200,000-node mesh, 8 labels"
    energy, alone = rx.solve(problem).energy, rx.solve(problem, "trws").energy
    yield Row(
        work, best_time(lambda: rx.solve(problem)), "200 `trws` rounds", 200 * round_time(problem, "trws", 200), 1
    )
    yield Row(f"{work}: energy", energy, "`trws` alone", alone, within=0.98, unit="")


@group
def auto_motorcycle():
    """A whole `rx.solve(problem)`, beside expansion run to its end, which takes about a minute."""
    yield from beside_expansion("motorcycle, 64 labels, Potts", 1)


def scribbled(side):
    """Two labels that are known only in 20 small squares, with weights that fall at the picture's contrast."""
    from scipy.ndimage import gaussian_filter

    rng, unary = np.random.default_rng(0), np.zeros((side, side, 2), np.int32)
    picture = gaussian_filter(rng.standard_normal((side, side)), 8)
    picture = (picture / picture.std() + rng.normal(0, 0.1, picture.shape)).reshape(-1)
    for square, (y, x) in enumerate(rng.integers(0, side - 10, (20, 2))):
        unary[y : y + 10, x : x + 10] = 1000 * (np.arange(2) != square % 2)
    contrast = np.subtract(*picture[rx.Lattice((side, side)).edges().T])
    return unary, np.rint(1 + 50 * np.exp(-20 * contrast**2))


def beside_a_cut(work, make, unary, weights):
    inputs = {"unary": unary, "edges": make().edges(), "weights": weights}

    def pose():
        return rx.Problem.from_costs(make(), unary, rx.Potts(), weights)

    both = sides(pose, "auto", "PyMaxflow", peers.minimum_cut, inputs)
    np.testing.assert_allclose(*energies(*both), rtol=1e-4)
    yield from contest(f"2 labels, {work}", *both)
    if 2 * both[0].seconds > both[1].seconds:
        found = both[0].answer
        parts = {"its rounds": found.history["seconds"].sum(), "its cut": found.measurements.get("serial_seconds", 0)}
        what = max(parts, key=parts.get)
        yield Row(f"of the call, {what}", parts[what], "all of the peer's call", both[1].seconds)


@group
def auto_costs():
    """Whole jobs from new arrays. The energies are within 1e-4 of the minimum cut, and no higher than expansion's."""
    unary, table = noisy_costs((700, 900), 5), potts(20)
    inputs = {"unary": unary, "table": table, "cycles": -1}
    both = sides(on_lattice(rx.Problem.from_costs, unary, rx.Potts(20)), "auto", "bkgco", peers.expansion, inputs)
    assert np.less_equal(*energies(*both))
    yield from contest("700 x 900, 5 labels", *both)
    picture, volume = partial(rx.Lattice, (1300, 1500)), partial(rx.Lattice, (100, 110, 120))
    yield from beside_a_cut("1300 x 1500", picture, noisy_costs(picture().shape, 2), np.full(picture().num_edges, 20.0))
    yield from beside_a_cut(
        "100 x 110 x 120", volume, noisy_costs(volume().shape, 2), np.full(volume().num_edges, 10.0)
    )
    yield from beside_a_cut("scribbles on 600 x 600", partial(rx.Lattice, (600, 600)), *scribbled(600))


@group
def auto_constraints():
    """Whole jobs from new arrays: a random network with a planted solution, and a table per edge."""
    rng, nodes, labels = np.random.default_rng(0), 20_000, 8
    edges, planted = shuffled_mesh(nodes).edges(), rng.integers(0, labels, nodes)
    unary, table = np.ones((nodes, labels), bool), rng.random((len(edges), labels, labels)) > 0.2
    table[np.arange(len(edges)), *planted[edges.T]] = True

    def pose():
        return rx.Problem.from_constraints(rx.Graph(edges, nodes), unary, table)

    both = sides(pose, "auto", "MiniSat", peers.satisfy, {"unary": unary, "edges": edges, "table": table})
    assert energies(*both) == (0, 0)
    yield from contest(f"constraints, a mesh of {nodes:,} nodes, {labels} labels", *both)


_TIMED_TOULBAR2 = """
import sys, time, pytoulbar2
network, start = pytoulbar2.CFN(), time.perf_counter()
network.Read(sys.argv[1])
network.Solve(timeLimit=2)
print(time.perf_counter() - start)
"""


@group
def auto_models():
    """The UAI and wcsp models, read and solved with kernels warm. toulbar2 is stopped after 2 s on each."""
    times = {}
    for path in (
        path for kind in ("uai", "wcsp") for end in ("", ".gz") for path in (DATA / kind).glob(f"*.{kind}{end}")
    ):
        peer = subprocess.run([sys.executable, "-c", _TIMED_TOULBAR2, path], check=True, capture_output=True)
        times[path.name] = best_time(lambda path=path: rx.solve(rx.load(path)), 2), float(peer.stdout.split()[-1])
    if not times:
        raise FileNotFoundError(DATA / "uai")
    ours, theirs = np.sum(list(times.values()), axis=0)
    yield Row(f"`auto`, all {len(times)} models", ours, "toulbar2", theirs, faster=2)
    ranked = sorted(times, key=lambda name: times[name][1] / times[name][0])
    for place, name in (("median", ranked[len(ranked) // 2]), ("worst", ranked[0])):
        yield Row(f"the {place} by ratio, {name}", times[name][0], "toulbar2", times[name][1], faster=2)
    worst = rx.load(next(DATA.glob(f"*/{ranked[0]}")))
    if worst.label_counts is not None:
        own = worst.label_counts.astype(int)[worst.graph.edges()].prod(axis=1).sum()
        padded = worst.graph.num_edges * worst.num_labels**2
        yield Row("its table entries, with all nodes' labels made as many", padded, "those of the file", own, unit="")


@group
def bp():
    """A min-sum round with a dense table and damping 0.5, after compiling. PGMAX_PYTHON names a Python with PGMax."""
    rng = np.random.default_rng(0)
    unary, table = rng.random((256, 256, 8), np.float32), rng.random((8, 8), np.float32)
    problem = rx.Problem.from_costs(rx.Lattice((256, 256)), unary, table)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "model.npz"), unary=unary, table=table)
        line = [
            os.environ.get("PGMAX_PYTHON", sys.executable),
            Path(__file__).parents[1] / "pgmax_round.py",
            "model.npz",
        ]
        peer = subprocess.run(line, cwd=folder, capture_output=True, text=True)
    if peer.returncode:
        print(f"PGMax is left out: {peer.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
        return
    yield Row("`bp` round, 256 x 256, 8 labels", round_time(problem, "bp"), "PGMax 0.6.1", float(peer.stdout), 20)
