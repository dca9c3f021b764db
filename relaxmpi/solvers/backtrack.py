"""A sure descent for rules with a step `h`: a round that worsens the objective is made again with half the step."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager

from relaxmpi.engine import passes
from relaxmpi.engine.run import Run
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.rules.control import Control
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.schemes import Scheme

_MOST_HALVINGS = 30  # in one round; after that the state stays as it was


def _badness(run: Run) -> int:
    """Collective. The objective as an exact sum, lower being better. What the round recorded is left for its row."""
    assert run.rule.observe is not None
    tally, pending = run.machine.tally, set(run.machine.tally.used)
    run.machine.visit_all(passes.Survey(run.rule.observe), "measure")
    sums = {name: tally.take(name) for name in sorted(tally.used.keys() - pending)}
    with run.world.together():
        if (own := sums.get("sum:objective", sums.get("sum:consistency"))) is None:
            raise InputError("backtrack needs a rule whose observe function records an objective")
    run.reductions += 1
    return int(run.world.reduce(own, operator.add)) * (1 if run.rule.objective_falls else -1)


class _Backtracking(Control):
    def on_hardware(self) -> Control:
        raise InputError("backtrack needs a global sum every round, so it cannot run on hardware")

    @contextmanager
    def around_round(self, run: Run) -> Iterator[None]:
        machine, arguments = run.machine, run.machine.arguments
        arguments["param.h"] = run.counters.setdefault("step", run.rule.params["h"])
        state, before = arguments["state"].copy(), _badness(run)
        yield
        for halvings in range(_MOST_HALVINGS + 1):
            if _badness(run) <= before:
                break
            arguments["state"][...] = state
            for name in list(machine.tally.used):
                machine.tally.take(name)
            if halvings < _MOST_HALVINGS:
                arguments["param.h"] = run.counters["step"] = run.counters["step"] / 2
                machine.run_round(run.round, True)


def _control(problem: Problem, rule: Rule) -> Control:
    if "h" not in rule.params or rule.observe is None or rule.messages or rule.state != "vector":
        raise InputError(f"backtrack needs a rule with a step h and an objective, such as fb or hz, not {rule.name}")
    return _Backtracking()


backtrack = Scheme("backtrack", params={"rule": "fb"}, control=_control)
