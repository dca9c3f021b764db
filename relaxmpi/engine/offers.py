"""A shared table times each node's state, made once for all its neighbours where each would make the same product.

It is the simulator's shortcut: the bits, the traffic and the operations that are counted stay those of the rule.
"""

from __future__ import annotations

from relaxmpi.model.problem import Problem
from relaxmpi.rules.rule import Rule
from relaxmpi.rules.site import Build
from relaxmpi.vector import batches
from relaxmpi.vector.cache import register_bytes
from relaxmpi.vector.code import Code, Value
from relaxmpi.vector.kernel import Arguments, Kernel
from relaxmpi.vector.labels import Vector
from relaxmpi.vector.lanes import Lanes
from relaxmpi.vector.products import SEMIRINGS, DenseTable

LEAST_LABELS = 12  # a shorter product costs less than storing it
_LEAST_DEGREE = 3


def are_worthwhile(rule: Rule, problem: Problem, schedule: str) -> bool:
    dense = problem.pair.scope == "shared" and problem.num_labels >= LEAST_LABELS
    shared = 2 * problem.graph.num_edges >= _LEAST_DEGREE * problem.num_nodes
    return rule.offers is not None and rule.compiled and schedule == "lockstep" and dense and shared


def trace(build: Build, arguments: Arguments) -> Kernel:
    """Fills the argument "offers" for own nodes and ghosts, with a vector for each side of an edge that differs."""
    lanes, sides = Lanes(build.labels, register_bytes() // build.dtype.itemsize), build.table.sides
    semiring, padding = SEMIRINGS[str(build.offers)], build.table.padding

    def kernel(code: Code) -> None:
        def node(row: Value) -> None:
            state = Vector.load(lanes, code["state"], row, build.dtype)
            tables = (DenseTable(lanes, code["tables"], s, build.dtype, padding=padding) for s in range(sides))
            products = [table.apply(semiring, state) for table in tables]
            for side, product in enumerate(products):
                product.store(code["offers"], row * sides + side)

        def upcoming(row: Value, size: int) -> batches.Rows:
            return [(code["state"], row + size), (code["offers"], row * sides)]

        if build.labels >= batches.LEAST_LABELS:
            batches.in_batches(code, lanes, (0, code["local_nodes"]), node, upcoming)
        else:
            for row in code.range(0, code["local_nodes"]):
                node(row)

    return Kernel(kernel, arguments, build.dtype)
