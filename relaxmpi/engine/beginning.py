"""A machine's first state: from the nodes' own data, from given labels, or from an earlier result."""

from __future__ import annotations

from typing import Any

from relaxmpi.engine import fields, passes
from relaxmpi.engine.machine import Machine
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result, whole_piece
from relaxmpi.model.storage import digest, is_identifiable
from relaxmpi.rules.rule import Rule


def _is_of(init: Result, problem: Problem) -> bool:
    known = init.problem
    return known is problem or (known is not None and is_identifiable(known) and digest(known) == digest(problem))


def continues(rule: Rule, init: Any, problem: Problem) -> bool:
    """Whether `init` gives its state and round, and not just its labels."""
    if not (isinstance(init, Result) and init.rule == rule.name and "state" in init.pieces):
        return False
    return not rule.timed or _is_of(init, problem)


def from_result(machine: Machine, init: Result, problem: Problem) -> bool:
    """Collective. Returns whether it is a result of this very problem."""
    scratch = {step.writes for step in machine.rule.steps if step.scratch}
    needed = [name for name in machine.spaces if name not in scratch]
    with machine.world.together():
        if missing := needed - init.pieces.keys():
            raise InputError(f"init was saved without its {min(missing)}: save with gather=False, or pass its labels")
    for name in needed:
        fields.restore(machine, name, init.pieces[name]())
    if not (same := machine.world.reduce(_is_of(init, problem), min)):
        fields.forget_infinities(machine)
    return same


def afresh(machine: Machine, init: Any) -> None:
    """Collective. From the nodes' own data, and from the labels of `init` if there is one."""
    problem, rule = machine.problem, machine.rule
    if init is not None:
        with machine.world.together():
            given = None if isinstance(init, Result) else problem.checked_labels(init, "init")
        shape = problem.graph.shape
        piece = init.pieces["labels"]() if given is None else whole_piece(given.reshape(shape), shape)()
        fields.restore(machine, "labels", piece)
        with machine.world.together():
            if piece.rows.max(initial=0) >= problem.num_labels:
                raise InputError(f"init has label {piece.rows.max()}, but the problem has {problem.num_labels} labels")
    for name in ("messages", "member_messages"):
        if rule.first_message and name in machine.spaces:
            machine.arguments[name].fill(rule.first_message)
    machine.visit_all(passes.Start(rule.start, rule.form, init is not None), "setup")
    machine.refresh("state")
