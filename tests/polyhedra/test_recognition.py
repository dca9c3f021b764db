"""The index, and recognition from drawings and pictures."""

import json
import runpy
from collections import Counter

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.apps.polyhedra.cleanup import clusters, components, core, detached, fused, readings, stems
from relaxmpi.apps.polyhedra.database import Index
from relaxmpi.apps.polyhedra.render import Scene, scene_of, view_of
from relaxmpi.apps.polyhedra.solids import random_solid

from support import ROOT, command, mpirun

KNOWN = ["cube", "prism3", "prism5", "prism8", "l-block", "t-block"]


def views_of(names, count):
    return {name: [view_of(name, [0, n]).drawing() for n in range(count)] for name in names}


def names_in(scene, index, **options):
    return sorted(found["name"] for found in rx.apps.recognize(scene, index, **options).details["objects"])


def well_posed(make, count):
    """The first scenes in which no face is seen nearly edge-on."""
    scenes = filter(lambda scene: all(scene.well_posed), map(make, range(1000)))
    return [next(scenes) for _ in range(count)]


def with_whole_bars(drawing):
    """Each stem just stops on its bar."""
    darts = stems(drawing, 1e-6)
    assert len(darts) >= 2
    return fused(detached(drawing, darts))


@pytest.fixture(scope="module")
def index():
    return rx.apps.index(views_of(KNOWN, 20))


def test_the_papers_steps_part_two_blocks():
    """A dangling line goes, a straight vertex is fused, and the Ts give a whole cube and the rest of another."""
    points = [(0, 0), (4, 0), (6, 2), (6, 6), (2, 6), (0, 4), (4, 4), (6, 3), (9, 3), (11, 5), (11, 9), (7, 9), (5, 7)]
    vertices = dict(zip("ABCDEFGHIJKLMNOPQ", [*points, (5, 6), (9, 7), (2, 0), (-3, -1)], strict=True))
    lines = "AP PB AQ BC CH HD DN NE EF FA GB GD GF HI IJ JK KL LM MN OI OK OM"
    edges = list(map(list, lines.split()))
    (cluster,) = clusters(rx.apps.drawing_of({"vertices": vertices, "edges": edges}))
    graphs = [core(part) for part in components(next(readings(cluster)))]
    assert [("".join(graph.names), len(graph.edges)) for graph in graphs] == [("ABCDEFG", 9), ("IJKLMO", 7)]


def test_views_that_one_can_turn_into_each_other_are_merged(index):
    counts = Counter(view.object for view in index.views)
    assert (counts["cube"], counts["prism3"], counts["prism5"], counts["prism8"]) == (1, 2, 2, 1)
    assert sum(len(view.sources) for view in index.views) == 20 * len(KNOWN)


def test_votes_equal_plain_counting():
    index = Index()
    entries = [index.entry(str(seed), "0", view_of(random_solid(seed, 6), seed).drawing()) for seed in range(24)]
    index.add(entries[:9])
    index.add(entries[9:])
    stored = [[Counter(keys.tolist()) for keys in index.keys(view.drawing)] for view in index.views]
    for entry in entries[::3]:
        query = [Counter(keys.tolist()) for keys in entry.keys]
        dice = [
            np.mean([2 * (q & v).total() / (q.total() + v.total()) for q, v in zip(query[:2], own[:2], strict=True)])
            for own in stored
        ]
        np.testing.assert_allclose(index.votes(entry.keys), dice)
        hits = [sum(count for key, count in query[2].items() if key in own[2]) for own in stored]
        assert index.votes(entry.keys, "coefficient").tolist() == hits
        assert dice[index.views.index(entry.view)] == 1


@pytest.mark.parametrize("mode", ["tuple", "coefficient"])
@pytest.mark.parametrize("name", KNOWN)
def test_new_poses_are_named(index, name, mode):
    for scene in well_posed(lambda seed: view_of(name, [1, seed]), 2):
        assert names_in(scene.drawing(), index, mode=mode, candidates=8) == [name]


def test_correspondences_carry_one_view_onto_the_other():
    """The renderer names a vertex alike in every view."""
    body = random_solid(5, 8)
    stored = view_of(body, 0).solids[0]
    turn = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]) @ [
        [1, 0, 0],
        [0, np.cos(0.02), -np.sin(0.02)],
        [0, np.sin(0.02), np.cos(0.02)],
    ]
    drawings = [Scene([posed]).drawing() for posed in (stored, stored.moved(turn, 0.5, 7))]
    (found,) = rx.apps.recognize(drawings[1], rx.apps.index({"rock": drawings[:1]})).details["objects"]
    assert (found["name"], found["matched"]) == ("rock", 1)
    assert found["correspondences"] == {name: name for name in drawings[1].names}


@pytest.mark.parametrize(("front", "rear"), [("l-block", "prism5"), ("cube", "t-block"), ("prism3", "prism8")])
def test_scenes_of_two_solids(index, front, rear):
    (scene,) = well_posed(lambda seed: scene_of(front, rear, [2, seed]), 1)
    drawing = scene.drawing().to_dict()
    rounded = {
        "vertices": {name: np.round(at).tolist() for name, at in drawing["vertices"].items()},
        "edges": drawing["edges"],
    }
    for given in (drawing, rounded, with_whole_bars(scene.drawing()), scene.picture()):
        assert names_in(given, index) == sorted([front, rear])


@pytest.mark.parametrize("name", ["prism6", "prism7", "frustum", "octahedron", "dodecahedron", "stairs", "chevron"])
def test_other_solids_are_unknown(index, name):
    for scene in well_posed(lambda seed: view_of(name, [3, seed]), 2):
        assert names_in(scene.drawing(), index) == ["unknown"]


def test_ties_are_ties():
    """A cut cube seen from behind is a cube."""
    index = rx.apps.index(views_of(["cube", "cut-cube"], 30))
    (found,) = rx.apps.recognize(view_of("cube", 1).drawing(), index).details["objects"]
    assert (found["name"], found["ties"]) == ("cube or cut-cube", ["cube", "cut-cube"])
    showing = (view_of("cut-cube", seed).drawing() for seed in range(50))
    assert names_in(next(drawing for drawing in showing if len(drawing.edges) == 12), index) == ["cut-cube"]


def test_an_empty_scene_has_no_objects(index):
    assert names_in(np.full((64, 64), 0.5), index) == names_in({"vertices": {}, "edges": []}, index) == []


def test_objects_are_added_without_losing_any(tmp_path):
    first = rx.apps.index(views_of(["cube", "prism5"], 5), tmp_path / "index")
    for _ in range(2):
        rx.apps.index(views_of(["l-block"], 8), tmp_path / "index")
    with pytest.raises(rx.InputError, match=r"empty has no picture or \.json"):
        rx.apps.index({"prism3": [view_of("prism3").drawing()], "empty": []}, tmp_path / "index")
    with pytest.raises(rx.InputError, match="cannot change"):
        rx.apps.index(views_of(["cube"], 1), tmp_path / "index", radius=3)
    both = rx.apps.load_index(tmp_path / "index")
    assert both.objects == ["cube", "l-block", "prism5"]
    assert [view.sources for view in both.views[: len(first.views)]] == [view.sources for view in first.views]
    assert sum(len(view.sources) for view in both.views) == 18
    for name in both.objects:
        assert names_in(view_of(name, [0, 1]).drawing(), tmp_path / "index") == [name]


def test_bad_indexes_are_refused(tmp_path, index):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(rx.InputError, match="not overwritten"):
        rx.apps.index(views_of(["cube"], 1), tmp_path)
    with pytest.raises(rx.InputError, match="is not an index"):
        rx.apps.load_index(tmp_path)
    index.save(tmp_path / "index")
    np.save(tmp_path / "index" / "edges.npy", np.load(tmp_path / "index" / "edges.npy") + 1000)
    with pytest.raises(rx.InputError, match="not a whole index"):
        rx.apps.load_index(tmp_path / "index")


def test_the_example_and_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["polyhedra.py", str(tmp_path)])
    runpy.run_path(ROOT / "scripts" / "examples" / "polyhedra.py")
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("l-block: score", "prism5: score", "1 labeling"))
    for picture in {*(tmp_path / "views").glob("*/[4-9].png"), *(tmp_path / "views").glob("prism3/*")}:
        picture.unlink()
    view_of("prism3").drawing().save(tmp_path / "views" / "prism3" / "only.JSON")
    done = command("index", tmp_path / "views", "--out", tmp_path / "index", "--json")
    assert json.loads(done.stdout)["views_given"] == 19, done.stderr
    done = command("recognize", tmp_path / "scene.png", "--index", tmp_path / "index", "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    objects = json.loads((tmp_path / "run" / "summary.json").read_text())["objects"]
    assert sorted((found["name"], found["score"] > 0.9) for found in objects) == [("l-block", True), ("prism5", True)]
    assert {path.name for path in (tmp_path / "run").glob("*.png")} >= {"input.png", "drawing.png", "answer.png"}


def everything(comm=None):
    index = rx.apps.index(views_of(["cube", "prism5", "l-block"], 7), comm=comm)
    drawing = scene_of("l-block", "prism5", 4).drawing()
    found, labeled = rx.apps.recognize(drawing, index, comm=comm), rx.apps.lines(drawing, comm=comm)
    shown = [{key: value for key, value in result.details.items() if key != "serial"} for result in (found, labeled)]
    return [view.sources for view in index.views], shown, found.labels.tolist(), labeled.labels.tolist(), labeled.rounds


def test_the_same_results_on_1_to_4_ranks():
    done = mpirun(4, __file__, PYTHONPATH=f"{ROOT}:{ROOT / 'tests'}")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [json.dumps(everything())] * 3


if __name__ == "__main__":
    from mpi4py import MPI

    for size in (4, 3, 2):
        comm = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank < size)
        if MPI.COMM_WORLD.rank < size:
            answers = comm.gather(json.dumps(everything(comm)))
            if comm.rank == 0:
                assert len(set(answers)) == 1
                print(answers[0])
