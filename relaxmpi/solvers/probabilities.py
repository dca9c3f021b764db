"""What rule="auto" does with a problem given as probabilities."""

from __future__ import annotations

from relaxmpi.engine.options import Options
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.parallel.world import World
from relaxmpi.rules.icm import icm
from relaxmpi.rules.rhz import rhz
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.plan import carry_out


def probability_rule(problem: Problem) -> Rule:
    return icm if problem.hyperedges else rhz


def solve_probabilities(problem: Problem, options: Options, world: World) -> Result:
    return carry_out(probability_rule(problem), problem, options, world)
