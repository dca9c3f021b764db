"""Sequential tree-reweighted message passing (Kolmogorov 2006), with one stored vector per edge.

A hyperedge stores one vector per member.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

from relaxmpi.model.checks import COSTS, value_range
from relaxmpi.model.conversions import Terms
from relaxmpi.model.problem import Problem
from relaxmpi.rules.hyperedges import Hyperedge
from relaxmpi.rules.processor import Edge, Node
from relaxmpi.rules.rule import Row, Rule, Step
from relaxmpi.vector.code import FLOAT64, Value
from relaxmpi.vector.ops import INFINITY, argmin, maximum, minimum, smallest, where
from relaxmpi.vector.products import MIN_SUM

_RISE_ROUNDS = 8  # over which the bound's rise is averaged


def less(node: Node, costs: Value, taken: Value) -> Value:
    """costs - taken. An infinite cost marks a label that no feasible labeling has, and it stays infinite."""
    return where(costs == INFINITY, costs, costs - taken) if node.hard else costs - taken


def lowered(node: Node, costs: Value) -> Value:
    """With the least cost at zero."""
    return less(node, costs, smallest(costs))


def _heard(hyperedge: Hyperedge) -> Value:
    """A hyperedge holds its table plus what its members have sent it, and each member holds that much less."""
    return hyperedge.support(lambda member: member.received, MIN_SUM)


def _by_edges(node: Node) -> Value:
    return node.unary + node.edges.sum(lambda edge: edge.received)


def _links_ahead(node: Node) -> Value:
    return node.hyperedges.fold(operator.add, 0, lambda h: where(h.has_ahead, 1, 0)) + node.ahead.count


def _chains(node: Node) -> Value:
    behind = node.hyperedges.fold(operator.add, 0, lambda h: where(h.has_behind, 1, 0)) + node.behind.count
    return maximum(maximum(_links_ahead(node), behind), 1)


def _sweep(node: Node, boost: Value = 0.0) -> Value:
    """A `boost` near 0.15 leans toward belief propagation: good labelings come much sooner, under a looser bound."""
    boost = node.each_round("boost", lambda: boost * node.parameter("finite_tables")) if node.hard else boost
    share = (_by_edges(node) + node.hyperedges.sum(_heard)) * minimum((1 + boost) / _chains(node), 1.0)
    labeling = node.measuring and node.build.backward
    label = best_label(node) if labeling else None
    for hyperedge in node.hyperedges:
        given = where(share == INFINITY, share, share * where(hyperedge.has_ahead, 1, 0))
        hyperedge.send(lowered(node, less(node, given, _heard(hyperedge))))
    exact_share = _bound_of_node(node.exact) if labeling else None
    for edge in node.ahead:
        message = edge.offer(lowered(node, less(node, share, edge.received)), MIN_SUM, folded=0.0)
        if labeling:
            _bound_of_edge(edge.exact, exact_share, message)
        edge.send(message)
    return label


def best_label(node: Node) -> Value:
    """The best label beside those already chosen, with messages standing in for the rest."""
    chosen = node.behind.sum(lambda edge: edge.given(edge.state))
    higher = node.hyperedges.sum(lambda h: where(h.has_ahead, _heard(h), h.given(lambda member: member.state)))
    return argmin(node.unary + chosen + node.ahead.sum(lambda edge: edge.received) + higher)


# Whatever vectors are stored, the energy splits into a term per node, edge and hyperedge, and their minima add up
# to a bound. They are taken in float64 from the stored vectors, so float32 rounding loosens it but cannot break it.
def _bound_of_node(node: Node) -> Value:
    held, kept = _by_edges(node), _chains(node) - _links_ahead(node)
    if node.site.hyperedge_sizes:
        given = node.hyperedges.sum(lambda hyperedge: hyperedge.sent)
        held, kept = where(given == INFINITY, given, held - given), where(node.ahead.count == 0, 1, kept)
    for hyperedge in node.hyperedges:
        for _ in node.code.when(~hyperedge.has_ahead):
            node.record("lower_bound", smallest(_heard(hyperedge) + hyperedge.sent))
    share = held / (kept + node.ahead.count)
    lowest = smallest(share)
    node.record("lower_bound", where(lowest == INFINITY, lowest, kept * lowest))
    return share


def _bound_of_edge(edge: Edge, share: Value, message: Value) -> None:
    offered = edge.offer(less(edge.node, share, edge.received), MIN_SUM)
    edge.node.record("lower_bound", smallest(less(edge.node, offered, message.astype(FLOAT64))))


def _constants(problem: Problem, terms: Terms) -> dict[str, float]:
    """Only finite tables bound boosted messages. Others overflow, and an infinity would rule out a possible label."""
    return {"finite_tables": all(value_range(table, COSTS, "pair costs")[1] < INFINITY for table in terms.tables())}


def gap_is_closed(energy: float, bound: float) -> bool:
    return energy < INFINITY and energy - bound <= 1e-12 * abs(energy)


def _settled(rows: Sequence[Row], tol: float) -> str | None:
    """Stop when the bound's rise per round is a small part of all that it has risen, whatever the costs' offset."""
    bounded = [row for row in rows if "lower_bound" in row]
    first, last = bounded[0], rows[-1]
    if last["lower_bound"] == INFINITY:
        return "infeasible"
    if gap_is_closed(last["energy"], last["lower_bound"]):
        return "optimal"
    before = next((row for row in reversed(bounded) if row["round"] <= last["round"] - _RISE_ROUNDS), None)
    if before is None:
        return None
    rise = (last["lower_bound"] - before["lower_bound"]) / (last["round"] - before["round"])
    return "converged" if rise <= tol * max(last["lower_bound"] - first["lower_bound"], 0.0) else None


trws = Rule(
    "trws",
    (Step(_sweep), Step(_sweep, backward=True)),
    form="costs",
    state="label",
    schedules=("sweep",),
    messages="edge",
    hyperedges=True,
    settled=_settled,
    constants=_constants,
    limits={"boost": (0, 1)},
    tol=1e-5,
    max_rounds=500,
)
