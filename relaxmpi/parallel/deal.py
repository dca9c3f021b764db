"""Deals a problem's graph out to the ranks, in the layout that suits it."""

from __future__ import annotations

import itertools
from weakref import WeakKeyDictionary

import numpy as np

from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.problem import Problem
from relaxmpi.parallel.blocks import BlockLayout
from relaxmpi.parallel.clusters import is_large, whole_colors, whole_sweep
from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.lists import HyperShare, ListLayout, Share
from relaxmpi.parallel.orders import inverse, orders_of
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
        return orders_of(graph).sweep if schedule == "sweep" else orders_of(graph).traversal[0]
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
    edges, edge_ids, ids = graph.edges(), np.arange(graph.num_edges), np.arange(graph.num_nodes)
    groups = [HyperShare(np.arange(len(group.nodes)), group.nodes, len(group.nodes)) for group in problem.hyperedges]
    if ranks > 1:
        mine = owner == rank
        edge_ids = np.flatnonzero(mine[edges[:, 0]] | mine[edges[:, 1]])
        touching = [np.flatnonzero(mine[group.members].any(axis=1)) for group in groups]
        members = [group.members[kept] for group, kept in zip(groups, touching, strict=True)]
        edges, known = edges[edge_ids], mine.copy()
        for joined in (edges, *members):
            known[joined] = True
        ids, number = np.flatnonzero(known), np.cumsum(known) - 1
        edges = number[edges]
        groups = [HyperShare(k, number[m], g.total) for g, k, m in zip(groups, touching, members, strict=True)]
    per_node = ids, owner[ids], phase[ids], inverse(order)[ids]
    return Share(
        graph.shape, graph.edge_starts, int(phase.max(initial=0)) + 1, *per_node, edge_ids, edges, tuple(groups)
    )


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
