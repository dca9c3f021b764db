"""Known labels of a graph's nodes: a text table with a node and its label on each row."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.cells import MISSING, NUMBER, UNIT, delimiter_of, titled_column
from relaxmpi.formats.listing import Fault, faults_of, is_whole, natural_names, quoted
from relaxmpi.formats.scan import Ints, Text
from relaxmpi.formats.table import Row, Table
from relaxmpi.formats.words import numbered, positions, spelled, strings
from relaxmpi.model.graph import Graph
from relaxmpi.model.sheets import from_cell

_NODE = re.compile("(node|vertex)(id|name)?|id|name")
_LABEL = re.compile("(node)?(label|class|category|group|community)(id|name)?")
_TITLE_ROWS = 10


@dataclass(eq=False)
class KnownLabels(Mapping[Hashable, Hashable]):
    """Labels by node name. `places` has for each node its place in `classes`, which are in order, or -1."""

    graph: Graph
    classes: list[Any]
    places: NDArray[np.int32]

    @cached_property
    def _by_name(self) -> dict[Hashable, Hashable]:
        pairs = zip(self.graph.node_names(), self.places.tolist(), strict=True)
        return {name: self.classes[place] for name, place in pairs if place >= 0}

    def __getitem__(self, name: Hashable) -> Hashable:
        return self._by_name[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return int(np.count_nonzero(self.places >= 0))


def _spellings(cell: str) -> list[Any]:
    """The names that it may stand for, best first."""
    names: list[Hashable] = [cell, unicodedata.normalize("NFC", from_cell(cell))]
    if re.fullmatch("[0-9]{1,18}", cell):
        return [*names, int(cell)]
    return names + natural_names([cell]) if is_whole(cell) or re.fullmatch("-[0-9]{1,18}", cell) else names


def _nodes(graph: Graph, text: Text, words: Ints) -> Ints:
    """Negative for a word that names none."""
    names = graph.names
    nodes = np.where(words < graph.num_nodes, words, -1) if names is None else positions(text, words, names)
    missed = np.flatnonzero(nodes < 0)
    others = list(map(_spellings, strings(text, words[missed])))
    if names is None:
        others = [[name for name in each if isinstance(name, int) and name < graph.num_nodes] for each in others]
        nodes[missed] = [each[0] if each else -1 for each in others]
    elif len(missed) == len(nodes) or any(len(set(each)) > 1 for each in others):
        ids = {name: node for node, name in enumerate(names)}
        nodes[missed] = [next((ids[name] for name in each if name in ids), -1) for each in others]
    return nodes


def _columns(table: Table, rows: list[Row]) -> tuple[int | None, int, int]:
    """How many rows lie above the first node, if titles show it, and the columns of nodes and of labels."""
    for place, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        node, label = titled_column(_NODE, cells), titled_column(_LABEL, cells)
        if node is not None and label is not None:
            return place + 1, node, label
    if len(filled := table[len(table) > 1 :].filled(int(table.widths[-_TITLE_ROWS:].max()))) != 2:
        hint = "quote names that hold spaces, or title two columns node and label" if filled[2:] else "give both"
        raise Fault(f"each row needs a node and its label, but there are {len(filled)} columns with values: {hint}")
    return None, filled[0], filled[1]


def _rows_above(table: Table, rows: list[Row], nodes: Ints, node: int, label: int) -> int:
    width = int(table.widths[-_TITLE_ROWS:].max())
    for place, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        padded, later = cells + [""] * width, table[place + 1 :]
        if nodes[place] >= 0 or NUMBER.fullmatch(padded[node]):
            return place
        seen = spelled(table.text, later.columns(label).ravel(), padded[label]) & (later.widths > label)
        if len(cells) <= width and seen.any():
            return place
        if len(cells) == width and place + 1 < len(rows) and len(rows[place + 1][1]) >= width:  # unknown titles
            return place + 1
    return 0


def _classes(uses: Counter[str]) -> dict[str, Any]:
    """Red, RED and "red." are one class, spelled in the commonest way. Short codes such as a and A stay apart."""
    usual: dict[str, str] = {}
    spelled = [
        usual.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip(".") if len(word) > 2 else word, word)
        for word, _ in uses.most_common()
    ]
    return dict(zip((word for word, _ in uses.most_common()), natural_names(spelled), strict=True))


def _labels(table: Table, column: int) -> tuple[list[Any], Ints]:
    """The classes, and each row's place among them, or -1."""
    numbers, distinct = numbered(table.text, table.columns(column).ravel())
    labels, uses = list(map(from_cell, strings(table.text, distinct))), Counter[str]()
    for number, (label, count) in enumerate(zip(labels, np.bincount(numbers).tolist(), strict=True)):
        if "\n" in label:
            line = int(table.lines[(numbers == number).argmax()])
            raise Fault("a label runs over several lines: a quote may be left open", line)
        if label and label != "?" and not (MISSING.fullmatch(label) and label.lower() != "none"):
            uses[label] += count
    meanings = _classes(uses)
    places = {name: place for place, name in enumerate(sorted(set(meanings.values())))}
    return list(places), np.array([places.get(meanings.get(label), -1) for label in labels], np.int64).take(numbers)


def _known(text: Text, graph: Graph) -> KnownLabels:
    tags = text.count(b"#") > 0 and any(str(name).startswith("#") for name in (graph.names or ())[:10000])
    if not len(table := Table.of(text, delimiter_of(text), tags)):
        raise Fault("there are no labels in it")
    rows = table[: _TITLE_ROWS + 1].rows()
    skipped, node_column, label_column = _columns(table, rows)
    nodes = _nodes(graph, text, table.columns(node_column).ravel())
    skipped = skipped or _rows_above(table, rows, nodes, node_column, label_column)
    titles, table, nodes = rows[skipped - 1][1] if skipped else [], table[skipped:], nodes[skipped:]
    if titles and len(table) and nodes[0] < 0 and all(map(UNIT.fullmatch, rows[skipped][1])):
        table, nodes = table[1:], nodes[1:]
    if titles and (again := table.equal_to(titles)).any():
        table, nodes = table[~again], nodes[~again]
    table.check_width(max(len(titles), node_column + 1, label_column + 1))
    if nodes.min(initial=0) < 0:
        line, cells = table.row((nodes < 0).argmax())
        raise Fault(f"the graph has no node {quoted(''.join(cells[node_column : node_column + 1]))}", line)
    classes, labels = _labels(table, label_column)
    if not classes:
        raise Fault("there are no labels in it")
    if not (given := labels >= 0).all():
        table, nodes, labels = table[given], nodes[given], labels[given]
    places = np.full(graph.num_nodes, -1, np.int32)
    places[nodes[::-1]] = labels[::-1]  # so the first one stays
    if (clash := places.take(nodes) != labels).any():
        node, label = nodes[row := clash.argmax()], labels[row]
        both = f"{classes[places[node]]!r:.40} and {classes[label]!r:.40}"
        raise Fault(f"node {graph.node_names()[node]!r:.40} has two labels, {both}", int(table.lines[row]))
    if -1 in classes and places.min() >= 0:
        raise Fault("every node has a label: if -1 stands for unknown, leave those cells empty")
    return KnownLabels(graph, classes, places)


def read_known(path: str | PathLike[str], graph: Graph) -> KnownLabels:
    """Labels by node name. They are numbers if all are whole numbers. An empty label, NA or ? leaves a node unknown."""
    with faults_of(path):
        return _known(Text.read(path), graph)
