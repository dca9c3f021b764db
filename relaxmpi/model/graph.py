"""General graphs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.sources import ArraySource, Source

T = TypeVar("T")
Ids = NDArray[np.int64]
LARGE = 5_000_000  # nodes plus edges, above which no rank holds a general graph whole


def node_ids(values: ArrayLike, num_nodes: int | None, what: str, first: int = 0) -> Ids:
    """`values` as 64-bit ids, checked to be whole and in range."""
    try:
        ids = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} must be a rectangular array of node ids") from None
    if ids.size and ids.dtype.kind not in "iu" and not (ids.dtype.kind == "f" and (ids == np.floor(ids)).all()):
        raise InputError(f"{what} must hold whole node ids, not {ids.dtype} values such as {ids.flat[0]}")
    limit = 2**62 if num_nodes is None else num_nodes
    if ids.size and (ids.min() < 0 or ids.max() >= limit):
        place = np.argwhere((ids < 0) | (ids >= limit))[0]
        allowed = "start at 0" if num_nodes is None else f"run from 0 to {num_nodes - 1}"
        raise InputError(f"{what}[{first + place[0]}] names node {ids[tuple(place)]}, but ids {allowed}")
    return ids.astype(np.int64, copy=False)


def checked_edges(edges: ArrayLike, num_nodes: int | None, first: int = 0) -> Ids:
    """Rows of an edge array, from row `first`."""
    pairs = node_ids(edges, num_nodes, "edges", first)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise InputError(f"edges must have shape (E, 2), not {pairs.shape}")
    pairs = pairs.reshape(-1, 2)
    if (loops := np.flatnonzero(pairs[:, 0] == pairs[:, 1])).size:
        raise InputError(f"edges[{first + loops[0]}] joins node {pairs[loops[0], 0]} to itself")
    return pairs


class Graph:
    """Nodes 0 to n - 1, and edges that keep the order and direction given. `names` are the user's own for the nodes."""

    oriented = True  # false where the source did not keep which end of an edge is first
    _file: NDArray[Any] | None = None  # a large memory map, whose rows are checked by the rank that reads them

    def __init__(self, edges: ArrayLike, num_nodes: int | None = None, *, names: Sequence[Hashable] | None = None):
        if num_nodes is None and names is not None:
            num_nodes = len(names)
        if num_nodes is not None and (not isinstance(num_nodes, int | np.integer) or num_nodes < 0):
            raise InputError(f"num_nodes must be a whole number, 0 or more, not {num_nodes!r}")
        if isinstance(edges, np.memmap) and edges.shape[1:] == (2,) and len(edges) + (num_nodes or 0) > LARGE:
            self._file, source = edges, ArraySource(edges)
            num_nodes = num_nodes or 1 + max(int(source.read(slab).max()) for slab in source.slabs())
        else:
            pairs = checked_edges(edges, num_nodes)
            # Orders and layouts are cached, so the edges must not change behind the graph's back.
            self._edges = pairs if isinstance(edges, np.memmap) else pairs.copy()
            self._edges.flags.writeable = False
        self.shape: tuple[int, ...] = (int(self._edges.max(initial=-1) + 1 if num_nodes is None else num_nodes),)
        self.names = None if names is None else list(names)
        if self.names is not None and not len(set(self.names)) == len(self.names) == self.num_nodes:
            raise InputError(f"names must hold {self.num_nodes} distinct names, one per node")

    @property
    def num_nodes(self) -> int:
        return self.shape[0]

    @property
    def num_edges(self) -> int:
        return len(self._edges if self._file is None else self._file)

    @property
    def edge_starts(self) -> list[int]:
        """Where each class of edges starts in `edges()`, and the end. A lattice has one class per direction."""
        return [0, self.num_edges]

    def edges(self) -> NDArray[np.int64]:
        return self._edges

    @cached_property
    def _edges(self) -> NDArray[np.int64]:
        return checked_edges(self.edge_source.read_all(), self.num_nodes)

    @property
    def edge_source(self) -> Source:
        """The edges, to be read in slices. They may not have been checked."""
        return ArraySource(self.edges() if self._file is None else self._file)

    def node_names(self) -> Sequence[Hashable]:
        return range(self.num_nodes) if self.names is None else self.names

    @cached_property
    def _derived(self) -> dict[Hashable, Any]:
        return {}

    def derived(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Something that depends on the graph alone, computed once."""
        if key not in self._derived:
            self._derived[key] = compute()
        found: T = self._derived[key]
        return found

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_derived"}

    def __repr__(self) -> str:
        return f"Graph({self.num_nodes} nodes, {self.num_edges} edges)"

    @staticmethod
    def from_networkx(graph: Any) -> Graph:
        """Nodes and edges in NetworkX's order, with its node names."""
        ids = {name: position for position, name in enumerate(graph.nodes)}
        made = Graph([(ids[u], ids[v]) for u, v in graph.edges()], names=list(ids))
        made.oriented = graph.is_directed()
        return made

    @staticmethod
    def from_scipy(matrix: Any) -> Graph:
        """One edge per non-zero off the diagonal, in row order. Of (i, j) and (j, i), the upper one is kept."""
        from scipy.sparse import csr_array, tril, triu

        linked = csr_array(matrix) != 0
        if linked.ndim != 2 or linked.shape[0] != linked.shape[1]:
            raise InputError(f"an adjacency matrix must be square, not {linked.shape}")
        upper = triu(linked, 1, "csr")
        kept = (upper + (tril(linked, -1, "csr") > upper.T)).sorted_indices()
        return Graph(np.column_stack(kept.nonzero()), linked.shape[0])

    def to_networkx(self) -> Any:
        """An undirected graph with the node names; a multigraph if an edge is repeated."""
        import networkx

        names = self.node_names()
        graph = networkx.MultiGraph()
        graph.add_nodes_from(names)
        graph.add_edges_from((names[u], names[v]) for u, v in self.edges().tolist())
        simple = networkx.Graph(graph)
        return simple if simple.number_of_edges() == self.num_edges else graph
