"""Discrete relaxation (Diamond's eq. 2.3): keep the labels that every neighbour supports."""

from __future__ import annotations

import sys

from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value


def labels_left(node: Node) -> None:
    node.record("objective", node.state.count())
    node.count("empty", ~node.state.any())


@rule(form="constraints", state="set", hyperedges=True, observe=labels_left, tol=0.0, max_rounds=sys.maxsize)
def discrete(node: Node) -> Value:
    by_edges = node.edges.all(lambda edge: edge.support(edge.state))
    by_hyperedges = node.hyperedges.all(lambda hyperedge: hyperedge.support(lambda member: member.state))
    return node.state & by_edges & by_hyperedges
