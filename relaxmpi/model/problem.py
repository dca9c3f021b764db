"""The labeling problem, in any of its three forms."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model import checks, inputs
from relaxmpi.model.conversions import KINDS, Terms, convert, cost_of
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.named import Names
from relaxmpi.model.sources import Block, block_ids
from relaxmpi.model.tables import Pair, Truncated

_ARGUMENT_NAMES = {
    "costs": ("unary", "pairwise"),
    "probabilities": ("initial", "compatibility"),
    "constraints": ("domains", "allowed"),
}


class Problem:
    """A graph with a vector over labels at each node and a table on each edge. Made by the `from_` methods.

    Each also takes `label_names`, `label_counts` (node i has only its first `label_counts[i]` labels) and
    `hyperedges`, a list of `(nodes, table)`. Large arrays are referred to, not copied, and never changed.
    """

    def __init__(
        self,
        graph: Graph,
        family: str,
        unary: Any,
        pairwise: Any,
        *,
        weights: Any = None,
        kind: str | None = None,
        reverse: Any = None,
        hyperedges: Iterable[Any] = (),
        label_names: Iterable[Hashable] | None = None,
        label_counts: Any = None,
    ) -> None:
        if not isinstance(graph, Graph):
            raise InputError(f"graph must be an rx.Graph or rx.Lattice, not {type(graph).__name__}")
        if kind not in (None, *KINDS):
            raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
        estimated = pairwise if family == "probabilities" and isinstance(pairwise, np.ndarray) else None
        self.graph, self.family, self.kind = graph, family, kind or getattr(estimated, "kind", None)
        self.notes: dict[str, str] = {}  # what the reader of a file has to report
        self.label_names = None if label_names is None else tuple(label_names)
        self.names = Names(graph, self.label_names)
        self._take_unary(unary, label_counts)
        self._take_tables(pairwise, getattr(estimated, "reverse", None) if reverse is None else reverse, hyperedges)
        self.weights = inputs.edge_weights(graph, weights)
        array = self.unary_source.array
        if array is not None and not isinstance(array, np.memmap):  # others are checked by the rank that reads them
            checks.node_range(array, self.form)
        self._given = {
            "unary": self.unary_source,
            "pairwise": pairwise,
            "weights": self.weights,
            "kind": kind,
            "reverse": reverse,
            "hyperedges": self.hyperedges,
            "label_names": self.label_names,
            "label_counts": self.label_counts,
        }

    @classmethod
    def from_costs(cls, graph: Graph, unary: Any, pairwise: Any = None, weights: Any = None, **more: Any) -> Problem:
        """Minimise the unary costs plus weight times pairwise cost, each edge once. An infinite cost forbids."""
        return cls(graph, "costs", unary, pairwise, weights=weights, **more)

    @classmethod
    def from_probabilities(cls, graph: Graph, initial: Any, compatibility: Any = None, **more: Any) -> Problem:
        """Initial label probabilities and compatibility coefficients. Also takes `kind`, `weights` and `reverse`."""
        return cls(graph, "probabilities", initial, compatibility, **more)

    @classmethod
    def from_constraints(cls, graph: Graph, domains: Any, allowed: Any = None, **more: Any) -> Problem:
        """The labels that each node may take and the pairs that each edge allows, as booleans."""
        return cls(graph, "constraints", domains, allowed, **more)

    def _take_unary(self, unary: Any, label_counts: Any) -> None:
        what = _ARGUMENT_NAMES[self.family][0]
        missing, neutral = (math.inf, 0.0) if self.family == "costs" else (0.0, 1.0)
        rows = self.names.node_rows(unary, missing, neutral)
        source, counts, flat = inputs.node_source(self.graph, rows, missing, what)
        self.num_labels = m = source.row[0]
        self.shape = (self.graph.num_nodes,) if flat else self.graph.shape  # of the labels
        if not 1 <= m <= checks.MAX_LABELS:
            raise InputError(f"{what} has {m} labels, but a problem takes 1 to {checks.MAX_LABELS}")
        if self.label_names is not None and not len(set(self.label_names)) == len(self.label_names) == m:
            raise InputError(f"label_names must hold {m} distinct names, not {list(self.label_names)}")
        if label_counts is not None:
            given = checks.real_array(label_counts, "label_counts").reshape(-1)
            if given.size != self.graph.num_nodes or given.dtype.kind not in "iu":
                raise InputError(f"label_counts must hold a whole number for each of the {self.graph.num_nodes} nodes")
            checks.value_range(given, (1, m), "label_counts")
            counts = given if counts is None else np.minimum(given, counts)
        self.label_counts: NDArray[Any] | None = counts
        self.unary_source = source
        if label_counts is not None:

            def restricted(values: NDArray[Any], block: Block) -> NDArray[Any]:
                return np.where(np.arange(m) < given[block_ids(block, self.graph.shape)][..., None], values, missing)

            self.unary_source = source.mapped(restricted, np.result_type(source.dtype, np.float32))
            if source.array is not None and not isinstance(source.array, np.memmap):
                self.unary_source = inputs.node_source(self.graph, self.unary_source.read_all(), missing, what)[0]

    def _take_tables(self, pairwise: Any, reverse: Any, hyperedges: Iterable[Any]) -> None:
        what, m, counts = _ARGUMENT_NAMES[self.family][1], self.num_labels, self.label_counts
        pair = inputs.pair_tables(self.names, pairwise, m, counts, what)
        if reverse is not None:
            back = inputs.pair_tables(self.names, reverse, m, None, "reverse")
            if self.family != "probabilities" or pair.scope == "band" or back.scope != pair.scope:
                raise InputError("reverse belongs with an array of compatibilities, and must have the same shape")
            pair = Pair(pair.scope, pair.values, back.values)
        if not self.graph.oriented and not self.names.is_by_edge(pairwise) and not pair.symmetric():
            raise InputError(
                f"{what} is not symmetric, but an undirected NetworkX graph does not say which end of an edge is first:"
                " use a DiGraph, an edge array, or a dict from node pairs to tables"
            )
        self.hyperedges = inputs.hyperedge_groups(self.names, hyperedges, m, counts)
        if self.family == "constraints" and pair.scope == "band":
            pair = Pair("band", pair.values == pair.values.min())
        tables = {what: pair.values if pair.scope != "shared" else pair.values[0], "reverse": pair.reverse}
        tables |= {f"hyperedge tables of size {group.size}": group.tables for group in self.hyperedges}
        if self.family == "probabilities" and pair.scope == "band":
            del tables[what]
        limits = {"costs": checks.COSTS, "constraints": (0.0, 1.0)}.get(self.family, checks.FINITE)
        limits = checks.NON_NEGATIVE if self.kind in ("ratio", "conditional") else limits
        ranges = [checks.value_range(table, limits, name) for name, table in tables.items() if table is not None]
        self.pair, self.form = pair, self.kind or self.family
        if self.form == "probabilities":
            ratios = ranges and min(ranges)[0] >= 0 and max(high for _, high in ranges) > 1
            self.form = "ratio" if ratios else "correlation"
        for group in self.hyperedges if self.family != "probabilities" else ():
            if (repeats := (np.diff(np.sort(group.nodes), axis=1) == 0).any(axis=1)).any():
                raise InputError(f"the hyperedge {group.nodes[repeats.argmax()].tolist()} names a node twice")

    @property
    def num_nodes(self) -> int:
        return self.graph.num_nodes

    def names_of_labels(self) -> Sequence[Hashable]:
        """`label_names`, or else the labels' numbers."""
        return self.label_names or range(self.num_labels)

    @property
    def unary(self) -> NDArray[Any]:
        """The whole node array, in the shape given."""
        return self.unary_source.read_all().reshape(*self.shape, self.num_labels)

    @property
    def pairwise(self) -> Truncated | NDArray[Any]:
        given = self._given["pairwise"]
        if isinstance(given, Truncated):
            return given
        return self.pair.values[0] if self.pair.scope == "shared" else self.pair.values

    def terms(self, form: str = "costs", *, as_written: bool = False) -> Terms:
        return convert(self, form, as_written=as_written)

    def replace(self, **changes: Any) -> Problem:
        """The same problem with some arguments changed."""
        aliases = dict(zip(_ARGUMENT_NAMES[self.family], ("unary", "pairwise"), strict=True))
        given = {"graph": self.graph, **self._given}
        changes = {aliases.get(name, name): value for name, value in changes.items()}
        if unknown := changes.keys() - given.keys():
            raise InputError(f"replace takes {', '.join(given)}, not {min(unknown)}")
        if "graph" in changes:
            given |= {"unary": self.unary, "weights": self.weights and self.weights.read_all()}
        changed = Problem(family=self.family, **given | changes)
        if not changes.keys() & {"unary", "graph"}:
            changed.shape = self.shape
        return changed

    def checked_labels(self, labels: Any, what: str = "labels") -> NDArray[Any]:
        """One label per node, flat. A dict by node name is accepted too."""
        array = checks.real_array(self.names.labeling(labels) if isinstance(labels, Mapping) else labels, what)
        if array.shape not in (self.graph.shape, (self.num_nodes,)) or (array.dtype.kind == "f" and (array % 1).any()):
            raise InputError(f"{what} must be whole numbers of shape {self.shape}, not {array.dtype} {array.shape}")
        checks.value_range(array, (0, self.num_labels - 1), what)
        return array.reshape(-1).astype(np.min_scalar_type(self.num_labels - 1), copy=False)

    def energy(self, labels: Sequence[int] | NDArray[Any] | Mapping[Any, Any]) -> float:
        """The total cost of a labeling, in float64. Infinite if it breaks a hard constraint."""
        chosen = self.checked_labels(labels).astype(np.int64)
        terms, by_node, parts = self.terms(), chosen.reshape(*self.graph.shape, 1), []
        for slab in self.unary_source.slabs():
            picked = np.take_along_axis(self.unary_source.read(slab), by_node[slab], -1)
            checks.value_range(picked, checks.COSTS if self.form == "costs" else checks.NON_NEGATIVE, "a chosen entry")
            parts.append(picked.sum(dtype=np.float64) if self.form == "costs" else cost_of(picked).sum())
        first, second = chosen[self.graph.edges().T]
        pair = terms.pair
        if pair.scope == "band":
            costs = pair.values[np.minimum(np.abs(first - second), len(pair.values) - 1)]
        else:
            costs = pair.values[pair.numbers(np.arange(len(first)), self.graph.edge_starts), first, second]
        parts.append(_weighted_sum(costs, 1.0 if self.weights is None else self.weights.read_all()))
        parts += [_weighted_sum(g.tables[g.numbers, *chosen[g.nodes.T]], g.weights) for g in terms.hyperedges]
        return math.fsum(parts)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a folder of JSON and .npy files that `rx.load` opens. Call it on one rank."""
        from relaxmpi.model.storage import save_problem

        save_problem(self, path)

    def __repr__(self) -> str:
        count = sum(len(group.nodes) for group in self.hyperedges)
        return f"Problem({self.form}, {self.num_labels} labels, {self.graph}{f', {count} hyperedges' * bool(count)})"


def _weighted_sum(costs: NDArray[Any], weights: Any) -> float:
    return math.inf if np.isinf(costs).any() else float((costs.astype(np.float64) * weights).sum())
