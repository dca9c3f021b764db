"""The linear rule (Rosenfeld et al. 1976): the weighted mean of r_ij p_j. Its limit forgets the data."""

from __future__ import annotations

from relaxmpi.rules.probability import among_labels, columns_sum_to_one, consistency, renormalized
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value


@rule(form="conditional", coefficients=(0, 1), check=columns_sum_to_one, observe=consistency)
def linear(node: Node) -> Value:
    return renormalized(node, among_labels(node, node.support(), 0.0))
