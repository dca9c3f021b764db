"""Study folders, and the CSV files of the whole package."""

import csv
import json

import numpy as np
import pytest
from matplotlib.figure import Figure

from relaxmpi.model.sheets import from_cell, write_csv
from relaxmpi.report.study import Drawing, Lines, write_study

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "'=1", "\r=1"]
HARMLESS = ["Ann", "a,b", 'say "no"', "two\nlines", "'t Hooft", "-3", "007", "Zoë"]


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    numbers = [-1, -0.5, np.float32(-0.25), np.int8(-3), -np.inf, None, np.nan]
    write_csv(tmp_path / "a.csv", ["=title"], [FORMULAS, HARMLESS, numbers])
    titles, formulas, harmless, written = read(tmp_path / "a.csv")
    assert (titles, formulas, harmless) == (["'=title"], ["'" + text for text in FORMULAS], HARMLESS)
    assert written == ["-1", "-0.5", "-0.25", "-3", "-inf", "", ""]
    assert list(map(from_cell, formulas + harmless)) == FORMULAS + HARMLESS


def test_a_line_is_the_mean_and_its_band_the_range():
    rows = [{"bits": b, "rule": r, "score": b + s + (r == "b")} for r in "ab" for b in (8, 2) for s in (0, 1, 5)]
    axes = Figure().add_subplot()
    Lines("bits", "score", ["rule"]).draw(axes, [*rows, {"bits": 4, "rule": "a", "score": np.nan}])
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines == {"a": [[2, 4], [8, 10]], "b": [[2, 5], [8, 11]]}
    assert {tuple(p) for p in axes.collections[0].get_paths()[0].vertices} == {(2, 2), (2, 7), (8, 8), (8, 13)}


@pytest.mark.parametrize("settings", [[0, 0.01, 0.1], [4, None, "$\\bad{$"]])
def test_a_study_replaces_the_last_and_lists_its_files(tmp_path, settings):
    rows = [{"loss": setting, "a/b": 1.0 + place} for place, setting in enumerate(settings)]
    write_study(tmp_path, "sweep", "Old", rows, [Drawing("old", lambda axes: axes.plot([1]))])
    write_study(tmp_path, "sweep", "New", rows, [Lines("loss", "a/b", log_x=True), Lines("loss", "absent")], seeds=3)
    stored = json.loads((tmp_path / "study.json").read_text())
    assert (stored["format"], stored["title"], stored["seeds"], stored["plots"]) == (1, "New", 3, ["a-b-by-loss.png"])
    assert {path.name for path in tmp_path.iterdir()} == {"study.json", stored["table"], *stored["plots"]}
    assert [row[1] for row in read(tmp_path / stored["table"])] == ["a/b", "1.0", "2.0", "3.0"]
