"""Perturbation: run a rule, score its labeling, shake the state, and go on. The best labeling is returned."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from relaxmpi.engine import fields, passes
from relaxmpi.engine.bindings import RuleInputs
from relaxmpi.engine.history import is_small
from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run
from relaxmpi.model.conversions import KINDS
from relaxmpi.model.errors import InputError
from relaxmpi.model.parameters import check_number
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import block_ids
from relaxmpi.rules.control import Control
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import Rule
from relaxmpi.solvers.schemes import Scheme
from relaxmpi.vector.keyed import keyed_uniform
from relaxmpi.vector.ops import INFINITY, argmax, log, normalize, where

_STREAM = 1 << 20  # in place of a step's number, so that the rule's own random numbers are others


@dataclass(frozen=True)
class _Shake(passes.Pass):
    """Towards a point drawn evenly from the simplex of the labels that the data allow."""

    form: str

    def __call__(self, node: Node) -> None:
        strength = node.parameter("perturb.strength")
        allowed = node.unary > 0 if self.form in KINDS else node.unary < INFINITY
        point = normalize(where(allowed, 0.0 - log(node.random_vector()), 0.0))
        if node.build.state == "label":
            shaken = where(node.random() < strength, argmax(point), node.state)
        else:
            shaken = (1 - strength) * node.state + strength * point
        node.write("state", node.site.row, shaken)


def _consistency_of_labels(node: Node) -> None:
    label = node["labels"]
    by_edges = node.edges.sum(lambda edge: edge.entry(label, edge["labels"]))
    node.record("score", by_edges + node.hyperedges.sum(lambda h: h.given(lambda member: member["labels"])[label]))


@dataclass(frozen=True)
class _Perturbation(Control):
    rounds: int
    strength: float
    repeats: int
    measure_kept: str

    def on_hardware(self) -> Control:
        raise InputError("perturb returns its best round, but hardware returns its last")

    def prepare(self, problem: Problem, options: Options) -> tuple[Problem, Options]:
        each_round = is_small(problem.num_nodes * problem.num_labels) or options.truth is not None
        every = options.measure_every or (1 if each_round else self.rounds)
        return problem, replace(
            options,
            max_rounds=self.rounds * self.repeats if options.max_rounds is None else options.max_rounds,
            tol=None,
            keep=options.keep or self.measure_kept,
            measure_every=math.gcd(every, self.rounds),  # the last round of each repeat must be measured
        )

    def bind(self, inputs: RuleInputs) -> None:
        inputs.arguments["param.perturb.strength"] = self.strength

    @contextmanager
    def around_round(self, run: Run) -> Iterator[None]:
        machine = run.machine
        if run.round > 1 and (run.round - 1) % self.rounds == 0:
            if run.rule.messages:
                self._shrink_messages(run)
            else:
                machine.arguments.update({"round": run.round, "step": _STREAM})
                machine.visit_all(_Shake(None, run.rule.form), "compute")
                machine.refresh("state")
        yield

    def _shrink_messages(self, run: Run) -> None:
        """A message rule's state follows from its messages, so each of their entries loses a random share."""
        for number, (name, make) in enumerate(fields.export(run.machine, copy=False).items()):
            if run.machine.spaces[name] != "node":
                piece = make()
                keys = block_ids(piece.block, piece.shape)[..., None], np.arange(run.problem.num_labels)
                kept = 1 - self.strength * keyed_uniform(run.options.seed, run.round, _STREAM + number, *keys)
                fields.restore(run.machine, name, replace(piece, rows=piece.rows * kept.astype(piece.rows.dtype)))

    def measure(self, run: Run) -> None:
        ends = run.round == run.last_round or (run.round and run.round % self.rounds == 0)
        if ends and run.rule.form in KINDS:
            run.machine.refresh("labels")
            run.machine.visit_all(passes.Survey(_consistency_of_labels), "measure")

    def present(self, result: Result) -> Result:
        if "kept_round" in result.details and "score" in result.history:
            result.details["score"] = float(result.history["score"][result.details["kept_round"]])
        return result


def _control(problem: Problem, rule: Rule, rounds: int, strength: float, repeats: int) -> Control:
    check_number("rounds", rounds, Integral, 1, 2**31)
    check_number("repeats", repeats, Integral, 1, 2**31)
    check_number("strength", strength, Real, 0, 1)
    if rule.form == "constraints" or not (rule.messages or rule.state == "label" or rule.form in KINDS):
        raise InputError(f"perturb shakes probabilities, labels or messages, but rule {rule.name} keeps none of these")
    return _Perturbation(int(rounds), float(strength), int(repeats), "score" if rule.form in KINDS else "energy")


perturb = Scheme("perturb", params={"rule": "rhz", "rounds": 30, "strength": 0.9, "repeats": 10}, control=_control)
