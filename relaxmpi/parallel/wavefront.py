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
from relaxmpi.parallel.orders import Orders
from relaxmpi.parallel.pieces import gather
from relaxmpi.parallel.spanning import Forest
from relaxmpi.parallel.world import World


def owners_in(home: Layout, world: World) -> NDArray[Any]:
    """Collective. The rank of every node."""
    mine = np.full(block_shape(home.block), world.rank, np.min_scalar_type(world.size))
    return gather(world, Piece(home.shape, home.block, mine), everywhere=True).assembled().reshape(-1)


def _share(graph: Graph, forest: Forest, owner: NDArray[Any], world: World) -> Share:
    """Ports follow the order of the edges, which is therefore the same for every partition."""
    phase = np.zeros(graph.num_nodes, np.int64)
    if world.size > 1:
        phase = Orders(forest.edges, graph.num_nodes).levels(forest.order, owner.astype(np.int64))
    per_node, phases = (np.arange(graph.num_nodes), owner, phase, forest.order), int(phase.max(initial=0)) + 1
    share = Share(graph.shape, graph.edge_starts, phases, *per_node, forest.edge_ids, forest.edges, ())
    return share if world.size == 1 else share.seen_by(world.rank)


def wavefront(graph: Graph, forest: Forest, home: Layout, owner: NDArray[Any], world: World) -> ListLayout:
    """Nodes stay on the ranks that `home` gives them. The argument "home_rows" says where it keeps each."""
    layout = ListLayout(_share(graph, forest, owner, world), "sweep", world.rank)
    rows: Ids = np.empty(math.prod(home.shape), np.uint32)
    rows[block_ids(home.block, home.shape)] = home.own(np.arange(home.local_nodes, dtype=np.uint32))
    layout.arguments["home_rows"] = rows[layout.block]
    return layout
