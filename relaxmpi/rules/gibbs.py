"""The Gibbs sampler (Geman and Geman 1984): draw a label from its distribution given the neighbours' labels."""

from __future__ import annotations

import sys

from relaxmpi.rules.icm import local_costs
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import rule
from relaxmpi.vector.code import Value
from relaxmpi.vector.ops import INFINITY, exp, log, maximum, pick, smallest, where


def draw(node: Node, costs: Value, temperature: Value = 1.0) -> Value:
    """A label with probability proportional to exp(-costs / temperature); at temperature 0, one of the cheapest."""
    if node.hard:  # a node that its neighbours leave no label goes by its own costs, so that the conflict can move
        costs = where(smallest(costs) < INFINITY, costs, node.unary)
    lowest = smallest(costs)
    return pick(where(costs == lowest, 1.0, exp((lowest - costs) * (1.0 / temperature))), node.random())


def cooled(node: Node, temperature: Value, cooling: Value, coldest: Value = 0.0) -> Value:
    """`temperature` in round 1, then `cooling` times as much each round, down to `coldest`. Takes parameters only."""
    return node.each_round("temperature", lambda: maximum(temperature * exp((node.round - 1) * log(cooling)), coldest))


_POSITIVE = (0.0, sys.float_info.max)


@rule(
    form="costs",
    state="label",
    schedules=("colored", "sweep"),
    hyperedges=True,
    tol=None,
    limits={"temperature": _POSITIVE, "cooling": (1e-6, 1), "coldest": _POSITIVE},
)
def gibbs(node: Node, temperature: Value = 1.0, cooling: Value = 1.0, coldest: Value = 0.0) -> Value:
    """On costs the temperature divides the whole energy. On probabilities it spares the initial ones."""
    now, costs = cooled(node, temperature, cooling, coldest), local_costs(node)
    if node.build.cost_is_log:
        costs = where(costs < INFINITY, costs + (now - 1) * node.unary, costs)
    return draw(node, costs, now)
