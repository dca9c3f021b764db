"""Edge lists: SNAP, CSV and TSV, with numbered or named nodes, and perhaps a header and weights."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from relaxmpi.formats.cells import (
    HEAD,
    MISSING,
    NUMBER,
    SAMPLE,
    UNIT,
    delimiter_of,
    number_in,
    plain_title,
    titled_column,
)
from relaxmpi.formats.edgedicts import blank_dicts
from relaxmpi.formats.listing import Fault, Listing, check_count, is_whole, natural_names, quoted
from relaxmpi.formats.numbered import read_gset
from relaxmpi.formats.scan import Ints, Reals, Text
from relaxmpi.formats.table import Row, Table
from relaxmpi.formats.words import EMPTY, numbered, reals, strings
from relaxmpi.vector.native import native

_ROLE = r"(node|vertex)?(?:{})(node|vertex)?(id|name)?"
_SOURCE = re.compile(_ROLE.format("source|src|from|start|origin") + "|(node|vertex|id)(id)?[1a]")
_TARGET = re.compile(_ROLE.format("target|tgt|dst|dest|destination|to|end") + "|(node|vertex|id)(id)?[2b]")
_WEIGHT = re.compile("(edge)?weights?")
_TOTAL = re.compile("(grand)?(total|sum)s?")
_NO_WEIGHT = re.compile(".*(time|date|year|type|class|label|key|index|id).*|ts?|")
_TITLE_ROWS = 20
_TAG_SEARCH = 99_999  # bytes


@dataclass
class _Layout:
    delimiter: str  # a space stands for any white space
    skipped: int  # lines above the first edge
    width: int
    columns: list[int]  # source, target and perhaps weight
    titles: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _numeric(rows: list[Row], column: int) -> bool:
    """Mostly, so that one bad cell is reported and does not change the layout."""
    cells = [row[column] for _, row in rows if len(row) > column and row[column]]
    return 2 * len(list(filter(NUMBER.fullmatch, cells))) > len(cells)


def _is_header(rows: list[Row], text: Text, tabular: bool) -> bool:
    first, rest = rows[0][1], rows[1:]
    if any(NUMBER.fullmatch(cell) for cell in first[:2]):
        return False
    if any(not NUMBER.fullmatch(cell) and _numeric(rest, column) for column, cell in enumerate(first)):
        return True
    if not tabular or any(map(NUMBER.fullmatch, first)):
        return False
    # Among names alone, a header is a pair that never comes back, where most names do.
    seen = Counter(cell for _, row in rest for cell in row[:2])
    if seen.keys() & set(first[:2]) or len(seen) >= 2 * len(rest) or min(map(len, first[:2])) <= 1:
        return False
    whole = text.string()
    return all(whole.count(cell) <= 1 or len(re.findall(rf"{re.escape(cell)}(?!\w)", whole)) <= 1 for cell in first[:2])


def _titled_layout(rows: list[Row], delimiter: str) -> _Layout | None:
    """From a row near the top that has known titles for both ends. A row of units may follow it."""
    for place, (number, cells) in enumerate(rows[:_TITLE_ROWS]):
        if all(map(str.isdigit, cells[:-1])):
            continue
        source, target = titled_column(_SOURCE, cells), titled_column(_TARGET, cells)
        if source is not None and target is not None and (place == 0 or not _could_be_edges(rows[:place], cells)):
            units = [line for line, row in rows[place + 1 : place + 2] if all(map(UNIT.fullmatch, row))]
            return _Layout(delimiter, max([number, *units]), len(cells), [source, target], cells)
    return None


def _layout(table: Table, rows: list[Row], delimiter: str, tabular: bool, header: bool | None) -> _Layout:
    if header is not False and (titled := _titled_layout(rows, delimiter)):
        return titled
    notes, width = [], Counter([len(cells) for _, cells in rows]).most_common(1)[0][0]
    while len(rows) > 1 and len(rows[0][1]) == 1 < width and not NUMBER.fullmatch(rows[0][1][0]):
        notes, rows = [f"the title on line {rows[0][0]} left out"], rows[1:]
    number, cells = rows[0]
    filled = table[:SAMPLE][-len(rows) :].filled(width)
    indexed = not cells[0] and len(cells) > 2 and not any(map(NUMBER.fullmatch, cells))  # as pandas writes it
    ends = [1, 2] if indexed else filled[:2] if len(filled) > 1 else [0, 1]
    if header or (header is None and _is_header(rows, table.text, tabular)):
        if titled_column(_WEIGHT, cells) in ends:
            raise Fault(f"an edge needs two columns of nodes before its weight, not {quoted(' '.join(cells))}", number)
        notes += [f"line {number}, {quoted(delimiter.join(cells))}, taken for a header"] * (header is None)
        return _Layout(delimiter, number, max(width, len(cells), 2), ends, cells, notes)
    return _Layout(delimiter, number - 1, max(width, 2), ends, notes=notes)


def _could_be_edges(rows: list[Row], titles: list[str]) -> bool:
    """A graph of steps may well have an edge from "start" to "end"."""
    return titled_column(_WEIGHT, titles) is None and all(len(cells) == len(titles) and all(cells) for _, cells in rows)


def _weight_column(layout: _Layout, rows: list[Row], wanted: str | bool) -> int | None:
    titles = layout.titles
    if isinstance(wanted, str):
        if wanted not in titles:
            raise Fault(f"there is no column {wanted!r}" + (f", only {', '.join(titles)}" if titles else ""))
        return titles.index(wanted)
    if not wanted:
        return None
    if (named := titled_column(_WEIGHT, titles)) is not None:
        return named
    rows = [row for row in rows if row[0] > layout.skipped]
    if not titles:
        return max(layout.columns) + 1 if _numeric(rows, max(layout.columns) + 1) else None
    others = [place for place in range(len(titles)) if place not in layout.columns and _numeric(rows, place)]
    likely = [place for place in others if not _NO_WEIGHT.fullmatch(plain_title(titles[place]))]
    if len(likely) == 1:
        layout.notes.append(f"weights taken from column {quoted(titles[likely[0]])}")
        return likely[0]
    layout.notes += ["no column taken for weights"] * bool(likely)
    return None


@native
def _mark(ids: Ints, used: Any) -> None:
    for number in ids:
        used[np.uint64(number)] = True


@native
def _renumber(ids: Ints, counts: Any) -> None:
    for place, number in enumerate(ids):
        ids[place] = counts[np.uint64(number)] - 1


def _dense(ids: Ints) -> Listing | None:
    """Such ids need no sorting. Read as unsigned, a negative one is huge, as is a word that is no number."""
    if not ids.size or (stop := int(ids.view(np.uint64).max()) + 1) > 8 * ids.size:
        return None
    _mark(ids.ravel(), used := np.zeros(stop, bool))
    if used.all():
        return Listing(ids, range(stop))
    _renumber(ids.ravel(), np.cumsum(used, dtype=np.int32))
    return Listing(ids, np.flatnonzero(used))


def _doubts(names: list[str], line_of: Callable[[int], int]) -> list[str]:
    """A slip of the hand makes a new node, so names that look like one are reported."""
    joined = "\n".join(names) + "\n"
    numeric = names if re.search(r"\n\d", "\n" + joined) else []
    whole = [name.isdecimal() or (name[0].isdecimal() and is_whole(name)) for name in numeric]
    if len(names) / 2 < sum(whole) < len(names):
        odd = [place for place in range(len(names)) if not whole[place]]
        if (place := next((place for place in odd if MISSING.fullmatch(names[place])), None)) is not None:
            raise Fault(f"{quoted(names[place])} marks a missing value, but an edge needs two nodes", line_of(place))
        return [f"most names are whole numbers, but not {quoted(names[odd[0]])} on line {line_of(odd[0])}"]
    if (folded := unicodedata.normalize("NFKC", joined).casefold().replace(".\n", "\n")) != joined:
        seen: dict[str, str] = {}
        for name, key in zip(names, folded.split("\n"), strict=False):
            if (twin := seen.setdefault(key, name)) != name:
                return [f"{quoted(twin)} and {quoted(name)} taken for two nodes"]
    return []


def _named(table: Table, ends: Ints) -> Listing:
    pairs, distinct = numbered(table.text, ends)

    def line_of(place: int) -> int:
        return int(table.lines[(pairs == place).argmax() // 2])

    words = strings(table.text, distinct) if distinct.min(initial=0) < 0 else []
    if "\n" in "".join(words):
        place = next(place for place, word in enumerate(words) if "\n" in word)
        raise Fault("a name runs over several lines: a quote may be left open", line_of(place))
    names = natural_names(words)
    if not names or isinstance(names[0], int):
        ids, positions = np.unique(np.array(names, np.int64) if names else distinct, return_inverse=True)
        return Listing(positions.take(pairs), range(len(ids)) if np.array_equal(ids, np.arange(len(ids))) else ids)
    notes = _doubts(names, line_of)
    if names != words:  # an accent has two spellings
        merged = {name: place for place, name in enumerate(dict.fromkeys(names))}
        pairs, names = np.array([merged[name] for name in names], np.int64).take(pairs), list(merged)
    return Listing(pairs, names, notes=notes)


def _weights(table: Table, column: int) -> Reals:
    weights, others = reals(table.text, table.columns(column).ravel())
    for row, cell in others.items():
        weights[row] = number_in(cell, int(table.lines[row]))
    return weights


def _edges(table: Table, layout: _Layout) -> Listing:
    table = table[int(table.lines[: SAMPLE + 1].searchsorted(layout.skipped, "right")) :]
    if layout.titles and (again := table.equal_to(layout.titles)).any():
        table = table[~again]
    source, target, *weighted = layout.columns
    if layout.delimiter == " " or layout.titles or layout.width == max(layout.columns) + 1:
        table.check_width(layout.width)
    ends = table.columns(source, target)
    if not (listing := _dense(ends)) and (empty := ends == EMPTY).any():
        line, cells = table.row(row := empty.argmax() // 2)
        if row < len(table) - 1 or not _TOTAL.fullmatch(plain_title("".join(strings(table.text, ends[row])))):
            raise Fault(f"an edge needs two nodes, not {quoted(' '.join(cells).strip())}", line)
        layout.notes.append(f"the total on line {line} left out")
        table, ends = table[:-1], ends[:-1]
    weights = _weights(table, *weighted) if weighted else None
    listing = listing or _named(table, ends)
    listing.weights = weights
    listing.notes += layout.notes
    return listing


def _has_tags(head: str, delimiter: str, tabular: bool) -> bool:
    """Whether #name is a node: it stands in a second column, or starts several rows of a table."""
    if "#" not in head:
        return False
    head, mark = head[: head.rindex("#") + 2], re.escape(delimiter)
    if delimiter != " " and re.search(rf"^[^#%\n][^{mark}\n]*{mark}#\w", head, re.MULTILINE):
        return True
    return tabular and len(re.findall(r"^#\w", head, re.MULTILINE)) > 1


def read_edge_list(text: Text, tabular: bool, weight: str | bool, header: bool | None) -> Listing:
    """`tabular` says that the name ends in .csv or .tsv, as those of files with a header do."""
    blank_dicts(text, head := text.string(0, HEAD))
    delimiter = delimiter_of(text)
    table = Table.of(text, delimiter, _has_tags(text.string(0, _TAG_SEARCH), delimiter, tabular))
    if not (rows := table[:SAMPLE].rows()):
        raise Fault("there are no edges in it")
    counts = rows[0][1]  # a G-set file starts with the counts of nodes and edges, which look like an edge
    has_counts = header is None and delimiter == " " and len(counts) == 2 and all(map(str.isdecimal, counts))
    if has_counts and len(rows) > 1 and all(len(cells) == 3 for _, cells in rows[1:-1] or rows[1:]):
        return read_gset(text)
    layout = _layout(table, rows, delimiter, tabular, header)
    if rows[-1][0] <= layout.skipped:
        raise Fault("there are no edges in it")
    if (column := _weight_column(layout, rows, weight)) is not None:
        layout.columns.append(column)
    listing = _edges(table, layout)
    if has_counts and _first_row_counts(listing):
        return read_gset(text)
    snap = re.search(r"\n# *Nodes: *[0-9]+ +Edges: *([0-9]{1,18})", "\n" + head)
    if snap and int(snap[1]) > len(listing.pairs):
        check_count(int(snap[1]), len(listing.pairs), "edges", head.count("\n", 0, snap.start()) + 1)
    return listing


def _first_row_counts(listing: Listing) -> bool:
    """As an edge, the counts would name a node beyond all others, whose id happens to be the number of other rows."""
    pairs, names = listing.pairs, listing.names
    if len(pairs) < 4 or isinstance(names[0], str):
        return False
    return bool(names[pairs[0, 1]] == len(pairs) - 1 and pairs[0, 1] > pairs[0, 0] >= pairs[1:].max())
