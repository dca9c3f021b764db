"""GraphML, with the labels, shapes, positions and groups of yEd."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.listing import Fault, Listing, counted, quoted
from relaxmpi.formats.markup import Column, Network, groups, objects, weight_name
from relaxmpi.formats.scan import Ints, Text
from relaxmpi.formats.tree import ABSENT, ATTRIBUTE, NAME
from relaxmpi.formats.words import EMPTY, numbered, reals, spelled, strings
from relaxmpi.formats.xmltree import NO_NAMESPACE, read_xml

_GRAPHML, _YED = "http://graphml.graphdrawing.org/xmlns", "http://www.yworks.com/xml/graphml"
_YED_NODES = ("GenericNode", "ShapeNode", "SVGNode", "ImageNode")
_YED_EDGES = ("PolyLineEdge", "SplineEdge", "QuadCurveEdge", "BezierEdge", "ArcEdge")
_DEEPEST = 200  # groups within groups


def _boolean(word: str) -> bool:
    return bool(("false", "true", "0", "1").index(word.lower()) % 2)


_TYPES: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("int", "long", "integer"), int),  # Gephi writes the last
    **dict.fromkeys(("float", "double"), float),
    **dict.fromkeys(("string", "yfiles"), str),
    "boolean": _boolean,
}


def _fault(cause: str) -> Fault:
    return Fault(f"this is not a whole GraphML file: {cause}")


@dataclass
class _Key:
    name: str
    type: str

    def value(self, word: str) -> Any:
        try:
            return _TYPES[self.type](word)
        except ValueError:
            raise _fault(f"{quoted(self.name)} has the type {self.type}, but the value {quoted(word)}") from None


class _Reader:
    def __init__(self, text: Text) -> None:
        self.tree = tree = read_xml(text, "GraphML")
        self.text, root = tree.text, np.ones(1, np.int64)
        self.space = tree.numbers.get(_GRAPHML, len(tree.names))
        self.graphs = self.elements(root, "graph")
        if not len(self.graphs) and tree.names[tree.items[1, NAME]] == "graphml":
            self.space = NO_NAMESPACE
            self.graphs = self.elements(root, "graph")
        if not len(self.graphs):
            raise _fault("there is no graph in it")
        self.directed = self.attributes(self.graphs[:1]).get("edgedefault") == "directed"
        self.keys: dict[str | None, _Key] = {}
        self.edge_defaults: dict[str, Any] = {}
        self._read_keys(self.elements(root, "key"))
        self.parts: list[tuple[str, Ints]] = []  # runs of nodes and of edges
        self._read_graph(self.graphs[:1], 0)

    def elements(self, owners: Ints, name: str) -> Ints:
        return self.tree.inside(owners, name, self.space)[0]

    def attributes(self, element: Ints) -> dict[str, str]:
        rows = self.tree.inside(element, kind=ATTRIBUTE)[0]
        names = [self.tree.names[name] for name in self.tree.items[rows, NAME].tolist()]
        return dict(zip(names, self.tree.strings(rows), strict=True))

    def having(self, elements: Ints, attribute: str, value: str) -> list[int]:
        rows, places = self.tree.inside(elements, attribute, ATTRIBUTE)
        return list(places[spelled(self.text, self.tree.values[rows], value)]) if len(rows) else []

    def required(self, elements: Ints, attribute: str) -> Ints:
        rows = self.tree.first(elements, attribute, ATTRIBUTE)
        if not rows.all():
            kind = self.tree.names[self.tree.items[elements[0], NAME]]
            raise _fault(f"<{kind}> number {rows.argmin() + 1} has no {attribute}")
        return self.tree.values.take(rows)

    def _read_keys(self, elements: Ints) -> None:
        for place, default in enumerate(self.tree.first(elements, "default", self.space).tolist()):
            given = self.attributes(elements[place : place + 1])
            name = given.get("yfiles.type", given.get("attr.name"))
            kind = "yfiles" if "yfiles.type" in given else given.get("attr.type", "string")
            if name is None or kind not in _TYPES:
                cause = "no attr.name" if name is None else f"the unknown type {quoted(kind)}"
                raise _fault(f"the key {quoted(given.get('id', ''))} has {cause}")
            self.keys[given.get("id")] = key = _Key(name, kind)
            if default != ABSENT:
                value = key.value(self.tree.strings(np.array([default]))[0])
                if given.get("for", "all") in ("edge", "all"):
                    self.edge_defaults[name] = value

    def _read_graph(self, graph: Ints, depth: int) -> None:
        if len(self.elements(graph, "hyperedge")):
            raise Fault("it has a hyperedge, but only edges of two nodes are read")
        if depth > _DEEPEST:
            raise Fault(f"its groups are nested over {_DEEPEST} deep, which is the limit")
        nodes, start = self.elements(graph, "node"), 0
        for group in self.having(nodes, "yfiles.foldertype", "group"):
            self.parts.append(("node", nodes[start : group + 1]))
            self._read_graph(self.elements(nodes[group : group + 1], "graph")[:1], depth + 1)
            start = group + 1
        self.parts += [("node", nodes[start:]), ("edge", self.elements(graph, "edge"))]
        self.data(graph)  # only checked

    def _typed(self, key: _Key, rows: Ints) -> NDArray[Any]:
        words = self.tree.values.take(rows)
        if _TYPES[key.type] is str:
            return objects(strings(self.text, words))
        if _TYPES[key.type] is float:
            values, others = reals(self.text, words)
            typed = values.astype(object) if "" in others.values() else values
            for place, word in others.items():
                typed[place] = word and key.value(word)
            return typed
        if _TYPES[key.type] is int and words.min() >= 0:
            return words
        numbers, distinct = numbered(self.text, words)
        return objects([word and key.value(word) for word in strings(self.text, distinct)])[numbers]

    def _drawn(self, data: Ints) -> Iterator[tuple[str, Ints, Ints]]:
        """What yEd's elements say: its name, and rows for whether it is there and for its value. Later ones count."""
        first, space = self.tree.first, self.tree.numbers[_YED]
        shapes = [first(data, name, space) for name in _YED_NODES]
        yield "shape_type", shapes[0], first(shapes[0], "configuration", ATTRIBUTE)
        for shape in filter(np.any, shapes):
            for name, part, attribute in (
                ("x", "Geometry", "x"),
                ("y", "Geometry", "y"),
                ("shape_type", "Shape", "type"),
            ):
                yield name, (rows := first(shape, part, space)), first(rows, attribute, ATTRIBUTE)
        lines = [first(data, name, space) for name in _YED_EDGES]
        for part, owners in (("NodeLabel", shapes), ("EdgeLabel", lines)):
            for owner in filter(np.any, reversed(owners)):
                yield "label", (rows := first(owner, part, space)), rows

    def data(self, owners: Ints) -> dict[str, list[Column]]:
        tree, columns = self.tree, defaultdict[str, list[Column]](list)
        rows, places = tree.inside(owners, "data", self.space)
        if not len(rows):
            return columns
        numbers, words = numbered(self.text, self.required(rows, "key"))
        nested = tree.first(rows) != ABSENT
        for word, group in zip(strings(self.text, words), groups(numbers), strict=True):
            if word not in self.keys:
                raise _fault(f"it has data for the key {quoted(word)}, which it does not declare")
            if len(plain := group[~nested[group]]):
                columns[self.keys[word].name].append((places[plain], self._typed(self.keys[word], rows[plain])))
        if _YED in tree.numbers:
            for name, present, given in self._drawn(rows[nested]):
                if len(given := given[present != ABSENT]):
                    values = objects(tree.strings(given))
                    values[tree.values[given] == EMPTY] = None
                    columns[name].append((places[nested][present != ABSENT], values))
        return columns

    def network(self) -> tuple[Network, dict[str, list[Column]]]:
        """With the attributes of its edges. An edge may name a node that is not declared."""
        mentions: list[Ints] = []
        for kind, rows in self.parts:
            words: Ints = np.empty((len(rows), 1 if kind == "node" else 2), np.int64)
            for column, attribute in enumerate(["id"] if kind == "node" else ["source", "target"]):
                words[:, column] = self.required(rows, attribute)
            mentions.append(words.ravel())
        numbers, ids = numbered(self.text, np.concatenate(mentions))
        found: dict[str, list[tuple[Ints, Ints]]] = {"node": [], "edge": []}
        for (kind, rows), words in zip(self.parts, mentions, strict=True):
            found[kind].append((rows, numbers[: len(words)]))
            numbers = numbers[len(words) :]
        (nodes, positions), (edges, ends) = (map(_joined, zip(*runs, strict=True)) for runs in found.values())
        if self.having(edges, "directed", "false" if self.directed else "true"):
            raise Fault("it has both directed and undirected edges")
        attributes = {
            name: [(positions[places], values) for places, values in columns]
            for name, columns in self.data(nodes).items()
        }
        spelled_ids = ids if ids.min(initial=0) >= 0 else strings(self.text, ids)
        return Network(spelled_ids, ends.reshape(-1, 2), self.directed, attributes, str), self.data(edges)


def _joined(runs: tuple[Ints, ...]) -> Ints:
    return runs[0] if len(runs) == 1 else np.concatenate(runs)


def read_graphml(text: Text, weight: str | bool) -> Listing:
    reader = _Reader(text)
    network, edge_data = reader.network()
    name = weight_name(edge_data, weight)
    weights = None if name is None else network.weights(name, edge_data[name], reader.edge_defaults.get(name, 1))
    listing = network.listing(["name"], weights)  # igraph numbers its ids, and keeps the names there
    if others := len(reader.graphs) - 1:
        listing.notes.append(f"{counted(others, 'further graph')} left out")
    return listing
