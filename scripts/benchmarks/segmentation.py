"""The two segmentation systems."""

import sys
from functools import partial
from pathlib import Path

import imageio.v3 as iio
import numpy as np

import relaxmpi as rx
from benchmarks import scenes
from benchmarks.contest import File, Side, contest, ours, part
from benchmarks.harness import DATA, Row, best_time, grid_cut, group
from relaxmpi.apps.texture import ROUNDS
from relaxmpi.parallel.launch import call_on_ranks

sys.path.append(str(Path(__file__).parents[2] / "tests"))
PHOTO = DATA / "bsds500" / "113044.jpg"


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

    wrong = [(step.labels != truth).mean() for step in rx.steps(posed(), rule)]
    cut = grid_cut(rx.Problem.from_costs(rx.Lattice(truth.shape), np.rint(-100 * np.log(initial)), rx.Potts(250)))()
    cut.set_labeling(initial.argmax(axis=2).astype(np.int32))
    seconds, theirs, energies = [], [], []
    while len(energies) < 5 or energies[-1] < energies[-5]:  # until no other label's move has helped
        seconds.append(best_time(lambda: cut.alpha_expansion(len(seconds) % 5), 1))
        theirs.append((cut.get_labeling().reshape(truth.shape) != truth).mean())
        energies.append(cut.compute_energy())
    peer = f"bkgco, {len(seconds)} moves, {theirs[-1]:.2%} wrong"
    for rounds, whose in ((ROUNDS, "as in `texture`"), (len(wrong), "the rule's own")):
        own = best_time(lambda rounds=rounds: rx.solve(posed(), rule, max_rounds=rounds), 1)
        work = f"`acyclic`, 2048 x 2048, 5 textures, {rounds} rounds ({whose}), {wrong[rounds - 1]:.2%} wrong"
        yield Row(work, own, peer, sum(seconds), faster=3)
    goal = 1.1 * max(wrong[-1], theirs[-1])
    rounds, moves = (1 + int(np.argmax(np.array(each) <= goal)) for each in (wrong, theirs))
    own = best_time(lambda: rx.solve(posed(), rule, max_rounds=rounds), 1)
    yield Row(f"the same, to {goal:.2%} wrong: round {rounds}", own, f"bkgco, {moves} moves", sum(seconds[:moves]))


@group
def app_texture():
    """Four synthetic textures, from the picture and its marks: training, features, classifier and relaxation."""
    from benchmarks.peers.texture import texture

    for side in (256, 1400):
        image, marks, truth = scenes.woven((side, side))
        files = File("image.png", image), File("marks.png", marks)
        own = ours(partial(rx.apps.texture, image, marks), ["texture", files[0], "--train", files[1]])
        peer = Side("scikit-image, scikit-learn and bkgco", partial(texture, image, marks), ["texture", *files])
        yield from contest(f"{side} x {side}", own, peer, truth)
        yield part("fitting two Gaussians a class", partial(rx.apps.train_texture, image, marks), peer)


@group
def app_segment():
    """Five classes in two of scikit-image's photographs, and in coloured blobs, on which graph cuts have little to do.

    felzenszwalb is another method, which finds regions and no classes.
    """
    from skimage import data
    from skimage.segmentation import felzenszwalb

    from benchmarks.peers.segment import segment

    images = {
        "a cat": data.chelsea()[::2, ::2],
        "a retina": data.retina()[::2, ::2],
        "blobs": scenes.painted((750, 1000), 5)[0],
    }
    for name, image in images.items():
        file = File("image.png", image)
        own = ours(partial(rx.apps.segment, image, 5), ["segment", file, "--classes", 5])
        given = 5, own.answer.details["parameters"]["beta"]
        peer = Side("SciPy's k-means, Gaussians and bkgco", partial(segment, image, *given), ["segment", file, *given])
        yield from contest(f"{name}, {image.shape[0]} x {image.shape[1]}", own, peer)
        theirs = best_time(partial(felzenszwalb, image, scale=300, sigma=0.8, min_size=200), 1)
        yield Row("the call", own.seconds, "felzenszwalb", theirs)


@group
def segment_models():
    """The annealed models on a BSDS500 photograph with 5 classes. No other program has them."""
    photo = iio.imread(PHOTO)
    usual = best_time(partial(rx.apps.segment, photo, 5))
    for model in ("plain", "constrained"):
        own = best_time(partial(rx.apps.segment, photo, 5, model=model), 2)
        yield Row(f"`segment`, the {model} model", own, "the default model", usual)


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
    for what, unit, own, theirs in zip(("time", "memory"), ("s", "MB"), large, small, strict=True):
        yield Row(f"`segment`, {what} per megapixel at 16", own, "at 2", theirs, within=1.3, unit=unit)
