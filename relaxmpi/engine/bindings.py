"""Kernel arguments that only some rules and options need."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.engine.inputs import Inputs
from relaxmpi.model import checks
from relaxmpi.model.conversions import Terms
from relaxmpi.model.errors import InputError
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.sources import ArraySource, Block, Source
from relaxmpi.model.tables import Pair
from relaxmpi.rules.rule import Rule


def truth_source(problem: Problem, truth: Any) -> Source:
    """True labels, negative where unknown: an array, a source, or a dict by name that may leave nodes out."""
    shape = problem.graph.shape
    if isinstance(truth, Mapping):
        names, known = list(problem.names_of_labels()), truth
        truth = np.full(problem.num_nodes, -1)
        for node, label in known.items():
            if label not in names:
                raise InputError(f"truth gives node {node!r} the label {label!r}, which the problem does not have")
            truth[problem.names.node(node)] = names.index(label)
    if not isinstance(truth, Source):
        array = checks.real_array(truth, "truth")
        truth = ArraySource(array.reshape(shape) if array.shape == (problem.num_nodes,) else array, len(shape))
    if (*truth.shape, *truth.row) != shape:
        raise InputError(f"truth must have shape {shape}, not {(*truth.shape, *truth.row)}")
    found: Source = truth
    return found


def read_truth(source: Source, block: Block, labels: int) -> NDArray[np.int32]:
    """The checked labels of a block, with -1 where they are unknown."""
    known = source.read(block)
    if (wrong := ~(known < labels) | (known != np.floor(known))).any():
        raise InputError(f"truth holds {known[wrong][0]}, but labels are 0 to {labels - 1}, or -1 if unknown")
    return np.ascontiguousarray(np.where(known < 0, -1, known.astype(np.int32)), np.int32)


class RuleInputs(Inputs):
    def use_tables(self, rule: Rule, terms: Terms) -> None:
        """Not collective. The rule sees these tables instead, but energies and bounds do not."""
        self.terms = terms
        self.build = replace(self.build, table=self._bind_tables("", terms, rule.form, self.dtype))
        if rule.transposes:
            self._bind_transposed(rule)

    def _bind_transposed(self, rule: Rule) -> None:
        pair = self.terms.pair
        if pair.reverse is not None:
            pair = Pair(pair.scope, pair.reverse.swapaxes(1, 2), pair.values.swapaxes(1, 2))
        self._bind_tables("transposed.", replace(self.terms, pair=pair), rule.form, self.dtype)

    def bind_extras(self, rule: Rule, truth: Any) -> None:
        """Not collective."""
        problem, graph = self.problem, self.problem.graph
        if rule.retable is not None:
            self.use_tables(rule, rule.retable(self.terms))
        elif rule.transposes:
            self._bind_transposed(rule)
        if isinstance(graph, Lattice) and "ends" in self.layout.arguments:
            self.arguments["edge_directions"] = self._directions_by_slot()
        constants = {} if rule.constants is None else rule.constants(problem, self.terms)
        self.arguments.update({f"param.{name}": float(value) for name, value in constants.items()})
        if truth is not None:
            self.arguments["truth"] = read_truth(truth_source(problem, truth), self.layout.block, problem.num_labels)
