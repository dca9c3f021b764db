"""Diamond's eq. 2.9: norm(p sum_j r_ij p_j). A hyperedge adds one term, as an edge does."""

from __future__ import annotations

from relaxmpi.rules.probability import NON_NEGATIVE, consistency, renormalized, whole_support
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value


@rule(form="ratio", coefficients=NON_NEGATIVE, hyperedges=True, observe=consistency)
def sum(node: Node) -> Value:
    return renormalized(node, node.state * whole_support(node))
