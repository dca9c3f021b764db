"""Diamond's edge example, on three shapes in noise."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import relaxmpi as rx

from support import command

Y, X = np.indices((64, 64))
SHAPES = 1.0 * (
    ((X - 20) ** 2 + (Y - 22) ** 2 <= 169)
    | (abs(X - 44) + abs(Y - 42) <= 14)
    | ((abs(X - 15) <= 9) & (abs(Y - 50.5) <= 6.5))
)
TRUTH = ndimage.morphological_gradient(SHAPES, footprint=ndimage.generate_binary_structure(2, 1)) > 0


def noisy(sigma, seed=0):
    return SHAPES + sigma * np.random.default_rng(seed).standard_normal(SHAPES.shape)


def f_measure(image, **options):
    found = rx.apps.edges(image, **options).labels != 8
    return 2 * (found & TRUTH).sum() / (found.sum() + TRUTH.sum())


@pytest.mark.parametrize(
    ("sigma", "known"), [(0.4, [0.596, 0.708, 0.8, 0.838, 0.84]), (0.3, [0.84, 0.888, 0.918, 0.923, 0.907])]
)
def test_known_f_measures(sigma, known):
    images = [noisy(sigma, seed) for seed in range(5)]
    by_round = [np.mean([f_measure(i, contrast=1, max_rounds=r) for i in images]) for r in (0, 3, 10, 20, 50)]
    assert by_round == pytest.approx(known, abs=1e-3)
    assert np.mean([f_measure(image) for image in images]) > known[3] - 0.005


@pytest.mark.parametrize("image", [noisy(0.2) * 1e-4 + 50, (noisy(0.2) * 900 + 3000).astype(np.uint16), SHAPES > 0])
def test_any_contrast(image):
    assert f_measure(image) > 0.95


def test_a_hot_pixel_and_a_strong_edge_hide_nothing():
    image = noisy(0.03) * np.where(Y > 40, 1, 0.35)
    image[2, 60] = 500
    assert f_measure(image) > 0.9


def test_colours_of_one_brightness():
    assert f_measure(np.where(SHAPES[..., None], [200, 60, 60], [40, 108, 60]).astype(np.uint8)) > 0.95


@pytest.mark.parametrize("image", [np.ones((5, 1)), noisy(1) - SHAPES, 1.0 * X, ((X + Y) // 5).astype(np.uint8)])
def test_no_edges_in_flatness_noise_or_shading(image):
    assert (rx.apps.edges(image).labels == 8).all()


def test_labels_are_the_direction_of_the_gradient():
    labels = rx.apps.edges(SHAPES).labels
    assert [labels[50, 6], labels[44, 15], labels[50, 24], labels[57, 15], labels[35, 37]] == [0, 2, 4, 6, 1]


def test_command_on_two_ranks(tmp_path):
    pixels = (noisy(0.3) * 9000 + 20000).astype(np.uint16)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    run = command("edges", tmp_path / "a.png", "--out", tmp_path / "run", "-n", 2)
    assert run.returncode == 0, run.stderr
    labels = rx.apps.edges(pixels).labels
    np.testing.assert_array_equal(np.load(tmp_path / "run" / "labels.npy"), labels)
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "run" / "edges.png")) > 0, labels != 8)
