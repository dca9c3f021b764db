"""Edge lists: SNAP, CSV and TSV, with numbered or named nodes, and perhaps a header and weights."""

from __future__ import annotations

import itertools
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.cells import (
    HEAD,
    MISSING,
    NUMBER,
    Row,
    delimiter_of,
    filled_columns,
    first_rows,
    number_in,
    plain_title,
    rows_of,
    titled_column,
    wrong_width,
)
from relaxmpi.formats.listing import Fault, Listing, check_count, is_whole, natural_names, quoted
from relaxmpi.formats.numbered import read_gset
from relaxmpi.formats.scan import scan_edges
from relaxmpi.formats.text import lines_of

_ROLE = r"(node|vertex)?(?:{})(node|vertex)?(id|name)?"
_SOURCE = re.compile(_ROLE.format("source|src|from|start|origin") + "|(node|vertex|id)(id)?[1a]")
_TARGET = re.compile(_ROLE.format("target|tgt|dst|dest|destination|to|end") + "|(node|vertex|id)(id)?[2b]")
_WEIGHT = re.compile("(edge)?weights?")
_UNIT = re.compile(r"|-+|\[[^][]*\]")
_TOTAL = re.compile("(grand)?(total|sum)s?")
_NO_WEIGHT = re.compile(".*(time|date|year|type|class|label|key|index|id).*|ts?|")
_TITLE_ROWS = 20
_TAG_SEARCH = 99_999  # characters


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
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _is_header(rows: list[Row], text: str, tabular: bool) -> bool:
    first, rest = rows[0][1], rows[1:]
    if any(NUMBER.fullmatch(cell) for cell in first[:2]):
        return False
    if any(not NUMBER.fullmatch(cell) and _numeric(rest, column) for column, cell in enumerate(first)):
        return True
    if not tabular or any(map(NUMBER.fullmatch, first)):
        return False
    # Among names alone, a header is a pair that never comes back, where most names do.
    seen = Counter(cell for _, row in rest for cell in row[:2])
    alone = all(len(re.findall(rf"{re.escape(cell)}(?!\w)", text)) <= 1 for cell in first[:2] if len(cell) > 1)
    return alone and not seen.keys() & set(first[:2]) and len(seen) < 2 * len(rest) and min(map(len, first[:2])) > 1


def _titled_layout(rows: list[Row], delimiter: str) -> _Layout | None:
    """From a row near the top that has known titles for both ends. A row of units may follow it."""
    for place, (number, cells) in enumerate(rows[:_TITLE_ROWS]):
        source, target = titled_column(_SOURCE, cells), titled_column(_TARGET, cells)
        if source is not None and target is not None and (place == 0 or not _could_be_edges(rows[:place], cells)):
            units = [line for line, row in rows[place + 1 : place + 2] if all(map(_UNIT.fullmatch, row))]
            return _Layout(delimiter, max([number, *units]), len(cells), [source, target], cells)
    return None


def _layout(text: str, rows: list[Row], delimiter: str, tabular: bool, header: bool | None) -> _Layout:
    if header is not False and (titled := _titled_layout(rows, delimiter)):
        return titled
    notes, width = [], Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    while len(rows) > 1 and len(rows[0][1]) == 1 < width and not NUMBER.fullmatch(rows[0][1][0]):
        notes, rows = [f"the title on line {rows[0][0]} left out"], rows[1:]
    number, cells = rows[0]
    filled = filled_columns(rows, width)
    indexed = not cells[0] and len(cells) > 2 and not any(map(NUMBER.fullmatch, cells))  # as pandas writes it
    ends = [1, 2] if indexed else filled[:2] if len(filled) > 1 else [0, 1]
    if header or (header is None and _is_header(rows, text, tabular)):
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


def _by_number(ids: NDArray[np.int64]) -> tuple[NDArray[np.int64], Any]:
    """Positions in rising order of id, and the ids."""
    # Dense ids need no sorting. Read as unsigned, a negative id is huge, and so takes the other way.
    if ids.size and (largest := int(ids.view(np.uint64).max())) < 8 * ids.size:
        used = np.zeros(largest + 1, bool)
        used[ids] = True
        if used.all():
            return ids, range(len(used))
        return (np.cumsum(used) - 1).take(ids), np.flatnonzero(used).tolist()
    names, positions = np.unique(ids, return_inverse=True)
    return positions.reshape(ids.shape), names.tolist()


def _read_quickly(text: str, layout: _Layout, rows: list[Row]) -> Listing | None:
    """For large files. None unless `_read_words` would give the same."""
    scan = partial(scan_edges, text, layout.skipped, layout.columns, layout.width, layout.delimiter)
    if all(_numeric(rows, column) for column in layout.columns[:2]) and (found := scan()):
        return Listing(*_by_number(found.pairs), found.weights)
    if not (found := scan(named=True)):
        return None
    # The scan knows nothing of empty cells, comments, blanks around a name, or titles that come again.
    words = "\n".join(["", *found.words, ""])
    inner_blanks = r"[^\S\n]" if layout.delimiter == " " else r"[^\S\n]\n"
    if re.search(r"\n[\s#%/`]", words) or re.search(inner_blanks, words) or {*layout.titles} & {*found.words}:
        return None
    return _named(found.pairs, found.words, found.weights, lambda place: _first_line(text, layout, found.pairs, place))


def _first_line(text: str, layout: _Layout, pairs: NDArray[np.int64], name: int) -> int:
    lines = (number for number, line in enumerate(lines_of(text), 1) if number > layout.skipped and line.strip())
    return next(itertools.islice(lines, int((pairs == name).argmax()) // 2, None))


def _doubts(names: list[str], line_of: Callable[[int], int]) -> list[str]:
    """A slip of the hand makes a new node, so names that look like one are reported."""
    whole = [name.isdecimal() or (name[0].isdecimal() and is_whole(name)) for name in names]
    if len(names) / 2 < sum(whole) < len(names):
        odd = [place for place in range(len(names)) if not whole[place]]
        if (place := next((place for place in odd if MISSING.fullmatch(names[place])), None)) is not None:
            raise Fault(f"{quoted(names[place])} marks a missing value, but an edge needs two nodes", line_of(place))
        return [f"most names are whole numbers, but not {quoted(names[odd[0]])} on line {line_of(odd[0])}"]
    joined = "\n".join(names) + "\n"
    if (folded := unicodedata.normalize("NFKC", joined).casefold().replace(".\n", "\n")) != joined:
        seen: dict[str, str] = {}
        for name, key in zip(names, folded.split("\n"), strict=False):
            if (twin := seen.setdefault(key, name)) != name:
                return [f"{quoted(twin)} and {quoted(name)} taken for two nodes"]
    return []


def _named(pairs: NDArray[np.int64], words: list[str], weights: Any, line_of: Callable[[int], int]) -> Listing:
    names = natural_names(words)
    if names and isinstance(names[0], int):
        return Listing(*_by_number(np.array(names, np.int64)[pairs]), weights)
    notes = _doubts(names, line_of)
    if names != words:  # an accent has two spellings
        merged = {name: place for place, name in enumerate(dict.fromkeys(names))}
        pairs, names = np.array([merged[name] for name in names], np.int64)[pairs], list(merged)
    return Listing(pairs, names, weights, notes=notes)


def _read_words(rows: Iterator[Row], layout: _Layout) -> Listing:
    position: dict[str, int] = {}
    ends, weights, first_lines = array("q"), array("d"), list[int]()
    source, target, *weighted = layout.columns
    needed = max(layout.columns) + 1
    for number, cells in rows:
        if cells == layout.titles:  # files that were joined
            continue
        if len(cells) > layout.width and (layout.delimiter == " " or layout.titles or layout.width == needed):
            raise wrong_width(cells, layout.width, number)
        cells += [""] * (needed - len(cells))
        if not (cells[source] and cells[target]):
            if _TOTAL.fullmatch(plain_title(cells[source] + cells[target])) and next(rows, None) is None:
                layout.notes.append(f"the total on line {number} left out")
                break
            raise Fault(f"an edge needs two nodes, not {quoted(' '.join(cells).strip())}", number)
        for name in (cells[source], cells[target]):
            if name not in position:
                if "\n" in name:
                    raise Fault("a name runs over several lines: a quote may be left open", number)
                position[name] = len(position)
                first_lines.append(number)
            ends.append(position[name])
        if weighted:
            weights.append(number_in(cells[weighted[0]], number))
    pairs, values = np.array(ends, np.int64).reshape(-1, 2), np.array(weights) if weighted else None
    return _named(pairs, list(position), values, first_lines.__getitem__)


def _without_dicts(text: str) -> str:
    """NetworkX ends each line with the edge's attributes, as a dict."""
    weighted = "'weight': " in text

    def weight(data: re.Match[str]) -> str:
        found = re.search(r"'weight': (?:np\.\w+\()?([^,})]+)", data[0])
        return f" {found[1] if found else 1}" * weighted

    return re.sub(r" \{(?:'[^\n]*)?\}?$", weight, text, flags=re.MULTILINE)


def _has_tags(head: str, delimiter: str, tabular: bool) -> bool:
    """Whether #name is a node: it stands in a second column, or starts several rows of a table."""
    mark = re.escape(delimiter)
    if delimiter != " " and re.search(rf"^[^#%\n][^{mark}\n]*{mark}#\w", head, re.MULTILINE):
        return True
    return tabular and len(re.findall(r"^#\w", head, re.MULTILINE)) > 1


def read_edge_list(text: str, tabular: bool, weight: str | bool, header: bool | None) -> Listing:
    """`tabular` says that the name ends in .csv or .tsv, as those of files with a header do."""
    if re.search(r"^\S+ \S+ \{(?:'.*)?\}$", text[:HEAD], re.MULTILINE):
        text = _without_dicts(text)
    delimiter = delimiter_of(text)
    tags = _has_tags(text[:_TAG_SEARCH], delimiter, tabular)
    if not (rows := first_rows(text, delimiter, tags)):
        raise Fault("there are no edges in it")
    counts = rows[0][1]  # a G-set file starts with the counts of nodes and edges, which look like an edge
    has_counts = header is None and delimiter == " " and len(counts) == 2 and all(map(str.isdecimal, counts))
    if has_counts and len(rows) > 1 and all(len(cells) == 3 for _, cells in rows[1:-1] or rows[1:]):
        return read_gset(text)
    layout = _layout(text, rows, delimiter, tabular, header)
    if rows[-1][0] <= layout.skipped:
        raise Fault("there are no edges in it")
    if (column := _weight_column(layout, rows, weight)) is not None:
        layout.columns.append(column)
    listing = _read_quickly(text, layout, rows) or _read_words(rows_of(text, delimiter, layout.skipped, tags), layout)
    listing.notes += layout.notes
    if has_counts and _first_row_counts(listing):
        return read_gset(text)
    snap = re.search(r"^# *Nodes: *[0-9]+ +Edges: *([0-9]{1,18})", text[:HEAD], re.MULTILINE)
    if snap and int(snap[1]) > len(listing.pairs):
        check_count(int(snap[1]), len(listing.pairs), "edges", text.count("\n", 0, snap.start()) + 1)
    return listing


def _first_row_counts(listing: Listing) -> bool:
    """As an edge, the counts would name a node beyond all others, whose id happens to be the number of other rows."""
    pairs, names = listing.pairs, listing.names
    if len(pairs) < 4 or not isinstance(names[0], int):
        return False
    return bool(names[pairs[0, 1]] == len(pairs) - 1 and pairs[0, 1] > pairs[0, 0] >= pairs[1:].max())
