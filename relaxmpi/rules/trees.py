"""Combined acyclic graphs (Sang 2014): exact posteriors on each of several forests, mixed and fed back.

A node keeps its scores once, and has a second part in each forest, where parents come before their children.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import Row, Rule, Step
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import INFINITY, exp, largest, log, maximum, normalize, softmax, total, where

FLOOR = 1e-12


def _evidence(node: Node) -> Value:
    return maximum(node.read("scores", node.code["home_rows"].index(node.site.row)), FLOOR)


def _contribute(node: Node, posterior: Value) -> Value:
    row = node.code["home_rows"].index(node.site.row)
    node.write("mixture", row, node.read("mixture", row) + node.parameter("weight") * posterior)
    return posterior


def _filter(node: Node) -> Value:
    """Leaves to root: the posterior given the node's subtree."""
    joint = _evidence(node) * node.behind.product(lambda child: child.support(child["filtered"]))
    return joint / total(joint)


def _filter_in_logs(node: Node) -> Value:
    return softmax(log(_evidence(node)) + node.behind.sum(lambda child: log(child.support(child["filtered"]))))


def _interpolate(node: Node) -> Value:
    """Root to leaves: the posterior given everything. What the parent heard from this node is divided out."""
    filtered = node["filtered"]

    def from_parent(parent: Value) -> Value:
        heard = parent.offer(filtered, folded=1.0)
        return parent.support(where(heard > 0, parent.state / heard, 0.0))

    return _contribute(node, normalize(filtered * node.behind.product(from_parent)))


def _pool(node: Node) -> Value:
    """With q = 1 a tree has one class. Its log evidence is summed, as products would underflow for good."""
    pooled = log(_evidence(node)) + node.behind.sum(lambda child: child["filtered"])
    return pooled - largest(pooled)


def _spread(node: Node) -> Value:
    inherited = node.behind.sum(lambda parent: parent.state)
    return _contribute(node, inherited + where(node.behind.count == 0, softmax(node["filtered"]), 0.0))


def _on_forest(up: Callable[[Node], Value], down: Callable[[Node], Value]) -> Rule:
    """Two fields rather than one: a load that overlaps the store before it made the way down three times as slow."""
    return Rule("acyclic", (Step(up, "filtered", backward=True), Step(down)), form="ratio", schedules=("sweep",))


PRODUCTS, LOGS = _on_forest(_filter, _interpolate), _on_forest(_filter_in_logs, _interpolate)
POOLED = _on_forest(_pool, _spread)


def _floored(node: Node, scores: Value) -> Value:
    """No label dies out, but one that the problem forbids stays at 0."""
    raised = maximum(scores, FLOOR)
    if node.hard:
        possible = node.unary > 0 if node.build.cost_is_log else node.exact.unary.astype(node.dtype) < INFINITY
        raised = where(possible, raised, 0.0)
    return normalize(raised)


def _start(node: Node, temper: Value = 1.0) -> Value:
    initial = _floored(node, normalize(node.unary))
    return where(temper == 1, initial, _floored(node, exp(temper * log(maximum(initial, FLOOR)))))


def _feed_back(node: Node) -> Value:
    mixture = node["mixture"]
    node.write("mixture", node.site.row, 0 * mixture)
    return _floored(node, mixture)


def _settled(rows: Sequence[Row], tol: float) -> str | None:
    return "converged" if rows[-1]["flips"] <= tol else None


@dataclass(frozen=True)
class Combination(Rule):
    """A round is one iteration. `q` is each forest's diagonal, or None for the problem's own tables."""

    forests: tuple[str, ...] | int = 0  # names of a lattice's trees, or a number of spanning forests
    weights: tuple[float, ...] = ()
    q: tuple[float, ...] | None = None


COMBINATION = Combination(
    "acyclic",
    (Step(_feed_back),),
    form="ratio",
    schedules=("lockstep",),
    start=_start,
    settled=_settled,
    tol=None,
    max_rounds=10,
    limits={"temper": (1e-6, 1)},
)
