"""Spanning trees of a lattice and spanning forests of any graph, each with a sweep that goes from roots to leaves.

They depend on the graph and the seed alone, never on the partition.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.parallel.orders import Orders
from relaxmpi.vector.keyed import keyed_bits
from relaxmpi.vector.native import native

LATTICE_TREES = ("hcomb", "vcomb", "stair", "antistair", "spiral")


class Forest(NamedTuple):
    edges: Ids  # as the graph directs them
    edge_ids: Ids  # ascending
    order: Ids  # every parent comes before its children


def has_lattice_trees(graph: Graph) -> bool:
    return isinstance(graph, Lattice) and graph.directions == ((0, 1), (1, 0)) and not any(graph.periodic)


def _spiral(height: int, width: int, row: Any, column: Any) -> tuple[Any, Any, Any]:
    """Each node's step to its parent, in rows and in columns, and its place on the way in."""
    ring = np.minimum(np.minimum(row, height - 1 - row), np.minimum(column, width - 1 - column))
    down, along, tall, wide = row - ring, column - ring, height - 2 * ring, width - 2 * ring
    sides = [down == 0, along == wide - 1, down == tall - 1]
    walked = np.select(sides[:2], [along, along + down], 2 * (wide + tall - 2) - along - down)
    return np.select(sides, [0, -1, 0], 1), np.select(sides, [-1, 0, 1], 0), walked - tall * wide


def tree_root(shape: Sequence[int], name: str) -> tuple[int, int]:
    """Of a comb or a staircase."""
    return {"stair": (0, 0), "antistair": (0, shape[1] - 1)}.get(name, (shape[0] // 2, shape[1] // 2))


def parent_steps(name: str, shape: Sequence[int], row: Any, column: Any) -> tuple[Any, Any]:
    """In a comb or a staircase, each node's step to its parent, in rows and in columns."""
    down, along = (axis - root for axis, root in zip((row, column), tree_root(shape, name), strict=True))
    if name in ("hcomb", "vcomb"):
        sideways = along != 0 if name == "hcomb" else down == 0
    else:
        sideways = (down == 0) | ((along != 0) & ((down & 1 == 1) ^ (along & 1 == 1)))
    rows, columns = np.broadcast_arrays(
        -np.sign(down).astype("i1") * ~sideways, -np.sign(along).astype("i1") * sideways
    )
    return rows, columns


def lattice_tree(shape: Sequence[int], name: str) -> Forest:
    height, width = shape
    row, column = np.ogrid[:height, :width]
    if name == "spiral":
        rows, columns, key = _spiral(height, width, row, column)
    else:
        (rows, columns), root = parent_steps(name, shape, row, column), tree_root(shape, name)
        key = abs(row - root[0]) * width + abs(column - root[1])
    order = np.argsort(key.reshape(-1), kind="stable")
    children = order[1:]
    rows, columns = (step.reshape(-1)[children].astype(np.int64) for step in (rows, columns))
    first = children + np.minimum(rows * width + columns, 0)
    edge_ids = np.where(rows == 0, first - first // width, first + height * (width - 1))
    ascending = np.argsort(edge_ids)
    edges = np.column_stack([first, first + np.where(rows == 0, 1, width)])
    return Forest(edges[ascending], edge_ids[ascending], order)


@native
def leader(leaders: Ids, node: int) -> int:
    while leaders[node] != node:
        leaders[node] = leaders[leaders[node]]
        node = leaders[node]
    return node


@native
def _kruskal(edges: Ids, ranking: Ids, leaders: Ids, taken: NDArray[np.bool_]) -> None:
    for edge in ranking:
        one, other = leader(leaders, edges[edge, 0]), leader(leaders, edges[edge, 1])
        if one != other:
            leaders[max(one, other)] = min(one, other)
            taken[edge] = True


def spanning_forests(graph: Graph, count: int, seed: int) -> Iterator[Forest]:
    """Each prefers the edges that the earlier ones used least, and among those goes by a hash of their ends."""
    edges, uses = np.array(graph.edges()), np.zeros(graph.num_edges, np.int64)
    for number in range(count):
        hashes = keyed_bits(seed, number, edges.min(axis=1), edges.max(axis=1))
        taken = np.zeros(len(edges), np.bool_)
        _kruskal(edges, np.lexsort((hashes, uses)), np.arange(graph.num_nodes), taken)
        uses += taken
        yield Forest(edges[taken], np.flatnonzero(taken), Orders(edges[taken], graph.num_nodes).traversal[0])
