"""Known labels of a graph's nodes: a text table with a node and its label on each row."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable
from os import PathLike
from typing import Any

import numpy as np

from relaxmpi.formats.cells import MISSING, NUMBER, delimiter_of, titled_column
from relaxmpi.formats.listing import Fault, faults_of, is_whole, natural_names, quoted
from relaxmpi.formats.markup import objects
from relaxmpi.formats.scan import Ints, Text
from relaxmpi.formats.table import Table
from relaxmpi.formats.words import numbered, spelled, strings
from relaxmpi.model.graph import Graph
from relaxmpi.model.sheets import from_cell

_NODE = re.compile("(node|vertex)(id|name)?|id|name")
_LABEL = re.compile("(node)?(label|class|category|group|community)(id|name)?")
_TITLE_ROWS = 10


class _Nodes:
    """Finds nodes by how a file spells them."""

    def __init__(self, graph: Graph) -> None:
        names = graph.node_names()
        self.names: range | set[Hashable] = names if isinstance(names, range) else set(names)
        self.numbered = isinstance(names, range) or set(map(type, names)) == {int}

    def find(self, cell: str) -> Hashable | None:
        number = int(cell) if cell.isascii() and cell.isdigit() and len(cell) < 19 else None
        if number is None and (is_whole(cell) or re.fullmatch("-[0-9]{1,18}", cell)):
            number = natural_names([cell])[0]
        spellings = () if self.numbered else (cell, unicodedata.normalize("NFC", from_cell(cell)))
        return next((name for name in (*spellings, number) if name is not None and name in self.names), None)

    def find_all(self, table: Table, words: Ints) -> list[Any]:
        plain, names = self.numbered and words.min(initial=0) >= 0, self.names
        nodes: list[Any] = words.tolist() if plain else strings(table.text, words)
        if (plain and words.max(initial=0) < len(names)) if isinstance(names, range) else names.issuperset(nodes):
            return nodes
        found = [self.find(str(node)) for node in nodes]
        if None in found:
            row = found.index(None)
            raise Fault(f"the graph has no node {quoted(str(nodes[row]))}", int(table.lines[row]))
        return found


def _layout(table: Table, nodes: _Nodes) -> tuple[int, int, int]:
    """How many rows lie above the first node, and the columns of nodes and of labels."""
    rows = table[: _TITLE_ROWS + 1].rows()
    for place, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        node, label = titled_column(_NODE, cells), titled_column(_LABEL, cells)
        if node is not None and label is not None:
            return place + 1, node, label
    width = int(table.widths[-_TITLE_ROWS:].max())
    if len(filled := table[len(table) > 1 :].filled(width)) != 2:
        hint = "quote names that hold spaces, or title two columns node and label" if filled[2:] else "give both"
        raise Fault(f"each row needs a node and its label, but there are {len(filled)} columns with values: {hint}")
    node, label = filled
    for place, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        padded = cells + [""] * width
        name, value, later = padded[node], padded[label], table[place + 1 :]
        if nodes.find(name) is not None or NUMBER.fullmatch(name):
            return place, node, label
        seen = spelled(table.text, later.columns(label).ravel(), value) & (later.widths > label)
        if len(cells) <= width and seen.any():
            return place, node, label
        if len(cells) == width and place + 1 < len(rows) and len(rows[place + 1][1]) >= width:  # unknown titles
            return place + 1, node, label
    return 0, node, label


def _classes(uses: Counter[str]) -> dict[str, Hashable]:
    """Red, RED and "red." are one class, spelled in the commonest way. Short codes such as a and A stay apart."""
    usual: dict[str, str] = {}
    spelled = [
        usual.setdefault(unicodedata.normalize("NFKC", word).casefold().rstrip(".") if len(word) > 2 else word, word)
        for word, _ in uses.most_common()
    ]
    return dict(zip((word for word, _ in uses.most_common()), natural_names(spelled), strict=True))


def _labels(text: Text, graph: Graph) -> dict[Hashable, Hashable]:
    nodes = _Nodes(graph)
    tags = not nodes.numbered and any(str(name).startswith("#") for name in graph.node_names()[:10000])
    if not len(table := Table.of(text, delimiter_of(text), tags)):
        raise Fault("there are no labels in it")
    skipped, node_column, label_column = _layout(table, nodes)
    titles = table.row(skipped - 1)[1] if skipped else []
    table, width = table[skipped:].without(titles), max(len(titles), node_column + 1, label_column + 1)
    table.check_width(width)
    found = nodes.find_all(table, table.columns(node_column).ravel())
    numbers, distinct = numbered(text, table.columns(label_column).ravel())
    labels, uses = list(map(from_cell, strings(text, distinct))), Counter[str]()
    for number, (label, count) in enumerate(zip(labels, np.bincount(numbers).tolist(), strict=True)):
        if "\n" in label:
            line = int(table.lines[(numbers == number).argmax()])
            raise Fault("a label runs over several lines: a quote may be left open", line)
        if label and label != "?" and not (MISSING.fullmatch(label) and label.lower() != "none"):
            uses[label] += count
    classes = _classes(uses)
    if not (given := np.array([label in classes for label in labels], bool)[numbers]).all():
        table, numbers, found = table[given], numbers[given], list(itertools.compress(found, given.tolist()))
    values = objects(list(map(classes.get, labels)))[numbers].tolist()
    if len(known := dict(zip(found, values, strict=True))) < len(found):
        first: dict[Hashable, Hashable] = {}
        for line, node, value in zip(table.lines.tolist(), found, values, strict=True):
            if first.setdefault(node, value) != value:
                raise Fault(f"node {node!r:.40} has two labels, {first[node]!r:.40} and {value!r:.40}", line)
    if len(known) == graph.num_nodes and -1 in classes.values():
        raise Fault("every node has a label: if -1 stands for unknown, leave those cells empty")
    return known


def read_known(path: str | PathLike[str], graph: Graph) -> dict[Hashable, Hashable]:
    """Labels by node name. They are numbers if all are whole numbers. An empty label, NA or ? leaves a node unknown."""
    with faults_of(path):
        return _labels(Text.read(path), graph)
