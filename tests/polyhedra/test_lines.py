"""Huffman-Clowes labeling, against known answers and a plain backtracking count."""

import itertools
import json
import math
import re

import numpy as np
import pytest

import relaxmpi as rx
from relaxmpi.apps.polyhedra import counting
from relaxmpi.apps.polyhedra.junctions import CATALOGUE, Junctions
from relaxmpi.apps.polyhedra.render import scene_of, view_of
from relaxmpi.apps.polyhedra.sweep import sweep

from support import command


def drawn(points, lines):
    vertices = {name: [int(x), int(y)] for name, x, y in re.findall(r"(\w)\((-?\d+),(-?\d+)\)", points)}
    return {"vertices": vertices, "edges": [list(line) for line in lines.split()]}


def joined(*placed):
    """From (drawing, scale, x, y) each."""
    vertices, edges = {}, []
    for number, (drawing, scale, x, y) in enumerate(placed):
        vertices |= {f"{n}{number}": [p[0] * scale + x, p[1] * scale + y] for n, p in drawing["vertices"].items()}
        edges += [[f"{a}{number}", f"{b}{number}"] for a, b in drawing["edges"]]
    return {"vertices": vertices, "edges": edges}


CUBE_POINTS = "A(0,0) B(4,0) C(6,2) D(6,6) E(2,6) F(0,4) G(4,4)"
TRIANGLE = drawn("A(0,0) B(4,0) C(0,4)", "AB BC CA")
CUBE = drawn(CUBE_POINTS, "AB BC CD DE EF FA GB GD GF")
L_BLOCK = drawn(
    "A(0,0) B(8,0) C(8,3) D(4,3) E(4,7) F(0,7) G(10,2) H(10,5) I(6,5) J(6,9) K(2,9)",
    "AB BC CD DE EF FA BG CH DI EJ FK GH HI IJ JK",
)
TWO_BLOCKS = drawn(
    CUBE_POINTS + "H(6,3) I(9,3) J(11,5) K(11,9) L(7,9) M(5,7) N(5,6) O(9,7)",
    "AB BC CH HD DN NE EF FA GB GD GF HI IJ JK KL LM MN OI OK OM",
)
IMPOSSIBLE_1 = drawn("A(4,5) B(1,4) C(2,0) D(3,4) E(0,0)", "AB AC BD BE CD CE DE")
IMPOSSIBLE_2 = drawn("A(5,5) B(2,1) C(0,0) D(1,2) E(0,2) F(3,5)", "AB AF BF CD CE CF DE")
REVERSED = str.maketrans("io<>", "oi><")


def marks_of(result):
    marks = {(line["from"], line["to"]): line["label"] for line in result.details["lines"]}
    return marks | {(b, a): mark.translate(REVERSED) for (a, b), mark in marks.items()}


def catalogue_entries(drawing):
    """For each junction, its entries as dicts from neighbours to what the junction calls the line."""
    entries = {}
    for name, (x, y) in drawing["vertices"].items():
        others = [a if b == name else b for a, b in drawing["edges"] if name in (a, b)]
        around = sorted((math.atan2(drawing["vertices"][o][1] - y, drawing["vertices"][o][0] - x), o) for o in others)
        gap, first = max(((around[k][0] - around[k - 1][0]) % math.tau, k) for k in range(len(around)))
        kind = "L" if len(around) == 2 else "T" if abs(gap - math.pi) < 1e-6 else "arrow" if gap > math.pi else "fork"
        order = [other for _, other in around[first:] + around[:first]]
        entries[name] = [dict(zip(order, entry, strict=True)) for entry in CATALOGUE[kind]]
    return entries


def plain_count(drawing):
    entries, labelings = catalogue_entries(drawing), [{}]
    while entries:
        name = max(entries, key=lambda name: sum(other not in entries for other in entries[name][0]))
        labelings = [
            chosen | {name: entry}
            for entry in entries.pop(name)
            for chosen in labelings
            if all(chosen[o][name] == mark.translate(REVERSED) for o, mark in entry.items() if o in chosen)
        ]
    return len(labelings)


def assert_is_labeling(drawing, result):
    marks = marks_of(result)
    for name, entries in catalogue_entries(drawing).items():
        assert {other: marks[name, other].translate(str.maketrans("><", "oi")) for other in entries[0]} in entries


def test_the_catalogue():
    assert [len(entries) for entries in CATALOGUE.values()] == [6, 3, 5, 4]
    up_to_rotation = {min(entry[k:] + entry[:k] for k in range(3)) for entry in CATALOGUE["fork"]}
    assert 6 + 3 + len(up_to_rotation) + 4 == 16
    assert sum(4 ** len(entries[0]) for entries in CATALOGUE.values()) == 208


@pytest.mark.parametrize(
    ("drawing", "labelings", "rounds", "left", "filtering"),
    [
        (TRIANGLE, 8, 0, 18, None),
        (CUBE, 4, 3, 16, None),
        (L_BLOCK, 4, 4, 22, None),
        (TWO_BLOCKS, 15, 3, 30, None),
        (IMPOSSIBLE_1, 0, 6, 0, "no"),
        (IMPOSSIBLE_2, 0, 2, 12, "unknown"),
    ],
)
def test_known_answers(drawing, labelings, rounds, left, filtering):
    result = rx.apps.lines(drawing)
    assert (result.details["solutions"], result.rounds, result.details["entries_left"]) == (labelings, rounds, left)
    assert (result.rule, result.verdict) == ("discrete", "yes" if labelings else "no")
    assert plain_count(drawing) == labelings
    if labelings:
        assert_is_labeling(drawing, result)
        assert result.problem.energy(result.labels) == result.energy == 0
    else:
        assert result.details["filtering_verdict"] == rx.apps.lines(drawing, count=False).verdict == filtering


@pytest.mark.parametrize(
    ("drawing", "around", "inner"),
    [
        (TRIANGLE, "ABC", ""),
        (CUBE, "ABCDEF", "GB+ GD+ GF+"),
        (L_BLOCK, "ABGHIJKF", "DI- BC+ CD+ DE+ EF+ CH+ EJ+"),
        (TWO_BLOCKS, "ABCHIJKLMNEF", "HD> DN> GB+ GD+ GF+ OI+ OK+ OM+"),
    ],
)
def test_known_answers_with_the_boundary_assumption(drawing, around, inner):
    result = rx.apps.lines(drawing, boundary=True)
    assert (result.details["solutions"], result.verdict) == (1, "yes")
    expected = dict.fromkeys(itertools.pairwise(around + around[0]), ">") | {(a, b): m for a, b, m in inner.split()}
    assert len(expected) == len(drawing["edges"])
    assert expected.items() <= marks_of(result).items()


@pytest.mark.parametrize("seed", range(12))
def test_rendered_scenes_can_be_labeled_and_are_counted_right(seed):
    drawing = scene_of("l-block", ["cube", "stairs", "prism5"][seed % 3], seed).drawing().to_dict() | {"straight": 1e-6}
    assert rx.apps.lines(drawing).details["solutions"] == plain_count(drawing)
    result = rx.apps.lines(drawing, boundary=True)
    assert result.verdict == "yes"
    assert_is_labeling(drawing, result)


def test_only_the_outermost_components_have_an_outline():
    nested = joined((TRIANGLE, 100, 0, 0), (CUBE, 10, 10, 10), (TRIANGLE, 1, 20, 20), (CUBE, 1, 15, 300))
    assert rx.apps.lines(nested, boundary=True).details["solutions"] == 1 * 4 * 8 * 4
    apart = joined((CUBE, 1, 0, 0), (CUBE, 1, 1, 10), (TRIANGLE, 1, 2, 20), (L_BLOCK, 1, -3, -20))
    assert rx.apps.lines(apart, boundary=True).details["solutions"] == 1


def test_large_counts_are_exact_or_else_given_as_logarithms(monkeypatch):
    drawing = joined(*[([CUBE, TWO_BLOCKS, CUBE, TRIANGLE][k % 4], 1, 20 * k, 0) for k in range(120)])
    result = rx.apps.lines(drawing)
    assert result.details["solutions"] == 4**60 * 15**30 * 8**30
    assert result.problem.energy(result.labels) == 0
    monkeypatch.setattr(counting, "_MOST_DIGITS", 50)
    details = rx.apps.lines(drawing).details
    assert details["solutions"] is None
    assert details["solutions_log10"] == pytest.approx(math.log10(result.details["solutions"]))
    assert rx.apps.lines(joined((CUBE, 1, 0, 0), (IMPOSSIBLE_2, 1, 9, 0))).verdict == "no"


def test_a_cut_off_filter_still_counts_right():
    assert rx.apps.lines(TWO_BLOCKS, max_rounds=1).details["solutions"] == 15


@pytest.mark.parametrize(
    ("points", "lines", "message"),
    [
        ("A(0,0) B(4,0) C(4,4) D(0,4) E(2,2)", "AB BC CD DA EA EB EC ED", r"junction E at \(2, 2\) has 4 lines"),
        ("A(0,0) B(4,0) C(0,4) D(9,9)", "AB BC CA BD", "junction D .* has 1 line,"),
        ("A(0,0) B(4,0) C(0,4) D(9,9)", "AB BC CA", "junction D .* has 0 lines"),
        ("A(0,0) B(4,0) C(0,4) D(2,0)", "AD DB BC CA", "junction D .* straight"),
        ("A(0,0) B(4,0) C(0,4) D(2,0)", "AB BC CA AD DC", "junction A .* overlap"),
        ("A(0,0) B(4,0) C(4,4) D(0,4)", "AC CB BD DA", "lines (A-C and B-D|B-D and A-C) cross"),
        ("A(0,0) B(4,0) C(0,4) D(2,2) E(5,3) F(3,5)", "AB BC CA DE EF FD", "junction D .* lies on line B-C"),
        ("A(0,0) B(4,0) C(0,4) D(4,0) E(9,0) F(9,5)", "AB BC CA DE EF FD", "junction B .* junction D .* one point"),
        ("A(0,0) B(4,0)", "AB BA", "listed twice"),
        ("A(0,0) B(4,0)", "AB BZ", r"edges\[1\] names 'Z'"),
        ("", "", "no lines"),
    ],
)
def test_drawings_outside_the_trihedral_world_are_refused(points, lines, message):
    with pytest.raises(rx.InputError, match=message):
        rx.apps.lines(drawn(points, lines))


def test_the_sweep_agrees_with_testing_every_pair():
    def side(a, b, c):
        return np.sign((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]))

    def meet(a, b, c, d):
        on = any(side(p, q, r) == 0 and min(p, q) <= r <= max(p, q) for p, q, r in ((a, b, c), (c, d, a)))
        return on or side(a, b, c) * side(a, b, d) < 0 > side(c, d, a) * side(c, d, b)

    rng, outcomes = np.random.default_rng(0), []
    while len(outcomes) < 300:
        corners = rng.integers(0, 8, (3, 1, 2)) + rng.integers(0, 5, (3, 3, 2))
        triangles = [list(map(tuple, triangle.tolist())) for triangle in corners]
        if all(side(*triangle) for triangle in triangles):
            pairs = itertools.product(*[list(itertools.permutations(range(3), 2))] * 2)
            touching = any(
                meet(one[a], one[b], other[c], other[d])
                for (a, b), (c, d) in pairs
                for one, other in itertools.combinations(triangles, 2)
            )
            edges = [(3 * t + k, 3 * t + (k + 1) % 3) for t in range(3) for k in range(3)]
            try:
                sweep(rx.apps.Drawing(corners.reshape(-1, 2).astype(float), np.array(edges)))
            except rx.InputError:
                assert touching
            else:
                assert not touching
            outcomes.append(touching)
    assert 30 < sum(outcomes) < 270


def test_a_t_with_decimal_coordinates_is_still_a_t():
    turn = np.array([[math.cos(0.3), math.sin(0.3)], [-math.sin(0.3), math.cos(0.3)]])
    vertices = {name: (point @ turn).round(3).tolist() for name, point in TWO_BLOCKS["vertices"].items()}
    assert Junctions.of(rx.apps.drawing_of(TWO_BLOCKS | {"vertices": vertices})).counts["T"] == 2


def test_a_picture_is_labeled():
    result = rx.apps.lines(view_of("cube", 1, size=200).picture(), boundary=True)
    assert sorted(line["label"].replace("<", ">") for line in result.details["lines"]) == [*"+++>>>>>>"]


def test_the_command(tmp_path):
    (tmp_path / "blocks.json").write_text(json.dumps(TWO_BLOCKS), encoding="utf-8-sig")
    done = command("lines", tmp_path / "blocks.json", "--out", tmp_path / "run")
    assert done.returncode == 0, done.stderr
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert (summary["solutions"], summary["verdict"], summary["rounds"]) == (15, "yes", 3)
    pictures = {str(path.relative_to(tmp_path / "run")) for path in (tmp_path / "run").rglob("*.png")}
    assert pictures == {"input.png", "answer.png", *(f"rounds/000{n}.png" for n in range(4))}
    labeled = json.loads((tmp_path / "run" / "labeled.json").read_text())
    assert labeled["labels"] == [line["label"] for line in summary["lines"]]


def test_a_saved_drawing_is_the_json_of_its_dict(tmp_path):
    vertices = {'a"%s': [0, 1e-7], "\u00e9\n": [1e22, 0.1], 3: [-2.5, 7]}
    drawing = rx.apps.Drawing.from_dict({"vertices": vertices, "edges": list(itertools.combinations(vertices, 2))})
    drawing.save(tmp_path / "saved.json", labels=["+"])
    assert (tmp_path / "saved.json").read_text() == json.dumps(drawing.to_dict() | {"labels": ["+"]}) + "\n"
