"""What the UAI and wcsp formats share: a stream of numbers that knows its lines, and factors that become a problem."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from relaxmpi.formats.numbers import Numbers, are_whole, index_below
from relaxmpi.formats.scan import Ints, Reals, Text
from relaxmpi.formats.words import numbered
from relaxmpi.model.checks import HUGE, MAX_LABELS
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.problem import Problem
from relaxmpi.vector.native import native

MAX_ENTRIES = 1 << 27  # of all tables, each padded to the largest label count
MAX_ORDER = 26
_LARGEST = 2**53


class Words:
    """The words of a text file, taken in order. Nothing is allocated for a count that the file cannot honour."""

    def __init__(self, path: Path) -> None:
        self.path, self.numbers, self.taken = path, Numbers(Text.read(path), b"#"), 0
        self.values = self.numbers.values

    @property
    def left(self) -> int:
        return len(self.values) - self.taken

    def error(self, cause: str, place: Any = None) -> InputError:
        """About the word at `place`, or the last one taken."""
        line = self.numbers.line_of(max(self.taken - 1, 0) if place is None else int(place))
        return InputError(f"{self.path}, line {line}: {cause}")

    def take(self, count: int, what: str) -> Reals:
        if count and not len(self.values):
            raise self.error("the file is cut off: it is empty")
        if count > self.left:
            raise self.error(
                f"the file is cut off, or a count is wrong: {what} needs {count} values, {self.left} follow"
            )
        self.taken += count
        return self.values[self.taken - count : self.taken]

    def refusal(self, place: Any, what: str, low: float, high: float, is_whole: bool) -> InputError:
        kind = "a whole number" if is_whole else "a number"
        limits = f"from {low:g} to {high:g}" if high < _LARGEST else f"of {low:g} or more"
        return self.error(f"{what} must be {kind} {limits}, not {self.numbers.word(int(place))[:40]!r}", place)

    def reals(self, count: int, what: str, low: float = 0, high: float = HUGE, is_whole: bool = False) -> Reals:
        values = self.take(count, what)
        if not (fine := (values >= low) & (values <= high) & (not is_whole or are_whole(values))).all():
            raise self.refusal(self.taken - count + fine.argmin(), what, low, high, is_whole)
        return values

    def integer(self, what: str, low: int = 0, high: int = _LARGEST) -> int:
        if not (low <= (value := float(self.take(1, what)[0])) <= high and value.is_integer()):
            raise self.refusal(self.taken - 1, what, low, high, True)
        return int(value)

    def finish(self) -> None:
        if self.left:
            word = self.numbers.word(self.taken)[:40]
            raise self.error(f"{word!r} follows the end of the content: is a count wrong?", self.taken)


@native
def _read_scopes(values: Reals, starts: Ints, counts: Ints, sizes: Ints, scopes: Ints) -> int:
    """Each row of `scopes` gets a factor's nodes in rising order. Gives the place of a faulty one, or 0."""
    for factor in range(len(starts)):
        size = 1
        for axis in range(scopes.shape[1]):
            place, at = starts[factor] + 1 + axis, axis
            node = index_below(values[place], len(counts))
            while at and scopes[factor, at - 1] > node:
                scopes[factor, at], at = scopes[factor, at - 1], at - 1
            if node < 0 or (at and scopes[factor, at - 1] == node):
                return int(place)
            scopes[factor, at], size = node, min(size * counts[node], 1 << 50)
        sizes[factor] = size
    return 0


@native
def _add_tables(
    values: Reals,
    starts: Ints,
    counts: Ints,
    labels: int,
    top: float,
    costs: Reals,
    sources: Ints,
    slots: Ints,
    stack: Reals,
    work: Ints,
) -> None:
    """Each table goes into its slot, where the axes are in rising order of node and padded to the same length."""
    order, lengths, strides, index = work.shape[1] - 1, work[0], work[1], work[2]
    for factor in range(len(starts)):
        lengths[0], strides[0] = 1, 0  # an axis in front of the rest, so that a constant has one too
        for axis in range(1, order + 1):
            lengths[axis], strides[axis] = counts[np.int64(values[starts[factor] + axis])], 1
            for other in range(1, order + 1):
                strides[axis] *= labels if values[starts[factor] + other] > values[starts[factor] + axis] else 1
        source, target, axis, slot = sources[factor], 0, 0, np.uint64(slots[factor])
        while axis >= 0:
            for label in range(lengths[order]):
                entry = np.uint64(target + label * strides[order])
                total = stack[slot, entry] + costs[np.uint64(source + label)]
                stack[slot, entry] = total if total < top else np.inf
            source, axis = source + lengths[order], order - 1
            while axis >= 0 and index[axis] == lengths[axis] - 1:
                target, index[axis], axis = target - index[axis] * strides[axis], 0, axis - 1
            if axis >= 0:
                target, index[axis] = target + strides[axis], index[axis] + 1


class Factors:
    """Reads the label counts, then scopes, then tables of costs. Tables on the same nodes are added up."""

    def __init__(self, words: Words, num_nodes: int) -> None:
        self.words = words
        self.counts = words.reals(num_nodes, "the list of label counts", 1, MAX_LABELS, True).astype(np.int64)
        self.labels = int(self.counts.max())
        self._groups: dict[int, tuple[Ints, Ints, Ints]] = {}  # by order: factors, their slots, and the slots' nodes
        self._entries = 0
        self._reserve(num_nodes * self.labels, None)

    def _reserve(self, entries: int, place: Any) -> None:
        self._entries += entries
        if self._entries > MAX_ENTRIES:
            cause = f"padded to {self.labels} labels, the tables pass the limit of {MAX_ENTRIES} entries"
            raise self.words.error(cause, place)

    def read_scopes(self, starts: Ints, name: str) -> Ints:
        """At each start is an order, perhaps negated, and then that many nodes. Gives the sizes of the tables."""
        self._starts, words = starts, self.words
        orders, sizes = np.abs(words.values[starts]).astype(np.int64), np.empty(len(starts), np.int64)
        for order in np.flatnonzero(np.bincount(orders)).tolist():
            group = np.flatnonzero(orders == order)
            scopes, found = np.empty((len(group), order), np.int64), np.empty(len(group), np.int64)
            if place := _read_scopes(words.values, starts[group], self.counts, found, scopes):
                what, last = f"{name} {starts.searchsorted(place) - 1}", len(self.counts) - 1
                if 0 <= words.values[place] <= last and words.values[place].is_integer():
                    raise words.error(f"{what} names a node twice", place)
                raise words.refusal(place, f"a node of {what}", 0, last, True)
            slots = np.zeros(len(group), np.int64)
            for axis in range(order):  # a pair makes one key
                slots = slots * len(self.counts) + scopes[:, axis]
                slots = numbered(words.numbers.text, slots)[0] if axis or order == 1 else slots
            distinct = np.empty((slots.max() + 1, order), np.int64)
            distinct[slots], sizes[group] = scopes, found
            self._groups[order] = group, slots, distinct
            self._reserve(len(distinct) * self.labels**order * (order > 1), starts[group[-1]])
        return sizes

    def problem(self, costs: Reals, sources: Ints, top: float = math.inf, observed: Any = ()) -> Problem:
        """A factor's table is in `costs` from its source on. `observed` has pairs of a node and its only label."""
        n, m, unary = len(self.counts), self.labels, np.zeros((len(self.counts), self.labels))
        stacks: dict[int, tuple[Ints, Reals]] = {}
        for order, (group, slots, scopes) in self._groups.items():
            stack, work = np.zeros((len(scopes), m**order)), np.zeros((3, order + 1), np.int64)
            starts = self._starts[group]
            _add_tables(self.words.values, starts, self.counts, m, top, costs, sources[group], slots, stack, work)
            stacks[order] = scopes, stack.reshape(-1, *(m,) * order)
        if 1 in stacks:
            unary[stacks[1][0][:, 0]] = stacks[1][1]
        for node, label in observed:
            unary[node, :label] = unary[node, label + 1 :] = math.inf
        unary[0] += stacks[0][1][0] if 0 in stacks else 0.0
        edges, tables = stacks.get(2, (np.empty((0, 2), np.int64), None))
        return Problem.from_costs(
            Graph(edges, n),
            unary,
            tables,
            hyperedges=[group for order, group in stacks.items() if order > 2],
            label_counts=None if self.counts.min() == m else self.counts,
        )
