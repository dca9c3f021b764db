"""Deals a problem's graph out to the ranks, in the layout that suits it."""

from __future__ import annotations

import itertools
from weakref import WeakKeyDictionary

import numpy as np

from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.blocks import BlockLayout
from relaxmpi.parallel.clusters import is_large, whole_colors, whole_sweep
from relaxmpi.parallel.indexing import narrow_type
from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.lists import HyperShare, ListLayout, Share
from relaxmpi.parallel.orders import orders_of
from relaxmpi.parallel.partition import Partition, block_cuts, owners
from relaxmpi.parallel.scatter import scatter
from relaxmpi.parallel.tiles import Tiling, tiling_of
from relaxmpi.parallel.world import World

_linked: WeakKeyDictionary[Problem, Graph] = WeakKeyDictionary()


def linked_graph(problem: Problem) -> Graph:
    """The graph with the members of each hyperedge joined to each other: who hears whom."""
    if not problem.hyperedges:
        return problem.graph
    if problem not in _linked:
        pairs = [g.nodes[:, pair] for g in problem.hyperedges for pair in itertools.combinations(range(g.size), 2)]
        edges = np.concatenate([problem.graph.edges(), *pairs])
        _linked[problem] = Graph(edges[edges[:, 0] != edges[:, 1]], problem.num_nodes)
    return _linked[problem]


def node_colors(graph: Graph) -> Ids:
    if is_large(graph):
        return whole_colors(graph)
    tiling = tiling_of(graph, "colored")
    return tiling.color(np.indices(graph.shape, sparse=True)).reshape(-1) if tiling else orders_of(graph).colors


def visiting_order(graph: Graph, schedule: str) -> Ids:
    """For a sweep, the nodes in its order; otherwise in one that keeps neighbours close."""
    tiling = tiling_of(graph, schedule)
    if schedule == "sweep" and is_large(graph):
        return graph.derived("sweep", lambda: whole_sweep(graph))
    if tiling is None:
        return orders_of(graph).sweep if schedule == "sweep" else orders_of(graph).breadth_first
    if schedule == "sweep":
        return np.argsort(tiling.tile_color(np.indices(graph.shape, sparse=True)).reshape(-1), kind="stable")
    return np.arange(graph.num_nodes)


def node_phases(graph: Graph, schedule: str, order: Ids, owner: Ids, ranks: int) -> Ids:
    """The phase of a round in which each node is visited."""
    if schedule == "sweep" and ranks > 1:
        return orders_of(graph).levels(order, owner)
    return node_colors(graph) if schedule == "colored" else np.zeros_like(owner)


def share_of(problem: Problem, schedule: str, owner: Ids, rank: int, ranks: int) -> Share:
    """One rank's share, taken from a graph that is held whole."""
    graph, linked = problem.graph, linked_graph(problem)
    order = visiting_order(linked, schedule)
    phase = node_phases(linked, schedule, order, owner, ranks)
    edges, edge_ids = graph.edges(), np.arange(graph.num_edges, dtype=narrow_type(graph.num_edges))
    groups = tuple(HyperShare(np.arange(len(g.nodes)), g.nodes, len(g.nodes)) for g in problem.hyperedges)
    per_node = np.arange(graph.num_nodes), owner, phase, order
    share = Share(graph.shape, graph.edge_starts, int(phase.max(initial=0)) + 1, *per_node, edge_ids, edges, groups)
    return share if ranks == 1 else share.seen_by(rank)


def lattice_blocks(
    problem: Problem, schedule: str, partition: Partition, ranks: int
) -> tuple[Tiling, list[Ids]] | None:
    """The tiling and where each axis is cut, if the ranks get blocks and not lists."""
    tiling = tiling_of(linked_graph(problem), schedule) if problem.pair.scope != "edge" else None
    cuts = tiling and block_cuts(tiling, partition, ranks, schedule == "sweep")
    return (tiling, cuts) if tiling and cuts and (schedule != "sweep" or tiling.can_pipeline(cuts)) else None


def deal(problem: Problem, schedule: str, partition: Partition, world: World) -> Layout:
    """Collective. The layout is kept with the graph, so a second run on it starts at once."""
    graph, linked, sweep = problem.graph, linked_graph(problem), schedule == "sweep"

    def build() -> Layout:
        if blocks := lattice_blocks(problem, schedule, partition, world.size):
            with world.together():
                return BlockLayout(*blocks, schedule, world.rank)
        if world.size > 1 and is_large(graph) and not problem.hyperedges:
            share = scatter(graph, schedule, partition, world)
            with world.together():
                return ListLayout(share, schedule, world.rank)
        owner = world.on_root(lambda: owners(graph, linked, partition, world.size, sweep))
        with world.together():
            return ListLayout(share_of(problem, schedule, owner, world.rank, world.size), schedule, world.rank)

    if isinstance(partition, np.ndarray):
        return build()
    kept: dict[object, Layout] = linked.derived("layouts", dict)
    key = (schedule, partition, problem.pair.scope == "edge", world.rank, world.size)
    if not world.reduce(key in kept, min):
        kept[key] = build()
    return kept[key]
