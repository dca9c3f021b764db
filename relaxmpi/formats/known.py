"""Known labels of a graph's nodes: a text table with a node and its label on each row."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable
from os import PathLike

from relaxmpi.formats.cells import (
    MISSING,
    NUMBER,
    Row,
    delimiter_of,
    filled_columns,
    rows_of,
    titled_column,
    wrong_width,
)
from relaxmpi.formats.listing import Fault, faults_of, is_whole, natural_names, quoted
from relaxmpi.formats.text import read_text
from relaxmpi.model.graph import Graph
from relaxmpi.model.sheets import from_cell

_NODE = re.compile("(node|vertex)(id|name)?|id|name")
_LABEL = re.compile("(node)?(label|class|category|group|community)(id|name)?")
_TITLE_ROWS = 10


class _Nodes:
    """Finds a node by how a file spells it."""

    def __init__(self, graph: Graph) -> None:
        names = graph.node_names()
        self.names: range | set[Hashable] = names if isinstance(names, range) else set(names)

    def find(self, cell: str) -> Hashable | None:
        number = int(cell) if cell.isascii() and cell.isdigit() and len(cell) < 19 else None
        if number is None and (is_whole(cell) or re.fullmatch("-[0-9]{1,18}", cell)):
            number = natural_names([cell])[0]
        spellings = () if isinstance(self.names, range) else (cell, unicodedata.normalize("NFC", from_cell(cell)))
        return next((name for name in (*spellings, number) if name is not None and name in self.names), None)


def _layout(rows: list[Row], nodes: _Nodes) -> tuple[int, int, int]:
    """How many rows lie above the first node, and the columns of nodes and of labels."""
    for place, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        node, label = titled_column(_NODE, cells), titled_column(_LABEL, cells)
        if node is not None and label is not None:
            return place + 1, node, label
    width = max(len(cells) for _, cells in rows[-_TITLE_ROWS:])
    filled = filled_columns(rows[1:] or rows, width)
    if len(filled) != 2:
        hint = "quote names that hold spaces, or title two columns node and label" if filled[2:] else "give both"
        raise Fault(f"each row needs a node and its label, but there are {len(filled)} columns with values: {hint}")
    node, label = filled
    later = {cells[label] for _, cells in rows[_TITLE_ROWS:] if len(cells) > label}
    for place, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        padded = cells + [""] * width
        name, value = padded[node], padded[label]
        seen = later | {other[label] for _, other in rows[place + 1 : _TITLE_ROWS] if len(other) > label}
        if nodes.find(name) is not None or NUMBER.fullmatch(name) or (len(cells) <= width and value in seen):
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


def _labels(text: str, graph: Graph) -> dict[Hashable, Hashable]:
    nodes, delimiter = _Nodes(graph), delimiter_of(text)
    tags = any(str(name).startswith("#") for name in (graph.names or ())[:10000])
    if not (rows := list(rows_of(text, delimiter, tags=tags))):
        raise Fault("there are no labels in it")
    skipped, node_column, label_column = _layout(rows, nodes)
    titles = rows[skipped - 1][1] if skipped else []
    width, found = max(len(titles), node_column + 1, label_column + 1), []
    for line, cells in rows[skipped:]:
        if cells == titles:  # files that were joined
            continue
        if len(cells) > width:
            raise wrong_width(cells, width, line)
        cells += [""] * (width - len(cells))
        name, label = cells[node_column], from_cell(cells[label_column])
        if (node := nodes.find(name)) is None:
            raise Fault(f"the graph has no node {quoted(name)}", line)
        if "\n" in label:
            raise Fault("a label runs over several lines: a quote may be left open", line)
        if label and label != "?" and not (MISSING.fullmatch(label) and label.lower() != "none"):
            found.append((line, node, label))
    classes, known = _classes(Counter(label for _, _, label in found)), dict[Hashable, Hashable]()
    for line, node, label in found:
        if known.setdefault(node, classes[label]) != classes[label]:
            raise Fault(f"node {node!r} has two labels, {known[node]!r} and {classes[label]!r}", line)
    if len(known) == graph.num_nodes and -1 in classes.values():
        raise Fault("every node has a label: if -1 stands for unknown, leave those cells empty")
    return known


def read_known(path: str | PathLike[str], graph: Graph) -> dict[Hashable, Hashable]:
    """Labels by node name. They are numbers if all are whole numbers. An empty label, NA or ? leaves a node unknown."""
    with faults_of(path):
        return _labels(read_text(path), graph)
