"""Colour segmentation, as a function and as a command."""

import json

import imageio.v3 as iio
import numpy as np
import pytest
from segmentation.scenes import bsds_scores, discs

import relaxmpi as rx

from support import command, data

MODELS = [
    {},
    {"model": "plain"},
    {"model": "plain", "lines": "bilevel"},
    {"model": "literal"},
    {"model": "compound"},
    {"model": "constrained"},
]


@pytest.mark.parametrize(("noise", "bound"), [(0.05, 1), (0.1, 4)])
@pytest.mark.parametrize("choices", MODELS, ids=str)
def test_known_bounds(choices, noise, bound):
    image, truth = discs(noise)
    result = rx.apps.segment(image, 5, truth=truth, **choices)
    assert result.details["misclassification"] == rx.apps.misclassification(result.labels, truth) < bound
    assert result.energy == pytest.approx(result.problem.energy(result.labels))


@pytest.mark.parametrize("model", ["contrast", "compound"])
def test_a_supervised_fit_keeps_the_maps_values_and_carries_over(model, tmp_path):
    (image, truth), values = discs(0.05), np.array([0, 40, 20, 30, 300])
    partly = np.where(np.arange(96)[:, None] < 10, -1, values[truth])
    result = rx.apps.segment(image, train=partly, model=model)
    fitted = rx.apps.SegmentParameters.of(result.details["parameters"])
    assert fitted.means[0] == pytest.approx([0.4, -0.175, -0.0375], abs=0.003)
    assert fitted.sigma == pytest.approx(0.05 * np.sqrt([1 / 3, 1 / 2, 3 / 8]), rel=0.03)
    fitted.save(tmp_path / "fitted.json")
    other = rx.apps.segment(discs(0.05, seed=1)[0], parameters=tmp_path / "fitted.json")
    assert (result.labels != values[truth]).mean() < 0.01 and (other.labels != values[truth]).mean() < 0.01


def test_photographs_against_people():
    """k-means scores 0.729 and 3.87, and felzenszwalb 0.827 and 2.16."""
    rand, variation = bsds_scores(data("bsds500"), lambda image: rx.apps.segment(image, 5).labels)
    assert rand > 0.827 and variation < 2.16


@pytest.mark.parametrize("model", ["contrast", "plain"])
def test_flat_and_tiny_pictures_and_spare_classes(model):
    dot = np.full((40, 50, 3), 9, np.uint8)
    dot[7, 7] = 200, 0, 0
    for image, classes in [(dot * 0, 1), (dot[:1, :1], 1), (dot, 2), (dot[7:8, 5:9], 2), (dot[:9, 7:8, 0], 2)]:
        result, colors = rx.apps.segment(image, 5, model=model), np.atleast_3d(image)[..., 0]
        assert result.details["classes_used"] == classes and rx.apps.misclassification(result.labels, colors) == 0


def test_units_and_channels_do_not_matter():
    image, truth = discs(0.02)
    grey = np.rint(255 * image[..., 1:].sum(axis=2) / 1.4).astype(np.uint8)
    expected = rx.apps.segment(grey, 3).labels
    assert rx.apps.misclassification(expected, truth // 2) < 0.5
    for same in (np.dstack([grey] * 3 + [grey * 0]), grey * np.uint16(256), grey / 256, grey * 2.0**-90):
        np.testing.assert_array_equal(rx.apps.segment(same, 3).labels, expected)


def test_init_is_the_start():
    image, truth = discs(0.05)
    negative = rx.apps.segment(image, 5, init=truth.astype(int) - 1)
    assert rx.apps.misclassification(negative.labels, truth) < 1
    unmoved = rx.apps.segment(image, train=10 * truth, init=10 * truth[::-1], rule="icm", max_rounds=0)
    np.testing.assert_array_equal(unmoved.labels, 10 * truth[::-1])


def test_a_paused_run_goes_on(tmp_path):
    image = discs(0.1)[0]
    with pytest.raises(rx.Paused):
        rx.apps.segment(image, 5, checkpoint=tmp_path, wall_time=0)
    resumed, unbroken = rx.apps.segment(image, 5, checkpoint=tmp_path), rx.apps.segment(image, 5)
    np.testing.assert_array_equal(resumed.labels, unbroken.labels)
    assert resumed.details["parameters"] == unbroken.details["parameters"]


def test_shading_is_joined_but_a_blurred_spot_stays():
    r, c = np.indices((120, 160))
    box, noise = (abs(r - 60) < 20) & (abs(c - 80) < 30), np.random.default_rng(0).normal(0, 1, r.shape)
    shaded = np.where(box, 220, 40 + c / 4) + noise
    assert rx.apps.misclassification(rx.apps.segment(shaded, 5).labels, box) == 0
    assert rx.apps.segment(shaded, 5, keep_shading=True).details["classes_used"] == 5
    labels = rx.apps.segment(100 * np.exp(-(np.hypot(r - 60, c - 80) ** 2) / 800) + noise, 2).labels
    assert labels[60, 80] != labels[0, 0]


def test_small_things_on_a_noisy_background_are_found():
    r, c = np.indices((150, 150))
    dots = np.hypot(r % 50 - 25, c % 50 - 25) < 4
    image = 10 * dots + np.random.default_rng(0).normal(0, 1, dots.shape)
    assert rx.apps.misclassification(rx.apps.segment(image, 2).labels, dots) < 0.1


@pytest.mark.parametrize(
    ("image", "choices", "message"),
    [
        (np.zeros((4, 4)), {}, "one of classes, train"),
        (np.zeros((4, 4)), {"classes": 65}, "1 to 64"),
        (np.zeros((4, 4, 7)), {"classes": 2}, "grey or colour"),
        (np.full((4, 4), np.nan), {"classes": 2}, "NaN"),
        (np.zeros((4, 4)), {"classes": 2, "model": "best"}, "contrast, plain"),
        (np.zeros((4, 4)), {"classes": 2, "lines": "bilevel"}, "takes lines"),
        (np.zeros((1, 4)), {"classes": 2, "model": "constrained"}, "2 x 2"),
        (np.zeros((4, 4)), {"train": np.zeros((4, 5))}, "4 x 4 pixels"),
        (np.zeros((4, 4)), {"classes": 2, "smoothness": -1}, "smoothness"),
    ],
)
def test_bad_input(image, choices, message):
    with pytest.raises(rx.InputError, match=message):
        rx.apps.segment(image, **choices)


def test_the_command(tmp_path):
    image, truth = discs(0.03)
    iio.imwrite(tmp_path / "discs.png", np.rint(255 * image.clip(0, 1)).astype(np.uint8))
    done = command("segment", tmp_path / "discs.png", "--classes", 5, "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    labels, shown = np.load(tmp_path / "run/labels.npy"), iio.imread(tmp_path / "run/input.png")
    assert rx.apps.misclassification(labels, truth) < 1
    drawn = (iio.imread(tmp_path / "run/overlay.png") != shown).any(axis=2)
    assert drawn[68, :60].all() and not drawn[:8].any()
    stored = json.loads((tmp_path / "run/parameters.json").read_text())
    assert stored["model"] == "contrast" and np.shape(stored["means"]) == (5, 3)
    (tmp_path / "broken.json").write_text(json.dumps(stored | {"covariances": np.zeros((5, 3, 3)).tolist()}))
    with pytest.raises(rx.InputError, match=r"broken\.json"):
        rx.apps.segment(image, parameters=tmp_path / "broken.json")
