"""Numbers between white space, of which DIMACS, Matrix Market, METIS, UAI and wcsp files consist."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from relaxmpi.formats.scan import NEWLINE, SPACE, Ints, Reals, Text, after_blanks, blank, byte, line_end, real
from relaxmpi.formats.text import Bytes
from relaxmpi.formats.words import placed, strings
from relaxmpi.vector.native import native

COMMENT, UNMARKED = -1, -2  # in the place of a line's count
_MARKER = 1


@native
def _scan(text: Bytes, size: int, skipped: int, starts: Any, values: Reals, counts: Any, others: Ints) -> int:
    """`starts` tells what a line's first byte makes of it. Gives the number of words that are left to Python."""
    at, line, total, left = np.int64(0), 0, 0, 0
    while at <= size:
        at, first = after_blanks(text, at), total
        kind = COMMENT if line < skipped else starts[byte(text, at)]
        at = line_end(text, at) if kind < 0 else after_blanks(text, at + 1) if kind == _MARKER else at
        while byte(text, at) != NEWLINE:
            value, end = real(text, at)
            if value != value or (byte(text, end) != SPACE and byte(text, end) != NEWLINE and not blank(text, end)):
                while byte(text, end) != NEWLINE and not blank(text, end):
                    end += 1
                value, others[left], left = np.nan, placed(at, end), left + 1
            values[np.uint64(total)], total, at = value, total + 1, after_blanks(text, end)
        counts[np.uint64(line)] = kind if kind < 0 else total - first
        at, line = at + 1, line + 1
    others[left] = total
    return left


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


def are_whole(values: Reals) -> Any:
    return np.isfinite(values) & (values == np.floor(values))


@native
def index_below(value: float, stop: int) -> Any:
    """The value if it is whole, from 0 and below `stop`, or else -1."""
    return np.int64(value) if 0 <= value < stop and np.int64(value) == value else -1


class Numbers:
    """`values` has a number per word, or NaN, and `counts` the words of each line. All are `finite`, or not.

    The first `skipped` lines count as comments. If there are `markers`, every other line must start with one.
    """

    def __init__(self, text: Text, comments: bytes, skipped: int = 0, markers: bytes = b"") -> None:
        starts = np.full(256, UNMARKED if markers else 0, np.int8)
        for codes, kind in ((comments, COMMENT), (markers, _MARKER), (b"\n", 0)):
            for code in codes:
                starts[code] = kind
        values, others = np.empty(text.most_words), np.empty(text.most_words + 1, np.int64)
        self.text, self.counts = text, np.empty(text.num_lines, np.int32)
        left = _scan(text.codes, text.size, skipped, starts, values, self.counts, others)
        self.values, self.finite = values[: others[left]], True
        if left:
            rest = list(map(_number, strings(text, others[:left])))
            self.values[np.isnan(self.values)], self.finite = rest, all(map(math.isfinite, rest))

    def line_of(self, place: int) -> int:
        """That of a value."""
        return int(np.searchsorted(np.cumsum(self.counts.clip(0)), place, "right")) % len(self.counts) + 1

    def word(self, place: int) -> str:
        line = self.line_of(place)
        return self.text.line(line).split()[place - int(self.counts[: line - 1].clip(0).sum())]
