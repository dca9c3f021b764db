"""Graph files whose header counts the nodes, which are numbered from 1: DIMACS, G-set, Matrix Market and METIS."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from relaxmpi.formats.listing import Fault, Listing, check_count, declared_names, quoted
from relaxmpi.formats.numbers import COMMENT, UNMARKED, Numbers, are_whole, index_below
from relaxmpi.formats.repeats import merged
from relaxmpi.formats.scan import Ints, Reals, Text
from relaxmpi.formats.words import SEED, mixed
from relaxmpi.vector.native import native

_FINE, _ONE_SIDED = -1, -2  # in the place of a faulty value's position


def _header(line: tuple[int, str], pattern: str, expected: str) -> list[int]:
    """`pattern` has N for a count."""
    found = re.fullmatch(pattern.replace("N", "([0-9]{1,18})").replace(" ", r"\s+"), line[1], re.IGNORECASE)
    if found is None:
        raise Fault(f"expected {expected}, not {quoted(line[1])}", line[0])
    return [int(group or 0) for group in found.groups()]


def _rows(numbers: Numbers, widths: tuple[int, ...], marked: bool = False) -> Reals:
    """They must all be as wide as the first."""
    counts = numbers.counts
    if (first := int(counts[(counts > 0).argmax()])) in widths:
        widths = (first,)
    wrong = (counts != widths[0]) & (counts > 0)
    if marked:
        wrong |= counts == UNMARKED
    if not numbers.finite:
        wrong[numbers.line_of(int(np.isfinite(numbers.values).argmin())) - 1] = True
    if wrong.any():
        number = int(wrong.argmax()) + 1
        line, expected = numbers.text.line(number), f"{' or '.join(map(str, widths))} numbers"
        expected, line = ("an edge like 'e 1 2'", line) if counts[number - 1] == UNMARKED else (expected, line[marked:])
        raise Fault(f"expected {expected}, not {quoted(line.strip())}", number)
    return numbers.values.reshape(-1, widths[0])


def _no_node(numbers: Numbers, place: int, names: range) -> Fault:
    cause = f"there is no node {numbers.values[place]:.15g}: the header declares {names.start} to {names.stop - 1}"
    return Fault(cause, numbers.line_of(place))


@native
def _split(rows: Reals, first: int, count: int, pairs: Ints, weights: Reals) -> int:
    for row in range(len(rows)):
        u, v = index_below(rows[row, 0] - first, count), index_below(rows[row, 1] - first, count)
        if u < 0 or v < 0:
            return int(row * rows.shape[1] + (u >= 0))
        if len(weights):
            weights[row] = rows[row, 2]
        pairs[row, 0], pairs[row, 1] = u, v
    return _FINE


def _listing(numbers: Numbers, rows: Reals, names: range) -> Listing:
    """The pairs take the memory of the rows."""
    pairs = rows.reshape(-1)[: 2 * len(rows)].view(np.int64).reshape(-1, 2)
    weights = np.empty(len(rows) * (rows.shape[1] > 2))
    if (place := _split(rows, names.start, len(names), pairs, weights)) != _FINE:
        raise _no_node(numbers, place, names)
    return Listing(pairs, names, weights if rows.shape[1] > 2 else None)


def read_dimacs(text: Text) -> Listing:
    header = text.first_line("cC#%")
    nodes, edges = _header(header, "p [a-z]+ N N", "a line like 'p edge NODES EDGES'")
    numbers = Numbers(text, b"cC#%ndvx", header[0], b"eaEA")  # n to x: weights of nodes, and how the graph was made
    rows = _rows(numbers, (2, 3), marked=True)
    listing = _listing(numbers, rows, declared_names(nodes, len(rows), header[0]))
    if edges != len(rows):  # published files count an edge once or twice, whichever way they list it
        kept = merged(listing.pairs.copy(), nodes, None, "first")[0]
        distinct = len(kept) + len(np.unique(listing.pairs[listing.pairs[:, 0] == listing.pairs[:, 1], 0]))
        if edges == 2 * distinct == 2 * len(rows):
            listing.notes.append(f"the header's {edges} taken to count each edge twice")
        elif edges != distinct:
            check_count(edges, len(rows), "edges", header[0])
    return listing


def read_gset(text: Text) -> Listing:
    header = text.first_line("#%")
    nodes, edges = _header(header, "N N", "the counts of nodes and edges")
    rows = _rows(numbers := Numbers(text, b"#%", header[0]), (2, 3))
    check_count(edges, len(rows), "edges", header[0])
    return _listing(numbers, rows, declared_names(nodes, edges, header[0], int(rows[:, 0].all() and rows[:, 1].all())))


def read_matrix_market(text: Text) -> Listing:
    """SciPy's reader allocates what the header asks for, and takes 1,5 for 1, so it is not used."""
    banner = text.first_line("")
    words = banner[1].lower().split()
    widths = {"pattern": 0, "complex": 2, "real": 1, "double": 1, "integer": 1}
    if len(words) != 5 or words[2] not in ("coordinate", "array") or words[3] not in widths:
        raise Fault("expected a line like '%%MatrixMarket matrix coordinate real general'", banner[0])
    header, sparse = text.first_line("%"), words[2] == "coordinate"
    nodes, columns, *entries = _header(header, "N N N" if sparse else "N N", "the size of the matrix")
    if nodes != columns:
        raise Fault(f"an adjacency matrix must be square, not {nodes} by {columns}", header[0])
    numbers = Numbers(text, b"%", header[0])
    rows = _rows(numbers, (2 + widths[words[3]] if sparse else max(widths[words[3]], 1),))
    if sparse:
        check_count(entries[0], len(rows), "entries", header[0])
    else:
        general, skew = words[4] == "general", words[4] == "skew-symmetric"
        check_count(nodes**2 if general else nodes * (nodes + 1 - 2 * skew) // 2, len(rows), "entries", header[0])
        column, row = np.divmod(np.arange(nodes**2), nodes) if general else np.triu_indices(nodes, int(skew))
        rows = np.column_stack([row + 1, column + 1, rows])
    if words[3] == "complex":
        rows[:, 2] = np.hypot(rows[:, 2], rows[:, 3])
    listing = _listing(numbers, rows, declared_names(nodes, len(rows), header[0]))
    if listing.weights is not None and not (present := listing.weights != 0).all():
        listing.pairs, listing.weights = listing.pairs.compress(present, axis=0), listing.weights[present]
    return listing


@native
def _ports(values: Reals, counts: Any, leading: int, stride: int, seed: int, pairs: Ints, weights: Reals) -> int:
    """Lists each edge at its lower node, or with weights at both, as they may disagree. The last row gets the count.

    A random hash of each edge is added at one end and taken away at the other, so a sum is left if only one lists it.
    """
    at, listed, balance = 0, 0, np.uint64(0)
    for node in range(len(counts)):
        place, at = at + leading, at + counts[node]
        while place < at:
            other, row = index_below(values[np.uint64(place)] - 1, len(counts)), np.uint64(listed)
            if other < 0:
                return int(place)
            sign = np.uint64(int(node < other) - int(node > other))
            balance += sign * np.uint64(mixed((min(node, other) << 31 | max(node, other)) ^ seed))
            pairs[row, 0], pairs[row, 1] = node, other
            if stride > 1:
                weights[row] = values[place + 1]
            listed, place = listed + ((stride > 1) | (node <= other)), place + stride
    pairs[-1, 0] = listed
    return _ONE_SIDED if balance else _FINE


def _one_sided(values: Reals, counts: Any, leading: int, stride: int) -> tuple[int, int]:
    """The first edge that its two nodes do not list equally often."""
    column = np.arange(len(values)) - np.repeat(np.cumsum(counts) - counts, counts) - leading
    ports = (column >= 0) & (column % stride == 0)
    first, second = np.repeat(np.arange(len(counts)), counts)[ports], values[ports].astype(np.int64) - 1
    keys, edges = np.unique(np.minimum(first, second) * len(counts) + np.maximum(first, second), return_inverse=True)
    return divmod(int(keys[np.bincount(edges, np.sign(second - first)).nonzero()[0][0]]), len(counts))


def read_metis(text: Text) -> Listing:
    """An empty line is a node too."""
    header = text.first_line("%")
    nodes, edges, code, constraints = _header(header, "N N(?: ([01]{1,3})(?: N)?)?", "a METIS header, 'NODES EDGES'")
    sizes, node_weights, weighted = (digit == "1" for digit in f"{code:03}")
    leading, stride = sizes + node_weights * (constraints or 1), 1 + weighted
    numbers = Numbers(text, b"%", header[0])
    values, is_node = numbers.values, numbers.counts != COMMENT
    counts = numbers.counts[is_node]

    def fault(cause: str, node: Any) -> Fault:
        return Fault(cause, int(np.append(np.flatnonzero(is_node), len(is_node) - 1)[node]) + 1)

    if (leading or weighted or not numbers.finite) and not (whole := are_whole(values)).all():
        line = numbers.line_of(int(whole.argmin()))
        raise Fault(f"expected whole numbers, not {quoted(text.line(line))}", line)
    if counts[nodes:].any():
        cause = f"the header declares {nodes} nodes, but there are more lines, and an empty one counts"
        raise fault(cause, nodes + (counts[nodes:] > 0).argmax())
    counts = counts[:nodes]
    if len(counts) == nodes - 1 and not leading:  # editors drop an empty last line
        counts = np.append(counts, np.int32(0))
    check_count(nodes, len(counts), "nodes", header[0])
    if (odd := (counts < leading) | (counts & int(weighted) != leading & weighted)).any():
        raise fault(f"the line lacks a weight that the header's format {code} asks for", odd.argmax())
    check_count(2 * edges, (len(values) - leading * nodes) // stride, "edge ends", header[0])
    pairs, weights, names = np.empty((2 * edges + 1, 2), np.int64), np.empty(2 * edges), range(1, nodes + 1)
    if (place := _ports(values, counts, leading, stride, SEED, pairs, weights)) == _ONE_SIDED:
        node, other = _one_sided(values, counts, leading, stride)
        raise fault(f"only one of nodes {node + 1} and {other + 1} lists their edge", node)
    if place != _FINE:
        raise _no_node(numbers, place, names)
    return Listing(pairs[: pairs[-1, 0]], names, weights if weighted else None, mirrored=weighted)
