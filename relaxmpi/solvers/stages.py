"""What plans share: options for a side run, the check of a labeling, and the limit on serial work."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result, whole_piece
from relaxmpi.parallel.pieces import gather
from relaxmpi.parallel.world import World
from relaxmpi.rules.icm import icm
from relaxmpi.rules.processor import Node
from relaxmpi.rules.rule import Step
from relaxmpi.solvers.plan import carry_out
from relaxmpi.vector.code import Value

SERIAL_ENTRIES = 1 << 26  # nodes times labels
SERIAL_EDGES = 1 << 22


def count_links(problem: Problem) -> int:
    return problem.graph.num_edges + sum(group.nodes.size for group in problem.hyperedges)


def fits_one_rank(problem: Problem, edges: int = SERIAL_EDGES) -> bool:
    return problem.num_nodes * problem.num_labels <= SERIAL_ENTRIES and count_links(problem) <= edges


def check_fits_one_rank(problem: Problem, what: str) -> None:
    if not fits_one_rank(problem):
        raise InputError(
            f"{what} runs on one rank and takes up to {SERIAL_ENTRIES} nodes times labels and {SERIAL_EDGES} edges,"
            f" but this is {problem}"
        )


def plain_options(options: Options, **changes: Any) -> Options:
    """For a side run: the user's choice of ranks and seed, without their start, limits or checkpoints."""
    kept = {name: getattr(options, name) for name in ("seed", "partition", "dtype", "gather", "overlap", "truth")}
    return Options(**kept | changes)


def _stay(node: Node) -> Value:
    return node.state


_check = replace(icm, steps=(Step(_stay),))  # no round is made, so there is no step worth tracing


def checked(problem: Problem, labels: Any, options: Options, world: World, schedule: str = "sweep") -> Result:
    """Collective. The result of no rounds from these labels: the processors themselves add up its energy.

    The `schedule` of an earlier run saves laying the graph out again.
    """
    result = carry_out(_check, problem, plain_options(options, init=labels, max_rounds=0, schedule=schedule), world)
    return replace(result, options=result.options | options.described())


def proved(result: Result) -> Result:
    """For a labeling from a method that finds the optimum."""
    feasible = result.energy < math.inf
    verdict = result.verdict and ("yes" if feasible else "no")
    stop_reason = "optimal" if feasible else "infeasible"
    return replace(result, lower_bound=result.energy, verdict=verdict, stop_reason=stop_reason)


def with_arrays(result: Result, **by_node: NDArray[Any]) -> Result:
    """Replace the labels or the state with flat arrays that every rank holds whole."""
    assert result.problem is not None
    shape, pieces = result.problem.graph.shape, dict(result.pieces)
    for name, array in by_node.items():
        pieces[name] = whole_piece(array.reshape(*shape, *array.shape[1:]), shape)
    return replace(result, pieces=pieces)


def whole_array(result: Result, name: str, world: World) -> NDArray[Any]:
    """Collective. The labels or the state, flat. Only rank 0 is sure to get the rows of all nodes."""
    piece = result.pieces[name]()
    if not world.broadcast(piece.complete):
        piece = gather(world, piece)
    return (piece.assembled() if piece.complete else piece.rows).reshape(-1, *piece.row)
