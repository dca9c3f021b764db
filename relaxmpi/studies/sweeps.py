"""Runs a sweep's cases, each on one rank, and makes one table and plots of them."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Number
from os import PathLike
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from relaxmpi.hardware.machine import Hardware
from relaxmpi.model.errors import InputError
from relaxmpi.model.result import Result
from relaxmpi.model.sources import ArraySource
from relaxmpi.model.storage import content_digest, content_hash, plain, read_json, write_json
from relaxmpi.parallel.world import World, world_of
from relaxmpi.report.facts import HARDWARE_COSTS
from relaxmpi.report.study import STUDY_FILE, Drawing, Lines, check_no_study, write_study
from relaxmpi.rules.rule import Rule, is_built_in
from relaxmpi.solvers.solve import check_ranks, solve
from relaxmpi.studies.sweep_plan import Case, SweepPlan

__all__ = ["sweep"]
Row = dict[str, Any]
_RUNS = "runs"  # the folder with a file for each finished run
_RUN_FILES = "?" * 32 + ".json"  # each is named by its key


def _fingerprint(value: Any, seen: frozenset[int] = frozenset()) -> Any:
    """A user's function with all that it refers to, the same in any process."""
    if inspect.iscode(value):
        return [value.co_code.hex(), value.co_names, [_fingerprint(constant) for constant in value.co_consts]]
    if inspect.isfunction(value) and not is_built_in(value) and id(value) not in seen:
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        named = [value.__globals__[name] for name in _names_in(value.__code__) if name in value.__globals__]
        return [_fingerprint(part, seen | {id(value)}) for part in (value.__code__, value.__defaults__, cells, named)]
    if isinstance(value, list | tuple | dict):
        return [_fingerprint(item, seen) for item in (value.items() if isinstance(value, dict) else value)]
    simple = isinstance(value, str | Number | np.ndarray | None)
    return plain(value) if simple else getattr(value, "__name__", type(value).__name__)


def _names_in(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for inner in filter(inspect.iscode, code.co_consts) for name in _names_in(inner))]


def _code_of(rule: Any) -> Any:
    """So that a run is made again once its rule has been edited."""
    if not isinstance(rule, Rule):
        return None
    return _fingerprint([rule.form, rule.schedules, rule.start, rule.observe, *(step.function for step in rule.steps)])


class _Runner:
    def __init__(self, plan: SweepPlan, folder: Path) -> None:
        self.problem, self.truth, self.within = plan.problem_and_truth()
        self.folder = folder
        self._ideal: dict[str, Any] = {}  # the labels of the ideal machine, by key
        truths = [] if self.truth is None else [ArraySource(self.truth)]
        self._inputs = content_hash(truths, None, f"{content_digest(self.problem)} {self.within}")

    def key(self, case: Case, hardware: Hardware | None = None) -> str:
        options = case.options | {"hardware": (hardware or case.options["hardware"]).described(brief=True)}
        parts = [self._inputs, case.rule.name, dict(case.rule.params), _code_of(case.rule), options]
        return content_hash([], None, json.dumps(plain(parts), sort_keys=True))

    def _solve(self, case: Case, **changes: Any) -> Result:
        return solve(self.problem, case.rule, comm=World(), **case.options | changes)

    def _quality(self, case: Case, labels: Any) -> Row:
        if self.truth is not None:
            known = np.isfinite(self.truth) & (self.truth >= 0)
            errors = np.abs(labels[known].astype(np.float64) - self.truth[known])
            return {"accuracy": int(np.count_nonzero(errors <= self.within)) / max(len(errors), 1)}
        ideal = Hardware(clock=case.options["hardware"].clock)
        if (key := self.key(case, ideal)) not in self._ideal:
            same = case.options["hardware"] == ideal
            self._ideal[key] = labels if same else self._solve(case, hardware=ideal).labels.reshape(-1)
        return {"agreement": int(np.count_nonzero(labels == self._ideal[key])) / max(len(labels), 1)}

    def run(self, case: Case, key: str) -> Row:
        """A case that is refused, such as a design that does not fit, gets a row that says why."""
        try:
            result = self._solve(case)
        except InputError as error:
            return {"stop_reason": "refused", "note": str(error)}
        row = self._quality(case, result.labels.reshape(-1))
        row |= {name: getattr(result, name) for name in ("energy", "rounds", "stop_reason", "lower_bound", "verdict")}
        found = result.measurements["hardware"]
        row |= {"rule_run": result.rule, "stale_links": found.get("stale_links", 0)}
        row |= {name: found["cost"].get(name) for name in HARDWARE_COSTS}
        row |= {"ports_needed": found["needs"]["ports"], "words_needed": found["needs"]["memory_words"]}
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.folder / f"{key}.json", {"row": row})
        return row


def _finished(out: Path, keys: list[str], force: bool) -> dict[str, Row]:
    """The runs that need not be made again. A finished sweep may grow, but loses rows only by force."""
    files, wanted = {path.stem: path for path in (out / _RUNS).glob(_RUN_FILES)}, set(keys)
    is_sweep = (out / STUDY_FILE).exists() and read_json(out / STUDY_FILE).get("kind") == "sweep"
    check_no_study(out, force or (is_sweep and files.keys() <= wanted))
    found = {}
    for key, path in files.items():
        if force:
            path.unlink()
        elif key in wanted:
            try:
                row = dict(read_json(path)["row"])
                found[key] = row | {n: float(row[n]) for n in ("energy", "lower_bound") if row[n] is not None}
            except (InputError, KeyError, TypeError, ValueError):
                continue  # it is made again
    return found


def _plots(plan: SweepPlan, rows: list[Row]) -> Iterator[Drawing]:
    for number, grid in enumerate(plan.grids, 1):
        own = [row for row, case in zip(rows, plan.cases, strict=True) if case.grid == number]
        varied = [name for name in plan.columns if name != "seed" and len(grid.get(name, ())) > 1]
        for x in [name for name in varied if name != "rule"] or ["rule"]:
            values = [row[x] for row in own if isinstance(row[x], float) and row[x] > 0]
            spread = len(set(values)) > 2 and max(values) >= 100 * min(values)
            for y in ("accuracy", "agreement", "energy"):
                heading = f"{y.capitalize()} against {x}".replace("_", " ")
                lines = Lines(x, y, [name for name in varied if name != x], heading, log_x=spread)
                if lines.shown(own):
                    yield Drawing(f"{y}-by-{x}", partial(lines.draw, rows=own))


def _conclude(plan: SweepPlan, out: Path, found: list[Row], details: dict[str, Any]) -> list[Row]:
    if all(row["stop_reason"] == "refused" for row in found):
        raise InputError(f"every run of the sweep was refused; the first: {found[0]['note']}")
    several = len(plan.grids) > 1
    rows = [
        {**({"grid": case.grid} if several else {}), **case.columns, **row}
        for case, row in zip(plan.cases, found, strict=True)
    ]
    for row in rows:
        ran = row.pop("rule_run", row["rule"])
        if ran not in row["rule"] and ".py" not in row["rule"]:  # a plan chose it
            row["rule"] += f" ({ran})"
    fullest = sorted(rows, key=len, reverse=True)  # so that a refused run does not set the order of the columns
    used = [n for n in dict.fromkeys(n for row in fullest for n in row) if any(row.get(n) is not None for row in rows)]
    rows = [{name: row.get(name) for name in used} for row in rows]
    write_study(out, "sweep", plan.title, rows, list(_plots(plan, rows)), runs=len(rows), fixed=plan.fixed, **details)
    return rows


def sweep(
    plan: Any,
    out: str | PathLike[str],
    *,
    force: bool = False,
    comm: Any = None,
    ranks: int | None = None,
    progress: Callable[[str], None] | None = None,
    **details: Any,
) -> list[Row]:
    """Run a grid of rules, hardware settings and seeds, and return the rows of `out`/results.csv. Collective.

    plan: a TOML file, or a dict with the same keys, in which the problem, truth and rules may be objects.
    force: make every run again. Otherwise those that `out` already holds are kept.
    progress: called, on the rank that made it, with a line about each run.
    """
    world, folder = world_of(comm), Path(out)
    with world.together():
        check_ranks(ranks, world)
        read = SweepPlan.of(plan)
    if ranks not in (None, world.size):
        from relaxmpi.parallel.launch import call_on_ranks

        return call_on_ranks(ranks, partial(sweep, plan, folder, force=force, progress=progress, **details))
    with world.together():
        runner = _Runner(read, folder / _RUNS)
        keys = [runner.key(case) for case in read.cases]
    found = world.on_root(lambda: _finished(folder, keys, force))
    left = [(key, case) for key, case in dict(zip(keys, read.cases, strict=True)).items() if key not in found]
    made = {}
    with world.together():
        for number, (key, case) in list(enumerate(left, len(found) + 1))[world.rank :: world.size]:
            made[key] = row = runner.run(case, key)
            if progress is not None:
                settings = ", ".join(f"{name} {value}" for name, value in case.columns.items() if value is not None)
                progress(f"run {number} of {len(found) + len(left)}: {settings}: {row.get('note', row['stop_reason'])}")
    for part in world.gather(made):
        found |= part
    return world.on_root(lambda: _conclude(read, folder, [found[key] for key in keys], details))
