"""Cleaning up a classifier's image or volume."""

import itertools
import json

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import relaxmpi as rx

from support import command

RNG = np.random.default_rng(0)
SHAPE = (48, 56)
TRUTH = np.argmax([ndimage.gaussian_filter(RNG.normal(size=SHAPE), 6) for _ in range(3)], axis=0)
LOGITS = (2 * (np.eye(3)[TRUTH] + 0.7 * RNG.normal(size=(*SHAPE, 3)))).astype(np.float32)
SHARES = np.exp(LOGITS) / np.exp(LOGITS).sum(axis=-1, keepdims=True)
BYTES = np.rint(255 * SHARES).astype(np.uint8)
NOISY = SHARES.argmax(axis=-1)


def errors(labels):
    return (labels != TRUTH).mean()


@pytest.mark.parametrize(
    "given",
    [SHARES, BYTES, LOGITS, NOISY, np.moveaxis(SHARES, -1, 0), SHARES[None]],
    ids=["probabilities", "8-bit", "logits", "labels", "classes first", "a batch of one"],
)
def test_every_kind_of_input_beats_a_majority_filter(given):
    votes = [ndimage.uniform_filter(1.0 * (NOISY == label), 3) for label in range(3)]  # noqa: SIM300
    assert errors(rx.apps.smooth(given).labels) < errors(np.argmax(votes, axis=0)) < errors(NOISY) / 2


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_one_channel_of_scores_is_a_foreground(dtype):
    labels = rx.apps.smooth((SHARES[..., 1] * np.iinfo(dtype).max).astype(dtype)).labels
    assert (labels == (TRUTH == 1)).mean() > 0.95


def test_the_energy_is_the_stated_one_and_is_least():
    shares, guide = SHARES[20:23, 30:33], np.zeros((3, 3))
    result = rx.apps.smooth(shares, axes="YXC", strength=0.7, spacing=(2, 1), guide=guide, rule="exact")
    labelings = np.array(list(itertools.product(range(3), repeat=9)))
    energies = -np.log(shares.reshape(9, 3)[range(9), labelings] + 1e-3).sum(axis=1)
    for (p, (y, x)), (q, (v, u)) in itertools.combinations(enumerate(np.ndindex(3, 3)), 2):
        if max(abs(y - v), abs(x - u)) == 1:
            energies += 0.7 / np.hypot(2 * (y - v), x - u) * (labelings[:, p] != labelings[:, q])
    assert result.energy == pytest.approx(energies.min(), rel=1e-5)
    np.testing.assert_array_equal(result.labels.reshape(-1), labelings[energies.argmin()])


def test_a_score_of_zero_forbids_nothing():
    scores = np.zeros((20, 20, 3), np.uint8)
    scores[:, :10, 0] = scores[:, 10:, 1] = 255
    scores[5, 5] = 0, 0, 255
    scores[15, 15] = 0
    np.testing.assert_array_equal(rx.apps.smooth(scores).labels, np.indices((20, 20))[1] >= 10)


def test_noise_without_regions_is_left_alone():
    labels = RNG.integers(0, 3, SHAPE)
    np.testing.assert_array_equal(rx.apps.smooth(labels).labels, labels)


def test_a_guide_keeps_a_thin_line():
    shares, line = np.tile(np.float32([0.7, 0.2, 0.1]), (*SHAPE, 1)), np.indices(SHAPE)[1] == 20
    shares[line] = 0.2, 0.7, 0.1
    assert not rx.apps.smooth(shares, strength=1).labels.any()
    np.testing.assert_array_equal(rx.apps.smooth(shares, strength=1, guide=line * 40.0).labels, line)


def test_known_pixels_stay_and_masked_ones_have_no_say():
    known, mask = np.zeros(SHAPE, int), np.indices(SHAPE)[0] < 30
    known[::7, ::7] = 10 * (1 + (TRUTH[::7, ::7] + 1) % 3)
    other = np.where(mask[..., None], SHARES, SHARES[..., ::-1])
    first, second = (rx.apps.smooth(s, known, mask=mask, classes=(10, 20, 30)) for s in (SHARES, other))
    np.testing.assert_array_equal(first.labels, second.labels)
    np.testing.assert_array_equal(first.labels[mask & (known > 0)], known[mask & (known > 0)])
    np.testing.assert_array_equal(first.labels == first.details["nodata"], ~mask)


def test_truth_and_init_are_in_class_values():
    values = np.array([30, 10, 20])
    result = rx.apps.smooth(SHARES, classes=values, truth=values[TRUTH])
    assert result.history["accuracy"][-1] == pytest.approx((result.labels == values[TRUTH]).mean())
    again = rx.apps.smooth(SHARES, classes=values, init=result.labels, max_rounds=0)
    np.testing.assert_array_equal(again.labels, result.labels)


def test_spacing_comes_from_the_file_and_spares_a_thick_slice(tmp_path):
    labels = np.zeros((5, 12, 14), np.uint8)
    labels[2] = 7
    tifffile.imwrite(tmp_path / "a.tif", labels, imagej=True, metadata={"axes": "ZYX", "spacing": 4.0})
    np.testing.assert_array_equal(rx.apps.smooth(tmp_path / "a.tif", strength=5).labels, labels)
    assert not rx.apps.smooth(tmp_path / "a.tif", strength=5, spacing=(1, 1, 1)).labels.any()


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (RNG.normal(size=(6, 6, 6)), {"kind": "logits", "axes": "YX"}, "one of Z, Y, X, C for each axis"),
        (RNG.normal(size=(4, 40, 40, 4)), {}, "ambiguous shape .* --axes ZYXC or --axes CZYX"),
        (RNG.integers(0, 150, SHAPE), {}, "--kind labels .* --kind scores"),
        (SHARES * np.nan, {"axes": "YXC"}, "every pixel is masked"),
        (SHARES, {"guide": np.zeros((5, 5))}, r"guide has shape \(5, 5\)"),
        (SHARES, {"known": np.full(SHAPE, 9)}, r"known\[0, 0\] is 9"),
        (SHARES, {"known": np.eye(*SHAPE, dtype=int)}, "fixes every pixel"),
        (SHARES, {"window": [(0, 9), (90, 99)]}, "window needs"),
        (SHARES, {"weights": [1]}, "weights does not apply"),
    ],
)
def test_bad_input_is_named(given, options, message):
    with pytest.raises(rx.InputError, match=message):
        rx.apps.smooth(given, **options)


def test_geotiff_window_on_two_ranks(tmp_path):
    scores, keys = np.moveaxis(SHARES, -1, 0).copy(), (1, 1, 0, 1, 3072, 0, 1, 32633)
    scores[:, 10:14, 20:30] = -9999
    tags = [(33550, "d", 3, (10, 20, 0)), (33922, "d", 6, (0, 0, 0, 500, 900, 0)), (34735, "H", 8, keys)]
    layout = {"tile": (16, 16), "compression": "zlib", "bigtiff": True, "planarconfig": "separate"}
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, scores, photometric="minisblack", extratags=[*tags, (42113, "s", 0, "-9999")], **layout)
    run = command("smooth", path, "--classes", "11,42,90", "--window", "4:44,6:", "--out", tmp_path / "run", "-n", 2)
    assert run.returncode == 0, run.stderr
    alone = rx.apps.smooth(scores[:, 4:44, 6:], classes=(11, 42, 90), nodata=-9999)
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["energy"] == alone.energy
    with tifffile.TiffFile(tmp_path / "run" / "labels.tif") as file:
        labels, stored = file.asarray(), file.pages.first.tags
        assert [stored.valueof(code) for code in (42113, 34735, 33922)] == ["-9999", keys, (0, 0, 0, 560, 820, 0)]
    np.testing.assert_array_equal(labels, alone.labels)
    np.testing.assert_array_equal(labels == -9999, scores[0, 4:44, 6:] == -9999)
    assert Image.open(tmp_path / "run" / "input.png").size == (50, 40)


@pytest.mark.parametrize("mode", ["P", "RGBA"])
def test_a_label_picture_keeps_its_colours_and_is_not_overwritten(tmp_path, mode):
    colors, numbers = np.uint8([[200, 0, 0], [0, 90, 0], [9, 9, 250], [0, 0, 0]]), NOISY.astype(np.uint8)
    numbers[:3] = 3
    picture = Image.fromarray(numbers)
    picture.putpalette(colors.tobytes())
    picture.info["transparency"] = 3
    picture.convert(mode).save(tmp_path / "labels.png")
    assert command("smooth", tmp_path / "labels.png", "--out", tmp_path / "run").returncode == 0
    written = Image.open(tmp_path / "run" / "labels.png")
    pixels = np.asarray(written.convert("RGBA"))
    assert written.mode == mode
    np.testing.assert_array_equal(pixels[..., 3] == 0, numbers == 3)
    assert (pixels[3:, :, :3] == colors[TRUTH[3:]]).all(axis=-1).mean() > 0.93
    refused = command("smooth", tmp_path / "labels.png", "--out", tmp_path)
    assert (refused.returncode, "would write over it" in refused.stderr) == (2, True)
