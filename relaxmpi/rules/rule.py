"""What a rule is: steps that every node runs, and what the engine must know to run them."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from numbers import Real
from typing import Any, Literal, overload

from relaxmpi.model.conversions import FORMS, Terms
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.rules.control import Control
from relaxmpi.vector.code import Value

NodeFunction = Callable[..., Value]  # takes a Node, then parameters by keyword
SCHEDULES = ("lockstep", "colored", "sweep")
_DECIDABLE = frozenset({"form", "state", "schedules", "messages", "hyperedges", "first_message"})
Row = dict[str, float]  # the measurements of one round


@dataclass(frozen=True)
class Step:
    """One visit to every node, then an exchange. What `function` returns, if anything, goes into the field `writes`."""

    function: NodeFunction
    writes: str = "state"
    backward: bool = False  # a sweep in reverse order
    scratch: bool = False  # the field is not needed from one round to the next


def place_of(function: NodeFunction, *, last_line: bool = False) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return repr(function)
    lines = [line for _, _, line in code.co_lines() if line] if last_line else []
    return f"{code.co_filename}, line {max(lines, default=code.co_firstlineno)}"


def is_built_in(function: NodeFunction) -> bool:
    return (getattr(function, "__module__", None) or "").startswith("relaxmpi.")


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
    schedules: tuple[str, ...] = SCHEDULES  # the first is the default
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
    minimizes: bool = False  # the objective that it records; that of a rule on costs is always minimised
    timed: bool = False  # it ends by the round's number, so on another problem an earlier result gives only its labels
    first_message: float = 0.0  # what has been received before round 1
    transposes: bool = False  # it reads `node.transposed`
    constants: Callable[[Problem, Terms], Mapping[str, float]] | None = None  # more values for `node.parameter`
    retable: Callable[[Terms], Terms] | None = None  # the tables that it runs on; the energy keeps the given ones
    control: Control | None = None
    undecided: frozenset[str] = frozenset()  # fields that are worked out from the problem and the function
    source: str | None = None  # "file.py:name", if it was loaded so
    offers: Literal["sum-product", "max-min"] | None = None  # it takes `edge.support(edge.state)` on every edge

    def __post_init__(self) -> None:
        if self.form not in FORMS:
            raise InputError(f"a rule's form must be one of {', '.join(FORMS)}, not {self.form!r}")
        if self.state not in ("vector", "label", "set") or self.messages not in (None, "port", "edge"):
            raise InputError(f"rule {self.name}: state must be vector, label or set, and messages port or edge")
        if self.offers not in (None, "sum-product", "max-min"):
            raise InputError(f"rule {self.name}: offers must be sum-product or max-min, not {self.offers!r}")
        if not self.schedules or not all(schedule in SCHEDULES for schedule in self.schedules):
            raise InputError(f"rule {self.name}: schedules must list some of {SCHEDULES}, not {self.schedules!r}")
        if not (isinstance(self.steps, Sequence) and self.steps and all(isinstance(s, Step) for s in self.steps)):
            raise InputError(f"rule {self.name}: steps must be a tuple of one or more rx.Step")
        functions = [step.function for step in self.steps] + [f for f in (self.start, self.observe) if f is not None]
        defaults = {name: value for function in functions for name, value in keyword_defaults(function).items()}
        if unknown := self.params.keys() - defaults.keys():
            known = f"takes {', '.join(defaults)}" if defaults else "takes no parameters"
            raise InputError(f"rule {self.name} {known}, not {min(unknown)}")
        params = {**defaults, **self.params}
        for name, value in params.items():
            if value is inspect.Parameter.empty:
                place = place_of(next(f for f in functions if name in keyword_defaults(f)))
                raise InputError(f"rule {self.name} at {place}: a rule takes the node, then parameters with defaults")
            low, high = self.limits.get(name, (-math.inf, math.inf))
            if not isinstance(value, Real) or not low <= float(value) <= high:
                raise InputError(f"{name} of rule {self.name} must be a number in [{low:g}, {high:g}], not {value!r}")
        object.__setattr__(self, "params", {name: float(value) for name, value in params.items()})

    def __call__(self, **params: float) -> Rule:
        return replace(self, params={**self.params, **params})

    @property
    def place(self) -> str:
        """Where its last step ends."""
        return place_of(self.steps[-1].function, last_line=True)

    @property
    def is_steered(self) -> bool:
        """By something global."""
        return self.control is not None and self.control.is_global

    @property
    def objective_falls(self) -> bool:
        return self.minimizes or self.form == "costs"

    def uncompiled(self) -> Rule:
        """The same rule run by the Python interpreter, node by node, for `print` and debuggers."""
        return replace(self, compiled=False)


@overload
def rule(function: NodeFunction, /, **options: Any) -> Rule: ...
@overload
def rule(**options: Any) -> Callable[[NodeFunction], Rule]: ...
def rule(function: NodeFunction | None = None, /, **options: Any) -> Any:
    """Decorator that makes a one-step rule of a function of a node. The options are the fields of `Rule`.

    Without options, the rule sees a problem in the form that it was given in, its state is of the kind that it
    returns, and it has messages and hyperedges if it uses them.
    """
    if function is None:
        return lambda decorated: rule(decorated, **options)
    if not inspect.isfunction(function):
        raise InputError(f"@rx.rule takes a function, and options by keyword, not {function!r}")
    if unknown := options.keys() - {option.name for option in fields(Rule)}:
        raise InputError(f"@rx.rule at {place_of(function)} has no option {min(unknown)!r}")
    undecided = frozenset() if is_built_in(function) else _DECIDABLE - options.keys()
    return Rule(**{"name": function.__name__, "steps": (Step(function),), "undecided": undecided, **options})
