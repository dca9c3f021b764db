"""The forest pass: messages go from the leaves to the roots, then back out with the labels.

These rules need a sweep in which every node comes after its parent, which `solvers.viterbi.forest_pass` arranges.
"""

from __future__ import annotations

from dataclasses import replace

from relaxmpi.rules.bp import SOFT_MIN_SUM, Odds, message
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import NodeFunction, Rule, Step
from relaxmpi.rules.trws import best_label, less, lowered
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import argmin, softmax
from relaxmpi.vector.products import MIN_SUM, Semiring


def _inward(node: Node, semiring: Semiring) -> None:
    below = node.unary + node.behind.sum(lambda edge: edge.received)
    for edge in node.ahead:
        edge.send(message(edge, below, semiring))


def _belief(node: Node) -> Value:
    return lowered(node, node.unary + node.edges.sum(lambda edge: edge.received))


def _outward(node: Node, semiring: Semiring) -> Value:
    belief = _belief(node)
    for edge in node.ahead:
        edge.send(message(edge, less(node, belief, edge.received), semiring))
    return belief


def _min_inward(node: Node) -> None:
    _inward(node, MIN_SUM)


def _min_outward(node: Node) -> Value:
    """A child chooses beside its parent's label: separate choices can clash where optima tie."""
    _outward(node, MIN_SUM)
    return best_label(node)


def _sum_inward(node: Node) -> None:
    _inward(node, SOFT_MIN_SUM)


def _sum_outward(node: Node) -> Value:
    return argmin(_outward(node, SOFT_MIN_SUM))


def _marginals(node: Node) -> Value:
    return softmax(0.0 - _belief(node))


def _pass(inward: NodeFunction, outward: NodeFunction, beliefs: NodeFunction) -> Rule:
    steps = (Step(inward, backward=True), Step(outward), Step(beliefs, "beliefs"))
    return Rule(
        "viterbi", steps, form="costs", state="label", schedules=("sweep",), messages="port", tol=None, max_rounds=1
    )


min_sum_pass = _pass(_min_inward, _min_outward, _belief)
sum_product_pass = replace(_pass(_sum_inward, _sum_outward, _marginals), control=Odds())
