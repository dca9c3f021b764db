"""What release 0.1.0 stored opens whole, and its checkpoints resume to the bits of an unbroken run."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from stored import samples

import relaxmpi as rx
from relaxmpi.apps.polyhedra.database import load_index
from relaxmpi.apps.polyhedra.render import view_of
from relaxmpi.apps.texture_model import TextureModel
from relaxmpi.model.storage import content_digest
from relaxmpi.studies import sweeps

from support import assert_same_bits, command

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


@pytest.mark.parametrize("name", samples.problems())
def test_problem(name):
    loaded, made = rx.load(STORED / "problems" / name), samples.problems()[name]
    labels = np.arange(made.num_nodes) % made.num_labels
    assert content_digest(loaded) == content_digest(made)
    assert loaded.energy(labels) == made.energy(labels)
    assert (loaded.graph.node_names(), loaded.label_names) == (made.graph.node_names(), made.label_names)
    if name.startswith("generated"):
        np.testing.assert_array_equal(np.load(STORED / "problems" / name / "truth.npy"), made.truth)


def test_a_run_opens_goes_on_and_is_reported(copy):
    stored, problem = rx.load_result("run"), samples.problems()["costs-lattice"]
    assert_same_bits(stored, expected := rx.solve(problem, "trws", max_rounds=4, tol=None))
    np.testing.assert_array_equal(stored.messages, expected.messages)
    further = rx.solve(problem, "trws", max_rounds=5, tol=None, init=stored)
    assert_same_bits(further, unbroken := rx.solve(problem, "trws", **samples.FIXED))
    np.testing.assert_array_equal(further.history["energy"], unbroken.history["energy"])
    rx.write_report(["run"], "page.html")
    assert "trws" in Path("page.html").read_text()


@pytest.mark.parametrize("name", samples.paused_calls())
def test_checkpoint(copy, capsys, name):
    problem, rule, options = samples.paused_calls()[name]
    resumed, unbroken = rx.resume(f"paused/{name}", progress=lambda row: None), rx.solve(problem, rule, **options)
    assert "going on from round 2" in capsys.readouterr().err
    assert_same_bits(resumed, unbroken)
    for column in unbroken.history.keys() - {"seconds", "bytes", "messages"}:
        np.testing.assert_array_equal(resumed.history[column], unbroken.history[column], column)
    assert resumed.measurements.get("hardware") == unbroken.measurements.get("hardware")


def test_a_run_that_this_release_would_make_otherwise_is_repeated(copy, capsys):
    problem, rule, options = samples.paused_calls()["trws"]
    changed = problem.replace(unary=problem.unary[::-1])
    assert_same_bits(rx.resume("paused/trws", changed), rx.solve(changed, rule, **options))
    assert "that work is repeated" in capsys.readouterr().err


def test_checkpoint_of_a_command(copy):
    unbroken = rx.solve(samples.problems()["costs-graph"], "bp", **samples.FIXED)
    job = command("resume", "paused/command")
    assert job.returncode == 0, job.stderr
    resumed = rx.load_result("paused/command")
    np.testing.assert_array_equal(resumed.labels, unbroken.labels)
    np.testing.assert_array_equal(resumed.history["energy"], unbroken.history["energy"])


def test_a_study_is_reported_and_none_of_its_runs_is_made_again(copy, monkeypatch):
    rx.write_report(["study"], "page.html")
    assert Path("page.html").read_text().count("data:image") == 2
    with open("study/results.csv", newline="") as file:
        energies = [float(row["energy"]) for row in csv.DictReader(file)]
    monkeypatch.delattr(sweeps, "solve")
    assert [row["energy"] for row in rx.studies.sweep(samples.SWEEP, "study")] == energies


def test_texture_model():
    image, marks = samples.mosaic()
    labels = rx.apps.texture(image, model=TextureModel.load(STORED / "texture")).labels
    np.testing.assert_array_equal(labels[marks > 0], marks[marks > 0])


@pytest.mark.parametrize("name", samples.SOLIDS)
def test_index(name):
    index = load_index(STORED / "index")
    found = rx.apps.recognize(view_of(name, [0, 1]).drawing(), index).details["objects"]
    assert (index.objects, [each["name"] for each in found]) == (list(samples.SOLIDS), [name])
    for number, view in enumerate(index.views):
        assert index.votes(index.keys(view.drawing))[number] == 1
