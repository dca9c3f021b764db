"""Belief propagation (Pearl 1988). Messages are costs, so that no product underflows."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.tables import Pair
from relaxmpi.rules.control import Control
from relaxmpi.rules.processor import Edge, Node
from relaxmpi.rules.rule import Row, Rule, Step
from relaxmpi.rules.trws import less, lowered
from relaxmpi.vector.carry import Fold
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import INFINITY, argmax, exp, log, maximum, minimum, softmax, total, where
from relaxmpi.vector.products import MIN_SUM, Semiring

_ODDS = "odds"  # an optional argument, which says that the tables hold exp(-cost)
_WIDEST_TABLE = 60.0  # beside exp(-60), what float32 flushes to zero is nothing


def _soft_minimum(a: Value, b: Value) -> Value:
    low = minimum(a, b)
    return where(low == INFINITY, low, low - log(1 + exp(where(low == INFINITY, 0.0, low - maximum(a, b)))))


SOFT_MIN_SUM = Semiring(_soft_minimum, operator.add, INFINITY, -0.0)  # sum-product, on minus logarithms


def message(edge: Edge, costs: Value, semiring: Semiring) -> Value:
    """What this node's costs, without the neighbour's part in them, say of the neighbour's labels."""
    node = edge.node
    costs = lowered(node, costs)
    if semiring is not MIN_SUM and _ODDS in node.code.arguments:
        return lowered(node, 0.0 - log(edge.offer(exp(0.0 - costs))))
    least = edge.offer(costs, MIN_SUM)
    if semiring is MIN_SUM:
        return least
    shift, table = where(least == INFINITY, 0.0, least), node.build.table
    shares = _potts_shares if table.scope == "band" and table.reach == 1 else _shares
    return lowered(node, least - log(maximum(shares(edge, costs, shift), 1.0)))


def _shares(edge: Edge, costs: Value, shift: Value) -> Value:
    """For each of the neighbour's labels, the sum of exp(shift - table - costs)."""
    node, own = edge.node, costs.spill()
    turned, shares = node.edge(edge.port._replace(side=1 - edge.port.side)), Fold(node.code, operator.add, -0.0)
    for label in node.code.range(0, node.num_labels):
        shares.add(exp(shift - (turned.given(label) + own.load(label))))
    return shares.get()


def _potts_shares(edge: Edge, costs: Value, shift: Value) -> Value:
    same, apart = edge.entry(0, 0), edge.entry(0, 1)
    return (1 - exp(same - apart)) * exp(shift - same - costs) + exp(shift - apart) * total(exp(0.0 - costs))


def _spread(tables: NDArray[Any]) -> float:
    return float(tables.max()) - float(tables.min()) if tables.size else INFINITY


class Odds(Control):
    """Where exp(-table) cannot underflow, it is taken once, and summing over labels is then a product with it."""

    is_global = False

    def on_hardware(self) -> None:
        return None

    def bind(self, inputs: Any) -> None:
        pair = inputs.terms.pair
        if inputs.problem.weights is None and not inputs.problem.hyperedges and _spread(pair.values) < _WIDEST_TABLE:
            use_odds(inputs, Pair(pair.scope, np.exp(np.subtract(pair.values.min(), pair.values, dtype=np.float64))))


def use_odds(inputs: Any, odds: Pair) -> None:
    """A rule that sums over labels is given exp(-table) for its tables."""
    inputs.use_tables(replace(bp, form="ratio"), replace(inputs.terms, pair=odds))
    inputs.arguments[_ODDS] = 1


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
        if summing != (self.steps[0].function is _sum_product):
            object.__setattr__(self, "control", Odds() if summing else None)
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
