"""A spanning forest laid out for sweeps: each rank does what is ready, then the ranks exchange."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.sources import Piece, block_ids, block_shape
from relaxmpi.parallel.layout import Layout
from relaxmpi.parallel.lists import ListLayout, Share
from relaxmpi.parallel.orders import Orders, inverse
from relaxmpi.parallel.pieces import gather
from relaxmpi.parallel.spanning import Forest
from relaxmpi.parallel.world import World


def owners_in(home: Layout, world: World) -> NDArray[Any]:
    """Collective. The rank of every node."""
    mine = np.full(block_shape(home.block), world.rank, np.min_scalar_type(world.size))
    return gather(world, Piece(home.shape, home.block, mine), everywhere=True).assembled().reshape(-1)


def _share(graph: Graph, forest: Forest, owner: NDArray[Any], world: World) -> Share:
    ids, edges, edge_ids = np.arange(graph.num_nodes), forest.edges, forest.edge_ids
    position, phase, phases = inverse(forest.order), np.zeros(graph.num_nodes, np.int64), 1
    if world.size > 1:
        phase = Orders(edges, graph.num_nodes).levels(forest.order, owner.astype(np.int64))
        known = owner == world.rank
        # Ports follow the order of the edges, which must then be the same for every partition.
        touching = np.flatnonzero(known[edges].any(axis=1))
        known[edges[touching]] = True
        ids, phases = np.flatnonzero(known), int(phase.max(initial=0)) + 1
        edges, edge_ids = (np.cumsum(known) - 1)[edges[touching]], edge_ids[touching]
        owner, phase, position = owner[ids], phase[ids], position[ids]
    return Share(graph.shape, graph.edge_starts, phases, ids, owner, phase, position, edge_ids, edges, ())


def wavefront(graph: Graph, forest: Forest, home: Layout, owner: NDArray[Any], world: World) -> ListLayout:
    """Nodes stay on the ranks that `home` gives them. The argument "home_rows" says where it keeps each."""
    layout = ListLayout(_share(graph, forest, owner, world), "sweep", world.rank)
    rows: Ids = np.empty(math.prod(home.shape), np.uint32)
    rows[block_ids(home.block, home.shape)] = home.own(np.arange(home.local_nodes, dtype=np.uint32))
    layout.arguments["home_rows"] = rows[layout.block]
    return layout
