"""The ways in which a user names one node."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from relaxmpi.model.errors import InputError
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem


def node_id(problem: Problem, node: Any) -> int:
    """From a name, a number, or coordinates on a lattice; or from any of those as typed."""
    graph = problem.graph
    names = graph.node_names()
    if not isinstance(names, range):
        matches = [number for number, name in enumerate(names) if name == node or str(name) == node]
        if not matches:
            raise InputError(f"the graph has no node {node!r}")
        return matches[0]
    parts: Any = node.split(",") if isinstance(node, str) else node if isinstance(node, tuple | list) else [node]
    parts = [int(part) if isinstance(part, str) and part.strip().isdecimal() else part for part in parts]
    shape = graph.shape if len(parts) > 1 and isinstance(graph, Lattice) else (graph.num_nodes,)
    inside = [isinstance(part, Integral) and 0 <= int(part) < size for part, size in zip(parts, shape, strict=False)]
    if len(parts) != len(shape) or not all(inside):
        either = f", or coordinates within {graph.shape}" if len(graph.shape) > 1 else ""
        raise InputError(f"the graph has no node {node!r}: give a number from 0 to {graph.num_nodes - 1}{either}")
    return int(np.ravel_multi_index(parts, shape))
