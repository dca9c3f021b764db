"""Matching points and segments."""

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.apps.nearest import Tree
from relaxmpi.formats.items import read_items

from support import command, data

CORNERS = np.array([(0, 0), (120, 0), (120, 30), (50, 30), (50, 80), (0, 80)], float)
BRACKET = np.hstack([CORNERS, np.roll(CORNERS, -1, axis=0)])
SEEN = np.array(
    [
        (91, 250, 193, 311),
        (194, 311, 180, 335),
        (178, 336, 128, 306),
        (118, 302, 94, 343),
        (92, 345, 51, 319),
        (51, 318, 84, 260),
        (220, 200, 280, 170),
    ],
    float,
)


def moved(rows, turn, shift=0):
    return (np.ascontiguousarray(rows).view(complex) * turn + shift).view(float)


def scene_of(rows, clutter, rng):
    """Shuffled, turned and scaled, with the model index of each item."""
    rows = np.vstack([rows, rng.uniform(rows.min(axis=0), rows.max(axis=0), (clutter, rows.shape[1]))])
    order = rng.permutation(len(rows))
    return moved(rows[order], 3 * np.exp(7j * rng.random()), 4e6), np.where(order < len(rows) - clutter, order, -1)


def test_bracket_with_the_published_coefficients():
    (model, scene), pairs = (rows.view(complex) for rows in (BRACKET, SEEN)), np.transpose(np.triu_indices(7, 1))
    turns = np.diff(scene) / np.diff(model).T
    ratios, shifts = 1 / abs(turns), scene.mean(axis=1)[:, None] - turns / abs(turns) * model.mean(axis=1)
    weights = np.maximum(0, np.where(ratios <= 1, 2 * ratios - 1, 2 - ratios))
    first, second = pairs.T
    angles = np.angle(turns[first][:, :, None] / turns[second][:, None, :], deg=True)
    apart = shifts[first][:, :, None] - shifts[second][:, None, :]
    tables = np.maximum(0, 1 - (abs(angles) + abs(apart.real) + abs(apart.imag)) / 200)
    once, last = (rx.apps.match_graph(rx.Graph(pairs), weights, tables, rule="sum", max_rounds=r) for r in (1, 99))
    assert once.state[0] == pytest.approx([0.766687, 0, 0.023897, 0, 0, 0.108005, 0.101412], abs=1e-6)
    assert once.labels.tolist() == last.labels.tolist() == [0, 1, 2, 3, 4, 5, -1]


@pytest.mark.parametrize("scene", [SEEN, SEEN[:, [2, 3, 0, 1]], moved(SEEN, 1e-3j, 77)], ids=["as is", "back", "small"])
def test_bracket(scene):
    assert rx.apps.match(BRACKET, scene).labels.tolist() == [0, 1, 2, 3, 4, 5, -1]


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize(("count", "shown", "clutter"), [(12, 12, 0), (40, 30, 60), (300, 40, 5)])
def test_random_shapes(width, count, shown, clutter):
    rng = np.random.default_rng(count)
    model = rng.random((count, 2)).repeat(width // 2, axis=0).reshape(count, -1) + rng.normal(0, 0.03, (count, width))
    model = model[np.argsort(model[:, :2].max(axis=1))]
    scene, truth = scene_of(model[:shown] + rng.normal(0, 1e-3, (shown, width)), clutter, rng)
    result = rx.apps.match(model, scene)
    assert (result.labels == truth)[truth >= 0].all()
    assert (result.labels == truth).mean() > 0.95
    matrix = np.array(result.details["transform"])
    assert abs(model[truth[truth >= 0], :2] @ matrix[:, :2].T + matrix[:, 2] - scene[truth >= 0, :2]).max() < 0.03


def test_perspective_on_many_points():
    model = np.random.default_rng(0).random((600, 2))
    assert (rx.apps.match(model, model / (1 + 0.3 * model[:, :1])).labels == range(600)).mean() > 0.97


def test_points_on_a_line_and_a_few_segments():
    line = np.column_stack([[0, 1, 3, 7, 12, 20.0], np.zeros(6)])
    assert rx.apps.match(line, moved(line[::-1], 1j)).labels.tolist() == [5, 4, 3, 2, 1, 0]
    assert rx.apps.match(BRACKET, SEEN[[0, 1, 3, 6]]).labels.tolist() == [0, 1, 3, -1]


def test_an_absent_model_matches_nothing():
    model, scene = np.random.default_rng(0).random((2, 60, 2))
    assert (rx.apps.match(model, scene).labels == -1).all()


@pytest.mark.parametrize("scene", [np.zeros((1, 2)), np.zeros((50, 2)), np.arange(20.0).reshape(-1, 2)])
def test_degenerate_scenes_give_an_answer(scene):
    labels = rx.apps.match(CORNERS, scene).labels
    assert len(labels) == len(scene)
    assert len(set(labels[labels >= 0])) == (labels >= 0).sum() < len(CORNERS)


@pytest.mark.parametrize(("clutter", "least"), [(0, 0.95), (5, 0.85)])
def test_house(clutter, least):
    rng, right = np.random.default_rng(1), []
    model = read_items(data("matching/house1"))
    for frame in (11, 21, 41, 61, 81, 101):
        scene, truth = scene_of(read_items(data(f"matching/house{frame}")), clutter, rng)
        right += (rx.apps.match(model, scene).labels == truth)[truth >= 0].tolist()
    assert np.mean(right) >= least


@pytest.mark.parametrize(
    "text",
    [
        " 1.5e+000  2\r\n 3  -4\r\n 5 6\r\n",
        "Marks\n\nName;Y (px);X (px)\n-;px;px\nnose;2;1,500\near;-4;3\neye;6;5\n",
        "1,1.5,2\n2,3,-4\n3,5,6",
        "3\n1.5 2\n3 -4\n5 6\n",
    ],
)
def test_points_as_people_save_them(tmp_path, text):
    (tmp_path / "points").write_text(text, newline="")
    assert read_items(tmp_path / "points").tolist() == [[1.5, 2], [3, -4], [5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n3 NaN\n5 6\n", "line 2: the coordinate 'NaN'"),
        ("1 2\n3\n5 6\n", "line 2: expected 2 values"),
        ("1 2 7\n3 4 2\n5 6 9\n", "3 columns of numbers"),
        ("1 2 3 4\n", "the model holds points, but the scene holds segments"),
    ],
)
def test_bad_points_are_named(tmp_path, text, message):
    (tmp_path / "scene.txt").write_text(text)
    with pytest.raises(rx.InputError, match=message):
        rx.apps.match(CORNERS, tmp_path / "scene.txt")


@pytest.mark.parametrize("name", ["truth", "init"])
def test_model_indices_are_not_taken_for_places_among_the_candidates(name):
    with pytest.raises(rx.InputError, match=f"{name} labels do not apply"):
        rx.apps.match(CORNERS, CORNERS, **{name: np.arange(6)})


def test_command_on_two_ranks(tmp_path):
    np.save(tmp_path / "model.npy", BRACKET)
    np.savetxt(tmp_path / "scene.csv", SEEN[::-1], delimiter=",", header="x1,y1,x2,y2", comments="")
    run = command("match", tmp_path / "model.npy", tmp_path / "scene.csv", "--out", tmp_path / "run", "-n", 2)
    assert run.returncode == 0, run.stderr
    assert np.load(tmp_path / "run" / "labels.npy").tolist() == [-1, 5, 4, 3, 2, 1, 0]


@pytest.mark.parametrize("count", [1, 17, 33, 1500])
def test_tree_finds_the_nearest(count):
    points, queries = np.random.default_rng(count).normal(size=(2, count, 4)).round(1) * [1, 5, 0.1, 0]
    squares, found = Tree(points).query(queries, 9)
    everything = np.square(queries[:, None] - points).sum(axis=2)
    assert np.allclose(squares, np.sort(everything)[:, :9])
    assert np.allclose(squares, np.take_along_axis(everything, found, 1))
    assert np.diff(np.sort(found)).all()


def test_a_regular_pattern_keeps_the_pose_that_turns_least():
    grid = np.indices((7, 7)).reshape(2, -1).T.astype(float)
    assert rx.apps.match(grid, moved(grid, 2 + 0.2j)).labels.tolist() == list(range(49))
