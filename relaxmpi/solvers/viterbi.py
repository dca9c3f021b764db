"""Diamond's two-way Viterbi, corrected: exact on any forest, in one round of local processors."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from relaxmpi.engine.bindings import truth_source
from relaxmpi.engine.options import Options
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.lattice import Lattice, Offset
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import Source
from relaxmpi.parallel.orders import orders_of
from relaxmpi.parallel.partition import checked_partition
from relaxmpi.parallel.pieces import gather
from relaxmpi.parallel.tiles import Tiling, tiling_of
from relaxmpi.parallel.world import World
from relaxmpi.rules.bp import bp
from relaxmpi.rules.forest import min_sum_pass, sum_product_pass
from relaxmpi.solvers.plan import Plan, carry_out
from relaxmpi.solvers.stages import plain_options, proved


def _chain_offset(graph: Graph) -> Offset | None:
    """The direction of a lattice that consists of parallel chains."""
    if not isinstance(graph, Lattice) or any(graph.periodic) or tiling_of(graph, "sweep") is None:
        return None
    used = [offset for offset, shape in zip(graph.directions, graph.edge_shapes, strict=True) if all(shape)]
    return used[0] if len(used) == 1 else None


def is_forest(problem: Problem) -> bool:
    """A repeated edge counts as a cycle."""
    graph = problem.graph
    if problem.hyperedges or graph.num_edges >= max(graph.num_nodes, 1):
        return False
    if _chain_offset(graph) is not None:
        return True
    return graph.num_edges == graph.num_nodes - np.count_nonzero(np.bincount(orders_of(graph).traversal[1]))


def _rooted(graph: Graph) -> Graph:
    """A copy whose sweep is breadth first, so that each node has just its parent behind it."""
    rooted, orders = Graph(graph.edges(), graph.num_nodes), copy.copy(orders_of(graph))
    orders.sweep = orders.traversal[0]
    rooted.derived("orders", lambda: orders)
    return rooted


def _uncut(lattice: Lattice, offset: Offset) -> Lattice:
    """A copy whose tiles cut no chain, so that each node has just its parent ahead of it."""
    uncut = Lattice(lattice.shape, lattice.directions)
    tiling = uncut.derived("tiling", lambda: Tiling(uncut))
    tiling.cuts = [cuts[[0, -1]] if step else cuts for cuts, step in zip(tiling.cuts, offset, strict=True)]
    return uncut


def _flat_options(problem: Problem, options: Options, world: World) -> Options:
    """For the rooted copy, which has neither the names nor the axes that a truth or a partition may use."""
    truth, partition = options.truth, options.partition
    if truth is not None:
        given = truth_source(problem, truth)
        truth = Source(given.read, (problem.num_nodes,), (), given.dtype, by_id=True)
    if partition is not None:
        partition = checked_partition(problem.graph, partition, world.size)
        partition = "blocks" if isinstance(partition, tuple) else partition
    return replace(options, truth=truth, partition=partition)


def _on_rooted(problem: Problem) -> Problem:
    graph, pair = problem.graph, problem.pair
    each: Any = 0 if pair.scope == "shared" else slice(None)
    if pair.scope == "direction":
        each = pair.numbers(np.arange(graph.num_edges), graph.edge_starts)
    return problem.replace(
        graph=graph.derived("rooted", lambda: _rooted(graph)),
        unary=problem.unary.reshape(-1, problem.num_labels) if isinstance(graph, Lattice) else problem.unary_source,
        pairwise=problem.pairwise if pair.scope == "band" else pair.values[each],
        reverse=None if pair.reverse is None else pair.reverse[each],
    )


def forest_pass(problem: Problem, options: Options, world: World, marginals: bool = False) -> Result:
    """Collective. The state is each label's least energy above the optimum, or with `marginals` its probability."""
    graph, rule = problem.graph, sum_product_pass if marginals else min_sum_pass
    settings = plain_options(options, dtype=options.dtype or np.float64)
    with world.together():
        if not is_forest(problem):
            raise InputError("rule viterbi needs a forest, but this graph has a cycle or a hyperedge: use exact or bp")
        if isinstance(graph, Lattice) and (offset := _chain_offset(graph)) is not None:
            ordered = problem.replace(graph=graph.derived("uncut", lambda: _uncut(graph, offset)))
            rule = replace(rule, steps=tuple(replace(step, backward=not step.backward) for step in rule.steps))
        else:
            ordered, settings = _on_rooted(problem), _flat_options(problem, settings, world)
    result = carry_out(rule, ordered, settings, world)
    pieces = {"labels": result.pieces["labels"], "state": result.pieces["beliefs"]}
    if options.gather and world.size > 1:
        state = gather(world, pieces["state"](), everywhere=False)
        pieces["state"] = lambda: state
    result = replace(result, pieces=pieces, shape=problem.shape, problem=problem, stop_reason="converged")
    rounded = settings.dtype == np.float32  # which could hide a better labeling
    return result if marginals or rounded else proved(result)


viterbi = Plan("viterbi", forest_pass, {"marginals": False}, local_rule=lambda _: bp(damping=0))
