"""Pictures of drawings: plain, with their line labels, and with the objects found in them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.apps.polyhedra.drawing import Drawing, Mask, Points
from relaxmpi.apps.polyhedra.junctions import Junctions
from relaxmpi.apps.polyhedra.labeling import filtered_sets, line_marks
from relaxmpi.apps.region_pictures import font
from relaxmpi.formats.images import write_image
from relaxmpi.model.result import Result
from relaxmpi.solvers.network import Network
from relaxmpi.solvers.propagation import relax

_SIDE, _MARGIN, _FINE = 720, 44, 2  # pixels; drawn at `_FINE` times the size, as Pillow does not smooth lines
_MOST_MARKED, _MOST_NAMED = 240, 90  # lines
_MOST_REPLAYED, _FRAMES = 200_000, 12
_INK, _OPEN, _DEAD, _CONVEX, _CONCAVE = "#222222", "#9aa0a6", "#d62728", "#1565c0", "#e06c00"
_OBJECTS = ("#e6194b", "#0b84f3", "#12a150", "#f58231", "#a541d6", "#00a3a3")


class _Canvas:
    """White paper around some points, or a picture whose pixels are the drawing's units."""

    def __init__(self, points: Points, picture: NDArray[np.uint8] | None = None) -> None:
        from PIL import Image, ImageDraw

        if picture is None:
            low, extent = (points.min(0), np.ptp(points, axis=0)) if len(points) else (np.zeros(2), np.ones(2))
        else:
            low, extent = np.zeros(2), np.array(picture.shape[1::-1], float)
        margin = _MARGIN * (picture is None)
        self.scale = (_SIDE - 2 * margin) / (extent.max() or 1)
        self.corner = low + extent * [0, 1] + np.array([-margin, margin]) / self.scale
        size = tuple(_FINE * max(1, round(side * self.scale + 2 * margin)) for side in extent)
        paper = Image.new("RGB", size, "white") if picture is None else Image.fromarray(picture).resize(size)  # type: ignore[arg-type]
        self.image = paper.convert("RGB")
        self.pen = ImageDraw.Draw(self.image)

    def at(self, points: Points) -> Points:
        return np.asarray((points - self.corner) * [1, -1] * self.scale)

    def segments(self, drawing: Drawing) -> list[list[complex]]:
        """As Python's numbers, which are quicker than NumPy's one at a time."""
        return list((self.at(drawing.points) @ [1, 1j])[drawing.edges].tolist())

    def stroke(self, places: Sequence[complex], color: str, width: float = 2) -> None:
        self.pen.line([(_FINE * z.real, _FINE * z.imag) for z in places], color, round(width * _FINE), "curve")

    def disc(self, place: complex, radius: float, color: str) -> None:
        self.pen.ellipse(
            [_FINE * (axis + side * radius) for side in (-1, 1) for axis in (place.real, place.imag)], color
        )

    def text(self, place: Points, text: str, color: str, size: int, *, card: bool = False) -> None:
        text = " ".join(text.split())[:60]
        half = self.pen.textlength(text, font(size * _FINE)) / 2
        x = max(min(place[0] * _FINE, self.image.width - half), half)
        if card:
            y, high = place[1] * _FINE, 0.7 * size * _FINE
            self.pen.rounded_rectangle(
                (x - half - high / 2, y - high, x + half + high / 2, y + high), high / 2, "white", color
            )
        style = {"font": font(size * _FINE), "anchor": "mm", "stroke_width": 2 * _FINE, "stroke_fill": "white"}
        self.pen.text((x, place[1] * _FINE), text, color, **style)

    def lines(self, drawing: Drawing, color: str, width: float = 2) -> None:
        for ends in self.segments(drawing):
            self.stroke(ends, color, width)

    def names(self, drawing: Drawing, notes: Any = None) -> None:
        """Of the vertices of a small drawing, each away from its lines."""
        if len(drawing.edges) > _MOST_NAMED:
            return
        away = np.zeros_like(drawing.points)
        np.add.at(away, drawing.tails, drawing.vectors / drawing.lengths.repeat(2)[:, None] * [-1, 1])
        for vertex in range(len(drawing.points)):
            place = self.at(drawing.points[vertex]) + 17 * away[vertex] / max(np.hypot(*away[vertex]), 1e-9)
            self.text(place, drawing.name(vertex) + ("" if notes is None else f":{notes[vertex]}"), _INK, 13)

    def mark(self, ends: Sequence[complex], marks: str) -> None:
        color = {"+": _CONVEX, "-": _CONCAVE, ">": _INK, "<": _INK, "": _DEAD}.get(marks, _OPEN)
        self.stroke(ends, color)
        middle, length = (ends[0] + ends[1]) / 2, abs(ends[1] - ends[0])
        size, along = min(9, length / 4), (ends[1] - ends[0]) / max(length, 1e-9)
        for place, mark in enumerate(marks):
            centre = middle + along * min(2.2 * size, length / 5) * (place - (len(marks) - 1) / 2)
            small = size * (1 if len(marks) == 1 else 0.7)
            if mark in "<>":
                ahead = along * small * (1 if mark == ">" else -1)
                wing = 0.7j * ahead
                self.stroke([centre - ahead + wing, centre + ahead / 2, centre - ahead - wing], color)
                continue
            self.disc(centre, small * 1.15, "white")
            for arm in (0.75 * small, 0.75j * small)[: 1 + (mark == "+")]:
                self.stroke([centre - arm, centre + arm], color, 2.5)

    def save(self, path: Path) -> None:
        write_image(path, np.asarray(self.image.reduce(_FINE)))


def _window(drawing: Drawing) -> NDArray[np.int64]:
    """The lines to show: of a large drawing, those nearest its first."""
    if len(drawing.edges) <= _MOST_MARKED:
        return np.arange(len(drawing.edges))
    x, y = (axis.take(drawing.edges[:, 0]) + axis.take(drawing.edges[:, 1]) for axis in drawing.points.T)
    return np.sort(np.argpartition(np.maximum(abs(x - x[0]), abs(y - y[0])), _MOST_MARKED)[:_MOST_MARKED])


def _write_marked(path: Path, part: Drawing, marks: Sequence[str] | None, notes: Any = None) -> None:
    canvas = _Canvas(part.points)
    if marks is None:
        canvas.lines(part, _INK)
    for ends, possible in zip(canvas.segments(part), marks or (), strict=False):
        canvas.mark(ends, possible)
    canvas.names(part, notes)
    canvas.save(path)


def _rounds(result: Result) -> dict[int, Mask]:
    """The sets after some of the rounds. Only plain lockstep filtering can be run again here."""
    problem, options = result.problem, result.options
    assert problem is not None
    frames = {0: problem.unary, result.rounds: filtered_sets(result)}
    plain = result.rule == "discrete" and options["schedule"] == "lockstep" and not options.get("hardware")
    if plain and result.details.get("sound", True) and problem.num_nodes <= _MOST_REPLAYED and result.rounds:
        removed = relax(Network(problem), problem.unary, result.rounds)[0]
        chosen = np.geomspace(1, result.rounds, _FRAMES).round() if result.rounds > _FRAMES else range(result.rounds)
        frames |= {int(number): removed > number for number in chosen}
    return frames


def write_labeled(folder: Path, junctions: Junctions, result: Result, picture: Any) -> None:
    """input.png, answer.png and rounds/NNNN.png."""
    drawing, shown = junctions.drawing, _window(junctions.drawing)
    part, vertices = drawing.with_edges(drawing.edges[shown]), np.unique(drawing.edges[shown])
    if picture is None:
        _write_marked(folder / "input.png", part, None)
    else:
        write_image(folder / "input.png", picture)
    _write_marked(folder / "answer.png", part, line_marks(junctions, result, shown))
    (folder / "rounds").mkdir(exist_ok=True)
    for stale in (folder / "rounds").glob("[0-9][0-9][0-9][0-9]*.png"):
        stale.unlink()
    frames = _rounds(result) if result.rule == "discrete" else {}
    for number, sets in frames.items():
        marks = junctions.possible(sets, shown)
        _write_marked(folder / "rounds" / f"{number:04}.png", part, marks, sets[vertices].sum(1))
    result.details["rounds_caption"] = (
        "Each line shows the labels that both its ends still allow: grey for several, red for none. Each junction"
        " shows how many entries of the catalogue it has left."
    )
    if len(shown) < len(drawing.edges):
        result.details["rounds_caption"] += f" Only {len(shown)} of the {len(drawing.edges):,} lines are drawn."


def write_recognized(folder: Path, drawing: Drawing, objects: Sequence[dict[str, Any]], picture: Any) -> None:
    """input.png, answer.png and, for a picture, drawing.png."""
    from relaxmpi.apps.polyhedra.database import UNKNOWN

    canvas = _Canvas(drawing.points)
    canvas.lines(drawing, _INK)
    if picture is not None:
        write_image(folder / "input.png", picture)
        canvas.names(drawing)
    canvas.save(folder / ("input.png" if picture is None else "drawing.png"))
    canvas = _Canvas(drawing.points, picture)
    canvas.lines(drawing, _OPEN, 1)
    colors = [_OBJECTS[number % len(_OBJECTS)] for number in range(len(objects))]
    colors = ["#707070" if found["name"] == UNKNOWN else color for found, color in zip(objects, colors, strict=True)]
    for found, color in zip(objects, colors, strict=True):
        canvas.lines(Drawing.from_dict(found["drawing"]), color, 3 if len(objects) < 30 else 1)
    for found, color in zip(objects[:_MOST_NAMED], colors, strict=False):
        text = UNKNOWN if found["name"] == UNKNOWN else f"{found['name']} {found['score']:.2f}"
        canvas.text(canvas.at(np.array(found["centre"])), text, color, 24 if len(objects) < 10 else 12, card=True)
    canvas.save(folder / "answer.png")
