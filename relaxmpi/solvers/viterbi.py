"""Diamond's two-way Viterbi, corrected: exact on any forest, in one round of local processors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from relaxmpi.engine.bindings import truth_source
from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import Source
from relaxmpi.parallel.orders import orders_of
from relaxmpi.parallel.partition import checked_partition
from relaxmpi.parallel.pieces import gather
from relaxmpi.parallel.world import World
from relaxmpi.rules.bp import bp
from relaxmpi.rules.forest import min_sum_pass, sum_product_pass
from relaxmpi.solvers.plan import Plan, carry_out
from relaxmpi.solvers.stages import plain_options, proved


def is_forest(problem: Problem) -> bool:
    """A repeated edge counts as a cycle."""
    graph = problem.graph
    if problem.hyperedges or graph.num_edges >= max(graph.num_nodes, 1):
        return False
    return graph.num_edges == graph.num_nodes - len(np.unique(orders_of(graph).traversal[1]))


def _rooted(graph: Graph) -> Graph:
    """A copy whose sweep is breadth first, so that each node has just its parent behind it."""
    copy = Graph(graph.edges(), graph.num_nodes)
    orders = orders_of(copy)
    orders.sweep = orders.traversal[0]
    return copy


def _flat_options(problem: Problem, options: Options, world: World) -> Options:
    """For the rooted copy, which has neither the names nor the axes that a truth or a partition may use."""
    truth, partition = options.truth, options.partition
    if truth is not None:
        given = truth_source(problem, truth)
        truth = Source(given.read, (problem.num_nodes,), (), given.dtype, by_id=True)
    if partition is not None:
        partition = checked_partition(problem.graph, partition, world.size)
        partition = "blocks" if isinstance(partition, tuple) else partition
    return plain_options(options, dtype=options.dtype or np.float64, truth=truth, partition=partition)


def forest_pass(problem: Problem, options: Options, world: World, marginals: bool = False) -> Result:
    """Collective. The state is each label's least energy above the optimum, or with `marginals` its probability."""
    graph, pair = problem.graph, problem.pair
    with world.together():
        if not is_forest(problem):
            raise InputError("rule viterbi needs a forest, but this graph has a cycle or a hyperedge: use exact or bp")
        rooted = graph.derived("rooted", lambda: _rooted(graph))
        numbers = pair.numbers(np.arange(graph.num_edges), graph.edge_starts)
        each = numbers if pair.scope == "direction" else 0 if pair.scope == "shared" else slice(None)
        tables = problem.pairwise if pair.scope == "band" else pair.values[each]
        on_rooted = problem.replace(
            graph=rooted,
            unary=problem.unary.reshape(-1, problem.num_labels) if isinstance(graph, Lattice) else problem.unary_source,
            pairwise=tables,
            reverse=None if pair.reverse is None else pair.reverse[each],
        )
        settings = _flat_options(problem, options, world)
    result = carry_out(sum_product_pass if marginals else min_sum_pass, on_rooted, settings, world)
    pieces = {"labels": result.pieces["labels"], "state": result.pieces["beliefs"]}
    if options.gather and world.size > 1:
        state = gather(world, pieces["state"](), everywhere=False)
        pieces["state"] = lambda: state
    result = replace(result, pieces=pieces, shape=problem.shape, problem=problem, stop_reason="converged")
    rounded = settings.dtype == np.float32  # which could hide a better labeling
    return result if marginals or rounded else proved(result)


viterbi = Plan("viterbi", forest_pass, {"marginals": False}, local_rule=lambda _: bp(damping=0))
