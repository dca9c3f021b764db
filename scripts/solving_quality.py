"""What `rx.solve(problem)` reaches on the public problems: python scripts/solving_quality.py [SET ...].

Prints a line per problem and a count per set, and exits with 1 if a set misses its target or a claim is false.
Under mpirun the lines must be the same.
"""

import sys
import zlib

import imageio.v3 as iio
import numpy as np
from benchmarks.harness import DATA, stereo_problems
from benchmarks.solving import random_mesh
from examples.max_cut import max_cut
from examples.sudoku import sudoku

import relaxmpi as rx

WCSP = {"example": 27, "warehouse": 328, "zebra": 0, "cap131": 7934385, "CELAR6-SUB0": 159, "404": 114}
CUTS = {"G1": 11624, "G11": 564, "G14": 3064, "G22": 13359, "G48": 6000, "G55": 10299}
COLORS = {
    "myciel3": 4, "myciel5": 6, "queen5_5": 5, "queen8_8": 9, "anna": 11, "homer": 13, "miles250": 8, "le450_5a": 5,
    "le450_15a": 15, "mulsol.i.1": 49, "DSJC125.1": 5, "DSJC125.5": 17,
}  # fmt: skip


def path_of(name):
    return DATA / name if (DATA / name).exists() else DATA / f"{name}.gz"


def show(name, result, text):
    if result.rank == 0:
        plan, checksum = result.details["plan"], zlib.crc32(result.labels.tobytes())
        print(f"  {name}: {text}; {result.stop_reason} by {plan}; labels {checksum:08x}", flush=True)


def reaches(name, problem, known, share=0.0):
    """`known` is an energy that some labeling has, so no bound may lie above it."""
    result = rx.solve(problem)
    assert result.lower_bound <= known + 1e-6 and result.energy < np.inf, name
    above = (result.energy - known) / (abs(known) or 1)
    show(name, result, f"energy {result.energy:.6f} ({above:+.3%} of {known:.6f}), bound {result.lower_bound:.6f}")
    return result.energy <= known + share * abs(known) + 1e-6


def uai():
    rows = [line.split("\t") for line in (DATA / "uai" / "optima.tsv").read_text().splitlines()[1:]]
    return 19, [reaches(name, rx.load(path_of(f"uai/{name}")), float(energy)) for name, energy, _ in rows]


def wcsp():
    return 5, [reaches(name, rx.load(path_of(f"wcsp/{name}.wcsp")), cost) for name, cost in WCSP.items()]


def maxcut():
    graphs = {name: rx.load_graph(path_of(f"maxcut/{name}.txt")) for name in CUTS}
    return 6, [reaches(name, max_cut(graph, graph.weights), -CUTS[name], 0.005) for name, graph in graphs.items()]


def coloring():
    colored = []
    for name, colors in COLORS.items():
        graph = rx.load_graph(DATA / "coloring" / f"{name}.col")
        enough, fewer = rx.apps.color(graph, colors), rx.apps.color(graph, colors - 1)
        assert enough.verdict != "no" and fewer.verdict != "yes", name
        show(name, enough, f"{enough.verdict} with {colors} colours, {fewer.verdict} with one fewer")
        colored.append(bool(np.not_equal(*enough.labels[graph.edges().T]).all()))
    return 10, colored


def puzzles():
    def lines(suffix):
        return [line for name in ("easy50", "top95") for line in (DATA / f"sudoku/{name}{suffix}").read_text().split()]

    found = ["".join(map(str, rx.solve(sudoku(puzzle)).labels + 1)) for puzzle in lines(".txt")]
    return 145, [ours == answer for ours, answer in zip(found, lines(".solutions.txt"), strict=True)]


def venus():
    """The Middlebury model: squared Birchfield-Tomasi differences, added over the channels."""

    def with_interval(side):
        image = iio.imread(DATA / "stereo" / f"venus-im{side}.png")[..., :3].astype(np.int32)
        padded = np.pad(image, [(0, 0), (1, 1), (0, 0)], "edge")
        near = [image, (image + padded[:, :-2]) // 2, (image + padded[:, 2:]) // 2]
        return np.stack([image, np.min(near, axis=0), np.max(near, axis=0)])

    left, right = with_interval("L"), with_interval("R")
    unary = np.full((*left.shape[1:3], 20), 256, np.int32)
    for shift in range(20):
        one, other = left[:, :, shift:], right[:, :, : right.shape[2] - shift]
        apart = np.minimum(*(abs(a[0] - a[0].clip(b[1], b[2])) for a, b in ((one, other), (other, one))))
        unary[:, shift:, shift] = np.minimum((apart**2).sum(axis=-1), 256)
    return rx.Problem.from_costs(rx.Lattice(unary.shape[:2]), unary, rx.TruncatedQuadratic(50, 7))


def penguin():
    image, mask = (iio.imread(DATA / "denoise" / f"penguin-{name}.png")[..., None] for name in ("input", "mask"))
    unary = (image - np.arange(256, dtype=np.int32)) ** 2 * (mask != 0)
    return rx.Problem.from_costs(rx.Lattice(unary.shape[:2]), unary, rx.TruncatedQuadratic(25, 200))


def pictures():
    """The stereo pairs' known energies are where the expansion of bkgco 0.1.0 ends."""
    problems = stereo_problems() | {"Venus": venus(), "penguin": penguin()}
    assert [problems[name].energy(np.zeros(problems[name].shape)) for name in ("Venus", "penguin")] == [
        19156133,
        247671304,
    ]
    known = (371297, 3110249, 3048387, 15349379)
    return 4, [reaches(*item, energy, 0.0005) for item, energy in zip(problems.items(), known, strict=True)]


def mesh():
    """Beside trws alone. A table for which its bound rules out a gain of 2% is shown, but not counted."""
    met = []
    for seed in range(6):
        problem = random_mesh(seed)
        alone = rx.solve(problem, "trws")
        gains = reaches(f"table {seed}", problem, alone.energy, -0.02)
        met += [gains] * (alone.lower_bound < 0.98 * alone.energy)
    return len(met), met


if __name__ == "__main__":
    sets = {run.__name__: run for run in (uai, wcsp, pictures, mesh, coloring, maxcut, puzzles)}
    missed = False
    for name in sys.argv[1:] or sets:
        needed, met = sets[name]()
        missed |= sum(met) < needed
        print(f"{name}: {sum(met)} of {len(met)}, with {needed} needed", flush=True)
    sys.exit(int(missed))
