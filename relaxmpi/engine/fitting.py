"""Works out what a bare `@rx.rule` left unsaid, by tracing its function on a problem of two nodes."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np

from relaxmpi.engine.bindings import RuleInputs
from relaxmpi.engine.clock import Clock
from relaxmpi.engine.machine import Machine
from relaxmpi.engine.options import Options
from relaxmpi.model.conversions import KINDS
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.problem import Problem
from relaxmpi.model.tables import Potts
from relaxmpi.parallel.deal import deal
from relaxmpi.parallel.partition import checked_partition
from relaxmpi.parallel.world import World
from relaxmpi.rules.rule import Rule
from relaxmpi.vector.kernel import Kernel


def fitted(rule: Rule, problem: Problem) -> Rule:
    """Not collective. If no kind of state suits the function, the error is that of the one that got furthest."""
    if not rule.undecided:
        return rule

    def deciding(**choices: Any) -> Rule:
        return replace(rule, **{name: choices[name] for name in choices.keys() & rule.undecided}, undecided=frozenset())

    form, errors = problem.form if "form" in rule.undecided else rule.form, []
    for state in ("set", "label") if form == "constraints" else ("vector", "label"):
        try:
            kernels = _traced(deciding(form=form, state=state, messages="port"), problem)
        except InputError as error:
            errors.append(error)
            continue
        hyperedges = rule.hyperedges or any("hyperedges" in kernel.heard for kernel in kernels)
        if problem.hyperedges and not hyperedges:
            raise InputError(f"rule {rule.name} does not read node.hyperedges, but this problem has some")
        sends = any({"messages", "next.messages"} & {*kernel.names} for kernel in kernels)
        labels = deciding(state=state).state == "label" and not sends  # neighbours that move at once can swap for ever
        return deciding(
            form=form,
            state=state,
            hyperedges=hyperedges,
            messages="port" if sends else None,
            first_message=float(form in KINDS),
            schedules=("colored", "sweep", "lockstep") if labels else rule.schedules,
        )
    furthest = max(map(str, errors), key=lambda text: int((re.findall(r", line (\d+)", text) or [0])[0]))
    raise InputError(furthest)  # afresh, without the frames of the trace


def _traced(rule: Rule, problem: Problem) -> list[Kernel]:
    world, rule = World(), replace(rule, check=None, coefficients=None)
    small = Problem.from_costs(Graph([(0, 1)]), np.zeros((2, problem.num_labels), np.float32), Potts())
    layout = deal(small, "sweep", checked_partition(small.graph, None, 1), world)
    inputs = RuleInputs(small, rule, layout, world, "sweep", None)
    inputs.bind_extras(rule, None)
    kernels = Machine(rule, inputs, layout, world, Clock(), Options()).steps[0]
    if not any(kernel.written for kernel in kernels):
        raise InputError(f"rule {rule.name} at {rule.place}: it must return the node's new state, or send messages")
    return kernels
