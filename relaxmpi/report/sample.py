"""A small part of a problem, kept in the run folder so that a report can be made without the input."""

from __future__ import annotations

import math
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.problem import Problem
from relaxmpi.model.result import Result
from relaxmpi.model.sources import block_ids
from relaxmpi.model.storage import load_problem, read_array, read_json, write_json
from relaxmpi.model.tables import Hyperedges
from relaxmpi.parallel.deal import linked_graph
from relaxmpi.parallel.partition import block_cuts, block_owner, checked_partition, owners
from relaxmpi.parallel.tiles import Tiling
from relaxmpi.report.views import DRAWN_NODES, MAX_EDGES, at_a_cut, field_view, nearby, within

FOLDER = "sample"
_FILE = "sample.json"
STORED = 1 << 19  # table entries in a sample that goes into a run folder
IN_MEMORY = 1 << 25  # and in one that is only replayed
_WINDOW_NODES = 1 << 15
_QUICK_EDGES = 1 << 18  # up to which a graph is sampled for a report that nobody has asked for yet


@dataclass
class Sample:
    """`ids` are the sample's nodes in the whole problem, or None if it is the whole.

    `owners` has the ranks of the sample's nodes; for a lattice, those of `field_view(field)`.
    """

    problem: Problem
    ids: Ids | None
    where: str
    nodes: int  # of the whole problem
    field: tuple[int, ...] | None  # its shape, if it is a lattice
    owners: NDArray[Any] | None = None


def entries(problem: Problem) -> int:
    """About how many numbers a round reads."""
    graph, labels = problem.graph, problem.num_labels
    per_edge = labels**2 if problem.pair.scope == "edge" else 0 if isinstance(graph, Lattice) else 4
    hyperedges = sum(group.tables.size + group.nodes.size for group in problem.hyperedges)
    return graph.num_nodes * max(labels, 4) + graph.num_edges * per_edge + hyperedges


def _window(lattice: Lattice, nodes: int) -> tuple[Lattice, tuple[slice, ...], Ids]:
    """A central box of about so many nodes: as a lattice, as a block, and its edges' ids."""
    sizes = list(lattice.shape)
    for done, axis in enumerate(np.argsort(sizes)):
        sizes[axis] = max(1, min(sizes[axis], int(nodes ** (1 / (len(sizes) - done)) + 1e-6)))
        nodes //= sizes[axis]
    corner = (np.array(lattice.shape) - sizes) // 2
    window = Lattice(sizes, lattice.directions)
    edges = [np.zeros(0, np.int64)]
    for inner, outer, shape, start in zip(
        window.edge_blocks, lattice.edge_blocks, lattice.edge_shapes, lattice.edge_starts, strict=False
    ):
        moved = (
            slice(i.start + c - o.start, i.stop + c - o.start) for i, o, c in zip(inner, outer, corner, strict=True)
        )
        edges.append(start + block_ids(tuple(moved), shape).reshape(-1))
    block = tuple(slice(start, start + size) for start, size in zip(corner.tolist(), sizes, strict=True))
    return window, block, np.concatenate(edges)


def _restricted(problem: Problem, graph: Graph, unary: NDArray[Any], ids: Ids, edges: Ids) -> Problem:
    pair, groups = problem.pair, []
    for group in problem.hyperedges:
        rows, nodes = within(group.nodes, ids, problem.num_nodes)
        used, numbers = np.unique(group.numbers[rows], return_inverse=True)
        groups.append(Hyperedges(nodes, group.tables[used], numbers, group.weights[rows]))
    chosen: Any = edges if pair.scope == "edge" else 0 if pair.scope == "shared" else slice(None)
    return Problem(
        graph,
        problem.family,
        unary,
        problem.pairwise if pair.scope == "band" else pair.values[chosen],
        weights=None if problem.weights is None else problem.weights.read(edges),
        kind=problem.form if problem.family == "probabilities" else problem.kind,
        reverse=None if pair.reverse is None else pair.reverse[chosen],
        hyperedges=groups,
        label_names=problem.label_names,
        label_counts=None if problem.label_counts is None else problem.label_counts[ids],
    )


def _owners(result: Result, problem: Problem, most_edges: int) -> NDArray[Any] | None:
    """The partition again, from the options. None unless it gives each rank as many nodes as the run had there."""
    graph, ranks, sweep = problem.graph, result.ranks, result.options.get("schedule") == "sweep"
    given = result.options.get("partition")
    try:
        partition = checked_partition(graph, tuple(given) if isinstance(given, list) else given, ranks)
    except InputError:  # a rank per node, which the options do not keep
        return None
    shown = field_view(graph.shape).ids if isinstance(graph, Lattice) else slice(None)
    if isinstance(graph, Lattice) and (cuts := block_cuts(Tiling(graph), partition, ranks, sweep)):
        counts = math.prod(np.ix_(*map(np.diff, cuts)))
        found = block_owner(cuts, np.unravel_index(field_view(graph.shape).ids, graph.shape))
    elif graph.num_edges <= most_edges:
        everyone = owners(graph, linked_graph(problem), partition, ranks, sweep)
        counts, found = np.bincount(everyone, minlength=ranks), everyone[shown]
    else:
        return None
    measured = [rank.get("nodes") for rank in result.measurements.get("by_rank", ())]
    return found.astype(np.min_scalar_type(ranks)) if np.ravel(counts).tolist() == measured else None


def take_sample(result: Result, problem: Problem, budget: int, most_edges: int = MAX_EDGES) -> Sample | None:
    """None for a problem that is too large for one rank to cut a part from."""
    graph = problem.graph
    lattice = isinstance(graph, Lattice)
    if not graph.num_nodes or problem.num_labels**2 > STORED or (not lattice and graph.num_edges > most_edges):
        return None
    ranks = _owners(result, problem, most_edges) if result.ranks > 1 else None
    whole = Sample(problem, None, "the whole problem", graph.num_nodes, graph.shape if lattice else None, ranks)
    if entries(problem) <= budget:
        return whole
    affordable = max(2, budget * graph.num_nodes // entries(problem))
    if isinstance(graph, Lattice):
        window, block, edges = _window(graph, min(affordable, _WINDOW_NODES))
        ids = block_ids(block, graph.shape).reshape(-1)
        part = _restricted(problem, window, problem.unary_source.read(block), ids, edges)
        return replace(whole, problem=part, ids=ids, where=f"a central window of {' x '.join(map(str, window.shape))}")
    ids = nearby(linked_graph(problem), min(affordable, DRAWN_NODES), at_a_cut(graph, ranks))
    edges, pairs = within(graph.edges(), ids, graph.num_nodes)
    names = ids.tolist() if graph.names is None else [graph.names[node] for node in ids]
    part = _restricted(problem, Graph(pairs, len(ids), names=names), problem.unary_source.read(ids), ids, edges)
    where = f"{len(ids)} neighbouring nodes of {graph.num_nodes:,}"
    return Sample(part, ids, where, graph.num_nodes, None, None if ranks is None else ranks[ids])


def save_sample(result: Result, folder: Path, thorough: bool) -> None:
    """Replaces an earlier run's sample. A folder of that name that holds anything else is left alone."""
    place = folder / FOLDER
    if (place / _FILE).exists():
        shutil.rmtree(place)
    if place.exists() or result.problem is None:
        return
    if not (sample := take_sample(result, result.problem, STORED, MAX_EDGES if thorough else _QUICK_EDGES)):
        return
    sample.problem.save(place)
    arrays = {name: array for name in ("ids", "owners") if (array := getattr(sample, name)) is not None}
    for name, array in arrays.items():
        np.save(place / f"{name}.npy", array)
    write_json(
        place / _FILE, {"where": sample.where, "nodes": sample.nodes, "field": sample.field, "arrays": list(arrays)}
    )


def load_sample(folder: Path) -> Sample | None:
    place = folder / FOLDER
    if not (place / _FILE).exists():
        return None
    stored = read_json(place / _FILE)
    ids, ranks = (read_array(place / f"{name}.npy") if name in stored["arrays"] else None for name in ("ids", "owners"))
    return Sample(
        load_problem(place), ids, stored["where"], stored["nodes"], stored["field"] and tuple(stored["field"]), ranks
    )
