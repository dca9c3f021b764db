"""Rosenfeld, Hummel and Zucker's rule: norm(p (1 + sum_j w_ij r_ij p_j))."""

from __future__ import annotations

from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import maximum, normalize, total, where


def consistency(node: Node) -> None:
    """Hummel and Zucker's average local consistency."""
    node.record("objective", total(node.state * node.support()))


@rule(form="correlation", coefficients=(-1, 1), observe=consistency)
def rhz(node: Node) -> Value:
    support = node.support() * (1.0 / maximum(node.total_weight, 1.0))
    grown = node.state * maximum(1 + support, 0.0)
    node.count("degenerate", total(grown) == 0)
    return where(node.edges.count > 0, normalize(grown, node.state), node.state)
