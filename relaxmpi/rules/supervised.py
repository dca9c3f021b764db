"""Supervised relaxation (Richards et al.): rhz, then norm(p (1 + beta (m p0 - 1))), so that the data keep a say."""

from __future__ import annotations

from relaxmpi.rules.probability import among_labels, consistency, renormalized
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rhz import reinforced
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import total


@rule(form="correlation", coefficients=(-1, 1), observe=consistency, limits={"beta": (0, 1)})
def supervised(node: Node, beta: Value = 0.25) -> Value:
    scale = beta * total(among_labels(node, node.labels >= 0, False)) / total(node.unary)
    return renormalized(node, reinforced(node) * (1 - beta + scale * node.unary))
