"""The Middlebury models, whose energies are published."""

import imageio.v3 as iio
import numpy as np
import pytest

import relaxmpi as rx

from support import command, data


def picture(name):
    return iio.imread(data(f"stereo/{name}.png"))


def tsukuba():
    return rx.apps.stereo_problem(picture("tsukuba-imL"), picture("tsukuba-imR"), 16)


def venus():
    """Its costs square each channel's difference, so they are built from one grey pair per channel."""
    left, right = picture("venus-imL"), picture("venus-imR")
    channels = [rx.apps.stereo_problem(left[..., c], right[..., c], 20).unary.astype(int) // 3 for c in range(3)]
    unary = np.minimum(sum(channel**2 for channel in channels), 256)
    return rx.Problem.from_costs(rx.Lattice(left.shape[:2]), unary, rx.TruncatedQuadratic(50, 7))


@pytest.mark.parametrize(
    ("model", "scale", "zeros", "least", "reference"),
    [(tsukuba, 16, 5046306, 369218, 369252), (venus, 8, 19156133, 3047930, 3048387)],
)
def test_listed_energies_and_trws(model, scale, zeros, least, reference):
    problem, labels = model(), np.atleast_3d(picture(f"{model.__name__}-reference"))[..., 0] // scale
    assert (problem.energy(0 * labels), problem.energy(labels)) == (zeros, reference)
    result = rx.solve(problem, "trws")
    assert 0.999 * least <= result.lower_bound <= reference
    assert least <= result.energy == problem.energy(result.labels) <= 1.001 * least


def test_a_shifted_texture_is_found_in_grey_and_in_sixteen_bits():
    right = np.random.default_rng(0).integers(0, 256, (20, 60)).astype(np.uint8)
    left = np.roll(right, 3, axis=1)
    result = rx.apps.stereo(left, right, 8, rule="trws")
    assert (result.labels[:, 4:] == 3).all()
    assert rx.apps.stereo(left * np.uint16(257), right * np.uint16(257), 8, rule="trws").energy == result.energy


def test_a_real_pair_with_one_highlight_through_the_command(tmp_path):
    right = np.random.default_rng(0).random((20, 60, 3))
    left = np.roll(right, 3, axis=1)
    left[0, 0] = 1.05
    np.save(tmp_path / "left.npy", left)
    np.save(tmp_path / "right.npy", right)
    arguments = tmp_path / "left.npy", tmp_path / "right.npy", "--disparities", 8, "--rule", "trws"
    done = command("stereo", *arguments, "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    assert (np.load(tmp_path / "run" / "labels.npy")[:, 4:] == 3).all()
    assert abs(iio.imread(tmp_path / "run" / "input.png") / 255 - left / 1.05).max() < 0.01


def test_twelve_bit_data_keep_their_contrast():
    pair = np.random.default_rng(0).integers(0, 256, (2, 6, 9), np.uint8)
    wide = np.rint(pair * (4095 / 255)).astype(np.uint16)
    np.testing.assert_array_equal(rx.apps.stereo_problem(*wide, 3).unary, rx.apps.stereo_problem(*pair, 3).unary)
