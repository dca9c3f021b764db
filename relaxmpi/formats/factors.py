"""What the UAI and wcsp formats share: a stream of numbers that knows its lines, and factors that become a problem."""

from __future__ import annotations

import itertools
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relaxmpi.formats.text import read_text
from relaxmpi.model.checks import HUGE, MAX_LABELS
from relaxmpi.model.errors import InputError
from relaxmpi.model.graph import Graph
from relaxmpi.model.problem import Problem
from relaxmpi.model.sources import whole

MAX_ENTRIES = 1 << 27  # of all tables, each padded to the largest label count
MAX_ORDER = 26
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)


class Words:
    """The words of a text file, taken in order. Nothing is allocated for a count that the file cannot honour."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, _COMMENT.sub("", read_text(path))
        self.words, self.taken = self.text.split(), 0

    @property
    def left(self) -> int:
        return len(self.words) - self.taken

    def error(self, cause: str, back: int = 1) -> InputError:
        """About the word `back` places before the next one."""
        found = next(itertools.islice(re.finditer(r"\S+", self.text), max(self.taken - back, 0), None), None)
        line = self.text.count("\n", 0, found.start() if found else 0) + 1
        return InputError(f"{self.path}, line {line}: {cause}")

    def take(self, count: int, what: str) -> list[str]:
        if count > self.left:
            raise self.error(
                f"the file is cut off, or a count is wrong: {what} needs {count} values, {self.left} follow"
            )
        self.taken += count
        return self.words[self.taken - count : self.taken]

    def reals(self, count: int, what: str, low: float = 0, high: float = HUGE, is_whole: bool = False) -> NDArray[Any]:
        words = self.take(count, what)
        try:
            values = np.array(words, np.float64)
        except ValueError:
            values = np.array([_number(word) for word in words])
        fine = (values >= low) & (values <= high) & (not is_whole or values == np.floor(values))
        if not fine.all():
            place, kind = int(fine.argmin()), "a whole number" if is_whole else "a number"
            limits = f"from {low:g} to {high:g}" if high < 2**53 else f"of {low:g} or more"
            raise self.error(f"{what} must be {kind} {limits}, not {words[place][:40]!r}", count - place)
        return values

    def integers(self, count: int, what: str, low: int = 0, high: int = 2**53) -> list[int]:
        return [int(value) for value in self.reals(count, what, low, high, is_whole=True).tolist()]

    def integer(self, what: str, low: int = 0, high: int = 2**53) -> int:
        return self.integers(1, what, low, high)[0]

    def finish(self) -> None:
        if self.left:
            raise self.error(f"{self.words[self.taken][:40]!r} follows the end of the content: is a count wrong?", 0)


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


class Factors:
    """Reads the label counts, then collects tables of costs. Tables on the same nodes are added up."""

    def __init__(self, words: Words, num_nodes: int) -> None:
        self.words = words
        self.counts = words.integers(num_nodes, "the list of label counts", 1, MAX_LABELS)
        self.labels = max(self.counts)
        self.tables: dict[tuple[int, ...], NDArray[np.float64]] = {}
        self._scopes: set[frozenset[int]] = set()
        self._entries = 0
        self._reserve(num_nodes * self.labels)

    def _reserve(self, entries: int) -> None:
        self._entries += entries
        if self._entries > MAX_ENTRIES:
            raise self.words.error(
                f"padded to {self.labels} labels, the tables pass the limit of {MAX_ENTRIES} entries"
            )

    def scope(self, order: int, what: str) -> list[int]:
        nodes = self.words.integers(order, f"a node of {what}", 0, len(self.counts) - 1)
        if len(set(nodes)) < order:
            raise self.words.error(f"{what} names a node twice")
        if order > 1 and frozenset(nodes) not in self._scopes:
            self._scopes.add(frozenset(nodes))
            self._reserve(self.labels**order)
        return nodes

    def shape(self, nodes: list[int]) -> tuple[int, ...]:
        return tuple(self.counts[node] for node in nodes)

    def add(self, nodes: list[int], costs: NDArray[np.float64]) -> None:
        key = tuple(sorted(nodes))
        self.tables[key] = self.tables.get(key, 0.0) + costs.transpose(np.argsort(nodes))

    def problem(self) -> Problem:
        n, m = len(self.counts), self.labels
        by_order: dict[int, list[tuple[int, ...]]] = {1: [], 2: []}
        for key in self.tables:
            by_order.setdefault(len(key), []).append(key)
        stacks = {}
        for order, keys in by_order.items():
            stack = np.zeros((len(keys), *(m,) * order))
            for place, key in enumerate(keys):
                stack[place, ...][whole(self.tables[key].shape)] = self.tables[key]
            stacks[order] = np.array(keys, np.int64).reshape(len(keys), order), stack
        unary = np.zeros((n, m))
        unary[stacks[1][0][:, 0]] = stacks[1][1]
        unary[0] += self.tables.get((), 0.0)
        return Problem.from_costs(
            Graph(stacks[2][0], n),
            unary,
            stacks[2][1] if by_order[2] else None,
            hyperedges=[group for order, group in stacks.items() if order > 2],
            label_counts=None if min(self.counts) == m else self.counts,
        )
