"""Faugeras and Berthod's rule: projected descent on f = alpha |p - q|^2 + (1 - alpha) H(p), q the mean of r_ij p_j."""

from __future__ import annotations

from collections.abc import Callable

from relaxmpi.rules.probability import among_labels, columns_sum_to_one, consistency, entropy, unless_isolated
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import Rule, Step
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import INFINITY, log, maximum, total, where
from relaxmpi.vector.simplex import project


def _error_share(node: Node) -> Value:
    """e / d, which is what the neighbours need: the gradient reaches two hops."""
    degree = node.total_weight
    share = where(degree > 0, 1.0 / degree, 0.0)
    return (node.state - node.support() * share) * share


def _descent(name: str, ambiguity: Callable[[Value], Value], slope: Callable[[Value], Value]) -> Rule:
    """`ambiguity` is H, and `slope` its derivative."""

    def descend(node: Node, alpha: Value = 0.8, h: Value = 0.25) -> Value:
        pull = node["error"] * node.total_weight - node.transposed.support(lambda edge: edge["error"])
        gradient = 2 * alpha * pull + (1 - alpha) * slope(node.state)
        return unless_isolated(node, project(among_labels(node, node.state - h * gradient, -INFINITY)))

    def observe(node: Node, alpha: Value = 0.8) -> None:
        consistency(node)
        error = _error_share(node) * node.total_weight
        node.record("objective", alpha * total(error * error) + (1 - alpha) * ambiguity(node.state))

    return Rule(
        name,
        (Step(_error_share, writes="error", scratch=True), Step(descend)),
        form="conditional",
        schedules=("lockstep",),
        coefficients=(0, 1),
        check=columns_sum_to_one,
        observe=observe,
        minimizes=True,
        transposes=True,
        limits={"alpha": (0, 1), "h": (0, 1e6)},
    )


fb = _descent("fb", entropy, lambda p: -1 - log(maximum(p, 1e-12)))
fbq = _descent("fbq", lambda p: total(p * (1 - p)), lambda p: 1 - 2 * p)
