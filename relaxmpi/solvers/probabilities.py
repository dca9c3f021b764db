"""What rule="auto" does with a problem given as probabilities."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from relaxmpi.engine import passes
from relaxmpi.engine.bindings import RuleInputs
from relaxmpi.engine.options import Options
from relaxmpi.engine.run import Run
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.tables import Pair
from relaxmpi.parallel.world import World
from relaxmpi.rules.bp import bp, use_odds
from relaxmpi.rules.control import Control
from relaxmpi.rules.peleg import peleg
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.tempered import TRUST, separations, standardized, tempered
from relaxmpi.solvers.borders import study_data
from relaxmpi.solvers.plan import carry_out
from relaxmpi.vector.code import INT, CannotPack, Value
from relaxmpi.vector.ops import argmax

_PAIRS = "label pairs"  # by direction and label, the neighbours that have the same label and those that do not
_COUNTED = "round counted"
_LEAST_CHAIN, _RAREST_CHANGE = 100, 0.002  # a shorter chain tells too little of how often its label changes
# The best labeling of a coarse map is smoother than the truth, and that of a fine one is rougher.
_SLOPE, _MARGIN = 1.1, 0.03
_DOUBT = 0.05  # added to each share of differing neighbours, so that no weight grows without limit
_UNSEEN = 8  # pairs, at the mean share, that are added to each count


def _count_pairs(node: Node) -> None:
    """An edge's first node counts for both ends."""
    code, counts, m = node.code, node.code[_PAIRS], node.num_labels
    if node.lanes.group > 1 and not node.lanes.planar:
        raise CannotPack

    def add(place: Value, pairs: Value) -> None:
        counts.store(place, counts.load(place) + pairs)

    for _ in code.range(0, 1):  # a loop is never interleaved with another node's, which would lose counts
        own = argmax(node.state)
        for edge in node.edges:
            for _ in code.when(edge.is_first):
                ends, row = (own, argmax(edge.state)), edge.direction * m
                if not node.lanes.planar:
                    for label in ends:
                        add(2 * (row + label) + (ends[0] != ends[1]), 1)
                    continue
                for label in range(m):
                    first, second = (code.lane_bits(end == label) for end in ends)
                    add(2 * (row + label), 2 * code.call("ctpop", first & second).astype(INT))
                    add(2 * (row + label) + 1, code.call("ctpop", first ^ second).astype(INT))


class Regions(Control):
    """Smooths until the labeling has about as many borders as the data say that the truth has.

    On a lattice, a neighbour's label also counts most along the directions in which that label now tends to go on.
    That keeps thin lines, stripes and corners, which equal weights wear away.
    """

    def on_hardware(self) -> None:
        return None

    def bind(self, inputs: RuleInputs) -> None:
        graph = inputs.problem.graph
        shape = len(graph.directions) if isinstance(graph, Lattice) else 1, inputs.problem.num_labels
        inputs.arguments.update({_PAIRS: np.zeros((*shape, 2), np.int64), _COUNTED: -1})
        if shape[0] > 1:
            inputs.arguments[TRUST] = np.ones(shape, inputs.dtype)

    def start(self, run: Run) -> None:
        arguments, prior = run.machine.arguments, study_data(run)
        if prior is not None and arguments["unary"].dtype.kind == "f":
            arguments["unary"] = arguments["unary"] * (prior.min() / prior).astype(arguments["unary"].dtype)

    def _has_enough(self, run: Run, after: int) -> bool:
        """Collective. It also sets the weights of directions for the next round."""
        arguments = run.machine.arguments
        if arguments[_COUNTED] != after:
            arguments[_PAIRS].fill(0)
            run.machine.visit_all(passes.Survey(_count_pairs), "compute")
            arguments.update({_PAIRS: run.world.reduce(arguments[_PAIRS], np.add), _COUNTED: after})
            run.reductions += 1
        seen, differing = arguments[_PAIRS].sum(axis=2), arguments[_PAIRS][..., 1]
        borders = differing.sum() / max(seen.sum(), 1)
        if TRUST in arguments:
            share = (differing + _UNSEEN * borders) / (seen + _UNSEEN) + _DOUBT
            trust = 1 / (share * share * share)
            present = seen.any(axis=1, keepdims=True)  # a lattice one node thick lacks some directions
            arguments[TRUST][...] = trust * present.sum() / np.maximum((trust * present).sum(axis=0), 1e-9)
        return bool(after > 0 and borders <= _SLOPE * run.counters["border_share"] - _MARGIN)

    @contextmanager
    def around_round(self, run: Run) -> Iterator[None]:
        """Once the state stands still it keeps having enough, so nothing needs remembering."""
        rounds = run.rule.params["rounds"]
        active = run.round <= rounds and not self._has_enough(run, run.round - 1)
        run.machine.arguments["param.rounds"] = rounds * active
        yield
        if run.tol is not None and (not active or run.round == rounds or self._has_enough(run, run.round)):
            run.closing = "finished"


class Chain(Control):
    """On a chain, belief propagation finds the exact marginals, once the table has the strength that fits the data."""

    def on_hardware(self) -> None:
        return None

    def bind(self, inputs: RuleInputs) -> None:
        pair = standardized(inputs.problem.terms("correlation")).pair
        costs = (1 - pair.values) / 2
        if inputs.problem.weights is None:
            use_odds(inputs, Pair(pair.scope, np.exp(-costs)))
        else:
            inputs.use_tables(bp, replace(inputs.terms, pair=Pair(pair.scope, costs)))

    def start(self, run: Run) -> None:
        arguments, prior = run.machine.arguments, study_data(run)
        if prior is not None:
            arguments["unary"] = arguments["unary"] + np.log(prior).astype(arguments["unary"].dtype)
        changes = min(max(run.counters["border_share"], _RAREST_CHANGE), 0.5)
        strength = math.log((1 - changes) / changes * max(run.problem.num_labels - 1, 1))
        scale = np.power if run.problem.weights is None else np.multiply
        scale(arguments["tables"], strength, out=arguments["tables"])


def probability_rule(problem: Problem) -> Rule:
    graph = problem.graph
    if problem.hyperedges:
        return peleg
    if problem.pair.scope == "edge":
        return tempered
    if separations(problem.terms("correlation").pair) is None:  # there are no borders to drift, so it can go further
        return tempered(anchor=0.05, rounds=30)
    if isinstance(graph, Lattice) and len(graph.directions) == 1 and graph.num_nodes >= _LEAST_CHAIN:
        return replace(bp(marginals=1, damping=0), control=Chain(), tol=1e-3, max_rounds=128)
    return replace(tempered, control=Regions())


def solve_probabilities(problem: Problem, options: Options, world: World) -> Result:
    if problem.hyperedges:  # peleg decays, so take its most probable labeling
        options = replace(options, keep=options.keep or "energy")
    return carry_out(probability_rule(problem), problem, options, world)
