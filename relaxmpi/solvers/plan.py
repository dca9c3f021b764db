"""A plan is an outer loop: it calls the engine with rules of its choice, and never touches a halo."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from relaxmpi.engine.journal import Journal
from relaxmpi.engine.options import Options
from relaxmpi.engine.start import rule_for_machine, start_run
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.rules.discrete import discrete
from relaxmpi.rules.rule import Rule

_plans_journal: ContextVar[Journal | None] = ContextVar("journal", default=None)


@dataclass(frozen=True)
class Plan:
    """`function(problem, options, world, **params)` is called on every rank. Call the plan to change `params`."""

    name: str
    function: Callable[..., Result]
    params: Mapping[str, Any] = field(default_factory=dict)  # every parameter, with its default
    local_rule: Callable[[Problem], Rule] | None = None  # stands in where one local rule is needed, as in `steps`

    def __call__(self, **params: Any) -> Plan:
        if unknown := params.keys() - self.params.keys():
            known = f"takes {', '.join(self.params)}" if self.params else "takes no parameters"
            raise InputError(f"rule {self.name} {known}, not {min(unknown)}")
        for name, value in params.items():
            if isinstance(self.params[name], bool) and value not in (True, False):
                raise InputError(f"{name} of rule {self.name} must be true or false, not {value!r}")
        return replace(self, params={**self.params, **params})


def _journal_of(options: Options) -> Journal | None:
    return options.checkpoint if isinstance(options.checkpoint, Journal) else _plans_journal.get()


def carry_out(rule: Rule | Plan, problem: Problem, options: Options, world: World) -> Result:
    """Collective. Every run that a plan makes on the job's ranks gets checkpoints, whatever options it is given."""
    if isinstance(rule, Plan) and options.hardware is not None:
        if rule.local_rule is None:
            raise InputError(f"rule {rule.name} is a plan of several runs, but hardware runs one local rule")
        rule = rule_for_machine(rule.local_rule(problem), options)
    if isinstance(rule, Plan):
        outside = _plans_journal.set(_journal_of(options))
        try:
            return rule.function(problem, options, world, **rule.params)
        finally:
            _plans_journal.reset(outside)
    if rule.steps == discrete.steps and options.hardware is None:
        from relaxmpi.solvers.fixed_point import run_discrete  # which calls back here

        return run_discrete(rule, problem, options, world)
    return run_rule(rule, problem, options, world)


def run_rule(rule: Rule, problem: Problem, options: Options, world: World) -> Result:
    """Collective. One run of the engine."""
    journal, run = _journal_of(options), start_run(problem, rule, options, world)
    try:
        if journal is not None and journal.world is world:  # a serial stage is repeated on resuming
            journal.finish(run, of_plan=_plans_journal.get() is journal)
        return run.finish()
    finally:
        run.close()
