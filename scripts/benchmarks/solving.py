"""Rule auto with default options, beside graph cuts and trws; and a round of bp beside PGMax."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import relaxmpi as rx
from benchmarks.harness import DATA, Row, best_time, grid_cut, group, round_time, shuffled_mesh, stereo_problems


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
    with tempfile.TemporaryDirectory() as folder:
        problem.save(Path(folder, "problem"))
        line = [sys.executable, "-m", "relaxmpi", "solve", "problem", "--out", "run", "--force", "--quiet"]
        whole = best_time(lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True), 2)
    yield Row(f"`relaxmpi solve`, {name}, with start-up and files", whole, "bkgco's expansion, the call alone", theirs)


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


@group
def auto_models():
    """The slowest of the 20 UAI models, read and solved with kernels warm."""
    paths = [*(DATA / "uai").glob("*.uai"), *(DATA / "uai").glob("*.uai.gz")]
    seconds, path = max((best_time(lambda path=path: rx.solve(rx.load(path)), 2), path) for path in paths)
    yield Row(f"`auto`, {path.name}", seconds, "the limit", 20, within=1)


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
