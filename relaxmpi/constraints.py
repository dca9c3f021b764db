"""Constraint networks: counting and listing solutions, path consistency, and Diamond's algebra of relations."""

from relaxmpi.solvers.algebra import (
    accepts,
    closure,
    fine_graph,
    is_closed,
    minimal_graphs,
    network_projection,
    order,
    projection,
    reconstruction,
)
from relaxmpi.solvers.exact import count_solutions, solutions
from relaxmpi.solvers.paths import path_consistency

__all__ = [
    "accepts", "closure", "count_solutions", "fine_graph", "is_closed", "minimal_graphs", "network_projection",
    "order", "path_consistency", "projection", "reconstruction", "solutions",
]  # fmt: skip
