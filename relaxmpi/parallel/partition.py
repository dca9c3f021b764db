"""Which rank owns which node."""

from __future__ import annotations

import math
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.checks import real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.lattice import Lattice
from relaxmpi.parallel.orders import inverse, orders_of
from relaxmpi.parallel.tiles import Tiling, interval_of
from relaxmpi.vector.keyed import keyed_uniform

Ids = NDArray[np.int64]
Partition = str | tuple[int, ...] | Ids  # a name, a process grid, or a rank per node
NAMES = ("blocks", "metis", "random")
_CLUSTERS_PER_RANK = 32  # with fewer, whole clusters cannot be balanced


def checked_partition(graph: Graph, given: Any, ranks: int) -> Partition:
    if given is None:
        return "blocks" if isinstance(graph, Lattice) or find_spec("pymetis") is None else "metis"
    if isinstance(given, str):
        if given not in NAMES:
            raise InputError(f"partition must be {', '.join(NAMES)}, a process grid or a rank per node, not {given!r}")
        if given == "metis" and find_spec("pymetis") is None:
            raise InputError("partition 'metis' needs the pymetis package, which is not installed")
        return given
    array = real_array(given, "partition")
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"a partition holds whole numbers, not {array.dtype} values")
    grid = isinstance(graph, Lattice) and array.shape == (len(graph.shape),)
    if grid and (isinstance(given, tuple) or array.size != graph.num_nodes):
        if array.min() < 1 or math.prod(array.tolist()) != ranks:
            raise InputError(f"the process grid {tuple(array.tolist())} does not multiply to the {ranks} ranks")
        return tuple(array.tolist())
    if array.shape not in (graph.shape, (graph.num_nodes,)):
        raise InputError(f"partition must give a rank for each of the {graph.num_nodes} nodes, not {array.shape}")
    value_range(array, (0, ranks - 1), "partition")
    return array.reshape(-1).astype(np.int64)


def block_cuts(tiling: Tiling, partition: Partition, ranks: int, sweep: bool) -> list[Ids] | None:
    """Where each axis of a lattice is cut, if the partition is made of blocks."""
    if ranks == 1 or (isinstance(partition, str) and partition == "blocks"):
        partition = tiling.best_grid(ranks, sweep)
    return tiling.block_cuts(partition, sweep) if isinstance(partition, tuple) else None


def block_owner(cuts: list[Ids], position: Any) -> Ids:
    parts = tuple(interval_of(axis_cuts, axis) for axis_cuts, axis in zip(cuts, position, strict=True))
    return np.asarray(np.ravel_multi_index(parts, [len(axis_cuts) - 1 for axis_cuts in cuts]))


def owners(graph: Graph, linked: Graph, partition: Partition, ranks: int, sweep: bool) -> Ids:
    """A rank for every node. `linked` is the graph with the members of each hyperedge joined as well."""
    n = graph.num_nodes
    if ranks == 1 or n == 0:
        return np.zeros(n, np.int64)
    if isinstance(partition, np.ndarray):
        return partition
    if isinstance(graph, Lattice) and (cuts := block_cuts(Tiling(graph), partition, ranks, sweep)):
        return block_owner(cuts, np.indices(graph.shape, sparse=True)).reshape(-1)
    if partition == "random":
        return np.asarray(keyed_uniform(ranks, np.arange(n)) * ranks, np.int64)
    orders = orders_of(linked)
    groups, coarse = np.arange(n), orders
    if orders.clusters is not None and orders.clusters[1].num_nodes >= _CLUSTERS_PER_RANK * ranks:
        groups, coarse = orders.clusters
    work = np.bincount(groups, 1 + np.diff(orders.lists[0])).astype(np.int64)
    if partition == "metis" and n > 2 * ranks and len(coarse.edges):
        return _metis(coarse.edges, work, ranks)[groups]
    order = coarse.traversal[0]
    before = np.cumsum(work[order]) - work[order]
    return np.asarray((before * ranks // work.sum())[inverse(order)][groups])


def _metis(edges: Ids, work: Ids, ranks: int) -> Ids:
    import pymetis
    from scipy.sparse import csr_array

    links = csr_array((np.ones(len(edges), np.int64), tuple(edges.T)), shape=(len(work), len(work)))
    links = links + links.T
    index = pymetis.zero_copy_dtype()
    adjacency = pymetis.CSRAdjacency(links.indptr.astype(index), links.indices.astype(index))
    weights = {"vweights": work.astype(index), "eweights": links.data.astype(index)}
    parts = pymetis.part_graph(ranks, adjacency, options=pymetis.Options(seed=0), **weights)[1]
    return np.asarray(parts, np.int64)
