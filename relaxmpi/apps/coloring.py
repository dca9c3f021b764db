"""Graph colouring: neighbours must differ."""

from __future__ import annotations

from typing import Any

import numpy as np

from relaxmpi.model.checks import MAX_LABELS
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.tables import Potts
from relaxmpi.solvers.solve import solve


def coloring_problem(graph: Any, colors: int) -> Problem:
    """`graph` is an `rx.Graph`, an `rx.Lattice` or a NetworkX graph."""
    if not isinstance(colors, int | np.integer) or not 1 <= colors <= MAX_LABELS:
        raise InputError(f"colors must be a whole number from 1 to {MAX_LABELS}, not {colors!r}")
    if not isinstance(graph, Graph):
        if not hasattr(graph, "is_directed"):
            raise InputError(f"graph must be an rx.Graph or a NetworkX graph, not {type(graph).__name__}")
        graph = Graph.from_networkx(graph)
    return Problem.from_constraints(graph, np.broadcast_to(True, (*graph.shape, colors)), Potts(-1))


def color(graph: Any, colors: int, **options: Any) -> Result:
    """`result.verdict` says whether so many colours suffice, and after "yes" `result.labels` is a checked colouring.

    The options are `solve`'s.
    """
    problem = coloring_problem(graph, colors)
    result = solve(problem, **options)
    result.details["colors"] = int(colors)
    if result.labels is not None:
        labels = result.labels.reshape(-1)
        if result.verdict == "yes":
            result.details["colors_used"] = len(np.unique(labels))
        elif result.verdict == "unknown":
            result.details["conflicts"] = int(np.equal(*labels[problem.graph.edges().T]).sum())
    return result
