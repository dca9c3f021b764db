"""The run folder and exit status of the solving commands."""

import json

import imageio.v3 as iio
import numpy as np
import pytest

import relaxmpi as rx

from support import command


@pytest.fixture
def pair(tmp_path):
    right = np.random.default_rng(0).integers(0, 256, (24, 40, 3)).astype(np.uint8)
    iio.imwrite(tmp_path / "left.png", np.roll(right, 2, axis=1))
    iio.imwrite(tmp_path / "right.png", right)
    return ["stereo", tmp_path / "left.png", tmp_path / "right.png", "--disparities", 5]


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_stereo_then_solve_goes_on_from_its_folder(pair, tmp_path):
    first, second, fixed = (
        tmp_path / "first",
        tmp_path / "second",
        ["--rule", "trws", "--tol", "none", "--max-rounds", 2],
    )
    assert command(*pair, "--out", first, "--save-problem", "--state", "-n", 2, *fixed).returncode == 0
    assert iio.imread(first / "disparity.png").shape == (24, 40, 3)
    done = command("solve", first / "problem", "--out", second, "--init", first, "-n", 3, "--no-gather", *fixed)
    assert done.returncode == 0, done.stderr
    expected = rx.solve(rx.load(first / "problem"), "trws", max_rounds=4, tol=None)
    np.testing.assert_array_equal(np.load(second / "labels.npy"), expected.labels)
    found = [summary(second)[key] for key in ("format", "ranks", "rounds", "energy", "lower_bound")]
    assert found == [1, 3, 4, expected.energy, expected.lower_bound]
    assert len((second / "history.csv").read_text().splitlines()) == 6


def test_a_finished_run_is_kept_unless_forced(pair, tmp_path):
    line = [*pair, "--out", tmp_path / "run", "--rule", "icm"]
    assert command(*line).returncode == 0
    assert (command(*line, "--seed", 5).returncode, summary(tmp_path / "run")["options"]["seed"]) == (2, 0)
    assert (command(*line, "--seed", 5, "--force").returncode, summary(tmp_path / "run")["options"]["seed"]) == (0, 5)


@pytest.mark.parametrize("ranks", [1, 2])
def test_bad_input_gives_status_two_and_one_line(pair, tmp_path, ranks):
    (tmp_path / "left.png").write_text("no picture")
    done = command(*pair, "--out", tmp_path / "run", "-n", ranks)
    assert (done.returncode, done.stderr) == (2, f"relaxmpi: error: {tmp_path / 'left.png'}: not a readable picture\n")


def test_demo(tmp_path):
    done = command("demo", "--out", tmp_path, "--max-rounds", 8)
    assert done.returncode == 0, done.stderr
    found = summary(tmp_path)
    assert found["ranks"] == 2
    assert found["lower_bound"] < found["energy"]
    assert found["share_of_errors_over_2"] < 0.25
