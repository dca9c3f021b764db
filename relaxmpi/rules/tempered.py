"""norm(p^(1 - anchor) p0^anchor exp(mean_j r_ij p_j)) for a number of rounds, and then no change.

Like rhz, it adds up the support of every round, so early and nearby evidence counts most. Unlike rhz, it keeps
hearing the data, and it ends before region borders have had time to drift.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from relaxmpi.model.conversions import Terms
from relaxmpi.model.tables import Pair
from relaxmpi.rules.probability import consistency, unless_isolated
from relaxmpi.rules.processor import Edge, Node
from relaxmpi.rules.rule import Row, Rule, Step
from relaxmpi.vector.code import Value
from relaxmpi.vector.labels import Vector
from relaxmpi.vector.ops import log, maximum, softmax, where

TRUST = "trust"  # an optional argument: for each lattice direction, the weight of each of a neighbour's labels


def separations(pair: Pair) -> np.ndarray | None:
    """For tables that all favour agreement, what each pair of labels loses by differing. No label's own bias counts."""
    if pair.scope == "band":
        distances = pair.values[0] - pair.values
        return distances if (distances[1:] > 0).all() else None
    if pair.scope == "edge" or pair.values.shape[-1] == 1 or not len(pair.values):
        return None
    tables = pair.values.astype(np.float64) + pair.backward().swapaxes(1, 2)
    own = tables.diagonal(0, 1, 2)
    distances = (own[:, :, None] + own[:, None, :]) - (tables + tables.swapaxes(1, 2))
    return distances.mean(axis=0) if np.count_nonzero(distances > 0) == tables.size - own.size else None


def standardized(terms: Terms) -> Terms:
    """Tables from -1 to 1, so that the rule's pace does not depend on how they were scaled or estimated."""
    pair, distances = terms.pair, separations(terms.pair)
    if distances is not None:
        # A label that a dense table puts near all others would swallow them, so only unusual nearness is kept.
        nearest = np.where(distances > 0, distances, np.inf).min(axis=-1)
        far = distances.max() if pair.scope == "band" else np.median(nearest)
        values = np.maximum(1 - 2 * distances / far, -1)
        return replace(terms, pair=Pair("band", values) if pair.scope == "band" else Pair("shared", values[None]))
    tables = [table for table in terms.tables() if table.size]
    spread = max((float(t.max()) for t in tables), default=0) - min((float(t.min()) for t in tables), default=0)
    scale = 2 / spread if spread else 0.0
    reverse = None if pair.reverse is None else pair.reverse * scale
    return replace(terms, pair=Pair(pair.scope, pair.values * scale, reverse))


def _temper(node: Node, anchor: Value = 0.18, rounds: Value = 16) -> Value:
    def heard(edge: Edge) -> Value:
        if TRUST not in node.code.arguments:
            return edge.state
        return edge.state * Vector.read(node.lanes, node.code[TRUST], edge.direction * node.num_labels, node.dtype)

    support = node.support(heard) * (1.0 / maximum(node.total_weight, 1.0))
    new = softmax((1 - anchor) * log(node.state) + anchor * log(node.unary) + support, node.state)
    return where(node.round <= rounds, unless_isolated(node, new), node.state)


def _finished(rounds: int, rows: Sequence[Row], tol: float) -> str | None:
    return "finished" if rows[-1]["round"] >= rounds else None


@dataclass(frozen=True)
class Tempered(Rule):
    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "max_rounds", int(self.params["rounds"]))
        object.__setattr__(self, "settled", partial(_finished, self.max_rounds))


tempered = Tempered(
    "tempered",
    (Step(_temper),),
    form="correlation",
    retable=standardized,
    observe=consistency,
    timed=True,
    limits={"anchor": (1e-6, 0.999), "rounds": (0, 1e6)},
)
