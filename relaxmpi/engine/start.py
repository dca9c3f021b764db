"""Makes the run that suits the options."""

from __future__ import annotations

from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule


def start_run(problem: Problem, rule: Rule, options: Options, world: World) -> Run:
    """Collective."""
    return Run(problem, rule, options, world)
