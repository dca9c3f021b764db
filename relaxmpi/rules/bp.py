"""Belief propagation (Pearl 1988). Messages are costs, so that no product underflows."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from relaxmpi.rules.processor import Edge, Node
from relaxmpi.rules.rule import Row, Rule, Step
from relaxmpi.rules.trws import less, lowered
from relaxmpi.vector.carry import Fold
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import INFINITY, argmax, exp, log, maximum, minimum, softmax, where
from relaxmpi.vector.products import MIN_SUM, Semiring


def _soft_minimum(a: Value, b: Value) -> Value:
    low = minimum(a, b)
    return where(low == INFINITY, low, low - log(1 + exp(where(low == INFINITY, 0.0, low - maximum(a, b)))))


SOFT_MIN_SUM = Semiring(_soft_minimum, operator.add, INFINITY, -0.0)  # sum-product, on minus logarithms


def message(edge: Edge, costs: Value, semiring: Semiring) -> Value:
    """What this node's costs, without the neighbour's part in them, say of the neighbour's labels."""
    node = edge.node
    costs = lowered(node, costs)
    least = edge.offer(costs, MIN_SUM)
    if semiring is MIN_SUM:
        return least
    shift, own = where(least == INFINITY, 0.0, least), costs.spill()
    turned, shares = node.edge(edge.port._replace(side=1 - edge.port.side)), Fold(node.code, operator.add, -0.0)
    for label in node.code.range(0, node.num_labels):
        shares.add(exp(shift - (turned.given(label) + own.load(label))))
    return lowered(node, least - log(maximum(shares.get(), 1.0)))


def _damped(node: Node, new: Value, old: Value, damping: Value) -> Value:
    mixed = new + damping * (old - new)
    return where(maximum(new, old) == INFINITY, new, mixed) if node.hard else mixed


def _propagate(node: Node, damping: Value, semiring: Semiring) -> Value:
    def heard(hyperedge: Value) -> Value:
        return hyperedge.support(lambda member: member.received, semiring)

    belief = node.unary + node.edges.sum(lambda edge: edge.received) + node.hyperedges.sum(heard)
    for edge in node.edges:
        edge.send(_damped(node, message(edge, less(node, belief, edge.received), semiring), edge.sent, damping))
    for hyperedge in node.hyperedges:
        hyperedge.send(_damped(node, lowered(node, less(node, belief, heard(hyperedge))), hyperedge.sent, damping))
    return lowered(node, belief)


def _min_sum(node: Node, damping: Value = 0.5, marginals: Value = 0) -> Value:
    return _propagate(node, damping, MIN_SUM)


def _sum_product(node: Node, damping: Value = 0.5, marginals: Value = 1) -> Value:
    return softmax(0.0 - _propagate(node, damping, SOFT_MIN_SUM))


def _own_costs(node: Node) -> Value:
    return lowered(node, node.unary)


def _own_marginals(node: Node) -> Value:
    return softmax(0.0 - node.unary)


def _most_probable(node: Node) -> Value:
    label = argmax(node.state)
    node.write("labels", node.site.row, label)
    return label


def _settled(rows: Sequence[Row], tol: float) -> str | None:
    """Where all costs are tiny, so is every change, and `tol` is taken relative to the largest."""
    changes = [row["change"] for row in rows if row.get("change", INFINITY) < INFINITY]
    return "converged" if rows[-1]["change"] <= tol * min(1.0, max(changes, default=0.0)) else None


@dataclass(frozen=True)
class BeliefPropagation(Rule):
    """The state is each label's cost above the best, or with `marginals=True` its probability under exp(-energy)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        summing = bool(self.params["marginals"])
        object.__setattr__(self, "steps", (Step(_sum_product if summing else _min_sum),))
        object.__setattr__(self, "start", _own_marginals if summing else _own_costs)
        object.__setattr__(self, "observe", _most_probable if summing else None)


bp = BeliefPropagation(
    "bp",
    (Step(_min_sum),),
    form="costs",
    messages="port",
    hyperedges=True,
    limits={"damping": (0, 0.99), "marginals": (0, 1)},
    settled=_settled,
    max_rounds=500,
)
