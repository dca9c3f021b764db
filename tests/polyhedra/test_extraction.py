"""From pictures to drawings, in the renderer's style and in others."""

import runpy

import imageio.v3 as iio
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

import relaxmpi as rx
from relaxmpi.apps.polyhedra.render import Scene, scene_of, view_of
from relaxmpi.apps.polyhedra.solids import solid

from support import ROOT

PAINTER = runpy.run_path(ROOT / "scripts" / "polyhedra_styles.py")


def l_block(size):
    """Its faces are wide, and no two that meet are parallel."""
    turn = Rotation.from_euler("zyx", [10, 35, -30], degrees=True).as_matrix()
    return Scene([solid("l-block").moved(turn, 0.42 * size, size / 2)], size)


def assert_same_drawing(found, truth, scale=1, pixels=3):
    assert (len(found.points), len(found.edges)) == (len(truth.points), len(truth.edges))
    gaps = np.linalg.norm(found.points[:, None] - truth.points * scale, axis=2)
    ours, theirs = linear_sum_assignment(gaps)
    assert gaps[ours, theirs].max() < pixels
    assert set(map(frozenset, theirs[found.edges].tolist())) == set(map(frozenset, truth.edges.tolist()))


def test_the_renderer_is_seeded_and_hides_what_it_should():
    scene = scene_of("cube", "prism5", 7, size=256)
    assert np.array_equal(scene.picture(), scene_of("cube", "prism5", 7, size=256).picture())
    assert np.std(scene.picture() / 255 - scene.picture(0) / 255) == pytest.approx(0.02, rel=0.05)
    front, rear = (Scene([body], 256).picture(0) > 40 for body in scene.solids)
    assert 0.09 < (front & rear).sum() / rear.sum() < 0.26
    assert len(view_of("cube", 7).drawing().edges) == 9


def test_the_drawing_of_a_noisy_picture_is_exact():
    scene = scene_of("cube", "prism3", 15, size=320)  # no two faces that meet are equally grey
    found = rx.apps.drawing_of(scene.picture())
    assert_same_drawing(found, scene.drawing(), pixels=2)
    junctions = rx.apps.lines(found).details["junctions"]
    assert junctions == rx.apps.lines(scene.drawing()).details["junctions"]
    assert junctions["T"] >= 2


@pytest.mark.parametrize("style", PAINTER["STYLES"])
def test_other_styles(style):
    scene, settings = l_block(320), {"size": 320} | PAINTER["STYLES"][style]
    scale = settings["size"] / 320
    # With the first light, one face is as grey as part of the sloping background.
    found = rx.apps.drawing_of(PAINTER["painted"](scene, 2 if "slope" in settings else 1, **settings))
    assert_same_drawing(found, scene.drawing(), scale, pixels=5 * max(1, scale))


def test_pictures_as_people_save_them(tmp_path):
    scene = l_block(200)
    grey = scene.picture(0)
    ink = 255 - PAINTER["painted"](scene, background=1.0, size=200, width=2, shaded=False)
    pictures = {
        "deep.png": grey.astype(np.uint16) * 257,
        "faint.tif": grey.astype(np.float32) / 2000,
        "palette.gif": grey,
        "lines on nothing.png": np.dstack([0 * ink] * 3 + [ink]),
        "equally bright.png": np.dstack([grey, 255 - grey, np.full_like(grey, 128)]),
    }
    for name, pixels in pictures.items():
        iio.imwrite(tmp_path / name, pixels)
        assert_same_drawing(rx.apps.drawing_of(tmp_path / name), scene.drawing())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((4, 400)), "8 x 8"),
        (np.zeros((20, 20, 7)), "grey or colour"),
        (np.full((20, 20), np.nan), "NaN"),
        ({"vertices": {"A": [0, "x"]}, "edges": []}, "vertex A must be two finite numbers"),
        ({"vertices": []}, 'needs "vertices"'),
        ("absent.json", "absent.json"),
    ],
)
def test_bad_input_is_refused(given, message):
    with pytest.raises(rx.InputError, match=message):
        rx.apps.drawing_of(given)


def test_a_picture_with_too_many_edges_is_refused(monkeypatch):
    monkeypatch.setattr("relaxmpi.apps.polyhedra.extraction.MAX_SEGMENTS", 30)
    with pytest.raises(rx.InputError, match="no picture of plain faces"):
        rx.apps.drawing_of(np.random.default_rng(0).random((6, 6)).repeat(20, 0).repeat(20, 1))
