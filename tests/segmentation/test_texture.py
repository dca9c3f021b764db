"""Texture segmentation, as a function and as a command."""

import imageio.v3 as iio
import numpy as np
import pytest
from segmentation.scenes import centre_marks, outex
from skimage import data as pictures

import relaxmpi as rx
from relaxmpi.apps.texture_features import features

from support import command, data

ROWS, COLUMNS = np.indices((120, 150))
TRUTH = (75 + 10 * np.sin(ROWS / 15) < COLUMNS).astype(np.uint8)
VALUES = np.uint8([200, 7])
MARKS = np.uint8([0, *VALUES])[centre_marks(TRUTH, 40)]


def mosaic(top=0):
    return np.choose(TRUTH, [each()[top : top + 120, :150] for each in (pictures.grass, pictures.brick)])


def test_outex():
    mosaics, truth = outex(data("texture"))
    errors = []
    for image in mosaics:
        result = rx.apps.texture(image, centre_marks(truth))
        found, problem = result.labels - 1, result.problem.replace(unary=result.problem.unary)
        others = problem.unary.argmax(axis=2), rx.solve(problem, "trws", max_rounds=48).labels
        combined, alone, by_trws = (100 * (labels != truth).mean() for labels in (found, *others))
        assert combined <= alone / 2 and abs(combined - by_trws) < 1
        errors.append(combined)
    assert np.mean(errors) < 4


def test_features_do_not_depend_on_the_tile():
    pixels = np.random.default_rng(0).integers(0, 256, (70, 80, 3), np.uint8)
    whole, part = (features(pixels, box, 0.2, True) for box in (np.s_[0:70, 0:80], np.s_[30:35, 0:41]))
    np.testing.assert_array_equal(whole[:, 30:35, :41], part)


def test_colour_alone_tells_classes_apart():
    image = np.dstack([pictures.grass()[:120, :150]] * 3) / 255 + 0.05 * TRUTH[..., None] * [1, 0, -1]
    assert (rx.apps.texture(image, MARKS).labels != VALUES[TRUTH]).mean() < 0.02


def test_less_smoothness_keeps_narrow_regions():
    model, stripe = rx.apps.train_texture(mosaic(), MARKS), abs(COLUMNS - 75) < 8
    image = np.where(stripe, pictures.brick()[:120, :150], pictures.grass()[:120, :150])
    found = [(rx.apps.texture(image, model=model, smoothness=s).labels[stripe] == 7).mean() for s in (0.25, 4)]
    assert found[0] > 0.3 and found[1] == 0


def test_flat_and_tiny_pictures():
    beyond_the_filters = abs(COLUMNS - 75) > 10 + 17
    assert (rx.apps.texture(100 * TRUTH, MARKS).labels == VALUES[TRUTH])[beyond_the_filters].all()
    assert set(rx.apps.texture(0 * TRUTH, MARKS).labels.flat) <= {7, 200}
    assert rx.apps.texture([[0, 9]], [[1, 2]]).labels.shape == (1, 2)


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        (MARKS[1:], "120 x 150 pixels"),
        (MARKS * 0, "not 0"),
        (MARKS > 0, "2 or more classes"),
        (MARKS / 3, "whole numbers"),
        (np.dstack([MARKS, MARKS, 0 * MARKS]), "in colour"),
        (COLUMNS, "JPEG"),
        (None, "either marks"),
    ],
)
def test_bad_marks(marks, message):
    with pytest.raises(rx.InputError, match=message):
        rx.apps.texture(mosaic(), marks)


def test_the_command_and_its_saved_model(tmp_path):
    for name, image in {"mosaic": mosaic(), "marks": MARKS}.items():
        iio.imwrite(tmp_path / f"{name}.png", image)
    done = command("texture", tmp_path / "mosaic.png", "--train", tmp_path / "marks.png", "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    labels = np.load(tmp_path / "run/labels.npy")
    assert (labels != VALUES[TRUTH]).mean() < 0.04
    np.testing.assert_array_equal(iio.imread(tmp_path / "run/labels.png", mode="P"), labels)
    np.testing.assert_array_equal(rx.apps.texture(mosaic(), model=tmp_path / "run").labels, labels)
    deeper = rx.apps.texture(mosaic(200) * np.uint16(257), model=tmp_path / "run", truth=VALUES[TRUTH])
    assert deeper.history["accuracy"][-1] == pytest.approx((deeper.labels == VALUES[TRUTH]).mean())
    assert deeper.history["accuracy"][-1] > 0.95
    np.save(tmp_path / "run/model/offsets.npy", np.zeros(3))
    with pytest.raises(rx.InputError, match="do not fit"):
        rx.apps.TextureModel.load(tmp_path / "run")
