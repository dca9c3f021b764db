"""Hummel and Zucker's projected gradient (1983): Proj(p + h s). Its fixed points are the consistent labelings."""

from __future__ import annotations

import numpy as np

from relaxmpi.model.conversions import Terms
from relaxmpi.model.problem import Problem
from relaxmpi.rules.probability import among_labels, consistency, unless_isolated
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import INFINITY, maximum, where
from relaxmpi.vector.simplex import project


def _largest_row_sum(problem: Problem, terms: Terms) -> dict[str, float]:
    pair = terms.pair.dense(problem.num_labels)
    return {"row_sum": max(float(np.abs(t).sum(axis=2).max(initial=0)) for t in (pair.values, pair.backward()))}


@rule(form="correlation", observe=consistency, constants=_largest_row_sum, limits={"h": (0, 1e6)})
def hz(node: Node, h: Value = 0.0) -> Value:
    """With h = 0, each node takes the longest step under which the consistency is sure to rise."""
    step = where(h > 0, h, 1.0 / maximum(node.parameter("row_sum") * node.total_weight, 1e-30))
    return unless_isolated(node, project(among_labels(node, node.state + step * node.support(), -INFINITY)))
