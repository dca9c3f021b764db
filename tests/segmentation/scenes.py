"""The test pictures of the two methods, and the scores of real ones. The scripts that make the figures use them too."""

import imageio.v3 as iio
import numpy as np
from scipy import io, ndimage, special

import relaxmpi as rx

BSDS = ("3096", "42049", "101085", "12003", "113044", "124084")


def wavy_map(j):
    r, c = np.indices((96, 96))
    regions = (c >= 48 + 12 * np.sin(2 * np.pi * r / 96 + j)).astype(int)
    regions[np.hypot(r - 48 - 16 * np.cos(2 * j), c - 48 - 16 * np.sin(2 * j)) <= 24] = 2
    return (regions + j) % 3


def posed(log_likelihoods):
    lattice = rx.Lattice(log_likelihoods.shape[:2])
    return rx.Problem.from_probabilities(lattice, special.softmax(log_likelihoods, axis=-1), rx.Potts())


def noisy_map(j):
    seen = wavy_map(j) + np.random.default_rng(j).standard_normal((96, 96))
    return posed(-((seen[..., None] - np.arange(3)) ** 2) / 2)


def textured_maps():
    """Brick, grass and gravel, under six box features and one Gaussian per class."""
    from scipy.stats import multivariate_normal
    from skimage import data

    def features(grey):
        slopes = [abs(ndimage.correlate1d(grey, [-1, 0, 1], axis)) for axis in (0, 1)]
        means = [[ndimage.uniform_filter(plane, size) for plane in (grey, *slopes)] for size in (3, 7)]
        return np.dstack([plane for level, *both in means for plane in (level, *np.log1p(both))])

    textures = [picture().astype(float) for picture in (data.brick, data.grass, data.gravel)]
    samples = [features(texture[:256]).reshape(-1, 6) for texture in textures]
    classes = [multivariate_normal(rows.mean(axis=0), np.cov(rows.T)) for rows in samples]
    for j in range(8):
        top, left = 288 + 96 * (j // 4), 32 + 96 * (j % 4)
        mosaic = np.choose(wavy_map(j), [texture[top : top + 96, left : left + 96] for texture in textures])
        yield posed(np.dstack([each.logpdf(features(mosaic)) for each in classes]))


def percent_wrong(problems, rule, numbers=range(3, 8), **options):
    return 100 * np.mean([rx.solve(problems[j], rule, **options).labels != wavy_map(j) for j in numbers])


def discs(noise, seed=0, blur=0):
    """Five colours with two weak edges, and their map."""
    r, c = np.indices((96, 96))
    truth, distance = (r >= 68).astype(np.uint8), np.hypot(r - 36, c - 36)
    truth[distance <= 26], truth[distance <= 14], truth[16:80, 70:88] = 2, 3, 4
    colors = np.array([[25, 35, 60], [25, 43, 54], [75, 40, 30], [80, 48, 30], [85, 85, 35]]) / 100
    clean = ndimage.gaussian_filter(colors[truth], (blur, blur, 0), mode="nearest")
    return clean + noise * np.random.default_rng(seed).standard_normal(clean.shape), truth


def centre_marks(truth, side=64):
    marks = np.zeros(truth.shape, np.uint8)
    for label in range(truth.max() + 1):
        top, left = (round(middle) - side // 2 for middle in ndimage.center_of_mass(truth == label))
        marks[top : top + side, left : left + side] = label + 1
    return marks


def outex(folder):
    """The three mosaics and their one map."""
    levels = iio.imread(folder / "outex-gt.png")
    truth = np.unique(levels, return_inverse=True)[1].reshape(levels.shape)
    return [iio.imread(folder / f"outex-00{number}.png") for number in range(3)], truth


def bsds_scores(folder, labeling):
    """The mean Rand index and variation of information of a function of a picture, over pictures and people."""
    scores = []
    for name in BSDS:
        regions = rx.apps.connected_regions(labeling(iio.imread(folder / f"{name}.jpg")))
        drawn = [each["Segmentation"][0, 0] for each in io.loadmat(folder / f"{name}.mat")["groundTruth"][0]]
        measures = rx.apps.rand_index, rx.apps.variation_of_information
        scores.append([np.mean([measure(regions, each) for each in drawn]) for measure in measures])
    return np.mean(scores, axis=0)
