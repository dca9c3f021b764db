"""The two segmentation systems."""

import subprocess
import sys
import tempfile
from pathlib import Path

import imageio.v3 as iio
import numpy as np

import relaxmpi as rx
from benchmarks.harness import DATA, Row, best_time, grid_cut, group
from relaxmpi.apps.texture import ROUNDS
from relaxmpi.parallel.launch import call_on_ranks

sys.path.append(str(Path(__file__).parents[2] / "tests"))
PHOTO = DATA / "bsds500" / "113044.jpg"


def command_time(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "relaxmpi", *map(str, arguments), "--out", folder, "--force", "--quiet"]
        return best_time(lambda: subprocess.run(line, check=True, capture_output=True), 2)


def large_mosaic():
    from segmentation.scenes import centre_marks, outex

    mosaics, truth = outex(DATA / "texture")
    return np.tile(mosaics[0], (4, 4)), np.pad(centre_marks(truth), (0, 1536)), np.tile(truth, (4, 4))


@group
def acyclic():
    """An Outex mosaic tiled to 2048 x 2048, from the same probabilities. Expansion starts from the classifier's labels,
    which is several times faster than its own start. First both run to their end; then both stop at one error.
    """
    image, marks, truth = large_mosaic()
    initial = rx.apps.texture_problem(image, rx.apps.train_texture(image, marks)).unary
    rule = rx.rules.acyclic(q=0.999)

    def posed():
        return rx.Problem.from_probabilities(rx.Lattice(truth.shape), initial, rx.Potts())

    errors = [(step.labels != truth).mean() for step in rx.steps(posed(), rule)]
    cut = grid_cut(rx.Problem.from_costs(rx.Lattice(truth.shape), np.rint(-100 * np.log(initial)), rx.Potts(250)))()
    cut.set_labeling(initial.argmax(axis=2).astype(np.int32))
    seconds, theirs, energies = [], [], []
    while len(energies) < 5 or energies[-1] < energies[-5]:  # until no other label's move has helped
        seconds.append(best_time(lambda: cut.alpha_expansion(len(seconds) % 5), 1))
        theirs.append((cut.get_labeling().reshape(truth.shape) != truth).mean())
        energies.append(cut.compute_energy())
    peer = f"bkgco, {len(seconds)} moves, {theirs[-1]:.2%} wrong"
    for rounds, whose in ((ROUNDS, "as in `texture`"), (len(errors), "the rule's own")):
        ours = best_time(lambda rounds=rounds: rx.solve(posed(), rule, max_rounds=rounds), 1)
        work = f"`acyclic`, 2048 x 2048, 5 textures, {rounds} rounds ({whose}), {errors[rounds - 1]:.2%} wrong"
        yield Row(work, ours, peer, sum(seconds), faster=3)
    goal = 1.1 * max(errors[-1], theirs[-1])
    rounds, moves = (1 + int(np.argmax(np.array(each) <= goal)) for each in (errors, theirs))
    ours = best_time(lambda: rx.solve(posed(), rule, max_rounds=rounds), 1)
    yield Row(f"the same, to {goal:.2%} wrong: round {rounds}", ours, f"bkgco, {moves} moves", sum(seconds[:moves]))


@group
def texture():
    """The whole command on that mosaic: training, features, classifier, rounds and pictures."""
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "mosaic.png"), Path(folder, "marks.png")
        for path, pixels in zip(files, large_mosaic(), strict=False):
            iio.imwrite(path, pixels)
        one, two = (command_time("texture", files[0], "--train", files[1], "-n", ranks) for ranks in (1, 2))
    yield Row("`relaxmpi texture`, 2048 x 2048, 2 ranks", two, "1 rank", one)


@group
def segment():
    """The slowest of six BSDS500 photographs with 5 classes. felzenszwalb is another method, with no classes."""
    from skimage.segmentation import felzenszwalb

    photos = [iio.imread(path) for path in sorted(PHOTO.parent.glob("*.jpg"))] or [iio.imread(PHOTO)]
    for model in ("contrast", "plain", "constrained"):
        chosen = photos if model == "contrast" else photos[:1]
        ours = max(best_time(lambda p=photo, model=model: rx.apps.segment(p, 5, model=model), 2) for photo in chosen)
        yield Row(f"`rx.apps.segment`, {model}", ours, "2 s", 2, within=1 if model == "contrast" else None)
    theirs = best_time(lambda: felzenszwalb(photos[0], scale=300, sigma=0.8, min_size=200))
    yield Row("`rx.apps.segment`", best_time(lambda: rx.apps.segment(photos[0], 5)), "felzenszwalb", theirs)
    yield Row("`relaxmpi segment`, with start-up", command_time("segment", PHOTO, "--classes", 5), "2 s", 2)


def time_and_memory(side):
    """Per megapixel, in a fresh process. Memory is the peak above what a small picture needs."""
    from PIL import Image

    def peak():
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6

    photo = Image.open(PHOTO)
    rx.apps.segment(np.asarray(photo.resize((300, 300))), 5)
    before, image = peak(), np.asarray(photo.resize((side, side)))
    seconds = best_time(lambda: rx.apps.segment(image, 5), 1)
    return np.array([seconds, peak() - before]) * 1e6 / side**2


@group
def segment_growth():
    """A photograph enlarged to 2 and to 16 megapixels, with 5 classes."""
    small, large = (call_on_ranks(1, time_and_memory, side) for side in (1414, 4000))
    for what, unit, ours, theirs in zip(("time", "memory"), ("s", "MB"), large, small, strict=True):
        yield Row(f"`segment`, {what} per megapixel at 16", ours, "at 2", theirs, within=1.3, unit=unit)
