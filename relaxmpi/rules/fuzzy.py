"""Fuzzy relaxation (Diamond's eq. 2.4): min(p(a), min_j max_b min(r_ij(a, b), p_j(b))). Nothing is normalised."""

from __future__ import annotations

import sys

from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import largest, minimum, total
from relaxmpi.vector.products import MAX_MIN


def _memberships(node: Node) -> Value:
    node.require(largest(node.unary) <= 1, "initial values must lie in [0, 1]")
    return node.unary


def _membership_left(node: Node) -> None:
    node.record("objective", total(node.state))


@rule(
    form="ratio",
    coefficients=(0, 1),
    start=_memberships,
    observe=_membership_left,
    minimizes=True,
    offers="max-min",
    tol=0.0,
    max_rounds=sys.maxsize,
)
def fuzzy(node: Node) -> Value:
    return minimum(node.state, node.edges.min(lambda edge: edge.support(edge.state, MAX_MIN)))
