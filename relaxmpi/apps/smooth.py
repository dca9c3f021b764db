"""One entry for cleaning up a classifier's image or volume, and for labeling a network from a few known nodes."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from relaxmpi.apps.answers import world_in
from relaxmpi.apps.smoothing import Smoothing
from relaxmpi.apps.spreading import label_network
from relaxmpi.formats.graphs import load_graph
from relaxmpi.formats.images import RASTER_SUFFIXES
from relaxmpi.formats.known import read_known
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.result import Result
from relaxmpi.model.storage import read_array

_FIELD_OPTIONS = ("kind", "axes", "classes", "nodata", "strength", "guide", "mask", "spacing", "window", "neighbors")


def is_network(data: Any) -> bool:
    if isinstance(data, str | PathLike):
        return Path(data).suffix.lower() not in RASTER_SUFFIXES
    return isinstance(data, Graph) or hasattr(data, "adj") or hasattr(data, "tocsr")


def check_applicable(data: Any, of_field: dict[str, Any], of_network: dict[str, Any]) -> None:
    unfit, what = (of_field, "a graph") if is_network(data) else (of_network, "an image or a volume")
    if name := next((name for name, value in unfit.items() if value is not None), None):
        raise InputError(f"{name} does not apply to {what}")


def _graph_and_weights(data: Any) -> tuple[Graph, Any]:
    if isinstance(data, Lattice):  # a network's arrays are flat
        return Graph(data.edges(), data.num_nodes), None
    if isinstance(data, Graph):
        return data, getattr(data, "weights", None)
    if hasattr(data, "tocsr"):
        graph, matrix = Graph.from_scipy(data), data.tocsr()
        return graph, np.ravel(matrix.maximum(matrix.T)[*graph.edges().T]) if graph.num_edges else None
    ids = {name: place for place, name in enumerate(data.nodes)}
    ends, weights = list[int](), []
    for first, second, weight in data.edges(data="weight", default=1):
        if first != second:
            ends += ids[first], ids[second]
            weights.append(weight)
    return Graph(np.reshape(ends, (-1, 2)), names=list(ids)), weights if len(set(weights)) > 1 else None


def network_inputs(data: Any, known: Any, **reading: Any) -> tuple[Graph, Any, Any]:
    """The graph, its known labels and its weights. `reading` holds options of `load_graph`."""
    stored = isinstance(data, str | PathLike)
    if known is None:
        taken = f"{data} is no .npy, TIFF or picture file, so it is taken for a graph, and " if stored else ""
        raise InputError(f"{taken}a graph needs some known labels: give --known")
    graph, weights = _graph_and_weights(load_graph(data, **reading) if stored else data)
    if isinstance(known, str | PathLike):
        known = read_array(Path(known)) if Path(known).suffix.lower() == ".npy" else read_known(known, graph)
    return graph, known, weights


def smooth(data: Any, known: Any = None, *, weights: Any = None, **options: Any) -> Result:
    """Clean up a classifier's image or volume, or label a network from a few known nodes.

    For an image or a volume, `data` is an array or the path of a .npy, TIFF or picture file. `result.labels` holds
    class values, and `result.details["nodata"]` where there is no data. Arrays below may be paths too.

    kind: "probabilities", "scores", "logits" or "labels"; by default what the values show.
    axes: a letter for each axis, such as "CYX": Z, Y, X, and C for the classes.
    classes: the value to write for each channel, or all the values that a label map may hold.
    nodata: the value that marks a gap, where the file does not say. NaN always does.
    strength: the cost of a pair of neighbours that differ, in nats; by default estimated from the data.
    guide: an image of the same extent, whose edges are cheap to cross.
    mask: only its non-zero pixels are labeled.
    known: class values that stay fixed, with -1, 255, NaN or (if it is no class) 0 elsewhere.
    spacing: the distance between pixels along each axis; by default the file's.
    window: a slice, or a start and a stop, for each axis: only that part is read and labeled.
    neighbors: by default 8 in an image and 6 in a volume.

    For a network, `data` is an `rx.Graph`, a NetworkX graph, a SciPy sparse matrix or the path of a graph file. The
    result also has `confidence`, by node, and `named_labels`.

    known: a dict from nodes to labels, a whole number for each node with -1 for unknown, or the path of either.
    weights: one for each edge; by default those of `data`.

    The other options are `solve`'s. Under mpirun, every rank calls this with the same arguments.
    """
    world, given = world_in(options), {name: options.pop(name, None) for name in _FIELD_OPTIONS}
    with world.together():
        check_applicable(data, given, {"weights": weights})
        inputs = network_inputs(data, known) if is_network(data) else None
    if inputs is None:
        return Smoothing(world, data, known=known, **given).solve(**options)
    graph, known, own_weights = inputs
    return label_network(graph, known, own_weights if weights is None else weights, options)
