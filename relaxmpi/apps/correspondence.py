"""Which model item each scene item is, if any: relaxation with a NIL label for clutter."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from relaxmpi.apps.answers import world_in
from relaxmpi.model.checks import NON_NEGATIVE, real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.solvers.solve import solve
from relaxmpi.solvers.stages import with_arrays

NIL = -1
BESIDE_NIL = 0.3  # the usual compatibility of any match with NIL


def _with_nil(graph: Graph, initial: ArrayLike, compatibility: ArrayLike, nil: float, beside_nil: float) -> Problem:
    weights, tables = real_array(initial, "initial"), real_array(compatibility, "compatibility")
    if weights.ndim != 2 or len(weights) != graph.num_nodes:
        raise InputError(f"initial must have a row for each of the {graph.num_nodes} nodes, not shape {weights.shape}")
    m = weights.shape[1]
    if tables.shape not in ((m, m), (graph.num_edges, m, m)):
        raise InputError(f"compatibility must have shape {(graph.num_edges, m, m)}, not {tables.shape}")
    if not (0 < nil < 1 and 0 <= beside_nil <= 1):
        raise InputError(f"nil must lie in (0, 1) and nil_compatibility in [0, 1], not {nil} and {beside_nil}")
    value_range(weights, NON_NEGATIVE, "initial")
    value_range(tables, (0.0, 1.0), "compatibility")
    totals = weights.sum(axis=1, keepdims=True, dtype=np.float64)
    start = np.hstack([weights * (1 - nil) / np.where(totals > 0, totals, 1), np.where(totals > 0, nil, 1)])
    padded = np.full((*tables.shape[:-2], m + 1, m + 1), beside_nil, np.float32)
    padded[..., :m, :m] = tables
    return Problem.from_probabilities(graph, start.astype(np.float32), padded, kind="ratio")


def _support(problem: Problem, chosen: NDArray[np.intp]) -> NDArray[np.float64]:
    """The mean compatibility of each node's choice with those of its neighbours."""
    ends, pair = problem.graph.edges(), problem.pair
    fits = pair.values[pair.numbers(np.arange(len(ends)), problem.graph.edge_starts), *chosen[ends.T]]
    degrees = np.maximum(np.bincount(ends.reshape(-1), minlength=len(chosen)), 1)
    return np.asarray(np.bincount(ends.reshape(-1), fits.repeat(2), len(chosen)) / degrees)


def _outbid(labels: NDArray[Any], claims: NDArray[Any]) -> NDArray[np.intp]:
    """The nodes whose label another holds with a higher claim."""
    order = np.argsort(-claims, kind="stable")
    return np.delete(order, np.unique(labels[order], return_index=True)[1])


def matched_items(
    problem: Problem, chosen: NDArray[Any], items: NDArray[Any], unique: bool, priority: ArrayLike | None
) -> NDArray[np.int32]:
    """The model index of each node, from its label in the problem."""
    nodes, chosen = np.arange(len(items)), chosen.astype(np.intp)
    labels = np.column_stack([items, np.full(len(items), NIL)])[nodes, chosen].astype(np.int32)
    if unique:
        columns = chosen.clip(max=items.shape[1] - 1)  # NIL has no priority, and needs none
        claims = _support(problem, chosen) if priority is None else np.asarray(priority)[nodes, columns]
        labels[_outbid(labels, claims)] = NIL
    return np.asarray(labels)


def match_graph(
    graph: Graph,
    initial: ArrayLike,
    compatibility: ArrayLike,
    *,
    candidates: ArrayLike | None = None,
    nil: float = 0.1,
    nil_compatibility: float = BESIDE_NIL,
    unique: bool = False,
    priority: ArrayLike | None = None,
    **options: Any,
) -> Result:
    """Match the nodes of a scene graph to model items. `result.labels` is the model index of each node, or -1.

    initial: (nodes, m) weights, 0 or more, for each node being each of m model items. Zero rules the match out.
    compatibility: (edges, m, m) in [0, 1]: how well a match of an edge's first node (row) suits one of its second.
    candidates: (nodes, m) model indices, where the columns stand for different items at different nodes.
    nil: the initial probability of matching nothing. NIL is the last column of `result.state`.
    nil_compatibility: of any pair with NIL. A match survives if its mean compatibility with its neighbours is higher.
    unique: where several nodes take one model item, only the best supported keeps it.
    priority: (nodes, m) values that decide this in place of the support; the highest wins.

    The other options are `solve`'s. Under mpirun, every rank calls this and gets all the labels.
    """
    world = world_in(options)
    with world.together():
        problem = _with_nil(graph, initial, compatibility, nil, nil_compatibility)
        shape = graph.num_nodes, problem.num_labels - 1
        items = np.broadcast_to(np.arange(shape[1]), shape) if candidates is None else np.asarray(candidates)
        if items.shape != shape or items.dtype.kind not in "iu":
            raise InputError(f"candidates must be whole numbers of shape {shape}, not {items.dtype} {items.shape}")
        if priority is not None and np.shape(priority) != shape:
            raise InputError(f"priority must have shape {shape}, not {np.shape(priority)}")
    result = solve(problem, **{"rule": "rhz", **options, "gather": True})
    labels = matched_items(problem, result.labels, items, unique, priority)
    result.details |= {"matched": int((labels != NIL).sum()), "unmatched": int((labels == NIL).sum())}
    return with_arrays(result, labels=labels)
