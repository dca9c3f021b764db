"""One HTML page, with nothing outside it, for run folders and study folders."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from relaxmpi.model.errors import InputError
from relaxmpi.model.result import SUMMARY_FILE, Result, load_result
from relaxmpi.model.storage import PROBLEM_FILE, load_problem, read_json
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
from relaxmpi.report.study import STUDY_FILE, read_study
from relaxmpi.report.views import SIDE

_INPUTS = ("input", "left", "right", "guide", "model", "scene")
_MOST_PICTURES = 16
_MOST_ROWS = 500
_MOST_RUNS = 100
_RUNS_IN_FULL = 12  # more are only compared


def _histories(runs: plots.Runs) -> list[Part]:
    return [chart(title(name), partial(plots.draw_history, runs=runs, name=name)) for name in plots.charted(runs)[:6]]


def _own_pictures(folder: Path, result: Result, below: str = "") -> dict[str, Part]:
    """Those that the application left in the run folder, or in a folder below it, by stem."""
    listed = result.details.get("pictures", None if "command" in result.details else ())
    paths = sorted((folder / below).glob("*.png"), key=lambda path: (path.stem != "answer", path.name))
    paths = [path for path in paths if listed is None or path.relative_to(folder).as_posix() in listed]
    return {path.stem: picture for path in paths[:_MOST_PICTURES] if (picture := stored_picture(path))}


def _input_and_answer(folder: Path, panels: Panels) -> tuple[list[Part], list[Part]]:
    """The application's own pictures, and where it left none, pictures of the labels."""
    stored = _own_pictures(folder, panels.result)
    inputs = [stored.pop(name) for name in _INPUTS if name in stored]
    if not inputs and (given := panels.input()):
        inputs = [embedded(given)]
    if stored.keys() <= {"labels"} and (answer := panels.answer()):  # this one has a legend
        return inputs, [embedded(answer)]
    return inputs, list(stored.values())


def _rounds(folder: Path, panels: Panels) -> tuple[list[Part], str]:
    if stored := _own_pictures(folder, panels.result, "rounds"):
        frames = [frame | {"title": f"Round {name.lstrip('0') or 0}", "note": ""} for name, frame in stored.items()]
        return frames, panels.result.details.get("rounds_caption", "")
    replayed, caption = panels.rounds()
    return list(map(embedded, replayed)), caption


def _tables(values: Mapping[str, Any]) -> dict[str, Table]:
    return {title(name).capitalize(): table_of(value) for name, value in values.items() if isinstance(value, dict)}


def _grid(rows: Sequence[Mapping[str, Any]]) -> Part:
    shown = rows[:_MOST_ROWS]
    names = dict.fromkeys(name for row in shown for name, value in row.items() if isinstance(value, str | int | float))
    cells = [[in_words(row.get(name)) for name in names] for row in shown]
    return {"columns": list(map(title, names)), "rows": cells, "total": len(rows)}


def _grids(values: Mapping[str, Any]) -> dict[str, Part]:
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


def _run(folder: Path, result: Result, in_full: bool) -> Part:
    measured, panels = result.measurements, Panels(result, plots.sample_of(result, folder))
    inputs, answers = _input_and_answer(folder, panels)
    run = {"name": folder.resolve().name, "result": result, "facts": facts(result), "answer": answers[:1]}
    if not in_full:
        return run
    frames, caption = _rounds(folder, panels)
    versions = read_json(folder / SUMMARY_FILE).get("versions", {})
    ullman = measured.get("ullman") or {}
    others = {name: value for name, value in measured.items() if name not in ("time", "ullman", "hardware", "by_rank")}
    return (
        run
        | _ranks_and_time(result, panels)
        | {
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
    )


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
        "name": folder.resolve().name,
        "title": stored["title"],
        "plots": list(filter(None, pictures)),
        "grids": {"Results": _grid(rows)} | _grids(rest),
        "facts": table_of({name: v for name, v in rest.items() if not (isinstance(v, dict) or _grids({name: v}))}),
        "more": _tables(rest),
        "command": command_line(stored.get("command", ())),
    }


def _loaded(folder: Path) -> Result:
    """With its problem, if this run saved it: one left by an overwritten run may be another."""
    if not (folder / SUMMARY_FILE).exists():
        cause = f"it holds no finished run ({SUMMARY_FILE}) or study ({STUDY_FILE})"
        raise InputError(f"{folder}: {cause if folder.exists() else 'there is no such folder'}")
    result = load_result(folder)
    saved = "--save-problem" in result.details.get("command", ()) or "command" not in result.details
    if saved and (folder / "problem" / PROBLEM_FILE).exists():
        result.problem = load_problem(folder / "problem")
    return result


def write_report(folders: Sequence[Path], path: Path, result: Result | None = None) -> None:
    """`result` is the run of the only folder, where it is still in memory with its whole problem."""
    if len(folders) > _MOST_RUNS:
        raise InputError(f"a page takes up to {_MOST_RUNS} folders, not {len(folders)}")
    runs, studies, in_full = [], [], len(folders) <= _RUNS_IN_FULL
    for folder in folders:
        try:
            if result is None and (folder / STUDY_FILE).exists():
                studies.append(_study(folder))
            else:
                runs.append(_run(folder, result or _loaded(folder), in_full))
        except (KeyError, TypeError, AttributeError) as error:
            if result is not None:
                raise
            raise InputError(f"{folder}: an entry is missing or malformed ({error!r})") from error
    names = [run["name"] for run in runs]
    for place, run in enumerate(runs, 1):
        run["name"] += f" ({place})" * (names.count(run["name"]) > 1)
    comparison = len(runs) > in_full and _comparison(runs)
    page = render("page.html", runs=runs, studies=studies, comparison=comparison, in_full=in_full)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page + "\n", encoding="utf-8", errors="replace")
