"""Mean field: norm(p0 exp(beta mean_j r_ij p_j)). The data enter every round, so the labeling does not decay."""

from __future__ import annotations

from relaxmpi.rules.probability import consistency, renormalized
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import INFINITY, exp, largest, where


def tilted(initial: Value, scores: Value) -> Value:
    """initial * exp(scores), up to a factor that keeps it in range."""
    scores = where(initial > 0, scores, -INFINITY)
    return initial * exp(scores - largest(scores))


@rule(form="correlation", observe=consistency, limits={"beta": (0, 1e6)})
def anchored(node: Node, beta: Value = 2.0) -> Value:
    return renormalized(node, tilted(node.unary, beta * node.mean_support()))
