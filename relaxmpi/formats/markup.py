"""What GraphML and GML share: nodes with ids and attributes, and edges of which one attribute is the weight."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.listing import Fault, Listing, natural_names, quoted
from relaxmpi.formats.scan import Ints, Reals
from relaxmpi.parallel.indexing import stable_order

Column = tuple[Ints, NDArray[Any]]  # positions of nodes or edges, and their values
_SPARSE_CELLS = 1 << 20


def objects(values: Sequence[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def groups(keys: Ints) -> Iterator[Ints]:
    """The positions of each key, in the order of their first use."""
    order = stable_order(keys)
    bounds = [0, *(np.flatnonzero(keys[order[1:]] != keys[order[:-1]]) + 1).tolist(), len(keys)]
    for start, stop in sorted(
        zip(bounds, bounds[1:] if len(keys) else (), strict=False), key=lambda span: order[span[0]]
    ):
        yield order[start:stop]


def weight_name(present: Container[str], wanted: str | bool) -> str | None:
    if isinstance(wanted, str) and wanted not in present:
        raise Fault(f"no edge has an attribute {wanted!r}")
    choices = [wanted] if isinstance(wanted, str) else ["weight", "Weight", "value"] * wanted
    return next((name for name in choices if name in present), None)


def _weight(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


@dataclass
class Network:
    ids: Ints | list[Any]  # an array if they are all written as whole numbers
    pairs: Ints  # positions in `ids`
    directed: bool
    attributes: dict[str, list[Column]]  # of the nodes; a later column overrules an earlier one
    id_type: type  # that the format gives such numbers

    def weights(self, name: str, columns: list[Column], default: Any = 1) -> Reals:
        weights = np.full(len(self.pairs), _weight(default))
        for edges, values in columns:
            weights[edges] = list(map(_weight, values)) if values.dtype == object else values
        if not (finite := np.isfinite(weights)).all():
            edge = finite.argmin()
            given = [default, *(value for edges, values in columns for value in values[edges == edge].tolist())]
            u, v = (str(self.ids[node])[:40] for node in self.pairs[edge])
            cause = f"has {name[:40]} {quoted(str(given[-1]))}, which is no finite number"
            raise Fault(" ".join(f"the edge from {u} to {v} {cause}".split()))
        return weights

    def _node_data(self, naming: list[str]) -> dict[str, list[Any]]:
        filled = sum(len(nodes) for columns in self.attributes.values() for nodes, _ in columns)
        sparse = len(self.attributes) * len(self.ids) > _SPARSE_CELLS + 16 * filled  # the table would be nearly empty
        node_data = {}
        for name, columns in self.attributes.items():
            if name in naming or not sparse:
                cells = np.empty(len(self.ids), object)
                for nodes, values in columns:
                    cells[nodes] = values
                node_data[name] = cells.tolist()
        return node_data

    def listing(self, naming: list[str], weights: Reals | None) -> Listing:
        """The names are the first attribute of `naming` that tells all nodes apart, or else the ids.

        The edges are in NetworkX's order: by first node, which without a direction is the one listed earlier.
        """
        node_data = self._node_data(naming)
        names: Any = next(filter(None, (_names(node_data[name]) for name in naming if name in node_data)), None)
        if names is not None:
            node_data.setdefault(
                "id", self.ids if isinstance(self.ids, list) else list(map(self.id_type, self.ids.tolist()))
            )
        elif (names := _names(self.ids, str) if isinstance(self.ids, list) else self.ids) is None:
            raise Fault("two nodes have the same id")
        pairs = self.pairs
        if not self.directed:
            pairs[:, 0], pairs[:, 1] = np.minimum(*pairs.T), np.maximum(*pairs.T)
        if (pairs[1:, 0] < pairs[:-1, 0]).any():
            order = stable_order(pairs[:, 0])
            pairs, weights = pairs.take(order, 0), None if weights is None else weights.take(order)
        return Listing(pairs, names, weights, node_data, oriented=self.directed)


def _names(column: list[Any], spell: Callable[[Any], str] | None = None) -> list[Any] | None:
    """None unless they differ, and are text or whole numbers or can be spelled."""
    kinds = set(map(type, column))
    if spell is None and not kinds <= {str, int, bool}:
        return None
    words = column if kinds == {str} else list(map(str, column))
    for names in (natural_names(words), words):  # 3 beside 3.0 stays text
        if len(set(names)) == len(words):
            return names
    return None
