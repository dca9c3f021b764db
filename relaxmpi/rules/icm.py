"""Iterated conditional modes (Besag 1986): take the label that is cheapest beside the neighbours' labels."""

from __future__ import annotations

from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import argmin, smallest, where


def local_costs(node: Node) -> Value:
    by_edges = node.edges.sum(lambda edge: edge.given(edge.state))
    return node.unary + by_edges + node.hyperedges.sum(lambda hyperedge: hyperedge.given(lambda member: member.state))


@rule(
    form="costs", state="label", schedules=("colored", "sweep", "lockstep"), hyperedges=True, tol=0.0, max_rounds=1000
)
def icm(node: Node) -> Value:
    costs = local_costs(node)
    return where(smallest(costs) < costs[node.state], argmin(costs), node.state)
