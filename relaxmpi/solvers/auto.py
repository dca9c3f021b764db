"""The plan behind rule="auto"."""

from __future__ import annotations

from relaxmpi.engine.options import Options
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.rules.discrete import discrete
from relaxmpi.rules.icm import icm
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.trws import trws
from relaxmpi.solvers.plan import Plan, carry_out
from relaxmpi.solvers.probabilities import probability_rule, solve_probabilities


def local_rule(problem: Problem) -> Rule:
    if problem.family == "probabilities":
        return probability_rule(problem)
    return discrete if problem.family == "constraints" else icm if problem.hyperedges else trws


def _auto(problem: Problem, options: Options, world: World) -> Result:
    if problem.family == "probabilities":
        return solve_probabilities(problem, options, world)
    return carry_out(local_rule(problem), problem, options, world)


auto = Plan("auto", _auto, local_rule=local_rule)
