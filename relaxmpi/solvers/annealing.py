"""The plan behind rule="anneal": Gibbs sweeps at a falling temperature, then ICM. All of it is local."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.rules.gibbs import cooled, draw, gibbs
from relaxmpi.rules.icm import icm, local_costs
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import Step
from relaxmpi.solvers.plan import Plan
from relaxmpi.solvers.trail import Trail
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import INFINITY, log, smallest, where

_SWEEPS = 200
_HOTTEST, _FALL = 1.0, 14.0  # the first temperature, in margins; and the first over the last


def _margins(node: Node) -> None:
    """How much more a node's second-best label costs than its best, beside the neighbours' labels."""
    costs = local_costs(node)
    least = smallest(costs)
    margin = smallest(where(costs > least + 1e-5 * abs(least), costs, INFINITY))
    node.count("margins", margin < INFINITY)
    node.record("log_margin", where(margin < INFINITY, log(margin - least), 0.0))


def _sample(node: Node, temperature: Value = 1.0, cooling: Value = 1.0) -> Value:
    return draw(node, local_costs(node), cooled(node, temperature, cooling))


_descent = replace(icm, name="descent", observe=_margins)
_sampler = replace(gibbs, name="sampler", steps=(Step(_sample),), params={}, observe=None)


def descend(trail: Trail, start: Any, rounds: int = icm.max_rounds) -> tuple[Result, float]:
    """ICM. Also gives the geometric mean of the nodes' margins, which sets the scale of temperatures."""
    schedule = trail.options.schedule or "sweep"
    found = trail.run("icm", _descent, rounds, init=start, schedule=schedule, measure_every=4)
    count, total = (found.history[name][-1] for name in ("margins", "log_margin"))
    return found, math.exp(total / count) if count and math.isfinite(total) else 1.0


def cool(trail: Trail, start: Result, hottest: float, coldest: float, sweeps: int) -> Result:
    """Gibbs sweeps and ICM. Where rounds are short, a tenth of them is kept for ICM."""
    sweeps = min(sweeps, trail.rounds(1 << 40) * 9 // 10)
    sampler = _sampler(temperature=hottest, cooling=max((coldest / hottest) ** (1 / max(sweeps - 1, 1)), 1e-6))
    schedule = trail.options.schedule or "sweep"
    sampled = trail.run("anneal", sampler, sweeps, init=start, schedule=schedule, measure_every=32)
    return descend(trail, sampled)[0]


def temperatures(margin: float) -> tuple[float, float]:
    return _HOTTEST * margin, _HOTTEST * margin / _FALL


def _anneal(problem: Problem, options: Options, world: World, sweeps: int, temperature: Any, coldest: Any) -> Result:
    with world.together():
        if not isinstance(sweeps, Integral | None) or (sweeps or 0) < 0:
            raise InputError(f"sweeps of rule anneal must be a whole number, 0 or more, not {sweeps!r}")
        for name, value in (("temperature", temperature), ("coldest", coldest)):
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"{name} of rule anneal must be a number above 0, not {value!r}")
        if None not in (temperature, coldest) and coldest > temperature:
            raise InputError(f"coldest of rule anneal is {coldest}, above its first temperature of {temperature}")
        if options.stop is not None or options.keep is not None:
            raise InputError("rule anneal runs all its sweeps and keeps its best stage: for stop or keep, use gibbs")
    trail = Trail(problem, options, world)
    found, margin = descend(trail, options.init, trail.rounds(40) // 10)
    hottest = temperature or max(temperatures(margin)[0], coldest or 0)
    sweeps = (options.max_rounds or _SWEEPS) if sweeps is None else sweeps
    found = cool(trail, found, hottest, coldest or hottest / _FALL, sweeps)
    result = trail.finish(found.stop_reason, rule="anneal")
    result.options["params"] = {"sweeps": sweeps, "temperature": hottest, "coldest": coldest or hottest / _FALL}
    return result


anneal = Plan(
    "anneal",
    _anneal,
    {"sweeps": None, "temperature": None, "coldest": None},
    local_rule=lambda _: gibbs(cooling=0.97),
)
