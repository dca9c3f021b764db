"""The many ways to give a problem's arrays, each brought to one shape."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.checks import FINITE, MAX_TABLE_ENTRIES, real_array, value_range
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, node_ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.named import Names
from relaxmpi.model.sources import ArraySource, Source, whole
from relaxmpi.model.tables import Hyperedges, Pair, Truncated


def _stacked(arrays: Sequence[NDArray[Any]], shape: tuple[int, ...], fill: float, what: str) -> NDArray[Any]:
    """Arrays no larger than `shape`, each padded to it."""
    if len(arrays) * math.prod(shape) > MAX_TABLE_ENTRIES:
        raise InputError(f"{what} would take more than {MAX_TABLE_ENTRIES} entries when padded to {shape}")
    stack = np.full((len(arrays), *shape), fill, np.float64)
    for position, array in enumerate(arrays):
        if array.ndim != len(shape) or any(size > limit for size, limit in zip(array.shape, shape, strict=True)):
            raise InputError(f"{what}[{position}] must have shape {shape}, not {array.shape}")
        stack[position][whole(array.shape)] = array
    return stack


def _check_sizes(table: NDArray[Any], counts: NDArray[Any] | None, nodes: Any, labels: int, what: str) -> None:
    """A table may be smaller than m along an axis only if that node has just so many labels."""
    needed = (labels,) * len(nodes) if counts is None else tuple(counts[nodes].tolist())
    if table.shape not in (needed, (labels,) * len(nodes)):
        raise InputError(f"{what} must have shape {needed}, not {table.shape}")


def node_source(graph: Graph, given: Any, missing: float, what: str) -> tuple[Source, NDArray[Any] | None, bool]:
    """The node array; the label counts, if its rows differ in length; and whether it was given flat."""
    if isinstance(given, Source):
        return given, None, False
    if callable(given):
        by_id = not isinstance(graph, Lattice)
        probe = real_array(given(np.zeros(0, np.int64) if by_id else whole((0,) * len(graph.shape))), what)
        if probe.ndim != len(graph.shape) + 1:
            raise InputError(f"{what} must return one row of labels per node of a block, not shape {probe.shape}")
        return Source(given, graph.shape, probe.shape[-1:], probe.dtype, by_id=by_id), None, False
    counts = None
    if isinstance(given, list) and all(isinstance(row, Sequence | np.ndarray) for row in given):
        rows = [real_array(row, what) for row in given]
        if len({row.shape for row in rows}) > 1:
            counts = np.array([row.size for row in rows])
            given = _stacked(rows, (int(counts.max()),), missing, what)
    array = real_array(given, what)
    if array.shape[:-1] not in (graph.shape, (graph.num_nodes,)):
        shapes = " or ".join(dict.fromkeys(f"({', '.join(map(str, s))}, m)" for s in (graph.shape, [graph.num_nodes])))
        raise InputError(f"{what} must have shape {shapes}, not {array.shape}")
    return ArraySource(array.reshape(*graph.shape, array.shape[-1]), len(graph.shape)), counts, array.ndim == 2


def pair_tables(names: Names, given: Any, labels: int, counts: NDArray[Any] | None, what: str) -> Pair:
    graph = names.graph
    if isinstance(given, Truncated):
        return given.pair(labels)
    if given is None:
        if graph.num_edges:
            raise InputError(f"{what} is missing, but the graph has {graph.num_edges} edges")
        return Pair("shared", np.zeros((1, labels, labels)))
    by_edge = names.is_by_edge(given)
    given = names.edge_tables(given) if by_edge else names.table(given, 2, 0.0)
    if isinstance(given, list | tuple) and all(_is_table(table) for table in given):
        tables = [
            table.pair(labels).dense(labels).values[0]
            if isinstance(table, Truncated)
            else real_array(names.table(table, 2, 0.0), what)
            for table in given
        ]
        if any(table.shape != (labels, labels) for table in tables) and len(tables) == graph.num_edges:
            for position, (table, ends) in enumerate(zip(tables, graph.edges(), strict=True)):
                _check_sizes(table, counts, ends, labels, f"{what}[{position}]")
            given = _stacked(tables, (labels, labels), 0.0, what)
        else:
            given = tables or np.zeros((0, labels, labels))
    array = real_array(given, what)
    if array.shape == (labels, labels):
        return Pair("shared", array[None].copy())
    directions = len(graph.directions) if isinstance(graph, Lattice) else None
    # A thin lattice can have as many edges as directions. A list is then by direction, and an array by edge.
    by_edge |= directions == graph.num_edges and isinstance(given, np.ndarray)
    if array.shape == (directions, labels, labels) and not by_edge:
        return Pair("direction", array.copy())
    if array.shape == (graph.num_edges, labels, labels):
        return Pair("edge", array)
    shapes = f"{(labels, labels)}, or {(graph.num_edges, labels, labels)} for a table per edge"
    shapes += f", or {(directions, labels, labels)} for one per direction" if directions else ""
    raise InputError(f"{what} must have shape {shapes}, not {array.shape}")


def _is_table(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return all(isinstance(row, Sequence | np.ndarray) for row in given)
    return isinstance(given, Truncated | Mapping | Set) or np.ndim(given) == 2


def edge_weights(graph: Graph, given: Any) -> Source | None:
    if given is None or isinstance(given, Source):
        return given
    if callable(given):
        return Source(given, (graph.num_edges,), (), np.dtype(np.float64), by_id=True)
    if isinstance(graph, Lattice) and isinstance(given, list | tuple | np.ndarray):
        flat = isinstance(given, np.ndarray) and given.shape in ((), (graph.num_edges,))
        if not flat and len(given) == len(graph.directions):
            given = graph.flat_weights(list(given))
    array = real_array(given, "weights")
    if array.shape not in ((), (graph.num_edges,)):
        raise InputError(
            f"weights must have one value for each of the {graph.num_edges} edges, not shape {array.shape}"
        )
    if not isinstance(array, np.memmap):
        value_range(array, FINITE, "weights")
    return ArraySource(array if array.ndim else np.full(graph.num_edges, array))


def hyperedge_groups(
    names: Names, given: Iterable[Any], labels: int, counts: NDArray[Any] | None
) -> tuple[Hyperedges, ...]:
    """Entries `(nodes, table)` or `(nodes, table, weights)`, merged by size. `nodes` may be many rows that share."""
    by_size: dict[int, list[Hyperedges]] = {}
    for position, entry in enumerate(given.items() if isinstance(given, Mapping) else given):
        group = entry if isinstance(entry, Hyperedges) else _hyperedges(names, entry, labels, counts, position)
        by_size.setdefault(group.size, []).append(group)
    merged = []
    for _, groups in sorted(by_size.items()):
        starts = np.cumsum([0] + [len(group.tables) for group in groups])
        parts = [(g.nodes, g.tables, g.numbers + start, g.weights) for g, start in zip(groups, starts, strict=False)]
        merged.append(Hyperedges(*(np.concatenate(column) for column in zip(*parts, strict=True))))
    return tuple(group for group in merged if len(group.nodes))


def _hyperedges(names: Names, entry: Any, labels: int, counts: NDArray[Any] | None, position: int) -> Hyperedges:
    what = f"hyperedges[{position}]"
    if not isinstance(entry, Sequence) or len(entry) not in (2, 3):
        raise InputError(f"{what} must be (nodes, table) or (nodes, table, weights)")
    nodes = entry[0]
    if names.graph.names is not None and isinstance(nodes, tuple):
        nodes = [names.node(name) for name in nodes]
    nodes = np.atleast_2d(node_ids(nodes, names.graph.num_nodes, f"{what} nodes"))
    count, size = nodes.shape[0], nodes.shape[-1]
    if nodes.ndim != 2 or size < 3:
        raise InputError(f"{what} must join three or more nodes; pairs belong in the graph")
    tables = real_array(names.table(entry[1], size, 0.0), what)
    if count == 1 and tables.ndim == size:
        _check_sizes(tables, counts, nodes[0], labels, f"{what} table")
        tables = _stacked([tables], (labels,) * size, 0.0, what)[0]
    if tables.shape not in ((labels,) * size, (count, *(labels,) * size)):
        raise InputError(f"{what} table must have shape {(labels,) * size}, or one per row, not {tables.shape}")
    weights = real_array(entry[2] if len(entry) == 3 else 1.0, f"{what} weights").astype(np.float64)
    if weights.shape not in ((), (count,)):
        raise InputError(f"{what} needs one weight, or one per row of nodes, not shape {weights.shape}")
    value_range(weights, (0.0, FINITE[1]), f"{what} weights")
    tables = tables.reshape(-1, *(labels,) * size)
    return Hyperedges(nodes, tables, np.arange(count) % max(1, len(tables)), np.broadcast_to(weights, count))
