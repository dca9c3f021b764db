"""Finds the rule or plan that a user named, and checks that it fits the problem."""

from __future__ import annotations

from functools import cache
from typing import Any

from relaxmpi import rules, solvers
from relaxmpi.model.conversions import convertible
from relaxmpi.model.errors import InputError
from relaxmpi.model.exports import modules_of
from relaxmpi.model.problem import Problem
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.plan import Plan


@cache
def catalog() -> dict[str, Rule | Plan]:
    """Every `Plan` in a module of this folder, and the built-in rules."""
    modules = modules_of(solvers.__name__, solvers.__path__)
    plans = {
        name: item for m in modules for name, item in vars(m).items() if isinstance(item, Plan) and item.name == name
    }
    return {**plans, **rules.BUILT_IN}


def find(rule: Any) -> Rule | Plan:
    if isinstance(rule, Rule | Plan):
        return rule
    if not isinstance(rule, str):
        raise InputError(f"rule must be a name, or a function under @rx.rule, not {type(rule).__name__}")
    known = catalog()
    if rule not in known:
        raise InputError(f"there is no rule {rule!r}: choose from {', '.join(known)}")
    return known[rule]


def _misfit(rule: Rule | Plan, problem: Problem) -> str | None:
    if isinstance(rule, Plan):
        return None
    if not convertible(problem.form, rule.form):
        return f"needs {rule.form}, which {problem.form} coefficients do not give"
    return "does not take hyperedges" if problem.hyperedges and not rule.hyperedges else None


def check_fit(rule: Rule | Plan, problem: Problem) -> None:
    if reason := _misfit(rule, problem):
        fitting = [name for name, other in catalog().items() if _misfit(other, problem) is None]
        raise InputError(f"rule {rule.name} {reason}; rules that fit this problem: {', '.join(fitting)}")
