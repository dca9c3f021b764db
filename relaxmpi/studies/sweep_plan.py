"""A sweep's file: one problem, and the grids of rules, hardware settings and seeds to run on it."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.options import Options
from relaxmpi.formats.problems import load
from relaxmpi.formats.settings import settings_in, suggestion
from relaxmpi.hardware.machine import Hardware, flat_settings
from relaxmpi.model.checks import real_array
from relaxmpi.model.errors import InputError
from relaxmpi.model.generate import TRUTH_FILE, Generated, generate
from relaxmpi.model.problem import Problem
from relaxmpi.model.storage import read_array
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.catalog import find
from relaxmpi.solvers.plan import Plan
from relaxmpi.studies.rule_names import full_name

IDEAL = "ideal"  # stands for a setting's default, as TOML has no None
_MOST_CASES = 100_000
_DEMO_PIXELS = 2  # by which a disparity may be off
_OPTIONS = ("max_rounds", "tol", "schedule", "dtype", "measure_every")
_SPELLINGS = {"rules": "rule", "seeds": "seed"}
_TOP = (
    "title",
    "problem",
    "generate",
    "truth",
    "truth_within",
    "hardware",
    "params",
    "grid",
    "rule",
    "seed",
    *_OPTIONS,
)
_SETTINGS = {field.name: field.default for field in fields(Hardware)}
_PARAMETER = "params."


@dataclass(frozen=True)
class Case:
    grid: int
    columns: dict[str, Any]  # the value of everything that varies anywhere in the sweep
    rule: Rule | Plan
    options: dict[str, Any]  # for `solve`


def _known(name: str, names: Any, where: str) -> str:
    name = _SPELLINGS.get(name, name)
    if name not in names:
        hint = ": it belongs under [hardware] or [grid]" if name in _SETTINGS else suggestion(name, names)
        raise InputError(f"{where} has no setting {name!r}{hint}")
    return name


def _table(value: Any, name: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table of settings, not {value!r}")
    return value


def _values(name: str, given: Any, counts: bool) -> list[Any]:
    """`counts` says that the key was `seeds`, so that one number is how many."""
    if counts and type(given) is int:
        given = range(min(given, _MOST_CASES + 1))
    values = list(given) if isinstance(given, list | tuple | range | np.ndarray) else [given]
    if not values:
        raise InputError(f"{name} has no values")
    return values


def _shown(value: Any) -> Any:
    if isinstance(value, Rule | Plan) or callable(value):
        return full_name(find(value))
    if isinstance(value, list | tuple | np.ndarray):
        return " ".join(map(str, value))
    return IDEAL if value is None else value


class SweepPlan:
    """Paths in a file are relative to its folder."""

    def __init__(self, given: Mapping[str, Any], folder: Path) -> None:
        self.folder, self.given = folder, {_known(name, _TOP, "a sweep"): value for name, value in given.items()}
        self.title = str(self.given.get("title", "Sweep"))
        self.fixed = self._fixed()
        common = self._axes({name: v for name, v in given.items() if _SPELLINGS.get(name, name) in ("rule", "seed")})
        grids = self.given.get("grid", {})
        listed = grids if isinstance(grids, list) and grids else [grids]
        usual: dict[str, list[Any]] = {"rule": ["auto"], "seed": [0]}
        self.grids = [usual | common | self._axes(_table(grid, "grid")) for grid in listed]
        if (count := sum(math.prod(map(len, grid.values())) for grid in self.grids)) > _MOST_CASES:
            raise InputError(f"the grids have {count} runs, but a sweep takes at most {_MOST_CASES}")
        self._rules = {rule: self._found(rule) for grid in self.grids for rule in grid["rule"] if isinstance(rule, str)}
        varied = dict.fromkeys(name for grid in self.grids for name in grid if name not in ("rule", "seed"))
        self.columns = ["rule", *varied, "seed"]
        taken = {name for grid in self.grids for rule in grid["rule"] for name in self._rule(rule).params}
        for name in (name for name in (*self.fixed, *varied) if name.startswith(_PARAMETER)):
            _known(name.removeprefix(_PARAMETER), taken, "the rules' params")
        try:
            self.cases = list(self._cases())
        except InputError as error:
            lists = tuple(f"{name} must be" for name, value in self.fixed.items() if isinstance(value, list))
            hint = "; values to try belong under [grid]" if str(error).startswith(lists) else ""
            raise InputError(f"{error}{hint}") from None

    @classmethod
    def of(cls, given: Any) -> SweepPlan:
        if isinstance(given, Mapping):
            return cls(given, Path())
        if not isinstance(given, str | PathLike):
            raise InputError(f"a sweep is a TOML file or a dict, not {type(given).__name__}")
        with settings_in(given) as settings:
            return cls(settings, Path(given).parent)

    def _fixed(self) -> dict[str, Any]:
        """What all runs share. Its values are checked with each case, since a grid may complete them."""
        machine = self.given.get("hardware", {})
        if isinstance(machine, str | PathLike | Hardware):
            machine = Hardware.of(machine if isinstance(machine, Hardware) else self.folder / machine).described()
        settings, params = flat_settings(_table(machine, "hardware")), _table(self.given.get("params", {}), "params")
        fixed = {_known(name, _SETTINGS, "hardware"): value for name, value in settings.items()}
        fixed |= {name: self.given[name] for name in _OPTIONS if name in self.given}
        return fixed | {_PARAMETER + name: value for name, value in params.items()}

    @staticmethod
    def _axes(grid: Mapping[str, Any]) -> dict[str, list[Any]]:
        axes: dict[str, list[Any]] = {}
        for key, value in flat_settings(grid).items():
            if key == "params":
                axes |= {_PARAMETER + name: _values(name, each, False) for name, each in _table(value, key).items()}
            else:
                name = _known(key, (*_SETTINGS, *_OPTIONS, "rule", "seed"), "a grid")
                axes[name] = _values(key, value, key == "seeds")
        return axes

    def _found(self, name: str) -> Rule | Plan:
        return find(str(self.folder / name) if ".py" in name else name)

    def _rule(self, given: Any) -> Rule | Plan:
        return self._rules[given] if isinstance(given, str) else find(given)

    def _cases(self) -> Iterator[Case]:
        for number, grid in enumerate(self.grids, 1):
            names, seen = [name for name in self.columns if name in grid], set()
            for values in itertools.product(*map(grid.__getitem__, names)):
                case = self._case(number, self.fixed | dict(zip(names, values, strict=True)))
                if (key := repr((case.columns, values[0]))) not in seen:  # a rule may lack the varied parameter
                    seen.add(key)
                    yield case

    def _case(self, grid: int, chosen: dict[str, Any]) -> Case:
        given = {name: value for name, value in chosen.items() if not (isinstance(value, str) and value == IDEAL)}
        rule = self._rule(chosen["rule"])
        rule = rule(**{name: given[_PARAMETER + name] for name in rule.params if _PARAMETER + name in given})
        hardware = Hardware.of({name: v for name, v in given.items() if name in _SETTINGS}, self.folder)
        options = {name: value for name, value in given.items() if name in (*_OPTIONS, "seed")}
        if options.get("tol") == "none":
            options["tol"] = None
        Options(**options)  # refuses a bad value before the first run
        columns = {name: _shown(given.get(name, _SETTINGS.get(name))) for name in self.columns}
        columns |= {n: rule.params.get(n.removeprefix(_PARAMETER)) for n in self.columns if n.startswith(_PARAMETER)}
        return Case(grid, columns, rule, options | {"hardware": hardware})

    def _problem(self) -> tuple[Any, Any, float]:
        """With the truth that it brings, and the tolerance for that."""
        source = self.given.get("problem")
        if ("generate" in self.given) == (source is not None):
            raise InputError('a sweep needs one problem: problem = "PATH", problem = "demo", or a table [generate]')
        if isinstance(source, str) and source == "demo":
            from relaxmpi.apps.samples import demo_stereo

            problem, _, truth = demo_stereo()
            return problem, truth, _DEMO_PIXELS
        if isinstance(source, str | PathLike):
            beside = self.folder / source / TRUTH_FILE
            return load(self.folder / source), read_array(beside) if beside.is_file() else None, 0
        if source is None:
            names, given = inspect.signature(generate).parameters, _table(self.given["generate"], "generate")
            source = generate(**{_known(name, names, "generate"): value for name, value in given.items()})
        if not isinstance(source, Problem):
            raise InputError(f"problem must be a path, not {source!r}")
        return source, source.truth if isinstance(source, Generated) else None, 0

    def problem_and_truth(self) -> tuple[Problem, NDArray[Any] | None, float]:
        """With how far a label may be from the truth and still count as right."""
        problem, truth, within = self._problem()
        truth, within = self.given.get("truth", truth), self.given.get("truth_within", within)
        if type(within) not in (int, float) or not within >= 0:
            raise InputError(f"truth_within must be a number, 0 or more, not {within!r}")
        if truth is None:
            return problem, None, within
        truth = read_array(self.folder / truth) if isinstance(truth, str | PathLike) else real_array(truth, "truth")
        shapes = problem.shape, problem.graph.shape, (problem.num_nodes,)
        if truth.shape not in shapes or truth.dtype.kind not in "biuf":
            raise InputError(f"truth must be numbers of shape {problem.shape}, not {truth.dtype} of {truth.shape}")
        return problem, truth.reshape(-1), within
