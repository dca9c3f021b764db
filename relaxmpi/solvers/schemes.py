"""A control scheme: a plan that is one run of any local rule, under a control."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from relaxmpi.engine.fitting import fitted
from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.rules.bp import Odds
from relaxmpi.rules.control import Control, Nested
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.catalog import check_fit, find
from relaxmpi.solvers.plan import Plan, carry_out


@dataclass(frozen=True)
class Scheme(Plan):
    """Its parameter `rule` is the rule that it wraps. That rule's own parameters may be given beside the scheme's."""

    function: Callable[..., Result] = field(init=False, compare=False, repr=False)
    local_rule: Callable[[Problem], Rule] = field(init=False, compare=False, repr=False)
    control: Callable[..., Control] = field(kw_only=True)  # takes the problem, the rule and the other parameters

    def __post_init__(self) -> None:
        object.__setattr__(self, "function", self._solve)
        object.__setattr__(self, "local_rule", self._wrapped)

    def __call__(self, **params: Any) -> Plan:
        own = {name: params.pop(name) for name in self.params if name in params}
        if params:
            try:
                own["rule"] = find(own.get("rule", self.params["rule"]))(**params)
            except InputError as error:
                raise InputError(f"{self.name} takes {', '.join(self.params)}, and {error}") from None
        return super().__call__(**own)

    def _wrapped(self, problem: Problem) -> Rule:
        params = dict(self.params)
        rule = find(params.pop("rule"))
        if isinstance(rule, Plan):
            if rule.local_rule is None:
                raise InputError(f"{self.name} wraps a local rule, but {rule.name} is a plan of several runs")
            rule = rule.local_rule(problem)
        check_fit(rule, problem)
        rule = fitted(rule, problem)
        control = self.control(problem, rule, **params)
        inner = None if isinstance(rule.control, Odds) else rule.control  # a scheme may add costs to the tables
        return replace(rule, name=self.name, control=control if inner is None else Nested(control, inner))

    def _solve(self, problem: Problem, options: Options, world: World, **params: Any) -> Result:
        with world.together():
            rule = self._wrapped(problem)
        result = carry_out(rule, problem, options, world)
        numbers = {name: value for name, value in params.items() if isinstance(value, int | float)}
        result.options["params"] |= numbers | {"rule": find(params["rule"]).name}
        return result
