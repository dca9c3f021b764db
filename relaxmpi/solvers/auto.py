"""The plan behind rule="auto"."""

from __future__ import annotations

from relaxmpi import rules
from relaxmpi.engine.options import Options
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.plan import Plan, carry_out


def local_rule(problem: Problem) -> Rule:
    chosen = {"constraints": rules.discrete, "costs": rules.trws, "probabilities": rules.rhz}[problem.family]
    return chosen if chosen.hyperedges or not problem.hyperedges else rules.icm


def _auto(problem: Problem, options: Options, world: World) -> Result:
    return carry_out(local_rule(problem), problem, options, world)


auto = Plan("auto", _auto, local_rule=local_rule)
