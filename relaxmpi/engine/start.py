"""Makes the run that suits the options."""

from __future__ import annotations

from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.world import World
from relaxmpi.rules.bp import bp
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.trees import Combination


def rule_for_machine(local_rule: Rule, options: Options) -> Rule:
    """What stands for a plan. A sweep takes word widths only, and results should compare across all settings."""
    sweeps = local_rule.schedules == ("sweep",) and options.schedule != "sweep"
    return bp if options.hardware is not None and sweeps else local_rule


def start_run(problem: Problem, rule: Rule, options: Options, world: World) -> Run:
    """Collective."""
    if isinstance(rule, Combination):
        from relaxmpi.engine.combination import CombinationRun

        return CombinationRun(problem, rule, options, world)
    if options.hardware is None:
        return Run(problem, rule, options, world)
    from relaxmpi.engine.hardware_run import HardwareRun

    return HardwareRun(problem, rule, options, world)
