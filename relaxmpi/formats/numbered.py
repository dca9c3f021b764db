"""Graph files whose header counts the nodes, which are numbered from 1: DIMACS, G-set, Matrix Market and METIS."""

from __future__ import annotations

import itertools
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.listing import Fault, Listing, check_count, declared_names, quoted
from relaxmpi.formats.scan import scan_edges, scan_lists
from relaxmpi.formats.text import lines_of

Lines = Iterator[tuple[int, str]]
_BATCH = 1 << 15


def _content(text: str, comments: str) -> Lines:
    for number, line in enumerate(lines_of(text), 1):
        if (line := line.strip()) and line[0] not in comments:
            yield number, line


def _header(line: tuple[int, str], pattern: str, expected: str) -> list[int]:
    """`pattern` has N for a count."""
    found = re.fullmatch(pattern.replace("N", "([0-9]{1,18})").replace(" ", r"\s+"), line[1], re.IGNORECASE)
    if found is None:
        raise Fault(f"expected {expected}, not {quoted(line[1])}", line[0])
    return [int(group or 0) for group in found.groups()]


def _numbers(lines: list[str], width: int) -> NDArray[np.float64] | None:
    try:
        rows = np.loadtxt(lines, ndmin=2, comments=None) if all(map(str.strip, lines)) else None
    except ValueError:
        return None
    return rows if rows is not None and rows.shape[1] == width and np.isfinite(rows).all() else None


@dataclass
class _Entries:
    ids: NDArray[Any]  # two a row
    values: NDArray[np.float64]  # the rest of each row
    line_of: Callable[[int], int]

    def listing(self, names: range) -> Listing:
        weights = np.ascontiguousarray(self.values[:, 0]) if self.values.shape[1] else None
        return Listing(_positions(self.ids, names, self.line_of), names, weights)


def _entries(text: str, lines: Lines, widths: tuple[int, ...], marker: str = "") -> _Entries:
    """Rows of numbers, all as wide as the first. `lines` are those of `text`, without the `marker` that starts each."""
    head = list(itertools.islice(lines, 1))
    lines = itertools.chain(head, lines)
    if head and (width := len(head[0][1].split())) in widths:
        widths = (width,)
        if width in (2, 3) and (found := scan_edges(text, head[0][0] - 1, [*range(width)], width, marker=marker)):
            values = np.zeros((len(found.pairs), 0)) if found.weights is None else found.weights[:, None]
            return _Entries(found.pairs, values, lambda row: next(itertools.islice(lines, row, None))[0])
    parts, places = [np.zeros((0, widths[0]))], array("q")
    while batch := list(itertools.islice(lines, _BATCH)):
        if (rows := _numbers([line for _, line in batch], widths[0])) is None:
            number, line = next(item for item in batch if _numbers([item[1]], widths[0]) is None)
            raise Fault(f"expected {' or '.join(map(str, widths))} numbers, not {quoted(line.strip())}", number)
        parts.append(rows)
        places.extend(number for number, _ in batch)
    table = np.concatenate(parts)
    return _Entries(table[:, :2], table[:, 2:], places.__getitem__)


def _positions(ids: NDArray[Any], names: range, line_of: Callable[[int], int]) -> NDArray[np.int64]:
    whole = ids.dtype.kind == "i" or (ids == np.floor(ids)).all()
    if ids.size and not (whole and names.start <= ids.min() and ids.max() < names.stop):
        place = tuple(np.argwhere((ids < names.start) | (ids >= names.stop) | (ids != np.floor(ids)))[0])
        cause = f"there is no node {ids[place]:.15g}: the header declares {names.start} to {names.stop - 1}"
        raise Fault(cause, int(line_of(place[0])))
    return np.asarray(ids, np.int64) - names.start


def read_dimacs(text: str) -> Listing:
    lines = _content(text, "cC#%")
    header = next(lines, (1, ""))
    nodes, edges = _header(header, "p [a-z]+ N N", "a line like 'p edge NODES EDGES'")

    def edge_lines() -> Lines:
        for number, line in lines:
            if line[0] in "eaEA":
                yield number, line[1:]
            elif line[0] not in "ndvx":  # weights of nodes, and how the graph was made
                raise Fault(f"expected an edge like 'e 1 2', not {quoted(line)}", number)

    entries = _entries(text, edge_lines(), (2, 3), "a" if header[1].split()[1] == "sp" else "e")
    rows = entries.ids
    listing = entries.listing(declared_names(nodes, len(rows), header[0]))
    if edges != len(rows):  # published files count an edge once or twice, whichever way they list it
        distinct = len(np.unique(np.sort(listing.pairs) @ [nodes, 1]))
        if edges == 2 * distinct == 2 * len(rows):
            listing.notes.append(f"the header's {edges} taken to count each edge twice")
        elif edges != distinct:
            check_count(edges, len(rows), "edges", header[0])
    return listing


def read_gset(text: str) -> Listing:
    lines = _content(text, "#%")
    header = next(lines, (1, ""))
    nodes, edges = _header(header, "N N", "the counts of nodes and edges")
    entries = _entries(text, lines, (2, 3))
    check_count(edges, len(entries.ids), "edges", header[0])
    return entries.listing(declared_names(nodes, edges, header[0], 0 if (entries.ids == 0).any() else 1))


def read_matrix_market(text: str) -> Listing:
    """SciPy's reader allocates what the header asks for, and takes 1,5 for 1, so it is not used."""
    banner = next(_content(text, ""), (1, ""))
    words = banner[1].lower().split()
    widths = {"pattern": 0, "complex": 2, "real": 1, "double": 1, "integer": 1}
    if len(words) != 5 or words[2] not in ("coordinate", "array") or words[3] not in widths:
        raise Fault("expected a line like '%%MatrixMarket matrix coordinate real general'", banner[0])
    lines, sparse = _content(text, "%"), words[2] == "coordinate"
    header = next(lines, (banner[0], ""))
    nodes, columns, *entries = _header(header, "N N N" if sparse else "N N", "the size of the matrix")
    if nodes != columns:
        raise Fault(f"an adjacency matrix must be square, not {nodes} by {columns}", header[0])
    values = widths[words[3]]
    found = _entries(text, lines, (2 + values if sparse else max(values, 1),))
    if sparse:
        check_count(entries[0], len(found.ids), "entries", header[0])
    else:
        general, skew = words[4] == "general", words[4] == "skew-symmetric"
        expected = nodes**2 if general else nodes * (nodes + 1 - 2 * skew) // 2
        check_count(expected, len(found.ids), "entries", header[0])
        column, row = np.divmod(np.arange(nodes**2), nodes) if general else np.triu_indices(nodes, int(skew))
        # A dense matrix lists no ids, so what was read as such are the values.
        found.ids, found.values = np.column_stack([row + 1, column + 1]), found.ids.astype(np.float64)
    if words[3] == "complex":
        found.values = np.hypot(*found.values.T)[:, None]
    listing = found.listing(declared_names(nodes, len(found.ids), header[0]))
    if listing.weights is not None and not listing.weights.all():
        listing.pairs, listing.weights = listing.pairs[listing.weights != 0], listing.weights[listing.weights != 0]
    return listing


def _adjacency(text: str, after: int, nodes: int) -> tuple[NDArray[Any], NDArray[np.int64], Sequence[int]]:
    """All numbers below the header, how many each node's line has, and its place. An empty line is a node too."""
    if (found := scan_lists(text, after)) and not found[1][nodes:].any():
        return found[0], found[1][:nodes], range(after + 1, after + 1 + nodes)
    values, counts, places = array("d"), list[int](), list[int]()
    for number, line in itertools.islice(enumerate(lines_of(text), 1), after, None):
        if "%" in line and line.lstrip().startswith("%"):
            continue
        words = line.split()
        if len(counts) < nodes:
            try:
                values.extend(map(int, words))
            except (ValueError, OverflowError):
                raise Fault(f"expected whole numbers, not {quoted(line.strip())}", number) from None
            counts.append(len(words))
            places.append(number)
        elif words:
            raise Fault(f"the header declares {nodes} nodes, but there are more lines, and an empty one counts", number)
    return np.asarray(values), np.array(counts, np.int64), places


def read_metis(text: str) -> Listing:
    header = next(_content(text, "%"), (1, ""))
    nodes, edges, code, constraints = _header(header, "N N(?: ([01]{1,3})(?: N)?)?", "a METIS header, 'NODES EDGES'")
    sizes, node_weights, weighted = (digit == "1" for digit in f"{code:03}")
    leading, stride = sizes + node_weights * (constraints or 1), 1 + weighted
    values, counts, places = _adjacency(text, header[0], nodes)
    if len(counts) == nodes - 1 and not leading:  # editors drop an empty last line
        counts = np.append(counts, 0)
    check_count(nodes, len(counts), "nodes", header[0])
    names = range(1, nodes + 1)
    if (odd := (counts < leading) | ((counts - leading) % stride > 0)).any():
        raise Fault(f"the line lacks a weight that the header's format {code} asks for", places[int(odd.argmax())])
    if leading:
        values = values[np.arange(len(values)) - np.repeat(np.cumsum(counts) - counts, counts) >= leading]
    ports = values.reshape(-1, stride)
    check_count(2 * edges, len(ports), "edge ends", header[0])
    first = np.repeat(np.arange(nodes), (counts - leading) // stride)
    second = _positions(ports[:, 0], names, lambda port: places[first[port]])
    upward, downward = first < second, first > second
    pairs = np.empty((np.count_nonzero(upward), 2), np.int64)
    pairs[:, 0], pairs[:, 1] = first.compress(upward), second.compress(upward)
    # Each edge as one number: as its lower node lists it, and as its higher node does.
    listed, wanted = pairs[:, 0] * nodes + pairs[:, 1], second.compress(downward) * nodes + first.compress(downward)
    if (listed[1:] < listed[:-1]).any():
        listed.sort()
    wanted.sort()
    if not np.array_equal(listed, wanted):
        listed, wanted = (np.append(keys, nodes**2)[: min(len(listed), len(wanted)) + 1] for keys in (listed, wanted))
        node, other = divmod(int(np.minimum(listed, wanted)[(listed != wanted).argmax()]), nodes)
        raise Fault(f"only one of nodes {node + 1} and {other + 1} lists their edge", places[min(node, other)])
    if weighted:  # the two ends may disagree
        return Listing(np.column_stack([first, second]), names, ports[:, 1].astype(np.float64), mirrored=True)
    if 2 * len(pairs) < len(first):
        return Listing(np.column_stack([first, second])[~downward], names)  # with its self-loops
    return Listing(pairs, names, distinct=bool((listed[1:] != listed[:-1]).all()))
