"""Compatibility coefficients from sample labelings. The counts are integers, so any ranks give the same bits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.model import checks
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph, Ids, node_ids
from relaxmpi.model.lattice import Lattice
from relaxmpi.model.parameters import check_number
from relaxmpi.model.sources import ArraySource, Source
from relaxmpi.parallel.world import World, world_of

Table = NDArray[np.float64]
# For each kind of estimate, the kind of compatibility that it gives.
KINDS = {"correlation": "correlation", "information": "correlation", "conditional": "conditional", "ratio": "ratio"}
_SPELLINGS = {"mutual_information": "information", "mutual": "information", "peleg": "ratio"}
_HARD_BATCH = 1 << 18  # edges counted at a time
# Probabilities are cut into two 20-bit digits. Sums of 2^12 products of digits are exact in float64, in any order.
_SOFT_BATCH, _DIGIT = 1 << 12, 1 << 20
_CARRY = 26  # a batch's count is split at this bit, so that the sums over all batches stay within 64 bits


class Coefficients(np.ndarray[Any, np.dtype[np.float64]]):
    """A pair table that tells `Problem.from_probabilities` its `kind` and its `reverse`.

    `joint` holds the frequencies of label pairs that it came from, and `prior` those of labels.
    """

    kind: str | None = None
    reverse: Table | None = None
    joint: Table | None = None
    prior: Table | None = None


def estimate_coefficients(
    graph: Graph,
    samples: Any,
    kind: str = "correlation",
    *,
    labels: int | None = None,
    by_direction: bool = False,
    pseudo_count: float = 0.0,
    comm: Any = None,
) -> Coefficients:
    """Coefficients from the label pairs on a graph's edges. Under mpirun every rank calls this, and counts a share.

    samples: a labeling (whole numbers, negative where unknown), probabilities by label, or a list or stack of either.
    kind: "correlation" or "information" for rhz and hz, "conditional" for linear and fb, "ratio" for sum, peleg and
        product. With a ratio, multiply the initial likelihoods by the result's `prior`.
    labels: their number; by default one more than the highest seen.
    by_direction: one table for each direction of a lattice, or on another graph one from first ends to second ends.
        By default every edge counts in both directions.
    pseudo_count: added to the count of every pair.
    """
    world = world_of(comm)
    with world.together():
        if not isinstance(graph, Graph):
            raise InputError(f"graph must be an rx.Graph or rx.Lattice, not {type(graph).__name__}")
        name = str(kind).replace(" ", "_").replace("-", "_")
        name = _SPELLINGS.get(name, name)
        if name not in KINDS:
            raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
        check_number("pseudo_count", pseudo_count, Real, 0, 1e18)
        if labels is not None:
            check_number("labels", labels, Integral, 1, checks.MAX_LABELS)
        sources = _sources(graph, samples)
    counts = _counts(graph, sources, labels or _label_count(sources, world), by_direction, world)
    with world.together():
        if not (counts.any() or pseudo_count):
            raise InputError("no edge has a known label at both ends, so there is nothing to count")
    return coefficients_of(counts + pseudo_count, name)


def coefficients_of(counts: Table, kind: str) -> Coefficients:
    """From (m, m) counts of label pairs, or a stack of them."""
    joint = counts / np.maximum(counts.sum(axis=(-2, -1), keepdims=True), np.finfo(float).tiny)
    table = _formula(joint, kind).view(Coefficients)
    table.kind, table.joint = KINDS[kind], joint
    table.reverse = _formula(joint.swapaxes(-2, -1), kind) if kind == "conditional" else None
    seen = (counts.sum(axis=-1) + counts.sum(axis=-2)).reshape(-1, counts.shape[-1]).sum(axis=0)
    table.prior = seen / seen.sum()
    return table


def _formula(joint: Table, kind: str) -> Table:
    """Where a denominator is 0, the value of independent labels."""
    # Both sums run over contiguous rows, so that a symmetric count gives a table that is symmetric to the last bit.
    rows, columns = joint.sum(axis=-1)[..., None], joint.swapaxes(-2, -1).copy().sum(axis=-1)[..., None, :]

    def quotient(top: Table, bottom: Table, neutral: Any) -> Table:
        return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), neutral)

    if kind == "conditional":
        return quotient(joint, columns, rows)
    if kind == "correlation":
        spread = np.sqrt(np.maximum(rows * (1 - rows), 0) * np.maximum(columns * (1 - columns), 0))
        return quotient(joint - rows * columns, spread, 0.0).clip(-1, 1)
    ratio = quotient(joint, rows * columns, 1.0)
    return ratio if kind == "ratio" else (np.log(np.maximum(ratio, 1e-3)) / 5).clip(-1, 1)


def _sources(graph: Graph, samples: Any) -> list[Source]:
    """Each sample by node: without a row if hard, with one if soft."""
    if isinstance(samples, Source):
        if samples.shape != graph.shape:
            raise InputError(f"samples must cover nodes of shape {graph.shape}, not {samples.shape}")
        return [samples]
    if isinstance(samples, list | tuple) and samples and all(isinstance(sample, Source) for sample in samples):
        return [source for sample in samples for source in _sources(graph, sample)]
    array = checks.real_array(samples, "samples")
    shapes = dict.fromkeys([graph.shape, (graph.num_nodes,)])
    # (stacked, soft), the likelier reading first: whole numbers are labels, and others are probabilities.
    readings = [(0, 0), (0, 1), (1, 0), (1, 1)] if array.dtype.kind == "f" else [(0, 0), (1, 0), (0, 1), (1, 1)]
    for (stacked, soft), shape in itertools.product(readings, shapes):
        if array.shape[stacked : array.ndim - soft] == shape:
            row = array.shape[array.ndim - soft :]
            each = array if stacked else [array]
            return [ArraySource(sample.reshape(*graph.shape, *row), len(graph.shape)) for sample in each]
    raise InputError(
        f"samples must be labels of shape {graph.shape}, probabilities with one more axis at the end, or a stack of"
        f" either, not shape {array.shape}"
    )


def _label_count(sources: list[Source], world: World) -> int:
    with world.together():
        slabs = [(source, slab) for source in sources if not source.row for slab in source.slabs()]
        highest = [
            _hard(source.read(slab), checks.MAX_LABELS).max() for source, slab in slabs[world.rank :: world.size]
        ]
    return world.reduce(max([1, *(int(top) + 1 for top in highest), *(s.row[0] for s in sources if s.row)]), max)


def _edge_batches(graph: Graph, size: int) -> Iterator[tuple[int, slice]]:
    """A direction, and some of its edges. They do not depend on the ranks, which take them in turn."""
    for direction, (start, stop) in enumerate(itertools.pairwise(graph.edge_starts)):
        for first in range(start, stop, size):
            yield direction, slice(first, min(first + size, stop))


def _ends(graph: Graph, direction: int, edges: slice) -> tuple[Ids, Ids]:
    if not isinstance(graph, Lattice):
        first, second = node_ids(graph.edge_source.read((edges,)), graph.num_nodes, "edges").T
        return first, second
    numbers = np.arange(edges.start, edges.stop) - graph.edge_starts[direction]
    inside = np.unravel_index(numbers, graph.edge_shapes[direction])
    places = [place + axis.start for place, axis in zip(inside, graph.edge_blocks[direction], strict=True)]
    beside = [place + step for place, step in zip(places, graph.directions[direction], strict=True)]
    return np.ravel_multi_index(places, graph.shape), np.ravel_multi_index(beside, graph.shape, "wrap")


def _counts(graph: Graph, sources: list[Source], labels: int, by_direction: bool, world: World) -> Table:
    tables = len(graph.edge_starts) - 1 if by_direction else 1
    whole, high, low = sums = np.zeros((3, tables, labels, labels), np.int64)
    batches = ((s, *batch) for s in sources for batch in _edge_batches(graph, _SOFT_BATCH if s.row else _HARD_BATCH))
    with world.together():
        for source, direction, edges in itertools.islice(batches, world.rank, None, world.size):
            first, second = (source.read(ends) for ends in _ends(graph, direction, edges))
            table = direction if by_direction else 0
            if source.row:
                units = _soft_count(_digits(first, labels), _digits(second, labels))
                high[table] += units >> _CARRY
                low[table] += units & (1 << _CARRY) - 1
            else:
                first, second = _hard(first, labels), _hard(second, labels)
                pairs = (first * labels + second)[(first >= 0) & (second >= 0)]
                whole[table] += np.bincount(pairs, minlength=labels**2).reshape(labels, labels)
    whole, high, low = world.reduce(sums, np.add)
    counts: Table = whole + (high * 2.0**_CARRY + low) / _DIGIT**2
    if not by_direction:
        return counts[0] + counts[0].T  # type: ignore[no-any-return]
    return counts if isinstance(graph, Lattice) else counts[0]


def _hard(rows: NDArray[Any], labels: int) -> Ids:
    wrong = ~(rows < labels) | (rows != np.floor(rows)) if rows.dtype.kind == "f" else rows.astype(np.int64) >= labels
    if wrong.any():
        raise InputError(f"samples hold {rows[wrong][0]}, but labels are 0 to {labels - 1}, or -1 if unknown")
    return np.maximum(rows, -1).astype(np.int64) if rows.dtype.kind == "f" else rows.astype(np.int64)


def _digits(rows: NDArray[Any], labels: int) -> tuple[Table, Table]:
    """Of each row scaled to sum 1. A row of zeros is unknown."""
    if rows.shape[1] != labels:
        raise InputError(f"samples have probabilities of {rows.shape[1]} labels, but there are {labels}")
    if not 0 <= rows.min() <= rows.max() < math.inf:
        raise InputError("probabilities in samples must be finite and 0 or more")
    sizes = rows.sum(axis=1, keepdims=True, dtype=np.float64)
    scaled = rows / np.where(sizes > 0, sizes, 1) * _DIGIT
    leading = np.floor(scaled)
    return leading, np.rint((scaled - leading) * _DIGIT)


def _soft_count(first: tuple[Table, Table], second: tuple[Table, Table]) -> Ids:
    """The sum of the outer products of rows, in units of 2^-40."""
    crossed = first[0].T @ second[1] + first[1].T @ second[0]
    return np.rint(first[0].T @ second[0] + crossed / _DIGIT).astype(np.int64)
