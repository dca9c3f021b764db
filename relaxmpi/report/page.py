"""One HTML page, with nothing outside it, for run folders and study folders."""

from __future__ import annotations

import base64
import csv
import io
import itertools
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from relaxmpi.formats.text import lines_of, read_text
from relaxmpi.model.errors import InputError
from relaxmpi.model.result import SUMMARY_FILE, Result, load_result
from relaxmpi.model.storage import PROBLEM_FILE, load_problem, read_json
from relaxmpi.report import plots
from relaxmpi.report.facts import Table, command_line, facts, gap, in_words, phase_seconds, table_of, title
from relaxmpi.report.panels import Panel, Panels
from relaxmpi.report.study import STUDY_FILE
from relaxmpi.report.style import style
from relaxmpi.report.views import SIDE

PAGE = "report.html"
_INPUTS = ("input", "left", "right", "guide", "model", "scene")
_MOST_PICTURES = 12
_MOST_ROWS = 500
Part = dict[str, Any]


def render(template: str, **values: Any) -> str:
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("relaxmpi.report")
    return Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(template).render(values)


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def embedded(panel: Panel, photograph: bool = False) -> Part:
    from PIL import Image

    image, content = Image.fromarray(panel.pixels), io.BytesIO()
    kind = "jpeg" if photograph else "png"
    if not photograph and image.getcolors(256):
        image = image.quantize(256)
    image.save(content, kind, quality=88)
    sharp = max(image.size) < 300
    return vars(panel) | {"source": _address(kind, content.getvalue()), "sharp": sharp}


def _stored_picture(path: Path, side: int = SIDE) -> Part | None:
    from PIL import Image

    try:
        with Image.open(path) as image:
            if image.mode.startswith(("I", "F")):
                values = np.asarray(image, np.float32)
                shown = Image.fromarray((values * (255 / max(values.max(), 1))).astype(np.uint8)).convert("RGB")
            else:
                shown = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert(
                    "RGB"
                )
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    size, flat = shown.size, shown.getcolors(4096) is not None
    shown.thumbnail((side, side), Image.Resampling.NEAREST if flat and side == SIDE else Image.Resampling.LANCZOS)
    note = f"reduced from {size[0]} x {size[1]}" * (shown.size != size and side == SIDE)
    return embedded(Panel(title(path.stem).capitalize(), np.asarray(shown), note), not flat)


def _chart(name: str, draw: Callable[[Any], None]) -> Part:
    from matplotlib.figure import Figure

    content = io.BytesIO()
    with style():
        figure = Figure((5.2, 3.2), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return {"title": name, "source": _address("svg+xml", content.getvalue())}


def _histories(runs: plots.Runs) -> list[Part]:
    return [_chart(title(name), partial(plots.draw_history, runs=runs, name=name)) for name in plots.charted(runs)[:6]]


def _input_and_answer(folder: Path, panels: Panels) -> list[Part]:
    """The application's own pictures, and where it left none, pictures of the labels."""
    paths = sorted(folder.glob("*.png"), key=lambda path: (path.stem not in _INPUTS, path.stem != "answer", path.name))
    stored = {path.stem: picture for path in paths[:_MOST_PICTURES] if (picture := _stored_picture(path))}
    inputs = [picture for name, picture in stored.items() if name in _INPUTS]
    answers = [picture for name, picture in stored.items() if name not in _INPUTS and name != "labels"]
    if not inputs and (given := panels.input()):
        inputs = [embedded(given)]
    if not answers and (answer := panels.answer()):
        answers = [embedded(answer)]
    return inputs + answers


def _tables(values: dict[str, Any]) -> dict[str, Table]:
    return {title(name).capitalize(): table_of(value) for name, value in values.items() if isinstance(value, dict)}


def _headline(result: Result) -> Table:
    share = gap(result)
    shown = {
        "verdict": result.verdict,
        "energy": f"{result.energy:,.8g}",
        "lower bound": None if result.lower_bound is None else f"{result.lower_bound:,.8g}",
        "gap": None if share is None else f"{share:.3%}",
        "rounds": f"{result.rounds:,}",
        "ranks": f"{result.ranks:,}",
    }
    return table_of(shown)


def _run(folder: Path, result: Result) -> Part:
    measured, panels = result.measurements, Panels(result, plots.sample_of(result, folder))
    frames, caption = panels.rounds()
    by_rank, partition = plots.seconds_by_rank(result), panels.partition()
    nodes = [rank["nodes"] for rank in measured.get("by_rank", ())]
    versions = read_json(folder / SUMMARY_FILE).get("versions", {})
    others = {name: value for name, value in measured.items() if name not in ("time", "locality", "ullman")}
    return {
        "name": folder.resolve().name,
        "result": result,
        "panels": panels,
        "headline": _headline(result),
        "facts": facts(result),
        "pictures": _input_and_answer(folder, panels),
        "frames": list(map(embedded, frames)),
        "caption": caption,
        "histories": _histories({"": result}),
        "partition": partition and embedded(partition),
        "shares": table_of({"partition": result.options.get("partition"), "nodes by rank": nodes}),
        "traffic": result.ranks > 1 and by_rank and _chart("traffic", partial(plots.draw_traffic, result=result)),
        "phases": by_rank and _chart("time by phase", partial(plots.draw_phases, bars=by_rank)),
        "times": {
            name: (
                f"{seconds:.3f}",
                measured["time"][name].get("slowest_rank"),
                in_words(measured["time"][name].get("imbalance")),
            )
            for name, seconds in phase_seconds(result).items()
        },
        "ullman": table_of(measured.get("ullman") or {}),
        "locality": table_of(measured.get("locality") or {}),
        "command": command_line(result),
        "more": _tables(result.details | others | {"options": result.options, "versions": versions}),
    }


def _comparison(runs: list[Part]) -> Part:
    results = {run["name"]: run["result"] for run in runs}
    options = [table_of(result.options) for result in results.values()]
    differing = [name for name in dict.fromkeys(itertools.chain(*options)) if len({o.get(name) for o in options}) > 1]
    columns = [
        run["facts"] | {name: option.get(name, "") for name in differing}
        for run, option in zip(runs, options, strict=True)
    ]
    bars = {name: phase_seconds(result) for name, result in results.items()}
    answers = ((run["name"], run["panels"].answer()) for run in runs)
    return {
        "rows": {
            name: [column.get(name, "") for column in columns] for name in dict.fromkeys(itertools.chain(*columns))
        },
        "pictures": [embedded(answer) | {"title": name} for name, answer in answers if answer],
        "charts": [*_histories(results), _chart("time by phase", partial(plots.draw_phases, bars=bars))],
    }


def _cell(text: str) -> str:
    try:
        return in_words(float(text)) if "." in text else text
    except ValueError:
        return text


def _study(folder: Path) -> Part:
    stored = read_json(folder / STUDY_FILE)
    text = read_text(folder / Path(stored["table"]).name) if stored.get("table") else ""
    rows = [list(map(_cell, row)) for row in itertools.islice(filter(None, csv.reader(lines_of(text))), _MOST_ROWS + 2)]
    pictures = (_stored_picture(folder / Path(name).name, 2 * SIDE) for name in stored.get("plots", ()))
    rest = {name: value for name, value in stored.items() if name not in ("format", "title", "plots", "command")}
    command = stored.get("command") or ""
    return {
        "name": folder.resolve().name,
        "title": stored.get("title") or title(stored.get("kind", "study")),
        "plots": list(filter(None, pictures)),
        "columns": list(map(title, rows[0])) if rows else [],
        "rows": rows[1 : _MOST_ROWS + 1],
        "cut": len(rows) > _MOST_ROWS + 1,
        "facts": {name: text[:2000] for name, text in table_of(rest).items()},
        "command": command if isinstance(command, str) else shlex.join(map(str, command)),
    }


def _loaded(folder: Path) -> Result:
    """With its problem, if this run saved it: one left by an overwritten run may be another."""
    if not (folder / SUMMARY_FILE).exists():
        cause = f"it holds no finished run ({SUMMARY_FILE}) or study ({STUDY_FILE})"
        raise InputError(f"{folder}: {cause if folder.is_dir() else 'there is no such folder'}")
    result = load_result(folder)
    saved = "--save-problem" in result.details.get("command", ()) or "command" not in result.details
    if saved and (folder / "problem" / PROBLEM_FILE).exists():
        result.problem = load_problem(folder / "problem")
    return result


def write_report(folders: Sequence[Path], path: Path, result: Result | None = None) -> None:
    """`result` is the run of the only folder, where it is still in memory with its whole problem."""
    runs, studies = [], []
    for folder in folders:
        try:
            if result is None and (folder / STUDY_FILE).exists():
                studies.append(_study(folder))
            else:
                runs.append(_run(folder, result or _loaded(folder)))
        except (KeyError, TypeError, AttributeError, csv.Error) as error:
            raise InputError(f"{folder}: an entry is missing or malformed ({error!r})") from error
    names = [run["name"] for run in runs]
    for place, run in enumerate(runs, 1):
        run["name"] += f" ({place})" * (names.count(run["name"]) > 1)
    page = render("page.html", runs=runs, studies=studies, comparison=len(runs) > 1 and _comparison(runs))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")
