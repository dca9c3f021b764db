"""Combined acyclic graphs (Sang 2014): exact posteriors on each of several forests, mixed and fed back.

A node keeps its scores once, and has a second part in each forest, where parents come before their children.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from relaxmpi.rules.forest import sum_product_pass
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import Row, Rule, Step
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import INFINITY, exp, log, maximum, normalize, total, where

FLOOR = 1e-12


def _home_row(node: Node) -> Value:
    """Where the node keeps its scores."""
    return node.code["home_rows"].index(node.site.row) if "home_rows" in node.code.arguments else node.site.row


def _evidence(node: Node) -> Value:
    return maximum(node.read("scores", _home_row(node)), FLOOR)


def _contribute(node: Node, posterior: Value) -> Value:
    row = _home_row(node)
    share = node.parameter("weight") * posterior
    for _ in node.code.when(node.code["first_forest"] == 0):
        node.write("mixture", row, node.read("mixture", row) + share)
    for _ in node.code.when(node.code["first_forest"] != 0):
        node.write("mixture", row, share)
    return posterior


def _take_evidence(node: Node) -> None:
    node.write("unary", node.site.own, 0.0 - log(_evidence(node)))


def _give_posterior(node: Node) -> None:
    _contribute(node, _MARGINALS.function(node))


*_SWEEPS, _MARGINALS = sum_product_pass.steps
FOREST_PASS = replace(sum_product_pass, name="tree", steps=(Step(_take_evidence), *_SWEEPS, Step(_give_posterior)))


def _filter(node: Node) -> Value:
    """Leaves to root: the posterior given the node's subtree. The table is symmetric, and a child sums to 1."""
    joint = _evidence(node) * node.behind.product(lambda child: child.offer(child["filtered"], folded=1.0))
    return joint / total(joint)


def _interpolate(node: Node) -> Value:
    """Root to leaves: the posterior given everything. What the parent heard from this node is divided out."""
    filtered = node["filtered"]
    told = node.behind.product(lambda parent: parent.support(parent.state / parent.offer(filtered, folded=1.0)))
    joint = filtered * told
    return _contribute(node, joint / total(joint))


# The same posteriors without logarithms or stored messages, for a diagonal that is too mild to underflow.
# One field would do, but a load that overlaps the store before it makes the way down three times as slow.
DIAGONAL_PASS = Rule(
    "tree", (Step(_filter, "filtered", backward=True), Step(_interpolate)), form="ratio", schedules=("sweep",)
)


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
    return _floored(node, node["mixture"])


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
