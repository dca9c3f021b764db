"""One HTML page, with nothing outside it, for run folders and study folders."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from relaxmpi.model.errors import InputError
from relaxmpi.model.result import SUMMARY_FILE, Result
from relaxmpi.model.storage import read_json
from relaxmpi.report import plots
from relaxmpi.report.embedding import Part, chart, embedded, render, stored_picture
from relaxmpi.report.facts import (
    UNLISTED,
    Table,
    command_line,
    facts,
    gap,
    in_words,
    phase_seconds,
    table_of,
    title,
)
from relaxmpi.report.panels import Panels
from relaxmpi.report.study import read_study
from relaxmpi.report.subjects import Subject, subjects_of
from relaxmpi.report.views import SIDE

_INPUTS = ("input", "left", "right", "guide", "model", "scene")
_MOST_PICTURES = 16
_MOST_CHARTS = 6
_MOST_ROWS = 500
_MOST_RUNS = 100
_RUNS_IN_FULL = 12  # more are only compared


def _histories(runs: plots.Runs) -> list[Part]:
    names = plots.charted(runs)[:_MOST_CHARTS]
    return [chart(title(name), partial(plots.draw_history, runs=runs, name=name)) for name in names]


def _own_pictures(subject: Subject, below: str = "") -> dict[str, Part]:
    """Those that the application left in the run folder, or in a folder below it, by stem."""
    listed = [Path(name) for name in subject.result.details.get("pictures", ()) if Path(name).parent == Path(below)]
    listed.sort(key=lambda path: (path.stem != "answer", path.name))
    if subject.folder is None:
        return {}
    return {path.stem: shown for path in listed[:_MOST_PICTURES] if (shown := stored_picture(subject.folder / path))}


def _input_and_answer(subject: Subject, panels: Panels) -> tuple[list[Part], list[Part]]:
    """The application's own pictures, and where it left none, pictures of the labels."""
    stored, answer = _own_pictures(subject), panels.answer()
    inputs = [stored.pop(name) for name in _INPUTS if name in stored]
    inputs = inputs or list(map(embedded, panels.inputs()))
    if answer and stored.keys() <= {"labels"}:
        return inputs, [embedded(answer)]
    for picture in stored.values():
        if answer and np.array_equal(picture["pixels"], answer.pixels):
            picture |= {"legend": answer.legend, "note": answer.note}
    return inputs, list(stored.values())


def _rounds(subject: Subject, panels: Panels, rule: Any) -> tuple[list[Part], str]:
    if stored := _own_pictures(subject, "rounds"):
        frames = [frame | {"title": f"Round {name.lstrip('0') or 0}", "note": ""} for name, frame in stored.items()]
        return frames, subject.result.details.get("rounds_caption", "")
    replayed, caption = panels.rounds(rule)
    return list(map(embedded, replayed)), caption


def _tables(values: Mapping[str, Any]) -> dict[str, Table]:
    """The values that are dicts, each as pairs of a name and a text."""
    return {title(name).capitalize(): table_of(value) for name, value in values.items() if isinstance(value, dict)}


def _grid(rows: Sequence[Mapping[str, Any]]) -> Part:
    shown = rows[:_MOST_ROWS]
    names = dict.fromkeys(name for row in shown for name, value in row.items() if isinstance(value, str | int | float))
    cells = [[in_words(row.get(name)) for name in names] for row in shown]
    return {"columns": list(map(title, names)), "rows": cells, "total": len(rows)}


def _grids(values: Mapping[str, Any]) -> dict[str, Part]:
    """The values that are lists of dicts, each as rows and columns."""
    lists = {name: value for name, value in values.items() if isinstance(value, list) and value}
    return {title(name).capitalize(): _grid(v) for name, v in lists.items() if all(isinstance(r, dict) for r in v)}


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


def _ranks_and_time(result: Result, panels: Panels) -> Part:
    measured, by_rank, partition = result.measurements, plots.seconds_by_rank(result), panels.partition()
    nodes = [rank["nodes"] for rank in measured.get("by_rank", ())]
    phases = {name: measured["time"][name] for name in phase_seconds(result)}
    return {
        "partition": partition and embedded(partition),
        "shares": table_of({"partition": result.options.get("partition") or "the default", "nodes by rank": nodes}),
        "traffic": result.ranks > 1 and by_rank and chart("traffic", partial(plots.draw_traffic, result=result)),
        "phases": by_rank and chart("time by phase", partial(plots.draw_phases, bars=by_rank)),
        "times": {
            name: (f"{phase['seconds']:.3f}", in_words(phase.get("slowest_rank")), in_words(phase.get("imbalance")))
            for name, phase in phases.items()
        },
    }


def _run(subject: Subject, in_full: bool, rule: Any) -> Part:
    result, panels = subject.result, subject.panels()
    inputs, answers = _input_and_answer(subject, panels)
    run = {"name": subject.name, "result": result, "facts": facts(result), "answer": answers[:1]}
    if not in_full:
        return run
    frames, caption = _rounds(subject, panels, rule)
    measured = result.measurements
    versions = (read_json(subject.folder / SUMMARY_FILE) if subject.folder else result.summary()).get("versions")
    ullman = measured.get("ullman") or {}
    others = {name: value for name, value in measured.items() if name not in ("time", "ullman", "hardware", "by_rank")}
    return {
        **run,
        **_ranks_and_time(result, panels),
        "headline": _headline(result),
        "pictures": inputs + answers,
        "grids": _grids(result.details),
        "frames": frames,
        "caption": caption,
        "histories": _histories({"": result}),
        "ullman": _tables(ullman) or _tables({"locality": ullman or measured.get("locality")}),
        "hardware": _tables(measured.get("hardware") or {}),
        "command": command_line(result.details.get("command", ()), result.ranks),
        "more": _tables(result.details | others | {"options": result.options, "versions": versions}),
    }


def _comparison(runs: list[Part]) -> Part:
    results = {run["name"]: run["result"] for run in runs}
    options = [table_of(result.options) for result in results.values()]
    names = dict.fromkeys(itertools.chain(*options))
    differing = [name for name in names if len({option.get(name) for option in options}) > 1 and name != "checkpoint"]
    columns = [
        {name: option.get(name, "") for name in differing} | run["facts"]
        for run, option in zip(runs, options, strict=True)
    ]
    names = dict.fromkeys(itertools.chain(*(run["facts"] for run in runs), differing))
    bars = {name: phase_seconds(result) for name, result in results.items()}
    return {
        "rows": {name: [column.get(name, "") for column in columns] for name in names},
        "pictures": [answer | {"title": run["name"]} for run in runs for answer in run["answer"]],
        "charts": [*_histories(results), chart("time by phase", partial(plots.draw_phases, bars=bars))],
    }


def _study(folder: Path) -> Part:
    stored, rows = read_study(folder)
    pictures = (stored_picture(folder / Path(name).name, 2 * SIDE) for name in stored.get("plots", ()))
    rest = {name: value for name, value in stored.items() if name not in (*UNLISTED, "format", "title", "plots")}
    return {
        "title": stored["title"],
        "plots": list(filter(None, pictures)),
        "grids": {"Results": _grid(rows)} | _grids(rest),
        "facts": table_of({name: v for name, v in rest.items() if not (isinstance(v, dict) or _grids({name: v}))}),
        "more": _tables(rest),
        "command": command_line(stored.get("command", ())),
    }


def write_report(results: Any, path: str | PathLike[str], *, rule: Any = None) -> None:
    """Write the page about a result, a run folder or a study folder; or a list of them, or a dict by name.

    rule: your own rule, where the runs used one, so that their rounds can be replayed.
    """
    subjects, path = subjects_of(results), Path(path)
    if len(subjects) > _MOST_RUNS:
        raise InputError(f"a page takes up to {_MOST_RUNS} runs, not {len(subjects)}")
    if any(subject.held and subject.held.rank for subject in subjects):  # under a launcher, rank 0 writes
        return
    runs, studies, in_full = [], [], len(subjects) <= _RUNS_IN_FULL
    for subject in subjects:
        try:
            if subject.folder and subject.is_study:
                studies.append(_study(subject.folder) | {"name": subject.name})
            else:
                runs.append(_run(subject, in_full, rule))
        except (KeyError, TypeError, AttributeError) as error:
            if subject.held is not None:
                raise
            raise InputError(f"{subject.folder}: an entry is missing or malformed ({error!r})") from error
    comparison = _comparison(runs) if len(runs) > 1 or (runs and not in_full) else None
    page = render("page.html", runs=runs, studies=studies, comparison=comparison, in_full=in_full)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page + "\n", encoding="utf-8", errors="replace")
