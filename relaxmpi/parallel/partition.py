"""Which rank owns which node."""

from __future__ import annotations

import math
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from relaxmpi.model.checks import real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.sources import ArraySource
from relaxmpi.parallel.clusters import Clusters, is_large, whole_clusters
from relaxmpi.parallel.indexing import counts_of, inverse, starts_of
from relaxmpi.parallel.orders import Orders, orders_of
from relaxmpi.parallel.tiles import Tiling, interval_of
from relaxmpi.vector.keyed import keyed_uniform

Partition = str | tuple[int, ...] | Ids  # a name, a process grid, or a rank per node
NAMES = ("blocks", "metis", "random", "clusters")
_CLUSTERS_PER_RANK = 32  # with fewer, whole clusters cannot be balanced


def checked_partition(graph: Graph, given: Any, ranks: int) -> Partition:
    if given is None and is_large(graph):
        return "clusters"
    if given is None or (isinstance(given, str) and given == "clusters" and not is_large(graph)):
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
    source = ArraySource(array)
    for slab in source.slabs():
        value_range(source.read(slab), (0, ranks - 1), "partition", partial(_shifted, slab[0].start))
    return array if is_large(graph) else array.reshape(-1).astype(np.int64)


def _shifted(start: int, place: tuple[int, ...]) -> list[int]:
    return [start + place[0], *place[1:]]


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
        return partition.astype(np.int64, copy=False)
    if isinstance(graph, Lattice) and (cuts := block_cuts(Tiling(graph), partition, ranks, sweep)):
        return block_owner(cuts, np.indices(graph.shape, sparse=True)).reshape(-1)
    if partition == "random":
        return _by_hash(np.arange(n), ranks)
    if is_large(linked):
        return cluster_owners(whole_clusters(linked), "clusters" if linked is not graph else partition, ranks)
    orders = orders_of(linked)
    groups, coarse = np.arange(n), orders
    if orders.clusters is not None and orders.clusters[1].num_nodes >= _CLUSTERS_PER_RANK * ranks:
        groups, coarse = orders.clusters
    work = np.bincount(groups, 1 + np.diff(orders.lists[0])).astype(np.int64)
    return _divided(coarse, work, ranks, metis=partition == "metis" and n > 2 * ranks)[groups]


def cluster_owners(clusters: Clusters, partition: Partition, ranks: int) -> Ids:
    """Collective. A rank for each node whose home is here."""
    coarse, home = clusters.coarse, clusters.home
    if isinstance(partition, np.ndarray):
        return partition[home.start : home.stop].astype(np.int64)
    with clusters.world.together():
        if partition == "metis" and coarse is None:
            raise InputError("this graph is too large for METIS and has no clusters: leave the partition out")
    if partition == "random" or coarse is None:
        return _by_hash(clusters.ids, ranks)
    metis = partition != "blocks" and find_spec("pymetis") is not None and clusters.count > 2 * ranks
    by_cluster: Ids = clusters.world.on_root(lambda: _divided(coarse, clusters.work, ranks, metis=metis))
    return by_cluster[clusters.cluster]


def _by_hash(ids: Ids, ranks: int) -> Ids:
    return np.asarray(keyed_uniform(ranks, ids) * ranks, np.int64)


def _divided(graph: Orders, work: Ids, ranks: int, *, metis: bool) -> Ids:
    """By METIS, or else into equal stretches of a breadth-first order."""
    if metis and len(graph.edges):
        return _metis(graph.edges, work, ranks)
    order = graph.breadth_first
    before = np.cumsum(work[order]) - work[order]
    return np.asarray(np.minimum(before * ranks // work.sum(), ranks - 1)[inverse(order)])


def _metis(edges: Ids, work: Ids, ranks: int) -> Ids:
    import pymetis

    count, index = len(work), pymetis.zero_copy_dtype()
    links, repeats = np.unique(np.append(edges @ [count, 1], edges @ [1, count]), return_counts=True)
    nodes, neighbors = np.divmod(links, count)
    adjacency = pymetis.CSRAdjacency(starts_of(counts_of(nodes, count), index), neighbors.astype(index))
    weights = {"vweights": work.astype(index), "eweights": repeats.astype(index)}
    parts = pymetis.part_graph(ranks, adjacency, options=pymetis.Options(seed=0), **weights)[1]
    return np.asarray(parts, np.int64)
