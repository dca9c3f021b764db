"""A call of `solve` on disk, beside its checkpoints, so that `resume` can make it again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from relaxmpi.engine.bindings import truth_source
from relaxmpi.engine.checkpoint import described_hardware
from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.generate import is_generated
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result, load_result
from relaxmpi.model.sources import ArraySource
from relaxmpi.model.storage import PROBLEM_FILE, load_problem, read_array, saved_at, write_source
from relaxmpi.parallel.pieces import save_together
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.catalog import built_in, catalog, find
from relaxmpi.solvers.plan import Plan

_OF_ONE_LAUNCH = ("checkpoint", "partition", "progress", "wall_time")  # none of these changes the bits
_ARRAYS = ("init", "truth")


def _is_built_in(rule: Rule | Plan) -> bool:
    known = built_in(rule.name)
    return known is not None and all(getattr(known, n, None) == getattr(rule, n, None) for n in ("steps", "function"))


def _as_json(value: Any) -> Any:
    """None for what JSON cannot give back."""
    if isinstance(value, PathLike):
        return str(Path(value).absolute())
    if isinstance(value, list | tuple):
        items = list(map(_as_json, value))
        return None if None in items else items
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) and value not in (np.inf, -np.inf) else None


def describe_call(problem: Problem, rule: Rule | Plan, options: Options) -> dict[str, Any]:
    given = {field.name: getattr(options, field.name) for field in fields(options) if field.name not in _OF_ONE_LAUNCH}
    given["dtype"] = options.dtype and np.dtype(options.dtype).name
    stored = {name: _as_json(value) for name, value in given.items()}
    stored["hardware"] = described_hardware(options)
    defaults = find(rule.name).params if _is_built_in(rule) else None
    params = {name: value for name, value in rule.params.items() if repr(value) != repr((defaults or {}).get(name))}
    again = [name for name in given if given[name] is not None and stored[name] is None and name not in _ARRAYS]
    if defaults is None or None in map(_as_json, params.values()):
        again.append("rule")
    return {
        "problem": saved_at.get(problem),
        "rule": rule.name,
        "params": params,
        "options": stored,
        "arrays": [name for name in _ARRAYS if given[name] is not None],
        "pass_again": again,
    }


def input_writer(folder: Path, problem: Problem, options: Options, world: World) -> Callable[[], None]:
    """What it returns is collective. A problem that was loaded from a folder is referred to, not copied."""

    def on_root() -> bool:
        """Returns whether the problem is still to be saved."""
        for name in _ARRAYS:
            given = getattr(options, name)
            if given is not None and not isinstance(given, Result):
                if name == "truth":
                    source = truth_source(problem, given)
                else:
                    source = ArraySource(problem.checked_labels(given, name))
                write_source(folder / f"{name}.npy", source)
        return problem not in saved_at and not (folder / "problem" / PROBLEM_FILE).exists()

    def write() -> None:
        from relaxmpi.parallel.slabs import save_in_slabs

        if (unsaved := world.on_root(on_root)) and is_generated(problem):
            save_in_slabs(problem, folder / "problem", world, {})
        elif unsaved:
            world.on_root(lambda: problem.save(folder / "problem"))
        if isinstance(options.init, Result):
            save_together(options.init, folder / "init", world)

    return write


def recalled_call(folder: Path, request: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `solve`: those `given` again, and the others as they were stored."""
    if missing := [name for name in request["pass_again"] if name not in given]:
        raise InputError(f"{folder}: this run's {missing[0]} could not be stored: pass it to rx.resume again")
    call = dict(request["options"])
    if "problem" not in given:
        call["problem"] = load_problem(_written(Path(request["problem"] or folder / "problem"), "problem"))
    if "rule" not in given:
        call["rule"] = catalog()[request["rule"]](**request["params"])
    for name in (name for name in request["arrays"] if name not in given):
        path = folder / name
        call[name] = load_result(path) if path.is_dir() else read_array(_written(path.with_suffix(".npy"), name))
    return call | given


def _written(path: Path, name: str) -> Path:
    if not path.exists():
        raise InputError(f"{path} is missing, or the run ended before its first checkpoint: pass {name}= to rx.resume")
    return path
