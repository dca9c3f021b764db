"""What the rules on probabilities share: their support, their measurements, and their degenerate cases."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from relaxmpi.model.conversions import Terms
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.rules.hyperedges import Hyperedge
from relaxmpi.rules.processor import Edge, Node
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import INFINITY, largest, log, maximum, normalize, total, where

NON_NEGATIVE = (0.0, INFINITY)


def support_from(link: Edge | Hyperedge) -> Value:
    """s_ij: the table times the state of the neighbour, or of each other member."""
    return link.support(link.state) if isinstance(link, Edge) else link.support(lambda member: member.state)


def whole_support(node: Node) -> Value:
    """s_i: the weighted sum over edges and hyperedges."""
    return node.support() + node.hyperedges.sum(lambda hyperedge: hyperedge.weight * support_from(hyperedge))


def among_labels(node: Node, vector: Value, absent: Value) -> Value:
    """`absent` at the labels that this node does not have."""
    return where(node.exists, vector, absent) if "label_counts" in node.code.arguments else vector


def unless_isolated(node: Node, new: Value) -> Value:
    return where(node.edges.count + node.hyperedges.count > 0, new, node.state)


def renormalized(node: Node, grown: Value) -> Value:
    """norm(grown). A node keeps its state if it is isolated, or if nothing is left, which is counted."""
    node.count("degenerate", (total(grown) == 0) & (node.edges.count + node.hyperedges.count > 0))
    return unless_isolated(node, normalize(grown, node.state))


def entropy(p: Value) -> Value:
    return 0.0 - total(p * log(maximum(p, 1e-30)))


def consistency(node: Node) -> None:
    """Hummel and Zucker's average local consistency and gap, and the mean entropy."""
    support = whole_support(node)
    local = total(node.state * support)
    node.record("consistency", local)
    node.record("gap", maximum(largest(among_labels(node, support, -INFINITY)) - local, 0.0))
    node.average("entropy", entropy(node.state))


def columns_sum_to_one(problem: Problem, terms: Terms, params: Mapping[str, float]) -> None:
    """Zero columns are those of labels that a node does not have, or that never occur."""
    for tables, end in ((terms.pair.values, "first"), (terms.pair.backward(), "second")):
        sums = tables.sum(axis=1)
        if (wrong := np.argwhere((abs(sums - 1) > 1e-4) & (sums != 0))).size:
            raise InputError(
                f"conditional tables need columns that sum to 1, but for an edge's {end} node column {wrong[0, 1]} sums"
                f" to {sums[tuple(wrong[0])]:g}: give that direction's as reverse=, or kind='ratio' to have them scaled"
            )
