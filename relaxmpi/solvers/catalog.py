"""Finds the rule or plan that a user named, and checks that it fits the problem."""

from __future__ import annotations

import inspect
import runpy
import sys
import traceback
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from relaxmpi import rules, solvers
from relaxmpi.model.conversions import convertible
from relaxmpi.model.errors import InputError
from relaxmpi.model.exports import modules_of
from relaxmpi.model.problem import Problem
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.rule import rule as as_rule
from relaxmpi.solvers.plan import Plan


@cache
def catalog() -> dict[str, Rule | Plan]:
    """Every `Plan` in a module of this folder, and the built-in rules."""
    modules = modules_of(solvers.__name__, solvers.__path__)
    plans = {
        name: item for m in modules for name, item in vars(m).items() if isinstance(item, Plan) and item.name == name
    }
    return {**plans, **rules.BUILT_IN}


@cache
def built_in(name: str) -> Rule | Plan | None:
    """As from the catalog, but a rule, or a plan in a module of its name, is found without importing all plans."""
    if name in rules.BUILT_IN:
        return rules.BUILT_IN[name]
    module = f"{solvers.__name__}.{name}"
    plan = getattr(import_module(module), name, None) if name.isidentifier() and find_spec(module) else None
    return plan if isinstance(plan, Plan) else catalog().get(name)


def find(rule: Any) -> Rule | Plan:
    if isinstance(rule, Rule | Plan):
        return rule
    if inspect.isfunction(rule):
        return as_rule(rule)
    if not isinstance(rule, str):
        raise InputError(f"rule must be a name, or a function under @rx.rule, not {type(rule).__name__}")
    if ".py" in rule:
        return _from_file(rule)
    if (known := built_in(rule)) is None:
        raise InputError(f"there is no rule {rule!r}: choose from {', '.join(catalog())}")
    return known


def _from_file(text: str) -> Rule | Plan:
    """`file.py:name`, or `file.py` if it defines one rule. The file is run as Python runs a script."""
    file, _, name = (text, "", "") if text.endswith(".py") else text.rpartition(":")
    path = Path(file or text).absolute()
    if not path.is_file():
        raise InputError(f"{file or text}: there is no such file of rules")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        defined = runpy.run_path(str(path), run_name="rule_file")
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise InputError(f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from None
    known = catalog().values()
    names = [n for n, item in defined.items() if isinstance(item, Rule | Plan) and not any(item is k for k in known)]
    name = name or (names[0] if len(names) == 1 else "")
    if not (isinstance(defined.get(name), Rule | Plan) or inspect.isfunction(defined.get(name))):
        raise InputError(
            f"{text} must name one of the file's rules, as in file.py:name; it has {', '.join(names) or 'none'}"
        )
    found = find(defined[name])
    return replace(found, source=f"{path}:{name}") if isinstance(found, Rule) else found


def _misfit(rule: Rule | Plan, problem: Problem) -> str | None:
    if isinstance(rule, Plan):
        return None
    if "form" not in rule.undecided and not convertible(problem.form, rule.form):
        return f"needs {rule.form}, which {problem.form} coefficients do not give"
    takes_them = rule.hyperedges or "hyperedges" in rule.undecided
    return "does not take hyperedges" if problem.hyperedges and not takes_them else None


def check_fit(rule: Rule | Plan, problem: Problem) -> None:
    if reason := _misfit(rule, problem):
        fitting = [name for name, other in catalog().items() if _misfit(other, problem) is None]
        raise InputError(f"rule {rule.name} {reason}; rules that fit this problem: {', '.join(fitting)}")
