"""Peleg's rule (1980): the mean over neighbours of norm(p r_ij p_j), leaving out those that support nothing."""

from __future__ import annotations

from relaxmpi.rules.hyperedges import Hyperedge
from relaxmpi.rules.probability import NON_NEGATIVE, consistency, renormalized, support_from
from relaxmpi.rules.processor import Edge, Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import log, total, where


def _log_agreement(node: Node) -> None:
    """The sum over edges of ln(p_i . s_ij), which the rule raises. Each end records its share."""

    def agreement(link: Edge | Hyperedge) -> Value:
        return where(link.weight > 0, link.weight * log(total(node.state * support_from(link))), 0.0)

    consistency(node)
    node.record("objective", node.edges.sum(agreement) / 2 + node.hyperedges.sum(lambda h: agreement(h) / h.size))


@rule(form="ratio", coefficients=NON_NEGATIVE, hyperedges=True, offers="sum-product", observe=_log_agreement)
def peleg(node: Node) -> Value:
    def estimate(link: Edge | Hyperedge) -> Value:
        joint = node.state * support_from(link)
        size = total(joint)
        return where(size > 0, joint / size, 0.0) * link.weight

    return renormalized(node, node.edges.sum(estimate) + node.hyperedges.sum(estimate))
