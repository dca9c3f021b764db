"""Kirby's rule (Diamond's eq. 2.10): norm(p prod_j r_ij p_j). A weight is the exponent of its factor."""

from __future__ import annotations

from relaxmpi.rules.hyperedges import Hyperedge
from relaxmpi.rules.probability import NON_NEGATIVE, consistency, renormalized, support_from
from relaxmpi.rules.processor import Edge, Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import log, softmax, where


def _log_factor(link: Edge | Hyperedge) -> Value:
    return where(link.weight > 0, link.weight * log(support_from(link)), 0.0)


@rule(form="ratio", coefficients=NON_NEGATIVE, hyperedges=True, offers="sum-product", observe=consistency)
def product(node: Node) -> Value:
    if node.weighted or node.site.hyperedge_sizes:
        logs = log(node.state) + node.edges.sum(_log_factor) + node.hyperedges.sum(_log_factor)
        return renormalized(node, softmax(logs))
    return renormalized(node, node.edges.scaled_product(support_from, node.state))
