"""What --dry-run prints."""

from __future__ import annotations

import json
from dataclasses import asdict

from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.footprint import check_memory, footprint, leading_rule
from relaxmpi.solvers.plan import Plan


def print_forecast(
    problem: Problem, rule: Rule | Plan, options: Options, ranks: int, ranks_per_host: int, *, as_json: bool
) -> None:
    """Then refuses the problem, as the run itself would, if it cannot fit."""
    local = leading_rule(rule, problem, options)
    if local is None:
        raise InputError(f"rule {rule.name} is not made of rounds of one local rule, so its needs are not predicted")
    needs = footprint(problem, local, options, ranks)
    lines = {"predicted for": f"{problem}, rule {local.name}", **needs.lines(ranks_per_host)}
    figures = asdict(needs) | {"per_host": needs.per_host(ranks_per_host)}
    print(json.dumps(figures) if as_json else "\n".join(f"{name:16} {text}" for name, text in lines.items()))
    check_memory(problem, rule, options, ranks, ranks_per_host)
