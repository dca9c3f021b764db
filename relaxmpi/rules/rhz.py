"""Rosenfeld, Hummel and Zucker's rule: norm(p (1 + sum_j w_ij r_ij p_j))."""

from __future__ import annotations

from relaxmpi.rules.probability import consistency, renormalized
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import maximum


def reinforced(node: Node) -> Value:
    return node.state * maximum(1 + node.mean_support(), 0.0)


@rule(form="correlation", coefficients=(-1, 1), observe=consistency)
def rhz(node: Node) -> Value:
    return renormalized(node, reinforced(node))
