"""Diamond's model as seeded problems: source, channel encoder, noise and local evaluation, with the truth kept."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model import checks
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, Ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.parameters import check_number
from relaxmpi.model.problem import Problem
from relaxmpi.model.sources import Source
from relaxmpi.model.storage import save_problem
from relaxmpi.model.synthetic import NOISE, GeometricGraph, PowerLawGraph, chunked_source, regions
from relaxmpi.model.tables import Potts
from relaxmpi.vector.keyed import keyed_uniform

GRAPHS = ("lattice", "geometric", "power-law")
TRUTH_FILE = "truth.npy"
_TOKEN = "generated"
_MOST_DEGREE = 32
_FAINTEST = -60.0  # a log probability; below it, float32 would round a possible label to an impossible one


class Generated(Problem):
    """A problem that knows its true labels. `truth_source` gives them a block at a time, as `truth=` of `solve`."""

    truth_source: Source

    @property
    def truth(self) -> NDArray[Any]:
        return self.truth_source.read_all()

    def save(self, path: str | PathLike[str]) -> None:
        """Also writes truth.npy in the folder."""
        save_problem(self, path, truth=self.truth_source)


def is_generated(problem: Problem) -> bool:
    """Also after `replace` of anything but its node array. Any rank can make its own part of such a problem."""
    return (problem.unary_source.token or "").startswith(_TOKEN)


def generate(
    graph: int | Sequence[int] | str | Graph = (64, 64),
    labels: int = 3,
    noise: float = 0.6,
    seed: int = 0,
    *,
    nodes: int | None = None,
    neighbors: int | None = None,
    scale: float = 12.0,
    form: str = "probabilities",
    pairwise: Any = None,
    source: Any = None,
    signals: Any = None,
) -> Generated:
    """A seeded problem with a known `truth`. Nothing is made until a rank reads its own part.

    graph: a lattice's shape, a graph, or "lattice", "geometric" or "power-law" with a number of `nodes`.
    noise: the standard deviation of the Gaussian noise that is added to each band of a node's signal.
    neighbors: of a lattice's nodes, or the even mean degree of another graph (6 by default).
    scale: the width of the true regions, in nodes. The labels of a power-law graph are its communities.
    form: "probabilities" for the normalised likelihoods, or "costs" for their negative logarithms.
    pairwise: any pair table; by default `Potts(1)`, which as a compatibility is +1 for equal labels and else -1.
    source: true labels of your own, in place of the random regions.
    signals: (labels, bands), the ideal signal of each label; by default 1 in a band of its own.
    """
    check_number("labels", labels, Integral, 1, checks.MAX_LABELS)
    check_number("seed", seed, Integral, 0, 2**63 - 1)
    check_number("noise", noise, Real, 0, 1e6)
    check_number("scale", scale, Real, 1, 1e18)
    if form not in ("probabilities", "costs"):
        raise InputError(f"form must be probabilities or costs, not {form!r}")
    labels, seed = int(labels), int(seed)
    made = _graph(graph, nodes, neighbors, labels, seed)
    true_at, named = _source(made, source, labels, float(scale), seed)
    if signals is not None:
        signals = checks.real_array(signals, "signals").astype(np.float64)
        if signals.ndim != 2 or len(signals) != labels or not np.isfinite(signals).all():
            raise InputError(f"signals must be finite, of shape ({labels}, bands), not {signals.shape}")

    def evaluated(ids: Ids) -> Any:
        scores = _log_likelihoods(ids, true_at(ids), labels, signals, noise, seed)
        if form == "costs":
            return 0.0 - scores
        likelihoods = np.exp(np.maximum(scores, _FAINTEST) if noise else scores)
        return likelihoods / likelihoods.cumsum(axis=1)[:, -1:]  # in label order, for a block of any size

    token = f"{_TOKEN}{named, float(noise), seed, form, None if signals is None else signals.tolist()}"
    unary = chunked_source(evaluated, made.shape, (labels,), np.float32, token)
    problem = Generated(made, form, unary, Potts() if pairwise is None else pairwise)
    problem.truth_source = chunked_source(true_at, made.shape, (), np.min_scalar_type(labels - 1), named)
    return problem


def _graph(graph: Any, nodes: Any, neighbors: int | None, labels: int, seed: int) -> Graph:
    if not isinstance(graph, str):
        if nodes is not None or (isinstance(graph, Graph) and neighbors is not None):
            raise InputError("a graph or shape already fixes its nodes: give nodes with the name of a kind of graph")
        return graph if isinstance(graph, Graph) else Lattice(graph, neighbors)
    if graph not in GRAPHS:
        raise InputError(f"graph must be a shape, a graph or one of {', '.join(GRAPHS)}, not {graph!r}")
    check_number("nodes", nodes, Integral, 1, 2**48)
    if graph == "lattice":
        side = math.isqrt(nodes)
        return Lattice((nodes // side, side), neighbors)
    degree = 6 if neighbors is None else neighbors
    if degree not in range(2, _MOST_DEGREE + 1, 2):
        raise InputError(f"neighbors of a {graph} graph must be an even number from 2 to {_MOST_DEGREE}, not {degree}")
    if graph == "geometric":
        return GeometricGraph(int(nodes), int(degree) // 2, seed)
    return PowerLawGraph(int(nodes), int(degree) // 2, labels, seed)


def _source(graph: Graph, given: Any, labels: int, scale: float, seed: int) -> tuple[Callable[[Ids], Ids], str]:
    """The true labels as a function of node ids, and a name for that function."""
    if given is not None:
        array = checks.real_array(given, "source")
        if array.shape not in (graph.shape, (graph.num_nodes,)) or array.dtype.kind not in "iub":
            raise InputError(f"source must be whole numbers of shape {graph.shape}, not {array.dtype} {array.shape}")
        checks.value_range(array, (0, labels - 1), "source")
        flat = array.astype(np.min_scalar_type(labels - 1)).reshape(-1)
        return flat.take, hashlib.sha256(flat.tobytes()).hexdigest()
    named = f"{type(graph).__name__}{labels, scale, seed}"
    if isinstance(graph, Lattice):
        return lambda ids: regions(np.array(np.unravel_index(ids, graph.shape)), scale, labels, seed), named
    if isinstance(graph, GeometricGraph):
        return lambda ids: regions(graph.positions(ids), scale, labels, seed), named
    if isinstance(graph, PowerLawGraph) and graph.communities == labels:
        return graph.community, named
    raise InputError("a graph of your own needs its true labels: pass them as source")


def _log_likelihoods(ids: Ids, truth: Ids, labels: int, signals: Any, noise: float, seed: int) -> NDArray[Any]:
    """Relative to the likeliest label. Bands are added one by one, as a BLAS product could depend on the block."""
    from scipy.special import ndtri

    bands = labels if signals is None else signals.shape[1]
    heard = noise * ndtri(keyed_uniform(seed, NOISE, np.arange(bands)[:, None], ids))
    if signals is None:
        scores = heard + (np.arange(labels)[:, None] == truth)
    else:
        heard += signals[truth].T
        scores = -0.5 * sum((band - ideal[:, None]) ** 2 for band, ideal in zip(heard, signals.T, strict=True))
    scores -= scores.max(axis=0)
    return np.asarray(scores / noise**2 if noise**2 else np.where(scores < 0, -np.inf, 0.0)).T
