"""A study folder: one tidy table, line plots of it, and study.json."""

from __future__ import annotations

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from relaxmpi.formats.text import read_text
from relaxmpi.model.errors import InputError
from relaxmpi.model.sheets import from_cell, write_csv
from relaxmpi.model.storage import read_json, write_json
from relaxmpi.report.style import literal, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STUDY_FILE = "study.json"
Rows = Sequence[Mapping[str, Any]]


def _finite(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _words(name: str) -> str:
    return literal(name.replace("_", " "), 60)


@dataclass(frozen=True)
class Lines:
    """Column `y` against column `x`, a line for each combination of the columns `by`.

    Rows that share a point give their mean, in a band from the least to the most. A row without `x` or a finite `y`
    is left out. Unless every x is a finite number, they are evenly spaced. `ideal` gives a dashed line from x.
    """

    x: str
    y: str
    by: Sequence[str] = ()
    title: str = ""
    log_x: bool = False
    log_y: bool = False
    ideal: Callable[[float], float] | None = None
    hollow: str | None = None  # a column; the points where it is true are drawn hollow

    def shown(self, rows: Rows) -> Rows:
        return [row for row in rows if self.x in row and _finite(row.get(self.y))]

    def draw(self, axes: Axes, rows: Rows) -> None:
        rows = self.shown(rows)
        numeric = all(_finite(row[self.x]) and not isinstance(row[self.x], bool) for row in rows)
        names = [] if numeric else list(dict.fromkeys(str(row[self.x]) for row in rows))
        varying = [name for name in self.by if len({str(row.get(name)) for row in rows}) > 1]
        lines: dict[str, dict[float, list[Mapping[str, Any]]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            label = ", ".join(_setting(name, row.get(name)) for name in varying)
            lines[label][row[self.x] if numeric else names.index(str(row[self.x]))].append(row)
        for place, (label, points) in enumerate(lines.items()):
            self._line(axes, dict(sorted(points.items())), label, place)
        places = sorted({x for points in lines.values() for x in points})
        if self.ideal is not None and numeric:
            axes.plot(places, list(map(self.ideal, places)), "--", color="gray", linewidth=1, label="ideal", zorder=1)
        if self.hollow and any(row.get(self.hollow) for row in rows):
            axes.plot([], [], "o", color="gray", markerfacecolor="white", label=_words(self.hollow))
        self._scales(axes, places, names, [row[self.y] for row in rows])
        if axes.get_legend_handles_labels()[0]:
            axes.legend(**({"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": 7} if len(lines) > 5 else {}))

    def _line(self, axes: Axes, points: dict[float, list[Mapping[str, Any]]], label: str, place: int) -> None:
        values = [[row[self.y] for row in rows] for rows in points.values()]
        xs, means = np.array(list(points), float), np.array([np.mean(ys) for ys in values])
        color, marker = f"C{place % 12}", "osD^v"[place // 12 % 5] * (len(xs) <= 40)
        axes.plot(xs, means, color=color, label=literal(label, 60), marker=marker, markersize=4.5)
        axes.fill_between(xs, list(map(min, values)), list(map(max, values)), color=color, alpha=0.18, linewidth=0)
        if self.hollow:
            marked = np.array([any(row.get(self.hollow) for row in rows) for rows in points.values()])
            axes.plot(xs[marked], means[marked], "o", color=color, markerfacecolor="white", markersize=5)

    def _scales(self, axes: Axes, places: list[float], names: list[str], values: list[float]) -> None:
        if names:
            slanted: dict[str, Any] = {"rotation": 25, "ha": "right"} if sum(map(len, names)) > 50 else {}
            axes.set_xticks(range(len(names)), [literal(name, 24) for name in names], **slanted)
        elif self.log_x and places and places[-1] > 0:
            least = min(x for x in places if x > 0)
            axes.set_xscale(**({"value": "log"} if places[0] > 0 else {"value": "symlog", "linthresh": least}))
        if not names and 0 < len(places) <= 9 and (self.log_x or all(np.diff(places) * 12 >= np.ptp(places))):
            axes.set_xticks(places, [f"{x:g}" for x in places])
            axes.set_xticks([], minor=True)
        if self.log_y and any(value > 0 for value in values):
            axes.set_yscale("log", nonpositive="mask")
        axes.set(title=literal(self.title, 70), xlabel=_words(self.x), ylabel=_words(self.y))
        axes.grid(alpha=0.25)


def _setting(name: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{name.replace('_', ' ')} {value}"


@dataclass(frozen=True)
class Drawing:
    """Any other plot: `draw` is given Matplotlib axes."""

    name: str
    draw: Callable[[Axes], None]


def _value(cell: str) -> Any:
    if cell in ("", "True", "False"):
        return cell == "True" if cell else None
    if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", cell):
        return int(cell)
    return float(cell) if re.fullmatch(r"-?([0-9]+\.[0-9]+|[0-9](\.[0-9]+)?e[-+][0-9]+|inf)", cell) else from_cell(cell)


def read_study(folder: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """study.json, and the table's rows."""
    stored = read_json(folder / STUDY_FILE)
    path = folder / Path(stored["table"]).name
    text = read_text(path)
    try:
        columns, *rows = [*filter(None, csv.reader(io.StringIO(text)))] or [[]]
        return stored, [dict(zip(map(from_cell, columns), map(_value, row), strict=True)) for row in rows]
    except (csv.Error, ValueError):
        raise InputError(f"{path}: its rows differ in length, so it is not the table that the study wrote") from None


def check_no_study(folder: Path, force: bool) -> None:
    if (folder / STUDY_FILE).exists() and not force:
        raise InputError(
            f"{folder} already holds a finished study: choose another folder, or overwrite it with --force"
        )
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, but a study needs a folder")


def write_study(
    folder: Path,
    kind: str,
    title: str,
    rows: Rows,
    plots: Sequence[Lines | Drawing] = (),
    *,
    table: str = "results.csv",
    **details: Any,
) -> None:
    """On one rank. Replaces an earlier study. `details` go into study.json, which is written last, and on the page."""
    from matplotlib.figure import Figure

    folder.mkdir(parents=True, exist_ok=True)
    if (folder / STUDY_FILE).exists():
        stale = [Path(name).name for name in read_json(folder / STUDY_FILE).get("plots", ())]
        for name in (STUDY_FILE, *stale):
            (folder / name).unlink(missing_ok=True)
    columns = list(dict.fromkeys(name for row in rows for name in row))
    write_csv(folder / table, columns, (map(row.get, columns) for row in rows))
    files: list[str] = []
    for plot in plots:
        if isinstance(plot, Lines) and not plot.shown(rows):
            continue
        stem = re.sub(r"\W+", "-", f"{plot.y}-by-{plot.x}" if isinstance(plot, Lines) else plot.name)[:100]
        files.append(f"{stem}-{len(files) + 1}.png" if f"{stem}.png" in files else f"{stem}.png")
        with style():
            figure = Figure((5.6, 3.6), layout="constrained")
            axes = figure.add_subplot()
            if isinstance(plot, Lines):
                plot.draw(axes, rows)
            else:
                plot.draw(axes)
            figure.savefig(folder / files[-1], dpi=160)
    write_json(folder / STUDY_FILE, {"kind": kind, "title": title, "table": table, "plots": files, **details})
