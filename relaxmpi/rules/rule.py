"""What a rule is: steps that every node runs, and what the engine must know to run them."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Real
from typing import Any, Literal, overload

from relaxmpi.model.conversions import FORMS, Terms
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.vector.code import Value

NodeFunction = Callable[..., Value]  # takes a Node, then parameters by keyword
Row = dict[str, float]  # the measurements of one round


@dataclass(frozen=True)
class Step:
    """One visit to every node, then an exchange. What `function` returns, if anything, goes into the field `writes`."""

    function: NodeFunction
    writes: str = "state"
    backward: bool = False  # a sweep in reverse order


@cache
def keyword_defaults(function: NodeFunction) -> dict[str, Any]:
    """A step's parameters: all its arguments after the node."""
    return {p.name: p.default for p in list(inspect.signature(function).parameters.values())[1:]}


@dataclass(frozen=True)
class Rule:
    """Call it with parameters to get a copy that has them."""

    name: str
    steps: tuple[Step, ...]
    form: str = "correlation"  # the form of problem that it reads
    state: Literal["vector", "label", "set"] = "vector"
    schedules: tuple[str, ...] = ("lockstep", "colored", "sweep")  # the first is the default
    messages: Literal["port", "edge"] | None = None  # a vector for each end of an edge, or one that they share
    hyperedges: bool = False
    start: NodeFunction | None = None  # gives the first state
    observe: NodeFunction | None = None  # records measurements of the state, on measured rounds
    coefficients: tuple[float, float] | None = None  # the range that table entries must have
    check: Callable[[Problem, Terms, Mapping[str, float]], None] | None = None
    settled: Callable[[Sequence[Row], float], str | None] | None = None  # the stop reason, given the rows and `tol`
    tol: float | None = 1e-6
    max_rounds: int = 100
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # the ranges of parameters
    params: Mapping[str, float] = field(default_factory=dict)
    compiled: bool = True

    def __post_init__(self) -> None:
        if self.form not in FORMS:
            raise InputError(f"a rule's form must be one of {', '.join(FORMS)}, not {self.form!r}")
        functions = [step.function for step in self.steps] + [f for f in (self.start, self.observe) if f is not None]
        defaults = {name: value for function in functions for name, value in keyword_defaults(function).items()}
        if unknown := self.params.keys() - defaults.keys():
            known = f"takes {', '.join(defaults)}" if defaults else "takes no parameters"
            raise InputError(f"rule {self.name} {known}, not {min(unknown)}")
        params = {**defaults, **self.params}
        for name, value in params.items():
            low, high = self.limits.get(name, (-math.inf, math.inf))
            if not isinstance(value, Real) or not low <= float(value) <= high:
                raise InputError(f"{name} of rule {self.name} must be a number in [{low:g}, {high:g}], not {value!r}")
        object.__setattr__(self, "params", {name: float(value) for name, value in params.items()})

    def __call__(self, **params: float) -> Rule:
        return replace(self, params={**self.params, **params})

    def uncompiled(self) -> Rule:
        """The same rule run by the Python interpreter, node by node, for `print` and debuggers."""
        return replace(self, compiled=False)


@overload
def rule(function: NodeFunction, /, **options: Any) -> Rule: ...
@overload
def rule(**options: Any) -> Callable[[NodeFunction], Rule]: ...
def rule(function: NodeFunction | None = None, /, **options: Any) -> Any:
    """Decorator that makes a one-step rule of a function of a node. The options are the fields of `Rule`."""
    if function is None:
        return lambda decorated: rule(decorated, **options)
    return Rule(options.pop("name", function.__name__), (Step(function),), **options)
