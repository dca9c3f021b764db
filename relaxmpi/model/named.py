"""Small problems given as dicts and sets of names, turned into arrays."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph


@dataclass
class Names:
    graph: Graph
    labels: Sequence[Hashable] | None

    @cached_property
    def _label_ids(self) -> dict[Hashable, int]:
        if self.labels is None:
            raise InputError("labels given in dicts or sets need label_names=")
        return {name: position for position, name in enumerate(self.labels)}

    @cached_property
    def _node_ids(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.graph.node_names())}

    def label(self, name: Hashable) -> int:
        if name not in self._label_ids:
            raise InputError(f"label {name!r} is not one of label_names {list(self._label_ids)}")
        return self._label_ids[name]

    def node(self, name: Hashable) -> int:
        if name not in self._node_ids:
            raise InputError(f"the graph has no node {name!r}")
        return self._node_ids[name]

    def table(self, given: Any, order: int, missing: float) -> Any:
        """A set of names (or of tuples of `order` names), or a dict from them to numbers. Others pass through."""
        names = self.labels is not None and isinstance(given, str | list | tuple) and _holds_text(given)
        if not (names or isinstance(given, Mapping | Set)):
            return given
        entries = given if isinstance(given, Mapping) else dict.fromkeys(given, 1.0)
        table = np.full((len(self._label_ids),) * order, missing)
        for key, value in entries.items():
            parts = (key,) if order == 1 else key
            if not isinstance(parts, Sequence) or len(parts) != order:
                raise InputError(f"{key!r} should name {order} labels")
            table[tuple(map(self.label, parts))] = value
        return table

    def node_rows(self, given: Any, missing: float, neutral: float) -> Any:
        """A dict by node, or a list in node order. A node that is left out favours no label."""
        if isinstance(given, Mapping):
            rows = {self.node(name): self.table(row, 1, missing) for name, row in given.items()}
            width = len(self.labels) if self.labels is not None else max(map(len, rows.values()), default=1)
            return [rows.get(node, [neutral] * width) for node in range(self.graph.num_nodes)]
        return [self.table(row, 1, missing) for row in given] if isinstance(given, list | tuple) else given

    @staticmethod
    def is_by_edge(given: Any) -> bool:
        return isinstance(given, Mapping) and not all(isinstance(value, Real | np.bool_) for value in given.values())

    def edge_tables(self, given: Mapping[Any, Any]) -> list[NDArray[Any]]:
        """A dict from node pairs to tables, whose rows belong to the key's first node."""
        tables = {
            (self.node(u), self.node(v)): np.asarray(self.table(table, 2, 0.0)) for (u, v), table in given.items()
        }
        edges, names = [(u, v) for u, v in self.graph.edges().tolist()], self.graph.node_names()
        backward = {(v, u) for u, v in edges}.difference(edges)
        if strays := tables.keys() - {*edges, *backward}:
            raise InputError(f"a table is given for {tuple(names[node] for node in min(strays))}, which is no edge")
        for v, u in sorted(backward & tables.keys()):
            if (u, v) in tables and not np.array_equal(tables[u, v], tables[v, u].T):
                raise InputError(
                    f"the edge {(names[u], names[v])} has a table for each way round, and they differ: give just one"
                )
        for u, v in edges:
            if (u, v) not in tables and (v, u) not in tables:
                raise InputError(f"no table is given for the edge {(names[u], names[v])}")
        return [tables[u, v] if (u, v) in tables else tables[v, u].T for u, v in edges]

    def labeling(self, given: Mapping[Any, Any]) -> NDArray[np.int64]:
        labels = np.full(self.graph.num_nodes, -1)
        for name, label in given.items():
            labels[self.node(name)] = label if self.labels is None else self.label(label)
        return labels


def _holds_text(given: Sequence[Any]) -> bool:
    return all(isinstance(item, str) or (isinstance(item, tuple) and _holds_text(item)) for item in given)
